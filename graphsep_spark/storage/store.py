"""Stores of named arrays and tables, in memory or in a directory shared by all tasks."""

import io
import json
import uuid
from collections.abc import Mapping
from contextlib import suppress
from dataclasses import dataclass, field, replace
from functools import lru_cache
from typing import Any, Protocol

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
from numpy.lib import format as npy

from graphsep_spark.storage import read_cache
from graphsep_spark.storage.arrays import map_array, parse_array
from graphsep_spark.storage.checksums import (
    Checksums,
    build_corruption_error,
    compute_checksum,
    write_with_crc,
)
from graphsep_spark.storage.files import list_file_sizes, remove_paths, write_atomically
from graphsep_spark.storage.urls import is_literal_path, is_local, is_object_store, resolve_url

PANDAS_ATTRS_KEY = b"PANDAS_ATTRS"
WRITE_BATCH_SIZE = 1 << 16  # values; the default is 25% slower on long lists


class Store(Protocol):
    """Named arrays and tables. Names may contain `/`. Returned arrays must not be mutated."""

    def put(self, name: str, array: np.ndarray) -> None: ...
    def get(self, name: str) -> np.ndarray: ...
    def put_table(self, name: str, table: pa.Table, part: str | None = None) -> None:
        """Write a whole table, or its part named `part`."""

    def get_table(self, name: str) -> pa.Table:
        return pa.concat_tables(self.get_part(name, part) for part in self.list_parts(name))

    def list_parts(self, name: str) -> list[Any]:
        """Return the ids of a table's parts in order, for `get_part`."""

    def get_part_id(self, label: str) -> Any:
        """Return the id, for `get_part`, of the part that was written as `label`."""

    def get_part(self, name: str, part: Any, columns: list[str] | None = None) -> pa.Table: ...
    def has_array(self, name: str) -> bool:
        """Return whether the array `name` exists."""

    def get_child(self, name: str) -> "Store": ...
    def clear(self) -> None: ...


@dataclass(frozen=True)
class MemoryStore(Store):
    """A `Store` in a dictionary, reachable only from this process."""

    items: dict[str, Any] = field(default_factory=dict, repr=False)
    prefix: str = ""

    def put(self, name: str, array: Any) -> None:
        self.items[self.prefix + name] = array

    def get(self, name: str) -> Any:
        return self.items[self.prefix + name]

    def put_table(self, name: str, table: pa.Table, part: str | None = None) -> None:
        self.items.setdefault(f"{self.prefix}{name}.parquet", {})[part] = table

    def list_parts(self, name: str) -> list[Any]:
        return sorted(self.get(f"{name}.parquet"))

    def get_part_id(self, label: str) -> str:
        return label

    def get_part(self, name: str, part: Any, columns: list[str] | None = None) -> pa.Table:
        table = self.get(f"{name}.parquet")[part]
        return _decode_dictionaries(table.select(columns or table.column_names))

    def has_array(self, name: str) -> bool:
        return self.prefix + name in self.items

    def get_child(self, name: str) -> "MemoryStore":
        return MemoryStore(self.items, f"{self.prefix}{name}/")

    def clear(self) -> None:
        for name in [name for name in list(self.items) if name.startswith(self.prefix)]:
            del self.items[name]


