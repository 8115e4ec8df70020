"""The stages of `graphsep temporal`."""

from graphsep_spark.analyses.temporal.arrival import write_arrivals
from graphsep_spark.analyses.temporal.contacts import build_temporal_network
from graphsep_spark.analyses.temporal.reachability import write_reachability
from graphsep_spark.analyses.temporal.windows import write_window_counts
from graphsep_spark.graph.keyed_edges import read_keyed_edges
from graphsep_spark.pipeline.temporal import TemporalArguments
from graphsep_spark.results.result import Result
from graphsep_spark.results.run_context import open_run
from graphsep_spark.settings.reading import FileSettings


def temporal(args: TemporalArguments) -> Result:
    """Write reachability, and optional arrivals and window counts. Return the result."""
    with open_run(args) as run:
        resources = run.resources
        output = run.output
        file_settings = args.select_settings(FileSettings)
        contacts = read_keyed_edges(resources, args.contacts, "time", file_settings)
        run.set_network(contacts.network)
        timeline, time_span = build_temporal_network(contacts, file_settings, args.simultaneous)
        run.add_records(time_span)
        # The optional outputs come first, so that an invalid option fails before the long scan.
        if args.sources:
            write_arrivals(resources, output, timeline, args.sources)
        if args.time_window is not None:
            run.add_records(write_window_counts(resources, output, timeline, args.time_window))
        run.add_records(write_reachability(resources, output, timeline, args.seed))
    return run.result
