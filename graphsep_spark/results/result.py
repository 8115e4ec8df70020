"""`Result`: a command's summary and tables, in a run directory or in memory."""

import html
import logging
import os
from collections.abc import Iterator
from dataclasses import dataclass, field
from typing import Any

import pyarrow as pa

from graphsep_spark.errors import InputError
from graphsep_spark.redaction import redact_credentials
from graphsep_spark.report.section import sample_table_rows
from graphsep_spark.storage.manifest import (
    SUMMARY_FILE,
    UNKNOWN_COMMAND,
    PublishedDirectory,
    build_minimal_summary,
)
from graphsep_spark.storage.node_names import NodeNames
from graphsep_spark.storage.store import DirectoryStore, Store, get_pandas_attrs
from graphsep_spark.storage.urls import to_absolute_url

log = logging.getLogger(__name__)
MAX_SAMPLED_PARTS = 8


@dataclass(frozen=True, repr=False)
class Result:
    """A summary and its tables. `result["orbits"]` is a Spark DataFrame for Spark input, and
    otherwise a pandas DataFrame.
    """

    summary: dict[str, Any]
    store: Store
    spark: Any = field(default=None, compare=False)

    @property
    def files(self) -> list[str]:
        return sorted(
            name for record in self.summary["commands"].values() for name in record["files"]
        )

    @property
    def tables(self) -> list[str]:
        return [name.removesuffix(".parquet") for name in self.files if name.endswith(".parquet")]

    def table(self, name: str, max_rows: int | None = None) -> pa.Table | None:
        """Return the Arrow table `name`, or None if the run has no such table.

        With `max_rows`, sample at most that many rows from a few evenly spaced parts.
        """
        if name not in self.tables:
            return None
        if max_rows is None:
            return self.store.get_table(name)
        parts = self.store.list_parts(name)
        sampled_parts = parts[:: -(-len(parts) // MAX_SAMPLED_PARTS)]
        samples = (
            sample_table_rows(self.store.get_part(name, part), max_rows) for part in sampled_parts
        )
        return sample_table_rows(pa.concat_tables(samples), max_rows)

    def iter_parts(self, name: str) -> Iterator[pa.Table]:
        """Yield the parts of table `name`, one at a time."""
        return (self.store.get_part(name, part) for part in self.store.list_parts(name))

    def __getitem__(self, name: str) -> Any:
        if name not in self.tables:
            raise KeyError(f"Unknown table '{name}'. Available tables: {', '.join(self.tables)}.")
        if self.spark is not None and isinstance(self.store, DirectoryStore):
            from graphsep_spark.runtime.spark import read_parquet

            url = f"{self.store.url}/{name}.parquet"
            return read_parquet(self.spark, *(url + part for part in self.store.list_parts(name)))
        return _to_pandas(self.store.get_table(name))

    def by_node(self, name: str) -> Any:
        """Return `result[name]`, sorted by node id if it is a pandas DataFrame."""
        if self.spark:
            return self[name]
        import pandas as pd

        # Converting part by part avoids copying the vectors out of Arrow's buffers.
        return pd.concat(map(_to_pandas, self.iter_parts(name))).sort_values(
            "node", ignore_index=True
        )

    def report(self) -> str:
        """Render the report as one HTML page."""
        from graphsep_spark.report.page import render_report

        names = NodeNames(self.table("names"))

        def read_table(name: str, max_rows: int | None = None) -> pa.Table | None:
            table = self.table(name, max_rows)
            return names.label_ids(table) if table else table

        return render_report(self.summary, read_table)

    def can_render(self) -> bool:
        """Return whether the summary has the structure that the renderers expect."""
        from graphsep_spark.report.page import render_report

        try:
            repr(self)
            render_report(self.summary, lambda *_: None)
        except Exception:  # a summary without a checksum may contain anything
            return False
        return True

    def __repr__(self) -> str:
        from graphsep_spark.report.headlines import format_headlines

        return "\n".join(format_headlines(self.summary))

    def _repr_html_(self) -> str:
        # An iframe keeps the report's styles out of the notebook.
        page = html.escape(self.report())
        style = "width:100%;height:640px;border:0"
        return f'<iframe srcdoc="{page}" sandbox="allow-scripts" style="{style}"></iframe>'


def _to_pandas(table: pa.Table) -> Any:
    frame = table.to_pandas()
    frame.attrs = get_pandas_attrs(table.schema)
    return frame


def is_run_result(source: Any) -> bool:
    """Return whether `source` is a Result or a run directory with published results."""
    if isinstance(source, str | os.PathLike):
        return PublishedDirectory(to_absolute_url(source)).read_manifest() is not None
    return isinstance(source, Result)


def open_result(folder: str | os.PathLike[str] | Result) -> Result:
    """Open the results in the run directory `folder`. A Result is returned unchanged."""
    if isinstance(folder, Result):
        return folder
    url = to_absolute_url(folder)
    manifest = PublishedDirectory(url).read_manifest()
    if manifest is None:
        raise InputError(
            f"{redact_credentials(url)} is not a finished run folder: it has no {SUMMARY_FILE}."
        )
    result = Result(manifest.summary, PublishedDirectory(url).open_table_store(manifest))
    if not manifest.checksums and not result.can_render():
        result = Result(build_minimal_summary(result.files), result.store)
    if UNKNOWN_COMMAND in result.summary["commands"]:
        log.warning("%s has no valid summary for some of its tables.", redact_credentials(url))
    return result
