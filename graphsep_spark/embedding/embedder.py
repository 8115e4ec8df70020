"""The embedder, which builds a graph's matrices and computes the requested views."""

from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field, replace
from functools import partial

from graphsep_spark.embedding import smoothing
from graphsep_spark.embedding.estimates import estimate_onmtf_cost
from graphsep_spark.embedding.factors import (
    Factorization,
    build_eigenmaps,
    factorize_matrix,
    resolve_dimension,
)
from graphsep_spark.embedding.matrices.building import RepresentationMatrix, build_matrix
from graphsep_spark.embedding.matrices.edge_matrices import check_edge_attributes_used
from graphsep_spark.embedding.matrices.plan import DEFAULT_APPROXIMATION, ApproximationOptions
from graphsep_spark.embedding.matrices.representations import (
    GPMI,
    Representation,
    get_representation,
)
from graphsep_spark.embedding.space import EmbeddingSpace
from graphsep_spark.embedding.views import (
    GDV_FEATURES,
    PRODUCT_VIEW,
    ComputedRows,
    Transform,
    View,
    ViewKey,
)
from graphsep_spark.errors import InputError
from graphsep_spark.factorize.dimension import DIMENSIONS, get_default_dim
from graphsep_spark.graph.graph import Graph
from graphsep_spark.graphlets.planner import Planner
from graphsep_spark.graphlets.stages import create_planner, get_gdv_orbit_counts
from graphsep_spark.linalg.blocks import BlockMatrix
from graphsep_spark.linalg.row_blocks import compute_block_boundaries
from graphsep_spark.runtime.limits import require_memory
from graphsep_spark.runtime.resources import Resources
from graphsep_spark.settings.embedding import EmbeddingSettings, MatrixSettings
from graphsep_spark.settings.factorization import FactorizationSettings
from graphsep_spark.settings.option import extract_settings
from graphsep_spark.summary_records import SummaryRecord

BASE_STORED_ARRAYS = 8  # n x d arrays that a run stores, in addition to one per view


