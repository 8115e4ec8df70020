import numpy as np
import pytest
from scipy import sparse
from sklearn.metrics import f1_score, roc_auc_score
from sklearn.metrics.pairwise import cosine_similarity

from graphsep_spark.evaluation.metrics import (
    ConfusionCounts,
    compute_auc,
    compute_chance_f1,
    compute_cosine_auroc,
    select_top_classes,
)
from tests.evaluation.helpers import build_label_matrix

AVERAGES = {"f1": "weighted", "micro_f1": "micro", "macro_f1": "macro"}


def compute_f1_scores(y_true, y_pred):
    return {
        name: getattr(ConfusionCounts.from_predictions(y_true, y_pred), name) for name in AVERAGES
    }


@pytest.mark.parametrize("seed", range(4))
def test_f1_equals_scikit_learn(seed):
    rng = np.random.default_rng(seed)
    y_true, y_pred = rng.integers(6, size=(2, 15))
    assert compute_f1_scores(
        build_label_matrix(y_true, 8), build_label_matrix(y_pred, 8)
    ) == pytest.approx(
        {key: f1_score(y_true, y_pred, average=average) for key, average in AVERAGES.items()}
    )
    y_true, y_pred = rng.random((2, 60, 7)) < 0.3
    assert compute_f1_scores(sparse.csr_array(y_true), sparse.csr_array(y_pred)) == pytest.approx(
        {key: f1_score(y_true, y_pred, average=average) for key, average in AVERAGES.items()}
    )


def test_top_classes_uses_per_row_label_counts():
    scores = np.array([[1.0, 3, 2], [5, 5, 0], [1, 2, 3]])
    y_pred = select_top_classes(scores, np.array([2, 1, 0])).toarray()
    assert y_pred.tolist() == [[0, 1, 1], [1, 0, 0], [0, 0, 0]]


def test_cosine_auroc_equals_scikit_learn():
    rng = np.random.default_rng(0)
    labels = rng.choice(3, 80, p=[0.6, 0.3, 0.1])
    vectors = np.eye(3)[labels] + rng.normal(size=(80, 3))
    vectors[:5] = 0  # ties
    i, j = np.triu_indices(80, 1)
    cosines, aurocs = cosine_similarity(vectors)[i, j], []
    for c in range(3):
        member_counts = (labels[i] == c).astype(int) + (labels[j] == c)
        aurocs.append(
            roc_auc_score(member_counts[member_counts > 0] == 2, cosines[member_counts > 0])
        )
    expected = np.average(aurocs, weights=np.bincount(labels))
    assert compute_cosine_auroc(vectors, build_label_matrix(labels)) == pytest.approx(
        expected, abs=1e-4
    )


def test_weighted_auc_with_ties_equals_scikit_learn():
    rng = np.random.default_rng(0)
    scores, weights = rng.integers(8, size=50), rng.random(30)
    expected = roc_auc_score(np.arange(50) < 20, scores, sample_weight=[*np.ones(20), *weights])
    assert compute_auc(scores[:20], scores[20:], weights) == pytest.approx(expected)


def test_chance_f1_equals_best_constant_prediction():
    y_true = np.random.default_rng(0).random((200, 5)) < [0.5, 0.3, 0.1, 0.1, 0.05]
    sizes = y_true.sum(axis=0)
    expected = f1_score(y_true, np.ones_like(y_true), average="weighted")
    assert compute_chance_f1(sizes, sizes, 200, multilabel=True).f1 == pytest.approx(expected)
    labels, sizes = np.repeat([0, 1], [90, 10]), np.array([90, 10])
    expected = f1_score(labels, np.zeros(100), average="weighted")
    assert compute_chance_f1(sizes, sizes, 100, multilabel=False).f1 == pytest.approx(expected)
