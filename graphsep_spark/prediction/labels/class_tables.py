"""The tables with rows for each class: its scores, its confusions, and its markers."""

from collections.abc import Sequence

import numpy as np
import pyarrow as pa

from graphsep_spark.evaluation.metrics import ConfusionCounts, count_class_sizes
from graphsep_spark.linalg.top_k import find_top_k_indices
from graphsep_spark.prediction.labels.node_tables import NodeWriter, WriteResult
from graphsep_spark.prediction.labels.training import MODEL
from graphsep_spark.prediction.labels.validation import Validation

MARKER_COUNT = 3  # graphlets, and orbits, of a class


def build_class_table(
    writer: NodeWriter, validation: Validation, blocks: Sequence[WriteResult]
) -> pa.Table:
    """Return the table `classes`, largest first, with the scores of all folds together."""
    features, results = writer.features, validation.results
    counts = ConfusionCounts.from_subsets(
        [r.counts for r in results if r.counts and r.name == MODEL]
    )
    hits, predicted, actual = counts.true_positives, counts.predicted_counts, counts.true_counts
    sizes = count_class_sizes(validation.targets)
    columns = {
        "label": writer.classes,
        "name": writer.class_names,
        "nodes": sizes,
        "precision": pa.array(hits / np.maximum(predicted, 1), mask=predicted == 0),
        "recall": pa.array(hits / np.maximum(actual, 1), mask=actual == 0),
        "f1": pa.array(counts.class_f1, mask=actual == 0),
    }
    if validation.task == "multilabel":
        columns["average_precision"] = pa.array(validation.term_precisions, from_pandas=True)
    if features.vote_matrices:
        by_block = zip(*(block.class_sums for block in blocks), strict=True)
        shares, orbit_counts, squares = (np.sum(sums, axis=0, dtype=float) for sums in by_block)
        train_sizes = count_class_sizes(validation.targets[writer.labeled_nodes]).clip(1)[:, None]
        matrices = features.vote_matrices
        graphlets = sorted({matrix.graphlet for matrix in matrices})
        masks = [[(m.graphlet, m.direction) == (g, "any") for m in matrices] for g in graphlets]
        best_shares = np.column_stack([shares[:, mask].max(axis=1) for mask in masks])
        columns["graphlets"] = _list_markers(
            best_shares / train_sizes, graphlets, "graphlet", "share"
        )
        deviations = np.maximum(np.sqrt(squares / len(writer.labeled_nodes)), 1e-12)
        orbits = features.basis.orbits[features.basis.orbits >= 0].tolist()
        z_scores = orbit_counts / train_sizes / deviations
        columns["orbits"] = _list_markers(z_scores, orbits, "orbit", "z_score")
    return pa.table(columns).take(np.argsort(-sizes, kind="stable"))


def _list_markers(values: np.ndarray, numbers: Sequence[int], kind: str, measure: str) -> pa.Array:
    """Return for each row the `numbers` and values of its largest entries by magnitude."""
    top_columns = find_top_k_indices(np.abs(values), MARKER_COUNT)
    return pa.array(
        [
            [{kind: numbers[column], measure: float(row[column])} for column in columns]
            for row, columns in zip(values, top_columns, strict=True)
        ]
    )


def build_confusion_table(classes: pa.Array, validation: Validation) -> pa.Table:
    """Return the test nodes of each `label` by `predicted` class; no rows for multi-label data."""
    predicted_classes, _, true_classes = validation.assignments
    cells = true_classes * len(classes) + predicted_classes
    pairs, counts = np.unique(
        cells[: len(cells) * (validation.task != "multilabel")], return_counts=True
    )
    labels, predicted = map(classes.take, np.divmod(pairs, len(classes)))
    return pa.table({"label": labels, "predicted": predicted, "nodes": counts})
