"""The join of a previous run's node ids with the current graph's, computed on the workers."""

from collections.abc import Callable, Sequence
from functools import partial
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from graphsep_spark.embedding.space import EmbeddingSpace
from graphsep_spark.graph.graph import Graph
from graphsep_spark.io.tables.batch import cast_to_string
from graphsep_spark.runtime.workers import Workers

MAX_PARTS_PER_TASK = 32  # a task hashes this many parts' ids, then scans the graph's ids once


def join_ids(
    workers: Workers,
    graph: Graph | EmbeddingSpace,
    read_ids: Callable[[Any], pa.ChunkedArray],
    parts: Sequence[Any],
) -> list[np.ndarray]:
    """Return, for each of `parts`, the index in `graph` of each id in `read_ids(part)`, or -1.

    The ids must be distinct. 7 matches "7". No process holds more than one task's ids.
    """
    group_size = min(-(-len(parts) // workers.slot_count), MAX_PARTS_PER_TASK)
    groups = [parts[start : start + group_size] for start in range(0, len(parts), group_size)]
    results = workers.map(partial(_join_parts, graph, read_ids), groups)
    return [node_indices for group in results for node_indices in group]


def _join_parts(
    graph: Graph | EmbeddingSpace, read_ids: Callable[[Any], pa.ChunkedArray], parts: Sequence[Any]
) -> list[np.ndarray]:
    part_ids = [read_ids(part) for part in parts]
    ids = pa.concat_arrays([column.combine_chunks() for column in part_ids])
    node_indices = np.full(len(ids), -1, np.int32)
    # Each lookup rebuilds the hash table of `ids`, so probe it with as many ids as it has.
    probe_size = max(len(ids), 1 << 16)
    for start in range(0, graph.node_count, probe_size):
        graph_ids = graph.read_ids(slice(start, min(start + probe_size, graph.node_count)))
        if graph_ids.type != ids.type:
            graph_ids, ids = cast_to_string(graph_ids), cast_to_string(ids)
        positions = pc.index_in(graph_ids, value_set=ids).fill_null(-1).to_numpy()
        node_indices[positions[positions >= 0]] = start + np.flatnonzero(positions >= 0)
    return np.split(node_indices, np.cumsum([len(column) for column in part_ids])[:-1])
