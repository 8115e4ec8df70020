"""Read the input network into a stored graph, on either engine."""

import hashlib
import logging
import os
import uuid
from collections import Counter
from collections.abc import Collection
from dataclasses import dataclass
from functools import partial
from typing import Any

import numpy as np
import pyarrow as pa

from graphsep_spark.errors import InputError, TooLargeError
from graphsep_spark.graph.build import build_graph
from graphsep_spark.graph.graph import EDGE_VALUES, Graph
from graphsep_spark.graph.ignored_attributes import (
    AttributeFlag,
    reject_unsupported_flags,
    warn_about_case_variants,
    warn_about_ignored_attributes,
)
from graphsep_spark.graph.partitioning import TaskBudget
from graphsep_spark.graph.selection import GraphSelection
from graphsep_spark.io.networks.source import EdgePartition, EdgeSource, select_graph_columns
from graphsep_spark.runtime.engine import Engine
from graphsep_spark.runtime.limits import subtract_interpreter_bytes
from graphsep_spark.runtime.resources import Resources
from graphsep_spark.runtime.spark_catalog import find_source_session, get_table_key, is_table_name
from graphsep_spark.runtime.spark_session import is_spark_frame
from graphsep_spark.settings.reading import FileSettings, ReadingSettings
from graphsep_spark.storage.files import compute_digest, digest_files, path_exists
from graphsep_spark.storage.store import DirectoryStore, Store
from graphsep_spark.summary_records import (
    DroppedRows,
    SummaryEntries,
    SummaryFields,
    SummaryRecord,
    to_json_value,
)

log = logging.getLogger(__name__)
BYTES_PER_ROW = 40  # memory to build a graph in one process, excluding the IDs
BYTES_PER_ATTRIBUTED_ROW = 100  # the same, with directions or weights


@dataclass(frozen=True)
class GraphSummary(SummaryFields):
    """Size of the input graph."""

    section = "graph"
    nodes: int
    edges: int
    max_degree: int


@dataclass(frozen=True)
class Network:
    """A stored graph, and the summary records that describe how it was read."""

    graph: Graph
    summary_records: tuple[SummaryRecord, ...]

    @property
    def key(self) -> str:
        return self.graph.key

    @property
    def is_weighted(self) -> bool:
        """Whether the input had weights. The graph stores them only with `weighted=True`."""
        summary_entries = (
            record.values for record in self.summary_records if isinstance(record, SummaryEntries)
        )
        return any(entries.get("weights", "none") != "none" for entries in summary_entries)


@dataclass(frozen=True)
class _KeyedSource:
    """The input network, and the key that identifies it in the stage cache."""

    content: Any
    key: str


@dataclass(frozen=True)
class _GraphMetadata:
    """Cached result of the graph stage."""

    cuts: tuple[int, ...]
    edge_count: int
    reciprocal_count: int  # edges listed in both directions
    content_key: str
    input_metadata: dict[str, Any]
    dropped_counts: dict[str, int]


def read_network(
    resources: Resources,
    source: Any,
    settings: FileSettings,
    unsupported_flags: Collection[AttributeFlag] = (),
    selection: GraphSelection | None = None,
) -> Network:
    """Read a network and build its graph. A Spark input is computed on its own session.

    Raises InputError if `settings` enables any of `unsupported_flags`.
    """
    reject_unsupported_flags(settings, unsupported_flags)
    if resources.may_use_spark:
        resources.session = find_source_session(source)
    with resources.time_step("read"):
        # A source without a key never matches a cached stage.
        key = _compute_source_key(resources, source) or uuid.uuid4().hex
        stage = resources.run_stage(
            "graph",
            _compute_graph_stage,
            _KeyedSource(source, key),
            settings,
            selection or GraphSelection(),
        )
    metadata = stage.metadata
    graph = Graph(stage.store, metadata.cuts, metadata.edge_count, metadata.content_key)
    if not isinstance(source, EdgeSource):  # the caller that opened it has logged its format
        log.info("Read the network as %s", metadata.input_metadata["read_as"])
    log.info("%s nodes and %s edges", f"{graph.node_count:,}", f"{graph.edge_count:,}")
    graph_summary = GraphSummary(graph.node_count, graph.edge_count, int(graph.degrees.max()))
    has_asymmetric_weights = graph.store.has_array("uneven")
    warning_messages = warn_about_ignored_attributes(
        settings,
        metadata.input_metadata,
        unsupported_flags,
        metadata.reciprocal_count,
        graph.edge_count,
        has_asymmetric_weights,
    )
    input_entries = SummaryEntries(
        "input",
        metadata.input_metadata
        | warn_about_case_variants(graph.ids)
        | ({"unused": warning_messages} if warning_messages else {}),
    )
    return Network(
        graph,
        (
            input_entries,
            graph_summary,
            _summarize_graph_type(graph, metadata.reciprocal_count),
            DroppedRows(metadata.dropped_counts),
        ),
    )


def _compute_source_key(resources: Resources, source: Any) -> str | None:
    """Return the cache key of a file or table, or None if the source cannot be cached."""
    if not (
        isinstance(source, str | os.PathLike) and isinstance(resources.workspace, DirectoryStore)
    ):
        return None
    if is_table_name(source):
        return resources.session and get_table_key(resources.session, os.fspath(source))
    return digest_files(os.fspath(source)) if path_exists(os.fspath(source)) else None


