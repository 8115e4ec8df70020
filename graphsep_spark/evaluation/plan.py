"""The cross-validation plan: the classes to score, and the folds."""

from dataclasses import dataclass

import numpy as np
import pyarrow as pa
from scipy import sparse

from graphsep_spark.errors import InputError, TooLargeError
from graphsep_spark.evaluation.folds import (
    Fold,
    build_folds_from_split,
    build_stratified_folds,
    sample_rows,
)
from graphsep_spark.evaluation.metrics import count_class_sizes, find_largest_classes
from graphsep_spark.io.nodes.labels import Labels
from graphsep_spark.io.nodes.splits import read_split
from graphsep_spark.runtime.limits import Limits
from graphsep_spark.settings.evaluation import PredictionSettings
from graphsep_spark.settings.reading import ReadingSettings
from graphsep_spark.summary_records import Approximation, DroppedRows, SummaryEntries, SummaryRecord

MAX_SCORED_CELLS = 20_000_000  # labeled nodes times terms
MAX_CLASS_COUNT = 1000  # single-label only: the RBF SVM fits every pair of classes
MIN_SAMPLE_SIZE = 1000  # nodes, regardless of the memory limit


@dataclass(frozen=True)
class CrossValidationPlan:
    """The scored labels and their folds."""

    labels: Labels  # only the scored classes
    folds: list[Fold]
    unlabeled_nodes: np.ndarray
    summary_records: list[SummaryRecord]

    @property
    def labeled_nodes(self) -> np.ndarray:
        return np.flatnonzero(self.labels.is_labeled)

    def sample_nodes(
        self, max_train_nodes: int, width: int, limits: Limits, seed: int
    ) -> "SampledPlan":
        """Subsample folds to `max_train_nodes`, or fewer if `width` columns exceed memory."""
        max_rows = max(limits.sample_bytes // (4 * width), MIN_SAMPLE_SIZE)
        max_train_nodes, labeled_nodes = min(max_train_nodes, max_rows), self.labeled_nodes
        while True:
            max_test_nodes = (
                max_train_nodes
                if len(labeled_nodes) <= max_train_nodes
                else -(-max_train_nodes // max(len(self.folds) - 1, 1))
            )
            row_sets = [sample_rows(labeled_nodes, max_train_nodes, seed)]
            for fold in self.folds:
                row_sets += [
                    sample_rows(fold.train, max_train_nodes, seed),
                    sample_rows(fold.test, max_test_nodes, seed),
                ]
            nodes = np.unique(np.concatenate(row_sets))
            if len(nodes) <= 1.25 * max_rows:  # the folds' samples mostly overlap
                break
            max_train_nodes //= 2
        final_train_rows, *fold_rows = (np.searchsorted(nodes, row_set) for row_set in row_sets)
        folds = [Fold(*pair) for pair in zip(fold_rows[::2], fold_rows[1::2], strict=True)]
        return SampledPlan(
            nodes,
            self.labels.label_matrix[nodes],
            folds,
            final_train_rows,
            len(final_train_rows) < len(labeled_nodes),
        )


@dataclass(frozen=True)
class SampledPlan:
    """A plan restricted to `nodes`. The row indices of the other fields index `nodes`."""

    nodes: np.ndarray
    label_matrix: sparse.csr_array
    folds: list[Fold]
    final_train_rows: np.ndarray  # training rows of the final model
    is_subsampled: bool


def build_cv_plan(
    labels: Labels,
    ids: pa.Array,
    settings: PredictionSettings,
    reading_settings: ReadingSettings,
    seed: int,
    is_train_only: np.ndarray | None = None,
) -> CrossValidationPlan:
    """Return folds over the rows of `labels`. Nodes in `is_train_only` are never tested."""
    scored_labels, summary_records = _select_scored_classes(labels, settings.max_terms)
    is_train_only = scored_labels.is_labeled & (False if is_train_only is None else is_train_only)
    if settings.split is None:
        testable_labels = sparse.csr_array(
            scored_labels.label_matrix.multiply(~is_train_only[:, None])
        )
        testable_labels.eliminate_zeros()
        folds = build_stratified_folds(testable_labels, settings.folds, seed, settings.train_share)
        if is_train_only.any():
            folds = [
                Fold(np.union1d(fold.train, np.flatnonzero(is_train_only)), fold.test)
                for fold in folds
            ]
    elif settings.train_share is not None:
        raise InputError("--split and --train-share both define the training set. Pass one.")
    else:
        split = read_split(settings.split, ids, reading_settings)
        summary_records += [
            SummaryEntries("split", split.summary),
            DroppedRows(split.summary["dropped"], "split"),
        ]
        folds = build_folds_from_split(split, scored_labels.is_labeled, ~is_train_only)
    reason = "seen when the embedding was chosen, so not tested"
    summary_records.append(DroppedRows({reason: int(is_train_only.sum())}, "labelled node"))
    return CrossValidationPlan(
        scored_labels, folds, np.flatnonzero(~labels.is_labeled), summary_records
    )


def _select_scored_classes(
    labels: Labels, max_terms: int | None
) -> tuple[Labels, list[SummaryRecord]]:
    """Return the labels of the largest non-empty classes, and a note if any were omitted."""
    class_count = np.count_nonzero(count_class_sizes(labels.label_matrix))
    max_classes = MAX_CLASS_COUNT
    if class_count < 2:
        raise InputError("Scoring needs two classes or more among the embedded nodes.")
    if labels.is_multilabel:
        max_classes = max_terms or max(100, MAX_SCORED_CELLS // int(labels.is_labeled.sum()))
    elif class_count > max_classes:
        raise TooLargeError(
            f"The labels have {class_count:,} classes, and at most {max_classes:,} can be"
            " scored. Merge the rare ones, or check --label-columns."
        )
    kept_classes = find_largest_classes(labels.label_matrix, max_classes)
    descriptions = labels.descriptions and [labels.descriptions[column] for column in kept_classes]
    scored_labels = Labels(
        labels.label_matrix[:, kept_classes],
        [labels.classes[column] for column in kept_classes],
        descriptions,
    )
    return scored_labels, [
        Approximation.LARGEST_TERMS(scored=max_classes, terms=class_count)
    ] * int(class_count > max_classes)
