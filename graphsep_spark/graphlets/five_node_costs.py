"""Work and memory estimates for 5-node orbit counting, from degrees and 4-node counts."""

import math
from dataclasses import dataclass, replace

import numpy as np

from graphsep_spark.errors import TooLargeError
from graphsep_spark.graph.graph import Graph
from graphsep_spark.graph.neighbor_sums import count_neighbors, count_walks, sum_over_neighbors
from graphsep_spark.graphlets.catalog import get_orbit_count
from graphsep_spark.graphlets.estimates import DRIVER_BYTES_PER_NODE, ResourceEstimate
from graphsep_spark.graphlets.five_node_kernels import COUNTER_COUNT, SEARCH_STEPS, SUM_COUNT
from graphsep_spark.graphlets.orbits import Orbits
from graphsep_spark.graphlets.planner import SAMPLE_RATES
from graphsep_spark.graphlets.sampling import SAMPLE_COUNT, Sampling
from graphsep_spark.runtime.engine import SHUFFLE_SPILL_BYTES, Engine
from graphsep_spark.runtime.limits import Limits

STEPS_PER_WEDGE, STEPS_PER_CYCLE, STEPS_PER_TRIANGLE = 8, 2, 60
FIVE_NODE_ROW_BYTES, FOUR_NODE_ROW_BYTES = 8 * get_orbit_count(5), 8 * get_orbit_count(4)
EXACT_TASK_BYTES_PER_NODE = 8 * (SUM_COUNT + COUNTER_COUNT + 5)  # sums and scratch arrays
SAMPLE_NODES_PER_BATCH = 1 << 14  # with fewer, call overhead would exceed the counting


@dataclass(frozen=True)
class FiveNodeCosts:
    """Cost model of 5-node orbit counting, exact or sampled."""

    graph: Graph
    steps_by_edge_count: dict[int, float]  # keyed by the edges that a sample must keep

    @classmethod
    def from_orbits(cls, four_node_orbits: Orbits, engine: Engine) -> "FiveNodeCosts":
        graph = four_node_orbits.graph
        triangles, diamonds, cliques = (four_node_orbits.totals[k] for k in (2, 7, 8))
        wedges = count_walks(graph, engine, 2)
        max_neighbor_degrees = np.concatenate(
            [_get_max_neighbor_degrees(graph, shard) for shard in graph.shards]
        )
        wedges = np.minimum(wedges, SEARCH_STEPS * (wedges - max_neighbor_degrees + graph.degrees))
        higher_degrees = count_neighbors(graph, engine, "higher")
        two_hop_counts = sum_over_neighbors(graph, engine, higher_degrees, "all")
        cycle_steps = np.minimum(
            sum_over_neighbors(graph, engine, two_hop_counts, "lower"), np.cumsum(higher_degrees)
        )
        # A pair's bitset is over the neighbors of its lower node, and zero words are skipped.
        bitset_steps = min(wedges @ (graph.degrees / 128), 2 * (diamonds + 6 * cliques))
        clique_steps = cliques * (5 + int(higher_degrees.max()) / 64)
        scan_steps = STEPS_PER_WEDGE * wedges.sum(dtype=float) + STEPS_PER_TRIANGLE * triangles
        inner_steps = STEPS_PER_CYCLE * cycle_steps.sum(dtype=float) + bitset_steps + clique_steps
        return cls(graph, {2: scan_steps, 3: inner_steps})

    def estimate_work(self, rate: float | None = None) -> float:
        """Return the expected steps of counting at `rate`, or exactly if it is None."""
        sample_steps = sum(
            steps * (rate or 1) ** edge_count
            for edge_count, steps in self.steps_by_edge_count.items()
        )
        return sample_steps * (SAMPLE_COUNT if rate else 1)

    def select_rate(self, engine: Engine, limits: Limits) -> float | None:
        """Return None if exact counting is within `limits`, else the highest rate that is.

        If no rate is within the limits, the lowest is returned.
        """
        for rate in (None, *SAMPLE_RATES):
            estimate = self.estimate_resources(rate)
            if estimate.work <= limits.max_work and estimate.fits_limits(engine, limits):
                break
        return rate

    def estimate_resources(self, rate: float | None = None) -> ResourceEstimate:
        return replace(estimate_five_node_memory(self.graph, rate), work=self.estimate_work(rate))


