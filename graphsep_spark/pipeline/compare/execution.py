"""The stages of `graphsep compare`."""

import os
from typing import Any

import pyarrow as pa

from graphsep_spark.analyses.comparison import correlations
from graphsep_spark.analyses.comparison.metrics import compare_summaries
from graphsep_spark.analyses.comparison.nodes import (
    MovementSummary,
    NodeChangesSummary,
    compute_degree_changes,
    compute_movement,
)
from graphsep_spark.errors import InputError
from graphsep_spark.graph.ignored_attributes import ATTRIBUTE_FLAGS, reject_unsupported_flags
from graphsep_spark.graphlets.catalog import get_orbit_count
from graphsep_spark.io.files import is_path
from graphsep_spark.pipeline.compare import CompareArguments
from graphsep_spark.pipeline.count import CountArguments
from graphsep_spark.pipeline.count.execution import count
from graphsep_spark.pipeline.support.previous_run import get_counting_settings, read_stored_vectors
from graphsep_spark.redaction import redact_credentials
from graphsep_spark.results.result import Result, open_result
from graphsep_spark.results.run_context import RunContext, open_run
from graphsep_spark.runtime.limits import MemoryBudget
from graphsep_spark.runtime.spark_catalog import find_source_session
from graphsep_spark.runtime.thread_limits import use_single_thread
from graphsep_spark.settings.reading import ReadingSettings
from graphsep_spark.storage.files import list_file_sizes, path_exists
from graphsep_spark.storage.manifest import SUMMARY_FILE, PublishedDirectory
from graphsep_spark.storage.store import DirectoryStore
from graphsep_spark.storage.urls import to_absolute_url
from graphsep_spark.summary_records import Approximation, DroppedRows, SummaryEntries

RUN_TITLES = ("Old", "New")


def compare(args: CompareArguments) -> Result:
    """Compare the first and last of the runs or networks, and return the result."""
    reject_unsupported_flags(args, ATTRIBUTE_FLAGS)
    sources = [args.old, args.new, *args.more]
    # Open run directories first, so that a wrong path fails before any counting.
    stored_runs = [
        None if _is_network(source) else _open_compared_run(source, args) for source in sources
    ]
    count_settings: Any = args.settings | {"table_prefix": None}
    results = [
        count(CountArguments(source, **count_settings), unsupported_flags=ATTRIBUTE_FLAGS)
        if stored_run is None
        else stored_run
        for source, stored_run in zip(sources, stored_runs, strict=True)
    ]
    run_names = _build_run_names(sources)
    old_result, new_result = results[0], results[-1]
    with open_run(args) as run:
        run.set_network(None)
        shared_tables = {*old_result.tables} & {*new_result.tables}
        run.add_records(
            compare_summaries([(result.summary, result.table("homophily")) for result in results])
        )
        run.add_records(SummaryEntries("comparison", {"runs": run_names}))
        _write_correlations(run, run_names, results)
        if "orbits" in shared_tables:
            degrees = compute_degree_changes(_read_degrees(old_result), _read_degrees(new_result))
            run.output.write_table("degrees", degrees)
            run.add_records(NodeChangesSummary.from_degree_changes(degrees))
        if "embedding" in shared_tables:
            spaces = [
                read_stored_vectors(run.resources, result, "embedding", ReadingSettings(), title)[0]
                for title, result in zip(RUN_TITLES, (old_result, new_result), strict=True)
            ]
            with run.resources.time_step("movement"):
                movement_table = compute_movement(spaces[0], spaces[1], run.resources.workers)
            run.output.write_table("movement", movement_table)
            run.add_records(
                MovementSummary.from_distances(
                    movement_table,
                    same_views=_get_view_keys(old_result) == _get_view_keys(new_result),
                )
            )
        titles = run_names if args.more else [f"{prefix} run" for prefix in RUN_TITLES]
        ignored_inputs: list[str] = []
        for title, stored_run, result in zip(titles, stored_runs, results, strict=True):
            approximations = result.summary["approximated"]
            run.add_records(
                Approximation.INHERITED(sentence=f"{title}: {line}") for line in approximations
            )
            if stored_run is None:
                run.add_records(DroppedRows(result.summary["dropped"], title))
                ignored_inputs += (
                    f"{title}: {line}" for line in result.summary["input"].get("unused", ())
                )
        if ignored_inputs:
            run.add_records(SummaryEntries("input", {"unused": ignored_inputs}))
    return run.result


def _is_network(source: Any) -> bool:
    """Return whether `source` is a network. An empty or unfinished directory is not."""
    if not is_path(source):
        return not isinstance(source, Result)
    if find_source_session(source) is not None:  # a Spark table's name
        return True
    run_directory = PublishedDirectory(to_absolute_url(source))
    if not path_exists(run_directory.url):
        raise InputError(
            f"There is no run folder or network at {redact_credentials(run_directory.url)}."
        )
    is_run_directory = path_exists(f"{run_directory.url}/{SUMMARY_FILE}") or path_exists(
        run_directory.private_url
    )
    return not is_run_directory and bool(list_file_sizes(run_directory.url))


def _open_compared_run(source: Any, args: CompareArguments) -> Result:
    """Open a run to compare. Raise InputError if it is also the output directory."""
    result = open_result(source)
    if args.out is not None and DirectoryStore(to_absolute_url(args.out)) == result.store:
        description = "runs" if args.more else "two runs"
        raise InputError(f"--out is one of the {description}, whose report it would replace.")
    return result


def _build_run_names(sources: list[Any]) -> list[str]:
    """Return each source's path, numbered if it is repeated or the source has no path."""
    paths = [
        redact_credentials(os.fspath(source)) if is_path(source) else "run" for source in sources
    ]
    return [
        f"{path} {number}" if path == "run" or paths.count(path) > 1 else path
        for number, path in enumerate(paths, 1)
    ]


def _write_correlations(run: RunContext, run_names: list[str], results: list[Result]) -> None:
    """Write the orbit correlation matrices and their pairwise distances (GCD)."""
    if not any("orbits" in result.tables for result in results):
        return
    node_count = max(result.summary.get("graph", {}).get("nodes", 0) for result in results)
    graphlet_size = max(get_counting_settings(result)["graphlet_size"] for result in results)
    required_bytes = correlations.BYTES_PER_COUNT * get_orbit_count(graphlet_size) * node_count
    operation = "Ranking the orbits"
    MemoryBudget(run.resources.limits.driver_bytes).require_bytes(
        required_bytes, operation, "count fewer orbits"
    )
    with run.resources.time_step("correlations"), use_single_thread():
        orbit_tables = (result.table("orbits") for result in results)
        matrices = [
            {} if table is None else correlations.compute_correlation_matrices(table)
            for table in orbit_tables
        ]
    entries: dict[str, Any] = {"gcd": correlations.compute_distances(matrices[0], matrices[-1])}
    if any(matrices):
        distances = correlations.build_distances_table(run_names, matrices)
        entries["distances"] = distances.to_pylist()
        run.output.write_table("distances", distances)
        table = correlations.build_correlations_table(run_names, matrices)
        run.output.write_table("correlations", table)
    run.add_records(SummaryEntries("comparison", entries))


def _read_degrees(result: Result) -> pa.Table:
    return pa.concat_tables(part.select(["node", "o0"]) for part in result.iter_parts("orbits"))


def _get_view_keys(result: Result) -> set[tuple[str, str]]:
    """Return the (representation, view) pairs that a run's embedding concatenates."""
    parts = result.summary.get("embedding", {}).get("parts", ())
    return {(part["representation"], part["view"]) for part in parts}
