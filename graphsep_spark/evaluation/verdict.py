"""The separability verdict, from significance tests against chance and the linear SVM."""

from collections.abc import Sequence

import numpy as np

from graphsep_spark.evaluation.metrics import ConfusionCounts

SIGNAL_ALPHA, DIFFERENCE_ALPHA = 0.01, 0.05
FULLY_LINEAR_F1 = 0.8


def determine_verdict(
    signal_p_value: float, is_nonlinear_better: bool, linear_f1: float, chance_f1: float
) -> str:
    """Return the verdict. `signal_p_value` is the classifiers' minimum against chance."""
    if signal_p_value >= SIGNAL_ALPHA:
        return "no-signal"
    if is_nonlinear_better:
        return "non-linear"
    is_fully_linear = linear_f1 > FULLY_LINEAR_F1 and linear_f1 >= (1 + chance_f1) / 2
    return "fully-linear" if is_fully_linear else "sufficiently-linear"


def compare_with_linear(
    scores: Sequence[float], linear_scores: Sequence[float]
) -> tuple[float, bool]:
    """Return the two-sided Mann-Whitney p-value, and whether `scores` are significantly higher."""
    from scipy.stats import mannwhitneyu

    test = mannwhitneyu(scores, linear_scores, alternative="two-sided")
    p_value = float(np.nan_to_num(test.pvalue, nan=1))
    return p_value, p_value < DIFFERENCE_ALPHA and test.statistic > len(scores) * len(
        linear_scores
    ) / 2


def compare_with_chance(
    model_counts: Sequence[ConfusionCounts],
    chance_counts: Sequence[ConfusionCounts],
    test_train_ratio: float,
) -> float:
    """Return the one-sided p-value of a classifier's F1 gain over chance on the same nodes.

    It must also exceed its own randomly permuted predictions: on imbalanced classes, random
    predictions at a rate between those of the two baselines score slightly above both.
    """
    scores = np.array([counts.f1 for counts in model_counts])
    baselines = (
        [counts.f1 for counts in chance_counts],
        [counts.compute_permuted_counts().f1 for counts in model_counts],
    )
    return max(
        _compute_corrected_p_value(scores - baseline, test_train_ratio) for baseline in baselines
    )


def _compute_corrected_p_value(differences: np.ndarray, test_train_ratio: float) -> float:
    """Return the p-value of the corrected resampled t-test (Nadeau and Bengio 2003)."""
    from scipy.stats import t

    if len(differences) < 2 or differences.mean() <= 1e-12:
        return 1.0
    standard_error = differences.std(ddof=1) * np.sqrt(
        1 / len(differences) + min(test_train_ratio, 1)
    )
    return (
        float(t.sf(differences.mean() / standard_error, len(differences) - 1))
        if standard_error
        else 0.0
    )
