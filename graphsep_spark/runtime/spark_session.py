"""SparkSession lifecycle: reuse the caller's session unchanged, or start and stop one."""

import os
import sys
from collections.abc import Iterator
from contextlib import contextmanager
from typing import TYPE_CHECKING, Any

from graphsep_spark.errors import SetupError
from graphsep_spark.runtime.java import check_java_version, find_java_version
from graphsep_spark.settings.runtime import RuntimeSettings
from graphsep_spark.storage.urls import is_databricks

if TYPE_CHECKING:
    from graphsep_spark.runtime.spark import SparkEngine


def is_spark_frame(source: Any) -> bool:
    """Return whether `source` is a Spark DataFrame or GraphFrame, without importing Spark."""
    return type(source).__module__.partition(".")[0] in ("pyspark", "graphframes")


def get_active_session() -> Any:
    if "pyspark.sql" not in sys.modules:
        return None
    return sys.modules["pyspark.sql"].SparkSession.getActiveSession()


@contextmanager
def open_spark(settings: RuntimeSettings, session: Any = None) -> Iterator["SparkEngine"]:
    """Yield an engine on `session`, the active session, or a new one stopped on exit."""
    try:
        from graphsep_spark.runtime.spark import SparkEngine
    except ModuleNotFoundError as error:
        raise SetupError(
            "The Spark engine requires pyspark. Install the extra, as in"
            " `pip install '.[spark]'`, or use --engine local."
        ) from error
    session = session or get_active_session()
    if (jvm := getattr(session, "__dict__", {}).get("_jvm")) and not is_databricks():
        java_version = jvm.System.getProperty("java.specification.version")
        check_java_version(int(java_version.removeprefix("1.")), session.version)
    spark = session or _create_session(settings)
    owns_session = session is None and not is_databricks()  # there, the cluster owns it
    try:
        engine = SparkEngine(spark)
        if owns_session:
            engine.tune_shuffle_partitions()
        yield engine
    finally:
        if owns_session:
            spark.stop()


def is_yarn_driver() -> bool:
    """Return whether this is a YARN cluster-mode driver.

    YARN fails such a driver if it has no SparkContext after 100 s, or when it exits.
    """
    return {"SPARK_YARN_STAGING_DIR", "PYSPARK_GATEWAY_PORT"} <= set(os.environ)


def _create_session(settings: RuntimeSettings) -> Any:
    """Create a session on Spark Connect, in an existing JVM, or in a new JVM."""
    import pyspark
    from pyspark.sql import SparkSession

    master = settings.master or os.environ.get("SPARK_REMOTE", "")
    if master.startswith("sc://"):
        return SparkSession.builder.remote(master).create()
    builder = SparkSession.builder.appName("graphsep")
    has_jvm = "PYSPARK_GATEWAY_PORT" in os.environ
    if not is_databricks() and ((java_version := find_java_version()) or not has_jvm):
        check_java_version(java_version, pyspark.__version__)
    if has_jvm or is_databricks():
        # spark-submit or Databricks has already started the JVM with the user's settings.
        spark = (builder.master(master) if master else builder).getOrCreate()
    else:
        spark = _launch_jvm(builder, master or f"local[{settings.thread_count}]", settings)
    if not is_databricks():
        spark.sparkContext.setLogLevel("ERROR")
    return spark


def _launch_jvm(builder: Any, master: str, settings: RuntimeSettings) -> Any:
    """Start a JVM and return its session. A local master binds to loopback."""
    options = {"spark.ui.showConsoleProgress": str(sys.stderr.isatty())}
    if master.startswith("local"):
        os.environ.setdefault("PYSPARK_PYTHON", sys.executable)
        options |= {
            "spark.driver.bindAddress": "127.0.0.1",
            "spark.driver.host": "127.0.0.1",
            "spark.ui.enabled": "false",
            "spark.driver.memory": f"{settings.jvm_bytes >> 20}m",
            "spark.sql.autoBroadcastJoinThreshold": str(settings.memory_bytes // 128),
            "spark.sql.shuffle.partitions": str(8 * settings.thread_count),
        }
    try:
        return builder.master(master).config(map=options).getOrCreate()
    except Exception as error:
        raise SetupError(
            f"Spark failed to start on master {master}: {error}".splitlines()[0]
        ) from error
