"""Orbit counting as cached stages of a run, the adjacency planner, and the orbits table."""

import logging
from dataclasses import dataclass
from functools import lru_cache, partial

import numpy as np

from graphsep_spark.graph.graph import Graph
from graphsep_spark.graph.partitioning import TaskBudget
from graphsep_spark.graphlets.estimates import ResourceEstimate, estimate_orbit_memory
from graphsep_spark.graphlets.orbits import Orbits, count_orbits
from graphsep_spark.graphlets.planner import Planner
from graphsep_spark.graphlets.sampling import SAMPLE_COUNT, Sampling, estimate_orbits
from graphsep_spark.runtime.engine import Engine
from graphsep_spark.runtime.resources import Resources
from graphsep_spark.settings.counting import CountingSettings, SamplingSettings
from graphsep_spark.storage.output import Output
from graphsep_spark.storage.store import Store
from graphsep_spark.summary_records import (
    Approximation,
    ApproximationNote,
    SummaryFields,
    SummaryRecord,
)

log = logging.getLogger(__name__)


@dataclass(frozen=True)
class GraphletTotals(SummaryFields):
    """Number of copies of each graphlet, with standard errors if the counts are estimates."""

    graphlet_totals: list[int | float]
    graphlet_standard_errors: list[float] | None


@dataclass(frozen=True)
class SampleRateSummary(SummaryFields):
    """Edge sampling rate of estimated graphlet counts."""

    graphlet_sample_rate: float  # from the settings, or chosen by the planner


@dataclass(frozen=True)
class ClusteringSummary(SummaryFields):
    """Mean local clustering coefficient of the graph."""

    section = "graph"
    mean_clustering: float


def get_orbits(
    resources: Resources, graph: Graph, sampling: Sampling | None = None, graphlet_size: int = 4
) -> Orbits:
    """Return the orbit counts up to `graphlet_size` nodes as a cached stage, exact or sampled."""
    stage_name, four_node_orbits = "sampled-orbits" if sampling else "orbits", None
    if graphlet_size == 5:
        # Imported lazily, here and below, because most runs count only up to four nodes.
        from graphsep_spark.graphlets.five_node_costs import estimate_five_node_memory

        estimate = estimate_five_node_memory(graph, sampling.rate if sampling else None)
        limits = resources.limits
        engine, remedy = estimate.limit_threads(resources.engine, limits), "use --graphlet-size 4"
        estimate.check_limits(engine, limits, "Counting 5-node orbits", remedy)
        resources.reserve_storage(estimate.disk_bytes)
        stage_name, four_node_orbits = f"{stage_name}5", get_orbits(resources, graph)
    stage = resources.run_stage(
        stage_name, _compute_orbits_stage, graph, graph.cuts, sampling, four_node_orbits
    )
    totals = stage.metadata
    return Orbits(graph, stage.store, totals.graphlet_totals, totals.graphlet_standard_errors)


def _compute_orbits_stage(
    resources: Resources,
    store: Store,
    graph: Graph,
    _: tuple,
    sampling: Sampling | None,
    four_node_orbits: Orbits | None,
) -> GraphletTotals:
    """Count orbits into `store`. The cuts are in the stage key, as counts are stored per shard."""
    with resources.time_step("5-node orbits" if four_node_orbits else "orbits"):
        if four_node_orbits:
            orbits = compute_five_node_orbits(resources, store, four_node_orbits, sampling)
        else:
            orbits = compute_four_node_orbits(resources, store, graph, sampling)
    return GraphletTotals(orbits.totals, orbits.standard_errors)


def compute_four_node_orbits(
    resources: Resources, store: Store, graph: Graph, sampling: Sampling | None
) -> Orbits:
    """Check the memory limits, then count or estimate the 15 orbits of up to four nodes."""
    engine, budget = resources.engine, TaskBudget.from_limits(resources.limits, resources.engine)
    estimate_orbit_memory(graph, budget).check_limits(engine, resources.limits, "Counting orbits")
    if sampling:
        return estimate_orbits(graph, engine, store, budget, sampling)
    return count_orbits(graph, engine, store, budget)


def compute_five_node_orbits(
    resources: Resources, store: Store, four_node_orbits: Orbits, sampling: Sampling | None
) -> Orbits:
    """Count or estimate all 73 orbits, given the exact `four_node_orbits`."""
    from graphsep_spark.graphlets import five_node, five_node_costs, five_node_sampling

    estimate = five_node_costs.estimate_five_node_memory(
        four_node_orbits.graph, sampling.rate if sampling else None
    )
    engine = estimate.limit_threads(resources.engine, resources.limits)
    if sampling:
        return five_node_sampling.estimate_five_node_orbits(
            four_node_orbits, engine, store, sampling
        )
    return five_node.count_five_node_orbits(
        four_node_orbits, engine, store, TaskBudget.from_limits(resources.limits, engine)
    )


