"""The stack, the decision rules and the ranking metrics, each against an independent answer."""

import numpy as np
import pytest
from scipy.special import logit, softmax
from sklearn.metrics import average_precision_score, f1_score

from graphsep_spark.prediction.labels.decision import ClassRule, IntervalRule, ThresholdRule
from graphsep_spark.prediction.labels.features import BASE, RIDGE, Feature
from graphsep_spark.prediction.labels.stacking import TrainingSet, fit_stack
from graphsep_spark.prediction.labels.validation import compute_average_precision


def sample_classes(probabilities):
    thresholds = np.random.default_rng(1).random((len(probabilities), 1))
    return (probabilities.cumsum(axis=1) < thresholds).sum(axis=1)


def fit_all_inputs(task, values, targets):
    """Fit a stack whose first input is a constant and whose others are base models."""
    inputs = [
        Feature(str(k), RIDGE if k else BASE, is_standalone=k > 0) for k in range(len(values) + 1)
    ]
    values = np.concatenate([np.ones((1, *targets.shape)), values], dtype=np.float32)
    unused = np.zeros(len(targets), int)
    training = TrainingSet(task, inputs, values, targets, unused, unused, unused)
    stack = fit_stack(training, np.ones(len(inputs), bool))
    return stack, stack.predict(values)


@pytest.mark.parametrize("task", ["multiclass", "multilabel", "regression"])
def test_stack_recovers_the_generating_weights(task):
    rng, weights = np.random.default_rng(0), np.array([1.5, 0, -0.7])
    values = rng.normal(size=(3, 4000, 1 if task == "regression" else 4))
    scores = np.tensordot(weights, values, 1)
    if task == "multiclass":
        targets = np.eye(4)[sample_classes(softmax(scores, axis=1))]
    else:
        targets = scores + rng.logistic(size=scores.shape)
        targets = 1.0 * (targets > 0) if task == "multilabel" else targets
    assert fit_all_inputs(task, values, targets)[0].weights[1:] == pytest.approx(weights, abs=0.1)


def test_mixing_recovers_a_class_that_least_squares_masks():
    classes = np.arange(900) % 3
    positions = classes - 1 + np.random.default_rng(0).normal(0, 0.2, 900)
    masked_scores = positions[:, None] * [-1, 0, 1]
    _, scores = fit_all_inputs("multiclass", masked_scores[None], np.eye(3)[classes])
    assert (masked_scores.argmax(axis=1) != 1).all()
    assert (scores.argmax(axis=1) == classes).mean() > 0.95


def test_class_rule_raises_f1_under_weak_evidence():
    logits = np.log([0.4, 0.3, 0.3]) + np.random.default_rng(0).normal(0, 0.1, (20_000, 3))
    log_odds, y_true = logit(softmax(logits, axis=1)), sample_classes(softmax(logits, axis=1))
    tuned, likeliest = (
        f1_score(y_true, rule.assign_labels(log_odds, None).argmax(axis=1), average="weighted")
        for rule in (ClassRule.fit(log_odds), ClassRule())
    )
    assert tuned > likeliest + 0.05


def test_threshold_rule_reports_the_objective_of_its_assignments():
    rng = np.random.default_rng(0)
    prior = np.broadcast_to(np.linspace(-5, -1, 20), (500, 20))
    log_odds = prior + rng.normal(size=prior.shape)
    y_true = log_odds + rng.logistic(size=prior.shape) > 0
    rule, objective = ThresholdRule.fit(log_odds, prior, y_true, np.zeros(500, int))
    tuned, default = (
        np.dot([0.9, 0.1], [f1_score(y_true, y_pred, average=a) for a in ("weighted", "micro")])
        for y_pred in (r.assign_labels(log_odds, prior) for r in (rule, ThresholdRule()))
    )
    assert objective == pytest.approx(tuned) and tuned > default


def test_interval_covers_nine_tenths_of_skewed_residuals():
    residuals, new_residuals = np.random.default_rng(0).exponential(size=(2, 5000))
    rule = IntervalRule.fit(residuals)
    is_covered = (rule.lower <= new_residuals) & (new_residuals <= rule.upper)
    assert is_covered.mean() == pytest.approx(0.9, abs=0.02)


def test_average_precision_equals_sklearn_with_ties():
    rng = np.random.default_rng(0)
    scores = rng.integers(12, size=300).astype(float)
    y_true = rng.random(300) < scores / 20
    expected = average_precision_score(y_true, scores)
    assert compute_average_precision(scores, y_true) == pytest.approx(expected)
