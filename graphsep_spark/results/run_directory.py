"""The commit protocol of a run directory: results are staged privately, then published.

On a file system, publishing renames the staged files. An object store has no rename: there, one
write of the manifest commits the staged parts, which are then copied to their documented paths.

The directory is untrusted input, so every name and link in it is checked against path traversal.
"""

import logging
import os
import re
import uuid
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field, replace

from graphsep_spark.errors import InputError
from graphsep_spark.results.lock import lock_directory
from graphsep_spark.storage.checksums import (
    validate_or_none,
    write_checked_json,
)
from graphsep_spark.storage.files import (
    list_file_sizes,
    list_names,
    path_exists,
    read_json,
    remove_paths,
    rename_path,
    write_json,
)
from graphsep_spark.storage.manifest import (
    FILE_NAME_PATTERN,
    MANIFEST_FILE,
    PRIVATE_DIRECTORY,
    SUMMARY_FILE,
    FileName,
    Manifest,
    PublishedDirectory,
)
from graphsep_spark.storage.objects import copy_objects
from graphsep_spark.storage.urls import is_literal_path, is_local, is_object_store, resolve_url

log = logging.getLogger(__name__)


@dataclass(frozen=True)
class RunDirectory(PublishedDirectory):
    """A locked run directory, to which results can be published."""

    verify_lock: Callable[[], None] = field(default=lambda: None, compare=False)

    def publish_results(self, manifest: Manifest, outdated_files: set[str]) -> None:
        """Publish the files in `staging_url`, and remove `outdated_files`."""
        self.verify_lock()
        if is_object_store(self.url):
            staged_manifest = replace(
                manifest, staged=self.staging_name, outdated=sorted(outdated_files)
            )
            write_checked_json(f"{self.private_url}/{MANIFEST_FILE}", vars(staged_manifest))
            self._copy_staged_parts(staged_manifest)
            return
        write_json(f"{self.staging_url}/{SUMMARY_FILE}", manifest.summary)
        outdated_files = outdated_files | set(list_names(self.staging_url))
        write_checked_json(f"{self.staging_url}/{MANIFEST_FILE}", vars(manifest))
        write_json(f"{self.private_url}/swap.json", sorted(outdated_files))
        self._finish_swap()

    def _copy_staged_parts(self, manifest: Manifest) -> None:
        """Copy committed parts to their public paths. Idempotent; the summary is written last."""
        staged_url = f"{self.private_url}/{manifest.staged}"
        committed = {
            f"/{name}{part}"
            for name, part_checksums in manifest.checksums.items()
            for part in part_checksums
        }
        parts = sorted(committed & list_file_sizes(staged_url).keys())
        replaced = {*manifest.outdated, *(part.split("/")[1] for part in parts)}
        if existing_names := {*list_names(self.url)} & {SUMMARY_FILE, *replaced}:
            remove_paths(f"{self.url}/{SUMMARY_FILE}")
            remove_paths(*(f"{self.url}/{name}" for name in existing_names - {SUMMARY_FILE}))
        (fs, target), source = resolve_url(self.url), resolve_url(staged_url)[1]
        if parts:
            copy_objects(fs, [source + part for part in parts], [target + part for part in parts])
        write_json(f"{self.url}/{SUMMARY_FILE}", manifest.summary)
        final_manifest = Manifest(manifest.summary, manifest.checksums)
        write_checked_json(f"{self.private_url}/{MANIFEST_FILE}", vars(final_manifest))
        remove_paths(staged_url)

    def _recover_interrupted_run(self) -> None:
        """Complete a killed run's committed results, and remove its uncommitted ones."""
        if not is_object_store(self.url):
            return self._finish_swap()
        if (stored_manifest := self._read_stored_manifest()) and stored_manifest.staged:
            self._copy_staged_parts(stored_manifest)
        staging_names = (
            name for name in list_names(self.private_url) if name.startswith("outgoing")
        )
        return remove_paths(*(f"{self.private_url}/{name}" for name in staging_names))

    def _discard_staged_files(self) -> None:
        """Remove this run's staged files, unless they are committed."""
        if (
            not self.is_swapping
            and getattr(self._read_stored_manifest(), "staged", None) != self.staging_name
        ):
            remove_paths(self.staging_url)

    def _finish_swap(self) -> None:
        """Rename staged files to their public paths. Idempotent; the summary is moved last."""
        journal_url = f"{self.private_url}/swap.json"
        if self.is_swapping:
            staged_names = [
                name
                for name in list_names(self.staging_url)
                if re.fullmatch(FILE_NAME_PATTERN, name)
            ]
            outdated = validate_or_none(read_json(journal_url), list[FileName])
            for name in (
                SUMMARY_FILE,
                *({*staged_names} - {MANIFEST_FILE} if outdated is None else outdated),
            ):
                remove_paths(f"{self.url}/{name}")
            write_json(journal_url, [])
            fs, path = resolve_url(self.url)
            for name in sorted(staged_names, key=lambda name: name == SUMMARY_FILE):
                target = f"{PRIVATE_DIRECTORY}/{name}" if name == MANIFEST_FILE else name
                rename_path(fs, f"{path}/{PRIVATE_DIRECTORY}/outgoing/{name}", f"{path}/{target}")
        remove_paths(journal_url)
        remove_paths(self.staging_url)


