"""The layout and manifest of a run directory, and read-only access to its published state."""

import re
from dataclasses import dataclass, field
from typing import Annotated, Any

from pydantic import StringConstraints

from graphsep_spark.errors import InputError
from graphsep_spark.redaction import redact_credentials
from graphsep_spark.storage.checksums import (
    Checksums,
    read_checked_json,
    validate_or_none,
)
from graphsep_spark.storage.files import list_names, path_exists, read_json
from graphsep_spark.storage.store import DirectoryStore
from graphsep_spark.storage.urls import is_object_store, resolve_url

FORMAT_VERSION = 1
PRIVATE_DIRECTORY = ".graphsep"
SUMMARY_FILE = "summary.json"
REPORT_FILE = "report.html"
MANIFEST_FILE = "manifest.json"
UNKNOWN_COMMAND = "unknown"  # owns the files of a directory whose summary is lost
FILE_NAME_PATTERN = r"^[A-Za-z0-9][A-Za-z0-9_.-]{0,99}$"  # excludes paths, globs and URLs
FileName = Annotated[str, StringConstraints(pattern=FILE_NAME_PATTERN)]


@dataclass(frozen=True)
class _CommandRecord:
    """Schema of one entry under `commands` in the summary."""

    settings: dict[str, Any]
    graph: str | None
    files: list[FileName]
    keys: list[str]
    dropped: dict[str, int]
    approximated: list[str]


@dataclass(frozen=True)
class Manifest:
    """The published state. Its copy of the summary replaces a missing or corrupt summary.json."""

    summary: dict[str, Any]
    checksums: dict[FileName, Checksums]  # by file name; empty if the directory has no manifest
    # Set during an object store's copy phase: the staging directory, and the files to delete.
    staged: FileName | None = None
    outdated: list[FileName] = field(default_factory=list)


@dataclass(frozen=True)
class PublishedDirectory:
    """A directory of published results, with a private subdirectory for staging and caches.

    Its content is untrusted, so every file name in it is validated against path traversal.
    """

    url: str
    staging_name: str = "outgoing"

    @property
    def private_url(self) -> str:
        return f"{self.url}/{PRIVATE_DIRECTORY}"

    @property
    def staging_url(self) -> str:
        return f"{self.private_url}/{self.staging_name}"

    @property
    def is_swapping(self) -> bool:
        """Whether a run is replacing the results, or was killed while replacing them."""
        if is_object_store(self.url):
            return False
        return path_exists(f"{self.private_url}/swap.json") and path_exists(
            f"{self.staging_url}/{SUMMARY_FILE}"
        )

    def read_manifest(self) -> Manifest | None:
        """Return the committed manifest, or None if the directory has no published results."""
        if self.is_swapping:
            return None
        public_summary = self._validate_summary(read_json(f"{self.url}/{SUMMARY_FILE}"))
        stored_manifest = self._read_stored_manifest()
        if stored_manifest is None or not self._validate_summary(stored_manifest.summary):
            return Manifest(public_summary, {}) if public_summary else self._salvage_manifest()
        # Different timings mean that another run's results were copied here without a manifest.
        if (
            public_summary
            and not stored_manifest.staged
            and public_summary.get("timings") != stored_manifest.summary.get("timings")
        ):
            return Manifest(public_summary, {})
        return stored_manifest

    def read_summary(self) -> dict[str, Any] | None:
        manifest = self.read_manifest()
        return manifest.summary if manifest else None

    def open_table_store(self, manifest: Manifest) -> DirectoryStore:
        """Return a store that reads exactly the parts committed in `manifest`."""
        staged_url = manifest.staged and f"{self.private_url}/{manifest.staged}"
        return DirectoryStore(self.url, manifest.checksums, staged_url)

    def _read_stored_manifest(self) -> Manifest | None:
        return read_checked_json(f"{self.private_url}/{MANIFEST_FILE}", Manifest)

    def _salvage_manifest(self) -> Manifest | None:
        """Rebuild a manifest from the file names of a run directory that lost its summary."""
        (fs, path), names = resolve_url(self.url), list_names(self.url)
        if not (SUMMARY_FILE in names and PRIVATE_DIRECTORY in names):
            report_path = f"{path}/{REPORT_FILE}"
            if not fs.isfile(report_path) or b"<title>graphsep " not in fs.head(report_path):
                return None
        table_names = {name.removesuffix(".parquet") for name in names if name.endswith(".parquet")}
        files = [
            file_name
            for file_name in names
            if file_name.rpartition(".")[0] in table_names
            and re.fullmatch(FILE_NAME_PATTERN, file_name)
        ]
        return Manifest(build_minimal_summary(files), {})

    def _validate_summary(self, summary: Any) -> Any:
        """Return `summary` if it has the expected structure, and otherwise None."""
        if not isinstance(summary, dict) or type(summary.get("format_version")) is not int:
            return None
        if summary["format_version"] > FORMAT_VERSION:
            raise InputError(
                f"{redact_credentials(self.url)} has format version {summary['format_version']},"
                f" but this release reads up to {FORMAT_VERSION}. Upgrade graphsep-spark."
            )
        records = validate_or_none(summary.get("commands"), dict[FileName, _CommandRecord])
        has_all_keys = records and all(
            {*record.keys} <= summary.keys() for record in records.values()
        )
        has_valid_types = all(
            type(summary.get(key)) is type(default)
            for key, default in build_minimal_summary([]).items()
        )
        return summary if has_all_keys and has_valid_types else None


def build_minimal_summary(file_names: list[str]) -> dict[str, Any]:
    """Return a summary for results of which only `file_names` are known."""
    commands = {UNKNOWN_COMMAND: vars(_CommandRecord({}, None, file_names, [], {}, []))}
    empty_sections: dict[str, Any] = {
        "settings": {},
        "versions": {},
        "dropped": {},
        "approximated": [],
    }
    return {"format_version": FORMAT_VERSION, "commands": commands} | empty_sections
