"""The stages of `graphsep count`."""

from graphsep_spark.errors import InputError
from graphsep_spark.graph.graph import Graph
from graphsep_spark.graph.ignored_attributes import AttributeFlag
from graphsep_spark.graph.loading import read_network
from graphsep_spark.graphlets.attribute_columns import add_attribute_columns
from graphsep_spark.graphlets.directed import TriadCensus
from graphsep_spark.graphlets.orbits import Orbits
from graphsep_spark.graphlets.sampling import Sampling
from graphsep_spark.graphlets.stages import (
    get_orbits,
    plan_sampling,
    summarize_orbits,
    write_orbits,
)
from graphsep_spark.pipeline.count import CountArguments
from graphsep_spark.results.result import Result
from graphsep_spark.results.run_context import RunContext, open_run
from graphsep_spark.settings.counting import SamplingSettings
from graphsep_spark.settings.reading import FileSettings


def count(args: CountArguments, unsupported_flags: tuple[AttributeFlag, ...] = ()) -> Result:
    """Write the table `orbits`, with optional z-scores and exports, and return the result."""
    if args.random_graphs == 1:
        raise InputError("--random-graphs must be 2 or more, to have a standard deviation.")
    with open_run(args) as run:
        resources, z_score_columns = run.resources, {}
        network = read_network(
            resources, args.graph, args.select_settings(FileSettings), unsupported_flags
        )
        run.set_network(network)
        orbits, sampling, triads = add_orbits(run, network.graph, args, args.seed)
        if args.random_graphs:
            from graphsep_spark.graphlets.random_graphs import get_z_scores

            z_score_summary = get_z_scores(
                resources, orbits, sampling, args.random_graphs, args.seed
            )
            run.add_records(z_score_summary)
            z_score_columns = z_score_summary.columns
        if args.export:
            from graphsep_spark.graphlets.exports import export_orbits

            connected_triads = triads[0].connected if triads else {}
            export_orbits(run.output, orbits, connected_triads, args.export, z_score_columns)
    return run.result


def add_orbits(
    run: RunContext, graph: Graph, settings: SamplingSettings, seed: int
) -> tuple[Orbits, Sampling | None, list[TriadCensus]]:
    """Write the table `orbits` and its summary. Return the counts, sampling and any census."""
    resources = run.resources
    sampling = plan_sampling(resources, graph, settings, seed)
    orbits = get_orbits(resources, graph, sampling, settings.graphlet_size)
    orbits, triads = add_attribute_columns(resources, orbits)
    run.add_records(
        triads, summarize_orbits(orbits, sampling), write_orbits(resources, run.output, orbits)
    )
    return orbits, sampling, triads
