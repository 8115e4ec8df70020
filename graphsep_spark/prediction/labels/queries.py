"""Cross-fitting queries: target nodes, and the training labels visible to each.

Every label-dependent feature is computed for a query, and no query sees the labels of its own
nodes. A node's label therefore never reaches its features.
"""

from bisect import bisect_right
from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from typing import Literal, Self

import numpy as np
from scipy import sparse

from graphsep_spark.evaluation.folds import Fold, sample_rows, shuffle_within_classes
from graphsep_spark.evaluation.metrics import count_class_sizes

type Task = Literal["multiclass", "multilabel", "regression"]

INNER_FOLD_COUNT = 10
MIN_STACK_ROWS, MAX_STACK_CELLS = 20, 300_000  # a cell is one node and one class
MAX_STACK_TERMS = 240  # all terms share the stack's weights, so a sample of them suffices


@dataclass(frozen=True)
class Query:
    """The visible labels, and the classes and sorted nodes for which features are computed."""

    is_visible: np.ndarray  # by group; the last entry, for unlabeled nodes, is False
    classes: np.ndarray
    prior: np.ndarray  # the visible nodes' smoothed class frequencies, or their mean target
    nodes: np.ndarray


@dataclass(frozen=True)
class NodeQuery:
    """A sorted subset of the nodes of the query at `query_index`."""

    query_index: int
    nodes: np.ndarray

    @classmethod
    def from_union(cls, subsets: Sequence[Self], span: slice) -> Self:
        """Return the nodes in `span` of several subsets of one query."""
        nodes = np.concatenate([select_in_span(subset.nodes, span) for subset in subsets])
        return cls(subsets[0].query_index, np.unique(nodes))


