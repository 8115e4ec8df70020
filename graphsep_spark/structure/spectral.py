"""Helpers shared by the spectral methods, for matrices held in one process."""

from collections.abc import Callable, Iterator
from itertools import pairwise

import numpy as np
from scipy import sparse
from scipy.sparse.csgraph import connected_components

MAX_DENSE_NODES = 500  # up to this size, LAPACK is faster than iteration
COLUMN_BATCH_SIZE = 16  # columns multiplied at once, so that their rows stay in the cache


def symmetrize_weights(matrix: sparse.csr_array) -> sparse.csr_array:
    """Return `max(M, M^T)` in float64. A row-sparsified matrix may hold only one of a pair."""
    weights = sparse.csr_array(matrix, dtype=np.float64)
    weights = weights.maximum(weights.T)
    weights.eliminate_zeros()
    return weights


def normalize_adjacency(matrix: sparse.csr_array) -> sparse.csr_array:
    """Return `D^-1/2 M D^-1/2`, where D holds the row sums. Empty rows stay empty."""
    degrees = matrix.sum(axis=1, dtype=np.float64)
    scale = sparse.diags_array(1 / np.sqrt(np.where(degrees > 0, degrees, 1)))
    return sparse.csr_array(scale @ matrix @ scale)


def iter_chebyshev_terms(operator: sparse.csr_array, vectors: np.ndarray) -> Iterator[np.ndarray]:
    """Yield `T_k(operator) @ vectors` for k = 0, 1, 2 and so on."""
    yield vectors
    doubled = operator * 2
    previous, current = vectors, operator @ vectors
    while True:
        yield current
        next_term = doubled @ current
        next_term -= previous
        previous, current = current, next_term


def split_columns(column_count: int) -> list[slice]:
    return [
        slice(start, start + COLUMN_BATCH_SIZE)
        for start in range(0, column_count, COLUMN_BATCH_SIZE)
    ]


def embed_by_component(
    matrix: sparse.csr_array,
    dim: int,
    solve_component: Callable[[sparse.csr_array, np.ndarray, int], np.ndarray],
) -> np.ndarray:
    """Fill each component's rows with `solve_component(submatrix, nodes, vector_count)`.

    In a joint solution, the first eigenvectors would only indicate the components. A component of
    m nodes fills at most m - 1 columns. Each column's entry of largest magnitude is positive.
    """
    _, component_ids = connected_components(matrix, directed=False)
    order = np.argsort(component_ids, kind="stable")
    grouped = matrix[order][:, order]
    vectors = np.zeros((matrix.shape[0], dim), dtype=np.float32)
    for start, stop in pairwise([0, *np.cumsum(np.bincount(component_ids))]):
        vector_count = min(dim, stop - start - 1)
        if vector_count:
            solution = solve_component(
                grouped[start:stop, start:stop], order[start:stop], vector_count
            )
            pivots = solution[np.abs(solution).argmax(axis=0), np.arange(vector_count)]
            vectors[order[start:stop], :vector_count] = solution * np.sign(pivots)
    return vectors
