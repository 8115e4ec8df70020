"""The link model and its stored form: a scorer for each kind of pair."""

from dataclasses import dataclass
from typing import Any, Self

import numpy as np
import pyarrow as pa

from graphsep_spark.errors import InputError
from graphsep_spark.prediction.links.candidates import FAR, KINDS
from graphsep_spark.prediction.links.edges import hash_pairs
from graphsep_spark.prediction.model_choice import TREE_FOLD_COUNT
from graphsep_spark.prediction.trees import TREE_SCHEMA, TreeEnsemble

MAX_SCORE = 40.0  # log odds whose probability rounds to 1; only existing edges get it
SCHEMA_VERSION = 2
_FLOATS = pa.list_(pa.float64())
# The table `link_model` has a row for each kind. Version 1 has only the first seven columns.
MODEL_SCHEMA = pa.schema(
    {
        "kind": pa.string(),
        "groups": pa.list_(pa.string()),
        "names": pa.list_(pa.string()),
        "intercepts": pa.float64(),
        "weights": _FLOATS,
        "means": _FLOATS,
        "curves": _FLOATS,
        "version": pa.int64(),
        "knots": _FLOATS,
        "output_curves": _FLOATS,
        "tree_features": pa.list_(pa.int64()),
        "trees": pa.list_(pa.struct(list(TREE_SCHEMA))),
    }
)
_VERSION_1_KNOTS = [-60, -6, -4, -3, -2, -1, 0, 3, 60]
_VERSION_1_DEFAULTS = {
    "version": 1,
    "knots": _VERSION_1_KNOTS,
    "output_curves": _VERSION_1_KNOTS,
    "tree_features": [],
    "trees": [],
}


@dataclass(frozen=True)
class PairScorer:
    """Scores features x as `output_curve(s + trees(x, s))`, with `s = curve(linear(x))`.

    `linear(x)` is `intercept + weights @ (x - means)`. Both curves are increasing and piecewise
    linear, given by their values at `knots`.
    """

    intercept: float
    weights: np.ndarray
    means: np.ndarray  # over the non-edges of this kind
    knots: np.ndarray
    curve: np.ndarray
    output_curve: np.ndarray
    tree_features: np.ndarray  # indices of the features that the trees read, before s
    trees: TreeEnsemble | None

    def compute_linear_scores(self, features: np.ndarray) -> np.ndarray:
        """Return s for `features`, which has a row per feature and a column per pair."""
        offset = self.intercept - self.weights @ self.means
        return np.interp(
            self.weights.astype(np.float32) @ features + offset, self.knots, self.curve
        )

    def compute_scores(self, features: np.ndarray, tree_folds: np.ndarray) -> np.ndarray:
        """Return the log odds that each pair is a missing edge."""
        scores = self.compute_linear_scores(features)
        if self.trees:
            inputs = stack_tree_inputs(features, self.tree_features, scores)
            scores += self.trees.predict(inputs, tree_folds)[:, 0]
        return np.interp(scores, self.knots, self.output_curve).clip(1 - MAX_SCORE, MAX_SCORE - 1)


@dataclass(frozen=True)
class LinkModel:
    """A `PairScorer` for each of KINDS, over named features."""

    groups: list[str]
    names: list[str]
    scorers: list[PairScorer]
    version: int = SCHEMA_VERSION

    def compute_scores(
        self, pairs: np.ndarray, features: np.ndarray, kinds: np.ndarray
    ) -> np.ndarray:
        """Return the log odds of `pairs`. `features` has a row for each of `names`."""
        scores, tree_folds = np.empty(len(pairs), np.float32), assign_tree_folds(pairs)
        for kind, scorer in enumerate(self.scorers):
            if (is_kind := kinds == kind).any():
                columns: Any = slice(None) if is_kind.all() else is_kind
                scores[columns] = scorer.compute_scores(features[:, columns], tree_folds[columns])
        return scores

    def compute_contributions(
        self, features: np.ndarray, kind: int, pair: np.ndarray | None = None
    ) -> dict[str, float]:
        """Return what each group of one pair's `features` adds to the intercept.

        The trees' terms are included if `pair` is given.
        """
        scorer, group_names = self.scorers[kind], list(dict.fromkeys(self.groups))
        groups = np.array([group_names.index(group) for group in self.groups])
        terms = np.bincount(groups, (features - scorer.means) * scorer.weights)
        if scorer.trees and pair is not None:
            scores = scorer.compute_linear_scores(features[:, None])
            inputs = stack_tree_inputs(features[:, None], scorer.tree_features, scores)
            tree_groups = np.append(groups[scorer.tree_features], len(terms))
            tree_terms = scorer.trees.compute_contributions(
                inputs, tree_groups, len(terms) + 1, assign_tree_folds(pair)
            )
            terms += tree_terms[0, 0, : len(terms)]
        return dict(zip(group_names, terms.tolist(), strict=True))

    def to_table(self) -> pa.Table:
        """Return the model as a table of MODEL_SCHEMA."""
        rows = [
            {
                "kind": kind,
                "groups": self.groups,
                "names": self.names,
                "intercepts": scorer.intercept,
                "weights": scorer.weights,
                "means": scorer.means,
                "curves": scorer.curve,
                "version": SCHEMA_VERSION,
                "knots": scorer.knots,
                "output_curves": scorer.output_curve,
                "tree_features": scorer.tree_features,
                "trees": scorer.trees.table.to_pylist() if scorer.trees else [],
            }
            for kind, scorer in zip(KINDS, self.scorers, strict=True)
        ]
        return pa.Table.from_pylist(rows, MODEL_SCHEMA)

    @classmethod
    def from_table(cls, table: pa.Table) -> Self:
        """Load a table of any released version. Raises InputError for a later one."""
        rows = [_VERSION_1_DEFAULTS | row for row in table.to_pylist()]
        if (version := rows[FAR]["version"]) > SCHEMA_VERSION:
            raise InputError(
                f"The run's link model has version {version}, and this release reads up to"
                f" {SCHEMA_VERSION}. Upgrade graphsep-spark."
            )
        return cls(rows[FAR]["groups"], rows[FAR]["names"], [*map(_load_scorer, rows)], version)


def _load_scorer(row: dict[str, Any]) -> PairScorer:
    tree_features, trees = np.array(row["tree_features"], np.int64), None
    if row["trees"]:
        tree_table = pa.Table.from_pylist(row["trees"], TREE_SCHEMA)
        trees = TreeEnsemble.from_table(tree_table, len(tree_features) + 1)
    names = "weights", "means", "knots", "curves", "output_curves"
    weights, means, knots, curve, output_curve = (np.array(row[name], float) for name in names)
    return PairScorer(
        row["intercepts"], weights, means, knots, curve, output_curve, tree_features, trees
    )


def stack_tree_inputs(features: np.ndarray, indices: np.ndarray, scores: np.ndarray) -> np.ndarray:
    """Return a row per pair: its `features` at `indices`, and its linear score."""
    return np.vstack([features[indices], scores], dtype=np.float32).T


def assign_tree_folds(pairs: np.ndarray) -> np.ndarray:
    """Return each pair's cross-validation fold, which depends only on its first node.

    A pair is always scored by trees that did not train on its fold. The network's missing edges
    are negative examples, and trees that had seen them would rank exactly those low.
    """
    return (hash_pairs((pairs >> 32) + 1) * TREE_FOLD_COUNT).astype(np.int64)
