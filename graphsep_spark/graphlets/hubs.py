"""Keep the work of graphlet adjacencies linear in the edge count, by excluding hubs.

An adjacency matrix costs a step per wedge (2-step walk), and wedges outgrow the edges of a graph
with power-law degrees. Removing the hubs leaves an induced subgraph, so every graphlet in it is
also one of the original graph.
"""

import numpy as np

from graphsep_spark.graph.graph import Graph
from graphsep_spark.graph.subgraphs import build_within_group_graph
from graphsep_spark.runtime.resources import Resources
from graphsep_spark.storage.store import Store
from graphsep_spark.summary_records import Approximation, ApproximationNote

MAX_EXACT_WEDGES = 4e8  # about ten CPU seconds per matrix
MAX_HUB_FRACTION = 0.01  # of the nodes


def select_max_degree(degrees: np.ndarray) -> int | None:
    """Return the degree above which nodes are excluded, or None. `degrees` must be sorted.

    It is the largest that leaves at most `MAX_EXACT_WEDGES`, but excludes at most
    `MAX_HUB_FRACTION` of the nodes. Hubs stay if excluding them would save under a quarter.
    """
    wedge_counts = np.cumsum(np.square(degrees, dtype=np.float64))
    affordable_count = int(np.searchsorted(wedge_counts, MAX_EXACT_WEDGES, "right"))
    kept_count = max(affordable_count, int(np.ceil((1 - MAX_HUB_FRACTION) * len(degrees))))
    max_degree = int(degrees[kept_count - 1])
    kept_wedges = wedge_counts[np.searchsorted(degrees, max_degree, "right") - 1]
    return max_degree if kept_wedges < 0.75 * wedge_counts[-1] else None


def exclude_hubs(resources: Resources, graph: Graph) -> tuple[Graph, list[ApproximationNote]]:
    """Return `graph` with its hubs isolated and a note of that, or `graph` if it is affordable.

    The subgraph has the same node indices and shards, but no IDs, directions or weights.
    """
    max_degree = select_max_degree(np.sort(graph.degrees))  # a layer's are not in order
    if max_degree is None:
        return graph, []
    stage = resources.run_stage("without-hubs", _isolate_hubs, graph, graph.cuts, max_degree)
    hub_count = int((graph.degrees > max_degree).sum())
    note = Approximation.EXCLUDED_HUBS(hub_count=hub_count, max_degree=max_degree)
    return Graph(stage.store, graph.cuts, stage.metadata, stage.key), [note]


def _isolate_hubs(
    resources: Resources, store: Store, graph: Graph, _: tuple, max_degree: int
) -> int:
    """Store the subgraph, in which each hub is a group of its own, and return its edge count."""
    groups = np.arange(1, graph.node_count + 1, dtype=np.uint32) * (graph.degrees > max_degree)
    with resources.time_step("matrices"):
        return build_within_group_graph(graph, groups, store, resources.engine).edge_count
