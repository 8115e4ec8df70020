"""Simulate the relation of homophily to linear F1 on random partition graphs."""

from contextlib import ExitStack
from dataclasses import dataclass, replace
from itertools import product
from typing import Any, NamedTuple

import numpy as np
from scipy import sparse

from graphsep_spark.embedding.embedder import Embedder
from graphsep_spark.embedding.matrices.representations import (
    DEEPGRAPHLET,
    MATRICES,
    get_representation,
)
from graphsep_spark.embedding.unsupervised import build_nonempty_matrices
from graphsep_spark.embedding.views import ViewKey
from graphsep_spark.errors import InputError
from graphsep_spark.evaluation.cross_validation import cross_validate_linear_svm
from graphsep_spark.evaluation.folds import build_stratified_folds
from graphsep_spark.graph.build import build_graph_from_edges
from graphsep_spark.runtime.resources import Resources
from graphsep_spark.selection.homophily import (
    HOMOPHILY_MEASURES,
    compute_correlation,
    compute_homophily,
)
from graphsep_spark.settings.embedding import EmbeddingSettings
from graphsep_spark.settings.runtime import RuntimeSettings
from graphsep_spark.summary_records import SummaryFields

DEFAULT_DIM = 16
NODE_COUNT = 240
COMMUNITY_COUNTS = (2, 3, 5, 8)
MEAN_DEGREES = (6, 9, 12, 18, 24)
MAX_INSIDE_FRACTION = 0.95


class PartitionGraphSpec(NamedTuple):
    """Parameters of one random partition graph. The fields are columns of `simulation`."""

    communities: int
    mean_degree: int
    inside: float  # the expected fraction of intra-community edges
    seed: int


@dataclass(frozen=True)
class SimulationSummary(SummaryFields):
    """The simulation's size and each homophily measure's correlation with linear F1."""

    section = "simulation"
    graphs: int
    nodes: int
    representation: str
    dim: Any
    correlations: dict[str, float | None]


def resolve_simulation_settings(settings: EmbeddingSettings) -> EmbeddingSettings:
    """Apply the defaults (DeepWalk matrix, 16 dimensions) and validate the settings."""
    name = DEEPGRAPHLET[0].name if settings.representation == "auto" else settings.representation
    dim = settings.dim or DEFAULT_DIM
    if (
        get_representation(name) not in MATRICES
        or not isinstance(dim, int)
        or dim > NODE_COUNT // 2
    ):
        raise InputError(
            f"`simulate` needs a matrix as --representation and an integer --dim of at most "
            f"{NODE_COUNT // 2}; got {name!r} and {dim!r}."
        )
    return replace(settings, representation=name, dim=dim)


def build_graph_specs(mixing_steps: int, seed: int) -> list[PartitionGraphSpec]:
    """Return a seeded spec for each community count, mean degree and mixing level."""
    fractions = np.linspace(MAX_INSIDE_FRACTION, 0, mixing_steps).tolist()
    grid = list(product(COMMUNITY_COUNTS, MEAN_DEGREES, fractions))
    seeds = np.random.default_rng(seed).integers(2**32, size=len(grid)).tolist()
    return [
        PartitionGraphSpec._make([*point, graph_seed])
        for point, graph_seed in zip(grid, seeds, strict=True)
    ]


def sample_partition_edges(spec: PartitionGraphSpec) -> tuple[np.ndarray, np.ndarray]:
    """Return the (src, dst) arrays of a random graph. Node v is in `v % spec.communities`."""
    src, dst = np.triu_indices(NODE_COUNT, 1)
    community_size = NODE_COUNT // spec.communities
    probabilities = spec.mean_degree * np.where(
        (dst - src) % spec.communities,
        (1 - spec.inside) / (NODE_COUNT - community_size),
        spec.inside / (community_size - 1),
    )
    is_edge = np.random.default_rng(spec.seed).random(len(src)) < probabilities
    return src[is_edge], dst[is_edge]


def evaluate_graph(
    spec: PartitionGraphSpec,
    settings: EmbeddingSettings,
    running_settings: RuntimeSettings,
    fold_count: int,
) -> dict[str, Any] | None:
    """Return one graph's homophily and linear F1, or None if its matrix is empty."""
    seed = running_settings.seed
    graph = replace(build_graph_from_edges(*sample_partition_edges(spec)), key="simulated")
    resources, view_key = Resources(running_settings, ExitStack()), ViewKey(settings.representation)
    embedder, workers = Embedder(resources, graph, settings, seed), resources.workers
    matrices = build_nonempty_matrices(embedder, [get_representation(view_key.representation)])
    if not matrices:
        return None
    nodes = np.arange(graph.node_count)
    vectors = embedder.compute_views(matrices, [view_key]).space.collect_sample(
        workers, [view_key], nodes
    )
    communities = np.array(graph.ids.to_pylist(), int) % spec.communities
    label_matrix = sparse.csr_array(communities[:, None] == np.arange(spec.communities))
    folds = build_stratified_folds(label_matrix, fold_count, seed)
    scores = cross_validate_linear_svm(vectors, {view_key: 1}, label_matrix, folds, workers, seed)
    (measures,) = compute_homophily(
        matrices[view_key.representation].blocks, label_matrix, [nodes], workers
    )
    return spec._asdict() | measures | {"linear_f1": scores.f1}


def correlate_with_f1(rows: list[dict[str, Any]]) -> dict[str, float | None]:
    """Return each homophily measure's Pearson correlation with the linear F1."""
    linear_f1 = [row["linear_f1"] for row in rows]
    return {
        name: compute_correlation([row[name] for row in rows], linear_f1)
        for name in HOMOPHILY_MEASURES
    }
