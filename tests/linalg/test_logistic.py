import numpy as np
import pytest
from scipy.optimize import minimize
from scipy.special import expit, log_softmax
from sklearn.linear_model import LogisticRegression

from graphsep_spark.evaluation.calibration import Calibration
from graphsep_spark.linalg.logistic import fit_logistic, fit_softmax


@pytest.mark.parametrize("seed", range(3))
def test_fit_logistic_matches_scikit_learn(seed):
    rng = np.random.default_rng(seed)
    features = rng.normal(size=(400, 5)) * [1, 10, 0.1, 1, 3]
    sample_weight = rng.integers(1, 4, 400)
    y_true = rng.random(400) < expit(features @ rng.normal(size=5))
    reference = LogisticRegression(fit_intercept=False, tol=1e-10, max_iter=5000)
    expected = reference.fit(features, y_true, sample_weight / 2).coef_[0]
    assert fit_logistic(features, y_true, sample_weight, penalty=2) == pytest.approx(
        expected, abs=0.02
    )


@pytest.mark.parametrize("seed", range(5))
def test_bounded_softmax_reaches_minimum(seed):
    rng = np.random.default_rng(seed)
    features = rng.normal(size=(200, 4, 6)) @ rng.normal(size=(6, 6))
    y_true = (features @ rng.normal(size=6) + rng.gumbel(size=(200, 4))).argmax(axis=1)

    def compute_loss(w):
        return -log_softmax(features @ w, axis=1)[range(200), y_true].sum() + ((w - 0.5) ** 2).sum()

    weights = fit_softmax(features, y_true, penalty=2, prior_mean=0.5, lower_bound=0)
    assert weights.min() >= 0
    assert (
        compute_loss(weights)
        < minimize(compute_loss, np.ones(6), bounds=[(0, None)] * 6).fun + 0.002
    )


def test_calibration_error_is_mean_gap_over_ten_bins():
    probabilities = np.repeat([0.9, 0.2], 50)
    is_correct = np.concatenate([np.arange(50) % 10 < 6, np.arange(50) % 5 == 0])
    assert Calibration.from_predictions(probabilities, is_correct).error == pytest.approx(0.3 / 2)
