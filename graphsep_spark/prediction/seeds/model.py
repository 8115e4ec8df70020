"""The logistic model that all seed sets share, and its cross-validation.

A query is one fold of one set: a tenth of the seeds is hidden, and the rest must rank them first.
"""

import json
from dataclasses import dataclass
from importlib.resources import files

import numpy as np
from scipy import sparse

from graphsep_spark.linalg.logistic import fit_logistic
from graphsep_spark.linalg.top_k import find_top_k_indices
from graphsep_spark.prediction.seeds.features import (
    FEATURE_NAMES,
    WALK_FEATURES,
    NetworkMatrices,
    compute_features,
)

DEFAULT_WEIGHTS_FILE = "default_weights.json"  # written by scripts/fit_seed_weights.py
FOLD_COUNT = 10
RECALL_RANKS = (25, 100)
TOP_NEGATIVES, RANDOM_NEGATIVES = 200, 100  # training rows of each query
# L2 penalties toward the defaults. Each query's hidden seeds have a total weight of one.
NETWORK_PENALTY, FEATURE_PENALTY, INTERCEPT_PENALTY = 2.0, 20.0, 0.01


@dataclass(frozen=True)
class Queries:
    """Row q of `seeds` and of `hidden` partition the set `set_indices[q]`."""

    seeds: sparse.csr_array
    hidden: sparse.csr_array
    set_indices: np.ndarray
    fold_indices: np.ndarray

    @classmethod
    def from_sets(cls, sets: sparse.csr_array, seed: int) -> "Queries":
        """Split each set of two or more nodes into FOLD_COUNT folds, or one per node if fewer."""
        sizes = np.diff(sets.indptr)
        fold_counts = np.where(sizes > 1, np.minimum(sizes, FOLD_COUNT), 0)
        first_queries = np.cumsum(fold_counts) - fold_counts
        rows, nodes = sets.nonzero()
        nodes = nodes[np.lexsort((np.random.default_rng(seed).random(len(rows)), rows))]
        queries = first_queries[rows] + (np.arange(len(rows)) - sets.indptr[rows]) % FOLD_COUNT
        is_split = sizes[rows] > 1
        set_indices = np.repeat(np.arange(len(sizes)), fold_counts)
        hidden = sparse.csr_array(
            (np.ones(is_split.sum(), np.float32), (queries[is_split], nodes[is_split])),
            (len(set_indices), sets.shape[1]),
        )
        fold_indices = np.arange(len(set_indices)) - first_queries[set_indices]
        return cls(sets[set_indices] - hidden, hidden, set_indices, fold_indices)

    def __len__(self) -> int:
        return len(self.set_indices)

    def __getitem__(self, rows: slice | np.ndarray) -> "Queries":
        return Queries(*(values[rows] for values in vars(self).values()))


@dataclass(frozen=True)
class TrainingRows:
    """Hidden seeds and sampled non-seeds of some queries."""

    features: np.ndarray  # (rows, networks, features)
    intercepts: np.ndarray  # (rows, 3): constant within a query, so they affect no ranking
    y_true: np.ndarray
    sample_weight: np.ndarray
    fold_indices: np.ndarray

    @classmethod
    def from_parts(cls, parts: list["TrainingRows"]) -> "TrainingRows":
        return cls(*map(np.concatenate, zip(*(vars(part).values() for part in parts), strict=True)))

    def __getitem__(self, rows: np.ndarray) -> "TrainingRows":
        return TrainingRows(*(values[rows] for values in vars(self).values()))

    def fit_weights(
        self, features: np.ndarray, penalty: float, prior_mean: np.ndarray, lower_bound: float
    ) -> np.ndarray:
        """Return the logistic weights of the columns of `features`, with free intercepts."""
        column_counts = features.shape[1], self.intercepts.shape[1]
        offsets = features @ prior_mean
        intercept = -np.log(np.average(np.exp(offsets), weights=self.sample_weight))
        weights = fit_logistic(
            np.hstack([features, self.intercepts]),
            self.y_true,
            self.sample_weight,
            np.repeat([penalty, INTERCEPT_PENALTY], column_counts),
            np.append(prior_mean, [intercept, 1, 0]),
            np.repeat([lower_bound, -np.inf], column_counts),
        )
        return weights[: column_counts[0]]


