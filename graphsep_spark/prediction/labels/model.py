"""The label model: a stack, a calibrator, optional trees and a decision rule."""

from dataclasses import dataclass, field

import numpy as np
from scipy.special import softmax

from graphsep_spark.prediction.calibrator import MonotoneCalibrator
from graphsep_spark.prediction.labels.boosting import BoostedCorrection
from graphsep_spark.prediction.labels.decision import ClassRule, DecisionRule
from graphsep_spark.prediction.labels.features import FeatureBatch
from graphsep_spark.prediction.labels.queries import Task
from graphsep_spark.prediction.labels.stacking import Stack, TrainingSet
from graphsep_spark.prediction.trees import NO_FOLD


@dataclass(frozen=True)
class LabelModel:
    """Maps features to scores: softmax logits, log odds of terms, or predicted values."""

    task: Task
    stack: Stack
    calibrator: MonotoneCalibrator | None = None  # only for multi-label data
    correction: BoostedCorrection | None = None
    rule: DecisionRule = field(default_factory=ClassRule)

    def compute_scores(
        self, batch: FeatureBatch | TrainingSet, tree_folds: np.ndarray | None = None
    ) -> np.ndarray:
        """Return (nodes, classes) scores. Training nodes must pass their `tree_folds`."""
        scores = self.stack.predict(batch.values)
        if self.calibrator:
            scores = self.calibrator.transform(scores)
        if self.correction:
            folds = np.full(len(scores), NO_FOLD) if tree_folds is None else tree_folds
            scores += self.correction.predict(batch, folds)
        return scores

    def to_log_odds(self, scores: np.ndarray) -> np.ndarray:
        """Return each class's log odds against all others. Other scores are unchanged."""
        if self.task != "multiclass":
            return scores
        probabilities = softmax(scores.astype(np.float64), axis=1)
        complements, best = 1 - probabilities, (np.arange(len(scores)), scores.argmax(axis=1))
        logs = np.log(probabilities + 1e-300)
        probabilities[best] = 0
        complements[best] = probabilities.sum(axis=1)  # 1 - p would round to zero
        return (logs - np.log(complements + 1e-300)).astype(np.float32)

    def predict(
        self, batch: FeatureBatch | TrainingSet, tree_folds: np.ndarray | None = None
    ) -> np.ndarray:
        """Return the (nodes, classes) log odds, or the predicted values in one column."""
        return self.to_log_odds(self.compute_scores(batch, tree_folds))

    def compute_losses(self, predictions: np.ndarray, targets: np.ndarray) -> np.ndarray:
        """Return each node's log loss or squared error."""
        if self.task == "regression":
            return np.square(predictions - targets, dtype=float)[:, 0]
        if self.task == "multiclass":
            return np.logaddexp(0, -predictions[np.arange(len(targets)), targets.argmax(axis=1)])
        softplus = np.maximum(predictions, 0) + np.log(1 + np.exp(-np.abs(predictions)))
        return (softplus - targets * predictions).sum(axis=1)
