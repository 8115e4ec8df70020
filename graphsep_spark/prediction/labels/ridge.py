"""Ridge regressions from node columns to each class, refitted for every query.

They see three ranges of columns: the structural basis, the attribute aggregates, and the vote
patterns. The patterns let a vote for one class count for another, as heterophily requires.
"""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Self

import numpy as np

from graphsep_spark.linalg.least_squares import solve_ridge
from graphsep_spark.prediction.labels.aggregates import (
    HOP_COMPONENTS,
    ONE_HOP,
    PAGERANK,
    PAGERANK_SELF,
    SELF,
    TWO_HOPS,
    AggregateColumn,
)
from graphsep_spark.prediction.labels.basis import DEGREE, FEATURES, ORBITS, StructuralBasis

PATTERN_VARIANCE = 0.25  # of all vote patterns together
GRAM_CHUNK_ROWS = 4096  # float32 products are accumulated in float64 chunk by chunk
# Self-training refits this regression to its own predictions on a sample of all nodes.
TEACHER_RIDGE, SELF_TRAINING_ROUNDS = "ridge/components/pagerank/3", 2
SELF_TRAINING_ROWS, SELF_TRAINING_PENALTY = 3000, 30
RESIDUAL_RIDGE = "ridge/table/hops/0.1"  # whose residuals a regression spreads, if present


@dataclass(frozen=True)
class RidgeModel:
    """One regression, on a `subset` of its family's columns or on all of them."""

    key: str
    penalty: float
    subset: np.ndarray | None = None
    needs_graphlets: bool = False
    needs_graph: bool = True


@dataclass(frozen=True)
class RidgeFamily:
    """Regressions that share `columns` and their Gram matrix.

    If `is_summed`, the regressors are the sum of the two halves of the columns.
    """

    columns: np.ndarray
    models: list[RidgeModel]
    is_structural: bool = False  # the columns are already scaled, and the patterns follow them
    is_summed: bool = False


@dataclass(frozen=True)
class RidgeFit:
    """One family's coefficients for one query. Scores are centered on the visible nodes."""

    columns: np.ndarray
    means: np.ndarray  # of each column
    weights: np.ndarray  # by model, column and class

    def center_columns(self, node_columns: np.ndarray) -> np.ndarray:
        centered = node_columns.take(self.columns, axis=1)
        return np.subtract(centered, self.means, out=centered)

    def predict(self, node_columns: np.ndarray) -> np.ndarray:
        """Return (models, nodes, classes) scores."""
        scores = np.tensordot(self.center_columns(node_columns), self.weights, (1, 1))
        return scores.transpose(1, 0, 2)


def define_structural_family(
    basis: StructuralBasis, pattern_needs_graphlets: np.ndarray, has_graph: bool
) -> RidgeFamily:
    """Return the regressions on the basis and on the vote patterns, which may be none."""
    is_edge_column = ~np.r_[basis.needs_graphlets, pattern_needs_graphlets] & has_graph
    is_role = np.isin(basis.groups, [DEGREE, ORBITS])
    models = [
        RidgeModel("ridge/all/0.1", 0.1, needs_graphlets=True),
        RidgeModel("ridge/all/1", 1, needs_graphlets=True),
        RidgeModel("ridge/roles", 0.01, np.flatnonzero(is_role), needs_graphlets=True),
        RidgeModel("ridge/features", 1, np.flatnonzero(basis.groups == FEATURES)),
        RidgeModel("ridge/edges", 0.3, np.flatnonzero(is_edge_column)),
    ]
    models = [model for model in models if model.subset is None or len(model.subset)]
    return RidgeFamily(np.arange(len(basis.groups)), models, is_structural=True)