def read_default_weights() -> np.ndarray:
    weights = json.loads(files(__package__).joinpath(DEFAULT_WEIGHTS_FILE).read_text())
    return np.array([weights[name] for name in FEATURE_NAMES])


def fit_model(rows: TrainingRows, defaults: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Return each network's non-negative scale, and the (networks, features) weights.

    The scales multiply the scores under `defaults`. The weights are shrunk toward that model.
    """
    row_count, network_count, _ = rows.features.shape
    scales = np.full(network_count, network_count**-0.5)
    if not row_count:
        return scales, np.outer(scales, defaults)
    if network_count > 1:
        scales = rows.fit_weights(rows.features @ defaults, NETWORK_PENALTY, scales, 0)
    prior_mean, features = np.outer(scales, defaults), rows.features.reshape(row_count, -1)
    weights = rows.fit_weights(features, FEATURE_PENALTY, prior_mean.ravel(), -np.inf)
    return scales, weights.reshape(prior_mean.shape)


def compute_scores(features: np.ndarray, weights: np.ndarray) -> np.ndarray:
    """Return the (nodes, queries) scores of features and weights that share their first axes."""
    return np.tensordot(weights.astype(np.float32), features, weights.ndim)


def rank_non_seeds(scores: np.ndarray, seeds: sparse.csr_array, top_k: int) -> np.ndarray:
    """Return each query's `top_k` nodes, best first. Its seeds rank last."""
    scores = np.array(scores.T, np.float32, order="C")
    scores[seeds.nonzero()] = -np.inf
    return find_top_k_indices(scores, top_k)


def sample_training_rows(
    queries: Queries, networks: list[NetworkMatrices], weights: np.ndarray, seed: int
) -> TrainingRows:
    """Return the hidden seeds, the top non-seeds under `weights`, and a sample of the rest."""
    features, parts = compute_features(networks, queries.seeds), []
    scores = compute_scores(features, np.tile(weights, (len(networks), 1)))
    for query, top_nodes in enumerate(rank_non_seeds(scores, queries.seeds, TOP_NEGATIVES)):
        seeds, hidden = queries.seeds[[query]].indices, queries.hidden[[query]].indices
        nodes = np.setdiff1d(np.union1d(top_nodes, hidden), seeds)
        others = np.delete(np.arange(len(scores)), np.append(nodes, seeds))
        rng = np.random.default_rng([seed, queries.set_indices[query], queries.fold_indices[query]])
        sample = rng.choice(others, min(RANDOM_NEGATIVES, len(others)), replace=False)
        row_weights = np.repeat([1, len(others) / max(len(sample), 1)], [len(nodes), len(sample)])
        nodes = np.append(nodes, sample)
        intercepts = [1, np.log(len(hidden) / len(scores)), np.log(len(seeds))]
        parts.append(
            TrainingRows(
                features[..., query][..., nodes].transpose(2, 0, 1),
                np.tile(intercepts, (len(nodes), 1)),
                np.isin(nodes, hidden),
                row_weights / len(hidden),
                np.full(len(nodes), queries.fold_indices[query]),
            )
        )
    return TrainingRows.from_parts(parts)


def count_hits(
    queries: Queries, networks: list[NetworkMatrices], fold_weights: list[np.ndarray]
) -> np.ndarray:
    """Return the hidden seeds within RECALL_RANKS, with shape (queries, methods, ranks).

    The methods are the model; WALK_FEATURES and the degree in the last network, which is the
    union; and, of several, each network alone. Even folds are scored with `fold_weights[0]`,
    and odd folds with `fold_weights[1]`.
    """
    features = compute_features(networks, queries.seeds)
    even_scores, odd_scores = (compute_scores(features, weights) for weights in fold_weights)
    methods = [
        np.where(queries.fold_indices % 2, odd_scores, even_scores),
        *features[-1, : len(WALK_FEATURES)],
        np.broadcast_to(networks[-1].degrees[:, None], even_scores.shape),
    ]
    if len(networks) > 1:
        defaults = read_default_weights()
        methods += (compute_scores(network_features, defaults) for network_features in features)
    hidden, hits = queries.hidden.toarray(), []
    for scores in methods:
        top_nodes = rank_non_seeds(scores, queries.seeds, max(RECALL_RANKS))
        is_hit = np.take_along_axis(hidden, top_nodes, axis=1)
        hits.append([is_hit[:, :rank].sum(axis=1) for rank in RECALL_RANKS])
    return np.transpose(hits, (2, 0, 1))
