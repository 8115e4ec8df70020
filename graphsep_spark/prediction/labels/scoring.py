"""Apply each fold's models to its test nodes."""

from collections.abc import Iterator, Mapping
from dataclasses import dataclass

import numpy as np
from scipy.special import expit

from graphsep_spark.evaluation.metrics import ConfusionCounts, select_top_classes
from graphsep_spark.prediction.labels.decision import IntervalRule
from graphsep_spark.prediction.labels.features import FeatureBatch
from graphsep_spark.prediction.labels.model import LabelModel
from graphsep_spark.prediction.labels.queries import NodeQuery
from graphsep_spark.prediction.labels.training import CHANCE, MODEL


@dataclass(frozen=True)
class FoldPredictions:
    """One model's results on some test nodes of one fold."""

    fold_index: int
    name: str
    nodes: np.ndarray
    losses: np.ndarray
    # The log odds or values, if there are at most two columns or the terms' precision needs them.
    predictions: np.ndarray | None = None
    counts: ConfusionCounts | None = None
    top_k_counts: ConfusionCounts | None = None  # if a node gets as many terms as it truly has
    # Of the main model: the class, probability and true class of each assigned label.
    assignments: tuple[np.ndarray, ...] = ()
    covered_count: int = 0  # targets inside their interval


@dataclass(frozen=True)
class FoldScorer:
    """The models of one fold, by name, and its test nodes."""

    fold_index: int
    test: NodeQuery
    models: Mapping[str, LabelModel]
    keeps_term_scores: bool

    def score_batch(self, batch: FeatureBatch, targets: np.ndarray) -> Iterator[FoldPredictions]:
        """Yield each model's results on a batch of test nodes with the dense `targets`."""
        nodes = batch.nodes.astype(np.int32)
        for name, model in self.models.items():
            predictions = model.predict(batch)
            losses = model.compute_losses(predictions, targets).astype(np.float32)
            common = self.fold_index, name, nodes, losses
            if isinstance(model.rule, IntervalRule):
                errors = targets - predictions
                covered = np.count_nonzero(
                    (errors >= model.rule.lower) & (errors <= model.rule.upper)
                )
                yield FoldPredictions(*common, predictions, covered_count=int(covered))
                continue
            y_true, top_k_counts, assignments = targets > 0, None, tuple[np.ndarray, ...]()
            y_pred = model.rule.assign_labels(predictions, batch.values[0])
            if model.task == "multilabel":
                top_k = select_top_classes(predictions, y_true.sum(axis=1)).toarray()
                top_k_counts = ConfusionCounts.from_predictions(y_true, top_k)
                is_kept = self.keeps_term_scores and name == MODEL
            else:
                is_kept = targets.shape[1] == 2 and name != CHANCE
            if name == MODEL:
                rows, classes = y_pred.nonzero()
                true_classes = np.where(y_true[rows, classes], classes, y_true.argmax(axis=1)[rows])
                probabilities = expit(predictions[rows, classes])
                assignments = classes.astype(np.int32), probabilities, true_classes.astype(np.int32)
            counts = ConfusionCounts.from_predictions(y_true, y_pred)
            kept_predictions = predictions if is_kept else None
            yield FoldPredictions(*common, kept_predictions, counts, top_k_counts, assignments)
