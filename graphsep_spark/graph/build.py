"""Build a graph in one process: remove self loops and duplicate edges, and number the nodes."""

from collections import Counter
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from graphsep_spark.errors import InputError
from graphsep_spark.graph.adjacency_lists import EdgeChunks, build_sorted_lists, deduplicate_edges
from graphsep_spark.graph.edge_values import EdgeAttributes, sum_weights_by_direction
from graphsep_spark.graph.graph import Graph, create_graph, store_ids
from graphsep_spark.graph.numbering import encode_ids
from graphsep_spark.graph.partitioning import TaskBudget, compute_shard_cuts
from graphsep_spark.io.networks.source import MAX_NODES, check_node_count
from graphsep_spark.kernel import kernel
from graphsep_spark.storage.store import MemoryStore, Store


def build_graph_from_edges(
    src: Any,
    dst: Any,
    budget: TaskBudget | None = None,
    weights: Any = None,
    directed: bool = False,
) -> Graph:
    """Build an in-memory graph from two sequences of node IDs of equal length."""
    edges = pa.table({"src": src, "dst": dst} | ({} if weights is None else {"weight": weights}))
    return build_graph(edges, MemoryStore(), budget or TaskBudget(), Counter(), directed=directed)


def build_graph(
    edges: pa.Table,
    store: Store,
    budget: TaskBudget,
    dropped_counts: Counter[str],
    thread_count: int = 1,
    directed: bool = False,
) -> Graph:
    """Build the simple graph of the columns `src`, `dst` and, optionally, a positive `weight`.

    Weights of duplicate edges are summed. The numbers of self loops and duplicate edges are
    added to `dropped_counts`.
    """
    attributes = EdgeAttributes(directed, "weight" in edges.column_names)
    node_only_row_count = edges["dst"].null_count
    ids, codes = _encode_endpoints(concatenate_endpoints(edges), thread_count)
    src, dst = codes.reshape(2, -1)
    endpoints = np.stack([src, dst]) if attributes else None
    pairs, degrees, self_loop_count, reciprocal_count = deduplicate_edges(
        src, dst, len(ids), thread_count
    )
    record_dropped_edges(
        degrees,
        len(src) - node_only_row_count - reciprocal_count * directed,
        self_loop_count - node_only_row_count,
        dropped_counts,
    )
    order = argsort_by_degree(degrees)
    store.put("id_ranks", order)
    store.put("mutual", np.array([reciprocal_count]))
    graph = store_graph(pairs, order, ids, degrees, store, budget)
    if endpoints is not None:
        endpoints = graph.id_order.astype(np.uint32)[endpoints]
        weights = edges["weight"].to_numpy() if attributes.weighted else np.ones(len(src))
        weight_sums = sum_weights_by_direction(
            graph.indptr,
            graph.read_all_indices(),
            endpoints[0],
            endpoints[1],
            weights.astype(float),
        )
        for shard in graph.shards:
            entry_span = slice(*graph.indptr[list(graph.cuts[shard : shard + 2])])
            attributes.store_values(
                graph,
                shard,
                weight_sums[0][entry_span],
                weight_sums[1][entry_span],
                reciprocal_count,
            )
    return graph


def concatenate_endpoints(edges: pa.Table) -> pa.ChunkedArray:
    """Return the sources followed by the targets. A row with a null `dst` becomes a self loop."""
    src, dst = edges["src"], edges["dst"]
    dst = pc.coalesce(dst, src) if dst.null_count else dst
    return pa.chunked_array(src.chunks + dst.chunks, src.type)


def record_dropped_edges(
    degrees: np.ndarray, row_count: int, self_loop_count: int, dropped_counts: Counter[str]
) -> None:
    """Count dropped self loops and duplicates. Raise if the graph is empty or too large."""
    edge_count = int(degrees.sum()) // 2
    if edge_count == 0:
        reason = f": all {self_loop_count} rows are self loops" if self_loop_count else ""
        reason += "".join(
            f"; {count:,} rows dropped: {cause}" for cause, count in dropped_counts.items()
        )
        raise InputError(f"The input has no edges{reason}.")
    check_node_count(len(degrees))
    dropped_counts.update(
        {"self_loops": self_loop_count, "repeated_edges": row_count - self_loop_count - edge_count}
    )


def store_graph(
    pairs: EdgeChunks,
    order: np.ndarray,
    ids: pa.Array,
    degrees: np.ndarray,
    store: Store,
    budget: TaskBudget,
) -> Graph:
    """Store the distinct edges `pairs` as a graph in which node `order[i]` has index i."""
    degrees = degrees[order]
    graph = create_graph(store, degrees, compute_shard_cuts(degrees, budget))
    indptr = graph.indptr
    indices = build_sorted_lists(pairs, order, indptr)
    for shard in graph.shards:
        span = graph.get_shard_span(shard)
        store.put(f"indices/{shard}", indices[indptr[span.start] : indptr[span.stop]])
        store_ids(store, shard, ids.take(order[span]))
    return graph


def _encode_endpoints(endpoints: pa.ChunkedArray, thread_count: int) -> tuple[pa.Array, np.ndarray]:
    """Return the sorted distinct IDs, and the index of each endpoint among them."""
    if pa.types.is_integer(endpoints.type) and len(endpoints):
        min_id, max_id = pc.min_max(endpoints).as_py().values()
        if min_id >= 0 and max_id < min(2 * len(endpoints), MAX_NODES):
            # Dense non-negative integer IDs are ranked with a lookup array instead of a hash table.
            chunks = [chunk.to_numpy() for chunk in endpoints.chunks]
            codes = np.concatenate(chunks, dtype=np.uint32, casting="unsafe")
            return pa.array(_replace_with_ranks(codes, max_id)), codes
    return encode_ids(endpoints, thread_count)


@kernel
def _replace_with_ranks(values: np.ndarray, max_value: int) -> np.ndarray:
    """Replace each value in place by its dense rank, and return the sorted distinct values."""
    ranks = np.zeros(max_value + 1, np.uint32)
    for position in range(len(values)):
        ranks[values[position]] = 1
    distinct, distinct_count = np.empty(max_value + 1, np.int64), 0
    for value in range(max_value + 1):
        distinct[distinct_count], is_used, ranks[value] = value, ranks[value], distinct_count
        distinct_count += is_used
    for position in range(len(values) if distinct_count <= max_value else 0):
        values[position] = ranks[values[position]]
    return distinct[:distinct_count]


def argsort_by_degree(degrees: np.ndarray) -> np.ndarray:
    """Return the node indices sorted by (degree, index)."""
    # NumPy uses radix sort for 16-bit keys, which is several times faster.
    keys = degrees.astype(np.uint16) if degrees.max() < 2**16 else degrees
    return np.argsort(keys, kind="stable")
