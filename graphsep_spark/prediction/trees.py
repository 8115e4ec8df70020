"""Boosted trees as plain arrays: prediction, exact additive contributions and storage.

LightGBM only fits the trees. Applying them needs neither LightGBM nor a pickle.
"""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Any, Self

import numpy as np
import pyarrow as pa

from graphsep_spark.errors import InputError
from graphsep_spark.kernel import kernel

NO_FOLD = -1  # the fold index of a row that no booster was trained on
_LEAF = -1
_BLOCK_ROWS = 128  # rows that pass through the trees together, within the CPU cache
# One row per tree node, each tree in preorder. A split sends `x <= threshold` to the next row.
TREE_SCHEMA = pa.schema(
    {
        "fold": pa.int32(),  # the fold that the tree's booster did not train on
        "output": pa.int32(),  # the score that the tree adds to
        "is_root": pa.bool_(),
        "feature": pa.int32(),  # -1 for a leaf
        "threshold": pa.float64(),
        "right_child": pa.int32(),  # a row index
        "value": pa.float64(),
    }
)


@dataclass(frozen=True)
class TreeEnsemble:
    """One booster per cross-validation fold, as a table of `TREE_SCHEMA`.

    A training row is scored by the booster that did not train on its fold, and any other row by
    the mean of all boosters.
    """

    table: pa.Table
    output_count: int = 1

    @classmethod
    def from_boosters(cls, boosters: Sequence[Any], output_count: int = 1) -> Self:
        """Convert LightGBM boosters without categorical splits or missing-value handling."""
        rows: list[list[Any]] = []

        def append_node(node: dict[str, Any], fold: int, output: int, is_root: bool) -> None:
            if "leaf_value" in node:
                rows.append([fold, output, is_root, _LEAF, 0.0, 0, node["leaf_value"]])
                return
            split = [node["split_feature"], float(node["threshold"])]
            rows.append(row := [fold, output, is_root, *split, 0, node["internal_value"]])
            append_node(node["left_child"], fold, output, False)
            row[5] = len(rows)
            append_node(node["right_child"], fold, output, False)

        for fold, booster in enumerate(boosters):
            for index, tree in enumerate(booster.dump_model()["tree_info"]):
                append_node(tree["tree_structure"], fold, index % output_count, True)
        columns = [list(column) for column in zip(*rows, strict=True)]
        return cls(pa.table(columns, schema=TREE_SCHEMA), output_count)

    @classmethod
    def from_table(cls, table: pa.Table, feature_count: int, output_count: int = 1) -> Self:
        """Load a stored table. Raises InputError unless all its indices are in range."""
        table = table.select(TREE_SCHEMA.names).cast(TREE_SCHEMA)
        feature, right_child, output = (
            table[name].to_numpy() for name in ("feature", "right_child", "output")
        )
        splits, trees = np.flatnonzero(feature >= 0), np.cumsum(np.array(table["is_root"]))
        is_valid = (
            (feature < feature_count).all()
            and ((splits < right_child[splits]) & (right_child[splits] < len(table))).all()
            and (trees[splits] == trees[right_child[splits]]).all()
            and ((output >= 0) & (output < output_count)).all()
        )
        if not is_valid:
            raise InputError("The stored trees have an index out of range. Refit the model.")
        return cls(table, output_count)

    def scale_values(self, factor: float) -> Self:
        """Return an ensemble whose scores are multiplied by `factor`."""
        index, values = TREE_SCHEMA.get_field_index("value"), self.table["value"].to_numpy()
        return replace(self, table=self.table.set_column(index, "value", pa.array(factor * values)))

    def predict(self, features: np.ndarray, fold_indices: np.ndarray | None = None) -> np.ndarray:
        """Return the (rows, outputs) scores to add to the linear model's."""
        fold, output, is_root, *nodes = (np.array(column) for column in self.table.columns)
        bounds = np.append(np.flatnonzero(is_root), len(is_root))
        if fold_indices is None:
            fold_indices = np.full(len(features), NO_FOLD)
        columns, fold_count = np.ascontiguousarray(features.T, np.float32), fold.max() + 1
        scores = np.zeros((len(features), self.output_count))
        for index in np.unique(fold[is_root]):
            rows = np.flatnonzero((fold_indices == index) | (fold_indices == NO_FOLD))
            is_in_fold = fold[is_root] == index
            trees = bounds[:-1][is_in_fold], bounds[1:][is_in_fold], output[is_root][is_in_fold]
            _add_tree_values(trees, tuple(nodes), columns, rows, scores)
        scores[fold_indices == NO_FOLD] /= fold_count
        return scores

    def compute_contributions(
        self,
        features: np.ndarray,
        feature_groups: np.ndarray,
        group_count: int,
        fold_indices: np.ndarray | None = None,
    ) -> np.ndarray:
        """Return (rows, outputs, `group_count` + 1) terms that sum to `predict`'s scores.

        Each split on a row's path credits its change in value to the group of its feature
        (Saabas 2014). The last term is the sum of the roots' values.
        """
        fold, output, is_root, *nodes = (column.to_numpy() for column in self.table.columns)
        roots = np.flatnonzero(is_root)
        if fold_indices is None:
            fold_indices = np.full(len(features), NO_FOLD)
        contributions = np.zeros((len(features), self.output_count, group_count + 1))
        _accumulate_paths(
            (roots, fold[roots], output[roots], 1 / (fold.max() + 1)),
            tuple(np.array(column) for column in nodes),
            np.ascontiguousarray(features, np.float32),
            fold_indices.astype(np.int64),
            feature_groups.astype(np.int64),
            contributions,
        )
        return contributions


