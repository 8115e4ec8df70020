"""The stages of `graphsep embed`."""

from collections.abc import Collection
from dataclasses import replace

import pyarrow as pa

from graphsep_spark.embedding.embedder import Embedder, Embedding
from graphsep_spark.embedding.features import NodeFeatures, build_feature_view
from graphsep_spark.embedding.nodes import EmbeddedNodes, select_embedded_nodes
from graphsep_spark.embedding.space import FUSED_VIEW_WEIGHTS, EmbeddingSpace
from graphsep_spark.embedding.tables import export_embedding, write_embedding, write_factors
from graphsep_spark.embedding.unsupervised import (
    build_unsupervised_embedding,
    check_unsupervised_settings,
)
from graphsep_spark.embedding.update.saved_model import build_model_summary, write_model
from graphsep_spark.embedding.views import ViewWeights
from graphsep_spark.errors import InputError
from graphsep_spark.graph.ignored_attributes import AttributeFlag
from graphsep_spark.graph.layers import read_networks
from graphsep_spark.graph.selection import GraphSelection
from graphsep_spark.io.nodes.labels import Labels
from graphsep_spark.linalg.blocks import BlockMatrix
from graphsep_spark.pipeline.embed import EmbedArguments
from graphsep_spark.pipeline.run import RunArguments
from graphsep_spark.pipeline.support.alignment import align_to_previous_run
from graphsep_spark.pipeline.support.arguments import GraphArguments
from graphsep_spark.pipeline.support.network_loading import read_attributed_network
from graphsep_spark.pipeline.support.previous_run import get_inherited_settings
from graphsep_spark.results.result import Result
from graphsep_spark.results.run_context import RunContext, open_run
from graphsep_spark.runtime.thread_limits import use_single_thread
from graphsep_spark.settings.embedding import EmbeddingSettings
from graphsep_spark.settings.reading import FileSettings, ReadingSettings


def embed(args: EmbedArguments) -> Result:
    """Fit and write an unsupervised embedding, and return the run's result."""
    with open_run(args) as run:
        check_unsupervised_settings(args)
        nodes, embedder = prepare_embedder(run, args)
        embedder.check_settings()
        add_embedding(run, args, nodes, embedder, load_node_features(run, args, nodes))
    return run.result


def prepare_embedder(
    run: RunContext,
    args: GraphArguments,
    unsupported_flags: Collection[AttributeFlag] = (),
    selection: GraphSelection | None = None,
) -> tuple[EmbeddedNodes, Embedder]:
    """Read the networks, and return the nodes to embed and their Embedder.

    With a `selection`, the nodes that occur only in `--features` are added as isolated nodes.
    """
    resources, settings = run.resources, args.select_settings(EmbeddingSettings)
    file_settings = args.select_settings(FileSettings)
    if selection is None:
        network = read_networks(resources, args.graph, file_settings, unsupported_flags)
    else:
        features, reading_settings = vars(args)["features"], args.select_settings(ReadingSettings)
        network = read_attributed_network(
            resources, args.graph, features, file_settings, reading_settings, selection
        )
    if network.layers and not args.accepts_several_networks():
        raise InputError(f"`{args.command}` takes one network, but several were passed.")
    if network.layers and settings.largest_component:
        raise InputError("--largest-component is not supported with several networks.")
    run.set_network(network)
    nodes = select_embedded_nodes(resources, network.graph, settings)
    nodes = replace(nodes, layers=network.layers)
    return nodes, Embedder(resources, nodes.graph, settings, args.seed)


def load_node_features(
    run: RunContext,
    args: EmbedArguments | RunArguments,
    nodes: EmbeddedNodes,
    labels: Labels | None = None,
) -> NodeFeatures:
    """Return the views of `args.features`, which are empty if no features were passed."""
    if args.features is None:
        return NodeFeatures({}, [])
    reading_settings, ids = args.select_settings(ReadingSettings), nodes.graph.ids
    features = build_feature_view(
        run.resources, args.features, ids, reading_settings, args.seed, labels
    )
    run.add_records(features.summary_records)
    return features


def add_embedding(
    run: RunContext,
    args: EmbedArguments | RunArguments,
    nodes: EmbeddedNodes,
    embedder: Embedder,
    features: NodeFeatures,
) -> None:
    """Fit the unsupervised embedding and write it."""
    embedded, view_weights = build_unsupervised_embedding(replace(embedder, layers=nodes.layers))
    write_embedding_outputs(
        run, args, nodes, embedded.add_views(features.views), features.extend_weights(view_weights)
    )


def write_embedding_outputs(
    run: RunContext,
    args: EmbedArguments | RunArguments,
    nodes: EmbeddedNodes,
    embedded: Embedding,
    view_weights: ViewWeights,
    selection_node_ids: pa.Array | None = None,
) -> tuple[EmbeddingSpace, ViewWeights]:
    """Write the embedding, its model and its exports, and return the stored vectors.

    These may be aligned to a previous run's space. `selection_node_ids` are the nodes whose
    labels were used to select the embedding.
    """
    resources, output, space = run.resources, run.output, embedded.space
    with resources.time_step("align"):
        alignment, alignment_records = align_to_previous_run(
            resources, args, nodes, space, view_weights, selection_node_ids is not None
        )
    stored_embedding = space, view_weights
    if alignment is not None:
        matrix = BlockMatrix.from_array(alignment, resources.scratch.get_child("alignment"))
        stored_embedding = space.apply_linear_map(view_weights, matrix), FUSED_VIEW_WEIGHTS
    with use_single_thread():
        embedding_summary = write_embedding(
            resources,
            output,
            nodes,
            *stored_embedding,
            space.describe_views(view_weights),
            selection_node_ids,
        )
        export_embedding(output, *stored_embedding, args.export, embedding_summary.parts)
    factorization_summary = write_factors(resources, output, space, embedded.factors, view_weights)
    write_model(resources, output, nodes.graph, embedded, view_weights, alignment)
    is_supervised = getattr(args, "labels", None) is not None
    model_summary = build_model_summary(
        is_supervised, get_inherited_settings(args), nodes.graph, embedded
    )
    run.add_records(
        nodes.summary_records,
        embedded.summary_records,
        embedding_summary,
        factorization_summary,
        model_summary,
        alignment_records,
    )
    return stored_embedding
