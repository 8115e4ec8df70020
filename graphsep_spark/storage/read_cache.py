"""A disk cache for the arrays of completed stages on remote storage.

Most tasks of a stage read the same graph blocks and per-node arrays. With the cache, an executor
downloads each once, and its processes share one memory-mapped copy.
"""

import os
import shutil
import tempfile
import threading
import uuid
from contextlib import suppress
from functools import cache
from pathlib import Path

import numpy as np

from graphsep_spark.storage.arrays import map_array
from graphsep_spark.storage.files import compute_digest
from graphsep_spark.storage.urls import resolve_url

MAX_FREE_SPACE_FRACTION = 0.25  # the cache's size relative to the free space of its disk
_DIRECTORY_LOCK = threading.Lock()


def read_cached_array(url: str, cache_token: str) -> np.ndarray:
    """Map the .npy file at `url`, downloading it once per `cache_token`."""
    cached_path = _get_cached_path(url, cache_token)
    with suppress(FileNotFoundError):
        return map_array(str(cached_path))
    _evict_oldest_files(cached_path.parent)
    fs, path = resolve_url(url)
    download_path = cached_path.with_name(f"{uuid.uuid4().hex}.tmp")
    try:
        fs.get_file(path, str(download_path))
        os.replace(download_path, cached_path)
    finally:
        download_path.unlink(missing_ok=True)
    try:
        return map_array(str(cached_path))
    except FileNotFoundError:  # evicted by another process
        return read_cached_array(url, cache_token)


def invalidate_cached_array(url: str, cache_token: str) -> None:
    _get_cached_path(url, cache_token).unlink(missing_ok=True)


def _get_cached_path(url: str, cache_token: str) -> Path:
    if "PYTHON_WORKER_FACTORY_SECRET" in os.environ and "SPARK_LOCAL_DIRS" in os.environ:
        # A Spark worker process. The directory belongs to its executor, and is removed with it.
        directory = Path(os.environ["SPARK_LOCAL_DIRS"].split(",")[0], "graphsep-arrays")
        directory.mkdir(exist_ok=True)
    else:
        with _DIRECTORY_LOCK:  # `cache` would let two threads each create one
            directory = Path(_create_process_directory().name)
    return directory / f"{compute_digest(url, cache_token)}.npy"


@cache
def _create_process_directory() -> tempfile.TemporaryDirectory:
    return tempfile.TemporaryDirectory(prefix="graphsep-arrays-", ignore_cleanup_errors=True)


def _evict_oldest_files(directory: Path) -> None:
    """Delete the oldest files above the size limit. Existing memory maps stay valid."""
    remaining_bytes = MAX_FREE_SPACE_FRACTION * shutil.disk_usage(directory).free
    with suppress(OSError):  # another process is evicting too
        stats = {path: path.stat() for path in directory.glob("*.npy")}
        for path in sorted(stats, key=lambda path: -stats[path].st_mtime_ns):
            if (remaining_bytes := remaining_bytes - stats[path].st_size) < 0:
                path.unlink()
