"""The stack: a linear model over the base models' scores, with weights that all classes share."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property

import numpy as np
from scipy.special import log_softmax

from graphsep_spark.linalg.least_squares import solve_ridge
from graphsep_spark.linalg.logistic import (
    LossDerivatives,
    fit_logistic,
    fit_softmax,
    minimize_newton,
)
from graphsep_spark.prediction.labels.features import BASE, Feature
from graphsep_spark.prediction.labels.queries import Task

VOTE_PENALTY = 3.0  # the votes are strongly correlated; other inputs have a penalty of 1
SINGLE_INPUT_PENALTY, MAX_SINGLE_INPUT_ROWS = 0.1, 1500
SHRINKAGE_FACTOR = 100  # multiplies the penalties if the stack's AIC is no better than one input's
MIN_GAIN_PER_PARAMETER = 0.5  # nats: the expected gain of a parameter that fits only noise
MAX_MIXED_CLASSES, MIXING_PENALTY = 10, 3.0
MAX_NEGATIVE_CELLS = 40_000  # that a multi-label fit samples


@dataclass(frozen=True)
class TrainingSet:
    """Training nodes, each with the features computed while its inner fold was hidden."""

    task: Task
    inputs: Sequence[Feature]
    values: np.ndarray  # by input, node and class
    targets: np.ndarray  # by node and class
    inner_folds: np.ndarray  # of each node
    tree_columns: np.ndarray
    tree_folds: np.ndarray

    @cached_property
    def class_indices(self) -> np.ndarray:
        return self.targets.argmax(axis=1)

    @cached_property
    def single_input_fits(self) -> dict[int, tuple[float, float]]:
        """The softmax log-likelihood and the weight of each standalone input alone."""
        step = -(-len(self.targets) // MAX_SINGLE_INPUT_ROWS)
        y_true, fits = self.class_indices[::step], {}
        for index, feature in enumerate(self.inputs):
            if feature.is_standalone:
                values = self.values[index, ::step, :, None]
                weights = fit_softmax(values, y_true, SINGLE_INPUT_PENALTY, lower_bound=0.01)
                fits[index] = _compute_log_likelihood(values @ weights, y_true), weights[0]
        return fits

    def sample_cells(self, max_negatives: int) -> tuple[np.ndarray, np.ndarray]:
        """Return a mask of all positive cells and some negative ones, and the cells' weights."""
        is_positive = self.targets > 0
        rate = min(1.0, max_negatives / max(int((~is_positive).sum()), 1))
        mask = is_positive | (np.random.default_rng(0).random(is_positive.shape) < rate)
        return mask, np.where(is_positive[mask], 1, 1 / rate)


@dataclass(frozen=True)
class Stack:
    """Scores `weights . x + (mixing_weights . x) @ mixing + intercepts`.

    The mixing lets one class's score count for another. It undoes the masking by which least
    squares suppresses a class that lies between two others.
    """

    weights: np.ndarray
    mixing_weights: np.ndarray | None = None
    mixing: np.ndarray | None = None
    intercepts: np.ndarray | float = 0.0

    def combine_inputs(self, values: np.ndarray, indices: np.ndarray | slice) -> np.ndarray:
        """Return the linear part of the scores from the `values` of the inputs at `indices`."""
        scores = np.tensordot(self.weights[indices].astype(np.float32), values, 1)
        if self.mixing is not None and self.mixing_weights is not None:
            mixed = np.tensordot(self.mixing_weights[indices].astype(np.float32), values, 1)
            scores += mixed @ self.mixing.astype(np.float32)
        return scores

    def predict(self, values: np.ndarray) -> np.ndarray:
        return self.combine_inputs(values, slice(None)) + np.asarray(self.intercepts, np.float32)


def fit_stack(training: TrainingSet, is_used: np.ndarray) -> Stack:
    """Fit the weights of the inputs in the mask `is_used`; the others get weight zero."""
    penalties = np.array([VOTE_PENALTY if feature.is_vote else 1 for feature in training.inputs])
    if training.task == "multiclass":
        return _fit_softmax_stack(training, is_used, penalties[is_used])
    weights = np.zeros(len(is_used))
    if training.task == "multilabel":
        mask, cell_weights = training.sample_cells(MAX_NEGATIVE_CELLS)
        cells = training.values[:, mask][is_used].T
        weights[is_used] = fit_logistic(
            cells, training.targets[mask], cell_weights, penalties[is_used]
        )
    else:
        regressors, ridge_penalties = build_regression_problem(training, is_used)
        products = regressors.T @ training.targets[:, 0]
        weights[is_used] = solve_ridge(regressors.T @ regressors, products, ridge_penalties)
    return Stack(weights)