@contextmanager
def lock_run_directory(url: str) -> Iterator[RunDirectory]:
    """Lock and yield a directory that is new, empty or already a run directory."""
    run_directory = RunDirectory(url)
    fs, path = resolve_url(url)
    if fs.isfile(path):
        raise InputError(f"--out must be a directory, but {url} is a file.")
    if not is_local(url) and not is_literal_path(path):
        raise InputError(f"--out must not contain the glob pattern characters * ? [: {url}")
    names = list_names(url)
    visible_names = [name for name in names if not name.startswith(".")]
    if visible_names and PRIVATE_DIRECTORY not in names and run_directory.read_summary() is None:
        raise InputError(
            f"{url} contains other files, such as {visible_names[0]}. --out must be a run folder"
            " or a new or empty directory."
        )
    is_new = not names if is_object_store(url) else not path_exists(url)
    if is_local(url):
        _remove_if_unexpected(run_directory.private_url, is_directory=True)
        _remove_if_unexpected(f"{run_directory.private_url}/lock", is_directory=False)
    if is_object_store(url):  # a unique name, to which no task of a killed run can write
        run_directory = replace(run_directory, staging_name=f"outgoing-{uuid.uuid4().hex}")
    else:
        fs.makedirs(f"{path}/{PRIVATE_DIRECTORY}", exist_ok=True)
    with lock_directory(run_directory.private_url, url) as verify_lock:
        _remove_unsafe_entries(run_directory.private_url)
        run_directory._recover_interrupted_run()
        try:
            yield replace(run_directory, verify_lock=verify_lock)
        except BaseException as error:
            run_directory._discard_staged_files()
            if is_new and isinstance(error, InputError) and list_names(url) == [PRIVATE_DIRECTORY]:
                remove_paths(url)
            raise


def _remove_unsafe_entries(private_url: str) -> None:
    """Remove links and special files that could redirect writes outside `private_url`."""
    fs, path = resolve_url(private_url)
    if not is_local(private_url):
        for entry_path, info in fs.find(path, detail=True).items():
            if (
                info["type"] != "file"
                or info.get("islink")
                or not is_literal_path(entry_path[len(path) :])
            ):
                fs.rm_file(entry_path)
        return
    for name in os.listdir(path):
        _remove_if_unexpected(
            f"{path}/{name}", is_directory=not name.endswith(("lock", ".json", ".tmp"))
        )
    for parent, directories, files in os.walk(path):
        for name in (*directories, *files):
            _remove_if_unexpected(f"{parent}/{name}", is_directory=name in directories)


def _remove_if_unexpected(path: str, is_directory: bool) -> None:
    """Remove `path` if it is a link, a pipe or a device, or does not match `is_directory`."""
    if not os.path.lexists(path):
        return
    is_expected = os.path.isdir(path) if is_directory else os.path.isfile(path)
    if is_expected and path.endswith(f"{PRIVATE_DIRECTORY}/lock"):
        is_expected = not os.path.getsize(path)  # a nonempty file may be a hard link to user data
    if not is_expected or os.path.islink(path):
        log.warning("Removed the unexpected file or link %r.", path)
        remove_paths(path)
