"""Exact orbit counts of a stored graph, on either engine."""

import math
from collections.abc import Iterable
from dataclasses import dataclass
from functools import partial

import numpy as np
import pyarrow as pa

from graphsep_spark.errors import TooLargeError
from graphsep_spark.graph.graph import Graph
from graphsep_spark.graph.neighbor_sums import sum_over_shard_neighbors
from graphsep_spark.graph.partitioning import TaskBudget
from graphsep_spark.graph.shared_arrays import SharedArray
from graphsep_spark.graphlets.catalog import (
    CATALOG,
    compute_adjacency_row_sums,
    compute_graphlet_totals,
    get_gdv_orbits,
    get_orbit_count,
)
from graphsep_spark.graphlets.orbit_kernels import SUM_COUNT, TRIANGLES, solve_orbits
from graphsep_spark.graphlets.partial_sums import RECORD_DTYPE, add_records, emit_partial_sums
from graphsep_spark.kernel import kernel
from graphsep_spark.linalg.blocks import iter_overlaps
from graphsep_spark.runtime.engine import Engine
from graphsep_spark.runtime.workers import Workers
from graphsep_spark.storage.store import MemoryStore, Store


def get_orbit_columns(graphlet_size: int) -> list[str]:
    """Return the column names of the orbits of graphlets on up to `graphlet_size` nodes."""
    return [f"o{orbit}" for orbit in range(get_orbit_count(graphlet_size))]


ORBIT_COLUMNS = get_orbit_columns(4)


@dataclass(frozen=True)
class Orbits:
    """Orbit counts, stored as one (nodes, orbits) array per shard of the graph."""

    graph: Graph
    store: Store
    totals: list  # copies of each graphlet
    standard_errors: list[float] | None = None  # of the totals, if they are estimates

    @property
    def graphlet_size(self) -> int:
        """Node count of the largest graphlets that were counted."""
        return CATALOG[len(self.totals) - 1].size

    def read_shard(self, shard: int) -> np.ndarray:
        return self.store.get(str(shard))

    def read_rows(self, span: slice) -> np.ndarray:
        """Read the counts of the nodes in `span` from only the shards that overlap it."""
        parts = iter_overlaps(self.graph.cuts, span)
        return np.concatenate([self.read_shard(shard)[rows] for shard, rows in parts])

    def read_shard_gdv(self, shard: int) -> np.ndarray:
        """Read the graphlet degree vectors of a shard's nodes as float64."""
        return self.read_shard(shard)[:, get_gdv_orbits(self.graphlet_size)].astype(np.float64)

    def read_gdv_rows(self, span: slice) -> np.ndarray:
        """Read the graphlet degree vectors of the nodes in `span`."""
        return self.read_rows(span)[:, get_gdv_orbits(self.graphlet_size)]

    def compute_row_sums(self, graphlet: int) -> np.ndarray:
        """Return the row sums of a graphlet's adjacency matrix, reading one shard at a time."""
        shards = self.graph.shards
        return np.concatenate(
            [compute_adjacency_row_sums(self.read_shard(shard), graphlet) for shard in shards]
        )

    def to_numpy(self, row_indices: np.ndarray | None = None, thread_count: int = 1) -> np.ndarray:
        """Return all counts as one array, with node i in row `row_indices[i]` (default: i)."""
        row_indices = np.arange(self.graph.node_count) if row_indices is None else row_indices
        first_shard = self.read_shard(0)
        counts = np.empty((self.graph.node_count, first_shard.shape[1]), first_shard.dtype)
        Workers(thread_count).map(
            lambda shard: _scatter_rows(
                self.read_shard(shard), row_indices[self.graph.get_shard_span(shard)], counts
            ),
            self.graph.shards,
        )
        return counts

    def build_shard_table(self, shard: int) -> pa.Table:
        """Build a shard's part of the orbits table: `node`, and a column per orbit."""
        ids = self.graph.read_shard_ids(shard)
        return pa.table(
            [ids, *self.read_shard(shard).T], names=["node", *get_orbit_columns(self.graphlet_size)]
        )


