"""Engines and resource limits. Only the seed and the memory can change a result."""

import os
from dataclasses import dataclass
from functools import cache
from typing import Any, Literal

from graphsep_spark.settings.option import define_option


@dataclass(frozen=True, kw_only=True)
class RuntimeSettings:
    """The settings that every command accepts."""

    engine: Literal["auto", "local", "spark"] = define_option(
        "auto",
        "engine of the graph stages; auto is Spark for Spark input, --master or spark-submit",
    )
    master: str | None = define_option(None, "Spark master, or sc://HOST for Spark Connect")
    dask: Any = define_option(
        None,
        "address of a Dask scheduler, or `spark` for workers on Spark's executors (default: threads"
        " in this process)",
    )
    seed: int = define_option(0, "seed of every random choice", ge=0, lt=2**32)
    memory: str | int = define_option("8GB", "memory of the whole run, such as 16GB")
    task_memory: str | int | None = define_option(
        None, "memory of one task (default: a 16th of --memory, less past 8 cores, at most 1GB)"
    )
    driver_memory: str | int | None = define_option(
        None, "memory of the process that runs the command (default: --memory)"
    )
    jvm_memory: str | int | None = define_option(
        None, "heap of a local Spark that the run starts (default: a third of --memory)"
    )
    max_work: float | None = define_option(
        None,
        "estimated steps above which counts are sampled (default: 8 per byte of --memory)",
        gt=0,
    )
    partitions: int = define_option(4, "minimum number of blocks in each stage", ge=1, le=100_000)
    cores: int | None = define_option(None, "threads of the local engines (default: all)", ge=1)
    scratch: str | None = define_option(
        None, "folder that executors and workers share, for calls without a run folder"
    )
    table_prefix: str | None = define_option(
        None, "also write each result as a Spark table: SCHEMA.NAME gives SCHEMA.NAME_orbits"
    )
    overwrite: bool = define_option(
        False, "let the command remove results in the run folder that it does not write again"
    )
    log_format: Literal["text", "json"] = define_option(
        "text", "format of the log on standard error"
    )
    config: Any = define_option(None, "YAML file of settings; explicit settings override it")

    @property
    def needs_spark(self) -> bool:
        return "spark" in (self.engine, self.dask) or bool(self.master or self.table_prefix)

    @property
    def memory_bytes(self) -> int:
        return _parse_byte_size(self.memory)

    @property
    def task_bytes(self) -> int:
        if self.task_memory is not None:
            return _parse_byte_size(self.task_memory)
        # Databricks' serverless compute allows a task 1 GB, Python and its libraries included.
        is_serverless = os.environ.get("DATABRICKS_RUNTIME_VERSION", "").startswith("client.")
        max_bytes = 500_000_000 if is_serverless else 10**9
        return min(self.memory_bytes // max(16, 2 * self.thread_count), max_bytes)

    @property
    def driver_bytes(self) -> int:
        return _parse_byte_size(self.driver_memory or self.memory)

    @property
    def jvm_bytes(self) -> int:
        return (
            _parse_byte_size(self.jvm_memory)
            if self.jvm_memory
            else max(2**30, self.memory_bytes // 3)
        )

    @property
    def thread_count(self) -> int:
        available_cpus = os.sched_getaffinity(0) if hasattr(os, "sched_getaffinity") else None
        return self.cores or (len(available_cpus) if available_cpus else os.cpu_count() or 1)


@cache
def _parse_byte_size(size: str | int) -> int:
    from pydantic import ByteSize, TypeAdapter  # imported lazily to keep --help fast

    return int(TypeAdapter(ByteSize).validate_python(size))
