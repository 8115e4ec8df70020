"""The test of the whole procedure on edges that it never saw."""

import math
from dataclasses import dataclass
from functools import partial
from typing import Any

import numpy as np
from scipy.special import expit, ndtri

from graphsep_spark.errors import InputError
from graphsep_spark.evaluation.calibration import Calibration
from graphsep_spark.evaluation.metrics import compute_auc
from graphsep_spark.graph.shared_arrays import SharedArray
from graphsep_spark.prediction.links.context import LinkContext
from graphsep_spark.prediction.links.edges import Edges, is_in_sorted
from graphsep_spark.prediction.links.model import LinkModel
from graphsep_spark.prediction.links.ranking import METHODS, Ranker, ScoredBatch, score_pairs
from graphsep_spark.prediction.links.recommendation_metrics import (
    RecommendationMetrics,
    RecommendationTest,
)
from graphsep_spark.prediction.links.splits import Split, split_edges
from graphsep_spark.prediction.links.training import TOO_FEW_TIMES, get_trained_model, train_model
from graphsep_spark.runtime.resources import Resources
from graphsep_spark.storage.store import Store
from graphsep_spark.summary_records import SummaryFields

MIN_NON_EDGES, MAX_TEST_PAIRS = 10_000, 100_000  # for the AUC and Hits@50
TOP_COUNT, HITS_RANK = 100, 50
SIGNIFICANCE_LEVEL = 0.01


@dataclass(frozen=True)
class LinkMetrics(SummaryFields):
    """One method's scores. They are None if no hidden edge can be scored."""

    auc: float | None = None
    hits_at_50: float | None = None  # share of hidden edges above the 50th best of k non-edges
    precision_at_k: float | None = None  # k is the number of hidden edges
    hits_at_100: int | None = None  # number of hidden edges among the 100 best pairs


@dataclass(frozen=True, kw_only=True)
class EvaluationSummary(LinkMetrics):
    """The model's metrics, the baselines' and the verdict."""

    section = "links"
    baselines: dict[str, LinkMetrics]
    calibration: Calibration | None = None  # of the k best pairs
    top_100_probability: float | None = None  # the mean probability of the 100 best pairs
    verdict: str = "no-signal"
    split: str
    hidden_edges: int
    edges_of_new_nodes: int  # test edges that were not scored, as an end has no visible edge
    cut_searches: int = 0  # nodes whose candidate search hit a limit


@dataclass(frozen=True)
class Evaluation:
    """The records of the test. Only a bipartite network has `recommendation`."""

    summary: EvaluationSummary
    recommendation: RecommendationMetrics | None = None


@dataclass(frozen=True)
class UserSplit:
    """The split of `--test-edges`, with a content key for the stage cache."""

    split: Split
    key: str


def evaluate_model(
    resources: Resources,
    store: Store,
    context: LinkContext,
    edges: Edges,
    user_split: UserSplit | None,
) -> Evaluation:
    """Test on `user_split`, or hide a tenth of `edges` and train again on the rest."""
    if user_split:
        split, split_name = user_split.split, "test-edges"
    else:
        holdout = context.run_task(split_edges, edges, 0, context.seed, context.create_store())
        if holdout is None:
            raise InputError(TOO_FEW_TIMES)
        split, split_name = holdout, "time" if edges.is_temporal else "random"
    counts: dict[str, Any] = {
        "split": split_name,
        "hidden_edges": split.hidden.count,
        "edges_of_new_nodes": split.excluded_count,
    }
    if not split.hidden.count:
        baselines = dict.fromkeys(METHODS[1:], LinkMetrics())
        return Evaluation(EvaluationSummary(baselines=baselines, **counts))
    positives, negatives = context.run_task(_sample_test_pairs, split, context.seed)
    model, _ = (get_trained_model if user_split else train_model)(resources, context, split.visible)
    with resources.time_step("test"):
        return _score_split(context, model, split, (positives, negatives), counts)


def _sample_test_pairs(split: Split, seed: int) -> tuple[np.ndarray, np.ndarray]:
    rng = np.random.default_rng([seed, 2])
    positives = split.sample_hidden(MAX_TEST_PAIRS, rng)
    negatives = split.sample_non_edges(max(len(positives), MIN_NON_EDGES), rng)[0]
    if not len(negatives):
        raise InputError("Every pair of nodes that could be an edge is one, so no link is missing.")
    return positives, negatives


def _score_split(
    context: LinkContext,
    model: LinkModel,
    split: Split,
    test_pairs: tuple[np.ndarray, np.ndarray],
    counts: dict[str, Any],
) -> Evaluation:
    graph, hidden, pairs = context.get_graph(split.visible), split.hidden, np.hstack(test_pairs)
    queries = SharedArray.from_values(context.create_store(), "pairs", np.unique(pairs))
    callbacks: list[Any] = [partial(_find_queries, queries)]
    if graph.space.left_count:
        use_all_users = counts["split"] == "test-edges"
        callbacks.append(RecommendationTest.from_hidden(context, hidden, use_all_users))
    ranker = Ranker(graph, model, max(hidden.count, TOP_COUNT), callbacks, split)
    top, truncated_count, results = ranker.rank_candidates(context)
    scores = score_pairs(context, graph, model, pairs, np.unique(np.concatenate(results[0])))

    hits = [is_in_sorted(top_pairs, hidden.pairs) for top_pairs, _ in top]
    positive_scores, negative_scores = np.hsplit(scores, [len(test_pairs[0])])
    metrics = [
        compute_metrics(*arrays, hidden.count)
        for arrays in zip(positive_scores, negative_scores, hits, strict=True)
    ]
    # The Mann-Whitney test. On a tiny network most of the non-edges drawn are repeats.
    error = math.sqrt((1 / len(test_pairs[0]) + 1 / len(np.unique(test_pairs[1]))) / 12)
    has_signal = (metrics[0].auc or 0) - 0.5 > -ndtri(SIGNIFICANCE_LEVEL) * error
    probabilities, k = expit(top[0][1].astype(float)), hidden.count
    if len(probabilities):
        calibration = Calibration.from_predictions(probabilities[:k], hits[0][:k])
        top_probability = float(probabilities[:TOP_COUNT].mean())
        counts = counts | {"calibration": calibration, "top_100_probability": top_probability}
    summary = EvaluationSummary(
        **vars(metrics[0]),
        baselines=dict(zip(METHODS[1:], metrics[1:], strict=True)),
        verdict="signal" if has_signal else "no-signal",
        cut_searches=truncated_count,
        **counts,
    )
    if not graph.space.left_count:
        return Evaluation(summary)
    return Evaluation(summary, callbacks[1].compute_metrics(context, graph, results[1]))


def _find_queries(queries: SharedArray, batch: ScoredBatch) -> np.ndarray:
    return batch.pairs[is_in_sorted(batch.pairs, queries.values)]


def compute_metrics(
    positives: np.ndarray, negatives: np.ndarray, is_hit: np.ndarray, hidden_count: int
) -> LinkMetrics:
    """Return the metrics of sampled scores, and of the ranking whose hits `is_hit` marks.

    Hits@50 is defined on `hidden_count` non-edges, so its rank is scaled to the sample.
    """
    rank = max(round(HITS_RANK * len(negatives) / hidden_count), 1)
    threshold = np.sort(negatives)[-rank] if rank <= len(negatives) else -np.inf
    return LinkMetrics(
        compute_auc(positives, negatives),
        float(np.mean(positives > threshold)),
        float(is_hit[:hidden_count].sum() / hidden_count),
        int(is_hit[:TOP_COUNT].sum()),
    )
