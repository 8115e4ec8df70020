"""The monotone calibrator against known probabilities."""

import numpy as np
import pytest
from scipy.special import expit

from graphsep_spark.prediction.calibrator import MonotoneCalibrator


def test_calibrator_recovers_a_distorted_logit():
    rng = np.random.default_rng(0)
    scores = rng.uniform(-4, 4, 40_000)
    expected = np.where(scores < 0, 0.5 * scores, 0.2 * scores) - 0.5
    calibrator = MonotoneCalibrator.fit(scores, rng.random(len(scores)) < expit(expected))
    assert calibrator.transform(scores) == pytest.approx(expected, abs=0.15)


def test_calibrator_preserves_the_ranking_of_anticorrelated_scores():
    scores = np.linspace(-6, 6, 500)
    assert (np.diff(MonotoneCalibrator.fit(scores, scores < 0).transform(scores)) > 0).all()
