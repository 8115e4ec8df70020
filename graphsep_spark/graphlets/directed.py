"""Exact directed orbit counts and the triad census, on either engine.

Only triangles are enumerated. Path counts follow from the degrees, minus the closed paths.
"""

from collections.abc import Iterable
from dataclasses import dataclass
from functools import partial

import numpy as np

from graphsep_spark.graph.csr import get_halo_range, get_row_range
from graphsep_spark.graph.graph import Graph
from graphsep_spark.graph.halo import Halo
from graphsep_spark.graph.partitioning import TaskBudget, group_by_block
from graphsep_spark.graph.shared_arrays import SharedArray
from graphsep_spark.graphlets import directed_catalog
from graphsep_spark.graphlets.directed_catalog import (
    DIRECTED_ORBIT_COLUMNS,
    FIRST_TRIANGLE_ORBIT,
    TRIANGLE_ROLES,
)
from graphsep_spark.kernel import kernel
from graphsep_spark.linalg.blocks import BlockMatrix
from graphsep_spark.runtime.engine import Engine, RoutedRecords
from graphsep_spark.runtime.resources import Resources
from graphsep_spark.storage.store import Store
from graphsep_spark.summary_records import SummaryFields

RECORD_DTYPE = np.dtype([("row", np.uint32), ("orbit", np.uint8), ("count", np.int64)])
BYTES_PER_HALO_ENTRY = 128  # the entry, and its share of the per-node counts and records
ROWS_PER_CALL = 1 << 14  # bounds a kernel call, so that Python can handle signals


@dataclass(frozen=True)
class TriadCensus(SummaryFields):
    """Number of copies of each of the 16 triads."""

    triads: dict[str, int]

    @property
    def connected(self) -> dict[str, int]:
        return {name: self.triads[name] for name in directed_catalog.CONNECTED_TRIADS}


@dataclass(frozen=True)
class DirectedOrbits:
    """Per-node counts of the 33 directed orbits, and the triad census."""

    counts: BlockMatrix  # int64, nodes by orbits, one block per shard
    census: TriadCensus


def get_directed_orbits(resources: Resources, graph: Graph) -> DirectedOrbits:
    """Return the directed orbit counts of `graph` as a cached stage."""
    stage = resources.run_stage(
        "directed-orbits", _compute_directed_orbits_stage, graph, graph.cuts
    )
    return DirectedOrbits(
        BlockMatrix(stage.store, graph.cuts, len(DIRECTED_ORBIT_COLUMNS)), stage.metadata
    )


def _compute_directed_orbits_stage(
    resources: Resources, store: Store, graph: Graph, _: tuple
) -> TriadCensus:
    budget = TaskBudget.from_limits(resources.limits, resources.engine)
    with resources.time_step("directed orbits"):
        return count_directed_orbits(graph, resources.engine, store, budget).census


def count_directed_orbits(
    graph: Graph, engine: Engine, store: Store, budget: TaskBudget
) -> DirectedOrbits:
    """Count how often each node occurs in each orbit of an induced directed graphlet."""
    scratch_store = store.get_child("work")
    counts = BlockMatrix(store, graph.cuts, len(DIRECTED_ORBIT_COLUMNS))
    shard_degrees = engine.map(
        lambda i: _count_degrees_by_direction(
            graph.read_adjacency_lists(i)[0], graph.read_directions(i)
        ),
        graph.shards,
    )
    degrees = SharedArray.from_values(scratch_store, "degrees", np.concatenate(shard_degrees))
    del shard_degrees
    send = partial(_emit_triangle_counts, graph, budget)
    solve = partial(_solve_shard, graph, degrees, counts)
    totals = graph.shuffle_rows(engine, send, RECORD_DTYPE, solve)
    scratch_store.clear()
    census = directed_catalog.compute_triad_census(
        [sum(shard_totals) for shard_totals in zip(*totals, strict=True)], graph.node_count
    )
    return DirectedOrbits(counts, TriadCensus(census))


