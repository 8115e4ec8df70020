"""The label-free inputs of the label model: embedding, orbit counts, matrices and attributes."""

import uuid
from collections.abc import Mapping
from dataclasses import dataclass, field, replace

from graphsep_spark.embedding.attributes import NodeAttributes
from graphsep_spark.embedding.embedder import Embedder
from graphsep_spark.embedding.matrices.edge_matrices import AdjacencyReader
from graphsep_spark.embedding.smoothing import compute_gdv_means
from graphsep_spark.embedding.space import EmbeddingSpace
from graphsep_spark.embedding.unsupervised import build_unsupervised_embedding
from graphsep_spark.embedding.views import GDV_FEATURES, View
from graphsep_spark.graph.graph import Graph
from graphsep_spark.graphlets.catalog import get_gdv_orbits
from graphsep_spark.graphlets.stages import get_gdv_orbit_counts
from graphsep_spark.linalg.grid import MAX_BROADCAST_ROWS
from graphsep_spark.linalg.row_blocks import compute_block_boundaries
from graphsep_spark.prediction.labels.aggregates import (
    AttributeAggregates,
    aggregate_attributes,
    fit_attribute_encoder,
)
from graphsep_spark.prediction.labels.attribute_encoder import AttributeEncoder
from graphsep_spark.prediction.labels.votes import VoteMatrix, build_vote_matrices
from graphsep_spark.runtime.resources import Resources
from graphsep_spark.runtime.thread_limits import use_single_thread
from graphsep_spark.runtime.workers import Workers
from graphsep_spark.settings.counting import CountingSettings
from graphsep_spark.settings.embedding import EmbeddingSettings
from graphsep_spark.settings.option import extract_settings
from graphsep_spark.summary_records import Approximation, SummaryRecord


@dataclass(frozen=True)
class PredictionInputs:
    """What the label model is computed from. `evaluate` supplies only `space`."""

    space: EmbeddingSpace  # its view GDV_FEATURES holds unstandardized log counts
    graph: Graph | None = None
    networks: Mapping[str, Graph] = field(default_factory=dict)  # if `graph` is their union
    vote_matrices: list[VoteMatrix] = field(default_factory=list)
    gdv_orbits: tuple[int, ...] = ()
    encoder: AttributeEncoder | None = None
    aggregates: AttributeAggregates | None = None

    def list_gdv_names(self) -> list[str]:
        """Return the name of each column of the view GDV_FEATURES."""
        counts = [f"log orbit {orbit}" if orbit else "log degree" for orbit in self.gdv_orbits]
        prefixes = "", "neighbor mean of ", "two-hop mean of "
        names = [prefix + name for prefix in prefixes for name in counts]
        width = self.space.views[GDV_FEATURES].column_count if self.graph else 0
        return names + [f"direction or weight feature {k}" for k in range(width - len(names))]


def select_workers(resources: Resources, node_count: int) -> Workers:
    """Return local threads for a graph that is too small to gain from a cluster."""
    return (
        Workers(resources.thread_count) if node_count <= MAX_BROADCAST_ROWS else resources.workers
    )


def build_graph_inputs(
    embedder: Embedder,
    attributes: NodeAttributes | None = None,
    encoder: AttributeEncoder | None = None,
) -> tuple[PredictionInputs, list[SummaryRecord]]:
    """Build all inputs. A stored `encoder` is applied; otherwise one is fitted to `attributes`."""
    settings = embedder.settings
    if settings.preset and settings.representation == "auto":  # which would choose by labels
        settings = _get_default_settings(settings)
    embedding, _ = build_unsupervised_embedding(replace(embedder, settings=settings))
    inputs, records = build_orbit_inputs(embedder)
    inputs = replace(inputs, space=embedding.space.add_views(inputs.space.views))
    inputs = add_vote_matrices(embedder, inputs, records)
    if attributes:
        inputs = add_attribute_inputs(embedder, inputs, attributes, encoder, records)
    return inputs, [*embedding.summary_records, *records]


def build_orbit_inputs(embedder: Embedder) -> tuple[PredictionInputs, list[SummaryRecord]]:
    """Return inputs whose only view holds the log orbit counts and their neighbor means."""
    resources, graph = embedder.resources, embedder.graph
    orbits, records = get_gdv_orbit_counts(resources, graph, embedder.settings)
    with resources.time_step("smooth"):
        store = resources.scratch.get_child(uuid.uuid4().hex)
        view = View(compute_gdv_means(resources, graph, orbits).write_blocks(store))
    boundaries = compute_block_boundaries(graph.node_count)
    space = EmbeddingSpace(boundaries, graph.read_ids, {GDV_FEATURES: view})
    gdv_orbits = get_gdv_orbits(orbits.graphlet_size)
    return PredictionInputs(space, graph, embedder.layers, gdv_orbits=gdv_orbits), [*records]


def add_vote_matrices(
    embedder: Embedder, inputs: PredictionInputs, records: list[SummaryRecord]
) -> PredictionInputs:
    """Return `inputs` with each network's vote matrices, and append to `records`."""
    embedder = replace(embedder, settings=_get_default_settings(embedder.settings))
    vote_matrices = [VoteMatrix(AdjacencyReader(embedder.graph))] if embedder.layers else []
    for name, network_embedder in (embedder.split_layers() or {"": embedder}).items():
        matrices, matrix_records = build_vote_matrices(network_embedder, name)
        vote_matrices += matrices
        records += matrix_records
    return replace(inputs, vote_matrices=vote_matrices)


def add_attribute_inputs(
    embedder: Embedder,
    inputs: PredictionInputs,
    attributes: NodeAttributes,
    encoder: AttributeEncoder | None,
    records: list[SummaryRecord],
) -> PredictionInputs:
    """Return `inputs` with the encoder and the aggregates, and append to `records`."""
    resources, graph = embedder.resources, embedder.graph
    with resources.time_step("aggregate attributes"), use_single_thread():
        encoder = encoder or fit_attribute_encoder(resources, attributes, embedder.seed)
        workers = select_workers(resources, graph.node_count)
        aggregates = aggregate_attributes(
            resources, workers, graph, inputs.vote_matrices, attributes, encoder
        )
    if reduced_count := sum(map(len, encoder.layout[1].values())):
        width = sum(column.kind == "component" for column in encoder.columns)
        records.append(Approximation.REDUCED_FEATURES(columns=reduced_count, width=width))
    return replace(inputs, encoder=encoder, aggregates=aggregates)


def _get_default_settings(settings: EmbeddingSettings) -> EmbeddingSettings:
    """Return `settings` without a preset or any choice of PPMI and ONMTF parameters."""
    counting = vars(extract_settings(settings, CountingSettings))
    return EmbeddingSettings(**counting, dim=settings.dim, representation=settings.representation)
