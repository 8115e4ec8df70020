"""Resolution of paths and URLs to fsspec file systems."""

import glob
import os
import re
from functools import cache
from typing import Any

from fsspec import AbstractFileSystem
from fsspec.core import url_to_fs
from fsspec.implementations.local import LocalFileSystem

from graphsep_spark.errors import InputError, SetupError
from graphsep_spark.redaction import redact_credentials, validate_url

# The package extra that installs each cloud's file system.
EXTRA_BY_SCHEME = {"s3": "s3", "s3a": "s3", "gs": "gcs", "gcs": "gcs"}
EXTRA_BY_SCHEME |= dict.fromkeys(("az", "abfs", "abfss"), "azure")
# By default s3fs requests a file's size before each read, and fetches 50 MB to read a header.
FILESYSTEM_OPTIONS: dict[str, dict[str, Any]] = {
    "s3": {"max_concurrency": 1, "default_block_size": 8 << 20}
}


def is_databricks() -> bool:
    return "DATABRICKS_RUNTIME_VERSION" in os.environ


def get_scheme(url: str) -> str:
    """Return the URL's scheme, or an empty string for a local path."""
    scheme = url.partition("://")[0] if "://" in url else ""
    return "" if scheme in ("file", "local") else scheme


def is_local(url: str) -> bool:
    return not get_scheme(url)


def is_object_store(url: str) -> bool:
    """Return whether `url` is on a store with atomic writes but no renames or directories."""
    return get_scheme(url) in (*EXTRA_BY_SCHEME, "memory")


def is_literal_path(path: str) -> bool:
    """Return whether fsspec treats `path` literally, not as a glob, chain or parent path."""
    return not (glob.has_magic(path) or "::" in path or ".." in path.split("/"))


def to_absolute_url(url: str | os.PathLike[str]) -> str:
    """Return a form of `url` that is independent of the working directory."""
    url = os.fspath(url)
    return resolve_url(url)[1] if is_local(url) else url.rstrip("/")


def resolve_url(url: str | os.PathLike[str]) -> tuple[AbstractFileSystem, str]:
    """Return the file system of `url` and the path within it."""
    url = os.fspath(url)
    if is_local(url):
        local_fs = LocalFileSystem()  # fsspec would parse `::` in a name as a chained URL
        return local_fs, local_fs._strip_protocol(_resolve_mount_path(url))
    validate_url(url)
    scheme = get_scheme(url)
    extra = EXTRA_BY_SCHEME.get(scheme, "")
    try:
        fs, path = url_to_fs(url, **FILESYSTEM_OPTIONS.get(extra, {}))
    except ImportError as error:
        remedy = f"Install graphsep-spark with its extra, as in `pip install '.[{extra}]'`."
        raise SetupError(f"{scheme}:// requires a package. {remedy if extra else error}") from None
    except ValueError as error:
        raise InputError(redact_credentials(f"Cannot open the URL {url}: {error}")) from None
    if extra:
        _require_bucket(fs, scheme, path.partition("/")[0])
    fs.invalidate_cache()  # other processes write there too
    return fs, path


def _resolve_mount_path(path: str) -> str:
    """Map `dbfs:/` to its mount point, and reject other URLs with a single slash."""
    scheme, remainder = (
        match.groups() if (match := re.match(r"(\w\w+):(/.*)", path)) else ("file", "")
    )
    if scheme in ("file", "local"):
        return path
    if scheme != "dbfs":
        raise InputError(
            redact_credentials(f"A URL needs two slashes, as in {scheme}:/{remainder}")
        )
    if not is_databricks():
        raise InputError(
            f"{path} exists only on Databricks. Use a local path, s3://, gs:// or az://."
        )
    return remainder if remainder.startswith("/Volumes/") else f"/dbfs{remainder}"


@cache
def _require_bucket(fs: AbstractFileSystem, scheme: str, bucket: str) -> None:
    """Raise a clear error if `bucket` does not exist or is unreachable."""
    try:
        fs.info(bucket)
    except FileNotFoundError:
        raise InputError(f"The bucket {scheme}://{bucket} does not exist.") from None
    except Exception as error:  # each cloud library has its own exception types
        if not _is_forbidden(error):  # a user who may not list the bucket may still own a prefix
            message = f"Cannot connect to {scheme}://{bucket}: {error}"
            raise SetupError(redact_credentials(message)) from None


def _is_forbidden(error: BaseException) -> bool:
    """Return whether `error` is an HTTP 403 from s3fs, gcsfs or adlfs."""
    return (
        isinstance(error, PermissionError)
        or str(error).startswith("Forbidden:")
        or getattr(error, "status_code", None) == 403
    )
