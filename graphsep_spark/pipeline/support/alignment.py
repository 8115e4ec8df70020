"""Align a new embedding to a previous run's space, so that downstream models stay valid."""

import logging
from dataclasses import fields

import numpy as np

from graphsep_spark.embedding.nodes import EmbeddedNodes
from graphsep_spark.embedding.space import EmbeddingSpace
from graphsep_spark.embedding.update.alignment import AlignmentResult, fit_alignment
from graphsep_spark.embedding.views import NODE_FEATURES, ViewWeights
from graphsep_spark.errors import CorruptionError, InputError
from graphsep_spark.pipeline.embed import EmbedArguments
from graphsep_spark.pipeline.run import RunArguments
from graphsep_spark.pipeline.support.previous_run import (
    get_embedding_settings,
    has_feature_view,
    load_saved_model,
    open_embedding_run,
    open_if_run,
)
from graphsep_spark.results.result import Result
from graphsep_spark.results.summary import find_producer_record
from graphsep_spark.runtime.resources import Resources
from graphsep_spark.settings.embedding import AlignmentSettings, EmbeddingSettings
from graphsep_spark.settings.selection import SelectionSettings
from graphsep_spark.summary_records import Approximation, SummaryRecord, to_json_value

log = logging.getLogger(__name__)
STRUCTURAL_SETTINGS = {"representation", "dim", "preset"}  # changing one starts a new space
FIT_SETTINGS = {
    setting.name for group in (EmbeddingSettings, SelectionSettings) for setting in fields(group)
}


def align_to_previous_run(
    resources: Resources,
    args: EmbedArguments | RunArguments,
    nodes: EmbeddedNodes,
    space: EmbeddingSpace,
    view_weights: ViewWeights,
    uses_labels: bool,
) -> tuple[np.ndarray | None, list[SummaryRecord]]:
    """Return the matrix that maps into the space of `--align-to` or `--out`, and records.

    The matrix is None if there is no previous space, or if no mapping is needed or possible.
    """
    settings = args.select_settings(AlignmentSettings)
    if settings.align_to is not None:
        previous_run, reason = open_embedding_run(settings.align_to), None
        if previous_run.summary["embedding"]["chosen_with_labels"] and not uses_labels:
            raise InputError("--align-to was selected with labels, which would leak into this run.")
    else:
        previous_run = open_if_run(args.out)
        if not isinstance(previous_run, Result) or "embedding" not in previous_run.summary:
            return None, []
        reason = _get_new_space_reason(args, previous_run, nodes, view_weights, uses_labels)
    if settings.new_space:
        return None, [AlignmentResult(False, why="--new-space was given")]
    try:
        matrix, alignment_result = None, AlignmentResult(False, why=reason)
        if reason is None:
            previous_alignment = (
                model.read_alignment() if (model := load_saved_model(previous_run)) else None
            )
            matrix, alignment_result = fit_alignment(
                resources, previous_run.store, previous_alignment, space, view_weights
            )
    except CorruptionError:
        if settings.align_to is not None:
            raise
        alignment_result = AlignmentResult(False, why="the earlier vectors are damaged or lost")
    if not alignment_result.kept:
        log.warning(
            "THE VECTORS ARE IN A NEW SPACE: %s. Refit every model that uses them.",
            alignment_result.why,
        )
    if matrix is not None and matrix.shape[0] > matrix.shape[1]:
        return matrix, [
            alignment_result,
            Approximation.REDUCED_DIMENSIONS(fitted=len(matrix), width=matrix.shape[1]),
        ]
    return matrix, [alignment_result]


def _get_new_space_reason(
    args: EmbedArguments | RunArguments,
    previous_run: Result,
    nodes: EmbeddedNodes,
    view_weights: ViewWeights,
    uses_labels: bool,
) -> str | None:
    """Return why `args` request a different embedding than the previous run's, or None."""
    embedding_summary = previous_run.summary["embedding"]
    previous_settings = get_embedding_settings(previous_run)
    if embedding_summary["chosen_with_labels"] != uses_labels:
        return f"labels {'now' if uses_labels else 'no longer'} choose the embedding"
    if has_feature_view(previous_run) != (NODE_FEATURES in view_weights):
        return "--features changed"
    # On an unchanged graph, any changed fit setting is a request for different vectors.
    is_same_graph = (
        find_producer_record(previous_run.summary, "embedding")["graph"] == nodes.full_graph.key
    )
    for name in sorted(
        ({*FIT_SETTINGS, "seed"} if is_same_graph else STRUCTURAL_SETTINGS) & vars(args).keys()
    ):
        if to_json_value(getattr(args, name)) != previous_settings.get(
            name, to_json_value(getattr(RunArguments, name))
        ):
            return f"--{name.replace('_', '-')} changed"
    return None
