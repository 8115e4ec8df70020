"""The display names of a run's nodes, which are stored as its table `names`."""

from dataclasses import dataclass
from typing import Any

import pyarrow as pa
import pyarrow.compute as pc

from graphsep_spark.errors import InputError

NODE_COLUMNS = ("node", "src", "dst", "source", "target", "first", "second")


@dataclass(frozen=True)
class NodeNames:
    """Columns `node` and `name`, for all nodes. Without a table, every method is the identity."""

    table: pa.Table | None = None

    def get_names(self, ids: Any) -> Any:
        """Return the name of each of `ids`, or null."""
        if self.table is None:
            return pa.nulls(len(ids), pa.string())
        known_ids = self.table["node"].cast(pa.string()).combine_chunks()
        return self.table["name"].take(pc.index_in(ids.cast(pa.string()), known_ids))

    def add_columns(self, table: pa.Table) -> pa.Table:
        """Append a column such as `node_name` or `src_name` for each column of node ids."""
        for column in self._find_id_columns(table):
            table = table.append_column(f"{column}_name", self.get_names(table[column]))
        if self.table is not None and "seeds" in table.column_names:  # a list of ids per row
            seeds = table["seeds"].combine_chunks()
            names = self.get_names(seeds.values).combine_chunks()
            table = table.append_column(
                "seed_names", pa.ListArray.from_arrays(seeds.offsets, names)
            )
        return table

    def label_ids(self, table: pa.Table) -> pa.Table:
        """Replace the ids of named nodes by `name (id)`, for display."""
        for column in self._find_id_columns(table, is_replaced=True):
            ids = table[column].cast(pa.string())
            labels = pc.binary_join_element_wise(self.get_names(ids), " (", ids, ")", "")
            index = table.column_names.index(column)
            table = table.set_column(index, column, pc.coalesce(labels, ids))
        return table

    def _find_id_columns(self, table: pa.Table, is_replaced: bool = False) -> list[str]:
        names = [] if self.table is None else table.column_names
        columns = [name for name in names if name in NODE_COLUMNS]
        return [name for name in columns if is_replaced or f"{name}_name" not in names]

    def resolve_node(self, node: Any) -> Any:
        """Return the id of the node named `node`, in any case. An id or unknown text is kept."""
        if self.table is None or node is None:
            return node
        ids, names, text = self.table["node"], self.table["name"], str(node)
        if pc.index(ids.cast(pa.string()), text).as_py() >= 0:
            return node
        matches = ids.filter(pc.equal(names, text)).to_pylist()
        matches = matches or ids.filter(pc.equal(pc.utf8_lower(names), text.lower())).to_pylist()
        if matches[1:]:
            raise InputError(f"The name {text!r} belongs to the nodes {matches[:5]}. Pass an id.")
        return matches[0] if matches else node