@dataclass(frozen=True)
class Embedder:
    """A graph and its embedding settings. It is stateless; results come from cached stages."""

    resources: Resources
    graph: Graph
    settings: EmbeddingSettings
    seed: int
    approximation: ApproximationOptions = DEFAULT_APPROXIMATION
    layers: Mapping[str, Graph] = field(default_factory=dict)  # by name, if `graph` is their union

    def split_layers(self) -> dict[str, "Embedder"]:
        """Return an embedder for each network in `layers`."""
        return {name: replace(self, graph=layer, layers={}) for name, layer in self.layers.items()}

    @property
    def planner(self) -> Planner:
        return create_planner(self.resources, self.graph, self.settings)

    @property
    def max_dim(self) -> int:
        """The factor dimension, or its upper bound if `dim` is "auto"."""
        node_count, dim = self.graph.node_count, self.settings.dim
        return (
            min(DIMENSIONS[-1], node_count) if dim == "auto" else dim or get_default_dim(node_count)
        )

    def check_settings(self) -> None:
        """Validate the settings against the graph and the memory limit before any work."""
        node_count, dim = self.graph.node_count, self.settings.dim
        check_edge_attributes_used(self.graph, self.settings.representation)
        if isinstance(dim, int) and dim > node_count:
            raise InputError(
                f"--dim is {dim}, but the graph has only {node_count} nodes to embed. Lower --dim,"
                " or omit it to use the default for this graph."
            )
        self.check_memory(self.max_dim)

    def check_memory(self, dim: int) -> None:
        """Check that ONMTF in `dim` dimensions fits in memory, and reserve its storage."""
        node_count, limits = self.graph.node_count, self.resources.limits
        description = f"ONMTF of {node_count:,} nodes in {dim} dimensions"
        require_memory(
            self.estimate_onmtf_bytes(dim), limits.free_bytes, description, "lower --dim"
        )
        self.resources.reserve_storage(BASE_STORED_ARRAYS * 4 * node_count * dim)

    def estimate_onmtf_bytes(self, dim: int) -> float:
        is_remote = self.resources.workers.is_remote
        return estimate_onmtf_cost(
            self.graph.node_count, dim, 0, 0, is_remote, self.settings
        ).memory

    def build_matrices(
        self,
        representations: Iterable[Representation],
        approximations: Mapping[str, ApproximationOptions] | None = None,
    ) -> dict[str, RepresentationMatrix]:
        """Return each representation's matrix by name. `approximations` override the default."""
        settings = extract_settings(self.settings, MatrixSettings)
        approximations = approximations or {}
        build = partial(build_matrix, self.resources, self.graph)
        return {
            spec.name: build(
                spec, settings, self.seed, approximations.get(spec.name, self.approximation)
            )
            for spec in representations
        }

    def compute_views(
        self, matrices: Mapping[str, RepresentationMatrix], view_keys: Iterable[ViewKey]
    ) -> "Embedding":
        """Factorize the matrices that `view_keys` refer to, and return those views."""
        views, factors = {}, {}
        summary_records: list[SummaryRecord] = [
            record for matrix in matrices.values() for record in matrix.summary_records
        ]
        for view_key in view_keys:
            self.resources.reserve_storage(
                4 * self.graph.node_count * (view_key.dim or self.max_dim)
            )
            if view_key == GDV_FEATURES:
                orbits, orbit_notes = get_gdv_orbit_counts(
                    self.resources, self.graph, self.settings
                )
                summary_records += orbit_notes
                views[view_key] = smoothing.build_gdv_view(self.resources, self.graph, orbits)
            elif get_representation(view_key.representation).method == "eigenmaps":
                views[view_key] = self._build_eigenmap_view(
                    matrices[view_key.representation], view_key
                )
            elif view_key.view == PRODUCT_VIEW:
                factors[view_key] = self._factorize_matrix(matrices[GPMI[0].name], view_key.dim)
                matrix, basis = matrices[view_key.representation], View(factors[view_key].E, "unit")
                views[view_key] = smoothing.build_product_view(
                    self.resources, self.graph, matrix, basis
                )
            else:
                factors[view_key] = self._factorize_matrix(
                    matrices[view_key.representation], view_key.dim
                )
                views[view_key] = self._build_factor_view(factors[view_key], view_key)
        space = EmbeddingSpace(
            compute_block_boundaries(self.graph.node_count), self.graph.read_ids, views
        )
        return Embedding(space, factors, summary_records)

    def _factorize_matrix(self, matrix: RepresentationMatrix, dim: int | None) -> Factorization:
        dim = dim or resolve_dimension(self.resources, matrix, self.settings, self.seed)
        solver_settings = extract_settings(self.settings, FactorizationSettings)
        return factorize_matrix(self.resources, matrix, dim, solver_settings, self.seed)

    def _build_eigenmap_view(self, matrix: RepresentationMatrix, view_key: ViewKey) -> View:
        explicit_dim = self.settings.dim if isinstance(self.settings.dim, int) else None
        dim = view_key.dim or explicit_dim or get_default_dim(self.graph.node_count)
        stored = build_eigenmaps(self.resources, matrix, dim, self.seed)
        return View(stored, "none" if view_key.view == "raw" else "unit")

    def _build_factor_view(self, factors: Factorization, view_key: ViewKey) -> View:
        if view_key.view == "columns":
            return View(factors.P, "unit")
        row_view = make_row_view(view_key, factors.E, factors.S, self.settings)
        if get_representation(view_key.representation).method == "diffusion":
            return smoothing.build_diffusion_view(
                self.resources, self.graph, row_view, self.settings.window
            )
        if view_key.view == "neighbours":
            name = f"{factors.name}-{row_view.column_count}"
            return smoothing.build_neighbor_mean_view(self.resources, name, self.graph, row_view)
        return row_view


def make_row_view(
    view_key: ViewKey, E: BlockMatrix | ComputedRows, S: BlockMatrix, settings: EmbeddingSettings
) -> View:
    """Return the rows of E or E S as `view_key` transforms them, before any smoothing."""
    transform: Transform = "none" if view_key.view == "raw" else "unit"
    if (
        view_key.view == "roots"
        or get_representation(view_key.representation).method == "diffusion"
    ):
        transform = "roots"
    return View(E, transform, S if settings.node_vectors == "ES" else None)


@dataclass(frozen=True)
class Embedding:
    """An embedding space with its factorizations and summary records."""

    space: EmbeddingSpace
    factors: Mapping[ViewKey, Factorization] = field(default_factory=dict)
    summary_records: Iterable[SummaryRecord] = ()

    def add_views(self, views: Mapping[ViewKey, View]) -> "Embedding":
        """Return a copy of this embedding whose space also has `views`."""
        return replace(self, space=self.space.add_views(views))
