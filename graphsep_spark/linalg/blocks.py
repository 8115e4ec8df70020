"""A matrix persisted in a store as row blocks, behind a handle that is cheap to serialize."""

from bisect import bisect_left, bisect_right
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from itertools import pairwise
from typing import Any

import numpy as np
from scipy import sparse

from graphsep_spark.storage.store import Store

type Block = np.ndarray | sparse.csr_array


@dataclass(frozen=True)
class BlockMatrix:
    """A stored matrix whose block i holds rows `boundaries[i]` to `boundaries[i + 1]`.

    Each block has the full width and is either dense or CSR with sorted indices.
    """

    store: Store
    boundaries: tuple[int, ...]
    column_count: int
    symmetric: bool = False

    @property
    def shape(self) -> tuple[int, int]:
        return self.boundaries[-1], self.column_count

    @property
    def block_indices(self) -> range:
        return range(len(self.boundaries) - 1)

    def get_span(self, block_index: int) -> slice:
        return slice(self.boundaries[block_index], self.boundaries[block_index + 1])

    def write_block(self, block_index: int, block: Block) -> None:
        if isinstance(block, np.ndarray):
            self.store.put(f"{block_index}.dense", block)
        else:
            for attribute in ("indptr", "indices", "data"):
                self.store.put(f"{block_index}.{attribute}", getattr(block, attribute))

    def read_block(self, block_index: int) -> Block:
        if self.store.has_array(f"{block_index}.dense"):
            return self.store.get(f"{block_index}.dense")
        csr_arrays = tuple(
            self.store.get(f"{block_index}.{attribute}")
            for attribute in ("data", "indices", "indptr")
        )
        return sparse.csr_array(csr_arrays, shape=(len(csr_arrays[2]) - 1, self.column_count))

    def read_chunks(self, span: slice) -> list[Block]:
        """Return the rows in `span` as consecutive chunks, one per overlapping block."""
        return [
            slice_rows(self.read_block(block_index), local_span)
            for block_index, local_span in iter_overlaps(self.boundaries, span)
        ]

    def read_rows(self, span: slice) -> Block:
        return stack_blocks(self.read_chunks(span))

    def read_all(self) -> Block:
        """Return all rows as one block. The matrix must fit in memory."""
        return self.read_rows(slice(None))

    @classmethod
    def from_array(
        cls, matrix: Block, store: Store, block_count: int = 1, symmetric: bool = False
    ) -> "BlockMatrix":
        """Write an in-memory matrix to `store` as `block_count` blocks of equal height."""
        boundaries = np.unique(np.linspace(0, matrix.shape[0], block_count + 1).astype(int))
        stored = cls(store, tuple(boundaries.tolist()), matrix.shape[1], symmetric)
        for block_index in stored.block_indices:
            stored.write_block(block_index, matrix[stored.get_span(block_index)])
        return stored


def to_spans(boundaries: Sequence[int]) -> list[slice]:
    """Return the slice between each pair of consecutive `boundaries`."""
    return [slice(*bounds) for bounds in pairwise(boundaries)]


def split_range(length: int, batch_size: int) -> list[slice]:
    """Return consecutive slices of at most `batch_size` that cover `range(length)`."""
    return to_spans([*range(0, length, max(batch_size, 1)), length])


def split_by_block(boundaries: Sequence[int], rows: np.ndarray) -> list[tuple[int, np.ndarray]]:
    """Return (block index, block-local rows) for each block with any of the sorted `rows`."""
    groups = enumerate(np.split(rows, np.searchsorted(rows, boundaries[1:-1])))
    return [(index, group - boundaries[index]) for index, group in groups if len(group)]


def iter_overlaps(boundaries: Sequence[int], span: slice) -> Iterator[tuple[int, slice]]:
    """Yield (block index, block-local slice) for the blocks that overlap `span`.

    An empty `span` still yields one block.
    """
    start, stop, _ = span.indices(boundaries[-1])
    first_block = min(bisect_right(boundaries, start), len(boundaries) - 1) - 1
    for block_index in range(first_block, max(bisect_left(boundaries, stop), first_block + 1)):
        yield (
            block_index,
            slice(max(start - boundaries[block_index], 0), max(stop - boundaries[block_index], 0)),
        )


def slice_rows(block: Block, span: slice) -> Block:
    """Return the rows of `block` in `span` without copying their entries."""
    if isinstance(block, np.ndarray):
        return block[span]
    offset = block.indptr[span.start]
    indptr = block.indptr[span.start : span.stop + 1] - offset
    return make_csr_view(block.data[offset:], block.indices[offset:], indptr, block.shape[1])


def take_rows(
    read_rows: Callable[[slice], Any], boundaries: Sequence[int], row_indices: np.ndarray
) -> Any:
    """Return the rows at `row_indices`, in that order, calling `read_rows` per block."""
    order = np.argsort(row_indices, kind="stable")
    spans, groups = to_spans(boundaries), split_by_block(boundaries, row_indices[order])
    chunks = [read_rows(spans[block_index])[indices] for block_index, indices in groups]
    return stack_blocks(chunks or [read_rows(slice(0, 1))[:0]])[np.argsort(order)]


def stack_blocks(blocks: Sequence[Block]) -> Block:
    """Stack `blocks` vertically. The result is dense only if every block is dense."""
    if len(blocks) == 1:
        return blocks[0]
    if all(isinstance(block, np.ndarray) for block in blocks):
        return np.concatenate(blocks)
    return sparse.vstack([sparse.csr_array(block) for block in blocks], format="csr")


def to_dense(block: Block) -> np.ndarray:
    return block if isinstance(block, np.ndarray) else block.toarray()


def make_csr_view(
    data: np.ndarray, indices: np.ndarray, indptr: np.ndarray, column_count: int
) -> sparse.csr_array:
    """Wrap the first `indptr[-1]` entries as CSR; SciPy's constructor would copy them."""
    matrix = sparse.csr_array((len(indptr) - 1, column_count), dtype=data.dtype)
    matrix.data, matrix.indices, matrix.indptr = data[: indptr[-1]], indices[: indptr[-1]], indptr
    return matrix
