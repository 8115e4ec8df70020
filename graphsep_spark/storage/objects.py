"""Bulk operations on object stores, with the guarantees that their fsspec clients omit."""

import asyncio
from itertools import batched
from typing import Any

from fsspec import AbstractFileSystem
from fsspec.asyn import sync

from graphsep_spark.storage.urls import is_literal_path

S3_DELETE_BATCH_SIZE = 1000  # the limit of DeleteObjects
COPY_POLL_SECONDS = 0.5


def find_files(fs: AbstractFileSystem, path: str) -> dict[str, dict[str, Any]]:
    """Return the info of the files at or below `path`, excluding directory markers."""
    entries = fs.find(path, detail=True)
    if isinstance(entries, list):  # adlfs ignores `detail` if `path` is a file
        entries = dict.fromkeys(entries)
    return {name: info or fs.info(name) for name, info in entries.items() if not name.endswith("/")}


def remove_objects(fs: Any, paths: list[str]) -> None:
    """Delete objects of one bucket by literal name, and raise if any delete is refused."""
    if "s3" in fs.protocol:  # `rm` discards the per-key errors of DeleteObjects
        for batch in batched(paths, S3_DELETE_BATCH_SIZE):
            bucket = fs.split_path(batch[0])[0]
            keys = [{"Key": path.partition("/")[2]} for path in batch]
            response = fs.call_s3(
                "delete_objects", Bucket=bucket, Delete={"Objects": keys, "Quiet": True}
            )
            for error in response.get("Errors", ()):
                raise OSError(f"Cannot delete s3://{bucket}/{error['Key']}: {error['Code']}")
        return
    for path in paths:
        if not is_literal_path(path):  # `rm` would expand it as a glob
            fs.rm_file(path)
    if literal_paths := list(filter(is_literal_path, paths)):
        fs.rm(literal_paths)


def copy_objects(fs: Any, sources: list[str], targets: list[str]) -> None:
    """Copy objects within a store, and return once the sources may be deleted."""
    fs.copy(sources, targets)
    if "abfs" in fs.protocol:  # adlfs only starts the copies
        for target in targets:
            sync(fs.loop, _wait_for_azure_copy, fs, target)


async def _wait_for_azure_copy(fs: Any, path: str) -> None:
    blob = fs.service_client.get_blob_client(*fs.split_path(path)[:2])
    while (copy := (await blob.get_blob_properties()).copy).status == "pending":
        await asyncio.sleep(COPY_POLL_SECONDS)
    if copy.status != "success":
        raise OSError(f"The copy to az://{path} ended as {copy.status}: {copy.status_description}")