@dataclass(frozen=True)
class DirectoryStore(Store):
    """A `Store` of .npy and Parquet files under `url`."""

    url: str
    # Checksums of a run directory's tables, by file name. They are verified on every read.
    checksums: Mapping[str, Checksums] = field(default_factory=dict, compare=False, repr=False)
    staged_url: str | None = field(default=None, compare=False)  # tables not yet copied
    cache_token: str = field(default="", compare=False)  # enables the read cache

    def put(self, name: str, array: np.ndarray) -> None:
        array, header = np.asarray(array, order="C"), io.BytesIO()
        npy.write_array_header_1_0(header, npy.header_data_from_array_1_0(array))
        with write_atomically(f"{self.url}/{name}.npy") as file:  # `np.save` would copy the data
            write_with_crc(file, header.getbuffer(), array.reshape(-1).view(np.uint8).data)
        if self._is_cached:
            read_cache.invalidate_cached_array(f"{self.url}/{name}.npy", self.cache_token)
            _file_exists_cached.cache_clear()

    def get(self, name: str) -> np.ndarray:
        url = f"{self.url}/{name}.npy"
        if is_local(url):
            return map_array(resolve_url(url)[1])
        if self._is_cached:
            return read_cache.read_cached_array(url, self.cache_token)
        return parse_array(_read_bytes(url))

    @property
    def _is_cached(self) -> bool:
        return bool(self.cache_token) and not is_local(self.url)

    def put_table(self, name: str, table: pa.Table, part: str | None = None) -> None:
        suffix = "" if part is None else self.get_part_id(part)
        with write_atomically(f"{self.url}/{name}.parquet{suffix}") as file:
            # Without the Arrow schema, dictionary-encoded ids are read back as ordinary values.
            flat_columns = [
                field.name for field in table.schema if not pa.types.is_nested(field.type)
            ]
            options: dict[str, Any] = {
                "use_dictionary": flat_columns,
                "write_statistics": flat_columns,
            }
            options["write_batch_size"] = WRITE_BATCH_SIZE
            pq.write_table(
                table, file, store_schema=bool(get_pandas_attrs(table.schema)), **options
            )

    def list_parts(self, name: str) -> list[str]:
        """Return a table's part ids in order: the committed ones if it has checksums."""
        url = f"{self.url}/{name}.parquet"
        candidates = self.checksums.get(f"{name}.parquet") or list_file_sizes(url)
        part_ids = sorted(part for part in candidates if (url + part).endswith(".parquet"))
        if not part_ids or not all(part[:1] in "/" and is_literal_path(part) for part in part_ids):
            raise build_corruption_error(url)
        return part_ids

    def get_part_id(self, label: str) -> str:
        return f"/part-{label}.parquet"

    def get_part(self, name: str, part: str, columns: list[str] | None = None) -> pa.Table:
        content = self.read_part_bytes(name, part)
        try:
            return pq.ParquetFile(pa.BufferReader(content)).read(columns, use_threads=False)
        except (pa.ArrowException, OSError, ValueError):  # no I/O here, so the data is corrupt
            raise build_corruption_error(
                f"{resolve_url(self.url)[1]}/{name}.parquet{part}"
            ) from None

    def read_part_bytes(self, name: str, part: str) -> bytes:
        """Return a part's bytes, verified against its checksum if there is one."""
        expected = self.checksums.get(f"{name}.parquet")
        for directory_url in filter(None, [self.staged_url, self.url]):
            with suppress(FileNotFoundError, NotADirectoryError, IsADirectoryError):
                content = _read_bytes(f"{directory_url}/{name}.parquet{part}")
                if not expected or expected.get(part) == compute_checksum(content):
                    return content
        raise build_corruption_error(f"{resolve_url(self.url)[1]}/{name}.parquet{part}")

    def has_array(self, name: str) -> bool:
        url = f"{self.url}/{name}.npy"
        return _file_exists_cached(url, self.cache_token) if self._is_cached else _file_exists(url)

    def get_child(self, name: str) -> "DirectoryStore":
        return DirectoryStore(f"{self.url}/{name}", cache_token=self.cache_token)

    def clear(self) -> None:
        remove_paths(self.url)


def _read_bytes(url: str) -> bytes:
    fs, path = resolve_url(url)
    return fs.cat_file(path)


def _file_exists(url: str) -> bool:
    fs, path = resolve_url(url)
    if not is_object_store(url):
        return fs.exists(path)
    try:  # `exists` would make a second request for a directory of that name
        return bool(fs.cat_file(path, start=0, end=1))
    except FileNotFoundError:
        return False


@lru_cache(maxsize=1024)
def _file_exists_cached(url: str, cache_token: str) -> bool:
    return _file_exists(url)


def add_read_cache(store: Store) -> Store:
    """Return a view of `store` that downloads each remote array once. They must not change."""
    if isinstance(store, DirectoryStore) and not store.cache_token:
        return replace(store, cache_token=uuid.uuid4().hex)
    return store


def copy_part(source: Store, target: Store, name: str, part: Any) -> None:
    """Copy one part of table `name`. Between directories the bytes are not decoded."""
    if isinstance(source, DirectoryStore) and isinstance(target, DirectoryStore):
        with write_atomically(f"{target.url}/{name}.parquet{part}") as file:
            file.write(source.read_part_bytes(name, part))
    else:
        label = part.removeprefix("/part-").removesuffix(".parquet") if part else None
        target.put_table(name, source.get_part(name, part), label)


def put_arrow(store: Store, name: str, rows: pa.Table | pa.RecordBatch) -> None:
    """Store `rows` in Arrow IPC format, so that a slice can be read without parsing all."""
    sink = pa.BufferOutputStream()
    with pa.ipc.new_stream(sink, rows.schema) as stream:
        stream.write(rows)
    store.put(name, np.frombuffer(sink.getvalue(), np.uint8))


def get_arrow(store: Store, name: str) -> pa.Table:
    return pa.ipc.open_stream(pa.py_buffer(store.get(name))).read_all()


def get_pandas_attrs(schema: pa.Schema) -> dict[str, Any]:
    """Return the `DataFrame.attrs` that pandas stores in the schema's metadata."""
    return json.loads((schema.metadata or {}).get(PANDAS_ATTRS_KEY, "{}"))


def _decode_dictionaries(table: pa.Table) -> pa.Table:
    """Remove dictionary encoding from `table`, as a Parquet round trip would."""
    for index, column in enumerate(table.schema):
        if pa.types.is_dictionary(column.type):
            table = table.set_column(index, column.name, table[index].cast(column.type.value_type))
    return table
