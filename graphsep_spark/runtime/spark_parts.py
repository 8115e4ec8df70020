"""Materialization of a DataFrame as Arrow parts, to cut its lineage where caching is unavailable.

Spark's writer would rename files, need a connector for each store, and be read back through a
listing that includes the files of failed attempts. Here each task returns the names that it
wrote, and Spark returns the result of only one attempt.
"""

import uuid
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from typing import Any

import pyarrow as pa
from pyspark import TaskContext
from pyspark.sql import DataFrame

from graphsep_spark.runtime.spark import (
    RESULT_SCHEMA,
    Batches,
    collect_results,
    encode_result,
    map_in_arrow,
)
from graphsep_spark.storage.store import Store, get_arrow, put_arrow

PART_BYTES = 16 << 20


@dataclass(frozen=True)
class MaterializedFrame:
    """A DataFrame's rows, stored as Arrow parts, with one statistic per part."""

    store: Store
    part_names: list[str]  # in the order of the DataFrame's rows
    part_statistics: list[Any]

    @classmethod
    def from_frame(
        cls,
        frame: DataFrame,
        store: Store,
        transform: Callable[[Batches], Batches] = iter,
        compute_statistics: Callable[[pa.Table], Any] = len,
    ) -> "MaterializedFrame":
        """Store `transform` of each partition, and apply `compute_statistics` to each part."""

        def write_parts(batches: Batches) -> Batches:
            context: Any = TaskContext.get()
            for part_index, table in enumerate(_coalesce_batches(transform(batches))):
                put_arrow(store, part_name := uuid.uuid4().hex, table)
                yield encode_result(
                    context.partitionId() << 32 | part_index, (part_name, compute_statistics(table))
                )

        part_results = collect_results(map_in_arrow(frame, write_parts, RESULT_SCHEMA))
        return cls(
            store,
            [part_name for part_name, _ in part_results],
            [statistics for _, statistics in part_results],
        )

    @property
    def part_indices(self) -> range:
        return range(len(self.part_names))

    def append_parts(self, other: "MaterializedFrame") -> "MaterializedFrame":
        """Return a frame with the parts of both frames, which must share a store."""
        statistics = self.part_statistics + other.part_statistics
        return MaterializedFrame(self.store, self.part_names + other.part_names, statistics)

    def read_part(self, part_index: int) -> pa.Table:
        return get_arrow(self.store, self.part_names[part_index])

    def read_all_parts(self) -> pa.Table:
        return pa.concat_tables(map(self.read_part, self.part_indices))


def _coalesce_batches(batches: Batches) -> Iterator[pa.Table]:
    """Concatenate batches into tables of at least `PART_BYTES`, except for the last."""
    pending, pending_bytes = [], 0
    for batch in filter(len, batches):
        pending.append(batch)
        if (pending_bytes := pending_bytes + batch.nbytes) >= PART_BYTES:
            yield pa.Table.from_batches(pending)
            pending, pending_bytes = [], 0
    if pending:
        yield pa.Table.from_batches(pending)
