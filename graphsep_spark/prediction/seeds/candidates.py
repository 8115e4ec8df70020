"""The ranked candidates of each seed set, and the reasons for the first of them."""

from dataclasses import dataclass
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from scipy import sparse

from graphsep_spark.errors import InputError
from graphsep_spark.io.tables.batch import cast_to_string
from graphsep_spark.linalg.top_k import find_top_k_indices
from graphsep_spark.prediction.seeds.features import (
    FEATURE_GROUPS,
    NetworkMatrices,
    compute_features,
)
from graphsep_spark.prediction.seeds.model import compute_scores, rank_non_seeds
from graphsep_spark.summary_records import SummaryEntries

GROUP_NAMES = tuple(dict.fromkeys(FEATURE_GROUPS.values()))
RELATIONS = ("similar neighbors", "edge", "triangle", "4-clique")  # each implies the previous
REASON_SEED_COUNT = 3
MAX_EXPLAINED_SETS = 5
MAX_EXPORTED_RANK = 100


@dataclass(frozen=True)
class Candidates:
    """The candidates of one set, best first. The last three fields cover the first of them."""

    nodes: np.ndarray
    scores: np.ndarray
    contributions: np.ndarray  # (candidates, GROUP_NAMES); each row sums to the score
    seeds: np.ndarray  # (candidates, REASON_SEED_COUNT): the most similar seeds, or -1
    relations: np.ndarray  # of the same shape: indices into RELATIONS


def rank_candidates(
    sets: sparse.csr_array,
    networks: list[NetworkMatrices],
    weights: np.ndarray,
    top_k: int,
    explained_count: int,
) -> list[Candidates]:
    """Return the `top_k` non-seeds of each set, with reasons for the first `explained_count`."""
    features, ranked = compute_features(networks, sets), []
    scores = compute_scores(features, weights)
    groups = np.equal.outer([*FEATURE_GROUPS.values()], GROUP_NAMES)
    for query, nodes in enumerate(rank_non_seeds(scores, sets, top_k)):
        seeds = sets[[query]].indices
        nodes = nodes[: len(scores) - len(seeds)]
        explained = nodes[:explained_count]
        terms = np.einsum("lfn,lf->nf", features[..., query][..., explained], weights)
        reasons = _find_related_seeds(networks, explained, seeds)
        ranked.append(Candidates(nodes, scores[nodes, query], terms @ groups, *reasons))
    return ranked


def _find_related_seeds(
    networks: list[NetworkMatrices], nodes: np.ndarray, seeds: np.ndarray
) -> tuple[np.ndarray, np.ndarray]:
    """Return each node's most similar seeds, and the densest graphlet that it shares with each."""
    cosines = np.zeros((len(nodes), len(seeds)))
    relations = np.zeros(cosines.shape, np.int8)
    for network in networks:
        cosines += (network.vectors[nodes] @ network.vectors[seeds].T).toarray()
        matrices = network.normalized_adjacency, *network.graphlet_votes.values()
        for relation, matrix in enumerate(matrices, 1):
            relations = np.maximum(relations, relation * (matrix[seeds][:, nodes].T.toarray() > 0))
    nearest = find_top_k_indices(cosines, REASON_SEED_COUNT)
    is_related = np.take_along_axis(cosines, nearest, 1) > 0
    return np.where(is_related, seeds[nearest], -1), np.take_along_axis(relations, nearest, 1)


def build_priorities_table(ranked: list[Candidates], labels: list[str], ids: pa.Array) -> pa.Table:
    """Return the table `priorities`."""
    counts = [len(candidates.nodes) for candidates in ranked]
    columns = {
        "label": pa.array(labels, pa.string()).take(np.repeat(np.arange(len(labels)), counts)),
        "node": ids.take(np.concatenate([candidates.nodes for candidates in ranked])),
        "rank": np.concatenate([np.arange(1, count + 1, dtype=np.int32) for count in counts]),
        "score": np.concatenate([candidates.scores for candidates in ranked]),
    }
    return pa.table(columns)


def build_reasons_table(ranked: list[Candidates], priorities: pa.Table, ids: pa.Array) -> pa.Table:
    """Return the explained rows of `priorities`, with their contributions and related seeds."""
    explained_count = max(len(candidates.seeds) for candidates in ranked)
    table = priorities.filter(pc.less_equal(priorities["rank"], explained_count))
    contributions = np.concatenate([candidates.contributions for candidates in ranked])
    for name, column in zip(GROUP_NAMES, contributions.T.astype(np.float32), strict=True):
        table = table.append_column(name, [column])
    seed_counts = np.concatenate([(candidates.seeds >= 0).sum(axis=1) for candidates in ranked])
    offsets = pa.array(np.append(0, np.cumsum(seed_counts)), pa.int32())
    seeds = np.concatenate([candidates.seeds.ravel() for candidates in ranked])
    relations = np.concatenate([candidates.relations.ravel() for candidates in ranked])
    lists = {
        "seeds": ids.take(seeds[seeds >= 0]),
        "graphlets": pa.array(RELATIONS).take(relations[seeds >= 0]),
    }
    for name, values in lists.items():
        table = table.append_column(name, pa.ListArray.from_arrays(offsets, values))
    return table


def build_candidate_graph(
    priorities: pa.Table, sets: sparse.csr_array, networks: list[NetworkMatrices], ids: pa.Array
) -> tuple[pa.Table, pa.Table]:
    """Return the nodes and edges that the seeds and top candidates induce.

    A candidate has the label, rank and score of the set in which it ranks highest.
    """
    rows = priorities.filter(pc.less_equal(priorities["rank"], MAX_EXPORTED_RANK)).sort_by("rank")
    best_rows = pc.index_in(ids, rows["node"].combine_chunks())
    is_seed = np.bincount(sets.indices, minlength=len(ids)) > 0
    kept = np.flatnonzero(is_seed | best_rows.is_valid().to_numpy(False))
    nodes = (
        rows.drop_columns("node").take(best_rows.take(kept)).add_column(0, "node", ids.take(kept))
    )
    adjacency = sum(network.normalized_adjacency[kept][:, kept] for network in networks)
    src, dst = sparse.triu(adjacency, 1).nonzero()
    edges = pa.table({"source": ids.take(kept[src]), "target": ids.take(kept[dst])})
    return nodes.append_column("is_seed", [is_seed[kept]]), edges


def explain_candidate(reasons: pa.Table, node: Any) -> SummaryEntries:
    """Return the rows of the table `priority_reasons` in which `node` ranks highest."""
    rows = reasons.filter(pc.equal(cast_to_string(reasons["node"]), str(node)))
    if not len(rows):
        raise InputError(
            f"The node {node!r} is not among the first {pc.max(reasons['rank'])} candidates of any"
            " seed set, so the run has no reasons for it."
        )
    sets = [
        {key: value for key, value in row.items() if key not in GROUP_NAMES}
        | {"groups": {name: row[name] for name in GROUP_NAMES}}
        for row in rows.sort_by("rank")[:MAX_EXPLAINED_SETS].to_pylist()
    ]
    return SummaryEntries("candidate", {"sets": sets})
