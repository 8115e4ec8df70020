"""Pointwise mutual information: the ratios `volume M[u,v] / (shift D[u] D'[v])` of a matrix M.

D and D' are the row and column sums of M before any sparsification. Each side contributes the
scale `sqrt(volume / shift) / D`. `write_matrix` keeps the logarithms of the ratios above 1.
"""

from collections.abc import Callable, Iterable, Iterator

import numpy as np
from scipy import sparse

from graphsep_spark.graph.csr import get_row_range, prefetch
from graphsep_spark.kernel import kernel
from graphsep_spark.linalg.scaling import invert_positive
from graphsep_spark.storage.store import Store

ROW_SCALES, COLUMN_SCALES = "row-scales", "column-scales"


def compute_pmi_scales(sums: np.ndarray, shift: float) -> np.ndarray:
    """Return `sqrt(volume / shift) / sums` in float32, with 0 for an empty row."""
    return (invert_positive(sums) * np.sqrt(sums.sum() / shift)).astype(np.float32)


def convert_to_ratios(
    rows: sparse.csr_array, row_scales: np.ndarray, column_scales: np.ndarray
) -> sparse.csr_array:
    """Replace the entries of `rows` with their float32 ratios, and return `rows`."""
    rows.data = _scale_entries(rows.indptr, rows.indices, rows.data, row_scales, column_scales)
    return rows


def iter_pmi_ratios(
    source: Callable[[slice], Iterable[sparse.csr_array]], store: Store, span: slice
) -> Iterator[sparse.csr_array]:
    """Yield the ratios of the rows in `span`, by the scales in `store`.

    `COLUMN_SCALES` is absent if the matrix is symmetric.
    """
    row_scales, start = store.get(ROW_SCALES), span.start
    column_scales = store.get(COLUMN_SCALES) if store.has_array(COLUMN_SCALES) else row_scales
    for rows in source(span):
        yield convert_to_ratios(rows, row_scales[start:], column_scales)
        start += rows.shape[0]


@kernel
def _scale_entries(
    indptr: np.ndarray,
    indices: np.ndarray,
    values: np.ndarray,
    row_scales: np.ndarray,
    column_scales: np.ndarray,
) -> np.ndarray:
    ratios, last_entry = np.empty(len(values), np.float32), np.uint64(len(values) - 1)
    for i in range(len(indptr) - 1):
        row_scale = np.float64(row_scales[i])
        for j in get_row_range(indptr, i):
            prefetch(column_scales, indices[min(j + np.uint64(32), last_entry)])
            ratios[j] = row_scale * column_scales[np.uint32(indices[j])] * values[j]
    return ratios
