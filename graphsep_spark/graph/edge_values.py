"""Direction and weight of each adjacency list entry, stored beside the undirected lists."""

from dataclasses import dataclass

import numpy as np
from scipy import sparse

from graphsep_spark.graph.csr import find_lower_bound, get_row_range
from graphsep_spark.graph.graph import IN, OUT, Graph
from graphsep_spark.graph.partitioning import group_by_block
from graphsep_spark.kernel import kernel


@dataclass(frozen=True)
class EdgeAttributes:
    """The edge attributes that a graph stores. Falsy for an undirected, unweighted graph."""

    directed: bool = False
    weighted: bool = False

    def __bool__(self) -> bool:
        return self.directed or self.weighted

    def store_values(
        self,
        graph: Graph,
        shard: int,
        out_weights: np.ndarray,
        in_weights: np.ndarray,
        reciprocal_count: int,
    ) -> None:
        """Store a shard's directions and weights, given each entry's weight sum per direction."""
        if self.directed:
            directions = (out_weights > 0) * np.uint8(OUT) | (in_weights > 0) * np.uint8(IN)
            graph.store.put(f"directions/{shard}", directions)
        if self.directed and self.weighted:
            graph.store.put(f"weights/{shard}", np.column_stack([out_weights, in_weights]))
        elif self.weighted:
            is_symmetric = reciprocal_count == graph.edge_count  # every edge is listed twice
            graph.store.put(
                f"weights/{shard}", (out_weights + in_weights) / (2 if is_symmetric else 1)
            )
            if is_symmetric and not np.allclose(out_weights, in_weights, atol=0):
                graph.store.put("uneven", np.empty(0))


def get_edges_with_weights(
    graph: Graph, low_nodes: np.ndarray, high_nodes: np.ndarray
) -> tuple[tuple, np.ndarray]:
    """Return ((src, dst), weights) of the edges between sorted `low_nodes` and `high_nodes`.

    A reciprocal pair of a directed graph gives two edges. An unweighted edge has weight 1.
    """
    edge_parts = [(low_nodes[:0], high_nodes[:0], np.empty(0, np.float32))]
    for shard, node_span in group_by_block(graph.cuts, low_nodes):
        for direction in graph.edge_directions:
            rows = graph.read_edge_rows(graph.get_shard_span(shard), direction)
            values = rows[low_nodes[node_span] - graph.cuts[shard], high_nodes[node_span]].ravel()
            src, dst = (
                (high_nodes[node_span], low_nodes[node_span])
                if direction == "in"
                else (low_nodes[node_span], high_nodes[node_span])
            )
            edge_parts.append((src[values > 0], dst[values > 0], values[values > 0]))
    src, dst, values = map(np.concatenate, zip(*edge_parts, strict=True))
    return (src, dst), values


def build_edge_matrix(graph: Graph) -> sparse.csr_array:
    """Build the full adjacency matrix of a directed or weighted graph, ordered by node ID."""
    matrix = graph.read_edge_rows(direction="out")[graph.id_order][:, graph.id_order]
    return matrix.astype(np.float64 if graph.weighted else np.int64).sorted_indices()


def sum_weights_by_direction(
    indptr: np.ndarray, indices: np.ndarray, src: np.ndarray, dst: np.ndarray, weights: np.ndarray
) -> tuple[np.ndarray, np.ndarray]:
    """Return the outgoing and the incoming weight sum of each adjacency list entry."""
    out_weights = _sum_entry_weights(indptr, indices, src, dst, weights).astype(np.float32)
    return out_weights, _transpose_values(indptr, indices, out_weights)


@kernel
def _sum_entry_weights(
    indptr: np.ndarray, indices: np.ndarray, src: np.ndarray, dst: np.ndarray, weights: np.ndarray
) -> np.ndarray:
    """Sum `weights` into the CSR entries (src, dst), skipping self loops."""
    sums = np.zeros(len(indices))
    for i in range(len(src)):
        if src[i] != dst[i]:
            sums[find_lower_bound(indices, indptr[src[i]], indptr[src[i] + 1], dst[i])] += weights[
                i
            ]
    return sums


@kernel
def _transpose_values(indptr: np.ndarray, indices: np.ndarray, values: np.ndarray) -> np.ndarray:
    """Return the values of the transpose of a CSR matrix with a symmetric, sorted pattern."""
    transposed, next_offsets = np.empty_like(values), indptr[:-1].copy()
    for node in range(len(next_offsets)):
        for j in get_row_range(indptr, node):
            transposed[next_offsets[indices[j]]] = values[j]
            next_offsets[indices[j]] += 1
    return transposed
