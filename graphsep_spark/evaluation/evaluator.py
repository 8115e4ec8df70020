"""The evaluation stage: gather a sample of the vectors and cross-validate on it."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Annotated

import pyarrow as pa

from graphsep_spark.embedding.space import EmbeddingSpace
from graphsep_spark.embedding.views import ViewKey, ViewWeights
from graphsep_spark.evaluation.cross_validation import (
    EvaluationSummary,
    F1Scores,
    cross_validate_classifiers,
    cross_validate_linear_svm,
)
from graphsep_spark.evaluation.metrics import count_class_sizes
from graphsep_spark.evaluation.plan import CrossValidationPlan, SampledPlan
from graphsep_spark.runtime.limits import require_memory
from graphsep_spark.runtime.resources import Resources
from graphsep_spark.runtime.workers import Handle, Workers
from graphsep_spark.settings.evaluation import CLASSIFIER_TITLES, EvaluationSettings
from graphsep_spark.summary_records import Approximation, StoredAs, SummaryFields, SummaryRecord

# Limits for comparing single views: test nodes times classes, and training nodes.
COMPARISON_TEST_CELLS, COMPARISON_TRAIN_NODES = 1_000_000, 20_000
FEATURE_COPIES_PER_FOLD = 2  # the fold's features, and the copy for tuning
KERNEL_BYTES_PER_PAIR = 12  # float32 products and the float64 kernel


@dataclass(frozen=True)
class LabelCoverage(SummaryFields):
    """The number of labeled nodes, and of classes with fewer nodes than folds."""

    section = "evaluation"
    labeled_count: Annotated[int, StoredAs("labelled_nodes")]
    classes_smaller_than_folds: int


@dataclass(frozen=True)
class BaselineScores(SummaryFields):
    """The linear SVM's scores on each baseline representation."""

    section = "evaluation"
    baselines: Mapping[str, F1Scores]


