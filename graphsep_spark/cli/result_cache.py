"""Skip a command that has already run with the same inputs and settings."""

from graphsep_spark.pipeline.support.arguments import Arguments, get_input_sources
from graphsep_spark.results.result import Result
from graphsep_spark.results.summary import get_recorded_settings
from graphsep_spark.runtime.spark_catalog import find_source_session, get_table_key, is_table_name
from graphsep_spark.runtime.workers import Workers
from graphsep_spark.storage.checksums import matches_checksums
from graphsep_spark.storage.files import (
    compute_digest,
    digest_files,
    list_file_sizes,
    path_exists,
    read_json,
    write_json,
)
from graphsep_spark.storage.manifest import SUMMARY_FILE, PublishedDirectory
from graphsep_spark.storage.stages import get_package_version
from graphsep_spark.storage.urls import to_absolute_url


def compute_cache_key(args: Arguments) -> str | None:
    """Return a digest of the command, inputs and settings, or None if it is not cacheable."""
    if args.command == "similar":  # the key does not include the query nodes
        return None
    input_digests = []
    for source in get_input_sources(args):
        content_key = _compute_content_key(source) if source else ""
        if content_key is None:
            return None
        input_digests.append(source and (source, content_key))
    return compute_digest(
        args.command, input_digests, get_recorded_settings(args), get_package_version()
    )


def _compute_content_key(source: str) -> str | None:
    """Return a digest of a file's or Spark table's content, or None if it has none."""
    if is_table_name(source):
        return (spark := find_source_session(source)) and get_table_key(spark, source)
    if not path_exists(source) or path_exists(PublishedDirectory(source).private_url):
        return None  # a run directory is slow to hash, and may be the output directory
    return digest_files(source)


def load_cached_result(output_directory: str, cache_key: str, thread_count: int) -> Result | None:
    """Return the stored Result if it matches `cache_key` and all checksums, else None."""
    run_directory = PublishedDirectory(to_absolute_url(output_directory))
    manifest = run_directory.read_manifest()
    if not manifest or not manifest.checksums:
        return None
    stored_key = read_json(f"{run_directory.private_url}/last.json")
    stored_summary = read_json(f"{run_directory.url}/{SUMMARY_FILE}")
    if stored_key != compute_digest(cache_key, manifest.summary):
        return None
    if stored_summary != manifest.summary:
        return None
    for name, expected in manifest.checksums.items():
        url = f"{run_directory.url}/{name}"
        if (file_sizes := list_file_sizes(url)).keys() != expected.keys():
            return None
        if not matches_checksums(url, file_sizes, expected, Workers(thread_count).map):
            return None
    return Result(manifest.summary, run_directory.open_table_store(manifest))


def save_cache_key(output_directory: str, cache_key: str, result: Result) -> None:
    """Record that `result` was produced by the command with `cache_key`."""
    write_json(
        f"{PublishedDirectory(to_absolute_url(output_directory)).private_url}/last.json",
        compute_digest(cache_key, result.summary),
    )
