"""Train and test one classifier or chance baseline on one fold."""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np
from scipy import sparse

from graphsep_spark.evaluation.classifiers import Classifier, train_classifier
from graphsep_spark.evaluation.features import (
    FeatureScaler,
    FeatureWeights,
    ViewArrays,
)
from graphsep_spark.evaluation.folds import Fold
from graphsep_spark.evaluation.metrics import (
    ConfusionCounts,
    compute_chance_f1,
    count_class_sizes,
    find_largest_classes,
    select_top_classes,
)
from graphsep_spark.linalg.blocks import split_range

SCORES_PER_CHUNK = 2**22
TARGET_RANDOM_SCORES, MAX_RANDOM_REPEATS = 2**20, 64  # small folds are repeated


@dataclass(frozen=True)
class Trial:
    """A fold and its features, over the `term_count` largest training classes, or all."""

    fold: Fold
    view_weights: FeatureWeights
    term_count: int | None = None
    subset_count: int = 1  # subsets of the test nodes that are scored separately
    seed: int = 0

    @property
    def test_subsets(self) -> list[np.ndarray]:
        starts = range(min(self.subset_count, len(self.fold.test)))
        return [self.fold.test[start :: self.subset_count] for start in starts]

    def select_classes(self, label_matrix: sparse.csr_array) -> np.ndarray:
        """Return the column indices of the classes that this trial scores."""
        if self.term_count is None:
            return np.arange(label_matrix.shape[1])
        return find_largest_classes(label_matrix[self.fold.train], self.term_count)


@dataclass(frozen=True)
class TrialResult:
    """Confusion counts of each test subset, and the tuned hyperparameter."""

    subset_counts: list[ConfusionCounts]  # each node is predicted its true number of classes
    hyperparameter: float = 0

    @property
    def total_counts(self) -> ConfusionCounts:
        return ConfusionCounts.from_subsets(self.subset_counts)


def run_classifier_trial(
    task: tuple[Classifier, Trial], views: ViewArrays, label_matrix: sparse.csr_array
) -> TrialResult:
    """Tune and fit the classifier on the training nodes, and score the test nodes."""
    classifier, trial = task
    train_rows, classes = trial.fold.train, trial.select_classes(label_matrix)
    scaler = FeatureScaler.fit(views, trial.view_weights, train_rows)
    train_labels = label_matrix[train_rows][:, classes]
    scorer, hyperparameter = train_classifier(
        classifier, scaler.transform(train_rows), train_labels, trial.seed
    )
    return TrialResult(
        _score_test_subsets(lambda rows: scorer(scaler.transform(rows)), trial, label_matrix),
        hyperparameter,
    )


def run_chance_trial(task: tuple[bool, Trial], label_matrix: sparse.csr_array) -> TrialResult:
    """Predict the largest classes, or sample classes by their training frequencies."""
    is_stratified, trial = task
    sizes = count_class_sizes(label_matrix[trial.fold.train])[trial.select_classes(label_matrix)]
    log_sizes, rng = np.log(np.maximum(sizes, 1e-30)), np.random.default_rng(trial.seed)

    def score_rows(rows: np.ndarray) -> np.ndarray:
        shape = len(rows), len(log_sizes)
        # The Gumbel top-k trick samples without replacement.
        return (
            log_sizes + rng.gumbel(size=shape)
            if is_stratified
            else np.broadcast_to(log_sizes, shape)
        )

    repeat_count = np.clip(
        TARGET_RANDOM_SCORES // (len(trial.fold.test) * len(log_sizes)), 1, MAX_RANDOM_REPEATS
    )
    return TrialResult(
        _score_test_subsets(score_rows, trial, label_matrix, repeat_count if is_stratified else 1)
    )


def run_all_terms_trial(trial: Trial, label_matrix: sparse.csr_array) -> TrialResult | None:
    """Predict every term for every node. Return None for single-label data."""
    if np.diff(label_matrix.indptr).max() <= 1:
        return None
    classes, subset_counts = trial.select_classes(label_matrix), []
    for rows in trial.test_subsets:
        sizes = count_class_sizes(label_matrix[rows])[classes]
        counts = compute_chance_f1(sizes, sizes, len(rows), multilabel=True)
        subset_counts.append(counts.expand_classes(classes, label_matrix.shape[1]))
    return TrialResult(subset_counts)


def _score_test_subsets(
    scorer: Callable[[np.ndarray], np.ndarray],
    trial: Trial,
    label_matrix: sparse.csr_array,
    repeat_count: int = 1,
) -> list[ConfusionCounts]:
    """Return the confusion counts of `scorer` on each subset of the test nodes."""
    classes, subset_counts = trial.select_classes(label_matrix), []
    chunk_size = min(2**16, max(2500, SCORES_PER_CHUNK // len(classes)))
    for rows in trial.test_subsets:
        chunk_counts = []
        repeated_rows = np.tile(rows, repeat_count)
        for chunk in map(repeated_rows.__getitem__, split_range(len(repeated_rows), chunk_size)):
            y_true = label_matrix[chunk][:, classes]
            y_pred = select_top_classes(scorer(chunk), np.diff(y_true.indptr))
            counts = ConfusionCounts.from_predictions(y_true, y_pred)
            chunk_counts.append(counts.expand_classes(classes, label_matrix.shape[1]))
        subset_counts.append(ConfusionCounts.from_subsets(chunk_counts))
    return subset_counts
