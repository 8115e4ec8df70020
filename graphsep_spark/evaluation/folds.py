"""Stratified and user-defined train/test splits of the labeled nodes."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
from scipy import sparse

from graphsep_spark.errors import InputError
from graphsep_spark.io.nodes.splits import ABSENT, TEST, NodeSplit
from graphsep_spark.settings.evaluation import MAX_FOLD_COUNT


@dataclass(frozen=True)
class Fold:
    """Sorted, disjoint row indices of the training and test nodes."""

    train: np.ndarray
    test: np.ndarray


def build_stratified_folds(
    label_matrix: sparse.csr_array, fold_count: int, seed: int, train_share: float | None = None
) -> list[Fold]:
    """Assign the labeled nodes to `fold_count` partitions round-robin, class by class.

    Partition sizes differ by at most one, overall and per class. A multilabel node is stratified
    by its rarest class. Fold i tests on partition i; with `train_share`, on the fraction
    `1 - train_share` of the nodes, starting at partition i.
    """
    rng = np.random.default_rng(seed)
    if len(shuffled_nodes := shuffle_within_classes(label_matrix, rng)) < fold_count:
        raise InputError(
            f"{len(shuffled_nodes)} labelled nodes cannot fill {fold_count} folds. "
            "Label more nodes, or lower --folds."
        )
    partitions = [rng.permutation(shuffled_nodes[i::fold_count]) for i in range(fold_count)]
    folds = []
    for i, partition in enumerate(partitions):
        rotated_nodes = np.concatenate(partitions[i:] + partitions[:i])
        test_size = (
            len(partition) if train_share is None else round((1 - train_share) * len(rotated_nodes))
        )
        test_size = min(max(test_size, 1), len(rotated_nodes) - 1)
        folds.append(Fold(np.sort(rotated_nodes[test_size:]), np.sort(rotated_nodes[:test_size])))
    return folds


def shuffle_within_classes(label_matrix: sparse.csr_array, rng: np.random.Generator) -> np.ndarray:
    """Return the labeled nodes by ascending class size, shuffled within each class."""
    nodes = np.flatnonzero(np.diff(label_matrix.indptr)).astype(np.int32)
    class_counts = np.bincount(label_matrix.indices, minlength=label_matrix.shape[1])
    class_ranks = np.argsort(np.argsort(class_counts, kind="stable"))
    rarest_ranks = np.minimum.reduceat(
        class_ranks[label_matrix.indices], label_matrix.indptr[nodes]
    )
    return nodes[np.lexsort((rng.random(len(nodes)), rarest_ranks))]


def build_folds_from_split(
    split: NodeSplit, is_labeled: np.ndarray, is_testable: np.ndarray | bool = True
) -> list[Fold]:
    """Return the folds of a user's split. Validation nodes are added to the training set."""
    is_used = is_labeled & (split.assignments != ABSENT)
    test_parts = (
        [TEST]
        if split.kind == "roles"
        else np.unique(split.assignments[is_used & is_testable]).tolist()
    )
    if len(test_parts) > MAX_FOLD_COUNT:
        raise InputError(
            f"The split has {len(test_parts)} folds, and at most {MAX_FOLD_COUNT} are allowed."
        )
    folds = [
        Fold(
            np.flatnonzero(is_used & (split.assignments != part)),
            np.flatnonzero(is_used & is_testable & (split.assignments == part)),
        )
        for part in test_parts
    ]
    if not folds or not all(len(fold.train) and len(fold.test) for fold in folds):
        raise InputError(
            "The split leaves no labelled node to train on, or none to test. "
            "Check that its nodes have labels."
        )
    return folds


def sample_folds(folds: Sequence[Fold], max_rows: int, seed: int) -> list[Fold]:
    """Return the folds with at most `max_rows` training and `max_rows` test nodes."""
    return [
        Fold(sample_rows(fold.train, max_rows, seed), sample_rows(fold.test, max_rows, seed))
        for fold in folds
    ]


def sample_rows(rows: np.ndarray, max_rows: int, seed: int) -> np.ndarray:
    """Return at most `max_rows` of `rows`, in order and independently of the labels.

    Each row has a fixed random priority, so samples of overlapping folds mostly coincide.
    """
    if len(rows) <= max_rows:
        return rows
    priorities = np.random.default_rng([seed, 1]).random(rows.max() + 1)[rows]
    return rows[np.sort(np.argpartition(priorities, max_rows)[:max_rows])]
