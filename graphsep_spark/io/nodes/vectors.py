"""Read one numeric vector per node, such as an external embedding."""

import re
from collections import Counter
from collections.abc import Iterator
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from scipy import sparse

from graphsep_spark.errors import InputError
from graphsep_spark.io.arrays import load_array, load_node_array, open_arrays
from graphsep_spark.io.discovery import find_files
from graphsep_spark.io.files import is_path
from graphsep_spark.io.nodes import matching, node_table
from graphsep_spark.io.tables import batch
from graphsep_spark.io.tables.columns import normalize_name
from graphsep_spark.io.tables.table import MemoryTable, Table
from graphsep_spark.io.tables.text import open_source, resolve_table_name
from graphsep_spark.settings.reading import ReadingSettings

BATCH_BYTES = 32 << 20
_TOTALS_ROW_ID = r"(?i)(grand )?(totals?|sum|mean|average):?"
type VectorBatches = Iterator[tuple[pa.Array, np.ndarray]]


def iter_vector_batches(
    source: Any, settings: ReadingSettings, dropped: Counter[str] | None = None
) -> VectorBatches:
    """Yield ids and one float32 row per id, in batches of about `BATCH_BYTES`.

    Rows without ids are nodes 0, 1, 2 and so on. A duplicate id or a missing row raises only
    after the last batch.
    """
    if (matrix := load_feature_matrix(source := resolve_table_name(source))) is None:
        table = open_vector_table(source, settings)
        yield from _iter_table_vectors(table, settings, Counter() if dropped is None else dropped)
        return
    batch_rows = max(BATCH_BYTES // (4 * matrix.shape[1]), 1)
    for start in range(0, matrix.shape[0], batch_rows):
        block = matrix[start : start + batch_rows]
        block = block.toarray() if sparse.issparse(block) else block
        ids = pa.array(np.arange(start, start + len(block)))
        yield ids, _to_float32(block, batch.RowBatch({"node": ids}, lambda row: "the matrix"))


def load_feature_matrix(source: Any) -> Any:
    """Return the numeric matrix of a source that has no ids, or None for any other source."""
    if (matrix := load_node_array(source, "features")) is None:
        return None
    if matrix.ndim != 2 or 0 in matrix.shape or matrix.dtype.kind not in "biuf":
        raise InputError(f"expected a numeric matrix, not {matrix.dtype} of shape {matrix.shape}.")
    return matrix


def _to_float32(block: np.ndarray, rows: batch.RowBatch) -> np.ndarray:
    is_invalid = ~(np.abs(block) <= np.finfo(np.float32).max).all(axis=1)
    rows.reject_rows(is_invalid, "node", "node {} has a missing, NaN or too large float32 value.")
    return np.ascontiguousarray(block, np.float32)


def open_vector_table(source: Any, settings: ReadingSettings) -> Table:
    """Open a table, word2vec text, or an .npz of ids and a matrix, as PecanPy writes it."""
    if not is_path(source):
        return open_source(node_table.add_id_column(source), settings)
    if (file := find_files(source, settings.encoding)[0]).has_arrays:
        arrays = open_arrays(file)
        values = sorted((load_array(arrays, key) for key in arrays), key=np.ndim)
        if [array.ndim for array in values] != [1, 2]:
            raise InputError(
                f"{file.name} has the arrays {[*arrays]}. Expected `x`, or ids and a matrix."
            )
        return MemoryTable({"node": values[0], "vector": list(values[1])}, file.name, "npz")
    if size_line := re.match(r"(\d+) (\d+) *\n+(.*)", file.head_text):
        first_row, width = size_line[3].split(), int(size_line[2])
        is_vector = 1 < len(first_row) == width + 1 and (width > 1 or "." in first_row[1])
        if is_vector or size_line.end() == len(file.head_text):  # the row may exceed `head_text`
            options = {"header": True, "separator": "space", "comments": "", "quoted": False}
            table = open_source(source, settings, titled=False, columns=("1",), **options)
            table.column_names = ["node", *(f"d{k}" for k in range(len(table.column_names) - 1))]
            table.summary["declared_rows"] = int(size_line[1])
            return table
    return open_source(source, settings)


def _iter_table_vectors(
    table: Table, settings: ReadingSettings, dropped: Counter[str]
) -> VectorBatches:
    """Yield the vectors of the first list column of `table`, or else of all its value columns."""
    table.require_rows("node, numbers")
    id_column = None if node_table.has_no_ids(table) else node_table.find_id_column(table)
    list_columns = [k for k, data_type in enumerate(table.column_types) if data_type.num_fields][:1]
    value_columns = list_columns or node_table.get_value_columns(table, id_column)
    if not (names := [table.column_names[k] for k in value_columns]):
        raise table.build_error("has one column. Expected a node id and then its numbers.")
    if normalize_name(names[-1]) in ("label", "class"):
        raise table.build_error("ends in a column of labels, which would leak. Remove it.")
    column_sums: Any
    id_chunks, pending, row_count, column_sums = [], list[tuple[pa.Array, np.ndarray]](), 0, 0.0
    for rows in table.iter_batches({"node": id_column or 0, "value": value_columns}, dropped):
        if list_columns:
            lengths = batch.get_vector_lengths(table.sample_arrays[list_columns[0]]).drop_null()
            block = rows.parse_vectors("value", lengths[0].as_py() or 1 if lengths else 1)
        else:
            block = rows.parse_matrix("value", names, settings.decimal)
        rows.require_values("node")
        ids = pa.array(np.arange(row_count, row_count + len(block)))
        if id_column is not None:
            ids = batch.cast_ids(rows["node"], batch.infer_id_type(table.column_types[id_column]))
            ids = matching.unescape_ids(table, ids)
        if pending and sum(part.nbytes for _, part in pending) + 4 * block.size > BATCH_BYTES:
            yield _concatenate_batches(pending)
            pending = []
        id_chunks.append(ids)
        pending.append((ids, _to_float32(block, rows)))
        row_count, column_sums = row_count + len(block), column_sums + block.sum(axis=0)
    # "total" may be an id, so the values must also match, up to a spreadsheet's rounding.
    totals = (
        np.allclose(block[-1] * n, column_sums - block[-1], 0.01, 0.01 * n)
        for n in (1, row_count - 1)
    )
    if re.fullmatch(_TOTALS_ROW_ID, str(ids[-1])) and any(totals):
        pending[-1] = ids[:-1], pending[-1][1][:-1]
        dropped["a row of totals"] += 1
    yield _concatenate_batches(pending)
    distinct_ids, counts = pc.value_counts(pa.chunked_array(id_chunks)).flatten()
    for duplicate in distinct_ids.filter(pc.greater(counts, 1))[:1].to_pylist():
        raise table.build_error(f"has more than one row for node {duplicate!r}. Keep one.")
    if (declared_count := table.summary.get("declared_rows", row_count)) != row_count:
        raise table.build_error(f"declares {declared_count} vectors but contains {row_count}.")


def _concatenate_batches(batches: list[tuple[pa.Array, np.ndarray]]) -> tuple[pa.Array, np.ndarray]:
    ids, blocks = zip(*batches, strict=True)
    return pa.concat_arrays(ids), np.concatenate(blocks)
