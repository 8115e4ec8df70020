"""The stack's inputs for each node and class, computed block by block from the base models."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property

import numpy as np

from graphsep_spark.embedding.space import EmbeddingSpace
from graphsep_spark.embedding.views import GDV_FEATURES
from graphsep_spark.prediction.labels.aggregates import (
    LEADING_COMPONENTS,
    PAGERANK_SELF,
    SELF,
    AggregateColumn,
    AttributeAggregates,
)
from graphsep_spark.prediction.labels.basis import DEGREE, ORBITS, StructuralBasis
from graphsep_spark.prediction.labels.propagation import PropagatedScores
from graphsep_spark.prediction.labels.queries import NodeQuery, QuerySet, select_in_span
from graphsep_spark.prediction.labels.ridge import RidgeFamily, RidgeFit, compute_vote_patterns
from graphsep_spark.prediction.labels.votes import VoteMatrix, VoteMatrixBlock, qualify_key

# Groups of an explanation. A vote matrix or an attribute has the group "PREFIX: NAME".
BASE, VOTES, SPREADING, LINK, RIDGE = "base", "votes", "label spreading", "adjacency rows", "ridge"
RESIDUALS = "spread residuals"
ATTRIBUTE, NEIGHBOR_ATTRIBUTE = "attribute", "neighbor attribute"
PROPAGATION_KEYS = {SPREADING: "spreading", LINK: "link", RESIDUALS: "residuals"}
MAX_BATCH_CELLS, MAX_BATCH_ROWS = 1 << 16, 4096


@dataclass(frozen=True)
class Feature:
    """An input of the stack or of the trees. `key` identifies it in a stored model."""

    key: str
    group: str
    needs_graphlets: bool = False
    needs_graph: bool = True
    network: str = ""
    is_standalone: bool = False  # whether the stack may be shrunk toward this input alone

    @property
    def is_vote(self) -> bool:
        return self.group.startswith(f"{VOTES}: ")


@dataclass(frozen=True)
class PropagatedModel:
    """The scores of label spreading, LINK or residual spreading on one network."""

    group: str
    network: str
    scores: PropagatedScores


@dataclass(frozen=True)
class LabelFeatures:
    """The fitted base models, from which a task computes the features of its block."""

    query_set: QuerySet
    space: EmbeddingSpace
    basis: StructuralBasis
    gdv_names: list[str]
    aggregates: AttributeAggregates | None
    vote_matrices: list[VoteMatrix]
    pattern_matrices: list[int]  # indices of the vote matrices whose patterns the ridges see
    mean_edge_weight: float
    share_floor: float  # added to a share before its logarithm is taken
    ridge_families: Sequence[RidgeFamily] = ()
    ridge_fits: Sequence[Sequence[RidgeFit]] = ()  # by query and family
    propagated: Sequence[PropagatedModel] = field(default_factory=list)

    @cached_property
    def stack_inputs(self) -> list[Feature]:
        """The features of `FeatureBatch.values`. The ridge scores come last."""
        task = self.query_set.task
        base_keys = ["prior"] * (task != "regression") + ["constant"] * (task != "multiclass")
        inputs = [Feature(key, BASE, needs_graph=False) for key in base_keys]
        inputs += [_describe_votes("votes", matrix) for matrix in self.vote_matrices]
        if self.vote_matrices and task != "regression":
            inputs.append(_describe_votes("vote_count", self.vote_matrices[0]))
            inputs += [Feature("labeled_neighbors", DEGREE)] * (task == "multilabel")
        for model in self.propagated:
            keys = (
                f"{PROPAGATION_KEYS[model.group]}/{variant}" for variant in model.scores.variants
            )
            inputs += [
                Feature(
                    qualify_key(key, model.network),
                    model.group,
                    network=model.network,
                    is_standalone=True,
                )
                for key in keys
            ]
        return inputs + [
            Feature(
                model.key,
                RIDGE,
                model.needs_graphlets,
                model.needs_graph,
                is_standalone=not family.is_structural,
            )
            for family in self.ridge_families
            for model in family.models
        ]

    @cached_property
    def tree_inputs(self) -> list[Feature]:
        """The features of `FeatureBatch.tree_columns`."""
        is_degree = [name.endswith("log degree") for name in self.gdv_names]
        inputs = [
            Feature(f"gdv/{index}", DEGREE if is_degree[index] else ORBITS, not is_degree[index])
            for index in range(len(self.gdv_names))
        ]
        for column in map(self.attribute_columns.__getitem__, self.tree_attribute_indices):
            key, group = column.key, _get_group(column)
            network = column.matrix.network if column.matrix else ""
            inputs.append(
                Feature(key, group, column.needs_graphlets, column.aggregate != SELF, network)
            )
        return inputs

    @property
    def attribute_columns(self) -> list[AggregateColumn]:
        return self.aggregates.columns if self.aggregates else []

    @cached_property
    def attribute_names(self) -> list[str]:
        return list(dict.fromkeys(column.source.attribute for column in self.attribute_columns))

    @cached_property
    def tree_attribute_indices(self) -> list[int]:
        """The aggregates that trees may split on: all values, and the leading components."""
        return [
            index
            for index, column in enumerate(self.attribute_columns)
            if not column.is_pagerank_term
            and column.source.kind != "segment"
            and (column.source.kind == "value" or column.source.rank < LEADING_COMPONENTS)
        ]

    @cached_property
    def column_groups(self) -> np.ndarray:
        """The explanation group of each of `FeatureBatch.ridge_columns`."""
        vote_groups = [f"{VOTES}: {self.vote_matrices[i].name}" for i in self.pattern_matrices]
        pattern_groups = np.repeat(vote_groups, self.query_set.class_count)
        return np.array(
            [*self.basis.groups, *map(_get_group, self.attribute_columns), *pattern_groups]
        )

    def read_node_columns(self, span: slice, rows: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """Return the label-free ridge columns and the tree columns of a block's `rows`."""
        views = self.space.read_views(self.basis.view_keys, span, rows)
        columns = self.basis.transform(views)
        tree_columns = views[GDV_FEATURES] if self.gdv_names else columns[:, :0]
        if self.aggregates is None:
            return columns, tree_columns
        aggregates = self.aggregates.read_rows(span, rows)
        tree_columns = np.hstack([tree_columns, aggregates[:, self.tree_attribute_indices]])
        return np.hstack([columns, aggregates]), tree_columns


