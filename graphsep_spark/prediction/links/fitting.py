"""Fitting one kind of pair's scorer: logistic regression, calibration and optional trees."""

import re
from dataclasses import replace
from functools import partial

import numpy as np
from scipy.special import expit, logit

from graphsep_spark.linalg.logistic import LossDerivatives, minimize_newton
from graphsep_spark.prediction.calibrator import MIN_SLOPE, MonotoneCalibrator
from graphsep_spark.prediction.links.candidates import FAR
from graphsep_spark.prediction.links.examples import Examples, FeatureNames
from graphsep_spark.prediction.links.model import (
    MAX_SCORE,
    PairScorer,
    assign_tree_folds,
    stack_tree_inputs,
)
from graphsep_spark.prediction.links.splits import HIDDEN_SHARE
from graphsep_spark.prediction.model_choice import BoostingData, ModelChoice, choose_model

PENALTY, INTERCEPT_PENALTY = 5.0, 0.01  # L2, on standardized features
# Every fold has the same few hard negatives, which their nodes' orbit counts would identify.
CANDIDATE_ORBIT_PENALTY = 50.0
MIN_STD = 0.1  # a feature that hardly varies in training is not amplified
KNOTS = np.r_[-60, np.arange(-24, 12, 0.25), 60]
CALIBRATION_QUANTILES = (0.1, 0.3, 0.5, 0.7, 0.9, 0.97)  # of the hidden edges' scores
LEARNING_RATE, MAX_ROUNDS = 0.2, 60
# Features that trees do not need: transforms and products of other features, and orbit counts.
LINEAR_ONLY_FEATURES = re.compile(
    r"orbit|near zero|log 100 (RA|L3) times|steps times|squared log|cubed|has degree|^any|^log dist"
    r"|^log 100 (RA|L3|RA along three steps|RA by open pairs)$|by lower degree"
)
# If the network lacks a tenth of its edges, this share of the edges that a split lacks is hidden.
HIDDEN_SHARE_OF_ABSENT = (1 - HIDDEN_SHARE) / (2 - HIDDEN_SHARE)
MAX_ABSENT_PROBABILITY = 0.97  # above it, labels that miss half of the edges say little


def fit_scorer(
    examples: Examples, names: FeatureNames, is_temporal: bool, requested_model: str, seed: int
) -> tuple[PairScorer, ModelChoice]:
    """Fit a scorer to the `examples` of one kind. Also returns the choice of linear or trees.

    Each fit adds the log ratio of an example's sampling rates to its score, so that the scores are
    log odds in the population. Each calibration uses out-of-fold scores.
    """
    y_true, offsets = examples.y_true, np.log(examples.rates[1] / examples.rates[0])
    tree_folds = assign_tree_folds(examples.pairs)
    # The latest edges differ from older ones, so with times the folds are the windows.
    folds = examples.folds if is_temporal and np.any(examples.folds) else tree_folds % 2
    ceiling = 1 if is_temporal else HIDDEN_SHARE_OF_ABSENT
    scorer, scores = _fit_linear(examples, names, offsets, folds, ceiling)
    curve = _fit_curve(scores, y_true, offsets)
    scores = np.interp(scores, KNOTS, curve)

    indices = np.flatnonzero([not LINEAR_ONLY_FEATURES.search(name) for _, name in names])
    inputs = stack_tree_inputs(examples.features, indices, scores)
    data = BoostingData("binary", inputs, y_true, (scores + offsets)[:, None], tree_folds)
    data = replace(
        data,
        sample_weight=examples.loss_weights,
        learning_rate=LEARNING_RATE,
        max_rounds=MAX_ROUNDS,
    )
    trees, choice = choose_model(data, requested_model if y_true.any() else "linear", seed)
    output_curve = KNOTS
    if trees:
        output_curve = _fit_curve(scores + trees.predict(inputs, tree_folds)[:, 0], y_true, offsets)
    if not is_temporal:
        output_curve = convert_to_missing_odds(output_curve)
    scorer = replace(scorer, curve=curve, output_curve=output_curve)
    return replace(scorer, tree_features=indices, trees=trees), choice


