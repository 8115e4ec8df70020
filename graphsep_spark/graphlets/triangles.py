"""Per-edge triangle counts, stored beside the adjacency lists for the counting kernels."""

from collections.abc import Iterable
from functools import partial

import numpy as np

from graphsep_spark.graph.csr import find_lower_bound, get_halo_range, prefetch_and_count_entries
from graphsep_spark.graph.graph import Graph
from graphsep_spark.graph.halo import Halo
from graphsep_spark.graph.partitioning import TaskBudget, group_by_block
from graphsep_spark.kernel import kernel
from graphsep_spark.runtime.engine import Engine, RoutedRecords

RECORD_DTYPE = np.dtype((np.uint32, 2))  # entry offset in its shard, and triangle count
ROWS_PER_CALL = 1 << 14


def store_triangles(graph: Graph, engine: Engine, budget: TaskBudget) -> None:
    """Store `triangles/SHARD`, a count per adjacency list entry, unless already stored."""
    if not graph.store.has_array("triangles/done"):
        count, write = partial(_emit_triangle_counts, graph, budget), partial(_write_shard, graph)
        graph.shuffle_rows(engine, count, RECORD_DTYPE, write)
        graph.store.put("triangles/done", np.empty(0))


def _emit_triangle_counts(graph: Graph, budget: TaskBudget, task_rows: range) -> RoutedRecords:
    """Count each edge's triangles from its higher endpoint, and emit to both endpoints' shards."""
    graph, halo = graph.cache_locally(), Halo(graph.node_count, budget.task_bytes // 12)
    marks = np.zeros(graph.node_count, np.uint8)
    all_rows = np.arange(task_rows.start, task_rows.stop, task_rows.step, dtype=np.uint32)
    for rows, nodes in halo.iter_batches(graph, all_rows, "lower"):
        for node_subset in halo.split_hub_batch(graph, rows, nodes):
            counts = np.zeros(halo.load_lists(graph, node_subset), np.uint32)
            for call_rows in np.split(rows, range(ROWS_PER_CALL, len(rows), ROWS_PER_CALL)):
                _count_edge_triangles(halo.bounds, halo.indices, call_rows, marks, counts)
            for shard, node_span in group_by_block(graph.cuts, node_subset):
                shard_nodes = node_subset[node_span]
                starts = graph.indptr[shard_nodes] - graph.indptr[graph.cuts[shard]]
                yield shard, _build_records(halo.bounds, shard_nodes, starts, counts)
            del counts


def _write_shard(graph: Graph, shard: int, chunks: Iterable[np.ndarray]) -> None:
    start, stop = graph.indptr[list(graph.cuts[shard : shard + 2])]
    triangles = np.zeros(stop - start, np.uint32)
    for records in chunks:
        triangles[records[:, 0]] = records[:, 1]
    graph.store.put(f"triangles/{shard}", triangles)


@kernel
def _count_edge_triangles(
    bounds: np.ndarray, indices: np.ndarray, rows: np.ndarray, marks: np.ndarray, counts: np.ndarray
) -> None:
    """Intersect each row's list with its lower neighbors' lists. `counts` parallels `indices`."""
    for u in rows:
        neighbors = indices[bounds[u, 0] : bounds[u, 1]]
        lower_neighbors = neighbors[: find_lower_bound(neighbors, 0, len(neighbors), u)]
        if prefetch_and_count_entries(bounds, indices, lower_neighbors) == 0:
            continue
        for x in neighbors:
            marks[x] = 1
        for i, x in enumerate(lower_neighbors):
            count = 0
            for j in get_halo_range(bounds, x):
                count += marks[indices[j]]
            if count:
                x_neighbors = indices[bounds[x, 0] : bounds[x, 1]]
                reverse_offset = bounds[x, 0] + find_lower_bound(
                    x_neighbors, 0, len(x_neighbors), u
                )
                counts[bounds[u, 0] + i] = counts[reverse_offset] = count
        for x in neighbors:
            marks[x] = 0


@kernel
def _build_records(
    bounds: np.ndarray, nodes: np.ndarray, starts: np.ndarray, counts: np.ndarray
) -> np.ndarray:
    """Encode the non-zero counts. `starts` are the offsets of the nodes' lists in their shard."""
    records = np.empty((bounds[nodes[-1], 1] - bounds[nodes[0], 0] + 1, 2), np.uint32)
    record_count = 0
    for i, x in enumerate(nodes):
        shift = starts[i] - np.int64(bounds[x, 0])
        for j in get_halo_range(bounds, x):
            records[record_count, 0], records[record_count, 1] = np.int64(j) + shift, counts[j]
            record_count += counts[j] > 0
    return records[:record_count]
