"""The node explorer: an embedding map, the result tables, and each node's neighborhood.

This module selects and encodes the data, within fixed bounds. templates/explorer.js displays it.
"""

from dataclasses import dataclass
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from graphsep_spark.report.charts import COLORS
from graphsep_spark.report.prediction_sections import read_class_names
from graphsep_spark.report.section import Explorer, Section, Summary, TableReader

# Per-node tables are read whole, so they are omitted for larger graphs.
MAX_GRAPH_NODES, MAX_GRAPH_EDGES = 50_000, 2_000_000
MAX_RANKING_GRAPH_NODES = 2_000_000  # the same for a ranking, which may have a row per node
MAX_MAP_NODES = 6000
MAX_EXTRA_NODES = 500  # per table: nodes of its first rows that are not on the map
MIN_TABLE_ROWS, MAX_TABLE_ROWS = 1000, 20_000  # below the minimum, `rows_per_node` is raised
MAX_NEIGHBORS = 24
MAX_TEXT_LENGTH = 200
MAX_MODULE_COLORS = 100
NODE_COLUMNS = ("node", "src", "dst", "similar")


@dataclass(frozen=True)
class ExploredTable:
    """A stored table that the explorer lists, best rows first."""

    name: str
    title: str
    order: tuple[tuple[str, str], ...]
    rows_per_node: int | None = None  # None if the rows are not grouped by node


BY_PROBABILITY = (("probability", "descending"),)
TABLES = (
    ExploredTable("scores", "Review queue", BY_PROBABILITY),
    ExploredTable("predictions", "Predictions", BY_PROBABILITY, 10),
    ExploredTable("ranked", "Ranked new labels", BY_PROBABILITY, 3),
    ExploredTable("reasons", "Reasons", BY_PROBABILITY, 2),
    ExploredTable("priorities", "Candidates", (("rank", "ascending"),)),
    ExploredTable("gcn_predictions", "GCN predictions", BY_PROBABILITY, 1),
    ExploredTable("links", "Missing links", BY_PROBABILITY),
    ExploredTable("node_links", "Missing links by node", BY_PROBABILITY, 3),
    ExploredTable("similar", "Similar nodes", (("similarity", "descending"),), 3),
    ExploredTable("enrichment", "Enriched terms", (("q_value", "ascending"),)),
    ExploredTable("candidates", "Candidate annotations", (("q_value", "ascending"),), 3),
    ExploredTable("movement", "Movement", (("distance", "descending"),), 1),
)


def build_explorer_section(summary: Summary, read_table: TableReader) -> Section | None:
    """Build the explorer, or return None if the run has neither a map nor a table for it."""
    stored = {
        name.removesuffix(".parquet")
        for command in summary.get("commands", {}).values()
        for name in command["files"]
    }
    graph, embedding = summary.get("graph", {}), summary.get("embedding", {})
    node_count = graph.get("nodes") or embedding.get("nodes") or _count_listed_nodes(summary)
    is_small = node_count <= MAX_GRAPH_NODES and graph.get("edges", 0) <= MAX_GRAPH_EDGES
    tables = {
        spec: _sort_rows(table, spec)
        for spec in TABLES
        if spec.name in stored
        and (is_small if spec.rows_per_node else node_count <= MAX_RANKING_GRAPH_NODES)
        and (table := read_table(spec.name))
    }
    is_fitted = "update" not in summary  # an update keeps the fitted graph's `neighbours`
    has_map = is_fitted and embedding.get("width", 0) > 1
    sample = read_table("embedding", MAX_MAP_NODES) if has_map else None
    if not tables and not sample:
        return None

    node_lists = [sample["node"]] if sample else []
    extra_count = MAX_EXTRA_NODES if sample else MAX_MAP_NODES // len(tables)
    for table in tables.values():
        if table.column_names[0] in NODE_COLUMNS:
            node_lists.append(pc.unique(table.column(0))[:extra_count])
    ids = pc.unique(pa.concat_arrays([pa.array([], pa.string()), *map(_to_text, node_lists)]))
    data: dict[str, Any] = {
        "ids": ids.to_pylist(),
        "colors": COLORS,
        "map": _project_vectors(sample) if sample else None,
        "tables": [_encode_table(table, spec, ids) for spec, table in tables.items()],
        "groupings": _build_groupings(ids, stored, read_table),
        "neighbors": None,
    }
    if is_small and is_fitted and "neighbours" in stored and (lists := read_table("neighbours")):
        data["neighbors"] = _encode_neighbors(lists, ids)
    return Section("Explore", [Explorer(data, _describe_limits(data, node_count, is_small))])


