"""Task execution on Spark, using only DataFrames and `mapInArrow` to support Spark Connect."""

import base64
import errno
import gc
import logging
import pickle
import re
import sys
import time
import warnings
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import contextmanager, suppress
from functools import cached_property
from itertools import chain, groupby, pairwise
from operator import itemgetter
from typing import Any
from urllib.parse import urlsplit
from zipimport import zipimporter

import numpy as np
import pyarrow as pa
from pyspark.sql import DataFrame, SparkSession
from pyspark.sql import functions as F

from graphsep_spark import errors
from graphsep_spark.redaction import redact_error
from graphsep_spark.runtime.engine import TASKS_PER_SLOT, Engine, RoutedRecords
from graphsep_spark.runtime.thread_limits import use_single_thread
from graphsep_spark.storage.urls import EXTRA_BY_SCHEME, get_scheme, is_databricks, resolve_url

Batches = Iterable[pa.RecordBatch]
log = logging.getLogger(__name__)

RESULT_SCHEMA = "index long, result binary"
SHUFFLE_SCHEMA = "receiver long, records binary"
BYTES_PER_ROW = 4096  # of shuffled records; Spark passes Python 10,000 rows per batch
CORE_COUNT_TTL_SECONDS = 30  # where counting the cores requires a Spark job
GC_FREEZE_THRESHOLD = 50_000  # objects; only loading libraries or kernels creates this many
# Spark reports a task failure only as text, so a GraphsepError is encoded in the message.
ENCODED_ERROR_PATTERN = re.compile(r"graphsep:(\w+Error):([A-Za-z0-9+/=]+)")


