"""The features of a pair. Each has a name, and belongs to a group that explanations sum over.

Stored models refer to features by name, so a name must keep its formula.
"""

from collections.abc import Iterator
from itertools import product
from typing import NamedTuple

import numpy as np

from graphsep_spark.graphlets.catalog import GRAPHLET_NAMES, ORBIT_COUNT
from graphsep_spark.prediction.links import pair_kernels as kernels
from graphsep_spark.prediction.links.attribute_vectors import ATTRIBUTE_HOPS
from graphsep_spark.prediction.links.factors import (
    ADJACENCY_RANKS,
    NORMALIZED_RANKS,
)
from graphsep_spark.prediction.links.feature_graph import DECAY_AGES, FeatureGraph

CLOSED_GRAPHLETS = tuple(GRAPHLET_NAMES[k] for k in (2, 5, 6, 7, 8))
TRIANGLE, CYCLE, PAW, DIAMOND, CLIQUE = CLOSED_GRAPHLETS
PAIRS_PER_CHUNK = 1 << 13  # keeps a chunk's features in the CPU cache
MARKING_COST = 2  # of marking and clearing an entry, in scanned entries
MAX_SEARCH_STEPS = 2000  # of the search for a pair's distance
DIRECTION_NAMES = ("to", "from", "both ways with")
AGE_NAMES = ("latest event", "newest edge", "oldest edge")
Feature = tuple[str, str, np.ndarray]  # group, name and values


class PathSums(NamedTuple):
    """Sums over a pair's common neighbors x, and over its paths u - x - y - v."""

    common: np.ndarray  # this and a3 to a7 are the entries in the graphlet adjacencies 1 and 3 to 7
    ra: np.ndarray  # 1 / d(x)
    a3: np.ndarray
    a4: np.ndarray
    a5: np.ndarray
    a6: np.ndarray
    a7: np.ndarray
    chordless_paths: np.ndarray
    side_triangles: np.ndarray  # triangles on one end that the other end does not touch
    walks: np.ndarray  # of three steps
    l3: np.ndarray  # 1 / sqrt(d(x) d(y))
    path_ra: np.ndarray  # 1 / (d(x) d(y))
    either_side_ra: np.ndarray  # (t(u, x) + t(v, x)) / d(x)
    both_sides_ra: np.ndarray  # t(u, x) t(v, x) / d(x)^2
    squared_ra: np.ndarray  # 1 / d(x)^2
    open_pair_ra: np.ndarray  # 1 / the number of non-adjacent pairs of neighbors of x
    clustering: np.ndarray  # the clustering coefficient of x
    max_closure_odds: np.ndarray  # the maximum of triangles per such non-adjacent pair

    @property
    def closed_counts(self) -> np.ndarray:
        """The copies of each of CLOSED_GRAPHLETS that the edge would complete."""
        paws = self.a3 - self.chordless_paths + self.a4 + self.side_triangles
        return np.array([self.common, self.chordless_paths, paws, self.a5 + self.a6, self.a7])

    @property
    def baselines(self) -> np.ndarray:
        return np.array([self.common, self.ra, self.l3], np.float32)


