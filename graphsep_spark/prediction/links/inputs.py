"""From the stored graph and the user's tables to node ids and `Edges`."""

import hashlib
from dataclasses import replace
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from graphsep_spark.errors import InputError
from graphsep_spark.graph.graph import Graph
from graphsep_spark.graph.keyed_edges import read_edge_rows
from graphsep_spark.graph.loading import Network
from graphsep_spark.graph.shared_arrays import SharedArray
from graphsep_spark.io.nodes.features import find_unknown_ids
from graphsep_spark.io.nodes.matching import find_indices
from graphsep_spark.io.tables.times import parse_times
from graphsep_spark.prediction.links.edges import Edges, PairSpace, is_in_sorted
from graphsep_spark.runtime.limits import MemoryBudget
from graphsep_spark.settings.reading import FileSettings, ReadingSettings
from graphsep_spark.storage.store import Store
from graphsep_spark.summary_records import DroppedRows, SummaryEntries

MIN_EDGE_COUNT = 20  # a tenth of them is hidden, and then a tenth of the rest


def collect_ids(
    graph: Graph, features: Any, settings: ReadingSettings
) -> tuple[pa.Array, np.ndarray]:
    """Return the sorted ids of the graph and of `features`, and the index of each graph node."""
    if features is None:
        return graph.ids.take(graph.id_order), graph.id_ranks
    ids = pa.concat_arrays([graph.ids, find_unknown_ids(features, graph.ids, settings)])
    order = pc.sort_indices(ids).to_numpy().astype(np.int64)
    return ids.take(order), np.argsort(order)[: graph.node_count]


def build_pair_space(graph: Graph, ids: pa.Array) -> PairSpace:
    """Return the space of pairs of `ids`. Raises InputError if `graph` has too few edges."""
    if graph.edge_count < MIN_EDGE_COUNT:
        raise InputError(
            f"The network has {graph.edge_count} edges. Link prediction needs {MIN_EDGE_COUNT}."
        )
    left_count = count_left_nodes(graph, ids)
    return PairSpace(len(ids), graph.directed and not left_count, left_count)


def count_left_nodes(graph: Graph, ids: pa.Array) -> int:
    """Return how many of `ids` are on the left side, or 0 unless `graph` is bipartite."""
    return pc.sum(pc.starts_with(ids, "left:")).as_py() if graph.bipartite else 0


def store_edges(graph: Graph, node_indices: SharedArray, space: PairSpace, store: Store) -> Edges:
    """Store the edges of `graph`, whose node i is `node_indices[i]` in `space`. Runs as a task."""
    indices, parts = node_indices.values, []
    for span in map(graph.get_shard_span, graph.shards):
        rows = graph.read_edge_rows(span, "out")
        src, dst = indices[span].repeat(np.diff(rows.indptr)), indices[rows.indices]
        is_kept = graph.directed | (src < dst)
        if space.left_count and (src > dst)[is_kept].any():
            raise InputError("Links between two sides have no direction. Omit --directed.")
        parts.append((space.pack_pairs(src[is_kept], dst[is_kept]), rows.data[is_kept]))
    pairs, values = map(np.concatenate, zip(*parts, strict=True))
    weights = values[np.argsort(pairs)] if graph.weighted else None
    pairs.sort()
    key = f"{graph.key}-{space}-{hash_arrays(indices)}"
    return Edges.from_columns(store, space, key, pairs=pairs, weights=weights)


def hash_arrays(*arrays: np.ndarray | None) -> str:
    """Return a hash of the contents of the `arrays` that are not None."""
    digest = hashlib.sha256()
    for array in arrays:
        if array is not None:
            digest.update(np.ascontiguousarray(array).data)
    return digest.hexdigest()


def get_input_summary(network: Network) -> dict[str, Any]:
    """Return the reader's summary of the edge list."""
    records = (record for record in network.summary_records if isinstance(record, SummaryEntries))
    return dict(next(record.values for record in records if record.section == "input"))


def resolve_time_column(setting: str, network: Network) -> str | None:
    """Return the column that `--time-column` selects, or None."""
    input_summary = get_input_summary(network)
    name = {"auto": input_summary.get("times_in"), "none": None}.get(setting, setting)
    if name and "columns" not in input_summary:
        raise InputError("--time-column needs a table of edges, and this network is not a table.")
    return name


def read_timed_rows(
    network: Network, source: Any, time_column: str, settings: FileSettings, memory: MemoryBudget
) -> pa.Table:
    """Read the edge list again, as `src`, `dst`, any `weight`, and `time` as a dense rank."""
    input_summary, graph = get_input_summary(network), network.graph
    dropped = (record for record in network.summary_records if isinstance(record, DroppedRows))
    has_zeros = any(record.counts.get("weight 0") for record in dropped)
    if has_zeros and input_summary.get("weights_in") in (time_column, f"column {time_column}"):
        raise InputError("The time 0 was read as a weight of 0. Name the two ends with --columns.")
    needs_weights = graph.weighted or has_zeros or settings.has_weight_bounds
    weight_column = input_summary.get("weights_in", settings.weight_column)
    settings = replace(
        settings,
        columns=(time_column, *input_summary["columns"]),
        weight_column=weight_column if needs_weights else None,
        bipartite=graph.bipartite,
        weighted=graph.weighted,
    )
    try:
        table, _ = read_edge_rows(source, "time", settings, memory, *["weight"] * graph.weighted)
        times = parse_times(table["time"], ReadingSettings(**vars(settings)))
    except InputError as error:
        raise InputError(f"{error} To ignore times, give --time-column none.") from None
    time_ranks = np.unique(times, return_inverse=True)[1]
    return table.drop_columns("time").append_column("time", pa.array(time_ranks))


def add_times(edges: Edges, rows: pa.Table, ids: pa.Array, store: Store) -> Edges:
    """Return `edges` with the events in `rows`, the result of `read_timed_rows`."""
    pairs = edges.space.pack_pairs(*(find_indices(rows[end], ids) for end in ("src", "dst")))
    times = rows["time"].to_numpy()
    order = np.lexsort((times, pairs))
    order = order[is_in_sorted(pairs[order], edges.pairs)]  # drops loops
    pairs, times = pairs[order], times[order]
    if not is_in_sorted(edges.pairs, pairs).all():
        raise InputError("The edge list changed while it was read. Read a fixed copy.")
    weights = rows["weight"].to_numpy()[order] if "weights" in edges.columns else None
    key = f"{edges.key}-{hash_arrays(pairs, times, weights)}"
    return Edges.from_events(store, edges.space, key, pairs, times, weights)
