"""The stages of `graphsep gcn`."""

from graphsep_spark.analyses.gcn.input_builder import GcnInputBuilder
from graphsep_spark.analyses.gcn.inputs import prepare_training_data, resolve_model
from graphsep_spark.analyses.gcn.roles import read_roles
from graphsep_spark.analyses.gcn.scoring import write_scores
from graphsep_spark.analyses.gcn.settings import GcnSettings
from graphsep_spark.analyses.gcn.smoothing import write_smoothing
from graphsep_spark.analyses.gcn.training import train_models
from graphsep_spark.embedding.matrices.edge_matrices import check_edge_attributes_used
from graphsep_spark.graph.loading import read_network
from graphsep_spark.pipeline.gcn import GcnArguments
from graphsep_spark.results.result import Result
from graphsep_spark.results.run_context import open_run
from graphsep_spark.settings.embedding import EmbeddingSettings, MatrixSettings
from graphsep_spark.settings.reading import FileSettings, ReadingSettings


def gcn(args: GcnArguments) -> Result:
    """Train and score the GCN, measure oversmoothing, and return the run's result."""
    with open_run(args) as run:
        resources, output, settings = run.resources, run.output, args.select_settings(GcnSettings)
        model_summary = resolve_model(settings, has_features=args.features is not None)
        network = read_network(
            resources, args.graph, args.select_settings(FileSettings), ["directed"]
        )
        check_edge_attributes_used(network.graph, args.propagate, "--propagate")
        run.set_network(network)
        ids, reading_settings = network.graph.ids, args.select_settings(ReadingSettings)
        node_split, split_records = read_roles(
            resources, ids, args.labels, args.split, reading_settings, args.seed
        )
        input_settings = (
            args.select_settings(MatrixSettings),
            args.select_settings(EmbeddingSettings),
        )
        sources = GcnInputBuilder(
            resources, args.features, reading_settings, *input_settings, args.seed
        )
        full_inputs, training_inputs = sources.build_inputs(
            network.graph, model_summary, node_split
        )
        graph_tensors, training_data = prepare_training_data(
            resources, full_inputs, training_inputs, node_split, settings
        )
        trained_models = train_models(resources, output, training_data, settings, args.seed)
        run.add_records(
            split_records,
            sources.summary_records,
            write_scores(output, graph_tensors, trained_models, node_split, ids),
            model_summary,
        )
        smoothing_steps = args.smoothing_steps
        run.add_records(
            write_smoothing(
                resources, output, full_inputs.matrix, graph_tensors, smoothing_steps, args.seed
            )
        )
    return run.result
