"""Numba kernels for non-negative coordinate descent. Arrays are C-contiguous float32."""

import numpy as np

from graphsep_spark.kernel import kernel
from graphsep_spark.linalg.simd import (
    FLOATS_PER_CACHE_LINE,
    add_scaled,
    apply_threshold,
    load_vector,
    make_zero_vector,
    store_vector,
)

# Matrices are scaled to a row norm near 1. The square of this value is still a normal float32;
# arithmetic on denormals is many times slower.
MIN_VALUE = np.float32(1e-15)
TILE_ROWS = 16  # four accumulators of this width fill half of the AVX2 registers


@kernel
def run_coordinate_descent(
    initial: np.ndarray,
    initial_scales: np.ndarray,
    target: np.ndarray,
    l1: np.float32,
    hessian: np.ndarray,
    linear_weights: np.ndarray,
    sweep_count: int,
    out: np.ndarray,
) -> None:
    """Minimize `x H x^T / 2 - x b^T` over x >= 0 by coordinate descent, for each row.

    A row starts at `x0 = initial * initial_scales`, and `b = target - l1 + linear_weights * x0`.
    `hessian` (H) is symmetric with a positive diagonal. `TILE_ROWS` rows are solved together in
    SIMD registers. `out` may alias `initial`.
    """
    row_count, dim = initial.shape
    padded_dim, step_sizes = -(-dim // 4) * 4, np.float32(1) / np.diag(hessian)
    off_diagonal = np.zeros((padded_dim, padded_dim), np.float32)
    for k in range(dim):
        off_diagonal[k, :dim] = -hessian[k] * step_sizes[k]
        off_diagonal[k, k] = 0
    buffer = np.zeros(2 * padded_dim * TILE_ROWS + FLOATS_PER_CACHE_LINE, np.float32)
    buffer = buffer[-np.int64(buffer.ctypes.data) // 4 % FLOATS_PER_CACHE_LINE :]  # aligned
    x, b = (
        buffer[: padded_dim * TILE_ROWS],
        buffer[padded_dim * TILE_ROWS : 2 * padded_dim * TILE_ROWS],
    )
    for start in range(0, row_count, TILE_ROWS):
        tile_rows = range(min(TILE_ROWS, row_count - start))
        for i in tile_rows:
            for k in range(dim):
                offset, value = (
                    np.uint64(k * TILE_ROWS + i),
                    initial[start + i, k] * initial_scales[k],
                )
                x[offset] = value
                b[offset] = (target[start + i, k] - l1 + linear_weights[k] * value) * step_sizes[k]
        for _ in range(sweep_count):
            _sweep_coordinates(off_diagonal, b, x)
        for i in tile_rows:
            for k in range(dim):
                out[start + i, k] = x[np.uint64(k * TILE_ROWS + i)]


@kernel
def _sweep_coordinates(off_diagonal: np.ndarray, b: np.ndarray, x: np.ndarray) -> None:
    """Set `x[k] = max(0, b[k] + off_diagonal[k] @ x)` for each k, four per pass over x."""
    zero = make_zero_vector(TILE_ROWS)
    for k in range(0, len(off_diagonal), 4):
        w0, w1, w2, w3 = (
            off_diagonal[k],
            off_diagonal[k + 1],
            off_diagonal[k + 2],
            off_diagonal[k + 3],
        )
        s0, s1 = load_vector(zero, b, k * TILE_ROWS), load_vector(zero, b, (k + 1) * TILE_ROWS)
        s2, s3 = (
            load_vector(zero, b, (k + 2) * TILE_ROWS),
            load_vector(zero, b, (k + 3) * TILE_ROWS),
        )
        for start, stop in ((0, k), (k + 4, len(off_diagonal))):
            for j in range(np.uint64(start), np.uint64(stop)):
                xj = load_vector(zero, x, j * np.uint64(TILE_ROWS))
                s0, s1 = add_scaled(s0, w0[j], xj), add_scaled(s1, w1[j], xj)
                s2, s3 = add_scaled(s2, w2[j], xj), add_scaled(s3, w3[j], xj)
        for coordinate, accumulator in ((k, s0), (k + 1, s1), (k + 2, s2), (k + 3, s3)):
            for j in range(k, k + 4):
                accumulator = add_scaled(
                    accumulator, off_diagonal[coordinate, j], load_vector(zero, x, j * TILE_ROWS)
                )
            store_vector(apply_threshold(accumulator, MIN_VALUE), x, coordinate * TILE_ROWS)
