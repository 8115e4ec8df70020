"""Subgraphs induced by groups of nodes or by connected components."""

from functools import partial

import numpy as np
import pyarrow as pa

from graphsep_spark.graph.csr import get_row_range
from graphsep_spark.graph.graph import EDGE_VALUES, Graph, create_graph, store_ids
from graphsep_spark.graph.shared_arrays import SharedArray
from graphsep_spark.kernel import kernel
from graphsep_spark.runtime.engine import Engine
from graphsep_spark.runtime.workers import Workers
from graphsep_spark.storage.store import Store


def build_within_group_graph(
    graph: Graph, groups: np.ndarray, store: Store, engine: Engine | None = None
) -> Graph:
    """Build a graph with the same nodes and shards, and only the edges within one group."""
    task = partial(
        _store_within_group_edges, graph, SharedArray.from_values(store, "groups", groups)
    )
    return create_graph(
        store, np.concatenate((engine or Workers()).map(task, graph.shards)), graph.cuts
    )


def _store_within_group_edges(graph: Graph, groups: SharedArray, shard: int) -> np.ndarray:
    """Store a shard without its edges between groups, and return its new degrees."""
    lists = graph.read_adjacency_lists(shard)
    degrees, indices = _filter_within_group_edges(*lists, graph.cuts[shard], groups.values)
    groups.store.put(f"indices/{shard}", indices)
    return degrees


def build_component_graph(
    graph: Graph, engine: Engine, node_mask: np.ndarray, store: Store
) -> Graph:
    """Build the subgraph on `node_mask`, a union of components. Degrees and order are preserved."""
    cumulative_counts = np.concatenate([[0], np.cumsum(node_mask)])
    store.put("inside", node_mask)
    if graph.bipartite:
        store.put("bipartite", np.empty(0))
    new_indices = SharedArray.from_values(
        store, "numbers", np.where(node_mask, cumulative_counts[:-1], -1).astype(np.int32)
    )
    shards = np.flatnonzero(np.diff(cumulative_counts[list(graph.cuts)])).tolist()
    cuts = (0, *(int(cumulative_counts[graph.cuts[shard + 1]]) for shard in shards))
    engine.map(partial(_filter_shard, graph, new_indices), list(enumerate(shards)))
    return create_graph(store, graph.degrees[node_mask], cuts)


def _filter_shard(graph: Graph, new_indices: SharedArray, shard_pair: tuple[int, int]) -> None:
    """Store the part of a shard whose `new_indices` are >= 0. `shard_pair` is (new, old)."""
    new_shard, shard = shard_pair
    indices = new_indices.values[graph.read_adjacency_lists(shard)[1]]
    new_indices.store.put(f"indices/{new_shard}", indices[indices >= 0].view(np.uint32))
    for name in EDGE_VALUES:
        if graph.store.has_array(f"{name}/{shard}"):
            values = graph.store.get(f"{name}/{shard}")
            new_indices.store.put(f"{name}/{new_shard}", values[indices >= 0])
    node_mask = pa.array(new_indices.values[graph.get_shard_span(shard)] >= 0)
    store_ids(new_indices.store, new_shard, graph.read_shard_ids(shard).filter(node_mask))


@kernel
def _filter_within_group_edges(
    indptr: np.ndarray, indices: np.ndarray, first_node: int, groups: np.ndarray
) -> tuple[np.ndarray, np.ndarray]:
    """Return the row lengths and `indices` of a shard without its edges between groups."""
    lengths = np.empty(len(indptr) - 1, np.int64)
    kept_indices = np.empty(len(indices), np.uint32)
    entry_count = 0
    for i in range(len(lengths)):
        start, group = entry_count, groups[first_node + i]
        for j in get_row_range(indptr, i):
            kept_indices[entry_count] = indices[j]
            entry_count += groups[indices[j]] == group
        lengths[i] = entry_count - start
    return lengths, kept_indices[:entry_count].copy()
