"""Select view weights for each set of training nodes, using only that set's labels."""

import numpy as np
from scipy import sparse

from graphsep_spark.embedding.views import ViewWeights
from graphsep_spark.evaluation.evaluator import Evaluator
from graphsep_spark.evaluation.features import ViewArrays
from graphsep_spark.selection.candidates import CandidateViews, ViewGroups
from graphsep_spark.selection.fusion import ViewRegression
from graphsep_spark.summary_records import Approximation, SummaryRecord

SELECTION_SAMPLE_SIZE = 6000  # enough to select a few views and their weights


def select_view_weights(
    evaluator: Evaluator, candidates: CandidateViews
) -> tuple[list[ViewWeights], list[SummaryRecord]]:
    """Return each node set's view weights, and the summary records."""
    if all(len(groups) == len(groups[0]) == 1 for groups in candidates.groups_by_set):
        return [{groups[0][0]: 1.0} for groups in candidates.groups_by_set], []
    with evaluator.resources.time_step("select"):
        sample, views = evaluator.gather_sample(candidates.view_keys, SELECTION_SAMPLE_SIZE)
        widths = (
            evaluator.space.count_columns(group[0] for group in groups)
            for groups in candidates.groups_by_set
        )
        workers = evaluator.get_fold_workers(sample, max(widths))
        node_sets = [*(fold.train for fold in sample.folds), sample.final_train_rows]
        shared = views, workers.broadcast_value(sample.label_matrix), candidates.max_views
        tasks = zip(node_sets, candidates.groups_by_set, strict=True)
        weights_by_set = workers.map(_select_for_node_set, tasks, *shared, label="selection")
    note = Approximation.SELECTION_SAMPLE(nodes=len(sample.final_train_rows))
    return weights_by_set, [note] if sample.is_subsampled else []


def _select_for_node_set(
    task: tuple[np.ndarray, ViewGroups],
    views: ViewArrays,
    label_matrix: sparse.csr_array,
    max_views: int,
) -> ViewWeights:
    """Pick each group's best view by validation, then weight up to `max_views` of them."""
    rows, groups = task
    regression = ViewRegression(views, label_matrix, rows)
    best_views = [
        max(group, key=regression.score_view) if group[1:] else group[0] for group in groups
    ]
    if len(best_views) == 1:
        return {best_views[0]: 1.0}
    if max_views == 1:
        return {max(best_views, key=regression.score_view): 1.0}
    return regression.fit_view_weights(best_views, max_views)
