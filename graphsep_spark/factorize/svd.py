"""Blocked truncated SVD by seeded subspace iteration (Halko, Martinsson and Tropp 2011)."""

from typing import NamedTuple

import numpy as np

from graphsep_spark.errors import InputError
from graphsep_spark.factorize.scaled_matrix import ScaledMatrix
from graphsep_spark.factorize.state import has_converged
from graphsep_spark.linalg.blocks import BlockMatrix
from graphsep_spark.linalg.row_blocks import RowBlocks
from graphsep_spark.linalg.scaling import invert_positive
from graphsep_spark.runtime.thread_limits import use_single_thread
from graphsep_spark.runtime.workers import Workers

OVERSAMPLING = 16
MAX_SAFE_CONDITION = 100  # up to this condition number, orthonormalize every second product
RANK_TOLERANCE = 1e-12  # relative squared singular values below this are rounding error


class SvdResult(NamedTuple):
    """`X ~ left @ diag(values) @ right.T`. A zero singular value has a zero left vector."""

    left: np.ndarray
    values: np.ndarray
    right: np.ndarray


def truncated_svd(
    matrix: BlockMatrix, rank: int, workers: Workers, seed: int, iteration_count: int = 7
) -> SvdResult:
    """Return the `rank` leading singular triplets in float32. X may have negative entries.

    Each iteration costs two products with X. A flat spectrum needs more than a steep one.
    """
    check_rank(rank, matrix.shape)
    with use_single_thread():
        scaled = ScaledMatrix(matrix, workers)
        scaled_left, values, right = compute_leading_subspace(scaled, rank, seed, iteration_count)
        inverse_values = invert_positive(values)
        left = scaled_left.transform_blocks(
            np.multiply, inverse_values.astype(np.float32)
        ).to_numpy()
        return SvdResult(left, (values * scaled.scale).astype(np.float32), right.to_numpy())


def check_rank(rank: int, shape: tuple[int, int]) -> None:
    if not 1 <= rank <= min(shape):
        raise InputError(
            f"A {shape[0]} x {shape[1]} matrix cannot be factorized in {rank} dimensions. "
            f"Choose a dimension from 1 to {min(shape)}."
        )


def compute_leading_subspace(
    matrix: ScaledMatrix, rank: int, seed: int, max_iterations: int, tolerance: float = 0
) -> tuple[RowBlocks, np.ndarray, RowBlocks]:
    """Return `X V`, the singular values, and orthonormal V with positive third moments.

    Stops early when the unexplained energy has converged to within `tolerance`.
    """
    subspace_dim = min(rank + OVERSAMPLING, *matrix.shape)
    basis = RowBlocks.generate_random(matrix.workers, (matrix.shape[1], subspace_dim), seed)
    image, unexplained, condition = matrix.multiply(basis), 1.0, np.inf
    for _iteration in range(max_iterations):
        del basis  # keep at most two tall matrices in memory
        if condition > MAX_SAFE_CONDITION:
            image, _ = _orthonormalize_columns(image, seed)
        basis = matrix.multiply_transposed(image)
        del image
        basis, condition = _orthonormalize_columns(
            basis, seed, precise=condition > MAX_SAFE_CONDITION
        )
        image = matrix.multiply(basis)
        previous = unexplained
        unexplained = 1 - image.compute_inner_product(image) / matrix.squared_norm
        if tolerance and has_converged(previous, unexplained, tolerance):
            break
    singular_values, axes = _compute_principal_axes(image)
    axes = axes[:, :rank]
    axes = axes * np.where(
        basis.sum_blocks(_compute_third_moments, axes.astype(np.float32)) < 0, -1, 1
    )
    del image  # recomputing it is cheaper than holding a third tall matrix
    basis = basis.multiply(axes)
    return matrix.multiply(basis), singular_values[:rank], basis


def _compute_third_moments(block: np.ndarray, axes: np.ndarray) -> np.ndarray:
    """Return the sum of cubes of each column of `block @ axes`."""
    rotated = block @ axes
    return np.einsum("ij,ij,ij->j", rotated, rotated, rotated)


def _compute_principal_axes(
    matrix: RowBlocks, precise: bool = True
) -> tuple[np.ndarray, np.ndarray]:
    """Return the singular values in descending order, and the right singular vectors."""
    eigenvalues, axes = np.linalg.eigh(
        matrix.sum_blocks(_compute_float64_gram) if precise else matrix.compute_gram()
    )
    eigenvalues[eigenvalues < RANK_TOLERANCE * eigenvalues[-1]] = 0
    return np.sqrt(eigenvalues[::-1]), axes[:, ::-1]


def _compute_float64_gram(block: np.ndarray) -> np.ndarray:
    # A float32 Gram matrix loses every singular value below 1/3000 of the largest.
    chunks = (
        block[start : start + 4096].astype(np.float64) for start in range(0, len(block), 4096)
    )
    return sum((chunk.T @ chunk for chunk in chunks), np.zeros(()))


def _orthonormalize_columns(
    matrix: RowBlocks, seed: int, attempt: int = 1, precise: bool = True
) -> tuple[RowBlocks, float]:
    """Orthonormalize `matrix` in place; return it and its former condition number.

    If `matrix` is rank-deficient, random directions complete the basis.
    """
    singular_values, axes = _compute_principal_axes(matrix, precise)
    is_null = singular_values == 0
    basis = matrix.multiply(axes / np.where(is_null, np.inf, singular_values), buffer=matrix)
    if not is_null.any():
        return basis, singular_values[0] / singular_values[-1]
    noise = RowBlocks.generate_random(
        matrix.workers, (matrix.boundaries[-1], len(singular_values)), seed, attempt
    )
    weights = (is_null / np.sqrt(matrix.boundaries[-1])).astype(np.float32)
    return _orthonormalize_columns(
        basis.transform_blocks(_add_noise, noise, weights, buffer=basis), seed, attempt + 1
    )[0], np.inf


def _add_noise(block: np.ndarray, noise: np.ndarray, weights: np.ndarray, out: np.ndarray) -> None:
    np.add(block, noise * weights, out=out)