def count_orbits(
    graph: Graph,
    engine: Engine | None = None,
    store: Store | None = None,
    budget: TaskBudget | None = None,
    triangles_only: bool = False,
) -> Orbits:
    """Count how often each node occurs in each orbit of an induced graphlet on up to four nodes.

    With `triangles_only`, only orbits 0 to 3 and the first three totals are valid.
    """
    engine, store = engine or Workers(), store or MemoryStore()
    _check_overflow(graph.degrees)
    scratch_store = store.get_child("work")
    count = partial(emit_partial_sums, graph, budget or TaskBudget(), triangles_only)
    add = partial(_reduce_partial_sums, graph, scratch_store)
    graph.shuffle_rows(engine, count, RECORD_DTYPE, add, "Counting orbits")
    node_statistics = np.empty((graph.node_count, 3), np.int64)
    for shard in graph.shards:
        node_statistics[graph.get_shard_span(shard)] = scratch_store.get(f"statistics{shard}")
    solve = partial(
        _solve_shard,
        graph,
        SharedArray.from_values(scratch_store, "statistics", node_statistics),
        store,
    )
    del node_statistics
    totals = engine.map(solve, graph.shards)
    scratch_store.clear()
    return Orbits(
        graph,
        store,
        compute_graphlet_totals([sum(shard_totals) for shard_totals in zip(*totals, strict=True)]),
    )


def _check_overflow(degrees: np.ndarray) -> None:
    """Raise if claws could overflow int64. No other count can, on a graph within the node limit."""
    max_degree = int(degrees.max())
    if math.comb(max_degree, 3) * len(degrees) < 2**63:
        return
    values, counts = np.unique(degrees, return_counts=True)
    star_count = sum(
        math.comb(int(d), 3) * int(count) for d, count in zip(values, counts, strict=True)
    )
    if star_count >= 2**63:
        raise TooLargeError(
            f"The graph has {star_count:.3g} claws (3-leaf stars), above the 64-bit integer limit"
            f" of {2**63:.3g}. Remove the largest hubs (maximum degree {max_degree:,})."
        )


def _reduce_partial_sums(
    graph: Graph, scratch_store: Store, shard: int, chunks: Iterable[np.ndarray]
) -> None:
    """Store a shard's summed records, and its degrees, triangles and neighbor degree sums."""
    span, degrees = graph.get_shard_span(shard), graph.degrees
    sums = np.zeros((span.stop - span.start, SUM_COUNT), np.int64)
    for records in chunks:
        add_records(sums, records)
    scratch_store.put(f"sums{shard}", sums)
    node_statistics = (
        degrees[span],
        sums[:, TRIANGLES] >> 1,
        sum_over_shard_neighbors(graph, shard, degrees),
    )
    scratch_store.put(f"statistics{shard}", np.column_stack(node_statistics))


def _solve_shard(graph: Graph, node_statistics: SharedArray, store: Store, shard: int) -> list[int]:
    """Store a shard's orbit counts, and return their column sums."""
    sums = node_statistics.store.get(f"sums{shard}")
    orbits = np.empty((len(sums), len(ORBIT_COLUMNS)), np.int64)
    solve_orbits(
        graph.read_adjacency_lists(shard), graph.cuts[shard], node_statistics.values, sums, orbits
    )
    store.put(str(shard), orbits)
    return sum_orbit_columns(orbits)


def sum_orbit_columns(orbits: np.ndarray) -> list[int]:
    """Return the column sums as Python integers. They may exceed 64 bits, so halves are summed."""
    high, low = _sum_halves(orbits).tolist()
    return [(a << 32) + b for a, b in zip(high, low, strict=True)]


@kernel
def _scatter_rows(rows: np.ndarray, row_indices: np.ndarray, destination: np.ndarray) -> None:
    """Assign `destination[row_indices] = rows` without the GIL, which NumPy would hold."""
    for i, row_index in enumerate(row_indices):
        for orbit in range(rows.shape[1]):
            destination[row_index, orbit] = rows[i, orbit]


@kernel
def _sum_halves(orbits: np.ndarray) -> np.ndarray:
    """Return the column sums of the high and of the low 32 bits."""
    halves = np.zeros((2, orbits.shape[1]), np.int64)
    for i in range(len(orbits)):
        for orbit in range(orbits.shape[1]):
            halves[0, orbit] += orbits[i, orbit] >> 32
            halves[1, orbit] += orbits[i, orbit] & 0xFFFFFFFF
    return halves
