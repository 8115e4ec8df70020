"""Resolution of table names in Spark's catalog."""

import re
from typing import Any

from graphsep_spark.runtime.spark_session import get_active_session, is_spark_frame
from graphsep_spark.storage.files import compute_digest, path_exists

TABLE_NAME_PATTERN = re.compile(r"(\w+|`[^`]+`)(\.(\w+|`[^`]+`)){0,2}")  # safe to embed in SQL


def is_table_name(source: Any) -> bool:
    """Return whether `source` has the syntax of a table name and names no existing file.

    A path in backticks, which Delta accepts, always counts as a table name.
    """
    if not (isinstance(source, str) and TABLE_NAME_PATTERN.fullmatch(source)):
        return False
    return "/" in source or not path_exists(source)


def find_source_session(source: Any) -> Any:
    """Return the SparkSession of a DataFrame, GraphFrame or table name, or else None."""
    if is_spark_frame(source):
        return (source if hasattr(source, "columns") else source.edges).sparkSession
    spark = get_active_session() if is_table_name(source) else None
    return spark if spark is not None and spark.catalog.tableExists(source) else None


def get_table_key(spark: Any, table_name: str) -> str | None:
    """Return a cache key for a Delta table's content, or None for other tables and views."""
    from pyspark.errors import PySparkException

    try:
        last_commit = spark.sql(f"DESCRIBE HISTORY {table_name} LIMIT 1").first()
    except PySparkException:
        return None
    # Versions restart when a table is dropped and recreated, so the timestamp is included.
    return compute_digest(table_name, last_commit["version"], last_commit["timestamp"].isoformat())
