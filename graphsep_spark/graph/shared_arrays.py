"""Read stored arrays once per task, however many of its batches use them."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from graphsep_spark.storage.store import Store


@dataclass(frozen=True)
class SharedArray:
    """A stored array that is pickled by name, and read at most once per task."""

    store: Store
    name: str

    @classmethod
    def from_values(cls, store: Store, name: str, values: np.ndarray) -> "SharedArray":
        """Store `values` under `name`, and return their handle."""
        store.put(name, values)
        return cls(store, name)

    def __reduce__(self) -> tuple:
        return SharedArray, (self.store, self.name)

    @cached_property
    def values(self) -> np.ndarray:
        return self.store.get(self.name)