def define_attribute_families(columns: Sequence[AggregateColumn], offset: int) -> list[RidgeFamily]:
    """Return the regressions on the aggregates, whose first column has the index `offset`."""
    aggregates = np.array([column.aggregate for column in columns])
    is_component = np.array([column.source.kind == "component" for column in columns])
    is_hop_input = ~is_component | [column.source.rank < HOP_COMPONENTS for column in columns]
    is_hop = np.isin(aggregates, [SELF, ONE_HOP, TWO_HOPS]) & is_hop_input
    is_matrix_mean = np.array([column.matrix is not None for column in columns])
    is_direct, families = aggregates == SELF, []

    def add_family(
        name: str, masks: list, penalties: tuple, is_summed: bool = False, **flags: bool
    ) -> None:
        if masks[0].any():
            indices = offset + np.concatenate([np.flatnonzero(mask) for mask in masks])
            models = [
                RidgeModel(f"ridge/{name}/{penalty}", penalty, None, **flags)
                for penalty in penalties
            ]
            families.append(RidgeFamily(indices, models, is_summed=is_summed))

    is_table = ~is_component
    add_family("table/own", [is_table & is_direct], (0.3,), needs_graph=False)
    add_family("table/hops", [is_table & is_hop], (0.1,))
    table_masks = [is_table & is_matrix_mean, is_table & is_hop]
    add_family("table/graphlets", table_masks, (0.3,), needs_graphlets=True)
    add_family("components/own", [is_component & is_direct], (1, 10), needs_graph=False)
    pagerank_masks = [aggregates == PAGERANK, aggregates == PAGERANK_SELF]
    add_family("components/pagerank", pagerank_masks, (0.3, 3, 10), is_summed=True)
    add_family("components/hops", [is_component & is_hop], (0.3, 3))
    add_family("components/graphlets", [is_component & is_matrix_mean], (3,), needs_graphlets=True)
    return families


def compute_vote_patterns(votes: np.ndarray, prior: np.ndarray) -> np.ndarray:
    """Return (nodes, matrices * classes) vote shares, smoothed by one vote for the prior.

    `votes` is (nodes, matrices, classes + 1), with the voters' total weight last.
    """
    shares = (votes[:, :, :-1] + prior) / (votes[:, :, -1:] + 1)
    return shares.reshape(len(votes), votes.shape[1] * len(prior))


