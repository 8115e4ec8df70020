"""Candidate generation: the pairs that are worth scoring, a batch of nodes at a time."""

from dataclasses import dataclass
from functools import cached_property
from itertools import pairwise
from typing import NamedTuple, Self

import numpy as np

from graphsep_spark.graph.graph import IN
from graphsep_spark.graph.partitioning import partition_by_cost_limit
from graphsep_spark.linalg.scaling import normalize_rows
from graphsep_spark.linalg.top_k import find_top_k_indices
from graphsep_spark.prediction.links.candidate_kernels import search_candidates
from graphsep_spark.prediction.links.feature_graph import FeatureGraph
from graphsep_spark.prediction.links.pair_kernels import is_adjacent
from graphsep_spark.runtime.engine import TASKS_PER_SLOT, Engine

# Each kind of pair has its own model, so that a candidate must stand out among the candidates.
KINDS = ("far", "candidate", "reciprocal")
FAR, CANDIDATE, RECIPROCAL = range(len(KINDS))
DEFAULT_WIDTH, USER_WIDTH = 10, 100
MAX_DEGREE_WIDTH = 1000
FULL_WIDTH_EDGES, MIN_DEGREE_SHARE = 200_000, 0.2
TOTAL_STEPS, BIPARTITE_TOTAL_STEPS = 250_000_000, 1_000_000_000
MAX_SHARING_NODES = 333_333  # with more nodes, a node's share of the steps shrinks no further
MIN_FAN_OUT, MAX_FAN_OUT = 256, 2048  # neighbors of a hub that a search follows
# The summed widths of a batch. A hub is marked once per batch, so large batches are faster.
BATCH_COUNT, MIN_BATCH_WIDTH, MAX_BATCH_WIDTH = 16, 1 << 14, 1 << 18
MAX_ATTRIBUTE_PAIRS = 1 << 30  # attribute similarities computed by all searches
SIMILARITIES_PER_BLOCK = 1 << 22


@dataclass(frozen=True)
class SearchLimits:
    """The size of the candidate search. A run stores them, as they decide a pair's kind."""

    width: int  # candidates of a node by each score, before its degree adds more
    user_width: int  # the same for a left node of a bipartite network, which has only one score
    popular_count: int  # popular nodes that are offered to a node with too few candidates
    total_steps: int  # list entries that the third steps of all searches scan
    full_width_edges: int = FULL_WIDTH_EDGES  # past it, a neighbor adds less than one candidate

    @classmethod
    def from_width(cls, width: int, is_bipartite: bool) -> Self:
        """Return the default limits for lists of at least `width` candidates."""
        total_steps = BIPARTITE_TOTAL_STEPS if is_bipartite else TOTAL_STEPS
        return cls(width, max(width, USER_WIDTH), width, total_steps)

    def compute_degree_share(self, edge_count: int) -> float:
        """Return the number of candidates that each neighbor adds to a node's lists."""
        return min(max(self.full_width_edges / edge_count, MIN_DEGREE_SHARE), 1.0)


class Candidates(NamedTuple):
    """Distinct pairs (`sources[i]`, `targets[i]`) of nodes, proposed by their source."""

    sources: np.ndarray
    targets: np.ndarray
    priorities: np.ndarray  # rows: common neighbors, RA, L3, attribute similarity, is reversed


def compute_widths(
    graph: FeatureGraph, limits: SearchLimits, rows: np.ndarray | slice
) -> np.ndarray:
    """Return how many candidates each of `rows` takes by each score."""
    share = limits.compute_degree_share(graph.graph.edge_count)
    is_user = graph["nodes"][rows] < graph.space.left_count
    widths = np.where(is_user, limits.user_width, limits.width)
    widths += np.minimum(share * graph["degrees"][rows], MAX_DEGREE_WIDTH).astype(np.int64)
    return np.minimum(widths, graph.space.node_count)


def compute_batch_width(total_width: float) -> float:
    """Return the limit on the summed widths of one batch."""
    return min(max(total_width / BATCH_COUNT, MIN_BATCH_WIDTH), MAX_BATCH_WIDTH)


def plan_batches(
    graph: FeatureGraph, limits: SearchLimits, rows: np.ndarray, engine: Engine
) -> list[list[np.ndarray]]:
    """Split ascending `rows` into batches and assign those to tasks.

    The batches do not depend on `engine`, so no result does.
    """
    widths = compute_widths(graph, limits, rows)
    cuts = partition_by_cost_limit(widths, compute_batch_width(widths.sum()))
    batches = [rows[start:stop].astype(np.uint32) for start, stop in pairwise(cuts)]
    task_count = min(
        len(batches), engine.slot_count * (1 if engine.name == "local" else TASKS_PER_SLOT)
    )
    return [batches[task::task_count] for task in range(task_count)]


