"""Inclusion probabilities of training examples.

The top of a large ranking is a tiny share of all candidates. A uniform sample would hold almost
none of it and leave the model to extrapolate there.
"""

import numpy as np

TOP_SHARE = 0.25  # of the hidden edges, drawn for the top of the overall list
NON_EDGES_PER_EDGE, MIN_EDGE_COUNT = 3, 100


def compute_case_control_rates(
    y_true: np.ndarray,
    priorities: np.ndarray,
    weights: np.ndarray,
    node_shares: np.ndarray,
    max_edge_count: int,
) -> np.ndarray:
    """Return each candidate's inclusion probability as a non-edge (row 0) and as an edge (row 1).

    Candidate i represents `weights[i]` candidates. Some edges are drawn in proportion to 1 / rank,
    by their best row of `priorities`, and the rest by `node_shares`, for each node's own list.
    Non-edges follow in proportion to a pilot estimate of the odds (local case-control sampling;
    Fithian and Hastie 2014).
    """
    best_ranks, odds = np.full(len(y_true), np.inf), np.zeros(len(y_true))
    for scores in priorities:
        ranks = _estimate_ranks(scores, weights)
        strata = np.log2(ranks).astype(np.int64)
        edge_counts = np.bincount(strata, y_true)
        stratum_odds = (edge_counts + 1) / (np.bincount(strata) - edge_counts + 1)
        best_ranks, odds = np.minimum(best_ranks, ranks), np.maximum(odds, stratum_odds[strata])
    by_rank, by_node = weights / best_ranks, weights * node_shares
    importance = TOP_SHARE * by_rank / (by_rank[y_true].sum() or 1)
    importance += (1 - TOP_SHARE) * by_node / (by_node[y_true].sum() or 1)
    edge_rates = compute_capped_rates(importance, max_edge_count, y_true)
    non_edge_count = NON_EDGES_PER_EDGE * max(edge_rates[y_true].sum(), MIN_EDGE_COUNT)
    return np.array([compute_capped_rates(edge_rates * odds, non_edge_count, ~y_true), edge_rates])


def _estimate_ranks(scores: np.ndarray, weights: np.ndarray) -> np.ndarray:
    """Return for each score the summed weight of the scores that are at least as high."""
    # The top 16 bits of a non-negative float32 keep its order, to within 1%.
    levels = scores.astype(np.float32, copy=False).view(np.int32) >> 16
    return np.cumsum(np.bincount(levels, weights)[::-1])[::-1][levels]


def compute_capped_rates(importance: np.ndarray, budget: float, costs: np.ndarray) -> np.ndarray:
    """Return `min(1, c * importance)`, for the c whose expected cost is `budget`."""
    if costs.sum() <= budget:
        return np.ones(len(importance))
    values, costs = importance[costs > 0], costs[costs > 0]
    scale, is_capped = 0.0, np.zeros(len(values), bool)
    while not scale or (is_capped != (is_capped := scale * values >= 1)).any():
        scale = (budget - costs[is_capped].sum()) / np.sum(costs * values, where=~is_capped)
    return np.minimum(scale * importance, 1)
