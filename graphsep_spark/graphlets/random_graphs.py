"""Z-scores of graphlet totals against degree-preserving random graphs."""

from collections import Counter
from dataclasses import dataclass

import numpy as np
import pyarrow as pa

from graphsep_spark.graph.build import build_graph
from graphsep_spark.graph.graph import BOTH, IN, OUT, Graph
from graphsep_spark.graph.partitioning import TaskBudget
from graphsep_spark.graphlets.directed import count_directed_orbits, get_directed_orbits
from graphsep_spark.graphlets.directed_catalog import CONNECTED_TRIADS
from graphsep_spark.graphlets.orbits import Orbits
from graphsep_spark.graphlets.sampling import Sampling
from graphsep_spark.graphlets.stages import compute_five_node_orbits, compute_four_node_orbits
from graphsep_spark.kernel import kernel
from graphsep_spark.runtime.limits import MemoryBudget
from graphsep_spark.runtime.resources import Resources
from graphsep_spark.storage.store import Store
from graphsep_spark.summary_records import SummaryFields

SWAPS_PER_EDGE = 10  # attempted, not necessarily accepted
BYTES_PER_EDGE = 200  # edges, their hash table, one round's random draws, and graph building
TRIAD_KEYS = "mean", "standard_deviation", "z_score"


@dataclass(frozen=True)
class ZScores(SummaryFields):
    """Mean, standard deviation and z-score of each graphlet total over the random graphs."""

    section = "random_graphs"
    graphs: int
    means: list[float]
    standard_deviations: list[float]
    z_scores: list[float | None]  # None where the standard deviation is 0
    triads: dict[str, dict[str, float | None]]  # the same statistics per connected triad

    @property
    def columns(self) -> dict[str, list]:
        """Columns for graphlets.csv: a row per graphlet, then a row per triad."""
        graphlet_rows = zip(self.means, self.standard_deviations, self.z_scores, strict=True)
        rows = [
            *graphlet_rows,
            *([statistics[key] for key in TRIAD_KEYS] for statistics in self.triads.values()),
        ]
        names = "random_mean", "random_deviation", "z_score"
        return dict(zip(names, map(list, zip(*rows, strict=True)), strict=True))


def get_z_scores(
    resources: Resources,
    orbits: Orbits,
    sampling: Sampling | None,
    random_graph_count: int,
    seed: int,
) -> ZScores:
    """Return (total - mean) / standard deviation over random graphs, as a cached stage."""
    description = f"Rewiring {orbits.graph.edge_count:,} edges"
    required_bytes = BYTES_PER_EDGE * orbits.graph.edge_count * (1 + orbits.graph.directed)
    MemoryBudget(resources.limits.driver_bytes).require_bytes(
        required_bytes, description, "remove --random-graphs"
    )
    return resources.run_stage(
        "random-graphs", _compute_z_scores, orbits, sampling, random_graph_count, seed
    ).metadata


def _compute_z_scores(
    resources: Resources,
    store: Store,
    orbits: Orbits,
    sampling: Sampling | None,
    random_graph_count: int,
    seed: int,
) -> ZScores:
    """Count graphlets, and triads if directed, in rewired graphs, and compute the z-scores."""
    input_totals, random_totals, directed = [*orbits.totals], [], orbits.graph.directed
    if directed:
        input_totals += get_directed_orbits(resources, orbits.graph).census.connected.values()
    with resources.time_step("random graphs"):
        for index in range(random_graph_count):
            edges = rewire_edges(orbits.graph, np.random.default_rng([seed, index]))
            scratch_store = store.get_child(str(index))
            random_totals.append(_count_totals(resources, scratch_store, edges, orbits, sampling))
            scratch_store.clear()
    # Subtract as Python integers, because a float would round large totals.
    differences = (np.array(input_totals, object) - np.array(random_totals, object)).astype(float)
    means = np.array(random_totals, float).mean(axis=0).tolist()
    deviations = differences.std(0, ddof=1).tolist()
    difference_statistics = zip(differences.mean(axis=0).tolist(), deviations, strict=True)
    scores = [mean / deviation if deviation else None for mean, deviation in difference_statistics]
    graphlet_count = len(orbits.totals)
    triads = {
        name: dict(zip(TRIAD_KEYS, (means[k], deviations[k], scores[k]), strict=True))
        for k, name in enumerate(CONNECTED_TRIADS if directed else (), graphlet_count)
    }
    return ZScores(
        random_graph_count,
        means[:graphlet_count],
        deviations[:graphlet_count],
        scores[:graphlet_count],
        triads,
    )


