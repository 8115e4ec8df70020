"""The smallest eigenpairs of a Laplacian whose weights span many orders of magnitude."""

from collections.abc import Callable

import numpy as np
from scipy import linalg, sparse
from scipy.linalg.lapack import dsygv
from scipy.sparse.csgraph import connected_components

from graphsep_spark.analyses.multiplex.cholesky import build_preconditioner
from graphsep_spark.errors import GraphsepError
from graphsep_spark.runtime.thread_limits import use_single_thread
from graphsep_spark.structure.spectral import MAX_DENSE_NODES, embed_by_component

TOLERANCE = 1e-5  # on a residual r, as sqrt(r' L^-1 r / eigenvalue)
ROUNDING_TOLERANCE = 1e-14  # error of a unit-vector product, relative to the maximum degree
MAX_ITERATIONS = 50_000


def estimate_solver_bytes(row_count: int, entry_count: int, eigenpair_count: int) -> int:
    """Return an upper bound on the bytes of the matrix copies, factor and eigenvectors."""
    return 200 * entry_count + row_count * (300 + 40 * eigenpair_count)


def compute_lambda_2(laplacian: sparse.csr_array, seed: int) -> float:
    """Return the second smallest eigenvalue, which is exactly 0 for a disconnected graph."""
    if laplacian.shape[0] < 2 or connected_components(laplacian, directed=False)[0] > 1:
        return 0.0
    return float(_compute_smallest_eigenpairs(laplacian, 1, seed)[0][0])


def compute_spectral_embedding(laplacian: sparse.csr_array, dim: int, seed: int) -> np.ndarray:
    """Return the `dim` unit eigenvectors after the constant one, per connected component."""
    with use_single_thread():
        return embed_by_component(
            laplacian,
            dim,
            lambda block, _, count: _compute_smallest_eigenpairs(block, count, seed)[1],
        )


def _compute_smallest_eigenpairs(
    laplacian: sparse.csr_array, eigenpair_count: int, seed: int
) -> tuple[np.ndarray, np.ndarray]:
    """Return eigenpairs 2 to `eigenpair_count + 1` of a connected Laplacian."""
    row_count = laplacian.shape[0]
    if row_count <= max(MAX_DENSE_NODES, 6 * eigenpair_count):
        return linalg.eigh(laplacian.toarray(), subset_by_index=(1, eigenpair_count))

    rng = np.random.default_rng(seed)
    order = np.lexsort((rng.random(row_count), np.diff(laplacian.indptr)))
    matrix = laplacian[order][:, order]
    rounding_error = ROUNDING_TOLERANCE * matrix.diagonal().max()
    preconditioner = build_preconditioner(matrix, rounding_error, rng)
    # Independent random starts find every eigenvector of a repeated eigenvalue.
    eigenvalues = np.zeros(eigenpair_count + 1)
    eigenvectors = np.full((eigenpair_count + 1, row_count), row_count**-0.5)
    for k in range(1, eigenpair_count + 1):
        initial_vector = rng.standard_normal(row_count)
        eigenvalues[k], eigenvectors[k] = _compute_next_eigenpair(
            matrix, preconditioner, eigenvectors[:k], initial_vector, rounding_error
        )
    ascending = 1 + np.argsort(eigenvalues[1:])
    return eigenvalues[ascending], eigenvectors[ascending].T[np.argsort(order)]


def _compute_next_eigenpair(
    matrix: sparse.csr_array,
    preconditioner: Callable[[np.ndarray], np.ndarray],
    converged_vectors: np.ndarray,
    initial_vector: np.ndarray,
    rounding_error: float,
) -> tuple[float, np.ndarray]:
    """Return the smallest eigenpair orthogonal to `converged_vectors`, by single-vector LOBPCG.

    SciPy's LOBPCG has high Python overhead per iteration and tests the unpreconditioned residual
    norm, which under strong coupling stays large after the eigenpair has converged.
    """

    def deflate_vector(vector: np.ndarray) -> np.ndarray:
        return vector - np.dot(converged_vectors @ vector, converged_vectors)

    # The iterate, the correction and the last step; then the matrix times each.
    basis, images = workspace = np.zeros((2, 3, len(initial_vector)))
    basis[0] = deflate_vector(preconditioner(deflate_vector(initial_vector)))
    basis[0] /= np.linalg.norm(basis[0])
    images[0] = matrix @ basis[0]
    basis_size, is_recomputed = 2, True
    for _ in range(MAX_ITERATIONS):
        eigenvalue = basis[0] @ images[0]
        residual = deflate_vector(images[0] - eigenvalue * basis[0])
        basis[1] = deflate_vector(preconditioner(residual))
        if eigenvalue * (residual @ basis[1]) <= max(TOLERANCE * eigenvalue, rounding_error) ** 2:
            if is_recomputed:
                return eigenvalue, basis[0]
            images[0] = matrix @ basis[0]  # recompute to discard accumulated rounding error
            basis_size, is_recomputed = 2, True
            continue
        images[1] = matrix @ basis[1]
        gram, projected = workspace[:, :basis_size] @ basis[:basis_size].T
        _, ritz_vectors, failed = dsygv(projected, gram)
        if not failed:  # on failure the basis is nearly singular: drop the last step
            weights = ritz_vectors.T[[0, 0]]
            weights[1, 0] = 0
            workspace[:, ::2] = weights @ workspace[:, :basis_size]
        basis_size, is_recomputed = 2 if failed else 3, False
    raise GraphsepError(
        f"LOBPCG did not converge in {MAX_ITERATIONS:,} iterations. "
        "Raise --dx-min or lower --dx-max."
    )
