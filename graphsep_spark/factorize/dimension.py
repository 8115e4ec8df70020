"""Selection of the embedding dimension from the singular values."""

from typing import Literal

import numpy as np

from graphsep_spark.factorize.initialization import SVD_ITERATIONS, SVD_TOLERANCE
from graphsep_spark.factorize.scaled_matrix import ScaledMatrix
from graphsep_spark.factorize.svd import compute_leading_subspace
from graphsep_spark.linalg.blocks import BlockMatrix
from graphsep_spark.runtime.thread_limits import use_single_thread
from graphsep_spark.runtime.workers import Workers

DIMENSIONS = (32, 64, 128, 256)
SMALL_MATRIX_DIMENSIONS = (1, 2, 4, 8, 16)
DEFAULT_DIM = 128
ENERGY_FRACTION = 0.9


def get_default_dim(row_count: int) -> int:
    return min(DEFAULT_DIM, max(row_count // 2, 1))


def choose_dimension(
    matrix: BlockMatrix, workers: Workers, seed: int, rule: Literal["energy", "elbow"] = "energy"
) -> int:
    """Return the smallest of `DIMENSIONS` that captures 90% of `|X|^2`, or reaches the elbow.

    The dimension is at most half the row count; below 64 rows, smaller powers of two are used.
    If no candidate is sufficient, the largest is returned.
    """
    max_dim = max(min(matrix.shape) // 2, 1)
    candidate_dims = [d for d in DIMENSIONS if d <= max_dim] or [
        d for d in SMALL_MATRIX_DIMENSIONS if d <= max_dim
    ]
    with use_single_thread():
        scaled = ScaledMatrix(matrix, workers)
        singular_values = compute_leading_subspace(
            scaled, candidate_dims[-1], seed, SVD_ITERATIONS, SVD_TOLERANCE
        )[1]
    if rule == "energy":
        required_dim = (
            int(
                np.searchsorted(
                    np.cumsum(singular_values**2), ENERGY_FRACTION * scaled.squared_norm
                )
            )
            + 1
        )
    else:
        required_dim = _find_elbow(singular_values)
    return next((d for d in candidate_dims if d >= required_dim), candidate_dims[-1])


def _find_elbow(singular_values: np.ndarray) -> int:
    """Return the index of the singular value that lies farthest below the chord."""
    gaps = (
        np.linspace(singular_values[0], singular_values[-1], len(singular_values)) - singular_values
    )
    # A curve that stays near its chord has no elbow, so every direction is needed.
    return int(gaps.argmax()) if gaps.max() > 0.01 * singular_values[0] else len(singular_values)
