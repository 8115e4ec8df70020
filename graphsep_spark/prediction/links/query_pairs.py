"""Reading the user's pairs of nodes, from `--pairs` and `--test-edges`."""

import logging
from collections import Counter
from dataclasses import dataclass
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from graphsep_spark.errors import InputError
from graphsep_spark.io.networks.source import add_side_prefix
from graphsep_spark.io.nodes.matching import build_id_mismatch_error, find_indices, unescape_ids
from graphsep_spark.io.tables.batch import (
    MISSING_VALUES,
    RowBatch,
    cast_to_string,
    is_in_values,
    try_cast,
)
from graphsep_spark.io.tables.columns import find_role_column, is_row_index
from graphsep_spark.io.tables.table import Table
from graphsep_spark.io.tables.text import TextTable, open_source, resolve_table_name
from graphsep_spark.prediction.links.edges import Edges, PairSpace, is_in_sorted
from graphsep_spark.prediction.links.tables import restore_types
from graphsep_spark.settings.reading import ReadingSettings
from graphsep_spark.storage.node_names import NodeNames

log = logging.getLogger(__name__)
THOUSANDS_SEPARATOR = "[ ,.']"
STATUSES = ("scored", "edge", "loop", "unknown node")
SCORED, EDGE, LOOP, UNKNOWN_NODE = range(len(STATUSES))


@dataclass(frozen=True)
class QueryPairs:
    """Row i joins `ids[0][i]` and `ids[1][i]`. `pairs[i]` is -1 if the network lacks an id."""

    ids: list[pa.Array]
    pairs: np.ndarray
    is_loop: np.ndarray
    dropped: Counter[str]


def classify_queries(pairs: np.ndarray, is_loop: np.ndarray, edges: Edges) -> np.ndarray:
    """Return the index in STATUSES of each of `pairs`."""
    conditions = [pairs < 0, is_loop, is_in_sorted(pairs, edges.pairs)]
    return np.select(conditions, [UNKNOWN_NODE, LOOP, EDGE], SCORED).astype(np.int8)


def read_pairs(
    source: Any,
    space: PairSpace,
    ids: pa.Array,
    columns: list[str],
    settings: ReadingSettings,
    node_names: NodeNames,
) -> QueryPairs:
    """Read ids or names from the network's own `columns`, or else from the conventional ones."""
    table = _open_pairs(resolve_table_name(source), ids, columns, settings)
    roles, names = table.resolve_columns("src", "dst"), table.column_names
    if table.has_header and columns and {*columns} <= {*names} and "column" not in columns[0]:
        roles = dict(zip(("src", "dst"), map(names.index, columns), strict=True))
    elif len(names) > 2 and find_role_column(names[:1], "label") in roles.values():
        raise InputError(f"{table.source_name} begins with labels. Name its two ends src and dst.")
    log.info("Read the pairs as %s", table.build_summary(roles)["read_as"])
    dropped: Counter[str] = Counter()
    rows = table.read_columns(roles, dropped, "src", "dst")
    cells = [unescape_ids(table, cast_to_string(rows[end])) for end in ("src", "dst")]
    texts = _add_side_prefixes(cells, table.source_name) if space.left_count else cells
    if node_names.table is not None:
        texts = [_resolve_names(*end, ids, node_names) for end in zip(texts, cells, strict=True)]
    nodes, id_texts = np.array([find_indices(text, ids) for text in texts]), cast_to_string(ids)
    if nodes.max() < 0:
        raise build_id_mismatch_error(table.source_name, texts[0], ids)
    for k, indices in enumerate(nodes):
        _reject_misspelled_ids(rows.assign_columns(id=texts[k]), id_texts)
        texts[k] = pc.coalesce(id_texts.take(pa.array(indices, mask=indices < 0)), texts[k])
    pairs = np.where(nodes.min(axis=0) < 0, -1, space.pack_pairs(*nodes))
    return QueryPairs(restore_types(texts, ids.type), pairs, nodes[0] == nodes[1], dropped)


def _resolve_names(texts: pa.Array, cells: pa.Array, ids: pa.Array, names: NodeNames) -> pa.Array:
    """Replace each of `texts` that is no id by the id of the node that its cell names, if any."""
    is_unknown = pa.array(find_indices(texts, ids) < 0)
    distinct = pc.unique(cells.filter(is_unknown))
    resolved = pa.array(
        [str(names.resolve_node(cell)) for cell in distinct.to_pylist()], pa.string()
    )
    named_ids = resolved.take(pc.index_in(cells, distinct))
    return pc.if_else(pc.and_kleene(is_unknown, pc.not_equal(named_ids, cells)), named_ids, texts)


def _open_pairs(source: Any, ids: pa.Array, columns: list[str], settings: ReadingSettings) -> Table:
    """Open `source`. The network's `ids` and `columns` decide whether its first row is a header."""
    table = open_source(source, settings)
    if not isinstance(table, TextTable):
        return table
    row = table.column_names if table.has_header or not table.sample_rows else table.sample_rows[0]
    if columns and {*columns} <= {*row}:
        return open_source(source, settings, header=True)
    if len(row) > 1 and find_indices(pa.array(row[:2]), ids).min() >= 0 and not is_row_index(row):
        return open_source(source, settings, header=False)
    return table


def _reject_misspelled_ids(rows: RowBatch, ids: pa.Array) -> None:
    """Reject missing values and reformatted ids, which would pass for unknown nodes."""
    rows = rows.drop_rows(pc.is_in(rows["id"], value_set=ids), Counter(), "known")
    if not len(rows["id"]):
        return
    text = pc.utf8_normalize(rows["id"], "NFKD")
    pattern = rf"^(left:|right:)?\d{{1,3}}({THOUSANDS_SEPARATOR}\d{{3}})+$"
    ungrouped = pc.replace_substring_regex(text, THOUSANDS_SEPARATOR, "")
    text = pc.if_else(pc.match_substring_regex(text, pattern), ungrouped, text)
    problem = "the network spells the node {} with other digits or accents. Use its spelling."
    rows.reject_rows(pc.is_in(text, value_set=pc.utf8_normalize(ids, "NFKD")), "id", problem)
    if try_cast(ids, pa.int64()) is not None:
        is_missing = is_in_values(pc.utf8_lower(text), MISSING_VALUES)
        rows.reject_rows(is_missing, "id", "{} is a missing value, not an id. Remove the row.")


def _add_side_prefixes(texts: list[pa.Array], source_name: str) -> list[pa.Array]:
    """Prefix plain ids as left and right. Ids that all have a prefix keep it."""
    if not all(pc.all(pc.match_substring_regex(text, "^(left|right):")).as_py() for text in texts):
        return [add_side_prefix(texts[0], "left"), add_side_prefix(texts[1], "right")]
    if pc.any(pc.equal(*(pc.starts_with(text, "left:") for text in texts))).as_py():
        raise InputError(f"{source_name} has a pair within one side of a bipartite network.")
    return texts
