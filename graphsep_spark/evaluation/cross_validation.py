"""Cross-validate the classifiers and a chance baseline, and derive the verdict."""

from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np
from scipy import sparse

from graphsep_spark.evaluation.classifiers import Classifier, LinearSvm, RandomForest, RbfSvm
from graphsep_spark.evaluation.features import FeatureWeights, ViewArrays, concatenate_views
from graphsep_spark.evaluation.folds import Fold, sample_folds, sample_rows
from graphsep_spark.evaluation.metrics import MAX_AUROC_NODES, ConfusionCounts, compute_cosine_auroc
from graphsep_spark.evaluation.trials import (
    Trial,
    TrialResult,
    run_all_terms_trial,
    run_chance_trial,
    run_classifier_trial,
)
from graphsep_spark.evaluation.verdict import (
    compare_with_chance,
    compare_with_linear,
    determine_verdict,
)
from graphsep_spark.runtime.workers import Handle, Workers
from graphsep_spark.settings.evaluation import EvaluationSettings
from graphsep_spark.summary_records import SummaryFields

MIN_SCORE_COUNT = 10  # with under four folds, test sets are split to get this many scores


@dataclass(frozen=True)
class F1Scores(SummaryFields):
    """Weighted (`f1`) and micro F1 are means over folds. Macro F1 pools the folds."""

    f1: float
    micro_f1: float
    macro_f1: float
    folds: list[float]
    tuned: list[float]
    p_value: float | None = None  # against the linear SVM

    @classmethod
    def from_trials(cls, trial_results: Sequence[TrialResult]) -> "F1Scores":
        """Aggregate the results of one classifier over the folds."""
        fold_counts = [result.total_counts for result in trial_results]
        return cls(
            float(np.mean([fold.f1 for fold in fold_counts])),
            float(np.mean([fold.micro_f1 for fold in fold_counts])),
            ConfusionCounts.from_subsets(fold_counts).macro_f1,
            [fold.f1 for fold in fold_counts],
            [result.hyperparameter for result in trial_results],
        )


@dataclass(frozen=True)
class SubsampleSummary(SummaryFields):
    """Size of the non-linear classifiers' subsample, and the baselines' scores on it."""

    nodes: int
    terms: int | None
    linear_svm: F1Scores
    chance: F1Scores


@dataclass(frozen=True)
class EvaluationSummary(SummaryFields):
    """The scores of all classifiers and the separability verdict."""

    section = "evaluation"
    linear_svm: F1Scores
    rbf_svm: F1Scores
    random_forest: F1Scores
    chance: F1Scores
    subsample: SubsampleSummary | None
    verdict: str
    signal_p_value: float
    cosine_auroc: float | None
    multilabel: bool
    classes: int


def cross_validate_linear_svm(
    views: Handle,
    view_weights: FeatureWeights,
    label_matrix: Handle,
    folds: Sequence[Fold],
    workers: Workers,
    seed: int,
) -> F1Scores:
    """Return the linear SVM's scores, with the same `view_weights` in every fold."""
    tasks = [(LinearSvm(), Trial(fold, view_weights, seed=seed)) for fold in folds]
    return F1Scores.from_trials(
        workers.map(run_classifier_trial, tasks, views, label_matrix, label="linear SVM")
    )


