"""Decision rules: which labels a node gets, or the interval around its value.

The classification rules maximize a weighted mean of the weighted F1 and the micro F1.
"""

from dataclasses import dataclass
from typing import Self

import numpy as np
from scipy.special import expit

# The weighted F1's share of each rule's objective. The micro F1 has the rest.
CLASS_F1_SHARE, TERM_F1_SHARE = 0.5, 0.9
MIN_RULE_GAIN = 0.001  # in the expected objective, for a node to get other than its likeliest class
RULE_ITERATIONS = 30
THRESHOLD_RATIOS = np.geomspace(8, 0.2, 28)  # predicted labels per true one, at each threshold
PRIOR_EXPONENTS = (0.0, 0.15, 0.3, 0.45, 0.6, 0.75)
INTERVAL_COVERAGE = 0.9


@dataclass(frozen=True)
class ClassRule:
    """A node gets the class with the highest `scales * (probability - costs)`."""

    scales: np.ndarray | float = 1.0
    costs: np.ndarray | float = 0.0

    @classmethod
    def fit(cls, log_odds: np.ndarray) -> Self:
        """Maximize the expected objective by fixed-point iteration.

        With weak evidence the likeliest class is nearly always the largest, and F1 is poor. A
        class of s nodes that is predicted g times, h of them correctly, adds `2 s h / (s + g)` to
        the weighted F1; one more node of probability p adds `2 s / (s + g) * (p - h / (s + g))`.
        """
        probabilities = expit(log_odds, dtype=float)
        sizes, rows = probabilities.sum(axis=0) + 1e-9, np.arange(len(probabilities))

        def evaluate_rule(rule: Self) -> tuple[float, np.ndarray, np.ndarray]:
            classes = (rule.scales * (probabilities - rule.costs)).argmax(axis=1)
            counts = np.bincount(classes, None, len(sizes))
            hits = np.bincount(classes, probabilities[rows, classes], len(sizes))
            objective = _blend_objectives(2 * sizes / (sizes + counts), 1) @ hits
            return objective / len(rows), counts, hits

        best_rule, best_objective = cls(), evaluate_rule(cls())[0] + MIN_RULE_GAIN
        counts, hits = sizes, (probabilities**2).sum(axis=0)
        for iteration in range(RULE_ITERATIONS):
            slopes = 2 * sizes / (sizes + counts)
            scales = _blend_objectives(slopes, 1)
            rule = cls(scales, _blend_objectives(slopes * hits / (sizes + counts), 0) / scales)
            objective, new_counts, new_hits = evaluate_rule(rule)
            if objective > best_objective:
                best_rule, best_objective = rule, objective
            counts = counts + (new_counts - counts) / (iteration + 3)  # a full step oscillates
            hits = hits + (new_hits - hits) / (iteration + 3)
        return best_rule

    def assign_labels(self, log_odds: np.ndarray, _: np.ndarray) -> np.ndarray:
        """Return a boolean (nodes, classes) array with one class per node."""
        utilities = log_odds
        if np.ndim(self.scales):
            utilities = self.scales * (expit(log_odds, dtype=float) - self.costs)
        return np.arange(log_odds.shape[1]) == utilities.argmax(axis=1)[:, None]


@dataclass(frozen=True)
class ThresholdRule:
    """A node gets its best term, and those above `threshold + prior_exponent * prior log odds`.

    A term's best threshold is half its F1, so it is lower for a rare term.
    """

    threshold: float = 0.0
    prior_exponent: float = 0.0

    @classmethod
    def fit(
        cls,
        log_odds: np.ndarray,
        prior_log_odds: np.ndarray,
        y_true: np.ndarray,
        inner_folds: np.ndarray,
        prior_exponents: tuple[float, ...] = PRIOR_EXPONENTS,
    ) -> tuple[Self, float]:
        """Return the rule with the best mean objective over the inner folds, and that mean."""
        shape = inner_folds.max() + 1, y_true.shape[1]
        cells = inner_folds[:, None] * shape[1] + np.arange(shape[1])
        sizes = np.bincount(cells[y_true], minlength=shape[0] * shape[1]).reshape(shape)
        ranks = np.clip(y_true.sum() * THRESHOLD_RATIOS, 1, y_true.size).astype(int)
        candidates = []
        for exponent in prior_exponents:
            scores = log_odds - np.float32(exponent) * prior_log_odds
            top_scores = np.sort(np.partition(scores, -ranks[0], axis=None)[-ranks[0] :])
            thresholds = top_scores[-ranks]
            scores[np.arange(len(scores)), log_odds.argmax(axis=1)] = np.inf
            is_candidate = scores > thresholds[0]
            levels = np.searchsorted(thresholds, scores[is_candidate]) - 1
            indices = levels * sizes.size + cells[is_candidate]
            predicted, hits = (
                np.bincount(indices, weights, len(thresholds) * sizes.size)
                .reshape(-1, *shape)[::-1]
                .cumsum(axis=0)[::-1]
                for weights in (None, y_true[is_candidate])
            )
            weighted = (2 * sizes * hits / np.maximum(sizes + predicted, 1)).sum(axis=(1, 2))
            micro = 2 * hits.sum(axis=(1, 2)) / (sizes + predicted).sum(axis=(1, 2)).clip(1)
            objectives = _blend_objectives(weighted / max(sizes.sum(), 1), micro, TERM_F1_SHARE)
            best = objectives.argmax()
            candidates.append((cls(float(thresholds[best]), exponent), float(objectives[best])))
        return max(candidates, key=lambda candidate: candidate[1])

    def assign_labels(self, log_odds: np.ndarray, prior_log_odds: np.ndarray) -> np.ndarray:
        is_assigned = log_odds - np.float32(self.prior_exponent) * prior_log_odds > self.threshold
        is_assigned[np.arange(len(log_odds)), log_odds.argmax(axis=1)] = True
        return is_assigned


@dataclass(frozen=True)
class IntervalRule:
    """The offsets from a predicted value to the ends of its interval."""

    lower: float
    upper: float

    @classmethod
    def fit(cls, residuals: np.ndarray) -> Self:
        """Take the conformal quantiles of held-out `residuals`."""
        tail = (1 - INTERVAL_COVERAGE) / 2
        return cls(*np.quantile(residuals, [tail, 1 - tail], method="weibull").tolist())

    def assign_labels(self, values: np.ndarray, _: np.ndarray) -> np.ndarray:
        return np.ones(values.shape, bool)


type DecisionRule = ClassRule | ThresholdRule | IntervalRule


def _blend_objectives(
    weighted: np.ndarray, micro: np.ndarray | float, share: float = CLASS_F1_SHARE
) -> np.ndarray:
    return share * weighted + (1 - share) * micro
