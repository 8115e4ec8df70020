"""Monotone piecewise-linear calibration of log odds."""

from dataclasses import dataclass
from typing import Self

import numpy as np

from graphsep_spark.linalg.logistic import fit_logistic

DEFAULT_KNOTS = (-4.0, -2.0, 0.0, 2.0)
SLOPE_PENALTY = 3.0  # shrinks the map toward the identity
MIN_SLOPE = 0.05  # keeps the map strictly increasing, so calibration never changes a ranking


@dataclass(frozen=True)
class MonotoneCalibrator:
    """A continuous, increasing map from scores to log odds that is linear between `knots`.

    `coefficients` are the value at score 0, then the slope of each of the `len(knots) + 1`
    segments.
    """

    coefficients: np.ndarray
    knots: tuple[float, ...] = DEFAULT_KNOTS

    @classmethod
    def fit(
        cls,
        scores: np.ndarray,
        y_true: np.ndarray,
        sample_weight: np.ndarray | float = 1.0,
        knots: tuple[float, ...] = DEFAULT_KNOTS,
        offsets: np.ndarray | float = 0.0,
    ) -> Self:
        """Fit by logistic regression. `y_true` is boolean, or a probability for each score.

        `offsets` are added to the log odds while fitting, to correct a case-control sample.
        """
        identity = np.r_[0, np.ones(len(knots) + 1)]
        lower_bound = np.r_[-np.inf, np.full(len(knots) + 1, MIN_SLOPE)]
        segments = _expand_segments(scores, knots)
        return cls(
            fit_logistic(
                segments, y_true, sample_weight, SLOPE_PENALTY, identity, lower_bound, offsets
            ),
            knots,
        )

    def transform(self, scores: np.ndarray) -> np.ndarray:
        """Return the calibrated log odds of `scores`, with their shape and dtype."""
        intercept, first_slope = self.coefficients[:2].tolist()
        log_odds = intercept + first_slope * scores
        for knot, step in zip(self.knots, np.diff(self.coefficients[1:]).tolist(), strict=True):
            log_odds += step * (np.maximum(scores, knot) - max(knot, 0))
        return log_odds


def _expand_segments(scores: np.ndarray, knots: tuple[float, ...]) -> np.ndarray:
    """Return a column of ones, and the signed length of `[0, score]` within each segment."""
    starts, stops = np.r_[-np.inf, knots], np.r_[knots, np.inf]
    lengths = np.clip(scores[:, None], starts, stops) - np.clip(0, starts, stops)
    return np.column_stack([np.ones(len(scores)), lengths])
