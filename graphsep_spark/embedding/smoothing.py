"""Views smoothed over the graph: neighbor means, random-walk diffusion and GDV features."""

from dataclasses import dataclass
from functools import partial
from typing import Any

import numpy as np

from graphsep_spark.embedding.edge_features import compute_edge_features
from graphsep_spark.embedding.matrices.building import RepresentationMatrix
from graphsep_spark.embedding.matrices.edge_matrices import TransitionReader
from graphsep_spark.embedding.views import ScalingParameters, View
from graphsep_spark.graph.graph import Graph
from graphsep_spark.graphlets.catalog import get_gdv_orbits
from graphsep_spark.graphlets.orbits import Orbits
from graphsep_spark.linalg.blocks import BlockMatrix
from graphsep_spark.linalg.grid import Grid
from graphsep_spark.linalg.row_blocks import RowBlocks, compute_block_boundaries
from graphsep_spark.linalg.scaling import (
    Standardizer,
    compute_column_means,
    invert_positive,
    normalize_rows,
)
from graphsep_spark.runtime.resources import Resources
from graphsep_spark.runtime.thread_limits import use_single_thread
from graphsep_spark.storage.store import Store

WHITENING_EPSILON = 1e-4  # added to each variance, relative to the largest


@dataclass(frozen=True)
class _ViewMetadata:
    """The cached result of a smoothing stage."""

    column_count: int
    scale_names: tuple[str, ...]


def build_neighbor_mean_view(resources: Resources, name: str, graph: Graph, view: View) -> View:
    """Return the view whose row u is the normalized mean of `view` over u's neighbors."""
    return _run_view_stage(resources, f"neighbours-{name}", _compute_neighbor_means, graph, view)


def build_product_view(
    resources: Resources, graph: Graph, matrix: RepresentationMatrix, view: View
) -> View:
    """Return the normalized square roots of `matrix @ view`."""
    name = f"product-{matrix.representation.name}"
    return _run_view_stage(resources, name, _compute_product, graph, matrix, view)


def _compute_product(
    resources: Resources, store: Store, graph: Graph, matrix: RepresentationMatrix, view: View
) -> _ViewMetadata:
    grid = Grid.from_matrix(resources.workers, matrix.blocks)
    return _write_view(store, compute_product_roots(grid, view), {})


def compute_product_roots(matrix: Grid, view: View) -> RowBlocks:
    """Return the square roots of `matrix @ view`, with rows of unit norm."""
    shape = matrix.shape[1], view.column_count
    product = matrix.multiply(RowBlocks.from_function(matrix.workers, shape, view.read_rows))
    roots = product.transform_blocks(np.sqrt, buffer=product)
    return roots.transform_blocks(normalize_rows, buffer=roots)


def build_diffusion_view(resources: Resources, graph: Graph, view: View, step_count: int) -> View:
    """Return `ln(1 + x / column mean)`, where x averages `view` over 1 to `step_count` steps.

    This is the DeepWalk matrix formula with a thin factor in place of the identity. Diffusion
    correlates the columns, so they are then whitened, and the rows are normalized.
    """
    return _run_view_stage(resources, "diffusion", _compute_diffusion, graph, view, step_count)


def build_gdv_view(resources: Resources, graph: Graph, orbits: Orbits) -> View:
    """Return standardized log orbit counts with their one-hop and two-hop means."""
    return _run_view_stage(resources, "gdv-features", _compute_gdv_features, graph, orbits)


def _run_view_stage(
    resources: Resources, name: str, compute: Any, graph: Graph, *inputs: Any
) -> View:
    with resources.time_step("smooth"):
        stage = resources.run_stage(name, compute, graph, *inputs)
    stored = BlockMatrix(
        stage.store, compute_block_boundaries(graph.node_count), stage.metadata.column_count
    )
    return View(stored, scales=(stage.store, stage.metadata.scale_names))


def _write_view(store: Store, vectors: RowBlocks, scales: ScalingParameters) -> _ViewMetadata:
    for name, values in scales.items():
        store.put(name, values)
    return _ViewMetadata(vectors.write_blocks(store).column_count, tuple(scales))


def _compute_neighbor_means(
    resources: Resources, store: Store, graph: Graph, view: View
) -> _ViewMetadata:
    means = compute_walk_sums(resources, graph, view, 1)
    return _write_view(store, means.transform_blocks(normalize_rows, buffer=means), {})


def _compute_diffusion(
    resources: Resources, store: Store, graph: Graph, view: View, step_count: int
) -> _ViewMetadata:
    scales: ScalingParameters = {}
    sums = compute_walk_sums(resources, graph, view, step_count)
    return _write_view(store, whiten_walk_sums(sums, scales), scales)


