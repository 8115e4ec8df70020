"""ONMTF initialization: singular vectors rotated toward the positive orthant, then clipped.

Clipping unrotated singular vectors discards half of each. Every rotation fits X equally well,
and a suitable one leaves few negative entries, so the solver starts close to convergence.
"""

import numpy as np

from graphsep_spark.factorize.kernels import MIN_VALUE
from graphsep_spark.factorize.scaled_matrix import ScaledMatrix
from graphsep_spark.factorize.state import SolverState, compute_relative_error
from graphsep_spark.factorize.svd import compute_leading_subspace
from graphsep_spark.linalg.least_squares import solve_procrustes
from graphsep_spark.linalg.row_blocks import RowBlocks

SVD_ITERATIONS, SVD_TOLERANCE = 10, 0.004
QUARTIMAX_ITERATIONS, NONNEGATIVITY_ITERATIONS = 6, 6
SAMPLED_ROWS_PER_COLUMN, MIN_SAMPLE_SIZE = 32, 4096
NEGATIVE_SLOPE = np.float32(0.05)  # as in a leaky ReLU: multiplicative updates cannot leave zero


def initialize_from_svd(
    matrix: ScaledMatrix, dim: int, seed: int, restart: int, max_iterations: int = SVD_ITERATIONS
) -> tuple[SolverState, np.ndarray]:
    """Return strictly positive factors and the singular values. Restart 0 adds no noise."""
    image, singular_values, basis = compute_leading_subspace(
        matrix, dim, seed, max_iterations, SVD_TOLERANCE
    )
    rotation = np.eye(dim)
    if restart:
        noise = np.random.default_rng([seed, restart]).standard_normal((dim, dim))
        rotation = solve_procrustes(rotation + noise / np.sqrt(dim))
    rotation = _rotate_toward_positive(basis, rotation, seed)
    image = image.transform_blocks(_rotate_and_clip, rotation, buffer=image)
    basis = basis.transform_blocks(_rotate_and_clip, rotation, buffer=basis)
    energy = np.sum(singular_values**2)
    error = compute_relative_error(matrix.squared_norm, energy, energy)  # before clipping
    return SolverState(
        image, np.eye(dim) + NEGATIVE_SLOPE / dim, basis, basis.compute_gram(), error
    ), singular_values


def _rotate_toward_positive(basis: RowBlocks, rotation: np.ndarray, seed: int) -> np.ndarray:
    """Return a rotation of `basis` with few negative entries, starting from `rotation`.

    It first maximizes the sum of fourth powers (quartimax), which concentrates each column on few
    rows, and then minimizes the negative part. Both sums are estimated from a sample of rows.
    """
    sample_size = max(SAMPLED_ROWS_PER_COLUMN * basis.column_count, MIN_SAMPLE_SIZE)
    samples = basis.map_blocks(
        _sample_rows,
        sample_size / basis.column_count if basis.boundaries[-1] > sample_size else None,
        seed,
    )
    rows, probabilities = (np.concatenate(arrays) for arrays in zip(*samples, strict=True))
    quartic, quadratic = (
        rows * probabilities[:, None] ** np.float32(-1 / power) for power in (4, 2)
    )
    rotation = rotation.astype(np.float32)
    for _ in range(QUARTIMAX_ITERATIONS):
        rotated = quartic @ rotation
        rotated *= rotated * rotated + MIN_VALUE
        rotation = solve_procrustes(quartic.T @ rotated)
    rotated = rows @ rotation
    rotation[:, (1 / probabilities) @ (rotated * rotated * rotated) < 0] *= -1
    for _ in range(NONNEGATIVITY_ITERATIONS):
        rotation = solve_procrustes(quadratic.T @ np.maximum(quadratic @ rotation, 0))
    return rotation


def _sample_rows(block: np.ndarray, rate: float | None, seed: int) -> tuple[np.ndarray, np.ndarray]:
    """Sample rows with probability `rate * |row|^2`; return them and their probabilities."""
    if rate is None:
        return block, np.ones(len(block), np.float32)
    probabilities = np.minimum(np.einsum("ij,ij->i", block, block) * np.float32(rate), 1)
    # Systematic sampling: select a row where the cumulative sum crosses an integer.
    cumulative = np.floor(
        np.cumsum(probabilities, dtype=float) + np.random.default_rng(seed).random()
    )
    is_sampled = np.diff(cumulative, prepend=0) > 0
    return block[is_sampled], probabilities[is_sampled]


def _rotate_and_clip(block: np.ndarray, rotation: np.ndarray, out: np.ndarray) -> None:
    np.matmul(block, rotation, out=out)
    np.maximum(np.maximum(out, -NEGATIVE_SLOPE * out, out=out), MIN_VALUE, out=out)
