"""The resources of a run: executors, limits, scratch storage and the stage cache."""

import atexit
import logging
import tempfile
import time
import uuid
from collections.abc import Callable, Iterator, Sequence
from contextlib import ExitStack, contextmanager
from functools import cached_property, partial
from typing import Any, Concatenate, get_type_hints

import numpy as np

from graphsep_spark.errors import InputError, SetupError
from graphsep_spark.runtime.connection import open_workers
from graphsep_spark.runtime.dask_on_spark import open_hosted_client
from graphsep_spark.runtime.engine import Engine
from graphsep_spark.runtime.limits import Limits, release_freed_memory
from graphsep_spark.runtime.spark_session import open_spark
from graphsep_spark.runtime.workers import Workers
from graphsep_spark.settings.runtime import RuntimeSettings
from graphsep_spark.storage.archive import StageArchive
from graphsep_spark.storage.stages import Stage, StageCache
from graphsep_spark.storage.store import DirectoryStore, MemoryStore, Store
from graphsep_spark.storage.urls import is_local, is_object_store, to_absolute_url

log = logging.getLogger(__name__)
LOCAL_WORK_THRESHOLD = 1e9  # operations; about one second on one core
SLOW_STEP_SECONDS = 0.2  # faster steps are logged at DEBUG and skip the memory release