def build_regression_problem(
    training: TrainingSet, is_used: np.ndarray
) -> tuple[np.ndarray, np.ndarray]:
    """Return the regressors, and ridge penalties that do not depend on the target's unit."""
    is_constant = np.array([feature.group == BASE for feature in training.inputs])[is_used]
    variance = max(float(training.targets.var(dtype=float)), 1e-30)
    return training.values[is_used, :, 0].T.astype(float), np.where(is_constant, 1e-9, variance)


def _fit_softmax_stack(training: TrainingSet, is_used: np.ndarray, penalties: np.ndarray) -> Stack:
    """Fit non-negative weights around the best single base model.

    Negative weights, mixing and a weak penalty are each used only if they gain enough likelihood.
    """
    y_true, class_count = training.class_indices, training.targets.shape[1]
    values = np.ascontiguousarray(training.values[is_used].transpose(1, 2, 0), float)
    prior_mean, all_weights = np.zeros((2, len(is_used)))
    if fits := {index: fit for index, fit in training.single_input_fits.items() if is_used[index]}:
        best = max(fits, key=fits.__getitem__)
        prior_mean[best] = fits[best][1]
    prior_mean = prior_mean[is_used]

    def measure_gain(weights: np.ndarray, baseline: np.ndarray) -> float:
        likelihood = _compute_log_likelihood(values @ weights, y_true)
        return likelihood - _compute_log_likelihood(values @ baseline, y_true)

    is_base = np.array([feature.group == BASE for feature in training.inputs])[is_used]
    lower_bound = np.where(is_base, -np.inf, 0)
    weights = fit_softmax(values, y_true, penalties, prior_mean, lower_bound)
    signed = fit_softmax(values, y_true, penalties, prior_mean, initial_weights=weights)
    if measure_gain(signed, weights) > MIN_GAIN_PER_PARAMETER * np.count_nonzero(weights == 0):
        weights, lower_bound = signed, np.full(len(signed), -np.inf)
    gain = 0.0
    if class_count <= MAX_MIXED_CLASSES:
        mixing, intercepts, gain = _fit_mixing(values @ weights, y_true)
    if gain <= MIN_GAIN_PER_PARAMETER * class_count * (class_count - 1):
        if fits and measure_gain(weights, prior_mean) < len(weights):
            shrunk_penalties = SHRINKAGE_FACTOR * penalties
            weights = fit_softmax(values, y_true, shrunk_penalties, prior_mean, lower_bound)
        all_weights[is_used] = weights
        return Stack(all_weights)
    # One round of alternation: refit the weights, with the intercepts as one more input.
    offsets = np.broadcast_to(intercepts[:, None], (*values.shape[:2], 1))
    mixed = np.concatenate([values + mixing.T @ values, offsets], axis=2)
    prior = np.r_[penalties, 1], np.r_[prior_mean, 1], np.r_[lower_bound, 0], np.r_[weights, 1]
    all_weights[is_used] = weights = fit_softmax(mixed, y_true, *prior)[:-1]
    return Stack(all_weights, all_weights, *_fit_mixing(values @ weights, y_true)[:2])


def _fit_mixing(scores: np.ndarray, y_true: np.ndarray) -> tuple[np.ndarray, np.ndarray, float]:
    """Return the mixing and the intercepts of matrix scaling, and their penalized gain in nats."""
    row_count, class_count = scores.shape
    centering = np.eye(class_count) - 1 / class_count
    mean = (scores @ centering).mean(axis=0)
    deviation = max((scores @ centering - mean).std(), 1e-3)
    regressors = np.c_[(scores @ centering - mean) / deviation, np.ones(row_count)]
    indicators, width = np.eye(class_count)[y_true], class_count + 1

    def compute_loss(flat_weights: np.ndarray) -> LossDerivatives:
        logs = log_softmax(scores + regressors @ flat_weights.reshape(class_count, -1).T, axis=1)
        weighted = (np.exp(logs)[:, :, None] * regressors[:, None]).reshape(row_count, -1)
        hessian, diagonal_blocks = -(weighted.T @ weighted), weighted.T @ regressors
        for start in range(0, len(hessian), width):
            block = slice(start, start + width)
            hessian[block, block] += diagonal_blocks[block]
        gradient = diagonal_blocks[:, -1] - (indicators.T @ regressors).ravel()
        return -np.vdot(logs, indicators), gradient, hessian

    flat_weights = minimize_newton(compute_loss, class_count * width, MIXING_PENALTY, 0, -np.inf, 0)
    weights = flat_weights.reshape(class_count, width).T
    gain = _compute_log_likelihood(scores + regressors @ weights, y_true)
    gain -= _compute_log_likelihood(scores, y_true) + MIXING_PENALTY * (weights**2).sum() / 2
    mixing = weights[:-1] / deviation
    return centering @ mixing, weights[-1] - mean @ mixing, gain


def _compute_log_likelihood(logits: np.ndarray, y_true: np.ndarray) -> float:
    return float(log_softmax(logits, axis=1)[np.arange(len(y_true)), y_true].sum())
