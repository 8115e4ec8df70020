"""The product of a dense or sparse block with a dense matrix, both C-contiguous float32."""

from typing import Any

import numpy as np

from graphsep_spark.kernel import kernel
from graphsep_spark.linalg.blocks import Block
from graphsep_spark.linalg.simd import (
    FLOATS_PER_CACHE_LINE,
    add_scaled,
    load_vector,
    make_zero_vector,
    prefetch_vector,
    store_vector,
)

CACHE_BYTES = 1 << 20  # the rows of a factor larger than this are prefetched
PREFETCH_DISTANCE = 16


def allocate_aligned(row_count: int, column_count: int) -> np.ndarray:
    """Return an uninitialized float32 array aligned to a cache line."""
    buffer = np.empty(row_count * column_count + FLOATS_PER_CACHE_LINE, np.float32)
    offset = -buffer.ctypes.data // 4 % FLOATS_PER_CACHE_LINE
    return buffer[offset : offset + row_count * column_count].reshape(row_count, column_count)


def multiply_block(
    block: Block,
    factor: np.ndarray,
    out: np.ndarray | None = None,
    *,
    addend: np.ndarray | None = None,
    scale: float | np.float32 = 1,
) -> np.ndarray:
    """Return `scale * (addend + block @ factor)`, summing sparse terms in column order."""
    product = allocate_aligned(block.shape[0], factor.shape[1]) if out is None else out
    if isinstance(block, np.ndarray):
        np.matmul(block, factor, out=product)
        if addend is not None:
            product += addend
        return product if scale == 1 else np.multiply(product, scale, out=product)
    csr_arrays = block.indptr, block.indices, block.data
    initial_values = product[:0] if addend is None else addend
    _multiply_sparse(csr_arrays, factor, (initial_values, np.float32(scale), product))
    return product


@kernel
def _multiply_sparse(csr_arrays: tuple, factor: np.ndarray, output: tuple) -> None:
    next_column = _multiply_columns(make_zero_vector(64), 64, 0, csr_arrays, factor, output)
    next_column = _multiply_columns(
        make_zero_vector(32), 32, next_column, csr_arrays, factor, output
    )
    next_column = _multiply_columns(
        make_zero_vector(16), 16, next_column, csr_arrays, factor, output
    )
    next_column = _multiply_columns(make_zero_vector(4), 4, next_column, csr_arrays, factor, output)
    _multiply_columns(make_zero_vector(1), 1, next_column, csr_arrays, factor, output)


@kernel
def _multiply_columns(
    zero: Any, lane_count: int, start: int, csr_arrays: tuple, factor: np.ndarray, output: tuple
) -> int:
    """Compute product columns from `start` in groups of `lane_count`; return the next column."""
    indptr, indices, data = csr_arrays
    addend, scale, product = output
    width, should_prefetch = factor.shape[1], factor.nbytes > CACHE_BYTES
    stop = width - (width - start) % lane_count
    last_entry = len(indices) - 1
    for row in range(len(product) if start < stop else 0):
        for column in range(start, stop, lane_count):
            offset = row * width + column
            accumulator = load_vector(zero, addend, offset) if len(addend) else zero
            for k in range(indptr[row], indptr[row + 1]):
                if should_prefetch:
                    prefetch_row = indices[np.uint64(min(k + PREFETCH_DISTANCE, last_entry))]
                    prefetch_vector(zero, factor, prefetch_row * width + column)
                entry = np.uint64(k)
                term = load_vector(zero, factor, indices[entry] * width + column)
                accumulator = add_scaled(accumulator, data[entry], term)
            store_vector(add_scaled(zero, scale, accumulator), product, offset)
    return stop
