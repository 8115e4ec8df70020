"""Selection of the back end for the numerical stages."""

from contextlib import AbstractContextManager, nullcontext
from typing import Any

from graphsep_spark.runtime.workers import Workers


def open_workers(dask: Any, thread_count: int) -> AbstractContextManager[Workers]:
    """Open workers for a scheduler address, a Dask client, or None (local threads)."""
    if dask is None:
        return nullcontext(Workers(thread_count))
    from graphsep_spark.runtime.dask_cluster import connect_cluster  # slow to import

    return connect_cluster(dask)
