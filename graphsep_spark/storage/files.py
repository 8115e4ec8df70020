"""File operations on local disks, object stores and other fsspec file systems.

Object stores bill per request, so no function checks for existence before an operation.
"""

import hashlib
import json
import os
import shutil
import tempfile
import uuid
from collections.abc import Iterator
from contextlib import contextmanager
from typing import IO, Any

from fsspec import AbstractFileSystem
from fsspec.implementations.local import LocalFileSystem

from graphsep_spark.storage.objects import find_files, remove_objects
from graphsep_spark.storage.urls import is_local, is_object_store, resolve_url


@contextmanager
def write_atomically(url: str) -> Iterator[IO[Any]]:
    """Yield a binary file that appears at `url` atomically, even if a task runs twice."""
    fs, path = resolve_url(url)
    if is_object_store(url):
        # Writing directly to the store would commit the file even if the block raised.
        with tempfile.TemporaryDirectory(prefix="graphsep-") as temporary_directory:
            with open(f"{temporary_directory}/draft", "wb") as local_file:
                yield local_file
            fs.put_file(f"{temporary_directory}/draft", path)
        return
    parent_directory = path.rpartition("/")[0]
    fs.makedirs(parent_directory, exist_ok=True)
    # Spark and pyarrow both ignore names that start with a dot.
    temporary_path = f"{parent_directory}/.{uuid.uuid4().hex}.tmp"
    try:
        with fs.open(temporary_path, "wb") as file:
            yield file
        rename_path(fs, temporary_path, path)
    except BaseException:
        if fs.exists(temporary_path):
            fs.rm_file(temporary_path)
        raise


def create_exclusively(url: str, content: bytes) -> None:
    """Write a small file or raise FileExistsError, atomically on disks and object stores."""
    fs, path = resolve_url(url)
    if not is_object_store(url):
        fs.makedirs(path.rpartition("/")[0], exist_ok=True)
    if is_local(url):
        with open(path, "xb") as file:
            file.write(content)
    elif is_object_store(url):
        fs.pipe_file(path, content, mode="create")
    elif fs.exists(path):
        raise FileExistsError(url)
    else:
        fs.pipe_file(path, content)


def rename_path(fs: AbstractFileSystem, source: str, target: str) -> None:
    """Rename a file or directory. Older fsspec versions copy local files, non-atomically."""
    if isinstance(fs, LocalFileSystem):
        os.replace(source, target)
    else:
        fs.mv(source, target, recursive=fs.isdir(source))


def write_json(url: str, content: Any) -> None:
    with write_atomically(url) as file:
        file.write(json.dumps(content, indent=2, allow_nan=False).encode() + b"\n")


def read_json(url: str) -> Any:
    """Return the parsed file, or None if it is missing or is not valid JSON."""
    fs, path = resolve_url(url)
    try:
        return json.loads(fs.cat_file(path)) if is_object_store(url) or fs.isfile(path) else None
    except (FileNotFoundError, ValueError, RecursionError):
        return None


def path_exists(url: str) -> bool:
    fs, path = resolve_url(url)
    return fs.exists(path)


def list_names(url: str) -> list[str]:
    """Return the sorted entry names of a directory; empty if it does not exist."""
    fs, path = resolve_url(url)
    if isinstance(fs, LocalFileSystem):  # its `ls` fails on a broken symlink
        return sorted(os.listdir(path)) if os.path.isdir(path) else []
    try:
        paths = {entry.rstrip("/") for entry in fs.ls(path, detail=False)} - {path}
    except FileNotFoundError:
        return []
    return sorted(entry.rpartition("/")[2] for entry in paths)


def list_file_sizes(url: str) -> dict[str, int]:
    """Return file sizes by path relative to `url`; the key is empty if `url` is a file.

    Hidden files, such as temporary files and other programs' metadata, are excluded.
    """
    fs, path = resolve_url(url)
    if not isinstance(fs, LocalFileSystem):
        size_by_path = {file_path: info["size"] for file_path, info in find_files(fs, path).items()}
    elif os.path.isfile(path):
        size_by_path = {path: os.path.getsize(path)}
    else:  # fsspec's `find` follows symlinks
        paths = (f"{directory}/{name}" for directory, _, names in os.walk(path) for name in names)
        size_by_path = {
            file_path: os.path.getsize(file_path)
            for file_path in paths
            if os.path.isfile(file_path)
        }
    sizes = {
        file_path.removeprefix(path).replace(os.sep, "/"): size_by_path[file_path]
        for file_path in sorted(size_by_path)
    }
    return {name: size for name, size in sizes.items() if "/." not in name}


def remove_paths(*urls: str) -> None:
    """Remove files or directories of one file system if present, without following links."""
    object_paths: list[str] = []
    for url in urls:
        fs, path = resolve_url(url)
        if is_object_store(url):
            object_paths += find_files(fs, path)
        elif not isinstance(fs, LocalFileSystem):
            if fs.exists(path):
                fs.rm(path, recursive=True)
        elif os.path.isdir(path) and not os.path.islink(path):
            shutil.rmtree(path)
        elif os.path.lexists(path):
            os.remove(path)
    if object_paths:
        remove_objects(fs, object_paths)


def compute_digest(*values: Any) -> str:
    """Return a 20-character SHA-256 prefix of JSON-serializable `values`."""
    return hashlib.sha256(json.dumps(values, sort_keys=True).encode()).hexdigest()[:20]


def digest_files(url: str) -> str:
    """Return a content digest of a file, or of all files in a directory.

    On an object store the ETag stands for the content, so nothing is downloaded.
    """
    fs, path = resolve_url(url)
    hashes = []
    info_by_path = {path: fs.info(path)} if fs.isfile(path) else find_files(fs, path)
    for name, info in sorted(info_by_path.items()):
        tag = (info.get("ETag") or info.get("etag")) if is_object_store(url) else None
        if not tag:
            with fs.open(name, "rb") as file:
                hasher = hashlib.sha256()  # `file_digest` needs methods that fsspec may lack
                while chunk := file.read(1 << 20):
                    hasher.update(chunk)
                tag = hasher.hexdigest()
        hashes.append((name.removeprefix(path), tag))
    return compute_digest(hashes)
