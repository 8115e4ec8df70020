"""Choose between a linear model and boosted trees by cross-validation in the training set.

The trees are boosted from the linear model's scores, so they learn only what it misses. Sharp
rules are easier to learn from a constant, so that start is tried too if the first gains.
"""

from dataclasses import dataclass, replace
from typing import Any, Literal

import numpy as np
from scipy.special import expit, log_softmax, ndtr

from graphsep_spark.prediction.trees import TreeEnsemble
from graphsep_spark.summary_records import SummaryFields

type Objective = Literal["binary", "multiclass", "regression"]

TREE_FOLD_COUNT = 4
MIN_TREE_ROWS = 250  # fewer rows cannot show a significant gain
SIGNIFICANCE_LEVEL = 0.05
MIN_LOSS_REDUCTION = 0.005  # a smaller gain can be significant, but is not worth the trees' cost
EARLY_STOPPING_ROUNDS = 8
SCREENING_QUANTILES, MIN_SCREENING_GAIN = np.arange(1, 8) / 8, 8.0  # nats
LIGHTGBM_PARAMETERS = {
    "num_leaves": 15,
    "max_bin": 63,
    "feature_fraction": 0.5,
    "lambda_l2": 10.0,
    "use_missing": False,
    "deterministic": True,
    "force_col_wise": True,
    "num_threads": 1,
    "verbose": -1,
}


@dataclass(frozen=True)
class ModelChoice(SummaryFields):
    """Which model was chosen, and why. The statistics are None if no trees were fitted."""

    model: Literal["linear", "trees"]
    reason: str
    loss_reduction: float | None = None  # relative, on held-out training rows
    p_value: float | None = None  # one-sided, paired over those rows
    replaces_linear: bool = False  # whether the trees were boosted from the chance scores


@dataclass(frozen=True)
class BoostingData:
    """Training rows for the trees. `features` are finite; `linear_scores` is (rows, outputs)."""

    objective: Objective
    features: np.ndarray
    y_true: np.ndarray  # 0 or 1, a class index, or a number
    linear_scores: np.ndarray  # log odds, logits, or predicted numbers
    fold_indices: np.ndarray  # in range(TREE_FOLD_COUNT)
    sample_weight: np.ndarray | None = None
    learning_rate: float = 0.1
    max_rounds: int = 500
    units: np.ndarray | None = None  # rows of one unit are one observation in the test
    chance_scores: np.ndarray | None = None  # if given, the trees may start from these instead
    has_random_thresholds: bool = False

    def compute_losses(self, rows: np.ndarray, corrections: np.ndarray | float) -> np.ndarray:
        """Return the weighted log loss or squared error of `rows`, with `corrections` added."""
        scores, y_true = self.linear_scores[rows] + corrections, self.y_true[rows]
        if self.objective == "multiclass":
            losses = -log_softmax(scores, axis=1)[np.arange(len(rows)), y_true]
        elif self.objective == "binary":
            losses = np.logaddexp(0, scores[:, 0]) - y_true * scores[:, 0]
        else:
            losses = (scores[:, 0] - y_true) ** 2
        return losses if self.sample_weight is None else losses * self.sample_weight[rows]


def choose_model(
    data: BoostingData, requested_model: str = "auto", seed: int = 0
) -> tuple[TreeEnsemble | None, ModelChoice]:
    """Return the trees to add to the linear scores, or None, and the record of the choice.

    `requested_model` is `--model`. With "auto", the trees are kept if they reduce the held-out
    loss significantly and by MIN_LOSS_REDUCTION. The test stops as soon as the folds so far fall
    short of that reduction.
    """
    row_count = len(data.y_true)
    if requested_model == "linear":
        return None, ModelChoice("linear", "--model linear")
    is_auto = requested_model == "auto"
    if (is_auto and row_count < MIN_TREE_ROWS) or len({*data.fold_indices}) < TREE_FOLD_COUNT:
        return None, ModelChoice("linear", f"{row_count:,} training rows are too few for trees")
    boosted, dataset, boosters, rounds = data, _build_dataset(data, seed), [], []
    for fold in range(TREE_FOLD_COUNT):
        boosters.append(_fit_booster(data, dataset, fold))
        rounds.append(boosters[-1].best_iteration)
        if fold == TREE_FOLD_COUNT - 1:  # a fold's own best round would flatter its loss
            rounds = [int(np.median(np.delete(rounds, index))) for index in range(len(rounds))]
        reduction, z_score = _measure_gain(data, boosted, boosters, rounds)
        if is_auto and reduction < MIN_LOSS_REDUCTION:
            break
        for variant in _list_variants(data) if fold == 0 else ():
            booster = _fit_booster(data, variant_dataset := _build_dataset(variant, seed), fold)
            variant_reduction = _measure_gain(data, variant, [booster], [booster.best_iteration])[0]
            if variant_reduction > reduction:
                boosted, dataset, reduction = variant, variant_dataset, variant_reduction
                boosters, rounds = [booster], [booster.best_iteration]
    p_value = float(ndtr(-z_score))
    outcome = f"changed the held-out loss by {-reduction:+.1%}, p = {p_value:.2g}"
    if is_auto and (p_value >= SIGNIFICANCE_LEVEL or reduction < MIN_LOSS_REDUCTION):
        reason = f"trees were not significantly better: they {outcome}"
        return None, ModelChoice("linear", reason, reduction, p_value)
    reason = f"{'trees were significantly better' if is_auto else '--model trees'}: they {outcome}"
    trees = TreeEnsemble.from_boosters(boosters, data.linear_scores.shape[1])
    return trees, ModelChoice(
        "trees", reason, reduction, p_value, boosted.linear_scores is not data.linear_scores
    )


