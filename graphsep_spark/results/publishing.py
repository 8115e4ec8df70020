"""Merging of a command's results with those in its run directory, and their publication."""

import logging
from typing import Any

import pyarrow as pa

from graphsep_spark.errors import CorruptionError
from graphsep_spark.redaction import redact_credentials
from graphsep_spark.report.page import render_report
from graphsep_spark.results import summary as summaries
from graphsep_spark.results.overwrite_policy import EMBEDDING_FILE, PendingChange
from graphsep_spark.results.result import Result, open_result
from graphsep_spark.results.run_directory import RunDirectory
from graphsep_spark.results.summary import Summary
from graphsep_spark.runtime.resources import Resources
from graphsep_spark.storage.checksums import Checksums, compute_checksum, compute_checksums
from graphsep_spark.storage.files import list_names
from graphsep_spark.storage.manifest import REPORT_FILE, Manifest
from graphsep_spark.storage.output import Output
from graphsep_spark.storage.store import DirectoryStore

log = logging.getLogger(__name__)


class Publisher:
    """Publishes one command's results to a locked run directory."""

    def __init__(self, run_directory: RunDirectory, args: Any, resources: Resources) -> None:
        self._directory, self._args, self._resources = run_directory, args, resources
        manifest = run_directory.read_manifest()
        self._checksums = manifest.checksums if manifest else {}
        summary = open_result(run_directory.url).summary if manifest else {"commands": {}}
        self._previous_summary = summaries.drop_missing_files(
            summary, list_names(run_directory.url)
        )
        self._command_records = self._previous_summary["commands"]
        self._managed_files = {
            file for record in self._command_records.values() for file in record["files"]
        }
        self._managed_files |= {REPORT_FILE} if manifest else set()

    def check_planned_changes(self, graph_key: str | None) -> None:
        """Raise InputError before computing if the command would discard existing results."""
        previous_record = self._command_records.get(self._args.command, {})
        is_rerun = previous_record.get("settings") == summaries.get_nondefault_settings(self._args)
        writes_embedding = self._args.fits_embedding
        PendingChange(self._args, graph_key, writes_embedding and not is_rerun).check_planned_files(
            self._command_records
        )

    def has_names(self, graph_key: str | None) -> bool:
        """Return whether the directory stores node names for the graph `graph_key`."""
        records = self._command_records.values()
        return any(
            "names.parquet" in record["files"] and record["graph"] == graph_key
            for record in records
        )

    def publish_results(
        self, output: Output, sections: Summary, command_record: Summary, run_metadata: Summary
    ) -> Result:
        """Merge the summary, render the report, commit `output` and prune stale stages."""
        directory, graph_key = self._directory, command_record["graph"]
        self._resources.stages.update_markers()
        self.check_planned_changes(graph_key)
        staged = self._compute_staged_checksums(output.files)
        change = self._check_change(graph_key, staged)
        summary = summaries.merge_summaries(
            self._previous_summary, change, sections, command_record
        )
        summary |= run_metadata
        staged_result = Result(summary, DirectoryStore(directory.staging_url, staged))
        retained = {
            name: self._checksums.get(name) or self._compute_checksums(f"{directory.url}/{name}")
            for name in {*staged_result.files} - {*staged}
        }
        store = DirectoryStore(directory.url, retained | staged)
        result = Result(summary, store, self._resources.session)

        def read_table(name: str, max_rows: int | None = None) -> pa.Table | None:
            source = staged_result if f"{name}.parquet" in staged else result
            try:
                table = source.table(name, max_rows)
                return output.names.label_ids(table) if table else table
            except CorruptionError as error:
                log.warning("%s", redact_credentials(str(error)))
                return None

        page = render_report(summary, read_table).encode()
        output.write_file(REPORT_FILE, [page])
        checksums = retained | staged | {REPORT_FILE: {"": compute_checksum(page)}}
        directory.publish_results(Manifest(summary, checksums), self._managed_files - {*retained})
        self._prune_stages(graph_key)
        return result

    def _compute_staged_checksums(self, file_names: set[str]) -> dict[str, Checksums]:
        """Return the checksums of each staged file's parts, from one listing."""
        checksums: dict[str, Checksums] = {name: {} for name in file_names}
        for path, checksum in self._compute_checksums(self._directory.staging_url).items():
            name, slash, part = path[1:].partition("/")
            if name in checksums:
                checksums[name][slash + part] = checksum
        return checksums

    def _check_change(self, graph_key: str | None, staged: dict[str, Checksums]) -> PendingChange:
        """Return the change that publishing `staged` makes, unless it needs `--overwrite`."""
        previous_embedding = self._checksums.get(EMBEDDING_FILE)
        replaces_embedding = staged.get(EMBEDDING_FILE, previous_embedding) != previous_embedding
        change = PendingChange(self._args, graph_key, replaces_embedding)
        change.check_written_files(self._command_records, set(staged))
        user_files = {*list_names(self._directory.url)} - self._managed_files
        change.check_user_files({REPORT_FILE, *staged} & user_files)
        return change

    def _prune_stages(self, graph_key: str | None) -> None:
        """Remove the replaced stages, and all unused ones if the graph has changed."""
        graph_keys = {record["graph"] for record in self._command_records.values()}
        has_new_graph = bool(graph_key and graph_keys - {None, graph_key})
        cache_store = DirectoryStore(f"{self._directory.private_url}/stages")
        self._resources.stages.prune_stages(cache_store, remove_all_unused=has_new_graph)

    def _compute_checksums(self, url: str) -> Checksums:
        return compute_checksums(url, self._resources.map_on_engine)
