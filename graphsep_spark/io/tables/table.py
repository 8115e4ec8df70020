"""The `Table` interface and its typed implementations: Parquet, Spark and in-memory."""

import pickle
import sys
from collections import Counter
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property, partial
from itertools import zip_longest
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from graphsep_spark.errors import InputError
from graphsep_spark.io.files import MAX_IN_MEMORY_BYTES, InputFile, check_size
from graphsep_spark.io.tables import batch
from graphsep_spark.io.tables.batch import RowBatch, RowPartition, combine_chunks
from graphsep_spark.io.tables.columns import assign_roles, format_values, normalize_name
from graphsep_spark.io.tables.layout import SAMPLE_ROWS

PARTITION_BYTES = 16 << 20
BATCH_VALUES = 1 << 20

# The column index of each role. Several columns for one role are concatenated.
type RoleColumns = Mapping[str, int | list[int]]


class Table:
    """A table that can be sampled and read in partitions, whatever its storage format."""

    source_name = "the table"  # identifies the table in messages
    has_header = True
    read_details: Sequence[str] = ()  # phrases for the `read_as` summary entry
    max_sample_rows = SAMPLE_ROWS
    column_names: list[str]
    column_types: list[pa.DataType]
    summary: dict[str, Any]

    def get_partitions(self, columns: RoleColumns) -> Sequence[RowPartition]:
        """Return picklable readers that together yield every row."""
        raise NotImplementedError

    def map_partitions[T](
        self, columns: RoleColumns, task: Callable[[RowPartition], T], engine: Any
    ) -> list[T]:
        """Return `task(partition)` for each partition, computed by the workers of `engine`."""
        return engine.map(task, self.get_partitions(columns))

    @cached_property
    def sample_arrays(self) -> list[pa.Array]:
        """The first rows of each column."""
        columns = {str(k): k for k in range(len(self.column_names))}
        rows = next(self.iter_batches(columns, Counter()), None) if columns else None
        return [column[: self.max_sample_rows] for column in rows.columns.values()] if rows else []

    @cached_property
    def sample_rows(self) -> list[list[str]]:
        """The first rows of the first 100 columns as strings. Nulls and lists are empty."""
        arrays = self.sample_arrays[:100]
        texts = (batch.try_cast(array, pa.string()) or pa.nulls(len(array)) for array in arrays)
        rows = zip(*(column.to_pylist() for column in texts), strict=True)
        return [[text or "" for text in row] for row in rows]

    def get_sample(self, column: int) -> list[str]:
        return [row[column] if column < len(row) else "" for row in self.sample_rows]

    def get_distinct(self, column: int) -> set[str]:
        """Return the distinct non-empty values in the sample of `column`."""
        return {*self.get_sample(column)} - {""}

    def add_detail(self, detail: str) -> None:
        self.read_details = [*self.read_details, detail]

    def can_vary(self, column: int) -> bool:
        """Return False if `column` is known to be constant."""
        return len(set(self.get_sample(column))) > 1 or len(self.sample_rows) >= SAMPLE_ROWS // 2

    def iter_batches(self, columns: RoleColumns, dropped: Counter[str]) -> Iterator[RowBatch]:
        return (rows for partition in self.get_partitions(columns) for rows in partition(dropped))

    def read_columns(self, columns: RoleColumns, dropped: Counter[str], *required: str) -> RowBatch:
        """Read all rows into one batch. The columns of the `required` roles must have no nulls."""
        batches, byte_count = [], 0
        for rows in self.iter_batches(columns, dropped):
            byte_count += sum(column.nbytes for column in rows.columns.values())
            check_size(self.source_name, byte_count, MAX_IN_MEMORY_BYTES)
            rows.require_values(*required)
            batches.append(rows)
        arrays = {role: pa.concat_arrays([rows[role] for rows in batches]) for role in columns}
        return RowBatch(arrays, lambda row: f"{self.source_name}, row {row + 1}")

    def resolve_columns(self, *roles: str) -> dict[str, int]:
        """Return a column for each role, by name or else by position. Requires a data row."""
        self.require_rows(", ".join(roles))
        return assign_roles(self.column_names, roles, None, self.source_name)

    def require_rows(self, roles: str, row_noun: str = "rows") -> None:
        if not self.sample_rows:
            raise self.build_error(f"has no {row_noun}. Expected rows of: {roles}.")

    def build_error(self, problem: str) -> InputError:
        return InputError(f"{self.source_name} {problem}")

    def record_skipped_files(self, files: list[InputFile]) -> None:
        if skipped_count := files[0].skipped_file_count + len(files[0].archive_names[1:]):
            self.summary["files_passed_over"] = skipped_count
            self.add_detail(f"{skipped_count} other file(s) skipped")

    def build_summary(self, columns: Mapping[str, int], *details: str) -> dict[str, Any]:
        """Return `summary` with a `read_as` entry that describes how the table was parsed."""
        layout = ", ".join([self.summary["format"], *self.read_details])
        roles = ", ".join(f"{role} = {self.column_names[k]!r}" for role, k in columns.items())
        clauses = [layout, roles, *details, f"first row {format_values(self.sample_rows[0])}"]
        return self.summary | {"read_as": "; ".join(filter(None, clauses))}


