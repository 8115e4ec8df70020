"""Views of selected current nodes, computed by projecting their rows onto the saved factors."""

from collections.abc import Callable
from dataclasses import dataclass, field, replace
from functools import partial

import numpy as np
import pyarrow as pa

from graphsep_spark.embedding import smoothing
from graphsep_spark.embedding.embedder import Embedder, make_row_view
from graphsep_spark.embedding.matrices.edge_matrices import REVERSE_DIRECTION, TransitionReader
from graphsep_spark.embedding.matrices.plan import ApproximationOptions, is_available
from graphsep_spark.embedding.matrices.representations import (
    GPMI,
    REPRESENTATIONS_BY_NAME,
    Representation,
    get_representation,
)
from graphsep_spark.embedding.space import EmbeddingSpace
from graphsep_spark.embedding.update.drift import GraphChanges, remap_columns
from graphsep_spark.embedding.update.path_rows import compute_gpmi1_rows, is_local_change
from graphsep_spark.embedding.update.saved_model import SavedModel
from graphsep_spark.embedding.views import GDV_FEATURES, PRODUCT_VIEW, ComputedRows, View, ViewKey
from graphsep_spark.errors import InputError
from graphsep_spark.factorize.projection import project_products
from graphsep_spark.graph.shared_arrays import SharedArray
from graphsep_spark.graphlets.stages import get_gdv_orbit_counts
from graphsep_spark.linalg.blocks import Block, BlockMatrix, stack_blocks, take_rows
from graphsep_spark.linalg.grid import Grid, RowChunkReader
from graphsep_spark.linalg.row_blocks import RowBlocks, compute_block_boundaries
from graphsep_spark.linalg.tiles import build_tile
from graphsep_spark.runtime.thread_limits import use_single_thread
from graphsep_spark.storage.store import Store
from graphsep_spark.summary_records import Approximation, SummaryRecord

SWEEP_COUNT = 30  # P is nearly orthogonal, so coordinate descent converges quickly


def select_rows(matrix: BlockMatrix, row_indices: SharedArray) -> ComputedRows:
    """Return the matrix whose row i is row `row_indices[i]` of `matrix`, or zero if that is -1."""
    return ComputedRows(matrix.column_count, partial(_read_selected_rows, matrix, row_indices))


def _read_selected_rows(matrix: BlockMatrix, row_indices: SharedArray, span: slice) -> np.ndarray:
    indices = row_indices.values[span]
    rows = np.zeros((len(indices), matrix.column_count), np.float32)
    if (is_present := indices >= 0).any():
        rows[is_present] = take_rows(matrix.read_rows, matrix.boundaries, indices[is_present])
    return rows


def _read_overlaid_rows(
    fitted: ComputedRows, nodes: SharedArray, projected: BlockMatrix, span: slice
) -> np.ndarray:
    """Return the `projected` rows for `nodes`, and the `fitted` rows for all others."""
    node_span = slice(*np.searchsorted(nodes.values, [span.start, span.stop]).tolist())
    rows = fitted.read_rows(span)
    rows[nodes.values[node_span] - span.start] = projected.read_rows(node_span)
    return rows


@dataclass(frozen=True)
class _SubmatrixReader:
    """The rows `nodes` of `matrix` as a `RowChunkReader`, with optionally remapped columns."""

    matrix: RowChunkReader
    nodes: SharedArray
    shape: tuple[int, int]
    column_map: SharedArray | None = None

    @property
    def store(self) -> Store:
        return self.matrix.store

    def read_chunks(self, span: slice) -> list[Block]:
        boundaries = compute_block_boundaries(self.matrix.shape[0])
        rows = take_rows(
            lambda block_span: stack_blocks(self.matrix.read_chunks(block_span)),
            boundaries,
            self.nodes.values[span],
        )
        if self.column_map:
            rows = remap_columns(rows, self.column_map.values, self.shape[1])
        return [build_tile([rows])]


