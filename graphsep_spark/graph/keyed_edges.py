"""Read edge tables whose rows carry a key: a timestamp, a layer or a weight."""

import logging
from dataclasses import dataclass
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from graphsep_spark.graph.ignored_attributes import (
    ATTRIBUTE_FLAGS,
    reject_unsupported_flags,
    warn_about_ignored_attributes,
)
from graphsep_spark.graph.loading import Network, read_network
from graphsep_spark.io.networks.edges import open_edges
from graphsep_spark.io.networks.role_tables import read_table
from graphsep_spark.runtime.limits import MemoryBudget
from graphsep_spark.runtime.resources import Resources
from graphsep_spark.runtime.spark_catalog import find_source_session
from graphsep_spark.settings.reading import FileSettings, ReadingSettings
from graphsep_spark.summary_records import DroppedRows, SummaryEntries

log = logging.getLogger(__name__)
ROW_BYTES = 120  # peak per row beyond the table: cleaning, indexing and sorting the graph
RETAINED_ROW_BYTES = 60  # retained per row after the static graph is built
CELL_BYTES = 100  # per cell of a Spark table collected through pandas


@dataclass(frozen=True)
class KeyedEdges:
    """Edge rows with a key. Row i joins nodes `src[i]` and `dst[i]` of the union `network`."""

    network: Network
    keys: pa.ChunkedArray
    src: np.ndarray
    dst: np.ndarray
    memory: MemoryBudget  # the budget that remains after loading the rows


def read_keyed_edges(
    resources: Resources, source: Any, key_column: str, file_settings: FileSettings
) -> KeyedEdges:
    """Read rows of (`key_column`, node, node). Self-loops are dropped; their nodes are kept."""
    reject_unsupported_flags(file_settings, ATTRIBUTE_FLAGS)
    memory = MemoryBudget(resources.limits.driver_bytes)
    with resources.time_step("read"):
        table, notes = read_edge_rows(source, key_column, file_settings, memory)
    log.info("Read the network as %s", notes["read_as"])
    warn_about_ignored_attributes(file_settings, notes, ATTRIBUTE_FLAGS)
    static_edges = open_edges(table.select(["src", "dst"]), ReadingSettings())
    network = read_network(resources, static_edges, FileSettings(directed=False))
    src, dst = (find_indices(table[column], network.graph.ids) for column in ("src", "dst"))
    is_not_loop = src != dst
    summary_records = (
        *(record for record in network.summary_records if not isinstance(record, SummaryEntries)),
        SummaryEntries("input", notes),
        DroppedRows(notes["dropped"], "rows"),
        # The static graph merges repeated edges, but these analyses keep them: cancel that count.
        DroppedRows({"repeated_edges": network.graph.edge_count - is_not_loop.sum()}),
    )
    remaining_memory = memory.reserve_bytes(table.nbytes + RETAINED_ROW_BYTES * len(table))
    network = Network(network.graph, summary_records)
    return KeyedEdges(
        network,
        table[key_column].filter(is_not_loop),
        src[is_not_loop],
        dst[is_not_loop],
        remaining_memory,
    )


def read_edge_rows(
    source: Any,
    key_column: str,
    file_settings: FileSettings,
    memory: MemoryBudget,
    *extra_columns: str,
) -> tuple[pa.Table, dict[str, Any]]:
    """Return the columns `key_column`, `src`, `dst` and `extra_columns`, and the reader's notes."""

    def check_memory(row_count: int, table_bytes: int) -> None:
        description = f"A table of at least {row_count:,} rows"
        memory.require_bytes(
            table_bytes + ROW_BYTES * row_count, description, "filter the table first"
        )

    settings = ReadingSettings(**vars(file_settings))
    return read_table(
        _collect_spark_table(source, memory),
        (key_column, "src", "dst", *extra_columns),
        settings,
        check_memory,
    )


def find_indices(values: Any, ids: pa.Array) -> np.ndarray:
    """Return the index of each value in `ids`, or -1. Both must come from the same input."""
    return pc.fill_null(pc.index_in(values.cast(ids.type), value_set=ids), -1).to_numpy()


def _collect_spark_table(source: Any, memory: MemoryBudget) -> Any:
    """Collect a Spark table to the driver if it fits `memory`. Return other sources unchanged."""
    if (spark := find_source_session(source)) is None:
        return source
    frame = spark.table(source) if isinstance(source, str) else source
    frame = frame if hasattr(frame, "columns") else frame.edges
    row_count = frame.count()
    required_bytes = CELL_BYTES * row_count * len(frame.columns)
    description = f"Collecting {row_count:,} rows from Spark"
    memory.require_bytes(required_bytes, description, "select fewer rows and columns")
    return frame.toPandas()
