"""The k largest entries of each row, as ranked indices or as a sparsified block."""

import numpy as np
from scipy import sparse

from graphsep_spark.kernel import kernel
from graphsep_spark.linalg.blocks import Block

SAMPLE_STRIDE = 8  # a long row's threshold is estimated from every 8th entry


def find_top_k_indices(values: np.ndarray, top_k: int) -> np.ndarray:
    """Return the indices of the `top_k` largest `values` along the last axis, largest first.

    Ties go to the lowest index. A shorter axis gives all its indices. `values` must be signed and
    free of NaN.
    """
    if not 0 < 4 * top_k < values.shape[-1]:
        return np.argsort(-values, axis=-1, kind="stable")[..., :top_k]
    rows = values.reshape(-1, values.shape[-1])
    cutoffs = np.partition(rows, -top_k, axis=1)[:, [-top_k]]
    is_kept = rows >= cutoffs
    if len(tied_rows := np.flatnonzero(is_kept.sum(axis=1) > top_k)):
        is_tied = rows[tied_rows] == cutoffs[tied_rows]
        free_slots = top_k - is_kept[tied_rows].sum(axis=1) + is_tied.sum(axis=1)
        is_kept[tied_rows] &= ~is_tied | (is_tied.cumsum(axis=1) <= free_slots[:, None])
    indices = (np.flatnonzero(is_kept) % rows.shape[1]).reshape(*values.shape[:-1], top_k)
    order = np.argsort(-np.take_along_axis(values, indices, -1), axis=-1, kind="stable")
    return np.take_along_axis(indices, order, -1)


def keep_top_k(
    rows: Block, top_k: int | None, threshold: float = 0
) -> tuple[sparse.csr_array, int]:
    """Return each row's `top_k` largest entries above `threshold`, and the total count above it.

    Ties go to the lowest column, so the result does not depend on the partitioning.
    """
    row_count, column_count = rows.shape
    if isinstance(rows, np.ndarray):
        values, indptr = rows.ravel(), np.arange(row_count + 1) * column_count
    else:
        values, indptr = rows.data, rows.indptr.astype(np.int64)
    scratch = np.empty(np.diff(indptr).max() + 1, values.dtype)
    selection_args = top_k or column_count, values.dtype.type(threshold)
    indptr, kept_offsets, candidate_count = _select_top_k_offsets(
        indptr, values, *selection_args, scratch
    )
    columns = (
        kept_offsets % column_count if isinstance(rows, np.ndarray) else rows.indices[kept_offsets]
    )
    csr_arrays = values[kept_offsets], columns.astype(np.int32, copy=False), indptr
    return sparse.csr_array(csr_arrays, shape=rows.shape), candidate_count


@kernel
def _select_top_k_offsets(
    indptr: np.ndarray, values: np.ndarray, top_k: int, threshold: float, scratch: np.ndarray
) -> tuple[np.ndarray, np.ndarray, int]:
    """Return (indptr, offsets in `values`) of the kept entries, and the count above `threshold`."""
    kept_indptr = np.zeros(len(indptr), np.int32)
    kept_offsets = np.empty(len(values) + 1, np.int64)
    kept_count = candidate_count = 0
    for i in range(len(indptr) - 1):
        row_values, count = values[indptr[i] : indptr[i + 1]], 0
        for j in range(len(row_values)):
            count += row_values[j] > threshold
        candidate_count, cutoff = candidate_count + count, threshold
        if count > SAMPLE_STRIDE * top_k:  # sample a cutoff that about 2 * top_k entries exceed
            for j in range(len(row_values) // SAMPLE_STRIDE):
                scratch[j] = row_values[j * SAMPLE_STRIDE]
            sampled_cutoff = _select_kth_largest(
                scratch, len(row_values) // SAMPLE_STRIDE, 2 * top_k // SAMPLE_STRIDE + 1
            )[0]
            count = 0
            for j in range(len(row_values)):
                count += row_values[j] > sampled_cutoff
            cutoff = sampled_cutoff if count >= top_k and sampled_cutoff > threshold else threshold
        count = 0
        for j in range(np.uint64(indptr[i]), np.uint64(indptr[i + 1])):
            kept_offsets[kept_count + count], scratch[count] = j, values[j]
            count += values[j] > cutoff
        if count > top_k:
            kth_value, tie_count = _select_kth_largest(scratch, np.int64(count), top_k)
            unfiltered_count, count = count, 0
            for j in kept_offsets[kept_count : kept_count + unfiltered_count]:
                is_tied = values[j] == kth_value
                kept_offsets[kept_count + count] = j
                count += (values[j] > kth_value) | (is_tied & (tie_count > 0))
                tie_count -= is_tied
        kept_count += count
        kept_indptr[i + 1] = kept_count
    return kept_indptr, kept_offsets[:kept_count], candidate_count


@kernel
def _select_kth_largest(
    values: np.ndarray, value_count: int | np.integer, k: int
) -> tuple[float, int]:
    """Return the k-th largest of `values[:value_count]`, and its multiplicity in the top k.

    Quickselect by counting and filtering, which has no branch to mispredict and, unlike numba's
    np.partition, does not slow down on rows with many ties. `values` is overwritten.
    """
    while True:
        a = values[value_count >> 2]
        b = values[value_count >> 1]
        c = values[value_count - 1 - (value_count >> 2)]
        pivot = max(min(a, b), min(max(a, b), c))
        larger_count = equal_count = 0
        for j in range(value_count):
            larger_count += values[j] > pivot
            equal_count += values[j] == pivot
        if larger_count < k <= larger_count + equal_count:
            return pivot, k - larger_count
        keep_larger, remaining_count = k <= larger_count, 0
        for j in range(value_count):
            value = values[j]
            values[remaining_count] = value
            remaining_count += (value > pivot) if keep_larger else (value < pivot)
        k, value_count = (k if keep_larger else k - larger_count - equal_count), remaining_count
