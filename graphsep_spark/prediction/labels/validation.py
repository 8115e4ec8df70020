"""The cross-validated scores of the model and its baselines, and the tests between them."""

from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np
from scipy import sparse
from scipy.special import ndtr, stdtr

from graphsep_spark.evaluation.calibration import Calibration
from graphsep_spark.evaluation.folds import Fold
from graphsep_spark.evaluation.metrics import (
    ConfusionCounts,
    compute_auc,
    compute_chance_f1,
    count_class_sizes,
)
from graphsep_spark.evaluation.verdict import DIFFERENCE_ALPHA, SIGNAL_ALPHA
from graphsep_spark.prediction.labels.queries import Task
from graphsep_spark.prediction.labels.scoring import FoldPredictions
from graphsep_spark.prediction.labels.training import CHANCE, EDGES_ALONE, MODEL, WITHOUT_NETWORK

CURVE_POINTS = 60


def compute_precision_curve(
    scores: np.ndarray, y_true: np.ndarray
) -> tuple[np.ndarray, np.ndarray]:
    """Return the counts of selected rows and of true positives at each distinct score, falling."""
    order = np.argsort(-scores, kind="stable")
    ends = np.flatnonzero(np.r_[np.diff(scores[order]) != 0, True])
    return ends + 1, np.cumsum(y_true[order])[ends]


def compute_average_precision(scores: np.ndarray, y_true: np.ndarray) -> float:
    """Return the mean precision at the positives, with ties as one threshold; NaN without any."""
    selected, hits = compute_precision_curve(scores, y_true)
    return float(np.diff(hits, prepend=0) @ (hits / selected) / hits[-1]) if hits[-1] else np.nan


