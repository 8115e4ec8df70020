"""Logistic regression on a small number of features, by Newton's method.

Both fits minimize the negative log-likelihood plus `sum(penalty * (w - prior_mean)^2) / 2`,
subject to `w >= lower_bound`. Each of the three may be a scalar or one value per feature.
"""

from collections.abc import Callable
from functools import partial

import numpy as np
from numpy.typing import ArrayLike
from scipy.special import expit, log_softmax

LossDerivatives = tuple[float, np.ndarray, np.ndarray]  # loss, gradient and Hessian
MAX_NEWTON_STEPS = 50
LOSS_TOLERANCE = 1e-3  # in nats of total log-likelihood, far below the sampling noise


def fit_logistic(
    features: np.ndarray,
    y_true: np.ndarray,
    sample_weight: np.ndarray | float = 1.0,
    penalty: ArrayLike = 1.0,
    prior_mean: ArrayLike = 0.0,
    lower_bound: ArrayLike = -np.inf,
    offsets: np.ndarray | float = 0.0,
) -> np.ndarray:
    """Return weights w for the log-odds `features @ w + offsets`. No intercept column is added.

    Row i represents `sample_weight[i]` rows, as a sampled negative example does.
    """
    features, y_true = features.astype(np.float64, copy=False), y_true.astype(np.float64)
    objective = partial(_compute_binary_loss, features, y_true, sample_weight, offsets)
    return minimize_newton(
        objective, features.shape[-1], penalty, prior_mean, lower_bound, prior_mean
    )


def fit_softmax(
    features: np.ndarray,
    y_true: np.ndarray,
    penalty: ArrayLike = 1.0,
    prior_mean: ArrayLike = 0.0,
    lower_bound: ArrayLike = -np.inf,
    initial_weights: ArrayLike | None = None,
) -> np.ndarray:
    """Return the weights of a conditional logit model, which all classes share.

    `features` has shape (rows, classes, features), and `y_true` holds class indices.
    """
    objective = partial(_compute_multinomial_loss, features.astype(np.float64), y_true)
    return minimize_newton(
        objective,
        features.shape[-1],
        penalty,
        prior_mean,
        lower_bound,
        prior_mean if initial_weights is None else initial_weights,
    )


def _compute_binary_loss(
    features: np.ndarray,
    y_true: np.ndarray,
    sample_weight: np.ndarray | float,
    offsets: np.ndarray | float,
    weights: np.ndarray,
) -> LossDerivatives:
    logits = features @ weights + offsets
    probabilities = expit(logits)
    loss = np.sum(sample_weight * (np.logaddexp(0, logits) - y_true * logits))
    weighted_features = (
        features * np.sqrt(sample_weight * probabilities * (1 - probabilities))[:, None]
    )
    return (
        loss,
        (sample_weight * (probabilities - y_true)) @ features,
        weighted_features.T @ weighted_features,
    )


def _compute_multinomial_loss(
    features: np.ndarray, y_true: np.ndarray, weights: np.ndarray
) -> LossDerivatives:
    row_indices, flat_features = np.arange(len(y_true)), features.reshape(-1, len(weights))
    log_probabilities = log_softmax((flat_features @ weights).reshape(len(row_indices), -1), axis=1)
    probabilities = np.exp(log_probabilities)
    expected_features = (probabilities[:, None] @ features)[:, 0]
    weighted_features = flat_features * np.sqrt(probabilities).reshape(-1, 1)
    gradient = expected_features.sum(axis=0) - features[row_indices, y_true].sum(axis=0)
    return (
        -log_probabilities[row_indices, y_true].sum(),
        gradient,
        weighted_features.T @ weighted_features - expected_features.T @ expected_features,
    )


def minimize_newton(
    objective: Callable[[np.ndarray], LossDerivatives], feature_count: int, *prior: ArrayLike
) -> np.ndarray:
    """Minimize a convex `objective` by bounded Newton steps with backtracking.

    `prior` is the L2 penalty, the prior mean, the lower bound and the initial weights.
    """
    penalty, prior_mean, lower_bound, initial_weights = (
        np.broadcast_to(np.asarray(value, float), feature_count) for value in prior
    )

    def compute_penalized_loss(weights: np.ndarray) -> LossDerivatives:
        (loss, gradient, hessian) = objective(weights)
        penalty_gradient = penalty * (weights - prior_mean)
        return (
            loss + penalty_gradient @ (weights - prior_mean) / 2,
            gradient + penalty_gradient,
            hessian + np.diag(penalty),
        )

    weights = np.maximum(initial_weights, lower_bound)
    loss, gradient, hessian = compute_penalized_loss(weights)
    for _ in range(MAX_NEWTON_STEPS):
        step = _solve_bounded_step(gradient, hessian, lower_bound - weights)
        if -gradient @ step < LOSS_TOLERANCE:
            break
        while (trial := compute_penalized_loss(weights + step))[0] > loss + gradient @ step / 10:
            if -gradient @ (step := step / 3) < LOSS_TOLERANCE:
                return weights
        weights, (loss, gradient, hessian) = np.maximum(weights + step, lower_bound), trial
    return weights


def _solve_bounded_step(
    gradient: np.ndarray, hessian: np.ndarray, min_step: np.ndarray
) -> np.ndarray:
    """Minimize the quadratic model subject to `step >= min_step`, by an active-set method."""
    step, is_free = np.zeros(len(min_step)), (min_step < 0) | (gradient < 0)
    for _ in range(4 * len(min_step)):
        direction = np.zeros(len(min_step))
        direction[is_free] = np.linalg.solve(
            hessian[is_free][:, is_free], -(gradient + hessian @ step)[is_free]
        )
        max_step_sizes = np.divide(
            min_step - step, direction, out=np.full(len(min_step), np.inf), where=direction < 0
        )
        step = np.maximum(step + min(max_step_sizes.min(), 1) * direction, min_step)
        multipliers = np.where(is_free, 0, gradient + hessian @ step)
        if max_step_sizes.min() < 1:
            is_free[max_step_sizes.argmin()] = False
        elif multipliers.min() < 0:
            is_free[multipliers.argmin()] = True
        else:
            break
    return step
