"""Splitting edges into visible and hidden ones, and sampling pairs from a split."""

import math
from dataclasses import dataclass

import numpy as np

from graphsep_spark.graph.shared_arrays import SharedArray
from graphsep_spark.prediction.links.edges import Edges, is_in_sorted, unpack_pairs
from graphsep_spark.storage.store import Store

RANDOM_FOLD_COUNT = 10
HIDDEN_SHARE = 1 / RANDOM_FOLD_COUNT


@dataclass(frozen=True)
class Split:
    """Features may depend only on `visible`. Pairs are drawn among the eligible nodes.

    A node without visible edges is not eligible by default. An edge list names only nodes that
    have an edge, so such a node would reveal that it has a hidden one.
    """

    visible: Edges
    hidden: Edges  # between eligible nodes
    is_eligible: SharedArray
    excluded_count: int  # hidden edges with an end that is not eligible

    @classmethod
    def from_hidden_pairs(
        cls, visible: Edges, hidden_pairs: np.ndarray, store: Store, include_isolated: bool = False
    ) -> "Split":
        """Build a split from ascending `hidden_pairs`, none of which is in `visible`."""
        is_eligible = (visible.count_degrees() > 0) | include_isolated
        src, dst = unpack_pairs(hidden_pairs)
        kept_pairs = hidden_pairs[is_eligible[src] & is_eligible[dst]]
        return cls(
            visible,
            Edges.from_columns(store.get_child("hidden"), visible.space, pairs=kept_pairs),
            SharedArray.from_values(store, "is_eligible", is_eligible),
            len(hidden_pairs) - len(kept_pairs),
        )

    def is_eligible_pair(self, pairs: np.ndarray) -> np.ndarray:
        """Test whether both ends of each pair are eligible."""
        src, dst = unpack_pairs(pairs)
        return self.is_eligible.values[src] & self.is_eligible.values[dst]

    def sample_hidden(self, count: int, rng: np.random.Generator) -> np.ndarray:
        """Return at most `count` hidden edges, drawn without replacement."""
        return rng.choice(self.hidden.pairs, min(count, self.hidden.count), replace=False)

    def sample_non_edges(self, count: int, rng: np.random.Generator) -> tuple[np.ndarray, float]:
        """Draw about `count` pairs that are neither visible nor hidden, with replacement.

        Also returns the sampling rate: the expected number of draws of each such pair.
        """
        space, nodes = self.visible.space, np.flatnonzero(self.is_eligible.values)
        sides = np.split(nodes, [np.searchsorted(nodes, space.left_count)])
        sources, targets = sides if space.left_count else (nodes, nodes)
        cell_count = len(sources) * len(targets)
        cells_per_pair = 1 if space.directed or space.left_count else 2
        free_count = cell_count - cells_per_pair * (self.visible.count + self.hidden.count)
        free_count -= 0 if space.left_count else len(nodes)
        draw_count = min(math.ceil(count * cell_count / max(free_count, 1)), 20 * cell_count)
        src, dst = rng.choice(sources, draw_count), rng.choice(targets, draw_count)
        pairs = np.sort(space.pack_pairs(src, dst)[src != dst])
        is_edge = is_in_sorted(pairs, self.visible.pairs) | is_in_sorted(pairs, self.hidden.pairs)
        return pairs[~is_edge], cells_per_pair * draw_count / cell_count


def split_edges(
    edges: Edges, fold: int, seed: int, store: Store, include_isolated: bool = False
) -> Split | None:
    """Hide a tenth of `edges`: a random one, or with times the `fold`-th latest.

    Random folds are disjoint. Returns None if the times leave no earlier edges.
    """
    key, visible_store = f"{edges.key}/{fold}", store.get_child("visible")
    if not edges.is_temporal:
        folds = np.random.default_rng([seed, edges.count]).permutation(edges.count)
        is_visible = folds % RANDOM_FOLD_COUNT != fold
        pairs, weights = edges.pairs[is_visible], edges.get_column("weights", is_visible)
        visible = Edges.from_columns(visible_store, edges.space, key, pairs=pairs, weights=weights)
        return Split.from_hidden_pairs(visible, edges.pairs[~is_visible], store, include_isolated)

    first_times = edges.columns["first_times"].values
    if (window := _find_window(first_times, fold)) is None:
        return None
    event_times = edges.columns["event_times"].values
    is_past = event_times <= window[0]
    pairs, weights = edges.columns["event_pairs"].values, edges.get_column("event_weights", is_past)
    visible = Edges.from_events(
        visible_store, edges.space, key, pairs[is_past], event_times[is_past], weights
    )
    is_hidden = (first_times > window[0]) & (first_times <= window[1])
    return Split.from_hidden_pairs(visible, edges.pairs[is_hidden], store, include_isolated)


def _find_window(first_times: np.ndarray, fold: int) -> tuple[int, int] | None:
    """Return the times (start, stop] of the `fold`-th latest tenth. Equal times stay together."""
    times, counts = np.unique(first_times, return_counts=True)
    totals, start, stop = np.cumsum(counts), len(times) - 1, 0
    for _ in range(fold + 1):
        if (stop := start) == 0:
            return None
        start = int(np.abs(totals[:stop] - (1 - HIDDEN_SHARE) * totals[stop]).argmin())
    return times[start], times[stop]