@dataclass(frozen=True)
class Validation:
    """All folds' `results`. `positive_class` is set if there are two exclusive classes."""

    task: Task
    targets: sparse.csr_array
    folds: Sequence[Fold]
    results: Sequence[FoldPredictions]
    positive_class: int | None

    @cached_property
    def by_model(self) -> dict[str, list[list[FoldPredictions]]]:
        """The results by model name and fold."""
        grouped: dict[str, list] = defaultdict(lambda: [[] for _ in self.folds])
        for result in self.results:
            grouped[result.name][result.fold_index].append(result)
        return dict(grouped)

    @cached_property
    def fold_metrics(self) -> dict[str, dict[str, np.ndarray]]:
        """Each fold's value by model name and metric; NaN where it is undefined."""
        metrics = {}
        for name, folds in self.by_model.items():
            rows = [
                self._compute_metrics(name, *fold) for fold in zip(self.folds, folds, strict=True)
            ]
            metrics[name] = {key: np.array([row[key] for row in rows]) for key in rows[0]}
        return metrics

    @property
    def main_metric(self) -> str:
        if self.task == "regression":
            return "r2"
        return "f1" if self.positive_class is None else "roc_auc"

    @cached_property
    def assignments(self) -> list[np.ndarray]:
        """`FoldPredictions.assignments` of all folds together."""
        parts = (result.assignments for result in self.results if result.assignments)
        return [np.concatenate(arrays) for arrays in zip(*parts, strict=True)]

    @cached_property
    def term_precisions(self) -> np.ndarray:
        """The average precision of each term, over the folds whose scores were kept."""
        scores, targets = self._gather_predictions(self._list_results(MODEL))
        columns = zip(scores.T.copy(), targets.T > 0, strict=True)
        return np.array([compute_average_precision(*column) for column in columns])

    def summarize(self) -> dict[str, Any]:
        """Return the entries of the summary's section `prediction`."""
        scores = {name: self._summarize_model(name) for name in self.by_model}
        signal_p_value = float(ndtr(-self._compute_signal_z_score()))
        entries = scores.pop(MODEL) | {
            "verdict": "signal" if signal_p_value < SIGNAL_ALPHA else "no-signal",
            "signal_p_value": signal_p_value,
            "baselines": {k: v for k, v in scores.items() if not k.startswith(WITHOUT_NETWORK)},
            "graphlet_gain": self._compare_with(EDGES_ALONE) if EDGES_ALONE in scores else None,
        }
        if names := [name for name in scores if name.startswith(WITHOUT_NETWORK)]:
            entries["networks"] = {
                name.removeprefix(WITHOUT_NETWORK): self._compare_with(name) for name in names
            }
        if self.task == "regression":
            return entries
        classes, probabilities, true_classes = self.assignments
        entries["calibration"] = Calibration.from_predictions(
            probabilities, classes == true_classes
        )
        if self.task == "multilabel":
            entries["macro_average_precision"] = _compute_mean(self.term_precisions)
        elif self.positive_class is not None:
            entries["curves"] = self._build_curves()
        return entries

    def _summarize_model(self, name: str) -> dict[str, Any]:
        metrics = self.fold_metrics[name]
        means = {key: _compute_mean(values) for key, values in metrics.items()}
        return means | {"folds": metrics["r2" if self.task == "regression" else "f1"]}

    def _compute_metrics(
        self, name: str, fold: Fold, results: list[FoldPredictions]
    ) -> dict[str, float]:
        """Return one model's metrics on one fold."""
        if self.task == "regression":
            predictions, targets = self._gather_predictions(results)
            squared_error, variance = (
                np.square(predictions - targets, dtype=float).mean(),
                targets.var(dtype=float),
            )
            return {
                "r2": 1 - squared_error / variance if variance > 0 else np.nan,
                "rmse": np.sqrt(squared_error),
                "interval_coverage": sum(part.covered_count for part in results) / len(targets),
            }
        counts = [ConfusionCounts.from_subsets([part.counts for part in results if part.counts])]
        if name == CHANCE:
            train, test = (count_class_sizes(self.targets[n]) for n in (fold.train, fold.test))
            counts.append(compute_chance_f1(train, test, len(fold.test), self.task == "multilabel"))
        top_k = [part.top_k_counts for part in results if part.top_k_counts]
        metrics = {
            "f1": max(rule.f1 for rule in counts),
            "micro_f1": max(rule.micro_f1 for rule in counts),
            "top_k_micro_f1": ConfusionCounts.from_subsets(top_k).micro_f1 if top_k else np.nan,
        }
        if self.positive_class is None:
            return metrics
        if name == CHANCE:
            y_true = self.targets[fold.test].toarray()[:, self.positive_class] > 0
            return metrics | _compute_ranking_metrics(np.zeros(len(y_true)), y_true)
        scores, targets = (
            array[:, self.positive_class] for array in self._gather_predictions(results)
        )
        return metrics | _compute_ranking_metrics(scores, targets > 0)

    def _compare_with(self, name: str) -> dict[str, Any]:
        """Return the model's gain over a baseline, with a two-sided test.

        Several folds use the corrected resampled t-test (Nadeau and Bengio 2003). One fold uses a
        paired test of the nodes' losses.
        """
        model, baseline = self.fold_metrics[MODEL], self.fold_metrics[name]
        gains = model[self.main_metric] - baseline[self.main_metric]
        gain, gains = _compute_mean(gains), gains[~np.isnan(gains)]
        if len(gains) > 1:
            ratio = min(np.mean([len(fold.test) / len(fold.train) for fold in self.folds]), 1)
            error = max(gains.std(ddof=1) * np.sqrt(1 / len(gains) + ratio), 1e-12)
            p_value = 2 * stdtr(len(gains) - 1, -abs(gain) / error)
        else:
            p_value = min(2 * ndtr(-np.sign(gain) * self._compute_loss_z_score(name)), 1)
        entries = {"metric": self.main_metric, "gain": gain, "p_value": float(p_value)}
        entries["is_significant"] = bool(p_value < DIFFERENCE_ALPHA)
        if self.task == "regression":
            return entries
        f1_gains, f1 = model["f1"] - baseline["f1"], model["f1"].mean()
        variance = f1 * (1 - f1) / len(self.folds[0].test)
        variance = f1_gains.var(ddof=1) / len(f1_gains) if len(f1_gains) > 1 else variance
        return {"f1": f1_gains.mean(), "standard_error": np.sqrt(variance)} | entries

    def _compute_signal_z_score(self) -> float:
        """Return the z-score of the model against chance.

        With one class per node it compares the correct predictions, or for two classes the
        correctly ordered pairs, with those of permuted predictions. One confident error dominates
        the log loss of a small sample.
        """
        if self.task != "multiclass":
            return self._compute_loss_z_score(CHANCE)
        excess = variance = 0.0
        for index, results in enumerate(self.by_model[MODEL]):
            counts = ConfusionCounts.from_subsets([part.counts for part in results if part.counts])
            if self.positive_class is None:
                expected = counts.compute_permuted_counts().true_positives.sum()
                excess += counts.true_positives.sum() - expected
                variance += expected * (1 - expected / counts.node_count)
            elif pair_count := float(np.prod(counts.true_counts, dtype=float)):
                excess += (self.fold_metrics[MODEL]["roc_auc"][index] - 0.5) * pair_count
                variance += pair_count * (counts.node_count + 1) / 12
        # Two folds use each other's labels, which can double the variance; so does a retest.
        repeats = sum(len(fold.test) for fold in self.folds) / self.targets.nnz
        variance *= min(len(self.folds), 2) * max(repeats, 1)
        return float(excess / variance**0.5) if variance > 0 else 0.0

    def _compute_loss_z_score(self, name: str) -> float:
        """Return the z-score of the model's loss reduction. A retested node counts once."""
        pairs = zip(self._list_results(name), self._list_results(MODEL), strict=True)
        gains = np.concatenate([baseline.losses - model.losses for baseline, model in pairs])
        node_count = min(len(gains), int(np.count_nonzero(np.diff(self.targets.indptr))))
        deviation = gains.std(dtype=float)
        return float(gains.mean(dtype=float) / deviation * node_count**0.5) if deviation else 0.0

    def _build_curves(self) -> dict[str, np.ndarray]:
        """Return points of the ROC and precision curves, of all folds together."""
        arrays = self._gather_predictions(self._list_results(MODEL))
        scores, targets = (array[:, self.positive_class] for array in arrays)
        selected, hits = compute_precision_curve(scores, targets > 0)
        ranks = np.r_[
            np.geomspace(1, len(scores), CURVE_POINTS), np.linspace(1, len(scores), CURVE_POINTS)
        ]
        points = np.unique(np.searchsorted(selected, ranks).clip(max=len(selected) - 1))
        return {
            "selected_share": selected[points] / len(scores),
            "precision": (hits / selected)[points],
            "recall": hits[points] / max(hits[-1], 1),
            "false_positive_rate": (selected - hits)[points] / max(len(scores) - hits[-1], 1),
        }

    def _list_results(self, name: str) -> list[FoldPredictions]:
        return [result for fold in self.by_model[name] for result in fold]

    def _gather_predictions(self, results: list[FoldPredictions]) -> tuple[np.ndarray, np.ndarray]:
        """Return the kept predictions of `results`, and their dense targets."""
        kept = [(part.predictions, part.nodes) for part in results if part.predictions is not None]
        predictions, nodes = map(np.concatenate, zip(*kept, strict=True))
        return predictions, self.targets[nodes].toarray()


def _compute_ranking_metrics(scores: np.ndarray, y_true: np.ndarray) -> dict[str, float]:
    """Return the ROC AUC, the average precision, and the precision at k, the positives' count."""
    if y_true.all() or not y_true.any():
        return dict.fromkeys(("roc_auc", "average_precision", "precision_at_k"), np.nan)
    selected, hits = compute_precision_curve(scores, y_true)
    return {
        "roc_auc": compute_auc(scores[y_true], scores[~y_true]),
        "average_precision": compute_average_precision(scores, y_true),
        "precision_at_k": np.interp(hits[-1], np.r_[0, selected], np.r_[0, hits]) / hits[-1],
    }


def _compute_mean(values: np.ndarray) -> float:
    """Return the mean of the values that are not NaN, or NaN if there is none."""
    defined = values[~np.isnan(values)]
    return float(defined.mean()) if len(defined) else np.nan
