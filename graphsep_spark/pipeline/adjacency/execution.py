"""The stages of `graphsep adjacency`."""

from collections.abc import Iterator
from dataclasses import dataclass

from graphsep_spark.errors import InputError
from graphsep_spark.graph.ignored_attributes import ATTRIBUTE_FLAGS, reject_unsupported_flags
from graphsep_spark.graph.loading import read_network
from graphsep_spark.graph.partitioning import TaskBudget
from graphsep_spark.graphlets.catalog import GRAPHLET_NAMES
from graphsep_spark.graphlets.estimates import estimate_adjacencies
from graphsep_spark.graphlets.pairs import write_pairs
from graphsep_spark.graphlets.planner import RowPlan
from graphsep_spark.graphlets.sampling import Sampling
from graphsep_spark.graphlets.stages import create_planner, get_orbits, summarize_orbits
from graphsep_spark.pipeline.adjacency import AdjacencyArguments
from graphsep_spark.results.result import Result
from graphsep_spark.results.run_context import open_run
from graphsep_spark.settings.counting import CountingSettings
from graphsep_spark.settings.reading import FileSettings
from graphsep_spark.summary_records import Approximation, SummaryFields, SummaryRecord


@dataclass(frozen=True)
class AdjacencySummary(SummaryFields):
    """Written pair count per graphlet, with the graphlet totals and their standard errors."""

    section = "adjacency"
    pairs: dict[int, int]
    totals: list
    standard_errors: list[float] | None


def adjacency(args: AdjacencyArguments) -> Result:
    """Write the table `adjacency` for `args.graphlets` and return the run's result."""
    validate_adjacency_arguments(args)
    with open_run(args) as run:
        resources = run.resources
        network = read_network(resources, args.graph, args.select_settings(FileSettings))
        run.set_network(network)
        planner = create_planner(resources, network.graph, args.select_settings(CountingSettings))
        row_plans = planner.plan_adjacencies(args.graphlets, stored_fraction=0.5)
        engine = resources.engine
        budget = TaskBudget.from_limits(resources.limits, resources.engine)
        estimate = estimate_adjacencies(network.graph, engine, budget, row_plans)
        estimate.check_limits(engine, resources.limits, "Counting the adjacencies")
        sampling = Sampling.from_rate(args.sample_rate, args.seed)
        orbits = get_orbits(resources, network.graph, sampling)
        with resources.time_step("adjacency"):
            adjacency_store = run.output.register_table("adjacency")
            output_counts, total_counts = write_pairs(
                network.graph, engine, row_plans, budget, args.seed, adjacency_store
            )
        adjacency_summary = AdjacencySummary(output_counts, orbits.totals, orbits.standard_errors)
        run.add_records(
            summarize_orbits(orbits, sampling),
            adjacency_summary,
            _iter_approximations(row_plans, output_counts, total_counts),
        )
    return run.result


def validate_adjacency_arguments(args: AdjacencyArguments) -> None:
    """Raise InputError for settings that graphlet adjacency matrices do not support."""
    if args.graphlet_size != 4:
        raise InputError(
            "`adjacency` supports graphlets of up to four nodes. For five, use `count`."
        )
    if 0 not in args.graphlets or args.top_k:
        reject_unsupported_flags(
            args, ATTRIBUTE_FLAGS, "Without all the entries of graphlet 0, `adjacency`"
        )


def _iter_approximations(
    row_plans: dict[int, RowPlan], output_counts: dict[int, int], total_counts: dict[int, int]
) -> Iterator[SummaryRecord]:
    """Yield an approximation note for each sampled or sparsified graphlet matrix."""
    for graphlet, row_plan in row_plans.items():
        if row_plan.sample_rate and row_plan.entries.any():
            yield Approximation.SAMPLED_PAIRS(
                shape=GRAPHLET_NAMES[graphlet], rate=row_plan.sample_rate
            )
        if output_counts[graphlet] < total_counts[graphlet]:
            dropped_fraction = 1 - output_counts[graphlet] / total_counts[graphlet]
            yield Approximation.SPARSIFIED_ADJACENCY(
                shape=GRAPHLET_NAMES[graphlet], top_k=row_plan.top_k, share=dropped_fraction
            )