class FeatureExtractor:
    """Computes the features of pairs within one task."""

    def __init__(self, graph: FeatureGraph) -> None:
        self.graph, node_count = graph, graph.space.node_count
        self._shares = np.zeros(node_count)
        self._path_scratch = np.zeros((node_count, 3)), *np.zeros((4, node_count), np.uint32)
        self._search_scratch = np.zeros((2, node_count)), *np.zeros((2, 2, node_count), np.uint32)

    def list_features(self) -> list[tuple[str, str]]:
        """Return the group and the name of each feature."""
        no_pairs = np.empty(0, np.int64)
        features = self._compute_features(no_pairs, self.sum_paths(no_pairs))
        return [feature[:2] for feature in features]

    def extract_features(self, pairs: np.ndarray) -> Iterator[tuple[slice, np.ndarray, PathSums]]:
        """Yield chunks of `pairs`: the slice, float32 features (a row each), and the path sums."""
        sums = self.sum_paths(pairs)
        for start in range(0, max(len(pairs), 1), PAIRS_PER_CHUNK):
            chunk = slice(start, start + PAIRS_PER_CHUNK)
            chunk_sums = PathSums(*(values[chunk] for values in sums))
            features = self._compute_features(pairs[chunk], chunk_sums)
            yield chunk, np.array([feature[2] for feature in features], np.float32), chunk_sums

    def sum_paths(self, pairs: np.ndarray) -> PathSums:
        """Compute the path sums, marking whichever end of each pair costs less.

        The sums are symmetric. Marking costs more than scanning, but serves all of a node's pairs.
        """
        graph, ends = self.graph, self.graph.get_rows(pairs)
        pair_counts = np.bincount(ends.ravel())[ends]
        costs = MARKING_COST * graph["wedges"][ends] / pair_counts + graph["degrees"][ends[::-1]]
        u, v = np.where(costs[0] <= costs[1], ends, ends[::-1])
        order, sums = np.argsort(u), np.empty((len(PathSums._fields), len(pairs)))
        u, v = u[order], v[order]
        statistics = graph["triangles/0"], graph["node_triangles"], graph["scales"]
        sums[:2, order] = kernels.sum_common_neighbors(graph.lists, u, v, self._shares)
        sums[2:, order] = kernels.sum_paths(graph.lists, statistics, u, v, self._path_scratch)
        return PathSums(*sums)

    def _compute_features(self, pairs: np.ndarray, sums: PathSums) -> Iterator[Feature]:
        graph, space = self.graph, self.graph.space
        u, v = graph.get_rows(pairs)
        if not (space.directed or space.left_count):
            u, v = np.maximum(u, v), np.minimum(u, v)  # the end of higher degree comes first
        sums = PathSums(*np.array(sums, np.float32))
        du, dv = (graph["degrees"][end].astype(np.float32) for end in (u, v))
        if not space.left_count:
            yield from _compute_triangle_features(sums, du, dv)
        yield from _compute_cycle_features(sums, du, dv)
        yield from self._compute_distance_features(u, v, sums)
        yield from _compute_node_features(graph, u, v)
        yield from _compute_embedding_features(graph, u, v)
        if space.left_count:
            yield from _compute_filter_features(graph, u, v)
        if space.directed:
            yield from _compute_direction_features(graph, u, v)
        if graph.graph.weighted:
            yield from _compute_weight_features(graph, u, v)
        if "activity" in graph:
            yield from _compute_recency_features(graph, u, v)
        if "attributes/0" in graph:
            yield from _compute_attribute_features(graph, u, v)

    def _compute_distance_features(
        self, u: np.ndarray, v: np.ndarray, sums: PathSums
    ) -> Iterator[Feature]:
        graph = self.graph
        is_connected = graph["components"][u] == graph["components"][v]
        distance = np.select([sums.common > 0, sums.walks > 0], [2, 3]).astype(np.float32)
        flow = np.where(sums.common > 0, sums.ra, sums.path_ra)
        is_far = is_connected & (distance == 0)
        distance[is_far], flow[is_far] = kernels.search_shortest_paths(
            graph.lists, u[is_far], v[is_far], MAX_SEARCH_STEPS, self._search_scratch
        )
        sizes = np.log([graph["component_sizes"][end] for end in (u, v)], dtype=np.float32)
        smaller, larger = sizes.min(axis=0), sizes.max(axis=0)
        yield "distance", "distance", distance
        yield "distance", "log distance", np.log1p(distance)
        yield "distance", "log RA along shortest paths", np.log1p(flow * 1e8)
        yield "distance", "path found", flow > 0
        yield "distance", "connected", is_connected
        yield "distance", "log size of shared component", smaller * is_connected
        yield "distance", "log size of smaller component", smaller * ~is_connected
        yield "distance", "log size of larger component", larger * ~is_connected


