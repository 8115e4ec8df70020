import numpy as np
import pytest
from scipy import sparse
from sklearn.datasets import make_blobs, make_circles
from sklearn.metrics import f1_score

import graphsep_spark as gs
from graphsep_spark.evaluation.cross_validation import cross_validate_classifiers
from graphsep_spark.evaluation.folds import Fold, build_stratified_folds
from graphsep_spark.evaluation.verdict import compare_with_linear, determine_verdict
from graphsep_spark.runtime.workers import Workers
from graphsep_spark.settings.evaluation import EvaluationSettings
from graphsep_spark.summary_records import to_json_value
from tests.evaluation.helpers import build_label_matrix


def evaluate_vectors(vectors, label_matrix, folds=None, slot_count=1, **settings):
    folds = folds or build_stratified_folds(label_matrix, 10, 0)
    settings = EvaluationSettings(trees=20, **settings)
    fold_weights = [{"x": 1}] * len(folds)
    return to_json_value(
        cross_validate_classifiers(
            {"x": vectors}, fold_weights, label_matrix, folds, settings, Workers(slot_count), 0
        )
    )


def test_blobs_are_fully_linear():
    x, y = make_blobs(150, 5, random_state=0)
    summary = evaluate_vectors(x, build_label_matrix(y))
    assert summary["verdict"] == "fully-linear" and summary["subsample"] is None
    assert summary["linear_svm"]["folds"] == [1] * 10 and summary["cosine_auroc"] > 0.9


def test_circles_are_nonlinear_for_any_thread_count():
    x, y = make_circles(200, noise=0.05, factor=0.5, random_state=0)
    summary = evaluate_vectors(x, build_label_matrix(y))
    assert summary["verdict"] == "non-linear" and summary["rbf_svm"]["p_value"] < 0.001
    assert evaluate_vectors(x, build_label_matrix(y), slot_count=3) == summary


def test_single_split_reaches_significant_verdict():
    x, y = make_circles(400, noise=0.05, factor=0.5, random_state=0)
    summary = evaluate_vectors(
        x, build_label_matrix(y), [Fold(np.arange(200), np.arange(200, 400))]
    )
    assert summary["verdict"] == "non-linear" and len(summary["linear_svm"]["folds"]) == 1


def test_subsampling_leaves_full_linear_score_unchanged():
    rng = np.random.default_rng(0)
    x = rng.normal(size=(600, 30))
    label_matrix = sparse.csr_array(x @ rng.normal(size=(30, 12)) > 4)
    folds = build_stratified_folds(label_matrix, 4, 0)
    sampled = evaluate_vectors(x, label_matrix, folds, verdict_nodes=60, verdict_terms=4)
    assert sampled["linear_svm"] == evaluate_vectors(x, label_matrix, folds)["linear_svm"]
    assert (sampled["subsample"]["nodes"], sampled["subsample"]["terms"]) == (60, 4)
    assert sampled["subsample"]["linear_svm"]["f1"] < sampled["linear_svm"]["f1"]


@pytest.mark.parametrize(
    ("linear_f1", "nonlinear_f1", "expected"),
    [
        (0.9, 0.95, "non-linear"),
        (0.9, 0.5, "fully-linear"),
        (0.9, 0.9005, "fully-linear"),
        (0.8, 0.5, "sufficiently-linear"),
    ],
)
def test_verdict_matches_decision_table(linear_f1, nonlinear_f1, expected):
    offsets = np.linspace(-0.01, 0.01, 10)
    is_nonlinear_better = compare_with_linear(nonlinear_f1 + offsets, linear_f1 + offsets)[1]
    assert determine_verdict(0.009, is_nonlinear_better, linear_f1, chance_f1=0.5) == expected
    assert determine_verdict(0.01, is_nonlinear_better, linear_f1, chance_f1=0.5) == "no-signal"


def test_fully_linear_requires_midpoint_between_chance_and_one():
    assert determine_verdict(0, False, 0.92, chance_f1=0.86) == "sufficiently-linear"
    assert determine_verdict(0, False, 0.94, chance_f1=0.86) == "fully-linear"


def test_unlabeled_nodes_are_predicted_by_cluster():
    x, y = make_blobs(90, 5, random_state=0)
    labels = {node: "abc"[y[node]] for node in range(10, 90)}
    table = gs.evaluate(x, labels, trees=5)["predictions"]
    assert table["node"].tolist() == list(range(10))
    assert table["label"].tolist() == ["abc"[c] for c in y[:10]]


def test_multilabel_chance_is_at_least_predicting_every_term():
    rng = np.random.default_rng(0)
    y_true = rng.random((300, 30)).argsort(axis=1) < 3
    summary = evaluate_vectors(rng.normal(size=(300, 2)), sparse.csr_array(y_true), verdict_terms=2)
    expected = f1_score(y_true, np.ones_like(y_true), average="weighted")
    assert expected <= summary["chance"]["f1"] < expected + 0.05
    assert summary["verdict"] == "no-signal"