def _count_totals(
    resources: Resources, store: Store, edges: pa.Table, orbits: Orbits, sampling: Sampling | None
) -> list:
    """Return the totals in `edges` of the graphlets of `orbits`, then of any connected triads."""
    budget = TaskBudget.from_limits(resources.limits, resources.engine)
    graph_store, directed = store.get_child("graph"), orbits.graph.directed
    graph = build_graph(edges, graph_store, budget, Counter(), resources.thread_count, directed)
    if orbits.graphlet_size == 4:
        totals = compute_four_node_orbits(resources, store, graph, sampling).totals
    else:
        exact_orbits = compute_four_node_orbits(resources, store.get_child("exact"), graph, None)
        totals = compute_five_node_orbits(resources, store, exact_orbits, sampling).totals
    if not directed:
        return totals
    triads = count_directed_orbits(graph, resources.engine, store.get_child("triads"), budget)
    return [*totals, *triads.census.connected.values()]


def rewire_edges(graph: Graph, rng: np.random.Generator) -> pa.Table:
    """Return `src` and `dst` of a simple graph with the same degrees, by Maslov-Sneppen swaps.

    In a directed graph, each node keeps its outgoing, incoming and reciprocal degree.
    """
    endpoints = np.column_stack(
        [np.repeat(np.arange(graph.node_count), graph.degrees), graph.read_all_indices()]
    )
    directions = np.full(len(endpoints), BOTH, np.uint8)
    if graph.directed:
        directions = np.concatenate([graph.read_directions(shard) for shard in graph.shards])
    is_canonical = (directions == OUT) | (directions == BOTH) & (endpoints[:, 0] < endpoints[:, 1])
    edge_indices = np.flatnonzero(
        graph.get_right_side_mask()[endpoints[:, 1]] if graph.bipartite else is_canonical
    )
    edge_indices = edge_indices[np.argsort(directions[edge_indices], kind="stable")]
    endpoints, directions = endpoints[edge_indices], directions[edge_indices]
    direction_offsets = np.searchsorted(directions, range(BOTH + 2))
    # Swapping only second endpoints preserves bipartite sides and directions.
    min_swap_sides = (directions != BOTH) | graph.bipartite
    for _ in range(SWAPS_PER_EDGE):
        partners = rng.integers(
            direction_offsets[directions, None],
            direction_offsets[directions + 1, None],
            (len(endpoints), 2),
        )
        _swap_edges(endpoints, partners, rng.integers(min_swap_sides, 2))
    if graph.directed:
        endpoints = np.concatenate(
            [endpoints[directions != IN], endpoints[directions != OUT, ::-1]]
        )
    return pa.table({"src": endpoints[:, 0], "dst": endpoints[:, 1]})


@kernel
def _swap_edges(endpoints: np.ndarray, partners: np.ndarray, sides: np.ndarray) -> None:
    """Replace a-b and c-d by a-d and c-b, unless that creates a self loop or a duplicate edge."""
    edge_keys = set()
    for i in range(len(endpoints)):
        edge_keys.add(_hash_edge(endpoints[i, 0], endpoints[i, 1]))
    for k, side in enumerate(sides):
        i, j = partners[k, 0], partners[k, 1]
        a, b, c, d = endpoints[i, 0], endpoints[i, 1], endpoints[j, 1 - side], endpoints[j, side]
        if (
            a != d
            and c != b
            and _hash_edge(a, d) not in edge_keys
            and _hash_edge(c, b) not in edge_keys
        ):
            edge_keys.remove(_hash_edge(a, b))
            edge_keys.remove(_hash_edge(c, d))
            edge_keys.add(_hash_edge(a, d))
            edge_keys.add(_hash_edge(c, b))
            endpoints[i, 1], endpoints[j, side] = d, b


@kernel
def _hash_edge(u: int, v: int) -> np.uint64:
    """Return an injective hash of an edge. It is mixed because numba's set uses the low bits."""
    key = np.uint64(min(u, v) << 32 | max(u, v)) * np.uint64(0x9E3779B97F4A7C15)
    return key ^ key >> np.uint64(32)
