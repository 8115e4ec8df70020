"""Apply a previous run's label model in `graphsep update`, or refit it."""

import logging

from graphsep_spark.embedding.embedder import Embedder
from graphsep_spark.embedding.nodes import EmbeddedNodes
from graphsep_spark.io.nodes.labels import Labels
from graphsep_spark.pipeline.predict import PredictArguments
from graphsep_spark.pipeline.predict.execution import add_attributes, build_predictor
from graphsep_spark.pipeline.predict.training_labels import add_training_labels
from graphsep_spark.pipeline.support.previous_run import get_inherited_settings
from graphsep_spark.prediction.labels.model_storage import MODEL_TABLES, StoredModel
from graphsep_spark.results.result import Result
from graphsep_spark.results.run_context import RunContext
from graphsep_spark.settings.embedding import EmbeddingSettings
from graphsep_spark.summary_records import SummaryEntries

log = logging.getLogger(__name__)


def update_predictions(
    run: RunContext,
    args: PredictArguments,
    previous_run: Result,
    nodes: EmbeddedNodes,
    use_stored_model: bool,
) -> Labels:
    """Write the merged `args.labels`, and the predictions of the stored or a refitted model.

    Returns the labels of the current nodes.
    """
    is_regression = previous_run.summary.get("prediction", {}).get("task") == "regression"
    task = "regression" if is_regression else "classes"
    training = add_training_labels(run, args, args.labels, nodes, task)
    stored_model = encoder = None
    if use_stored_model:
        tables = {name: previous_run.table(name) for name in MODEL_TABLES}
        stored_model = StoredModel({k: table for k, table in tables.items() if table is not None})
        encoder = stored_model.load_encoder()
    attributes = add_attributes(run, args, nodes, training, encoder)
    embedder = Embedder(
        run.resources, nodes.graph, args.select_settings(EmbeddingSettings), args.seed
    )
    embedder.check_settings()
    predictor = build_predictor(run, args, embedder, nodes, training, attributes, encoder)
    applied = predictor.apply(stored_model, run.output) if stored_model else None
    if stored_model and applied is None:
        log.warning("Refitting the label model: the stored one lacks a current class or feature.")
    entries = {"stored_weights": applied is not None, "settings": get_inherited_settings(args)}
    run.add_records(applied or predictor.predict(run.output), SummaryEntries("prediction", entries))
    return training.labels