def _count_listed_nodes(summary: Summary) -> int:
    """Return the node count of a command that reads no graph."""
    movement = summary.get("comparison", {}).get("movement", {})
    return summary.get("similar", {}).get("nodes") or movement.get("common_nodes", 0)


def _describe_limits(data: dict[str, Any], node_count: int, is_small: bool) -> str:
    """Return the caption that states what the map shows and what the page omits."""
    sentences = []
    if plot := data["map"]:
        plotted = len(plot["x"])
        subject = "all nodes" if plotted < MAX_MAP_NODES else f"{plotted:,} sampled nodes"
        sentences.append(
            f"The map shows {subject} on the first two principal components, which explain "
            f"{plot['variance']:.0%} of the variance. Groups that overlap here may be separable "
            "in the full space."
        )
    if len(data["ids"]) < node_count:
        sentences.append(f"This page has details for {len(data['ids']):,} of {node_count:,} nodes.")
    if not is_small:
        sentences.append(
            f"Per-node tables and neighbours are omitted above {MAX_GRAPH_NODES:,} nodes or "
            f"{MAX_GRAPH_EDGES:,} edges; use `graphsep explain` or the Parquet tables."
        )
    return " ".join(sentences)


def _to_text(values: Any) -> pa.Array:
    """Cast ids to one string array. JavaScript's numbers would round a 64-bit id."""
    text = values.cast(pa.string())
    return text if isinstance(text, pa.Array) else text.combine_chunks()


def _find_nodes(values: Any, ids: pa.Array) -> np.ndarray:
    """Return each value's index in `ids`, or -1."""
    return pc.index_in(_to_text(values), value_set=ids).fill_null(-1).to_numpy()


def _sort_rows(table: pa.Table, spec: ExploredTable) -> pa.Table:
    order = [key for key in spec.order if key[0] in table.column_names]
    return table.sort_by(order) if order else table


def _project_vectors(sample: pa.Table) -> dict[str, Any]:
    """Return the first two principal components, by randomized subspace iteration."""
    vectors = pc.list_flatten(sample["vector"]).to_numpy().reshape(len(sample), -1)
    centered = vectors - vectors.mean(axis=0)
    basis = np.random.default_rng(0).standard_normal((centered.shape[1], 12), np.float32)
    for _ in range(5):
        basis = np.linalg.qr(centered.T @ (centered @ basis))[0]
    projected = centered @ basis
    variances, directions = np.linalg.eigh(projected.T @ projected)
    points = (projected @ directions[:, -2:]).astype(float)
    y, x = (points / (np.abs(points).max() or 1)).round(3).T.tolist()
    total_variance = np.einsum("ij,ij->", centered, centered, dtype=float)
    return {"x": x, "y": y, "variance": float(variances[-2:].sum() / (total_variance or 1))}