def _compute_triangle_features(sums: PathSums, du: np.ndarray, dv: np.ndarray) -> Iterator[Feature]:
    """Yield the features of common neighbors. `log(1 + 100 x)` resolves small values."""
    yield TRIANGLE, "log 3-paths", np.log1p(sums.common)
    yield TRIANGLE, "any 3-path", sums.common > 0
    yield TRIANGLE, "log RA by squared degree", np.log1p(20 * sums.squared_ra)
    yield TRIANGLE, "log RA by open pairs", np.log1p(sums.open_pair_ra)
    yield TRIANGLE, "log 100 RA by open pairs", np.log1p(100 * sums.open_pair_ra)
    yield TRIANGLE, "log clustering of the common neighbours", np.log1p(sums.clustering)
    yield TRIANGLE, "log odds of the tightest common neighbour", np.log1p(sums.max_closure_odds)
    yield TRIANGLE, "Jaccard index", sums.common / np.maximum(du + dv - sums.common, 1)
    yield TRIANGLE, "all neighbours shared", sums.common == np.maximum(np.minimum(du, dv), 1)
    yield from _normalize_by_degree(TRIANGLE, "3-paths", sums.common, du, dv)
    yield from _expand_score(TRIANGLE, "RA", sums.ra, du, dv)
    common_count = np.maximum(sums.common, 1)
    yield PAW, "log other 4-paths", np.log1p(sums.a3 - sums.chordless_paths)
    yield PAW, "log claws", np.log1p(sums.a4)
    yield PAW, "log claws by common neighbour", np.log1p(sums.a4 / common_count)
    yield DIAMOND, "log 4-cycles", np.log1p(sums.a5)
    yield DIAMOND, "log paws", np.log1p(sums.a6)
    yield DIAMOND, "log RA by triangles on either side", np.log1p(20 * sums.either_side_ra)
    yield DIAMOND, "log paws by common neighbour", np.log1p(sums.a6 / common_count)
    yield CLIQUE, "log diamonds", np.log1p(sums.a7)
    yield CLIQUE, "log RA by triangles on both sides", np.log1p(20 * sums.both_sides_ra)
    yield CLIQUE, "density of the common neighbours", sums.a7 / np.maximum(sums.a5 + sums.a7, 1)


def _compute_cycle_features(sums: PathSums, du: np.ndarray, dv: np.ndarray) -> Iterator[Feature]:
    """Yield the features of paths of three steps."""
    yield CYCLE, "log 4-paths between the ends", np.log1p(sums.chordless_paths)
    yield CYCLE, "any walk of three steps", sums.walks > 0
    yield CYCLE, "density between the neighbourhoods", np.sqrt(sums.walks / np.maximum(du * dv, 1))
    yield from _expand_score(CYCLE, "L3", sums.l3, du, dv)
    yield from _expand_score(CYCLE, "RA along three steps", sums.path_ra, du, dv)


def _normalize_by_degree(
    group: str, name: str, score: np.ndarray, du: np.ndarray, dv: np.ndarray
) -> Iterator[Feature]:
    mean_degree, min_degree = np.sqrt(np.maximum(du * dv, 1)), np.maximum(np.minimum(du, dv), 1)
    yield group, f"root of {name} by mean degree", np.sqrt(score / mean_degree)
    yield group, f"root of {name} by lower degree", np.sqrt(score / min_degree)


def _expand_score(
    group: str, name: str, score: np.ndarray, du: np.ndarray, dv: np.ndarray
) -> Iterator[Feature]:
    """Yield logarithms of `score`, and its interactions with the degrees."""
    yield from _normalize_by_degree(group, name, score, du, dv)
    yield group, f"log {name}", np.log1p(score)
    yield group, f"log 100 {name}", (log_score := np.log1p(100 * score))
    for end, degrees in (("u", du), ("v", dv)):
        yield group, f"log 100 {name} times log degree of {end}", log_score * np.log1p(degrees)


def _compute_node_features(graph: FeatureGraph, u: np.ndarray, v: np.ndarray) -> Iterator[Feature]:
    u_orbits, v_orbits = (np.ascontiguousarray(graph["log_orbits"][end].T) for end in (u, v))
    for end, rows, orbits in (("u", u, u_orbits), ("v", v, v_orbits)):
        yield "degrees", f"log degree of {end}", orbits[0]
        yield "degrees", f"squared log degree of {end}", orbits[0] ** 2
        degrees = graph["degrees"][rows]
        for degree in range(3):
            yield "degrees", f"{end} has degree {degree}", degrees == degree
        for k in range(1, ORBIT_COUNT):
            yield "orbits", f"log orbit {k} of {end}", orbits[k]
    yield "degrees", "product of log degrees", u_orbits[0] * v_orbits[0]


