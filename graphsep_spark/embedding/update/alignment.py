"""Linear alignment of a new fit, whose axes are arbitrary, with a previous embedding space."""

from dataclasses import dataclass
from functools import partial
from typing import Any

import numpy as np
import pyarrow as pa

from graphsep_spark.embedding.space import EmbeddingSpace
from graphsep_spark.embedding.tables import to_matrix
from graphsep_spark.embedding.update.id_join import join_ids
from graphsep_spark.embedding.views import ViewWeights
from graphsep_spark.linalg.least_squares import solve_procrustes, solve_ridge
from graphsep_spark.runtime.resources import Resources
from graphsep_spark.runtime.thread_limits import use_single_thread
from graphsep_spark.storage.store import Store
from graphsep_spark.summary_records import SummaryFields

RIDGE_PENALTY = 0.3  # relative to the mean squared norm of one vector
# Unconstrained least squares would shrink unpredictable directions to zero over repeated refits.
SINGULAR_VALUE_RANGE = 0.5, 2.0
MIN_ANCHOR_COUNT, MAX_ANCHOR_COUNT = 10, 1 << 14
HOLDOUT_STRIDE = 5
MIN_AGREEMENT = 0.1


@dataclass(frozen=True)
class AlignmentResult(SummaryFields):
    """Whether the new vectors lie in the space of the previous embedding."""

    section = "space"
    kept: bool
    common_nodes: int | None = None
    agreement: float | None = None  # R² of the previous vectors on held-out nodes
    why: str | None = None  # the reason, if `kept` is false


def fit_alignment(
    resources: Resources,
    previous_store: Store,
    previous_map: np.ndarray | None,
    space: EmbeddingSpace,
    view_weights: ViewWeights,
) -> tuple[np.ndarray | None, AlignmentResult]:
    """Return the map onto the previous embedding (None if unnecessary or poor) and its quality.

    `previous_map` is reused if it still reproduces the previous vectors.
    """
    workers, parts = resources.workers, previous_store.list_parts("embedding")
    part_indices = join_ids(workers, space, partial(_read_part_ids, previous_store), parts)
    current_indices = np.concatenate(part_indices)
    common_nodes = np.sort(current_indices[current_indices >= 0])
    insufficient_overlap = AlignmentResult(
        False, len(common_nodes), why="the two graphs share too few nodes"
    )
    if not len(common_nodes):
        return None, insufficient_overlap
    anchors = subsample_anchors(common_nodes, resources, space.count_columns(view_weights))
    anchor_rows = [np.flatnonzero(np.isin(indices, anchors)) for indices in part_indices]
    task_args = [
        (part, row_indices)
        for part, row_indices in zip(parts, anchor_rows, strict=True)
        if len(row_indices)
    ]
    target = np.concatenate(workers.map(partial(_read_part_vectors, previous_store), task_args))
    target = target[np.argsort(current_indices[np.isin(current_indices, anchors)])]
    source = gather_vectors(resources, space, view_weights, anchors)
    with use_single_thread():
        mapped = (
            source @ previous_map
            if previous_map is not None and len(previous_map) == source.shape[1]
            else source
        )
        if mapped.shape == target.shape and np.allclose(mapped, target, atol=1e-5):
            reused_map = None if mapped is source else previous_map
            return reused_map, AlignmentResult(True, len(common_nodes), 1.0)
        if len(common_nodes) < MIN_ANCHOR_COUNT:
            return None, insufficient_overlap
        agreement = _compute_holdout_r2(source, target)
        if agreement < MIN_AGREEMENT:
            return None, AlignmentResult(
                False, len(common_nodes), agreement, "the graphs are too unlike"
            )
        return _fit_bounded_map(source, target), AlignmentResult(True, len(common_nodes), agreement)


def subsample_anchors(nodes: np.ndarray, resources: Resources, dim: int) -> np.ndarray:
    """Return an evenly spaced subset of `nodes` that fits the memory limit for samples."""
    max_count = min(MAX_ANCHOR_COUNT, max(resources.limits.sample_bytes // (16 * dim), 1000))
    return nodes[:: -(-len(nodes) // max_count) or 1]


def gather_vectors(
    resources: Resources, space: EmbeddingSpace, view_weights: ViewWeights, nodes: np.ndarray
) -> np.ndarray:
    """Return the vectors of the sorted `nodes` as an array in this process."""
    task = partial(_read_selected_vectors, space, view_weights)
    return np.concatenate(resources.workers.map(task, space.group_by_block(nodes)))


def fit_linear_map(source: np.ndarray, target: np.ndarray, prior_map: np.ndarray) -> np.ndarray:
    """Solve `source @ M ~ target` by ridge regression, shrinking M toward `prior_map`."""
    gram = (source.T @ source).astype(np.float64)
    penalty = RIDGE_PENALTY * (np.trace(gram) / len(source) or 1)
    return solve_ridge(gram, source.T @ target, penalty, prior_map)


def _fit_bounded_map(source: np.ndarray, target: np.ndarray) -> np.ndarray:
    """Fit a linear map shrunk toward the Procrustes rotation, with clipped singular values."""
    rotation = solve_procrustes((source.T @ target).astype(np.float64))
    scale = np.linalg.norm(target) / (np.linalg.norm(source) or 1)
    unconstrained = fit_linear_map(source, target, scale * rotation)
    left, singular_values, right = np.linalg.svd(unconstrained, full_matrices=False)
    return (left * singular_values.clip(*SINGULAR_VALUE_RANGE) @ right).astype(np.float32)


def _compute_holdout_r2(source: np.ndarray, target: np.ndarray) -> float:
    is_holdout = np.arange(len(source)) % HOLDOUT_STRIDE == HOLDOUT_STRIDE // 2
    residuals = (
        source[is_holdout] @ _fit_bounded_map(source[~is_holdout], target[~is_holdout])
        - target[is_holdout]
    )
    total_variance = np.sum((target[is_holdout] - target.mean(axis=0)) ** 2, dtype=np.float64)
    return round(float(1 - np.sum(residuals**2, dtype=np.float64) / (total_variance or 1)), 4)


def _read_part_ids(store: Store, part: Any) -> pa.ChunkedArray:
    return store.get_part("embedding", part, ["node"])["node"]


def _read_part_vectors(store: Store, selection: tuple[Any, np.ndarray]) -> np.ndarray:
    return to_matrix(store.get_part("embedding", selection[0])["vector"])[selection[1]]


def _read_selected_vectors(
    space: EmbeddingSpace, view_weights: ViewWeights, selection: tuple[slice, np.ndarray]
) -> np.ndarray:
    return space.read_vectors(view_weights, selection[0])[selection[1]]
