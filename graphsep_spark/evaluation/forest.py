"""A random forest over binned features and a sparse label matrix.

Breiman's forest with scikit-learn's defaults: bootstrap samples, sqrt(columns) candidates per
split, Gini impurity, and the mean of the leaves' class frequencies. Histograms replace sorting,
and the candidate columns are scored in vector lanes. Trees are not stored: the test rows are
partitioned with the training rows while each tree grows.
"""

import numpy as np
from scipy import sparse

from graphsep_spark.graph.csr import make_unsigned_range
from graphsep_spark.kernel import kernel

_BIN_COUNT = 64
MAX_TRAIN_NODES = 2**16 - 1  # the histograms have 16-bit counters


def compute_bin_edges(train_features: np.ndarray) -> np.ndarray:
    """Return each column's quantiles, with shape (bins - 1, columns)."""
    ranks = np.arange(1, _BIN_COUNT) * len(train_features) // _BIN_COUNT
    sorted_columns = np.sort(np.ascontiguousarray(train_features.T), axis=1)
    # Midpoints, so that a gap in the training data is split at its center.
    return np.ascontiguousarray(
        (sorted_columns[:, ranks] + sorted_columns[:, np.maximum(ranks - 1, 0)]).T / 2
    )


def bin_features(values: np.ndarray, edges: np.ndarray) -> np.ndarray:
    """Return the uint8 bin index of each value."""
    bins = np.zeros(values.shape, np.uint8)
    for start in range(0, len(values), 128):  # a chunk stays in the CPU cache for all edges
        value_chunk, bin_chunk = values[start : start + 128], bins[start : start + 128]
        for edge in edges:
            bin_chunk += (value_chunk > edge).view(np.uint8)
    return bins


