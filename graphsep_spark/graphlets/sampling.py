"""Edge sampling by node coloring (after Pagh and Tsourakakis's colorful triangle counting).

Each node gets a random color, and an edge is kept if its endpoints have the same one. The sample
is a union of *induced* subgraphs, so the exact kernels find only true graphlets in it: an
estimate is never negative and never links a wrong pair. Independent samples are averaged, and
their variance gives the standard errors.
"""

import math
from dataclasses import dataclass
from functools import partial

import numpy as np

from graphsep_spark.graph.graph import Graph
from graphsep_spark.graph.partitioning import TaskBudget
from graphsep_spark.graph.subgraphs import build_within_group_graph
from graphsep_spark.graphlets.catalog import get_graphlets, get_orbit_count
from graphsep_spark.graphlets.orbits import Orbits, count_orbits
from graphsep_spark.runtime.engine import Engine
from graphsep_spark.runtime.workers import Workers
from graphsep_spark.storage.store import Store

SAMPLE_COUNT = 16  # more would calibrate the errors better, but not halve the work at rate 0.1


@dataclass(frozen=True)
class Sampling:
    """Rate and seed of SAMPLE_COUNT independent edge samples."""

    rate: float  # probability that one sample keeps an edge
    seed: int

    @classmethod
    def from_rate(cls, rate: float | None, seed: int) -> "Sampling | None":
        """Build the sampling, or return None (exact counting) if `rate` is None."""
        return None if rate is None else cls(rate, seed)

    @property
    def color_probabilities(self) -> np.ndarray:
        """Probability of each color: equal except for the last, with squares that sum to `rate`."""
        color_count = math.floor(1 / self.rate + 1e-9)
        discriminant = max(color_count * (self.rate * (color_count + 1) - 1), 0)
        probability = (color_count + math.sqrt(discriminant)) / (color_count * (color_count + 1))
        return np.array([probability] * color_count + [max(1 - color_count * probability, 0)])

    def compute_weight(self, graphlet_size: int) -> float:
        """Return the contribution of one sampled copy of a graphlet to the estimate."""
        return 1 / (SAMPLE_COUNT * float((self.color_probabilities**graphlet_size).sum()))

    def draw_colors(self, graph: Graph, sample_index: int) -> np.ndarray:
        """Return each node's color in one sample."""
        draws = np.random.default_rng([self.seed, sample_index]).random(graph.node_count)
        return (draws / self.color_probabilities[0]).astype(np.uint16)

    def build_sample(self, graph: Graph, sample_index: int, store: Store) -> Graph:
        """Build the graph of the edges that one sample keeps."""
        return build_within_group_graph(graph, self.draw_colors(graph, sample_index), store)


def estimate_orbits(
    graph: Graph, engine: Engine, store: Store, budget: TaskBudget, sampling: Sampling
) -> Orbits:
    """Count orbits 0 to 3 exactly, and estimate the 4-node orbits from edge samples."""
    scratch_store = store.get_child("work")
    exact_orbits = count_orbits(
        graph, engine, scratch_store.get_child("smaller"), budget, triangles_only=True
    )
    count_sample = partial(_count_sample, graph, scratch_store, budget, sampling)
    samples = engine.map(count_sample, range(SAMPLE_COUNT), label="Counting samples")
    average = partial(_average_samples, samples, exact_orbits, store, sampling.compute_weight(4))
    engine.map(average, graph.shards)
    scratch_store.clear()
    totals = np.array([sample.totals for sample in samples], float)
    return build_estimated_orbits(exact_orbits, store, totals, sampling, 4)


def build_estimated_orbits(
    exact_orbits: Orbits,
    store: Store,
    sample_totals: np.ndarray,
    sampling: Sampling,
    graphlet_size: int,
) -> Orbits:
    """Wrap the counts in `store`, with totals estimated from `sample_totals` (a row per sample).

    Totals of graphlets with fewer than `graphlet_size` nodes come from `exact_orbits`.
    """
    exact_graphlet_count = len(get_graphlets(graphlet_size - 1))
    weight = sampling.compute_weight(graphlet_size)
    estimates = sample_totals[:, exact_graphlet_count:] * weight * SAMPLE_COUNT
    standard_errors = estimates.std(axis=0, ddof=1) / math.sqrt(SAMPLE_COUNT)
    totals = [*exact_orbits.totals[:exact_graphlet_count], *estimates.mean(axis=0).tolist()]
    return Orbits(
        exact_orbits.graph, store, totals, [0.0] * exact_graphlet_count + standard_errors.tolist()
    )


def _count_sample(
    graph: Graph, scratch_store: Store, budget: TaskBudget, sampling: Sampling, sample_index: int
) -> Orbits:
    sample = sampling.build_sample(
        graph, sample_index, scratch_store.get_child(f"graph{sample_index}")
    )
    return count_orbits(sample, Workers(), scratch_store.get_child(f"orbits{sample_index}"), budget)


def _average_samples(
    samples: list[Orbits], exact_orbits: Orbits, store: Store, weight: float, shard: int
) -> None:
    """Store a shard's weighted sum of sample counts, with the exact counts for orbits 0 to 3."""
    orbits, exact_orbit_count = np.zeros(samples[0].read_shard(shard).shape), get_orbit_count(3)
    for sample in samples:
        orbits += sample.read_shard(shard)
    orbits *= weight
    orbits[:, :exact_orbit_count] = exact_orbits.read_shard(shard)[:, :exact_orbit_count]
    store.put(str(shard), orbits)
