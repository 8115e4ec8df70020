"""The thread back end, and the handles through which results stay on their workers."""

import tempfile
import threading
from collections import deque
from collections.abc import Callable, Iterable, Sequence
from concurrent.futures import ThreadPoolExecutor, wait
from contextlib import suppress
from functools import cache
from typing import Any

import numpy as np

from graphsep_spark.runtime.engine import SHUFFLE_SPILL_BYTES, Engine, RoutedRecords
from graphsep_spark.runtime.progress import track_progress
from graphsep_spark.runtime.thread_limits import use_single_thread

Handle = Any  # a worker-resident value: the value itself locally, a future on a cluster


class Workers(Engine):
    """`slot_count` threads of this process, acting as one worker. Tasks should release the GIL."""

    name = "local"
    worker_count = 1  # number of processes

    def __init__(self, slot_count: int = 1) -> None:
        self._slot_count = slot_count

    @property
    def slot_count(self) -> int:
        return self._slot_count

    def map[T](
        self, task: Callable[..., T], items: Iterable[Any], *shared: Any, label: str | None = None
    ) -> list[T]:
        """Run tasks in order. A failure cancels pending tasks; the lowest-index one is raised."""
        pending = deque(enumerate(items))
        results: list[Any] = [None] * len(pending)
        failures: dict[int, BaseException] = {}
        progress, lock = track_progress(results, label, len(results)), threading.Lock()
        next(progress, None)

        def run_pending() -> None:
            with use_single_thread(), suppress(IndexError):
                while True:
                    index, item = pending.popleft()
                    try:
                        results[index] = task(item, *shared)
                    except BaseException as error:
                        failures[index] = error
                        pending.clear()
                    with lock:
                        next(progress, None)

        # threadpoolctl lets only one thread at a time limit OpenBLAS, so the caller's does it.
        with use_single_thread():
            try:
                futures = [
                    _get_thread_pool(self.slot_count - 1).submit(run_pending)
                    for _ in range(min(self.slot_count, len(results)) - 1)
                ]
                run_pending()
                # Futures that never started are canceled, so a nested map cannot deadlock.
                wait([future for future in futures if not future.cancel()])
            finally:
                pending.clear()  # on KeyboardInterrupt too
        if failures:
            raise failures[min(failures)]
        return results

    def shuffle[T](
        self,
        mapper: Callable[[Any], RoutedRecords],
        items: Sequence[Any],
        record_dtype: np.dtype,
        reducer: Callable[[int, Iterable[np.ndarray]], T],
        partitions: range,
        label: str | None = None,
    ) -> list[T]:
        """Shuffle through a temporary file that spills to disk above `SHUFFLE_SPILL_BYTES`."""
        segments: list[list[tuple[int, int]]] = [[] for _ in partitions]
        with tempfile.SpooledTemporaryFile(SHUFFLE_SPILL_BYTES) as spill_file:
            lock = threading.Lock()

            def write_records(item: Any) -> None:
                for partition, records in mapper(item):
                    with lock:
                        segments[partition].append((spill_file.tell(), len(records)))
                        spill_file.write(records.ravel().view(np.uint8).data)

            def read_records(offset: int, record_count: int) -> np.ndarray:
                records = np.empty(record_count, record_dtype)
                with lock:
                    spill_file.seek(offset)
                    spill_file.readinto(records.ravel().view(np.uint8).data)
                return records

            self.map(write_records, items, label=label)
            return self.map(
                lambda i: reducer(i, (read_records(*segment) for segment in segments[i])),
                partitions,
            )

    def submit_tasks(
        self,
        task: Callable[..., Any],
        calls: Sequence[Sequence[Any]],
        worker_indices: Sequence[int] | None = None,
    ) -> list[Handle]:
        """Return a handle to `task(*call)` for each call. Arguments may be handles.

        Call i runs on worker `worker_indices[i]`; by default, as `assign_workers` says.
        """
        return self.map(lambda call: task(*call), calls)

    def assign_workers(self, call_count: int) -> list[int]:
        """Return a worker index per call, giving each worker a contiguous range of calls."""
        return [i * self.worker_count // call_count for i in range(call_count)]

    def wait_for_handle(self, handle: Handle) -> None:
        """Block until the task of `handle` has finished."""

    def refresh_workers(self) -> None:
        """Update the list of live workers. This invalidates existing block grids."""

    def gather_values(self, handles: Sequence[Handle]) -> list[Any]:
        """Return the values of `handles` in this process."""
        return list(handles)


@cache
def _get_thread_pool(thread_count: int) -> ThreadPoolExecutor:
    """Return a cached pool: a new thread and its heap cost more than a small task."""
    return ThreadPoolExecutor(thread_count, "graphsep")