@dataclass
class QuerySet:
    """The distinct queries of a run.

    Labeled nodes are partitioned into groups, such that every training set and inner fold is a
    union of groups.
    """

    task: Task
    targets: sparse.csr_array  # float32 class indicators, or one column of numeric targets
    groups: np.ndarray  # of each node; -1 if it is unlabeled
    inner_folds: list[np.ndarray]
    queries: list[Query] = field(default_factory=list)
    _query_indices: dict[bytes, int] = field(default_factory=dict)

    @classmethod
    def from_labels(
        cls,
        label_matrix: sparse.csr_array,
        folds: Sequence[Fold],
        seed: int,
        target_values: np.ndarray | None = None,
    ) -> Self:
        """Assign groups and inner folds. With `target_values`, the labels only stratify.

        If the test sets of `folds` can be the inner folds, most queries serve two folds.
        """
        label_counts = np.diff(label_matrix.indptr)
        labeled_nodes = np.flatnonzero(label_counts)
        groups = np.where(label_counts > 0, 0, -1).astype(np.int32)
        for fold in folds:
            _split_groups(groups, labeled_nodes, fold.train)
        inner_folds = [fold.test for fold in folds]
        test_nodes = np.sort(np.concatenate(inner_folds or [labeled_nodes[:0]]))
        if len(folds) != INNER_FOLD_COUNT or not np.array_equal(test_nodes, labeled_nodes):
            order = shuffle_within_classes(label_matrix, np.random.default_rng(seed))
            order = order[np.argsort(groups[order], kind="stable")]
            starts = range(min(INNER_FOLD_COUNT, len(order)))
            inner_folds = [np.sort(order[start::INNER_FOLD_COUNT]) for start in starts]
        for inner_fold in inner_folds:
            _split_groups(groups, labeled_nodes, inner_fold)
        if target_values is not None:
            column = build_column(target_values[labeled_nodes], labeled_nodes, len(groups))
            return cls("regression", column, groups, inner_folds)
        task: Task = "multilabel" if (label_counts > 1).any() else "multiclass"
        return cls(task, label_matrix.astype(np.float32), groups, inner_folds)

    @property
    def class_count(self) -> int:
        return self.targets.shape[1]

    def add_test_query(self, fold: Fold) -> NodeQuery:
        """Return the test nodes of `fold`, with its training labels visible."""
        return self._add_query(self._find_groups(fold.train), fold.test)

    def add_output_queries(self, train_nodes: np.ndarray, is_scored: np.ndarray) -> list[NodeQuery]:
        """Return each scored node once. A training node's inner fold is hidden from it.

        The last query sees all training labels, and may have no nodes.
        """
        is_training_group, node_queries = self._find_groups(train_nodes), []
        for inner_fold in self.inner_folds:
            if len(nodes := inner_fold[is_training_group[self.groups[inner_fold]]]):
                is_visible = is_training_group & ~self._find_groups(inner_fold)
                node_queries.append(self._add_query(is_visible, nodes))
        other_nodes = np.flatnonzero(is_scored & ~is_training_group[self.groups])
        return [*node_queries, self._add_query(is_training_group, other_nodes)]

    def add_training_queries(
        self, train_nodes: np.ndarray, fold_index: int, max_rows: int, max_cells: int, seed: int
    ) -> list[NodeQuery]:
        """Return the rows that fit one training set's stack, hiding one inner fold at a time."""
        classes, is_training_group = self._select_stack_classes(), self._find_groups(train_nodes)
        max_cells = min(max_cells, MAX_STACK_CELLS)
        free_rows = max(min(max_rows, max_cells // len(classes)), MIN_STACK_ROWS)
        count, node_queries = len(self.inner_folds), []
        # A symmetric order: if fold i hides inner fold j first, fold j hides inner fold i first.
        order = sorted(
            range(count), key=lambda j: ((fold_index + j) % 2 == 0, (fold_index + j) % count)
        )
        for inner_fold in (self.inner_folds[index] for index in order):
            candidates = inner_fold[is_training_group[self.groups[inner_fold]]]
            if len(nodes := sample_rows(candidates, free_rows, seed)):
                is_visible = is_training_group & ~self._find_groups(inner_fold)
                node_queries.append(self._add_query(is_visible, nodes, classes))
            if (free_rows := free_rows - len(nodes)) <= len(candidates) // 4:  # not worth a query
                break
        return node_queries

    def sample_labeled_nodes(self, max_nodes: int, seed: int) -> np.ndarray:
        """Return about `max_nodes` sorted labeled nodes.

        The largest groups are subsampled first, because a small one may be a whole training set.
        """
        labeled_nodes = np.flatnonzero(self.groups >= 0)
        if len(labeled_nodes) <= max_nodes:
            return labeled_nodes
        sizes = np.bincount(self.groups[labeled_nodes])
        limits = range(1, sizes.max() + 1)
        limit = bisect_right(limits, max_nodes, key=lambda size: np.minimum(sizes, size).sum())
        order = np.argsort(self.groups[labeled_nodes], kind="stable")
        samples = (
            sample_rows(nodes, max(limit, 1), seed)
            for nodes in np.split(labeled_nodes[order], sizes.cumsum())
        )
        return np.sort(np.concatenate([*samples]))

    def _select_stack_classes(self) -> np.ndarray:
        """Return all classes, or MAX_STACK_TERMS terms that are evenly spaced by size."""
        count = self.class_count
        if self.task != "multilabel" or count <= MAX_STACK_TERMS:
            return np.arange(count)
        ranks = ((np.arange(MAX_STACK_TERMS) + 0.5) * count / MAX_STACK_TERMS).astype(int)
        return np.sort(np.argsort(count_class_sizes(self.targets), kind="stable")[ranks])

    def _find_groups(self, nodes: np.ndarray) -> np.ndarray:
        """Return the mask of the groups of `nodes`, in the form of `Query.is_visible`."""
        mask = np.zeros(self.groups.max() + 2, bool)
        mask[self.groups[nodes]] = True
        return mask

    def _add_query(
        self, is_visible: np.ndarray, nodes: np.ndarray, classes: np.ndarray | None = None
    ) -> NodeQuery:
        """Add `nodes` to the query with these visible groups and classes, creating it if new."""
        classes = np.arange(self.class_count) if classes is None else classes
        key = is_visible.tobytes() + classes.tobytes()
        index = self._query_indices.setdefault(key, len(self.queries))
        if index < len(self.queries):
            query = self.queries[index]
            self.queries[index] = replace(query, nodes=np.union1d(query.nodes, nodes))
            return NodeQuery(index, nodes)
        node_mask = is_visible[self.groups]
        sums, count = (self.targets.T @ node_mask.astype(np.float64))[classes], node_mask.sum()
        prior = sums / max(count, 1) if self.task == "regression" else (sums + 0.5) / (count + 1)
        self.queries.append(Query(is_visible, classes, prior.astype(np.float32), nodes))
        return NodeQuery(index, nodes)


def build_column(values: np.ndarray, nodes: np.ndarray, node_count: int) -> sparse.csr_array:
    """Return a float32 column with `values` at the sorted `nodes`."""
    indptr = np.searchsorted(nodes, np.arange(node_count + 1)).astype(np.int32)
    arrays = values.astype(np.float32), np.zeros(len(nodes), np.int32), indptr
    return sparse.csr_array(arrays, shape=(node_count, 1))


def select_in_span(nodes: np.ndarray, span: slice) -> np.ndarray:
    """Return those of the sorted `nodes` that lie in `span`."""
    return nodes[slice(*np.searchsorted(nodes, [span.start, span.stop]))]


def _split_groups(groups: np.ndarray, labeled_nodes: np.ndarray, nodes: np.ndarray) -> None:
    """Separate `nodes` from the rest of their groups, and renumber the groups from zero."""
    groups[labeled_nodes] *= 2
    groups[nodes] += 1
    new_numbers = np.cumsum(np.bincount(groups[labeled_nodes]) > 0) - 1
    groups[labeled_nodes] = new_numbers[groups[labeled_nodes]]
