"""Split a prediction exactly into the contributions of feature groups, and name its voters."""

from collections import defaultdict
from collections.abc import Iterator

import numpy as np
import pyarrow as pa
from scipy.special import entr, softmax

from graphsep_spark.linalg.top_k import find_top_k_indices
from graphsep_spark.prediction.labels.basis import FEATURES
from graphsep_spark.prediction.labels.features import (
    ATTRIBUTE,
    BASE,
    NEIGHBOR_ATTRIBUTE,
    RIDGE,
    VOTES,
    BlockFeatures,
    FeatureBatch,
    LabelFeatures,
)
from graphsep_spark.prediction.labels.model import LabelModel

CALIBRATION = "calibration"
VOTER_COUNT = 5
MIN_EDGE_CONTRIBUTION = 0.1  # a neighbor's label also arrives by spreading, so it is always ranked


def compute_contributions(
    features: LabelFeatures,
    batch: FeatureBatch,
    model: LabelModel,
    tree_folds: np.ndarray,
    scores: np.ndarray,
    classes: np.ndarray,
) -> dict[str, np.ndarray]:
    """Return by group the (nodes, k) terms that sum to the prediction for `classes[node, k]`.

    A class's log odds are `z - log(sum(exp(other scores)))`. That logarithm is the mean of the
    other scores under their own softmax, plus its entropy, which goes to the group `base`.
    """
    contributions: dict[str, np.ndarray] = defaultdict(lambda: np.zeros(classes.shape, np.float32))
    if model.task == "multiclass":
        is_explained = classes[:, :, None] == np.arange(scores.shape[1])
        others = softmax(np.where(is_explained, -np.inf, scores[:, None, :]), axis=2)
        contrasts = is_explained - others
        contributions[BASE] -= entr(others).sum(axis=2)
    for group, terms in _iter_score_terms(features, batch, model, tree_folds):
        if model.task == "multiclass":
            contributions[group] += np.einsum("nkc,nc->nk", contrasts, terms)
        else:
            contributions[group] += np.take_along_axis(terms, classes, 1)
    return dict(contributions)


def _iter_score_terms(
    features: LabelFeatures, batch: FeatureBatch, model: LabelModel, tree_folds: np.ndarray
) -> Iterator[tuple[str, np.ndarray]]:
    """Yield groups with (nodes, classes) terms that sum to `model.compute_scores`."""
    stack, shape = model.stack, batch.values.shape[1:]
    groups = np.array([feature.group for feature in features.stack_inputs])
    yield BASE, np.broadcast_to(np.asarray(stack.intercepts, np.float32), shape)
    for group in dict.fromkeys(groups[groups != RIDGE].tolist()):
        yield group, stack.combine_inputs(batch.values[groups == group], groups == group)
    start = np.count_nonzero(groups != RIDGE)
    for fit in features.ridge_fits[batch.query_index]:
        weights = stack.combine_inputs(fit.weights, slice(start, start := start + len(fit.weights)))
        columns, column_groups = (
            fit.center_columns(batch.ridge_columns),
            features.column_groups[fit.columns],
        )
        for group in dict.fromkeys(column_groups.tolist()):
            indices = np.flatnonzero(column_groups == group)
            yield group, columns.take(indices, axis=1) @ weights[indices]
    if model.calibrator:
        uncalibrated = stack.predict(batch.values)
        yield CALIBRATION, model.calibrator.transform(uncalibrated) - uncalibrated
    if correction := model.correction:
        tree_features = correction.list_features(
            features.stack_inputs, features.tree_inputs, shape[1]
        )
        names, indices = np.unique(
            [feature.group for feature in tree_features], return_inverse=True
        )
        terms = correction.compute_contributions(batch, tree_folds, indices, len(names))
        yield from zip([*names.tolist(), BASE], terms.transpose(2, 0, 1), strict=True)


def pop_attribute_terms(contributions: dict[str, np.ndarray], names: list[str]) -> np.ndarray:
    """Replace the attributes' groups by their total, and return (nodes, k, attributes, 2) terms.

    The last axis has the node's own contribution and that of its neighbors.
    """
    keys = [f"{group}: {name}" for name in names for group in (ATTRIBUTE, NEIGHBOR_ATTRIBUTE)]
    terms = np.dstack([contributions.pop(key) for key in keys])
    contributions[FEATURES] = terms.sum(axis=2)
    return terms.reshape(*terms.shape[:2], len(names), 2)


def build_attributes_column(terms: np.ndarray, names: list[str]) -> pa.Array:
    """Return for each explained label a list of `name`, `own` and `neighbors`."""
    direct, neighbors = terms.reshape(-1, 2).T
    name_column = pa.array(names).take(np.arange(len(direct)) % len(names))
    structs = pa.StructArray.from_arrays(
        [name_column, direct, neighbors], ["name", "own", "neighbors"]
    )
    return pa.ListArray.from_arrays(
        np.arange(0, len(direct) + 1, len(names), dtype=np.int32), structs
    )


def build_voters_column(
    block: BlockFeatures,
    batch: FeatureBatch,
    classes: np.ndarray,
    contributions: dict[str, np.ndarray],
    labeled_nodes: np.ndarray,
    labeled_ids: pa.Array,
) -> pa.Array:
    """Return for each of `classes` the labeled nodes whose votes contributed most.

    A voter has a `node`, a `graphlet`, and its `share` of that graphlet's votes for the class.
    """
    matrices = block.features.vote_matrices
    is_visible = block.features.query_set.queries[batch.query_index].is_visible
    by_matrix = [
        vote_block.find_top_voters(batch.nodes, is_visible, classes, VOTER_COUNT)
        for vote_block in block.vote_blocks
    ]
    voters, shares = (
        np.dstack(arrays).reshape(classes.size, -1) for arrays in zip(*by_matrix, strict=True)
    )
    matrix_contributions = np.dstack([contributions[f"{VOTES}: {m.name}"] for m in matrices])
    floors = np.array([MIN_EDGE_CONTRIBUTION * (not m.graphlet) for m in matrices], np.float32)
    matrix_weights = np.maximum(matrix_contributions, floors).reshape(classes.size, -1)
    weights = shares * np.repeat(matrix_weights, VOTER_COUNT, axis=1)
    order = find_top_k_indices(weights, VOTER_COUNT)
    rows, ranks = np.nonzero(np.take_along_axis(weights, order, 1) > 0)
    columns = order[rows, ranks]
    fields = {
        "node": labeled_ids.take(np.searchsorted(labeled_nodes, voters[rows, columns])),
        "graphlet": pa.array([matrix.name for matrix in matrices]).take(columns // VOTER_COUNT),
        "share": pa.array(shares[rows, columns]),
    }
    offsets = np.searchsorted(rows, np.arange(classes.size + 1)).astype(np.int32)
    structs = pa.StructArray.from_arrays([*fields.values()], [*fields])
    return pa.ListArray.from_arrays(offsets, structs)