def is_instance(value: object, module: str, name: str) -> bool:
    """Test `isinstance` without importing `module`; False if it has not been imported."""
    return module in sys.modules and isinstance(value, getattr(sys.modules[module], name, ()))


def _select_columns(arrays: Any, columns: RoleColumns, source_name: str, offset: int) -> RowBatch:
    """Build a batch of the role `columns` from `arrays`, which start at row `offset`."""

    def concatenate_columns(indices: list[int]) -> pa.Array:
        is_mixed = len({arrays[k].type for k in indices}) > 1
        convert = batch.cast_to_string if is_mixed else combine_chunks
        return pa.concat_arrays([convert(arrays[k]) for k in indices])

    selected = {
        role: combine_chunks(arrays[k]) if isinstance(k, int) else concatenate_columns(k)
        for role, k in columns.items()
    }
    return RowBatch(selected, lambda row: f"{source_name}, row {offset + row + 1}")


def _get_used_indices(columns: RoleColumns) -> list[int]:
    return sorted({index for k in columns.values() for index in ([k] if isinstance(k, int) else k)})


class ParquetTable(Table):
    """One or more Parquet files with the same columns, partitioned by row group."""

    def __init__(self, files: list[InputFile]) -> None:
        self.source_name, self.summary = files[0].name, {"format": "parquet"}
        self.record_skipped_files(files)
        self.parts: list[tuple[InputFile, list[int], int]] = []  # row groups, row offset
        for file in files:
            with file.open_raw() as stream:
                schema = (parquet := _open_parquet(stream, file)).schema_arrow
            if file is files[0]:
                self.column_names, self.column_types = schema.names, schema.types
            elif schema.names != self.column_names:
                raise self.build_error(f"and {file.name} have different columns.")
            byte_count, row_offset = PARTITION_BYTES, 0
            for index in range(parquet.num_row_groups):
                if (group := parquet.metadata.row_group(index)).num_rows:
                    if byte_count >= PARTITION_BYTES:
                        self.parts.append((file, [], row_offset))
                        byte_count = 0
                    self.parts[-1][1].append(index)
                    byte_count += group.total_byte_size
                    row_offset += group.num_rows

    def get_partitions(self, columns: RoleColumns) -> list[RowPartition]:
        return [partial(_iter_parquet_batches, *part, columns) for part in self.parts]


def _open_parquet(stream: Any, file: InputFile) -> Any:
    from pyarrow import parquet

    try:
        return parquet.ParquetFile(stream, buffer_size=1 << 20, pre_buffer=False)
    except pa.ArrowException as error:
        raise InputError(f"{file.name} is not a complete Parquet file: {error}") from None


def _iter_parquet_batches(
    file: InputFile, row_groups: list[int], offset: int, columns: RoleColumns, dropped: Counter[str]
) -> Iterator[RowBatch]:
    with file.open_raw() as stream:
        reader = _open_parquet(stream, file)
        all_names, group = reader.schema_arrow.names, reader.metadata.row_group(row_groups[0])
        value_count = sum(group.column(k).num_values for k in range(group.num_columns))
        batch_rows = BATCH_VALUES * group.num_rows // value_count + 1
        names = {k: all_names[k] for k in _get_used_indices(columns)}
        for rows in reader.iter_batches(batch_rows, row_groups, [*names.values()], False):
            arrays = {k: rows[name] for k, name in names.items()}
            yield _select_columns(arrays, columns, file.name, offset)
            offset += len(rows)


class SparkTable(Table):
    """A Spark DataFrame. The columns of `frame` are named c0, c1, ..., so none needs quoting."""

    source_name = "the DataFrame"

    def __init__(self, frame: Any) -> None:
        self.column_names, self.summary = frame.columns, {"format": "spark"}
        self.frame = frame.toDF(*(f"c{k}" for k in range(len(self.column_names))))
        for name in (name for name, spark_type in self.frame.dtypes if spark_type == "vector"):
            from pyspark.ml.functions import vector_to_array
            from pyspark.sql.functions import col, when

            vector = when(col(name).isNotNull(), vector_to_array(col(name)))
            self.frame = self.frame.withColumn(name, vector)
        rows = zip(*self.frame.take(SAMPLE_ROWS), strict=True)
        self.sample_arrays = [batch.to_arrow(list(column)) for column in rows]
        self.column_types = [column.type for column in self.sample_arrays]

    def _map_frame(self, columns: RoleColumns, task: Callable[[RowPartition], Iterable]) -> Any:
        """Return a DataFrame of the pickled values that `task` yields on each partition."""
        from graphsep_spark.runtime import spark  # pyspark is optional

        indices = _get_used_indices(columns)

        def run_task(batches: Iterable[pa.RecordBatch]) -> Iterator[pa.RecordBatch]:
            def iter_rows(dropped: Counter[str]) -> Iterator[RowBatch]:
                for rows in filter(len, batches):
                    arrays = dict(zip(indices, rows.columns, strict=True))
                    selected = _select_columns(arrays, columns, "", 0).columns
                    yield RowBatch(selected, lambda row: SparkTable.source_name)

            return (spark.encode_result(0, value) for value in task(iter_rows))

        frame = self.frame.select([f"c{k}" for k in indices])
        return spark.map_in_arrow(frame, run_task, spark.RESULT_SCHEMA)

    def map_partitions[T](
        self, columns: RoleColumns, task: Callable[[RowPartition], T], engine: Any
    ) -> list[T]:
        from graphsep_spark.runtime.spark import collect_results

        if engine.name != "spark":  # the stores of a local engine are not visible to executors
            return super().map_partitions(columns, task, engine)
        return collect_results(self._map_frame(columns, lambda partition: [task(partition)]))

    def get_partitions(self, columns: RoleColumns) -> list[RowPartition]:
        """Return one partition that streams the DataFrame to the driver."""

        def iter_rows(dropped: Counter[str]) -> Iterator[RowBatch]:
            frame = self._map_frame(columns, lambda read: (rows.columns for rows in read(dropped)))
            for row in frame.toLocalIterator():
                yield RowBatch(pickle.loads(row.result), lambda row: SparkTable.source_name)

        return [iter_rows]