class SparkEngine(Engine):
    """Runs tasks on a classic or Spark Connect session."""

    name = "spark"

    def __init__(self, spark: SparkSession) -> None:
        self.spark = spark
        self._cached_core_count = 0, 0.0  # core count and its expiry time
        self._partition_key_cache: dict[int, list[int]] = {}

    @property
    def slot_count(self) -> int:
        """Number of concurrent tasks on the executors that exist or are being started."""
        core_count = max(self._count_active_cores(), self._initial_cores)
        return core_count // self._get_int_setting("task.cpus", 1) or 1

    @property
    def executor_cores(self) -> int:
        """The value of `spark.executor.cores`, or 0 if it is unset."""
        return self._get_int_setting("executor.cores")

    @property
    def driver_host(self) -> str:
        """The value of `spark.driver.host`; empty on serverless, which hides it."""
        return self._get_setting("driver.host")

    def tune_shuffle_partitions(self) -> None:
        """Raise the default `spark.sql.shuffle.partitions` if it would leave slots idle."""
        if self._get_setting("sql.shuffle.partitions") in ("", "200") and self.slot_count > 100:
            self.spark.conf.set("spark.sql.shuffle.partitions", 2 * self.slot_count)

    def map[T](
        self, task: Callable[..., T], items: Iterable[Any], *shared: Any, label: str | None = None
    ) -> list[T]:
        item_list = list(items)
        if label:
            log.info("%s: %d parts on Spark", label, len(item_list))
        return collect_results(
            self.generate_frame_round_robin(
                lambda i: [encode_result(i, task(item_list[i], *shared))],
                len(item_list),
                RESULT_SCHEMA,
            )
        )

    def shuffle[T](
        self,
        mapper: Callable[[Any], RoutedRecords],
        items: Sequence[Any],
        record_dtype: np.dtype,
        reducer: Callable[[int, Iterable[np.ndarray]], T],
        partitions: range,
        label: str | None = None,
    ) -> list[T]:
        if label:
            log.info("%s: %d parts on Spark", label, len(items))
        shuffle_frame = self.generate_frame_round_robin(
            lambda i: encode_records(mapper(items[i])), len(items), SHUFFLE_SCHEMA
        )
        return self.reduce_partitions(shuffle_frame, record_dtype, reducer, partitions)

    def reduce_partitions[T](
        self,
        shuffle_frame: DataFrame,
        record_dtype: np.dtype,
        reducer: Callable[[int, Iterable[np.ndarray]], T],
        partitions: range,
    ) -> list[T]:
        """Run the reduce phase of `shuffle` on a DataFrame of `SHUFFLE_SCHEMA` rows."""

        def reduce_batches(batches: Batches) -> Batches:
            for partition, segments in groupby(
                _decode_records(batches, record_dtype), itemgetter(0)
            ):
                yield encode_result(partition, reducer(partition, map(itemgetter(1), segments)))

        # One empty row per partition makes `reducer` run even for partitions without records.
        partition_ids = self.spark.range(0, len(partitions), 1, 1)
        rows = shuffle_frame.union(partition_ids.select("id", F.lit("").cast("binary")))
        partition_keys = self._get_partition_keys(
            min(len(partitions), TASKS_PER_SLOT * self.slot_count)
        )
        partition_key = F.array(*map(F.lit, partition_keys))[
            (F.col("receiver") % len(partition_keys)).cast("int")
        ]
        grouped = rows.repartition(len(partition_keys), partition_key).sortWithinPartitions(
            "receiver"
        )
        return collect_results(map_in_arrow(grouped, reduce_batches, RESULT_SCHEMA))

    def generate_frame(
        self, make_batches: Callable[[int], Batches], task_count: int, schema: str
    ) -> DataFrame:
        """Return a DataFrame whose partition i contains `make_batches(i)`."""

        def expand_indices(index_batches: Batches) -> Batches:
            for batch in index_batches:
                for index in batch.column(0).to_pylist():
                    yield from make_batches(index)

        return map_in_arrow(
            self.spark.range(0, task_count, 1, max(task_count, 1)), expand_indices, schema
        )

    def generate_frame_round_robin(
        self, make_batches: Callable[[int], Batches], part_count: int, schema: str
    ) -> DataFrame:
        """Generate a DataFrame with the parts assigned round-robin to a few tasks per slot."""
        task_count = min(part_count, TASKS_PER_SLOT * self.slot_count)
        return self.generate_frame(
            lambda task_index: chain.from_iterable(
                map(make_batches, range(task_index, part_count, task_count))
            ),
            task_count,
            schema,
        )

    def _count_active_cores(self) -> int:
        """Return the number of cores that the cluster has now."""
        with suppress(Exception):  # Spark Connect and shared clusters have no sparkContext
            return self.spark.sparkContext.defaultParallelism
        if time.monotonic() >= self._cached_core_count[1]:
            # Spark splits a range into one partition per core.
            last_rows = self.spark.range(1 << 20).select(F.spark_partition_id()).tail(1)
            self._cached_core_count = last_rows[0][0] + 1, time.monotonic() + CORE_COUNT_TTL_SECONDS
        return self._cached_core_count[0]

    @cached_property
    def _initial_cores(self) -> int:
        """Cores that Spark requests at startup, whatever the load.

        Under dynamic allocation the maximum is only a cap. Jobs have `TASKS_PER_SLOT` tasks per
        slot, and that backlog makes Spark add executors for as long as the input has more parts.
        """
        executor_count = self._get_int_setting("executor.instances")
        executor_cores = self._get_int_setting("executor.cores", 1)
        if self._get_setting("dynamicAllocation.enabled").lower() != "true":
            return self._get_int_setting("cores.max") or executor_count * executor_cores
        minimum = self._get_int_setting("dynamicAllocation.minExecutors")
        initial = self._get_int_setting("dynamicAllocation.initialExecutors")
        return max(executor_count, minimum, initial) * executor_cores

    def _get_int_setting(self, name: str, default: int = 0) -> int:
        return int(self._get_setting(name) or default)

    def _get_setting(self, name: str) -> str:
        try:
            return self.spark.conf.get(f"spark.{name}", None) or ""
        except Exception:  # serverless raises for most settings
            return ""

    def _get_partition_keys(self, partition_count: int) -> list[int]:
        """Return one integer per partition that Spark hashes to that partition."""
        if partition_count not in self._partition_key_cache:
            candidate_key = F.col("id").cast("int")
            candidates = self.spark.range(0, 16 * partition_count, 1, 1)
            hashed = candidates.select(
                F.pmod(F.hash(candidate_key), F.lit(partition_count)), candidate_key
            )
            key_by_partition = {row[0]: row[1] for row in hashed.collect()}
            self._partition_key_cache[partition_count] = [
                key_by_partition.get(partition, 0) for partition in range(partition_count)
            ]
        return self._partition_key_cache[partition_count]


