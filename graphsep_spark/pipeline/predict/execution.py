"""The stages of `graphsep predict`."""

from dataclasses import replace

from graphsep_spark.embedding.attributes import NodeAttributes, store_attributes
from graphsep_spark.embedding.embedder import Embedder
from graphsep_spark.embedding.nodes import EmbeddedNodes
from graphsep_spark.graph.selection import GraphSelection
from graphsep_spark.io.nodes.features import open_features
from graphsep_spark.pipeline.embed.execution import prepare_embedder
from graphsep_spark.pipeline.predict import PredictArguments
from graphsep_spark.pipeline.predict.training_labels import TrainingLabels, add_training_labels
from graphsep_spark.pipeline.support.arguments import Arguments
from graphsep_spark.prediction.labels.attribute_encoder import AttributeEncoder
from graphsep_spark.prediction.labels.inputs import build_graph_inputs
from graphsep_spark.prediction.labels.predictor import LabelPredictor
from graphsep_spark.results.result import Result
from graphsep_spark.results.run_context import RunContext, open_run
from graphsep_spark.settings.evaluation import PredictionSettings
from graphsep_spark.settings.reading import ReadingSettings


def predict(args: PredictArguments) -> Result:
    """Cross-validate and fit the label model, write predictions, and return the result."""
    with open_run(args) as run:
        selection = GraphSelection(args.as_of, args.time_column)
        nodes, embedder = prepare_embedder(run, args, selection=selection)
        embedder.check_settings()
        training = add_training_labels(run, args, args.labels, nodes, args.task, args.as_of)
        attributes = add_attributes(run, args, nodes, training)
        predictor = build_predictor(run, args, embedder, nodes, training, attributes)
        run.add_records(predictor.predict(run.output), nodes.summary_records)
        nodes.write_excluded_nodes(run.output)
    return run.result


def add_attributes(
    run: RunContext,
    args: Arguments,
    nodes: EmbeddedNodes,
    training: TrainingLabels | None = None,
    encoder: AttributeEncoder | None = None,
) -> NodeAttributes | None:
    """Store `--features`, if passed, in the columns of a stored `encoder` or in new ones."""
    if (source := args.select_settings(PredictionSettings).features) is None:
        return None
    settings, labels = args.select_settings(ReadingSettings), None
    if training:
        labels = training.targets or training.labels
    if encoder:  # its schema has no columns for new categories, which would hide a leak in them
        open_features(source, nodes.graph.ids, settings, labels, run.resources.engine)
    schema = encoder.schema if encoder else None
    attributes = store_attributes(run.resources, source, nodes.graph, settings, labels, schema)
    run.add_records(attributes.summary_records)
    return attributes


def build_predictor(
    run: RunContext,
    args: Arguments,
    embedder: Embedder,
    nodes: EmbeddedNodes,
    training: TrainingLabels,
    attributes: NodeAttributes | None,
    encoder: AttributeEncoder | None = None,
) -> LabelPredictor:
    """Compute the label-free inputs, and return a predictor of `training`."""
    inputs, records = build_graph_inputs(
        replace(embedder, layers=nodes.layers), attributes, encoder
    )
    run.add_records(records)
    return LabelPredictor(
        run.resources,
        inputs,
        training.cv_plan,
        args.select_settings(PredictionSettings),
        args.seed,
        training.targets.values if training.targets else None,
        training.is_holdout,
    )
