"""The decorators that compile this package's kernels with numba, and their disk cache."""

import hashlib
import os
import sys
import tempfile
from collections.abc import Callable
from contextlib import suppress
from functools import cache
from importlib.metadata import version
from pathlib import Path
from typing import Any, cast

import numba


def summing_kernel[F: Callable[..., Any]](function: F) -> F:
    """Compile a kernel that may reorder its sums, as BLAS does, so that they are vectorized."""
    return kernel(function, fastmath={"reassoc", "contract", "nsz"})


def kernel[F: Callable[..., Any]](function: F, **options: Any) -> F:
    """Compile `function` on first use: serial, without the GIL, and cached on disk."""
    options |= {"nogil": True, "error_model": "numpy", "no_cfunc_wrapper": True}
    config: Any = numba.config
    source_file, configured_directory = Path(function.__code__.co_filename), config.CACHE_DIR
    # numba cannot cache a module that is imported from a wheel file.
    if config.DISABLE_JIT or not source_file.exists():
        return cast(F, numba.njit(**options)(function))
    try:
        compiled = numba.njit(cache=True, **options)(function)
    except RuntimeError:  # neither the package nor a home directory is writable
        config.CACHE_DIR = _create_temporary_cache().name
        compiled = numba.njit(cache=True, **options)(function)
        config.CACHE_DIR = configured_directory
    # numba stamps a cache entry with the kernel's own file only, and pip leaves the cache behind.
    compiled._cache._cache_file._source_stamp = _hash_sources(function.__module__)
    if not configured_directory:
        _link_shipped_cache(source_file.parent / "__pycache__", Path(compiled.stats.cache_path))
    return cast(F, compiled)


@cache
def _hash_sources(module_name: str) -> str:
    """Hash what a module's kernels compile in: its source, imported numbers and imported kernels.

    The release is included, so an upgrade never loads the previous release's machine code.
    """
    module = sys.modules[module_name]
    digest = hashlib.sha256(_get_release().encode() + Path(str(module.__file__)).read_bytes())
    for value in list(vars(module).values()):
        if isinstance(value, int | float):
            digest.update(repr(value).encode())
        elif type(value).__module__.startswith("numba.") and hasattr(value, "__wrapped__"):
            callee_module = value.__wrapped__.__module__
            if callee_module != module_name:
                digest.update(_hash_sources(callee_module).encode())
    return digest.hexdigest()


@cache
def _get_release() -> str:
    return version("graphsep-spark")


@cache
def _create_temporary_cache() -> tempfile.TemporaryDirectory:
    """Create this process's cache directory. On an executor, Spark deletes it with its own."""
    spark_directory = os.environ.get("SPARK_LOCAL_DIRS", "").split(",")[0]
    return tempfile.TemporaryDirectory(prefix="graphsep-kernels-", dir=spark_directory or None)


@cache
def _link_shipped_cache(shipped_directory: Path, cache_directory: Path) -> None:
    """Link the precompiled kernels of a read-only install, as numba reads only writable caches."""
    if cache_directory != shipped_directory:
        for file in shipped_directory.glob("*.nb[ci]"):
            with suppress(OSError):
                (cache_directory / file.name).symlink_to(file.absolute())
