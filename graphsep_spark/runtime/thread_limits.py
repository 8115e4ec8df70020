"""Limits on BLAS and OpenMP threads. One thread per task keeps rounding reproducible."""

import sys
import threading
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from typing import Any

from threadpoolctl import ThreadpoolController


class _BlasLimiter:
    """Reference-counted, process-wide BLAS thread limit; the last release restores it."""

    def __init__(self) -> None:
        self.lock = threading.Lock()
        self.reference_count = 0
        self.restore_stack = ExitStack()
        self.scanned_module_count = 0
        self.controller: ThreadpoolController

    def acquire_limit(self) -> ThreadpoolController:
        """Limit BLAS to one thread, and return the controller of the loaded libraries."""
        with self.lock:
            # A scan takes milliseconds, and only an import can load a new library.
            is_stale = self.scanned_module_count != len(sys.modules)
            if is_stale:
                self.scanned_module_count = len(sys.modules)
                self.controller = ThreadpoolController()
            if is_stale or not self.reference_count:
                _limit_libraries(self.controller.select(user_api="blas"), 1, self.restore_stack)
            self.reference_count += 1
            return self.controller

    def release_limit(self) -> None:
        with self.lock:
            self.reference_count -= 1
            if not self.reference_count:
                self.restore_stack.close()


_blas_limiter = _BlasLimiter()


def _limit_libraries(
    controller: ThreadpoolController, max_threads: int, restore_stack: ExitStack
) -> None:
    """Cap each library at `max_threads` until any thread closes `restore_stack`."""

    def set_thread_count(library: Any, thread_count: int) -> None:
        # threadpoolctl reserves OpenBLAS for the calling thread until that thread exits a limit.
        with controller.select(user_api=[]).limit():
            library.set_num_threads(thread_count)

    for library in controller.lib_controllers:
        if library.num_threads > max_threads:
            restore_stack.callback(set_thread_count, library, library.num_threads)
            set_thread_count(library, max_threads)


@contextmanager
def limit_native_threads(max_threads: int | None) -> Iterator[None]:
    """Cap the driver's BLAS, OpenMP and Arrow thread pools at `max_threads` (None: no cap)."""
    if max_threads is None:
        yield
        return
    import pyarrow as pa
    import scipy.linalg  # noqa: F401  SciPy bundles a BLAS, which must be loaded to be limited

    with ExitStack() as restore_stack:
        restore_stack.callback(pa.set_cpu_count, pa.cpu_count())
        pa.set_cpu_count(min(max_threads, pa.cpu_count()))
        _limit_libraries(ThreadpoolController(), max_threads, restore_stack)
        yield


@contextmanager
def use_single_thread() -> Iterator[None]:
    """Limit native thread pools to one thread. Reentrant and thread-safe."""
    controller = _blas_limiter.acquire_limit()
    try:
        # The OpenMP limit is thread-local.
        with controller.select(user_api="openmp").limit(limits=1):
            yield
    finally:
        _blas_limiter.release_limit()