def _summarize_graph_type(graph: Graph, reciprocal_count: int) -> SummaryEntries:
    """Return the summary entries of a weighted, directed or bipartite graph; none otherwise."""
    entries: dict[str, Any] = {"weighted": True} if graph.weighted else {}
    if graph.directed:
        entries |= {"directed": True, "arcs": graph.edge_count + reciprocal_count}
    if graph.bipartite:
        right_node_count = sum(
            int(graph.get_right_side_mask(graph.get_shard_span(shard)).sum())
            for shard in graph.shards
        )
        entries |= {
            "bipartite": True,
            "left_nodes": graph.node_count - right_node_count,
            "right_nodes": right_node_count,
        }
    return SummaryEntries("graph", entries)


def _compute_graph_stage(
    resources: Resources,
    store: Store,
    source: _KeyedSource,
    file_settings: FileSettings,
    selection: GraphSelection,
) -> _GraphMetadata:
    """Read the source, build its graph in `store`, and return the graph's metadata."""
    engine = resources.engine
    budget = TaskBudget.from_limits(resources.limits, resources.engine)
    dropped_counts = Counter[str]()
    settings = ReadingSettings(**vars(file_settings))
    if engine.name == "spark":
        graph, input_metadata = _load_graph_on_spark(
            source.content, settings, engine, selection, store, budget, dropped_counts
        )
    else:
        if is_spark_frame(source.content):
            raise InputError("A Spark DataFrame requires engine='spark' or engine='auto'.")
        edges = selection.open_edges(source.content, settings)
        table = _read_edge_table(
            edges, file_settings, engine, resources.limits.driver_bytes, dropped_counts
        )
        input_metadata = edges.summary
        graph = build_graph(
            table, store, budget, dropped_counts, engine.slot_count, bool(file_settings.directed)
        )
    if input_metadata.get("two_sides"):
        store.put("bipartite", np.empty(0))
    key = _compute_content_key(graph) if isinstance(store, DirectoryStore) else uuid.uuid4().hex
    reciprocal_count = int(store.get("mutual")[0])
    return _GraphMetadata(
        graph.cuts,
        graph.edge_count,
        reciprocal_count,
        key,
        to_json_value(input_metadata),
        to_json_value(dropped_counts),
    )


def _load_graph_on_spark(
    source: Any, settings: ReadingSettings, engine: Any, *args: Any
) -> tuple[Graph, dict]:
    from graphsep_spark.graph.spark_input import load_graph_on_spark  # pyspark is optional

    if is_table_name(source) and engine.spark.catalog.tableExists(source):
        source = engine.spark.table(source)
    return load_graph_on_spark(source, settings, engine, *args)


def _read_edge_table(
    edges: EdgeSource,
    file_settings: FileSettings,
    engine: Engine,
    memory_limit: int,
    dropped_counts: Counter[str],
) -> pa.Table:
    """Read all edges into one table. Raises TooLargeError if they exceed `memory_limit`."""
    batch_bytes: list[int] = []
    bytes_per_row = (
        BYTES_PER_ATTRIBUTED_ROW
        if file_settings.directed or file_settings.weighted
        else BYTES_PER_ROW
    )
    partition_results = engine.map(
        partial(_read_partition, batch_bytes, bytes_per_row, memory_limit), edges.partitions
    )
    for _, counts in partition_results:
        dropped_counts.update(counts)
    schema = pa.schema({"src": edges.id_type, "dst": edges.id_type})
    schema = schema.append(pa.field("weight", pa.float64())) if file_settings.weighted else schema
    return pa.Table.from_batches(
        [batch for batches, _ in partition_results for batch in batches], schema
    )


def _read_partition(
    batch_bytes: list[int], bytes_per_row: int, memory_limit: int, partition: EdgePartition
) -> tuple[list, Counter[str]]:
    """Read one input partition. All threads append their memory use to the shared `batch_bytes`."""
    batches, dropped_counts = [], Counter[str]()
    for batch in partition(dropped_counts):
        batches.append(select_graph_columns(batch))
        batch_bytes.append(batches[-1].nbytes + bytes_per_row * len(batch))
        if sum(batch_bytes) > subtract_interpreter_bytes(memory_limit):
            raise TooLargeError(
                f"The edge list exceeds the {memory_limit / 1e9:.3g} GB memory limit of one"
                " process. Raise --memory, or use --engine spark, which partitions it."
            )
    return batches, dropped_counts


def _compute_content_key(graph: Graph) -> str:
    """Hash the IDs, edges and edge values, independently of input format and sharding."""
    hasher = hashlib.sha256(graph.degrees.data)
    for shard in graph.shards:
        hasher.update(graph.read_adjacency_lists(shard)[1].data)
    for name in EDGE_VALUES:
        for shard in graph.shards if graph.store.has_array(f"{name}/0") else ():
            hasher.update(graph.store.get(f"{name}/{shard}").ravel().data)
    ids = graph.ids
    if pa.types.is_integer(ids.type):
        hasher.update(ids.to_numpy().data)
    else:
        offsets = np.frombuffer(ids.buffers()[1], np.int32, len(ids) + 1)
        hasher.update(offsets.data)
        hasher.update(ids.buffers()[2][: offsets[-1]])
    return compute_digest(hasher.hexdigest())