def wrap_table(source: Any) -> Table:
    return SparkTable(source) if hasattr(source, "mapInArrow") else MemoryTable(source)


class MemoryTable(Table):
    """A DataFrame, an Arrow table, a Series, a dict of columns or of values, or a list of rows."""

    def __init__(self, source: Any, source_name: str = "the table", file_format: str = "") -> None:
        self.source_name = source_name
        self.summary = {"format": file_format or type(source).__name__}
        named_columns = _extract_columns(source)
        self.column_names = [str(name) for name, _ in named_columns]
        self.arrays = [
            column if isinstance(column, pa.ChunkedArray) else batch.to_arrow(column)
            for _, column in named_columns
        ]
        self.column_types = [column.type for column in self.arrays]
        if len(set(map(len, self.arrays))) > 1:
            raise InputError(f"the columns {format_values(self.column_names)} differ in length.")

    def can_vary(self, column: int) -> bool:
        if not pa.types.is_primitive(self.column_types[column]):
            return super().can_vary(column)
        return len(set(pc.min_max(self.arrays[column]).as_py().values())) > 1

    def get_partitions(self, columns: RoleColumns) -> list[RowPartition]:
        arrays = {k: self.arrays[k] for k in _get_used_indices(columns)}
        cells = [cell for array in arrays.values() for cell in array[:1].to_pylist()]
        row_width = sum(len(cell) if isinstance(cell, list) else 1 for cell in cells)
        batch_rows, partitions = BATCH_VALUES // max(row_width, 1) + 1, list[RowPartition]()
        for start in range(0, len(self.arrays[0]), batch_rows):
            slices = {k: array.slice(start, batch_rows) for k, array in arrays.items()}
            partitions.append(_MemoryPartition(slices, columns, self.source_name, start))
        return partitions


@dataclass(frozen=True)
class _MemoryPartition:
    """A picklable slice of a `MemoryTable`."""

    arrays: dict[int, pa.Array]
    columns: RoleColumns
    source_name: str
    offset: int

    def __call__(self, dropped: Counter[str]) -> Iterator[RowBatch]:
        yield _select_columns(self.arrays, self.columns, self.source_name, self.offset)

    def __getstate__(self) -> dict[str, Any]:
        # Pickling a slice would serialize its entire parent buffer, so copy the rows first.
        copies = {k: pa.concat_arrays([combine_chunks(array)]) for k, array in self.arrays.items()}
        return vars(self) | {"arrays": copies}


def _extract_columns(source: Any) -> list[tuple[Any, Any]]:
    """Return the (name, values) pairs of any supported in-memory table."""
    if isinstance(source, pa.Table | pa.RecordBatch):
        return list(zip(source.schema.names, source.columns, strict=True))
    if is_instance(source, "pandas", "Series"):
        return [("node", source.index), ("value", source)]
    if is_instance(source, "pandas", "DataFrame"):
        has_named_index = all(normalize_name(str(name or "")) for name in source.index.names)
        is_keyed = source.shape[1] == 1 or has_named_index
        return list((source.reset_index(allow_duplicates=True) if is_keyed else source).items())
    if isinstance(source, dict):
        values = list(source.values())
        if values and all(hasattr(item, "__len__") and not np.isscalar(item) for item in values):
            return list(source.items())
        return [("node", list(source)), ("value", values)]
    if getattr(source, "ndim", 0) == 2:
        return [(f"column {k + 1}", source[:, k]) for k in range(source.shape[1])]
    if isinstance(source, list | tuple | set):
        if all(isinstance(row, list | tuple) for row in source):
            return [(f"column {k + 1}", [*cells]) for k, cells in enumerate(zip_longest(*source))]
        if all(isinstance(row, dict) for row in source):
            names = dict.fromkeys(name for row in source for name in row)
            return [(name, [row.get(name) for row in source]) for name in names]
    raise InputError(f"cannot read a {type(source).__name__}. Pass a path or a DataFrame.")
