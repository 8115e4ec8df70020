"""The 1-skeleton of the clique complex, loaded in driver memory."""

from dataclasses import dataclass

import numpy as np
import pyarrow as pa
from scipy import sparse
from scipy.sparse.csgraph import connected_components

from graphsep_spark.graph.graph import Graph
from graphsep_spark.runtime.limits import MemoryBudget

EDGE_BYTES = 200  # the adjacency, and the copies that edge collapse works on
NODE_BYTES = 200  # ids and GUDHI's neighbor lists
GUDHI_BYTES = 35_000_000  # GUDHI's shared libraries


@dataclass(frozen=True)
class Skeleton:
    """An adjacency matrix, its node ids and the remaining memory budget."""

    adjacency: sparse.csr_array
    ids: pa.Array
    all_ids: pa.Array  # including nodes outside the largest component
    memory: MemoryBudget

    @property
    def excluded_node_count(self) -> int:
        return len(self.all_ids) - len(self.ids)


def build_skeleton(graph: Graph, largest_component: bool, memory_bytes: int) -> Skeleton:
    """Load the adjacency matrix of `graph` or its largest component, within `memory_bytes`."""
    required_bytes = graph.edge_count * EDGE_BYTES + graph.node_count * NODE_BYTES + GUDHI_BYTES
    description = f"Clique enumeration on {graph.edge_count:,} edges"
    MemoryBudget(memory_bytes).require_bytes(required_bytes, description, "keep fewer edges")
    adjacency, ids = graph.build_adjacency_matrix(), graph.ids
    if largest_component:
        _, component = connected_components(adjacency, directed=False)
        in_component = component == np.bincount(component).argmax()
        adjacency = adjacency[in_component][:, in_component]
        ids = ids.filter(pa.array(in_component))
    return Skeleton(
        adjacency, ids, graph.ids, MemoryBudget(memory_bytes).reserve_bytes(required_bytes)
    )