def _encode_table(table: pa.Table, spec: ExploredTable, ids: pa.Array) -> dict[str, Any]:
    """Encode the best rows of the explorer's nodes by column, omitting nested columns."""
    total_rows = len(table)
    if spec.rows_per_node:
        nodes = _find_nodes(table.column(0), ids)
        order = np.argsort(nodes, kind="stable")
        ranks = np.empty(total_rows, int)
        ranks[order] = np.arange(total_rows) - np.searchsorted(nodes[order], nodes[order])
        max_rank = max(spec.rows_per_node, MIN_TABLE_ROWS // len(np.unique(nodes)))
        table = table.filter(pa.array((nodes >= 0) & (ranks < max_rank)))
    table = table[:MAX_TABLE_ROWS]
    columns = {
        name: _encode_column(column, name in NODE_COLUMNS)
        for name, column in zip(table.column_names, table.columns, strict=True)
        if not pa.types.is_nested(column.type)
    }
    if columns.get("name") == columns.get("label"):
        columns.pop("name", None)
    description = {"name": spec.name, "title": spec.title, "totalRows": total_rows}
    types = [_get_column_type(table, name) for name in columns]
    return description | {
        "types": types,
        "headers": list(columns),
        "columns": list(columns.values()),
    }


def _get_column_type(table: pa.Table, name: str) -> str:
    if pa.types.is_floating(table[name].type):
        return "float"
    return (
        "integer" if pa.types.is_integer(table[name].type) and name not in NODE_COLUMNS else "text"
    )


def _encode_column(column: pa.ChunkedArray, is_node: bool) -> list[Any]:
    """Return JSON values: floats to three significant digits, and text of bounded length."""
    if is_node:
        return _to_text(column).to_pylist()
    if pa.types.is_floating(column.type):
        values = column.to_numpy().astype(float)
        with np.errstate(all="ignore"):
            scales = 10 ** (2 - np.floor(np.log10(np.abs(values) + (values == 0)))).clip(max=300)
            rounded = np.round(values * scales) / scales
        return pa.array(rounded, mask=~np.isfinite(rounded)).to_pylist()
    if pa.types.is_integer(column.type) or pa.types.is_boolean(column.type):
        return column.to_pylist()
    return pc.utf8_slice_codeunits(_to_text(column), 0, MAX_TEXT_LENGTH).to_pylist()


def _build_groupings(ids: pa.Array, stored: set[str], read_table: TableReader) -> list[dict]:
    """Return the ways to color the nodes: by class and by module."""
    tables = {
        name: table
        for name in ("labels", "modules")
        if name in stored and (table := read_table(name))
    }
    groupings = []
    if "labels" in tables:
        names = read_class_names(read_table)
        groupings.append(_group_nodes("class", tables["labels"], "label", ids, len(COLORS), names))
    if "modules" in tables:
        groupings.append(
            _group_nodes("module", tables["modules"], "module", ids, MAX_MODULE_COLORS)
        )
    return groupings


def _group_nodes(
    title: str,
    table: pa.Table,
    column: str,
    ids: pa.Array,
    max_colors: int,
    display_names: dict[str, str] | None = None,
) -> dict[str, Any]:
    """Return the groups by descending size, and each node's five largest groups and their count."""
    nodes = _find_nodes(table["node"], ids)
    encoded = _to_text(table[column]).filter(pa.array(nodes >= 0)).dictionary_encode()
    nodes, codes = nodes[nodes >= 0], encoded.indices.to_numpy()
    by_size = np.argsort(-np.bincount(codes), kind="stable")
    ranks = np.argsort(by_size)[codes]
    order = np.lexsort((ranks, nodes))
    memberships = _group_by_node(nodes[order], ranks[order], len(ids))
    names = encoded.dictionary.take(by_size).to_pylist()
    return {
        "title": title,
        "names": [(display_names or {}).get(name, name)[:MAX_TEXT_LENGTH] for name in names],
        "colorCount": max_colors,
        "groups": [groups[:5] for groups in memberships],
        "counts": list(map(len, memberships)),
    }


def _encode_neighbors(table: pa.Table, ids: pa.Array) -> dict[str, Any]:
    """Return each node's degree and first neighbors, as indices into `ids` plus `extraIds`.

    `table` is `neighbours`, which lists row numbers by edge direction. Directions are merged.
    """
    all_ids = _to_text(table["node"])
    rows = _find_nodes(ids, all_ids)
    pair_keys = []
    for direction in {"any", "out", "in"} & set(table.column_names):
        lists = table[direction].take(pa.array(rows, mask=rows < 0)).combine_chunks()
        nodes = pc.list_parent_indices(lists).to_numpy().astype(np.int64)
        pair_keys.append(nodes * len(all_ids) + lists.flatten().to_numpy())
    nodes, neighbors = np.divmod(np.unique(np.concatenate(pair_keys)), len(all_ids))
    is_listed = np.arange(len(nodes)) - np.searchsorted(nodes, nodes) < MAX_NEIGHBORS
    neighbor_ids = all_ids.take(neighbors[is_listed])
    known_ids = pc.unique(pa.concat_arrays([ids, neighbor_ids]))
    return {
        "extraIds": known_ids[len(ids) :].to_pylist(),
        "degrees": pa.array(np.bincount(nodes, minlength=len(ids)), mask=rows < 0).to_pylist(),
        "lists": _group_by_node(nodes[is_listed], _find_nodes(neighbor_ids, known_ids), len(ids)),
    }


def _group_by_node(nodes: np.ndarray, values: np.ndarray, node_count: int) -> list[list[int]]:
    """Return each node's list of `values`. `nodes` must be sorted."""
    offsets = np.searchsorted(nodes, np.arange(node_count + 1)).astype(np.int32)
    return pa.ListArray.from_arrays(offsets, values).to_pylist()
