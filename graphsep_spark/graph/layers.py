"""Read several networks over the same nodes: their union, and one layer for each."""

import os
from collections.abc import Collection, Mapping
from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np
import pyarrow as pa
from scipy import sparse

from graphsep_spark.errors import InputError
from graphsep_spark.graph.graph import Graph, create_graph, store_ids
from graphsep_spark.graph.ignored_attributes import AttributeFlag
from graphsep_spark.graph.loading import Network, read_network
from graphsep_spark.graph.selection import GraphSelection
from graphsep_spark.io.files import is_path
from graphsep_spark.io.networks.role_tables import split_networks
from graphsep_spark.io.nodes.matching import find_indices
from graphsep_spark.io.tables.batch import cast_to_string
from graphsep_spark.redaction import redact_credentials
from graphsep_spark.runtime.limits import require_memory
from graphsep_spark.runtime.resources import Resources
from graphsep_spark.settings.option import format_flag
from graphsep_spark.settings.reading import FileSettings, ReadingSettings
from graphsep_spark.storage.files import compute_digest
from graphsep_spark.storage.store import Store
from graphsep_spark.summary_records import DroppedRows, SummaryEntries, SummaryRecord

MAX_NETWORK_COUNT = 50
UNION_BYTES_PER_EDGE = 120  # on the driver, to list the edges of all networks and merge them


@dataclass(frozen=True)
class LayeredNetwork(Network):
    """A union graph, and its networks by name. `layers` is empty for a single network.

    Each layer has the union's node indices and shards. A node that it lacks has degree zero.
    """

    layers: Mapping[str, Graph] = field(default_factory=dict)


@dataclass(frozen=True)
class _LayerMetadata:
    edge_count: int


def read_networks(
    resources: Resources,
    source: Any,
    settings: FileSettings,
    unsupported_flags: Collection[AttributeFlag] = (),
    selection: GraphSelection | None = None,
) -> LayeredNetwork:
    """Read one network, a list or dict of networks, or a table with `network_column`."""
    sources, records = _name_sources(source), list[SummaryRecord]()
    first_source = next(iter(sources.values()))
    plain_settings = FileSettings(weighted=bool(settings.weighted), directed=False, bipartite=False)
    if len(sources) == 1 and not settings.network_column:
        network = read_network(resources, first_source, settings, unsupported_flags, selection)
        return LayeredNetwork(network.graph, network.summary_records)
    for name in ("directed", "bipartite", "as_of"):
        if getattr(settings, name, None) or getattr(selection, name, None) is not None:
            raise InputError(f"{format_flag(name)} is not supported with several networks.")
    if settings.network_column:
        if len(sources) > 1:
            raise InputError("--network-column needs one table, but several were passed.")
        sources, table_summary = split_networks(first_source, ReadingSettings(**vars(settings)))
        records, settings = [DroppedRows(table_summary.get("dropped", {}))], plain_settings
    if len(sources) > MAX_NETWORK_COUNT:
        raise InputError(
            f"There are {len(sources):,} networks, but at most {MAX_NETWORK_COUNT} are supported."
            " Check --network-column."
        )
    graphs, warnings = {}, list[str]()
    for name, layer_source in sources.items():
        network = read_network(resources, layer_source, settings, ["directed"])
        graphs[name] = network.graph
        for record in network.summary_records:
            if isinstance(record, DroppedRows):
                records.append(DroppedRows(record.counts, name))
            elif isinstance(record, SummaryEntries):
                warnings += (f"{name}: {line}" for line in record.values.get("unused", ()))
    union = read_network(
        resources, _list_edges(resources, graphs.values()), plain_settings, selection=selection
    )
    layers = {name: _build_layer(resources, graph, union.graph) for name, graph in graphs.items()}
    sizes = [
        {"name": name, "nodes": graph.node_count, "edges": graph.edge_count}
        for name, graph in graphs.items()
    ]
    input_entries = {"read_as": f"{len(graphs)} networks: {', '.join(graphs)}"}
    records += [
        *(record for record in union.summary_records if not isinstance(record, DroppedRows)),
        SummaryEntries("graph", {"networks": sizes}),
        SummaryEntries("input", input_entries | ({"unused": warnings} if warnings else {})),
    ]
    key = compute_digest(union.graph.key, [(name, graph.key) for name, graph in graphs.items()])
    return LayeredNetwork(replace(union.graph, key=key), tuple(records), layers)