def cross_validate_classifiers(
    views: Handle,
    fold_weights: Sequence[FeatureWeights],
    label_matrix: sparse.csr_array,
    folds: Sequence[Fold],
    settings: EvaluationSettings,
    workers: Workers,
    seed: int,
) -> EvaluationSummary:
    """Return all scores and the verdict. Fold i weights `views` by `fold_weights[i]`."""
    multilabel, max_nodes = bool(np.diff(label_matrix.indptr).max() > 1), settings.verdict_nodes
    exceeds_term_limit = multilabel and label_matrix.shape[1] > settings.verdict_terms
    term_count = settings.verdict_terms if exceeds_term_limit else None
    is_subsampled = exceeds_term_limit or any(
        max(len(fold.train), len(fold.test)) > max_nodes for fold in folds
    )
    subset_count = 1 if len(folds) > 3 else -(-MIN_SCORE_COUNT // len(folds))
    full_trials = [
        Trial(*pair, None, subset_count, seed) for pair in zip(folds, fold_weights, strict=True)
    ]
    subsampled_trials = [
        replace(trial, fold=fold, term_count=term_count)
        for trial, fold in zip(full_trials, sample_folds(folds, max_nodes, seed), strict=True)
    ]
    experiments: list[tuple[Classifier, list[Trial]]] = [
        (LinearSvm(), full_trials),
        (RbfSvm(), subsampled_trials),
        (RandomForest(settings.trees, seed), subsampled_trials),
        *[(LinearSvm(), subsampled_trials)] * is_subsampled,
    ]
    shared_labels = workers.broadcast_value(label_matrix)
    tasks = [(classifier, trial) for classifier, trials in experiments for trial in trials]
    trial_results = iter(
        workers.map(run_classifier_trial, tasks, views, shared_labels, label="classifiers")
    )
    linear, rbf, forest, *remaining = [[next(trial_results) for _ in folds] for _ in experiments]
    chance = evaluate_chance_baseline(full_trials, shared_labels, workers)
    subsampled_linear, subsampled_chance = (
        (
            remaining[0],
            evaluate_chance_baseline(subsampled_trials, shared_labels, workers),
        )
        if remaining
        else (linear, chance)
    )

    test_train_ratio = float(
        np.mean([len(fold.test) / subset_count / len(fold.train) for fold in folds])
    )
    pairs = (linear, chance), (rbf, subsampled_chance), (forest, subsampled_chance)
    signal_p_value = min(
        compare_with_chance(
            _flatten_subset_counts(results), _flatten_subset_counts(baseline), test_train_ratio
        )
        for results, baseline in pairs
    )
    (rbf_p_value, is_rbf_better), (forest_p_value, is_forest_better) = (
        compare_with_linear(
            *(
                [counts.f1 for counts in _flatten_subset_counts(model_results)]
                for model_results in (results, subsampled_linear)
            )
        )
        for results in (rbf, forest)
    )
    linear_f1_scores, chance_scores, subsample = (
        F1Scores.from_trials(linear),
        F1Scores.from_trials(chance),
        None,
    )
    if is_subsampled:
        node_count = max(len(trial.fold.train) for trial in subsampled_trials)
        subsample = SubsampleSummary(
            node_count,
            term_count,
            F1Scores.from_trials(subsampled_linear),
            F1Scores.from_trials(subsampled_chance),
        )
    aurocs = [
        auroc
        for auroc in workers.map(_compute_test_auroc, full_trials, views, shared_labels)
        if auroc is not None
    ]
    return EvaluationSummary(
        linear_f1_scores,
        replace(F1Scores.from_trials(rbf), p_value=rbf_p_value),
        replace(F1Scores.from_trials(forest), p_value=forest_p_value),
        chance_scores,
        subsample,
        determine_verdict(
            signal_p_value, is_rbf_better or is_forest_better, linear_f1_scores.f1, chance_scores.f1
        ),
        signal_p_value,
        float(np.mean(aurocs)) if aurocs else None,
        multilabel,
        label_matrix.shape[1],
    )


def evaluate_chance_baseline(
    trials: list[Trial], label_matrix: Handle, workers: Workers
) -> list[TrialResult]:
    """Return the results of the best baseline: largest classes, stratified, or all terms."""
    baselines = [
        workers.map(run_chance_trial, [(is_stratified, trial) for trial in trials], label_matrix)
        for is_stratified in (False, True)
    ]
    all_terms = list(filter(None, workers.map(run_all_terms_trial, trials, label_matrix)))
    baselines += [all_terms] if all_terms else []
    return max(baselines, key=lambda trial_results: F1Scores.from_trials(trial_results).f1)


def _flatten_subset_counts(trial_results: Sequence[TrialResult]) -> list[ConfusionCounts]:
    return [counts for result in trial_results for counts in result.subset_counts]


def _compute_test_auroc(
    trial: Trial, views: ViewArrays, label_matrix: sparse.csr_array
) -> float | None:
    """Return the cosine AUROC on a sample of the trial's test nodes."""
    rows = sample_rows(trial.fold.test, MAX_AUROC_NODES, trial.seed)
    return compute_cosine_auroc(
        concatenate_views(views, trial.view_weights, rows), label_matrix[rows]
    )
