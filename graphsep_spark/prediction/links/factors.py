"""Low-rank factors of the visible graph, whose dot products score a pair."""

import numpy as np

from graphsep_spark.factorize.svd import truncated_svd
from graphsep_spark.graph.graph import Graph
from graphsep_spark.linalg.blocks import BlockMatrix
from graphsep_spark.prediction.links.edges import PairSpace
from graphsep_spark.runtime.workers import Workers
from graphsep_spark.storage.store import MemoryStore

ADJACENCY_RANKS = (2, 4, 8, 16, 32)
NORMALIZED_RANKS = (16, 32, 64, 128, 256)
ADJACENCY_ITERATIONS, NORMALIZED_ITERATIONS = 3, 5
MAX_FACTOR_ENTRIES = 1 << 25  # nodes times rank, unless the rank would fall below the lowest


def store_adjacency_factors(graph: Graph, workers: Workers, seed: int) -> None:
    """Store factors with `left_factors[u] @ right_factors[v]` near the adjacency's entry."""
    matrix = graph.read_edge_rows(direction="out")
    matrix.data[:] = 1
    blocks = BlockMatrix.from_array(matrix, MemoryStore(), symmetric=not graph.directed)
    rank = min(ADJACENCY_RANKS[-1], graph.node_count)
    svd = truncated_svd(blocks, rank, workers, seed, ADJACENCY_ITERATIONS)
    for name, vectors in (("left_factors", svd.left), ("right_factors", svd.right)):
        graph.store.put(name, vectors * np.sqrt(svd.values))


def store_normalized_factors(graph: Graph, space: PairSpace, workers: Workers, seed: int) -> None:
    """Store the truncated SVD `U S V^T` of a bipartite graph's `D^-1/2 R D^-1/2`.

    R is the left-by-right matrix. A left node's row of `normalized_factors` is its row of
    `U S^1/2`, and a right node's that of `V S^1/2`.
    """
    is_left, matrix = graph.store.get("nodes") < space.left_count, graph.read_edge_rows()
    scales = (np.maximum(graph.degrees, 1) ** -0.5).astype(np.float32)
    matrix.data = scales.repeat(graph.degrees) * scales[matrix.indices]
    matrix = matrix[is_left][:, ~is_left]
    rank = np.clip(
        MAX_FACTOR_ENTRIES // graph.node_count, NORMALIZED_RANKS[0], NORMALIZED_RANKS[-1]
    )
    rank = int(min(rank, *matrix.shape))
    blocks = BlockMatrix.from_array(matrix, MemoryStore())
    svd = truncated_svd(blocks, rank, workers, seed, NORMALIZED_ITERATIONS)
    factors = np.empty((graph.node_count, rank), np.float32)
    factors[is_left], factors[~is_left] = svd.left, svd.right
    factors *= np.sqrt(svd.values)
    graph.store.put("normalized_factors", factors)
