"""Training examples: an importance sample of the candidates, and a uniform sample of all pairs."""

import math
from functools import partial
from typing import NamedTuple

import numpy as np

from graphsep_spark.prediction.links.candidates import (
    FAR,
    CandidateGenerator,
    SearchLimits,
    classify_pairs,
    compute_widths,
    plan_batches,
)
from graphsep_spark.prediction.links.context import LinkContext
from graphsep_spark.prediction.links.edges import Edges, is_in_sorted
from graphsep_spark.prediction.links.feature_graph import FeatureGraph
from graphsep_spark.prediction.links.features import FeatureExtractor
from graphsep_spark.prediction.links.sampling import (
    compute_capped_rates,
    compute_case_control_rates,
)
from graphsep_spark.prediction.links.splits import (
    HIDDEN_SHARE,
    RANDOM_FOLD_COUNT,
    Split,
    split_edges,
)

MIN_HIDDEN_EDGES = 8000  # random folds are added until they hide this many
TEMPORAL_FOLD_COUNT = 3
MAX_SAMPLED_WIDTH = 1_500_000  # summed over the nodes whose candidates are searched
MAX_CANDIDATE_EDGES, MAX_UNIFORM_EDGES = 12_000, 6000  # hidden edges drawn, over all folds
UNIFORM_NON_EDGES_PER_EDGE, MIN_UNIFORM_NON_EDGES = 6, 200
MAX_RELATIVE_WEIGHT = 4  # times the median
PAIRS_PER_TASK = 1 << 15

type FeatureNames = list[tuple[str, str]]  # the group and the name of each feature


class Sample(NamedTuple):
    """Labeled pairs. `rates[y, i]` is the inclusion probability of pair i if its label were y."""

    pairs: np.ndarray
    y_true: np.ndarray
    rates: np.ndarray
    is_candidate: np.ndarray


class Examples(NamedTuple):
    """The fields of `Sample` and the pairs' features, over all folds. The last axis is the pair."""

    pairs: np.ndarray
    y_true: np.ndarray
    rates: np.ndarray
    folds: np.ndarray
    loss_weights: np.ndarray  # in the fits, but not in the calibration
    kinds: np.ndarray  # FAR for the uniform sample
    features: np.ndarray
    closed_counts: np.ndarray  # copies of each graphlet that the edge would complete

    @property
    def weights(self) -> np.ndarray:
        """The number of pairs that each example represents."""
        return 1 / np.where(self.y_true, self.rates[1], self.rates[0])

    def select_kind(self, kind: int) -> "Examples":
        """Return the examples that train the model of `kind`."""
        return Examples(*(values[..., self.kinds == kind] for values in self))


class TrainingSet(NamedTuple):
    """The examples of one or more folds."""

    examples: Examples
    names: FeatureNames
    hit_rate: float  # candidates that are hidden edges, per visible edge; each proposal counts


def build_training_set(context: LinkContext, edges: Edges) -> TrainingSet | None:
    """Return the examples of all folds, or None if the times allow no split.

    A small network's folds each run in one task. A large one's steps each use all tasks.
    """
    fold_count = min(math.ceil(MIN_HIDDEN_EDGES / (HIDDEN_SHARE * edges.count)), RANDOM_FOLD_COUNT)
    is_small = fold_count > 1
    fold_count = TEMPORAL_FOLD_COUNT if edges.is_temporal else fold_count
    if is_small:
        task = partial(_build_fold_locally, context.to_local(), edges, fold_count)
        results = context.engine.map(task, range(fold_count))
    else:
        results = [_build_fold(context, edges, fold_count, fold) for fold in range(fold_count)]
    if not (folds := [result for result in results if result]):
        return None
    examples = Examples(*_concatenate_fields([fold.examples for fold in folds]))
    hit_rates = [fold.hit_rate for fold in (folds[:1] if edges.is_temporal else folds)]
    return TrainingSet(examples, folds[0].names, float(np.mean(hit_rates)))


def _concatenate_fields(parts: list) -> list[np.ndarray]:
    return [np.concatenate(arrays, axis=-1) for arrays in zip(*parts, strict=True)]


def _build_fold_locally(
    context: LinkContext, edges: Edges, fold_count: int, fold: int
) -> TrainingSet | None:
    return _build_fold(context.to_local(), edges, fold_count, fold)


