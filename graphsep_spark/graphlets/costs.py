"""Per-row upper bounds on the size and work of graphlet adjacencies, from degrees alone."""

from collections.abc import Iterable
from dataclasses import dataclass

import numpy as np

from graphsep_spark.graph.graph import Graph
from graphsep_spark.graph.neighbor_sums import count_walks
from graphsep_spark.runtime.engine import Engine

CLIQUE_GRAPHLETS = (0, 2, 8)  # all nodes are adjacent, so only edges have non-zeros
ONE_HOP_GRAPHLETS = (0, 2)  # read from the stored lists, without the kernel
STEPS_PER_ENTRY = 10  # cost of writing an entry, relative to scanning one


def get_hop_count(graphlets: Iterable[int]) -> int:
    """Return the number of hops from a row that the kernel reads for these graphlets."""
    return max(1 if k in ONE_HOP_GRAPHLETS else 3 if k == 3 else 2 for k in graphlets)


@dataclass(frozen=True)
class RowCosts:
    """Cost model of adjacency rows. `walk_counts[i]` has each row's walks of i + 1 edges."""

    walk_counts: tuple[np.ndarray, ...]
    node_count: int
    edge_count: float

    @classmethod
    def from_graph(
        cls,
        graph: Graph,
        engine: Engine,
        hop_count: int,
        rows: slice = slice(None),
        fan_out: int | None = None,
    ) -> "RowCosts":
        counts_by_length = (
            count_walks(graph, engine, walk_length, fan_out)[rows]
            for walk_length in range(1, hop_count + 1)
        )
        return cls(tuple(counts_by_length), graph.node_count, graph.edge_count)

    def scale_to_sample(self, rate: float) -> "RowCosts":
        """Return the expected costs in one edge sample at `rate`."""
        counts_by_length = tuple(
            walks * rate**walk_length for walk_length, walks in enumerate(self.walk_counts, 1)
        )
        return RowCosts(counts_by_length, self.node_count, self.edge_count * rate)

    def estimate_reachable_nodes(self, hop_count: int) -> np.ndarray:
        """Bound the nodes within `hop_count`. Backtracking walks account for the nearer nodes."""
        walk_totals = self.walk_counts[0] if hop_count == 1 else sum(self.walk_counts[1:hop_count])
        return np.minimum(walk_totals, self.node_count)

    def estimate_entries(self, graphlet: int) -> np.ndarray:
        """Bound the non-zeros of each row of a graphlet's adjacency."""
        return self.estimate_reachable_nodes(
            1 if graphlet in CLIQUE_GRAPHLETS else get_hop_count([graphlet])
        )

    def estimate_halo_entries(self, hop_count: int) -> np.ndarray:
        """Bound the adjacency list entries that each row scans, which must be in memory."""
        return np.minimum(self.walk_counts[:hop_count], 2 * self.edge_count).sum(axis=0)

    def estimate_work(self, hop_count: int) -> np.ndarray:
        """Bound each row's work, in scanned entries."""
        return self.estimate_halo_entries(hop_count) + STEPS_PER_ENTRY * (
            1.0 + self.estimate_reachable_nodes(hop_count)
        )