class CandidateGenerator:
    """Proposes candidates within one task. Each row may be passed at most once."""

    def __init__(self, graph: FeatureGraph, limits: SearchLimits) -> None:
        self.graph, self.limits = graph, limits
        self.truncated_count = 0  # rows whose path search hit a limit
        shape = 4, graph.space.node_count + 1
        self._scratch = *np.zeros(shape, np.float32), *np.zeros(shape, np.uint32)

    def generate_candidates(self, rows: np.ndarray) -> Candidates:
        """Propose non-edges by paths, attributes, popularity and reversal of directed edges."""
        graph = self.graph
        pairs, path_scores = self._search_paths(rows)
        similar_pairs, similarities = self._search_attributes(rows)
        counts = np.bincount(np.searchsorted(rows, pairs[0]), minlength=len(rows))
        needs_popular = (counts < self.limits.width) | ("activity" in graph)
        popular_pairs = self._propose_popular(rows[needs_popular])
        reversed_pairs = self._find_reversed_edges(rows)
        u, v = np.hstack([pairs, similar_pairs, popular_pairs, reversed_pairs], dtype=np.int64)
        priorities = np.zeros((5, len(u)), np.float32)
        priorities[:3, : pairs.shape[1]] = path_scores
        priorities[3, pairs.shape[1] :][: len(similarities)] = similarities
        priorities[4, len(u) - reversed_pairs.shape[1] :] = 1
        kept = np.unique(u << 32 | v, return_index=True)[1]
        return Candidates(graph["nodes"][u[kept]], graph["nodes"][v[kept]], priorities[:, kept])

    def _search_paths(self, rows: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """Return each row's best non-neighbors within three steps, and their three scores."""
        graph, space = self.graph, self.graph.space
        node_count, edge_count = space.node_count, graph.graph.edge_count
        mean_steps = self.limits.total_steps / min(node_count, MAX_SHARING_NODES)
        max_steps = mean_steps * (2 + graph["degrees"][rows] * node_count / edge_count) / 4
        fan_out = min(self.limits.total_steps // (2 * edge_count), MAX_FAN_OUT)
        fan_out = max(fan_out, MIN_FAN_OUT, 2 * self.limits.width)
        limits = compute_widths(graph, self.limits, rows), max_steps.astype(np.int64), fan_out
        pairs, scores, truncated_count = search_candidates(
            (*graph.lists, graph["scales"]), rows, limits, bool(space.left_count), self._scratch
        )
        self.truncated_count += truncated_count
        return pairs, scores

    def _search_attributes(self, rows: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """Return each row's most similar non-neighbors by smoothed attributes, and the scores."""
        graph, space = self.graph, self.graph.space
        if "attributes/0" not in graph:
            return np.empty((2, 0), np.uint32), np.empty(0)
        targets, target_vectors = self._attribute_targets
        count, parts = min(2 * self.limits.width, len(targets)), []
        block_size = max(SIMILARITIES_PER_BLOCK // len(targets), 1)
        for block in np.split(rows, range(block_size, len(rows), block_size)):
            scores = self._smooth_attributes(block) @ target_vectors.T
            scores[~space.is_valid_pair(graph["nodes"][block, None], graph["nodes"][targets])] = 0
            columns = find_top_k_indices(scores, count)
            top_scores = np.take_along_axis(scores, columns, axis=1).ravel()
            parts.append((block.repeat(count), targets[columns.ravel()], top_scores))
        u, v, scores = map(np.concatenate, zip(*parts, strict=True))
        is_kept = (scores > 0) & ~is_adjacent(graph.lists, u, v)
        return np.array([u[is_kept], v[is_kept]]), scores[is_kept]

    def _smooth_attributes(self, rows: np.ndarray) -> np.ndarray:
        return normalize_rows(self.graph["attributes/0"][rows] + self.graph["attributes/1"][rows])

    @cached_property
    def _attribute_targets(self) -> tuple[np.ndarray, np.ndarray]:
        """The rows of highest degree that fit the budget, and their smoothed attributes."""
        node_count = self.graph.space.node_count
        targets = np.arange(node_count, dtype=np.uint32)[-count_attribute_targets(node_count) :]
        return targets, self._smooth_attributes(targets)

    def _propose_popular(self, rows: np.ndarray) -> np.ndarray:
        """Return the non-edges between `rows` and the most popular rows."""
        graph, popular_rows = self.graph, self._popular_rows
        u, v = rows.repeat(len(popular_rows)), np.tile(popular_rows, len(rows))
        is_kept = graph.space.is_valid_pair(graph["nodes"][u], graph["nodes"][v])
        is_kept &= ~is_adjacent(graph.lists, u, v)
        return np.array([u[is_kept], v[is_kept]])

    @cached_property
    def _popular_rows(self) -> np.ndarray:
        """Each side's rows of highest degree or, with times, of highest recent activity."""
        graph = self.graph
        popularity = graph["activity"][:, 1] if "activity" in graph else graph["degrees"]
        rows = np.argsort(popularity, kind="stable")[::-1].astype(np.uint32)
        is_left = graph["nodes"][rows] < graph.space.left_count
        return np.concatenate(
            [rows[side][: self.limits.popular_count] for side in (is_left, ~is_left)]
        )

    def _find_reversed_edges(self, rows: np.ndarray) -> np.ndarray:
        """Return the pairs (u, v), u in `rows`, that have an edge only from v to u."""
        graph = self.graph
        if not graph.space.directed:
            return np.empty((2, 0), np.uint32)
        (indptr, indices), degrees = graph.lists, graph["degrees"][rows]
        entries = np.repeat(indptr[rows + 1] - np.cumsum(degrees), degrees)
        entries += np.arange(len(entries))
        is_kept = graph["directions/0"][entries] == IN
        return np.array([np.repeat(rows, degrees)[is_kept], indices[entries[is_kept]]])


def classify_pairs(graph: FeatureGraph, pairs: np.ndarray, is_candidate: np.ndarray) -> np.ndarray:
    """Return the index in KINDS of each non-edge. An adjacent one is the reverse of an edge."""
    kinds = np.where(is_candidate, CANDIDATE, FAR)
    if graph.space.directed:
        kinds[is_adjacent(graph.lists, *graph.get_rows(pairs))] = RECIPROCAL
    return kinds


def count_attribute_targets(node_count: int) -> int:
    """Return how many nodes, those of highest degree, the attribute search compares a node with."""
    return min(node_count, max(MAX_ATTRIBUTE_PAIRS // node_count, MIN_FAN_OUT))
