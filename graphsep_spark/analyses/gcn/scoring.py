"""Score trained GCNs on held-out nodes and write their predictions for all nodes."""

from dataclasses import dataclass

import numpy as np
import pyarrow as pa
from scipy.special import softmax

from graphsep_spark.analyses.gcn.network import AttributedGraph, compute_accuracy, compute_logits
from graphsep_spark.analyses.gcn.roles import ROLE_NAMES, NodeRoles
from graphsep_spark.analyses.gcn.training import TrainedGcn
from graphsep_spark.evaluation.metrics import ConfusionCounts, compute_chance_f1, select_top_classes
from graphsep_spark.io.nodes.splits import TEST, TRAIN, VALIDATION
from graphsep_spark.storage.output import Output
from graphsep_spark.summary_records import SummaryFields


@dataclass(frozen=True)
class GcnRunScores(SummaryFields):
    """The scores of one trained model."""

    seed: int
    best_epoch: int
    validation_accuracy: float
    test_accuracy: float
    test_f1: float


@dataclass(frozen=True)
class GcnScores(SummaryFields):
    """Mean scores over all trained models."""

    section = "gcn"
    test_accuracy: float
    test_f1: float
    chance_f1: float
    validation_accuracy: float
    test_accuracy_sd: float | None
    nodes: dict[str, int]
    runs: list[GcnRunScores]


def write_scores(
    output: Output,
    graph: AttributedGraph,
    models: list[TrainedGcn],
    roles: NodeRoles,
    ids: pa.Array,
) -> GcnScores:
    """Write the averaged predictions to `gcn_predictions` and return the mean scores."""
    labels, test, validation = roles.labels, roles.get_targets(TEST), roles.get_targets(VALIDATION)
    runs, probabilities = [], np.zeros(labels.label_matrix.shape)
    for model in models:
        logits = compute_logits(graph, model.weights)
        probabilities += softmax(logits, axis=1) / len(models)
        predicted = select_top_classes(logits[test.nodes], np.ones(len(test.nodes), int))
        f1 = ConfusionCounts.from_predictions(labels.label_matrix[test.nodes], predicted).f1
        accuracies = compute_accuracy(logits, validation), compute_accuracy(logits, test)
        runs.append(GcnRunScores(model.seed, model.best_epoch, *accuracies, f1))
    classes = pa.array(labels.classes)
    label_indices = pa.array(labels.label_matrix @ np.arange(len(classes)), mask=~labels.is_labeled)
    columns = {
        "node": ids,
        "role": pa.array([ROLE_NAMES.get(role) for role in roles.node_roles.tolist()], pa.string()),
        "label": classes.take(label_indices),
        "predicted": classes.take(probabilities.argmax(axis=1)),
        "probability": probabilities.max(axis=1),
    }
    output.write_table("gcn_predictions", pa.table(columns))
    score_matrix = np.array(
        [(run.test_accuracy, run.test_f1, run.validation_accuracy) for run in runs]
    )
    test_accuracy, test_f1, validation_accuracy = score_matrix.mean(axis=0)
    accuracy_sd = score_matrix[:, 0].std() if runs[1:] else None
    role_counts = {name: len(roles.get_targets(role).nodes) for role, name in ROLE_NAMES.items()}
    return GcnScores(
        test_accuracy,
        test_f1,
        _compute_chance_f1(roles),
        validation_accuracy,
        accuracy_sd,
        role_counts,
        runs,
    )


def _compute_chance_f1(roles: NodeRoles) -> float:
    """Return the higher F1 of the majority-class and the prior-proportional baselines."""
    class_count = len(roles.labels.classes)
    train_counts, test_counts = (
        np.bincount(roles.get_targets(role).classes, minlength=class_count)
        for role in (TRAIN, TEST)
    )
    return compute_chance_f1(train_counts, test_counts, int(test_counts.sum()), multilabel=False).f1
