"""The orthogonality penalty that the fast solver applies to the columns of P.

A pair of columns is penalized by their cosine times the norms of their columns in W. This gains
more orthogonality per unit of error than multiplicative updates, so one strength can improve on
both measures. The strength is estimated from the fixed-point equation of those updates.
"""

import numpy as np

from graphsep_spark.factorize.state import compute_column_norms, compute_cosines

# Relative to the multiplicative updates. The penalty adds a smaller fraction to a larger error.
BASE_STRENGTH_RATIO, STRENGTH_RATIO_PER_ERROR = 0.82, 0.8
MIN_STRENGTH, MAX_STRENGTH = 0.5, 1.8  # above 2, the columns oscillate
# Below this error, multiplicative updates are far from their fixed point after 500 rounds, and
# much less orthogonal than at that point.
DAMPING_ERROR_THRESHOLD = 0.18
MIN_DAMPING = 0.04


def compute_orthogonality_penalty(
    right_gram: np.ndarray, left_gram: np.ndarray, multipliers: np.ndarray, error: float
) -> np.ndarray:
    """Return the pairwise column penalty from `P^T P`, `W^T W` and `P^T X^T W`."""
    off_diagonal_cosines = compute_cosines(right_gram)
    np.fill_diagonal(off_diagonal_cosines, 0)
    norms = np.sqrt(np.diag(left_gram))
    penalty = off_diagonal_cosines * np.outer(norms, norms)
    # Scale the penalty to match the effect of the multiplicative updates on the cosines.
    sensitivity = off_diagonal_cosines / compute_column_norms(left_gram) ** 2
    penalty_effect = np.sum(sensitivity * penalty)
    reference_effect = np.sum(
        sensitivity * _compute_multiplicative_penalty(right_gram, left_gram, multipliers)
    )
    strength = (
        (BASE_STRENGTH_RATIO + STRENGTH_RATIO_PER_ERROR * error) * reference_effect / penalty_effect
        if penalty_effect > 0
        else MIN_STRENGTH
    )
    damping = np.clip((error / DAMPING_ERROR_THRESHOLD) ** 1.5, MIN_DAMPING, 1)
    return penalty * damping * np.clip(strength, MIN_STRENGTH + error**2, MAX_STRENGTH)


def _compute_multiplicative_penalty(
    right_gram: np.ndarray, left_gram: np.ndarray, multipliers: np.ndarray
) -> np.ndarray:
    """Return the penalty implied by the fixed point of the multiplicative updates.

    They converge to `X^T W = P P^T X^T W`, and least squares to `X^T W = P W^T W`. The diagonal
    of the first equation determines the column norms of P, which are below 1.
    """
    diagonal, weighted_sums = np.diag(multipliers), np.sum(right_gram * multipliers, axis=0)
    squared_norms = np.divide(
        diagonal, weighted_sums, out=np.zeros(len(diagonal)), where=weighted_sums > 0
    )
    return squared_norms[:, None] * multipliers - left_gram