def plan_five_node_counting(
    resources: Resources, graph: Graph, settings: SamplingSettings
) -> tuple[float | None, ResourceEstimate, Engine]:
    """Return the sampling rate (None for exact), resource estimate and engine for 5-node orbits."""
    from graphsep_spark.graphlets.five_node_costs import FiveNodeCosts

    engine, limits = resources.engine, resources.limits
    costs = FiveNodeCosts.from_orbits(get_orbits(resources, graph), engine)
    rate = settings.sample_rate or (None if settings.exact else costs.select_rate(engine, limits))
    estimate = costs.estimate_resources(rate)
    return rate, estimate, estimate.limit_threads(engine, limits)


def plan_sampling(
    resources: Resources, graph: Graph, settings: SamplingSettings, seed: int
) -> Sampling | None:
    """Return the sampling for `settings.graphlet_size`, or None for exact. Logs 5-node costs."""
    if settings.graphlet_size == 4:
        return Sampling.from_rate(settings.sample_rate, seed)
    rate, estimate, engine = plan_five_node_counting(resources, graph, settings)
    method = f"sampled at {rate:g}" if rate else "exact"
    megabytes = estimate.compute_peak_memory(engine) / 1e6
    log.info("5-node orbits: %s, about %.2g steps and %.0f MB", method, estimate.work, megabytes)
    return Sampling.from_rate(rate, seed)


def get_gdv_orbit_counts(
    resources: Resources, graph: Graph, settings: SamplingSettings
) -> tuple[Orbits, list[ApproximationNote]]:
    """Return orbit counts to use as features, and a note if the graphlet size was reduced.

    The counts are always exact, because per-node estimates are dominated by noise.
    """
    graphlet_size = select_gdv_size(resources, graph, settings)
    approximations = (
        [Approximation.FOUR_NODE_GDV()] if graphlet_size < settings.graphlet_size else []
    )
    return get_orbits(resources, graph, graphlet_size=graphlet_size), approximations


def select_gdv_size(resources: Resources, graph: Graph, settings: SamplingSettings) -> int:
    """Return `settings.graphlet_size`, or 4 if exact 5-node counts would exceed the limits."""
    if settings.graphlet_size == 4 or settings.exact:
        return settings.graphlet_size
    from graphsep_spark.graphlets.five_node_costs import estimate_max_count

    is_sampled = plan_five_node_counting(resources, graph, SamplingSettings())[0]
    return 4 if is_sampled or estimate_max_count(graph, resources.engine) >= 2**63 else 5


def summarize_orbits(orbits: Orbits, sampling: Sampling | None) -> list[SummaryRecord]:
    """Return the summary records of the graphlet totals and of any sampling."""
    totals = GraphletTotals(orbits.totals, orbits.standard_errors)
    if sampling is None:
        return [totals]
    approximation = Approximation.SAMPLED_ORBITS(
        size=orbits.graphlet_size, samples=SAMPLE_COUNT, rate=sampling.rate
    )
    return [totals, SampleRateSummary(sampling.rate), approximation]


def create_planner(resources: Resources, graph: Graph, settings: CountingSettings) -> Planner:
    """Create a planner that counts exact orbits only if a plan needs a graphlet's row sums."""
    get_row_sums = lru_cache(1)(
        lambda graphlet: get_orbits(resources, graph).compute_row_sums(graphlet)
    )
    return Planner(graph, resources.engine, settings, resources.limits, get_row_sums)


def write_orbits(resources: Resources, output: Output, orbits: Orbits) -> ClusteringSummary:
    """Write the orbits table, and return the mean clustering coefficient."""
    with resources.time_step("write orbits"):
        task = partial(_write_shard, orbits, output.register_table("orbits"))
        return ClusteringSummary(
            sum(resources.engine.map(task, orbits.graph.shards)) / orbits.graph.node_count
        )


def _write_shard(orbits: Orbits, output: Store, shard: int) -> float:
    """Write a shard of the orbits table, and return the sum of its clustering coefficients."""
    output.put_table("orbits", orbits.build_shard_table(shard), f"{shard:06}")
    open_wedges, triangles = orbits.read_shard(shard).T[2:4]
    return float((triangles / np.maximum(open_wedges + triangles, 1)).sum())
