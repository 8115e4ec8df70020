"""Tiles: the submatrices that one task multiplies, and their transposition."""

from collections.abc import Callable

import numpy as np
from scipy import sparse

from graphsep_spark.kernel import kernel
from graphsep_spark.linalg.blocks import Block, stack_blocks

DENSE_THRESHOLD = 0.25  # the density from which BLAS is faster than the sparse kernel


def build_tile(chunks: list[Block], column_span: slice | None = None) -> Block:
    """Stack row `chunks` into one float32 block, dense or sparse according to its density."""
    tile = stack_blocks(
        chunks if column_span is None else [chunk[:, column_span] for chunk in chunks]
    )
    cell_count = tile.shape[0] * tile.shape[1]
    if isinstance(tile, np.ndarray):
        tile = np.ascontiguousarray(tile, np.float32)
        nonzero_count = int(np.count_nonzero(tile != 0))
        if nonzero_count >= DENSE_THRESHOLD * cell_count:
            return tile
        tile = sparse.csr_array(_to_csr_arrays(tile, nonzero_count), shape=tile.shape)
    tile = tile.astype(np.float32, copy=False)
    if tile.nnz >= DENSE_THRESHOLD * cell_count:
        return tile.toarray()
    if max(tile.nnz, *tile.shape) < 2**31:
        tile.indices = tile.indices.astype(np.int32, copy=False)
        tile.indptr = tile.indptr.astype(np.int32, copy=False)
    return tile


def transpose_blocks(read_block: Callable[[int], Block], block_count: int) -> Block:
    """Return the transpose of the vertical stack of `block_count` blocks.

    Uses a counting sort, which holds only the result and one block in memory.
    """
    column_counts, row_count, all_dense = np.empty(0, np.int64), 0, True
    for block in map(read_block, range(block_count)):
        all_dense &= isinstance(block, np.ndarray)
        if not row_count:
            column_counts = np.zeros(block.shape[1] + 1, np.int64)
        _count_columns(sparse.csr_array(block).indices, column_counts)
        row_count += block.shape[0]
    if all_dense:
        return np.ascontiguousarray(np.concatenate([read_block(i) for i in range(block_count)]).T)
    indptr = np.cumsum(column_counts)
    result = sparse.csr_array((len(indptr) - 1, row_count), dtype=np.float32)
    result.indices, result.data = np.empty(indptr[-1], np.int32), np.empty(indptr[-1], np.float32)
    result.indptr, next_offsets, row_offset = indptr, indptr[:-1].copy(), 0
    for block in map(sparse.csr_array, map(read_block, range(block_count))):
        csr_arrays = block.indptr, block.indices, block.data
        _scatter_entries(csr_arrays, row_offset, next_offsets, result.indices, result.data)
        row_offset += block.shape[0]
    return result


@kernel
def _count_columns(indices: np.ndarray, column_counts: np.ndarray) -> None:
    for column in indices:
        column_counts[column + 1] += 1


@kernel
def _scatter_entries(
    csr_arrays: tuple,
    row_offset: int,
    next_offsets: np.ndarray,
    out_indices: np.ndarray,
    out_data: np.ndarray,
) -> None:
    indptr, indices, data = csr_arrays
    for row in range(len(indptr) - 1):
        for k in range(indptr[row], indptr[row + 1]):
            offset = next_offsets[indices[k]]
            out_indices[offset], out_data[offset] = row_offset + row, data[k]
            next_offsets[indices[k]] = offset + 1


@kernel
def _to_csr_arrays(
    dense: np.ndarray, nonzero_count: int
) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Return CSR data, indices and indptr of `dense`, which has `nonzero_count` nonzeros."""
    data, indices = np.empty(nonzero_count + 1, np.float32), np.empty(nonzero_count + 1, np.int32)
    indptr = np.zeros(len(dense) + 1, np.int64)
    offset = 0
    for row in range(len(dense)):
        for column in range(dense.shape[1]):
            data[offset], indices[offset] = dense[row, column], column
            offset += dense[row, column] != 0  # branchless, to avoid mispredictions
        indptr[row + 1] = offset
    return data[:nonzero_count], indices[:nonzero_count], indptr