@kernel
def _add_tree_values(
    trees: tuple, nodes: tuple, columns: np.ndarray, rows: np.ndarray, scores: np.ndarray
) -> None:
    """Add the leaf values of `trees` to the `rows` of `scores`. `columns` has a row per feature.

    Every split is evaluated for a block of rows, from the leaves up. That has no branch to
    mispredict and runs in vector registers, which is faster than following one path per row.
    """
    (starts, stops, outputs), (split_features, thresholds, right_children, values) = trees, nodes
    block = np.zeros((len(columns), _BLOCK_ROWS))
    subtree_values = np.empty(((stops - starts).max(), _BLOCK_ROWS))
    for first in range(0, len(rows), _BLOCK_ROWS):
        block_rows = rows[first : first + _BLOCK_ROWS]
        for j in range(len(columns)):
            for i, row in enumerate(block_rows):
                block[j, i] = columns[j, row]
        sums = np.zeros((scores.shape[1], _BLOCK_ROWS))
        for t, start in enumerate(starts):
            for node in range(stops[t] - 1, start - 1, -1):
                result, value, threshold = (
                    subtree_values[node - start],
                    values[node],
                    thresholds[node],
                )
                if split_features[node] < 0:
                    for i in range(_BLOCK_ROWS):
                        result[i] = value
                    continue
                inputs, left = block[split_features[node]], subtree_values[node + 1 - start]
                right = subtree_values[right_children[node] - start]
                for i in range(_BLOCK_ROWS):
                    left_value, right_value = left[i], right[i]
                    result[i] = left_value if inputs[i] <= threshold else right_value
            total, root = sums[outputs[t]], subtree_values[0]
            for i in range(_BLOCK_ROWS):
                total[i] += root[i]
        for i, row in enumerate(block_rows):
            for k in range(len(sums)):
                scores[row, k] += sums[k, i]


@kernel
def _accumulate_paths(
    trees: tuple,
    nodes: tuple,
    features: np.ndarray,
    fold_indices: np.ndarray,
    feature_groups: np.ndarray,
    contributions: np.ndarray,
) -> None:
    """Add each tree's value changes along each row's path to `contributions`."""
    roots, tree_folds, outputs, mean_weight = trees
    split_features, thresholds, right_children, values = nodes
    for i in range(len(features)):
        weight = mean_weight if fold_indices[i] < 0 else 1.0
        for t in range(len(roots)):
            if fold_indices[i] < 0 or fold_indices[i] == tree_folds[t]:
                node, output = roots[t], outputs[t]
                contributions[i, output, -1] += weight * values[node]
                while split_features[node] >= 0:
                    j, parent_value = split_features[node], values[node]
                    if features[i, j] <= thresholds[node]:
                        node += 1
                    else:
                        node = right_children[node]
                    contributions[i, output, feature_groups[j]] += weight * (
                        values[node] - parent_value
                    )