def encode_records(routed_records: RoutedRecords) -> Batches:
    """Pack record arrays into `SHUFFLE_SCHEMA` rows of at most `BYTES_PER_ROW` bytes."""
    for partition, records in routed_records:
        content = records.ravel().view(np.uint8)
        row_bytes = BYTES_PER_ROW - BYTES_PER_ROW % (content.size // max(len(records), 1) or 1)
        for start in range(0, len(content), row_bytes << 12):
            chunk = content[start : start + (row_bytes << 12)]
            offsets = np.append(np.arange(0, len(chunk), row_bytes), len(chunk)).astype(np.int32)
            buffers = [None, pa.py_buffer(offsets), pa.py_buffer(chunk)]
            rows = pa.Array.from_buffers(pa.binary(), len(offsets) - 1, buffers)
            yield pa.record_batch([np.full(len(rows), partition), rows], ["receiver", "records"])


def _decode_records(batches: Batches, record_dtype: np.dtype) -> RoutedRecords:
    """Unpack `SHUFFLE_SCHEMA` rows into (partition index, record array) pairs."""
    for batch in batches:
        partitions, rows = batch.column(0).to_numpy(), batch.column(1).cast(pa.large_binary())
        offsets = np.frombuffer(rows.buffers()[1], np.int64)[rows.offset :]
        content = np.frombuffer(rows.buffers()[2] or b"", np.uint8)
        boundaries = np.flatnonzero(np.diff(partitions, prepend=-1, append=-1))
        for start, stop in pairwise(boundaries):
            # A copy is aligned and writable, so numba does not recompile its kernels.
            segment = content[offsets[start] : offsets[stop]].copy()
            yield int(partitions[start]), np.frombuffer(segment, record_dtype)


def encode_result(index: int, value: Any) -> pa.RecordBatch:
    """Pickle `value` into one `RESULT_SCHEMA` row, which is ordered by `index`."""
    return pa.record_batch([[index], [pickle.dumps(value)]], names=["index", "result"])


def collect_results(frame: DataFrame) -> list[Any]:
    """Collect a `RESULT_SCHEMA` DataFrame, and return its values in index order."""
    with unwrap_spark_errors():
        return [pickle.loads(row.result) for row in sorted(frame.collect())]


def read_parquet(spark: SparkSession, *urls: str) -> DataFrame:
    """Read Parquet files by literal URL, escaping the characters of Spark's glob syntax."""
    patterns = (re.sub(r"[][{}*?]", r"\\\g<0>", to_spark_path(url)) for url in urls)
    return spark.read.parquet(*patterns)


def map_in_arrow(
    frame: DataFrame, transform: Callable[[Batches], Batches], schema: str
) -> DataFrame:
    """Apply `mapInArrow` with one BLAS thread per task and with redacted, encoded errors."""

    def run_transform(batches: Batches) -> Iterator[pa.RecordBatch]:
        try:
            with use_single_thread():
                yield from transform(batches)
        except Exception as error:
            redact_error(error)  # Spark logs the error
            if not isinstance(error, errors.GraphsepError):
                raise
            message = base64.b64encode(str(error).encode()).decode()
            raise RuntimeError(f"graphsep:{type(error).__name__}:{message}") from error
        _reduce_task_overhead()

    with warnings.catch_warnings():  # only Arrow is used here
        warnings.filterwarnings("ignore", "PySpark does not yet fully support pandas")
        return frame.mapInArrow(run_transform, schema)


def _reduce_task_overhead() -> None:
    """Speed up the import cache invalidation and garbage collection between PySpark tasks.

    Both can cost more than a short task: cached zip importers reread their archives, and numba
    creates many long-lived objects.
    """
    if len(gc.get_objects()) > GC_FREEZE_THRESHOLD:
        gc.collect()
        gc.freeze()
    for path, importer in list(sys.path_importer_cache.items()):
        if isinstance(importer, zipimporter):
            del sys.path_importer_cache[path]


@contextmanager
def unwrap_spark_errors() -> Iterator[None]:
    """Re-raise a task's failure as the exception that the local engine would raise."""
    try:
        yield
    except Exception as error:
        message = str(error)
        if encoded_error := ENCODED_ERROR_PATTERN.search(message):
            raise getattr(errors, encoded_error[1])(
                base64.b64decode(encoded_error[2]).decode()
            ) from None
        if "No space left on device" in message:
            raise OSError(errno.ENOSPC, "No space left on device") from None
        if python_mismatch := re.search(
            r"No module named '[\w.]+'|PYTHON_VERSION_MISMATCH", message
        ):
            raise errors.SetupError(
                f"Spark's executors use a different Python environment ({python_mismatch[0]})."
                f" On one machine, set PYSPARK_PYTHON={sys.executable} before Spark starts. On a"
                " cluster, install graphsep-spark or ship it with --archives (docs/cluster.md)."
            ) from None
        raise


def to_spark_path(url: str) -> str:
    """Convert an fsspec URL to the equivalent Hadoop path."""
    if not (scheme := get_scheme(url)):
        if is_databricks() and url.startswith(("/Volumes/", "/dbfs/")):
            return f"dbfs:{url.removeprefix('/dbfs')}"
        # Without a scheme, Spark would use the cluster's default file system.
        return f"file:///{url.lstrip('/')}"
    address = urlsplit(url)
    if address.password is not None:
        raise errors.InputError(
            f"Spark would log the password in {url}. Pass it in Spark's configuration instead."
        )
    if EXTRA_BY_SCHEME.get(scheme) == "azure" and "@" not in address.netloc:
        account = f"{resolve_url(url)[0].account_name}.dfs.core.windows.net"
        return f"abfss://{address.netloc}@{account}{address.path}"
    return {"s3": "s3a", "gcs": "gs", "az": "abfss"}.get(scheme, scheme) + url.removeprefix(scheme)
