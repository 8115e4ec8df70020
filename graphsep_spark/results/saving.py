"""Copying of a Result to another store or run directory."""

from typing import Any

from graphsep_spark.errors import InputError
from graphsep_spark.redaction import redact_credentials
from graphsep_spark.results.result import Result, open_result
from graphsep_spark.results.run_directory import lock_run_directory
from graphsep_spark.results.summary import drop_missing_files
from graphsep_spark.storage.checksums import compute_checksums
from graphsep_spark.storage.files import list_names, write_atomically
from graphsep_spark.storage.manifest import REPORT_FILE, Manifest
from graphsep_spark.storage.store import DirectoryStore, Store, copy_part
from graphsep_spark.storage.urls import to_absolute_url


def save_result(result: Result, out: Any, overwrite: bool) -> None:
    """Write the tables of `result` to the run directory `out`."""
    with lock_run_directory(to_absolute_url(out)) as run_directory:
        existing_files = open_result(out).files if run_directory.read_summary() else None
        if existing_files is not None and not overwrite:
            raise InputError(f"{redact_credentials(run_directory.url)} holds a run. Use overwrite.")
        staged_result = copy_result(result, DirectoryStore(run_directory.staging_url))
        for name in sorted(
            {*staged_result.files} & {*list_names(run_directory.url)} - {*(existing_files or ())}
        ):
            raise InputError(
                f"{redact_credentials(run_directory.url)} contains {name}, which graphsep did not"
                " write. Move it."
            )
        with write_atomically(f"{run_directory.staging_url}/{REPORT_FILE}") as file:
            file.write(staged_result.report().encode())
        file_checksums = {
            name: compute_checksums(f"{run_directory.staging_url}/{name}")
            for name in (*staged_result.files, REPORT_FILE)
        }
        run_directory.publish_results(
            Manifest(staged_result.summary, file_checksums), {*(existing_files or ())}
        )


def copy_result(result: Result, store: Store) -> Result:
    """Copy the tables of `result`, but not its exported files, to `store`."""
    for name in result.tables:
        for part in result.store.list_parts(name):
            copy_part(result.store, store, name, part)
    file_names = [f"{name}.parquet" for name in result.tables]
    return Result(drop_missing_files(result.summary, file_names), store)