def predict_forest_probabilities(
    train_bins: np.ndarray,
    test_bins: np.ndarray,
    label_matrix: sparse.csr_array,
    tree_count: int,
    min_leaf_size: int,
    seed: int,
) -> np.ndarray:
    """Grow `tree_count` trees and return the mean class frequencies of `test_bins`."""
    node_count, class_count = label_matrix.shape
    max_features = max(1, int(np.sqrt(train_bins.shape[1])))
    if node_count > MAX_TRAIN_NODES:
        raise ValueError(f"node_count={node_count} exceeds {MAX_TRAIN_NODES}")
    votes = np.zeros((len(test_bins), class_count), np.float32)
    cell_count = _BIN_COUNT * (-(-max_features // 4) * 4)
    # Indexed by bin, then candidate column. `sizes` packs the row count (high 16 bits) and weight.
    sizes = np.zeros(cell_count, np.uint32)
    class_counts = np.zeros((class_count, cell_count), np.uint16)
    histograms = sizes, class_counts, sizes.view(np.uint64), class_counts.view(np.uint64)
    scratch = np.zeros((3, cell_count), np.float32), np.zeros(class_count, np.int64)
    labels = label_matrix.indptr.astype(np.uint32), label_matrix.indices.astype(np.uint32)
    rng, columns = np.random.default_rng(seed), np.arange(train_bins.shape[1], dtype=np.uint32)
    for _ in range(tree_count):
        bootstrap_counts = np.bincount(
            rng.integers(node_count, size=node_count), minlength=node_count
        )
        sample = train_bins, *labels, bootstrap_counts.astype(np.uint32)
        rows = (
            np.flatnonzero(bootstrap_counts).astype(np.uint32),
            np.arange(len(test_bins), dtype=np.uint32),
        )
        tree_params = max_features, min_leaf_size, int(rng.integers(2**31))
        _grow_tree(sample, *rows, test_bins, columns, tree_params, histograms, *scratch, votes)
    return votes / tree_count


@kernel
def _grow_tree(
    sample: tuple,
    train_rows: np.ndarray,
    test_rows: np.ndarray,
    test_bins: np.ndarray,
    columns: np.ndarray,
    tree_params: tuple,
    histograms: tuple,
    sums: np.ndarray,
    class_totals: np.ndarray,
    votes: np.ndarray,
) -> None:
    """Grow one tree depth-first, and add its leaves' class frequencies to `votes`."""
    bins, indptr, classes, bootstrap_counts = sample
    max_features, min_leaf_size, rng_state = tree_params
    stack, stack_size = np.zeros((len(train_rows) + 1, 4), np.int64), 1
    stack[0, 1], stack[0, 3] = len(train_rows), len(test_rows)
    while stack_size:
        stack_size -= 1
        start, stop, test_start, test_stop = stack[stack_size]
        rows, node_test_rows = train_rows[start:stop], test_rows[test_start:test_stop]
        if not len(node_test_rows):
            continue
        weight, is_impure = np.int64(0), False
        for c in range(len(class_totals)):
            class_totals[c] = 0
        for row in rows:
            weight += bootstrap_counts[row]
            for offset in make_unsigned_range(indptr[row], indptr[row + 1]):
                class_totals[classes[offset]] += bootstrap_counts[row]
        for total in class_totals:
            is_impure |= 0 < total < weight
        # As in scikit-learn, the search continues until some column can split the rows.
        column = threshold = -1
        for column_start in range(
            0, len(columns) * (is_impure and len(rows) >= 2 * min_leaf_size), max_features
        ):
            column_start = min(column_start, len(columns) - max_features)
            for j in range(column_start, column_start + max_features):
                rng_state = rng_state * 6364136223846793005 + 1442695040888963407  # Knuth's LCG
                swap_index = j + ((rng_state >> 33 & 0x7FFFFFFF) * (len(columns) - j) >> 31)
                columns[j], columns[swap_index] = columns[swap_index], columns[j]
            _fill_histograms(
                sample, rows, columns[column_start : column_start + max_features], histograms
            )
            lane, threshold = _find_best_split(
                histograms, sums, class_totals, len(rows), weight, min_leaf_size
            )
            if lane >= 0:
                column = int(columns[column_start + lane])
                break
        if column < 0:
            for row in node_test_rows:
                for c in range(len(class_totals)):
                    votes[row, c] += class_totals[c] / weight
            continue
        middle = start + _partition_rows(rows, bins, column, threshold)
        test_middle = test_start + _partition_rows(node_test_rows, test_bins, column, threshold)
        left, right = stack[stack_size], stack[stack_size + 1]
        left[1], left[3] = middle, test_middle
        right[0], right[1], right[2], right[3] = middle, stop, test_middle, test_stop
        stack_size += 2


@kernel
def _fill_histograms(
    sample: tuple, rows: np.ndarray, columns: np.ndarray, histograms: tuple
) -> None:
    """Add `rows` to the size and class histograms of the candidate `columns`."""
    (bins, indptr, classes, bootstrap_counts), (sizes, class_counts, _, _) = sample, histograms
    lane_count = np.uint64(len(sizes) // _BIN_COUNT)
    for row in rows:
        weight = bootstrap_counts[row]
        for j in make_unsigned_range(0, len(columns)):
            sizes[bins[row, columns[j]] * lane_count + j] += np.uint32(1 << 16) + weight
        for offset in make_unsigned_range(indptr[row], indptr[row + 1]):
            c = classes[offset]
            for j in make_unsigned_range(0, len(columns)):
                class_counts[c, bins[row, columns[j]] * lane_count + j] += weight


@kernel
def _find_best_split(
    histograms: tuple,
    sums: np.ndarray,
    class_totals: np.ndarray,
    row_count: int,
    weight: np.int64,
    min_leaf_size: int,
) -> tuple[int, int]:
    """Return the best candidate's lane, or -1, and its last left bin. Zero the histograms."""
    sizes, class_counts, size_words, class_words = histograms
    lane_count, left, right, purity = len(sizes) // _BIN_COUNT, sums[0], sums[1], sums[2]
    _accumulate_bins(size_words)
    for c in range(len(class_totals)):
        if class_totals[c]:
            _accumulate_bins(class_words[c])
            histogram, total = class_counts[c], np.float32(class_totals[c])
            for i in range(len(histogram)):
                left_weight, histogram[i] = np.float32(histogram[i]), 0
                left[i] += left_weight * left_weight
                right[i] += (total - left_weight) * (total - left_weight)
    min_left_rows = np.int32(min_leaf_size)
    max_left_rows = np.int32(row_count - min_leaf_size)
    total_weight = np.float32(weight)
    for i in range(len(sizes)):
        left_rows, left_weight = np.int32(sizes[i] >> 16), np.float32(np.int32(sizes[i] & 0xFFFF))
        value = left[i] / left_weight + right[i] / (total_weight - left_weight)
        purity[i] = (
            value if (min_left_rows <= left_rows) & (left_rows <= max_left_rows) else np.float32(0)
        )
        left[i] = right[i] = 0
    # Positive floats sort like their bit patterns, and only an integer maximum is vectorized.
    bits, best_bits = purity.view(np.int32), np.int32(0)
    for i in range(len(bits)):
        best_bits = max(best_bits, bits[i])
    best_cell = 0
    while bits[best_cell] != best_bits:
        best_cell += 1
    next_cell = best_cell
    while best_bits and sizes[next_cell] == sizes[best_cell]:
        next_cell += lane_count
    for i in range(len(sizes)):
        sizes[i] = 0
    return best_cell % lane_count if best_bits else -1, (
        best_cell // lane_count + next_cell // lane_count
    ) // 2


@kernel
def _accumulate_bins(words: np.ndarray) -> None:
    """Compute cumulative sums over bins in place. A word packs several columns' counts."""
    stride = np.uint64(len(words) // _BIN_COUNT)
    for lane in make_unsigned_range(0, stride):
        total = np.uint64(0)
        for bin_index in make_unsigned_range(0, _BIN_COUNT):
            total += words[bin_index * stride + lane]
            words[bin_index * stride + lane] = total


@kernel
def _partition_rows(rows: np.ndarray, bins: np.ndarray, column: int, threshold: int) -> int:
    """Move the rows with a bin up to `threshold` to the front, and return their count."""
    left_count = 0
    for index in range(len(rows)):
        row = rows[index]
        rows[index], rows[left_count] = rows[left_count], row
        left_count += bins[row, column] <= threshold
    return left_count
