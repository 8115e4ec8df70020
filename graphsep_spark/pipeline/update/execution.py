"""The stages of `graphsep update`."""

import logging
from dataclasses import replace
from typing import Any

from graphsep_spark.embedding.embedder import Embedder
from graphsep_spark.embedding.features import NodeFeatures
from graphsep_spark.embedding.loading import read_space
from graphsep_spark.embedding.matrices.representations import REPRESENTATIONS_BY_NAME
from graphsep_spark.embedding.nodes import EmbeddedNodes
from graphsep_spark.embedding.space import FUSED_VIEW_WEIGHTS
from graphsep_spark.embedding.tables import export_embedding
from graphsep_spark.embedding.update.alignment import AlignmentResult
from graphsep_spark.embedding.update.drift import compute_changes
from graphsep_spark.embedding.update.saved_model import SavedModel
from graphsep_spark.embedding.update.vectors import copy_tables, write_updated_embedding
from graphsep_spark.errors import InputError
from graphsep_spark.graph.selection import GraphSelection
from graphsep_spark.io.nodes.labels import Labels
from graphsep_spark.pipeline.count.execution import add_orbits
from graphsep_spark.pipeline.embed import EmbedArguments
from graphsep_spark.pipeline.embed.execution import (
    add_embedding,
    load_node_features,
    prepare_embedder,
)
from graphsep_spark.pipeline.predict import PredictArguments
from graphsep_spark.pipeline.run import RunArguments
from graphsep_spark.pipeline.support import previous_run as saved
from graphsep_spark.pipeline.support.arguments import get_setting_fields
from graphsep_spark.pipeline.support.label_merging import MergedLabelSource
from graphsep_spark.pipeline.support.validation import build_arguments
from graphsep_spark.pipeline.update import UpdateArguments
from graphsep_spark.results.result import Result
from graphsep_spark.results.run_context import RunContext, open_run
from graphsep_spark.results.summary import drop_missing_files
from graphsep_spark.settings.reading import ReadingSettings
from graphsep_spark.summary_records import SummaryEntries

log = logging.getLogger(__name__)


def update(args: UpdateArguments) -> Result:
    """Project or refit the embedding, update predictions and orbits, and return the result."""
    previous_run = saved.open_updatable_run(args.run)
    _check_features(args, previous_run)
    has_vectors = "embedding" in previous_run.tables
    label_source = MergedLabelSource(previous_run, args.labels)
    model = saved.load_saved_model(previous_run)
    if has_vectors and (refit_reason := _get_refit_reason(args, previous_run, model)):
        log.warning("Refitting all models, aligned to the run's space: %s.", refit_reason)
        model = None
    if has_vectors and (args.refit or not model) and saved.is_supervised_run(previous_run):
        # Imported lazily, here and below: the classifiers take longer to load than many updates.
        from graphsep_spark.pipeline.run.execution import run as run_study

        return run_study(
            _derive_arguments(
                RunArguments,
                args,
                saved.get_embedding_settings(previous_run),
                align_to=previous_run,
                labels=label_source,
            )
        )

    embed_args = _derive_arguments(
        EmbedArguments, args, saved.get_run_settings(previous_run), align_to=previous_run
    )
    with open_run(args) as run:
        selection = None if has_vectors else GraphSelection()
        nodes, embedder = prepare_embedder(run, embed_args, selection=selection)
        # Before the embedding, because it validates more input.
        labels = _update_labels(run, args, previous_run, label_source, nodes)
        if has_vectors and (args.refit or not model):
            embedder.check_settings()
            features = NodeFeatures({}, [])
            if saved.has_feature_view(previous_run):
                features = load_node_features(run, embed_args, nodes, labels)
            add_embedding(run, embed_args, nodes, embedder, features)
        else:
            run.add_records(nodes.summary_records)
            nodes.write_excluded_nodes(run.output)
            if model:
                _project_embedding(run, args, previous_run, model, nodes, embedder)
        if "orbits" in previous_run.tables:
            counting_args = _derive_arguments(
                EmbedArguments, args, saved.get_counting_settings(previous_run)
            )
            add_orbits(run, nodes.full_graph, counting_args, args.seed)
    return run.result


def update_vectors(previous_run: Result, graph: Any, settings: dict[str, Any]) -> Result:
    """Update only the embedding, and return the Result. `settings` are those of `embed`."""
    files = [
        file for file in previous_run.files if file not in ("weights.parquet", "orbits.parquet")
    ]
    previous_run = replace(previous_run, summary=drop_missing_files(previous_run.summary, files))
    update_settings = {
        setting.name: settings[setting.name]
        for setting in get_setting_fields(UpdateArguments)
        if setting.name in settings
    }
    return update(
        build_arguments(
            UpdateArguments, update_settings | {"run": previous_run, "graph": graph, "export": ()}
        )
    )


