"""Modules: k-means clusters of an embedding."""

import math
import warnings

import numpy as np
from sklearn.cluster import KMeans
from sklearn.exceptions import ConvergenceWarning

from graphsep_spark.embedding.space import EmbeddingSpace, ViewSample
from graphsep_spark.linalg.scaling import normalize_rows
from graphsep_spark.runtime.workers import Workers

RESTART_COUNT = 4
SAMPLE_NODES = 50_000
SAMPLE_NODES_PER_MODULE = 40


def choose_module_count(node_count: int, requested: int | None) -> int:
    """Return `requested`, or about sqrt(node_count / 2)."""
    return requested or max(2, round(math.sqrt(node_count / 2)))


def get_sample_size(node_count: int, module_count: int) -> int:
    """Return the number of nodes to fit the centers on. The rest join their nearest center."""
    return min(node_count, max(SAMPLE_NODES, SAMPLE_NODES_PER_MODULE * module_count))


def cluster_nodes(
    space: EmbeddingSpace, module_count: int, seed: int, workers: Workers
) -> np.ndarray:
    """Return each node's k-means cluster on unit vectors, numbered by descending size.

    There are fewer than `module_count` clusters if there are fewer distinct vectors. Each restart
    is single-threaded, so the result does not depend on the number of cores.
    """
    node_count = space.node_count
    rng = np.random.default_rng(seed)
    seeds = rng.integers(2**31, size=RESTART_COUNT).tolist()
    rows = np.sort(rng.choice(node_count, get_sample_size(node_count, module_count), replace=False))
    sample = space.collect_sample(workers, space.views, rows)
    with warnings.catch_warnings():
        warnings.filterwarnings("ignore", "Number of distinct clusters", ConvergenceWarning)
        models = workers.map(_fit_kmeans, seeds, sample, module_count, label="k-means")
    best_model = min(models, key=lambda model: model.inertia_)
    assignments = np.concatenate(
        workers.map(_assign_clusters, space.spans, space, workers.broadcast_value(best_model))
    )
    largest_first = np.argsort(-np.bincount(assignments), kind="stable")
    return np.argsort(largest_first)[assignments]


def _fit_kmeans(seed: int, sample: ViewSample, cluster_count: int) -> KMeans:
    (vectors,) = sample.values()
    return KMeans(cluster_count, n_init=1, random_state=seed, copy_x=False).fit(
        normalize_rows(vectors)
    )


def _assign_clusters(span: slice, space: EmbeddingSpace, model: KMeans) -> np.ndarray:
    (view,) = space.views.values()
    return model.predict(normalize_rows(view.read_rows(span)))
