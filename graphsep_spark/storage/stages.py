"""The stage cache: completed stages, keyed by their inputs, for later runs to reuse."""

import dataclasses
import logging
from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass, field
from functools import cache
from importlib.metadata import version
from typing import Any

from graphsep_spark.errors import CorruptionError
from graphsep_spark.storage.archive import ARCHIVE_SUFFIX, StageArchive
from graphsep_spark.storage.checksums import (
    COMPLETION_MARKER,
    Checksums,
    ParallelMap,
    compute_checksums,
    get_type_adapter,
    matches_checksums,
    read_checked_json,
    write_checked_json,
)
from graphsep_spark.storage.files import compute_digest, list_file_sizes, list_names, remove_paths
from graphsep_spark.storage.store import DirectoryStore, MemoryStore, Store, add_read_cache

log = logging.getLogger(__name__)


@cache
def get_package_version() -> str:
    """Return the package version. It is in every cache key, so upgrades invalidate stages."""
    return version("graphsep-spark")


@dataclass(frozen=True)
class Stage[F]:
    """A completed stage: its cache key, its arrays and the value that computing it returned."""

    key: str
    store: Store
    metadata: F


@dataclass(frozen=True)
class _CompletionMarker[F]:
    """Content of the file that marks a stage as complete."""

    metadata: F
    checksums: Checksums


@dataclass
class StageCache:
    """Computes stages, or loads them if their checksums match."""

    parallel_map: ParallelMap = map
    archive: StageArchive | None = None  # persists the stages if their directory is temporary
    reused_names: list[str] = field(default_factory=list)
    _stage_by_key: dict[str, Stage] = field(default_factory=dict)
    _marker_by_url: dict[str, _CompletionMarker] = field(default_factory=dict)

    def get_or_compute[F](
        self,
        cache_store: Store,
        name: str,
        inputs: Any,
        compute: Callable[[Store], F],
        metadata_type: Any,
    ) -> Stage[F]:
        """Return the stage for `inputs`. `compute` fills a store and returns `metadata_type`.

        A stage is valid once its marker is written, and while its files match their checksums. Of
        an incomplete stage, only the files under `checkpoints/` survive to the next attempt.
        """
        key = f"{name}-{compute_digest(_build_key_value(inputs), get_package_version())}"
        if key not in self._stage_by_key:
            store = cache_store.get_child(key)
            if isinstance(store, DirectoryStore):
                metadata = self._load_or_compute(name, store, compute, metadata_type)
            else:
                metadata = compute(store)
            self._stage_by_key[key] = Stage(key, add_read_cache(store), metadata)
        return self._stage_by_key[key]

    def _load_or_compute[F](
        self, name: str, store: DirectoryStore, compute: Callable[[Store], F], metadata_type: Any
    ) -> F:
        """Return a valid stored stage's metadata, or compute the stage and mark it complete."""
        if self.archive:
            self.archive.restore_stage(store.url)
        url, file_sizes = store.url, list_file_sizes(store.url)
        if COMPLETION_MARKER in file_sizes:
            marker = read_checked_json(url + COMPLETION_MARKER, _CompletionMarker[metadata_type])
            if marker and matches_checksums(url, file_sizes, marker.checksums, self.parallel_map):
                # A killed run may have left files that the marker does not list.
                orphan_files = file_sizes.keys() - {COMPLETION_MARKER, *marker.checksums}
                remove_paths(*(url + orphan_file for orphan_file in orphan_files))
                self.reused_names.append(name)
                self._marker_by_url[url] = _CompletionMarker(
                    _serialize_metadata(marker.metadata, metadata_type), marker.checksums
                )
                return marker.metadata
            log.warning("Recomputing stage '%s': its files do not match their checksums.", name)
        metadata = self._resume_from_checkpoint(store, compute) if file_sizes else compute(store)
        file_checksums = compute_checksums(url, self.parallel_map)
        final_checksums = {
            path: checksum
            for path, checksum in sorted(file_checksums.items())
            if not path.startswith("/checkpoints/")
        }
        if final_checksums != file_checksums:
            remove_paths(f"{url}/checkpoints")
        self._write_marker(
            url, _CompletionMarker(_serialize_metadata(metadata, metadata_type), final_checksums)
        )
        return metadata

    def _resume_from_checkpoint[F](self, store: DirectoryStore, compute: Callable[[Store], F]) -> F:
        """Compute a stage from its checkpoints if they are intact, and else from scratch."""
        stale_names = {*list_names(store.url)} - {"checkpoints"}
        remove_paths(*(f"{store.url}/{name}" for name in stale_names))
        checkpoint_url = f"{store.url}/checkpoints"
        if checkpoint_checksums := compute_checksums(checkpoint_url, self.parallel_map):
            # A checkpoint has no file list, so only its reader can detect a missing file.
            with suppress(FileNotFoundError, CorruptionError):
                if matches_checksums(
                    checkpoint_url,
                    list_file_sizes(checkpoint_url),
                    checkpoint_checksums,
                    self.parallel_map,
                ):
                    return compute(store)
            log.warning("Restarting a stage from scratch: its checkpoint is corrupt.")
        store.clear()
        return compute(store)

    def _write_marker(self, url: str, marker: _CompletionMarker) -> None:
        self._marker_by_url[url] = marker
        write_checked_json(url + COMPLETION_MARKER, vars(marker))
        if self.archive:
            self.archive.upload_stage(url)

    def update_markers(self) -> None:
        """Add the files that later steps wrote into completed stages to their markers."""
        for url, marker in list(self._marker_by_url.items()):
            file_checksums = compute_checksums(url, self.parallel_map, marker.checksums)
            if file_checksums != marker.checksums:
                self._write_marker(url, _CompletionMarker(marker.metadata, file_checksums))

    def prune_stages(self, cache_store: DirectoryStore, remove_all_unused: bool) -> None:
        """Remove the stages that this run replaced or, with `remove_all_unused`, all unused."""
        used_names = {key.rpartition("-")[0] for key in self._stage_by_key}
        unused_keys = (
            key
            for key in list_names(cache_store.url)
            if key.removesuffix(ARCHIVE_SUFFIX) not in self._stage_by_key
        )
        stale_keys = (
            key for key in unused_keys if remove_all_unused or key.rpartition("-")[0] in used_names
        )
        remove_paths(*(f"{cache_store.url}/{key}" for key in stale_keys))


def _serialize_metadata(metadata: Any, metadata_type: Any) -> Any:
    return get_type_adapter(metadata_type).dump_python(metadata, mode="json")


def _build_key_value(value: Any) -> Any:
    """Return an input's contribution to a cache key: its `key` attribute or its fields."""
    if key := getattr(value, "key", None):
        return key
    if isinstance(value, DirectoryStore | MemoryStore):  # a stage's store is named by its key
        location = value.url if isinstance(value, DirectoryStore) else value.prefix
        return location.rpartition("stages/")[2].strip("/")
    if dataclasses.is_dataclass(value):
        value = {spec.name: getattr(value, spec.name) for spec in dataclasses.fields(value)}
    if isinstance(value, dict):
        return {name: _build_key_value(item) for name, item in value.items()}
    return [_build_key_value(item) for item in value] if isinstance(value, list | tuple) else value
