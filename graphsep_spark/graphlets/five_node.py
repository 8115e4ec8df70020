"""Exact counts of all 73 orbits of a stored graph, on either engine."""

from collections.abc import Iterable
from dataclasses import dataclass
from functools import cache, partial

import numpy as np

from graphsep_spark.graph.build import build_graph_from_edges
from graphsep_spark.graph.graph import Graph
from graphsep_spark.graph.neighbor_sums import count_neighbors
from graphsep_spark.graph.partitioning import TaskBudget
from graphsep_spark.graphlets.catalog import (
    CATALOG,
    compute_graphlet_totals,
    count_contained_orbits,
    get_orbit_count,
)
from graphsep_spark.graphlets.five_node_costs import check_five_node_overflow
from graphsep_spark.graphlets.five_node_kernels import COUNTER_COUNT, ROW, SUM_COUNT, add_patterns
from graphsep_spark.graphlets.five_node_solver import (
    add_rows,
    compute_pattern_counts,
    convert_pattern_counts,
)
from graphsep_spark.graphlets.orbits import Orbits, count_orbits, sum_orbit_columns
from graphsep_spark.graphlets.triangles import store_triangles
from graphsep_spark.runtime.engine import Engine, RoutedRecords
from graphsep_spark.runtime.workers import Workers
from graphsep_spark.storage.store import MemoryStore, Store

RECORD_DTYPE = np.dtype((np.int64, SUM_COUNT))


@dataclass(frozen=True)
class PatternConversion:
    """Triangular system from pattern counts to induced counts. See `convert_pattern_counts`."""

    pivots: np.ndarray
    coefficients: np.ndarray


def count_five_node_orbits(
    four_node_orbits: Orbits, engine: Engine, store: Store, budget: TaskBudget
) -> Orbits:
    """Count all 73 orbits, given the exact first 15. Nodes must be in degree order."""
    check_five_node_overflow(four_node_orbits.graph, engine)
    totals = _count_patterns(four_node_orbits, engine, store, budget, derive_conversion())
    return Orbits(four_node_orbits.graph, store, compute_graphlet_totals(totals))


@cache
def derive_conversion() -> PatternConversion:
    """Derive the conversion by counting patterns in the 30 graphlets, whose orbits are known."""
    orbits = np.concatenate([graphlet.orbits for graphlet in CATALOG])
    node_offsets = np.cumsum([0, *(graphlet.size for graphlet in CATALOG)])
    edges = np.concatenate(
        [np.add(graphlet.edges, node_offsets[k]) for k, graphlet in enumerate(CATALOG)]
    )
    graph, store, budget = build_graph_from_edges(*edges.T), MemoryStore(), TaskBudget(partitions=1)
    _count_patterns(count_orbits(graph, budget=budget), Workers(), store, budget, None)
    coefficients = np.empty((get_orbit_count(5),) * 2, np.int64)
    coefficients[orbits[graph.ids.to_numpy()]] = Orbits(graph, store, []).to_numpy()
    # Subtract the contributions of the smaller graphlets that each one contains.
    for orbit, contained_counts in enumerate(count_contained_orbits(5)):
        coefficients[orbit] -= contained_counts[:orbit] @ coefficients[:orbit]

    pivots, is_nonzero = [], coefficients != 0
    for _ in coefficients:
        pattern = np.flatnonzero(is_nonzero.sum(axis=0) == 1)[0]
        pivots.append((is_nonzero[:, pattern].argmax(), pattern))
        is_nonzero[pivots[-1][0]] = False
    return PatternConversion(np.array(pivots), coefficients[np.ix_(*np.transpose(pivots))])


def _count_patterns(
    four_node_orbits: Orbits,
    engine: Engine,
    store: Store,
    budget: TaskBudget,
    pattern_conversion: PatternConversion | None,
) -> list[int]:
    """Store each shard's counts, converted if `pattern_conversion` is given. Return column sums."""
    graph, scratch_store = four_node_orbits.graph, store.get_child("work")
    store_triangles(graph, engine, budget)
    # A 5-cycle extends two hops from its root, so every task memory-maps all lists.
    scratch_store.put("indices", graph.read_all_indices())
    triangles = (graph.store.get(f"triangles/{shard}") for shard in graph.shards)
    scratch_store.put("triangles", np.concatenate(list(triangles)))
    lower_degrees = count_neighbors(graph, engine, "lower")
    scratch_store.put("higher", graph.indptr[:-1] + lower_degrees)
    scratch_store.put("four_node_counts", four_node_orbits.to_numpy())
    count = partial(_emit_pattern_sums, graph, scratch_store)
    solve = partial(_solve_shard, graph, store, pattern_conversion)
    totals = graph.shuffle_rows(engine, count, RECORD_DTYPE, solve, "Counting 5-node orbits")
    scratch_store.clear()
    return [sum(shard_totals) for shard_totals in zip(*totals, strict=True)]


def _emit_pattern_sums(graph: Graph, scratch_store: Store, task_rows: range) -> RoutedRecords:
    """Yield (shard, records) with the per-node pattern sums of the roots `task_rows`."""
    lists = (
        graph.indptr,
        scratch_store.get("higher"),
        scratch_store.get("indices"),
        scratch_store.get("triangles"),
    )
    local_indices, nodes = np.zeros((2, graph.node_count + 1), np.uint32)
    # Only a prefix of `counters`, `masks` and `apexes` is ever written.
    counters = np.zeros((COUNTER_COUNT, graph.node_count + 1), np.int64)
    masks = np.zeros(graph.node_count + graph.edge_count // 32 + 1, np.uint64)
    apexes = np.empty(2 * graph.edge_count + 1, np.uint32)
    sums, roots = np.zeros((graph.node_count, SUM_COUNT), np.int64), np.array(task_rows)
    scratch = local_indices, nodes, counters, masks, apexes
    while len(roots):
        roots = roots[add_patterns(lists, roots, scratch, sums) :]
    for shard in graph.shards:
        records = sums[graph.get_shard_span(shard)]
        records[:, ROW] = np.arange(len(records))
        yield shard, records


def _solve_shard(
    graph: Graph,
    store: Store,
    pattern_conversion: PatternConversion | None,
    shard: int,
    chunks: Iterable[np.ndarray],
) -> list[int]:
    """Sum a shard's records, store its counts, and return their column sums."""
    indptr, indices = graph.read_adjacency_lists(shard)
    sums = np.zeros((len(indptr) - 1, SUM_COUNT), np.int64)
    for records in chunks:
        add_rows(sums, records)
    counts = np.empty((len(sums), get_orbit_count(5)), np.int64)
    lists = indptr, indices, graph.store.get(f"triangles/{shard}")
    compute_pattern_counts(
        lists, graph.cuts[shard], store.get_child("work").get("four_node_counts"), sums, counts
    )
    if pattern_conversion:
        convert_pattern_counts(counts, pattern_conversion.pivots, pattern_conversion.coefficients)
    store.put(str(shard), counts)
    return sum_orbit_columns(counts)
