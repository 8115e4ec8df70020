import numpy as np
import pytest
from scipy import sparse
from sklearn.datasets import make_classification, make_multilabel_classification
from sklearn.ensemble import RandomForestClassifier
from sklearn.svm import SVC, LinearSVC

from graphsep_spark.evaluation.classifiers import LinearSvm, RandomForest, RbfSvm, train_classifier
from graphsep_spark.evaluation.features import FeatureScaler
from graphsep_spark.evaluation.forest import MAX_TRAIN_NODES
from graphsep_spark.evaluation.linear_svm import (
    PrincipalAxes,
    compute_decision_values,
    fit_linear_svms,
)
from tests.evaluation.helpers import build_label_matrix


def scale_features(vectors, train_size):
    scaler = FeatureScaler.fit({"x": vectors}, {"x": 1}, np.arange(train_size))
    return scaler.transform(np.arange(len(vectors)))


def fit_and_score(classifier, x, label_matrix, hyperparameter):
    """Train on the first `len(label_matrix)` rows of `x`, and return the others' scores."""
    rows = np.arange(label_matrix.shape[0])
    return next(classifier.build_fitter(x)(rows, label_matrix, [hyperparameter])(x[len(rows) :]))


def make_three_class_dataset(seed, separation=1.0):
    x, y = make_classification(
        900, 20, n_informative=8, n_classes=3, class_sep=separation, random_state=seed
    )
    return scale_features(x, 600), y


@pytest.mark.parametrize("separation", [0.5, 3.0])
def test_linear_svm_equals_liblinear(separation):
    x, y = make_three_class_dataset(0, separation)
    costs = [0.05, 1, 30]
    weights_by_cost = fit_linear_svms(
        x[:600],
        PrincipalAxes.from_features(x[:300]),
        build_label_matrix(y[:600]),
        costs,
        tolerance=1e-7,
    )
    for cost, weights in zip(costs, weights_by_cost, strict=True):
        # A large intercept_scaling leaves liblinear's intercept almost unpenalized.
        reference = LinearSVC(C=cost, dual=False, tol=1e-9, intercept_scaling=100)
        expected = reference.fit(x[:600], y[:600]).decision_function(x[600:])
        np.testing.assert_allclose(compute_decision_values(weights, x[600:]), expected, atol=0.02)


def test_default_tolerance_converges_for_rare_classes():
    x, y = make_multilabel_classification(500, 70, n_classes=60, n_labels=1, random_state=0)
    x, y = scale_features(x, 500), y[:, y.any(axis=0)]
    weights = fit_linear_svms(
        x, PrincipalAxes.from_features(x), sparse.csr_array(y.astype(bool)), [3]
    )[0]

    def compute_objective(w, b, column):
        return w @ w / 2 + 3 * np.sum(np.maximum(0, 1 - (2 * column - 1) * (x @ w + b)) ** 2)

    for class_weights, column in zip(weights, y.T, strict=True):
        reference = LinearSVC(C=3, dual=False, tol=1e-8, intercept_scaling=100).fit(x, column)
        optimum = compute_objective(reference.coef_[0], reference.intercept_[0], column)
        assert compute_objective(class_weights[:-1], class_weights[-1], column) < 1.01 * optimum


def test_rbf_svm_matches_libsvm_builtin_kernel():
    x, y = make_three_class_dataset(1)
    scores = fit_and_score(RbfSvm(), x, build_label_matrix(y[:600]), 4)
    expected = SVC(C=4, gamma="scale").fit(x[:600], y[:600]).predict(x[600:])
    assert np.mean(scores.argmax(axis=1) == expected) > 0.99


@pytest.mark.parametrize("min_leaf_size", [1, 9])
def test_forest_matches_scikit_learn(min_leaf_size):
    x, y = make_three_class_dataset(2)
    probabilities = fit_and_score(
        RandomForest(300, 0), x, build_label_matrix(y[:600]), min_leaf_size
    )
    expected, reseeded = (
        RandomForestClassifier(300, min_samples_leaf=min_leaf_size, random_state=seed)
        .fit(x[:600], y[:600])
        .predict_proba(x[600:])
        for seed in (0, 1)
    )
    np.testing.assert_allclose(probabilities.sum(axis=1), 1, atol=1e-4)
    assert np.abs(probabilities - expected).mean() < 1.15 * np.abs(reseeded - expected).mean()


def test_multilabel_forest_matches_scikit_learn():
    x, y = make_multilabel_classification(500, 16, n_classes=5, random_state=0)
    x = scale_features(x, 400)
    label_matrix = sparse.csr_array(y[:400].astype(bool))
    probabilities = fit_and_score(RandomForest(300, 0), x, label_matrix, 1)
    reference = RandomForestClassifier(300, random_state=0).fit(x[:400], y[:400])
    expected = np.column_stack(
        [class_probabilities[:, 1] for class_probabilities in reference.predict_proba(x[400:])]
    )
    assert np.abs(probabilities - expected).mean() < 0.035


@pytest.mark.parametrize("classifier", [LinearSvm(), RbfSvm(), RandomForest(10, 0)])
def test_class_without_training_nodes_is_never_predicted(classifier):
    x = np.zeros((30, 3), np.float32)
    scorer, _ = train_classifier(
        classifier, x, build_label_matrix(np.ones(30, int), class_count=3), 0
    )
    assert scorer(x[:4]).argmax(axis=1).tolist() == [1] * 4


def test_forest_counters_do_not_overflow_at_max_size():
    y = np.arange(MAX_TRAIN_NODES + 8) % 2
    x = np.float32(y[:, None])
    probabilities = fit_and_score(RandomForest(1, 0), x, build_label_matrix(y[:MAX_TRAIN_NODES]), 1)
    assert probabilities[:, 1].tolist() == y[MAX_TRAIN_NODES:].tolist()
