"""The unsupervised embedding, whose views are selected without labels."""

from dataclasses import replace

import numpy as np

from graphsep_spark.embedding.edge_features import (
    get_directed_gdv_weights,
    get_directed_view_weights,
)
from graphsep_spark.embedding.embedder import Embedder, Embedding
from graphsep_spark.embedding.layers import concatenate_layers
from graphsep_spark.embedding.matrices.building import RepresentationMatrix
from graphsep_spark.embedding.matrices.plan import ApproximationOptions, is_available
from graphsep_spark.embedding.matrices.representations import (
    ADJACENCY,
    DIFFUSION,
    GPMI,
    Representation,
    get_representation,
)
from graphsep_spark.embedding.nodes import measure_fragmentation
from graphsep_spark.embedding.views import GDV_FEATURES, PRODUCT_VIEW, ViewKey, ViewWeights
from graphsep_spark.errors import InputError
from graphsep_spark.settings.embedding import EmbeddingSettings

# The views capture communities, local neighborhoods and structural roles.
DEFAULT_VIEW_WEIGHTS = {
    ViewKey(DIFFUSION.name): 1.0,
    ViewKey(GPMI[1].name, None, PRODUCT_VIEW): 1.0,
    ViewKey(GPMI[0].name, None, "roots"): 1.0,
}
GDV_WEIGHT = 0.3
# More rounds improve P's orthogonality, but not the F1 of the fused vectors.
DEFAULT_ROUND_COUNT = 2
# One factor has too few dimensions for many components, so above this gpmi1 is factorized too.
MAX_FRAGMENTATION = 0.05
# Two-hop neighborhoods are large and mostly uninformative, and ONMTF's cost grows with them.
DEFAULT_GPMI1_TOP_K, MIN_ENTRIES_TO_SPARSIFY = 64, 1 << 20
# A hub of degree d creates d^2 entries. Those of its lowest-degree neighbors have the highest PMI.
MAX_FAN_OUT = 2048


def check_unsupervised_settings(settings: EmbeddingSettings) -> None:
    if settings.preset == "paper" and settings.representation == "auto":
        raise InputError("--preset paper requires --labels or an explicit --representation.")


def build_unsupervised_embedding(embedder: Embedder) -> tuple[Embedding, ViewWeights]:
    """Embed the representation named in the settings, or else the default fusion of views.

    Several networks are embedded separately, and their views are concatenated.
    """
    settings, graph = embedder.settings, embedder.graph
    if embedder.layers:
        layers = embedder.split_layers()
        return concatenate_layers(
            embedder.layers, {name: build_unsupervised_embedding(layers[name]) for name in layers}
        )
    if settings.representation != "auto":
        matrices = embedder.build_matrices([get_representation(settings.representation)])
        view_weights = {make_single_view_key(settings.representation, settings): 1.0}
        return embedder.compute_views(matrices, view_weights), view_weights
    embedder, matrices = apply_default_round_limit(embedder), {}
    view_weights = DEFAULT_VIEW_WEIGHTS | get_directed_view_weights(graph)
    if measure_fragmentation(embedder.resources, graph) > MAX_FRAGMENTATION:
        view_weights = {
            replace(key, view="roots") if key.view == PRODUCT_VIEW else key: weight
            for key, weight in view_weights.items()
        }
    for spec in (get_representation(view_key.representation) for view_key in view_weights):
        matrices |= build_nonempty_matrices(apply_default_top_k(embedder, spec), [spec])
    view_weights = {
        key: view_weights[key] for key in view_weights if key.representation in matrices
    }
    if GPMI[0].name not in matrices:  # the other default views derive from its factors
        matrices = embedder.build_matrices([ADJACENCY])
        view_weights = {ViewKey(ADJACENCY.name): 1.0}
    view_weights |= {GDV_FEATURES: GDV_WEIGHT} | get_directed_gdv_weights(graph)
    return embedder.compute_views(matrices, view_weights), view_weights


def apply_default_round_limit(embedder: Embedder) -> Embedder:
    """Return `embedder` with `DEFAULT_ROUND_COUNT` rounds, unless a stopping rule was chosen."""
    settings = embedder.settings
    has_default_limit = settings.max_rounds == EmbeddingSettings.max_rounds
    if has_default_limit and settings.tolerance is None and settings.solver == "fast":
        return replace(embedder, settings=replace(settings, max_rounds=DEFAULT_ROUND_COUNT))
    return embedder


def apply_default_top_k(embedder: Embedder, requested: Representation) -> Embedder:
    """Return `embedder` set to sparsify a large gpmi1, unless `exact` or `top_k` is set."""
    settings = embedder.settings
    if requested != GPMI[1] or settings.exact or settings.top_k:
        return embedder
    row_entries = embedder.planner.plan_rows(1, use_row_sums=False).entries
    if row_entries.sum() < max(
        MIN_ENTRIES_TO_SPARSIFY, 2 * np.minimum(row_entries, DEFAULT_GPMI1_TOP_K).sum()
    ):
        return embedder
    has_hubs = embedder.graph.degrees.max() > 2 * MAX_FAN_OUT
    approximation = ApproximationOptions(fan_out=MAX_FAN_OUT if has_hubs else None)
    return replace(
        embedder, settings=replace(settings, top_k=DEFAULT_GPMI1_TOP_K), approximation=approximation
    )


def build_nonempty_matrices(
    embedder: Embedder, requested: list[Representation]
) -> dict[str, RepresentationMatrix]:
    """Build the `requested` matrices and return those that have nonzero entries."""
    planner = embedder.planner
    matrices = embedder.build_matrices(
        candidate for candidate in requested if is_available(candidate, planner)
    )
    return {name: matrix for name, matrix in matrices.items() if matrix.nonzero_count}


def make_single_view_key(name: str, settings: EmbeddingSettings) -> ViewKey:
    return ViewKey(name, None, "raw" if settings.preset == "paper" else "rows")
