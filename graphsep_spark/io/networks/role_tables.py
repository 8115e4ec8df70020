"""In-memory tables with role columns, such as (time, src, dst) or (layer, node, value)."""

from collections import Counter
from collections.abc import Callable, Sequence
from typing import Any

import pyarrow as pa
import pyarrow.compute as pc

from graphsep_spark.errors import InputError
from graphsep_spark.io.files import MAX_IN_MEMORY_BYTES, check_size
from graphsep_spark.io.networks.edges import open_edges
from graphsep_spark.io.tables.batch import (
    cast_ids,
    cast_to_string,
    decode_dictionary,
    infer_id_type,
)
from graphsep_spark.io.tables.text import open_source, resolve_table_name
from graphsep_spark.settings.reading import ReadingSettings


def read_table(
    source: Any,
    roles: Sequence[str],
    settings: ReadingSettings,
    check_limits: Callable[[int, int], None] = lambda row_count, byte_count: None,
) -> tuple[pa.Table, dict[str, Any]]:
    """Return a table with one column per role, and a summary of how it was read.

    `weight`, `flow` and `value` are float64, `time` is unparsed (see `parse_times`), and other
    roles are ids. Edges with a `time`, `layer` or `weight` are read with all edge-list settings,
    and `check_limits(row_count, byte_count)` is called after each batch. The layout of any other
    table is detected independently of those settings.
    """
    dropped: Counter[str] = Counter()
    extra_role = next((role for role in ("time", "layer", "weight") if role in roles), None)
    if "src" in roles and extra_role:
        key_role = None if extra_role == "weight" else extra_role
        edges = open_edges(source, settings, "weight" in roles, key_role)
        batches, row_count, byte_count, summary = [], 0, 0, edges.summary
        for batch in (batch for partition in edges.partitions for batch in partition(dropped)):
            row_count, byte_count = row_count + len(batch), byte_count + batch.nbytes
            check_limits(row_count, byte_count)
            check_size(f"A table of edges with a {extra_role}", byte_count, MAX_IN_MEMORY_BYTES)
            batches += [batch] if extra_role in batch.schema.names and len(batch) else []
        if not batches:
            raise InputError("No row has a weight in range. Widen --min-weight or --max-weight.")
        rows: Any = pa.Table.from_batches(batches)
        columns = {role: decode_dictionary(rows[role].combine_chunks()) for role in roles}
    else:
        indices = (table := open_source(source, settings)).resolve_columns(*roles)
        rows, summary = table.read_columns(indices, dropped, *roles), table.build_summary(indices)
        for role in {"flow", "value"} & {*roles}:
            rows = rows.assign_columns(**{role: rows.parse_numbers(role, settings.decimal)})
            rows.require_values(role)
        columns = rows.columns
    for role in columns.keys() - {"time", "weight", "flow", "value"}:
        columns[role] = cast_ids(columns[role], infer_id_type(columns[role].type))
    return pa.table(columns), summary | {"dropped": dict(dropped)}


def split_networks(
    source: Any, settings: ReadingSettings
) -> tuple[dict[str, pa.Table], dict[str, Any]]:
    """Return the edges of each value of `--network-column`, and a summary of the whole table."""
    roles = ["layer", "src", "dst", *["weight"] * bool(settings.weighted)]
    table, summary = read_table(resolve_table_name(source), roles, settings)
    names, edges = cast_to_string(table["layer"]), table.select(roles[1:])
    distinct_names = sorted(pc.unique(names).to_pylist())
    return {name: edges.filter(pc.equal(names, name)) for name in distinct_names}, summary