def _fit_linear(
    examples: Examples, names: FeatureNames, offsets: np.ndarray, folds: np.ndarray, ceiling: float
) -> tuple[PairScorer, np.ndarray]:
    """Return the mean of one logistic regression per held-out fold, and the out-of-fold scores."""
    features, y_true = examples.features, examples.y_true
    coefficients, scores = np.zeros(len(names) + 1), np.empty(len(y_true))
    means, stds = np.zeros(len(names)), np.ones(len(names))
    if y_true.all():  # also if there is no example
        coefficients[0] = scores[:] = 0 if len(y_true) else -MAX_SCORE
    else:
        means = features @ (population := examples.weights * ~y_true) / population.sum()
        stds = np.maximum(features.std(axis=1), MIN_STD)
        rows = np.ones((len(y_true), len(coefficients)), np.float32)
        rows[:, 1:] = (features.T - means.astype(np.float32)) / stds
        orbit_penalty = PENALTY if examples.kinds[0] == FAR else CANDIDATE_ORBIT_PENALTY
        penalty = [orbit_penalty if group == "orbits" else PENALTY for group, _ in names]
        prior = np.zeros(len(coefficients))
        prior[0] = np.log(max(examples.weights[y_true].sum(), 0.5) / population.sum())
        for fold in (fold_ids := np.unique(folds)):
            is_train = folds != fold
            loss = partial(
                _compute_loss,
                rows[is_train],
                y_true[is_train],
                examples.loss_weights[is_train],
                offsets[is_train],
                ceiling,
            )
            penalties = [INTERCEPT_PENALTY, *penalty]
            weights = minimize_newton(loss, len(prior), penalties, prior, -np.inf, prior)
            scores[~is_train] = rows[~is_train] @ weights
            coefficients += weights / len(fold_ids)
    no_indices = np.empty(0, np.int64)
    intercept, weights = coefficients[0], coefficients[1:] / stds
    return PairScorer(intercept, weights, means, KNOTS, KNOTS, KNOTS, no_indices, None), scores


def _compute_loss(
    rows: np.ndarray,
    y_true: np.ndarray,
    loss_weights: np.ndarray,
    offsets: np.ndarray,
    ceiling: float,
    weights: np.ndarray,
) -> LossDerivatives:
    """Return the log loss of the probability `ceiling * expit(rows @ weights)`, and derivatives.

    The network's own missing edges are among the negatives, so even a certain edge is not always a
    hidden one. Without the ceiling, the fit would learn to rank exactly those pairs low.
    """
    sums = (rows @ weights.astype(np.float32)).astype(float)
    excess = sums + (np.log(1 - ceiling) if ceiling < 1 else -np.inf)
    log_odds, slopes = sums + np.log(ceiling) - np.logaddexp(0, excess) + offsets, expit(-excess)
    probabilities = expit(log_odds)
    scales = np.sqrt(loss_weights * probabilities * (1 - probabilities)) * slopes
    scaled_rows = rows * scales.astype(np.float32)[:, None]
    gradient = (loss_weights * (probabilities - y_true) * slopes).astype(np.float32) @ rows
    loss = loss_weights @ (np.logaddexp(0, log_odds) - y_true * log_odds)
    return loss, gradient, scaled_rows.T @ scaled_rows


def _fit_curve(scores: np.ndarray, y_true: np.ndarray, offsets: np.ndarray) -> np.ndarray:
    """Return the calibrated log odds at KNOTS. They level off above the best hidden edge."""
    if not y_true.any():
        return KNOTS
    center, top = np.median(scores[y_true]), scores[y_true].max()
    knots = tuple(np.quantile(scores[y_true] - center, CALIBRATION_QUANTILES).tolist())
    calibrator = MonotoneCalibrator.fit(
        scores - center, y_true, knots=knots, offsets=offsets + center
    )
    log_odds = center + calibrator.transform(np.minimum(KNOTS, top) - center)
    return log_odds + MIN_SLOPE * np.maximum(KNOTS - top, 0)


def convert_to_missing_odds(hidden_log_odds: np.ndarray) -> np.ndarray:
    """Convert log odds of being hidden in a split to log odds of being missing from the network.

    A split also lacks the edges that the network lacks, and labels them non-edges (Elkan and Noto
    2008). The network lacks fewer edges than the split, which lowers the odds again.
    """
    ceiling = logit(HIDDEN_SHARE_OF_ABSENT * MAX_ABSENT_PROBABILITY)
    absent_probabilities = expit(np.minimum(hidden_log_odds, ceiling)) / HIDDEN_SHARE_OF_ABSENT
    excess = np.maximum(hidden_log_odds - ceiling, 0)
    return logit(absent_probabilities) + excess + np.log(HIDDEN_SHARE_OF_ABSENT)
