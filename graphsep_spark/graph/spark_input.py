"""Read the input network on Spark: run the edge readers in tasks, then build the graph."""

import os
from collections import Counter
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import replace
from functools import partial
from typing import Any

import pyarrow as pa
from pyspark import TaskContext
from pyspark.sql import functions as F

from graphsep_spark.errors import InputError
from graphsep_spark.graph.edge_values import EdgeAttributes
from graphsep_spark.graph.graph import Graph
from graphsep_spark.graph.partitioning import TaskBudget
from graphsep_spark.graph.selection import GraphSelection
from graphsep_spark.graph.spark_build import build_graph_on_spark
from graphsep_spark.graph.spark_codes import EdgePartStatistics
from graphsep_spark.io.networks.endpoints import build_edge_reader
from graphsep_spark.io.networks.source import (
    EdgePartition,
    EdgeReader,
    build_isolated_nodes,
    select_graph_columns,
)
from graphsep_spark.io.tables.batch import RowBatch
from graphsep_spark.io.tables.table import SparkTable
from graphsep_spark.runtime.engine import TASKS_PER_SLOT
from graphsep_spark.runtime.spark import Batches, SparkEngine
from graphsep_spark.runtime.spark_parts import MaterializedFrame
from graphsep_spark.runtime.spark_session import is_spark_frame
from graphsep_spark.settings.reading import ReadingSettings
from graphsep_spark.storage.files import list_names, read_json, write_json
from graphsep_spark.storage.store import DirectoryStore, put_arrow
from graphsep_spark.storage.urls import to_absolute_url


def load_graph_on_spark(
    source: Any,
    settings: ReadingSettings,
    engine: SparkEngine,
    selection: GraphSelection,
    store: DirectoryStore,
    budget: TaskBudget,
    dropped_counts: Counter[str],
) -> tuple[Graph, dict[str, Any]]:
    """Build the graph of `source`, and return it with the reader's input metadata."""
    scratch_store = store.get_child("work")
    attributes = EdgeAttributes(bool(settings.directed), bool(settings.weighted))
    counts_directory = f"{scratch_store.url}/dropped"
    if is_spark_frame(source):
        edges, input_metadata = _read_dataframe(
            source, settings, selection, scratch_store, counts_directory
        )
    else:
        source = to_absolute_url(source) if isinstance(source, str | os.PathLike) else source
        edge_source = selection.open_edges(source, settings)
        partition_count, input_metadata = len(edge_source.partitions), edge_source.summary
        partition_indices = engine.spark.range(
            0, partition_count, 1, min(partition_count, TASKS_PER_SLOT * engine.slot_count) or 1
        )
        read_edges = partial(
            _read_edge_batches,
            partial(_select_partitions, edge_source.partitions),
            counts_directory,
        )
        edges = MaterializedFrame.from_frame(
            partition_indices, scratch_store, read_edges, EdgePartStatistics.from_edges
        )
    for name in list_names(counts_directory):
        if name.endswith(".json"):
            dropped_counts.update(read_json(f"{counts_directory}/{name}"))
    graph = build_graph_on_spark(edges, attributes, engine, store, budget, dropped_counts)
    scratch_store.clear()
    return graph, input_metadata


def _read_dataframe(
    source: Any,
    settings: ReadingSettings,
    selection: GraphSelection,
    scratch_store: DirectoryStore,
    counts_directory: str,
) -> tuple[MaterializedFrame, dict]:
    """Store the edges of a DataFrame or GraphFrame as parts. Also return the input metadata."""
    is_graphframe = not hasattr(source, "columns")
    if is_graphframe and settings.bipartite:
        raise InputError(
            "--bipartite requires two ID sets, and a GraphFrame has one. Pass its `edges`."
        )
    table = SparkTable(source.edges if is_graphframe else source)
    reader, columns = build_edge_reader(table, settings, bool(settings.weighted))
    input_metadata = reader.read_edges(table, columns).summary
    get_partitions = partial(_wrap_batches_as_partition, reader)
    if timed_settings := selection.get_timed_settings(settings, input_metadata):
        reader, columns = build_edge_reader(table, timed_settings, reader.with_weights, "time")
        get_partitions = partial(
            _filter_batches_by_time, reader, replace(selection, extra_nodes=None)
        )
    frame = table.frame.select([F.col(f"c{k}").alias(role) for role, k in columns.items()])
    edges = MaterializedFrame.from_frame(
        frame,
        scratch_store,
        partial(_read_edge_batches, get_partitions, counts_directory),
        EdgePartStatistics.from_edges,
    )
    if is_graphframe and not timed_settings:
        id_type = "long" if pa.types.is_integer(reader.id_type) else "string"
        ids = source.vertices.where(F.col("id").isNotNull()).select(F.col("id").cast(id_type))
        nodes = MaterializedFrame.from_frame(
            ids, scratch_store, partial(_declare_nodes, reader), EdgePartStatistics.from_edges
        )
        edges = edges.append_parts(nodes)
    if selection.extra_nodes is not None:
        rows = build_isolated_nodes(selection.extra_nodes.cast(reader.id_type), reader.with_weights)
        extra_part = pa.Table.from_batches([rows])
        put_arrow(scratch_store, "extra-nodes", extra_part)
        statistics = EdgePartStatistics.from_edges(extra_part)
        edges = edges.append_parts(MaterializedFrame(scratch_store, ["extra-nodes"], [statistics]))
    return edges, input_metadata


def _declare_nodes(reader: EdgeReader, batches: Batches) -> Batches:
    """Convert batches of vertex IDs to edge rows with a null `dst`."""
    return (
        build_isolated_nodes(batch.column(0).cast(reader.id_type), reader.with_weights)
        for batch in batches
    )


def _select_partitions(
    partitions: Sequence[EdgePartition], partition_indices: Batches
) -> Iterable[EdgePartition]:
    return (
        partitions[index] for batch in partition_indices for index in batch.column(0).to_pylist()
    )


def _wrap_batches_as_partition(reader: EdgeReader, batches: Batches) -> Iterable[EdgePartition]:
    def iter_row_batches(dropped_counts: Counter[str]) -> Iterator[RowBatch]:
        for batch in filter(len, batches):
            columns = dict(zip(batch.schema.names, batch.columns, strict=True))
            yield RowBatch(columns, lambda row: SparkTable.source_name)

    return [partial(reader, iter_row_batches)]


def _filter_batches_by_time(
    reader: EdgeReader, selection: GraphSelection, batches: Batches
) -> Iterable[EdgePartition]:
    partitions = _wrap_batches_as_partition(reader, batches)
    return [selection.filter_partition(partition, reader.settings) for partition in partitions]


def _read_edge_batches(
    get_partitions: Callable[[Batches], Iterable[EdgePartition]],
    counts_directory: str,
    batches: Batches,
) -> Batches:
    """Yield edge batches. Dropped-row counts go to a file per partition, so retries count once."""
    dropped_counts: Counter[str] = Counter()
    for partition in get_partitions(batches):
        yield from map(select_graph_columns, partition(dropped_counts))
    if dropped_counts:
        context: Any = TaskContext.get()
        write_json(f"{counts_directory}/{context.partitionId()}.json", dropped_counts)
