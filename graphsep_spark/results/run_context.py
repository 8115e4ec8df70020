"""The context of one command: its resources, summary records and output tables."""

import errno
import time
from collections.abc import Iterable, Iterator
from contextlib import ExitStack, contextmanager
from typing import Any

from graphsep_spark.errors import CorruptionError, InputError, StorageError
from graphsep_spark.graph.loading import Network
from graphsep_spark.redaction import redact_credentials, redact_error
from graphsep_spark.results import summary as summaries
from graphsep_spark.results.catalog_tables import CatalogTables
from graphsep_spark.results.names import load_node_names
from graphsep_spark.results.overwrite_policy import PendingChange
from graphsep_spark.results.publishing import Publisher
from graphsep_spark.results.result import Result, is_run_result, open_result
from graphsep_spark.results.run_directory import RunDirectory, lock_run_directory
from graphsep_spark.runtime.resources import Resources
from graphsep_spark.runtime.spark_catalog import find_source_session
from graphsep_spark.runtime.thread_limits import limit_native_threads
from graphsep_spark.storage.manifest import UNKNOWN_COMMAND
from graphsep_spark.storage.node_names import NodeNames
from graphsep_spark.storage.output import Output
from graphsep_spark.storage.stages import get_package_version
from graphsep_spark.storage.store import DirectoryStore
from graphsep_spark.storage.urls import to_absolute_url
from graphsep_spark.summary_records import Approximation, SummaryRecord


class RunContext:
    """Collects a command's summary records and tables, and publishes them on success."""

    result: Result  # set when the run ends

    def __init__(self, args: Any, run_directory: RunDirectory | None, resources: Resources) -> None:
        self.resources = resources
        self.output = Output(
            lambda: (
                DirectoryStore(run_directory.staging_url)
                if run_directory
                else resources.workspace.get_child("outgoing")
            ),
            run_directory.staging_url if run_directory else None,
        )
        self._args, self._directory = args, run_directory
        self._publisher = Publisher(run_directory, args, resources) if run_directory else None
        self._graph_key: str | None = None
        self._summary_records: list[SummaryRecord] = []
        self._start_time = time.perf_counter()
        self._catalog_tables = None
        if args.table_prefix:
            if run_directory is None:
                raise InputError("--table-prefix requires --out, whose tables it copies.")
            resources.session = find_source_session(getattr(args, "graph", None))
            engine: Any = resources.engine
            self._catalog_tables = CatalogTables.from_prefix(engine.spark, args.table_prefix)

    def add_records(self, *summary_records: SummaryRecord | Iterable[SummaryRecord]) -> None:
        """Add records, or iterables of records, to the summary."""
        for records in summary_records:
            self._summary_records += records if isinstance(records, Iterable) else [records]

    def set_network(self, network: Network | None) -> None:
        """Declare the network that the results describe, or None for other inputs."""
        self._set_graph_key(network.key if network else None)
        self.add_records(network.summary_records if network else ())
        if network:
            self.output.names = self._read_stored_names()
            self.write_names(network.graph.ids)

    def _read_stored_names(self) -> NodeNames:
        """Return the names in the run that this one continues, or in `--out` for the same graph."""
        for source in (getattr(self._args, name, None) for name in ("run", "align_to")):
            if source is not None and is_run_result(source):
                return NodeNames(open_result(source).table("names"))
        if self._directory and self._publisher and self._publisher.has_names(self._graph_key):
            return NodeNames(open_result(self._directory.url).table("names"))
        return NodeNames()

    def write_names(self, ids: Any) -> None:
        """Determine the names of `ids`, and store them as the table `names` if there are any."""
        self.output.names = load_node_names(self._args, ids, self.output.names)
        if self.output.names.table is not None:
            self.output.write_table("names", self.output.names.table)

    def add_dependency(self, previous_result: Result, table_name: str) -> None:
        """Declare that the results use a previous run's table, and inherit its approximations."""
        producer_record = summaries.find_producer_record(previous_result.summary, table_name)
        if producer_record is previous_result.summary["commands"].get(UNKNOWN_COMMAND):
            raise CorruptionError(
                f"The run folder's summary has no record of the table `{table_name}`. Rerun the"
                " command that wrote it."
            )
        is_same_directory = self._directory is not None and previous_result.store == DirectoryStore(
            self._directory.url
        )
        self._set_graph_key(producer_record["graph"] if is_same_directory else None)
        self.output.names = NodeNames(previous_result.table("names"))
        self.add_records(
            Approximation.INHERITED(sentence=message) for message in producer_record["approximated"]
        )

    def _set_graph_key(self, graph_key: str | None) -> None:
        self._graph_key = graph_key
        if self._publisher:
            self._publisher.check_planned_changes(graph_key)

    def _publish_results(self) -> None:
        """Build the summary, publish the output if there is a directory, and set `result`."""
        resources, settings = self.resources, summaries.get_recorded_settings(self._args)
        sections, dropped, approximated = summaries.summarize_records(self._summary_records)
        command_record = {
            "settings": summaries.get_nondefault_settings(self._args),
            "version": get_package_version(),
            "graph": self._graph_key,
            "files": sorted(self.output.files),
            "dropped": dropped,
            "approximated": approximated,
        }
        run_metadata = {
            "engine": "spark" if resources.uses_spark else "local",
            "settings": redact_credentials(settings),
            "versions": summaries.get_library_versions(),
            "timings": resources.timings
            | {"total": round(time.perf_counter() - self._start_time, 3)},
            "reused": resources.stages.reused_names,
        }
        if self._publisher:
            self.result = self._publisher.publish_results(
                self.output, sections, command_record, run_metadata
            )
            if self._catalog_tables:
                self._catalog_tables.sync_tables(self.result)
        else:
            change = PendingChange(self._args, self._graph_key, replaces_embedding=False)
            summary = (
                summaries.merge_summaries({"commands": {}}, change, sections, command_record)
                | run_metadata
            )
            self.result = Result(summary, self.output.store, resources.session)


@contextmanager
def open_run(args: Any) -> Iterator[RunContext]:
    """Yield a RunContext, whose results are published only if the block succeeds."""
    out = getattr(args, "out", None)
    try:
        with ExitStack() as cleanup:
            cleanup.enter_context(limit_native_threads(args.cores))
            run_directory = (
                None
                if out is None
                else cleanup.enter_context(lock_run_directory(to_absolute_url(out)))
            )
            workspace = DirectoryStore(run_directory.private_url) if run_directory else None
            run = RunContext(args, run_directory, Resources(args, cleanup, workspace))
            yield run
            run._publish_results()
    except Exception as error:
        redact_error(error)
        if getattr(error, "errno", None) in (errno.ENOSPC, errno.EDQUOT, errno.EFBIG):
            raise StorageError(
                "The disk is full. Previous results and completed stages are intact: free some"
                " space and rerun the command."
            ) from error
        raise