def has_residual_pattern(data: BoostingData) -> bool:
    """Return whether the quantile bins of some feature explain a binary model's residuals.

    This score test costs far less than importing LightGBM, but it misses a pure interaction.
    """
    probabilities = expit(data.linear_scores[:, 0], dtype=float)
    weights = 1 if data.sample_weight is None else data.sample_weight
    gradients = weights * (data.y_true - probabilities)
    terms = gradients, gradients**2, weights * probabilities * (1 - probabilities)
    loss = data.compute_losses(np.arange(len(gradients)), 0.0).sum()
    knots = np.quantile(data.features[:: -(-len(gradients) // 2000)], SCREENING_QUANTILES, axis=0)
    for column, column_knots in zip(data.features.T, knots.T, strict=True):
        bins = np.searchsorted(column_knots, column)
        sums, squares, hessians = (np.bincount(bins, term) for term in terms)
        gain = ((sums**2 - squares) / (2 * hessians + 1)).sum()  # its mean is 0 on noise
        if gain > max(MIN_SCREENING_GAIN, MIN_LOSS_REDUCTION / 2 * loss):
            return True
    return False


def _list_variants(data: BoostingData) -> list[BoostingData]:
    """Return the alternatives that compete on the first fold: for smooth and for sharp effects."""
    if data.chance_scores is None:
        return []
    return [
        replace(data, has_random_thresholds=True),
        replace(data, linear_scores=data.chance_scores),
    ]


def _measure_gain(
    data: BoostingData, boosted: BoostingData, boosters: list[Any], rounds: list[int]
) -> tuple[float, float]:
    """Return the relative reduction of `data`'s loss on the boosters' folds, and its z-score."""
    rows = np.flatnonzero(data.fold_indices < len(boosters))
    corrections = np.zeros(data.linear_scores[rows].shape)
    for fold, (booster, round_count) in enumerate(zip(boosters, rounds, strict=True)):
        mask = data.fold_indices[rows] == fold
        corrections[mask] = booster.predict(
            data.features[rows[mask]], num_iteration=round_count, raw_score=True, num_threads=1
        ).reshape(mask.sum(), -1)
    linear_losses = data.compute_losses(rows, 0.0)
    gains = linear_losses - boosted.compute_losses(rows, corrections)
    if data.units is not None:
        gains = np.bincount(np.unique(data.units[rows], return_inverse=True)[1], gains)
    z_score = gains.mean() / max(gains.std() / np.sqrt(len(gains)), 1e-12)
    return float(gains.sum() / max(linear_losses.sum(), 1e-12)), float(z_score)


def _build_dataset(data: BoostingData, seed: int) -> Any:
    """Return a LightGBM dataset that carries the training parameters."""
    import lightgbm

    parameters = LIGHTGBM_PARAMETERS | {
        "objective": data.objective,
        "num_class": data.linear_scores.shape[1],
        "learning_rate": data.learning_rate,
        "extra_trees": data.has_random_thresholds,
        "seed": seed % 2**31,
    }
    return lightgbm.Dataset(
        np.ascontiguousarray(data.features, np.float32),
        data.y_true,
        weight=data.sample_weight,
        init_score=data.linear_scores.ravel(order="F").astype(np.float64),
        params=parameters | {"feature_pre_filter": False},
    ).construct()


def _fit_booster(data: BoostingData, dataset: Any, fold: int) -> Any:
    """Boost on the other folds until the loss on `fold` stops falling."""
    import lightgbm

    return lightgbm.train(
        dataset.params,
        dataset.subset(np.flatnonzero(data.fold_indices != fold)),
        data.max_rounds,
        valid_sets=[dataset.subset(np.flatnonzero(data.fold_indices == fold))],
        callbacks=[lightgbm.early_stopping(EARLY_STOPPING_ROUNDS, verbose=False)],
        keep_training_booster=True,  # with the rounds after the best one
    )