def _describe_votes(kind: str, matrix: VoteMatrix) -> Feature:
    group = f"{VOTES}: {matrix.name}"
    return Feature(f"{kind}/{matrix.key}", group, matrix.graphlet > 0, network=matrix.network)


def _get_group(column: AggregateColumn) -> str:
    prefix = ATTRIBUTE if column.aggregate in (SELF, PAGERANK_SELF) else NEIGHBOR_ATTRIBUTE
    return f"{prefix}: {column.source.attribute}"


@dataclass(frozen=True)
class FeatureBatch:
    """The features of some sorted nodes of one query."""

    query_index: int
    nodes: np.ndarray
    values: np.ndarray  # by stack input, node and class
    tree_columns: np.ndarray
    ridge_columns: np.ndarray

    def select_nodes(self, nodes: np.ndarray) -> "FeatureBatch":
        """Return the part of the batch that is among the sorted `nodes`."""
        candidates = select_in_span(nodes, slice(self.nodes[0], self.nodes[-1] + 1))
        if len(candidates) == len(self.nodes):
            return self
        rows = np.searchsorted(self.nodes, candidates)
        return replace(
            self,
            nodes=candidates,
            values=self.values[:, rows],
            tree_columns=self.tree_columns[rows],
            ridge_columns=self.ridge_columns[rows],
        )


class BlockFeatures:
    """The features of one block. Its rows of the matrices and views are read once."""

    def __init__(
        self, features: LabelFeatures, span: slice, node_queries: Sequence[NodeQuery]
    ) -> None:
        self.features, self.span = features, span
        self.vote_blocks = [
            VoteMatrixBlock.from_matrix(matrix, span, features.query_set)
            for matrix in features.vote_matrices
        ]
        self._nodes = np.unique(
            np.concatenate([select_in_span(query.nodes, span) for query in node_queries])
        )
        self._ridge_columns, self.tree_columns = features.read_node_columns(
            span, self._nodes - span.start
        )

    def iter_batches(self, node_query: NodeQuery) -> Iterator[FeatureBatch]:
        """Yield the features of the query's nodes in this block."""
        query = self.features.query_set.queries[node_query.query_index]
        nodes = select_in_span(node_query.nodes, self.span)
        step = int(np.clip(MAX_BATCH_CELLS // len(query.classes), 1, MAX_BATCH_ROWS))
        for start in range(0, len(nodes), step):
            yield self._compute_batch(node_query.query_index, nodes[start : start + step])

    def _compute_batch(self, query_index: int, nodes: np.ndarray) -> FeatureBatch:
        features, task = self.features, self.features.query_set.task
        query, rows = features.query_set.queries[query_index], np.searchsorted(self._nodes, nodes)
        prior, ridge_columns = query.prior, self._ridge_columns[rows]
        inputs: list = [np.float32(1)] * (task != "multiclass")
        if task != "regression":
            inputs.insert(0, np.log(prior / (1 - prior) if task == "multilabel" else prior))
        if self.vote_blocks:
            slots = query.is_visible - 1
            votes = np.hstack(
                [b.count_votes(nodes, slots, query.classes) for b in self.vote_blocks]
            )
            inputs += self._transform_votes(votes.transpose(1, 0, 2), prior)
            if features.pattern_matrices:
                patterns = compute_vote_patterns(votes[:, features.pattern_matrices], prior)
                ridge_columns = np.hstack([ridge_columns, patterns])
        for model in features.propagated:
            scores = model.scores.read_scores(self.span, query_index, query, nodes)
            if model.group == SPREADING:
                scores = (
                    scores - prior
                    if task == "regression"
                    else np.log(scores + features.share_floor)
                )
            inputs += [*scores]
        for fit in features.ridge_fits[query_index]:
            inputs += [*fit.predict(ridge_columns)]
        values = np.empty((len(inputs), len(nodes), len(prior)), np.float32)
        for index, value in enumerate(inputs):
            values[index] = value
        return FeatureBatch(query_index, nodes, values, self.tree_columns[rows], ridge_columns)

    def _transform_votes(self, votes: np.ndarray, prior: np.ndarray) -> list[np.ndarray]:
        """Return the stack inputs from (matrices, nodes, classes + 1) sums of votes."""
        sums, totals, task = votes[:, :, :-1], votes[:, :, -1:], self.features.query_set.task
        if task == "regression":
            return [*((sums - totals * prior) / (totals + 1))]
        shares = sums / np.maximum(totals, 1e-30)
        counts = [np.log(1 + edges[0] / self.features.mean_edge_weight) for edges in (sums, totals)]
        return [*np.sqrt(shares), *counts] if task == "multilabel" else [*shares, counts[0]]
