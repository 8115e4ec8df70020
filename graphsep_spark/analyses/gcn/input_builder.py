"""Build the GCN's propagation matrix and node features from a graph."""

import hashlib
from collections import Counter
from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np
import pyarrow as pa
from scipy import sparse

from graphsep_spark.analyses.gcn.inputs import GcnInputs, GcnModelSummary
from graphsep_spark.analyses.gcn.network import Features
from graphsep_spark.analyses.gcn.roles import NodeRoles
from graphsep_spark.embedding.attributes import store_attributes
from graphsep_spark.embedding.embedder import Embedder
from graphsep_spark.embedding.matrices.building import build_matrix
from graphsep_spark.embedding.matrices.representations import (
    ADJACENCY,
    DEEPGRAPHLET,
    get_representation,
)
from graphsep_spark.embedding.views import ViewKey
from graphsep_spark.errors import InputError
from graphsep_spark.graph.build import build_graph
from graphsep_spark.graph.graph import Graph
from graphsep_spark.graph.partitioning import TaskBudget
from graphsep_spark.graphlets.stages import get_gdv_orbit_counts
from graphsep_spark.io.nodes.splits import TEST
from graphsep_spark.runtime.limits import MemoryBudget
from graphsep_spark.runtime.resources import Resources
from graphsep_spark.settings.embedding import EmbeddingSettings, MatrixSettings
from graphsep_spark.settings.reading import ReadingSettings
from graphsep_spark.structure.spectral import symmetrize_weights
from graphsep_spark.summary_records import SummaryRecord

ENTRY_BYTES = 64  # per entry of the propagation matrix, including normalization copies


@dataclass
class GcnInputBuilder:
    """Builds GCN inputs and accumulates their summary records."""

    resources: Resources
    features: Any  # the source of user-supplied features
    reading_settings: ReadingSettings
    matrix_settings: MatrixSettings
    embedding_settings: EmbeddingSettings
    seed: int
    summary_records: list[SummaryRecord] = field(default_factory=list)

    def build_inputs(
        self, graph: Graph, model: GcnModelSummary, roles: NodeRoles
    ) -> tuple[GcnInputs, GcnInputs]:
        """Return the inputs of the full graph and of the training graph."""
        feature_groups = {
            name: self._build_feature_group(graph, name, roles) for name in model.input
        }
        full_inputs = GcnInputs(
            np.arange(graph.node_count),
            self._build_propagation_matrix(graph, model.propagate),
            feature_groups,
        )
        if not model.inductive:
            return full_inputs, full_inputs
        # Graphlets are recounted, because counts on the full graph include test nodes.
        training_graph = _remove_test_nodes(self.resources, graph, roles)
        rows = training_graph.ids.to_numpy()
        training_groups = {
            name: self._build_gdv_features(training_graph)
            if name == "gdv"
            else feature_groups[name][rows]
            for name in feature_groups
        }
        return full_inputs, GcnInputs(
            rows, self._build_propagation_matrix(training_graph, model.propagate), training_groups
        )

    def _build_propagation_matrix(self, graph: Graph, name: str) -> sparse.csr_array:
        """Return the symmetric matrix of the representation `name`."""
        matrix_spec, matrix = get_representation(name), None
        if matrix_spec != ADJACENCY or graph.weighted:
            matrix = build_matrix(
                self.resources, graph, matrix_spec, self.matrix_settings, self.seed
            )
            self.summary_records += matrix.summary_records
        entry_count = matrix.nonzero_count if matrix else 2 * graph.edge_count
        description = f"Propagating over the {entry_count:,} entries of {name}"
        self._check_memory(entry_count * ENTRY_BYTES, description, "lower --top-k")
        return (
            symmetrize_weights(matrix.blocks.read_all())
            if matrix
            else graph.build_adjacency_matrix()
        )

    def _build_feature_group(self, graph: Graph, name: str, roles: NodeRoles) -> Features:
        """Return the unscaled features for one `gcn_input` name."""
        if name == "identity":
            return sparse.eye_array(graph.node_count, format="csr", dtype=np.float32)
        if name == "gdv":
            return self._build_gdv_features(graph)
        if name == "embedding":
            return self._build_embedding_features(graph)
        attributes = store_attributes(
            self.resources, self.features, graph, self.reading_settings, roles.labels
        )
        self.summary_records += attributes.summary_records
        return attributes.blocks.read_all()

    def _build_gdv_features(self, graph: Graph) -> np.ndarray:
        """Return `log(1 + count)` of each node's graphlet degree vector."""
        orbits, summary_records = get_gdv_orbit_counts(self.resources, graph, self.matrix_settings)
        self.summary_records += summary_records
        # The inductive training graph must produce the same columns.
        self.matrix_settings = replace(self.matrix_settings, graphlet_size=orbits.graphlet_size)
        return np.log1p(orbits.read_gdv_rows(slice(None)))

    def _build_embedding_features(self, graph: Graph) -> np.ndarray:
        """Return a label-free embedding of `graph` as a dense array."""
        name = self.embedding_settings.representation  # `auto` would select using test labels
        matrix_spec = DEEPGRAPHLET[0] if name == "auto" else get_representation(name)
        embedder = Embedder(self.resources, graph, self.embedding_settings, self.seed)
        embedder.check_settings()
        embedded = embedder.compute_views(
            embedder.build_matrices([matrix_spec]), [ViewKey(matrix_spec.name)]
        )
        self.summary_records += embedded.summary_records
        view = embedded.space.views[ViewKey(matrix_spec.name)]
        description = f"Gathering the vectors of {graph.node_count:,} nodes"
        self._check_memory(8 * graph.node_count * view.column_count, description, "lower --dim")
        return view.read_rows(slice(None))

    def _check_memory(self, required_bytes: int, description: str, remedy: str) -> None:
        MemoryBudget(self.resources.limits.driver_bytes).require_bytes(
            required_bytes, description, remedy
        )


def _remove_test_nodes(resources: Resources, graph: Graph, roles: NodeRoles) -> Graph:
    """Return the inductive training graph. Its ids are node indices of the full graph."""
    is_kept = roles.node_roles != TEST
    src, dst = sparse.triu(graph.build_adjacency_matrix()).nonzero()
    if not (is_edge_kept := is_kept[src] & is_kept[dst]).any():
        raise InputError("--inductive leaves no training edges: every edge has a test node.")
    loops = np.flatnonzero(is_kept)  # self-loops retain nodes that become isolated
    edges = pa.table(
        {"src": np.r_[src[is_edge_kept], loops], "dst": np.r_[dst[is_edge_kept], loops]}
    )
    if graph.weighted:
        weights = graph.read_edge_rows()[src[is_edge_kept], dst[is_edge_kept]]
        edges = edges.append_column("weight", pa.array(np.r_[weights, np.ones(len(loops))]))
    store = resources.scratch.get_child("training")
    budget = TaskBudget.from_limits(resources.limits)
    key = hashlib.sha256(graph.key.encode() + is_kept.tobytes()).hexdigest()
    return replace(build_graph(edges, store, budget, Counter()), key=key)