def _compute_embedding_features(
    graph: FeatureGraph, u: np.ndarray, v: np.ndarray
) -> Iterator[Feature]:
    factors, ranks = (graph["left_factors"], graph["right_factors"]), np.array(ADJACENCY_RANKS)
    dots, cosines = kernels.compute_prefix_products(*factors, u, v, ranks)
    for rank, dot, cosine in zip(ranks, dots, cosines, strict=True):
        yield "embedding", f"rank {rank} score", np.arcsinh(30 * dot)
        yield "embedding", f"rank {rank} score near zero", np.arcsinh(1000 * dot)
        yield "embedding", f"rank {rank} cosine", cosine


def _compute_filter_features(
    graph: FeatureGraph, u: np.ndarray, v: np.ndarray
) -> Iterator[Feature]:
    """Yield the low-pass filters `D^1/2 U S V^T D^1/2` of a bipartite graph, at each rank."""
    factors, ranks = graph["normalized_factors"], np.array(NORMALIZED_RANKS)
    dots, cosines = kernels.compute_prefix_products(factors, factors, u, v, ranks)
    dots /= graph["scales"][u] * graph["scales"][v]
    for rank, dot, cosine in zip(ranks, dots, cosines, strict=True):
        yield "filters", f"rank {rank} filter", np.arcsinh(30 * dot)
        yield "filters", f"rank {rank} filter near zero", np.arcsinh(1000 * dot)
        yield "filters", f"rank {rank} filter cosine", cosine


def _compute_direction_features(
    graph: FeatureGraph, u: np.ndarray, v: np.ndarray
) -> Iterator[Feature]:
    triads = kernels.sum_triads(graph.lists, graph["directions/0"], u, v)
    for (from_u, from_v), values in zip(product(DIRECTION_NAMES, repeat=2), triads, strict=True):
        yield "direction", f"log RA, u {from_u} x and v {from_v} x", np.log1p(100 * values)
    for (end, rows), direction in product((("u", u), ("v", v)), ("out", "in")):
        degrees = graph[f"{direction}_degrees"][rows]
        yield "direction", f"log {direction}-degree of {end}", np.log1p(degrees)
        yield "direction", f"{end} has {direction}-degree 0", degrees == 0


def _compute_weight_features(
    graph: FeatureGraph, u: np.ndarray, v: np.ndarray
) -> Iterator[Feature]:
    strengths = graph["strengths"]
    sums = kernels.sum_weighted_paths(graph.lists, graph["relative_weights"], strengths, u, v)
    for name, values in zip(("product", "sum"), sums, strict=True):
        yield "weights", f"log RA by the {name} of the weights", np.log1p(values)
        yield "weights", f"log 100 RA by the {name} of the weights", np.log1p(100 * values)
    for end, rows in (("u", u), ("v", v)):
        yield "weights", f"log strength of {end}", np.log1p(strengths[rows])


def _compute_recency_features(
    graph: FeatureGraph, u: np.ndarray, v: np.ndarray
) -> Iterator[Feature]:
    for end, rows in (("u", u), ("v", v)):
        for name, ages in zip(AGE_NAMES, graph["ages"][rows].T, strict=True):
            yield "recency", f"log age of the {name} of {end}", np.log(ages + 1e-3)
        for age, activity in zip(DECAY_AGES, graph["activity"][rows].T, strict=True):
            yield "recency", f"log activity of {end} within age {age}", np.log1p(activity)
    degrees = graph["degrees"].astype(float)
    sums = kernels.sum_weighted_paths(graph.lists, graph["recent_weights"], degrees, u, v)
    for name, values in zip(("product", "sum"), sums, strict=True):
        yield "recency", f"log 100 RA by the {name} of the recencies", np.log1p(100 * values)


def _compute_attribute_features(
    graph: FeatureGraph, u: np.ndarray, v: np.ndarray
) -> Iterator[Feature]:
    """Yield the cosines between the two ends' attributes and their neighborhood means."""
    widths = np.array([graph["attributes/0"].shape[1]])
    for u_hop, v_hop in product(ATTRIBUTE_HOPS, repeat=2):
        vectors = graph[f"attributes/{u_hop}"], graph[f"attributes/{v_hop}"]
        cosine = kernels.compute_prefix_products(*vectors, u, v, widths)[0, 0]
        yield "attributes", f"cosine of hop {u_hop} of u and hop {v_hop} of v", cosine
        yield "attributes", f"cubed cosine of hop {u_hop} of u and hop {v_hop} of v", cosine**3
