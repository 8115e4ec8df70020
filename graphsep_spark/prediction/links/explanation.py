"""Explaining a pair's score from the tables of a finished run."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass
from itertools import islice
from typing import Any

import numpy as np
import pyarrow as pa
from scipy.special import expit

from graphsep_spark.errors import InputError
from graphsep_spark.graph.partitioning import TaskBudget
from graphsep_spark.io.nodes.matching import find_indices
from graphsep_spark.linalg.top_k import find_top_k_indices
from graphsep_spark.prediction.links.candidates import KINDS, SearchLimits, classify_pairs
from graphsep_spark.prediction.links.context import LinkContext
from graphsep_spark.prediction.links.edges import PairSpace
from graphsep_spark.prediction.links.feature_graph import FeatureGraph
from graphsep_spark.prediction.links.features import CLOSED_GRAPHLETS, FeatureExtractor
from graphsep_spark.prediction.links.graphlet_copies import list_copies
from graphsep_spark.prediction.links.model import LinkModel
from graphsep_spark.prediction.links.ranking import find_candidates
from graphsep_spark.prediction.links.tables import read_graph_table
from graphsep_spark.runtime.workers import Workers
from graphsep_spark.storage.store import MemoryStore
from graphsep_spark.summary_records import SummaryFields

EXAMPLE_COUNT = 10  # of each graphlet, and of the user's items
# A model of version 1 was fitted with two more nodes without edges, and with a longer search.
VERSION_1_EXTRA_NODES = 2
VERSION_1_LIMITS = {"popular_count": 0, "total_steps": 10**9, "full_width_edges": 2_000_000}


@dataclass(frozen=True)
class CompletedGraphlet(SummaryFields):
    """The copies of one graphlet that the edge would complete."""

    graphlet: str
    copies: int
    examples: list[list[Any]]  # the other nodes of the first few copies, low degrees first


@dataclass(frozen=True)
class SupportingItem(SummaryFields):
    """One of the user's items, through which paths lead to the recommended item."""

    item: Any
    common_users: int  # users who have both items
    share: float  # of the pair's L3 score


@dataclass(frozen=True)
class PairExplanation(SummaryFields):
    """`score` is the sum of `base` and the `contributions`."""

    section = "pair"
    src: Any
    dst: Any
    is_edge: bool  # if so, the pair is scored as if it were missing
    kind: str
    score: float
    probability: float
    base: float
    contributions: dict[str, float]
    graphlets: list[CompletedGraphlet]
    items: list[SupportingItem]  # empty unless the network is bipartite


def explain_pair(
    summary: Mapping[str, Any],
    read_table: Callable[[str], pa.Table | None],
    node: Any,
    other: Any,
    thread_count: int = 1,
) -> PairExplanation:
    """Recompute the score of (`node`, `other`) from the summary and tables of a `links` run."""
    graph_table, model_table = read_table("link_graph"), read_table("link_model")
    if graph_table is None or model_table is None:
        raise InputError("That run holds no links. Find them with `graphsep links`.")
    model, ids = LinkModel.from_table(model_table), graph_table["node"].combine_chunks()
    space, limits = _read_search_settings(summary["links"], model.version)
    src, dst = _find_nodes(ids, space, node, other)
    pair = space.pack_pairs(np.array([src]), np.array([dst]))
    edges, attributes, is_edge = read_graph_table(graph_table, space, pair[0])
    engine, seed = Workers(thread_count), summary["links"]["seed"]
    context = LinkContext(engine, MemoryStore(), TaskBudget(), limits, seed, attributes=attributes)
    graph = context.get_graph(edges)

    extractor = FeatureExtractor(graph)
    ((_, values, sums),) = extractor.extract_features(pair)
    by_name = dict(zip((name for _, name in extractor.list_features()), values[:, 0], strict=True))
    # Version 1 also lists the triangle features of a bipartite network, which are zero.
    features = np.array([by_name.get(name, 0) for name in model.names], np.float32)
    kinds = classify_pairs(graph, pair, np.isin(pair, find_candidates(context, graph, pair)))
    kind, score = int(kinds[0]), float(model.compute_scores(pair, features[:, None], kinds)[0])
    base, terms = model.scorers[kind].intercept, model.compute_contributions(features, kind, pair)
    terms["calibration"] = score - base - sum(terms.values())
    graphlets = [
        CompletedGraphlet(
            name,
            int(count),
            [ids.take(nodes).to_pylist() for nodes in islice(copies, EXAMPLE_COUNT)],
        )
        for name, count, copies in zip(
            CLOSED_GRAPHLETS, sums.closed_counts[:, 0], list_copies(graph, src, dst), strict=True
        )
    ]
    items = _find_supporting_items(graph, ids, pair) if space.left_count else []
    ends, probability = (ids[src].as_py(), ids[dst].as_py()), float(expit(score))
    return PairExplanation(
        *ends, is_edge, KINDS[kind], score, probability, base, terms, graphlets, items
    )


def _read_search_settings(
    summary: Mapping[str, Any], version: int
) -> tuple[PairSpace, SearchLimits]:
    """Return the pair space and the search limits that a model of `version` was fitted with."""
    node_count, directed, left_count = (
        summary["space"][key] for key in ("nodes", "directed", "left")
    )
    if version > 1:
        return PairSpace(node_count, directed, left_count), SearchLimits(**summary["search"])
    limits = SearchLimits(summary["width"], summary["width"], **VERSION_1_LIMITS)
    return PairSpace(node_count + VERSION_1_EXTRA_NODES, directed, left_count), limits


def _find_nodes(ids: pa.Array, space: PairSpace, *node_ids: Any) -> list[int]:
    """Return the indices of two ids. A bipartite network's plain ids are left, then right."""
    nodes = []
    for node_id, side in zip(node_ids, ("left", "right"), strict=True):
        spellings = [f"{node_id}", f"{side}:{node_id}"][: 2 if space.left_count else 1]
        nodes.append(int(find_indices(pa.array(spellings), ids).max()))
        if nodes[-1] < 0:
            raise InputError(f"The network has no node {spellings[-1]!r}.")
    if nodes[0] == nodes[1]:
        raise InputError("A link joins two different nodes.")
    if not space.is_valid_pair(*np.array(nodes)):
        raise InputError("A link of a bipartite network joins its two sides.")
    return nodes


def _find_supporting_items(
    graph: FeatureGraph, ids: pa.Array, pair: np.ndarray
) -> list[SupportingItem]:
    """Return the user's items that contribute most to the L3 score of (user, item) `pair`."""
    (user, item), matrix = graph.get_rows(pair)[:, 0], graph.graph.build_adjacency_matrix()
    user_items, item_users = matrix[[user]].indices, matrix[[item]].indices
    paths, scales = matrix[user_items][:, item_users], graph["scales"]
    scores, counts = paths @ scales[item_users] * scales[user_items], np.diff(paths.indptr)
    item_ids = ids.take(graph["nodes"][user_items]).to_pylist()
    return [
        SupportingItem(item_ids[k].removeprefix("right:"), counts[k], scores[k] / scores.sum())
        for k in find_top_k_indices(scores, EXAMPLE_COUNT)
        if counts[k]
    ]
