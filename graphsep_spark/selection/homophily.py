"""Homophily of a matrix, computed for many sets of training nodes in one pass.

Only off-diagonal entries between two nodes of a set count, and two nodes agree if they share a
class. For the GSI, a node's nearest neighbor has the largest entry in its row. Ties are settled
by majority: 1 if most agree and 1/2 if half do. In the unweighted form, all entries of a row tie.
"""

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
from scipy import sparse

from graphsep_spark.embedding.matrices.building import RepresentationMatrix
from graphsep_spark.evaluation.folds import sample_rows
from graphsep_spark.evaluation.plan import CrossValidationPlan
from graphsep_spark.kernel import kernel
from graphsep_spark.linalg.blocks import BlockMatrix
from graphsep_spark.runtime.resources import Resources
from graphsep_spark.runtime.workers import Workers
from graphsep_spark.summary_records import Approximation, SummaryRecord

_UNWEIGHTED_MEASURES = ("edge_homophily", "node_homophily", "gsi", "adjusted_homophily")
HOMOPHILY_MEASURES = (*_UNWEIGHTED_MEASURES, *(f"weighted_{form}" for form in _UNWEIGHTED_MEASURES))
CHANCE_SAMPLE_SIZE, DEGREE_SAMPLE_SIZE = 2000, 20_000
HomophilyScores = dict[str, dict[str, float]]  # by representation and measure


def measure_homophily(
    resources: Resources, matrices: Mapping[str, RepresentationMatrix], cv_plan: CrossValidationPlan
) -> tuple[list[HomophilyScores], list[SummaryRecord]]:
    """Return each matrix's homophily per training fold, and last on all labeled nodes."""
    node_sets = [*(fold.train for fold in cv_plan.folds), cv_plan.labeled_nodes]
    label_matrix = cv_plan.labels.label_matrix
    with resources.time_step("homophily"):
        scores_by_matrix = {
            name: compute_homophily(
                matrix.blocks,
                label_matrix,
                node_sets,
                resources.workers,
                matrix.approximation.stride,
            )
            for name, matrix in matrices.items()
        }
    scores_by_set = [
        {name: scores[i] for name, scores in scores_by_matrix.items()}
        for i in range(len(node_sets))
    ]
    is_sampled = cv_plan.labels.is_multilabel and len(node_sets[-1]) > CHANCE_SAMPLE_SIZE
    return scores_by_set, [Approximation.CHANCE_AGREEMENT(nodes=CHANCE_SAMPLE_SIZE)] * is_sampled