@dataclass(frozen=True)
class RidgeFitter:
    """One family's regressors on a sample of the labeled nodes, which all queries share."""

    family: RidgeFamily
    column_means: np.ndarray
    scale: float
    regressors: np.ndarray  # centered on the whole sample, and scaled
    gram: np.ndarray
    pattern_offset: int

    @classmethod
    def from_sample(cls, family: RidgeFamily, node_columns: np.ndarray) -> Self:
        """Scale attribute regressors to a total variance of 1, which the penalties assume."""
        regressors = node_columns.take(family.columns, axis=1)
        means = regressors.mean(axis=0, dtype=float).astype(np.float32)
        regressors -= means
        if family.is_summed:
            regressors = np.add(*np.split(regressors, 2, axis=1))
        gram = _compute_product(regressors, regressors)
        scale = 1.0 if family.is_structural else (len(regressors) / (gram.trace() + 1e-12)) ** 0.5
        regressors *= np.float32(scale)
        return cls(family, means, scale, regressors, gram * scale**2, node_columns.shape[1])

    def fit(self, is_visible: np.ndarray, targets: np.ndarray, patterns: np.ndarray) -> RidgeFit:
        """Fit on the visible rows of the sample. Only a structural family uses `patterns`."""
        mask, count = is_visible.astype(np.float32), max(int(is_visible.sum()), 1)
        patterns = patterns if self.family.is_structural else patterns[:, :0]
        means, pattern_means = mask @ self.regressors / count, mask @ patterns / count
        patterns = (patterns - pattern_means) * mask[:, None]
        deviations = np.sqrt(np.einsum("ij,ij->j", patterns, patterns) / count)
        pattern_scales = (PATTERN_VARIANCE / max(len(deviations), 1)) ** 0.5 / deviations.clip(1e-3)
        patterns *= pattern_scales
        targets = (targets - mask @ targets / count) * mask[:, None]
        if count < len(means) + len(pattern_means):
            rows = np.hstack([self.regressors[is_visible] - means, patterns[is_visible]])
            weights = self._solve_dual(rows, targets[is_visible])
        else:
            weights = self._solve_primal(is_visible, means, patterns, targets)
        weights *= np.r_[np.full(len(means), self.scale), pattern_scales][:, None]
        shifts = means / self.scale
        if self.family.is_summed:
            weights = np.concatenate([weights, weights], axis=1)
            shifts = np.r_[shifts, np.zeros_like(shifts)]
        columns = np.r_[self.family.columns, self.pattern_offset + np.arange(len(pattern_means))]
        means = np.r_[self.column_means + shifts, pattern_means]
        return RidgeFit(columns, means.astype(np.float32), weights.astype(np.float32))

    def fit_pseudo_labels(self, teacher: RidgeFit, model_index: int) -> RidgeFit:
        """Self-train on the whole sample, from a model of `teacher`, which has the same columns."""
        is_visible, fit = np.ones(len(self.regressors), bool), teacher
        for index in [model_index] + [0] * (SELF_TRAINING_ROUNDS - 1):
            weights = fit.weights[index]
            scores = self.regressors @ weights[: len(self.gram)] / self.scale
            scores += (self.column_means - fit.means) @ weights
            labels = np.eye(weights.shape[1], dtype=np.float32)[scores.argmax(axis=1)]
            fit = self.fit(is_visible, labels, labels[:, :0])
        return fit

    def _solve_primal(
        self, is_visible: np.ndarray, means: np.ndarray, patterns: np.ndarray, targets: np.ndarray
    ) -> np.ndarray:
        """Solve the normal equations. `patterns` and `targets` are centered, and 0 if hidden."""
        is_majority = is_visible.mean() > 0.5
        rows = self.regressors[is_visible != is_majority]
        gram = (
            self.gram - _compute_product(rows, rows)
            if is_majority
            else _compute_product(rows, rows)
        )
        gram -= is_visible.sum() * np.outer(means, means)
        right_side, pattern_count = np.hstack([patterns, targets]), patterns.shape[1]
        products = np.vstack(
            [_compute_product(self.regressors, right_side), _compute_product(patterns, right_side)]
        )
        if pattern_count:
            cross = products[: len(gram), :pattern_count]
            gram = np.block([[gram, cross], [products[:, :pattern_count].T]])
        weights = np.zeros((len(self.family.models), len(gram), targets.shape[1]))
        for model, model_weights in zip(self.family.models, weights, strict=True):
            subset = slice(None) if model.subset is None else model.subset
            model_weights[subset] = solve_ridge(
                gram[subset][:, subset], products[subset, pattern_count:], model.penalty
            )
        return weights

    def _solve_dual(self, rows: np.ndarray, targets: np.ndarray) -> np.ndarray:
        """Solve by the kernel matrix, which is smaller if there are fewer rows than columns."""
        weights = np.zeros((len(self.family.models), rows.shape[1], targets.shape[1]))
        for model, model_weights in zip(self.family.models, weights, strict=True):
            subset = slice(None) if model.subset is None else model.subset
            selected = rows[:, subset]
            if len(rows):
                dual = solve_ridge(selected @ selected.T, targets, model.penalty)
                model_weights[subset] = selected.T @ dual.astype(np.float32)
        return weights


def _compute_product(left: np.ndarray, right: np.ndarray) -> np.ndarray:
    """Return `left.T @ right` in float64."""
    product = np.zeros((left.shape[1], right.shape[1]))
    for start in range(0, len(left), GRAM_CHUNK_ROWS):
        rows = slice(start, start + GRAM_CHUNK_ROWS)
        product += left[rows].T @ right[rows]
    return product
