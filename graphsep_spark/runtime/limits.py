"""Memory and work limits of a run, and the checks that reject work exceeding them."""

import ctypes
import sys
import threading
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass

import psutil

from graphsep_spark.errors import TooLargeError
from graphsep_spark.settings.runtime import RuntimeSettings

STEPS_PER_BYTE = 8  # the default --max-work is proportional to --memory
INTERPRETER_BYTES = 345_000_000  # Python with the libraries, compiled kernels and report charts


@dataclass(frozen=True)
class Limits:
    """Resource limits of a run. They are part of every stage's cache key."""

    total_bytes: int  # of all processes together
    driver_bytes: int  # of the process that runs the command
    task_bytes: int  # of one task
    max_work: float  # estimated operations for one matrix
    min_partitions: int  # minimum number of blocks in a stage

    @property
    def free_bytes(self) -> int:
        """Memory available for data after the interpreter and its libraries."""
        return self.total_bytes - min(INTERPRETER_BYTES, self.total_bytes // 3)

    @property
    def sample_bytes(self) -> int:
        """Maximum size of a classifier's training vectors; independent of the core count."""
        return min(self.total_bytes // 16, 500_000_000)

    @classmethod
    def from_settings(cls, settings: RuntimeSettings) -> "Limits":
        total_bytes = settings.memory_bytes
        max_work = settings.max_work or STEPS_PER_BYTE * total_bytes
        return cls(
            total_bytes, settings.driver_bytes, settings.task_bytes, max_work, settings.partitions
        )


@dataclass(frozen=True)
class MemoryBudget:
    """Memory limit of one process, and the amount already in use."""

    total_bytes: int
    used_bytes: float = INTERPRETER_BYTES

    @property
    def free_bytes(self) -> int:
        return int(self.total_bytes - self.used_bytes)

    def reserve_bytes(self, byte_count: float) -> "MemoryBudget":
        """Return a copy of the budget with `byte_count` more bytes in use."""
        return MemoryBudget(self.total_bytes, self.used_bytes + byte_count)

    def require_bytes(self, required_bytes: float, description: str, remedy: str) -> None:
        """Raise TooLargeError unless `required_bytes` fit in the remaining budget."""
        require_memory(self.used_bytes + required_bytes, self.total_bytes, description, remedy)

    @contextmanager
    def enforce_limit(self, description: str, remedy: str) -> Iterator[None]:
        """Cap allocations at the remaining budget, for native calls of unpredictable size.

        The cap is the process-wide RLIMIT_DATA, so it is set only on Linux, from the main thread.
        """
        with ExitStack() as stack:
            if sys.platform == "linux" and threading.current_thread() is threading.main_thread():
                process = psutil.Process()
                soft_limit, hard_limit = process.rlimit(psutil.RLIMIT_DATA)
                memory_info = process.memory_info()  # `used_bytes` is only an estimate
                max_data_bytes = memory_info.data + max(
                    self.free_bytes, self.total_bytes - memory_info.rss
                )
                if not 0 <= soft_limit < max_data_bytes:  # -1 means unlimited
                    stack.callback(process.rlimit, psutil.RLIMIT_DATA, (soft_limit, hard_limit))
                    process.rlimit(psutil.RLIMIT_DATA, (max_data_bytes, hard_limit))
            try:
                yield
            except MemoryError:
                raise TooLargeError(
                    f"{description} exceeded the {self.total_bytes / 1e6:,.1f} MB that --memory"
                    f" allows. Raise --memory, or {remedy}."
                ) from None


def subtract_interpreter_bytes(limit_bytes: int) -> int:
    """Return `limit_bytes` less the interpreter's size, or unchanged if it is smaller."""
    return limit_bytes - INTERPRETER_BYTES if limit_bytes > INTERPRETER_BYTES else limit_bytes


def require_memory(required_bytes: float, limit_bytes: int, description: str, remedy: str) -> None:
    """Raise TooLargeError if `required_bytes` exceeds `limit_bytes`.

    `description` names the operation and its size; `remedy` says how to reduce it.
    """
    if required_bytes > limit_bytes:
        raise TooLargeError(
            f"{description} would need about {required_bytes / 1e6:,.1f} MB, and --memory allows "
            f"{limit_bytes / 1e6:,.1f} MB. Raise --memory, or {remedy}."
        )


def release_freed_memory() -> None:
    """Return memory cached by glibc and Arrow to the OS, before the next stage needs it."""
    import pyarrow as pa

    pa.default_memory_pool().release_unused()
    if sys.platform == "linux" and hasattr(libc := ctypes.CDLL(None), "malloc_trim"):
        libc.malloc_trim(0)
