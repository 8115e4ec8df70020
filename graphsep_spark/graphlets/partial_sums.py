"""One orbit counting task: its rows' contribution to the per-node sums, as shuffle records."""

from collections.abc import Callable

import numpy as np

from graphsep_spark.graph.graph import Graph
from graphsep_spark.graph.halo import Halo
from graphsep_spark.graph.partitioning import TaskBudget, group_by_block
from graphsep_spark.graphlets.orbit_kernels import (
    SUM_COUNT,
    add_cliques,
    add_triangles,
    add_triangles_and_cycles,
)
from graphsep_spark.kernel import kernel
from graphsep_spark.runtime.engine import RoutedRecords

# Most sums are small, so a record has one 16-bit digit of each. Its first two elements are the
# halves of the key 4 * (the node's row in its shard) + (digit index).
RECORD_DTYPE = np.dtype((np.uint16, 2 + SUM_COUNT))
SUM_BYTES_PER_NODE = 8 * SUM_COUNT + 4


def split_task_budget(graph: Graph, budget: TaskBudget) -> tuple[int, int]:
    """Return how many nodes' sums and how many list entries a task keeps in memory.

    Sums take priority, as emitting a node's sums twice costs more than copying a list twice.
    """
    max_nodes = min(graph.node_count, int(0.7 * budget.task_bytes) // SUM_BYTES_PER_NODE)
    return max_nodes, (int(0.9 * budget.task_bytes) - max_nodes * SUM_BYTES_PER_NODE) // 4


def emit_partial_sums(
    graph: Graph, budget: TaskBudget, triangles_only: bool, rows: range
) -> RoutedRecords:
    """Yield (shard, records) with the per-node sums of the graphlets counted from `rows`."""
    sums = PartialSums(graph.cache_locally(), *split_task_budget(graph, budget))
    nodes = np.arange(rows.start, rows.stop, rows.step, dtype=np.uint32)
    if not triangles_only:
        yield from sums.count_from_highest_node(nodes)
    yield from sums.count_from_lowest_node(nodes, add_triangles if triangles_only else add_cliques)
    yield from sums.flush_sums()


class PartialSums:
    """Per-node sums, flushed whenever more than `max_nodes` nodes have a row."""

    def __init__(self, graph: Graph, max_nodes: int, max_entries: int) -> None:
        self.graph = graph
        self.max_nodes = max_nodes
        self.halo = Halo(graph.node_count, max_entries)
        self.node_scratch, self.sum_rows, self.row_nodes = np.zeros(
            (3, graph.node_count + 2), np.uint32
        )
        # Only a prefix is written.
        self.sums = np.zeros((graph.node_count + 1, SUM_COUNT), np.int64)
        if max_nodes >= graph.node_count:  # in node order, the hubs' sums are adjacent in the cache
            self.sum_rows[: graph.node_count] = np.arange(1, graph.node_count + 1)
            self.row_nodes[: graph.node_count + 1] = np.r_[graph.node_count, : graph.node_count]

    def count_from_highest_node(self, all_rows: np.ndarray) -> RoutedRecords:
        """Count triangles and 4-cycles. A hub is split by neighbor, and by the opposite node."""
        graph, halo = self.graph, self.halo
        for rows, nodes in halo.iter_batches(graph, all_rows, "lower"):
            node_subsets = halo.split_hub_batch(graph, rows, nodes)
            for node_subset in node_subsets:
                halo.load_lists(graph, node_subset)
                yield from self._run_kernel(
                    add_triangles_and_cycles, rows, True, len(node_subsets) == 1
                )
            if len(node_subsets) > 1:
                hub, is_hub = int(rows[0]), nodes == rows[0]
                for low, high in halo.iter_column_windows(graph, nodes[:-1], 0, hub):
                    halo.load_lists(
                        graph, nodes, np.where(is_hub, 0, low), np.where(is_hub, hub, high)
                    )
                    yield from self._run_kernel(add_triangles_and_cycles, rows, False, True)

    def count_from_lowest_node(
        self, all_rows: np.ndarray, count_kernel: Callable[..., int]
    ) -> RoutedRecords:
        """Run `count_kernel` on batches of rows, with only higher neighbors loaded."""
        for rows, nodes in self.halo.iter_batches(self.graph, all_rows, "higher"):
            self.halo.load_lists(self.graph, nodes, low=nodes)
            yield from self._run_kernel(count_kernel, rows)

    def flush_sums(self) -> RoutedRecords:
        """Yield (shard, records) for all accumulated sums, and reset them."""
        nodes, cuts = self.row_nodes[1 : self.row_nodes[0] + 1], self.graph.cuts
        if 8 * len(nodes) > self.graph.node_count:
            _list_active_nodes(self.sum_rows, nodes)
        else:
            nodes.sort()
        for shard, node_span in group_by_block(cuts, nodes):
            yield shard, _take_records(nodes[node_span], cuts[shard], self.sum_rows, self.sums)
        self.row_nodes[0] = 0

    def _run_kernel(
        self, count_kernel: Callable[..., int], rows: np.ndarray, *options: bool
    ) -> RoutedRecords:
        """Call `count_kernel` until all `rows` are done, flushing when the accumulator is full."""
        lists = self.halo.bounds, self.halo.indices
        accumulator = self.sum_rows, self.row_nodes, self.sums
        while len(rows):
            done_count = count_kernel(
                lists, rows, self.node_scratch, accumulator, self.max_nodes, *options
            )
            rows = rows[done_count:]
            if self.row_nodes[0] > self.max_nodes:
                yield from self.flush_sums()


@kernel
def _list_active_nodes(sum_rows: np.ndarray, nodes: np.ndarray) -> None:
    """Fill `nodes` with the nodes that have a row of sums, in ascending order."""
    count = 0
    for node in range(len(sum_rows)):
        if sum_rows[node]:
            nodes[count] = node
            count += 1


@kernel
def _take_records(
    nodes: np.ndarray, first_node: int, sum_rows: np.ndarray, sums: np.ndarray
) -> np.ndarray:
    """Encode the sums of `nodes` as records, and clear their `sum_rows` and `sums`."""
    records, record_count = np.empty((4 * len(nodes), 2 + SUM_COUNT), np.uint16), 0
    for node in nodes:
        sum_row, key, remaining_bits = sum_rows[node], 4 * (node - first_node), 0
        sum_rows[node] = 0
        for column in range(SUM_COUNT):
            remaining_bits |= sums[sum_row, column]
        while remaining_bits:
            records[record_count, 0] = key & 0xFFFF
            records[record_count, 1] = key >> 16
            remaining_bits = 0
            for column in range(SUM_COUNT):
                records[record_count, 2 + column] = sums[sum_row, column] & 0xFFFF
                sums[sum_row, column] >>= 16
                remaining_bits |= sums[sum_row, column]
            record_count, key = record_count + 1, key + 1
    return records[:record_count]


@kernel
def add_records(sums: np.ndarray, records: np.ndarray) -> None:
    """Add records to the sums of their shard's rows."""
    for i in range(len(records)):
        key = np.int64(records[i, 0]) | np.int64(records[i, 1]) << 16
        for column in range(SUM_COUNT):
            sums[key >> 2, column] += np.int64(records[i, 2 + column]) << 16 * (key & 3)
