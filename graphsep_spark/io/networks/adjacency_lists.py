"""Neighbor-list formats (SIF, adjacency lists, METIS), and edge lists with a size line."""

import re
from collections import Counter
from collections.abc import Iterator
from dataclasses import replace
from functools import partial

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from graphsep_spark.io.files import MAX_IN_MEMORY_BYTES, InputFile, check_size
from graphsep_spark.io.networks import source
from graphsep_spark.io.networks.endpoints import has_relations
from graphsep_spark.io.networks.formats import build_text_options, read_table_edges
from graphsep_spark.io.networks.source import EdgeReader, EdgeSource
from graphsep_spark.io.tables.batch import RowPartition, match_pattern, to_numpy, try_cast
from graphsep_spark.io.tables.fields import flatten_fields, get_row_field, split_fields
from graphsep_spark.io.tables.layout import SAMPLE_ROWS
from graphsep_spark.io.tables.text import ALL_FIELDS, TextTable
from graphsep_spark.settings.reading import ReadingSettings

_MAX_SEARCHED_BYTES = 64 << 20  # for a size line above ids that are not numbered from 0 or 1


def read_adjacency_lists(
    files: list[InputFile], settings: ReadingSettings, with_weights: bool, file_format: str
) -> EdgeSource:
    """Read rows of a node, in SIF a relation, and then the node's neighbors."""
    separator, head = settings.separator, files[0].head_text
    if file_format == "sif":  # by its specification: tabs if there are any, else spaces
        separator = separator or ("tab" if "\t" in head else "space")
    comments = "#%" if settings.comments is None else settings.comments
    options = replace(build_text_options(settings), ragged=True, titled=False, comments=comments)
    table = TextTable(files, replace(options, header=bool(settings.header), separator=separator))
    table.require_rows("a node and its neighbors", "edges")
    if file_format != "sif" and (edges := _read_metis(files[0], table, settings, with_weights)):
        return edges
    if file_format == "metis":
        raise table.build_error("is not a METIS file: its lists do not match its first line.")
    if with_weights or settings.has_weight_bounds:
        raise table.build_error(f"has no weights, as it is in the {file_format} format.")
    if table.layout.has_attributes or re.search(r"(?m)^\S+ \{|^\(.*, ", head):
        raise table.build_error("has ids with spaces, or attributes. Write an edge list.")
    table.summary |= {"format": file_format, "weights": "none"}
    table.summary |= {"two_sides": True} if settings.bipartite else {}
    reader = EdgeReader([pa.string()], settings, with_weights=False, is_text_file=True)
    read = partial(_iter_neighbor_edges, reader, 2 if file_format == "sif" else 1)
    partitions = [partial(read, partition) for partition in table.get_partitions(ALL_FIELDS)]
    details = "a node, then its neighbors", "two sides" * bool(settings.bipartite)
    return EdgeSource(partitions, pa.string(), table.build_summary({}, *details))


def _iter_neighbor_edges(
    reader: EdgeReader, start: int, partition: RowPartition, dropped: Counter[str]
) -> Iterator[pa.RecordBatch]:
    """Yield an edge per neighbor from field `start` on, and the isolated nodes."""
    for rows in partition(dropped):
        nodes, second, neighbor = (get_row_field(rows["fields"], k) for k in (0, 1, start))
        is_incomplete = pc.or_(nodes.is_null(), pc.and_(neighbor.is_null(), second.is_valid()))
        rows.reject_rows(is_incomplete, "fields", "the row {} lacks a node.")
        neighbors, indices = flatten_fields(rows["fields"], start)
        src, dst = reader.parse_node_ids(nodes, "left"), reader.parse_node_ids(neighbors, "right")
        yield pa.RecordBatch.from_pydict({"src": src.take(indices), "dst": dst})
        yield source.build_isolated_nodes(src.filter(second.is_null()), with_weights=False)


def read_by_structure(
    files: list[InputFile], table: TextTable, settings: ReadingSettings, with_weights: bool
) -> EdgeSource | None:
    """Read a format that has no signature, only a row structure; None for a plain table."""
    if table.has_header or settings.header is not None:
        return None
    is_rectangular = len({sum(map(bool, row)) for row in table.sample_rows}) == 1
    if has_relations(table) and not (is_rectangular and table.column_names[3:]):
        settings = replace(settings, separator=table.summary["separator"])
        return read_adjacency_lists(files, settings, with_weights, "sif")
    if files[1:] or not all(re.fullmatch(r"[0-9]{0,18}", text) for text in table.sample_rows[0]):
        return None
    edges = _read_metis(files[0], table, settings, with_weights)
    return edges or _read_sized_edge_list(files, table, settings, with_weights)


