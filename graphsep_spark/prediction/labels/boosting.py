"""Boosted trees that correct the stack's scores, and the rows that they see."""

from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np

from graphsep_spark.prediction.labels.features import (
    ATTRIBUTE,
    BASE,
    RIDGE,
    Feature,
    FeatureBatch,
)
from graphsep_spark.prediction.labels.stacking import TrainingSet
from graphsep_spark.prediction.model_choice import (
    MIN_TREE_ROWS,
    BoostingData,
    ModelChoice,
    Objective,
    choose_model,
    has_residual_pattern,
)
from graphsep_spark.prediction.trees import TreeEnsemble

MAX_TREE_OUTPUTS = 20  # classes with their own trees
MAX_NEGATIVE_PAIRS = 8000
PAIRWISE_ORBIT_COUNT = 11  # the leading tree columns, which are the node's own orbit counts


@dataclass(frozen=True)
class BoostedCorrection:
    """Trees on some stack inputs and tree columns, whose output is added to the scores.

    A row is a node, with one output per class; two classes need only the second's. If
    `is_pairwise`, a row is a node and a class, and all classes share the trees.
    """

    is_pairwise: bool
    input_indices: np.ndarray
    column_indices: np.ndarray
    ensemble: TreeEnsemble | None = None

    def build_rows(self, values: np.ndarray, tree_columns: np.ndarray) -> np.ndarray:
        """Return the trees' features from (inputs, nodes, classes) `values` and the columns."""
        values, columns = values[self.input_indices], tree_columns[:, self.column_indices]
        _, node_count, class_count = values.shape
        if self.is_pairwise:
            cells = values.reshape(len(values), node_count * class_count).T
            return np.hstack([cells, np.repeat(columns, class_count, axis=0)])
        return np.hstack([*values[:, :, int(class_count == 2) :], columns])

    def list_features(
        self, stack_inputs: Sequence[Feature], tree_inputs: Sequence[Feature], class_count: int
    ) -> list[Feature]:
        """Return the feature behind each column of `build_rows`."""
        repeats = self.count_outputs(class_count)
        features = [stack_inputs[index] for index in np.repeat(self.input_indices, repeats)]
        return features + [tree_inputs[index] for index in self.column_indices]

    def count_outputs(self, class_count: int) -> int:
        return 1 if self.is_pairwise or class_count == 2 else class_count

    def predict(self, batch: FeatureBatch | TrainingSet, tree_folds: np.ndarray) -> np.ndarray:
        """Return the (nodes, classes) corrections."""
        assert self.ensemble is not None
        rows = self.build_rows(batch.values, batch.tree_columns)
        outputs = self.ensemble.predict(rows, np.repeat(tree_folds, len(rows) // len(tree_folds)))
        return self._arrange_by_class(outputs[:, :, None], batch.values.shape[1:])[:, :, 0]

    def compute_contributions(
        self, batch: FeatureBatch, tree_folds: np.ndarray, groups: np.ndarray, group_count: int
    ) -> np.ndarray:
        """Return (nodes, classes, `group_count` + 1) terms of `predict`; the last is constant."""
        assert self.ensemble is not None
        rows = self.build_rows(batch.values, batch.tree_columns)
        folds = np.repeat(tree_folds, len(rows) // len(tree_folds))
        terms = self.ensemble.compute_contributions(rows, groups, group_count, folds)
        return self._arrange_by_class(terms, batch.values.shape[1:])

    def _arrange_by_class(self, terms: np.ndarray, shape: tuple[int, ...]) -> np.ndarray:
        if not self.is_pairwise and shape[1] == 2:
            terms = np.concatenate([np.zeros_like(terms), terms], axis=1)
        return terms.reshape(*shape, -1).astype(np.float32)


def fit_correction(
    training: TrainingSet,
    scores: np.ndarray,
    log_odds: np.ndarray,
    chance_scores: np.ndarray,
    is_used_input: np.ndarray,
    columns: dict[int, Feature],
    requested_model: str,
    seed: int,
) -> tuple[BoostedCorrection | None, ModelChoice]:
    """Boost from the linear model's `scores`, on the used inputs and the tree `columns` by index.

    Ridge scores are left out, so every split can be credited to one attribute or graphlet.
    """
    task, (node_count, class_count) = training.task, scores.shape
    has_attributes = any(feature.group.startswith(ATTRIBUTE) for feature in columns.values())
    has_class_trees = class_count <= (MAX_TREE_OUTPUTS if has_attributes else 2)
    is_pairwise = task == "multilabel" or not has_class_trees
    excluded_groups = (RIDGE,) if is_pairwise else (RIDGE, BASE)
    is_allowed = [feature.group not in excluded_groups for feature in training.inputs]
    column_indices = [
        index
        for index, feature in columns.items()
        if not is_pairwise or index < PAIRWISE_ORBIT_COUNT or not feature.needs_graph
    ]
    correction = BoostedCorrection(
        is_pairwise, np.flatnonzero(is_used_input & is_allowed), np.array(column_indices, int)
    )
    if requested_model == "linear":
        return None, ModelChoice("linear", "--model linear")
    if requested_model == "auto" and node_count < MIN_TREE_ROWS:
        return None, ModelChoice("linear", f"{node_count:,} training nodes are too few for trees")
    if not column_indices and not training.tree_columns.size:
        return None, ModelChoice("linear", "trees need a graph")
    folds = training.tree_folds
    if is_pairwise:
        mask, weights = training.sample_cells(MAX_NEGATIVE_PAIRS)
        nodes = mask.nonzero()[0]
        rows = correction.build_rows(training.values[:, mask, None], training.tree_columns[nodes])
        y_true, offsets = training.targets[mask], log_odds[mask, None]
        data = BoostingData("binary", rows, y_true, offsets, folds[nodes], weights, units=nodes)
    else:
        rows = correction.build_rows(training.values, training.tree_columns)
        objective: Objective = "multiclass"
        y_true = training.class_indices
        if task == "regression":  # centered, because LightGBM's targets are float32
            objective, y_true = "regression", (training.targets - chance_scores)[:, 0]
            scores, chance_scores = scores - chance_scores, np.zeros_like(scores)
        elif class_count == 2:
            objective, scores, chance_scores = "binary", np.diff(scores), np.diff(chance_scores)
        data = BoostingData(objective, rows, y_true, scores, folds, chance_scores=chance_scores)
    is_screened = requested_model == "auto" and not has_attributes and data.objective == "binary"
    if is_screened and not has_residual_pattern(data):
        return None, ModelChoice("linear", "no feature explains the linear model's residuals")
    ensemble, choice = choose_model(data, requested_model, seed)
    if ensemble and is_pairwise and task == "multiclass":
        # One class's gain is also learned as its competitor's loss, and a softmax adds both.
        ensemble = ensemble.scale_values(0.5)
    return replace(correction, ensemble=ensemble) if ensemble else None, choice
