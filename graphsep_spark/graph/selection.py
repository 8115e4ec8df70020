"""Restrict a network's edges to those known at a time, and add nodes that have no edge."""

from collections import Counter
from collections.abc import Iterator
from dataclasses import dataclass, replace
from functools import partial
from typing import Any

import pyarrow as pa

from graphsep_spark.errors import InputError
from graphsep_spark.io.networks.edges import open_edges, open_graph_edges
from graphsep_spark.io.networks.source import EdgePartition, EdgeSource
from graphsep_spark.io.tables.batch import cast_to_string
from graphsep_spark.io.tables.times import compare_to_cutoff, parse_times
from graphsep_spark.settings.reading import ReadingSettings
from graphsep_spark.storage.files import compute_digest


@dataclass(frozen=True)
class GraphSelection:
    """Changes to the input network, applied by the tasks that read it."""

    as_of: Any = None  # edges with a later time are dropped
    time_column: str = "auto"
    extra_nodes: pa.Array | None = None

    @property
    def key(self) -> str:
        ids = [] if self.extra_nodes is None else cast_to_string(self.extra_nodes).to_pylist()
        return compute_digest(str(self.as_of), self.time_column, ids)

    def open_edges(self, source: Any, settings: ReadingSettings) -> EdgeSource:
        """Open a file or an in-memory graph with the selection applied."""
        edges = open_graph_edges(source, settings)
        if timed_settings := self.get_timed_settings(settings, edges.summary):
            edges = open_edges(source, timed_settings, bool(settings.weighted), "time")
            partitions = [self.filter_partition(part, settings) for part in edges.partitions]
            edges = replace(edges, partitions=partitions)
        if self.extra_nodes is not None:
            edges = edges.declare_nodes(self.extra_nodes, bool(settings.weighted))
        return edges

    def get_timed_settings(
        self, settings: ReadingSettings, summary: dict[str, Any]
    ) -> ReadingSettings | None:
        """Return settings that read (time, src, dst) of the input that `summary` describes.

        Returns None if the edges are not filtered by time.
        """
        if self.as_of is None or self.time_column == "none":
            return None
        column = summary.get("times_in") if self.time_column == "auto" else self.time_column
        if column is None or "columns" not in summary:
            raise InputError(
                "--as-of requires a table of edges with a time column. Name it with --time-column,"
                " or pass --time-column none if every edge was known at that time."
            )
        weight_column = summary.get("weights_in", settings.weight_column)
        return replace(
            settings,
            columns=(column, *summary["columns"]),
            weight_column=None if weight_column == column else weight_column,
            bipartite=bool(summary.get("two_sides")),
        )

    def filter_partition(
        self, partition: EdgePartition, settings: ReadingSettings
    ) -> EdgePartition:
        """Return a partition without the rows of `partition` that are later than `as_of`."""
        return partial(_iter_known_edges, partition, self.as_of, settings)


def _iter_known_edges(
    partition: EdgePartition, as_of: Any, settings: ReadingSettings, dropped: Counter[str]
) -> Iterator[pa.RecordBatch]:
    for rows in partition(dropped):
        if len(rows) and "time" in rows.schema.names:  # other batches only declare nodes
            is_known = compare_to_cutoff(parse_times(rows["time"], settings), as_of, settings)
            dropped["later than --as-of"] += int((~is_known).sum())
            yield rows.filter(pa.array(is_known))