def _project_embedding(
    run: RunContext,
    args: UpdateArguments,
    previous_run: Result,
    model: SavedModel,
    nodes: EmbeddedNodes,
    embedder: Embedder,
) -> None:
    """Project the graph onto the stored factors, write its vectors and record the drift."""
    resources, embedding_summary = run.resources, previous_run.summary["embedding"]
    with resources.time_step("compare"):
        changes = compute_changes(resources, model, nodes.graph)
    embedder.check_memory(max(part["dim"] for part in model.view_descriptions))
    summary_records = write_updated_embedding(
        embedder, run.output, model, changes, embedding_summary["width"]
    )
    if "convergence" in previous_run.tables:
        copy_tables(resources, previous_run.store, run.output, ("convergence",))
    if args.export:
        output_store = run.output.store
        parts = (
            output_store.get_part("embedding", part)
            for part in output_store.list_parts("embedding")
        )
        space, _ = read_space(parts, ReadingSettings(), resources.scratch.get_child("vectors"))
        export_embedding(
            run.output, space, FUSED_VIEW_WEIGHTS, args.export, model.view_descriptions
        )
    node_counts = {
        "nodes": nodes.graph.node_count,
        "left_out": nodes.full_graph.node_count - nodes.graph.node_count,
    }
    run.add_records(summary_records, changes.summary, model.summary, AlignmentResult(True))
    run.add_records(SummaryEntries("embedding", embedding_summary | node_counts))
    run.add_records(SummaryEntries("factorizations", previous_run.summary["factorizations"]))
    if changes.summary.refit_due:
        log.warning("The drift from the fitted graph is high. Pass --refit in the next update.")


def _update_labels(
    run: RunContext,
    args: UpdateArguments,
    previous_run: Result,
    label_source: MergedLabelSource,
    nodes: EmbeddedNodes,
) -> Labels | None:
    """Write the merged labels and any predictions, and return the labels of the current nodes."""
    has_model = saved.read_classifier_weights(previous_run) is not None
    if has_model or args.labels is not None:
        from graphsep_spark.pipeline.update.predictions import update_predictions

        get_settings = saved.get_prediction_settings if has_model else saved.get_embedding_settings
        settings, use_stored_model = get_settings(previous_run), has_model and not args.refit
        predict_args = _derive_arguments(PredictArguments, args, settings, labels=label_source)
        return update_predictions(run, predict_args, previous_run, nodes, use_stored_model)
    if "labels" not in previous_run.tables:
        return None
    loaded = label_source(
        run.resources, nodes.full_graph.ids, args.select_settings(ReadingSettings)
    )
    loaded = loaded.restrict_to_nodes(nodes.is_embedded)
    run.add_records(loaded.get_summary_records())
    run.output.write_table("labels", loaded.build_table(nodes.graph.ids))
    return loaded.labels


def _check_features(args: UpdateArguments, previous_run: Result) -> None:
    """Raise InputError unless `--features` is passed exactly when the run needs it."""
    has_classifier = saved.read_classifier_weights(previous_run) is not None
    needs_features = saved.has_feature_view(previous_run) or (
        has_classifier and "features" in previous_run.summary
    )
    if needs_features and args.features is None:
        raise InputError("The run used node features, so pass the current --features.")
    if args.features is not None and not needs_features and (has_classifier or args.labels is None):
        raise InputError("The run did not use node features, so remove --features.")


def _get_refit_reason(
    args: UpdateArguments, previous_run: Result, model: SavedModel | None
) -> str | None:
    """Return why the graph cannot be projected onto the saved model, or None."""
    if model is None:
        return "the run is from a release that saved no model"
    if saved.has_feature_view(previous_run):
        return "the vectors include node features"
    if any("network" in part for part in model.view_descriptions):
        return "the vectors combine several networks"
    names = (part["representation"] for part in model.view_descriptions)
    if any(
        name in REPRESENTATIONS_BY_NAME and REPRESENTATIONS_BY_NAME[name].method == "eigenmaps"
        for name in names
    ):
        return "eigenmaps have no factors to project on"
    previous_settings = model.summary.settings
    if any(
        bool(vars(args)[flag]) != bool(previous_settings.get(flag))
        for flag in ("directed", "weighted")
    ):
        return "--directed or --weighted changed"
    return None


def _derive_arguments(
    arguments_class: Any, args: UpdateArguments, previous_settings: dict[str, Any], **overrides: Any
) -> Any:
    """Return another command's arguments for the new graph, with `previous_settings`."""
    keywords = {"graph": args.graph, "out": args.out} | overrides
    return build_arguments(arguments_class, keywords, defaults=previous_settings | args.settings)
