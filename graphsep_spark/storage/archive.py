"""Zip archives that persist locally computed stages on an object store, one file per stage."""

import logging
import os
import tempfile
import zipfile
from dataclasses import dataclass
from functools import cached_property

from graphsep_spark.storage.files import list_file_sizes, list_names, remove_paths, write_atomically
from graphsep_spark.storage.urls import resolve_url

log = logging.getLogger(__name__)
ARCHIVE_SUFFIX = ".zip"


@dataclass(frozen=True)
class StageArchive:
    """The stage archives under `url`."""

    url: str

    @cached_property
    def _archive_names(self) -> set[str]:
        return set(list_names(self.url))

    def upload_stage(self, stage_directory: str) -> None:
        """Upload `stage_directory` as one zip file."""
        with (
            write_atomically(
                f"{self.url}/{os.path.basename(stage_directory)}{ARCHIVE_SUFFIX}"
            ) as file,
            zipfile.ZipFile(file, "w", strict_timestamps=False) as zip_file,
        ):
            for name in list_file_sizes(stage_directory):
                zip_file.write(stage_directory + name, name)

    def restore_stage(self, stage_directory: str) -> None:
        """Extract the archive of `stage_directory`, if there is one, inside that directory."""
        if (
            archive_name := os.path.basename(stage_directory) + ARCHIVE_SUFFIX
        ) not in self._archive_names:
            return
        fs, path = resolve_url(f"{self.url}/{archive_name}")
        with tempfile.TemporaryDirectory(prefix="graphsep-") as download_directory:
            fs.get_file(path, f"{download_directory}/{archive_name}")
            try:
                with zipfile.ZipFile(f"{download_directory}/{archive_name}") as zip_file:
                    zip_file.extractall(stage_directory)
            except Exception:  # a corrupt zip file raises many different exception types
                log.warning("Recomputing stage %s: its archive is corrupt.", archive_name)
                remove_paths(stage_directory)
