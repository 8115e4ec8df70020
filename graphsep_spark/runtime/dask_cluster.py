"""Task execution on a `distributed` scheduler."""

import uuid
import warnings
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import ExitStack, contextmanager
from functools import partial
from typing import Any, NoReturn

import numpy as np
from dask.sizeof import sizeof
from dask.utils import funcname
from distributed import Client, Future, as_completed, wait
from scipy import sparse

from graphsep_spark.errors import InputError, SetupError
from graphsep_spark.runtime.progress import track_progress
from graphsep_spark.runtime.thread_limits import use_single_thread
from graphsep_spark.runtime.workers import Handle, Workers

CONNECT_TIMEOUT_SECONDS = 10
WORKER_TIMEOUT_SECONDS = 60  # a new cluster's workers join after its scheduler starts
# Dask lets an idle worker steal any task that has `allow_other_workers`, so one slow task, such as
# the first import or compilation, would move a worker's tiles to another for the whole run. Only
# tasks with a key prefix from `distributed.stealing.fast_tasks` are exempt.
UNSTEALABLE_KEY_PREFIX = "split-shuffle"
PROBE_KEY_PREFIX = "graphsep-probe"


@sizeof.register(sparse.csr_array)
def _get_sparse_nbytes(block: sparse.csr_array) -> int:
    """Return the block's size, by which workers spill. Dask 2024.8 reports only a few bytes."""
    return block.data.nbytes + block.indices.nbytes + block.indptr.nbytes


class DaskWorkers(Workers):
    """Dask workers. Handles are task results, so Dask spills them and recomputes lost ones."""

    name = "dask"

    def __init__(self, client: Client) -> None:
        self.client = client
        self.refresh_workers()

    def broadcast_value[T](self, value: T) -> T:
        # Data sent with `scatter` cannot be recomputed if its worker dies.
        return self._submit_task(partial(_return_value, value), ())

    def map[T](
        self, task: Callable[..., T], items: Iterable[Any], *shared: Any, label: str | None = None
    ) -> list[T]:
        futures = [self._submit_task(task, (item, *shared)) for item in items]
        try:
            if label is not None:
                completed_futures = as_completed(futures, loop=self.client.loop)
                for future in track_progress(completed_futures, label, len(futures)):
                    if future.status == "error":
                        future.result()
            return self.gather_values(futures)
        except BaseException:
            self.client.cancel(futures)
            raise

    def shuffle(self, *args: Any, **kwargs: Any) -> NoReturn:
        raise TypeError("shuffle runs on Resources.engine (threads or Spark), not on Dask workers")

    def submit_tasks(
        self,
        task: Callable[..., Any],
        calls: Sequence[Sequence[Any]],
        worker_indices: Sequence[int] | None = None,
    ) -> list[Handle]:
        # Without explicit placement, Dask would move every tile of a matrix to the worker that
        # holds their common factor. The calls of a lost worker may run on any other.
        return [
            self._submit_task(
                task, call, workers=[self._addresses[worker_index]], allow_other_workers=True
            )
            for call, worker_index in zip(
                calls, worker_indices or self.assign_workers(len(calls)), strict=True
            )
        ]

    def wait_for_handle(self, handle: Handle) -> None:
        if not handle.done():
            next(as_completed([handle], loop=self.client.loop))

    def refresh_workers(self) -> None:
        if threads_by_worker := self.client.nthreads():
            self._addresses = sorted(threads_by_worker)
            self.worker_count = len(threads_by_worker)
            self._slot_count = sum(threads_by_worker.values())

    def gather_values(self, handles: Sequence[Handle]) -> list[Any]:
        return self.client.gather(list(handles))

    def _submit_task(
        self, task: Callable[..., Any], arguments: Sequence[Any], **placement: Any
    ) -> Any:
        """Submit `task(*arguments)` under a unique key, and return its future."""
        # Dask would search literal arguments for keys and tasks, and rebuild their containers.
        literal_arguments = {
            i: value for i, value in enumerate(arguments) if not isinstance(value, Future)
        }
        futures = [value for value in arguments if isinstance(value, Future)]
        name = funcname(task)
        key = f"{UNSTEALABLE_KEY_PREFIX if placement else name}-{uuid.uuid4().hex}-{name}"
        with warnings.catch_warnings():
            warnings.filterwarnings("ignore", "Sending large graph")
            return self.client.submit(
                partial(_call_task, task, literal_arguments), *futures, key=key, **placement
            )


def _return_value[T](value: T) -> T:
    return value


def _call_task[T](
    task: Callable[..., T], literal_arguments: dict[int, Any], *future_values: Any
) -> T:
    """Call `task` with `future_values` merged by position into `literal_arguments`."""
    remaining_values = iter(future_values)
    arguments = [
        literal_arguments[i] if i in literal_arguments else next(remaining_values)
        for i in range(len(literal_arguments) + len(future_values))
    ]
    # Deserialized arrays may be unaligned, which changes NumPy's summation order. An array passed
    # twice must stay one object: `a.T @ a` rounds differently from `a.T @ a.copy()`.
    aligned_by_id = {
        id(array): np.require(array, requirements="A")
        for array in arguments
        if type(array) is np.ndarray
    }
    with use_single_thread():
        return task(*(aligned_by_id.get(id(argument), argument) for argument in arguments))


@contextmanager
def connect_cluster(dask: str | Client) -> Iterator[DaskWorkers]:
    """Yield workers for a Client, which stays open, or for an address, closed on exit."""
    with ExitStack() as stack:
        if isinstance(dask, Client):
            client = dask
        elif isinstance(dask, str):
            client = stack.enter_context(_open_client(dask))
        else:
            raise InputError(f"dask must be a scheduler address or a Client, got {dask!r}.")
        if client.status != "running":
            raise SetupError(f"The Dask client is {client.status}. Pass a running client.")
        # An adaptive cluster starts a worker only for a task, and keeps it while it has a result.
        probe_future = client.submit(_return_value, None, key=f"{PROBE_KEY_PREFIX}-{uuid.uuid4()}")
        stack.callback(probe_future.release)
        try:
            with client.as_current():
                wait([probe_future], timeout=WORKER_TIMEOUT_SECONDS)
        except TimeoutError as error:
            address = client.scheduler.address
            raise SetupError(
                f"The Dask scheduler at {address} has no workers after {WORKER_TIMEOUT_SECONDS} s."
                f" Start one with `dask worker {address}`."
            ) from error
        yield DaskWorkers(client)


@contextmanager
def _open_client(address: str) -> Iterator[Client]:
    try:
        client = Client(address, set_as_default=False, timeout=CONNECT_TIMEOUT_SECONDS)
    except (OSError, ValueError) as error:
        raise SetupError(
            f"Cannot connect to the Dask scheduler at {address} ({error}). Start one with"
            " `dask scheduler`, or omit --dask to compute in this process."
        ) from error
    try:
        yield client  # `with client` would make it the current client
    finally:
        client.close()