class Resources:
    """Executors, limits and storage of one command. Executors start on first use."""

    def __init__(
        self, settings: RuntimeSettings, cleanup: ExitStack, run_store: DirectoryStore | None = None
    ) -> None:
        if settings.engine == "local" and settings.needs_spark:
            raise InputError("--dask spark and --table-prefix require Spark, but engine is local.")
        self.limits = Limits.from_settings(settings)
        self.thread_count = settings.thread_count
        self.session: Any = None  # the SparkSession of the input, if it has one
        self.timings: dict[str, float] = {}
        self._stored_bytes = 0.0
        self.stages = StageCache(self.map_on_engine)
        self._settings, self._cleanup, self._run_store = settings, cleanup, run_store
        self._workspace: Store | None = None

    @property
    def may_use_spark(self) -> bool:
        return self._settings.engine != "local"

    @property
    def uses_spark(self) -> bool:
        return self._settings.needs_spark or self.session is not None

    @cached_property
    def engine(self) -> Engine:
        """The engine that counts graphlets and builds matrices."""
        if not self.uses_spark:
            return Workers(self.thread_count)
        with self.time_step("start Spark"):
            engine = self._cleanup.enter_context(open_spark(self._settings, self.session))
            self._check_shared_storage("Spark's executors", engine)
        return engine

    def select_engine(self, estimated_work: float) -> Engine:
        """Return a local engine for small `estimated_work` under --engine auto, else `engine`."""
        is_small = estimated_work < LOCAL_WORK_THRESHOLD and self._settings.engine == "auto"
        return Workers(self.thread_count) if is_small else self.engine

    @cached_property
    def workers(self) -> Workers:
        """The workers that factorize and evaluate."""
        if (dask := self._settings.dask) == "spark":
            engine: Any = self.engine
            with self.time_step("start Dask"):
                dask = self._cleanup.enter_context(open_hosted_client(engine, self.limits))
        workers = self._cleanup.enter_context(open_workers(dask, self.thread_count))
        if workers.is_remote:
            self._check_shared_storage("Dask's workers", workers)
        return workers

    def map_on_engine[F](self, task: Callable[[Any], F], items: Sequence[Any]) -> list[F]:
        """Call `engine.map`. Passing this method as a callback does not start the engine."""
        return self.engine.map(task, items)

    @property
    def workspace(self) -> Store:
        """The run directory's private store; without one, memory or a temporary directory."""
        if self._workspace is None:
            self._workspace = self._create_workspace(self._run_store)
        return self._workspace

    def _create_workspace(self, run_store: DirectoryStore | None) -> Store:
        """Create the store for stages and scratch data, reachable from every task."""
        is_distributed = self.uses_spark or self._settings.dask is not None
        if run_store is None:
            store = self._create_temporary_store() if is_distributed else MemoryStore()
            self._cleanup.callback(store.get_child("stages").clear)
            return store
        if is_distributed or not is_object_store(run_store.url):
            return run_store
        # Only this machine reads the blocks: keep them local, and upload one archive per stage.
        scratch_url = self._settings.scratch
        local_directory = tempfile.TemporaryDirectory(
            prefix="graphsep-",
            dir=to_absolute_url(scratch_url) if scratch_url and is_local(scratch_url) else None,
        )
        self.stages.archive = StageArchive(run_store.get_child("stages").url)
        return DirectoryStore(to_absolute_url(self._cleanup.enter_context(local_directory)))

    def reserve_storage(self, byte_count: float) -> None:
        """Account for `byte_count` stored bytes; spill to disk above a quarter of the memory."""
        self._stored_bytes += byte_count
        if self._stored_bytes > self.limits.free_bytes / 4 and isinstance(
            self.workspace, MemoryStore
        ):
            self._workspace = self._create_temporary_store()
            self._cleanup.callback(self._workspace.get_child("stages").clear)

    @cached_property
    def scratch(self) -> Store:
        """Store that every task can reach, cleared when the command ends."""
        store = self.workspace.get_child("scratch")
        store.clear()
        self._cleanup.callback(store.clear)
        return store

    def run_stage[**Inputs, F](
        self,
        name: str,
        compute: Callable[Concatenate["Resources", Store, Inputs], F],
        *inputs: Inputs.args,
        **keyword_inputs: Inputs.kwargs,
    ) -> Stage[F]:
        """Return the cached stage for these inputs and limits, or compute it.

        `compute(self, store, *inputs)` must be a module-level function, so that it depends only on
        its cache key. It writes arrays to `store` and returns a JSON-serializable dataclass.
        """
        return self.stages.get_or_compute(
            self.workspace.get_child("stages"),
            name,
            [inputs, keyword_inputs, self.limits],
            lambda store: compute(self, store, *inputs, **keyword_inputs),
            get_type_hints(compute)["return"],
        )

    @contextmanager
    def time_step(self, step_name: str) -> Iterator[None]:
        """Add the block's duration, excluding nested steps, to `timings[step_name]`."""
        start_time = time.perf_counter() - sum(self.timings.values())
        yield
        seconds = max(0.0, time.perf_counter() - sum(self.timings.values()) - start_time)
        if seconds >= SLOW_STEP_SECONDS:
            release_freed_memory()
        self.timings[step_name] = round(self.timings.get(step_name, 0) + seconds, 3)
        log.log(
            logging.INFO if seconds >= SLOW_STEP_SECONDS else logging.DEBUG,
            "%s: %.1f s",
            step_name,
            seconds,
        )

    def _create_temporary_store(self) -> Store:
        scratch_url = to_absolute_url(self._settings.scratch or tempfile.gettempdir())
        store = DirectoryStore(f"{scratch_url}/graphsep-{uuid.uuid4().hex}")
        atexit.register(store.clear)  # not earlier: returned Spark DataFrames read from it
        return store

    def _check_shared_storage(self, executor_name: str, executor: Engine) -> None:
        """Raise SetupError unless tasks of `executor` can read and write the scratch store."""
        probe_store = self.scratch.get_child(f"probe-{uuid.uuid4().hex}")
        probe_store.put("sent", np.zeros(1))
        if not all(executor.map(partial(_probe_storage, probe_store), range(executor.slot_count))):
            raise SetupError(
                f"{executor_name} cannot read or write this run's files. Set --out (without one,"
                " --scratch) to storage that the whole cluster shares."
            )


def _probe_storage(probe_store: Store, task_index: int) -> bool:
    """Return whether this task can read from and write to `probe_store`."""
    try:
        probe_store.put(str(task_index), probe_store.get("sent"))
    except OSError:
        return False
    return True
