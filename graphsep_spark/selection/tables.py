"""Summary fields and output tables of the selection stage."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
import pyarrow as pa
from scipy import sparse

from graphsep_spark.embedding.space import EmbeddingSpace
from graphsep_spark.embedding.views import ViewKey, ViewWeights
from graphsep_spark.evaluation.evaluator import Evaluator
from graphsep_spark.evaluation.features import ViewArrays, concatenate_views
from graphsep_spark.evaluation.metrics import count_class_sizes
from graphsep_spark.linalg.top_k import find_top_k_indices
from graphsep_spark.selection.homophily import (
    HOMOPHILY_MEASURES,
    HomophilyScores,
    compute_correlation,
)
from graphsep_spark.summary_records import SummaryFields

TOP_NODE_COUNT, TOP_CLASS_COUNT = 5, 3
CORRELATION_SAMPLE_SIZE = 50_000


@dataclass(frozen=True)
class SelectionSummary(SummaryFields):
    """The selection method, the factorized representations and the selected views."""

    section = "selection"
    method: str
    uses_labels: bool
    tried: list[str]
    parts: list[dict[str, Any]]
    scores: dict[str, dict[str, float]]  # weighted node homophily and linear F1 of each of `tried`
    homophily_f1_correlation: float | None  # Pearson's r between those two


def summarize_selection(
    method: str,
    homophily_scores: HomophilyScores,
    linear_f1: Mapping[str, float],
    view_descriptions: list[dict[str, Any]],
) -> SelectionSummary:
    """Return the summary for the representations that are scored in `linear_f1`."""
    homophily = [homophily_scores[name]["weighted_node_homophily"] for name in linear_f1]
    scores = {
        name: {"homophily": value, "linear_f1": linear_f1[name]}
        for name, value in zip(linear_f1, homophily, strict=True)
    }
    correlation = compute_correlation(homophily, list(linear_f1.values()))
    return SelectionSummary(
        method, method != "fixed", list(scores), view_descriptions, scores, correlation
    )


def get_comparison_size(method: str) -> int:
    """Return the number of test nodes for the single-view F1 scores, which select nothing.

    They are the result of the paper's study, and only a diagnostic of the other methods.
    """
    return 4000 if method == "paper" else 1000


def pick_reference_views(
    homophily_scores: HomophilyScores, view_keys: Sequence[ViewKey]
) -> dict[str, ViewKey]:
    """Return the widest view of each factorized representation, preferring `rows`."""
    reference_views = {}
    for name in homophily_scores:
        if matching := [view_key for view_key in view_keys if view_key.representation == name]:
            reference_views[name] = max(
                matching, key=lambda view_key: (view_key.dim or 0, view_key.view == "rows")
            )
    return reference_views


def build_selection_table(
    space: EmbeddingSpace, weights_by_fold: Sequence[ViewWeights]
) -> pa.Table:
    """Build a table of `fold`, `representation`, `view`, `dim` and `weight`."""
    return pa.Table.from_pylist(
        [
            {"fold": i} | view
            for i, weights in enumerate(weights_by_fold)
            for view in space.describe_views(weights)
        ]
    )


def build_homophily_table(
    homophily_scores: HomophilyScores, linear_f1: Mapping[str, float], view_weights: ViewWeights
) -> pa.Table:
    """Build one row per representation. `linear_f1` is null if it was not factorized."""
    selected = {view_key.representation for view_key in view_weights}
    columns = {
        key: [scores[key] for scores in homophily_scores.values()]
        for key in ("coverage", *HOMOPHILY_MEASURES)
    }
    columns["linear_f1"] = [linear_f1.get(name, np.nan) for name in homophily_scores]
    return pa.table(
        {"representation": pa.array(list(homophily_scores), pa.string())}
        | {key: pa.array(values, pa.float64(), from_pandas=True) for key, values in columns.items()}
        | {"selected": pa.array([name in selected for name in homophily_scores], pa.bool_())}
    )


def build_dimensions_table(
    evaluator: Evaluator, view_weights: ViewWeights, ids: pa.Array
) -> pa.Table:
    """Build one row per dimension, with its highest nodes and most correlated classes."""
    space, workers = evaluator.space, evaluator.resources.workers
    with evaluator.resources.time_step("dimensions"):
        by_block = workers.map(_find_top_nodes, space.spans, space, view_weights)
        sample, views = evaluator.gather_sample(list(view_weights), CORRELATION_SAMPLE_SIZE)
        call = (
            views,
            view_weights,
            sample.label_matrix[sample.final_train_rows],
            sample.final_train_rows,
        )
        (correlations,) = workers.gather_values(
            workers.submit_tasks(_correlate_with_classes, [call])
        )
    nodes, values = (np.concatenate(arrays, axis=1) for arrays in zip(*by_block, strict=True))
    top_nodes = np.take_along_axis(nodes, np.lexsort((nodes, -values))[:, :TOP_NODE_COUNT], axis=1)
    top_classes = find_top_k_indices(correlations, TOP_CLASS_COUNT)
    column_views = [
        view_key for view_key in view_weights for _ in range(space.views[view_key].column_count)
    ]
    return pa.table(
        {
            "dimension": np.arange(len(column_views)),
            "representation": [view_key.representation for view_key in column_views],
            "view": [view_key.view for view_key in column_views],
            "top_nodes": [ids.take(row).to_pylist() for row in top_nodes],
            "top_classes": [
                [evaluator.cv_plan.labels.classes[class_index] for class_index in row]
                for row in top_classes
            ],
            "correlations": np.take_along_axis(correlations, top_classes, axis=1).tolist(),
        }
    )


def _find_top_nodes(
    span: slice, space: EmbeddingSpace, view_weights: ViewWeights
) -> tuple[np.ndarray, np.ndarray]:
    """Return the block's `TOP_NODE_COUNT` highest nodes per dimension, and their values."""
    values = np.ascontiguousarray(space.read_vectors(view_weights, span).T)
    top_rows = find_top_k_indices(values, TOP_NODE_COUNT)
    return span.start + top_rows, np.take_along_axis(values, top_rows, 1)


def _correlate_with_classes(
    views: ViewArrays, view_weights: ViewWeights, label_matrix: sparse.csr_array, rows: np.ndarray
) -> np.ndarray:
    """Return Pearson's r over `rows`, with shape (dimensions, classes)."""
    values = concatenate_views(views, view_weights, rows)
    class_counts = count_class_sizes(label_matrix)
    values -= values.mean(axis=0, dtype=float).astype(np.float32)
    lengths = np.sqrt(np.einsum("ij,ij->j", values, values, dtype=float))
    norms = np.outer(lengths, np.sqrt(class_counts * (1 - class_counts / len(rows))))
    return (label_matrix.astype(np.float32).T @ values).T / np.where(norms > 0, norms, np.inf)
