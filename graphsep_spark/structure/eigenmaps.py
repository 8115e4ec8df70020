"""Laplacian eigenmaps of any non-negative symmetric matrix."""

from itertools import islice

import numpy as np
from scipy import linalg, sparse

from graphsep_spark.errors import GraphsepError, InputError
from graphsep_spark.structure.spectral import (
    MAX_DENSE_NODES,
    embed_by_component,
    iter_chebyshev_terms,
    normalize_adjacency,
    split_columns,
    symmetrize_weights,
)

TOLERANCE = 1e-4  # on residuals, relative to the largest requested eigenvalue
MAX_FILTER_GAIN = 1e6  # per iteration; its square must stay well within float64 precision
MAX_POLYNOMIAL_DEGREE = 500
MAX_ITERATIONS = 500


def eigenmaps(matrix: sparse.csr_array, dim: int, seed: int) -> np.ndarray:
    """Return the first `dim` non-constant solutions of `L y = lambda D y`, `y^T D y = 1`.

    Each connected component is solved separately. The row of an isolated node is zero.
    """
    weights = symmetrize_weights(matrix)
    if not np.isfinite(weights.data).all() or (weights.data < 0).any():
        raise InputError("Laplacian eigenmaps require finite, non-negative entries.")
    sqrt_degrees = np.sqrt(weights.sum(axis=1))

    def solve_component(
        normalized_adjacency: sparse.csr_array, nodes: np.ndarray, vector_count: int
    ) -> np.ndarray:
        return (
            _compute_lowest_eigenvectors(
                normalized_adjacency, sqrt_degrees[nodes], vector_count, seed
            )
            / sqrt_degrees[nodes, None]
        )

    return embed_by_component(normalize_adjacency(weights), dim, solve_component)


def _compute_lowest_eigenvectors(
    normalized_adjacency: sparse.csr_array, null_vector: np.ndarray, vector_count: int, seed: int
) -> np.ndarray:
    """Return the lowest eigenvectors of a connected graph's Laplacian after `null_vector`.

    Uses Chebyshev-filtered subspace iteration. Unlike Lanczos, it finds all eigenvectors of a
    repeated eigenvalue, which are common in graphs with twin nodes.
    """
    node_count = normalized_adjacency.shape[0]
    laplacian = sparse.eye_array(node_count, format="csr") - normalized_adjacency
    subspace_dim = vector_count + max(16, vector_count // 4)  # oversampling widens the spectral gap
    if node_count <= max(MAX_DENSE_NODES, 4 * subspace_dim):
        return linalg.eigh(laplacian.toarray(), driver="evd")[1][:, 1 : vector_count + 1]

    null_vector = null_vector / np.linalg.norm(null_vector)
    block = np.random.default_rng(seed).standard_normal((node_count, subspace_dim))
    for _ in range(MAX_ITERATIONS):
        block -= np.outer(null_vector, null_vector @ block)
        block /= np.sqrt(np.einsum("ij,ij->j", block, block))
        image = laplacian @ block
        eigenvalues, rotation = linalg.eigh(block.T @ image, block.T @ block)
        block = block @ rotation
        residuals = (
            image @ rotation[:, :vector_count]
            - block[:, :vector_count] * eigenvalues[:vector_count]
        )
        if np.linalg.norm(residuals, axis=0).max() <= TOLERANCE * eigenvalues[vector_count - 1]:
            return block[:, :vector_count]
        # The margin keeps the filter effective when the last eigenvalues are all equal.
        _apply_chebyshev_filter(
            laplacian, block, max(eigenvalues[-1], 1.01 * eigenvalues[vector_count - 1])
        )
    raise GraphsepError("The eigenvectors did not converge. Try another --dim or --seed.")


def _apply_chebyshev_filter(laplacian: sparse.csr_array, block: np.ndarray, cutoff: float) -> None:
    """Filter `block` in place by a polynomial bounded by 1 on [`cutoff`, 2] and large below."""
    center, radius = (2 + cutoff) / 2, (2 - cutoff) / 2
    degree = min(
        MAX_POLYNOMIAL_DEGREE, int(np.arccosh(MAX_FILTER_GAIN) / np.arccosh(center / radius))
    )
    shifted_laplacian = (
        laplacian - center * sparse.eye_array(block.shape[0], format="csr")
    ) / radius
    for column_span in split_columns(block.shape[1]):
        terms = iter_chebyshev_terms(shifted_laplacian, np.ascontiguousarray(block[:, column_span]))
        block[:, column_span] = next(islice(terms, degree, None))
