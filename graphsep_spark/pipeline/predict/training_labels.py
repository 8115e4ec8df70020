"""Read the classes or numeric targets that a prediction trains on, and build their folds."""

from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import pyarrow as pa
from scipy import sparse

from graphsep_spark.embedding.nodes import EmbeddedNodes
from graphsep_spark.errors import InputError
from graphsep_spark.evaluation.labels import LoadedLabels, load_labels
from graphsep_spark.evaluation.plan import CrossValidationPlan, build_cv_plan
from graphsep_spark.io.nodes.labels import Labels, NodeTargets, NumericLabelsError, read_targets
from graphsep_spark.pipeline.predict.time_split import split_labels_by_time
from graphsep_spark.pipeline.support.arguments import Arguments
from graphsep_spark.pipeline.support.label_merging import MergedLabelSource, build_target_table
from graphsep_spark.results.run_context import RunContext
from graphsep_spark.settings.evaluation import PredictionSettings
from graphsep_spark.settings.reading import ReadingSettings

STRATUM_COUNT = 10  # quantile bins of a numeric target, which stratify the folds
MAX_TARGET = 1e18  # its square must fit in float32


@dataclass(frozen=True)
class TrainingLabels:
    """Labels or targets, aligned with the embedded nodes, and their folds."""

    labels: Labels  # for a regression, the strata
    targets: NodeTargets | None
    cv_plan: CrossValidationPlan
    is_holdout: bool = False  # whether the test labels are later than `--as-of`


def add_training_labels(
    run: RunContext,
    args: Arguments,
    source: Any,
    nodes: EmbeddedNodes,
    task: str = "classes",
    as_of: Any = None,
) -> TrainingLabels:
    """Read `source`, write the table `labels`, and record what was read.

    `task` is a value of `--task`, or "classes" to refuse labels that look like measurements.
    """
    settings = args.select_settings(PredictionSettings)
    reading_settings = label_settings = args.select_settings(ReadingSettings)
    ids, time_split = nodes.full_graph.ids, None
    if as_of is not None:
        if settings.split is not None or settings.train_share is not None:
            raise InputError("--as-of defines the training set. Omit --split and --train-share.")
        time_split = split_labels_by_time(source, ids, reading_settings, as_of)
        source, label_settings = time_split.table, time_split.settings
        settings = replace(settings, folds=2)  # replaced below
        run.add_records(time_split.summary_records)
    loaded, targets = _load_labels_or_targets(run, source, ids, label_settings, task)
    loaded, is_embedded = loaded.restrict_to_nodes(nodes.is_embedded), nodes.is_embedded
    rows = slice(None) if is_embedded is None else is_embedded
    labels, targets = loaded.labels, targets and replace(targets, values=targets.values[rows])
    cv_plan = build_cv_plan(labels, nodes.graph.ids, settings, reading_settings, args.seed)
    if time_split:
        time_split = replace(time_split, is_known=time_split.is_known[rows])
        cv_plan = replace(cv_plan, folds=[time_split.build_fold(cv_plan.labels.is_labeled)])
        source_columns = [*(targets or labels).source_columns, time_split.time_column]
        labels = replace(labels, source_columns=source_columns)
        targets = targets and replace(targets, source_columns=source_columns)
    run.add_records(loaded.get_summary_records(), cv_plan.summary_records)
    run.output.write_table("labels", loaded.build_table(nodes.graph.ids))
    return TrainingLabels(labels, targets, cv_plan, time_split is not None)


def _load_labels_or_targets(
    run: RunContext, source: Any, ids: pa.Array, settings: ReadingSettings, task: str
) -> tuple[LoadedLabels, NodeTargets | None]:
    """Return the classes, or the numeric targets with their strata as classes."""
    if task != "regression":
        try:
            allow_numeric = task == "classification"
            return load_labels(
                run.resources, source, ids, settings, allow_numeric=allow_numeric
            ), None
        except NumericLabelsError:
            if task != "auto":
                raise
    if isinstance(source, MergedLabelSource):
        targets, summary, rows = source.read_targets(ids, settings)
    else:
        targets, summary = read_targets(source, ids, settings)
        rows = build_target_table(targets, ids)
    return LoadedLabels(_stratify_targets(targets), summary, rows), targets


def _stratify_targets(targets: NodeTargets) -> Labels:
    """Return classes of equal size by the rank of the target."""
    nodes = np.flatnonzero(~np.isnan(targets.values))
    values = targets.values[nodes]
    if len(np.unique(values)) < 2 or np.abs(values).max() > MAX_TARGET:
        raise InputError(
            f"A regression needs at least two distinct targets, all within ±{MAX_TARGET:g}."
        )
    strata = np.argsort(np.argsort(values, kind="stable")) * STRATUM_COUNT // len(nodes)
    shape = len(targets.values), STRATUM_COUNT
    matrix = sparse.csr_array((np.ones(len(nodes), bool), (nodes, strata)), shape=shape)
    return Labels(matrix, list(map(str, range(STRATUM_COUNT))))
