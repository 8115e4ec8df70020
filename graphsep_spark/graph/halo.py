"""The subgraph that a task has in memory: adjacency lists of a row batch and its neighbors."""

from collections.abc import Iterator
from itertools import pairwise

import numpy as np

from graphsep_spark.graph.csr import find_lower_bound, make_bit_mask, make_unsigned_range, prefetch
from graphsep_spark.graph.graph import Graph, NeighborSide
from graphsep_spark.graph.node_sets import NodeSet, add_nodes, create_node_set, drain_nodes
from graphsep_spark.graph.partitioning import group_by_block, partition_by_cost_limit
from graphsep_spark.kernel import kernel

LIST_OVERHEAD_ENTRIES = 4  # memory overhead of one adjacency list, in entries
NO_BOUND = 2**31
ColumnBound = np.ndarray | int  # bound on the neighbor indices to read: per list, or one for all


class Halo:
    """Sorted adjacency lists of a node subset: x has `indices[bounds[x, 0] : bounds[x, 1]]`.

    A task creates one and loads successive batches of about `max_entries` entries into it. Nodes
    keep their global indices, and a node that is not loaded has an empty list, so a batch costs
    only the entries copied. `values` has the stored per-entry array `value_name`.
    """

    def __init__(self, node_count: int, max_entries: int, value_name: str | None = None) -> None:
        self.max_entries, self.value_name = min(max(max_entries, 1), NO_BOUND), value_name
        self.bounds = np.zeros((node_count, 2), np.uint32)
        self.nodes = self.indices = self.values = np.empty(0, np.uint32)
        self._node_set = create_node_set(node_count)

    def fits_graph(self, graph: Graph) -> bool:
        """Return whether the entire graph fits in `max_entries`."""
        return 2 * graph.edge_count + LIST_OVERHEAD_ENTRIES * graph.node_count <= self.max_entries

    def load_lists(
        self, graph: Graph, nodes: np.ndarray, low: ColumnBound = 0, high: ColumnBound = NO_BOUND
    ) -> int:
        """Load the neighbors in [low, high) of the sorted `nodes`, and return the entry count."""
        self.bounds.view(np.uint64)[self.nodes, 0] = 0
        self.nodes, entry_count = nodes.astype(np.uint32, copy=False), 0
        max_entry_count = _count_entries(graph.indptr, self.nodes)
        if max_entry_count > len(self.indices):
            # Pages that are never written use no physical memory.
            capacity = max(max_entry_count, min(self.max_entries, 2 * graph.edge_count))
            self.indices = np.empty(capacity, np.uint32)
            self.values = np.empty(capacity if self.value_name else 0, np.uint32)
        for shard, shard_indices, shard_nodes, starts, stops in _iter_entry_ranges(
            graph, self.nodes, low, high
        ):
            if self.value_name:
                _copy_ranges(
                    graph.store.get(f"{self.value_name}/{shard}"),
                    starts,
                    stops,
                    self.values,
                    entry_count,
                )
            _copy_ranges(shard_indices, starts, stops, self.indices, entry_count)
            entry_count = _record_bounds(shard_nodes, starts, stops, self.bounds, entry_count)
        return entry_count

    def get_closed_neighborhood(self, graph: Graph, nodes: np.ndarray) -> np.ndarray:
        """Return the sorted union of `nodes` and their neighbors."""
        entry_count = 0
        for _, shard_indices, shard_nodes, starts, stops in _iter_entry_ranges(
            graph, nodes, 0, NO_BOUND
        ):
            _, entry_count = _extend_batch(
                graph.indptr,
                shard_indices,
                shard_nodes,
                starts,
                stops,
                self._node_set,
                entry_count,
                2**62,
            )
        return drain_nodes(self._node_set, np.empty(min(entry_count, graph.node_count), np.uint32))

    def iter_batches(
        self, graph: Graph, rows: np.ndarray, side: NeighborSide
    ) -> Iterator[tuple[np.ndarray, np.ndarray]]:
        """Yield (batch of the sorted `rows`, those rows and their neighbors on `side`).

        The lists of the second array fit in `max_entries`, unless the batch is a single row.
        """
        if self.fits_graph(graph):
            yield rows, np.arange(graph.node_count, dtype=np.uint32)
            return
        low, high = (rows if side == "higher" else 0), (rows if side == "lower" else NO_BOUND)
        batch_start = batch_stop = entry_count = 0
        for _, shard_indices, shard_nodes, starts, stops in _iter_entry_ranges(
            graph, rows, low, high
        ):
            while len(shard_nodes):
                added_count, entry_count = _extend_batch(
                    graph.indptr,
                    shard_indices,
                    shard_nodes,
                    starts,
                    stops,
                    self._node_set,
                    entry_count,
                    self.max_entries,
                )
                batch_stop += added_count
                shard_nodes = shard_nodes[added_count:]
                starts = starts[added_count:]
                stops = stops[added_count:]
                if len(shard_nodes):
                    yield (
                        rows[batch_start:batch_stop],
                        drain_nodes(self._node_set, np.empty(entry_count, np.uint32)),
                    )
                    batch_start, entry_count = batch_stop, 0
        yield rows[batch_start:], drain_nodes(self._node_set, np.empty(entry_count, np.uint32))

    def split_hub_batch(
        self, graph: Graph, rows: np.ndarray, nodes: np.ndarray
    ) -> list[np.ndarray]:
        """Split the `nodes` of a "lower" batch into sets that fit, each of which has the hub."""
        if (
            len(rows) != 1
            or self.fits_graph(graph)
            or _count_entries(graph.indptr, nodes) <= self.max_entries
        ):
            return [nodes]
        cuts = partition_by_cost_limit(graph.degrees[nodes[:-1]], self.max_entries)
        return [np.append(nodes[start:stop], rows) for start, stop in pairwise(cuts)] or [nodes]

    def iter_column_windows(
        self, graph: Graph, nodes: np.ndarray, low: int, high: int
    ) -> Iterator[tuple[int, int]]:
        """Yield column ranges in which the lists of `nodes` fit, or average at most one entry."""
        ranges = _iter_entry_ranges(graph, nodes, low, high)
        entry_count = sum(int((stops - starts).sum()) for *_, starts, stops in ranges)
        if entry_count <= max(self.max_entries, len(nodes)):
            yield low, high
        else:
            yield from self.iter_column_windows(graph, nodes, low, (low + high) // 2)
            yield from self.iter_column_windows(graph, nodes, (low + high) // 2, high)


def _iter_entry_ranges(
    graph: Graph, nodes: np.ndarray, low: ColumnBound, high: ColumnBound
) -> Iterator[tuple]:
    """Yield (shard, its `indices`, its part of `nodes`, starts, stops) per shard of `nodes`."""
    for shard, node_span in group_by_block(graph.cuts, nodes):
        shard_indices = graph.store.get(f"indices/{shard}")
        lows, highs = (
            np.broadcast_to(bound, len(nodes))[node_span].astype(np.uint32) for bound in (low, high)
        )
        shard_offset = graph.indptr[graph.cuts[shard]]
        yield (
            shard,
            shard_indices,
            nodes[node_span],
            *_find_entry_ranges(
                graph.indptr, shard_offset, shard_indices, nodes[node_span], lows, highs
            ),
        )


@kernel
def _count_entries(indptr: np.ndarray, nodes: np.ndarray) -> int:
    entry_count = 0
    for node in nodes:
        entry_count += indptr[node + np.uint32(1)] - indptr[node]
    return entry_count


@kernel
def _find_entry_ranges(
    indptr: np.ndarray,
    shard_offset: int,
    shard_indices: np.ndarray,
    nodes: np.ndarray,
    low: np.ndarray,
    high: np.ndarray,
) -> tuple[np.ndarray, np.ndarray]:
    """Return the start and stop offsets of each node's neighbors in [low, high)."""
    starts, stops = np.empty(len(nodes), np.int64), np.empty(len(nodes), np.int64)
    for i, node in enumerate(nodes):
        starts[i] = indptr[node] - shard_offset
        stops[i] = indptr[node + np.uint32(1)] - shard_offset
    for i in range(len(nodes)):
        if low[i] > 0:
            prefetch(shard_indices, stops[min(i + 8, len(nodes) - 1)] - 1)
            starts[i] = find_lower_bound(shard_indices, starts[i], stops[i], low[i])
        if high[i] < NO_BOUND:
            stops[i] = find_lower_bound(shard_indices, starts[i], stops[i], high[i])
    return starts, stops


@kernel
def _copy_ranges(
    values: np.ndarray,
    starts: np.ndarray,
    stops: np.ndarray,
    destination: np.ndarray,
    start_offset: int,
) -> None:
    """Concatenate `values[starts[i] : stops[i]]` into `destination` from `start_offset`."""
    offset = np.uint64(start_offset)
    for i in range(len(starts)):
        prefetch(values, starts[min(i + 8, len(starts) - 1)])
        for j in make_unsigned_range(starts[i], stops[i]):
            destination[offset] = values[j]
            offset += np.uint64(1)


@kernel
def _record_bounds(
    nodes: np.ndarray, starts: np.ndarray, stops: np.ndarray, bounds: np.ndarray, offset: int
) -> int:
    """Record where `_copy_ranges` wrote each node's list, and return the next free offset."""
    for i, node in enumerate(nodes):
        bounds[node, 0] = offset
        offset += stops[i] - starts[i]
        bounds[node, 1] = offset
    return offset


@kernel
def _extend_batch(
    indptr: np.ndarray,
    shard_indices: np.ndarray,
    rows: np.ndarray,
    starts: np.ndarray,
    stops: np.ndarray,
    node_set: NodeSet,
    entry_count: int,
    max_entries: int,
) -> tuple[int, int]:
    """Add rows and their neighbor ranges to `node_set` while its lists fit in `max_entries`.

    Returns the number of rows added (at least one if the set was empty) and the new entry count.
    """
    words = node_set[0]
    for i in range(len(rows)):
        row_node, neighbors, added_entries = rows[i : i + 1], shard_indices[starts[i] : stops[i]], 0
        for nodes in (row_node, neighbors):
            for x in nodes:
                is_new = (words[np.uint64(x >> 6)] & make_bit_mask(x)) == 0
                added_entries += is_new * (
                    indptr[x + np.uint32(1)] - indptr[x] + LIST_OVERHEAD_ENTRIES
                )
        if entry_count and entry_count + added_entries > max_entries:
            return i, entry_count
        entry_count += added_entries
        add_nodes(node_set, row_node)
        add_nodes(node_set, neighbors)
    return len(rows), entry_count
