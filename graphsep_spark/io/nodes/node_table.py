"""`NodeTable`: a table with one id column, for labels, targets, features, splits and names."""

import re
from collections import Counter
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from graphsep_spark.errors import InputError
from graphsep_spark.io.networks.source import add_side_prefix
from graphsep_spark.io.nodes import matching
from graphsep_spark.io.tables import batch, columns
from graphsep_spark.io.tables.table import MemoryTable, Table, is_instance
from graphsep_spark.io.tables.text import TextTable

TRUE_VALUES = ("1", "1.0", "true", "yes")
INDICATOR_VALUES = {*TRUE_VALUES, "0", "0.0", "false", "no", *batch.MISSING_VALUES}


@dataclass(frozen=True)
class NodeTable:
    """A table and the column whose values are ids of `node_ids`."""

    table: Table
    id_column: int
    node_ids: pa.Array
    requested_side: str | None = None
    side_flag: str = "--label-side"

    @classmethod
    def from_table(cls, table: Table, node_ids: pa.Array, *side_option: Any) -> "NodeTable":
        """Find the id column of `table`. A numeric matrix without one is numbered by row."""
        table.require_rows("node, value")
        if not has_no_ids(table):
            return cls(table, find_id_column(table, node_ids), node_ids, *side_option)
        all_columns = {name: k for k, name in enumerate(table.column_names)}
        arrays = table.read_columns(all_columns, Counter()).columns
        return cls.from_arrays(arrays, node_ids, table.source_name)

    @classmethod
    def from_arrays(cls, arrays: dict[str, Any], node_ids: pa.Array, name: str) -> "NodeTable":
        """Build a table of `arrays` in which row k belongs to node k."""
        ids = build_positional_ids(len(next(iter(arrays.values()))), node_ids, name)
        table = MemoryTable(arrays | {"row": ids}, name, "array")
        table.read_details = ["row k is node k"]
        return cls(table, len(arrays), node_ids)

    @property
    def value_columns(self) -> list[int]:
        """The columns other than the id column and row numbers."""
        return get_value_columns(self.table, self.id_column)

    @cached_property
    def side(self) -> str | None:
        """The side of a bipartite graph that the table's unprefixed ids belong to."""
        is_needed = matching.is_bipartite(self.node_ids) and not self.requested_side
        ids = self._read_raw_ids() if is_needed else None
        return matching.infer_side(ids, self.node_ids, self.requested_side, self.side_flag)

    def _read_raw_ids(self) -> pa.Array:
        rows = self.table.read_columns({"node": self.id_column}, Counter())
        return matching.unescape_ids(self.table, batch.cast_to_string(rows["node"])).drop_null()

    def read_ids(self) -> pa.Array:
        """Return the distinct ids as strings, with the side prefix that the graph uses."""
        ids = batch.normalize_unicode(pc.unique(self._read_raw_ids()))
        return add_side_prefix(ids, self.side) if self.side else ids

    def read_rows(self, roles: dict[str, int], dropped: Counter[str]) -> batch.RowBatch:
        """Read the rows of the graph's nodes. Their column `node` holds node indices."""
        rows = self.table.read_columns(roles | {"node": self.id_column}, dropped)
        ids = matching.unescape_ids(self.table, batch.cast_to_string(rows["node"]))
        nodes = matching.find_indices(ids, matching.strip_side_prefix(self.node_ids, self.side))
        if (nodes < 0).all():
            raise matching.build_id_mismatch_error(self.table.source_name, ids, self.node_ids)
        rows = rows.assign_columns(node=batch.from_numpy(nodes))
        return rows.drop_rows(nodes < 0, dropped, "node not in the network")

    def find_column(self, role: str) -> int:
        """Return the column with a conventional name for `role`, or the only value column."""
        names, candidates = self.table.column_names, self.value_columns
        if (index := columns.find_role_column(names, role, [self.id_column])) is not None:
            return index
        if not candidates or (candidates[1:] and self.table.has_header):
            names_text = columns.format_values(names)
            raise self.table.build_error(f"has no column named {role}. It has {names_text}.")
        return candidates[0]


def add_id_column(source: Any) -> Any:
    """Turn the keys of a dict, or the index of a DataFrame without ids, into a column."""
    if isinstance(source, dict) and "node" not in source:
        return [{"node": node, "value": value} for node, value in source.items()]
    if is_instance(source, "pandas", "DataFrame") and "node" not in source:
        is_unnamed = source.index.names == [None] and source.index.dtype.kind not in "iu"
        if is_unnamed or all(dtype.kind == "f" for dtype in source.dtypes):
            return source.rename_axis("node")
    return source


