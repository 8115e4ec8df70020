"""Read a previous run's vectors, saved model and settings."""

import math
from dataclasses import fields
from typing import Any

import pyarrow as pa

from graphsep_spark.embedding.loading import read_space
from graphsep_spark.embedding.space import EmbeddingSpace
from graphsep_spark.embedding.update.saved_model import ModelSummary, SavedModel
from graphsep_spark.embedding.views import NODE_FEATURES
from graphsep_spark.errors import InputError
from graphsep_spark.graphlets.catalog import GRAPHLETS
from graphsep_spark.pipeline.run import RunArguments
from graphsep_spark.pipeline.support.arguments import FILE_SETTINGS, get_setting_fields
from graphsep_spark.results.result import Result, is_run_result, open_result
from graphsep_spark.results.summary import find_producer_record, get_recorded_settings
from graphsep_spark.runtime.resources import Resources
from graphsep_spark.settings.embedding import AlignmentSettings
from graphsep_spark.settings.reading import ReadingSettings
from graphsep_spark.settings.runtime import RuntimeSettings
from graphsep_spark.storage.checksums import validate_or_none
from graphsep_spark.summary_records import DroppedRows

# A run directory is untrusted, so its file paths, clusters and resource limits are not inherited.
_NON_INHERITED_SETTINGS = {
    setting.name for group in (RuntimeSettings, AlignmentSettings) for setting in fields(group)
}
INHERITED_SETTINGS = {setting.name for setting in get_setting_fields(RunArguments)} - {
    *_NON_INHERITED_SETTINGS,
    *FILE_SETTINGS,
} | {"seed", "network_column"}


def open_if_run(source: Any) -> Any:
    """Return the Result of a run directory, or any other `source` unchanged."""
    return open_result(source) if is_run_result(source) else source


def read_stored_vectors(
    resources: Resources,
    source: Any,
    table_name: str,
    settings: ReadingSettings,
    scratch_name: str = "vectors",
) -> tuple[EmbeddingSpace, DroppedRows]:
    """Load a Result's table, or a file or object of vectors, into scratch storage."""
    resources.reserve_storage(getattr(source, "nbytes", math.inf))  # a stream's size is not known
    sources = source.iter_parts(table_name) if isinstance(source, Result) else [source]
    with resources.time_step("read"):
        return read_space(sources, settings, resources.scratch.get_child(scratch_name))


def open_embedding_run(source: Any) -> Result:
    """Open a run, and raise InputError if it has no embedding."""
    result = open_result(source)
    if "embedding" not in result.tables or "embedding" not in result.summary:
        raise InputError("The run has no embedding. Create one with `graphsep embed`.")
    return result


def open_updatable_run(source: Any) -> Result:
    """Open a run, and raise InputError if it has neither an embedding nor a classifier."""
    result = open_result(source)
    has_only_classifier = (
        "embedding" not in result.tables and read_classifier_weights(result) is not None
    )
    return result if has_only_classifier else open_embedding_run(result)


def read_classifier_weights(previous_run: Result) -> pa.Table | None:
    """Return the table `weights`, or None. Those of `evaluate` are not reusable."""
    return previous_run.table("weights") if "labels" in previous_run.tables else None


def is_supervised_run(previous_run: Result) -> bool:
    """Return whether the embedding was written by `run` with labels."""
    model = load_saved_model(previous_run)
    return model.summary.study if model else "selection" in previous_run.summary


def has_feature_view(previous_run: Result) -> bool:
    """Return whether the stored embedding includes the user's node features."""
    parts = previous_run.summary.get("embedding", {}).get("parts", ())
    return any(part["representation"] == NODE_FEATURES.representation for part in parts)


def load_saved_model(previous_run: Result) -> SavedModel | None:
    """Return the saved embedding model, or None if the run has none (0.2.0 saved none)."""
    model_summary = validate_or_none(previous_run.summary.get("model"), ModelSummary)
    if not model_summary or "embedding" not in previous_run.tables:
        return None
    parts = previous_run.summary["embedding"]["parts"]
    return SavedModel(previous_run.store, model_summary, parts, "displaced" in previous_run.tables)


def get_inherited_settings(args: Any) -> dict[str, Any]:
    """Return the reading and fitting settings, which an update inherits."""
    return {
        name: value
        for name, value in get_recorded_settings(args).items()
        if name in INHERITED_SETTINGS
    }


def get_embedding_settings(previous_run: Result) -> dict[str, Any]:
    """Return the inherited settings of a run's embedding. Defaults may be absent."""
    return _get_recorded_settings(previous_run, "model", "embedding")


def get_prediction_settings(previous_run: Result) -> dict[str, Any]:
    """Return the inherited settings of a run's classifier."""
    return _get_recorded_settings(previous_run, "prediction", "weights")


def get_counting_settings(previous_run: Result) -> dict[str, Any]:
    """Infer the counting settings of a run from its graphlet totals."""
    graphlet_size = (
        5 if len(previous_run.summary.get("graphlet_totals", ())) > len(GRAPHLETS) else 4
    )
    sample_rate = previous_run.summary.get("graphlet_sample_rate")
    return {
        "graphlet_size": graphlet_size,
        "sample_rate": sample_rate,
        "exact": sample_rate is None,
    }


def get_run_settings(previous_run: Result) -> dict[str, Any]:
    """Return a run's inherited settings. The embedding's override the classifier's."""
    return get_prediction_settings(previous_run) | get_embedding_settings(previous_run)


def _get_recorded_settings(previous_run: Result, section: str, table_name: str) -> dict[str, Any]:
    """Return the settings in `section`, or else those of the command that wrote the table."""
    if table_name not in previous_run.tables:
        return {}
    record = previous_run.summary.get(section, {})
    settings = (
        record.get("settings") or find_producer_record(previous_run.summary, table_name)["settings"]
    )
    return {name: value for name, value in settings.items() if name in INHERITED_SETTINGS}
