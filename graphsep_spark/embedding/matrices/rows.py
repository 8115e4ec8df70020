"""Row sources, and the writer that sparsifies their chunks and stores them as blocks."""

from collections.abc import Callable, Iterable, Iterator
from functools import partial
from typing import Any

import numpy as np
from scipy import sparse

from graphsep_spark.graph.partitioning import compute_task_spans
from graphsep_spark.linalg.blocks import (
    Block,
    BlockMatrix,
    iter_overlaps,
    make_csr_view,
    stack_blocks,
)
from graphsep_spark.linalg.top_k import keep_top_k
from graphsep_spark.runtime.engine import Engine

DENSE_THRESHOLD = 0.4  # the density from which a dense block is smaller and faster
ENTRIES_PER_CHUNK = 1 << 20  # small enough to stay in the cache until top-k selection
MIN_PPMI_RATIO = 1 + 2e-6  # a ratio of 1, within float32 rounding, has zero PPMI
RowSource = Callable[[slice], Iterable[Block]]  # yields the rows in a span as consecutive chunks
# Maps sorted nodes to (nodes, rows) chunks. It may omit empty rows.
NodeRowSource = Callable[[np.ndarray], Iterable[tuple[np.ndarray, Block]]]


def iter_strided_rows(
    source: NodeRowSource, column_count: int, stride: int, span: slice
) -> Iterator[Block]:
    """Yield all rows in `span`, filling every `stride`-th from `source`; others are empty."""
    next_row = span.start
    for nodes, rows in source(np.arange(next_row + -next_row % stride, span.stop, stride)):
        if len(nodes) < nodes[-1] + 1 - next_row:
            sparse_rows: Any = (
                to_sparse_rows(rows, np.arange(column_count), column_count)
                if type(rows) is np.ndarray
                else rows
            )
            indptr = sparse_rows.indptr[np.searchsorted(nodes, np.arange(next_row, nodes[-1] + 2))]
            rows = make_csr_view(sparse_rows.data, sparse_rows.indices, indptr, column_count)
        next_row += rows.shape[0]
        yield rows
    if next_row < span.stop:
        yield sparse.csr_array((span.stop - next_row, column_count), dtype=np.float32)


def to_sparse_rows(
    values: np.ndarray, column_indices: np.ndarray, column_count: int
) -> sparse.csr_array:
    """Convert dense `values` to CSR, keeping zeros. `column_indices` is broadcast to them."""
    indices = np.broadcast_to(column_indices, values.shape).astype(np.int32, order="C").ravel()
    return make_csr_view(
        values.ravel(), indices, np.arange(len(values) + 1) * values.shape[1], column_count
    )


def write_matrix(
    matrix: BlockMatrix,
    engine: Engine,
    source: RowSource,
    top_k: int | None,
    progress_label: str,
    ppmi: bool = False,
) -> tuple[int, int]:
    """Store each row's `top_k` largest entries; return the entry counts before and after.

    With `ppmi`, `source` yields ratios, and the logarithms of those above 1 are stored.
    """
    task = partial(_write_span, matrix, source, top_k, ppmi)
    counts = engine.map(task, compute_task_spans(matrix.boundaries, engine), label=progress_label)
    candidate_counts, kept_counts = zip(*counts, strict=True)
    return sum(candidate_counts), sum(kept_counts)


def _write_span(
    matrix: BlockMatrix, source: RowSource, top_k: int | None, ppmi: bool, span: slice
) -> tuple[int, int]:
    candidate_counts = []

    def iter_chunks() -> Iterator[sparse.csr_array]:
        for rows in source(span):
            chunk, candidate_count = keep_top_k(rows, top_k, MIN_PPMI_RATIO if ppmi else 0)
            chunk.data = (np.log(chunk.data) if ppmi else chunk.data).astype(np.float32, copy=False)
            chunk.sort_indices()
            candidate_counts.append(candidate_count)
            yield chunk

    kept_count = write_chunks(matrix, span.start, iter_chunks())
    return sum(candidate_counts), kept_count


def write_chunks(matrix: BlockMatrix, next_row: int, chunks: Iterable[sparse.csr_array]) -> int:
    """Store consecutive row `chunks` that cover whole blocks; return their entry count."""
    pending, entry_count = [], 0
    for chunk in chunks:
        start, entry_count = next_row, entry_count + chunk.nnz
        row_count = chunk.shape[0]
        for block_index, _ in iter_overlaps(matrix.boundaries, slice(start, start + row_count)):
            stop = min(matrix.boundaries[block_index + 1], start + row_count)
            is_whole_chunk = stop - next_row == row_count
            pending.append(chunk if is_whole_chunk else chunk[next_row - start : stop - start])
            next_row = stop
            if stop == matrix.boundaries[block_index + 1]:
                block, pending = sparse.csr_array(stack_blocks(pending)), []
                is_dense = block.nnz >= DENSE_THRESHOLD * block.shape[0] * block.shape[1]
                matrix.write_block(block_index, block.toarray() if is_dense else block)
                del block
    return entry_count
