"""Scoring in tasks: all candidates, of which the best are kept, or a list of requested pairs."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import partial
from typing import Any, NamedTuple

import numpy as np

from graphsep_spark.graph.shared_arrays import SharedArray
from graphsep_spark.prediction.links.candidates import (
    CandidateGenerator,
    SearchLimits,
    classify_pairs,
    plan_batches,
)
from graphsep_spark.prediction.links.context import LinkContext
from graphsep_spark.prediction.links.edges import hash_pairs, is_in_sorted
from graphsep_spark.prediction.links.feature_graph import FeatureGraph
from graphsep_spark.prediction.links.features import FeatureExtractor
from graphsep_spark.prediction.links.model import LinkModel
from graphsep_spark.prediction.links.splits import Split
from graphsep_spark.storage.store import Store

METHODS = ("model", "common_neighbours", "resource_allocation", "l3")
PAIRS_PER_TASK = 1 << 18


class ScoredBatch(NamedTuple):
    """The candidates of a batch of rows. `scores` has a row for each of METHODS."""

    first_row: int
    sources: np.ndarray
    targets: np.ndarray
    pairs: np.ndarray
    scores: np.ndarray

    def select_top_per_source(
        self, count: int, indices: np.ndarray, method: int = 0
    ) -> tuple[np.ndarray, np.ndarray]:
        """Return each source's `count` best among `indices`, and their ranks from 1."""
        keys = hash_pairs(self.targets[indices]), -self.scores[method, indices]
        indices = indices[np.lexsort((*keys, self.sources[indices]))]
        sources = self.sources[indices]
        ranks = 1 + np.arange(len(indices)) - np.searchsorted(sources, sources)
        return indices[ranks <= count], ranks[ranks <= count]


class TopPairs:
    """Accumulates the `count` distinct pairs of highest score. A hash breaks ties, never the id."""

    def __init__(self, count: int) -> None:
        self.count, self._threshold, self._pending_count = count, -np.inf, 0
        self._pairs, self._scores = [np.empty(0, np.int64)], [np.empty(0, np.float32)]

    def add_pairs(self, pairs: np.ndarray, scores: np.ndarray) -> None:
        """Add scored pairs, which may repeat previous ones."""
        kept = np.flatnonzero(scores >= self._threshold)
        self._pairs.append(pairs[kept])
        self._scores.append(scores[kept])
        self._pending_count += len(kept)
        if self._pending_count > 3 * self.count + 10_000:
            self.compute_top()

    def compute_top(self) -> tuple[np.ndarray, np.ndarray]:
        """Return the best pairs so far and their scores, best first."""
        pairs, scores = np.concatenate(self._pairs), np.concatenate(self._scores)
        order = np.argsort(hash_pairs(pairs))
        pairs, scores = pairs[order], scores[order]
        starts = np.flatnonzero(np.diff(pairs, prepend=-1))  # both ends may propose a pair
        pairs, scores = pairs[starts], np.maximum.reduceat(scores, starts)
        order = np.argsort(-scores, kind="stable")[: self.count]
        self._pairs, self._scores, self._pending_count = [pairs[order]], [scores[order]], len(order)
        if len(order) == self.count:
            self._threshold = scores[order[-1]]
        return self._pairs[0], self._scores[0]


class Ranking(NamedTuple):
    """The result of one pass over all candidates."""

    top: list[tuple[np.ndarray, np.ndarray]]  # pairs and scores, by method
    truncated_count: int  # nodes whose candidate search hit a limit
    callback_results: list[list[Any]]  # by callback, then by batch in row order