def _name_sources(source: Any) -> dict[str, Any]:
    """Return the networks in `source` by name: a dict's keys, or the paths' distinct parts."""
    if isinstance(source, Mapping) and source and all(map(_is_network, source.values())):
        return {str(name): network for name, network in source.items()}
    if not (isinstance(source, list | tuple) and source and all(map(_is_network, source))):
        return {"network": source}
    if all(map(is_path, source)):
        paths = [redact_credentials(os.fspath(path)).rstrip("/") for path in source]
        stems = [os.path.basename(path).partition(".")[0] for path in paths]
        parents = [os.path.basename(os.path.dirname(path)) for path in paths]
        for names in (stems, parents, paths):
            if len({*names} - {""}) == len(source):
                return dict(zip(names, source, strict=True))
    return {f"network {number}": network for number, network in enumerate(source, 1)}


def _is_network(value: Any) -> bool:
    """Return whether `value` is a whole network, and not one edge or one array of a network."""
    is_edge_list = isinstance(value, list) and bool(value) and isinstance(value[0], tuple)
    has_edges = any(hasattr(value, name) for name in ("edges", "columns", "nnz"))
    return is_path(value) or is_edge_list or has_edges


def _list_edges(resources: Resources, graphs: Collection[Graph]) -> pa.Table:
    """Return the edges of all `graphs`, and a self loop for each isolated node.

    Each graph's weights are scaled to a mean of one, so that their units do not matter.
    """
    required_bytes = UNION_BYTES_PER_EDGE * sum(graph.edge_count for graph in graphs)
    require_memory(required_bytes, resources.limits.free_bytes, "The union", "use fewer networks")
    has_same_id_type, tables = len({graph.ids.type for graph in graphs}) == 1, []
    for graph in graphs:
        ids = graph.ids if has_same_id_type else cast_to_string(graph.ids)
        edges = sparse.triu(graph.read_edge_rows(), format="coo")
        isolated_nodes = np.flatnonzero(graph.degrees == 0)
        columns = {
            name: ids.take(np.append(nodes, isolated_nodes))
            for name, nodes in (("src", edges.row), ("dst", edges.col))
        }
        if graph.weighted:
            weights = edges.data / edges.data.mean(dtype=float)
            columns["weight"] = np.append(weights, np.ones(len(isolated_nodes)))
        tables.append(pa.table(columns))
    return pa.concat_tables(tables)


def _build_layer(resources: Resources, graph: Graph, union: Graph) -> Graph:
    stage = resources.run_stage("layer", _reindex_graph, graph, union, union.cuts)
    return Graph(stage.store, union.cuts, stage.metadata.edge_count, stage.key)


def _reindex_graph(
    resources: Resources, store: Store, graph: Graph, union: Graph, cuts: tuple[int, ...]
) -> _LayerMetadata:
    """Store the edges of `graph` with the node indices of `union`."""
    indices, edges = find_indices(graph.ids, union.ids), graph.read_edge_rows().tocoo()
    shape = union.node_count, union.node_count
    matrix = sparse.csr_array((edges.data, (indices[edges.row], indices[edges.col])), shape)
    matrix.sort_indices()
    layer = create_graph(store, np.diff(matrix.indptr), cuts)
    for shard in layer.shards:
        entries = slice(*matrix.indptr[list(cuts[shard : shard + 2])])
        store.put(f"indices/{shard}", matrix.indices[entries].astype(np.uint32))
        store_ids(store, shard, union.read_shard_ids(shard))
        if graph.weighted:
            store.put(f"weights/{shard}", matrix.data[entries])
    return _LayerMetadata(layer.edge_count)
