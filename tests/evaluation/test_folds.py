import numpy as np
import pytest
from scipy import sparse

from graphsep_spark.errors import InputError
from graphsep_spark.evaluation.folds import build_folds_from_split, build_stratified_folds
from graphsep_spark.io.nodes.splits import ABSENT, TEST, TRAIN, VALIDATION, NodeSplit
from tests.evaluation.helpers import build_label_matrix


@pytest.mark.parametrize("seed", range(5))
def test_folds_partition_and_stratify_labeled_nodes(seed):
    labels = np.random.default_rng(seed).permutation(np.repeat([-1, 0, 1, 2, 3], [9, 57, 23, 4, 1]))
    folds = build_stratified_folds(build_label_matrix(labels), 10, seed)
    labeled_nodes = np.flatnonzero(labels >= 0).tolist()
    assert sorted(np.concatenate([fold.test for fold in folds])) == labeled_nodes
    assert all(sorted([*fold.train, *fold.test]) == labeled_nodes for fold in folds)
    counts = np.array([np.bincount(labels[fold.test], minlength=4) for fold in folds])
    assert np.ptp(counts, axis=0).max() <= 1 and np.ptp(counts.sum(axis=1)) <= 1


def test_rare_term_occurs_in_every_fold():
    label_matrix = np.zeros((200, 2), bool)
    label_matrix[:, 0], label_matrix[::20, 1] = True, True
    folds = build_stratified_folds(sparse.csr_array(label_matrix), 10, 0)
    assert [label_matrix[fold.test, 1].sum() for fold in folds] == [1] * 10


def test_train_share_gives_different_stratified_halves():
    labels = np.repeat([0, 1], [300, 100])
    folds = build_stratified_folds(build_label_matrix(labels), 10, 0, train_share=0.5)
    assert all(np.bincount(labels[fold.train]).tolist() == [150, 50] for fold in folds)
    assert len({tuple(fold.train) for fold in folds}) == 10


def test_split_trains_on_labeled_train_and_validation_nodes():
    split = NodeSplit(np.array([TRAIN, VALIDATION, TEST, ABSENT, TEST, TRAIN]), "roles", {})
    (fold,) = build_folds_from_split(split, np.array([1, 1, 1, 1, 0, 1], bool))
    assert (fold.train.tolist(), fold.test.tolist()) == ([0, 1, 5], [2])


def test_numbered_folds_are_tested_in_order():
    folds = build_folds_from_split(
        NodeSplit(np.array([2, 1, 1, 0, ABSENT]), "folds", {}), np.ones(5, bool)
    )
    assert [fold.test.tolist() for fold in folds] == [[3], [1, 2], [0]]
    assert folds[0].train.tolist() == [0, 1, 2]


@pytest.mark.parametrize("kind", ["roles", "folds"])
def test_split_without_labeled_test_nodes_is_rejected(kind):
    with pytest.raises(InputError, match="split"):
        build_folds_from_split(
            NodeSplit(np.array([TRAIN, TEST]), kind, {}), np.array([True, False])
        )


def test_fewer_labels_than_folds_are_rejected():
    with pytest.raises(InputError, match="--folds"):
        build_stratified_folds(build_label_matrix([0, 1, 0]), 10, 0)