def build_positional_ids(row_count: int, node_ids: pa.Array, source_name: str) -> pa.Array:
    """Return the ids 0 to `row_count` - 1 of an array's rows, which must cover `node_ids`."""
    ids = pa.array(np.arange(row_count))
    if (is_out_of_range := matching.find_indices(node_ids, ids) < 0).any():
        examples = matching.get_examples(node_ids.filter(pa.array(is_out_of_range)))
        raise InputError(
            f"{source_name} has no id column, so its rows are the nodes 0 to {row_count - 1}, but "
            f"the network has {examples}. Add a column of node ids."
        )
    return ids


def has_no_ids(table: Table) -> bool:
    """Detect a numeric text matrix: fractions first, or all 0 and 1, or wide and repetitive."""
    stems = {re.sub(r"\d+$", "#", name) for name in table.column_names}
    cells, width = table.get_sample(0), len(table.column_names)
    is_unnamed = isinstance(table, TextTable) and len(stems) == 1 < width
    if not (is_unnamed and all(map(columns.is_number, cells))):
        return False
    if re.search("[.,]", "".join(cells)) and columns.is_numeric_column(table.get_sample(1)):
        return True
    values = {text for row in table.sample_rows[:100] for text in row}
    is_rectangular = set(map(len, table.sample_rows)) == {width}
    is_repetitive = (
        width > 3 and 2 * len({*cells}) < len(cells) and columns.is_numeric_column(values)
    )
    return is_rectangular and len(cells) > 2 and (values <= {"0", "1"} or is_repetitive)


def find_id_column(table: Table, node_ids: pa.Array | None = None) -> int:
    """Return the column whose values match `node_ids`; by default, the one that is named so.

    Another column is chosen if it matches over twice as well, or if under a header without an id
    name it is the only unique one. Numbers match by chance, so a numeric column must have at least
    as many distinct values as the default.
    """
    names = table.column_names
    if (default := columns.find_role_column(names, "node")) is None:
        is_numbered = columns.normalize_name(names[0]) in ("", "unnamed0") and len(names) > 2
        are_ids = len({*table.get_sample(1)}) > 2 and "." not in "".join(table.get_sample(1)[:2])
        default = int(is_numbered and are_ids and columns.is_row_index(table.get_sample(0)))
        if len(names) > 1 and columns.match_columns(names, columns.LABEL_NAMES) == [0]:
            default = 1
        if "__index_level_0__" in names and pa.types.is_floating(table.column_types[0]):
            default = names.index("__index_level_0__")
    if node_ids is None:
        return default
    if matching.is_bipartite(node_ids):
        node_ids = pa.concat_arrays([node_ids, matching.strip_side_prefix(node_ids, "left|right")])
    default_sample = table.get_sample(default)
    default_fraction = matching.compute_match_fraction(default_sample, node_ids)
    is_named = not table.has_header or columns.has_role(names[default], "node")
    is_suspect = not is_named and len({*default_sample}) < len(default_sample)
    if default_fraction >= 0.5 and not is_suspect:
        return default
    match_counts = {default: 0.0}
    for k in range(min(len(names), 100)):
        is_numeric = columns.is_numeric_column(distinct := [*table.get_distinct(k)])
        if columns.has_fractions(distinct) or (
            is_numeric and len(distinct) < len({*default_sample})
        ):
            continue
        fraction = matching.compute_match_fraction(distinct, node_ids)
        is_key = is_suspect and fraction > 0.9 and len(distinct) == len(default_sample) > 10
        if is_key or fraction > max(2 * default_fraction, 0.5 * is_numeric):
            match_counts[k] = fraction * len(distinct)
    return max(match_counts, key=match_counts.__getitem__)


def get_value_columns(table: Table, id_column: int | None) -> list[int]:
    names = (columns.normalize_name(name) or name for name in table.column_names)
    indices = [k for k, name in enumerate(names) if name not in columns.ROW_INDEX_NAMES]
    return [k for k in indices if k != id_column]


def melt_indicators(nodes: pa.Array, indicators: dict[str, pa.Array], table: Table) -> pa.Table:
    """Return a (`node`, `label`) row for each cell of `indicators` that is 1, yes or true."""
    parts = []
    for name, column in indicators.items():
        cells = pc.utf8_lower(batch.cast_to_string(column))
        if invalid := set(pc.unique(cells).drop_null().to_pylist()) - INDICATOR_VALUES:
            raise table.build_error(
                f"has columns of 0 and 1, but {name!r} contains {min(invalid)[:60]!r}. Correct or "
                "remove it; for labels, --label-columns selects the columns."
            )
        ids = nodes.filter(batch.is_in_values(cells, TRUE_VALUES))
        parts.append(pa.table({"node": ids, "label": pa.repeat(name, len(ids))}))
    return pa.concat_tables(parts)