def _emit_triangle_counts(graph: Graph, budget: TaskBudget, task_rows: range) -> RoutedRecords:
    """Enumerate each triangle from its lowest node, and emit counts to the shards of its nodes."""
    graph, orbit_table = graph.cache_locally(), directed_catalog.build_triangle_orbit_table()
    halo = Halo(graph.node_count, budget.task_bytes // BYTES_PER_HALO_ENTRY, "directions")
    local_indices = np.empty(graph.node_count, np.uint32)
    marks = np.zeros(graph.node_count, np.uint8)
    all_rows = np.arange(task_rows.start, task_rows.stop, task_rows.step, dtype=np.uint32)
    for rows, nodes in halo.iter_batches(graph, all_rows, "higher"):
        halo.load_lists(graph, nodes, low=nodes)
        local_indices[nodes] = np.arange(len(nodes))
        sums = np.zeros((len(nodes), len(TRIANGLE_ROLES)), np.int64)
        for call_rows in np.split(rows, range(ROWS_PER_CALL, len(rows), ROWS_PER_CALL)):
            _count_triangle_orbits(
                (halo.bounds, halo.indices, halo.values),
                call_rows,
                orbit_table,
                marks,
                local_indices,
                sums,
            )
        for shard, node_span in group_by_block(graph.cuts, nodes):
            row_indices, triangle_orbits = np.nonzero(sums[node_span] != 0)
            fields = [
                nodes[node_span][row_indices] - graph.cuts[shard],
                triangle_orbits,
                sums[node_span][row_indices, triangle_orbits],
            ]
            yield shard, np.rec.fromarrays(fields, RECORD_DTYPE)


def _solve_shard(
    graph: Graph,
    degrees: SharedArray,
    counts: BlockMatrix,
    shard: int,
    chunks: Iterable[np.ndarray],
) -> list[int]:
    """Store a shard's orbit counts, and return their column sums."""
    lists = graph.read_adjacency_lists(shard)
    orbits = np.zeros((len(lists[0]) - 1, len(DIRECTED_ORBIT_COLUMNS)), np.int64)
    for records in chunks:
        _add_records(
            orbits, *(records[field].astype(np.int64) for field in RECORD_DTYPE.names or ())
        )
    closed_path_orbits = directed_catalog.list_closed_path_orbits()
    _add_path_orbits(
        *lists,
        graph.read_directions(shard),
        graph.cuts[shard],
        degrees.values,
        closed_path_orbits,
        orbits,
    )
    counts.write_block(shard, orbits)
    return orbits.sum(axis=0).tolist()


@kernel
def _count_degrees_by_direction(indptr: np.ndarray, directions: np.ndarray) -> np.ndarray:
    """Return each node's OUT, IN and BOTH degree."""
    degrees = np.zeros((len(indptr) - 1, 3), np.uint32)
    for u in range(len(degrees)):
        for j in get_row_range(indptr, u):
            degrees[u, directions[j] - 1] += 1
    return degrees


@kernel
def _count_triangle_orbits(
    lists: tuple,
    rows: np.ndarray,
    orbit_table: np.ndarray,
    marks: np.ndarray,
    local_indices: np.ndarray,
    sums: np.ndarray,
) -> None:
    """Add the triangles whose lowest node is in `rows` to `sums`.

    `lists` has only higher neighbors. `marks` is zeroed scratch, one element per node.
    """
    bounds, indices, directions = lists
    closing_entries = np.empty(64, np.uint32)
    for u in rows:
        for j in get_halo_range(bounds, u):
            marks[indices[j]] = directions[j]
        for j in get_halo_range(bounds, u):
            v, closing_count = indices[j], np.uint64(0)
            if len(closing_entries) <= len(get_halo_range(bounds, v)):
                closing_entries = np.empty(2 * len(get_halo_range(bounds, v)), np.uint32)
            for k in get_halo_range(bounds, v):  # branchless, as a branch would be mispredicted
                closing_entries[closing_count] = k
                closing_count += np.uint64(marks[indices[k]] != 0)
            for k in closing_entries[:closing_count]:
                w = indices[k]
                code = np.uint64(16 * directions[j] + 4 * marks[w] + directions[k])
                sums[local_indices[u], orbit_table[code, 0]] += 1
                sums[local_indices[v], orbit_table[code, 1]] += 1
                sums[local_indices[w], orbit_table[code, 2]] += 1
        for j in get_halo_range(bounds, u):
            marks[indices[j]] = 0


@kernel
def _add_records(
    orbits: np.ndarray, rows: np.ndarray, triangle_orbits: np.ndarray, counts: np.ndarray
) -> None:
    for i in range(len(rows)):
        orbits[rows[i], FIRST_TRIANGLE_ORBIT + triangle_orbits[i]] += counts[i]


@kernel
def _add_path_orbits(
    indptr: np.ndarray,
    indices: np.ndarray,
    directions: np.ndarray,
    first_node: int,
    degrees: np.ndarray,
    closed_path_orbits: np.ndarray,
    orbits: np.ndarray,
) -> None:
    """Fill in the edge and path orbits, in catalog order, given the triangle orbits."""
    for u in range(len(orbits)):
        counts, center_orbit = orbits[u], 12
        for j in get_row_range(indptr, u):
            for direction in range(3):
                counts[3 * directions[j] + direction] += degrees[indices[j], direction]
        for a in range(3):
            counts[a] = degrees[first_node + u, a]
            counts[3 * (a + 1) + (1, 0, 2)[a]] -= counts[a]  # walks that backtrack
            for b in range(a, 3):
                other_degree = np.int64(degrees[first_node + u, b])
                counts[center_orbit] = (
                    other_degree * (other_degree - 1) // 2 if a == b else counts[a] * other_degree
                )
                center_orbit += 1
        for k in range(len(closed_path_orbits)):
            counts[closed_path_orbits[k, 1]] -= counts[closed_path_orbits[k, 0]]