def _read_metis(
    file: InputFile, table: TextTable, settings: ReadingSettings, with_weights: bool
) -> EdgeSource | None:
    """Read METIS: `n m [fmt [ncon]]`, then node k's neighbors on line k. None if invalid."""
    sample = table.sample_rows
    sizes = re.fullmatch(r"(\d+) ([1-9]\d*)(?: ([01]{1,3})(?: (\d+))?)?", " ".join(sample[0]))
    is_long_table = len(set(map(len, sample))) == 1 and len(sample) >= SAMPLE_ROWS // 2
    if not sizes or is_long_table or len(sample) > (node_count := int(sizes[1])) + 1:
        return None
    has_size, has_node_weights, has_edge_weights = map(int, (sizes[3] or "").zfill(3))
    start, step = has_size + has_node_weights * int(sizes[4] or 1), 1 + has_edge_weights
    arcs, line_offset, byte_count = [], -table.layout.skipped_line_count, 0
    for block in file.iter_blocks():
        check_size(file.name, byte_count := byte_count + 4 * len(block), MAX_IN_MEMORY_BYTES)
        fields = split_fields(block, " ", quoted=False)[0]
        is_counted = ~match_pattern(get_row_field(fields, 0), "^%")
        is_counted[: max(-line_offset, 0)] = True  # leading comments are already in the offset
        nodes = line_offset + np.cumsum(is_counted) - 1
        line_offset, is_list = nodes[-1] + 1, is_counted & (nodes > 0)
        texts, rows = flatten_fields(fields.filter(pa.array(is_list)), start)
        if (values := try_cast(texts, pa.float64())) is None or len(values) % step:
            return None
        src = nodes[is_list][to_numpy(rows, np.int64)[::step]]
        arcs.append(np.column_stack([src, to_numpy(values, np.float64).reshape(-1, step)]))
        if not ((arcs[-1][:, :2] >= 1) & (arcs[-1][:, :2] <= node_count)).all():
            return None
    src, dst = (matrix := np.concatenate(arcs))[:, :2].astype(np.int64).T
    is_symmetric = np.array_equal(np.sort(src * node_count + dst), np.sort(dst * node_count + src))
    if len(src) != 2 * int(sizes[2]) or not is_symmetric or (src == dst).any():
        return None
    if settings.bipartite:
        raise table.build_error("is a METIS file, which has no sides for --bipartite.")
    arrays = (array[src < dst] for array in (src, dst, *matrix.T[2:]))
    columns = dict(zip(("src", "dst", "weight"), arrays, strict=False))
    edges = source.read_edge_arrays(columns, settings, with_weights, "metis")
    return edges.declare_direction(False).declare_nodes(range(1, node_count + 1), with_weights)


def _read_sized_edge_list(
    files: list[InputFile], table: TextTable, settings: ReadingSettings, with_weights: bool
) -> EdgeSource | None:
    """Read edges below a line `n`, `n m` (ORCA) or `n n m`; None if the counts differ."""
    sizes = [int(text) for text in table.sample_rows[0] if text]
    node_count, edge_count = sizes[0], sizes[-1] if sizes[1:] else np.inf
    sample = {text for row in table.sample_rows[1:] for text in row[:2]}
    are_in_range = all(text.isdecimal() and int(text) <= node_count for text in sample)
    is_searched = are_in_range or edge_count < files[0].size < _MAX_SEARCHED_BYTES
    if len({*sizes[:-1]}) > 1 or not (0 < len(sample) <= node_count and is_searched):
        return None
    settings = replace(settings, skip_rows=table.layout.skipped_line_count + 1, header=False)
    table, row_count = TextTable(files, build_text_options(settings)), 0
    ids = pa.array([], pa.string())
    for rows in table.iter_batches({"ids": [0, 1]}, Counter()):
        row_count, ids = row_count + len(rows["ids"]) // 2, pa.concat_arrays([ids, rows["ids"]])
        ids = pc.unique(ids) if len(ids) > 4 * node_count else ids
        if row_count > 2 * edge_count:  # each edge may be listed in both directions
            return None
    numbers = try_cast(ids := pc.unique(ids), pa.int64())
    min_id, max_id = pc.min_max(numbers).as_py().values() if numbers else (0, np.inf)
    is_valid = has_all_nodes = len(ids) == node_count or max_id == node_count - (min_id == 0)
    if sizes[1:]:
        is_valid = row_count == edge_count and (
            max_id <= node_count or (is_valid and row_count > 3)
        )
    has_edge_width = len(sizes) == len(table.column_names) > 1
    may_be_edge = has_edge_width and (str(sizes[1]) in ids.tolist() or node_count > 2 * max_id)
    if may_be_edge and row_count < 3:
        return None
    if may_be_edge if is_valid else has_all_nodes and sizes[-1] > max_id + 1:
        raise table.build_error(
            f"starts with {sizes}, which may be an edge or the node and edge counts ({row_count:,} "
            "rows follow). Pass --no-header for an edge, or --header to skip it."
        )
    if not is_valid:
        return None
    table.add_detail(f"a size line of {node_count:,} nodes")
    edges, start = read_table_edges(table, settings, with_weights, ""), int(max_id == node_count)
    if max_id > node_count or settings.bipartite or (start and min_id == 0):
        return edges
    return edges.declare_nodes(range(start, start + node_count), with_weights)
