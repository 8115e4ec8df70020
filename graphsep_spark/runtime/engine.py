"""The executor interface: one `map` over blocks, on threads, Spark or Dask.

The back ends are `workers.Workers`, `spark.SparkEngine` and `dask_cluster.DaskWorkers`.
"""

from abc import ABC, abstractmethod
from collections.abc import Callable, Iterable, Iterator, Sequence
from typing import Any

import numpy as np

from graphsep_spark.storage.store import MemoryStore, Store

RoutedRecords = Iterator[tuple[int, np.ndarray]]  # (partition index, record array) pairs
TASKS_PER_SLOT = 4  # balances load; more would reread the per-node arrays more often
SHUFFLE_SPILL_BYTES = 64 << 20


class Engine(ABC):
    """Runs tasks that write their arrays to a store and return small values."""

    name: str  # "local", "spark" or "dask"

    @property
    def is_remote(self) -> bool:
        """Whether tasks run in other processes."""
        return self.name != "local"

    @property
    @abstractmethod
    def slot_count(self) -> int:
        """Number of tasks that can run concurrently."""

    @abstractmethod
    def map[T](
        self, task: Callable[..., T], items: Iterable[Any], *shared: Any, label: str | None = None
    ) -> list[T]:
        """Return `[task(item, *shared) for item in items]`, computed in parallel.

        With a `label`, progress is reported under it.
        """

    @abstractmethod
    def shuffle[T](
        self,
        mapper: Callable[[Any], RoutedRecords],
        items: Sequence[Any],
        record_dtype: np.dtype,
        reducer: Callable[[int, Iterable[np.ndarray]], T],
        partitions: range,
        label: str | None = None,
    ) -> list[T]:
        """Apply `mapper` to each item, then `reducer` to each partition's records.

        Neither the order of the records nor their grouping into arrays is preserved.
        """

    def broadcast_value[T](self, value: T) -> T:
        """Return a handle to pass to `map` instead of `value`, so that it is sent only once."""
        return value

    def can_access(self, store: Store) -> bool:
        """Return whether tasks can read and write `store`."""
        return not (self.is_remote and isinstance(store, MemoryStore))