def compute_walk_sums(
    resources: Resources,
    graph: Graph,
    view: View,
    step_count: int,
    output_transitions: Grid | None = None,
) -> RowBlocks:
    """Return the sum of `T^k @ view` for k = 1 to `step_count`; T is the transition matrix.

    `output_transitions` holds a subset of T's rows, and restricts the result to those nodes.
    """
    workers, shape = resources.workers, (graph.node_count, view.column_count)
    transitions = Grid.from_matrix(workers, TransitionReader(graph))
    vectors = RowBlocks.from_function(workers, shape, view.read_rows)
    total, buffer = vectors, None
    for _ in range(step_count - 1):  # Horner's rule, alternating between two buffers
        next_total = transitions.multiply(total, addend=vectors, buffer=buffer)
        total, buffer = next_total, None if total is vectors else total
    if output_transitions:
        return output_transitions.multiply(total)
    return transitions.multiply(total, buffer=buffer)


def whiten_walk_sums(sums: RowBlocks, scales: ScalingParameters) -> RowBlocks:
    """Log-transform, center, whiten and normalize `sums` in place.

    Parameters missing from `scales` are estimated from these rows and added to it.
    """
    if "ratios" not in scales:
        means = sums.sum_blocks(np.sum, 0) / sums.boundaries[-1]
        scales["ratios"] = invert_positive(means).astype(np.float32)
    log_ratios = sums.transform_blocks(_compute_log_ratios, scales["ratios"], buffer=sums)
    if "centre" not in scales:
        scales["centre"] = compute_column_means(log_ratios)
    log_ratios = log_ratios.transform_blocks(np.subtract, scales["centre"], buffer=log_ratios)
    if "whitening" not in scales:
        with use_single_thread():
            variances, axes = np.linalg.eigh(log_ratios.compute_gram())
            deviations = np.sqrt(
                variances + WHITENING_EPSILON * max(variances[-1], WHITENING_EPSILON)
            )
            # ZCA whitening rotates the axes least, so each column keeps its meaning.
            scales["whitening"] = axes / deviations @ axes.T
    whitened = log_ratios.multiply(scales["whitening"], buffer=log_ratios)
    return whitened.transform_blocks(normalize_rows, buffer=whitened)


def _compute_log_ratios(block: np.ndarray, scales: np.ndarray, out: np.ndarray) -> None:
    np.multiply(block, scales, out=out)
    out += 1  # log1p is many times slower, and its precision near zero is not needed
    normalize_rows(np.log(out, out=out), out)


def _compute_gdv_features(
    resources: Resources, store: Store, graph: Graph, orbits: Orbits
) -> _ViewMetadata:
    scales: ScalingParameters = {}
    return _write_view(
        store, standardize_columns(compute_gdv_means(resources, graph, orbits), scales), scales
    )


def compute_gdv_means(resources: Resources, graph: Graph, orbits: Orbits) -> RowBlocks:
    """Return log orbit counts, their one-hop and two-hop means, and the edge features."""
    workers, shape = (
        resources.workers,
        (graph.node_count, len(get_gdv_orbits(orbits.graphlet_size))),
    )
    transitions = Grid.from_matrix(workers, TransitionReader(graph))
    log_counts = RowBlocks.from_function(workers, shape, partial(_read_log_gdv, orbits))
    one_hop = transitions.multiply(log_counts)
    others = [one_hop, transitions.multiply(one_hop), *compute_edge_features(resources, graph)]
    column_count = shape[1] + sum(features.column_count for features in others)
    return log_counts.transform_blocks(concatenate_columns, *others, column_count=column_count)


def _read_log_gdv(orbits: Orbits, span: slice) -> np.ndarray:
    return np.log1p(orbits.read_gdv_rows(span).astype(np.float32))


def concatenate_columns(*blocks: np.ndarray, out: np.ndarray) -> None:
    np.concatenate(blocks, axis=1, out=out)


def standardize_columns(features: RowBlocks, scales: ScalingParameters | None = None) -> RowBlocks:
    """Center the columns in place and scale them equally, to a mean squared row norm of 1.

    Parameters missing from `scales` are estimated from these rows and added to it.
    """
    scales = {} if scales is None else scales
    if not scales:
        fitted = Standardizer.from_blocks(features).with_total_variance()
        scales |= {"centre": fitted.mean, "stretch": fitted.scale.astype(np.float32)}
    standardizer = Standardizer(scales["centre"], scales["stretch"])
    return features.transform_blocks(standardizer.transform, buffer=features)