@dataclass(frozen=True)
class Ranker:
    """Ranks the candidates of all nodes. Each of `callbacks` receives every batch, in its task.

    With a `split`, only its eligible pairs are ranked, and by the baselines too.
    """

    graph: FeatureGraph
    model: LinkModel
    top_count: int
    callbacks: Sequence[Callable[[ScoredBatch], Any]] = ()
    split: Split | None = None

    @property
    def _methods(self) -> range:
        return range(len(METHODS) if self.split else 1)

    def rank_candidates(self, context: LinkContext, rows: np.ndarray | None = None) -> Ranking:
        """Score the candidates of `rows`, by default of all, and return the `top_count` best."""
        store = context.create_store()
        rows = np.arange(self.graph.space.node_count) if rows is None else rows
        tasks = list(enumerate(plan_batches(self.graph, context.limits, rows, context.engine)))
        task = partial(self._rank_batches, context.limits, store)
        counts, results = zip(*context.engine.map(task, tasks, label="Ranking links"), strict=True)
        top = context.engine.map(partial(self._merge_top, store, len(tasks)), self._methods)
        store.clear()
        by_row = {row: values for result in results for row, values in result.items()}
        by_callback = zip(*(by_row[row] for row in sorted(by_row)), strict=True)
        return Ranking(top, sum(counts), [list(values) for values in by_callback])

    def _rank_batches(
        self, limits: SearchLimits, store: Store, task: tuple[int, list[np.ndarray]]
    ) -> tuple[int, dict[int, list[Any]]]:
        graph, (task_index, batches) = self.graph.cache_locally(), task
        generator, extractor = CandidateGenerator(graph, limits), FeatureExtractor(graph)
        tops, results = [TopPairs(self.top_count) for _ in self._methods], {}
        for rows in batches:
            sources, targets, _ = generator.generate_candidates(rows)
            pairs = graph.space.pack_pairs(sources, targets)
            if self.split:
                is_kept = self.split.is_eligible_pair(pairs)
                sources, targets, pairs = sources[is_kept], targets[is_kept], pairs[is_kept]
            scores = _score_pairs(extractor, self.model, pairs, np.ones(len(pairs), bool))
            tops[0].add_pairs(pairs, scores[0])
            for top, values in zip(tops[1:], scores[1:], strict=False):
                top.add_pairs(pairs[values > 0], values[values > 0])
            batch = ScoredBatch(int(rows[0]), sources, targets, pairs, scores)
            results[batch.first_row] = [callback(batch) for callback in self.callbacks]
        for method, top in enumerate(tops):
            for name, array in zip(("pairs", "scores"), top.compute_top(), strict=True):
                store.put(f"{task_index}-{method}-{name}", array)
        return generator.truncated_count, results

    def _merge_top(
        self, store: Store, task_count: int, method: int
    ) -> tuple[np.ndarray, np.ndarray]:
        top = TopPairs(self.top_count)
        for index in range(task_count):
            top.add_pairs(*(store.get(f"{index}-{method}-{name}") for name in ("pairs", "scores")))
        return top.compute_top()


def find_candidates(context: LinkContext, graph: FeatureGraph, pairs: np.ndarray) -> np.ndarray:
    """Return the ascending `pairs` that one of their ends proposes."""
    queries = SharedArray.from_values(context.create_store(), "pairs", np.unique(pairs))
    tasks = plan_batches(graph, context.limits, np.unique(graph.get_rows(pairs)), context.engine)
    results = context.engine.map(partial(_find_in_batches, graph, context.limits, queries), tasks)
    return np.unique(np.concatenate([pairs[:0], *results]))


def _find_in_batches(
    graph: FeatureGraph, limits: SearchLimits, queries: SharedArray, batches: list[np.ndarray]
) -> np.ndarray:
    generator, matches = CandidateGenerator(graph.cache_locally(), limits), []
    for rows in batches:
        pairs = graph.space.pack_pairs(*generator.generate_candidates(rows)[:2])
        matches.append(pairs[is_in_sorted(pairs, queries.values)])
    return np.concatenate(matches)


def score_pairs(
    context: LinkContext,
    graph: FeatureGraph,
    model: LinkModel,
    pairs: np.ndarray,
    candidates: np.ndarray,
) -> np.ndarray:
    """Return a row of scores for each of METHODS. `pairs` are non-edges at any distance.

    `candidates` is ascending, and holds those of them that one of their ends proposes.
    """
    distinct, inverse = np.unique(pairs, return_inverse=True)
    columns = np.stack([distinct, is_in_sorted(distinct, candidates)])
    shared = SharedArray.from_values(context.create_store(), "pairs", columns)
    starts = range(0, max(len(distinct), 1), PAIRS_PER_TASK)
    scores = context.engine.map(partial(_score_chunk, graph, model, shared), starts)
    return np.hstack(scores)[:, inverse]


def _score_chunk(
    graph: FeatureGraph, model: LinkModel, columns: SharedArray, start: int
) -> np.ndarray:
    pairs, is_candidate = columns.values[:, start : start + PAIRS_PER_TASK]
    return _score_pairs(FeatureExtractor(graph.cache_locally()), model, pairs, is_candidate)


def _score_pairs(
    extractor: FeatureExtractor, model: LinkModel, pairs: np.ndarray, is_candidate: np.ndarray
) -> np.ndarray:
    scores = np.empty((len(METHODS), len(pairs)), np.float32)
    kinds = classify_pairs(extractor.graph, pairs, is_candidate)
    for chunk, features, sums in extractor.extract_features(pairs):
        scores[0, chunk] = model.compute_scores(pairs[chunk], features, kinds[chunk])
        scores[1:, chunk] = sums.baselines
    return scores
