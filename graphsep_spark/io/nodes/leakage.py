"""Detect features that are a recoded copy of the labels or of a numeric target."""

from typing import Any

import numpy as np
from scipy import sparse

from graphsep_spark.io.nodes.labels import Labels, NodeTargets

SAMPLE_NODE_COUNT = 1000
MIN_NODE_COUNT = 20  # with fewer labeled nodes, a column may match by chance
MAX_CLASS_COUNT = 50  # only the largest classes are tested
MAX_FEATURE_COUNT = 5000  # only the densest columns of a sparse matrix are tested


def _get_largest_classes(labels: Labels) -> Any:
    sizes = labels.label_matrix.sum(axis=0)
    return labels.label_matrix[:, np.argsort(-sizes, kind="stable")[:MAX_CLASS_COUNT]]


def sample_labeled_nodes(labels: Labels | NodeTargets) -> np.ndarray:
    """Return about `SAMPLE_NODE_COUNT` labeled nodes, equally many from each class."""
    if isinstance(labels, NodeTargets):
        groups = [np.flatnonzero(~np.isnan(labels.values))]
    else:
        matrix = sparse.csc_array(_get_largest_classes(labels))
        groups = np.split(matrix.indices, matrix.indptr[1:-1])
    rng, size = np.random.default_rng(0), SAMPLE_NODE_COUNT // len(groups)
    return np.unique(np.concatenate([rng.permutation(group)[:size] for group in groups]))


def find_leaks(matrix: Any, nodes: np.ndarray, labels: Labels | NodeTargets) -> np.ndarray:
    """Return the columns of `matrix`, whose rows belong to `nodes`, that reproduce the labels.

    Those are columns that are constant within each class, and together distinguish most classes,
    or one class of 50 nodes from the rest. For a target, they are columns of the same rank order.
    """
    columns = np.arange(matrix.shape[1])
    if len(nodes) < MIN_NODE_COUNT:
        return columns[:0]
    if sparse.issparse(matrix):
        counts = np.bincount(matrix.indices, minlength=len(columns))
        columns = np.sort(np.argsort(-counts, kind="stable")[:MAX_FEATURE_COUNT])
        matrix = matrix[:, columns].toarray()
    if isinstance(labels, NodeTargets):
        order = np.argsort(targets := labels.values[nodes])
        steps = np.diff(matrix[order], axis=0)[np.diff(targets[order]) > 0]
        agreement = np.maximum((steps > 0).sum(axis=0), (steps < 0).sum(axis=0))
        return columns[agreement >= max(0.98 * len(steps), MIN_NODE_COUNT - 1)]
    masks = _get_largest_classes(labels)[nodes].toarray().T
    masks = [mask for mask in masks if 2 < mask.sum() < len(nodes) - 2]
    copies = [_find_class_functions(matrix, [mask, ~mask]) for mask in masks]
    copied_sizes = [mask.sum() for mask, copy in zip(masks, copies, strict=True) if len(copy)]
    if 2 * len(copied_sizes) > len(masks) or max(copied_sizes, default=0) >= 50:
        return columns[np.unique(np.concatenate(copies))]
    return columns[_find_class_functions(matrix, masks)] if masks else columns[:0]


def _find_class_functions(matrix: np.ndarray, masks: list[np.ndarray]) -> np.ndarray:
    """Return the columns that are 98% constant in each mask, if they distinguish most masks."""
    columns, modes = np.arange(matrix.shape[1]), np.empty((0, matrix.shape[1]))
    for mask in masks:
        values = matrix[mask][:, columns]
        mode = np.median(values[:15], axis=0)
        is_constant = (values == mode).mean(axis=0) >= 0.98
        columns, modes = columns[is_constant], np.vstack([modes, mode])[:, is_constant]
        if len(modes) == len(masks):  # drop the columns that are equal in all classes
            is_varying = (modes != modes[0]).any(axis=0)
            columns, modes = columns[is_varying], modes[:, is_varying]
    return columns if len(columns) and 2 * len({*map(bytes, modes)}) > len(masks) else columns[:0]
