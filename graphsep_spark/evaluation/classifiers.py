"""The three classifiers, and hyperparameter tuning inside a training fold."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from typing import Protocol

import numpy as np
from scipy import sparse

from graphsep_spark.evaluation.folds import build_stratified_folds, sample_rows
from graphsep_spark.evaluation.forest import (
    bin_features,
    compute_bin_edges,
    predict_forest_probabilities,
)
from graphsep_spark.evaluation.linear_svm import (
    PrincipalAxes,
    compute_decision_values,
    fit_linear_svms,
)
from graphsep_spark.evaluation.metrics import (
    ConfusionCounts,
    count_class_sizes,
    find_largest_classes,
    select_top_classes,
)

type RowSelector = np.ndarray | slice
Scorer = Callable[[np.ndarray], Iterator[np.ndarray]]  # (rows, classes) scores per hyperparameter
# Fits one model per hyperparameter value on the selected rows. Every class has a training node.
Fitter = Callable[[RowSelector, sparse.csr_array, Sequence[float]], Scorer]

_MAX_TUNING_NODES = 20_000
_MAX_TUNING_TERMS = 64
_TUNING_TOLERANCE = 2e-3  # tuning needs less precision than the final fit
_CRITICAL_Z_SCORE = 1.645  # one-sided significance at 0.05


class Classifier(Protocol):
    """A classifier with one tuned hyperparameter."""

    def get_hyperparameter_grid(self, multilabel: bool) -> Sequence[float]:
        """Return the values to try, most regularized first. The second is the default."""

    def build_fitter(self, features: np.ndarray) -> Fitter:
        """Precompute label-independent data for centered `features`, and return a Fitter."""


@dataclass(frozen=True)
class LinearSvm:
    """One-vs-rest linear SVM with the squared hinge loss."""

    def get_hyperparameter_grid(self, multilabel: bool) -> Sequence[float]:
        """Return values of C. Multilabel terms are mostly rare and need more regularization."""
        return (0.02, 0.12, 1, 10) if multilabel else (0.2, 2, 20)

    def build_fitter(self, features: np.ndarray) -> Fitter:
        """Return a Fitter that shares one preconditioner across fits."""
        axes = PrincipalAxes.from_features(features)

        def fit(
            rows: RowSelector, label_matrix: sparse.csr_array, costs: Sequence[float]
        ) -> Scorer:
            tolerance_args = [_TUNING_TOLERANCE] * (len(costs) > 1)
            weights_by_cost = fit_linear_svms(
                features[rows], axes, label_matrix, costs, *tolerance_args
            )
            return lambda test_features: (
                compute_decision_values(weights, test_features) for weights in weights_by_cost
            )

        return fit


@dataclass(frozen=True)
class RbfSvm:
    """libsvm on a precomputed RBF kernel: one-vs-one, or one-vs-rest if multilabel."""

    def get_hyperparameter_grid(self, multilabel: bool) -> Sequence[float]:
        """Return values of C."""
        return 0.4, 2, 10

    def build_fitter(self, features: np.ndarray) -> Fitter:
        """Return a Fitter that shares one Gram matrix across fits."""
        full_gram = _compute_rbf_kernel(features, features)

        def fit(
            rows: RowSelector, label_matrix: sparse.csr_array, costs: Sequence[float]
        ) -> Scorer:
            gram = full_gram if isinstance(rows, slice) else full_gram[np.ix_(rows, rows)]

            def score_rows(test_features: np.ndarray) -> Iterator[np.ndarray]:
                test_kernel = _compute_rbf_kernel(test_features, features[rows])
                return (
                    _compute_svm_scores(gram, label_matrix, cost, test_kernel) for cost in costs
                )

            return score_rows

        return fit


@dataclass(frozen=True)
class RandomForest:
    """Random forest over quantile-binned features."""

    tree_count: int
    seed: int

    def get_hyperparameter_grid(self, multilabel: bool) -> Sequence[float]:
        """Return values of the minimum leaf size."""
        return 9, 3, 1

    def build_fitter(self, features: np.ndarray) -> Fitter:
        """Return a Fitter that shares the binned features across fits."""
        quantile_edges = compute_bin_edges(features)
        bins = bin_features(features, quantile_edges)

        def fit(
            rows: RowSelector, label_matrix: sparse.csr_array, leaf_sizes: Sequence[float]
        ) -> Scorer:
            # Tuning uses a fifth of the trees.
            tree_count = self.tree_count if len(leaf_sizes) == 1 else -(-self.tree_count // 5)

            def score_rows(test_features: np.ndarray) -> Iterator[np.ndarray]:
                binned_sets = bins[rows], bin_features(test_features, quantile_edges)
                return (
                    predict_forest_probabilities(
                        *binned_sets, label_matrix, tree_count, int(leaf_size), self.seed
                    )
                    for leaf_size in leaf_sizes
                )

            return score_rows

        return fit


def train_classifier(
    classifier: Classifier, features: np.ndarray, label_matrix: sparse.csr_array, seed: int
) -> tuple[Callable[[np.ndarray], np.ndarray], float]:
    """Tune and fit on centered features. Return a scoring function and the hyperparameter.

    A class without training nodes scores minus infinity.
    """
    multilabel = bool(np.diff(label_matrix.indptr).max() > 1)
    fitter = classifier.build_fitter(features)
    tuning_labels = (
        label_matrix[:, find_largest_classes(label_matrix, _MAX_TUNING_TERMS)]
        if multilabel
        else label_matrix
    )
    hyperparameter = _tune_hyperparameter(
        fitter, features, tuning_labels, classifier.get_hyperparameter_grid(multilabel), seed
    )
    scorer = _fit_present_classes(fitter, slice(None), label_matrix, [hyperparameter])
    return lambda test_features: next(scorer(test_features)), hyperparameter


def _tune_hyperparameter(
    fitter: Fitter,
    features: np.ndarray,
    label_matrix: sparse.csr_array,
    grid: Sequence[float],
    seed: int,
) -> float:
    """Return the value in `grid` with the best micro F1 on a held-out quarter of the nodes.

    The default is kept unless the gain is significant, since small validation sets are noisy.
    """
    if np.count_nonzero(np.diff(label_matrix.indptr)) < 8:
        return grid[1]
    inner_fold = build_stratified_folds(label_matrix, 4, seed)[0]
    train_rows, validation_rows = (
        sample_rows(rows, _MAX_TUNING_NODES, seed) for rows in (inner_fold.train, inner_fold.test)
    )
    scorer = _fit_present_classes(fitter, train_rows, label_matrix[train_rows], grid)
    y_true = label_matrix[validation_rows]
    predictions = [
        select_top_classes(class_scores, np.diff(y_true.indptr))
        for class_scores in scorer(features[validation_rows])
    ]
    f1_scores = [
        ConfusionCounts.from_predictions(y_true, y_pred).micro_f1 for y_pred in predictions
    ]
    best_index = int(np.argmax(f1_scores))
    discordant_count = y_true.multiply(
        predictions[best_index] != predictions[1]
    ).sum()  # only one model is right
    standard_error = np.sqrt(discordant_count) / y_true.nnz
    return grid[
        best_index
        if f1_scores[best_index] - f1_scores[1] > _CRITICAL_Z_SCORE * standard_error
        else 1
    ]


def _fit_present_classes(
    fitter: Fitter, rows: RowSelector, label_matrix: sparse.csr_array, grid: Sequence[float]
) -> Scorer:
    """Fit the classes that have training nodes. The Scorer gives the others minus infinity."""
    present_classes = np.flatnonzero(count_class_sizes(label_matrix))
    scorer = fitter(rows, label_matrix[:, present_classes], grid)

    def score_rows(test_features: np.ndarray) -> Iterator[np.ndarray]:
        for present_scores in scorer(test_features):
            scores = np.full((len(test_features), label_matrix.shape[1]), -np.inf, np.float32)
            scores[:, present_classes] = present_scores
            yield scores

    return score_rows


def _compute_svm_scores(
    gram: np.ndarray, label_matrix: sparse.csr_array, cost: float, test_kernel: np.ndarray
) -> np.ndarray:
    """Fit an SVC on `gram`. Return one-hot predictions, or decision values if multilabel."""
    from sklearn import config_context
    from sklearn.svm import SVC

    svm, class_count = SVC(C=cost, kernel="precomputed", random_state=0), label_matrix.shape[1]
    scores = np.zeros((len(test_kernel), class_count))
    with config_context(assume_finite=True):  # validating the kernel takes as long as a fit
        if (np.diff(label_matrix.indptr) == 1).all() and class_count > 1:
            y_pred = svm.fit(gram, label_matrix.indices).predict(test_kernel)
            scores[np.arange(len(scores)), y_pred] = 1
            return scores
        for class_index, is_positive in enumerate(label_matrix.T.toarray()):
            if is_positive.all():
                scores[:, class_index] = np.inf
            else:
                scores[:, class_index] = svm.fit(gram, is_positive).decision_function(test_kernel)
    return scores


def _compute_rbf_kernel(left: np.ndarray, right: np.ndarray) -> np.ndarray:
    """Return `exp(-|x - y|^2)`: scikit-learn's gamma="scale" at a total variance of one."""
    products, kernel = left @ right.T, np.empty((len(left), len(right)))
    left_norms, right_norms = (np.einsum("ij,ij->i", matrix, matrix) for matrix in (left, right))
    for rows in (slice(start, start + 32) for start in range(0, len(left), 32)):  # cache-sized
        exponent = 2 * products[rows] - left_norms[rows, None] - right_norms
        kernel[rows] = np.exp(np.clip(exponent, -60, 0, out=exponent), out=exponent)
    return kernel