def compute_homophily(
    matrix: BlockMatrix,
    label_matrix: sparse.csr_array,
    node_sets: Sequence[np.ndarray],
    workers: Workers,
    stride: int = 1,
) -> list[dict[str, float]]:
    """Return `HOMOPHILY_MEASURES` and `coverage` per node set, using only that set's labels.

    Node homophily and the GSI are means over all of a set's nodes, where a row with no entry inside
    the set counts 0. Coverage is the fraction of all rows with an off-diagonal entry. With
    `stride` > 1, only every stride-th row of `matrix` is populated, and only those are counted.
    """
    groups, group_in_set = _group_nodes_by_membership(matrix.shape[0], node_sets)
    label_counts = np.diff(label_matrix.indptr)
    # Multilabel chance agreement has no closed form, so it is estimated from sampled degrees.
    is_multilabel = np.array([label_counts[rows].max(initial=0) > 1 for rows in node_sets])
    sampled_nodes = sample_rows(
        np.flatnonzero((group_in_set @ is_multilabel)[groups]), DEGREE_SAMPLE_SIZE, 0
    )
    shared = workers.broadcast_value(
        (*_build_node_profiles(label_matrix, groups), group_in_set, sampled_nodes)
    )
    covered_counts, by_block, by_class, by_node = zip(
        *workers.map(_measure_block, matrix.block_indices, matrix, shared), strict=True
    )
    coverage, totals = sum(covered_counts) / -(-matrix.shape[0] // stride), np.sum(by_block, axis=0)
    class_degrees, degrees = np.sum(by_class, axis=0), np.concatenate(by_node)
    results = []
    for index, rows in enumerate(node_sets):
        row_count = np.count_nonzero(rows % stride == 0)
        entry_sum, agreeing_sum, agreement_ratio_sum, gsi_sum = totals[index].T
        with np.errstate(invalid="ignore", divide="ignore"):
            edge_homophily = agreeing_sum / entry_sum
            if is_multilabel[index]:
                chance = _estimate_chance_agreement(label_matrix[sampled_nodes], degrees[:, index])
            else:
                chance = np.sum((class_degrees[:, index] / entry_sum) ** 2, axis=0)
            adjusted = np.where(chance < 1 - 1e-9, (edge_homophily - chance) / (1 - chance), np.nan)
            values = np.column_stack(
                [edge_homophily, agreement_ratio_sum / row_count, gsi_sum / row_count, adjusted]
            )
        scores = dict(zip(HOMOPHILY_MEASURES, values.ravel().tolist(), strict=True))
        results.append(scores | {"coverage": coverage})
    return results


def compute_correlation(homophily: Sequence[float], linear_f1: Sequence[float]) -> float | None:
    """Return Pearson's r over the finite pairs, or None if under three or one side is constant."""
    pairs = np.column_stack([homophily, linear_f1])
    pairs = pairs[np.isfinite(pairs).all(axis=1)]
    if len(pairs) < 3 or not np.ptp(pairs, axis=0).all():
        return None
    return float(np.corrcoef(pairs.T)[0, 1])


def _group_nodes_by_membership(
    node_count: int, node_sets: Sequence[np.ndarray]
) -> tuple[np.ndarray, np.ndarray]:
    """Group nodes by the sets that contain them. Return each node's group and each group's sets."""
    groups, group_in_set = np.zeros(node_count, np.int32), np.zeros((1, 0), bool)
    for rows in node_sets:
        groups *= 2
        groups[rows] += 1
        used_groups = np.flatnonzero(np.bincount(groups))
        group_in_set = np.column_stack([group_in_set[used_groups // 2], used_groups % 2 == 1])
        new_indices = np.searchsorted(used_groups, np.arange(used_groups[-1] + 1))
        groups = new_indices.astype(np.int32)[groups]
    return groups, group_in_set


def _build_node_profiles(
    label_matrix: sparse.csr_array, groups: np.ndarray
) -> tuple[Any, Any, np.ndarray]:
    """Return each node's profile index, and each profile's classes and group.

    Single-label data has few profiles, so the per-entry lookups stay in the CPU cache.
    """
    label_counts, class_count = np.diff(label_matrix.indptr), label_matrix.shape[1]
    if label_counts.max(initial=0) > 1 or (groups.max() + 1) * (class_count + 1) > 2**16:
        return np.arange(len(groups), dtype=np.int32), label_matrix, groups
    profiles = (groups * (class_count + 1) + class_count).astype(np.uint16)
    profiles[label_counts > 0] -= (class_count - label_matrix.indices).astype(np.uint16)
    profile_groups, profile_classes = np.divmod(
        np.arange(int(profiles.max()) + 1, dtype=np.int32), class_count + 1
    )
    return (
        profiles,
        sparse.eye_array(class_count + 1, class_count, format="csr")[profile_classes],
        profile_groups,
    )


def _estimate_chance_agreement(label_matrix: sparse.csr_array, degrees: np.ndarray) -> np.ndarray:
    """Return the probability that two nodes, drawn in proportion to `degrees`, share a class."""
    rows = sample_rows(np.flatnonzero(degrees[:, 0]), CHANCE_SAMPLE_SIZE, 0)
    probabilities = degrees[rows] / degrees[rows].sum(axis=0, dtype=float)
    classes = label_matrix[rows].astype(np.float32)
    if classes.nnz > 8 * len(rows):  # many labels per node: a dense product is faster
        classes = classes[:, np.unique(classes.indices)].toarray()
    return np.sum(probabilities * (((classes @ classes.T) > 0) @ probabilities), axis=0)


def _measure_block(block_index: int, matrix: BlockMatrix, shared: tuple) -> tuple:
    """Return the non-empty row count, totals, degrees by class and the sampled nodes' degrees."""
    profiles, label_matrix, groups, group_in_set, sampled_nodes = shared
    block: Any = matrix.read_block(block_index)
    if isinstance(block, np.ndarray):
        indptr = np.arange(len(block) + 1) * matrix.column_count
        columns, values = np.empty(0, np.int32), block.ravel()
    else:
        indptr, columns, values = block.indptr, block.indices, block.data
    span = matrix.get_span(block_index)
    covered_count, totals, degrees = _measure_rows(
        span.start,
        indptr.astype(np.int64, copy=False),
        columns.astype(np.int32, copy=False),
        values.astype(np.float32, copy=False),
        profiles,
        label_matrix.indptr,
        label_matrix.indices,
        np.zeros(label_matrix.shape[1], bool),
        groups,
        group_in_set,
    )
    by_class = label_matrix[profiles[span]].T @ degrees.reshape(len(degrees), -1).astype(float)
    by_class = by_class.reshape(-1, *degrees.shape[1:])
    block_sample = sampled_nodes[slice(*np.searchsorted(sampled_nodes, [span.start, span.stop]))]
    return covered_count, totals, by_class, degrees[block_sample - span.start]


@kernel
def _measure_rows(
    row_offset: int,
    indptr: np.ndarray,
    columns: np.ndarray,
    values: np.ndarray,
    profiles: np.ndarray,
    class_indptr: np.ndarray,
    class_indices: np.ndarray,
    has_class: np.ndarray,
    groups: np.ndarray,
    group_in_set: np.ndarray,
) -> tuple[int, np.ndarray, np.ndarray]:
    """Return non-empty rows, totals by (set, weighted, quantity), degrees by (row, set, weighted).

    Rows are dense if `columns` is empty. Classes and groups are indexed by profile. `has_class` is
    an all-False buffer per class, and `group_in_set[g, s]` is true if group g is in set s.
    """
    totals = np.zeros((group_in_set.shape[1], 2, 4))
    degrees = np.zeros((len(indptr) - 1, group_in_set.shape[1], 2), np.float32)
    # A row's entries by (group, agrees): count, sum, maximum, and ties for the maximum.
    tally, pooled = np.zeros((len(group_in_set), 2, 4)), np.zeros((2, 3))
    covered_count = 0
    for row in range(len(indptr) - 1):
        profile = np.int64(profiles[row_offset + row])
        has_class[class_indices[class_indptr[profile] : class_indptr[profile + 1]]] = True
        tally[:] = 0
        for entry in range(indptr[row], indptr[row + 1]):
            other, value = columns[entry] if len(columns) else entry - indptr[row], values[entry]
            if value <= 0 or other == row_offset + row:
                continue
            other_profile, agrees = np.int64(profiles[other]), 0
            for label in range(class_indptr[other_profile], class_indptr[other_profile + 1]):
                agrees |= has_class[class_indices[label]]
            group = groups[other_profile]
            tally[group, agrees, 0] += 1
            tally[group, agrees, 1] += value
            if value > tally[group, agrees, 2]:
                tally[group, agrees, 2], tally[group, agrees, 3] = value, 1
            elif value == tally[group, agrees, 2]:
                tally[group, agrees, 3] += 1
        has_class[class_indices[class_indptr[profile] : class_indptr[profile + 1]]] = False
        covered_count += 1 if tally[:, :, 0].sum() > 0 else 0
        for set_index in range(group_in_set.shape[1]):
            if not group_in_set[groups[profile], set_index]:
                continue
            pooled[:], largest = 0, 0.0
            for group in range(len(group_in_set)):
                for agrees in range(2 * group_in_set[group, set_index]):
                    if tally[group, agrees, 2] > largest:
                        largest, pooled[0, 2], pooled[1, 2] = tally[group, agrees, 2], 0, 0
                    pooled[agrees, 0] += tally[group, agrees, 0]
                    pooled[agrees, 1] += tally[group, agrees, 1]
                    pooled[agrees, 2] += tally[group, agrees, 3] * (
                        tally[group, agrees, 2] == largest
                    )
            for weighted in range(2 * (largest > 0)):
                degree = pooled[0, weighted] + pooled[1, weighted]
                vote_margin = pooled[1, 2 * weighted] - pooled[0, 2 * weighted]
                degrees[row, set_index, weighted] = degree
                totals[set_index, weighted, 0] += degree
                totals[set_index, weighted, 1] += pooled[1, weighted]
                totals[set_index, weighted, 2] += pooled[1, weighted] / degree
                totals[set_index, weighted, 3] += (1 + np.sign(vote_margin)) / 2
    return covered_count, totals, degrees
