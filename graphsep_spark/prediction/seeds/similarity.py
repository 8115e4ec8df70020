"""Cosine similarity of neighborhoods, and the nearest-neighbor graph that it defines."""

import numpy as np
from scipy import sparse

from graphsep_spark.linalg.blocks import to_spans
from graphsep_spark.linalg.scaling import invert_positive
from graphsep_spark.linalg.top_k import keep_top_k
from graphsep_spark.runtime.workers import Workers
from graphsep_spark.summary_records import Approximation, SummaryRecord

NEIGHBOR_COUNT = 64
PATHS_PER_BLOCK = 4_000_000
MIN_PATH_BUDGET, PATH_BUDGET_PER_ENTRY = 10**9, 300  # 3-paths that the product may enumerate


def scale_matrix(
    matrix: sparse.sparray, row_scales: np.ndarray | float, column_scales: np.ndarray | float = 1
) -> sparse.csr_array:
    """Return `diag(row_scales) @ matrix @ diag(column_scales)` in float32."""
    scaled = sparse.csr_array(matrix, dtype=np.float32, copy=True)
    scaled.data *= np.repeat(np.broadcast_to(row_scales, scaled.shape[0]), np.diff(scaled.indptr))
    scaled.data *= np.broadcast_to(column_scales, scaled.shape[1])[scaled.indices]
    return scaled


def build_neighborhood_vectors(adjacency: sparse.csr_array) -> sparse.csr_array:
    """Return the rows of `(A + I) D^-1/4` at unit length. An isolated node's row is zero."""
    closed = adjacency + sparse.diags_array(np.diff(adjacency.indptr) > 0, dtype=np.float32)
    vectors = scale_matrix(closed, 1, invert_positive(closed.sum(axis=1)) ** 0.25)
    return scale_matrix(vectors, invert_positive(vectors.power(2).sum(axis=1)) ** 0.5)


def build_nearest_neighbor_graph(
    vectors: sparse.csr_array, workers: Workers
) -> tuple[sparse.csr_array, list[SummaryRecord]]:
    """Return the squared cosines of each node's NEIGHBOR_COUNT most similar other nodes.

    If the 3-paths exceed the budget, those through the largest hubs are omitted.
    """
    columns, records = sparse.csr_array(vectors.T), list[SummaryRecord]()
    lengths = np.diff(columns.indptr).astype(float)
    sorted_lengths = np.sort(lengths)
    budget = max(MIN_PATH_BUDGET, PATH_BUDGET_PER_ENTRY * vectors.nnz)
    max_length = sorted_lengths[np.cumsum(sorted_lengths**2) <= budget][-1]
    if (is_hub := lengths > max_length).any():
        columns, lengths = scale_matrix(columns, ~is_hub), lengths * ~is_hub
        columns.eliminate_zeros()
        records.append(Approximation.SIMILARITY_HUBS(hub_count=int(is_hub.sum())))
    block_of_row = np.cumsum((vectors != 0) @ lengths) // PATHS_PER_BLOCK
    boundaries = (0, *np.flatnonzero(np.diff(block_of_row)) + 1, len(lengths))
    blocks = workers.map(
        _find_block_neighbors,
        to_spans(boundaries),
        *map(workers.broadcast_value, (vectors, columns)),
        label="similar neighborhoods",
    )
    return sparse.csr_array(sparse.vstack(blocks)).power(2), records


def _find_block_neighbors(
    span: slice, vectors: sparse.csr_array, columns: sparse.csr_array
) -> sparse.csr_array:
    nearest = keep_top_k(vectors[span] @ columns, NEIGHBOR_COUNT + 1)[0]
    rows = np.repeat(np.arange(span.start, span.stop), np.diff(nearest.indptr))
    nearest.data[nearest.indices == rows] = 0
    nearest.eliminate_zeros()
    return nearest