def _get_max_neighbor_degrees(graph: Graph, shard: int) -> np.ndarray:
    """Return the degree of each node's last neighbor, whose list may be binary-searched."""
    indptr, indices = graph.read_adjacency_lists(shard)
    return graph.degrees[np.append(0, indices)[indptr[1:]]] * (np.diff(indptr) > 0)


def estimate_five_node_memory(graph: Graph, rate: float | None) -> ResourceEstimate:
    """Estimate memory and disk. A task has all sums or a shard's counts, and maps all lists."""
    node_count, list_bytes = graph.node_count, 16 * graph.edge_count
    counting_bytes = EXACT_TASK_BYTES_PER_NODE * node_count
    solving_bytes = (8 * SUM_COUNT + 2 * FIVE_NODE_ROW_BYTES) * int(np.diff(graph.cuts).max())
    if rate:  # the only arrays over all nodes are colors and degrees
        sampling = Sampling(rate, 0)
        node_fraction = sampling.color_probabilities[0] * get_colors_per_batch(graph, sampling)
        sample_bytes = 3 * FIVE_NODE_ROW_BYTES * min(node_fraction, 1) * node_count
        task_bytes = max(sample_bytes + 32 * node_count + 4 * list_bytes * rate, solving_bytes)
        shuffle_bytes = SAMPLE_COUNT * FIVE_NODE_ROW_BYTES * node_count
        driver_bytes = DRIVER_BYTES_PER_NODE * node_count + min(SHUFFLE_SPILL_BYTES, shuffle_bytes)
        disk_bytes = FIVE_NODE_ROW_BYTES * node_count + shuffle_bytes
        return ResourceEstimate(0, task_bytes, driver_bytes, disk_bytes)
    task_bytes = max(counting_bytes, solving_bytes + FOUR_NODE_ROW_BYTES * node_count) + list_bytes
    driver_bytes = (
        list_bytes
        + (FOUR_NODE_ROW_BYTES + 48) * node_count
        + min(SHUFFLE_SPILL_BYTES, 2 * counting_bytes)
    )
    disk_bytes = FIVE_NODE_ROW_BYTES * node_count + 2 * list_bytes + 2 * counting_bytes
    return ResourceEstimate(0, task_bytes, driver_bytes, disk_bytes)


def get_colors_per_batch(graph: Graph, sampling: Sampling) -> int:
    """Return how many colors of a sample are counted together as one graph."""
    color_count = SAMPLE_NODES_PER_BATCH / (graph.node_count * sampling.color_probabilities[0])
    return int(np.clip(color_count, 1, len(sampling.color_probabilities)))


def check_five_node_overflow(graph: Graph, engine: Engine) -> None:
    """Raise TooLargeError if a 5-node orbit count could overflow int64."""
    if (max_count := estimate_max_count(graph, engine)) >= 2**63:
        raise TooLargeError(
            f"A 5-node orbit count may reach {max_count:.3g}, above the 64-bit integer limit of"
            f" {2**63:.3g}. Estimate the counts with --sample-rate, or remove the largest hubs"
            f" (maximum degree {graph.degrees.max():,})."
        )


def estimate_max_count(graph: Graph, engine: Engine) -> int:
    """Bound every 5-node orbit count by max(C(d, 4), d^2 * max 2-walks), with d the max degree."""
    max_degree = int(graph.degrees.max())
    if max_degree**4 < 2**63:
        return max_degree**4
    return max(math.comb(max_degree, 4), max_degree**2 * int(count_walks(graph, engine, 2).max()))