def project_nodes(
    embedder: Embedder, model: SavedModel, changes: GraphChanges, nodes: np.ndarray
) -> tuple[EmbeddingSpace, list[SummaryRecord]]:
    """Return the space of the sorted `nodes` only, with each of the model's views."""
    scratch = embedder.resources.scratch
    shared_nodes = SharedArray.from_values(scratch, "nodes", nodes)
    projector = _Projector(
        embedder,
        model,
        shared_nodes,
        SharedArray.from_values(scratch, "fit", changes.fitted_indices),
        changes.weight_ratio,
    )
    with use_single_thread():
        views = {view_key: projector.project_view(view_key) for view_key in model.view_weights}
    read_ids = partial(_read_selected_ids, embedder.graph.read_ids, shared_nodes)
    return EmbeddingSpace(
        compute_block_boundaries(len(nodes)), read_ids, views
    ), projector.summary_records


def _read_selected_ids(
    read_ids: Callable[[slice], pa.Array], nodes: SharedArray, span: slice
) -> pa.Array:
    node_indices = nodes.values[span]
    return read_ids(slice(int(node_indices[0]), int(node_indices[-1]) + 1)).take(
        node_indices - node_indices[0]
    )


@dataclass
class _Projector:
    """Computes a saved model's views of `nodes`, caching the projected factors."""

    embedder: Embedder
    model: SavedModel
    nodes: SharedArray
    fitted_indices: SharedArray
    weight_ratio: float
    summary_records: list[SummaryRecord] = field(default_factory=list)
    _factors: dict[tuple[str, str], BlockMatrix] = field(default_factory=dict)

    def project_view(self, view_key: ViewKey) -> View:
        """Return the view `view_key` of the selected nodes."""
        store = self.embedder.resources.scratch.get_child(
            f"{view_key.representation}-{view_key.view}"
        )
        if view_key.representation == GDV_FEATURES.representation:
            return View(
                select_rows(self._compute_gdv_features(view_key).write_blocks(store), self.nodes)
            )
        spec, settings = get_representation(view_key.representation), self.embedder.settings
        if view_key.view == "columns":
            return View(self._get_projected_factor(spec.base_matrix, "P"), "unit")
        if view_key.view == PRODUCT_VIEW:
            if not is_available(spec, self.embedder.planner):
                shape = len(self.nodes.values), view_key.dim or 0
                return View(BlockMatrix.from_array(np.zeros(shape, np.float32), store))
            rows = self._distribute_rows(self._build_current_matrix(spec, spec.name))
            basis = View(self._overlay_factor(GPMI[0]), "unit")
            return View(smoothing.compute_product_roots(rows, basis).write_blocks(store))
        matrix, is_diffusion = spec.base_matrix, spec.method == "diffusion"
        S = BlockMatrix.from_array(self.model.read_mixing(matrix.name), store.get_child("S"))
        if not is_diffusion and view_key.view != "neighbours":
            return make_row_view(view_key, self._get_projected_factor(matrix, "E"), S, settings)
        resources, graph = self.embedder.resources, self.embedder.graph
        view = make_row_view(view_key, self._overlay_factor(matrix), S, settings)
        with resources.time_step("smooth"):
            transitions = self._distribute_rows(TransitionReader(graph))
            step_count = settings.window if is_diffusion else 1
            sums = smoothing.compute_walk_sums(resources, graph, view, step_count, transitions)
            if is_diffusion:
                sums = smoothing.whiten_walk_sums(sums, self.model.read_scales(view_key))
                return View(sums.write_blocks(store))
            return View(sums.write_blocks(store), "unit")

    def _compute_gdv_features(self, view_key: ViewKey) -> RowBlocks:
        """Return all current nodes' GDV features, standardized as in the fit."""
        resources, graph = self.embedder.resources, self.embedder.graph
        orbits, orbit_notes = get_gdv_orbit_counts(resources, graph, self.embedder.settings)
        self.summary_records += orbit_notes
        with resources.time_step("smooth"):
            means = smoothing.compute_gdv_means(resources, graph, orbits)
            if means.column_count != view_key.dim:
                raise InputError(
                    f"The graph has {means.column_count} GDV features but the saved model has"
                    f" {view_key.dim}: five-node orbits fit the work limit on only one of the two"
                    " graphs. Pass --refit."
                )
            return smoothing.standardize_columns(means, self.model.read_scales(view_key))

    def _distribute_rows(self, matrix: RowChunkReader) -> Grid:
        """Distribute the selected nodes' rows of a matrix of the current graph."""
        rows = _SubmatrixReader(matrix, self.nodes, (len(self.nodes.values), matrix.shape[1]))
        return Grid.from_matrix(self.embedder.resources.workers, rows)

    def _overlay_factor(self, matrix: Representation) -> ComputedRows:
        """Return E for all current nodes: projected for the selected ones, else as fitted."""
        projected = self._get_projected_factor(matrix, "E")
        if (key := (matrix.name, "fitted")) not in self._factors:
            fitted = self._load_fitted_factor(matrix.name, "E", projected.column_count)
            store = self.embedder.resources.scratch.get_child("-".join(key))
            self._factors[key] = fitted.write_blocks(store)
        fitted_rows = select_rows(self._factors[key], self.fitted_indices)
        read_rows = partial(_read_overlaid_rows, fitted_rows, self.nodes, projected)
        return ComputedRows(projected.column_count, read_rows)

    def _load_fitted_factor(self, matrix_name: str, factor_name: str, dim: int) -> RowBlocks:
        read_rows = partial(self.model.read_factor, matrix_name, factor_name)
        shape = self.model.summary.nodes, dim
        return RowBlocks.from_function(self.embedder.resources.workers, shape, read_rows)

    def _get_projected_factor(self, matrix: Representation, factor_name: str) -> BlockMatrix:
        if (key := (matrix.name, factor_name)) not in self._factors:
            store = self.embedder.resources.scratch.get_child("-".join(key))
            self._factors[key] = self._project_factor(matrix, factor_name).write_blocks(store)
        return self._factors[key]

    def _project_factor(self, matrix: Representation, factor_name: str) -> RowBlocks:
        """Solve for the nodes' rows of E with the saved P fixed, or of P with E fixed."""
        embedder, name, S = self.embedder, matrix.name, self.model.read_mixing(matrix.name)
        resources, settings = embedder.resources, embedder.settings
        node_count = len(self.nodes.values)
        if factor_name == "P":
            matrix, S = _get_transposed_representation(matrix), S.T
        if not is_available(matrix, embedder.planner):
            return RowBlocks.from_function(resources.workers, (node_count, len(S)), lambda _: 0)
        source = self._build_current_matrix(matrix, name)
        with resources.time_step("project"):
            # A new node has no row in the fixed factor, so its column is dropped.
            rows = _SubmatrixReader(
                source, self.nodes, (node_count, self.model.summary.nodes), self.fitted_indices
            )
            fixed_factor = self._load_fitted_factor(
                name, "P" if factor_name == "E" else "E", len(S)
            )
            # Only adjacency matrices depend on the unit of the edge weights.
            is_adjacency = matrix.graphlet == 0 and matrix.transform == "none"
            scale = 1 / self.weight_ratio if is_adjacency else 1
            products = Grid.from_matrix(resources.workers, rows).multiply(fixed_factor, scale)
            penalties = (settings.l1, settings.l2) if factor_name == "E" else (0, 0)
            return products.transform_blocks(
                project_products, S, fixed_factor.compute_gram(), *penalties, SWEEP_COUNT
            )

    def _build_current_matrix(self, matrix: Representation, fitted_name: str) -> RowChunkReader:
        """Build `matrix`, at least for `self.nodes`, with the fit's top-k of `fitted_name`."""
        top_k = self.model.summary.top_k.get(fitted_name, self.embedder.settings.top_k)
        embedder, settings = self.embedder, replace(self.embedder.settings, top_k=top_k)
        approximation = ApproximationOptions(**self.model.summary.efforts.get(matrix.name, {}))
        if (
            matrix == GPMI[1]
            and not approximation.fan_out
            and not settings.preset
            and is_local_change(embedder, self.nodes.values)
        ):
            return compute_gpmi1_rows(embedder, self.nodes.values, top_k)
        (built,) = (
            replace(embedder, settings=settings, approximation=approximation)
            .build_matrices([matrix])
            .values()
        )
        inherited_kind = (
            Approximation.SPARSIFIED_MATRIX if matrix.name in self.model.summary.top_k else None
        )
        self.summary_records += [
            note for note in built.summary_records if note.kind is not inherited_kind
        ]
        return built.blocks


def _get_transposed_representation(matrix: Representation) -> Representation:
    expected = replace(matrix, name="", direction=REVERSE_DIRECTION[matrix.direction])
    return next(
        candidate
        for candidate in REPRESENTATIONS_BY_NAME.values()
        if replace(candidate, name="") == expected
    )
