"""The stages of `graphsep topology`."""

from dataclasses import replace

from graphsep_spark.analyses.topology.flow import write_flow_decomposition
from graphsep_spark.analyses.topology.hodge import write_hodge_tables
from graphsep_spark.analyses.topology.homology import require_gudhi
from graphsep_spark.analyses.topology.persistence import write_betti_numbers, write_persistence
from graphsep_spark.analyses.topology.settings import TopologySettings
from graphsep_spark.analyses.topology.skeleton import build_skeleton
from graphsep_spark.graph.ignored_attributes import reject_unsupported_flags
from graphsep_spark.graph.loading import read_network
from graphsep_spark.pipeline.topology import TopologyArguments
from graphsep_spark.results.result import Result
from graphsep_spark.results.run_context import open_run
from graphsep_spark.settings.reading import FileSettings
from graphsep_spark.summary_records import DroppedRows


def topology(args: TopologyArguments) -> Result:
    """Write Betti numbers, and optional flow, Hodge and persistence tables."""
    require_gudhi()
    with open_run(args) as run:
        resources, output = run.resources, run.output
        file_settings = args.select_settings(FileSettings)
        settings = args.select_settings(TopologySettings)
        if args.filtration == "none":
            reject_unsupported_flags(
                file_settings, ["weighted"], "Without a filtration, `topology`"
            )
        elif args.filtration == "auto" and args.weighted is not None:
            settings = replace(settings, filtration="ascending" if args.weighted else "none")
        file_settings = replace(
            file_settings, weighted=False
        )  # persistence reads signed weights itself
        network = read_network(resources, args.graph, file_settings, ["directed"])
        run.set_network(network)
        skeleton = build_skeleton(
            network.graph, args.largest_component, resources.limits.driver_bytes
        )
        run.add_records(
            DroppedRows({"nodes_outside_largest_component": skeleton.excluded_node_count})
        )
        # These fail fast, so they come before the reduction, which may take hours.
        if args.flow is not None:
            run.add_records(
                write_flow_decomposition(resources, output, skeleton, args.flow, file_settings)
            )
        if args.hodge:
            run.add_records(write_hodge_tables(resources, output, skeleton, args.max_betti))
        run.add_records(write_betti_numbers(resources, output, skeleton, settings))
        if settings.filtration != "none" and (network.is_weighted or settings.filtration != "auto"):
            run.add_records(
                write_persistence(resources, output, skeleton, args.graph, file_settings, settings)
            )
    return run.result
