"""F1, chance baselines and AUC."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
from scipy import sparse

from graphsep_spark.evaluation.folds import sample_rows
from graphsep_spark.linalg.scaling import normalize_rows
from graphsep_spark.linalg.top_k import find_top_k_indices

MAX_AUROC_NODES = 2500


def count_class_sizes(label_matrix: sparse.csr_array) -> np.ndarray:
    return np.bincount(label_matrix.indices, minlength=label_matrix.shape[1])


def find_largest_classes(label_matrix: sparse.csr_array, max_classes: int) -> np.ndarray:
    """Return the sorted column indices of the `max_classes` largest non-empty classes."""
    sizes = count_class_sizes(label_matrix)
    largest = find_top_k_indices(sizes, max_classes)
    return np.sort(largest[sizes[largest] > 0])


def select_top_classes(scores: np.ndarray, label_counts: np.ndarray) -> sparse.csr_array:
    """Return each row's `label_counts[row]` best classes. Ties go to the lower index."""
    max_count = min(int(label_counts.max(initial=1)), scores.shape[1])
    if max_count == 1:
        ranked = scores.argmax(axis=1)[:, None]
    else:
        ranked = np.argsort(-scores, axis=1, kind="stable")[:, :max_count]
    rows, ranks = np.nonzero(np.arange(max_count) < label_counts[:, None])
    return sparse.csr_array((np.ones(len(rows), bool), (rows, ranked[rows, ranks])), scores.shape)


@dataclass(frozen=True)
class ConfusionCounts:
    """Per-class counts of true labels, predictions and true positives on the test nodes."""

    node_count: int
    true_counts: np.ndarray
    predicted_counts: np.ndarray
    true_positives: np.ndarray

    @classmethod
    def from_predictions(cls, y_true: Any, y_pred: Any) -> "ConfusionCounts":
        """Count from two boolean (nodes, classes) arrays, both dense or both sparse."""
        sums = (matrix.sum(axis=0) for matrix in (y_true, y_pred, y_true * y_pred))
        return cls(y_true.shape[0], *sums)

    @classmethod
    def from_subsets(cls, subsets: Sequence["ConfusionCounts"]) -> "ConfusionCounts":
        """Return the sum of the counts of disjoint test subsets."""
        sums: Any = map(sum, zip(*(vars(subset).values() for subset in subsets), strict=True))
        return cls(*sums)

    def expand_classes(self, classes: np.ndarray, class_count: int) -> "ConfusionCounts":
        """Return these counts at the indices `classes` among `class_count` classes."""
        arrays = self.true_counts, self.predicted_counts, self.true_positives
        return ConfusionCounts(
            self.node_count, *(np.bincount(classes, counts, class_count) for counts in arrays)
        )

    def compute_permuted_counts(self) -> "ConfusionCounts":
        """Return the expected counts if the predictions were randomly permuted over nodes."""
        return replace(
            self, true_positives=self.true_counts * self.predicted_counts / self.node_count
        )

    @property
    def class_f1(self) -> np.ndarray:
        return 2 * self.true_positives / np.maximum(self.true_counts + self.predicted_counts, 1)

    @property
    def f1(self) -> float:
        """F1 weighted by class size."""
        return float(self.class_f1 @ self.true_counts / max(self.true_counts.sum(), 1))

    @property
    def micro_f1(self) -> float:
        return float(
            2 * self.true_positives.sum() / max((self.true_counts + self.predicted_counts).sum(), 1)
        )

    @property
    def macro_f1(self) -> float:
        """Mean F1 over the classes that are present or predicted."""
        return float(
            self.class_f1.sum() / max(np.count_nonzero(self.true_counts + self.predicted_counts), 1)
        )


def compute_chance_f1(
    train_counts: np.ndarray, test_counts: np.ndarray, test_node_count: int, multilabel: bool
) -> ConfusionCounts:
    """Return the expected counts of the rule with the best weighted F1 that ignores the nodes.

    The arguments are class sizes. Single-label rules predict the largest class, or sample by class
    frequency. A term's F1 grows with its prediction rate, so for `multilabel` the best rule
    predicts every term for every node.
    """
    is_largest = np.arange(len(train_counts)) == train_counts.argmax()
    frequencies = train_counts / max(train_counts.sum(), 1)
    rules = [np.ones(len(train_counts))] if multilabel else [is_largest, frequencies]
    baselines = (
        ConfusionCounts(test_node_count, test_counts, rates * test_node_count, rates * test_counts)
        for rates in rules
    )
    return max(baselines, key=lambda counts: counts.f1)


def compute_auc(
    positives: np.ndarray, negatives: np.ndarray, negative_weights: np.ndarray | None = None
) -> float:
    """Return the probability that a positive score exceeds a negative one. Ties count half."""
    positives = np.sort(positives)
    ranks = np.add(*(np.searchsorted(positives, negatives, side) for side in ("left", "right")))
    return float(1 - np.average(ranks, weights=negative_weights) / 2 / len(positives))


def compute_cosine_auroc(
    vectors: np.ndarray, label_matrix: sparse.csr_array, seed: int = 0
) -> float | None:
    """Return the AUROC of cosine similarity for intra-class against inter-class pairs.

    It is the mean over classes, weighted by size, on at most MAX_AUROC_NODES rows. Ties count
    half. Returns None if no class has both kinds of pair.
    """
    rows = sample_rows(np.arange(len(vectors)), MAX_AUROC_NODES, seed)
    unit_vectors = normalize_rows(vectors[rows])
    cosines = unit_vectors @ unit_vectors.T
    aurocs, sizes = [], []
    for is_member in sparse.csc_array(label_matrix[rows]).T.toarray().astype(bool):
        size = int(is_member.sum())
        if 1 < size < len(rows):
            class_cosines = cosines[is_member]
            intra_class = class_cosines[:, is_member][np.triu_indices(size, 1)]
            # The smaller, sorted array is searched in the larger one, which is faster.
            inter_class = class_cosines[:, ~is_member].ravel()
            aurocs.append(1 - compute_auc(inter_class, np.sort(intra_class)))
            sizes.append(size)
    return float(np.average(aurocs, weights=sizes)) if aurocs else None