@dataclass(frozen=True)
class Evaluator:
    """Scores an embedding space under a cross-validation plan. It has no mutable state."""

    resources: Resources
    space: EmbeddingSpace
    cv_plan: CrossValidationPlan
    settings: EvaluationSettings
    seed: int

    def cross_validate_views(
        self, fold_weights: Sequence[ViewWeights], baselines: Mapping[str, ViewKey] | None = None
    ) -> tuple[EvaluationSummary, list[SummaryRecord]]:
        """Return the three classifiers' scores with the verdict, and the summary records.

        The `baselines` are scored by the linear SVM on the same nodes.
        """
        view_keys = [
            view_key
            for view_weights in [*fold_weights, (baselines or {}).values()]
            for view_key in view_weights
        ]
        with self.resources.time_step("evaluate"):
            sample, vectors = self.gather_sample(
                list(dict.fromkeys(view_keys)), self.settings.train_nodes
            )
            workers = self.get_fold_workers(
                sample, max(map(self.space.count_columns, fold_weights)), uses_rbf_kernel=True
            )
            cv_args = sample.label_matrix, sample.folds, self.settings, workers, self.seed
            evaluation = cross_validate_classifiers(vectors, fold_weights, *cv_args)
            baseline_scores = {
                name: self._score_view(view_key, sample, vectors)
                for name, view_key in (baselines or {}).items()
            }
        is_small_class = count_class_sizes(self.cv_plan.labels.label_matrix) < len(fold_weights)
        coverage = LabelCoverage(len(self.cv_plan.labeled_nodes), int(is_small_class.sum()))
        summary_records = [
            evaluation,
            coverage,
            *([] if baselines is None else [BaselineScores(baseline_scores)]),
        ]
        return evaluation, [*summary_records, *self._iter_approximations(sample, evaluation)]

    def compare_views(
        self, view_keys: Mapping[str, ViewKey], test_node_count: int
    ) -> tuple[dict[str, float], list[SummaryRecord]]:
        """Return each view's linear SVM F1, on about `test_node_count` nodes, and records."""
        cv_plan, test_size = self.cv_plan, len(self.cv_plan.folds[0].test)
        max_test_nodes = min(
            test_node_count, COMPARISON_TEST_CELLS // cv_plan.labels.label_matrix.shape[1]
        )
        folds = cv_plan.folds[: max(-(-max_test_nodes // test_size), 2)]
        scores, summary_records = {}, list[SummaryRecord]()
        with self.resources.time_step("evaluate"):
            for name, view_key in view_keys.items():
                sample, vectors = self.gather_sample([view_key], COMPARISON_TRAIN_NODES)
                sample = replace(sample, folds=sample.folds[: len(folds)])
                scores[name] = self._score_view(view_key, sample, vectors).f1
                if sample.is_subsampled or len(folds) < len(cv_plan.folds):
                    train_size = len(sample.folds[0].train)
                    summary_records = [
                        Approximation.SINGLE_VIEW_SAMPLE(folds=len(folds), nodes=train_size)
                    ]
        return scores, summary_records

    def _score_view(self, view_key: ViewKey, sample: SampledPlan, vectors: Handle) -> F1Scores:
        """Return the linear SVM's scores on one view."""
        workers = self.get_fold_workers(sample, self.space.count_columns([view_key]))
        label_matrix = workers.broadcast_value(sample.label_matrix)
        return cross_validate_linear_svm(
            vectors, {view_key: 1.0}, label_matrix, sample.folds, workers, self.seed
        )

    def gather_sample(
        self, view_keys: list[ViewKey], max_train_nodes: int
    ) -> tuple[SampledPlan, Handle]:
        """Return the subsampled plan, and a handle to its nodes' vectors on the workers."""
        limits, width = self.resources.limits, self.space.count_columns(view_keys)
        sample = self.cv_plan.sample_nodes(max_train_nodes, width, limits, self.seed)
        return sample, self.space.collect_sample(self.resources.workers, view_keys, sample.nodes)

    def get_fold_workers(
        self, sample: SampledPlan, width: int, uses_rbf_kernel: bool = False
    ) -> Workers:
        """Return workers with no more threads than there are folds that fit in memory."""
        row_count, limits = len(sample.nodes), self.resources.limits
        kernel_bytes = (
            KERNEL_BYTES_PER_PAIR * min(row_count, self.settings.verdict_nodes) ** 2
            if uses_rbf_kernel
            else 0
        )
        fold_bytes = FEATURE_COPIES_PER_FOLD * 4 * row_count * width + kernel_bytes
        require_memory(
            fold_bytes, limits.free_bytes, f"A fold of {row_count:,} nodes", "lower --verdict-nodes"
        )
        workers = self.resources.workers
        max_concurrent_folds = (limits.free_bytes - limits.sample_bytes) // fold_bytes
        return (
            workers
            if workers.is_remote
            else Workers(max(1, min(workers.slot_count, max_concurrent_folds)))
        )

    def _iter_approximations(
        self, sample: SampledPlan, evaluation: EvaluationSummary
    ) -> Iterator[SummaryRecord]:
        """Yield a note for each subsample that the evaluation used."""
        if sample.is_subsampled:
            train_size, test_size = len(sample.folds[0].train), len(sample.folds[0].test)
            labeled_count = len(self.cv_plan.labeled_nodes)
            yield Approximation.TRAINING_SAMPLE(
                train=train_size, test=test_size, labelled=labeled_count
            )
        if evaluation.subsample:
            terms_text = (
                f" and {evaluation.subsample.terms} terms" if evaluation.subsample.terms else ""
            )
            yield Approximation.VERDICT_SAMPLE(
                sample=f"{evaluation.subsample.nodes:,} nodes{terms_text}"
            )


def build_folds_table(evaluation: EvaluationSummary) -> pa.Table:
    """Return a row per classifier and fold, with its F1, hyperparameter and chance F1."""
    rows = []
    for name in CLASSIFIER_TITLES:
        scores = getattr(evaluation, name)
        subsample = None if name == "linear_svm" else evaluation.subsample
        chance_scores = (subsample or evaluation).chance.folds
        for fold, (f1, tuned) in enumerate(zip(scores.folds, scores.tuned, strict=True)):
            row = {"fold": fold, "classifier": name, "f1": f1, "tuned": float(tuned)}
            rows.append(row | {"chance": chance_scores[fold], "subsample": subsample is not None})
    return pa.Table.from_pylist(rows)
