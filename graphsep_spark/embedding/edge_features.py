"""Views and features derived from edge direction and edge weights."""

from functools import partial

import numpy as np

from graphsep_spark.embedding.matrices.edge_matrices import (
    TransitionReader,
    compute_mean_weight,
    sum_rows,
)
from graphsep_spark.embedding.matrices.representations import DIRECTED_GPMI
from graphsep_spark.embedding.views import GDV_FEATURES, ViewKey, ViewWeights
from graphsep_spark.graph.graph import Graph
from graphsep_spark.graphlets.directed import get_directed_orbits
from graphsep_spark.graphlets.directed_catalog import DIRECTED_ORBIT_COLUMNS
from graphsep_spark.linalg.blocks import BlockMatrix
from graphsep_spark.linalg.grid import Grid
from graphsep_spark.linalg.row_blocks import RowBlocks
from graphsep_spark.runtime.resources import Resources

# Out-neighbors and in-neighbors. Together they have the weight of gpmi0.
DIRECTED_VIEW_WEIGHTS = {ViewKey(matrix.name, None, "roots"): 0.7 for matrix in DIRECTED_GPMI}
DIRECTED_GDV_WEIGHT = 0.8  # direction makes the GDV features four times as wide
POWER_MEAN_EXPONENTS = 0.25, 1, 4  # from typical weights to the largest weights


def get_directed_view_weights(graph: Graph) -> ViewWeights:
    """Return the weights of the additional default views of a directed graph."""
    return DIRECTED_VIEW_WEIGHTS if graph.directed else {}


def get_directed_gdv_weights(graph: Graph) -> ViewWeights:
    return {GDV_FEATURES: DIRECTED_GDV_WEIGHT} if graph.directed else {}


def count_edge_features(graph: Graph) -> int:
    """Return the total column count of `compute_edge_features`."""
    weight_count = (1 + len(POWER_MEAN_EXPONENTS)) * len(graph.edge_directions)
    base_count = graph.directed * len(DIRECTED_ORBIT_COLUMNS) + graph.weighted * weight_count
    return base_count * (1 + len(graph.edge_directions))


def compute_edge_features(resources: Resources, graph: Graph) -> list[RowBlocks]:
    """Return the direction and weight features of each node, and their neighbor means.

    The features are log directed orbit counts and log statistics of the edge weights.
    """
    workers, base_features = resources.workers, []
    if graph.directed:
        counts = get_directed_orbits(resources, graph).counts
        base_features.append(
            RowBlocks.from_function(workers, counts.shape, partial(_read_log_counts, counts))
        )
    if graph.weighted:
        weight_unit = compute_mean_weight(graph, resources.engine)
        read_rows = partial(_compute_weight_features, graph, weight_unit)
        column_count = (1 + len(POWER_MEAN_EXPONENTS)) * len(graph.edge_directions)
        base_features.append(
            RowBlocks.from_function(workers, (graph.node_count, column_count), read_rows)
        )
    transition_grids = (
        Grid.from_matrix(workers, TransitionReader(graph, direction))
        for direction in graph.edge_directions
        if base_features
    )
    return base_features + [
        grid.multiply(features) for grid in transition_grids for features in base_features
    ]


def _read_log_counts(counts: BlockMatrix, span: slice) -> np.ndarray:
    return np.log1p(counts.read_rows(span).astype(np.float32))


def _compute_weight_features(graph: Graph, weight_unit: float, span: slice) -> np.ndarray:
    """Return log1p of the sum and power means of each node's weights over `weight_unit`."""
    columns = []
    for rows in (graph.read_edge_rows(span, direction) for direction in graph.edge_directions):
        weights = rows.data.astype(np.float64) / weight_unit
        degrees = np.maximum(np.diff(rows.indptr), 1)
        columns.append(sum_rows(rows) / weight_unit)
        for exponent in POWER_MEAN_EXPONENTS:
            rows.data = weights**exponent
            columns.append((sum_rows(rows) / degrees) ** (1 / exponent))
    return np.log1p(np.column_stack(columns)).astype(np.float32)