def _build_fold(
    context: LinkContext, edges: Edges, fold_count: int, fold: int
) -> TrainingSet | None:
    store, seed = context.create_store(), context.seed
    split = context.run_task(split_edges, edges, fold, seed, store, context.has_isolated_nodes)
    if split is None:
        return None
    graph, rng = context.get_graph(split.visible), np.random.default_rng([seed, 1, fold])
    max_count = MAX_CANDIDATE_EDGES // fold_count
    candidates, hit_count = _sample_candidates(context, graph, split, max_count, rng)
    uniform = context.run_task(_sample_uniformly, split, MAX_UNIFORM_EDGES // fold_count, rng)
    store.clear()
    pairs, y_true, rates, is_candidate = _concatenate_fields([candidates, uniform])
    starts = range(0, max(len(pairs), 1), PAIRS_PER_TASK)
    chunks = [(pairs[i : i + PAIRS_PER_TASK], is_candidate[i : i + PAIRS_PER_TASK]) for i in starts]
    results = context.engine.map(partial(_extract_features, graph), chunks)
    columns = _concatenate_fields([columns for columns, _ in results])
    loss_weights = np.ones(len(pairs))
    if graph.space.left_count and is_candidate.any():
        loss_weights[is_candidate] = _weight_users_equally(graph, candidates)
    examples = Examples(pairs, y_true, rates, np.full(len(pairs), fold), loss_weights, *columns)
    return TrainingSet(examples, results[0][1], hit_count / split.visible.count)


def _weight_users_equally(graph: FeatureGraph, sample: Sample) -> np.ndarray:
    """Return weights of mean 1 under which a user with few items counts as much as any other."""
    weights = 1 / (graph["degrees"][graph.get_rows(sample.pairs)[0]] + 1) / sample.rates[1]
    weights = np.minimum(weights, MAX_RELATIVE_WEIGHT * np.median(weights))
    return weights / weights.mean()


def _sample_uniformly(split: Split, max_edge_count: int, rng: np.random.Generator) -> Sample:
    hidden = split.sample_hidden(max_edge_count, rng)
    non_edge_count = min(UNIFORM_NON_EDGES_PER_EDGE * len(hidden), 2 * max_edge_count)
    non_edge_count = max(non_edge_count, MIN_UNIFORM_NON_EDGES)
    non_edges, non_edge_rate = split.sample_non_edges(non_edge_count, rng)
    y_true = np.repeat([False, True], [len(non_edges), len(hidden)])
    rates = [[non_edge_rate], [max(len(hidden), 1) / max(split.hidden.count, 1)]]
    pairs = np.concatenate([non_edges, hidden])
    return Sample(pairs, y_true, np.repeat(rates, len(pairs), axis=1), np.zeros_like(y_true))


def _sample_candidates(
    context: LinkContext,
    graph: FeatureGraph,
    split: Split,
    max_edge_count: int,
    rng: np.random.Generator,
) -> tuple[Sample, float]:
    """Sample some candidates of some nodes. Also estimates how many of all are hidden edges."""
    rows, row_rates = sample_rows(graph, context.limits, MAX_SAMPLED_WIDTH, rng)
    tasks = plan_batches(graph, context.limits, rows, context.engine)
    results = context.engine.map(partial(_label_candidates, graph, split, context.limits), tasks)
    pairs, sources, y_true, priorities = _concatenate_fields(results)
    del results
    hit_count = np.sum(1 / row_rates[graph["rows"][sources[y_true]]])
    # Keep each pair once, with the lower source, in an order that is independent of the tasks.
    order = np.argsort(pairs << 1 | (sources != pairs >> 32))
    order = order[np.diff(pairs[order], prepend=-1) > 0]
    pairs, y_true, source_rows = pairs[order], y_true[order], graph["rows"][sources[order]]
    # Items' own lists matter less than the users', and a model that serves both ranks worse.
    is_main_source = sources[order] < (graph.space.left_count or graph.space.node_count)
    node_shares, source_rates = (
        is_main_source / (graph["degrees"][source_rows] + 1),
        row_rates[source_rows],
    )
    rates = compute_case_control_rates(
        y_true, priorities[:, order], 1 / source_rates, node_shares, max_edge_count
    )
    kept = np.flatnonzero(rng.random(len(pairs)) < np.where(y_true, rates[1], rates[0]))
    rates = rates[:, kept] * source_rates[kept]
    return Sample(pairs[kept], y_true[kept], rates, np.ones(len(kept), bool)), hit_count


def sample_rows(
    graph: FeatureGraph, limits: SearchLimits, total_width: int, rng: np.random.Generator
) -> tuple[np.ndarray, np.ndarray]:
    """Return a sample of rows whose widths sum to about `total_width`, and every row's rate."""
    degrees, widths = graph["degrees"], compute_widths(graph, limits, slice(None))
    rates = compute_capped_rates(degrees + degrees.mean(), total_width, widths)
    return np.flatnonzero(rng.random(len(rates)) < rates), rates


def _label_candidates(
    graph: FeatureGraph, split: Split, limits: SearchLimits, batches: list[np.ndarray]
) -> list[np.ndarray]:
    """Return the eligible candidates of `batches`: pairs, sources, labels and priorities."""
    generator, parts = CandidateGenerator(graph.cache_locally(), limits), []
    for rows in batches:
        sources, targets, priorities = generator.generate_candidates(rows)
        pairs = graph.space.pack_pairs(sources, targets)
        columns = pairs, sources, is_in_sorted(pairs, split.hidden.pairs), priorities
        is_eligible = split.is_eligible_pair(pairs)
        parts.append([column[..., is_eligible] for column in columns])
    return _concatenate_fields(parts)


def _extract_features(
    graph: FeatureGraph, chunk: tuple[np.ndarray, np.ndarray]
) -> tuple[list[np.ndarray], FeatureNames]:
    """Return the kinds, features and closed graphlet counts of (pairs, is_candidate)."""
    extractor, (pairs, is_candidate) = FeatureExtractor(graph.cache_locally()), chunk
    _, features, sums = zip(*extractor.extract_features(pairs), strict=True)
    closed_counts = np.hstack([part.closed_counts for part in sums], dtype=np.float32)
    kinds = classify_pairs(extractor.graph, pairs, is_candidate)
    kinds[~is_candidate & (kinds != FAR)] = -1  # reciprocal pairs have their own sample
    return [kinds, np.hstack(features), closed_counts], extractor.list_features()
