"""Adjacency matrices: SciPy's, Matrix Market, .npz, and tables of numbers."""

import io
import re
from collections import Counter
from dataclasses import replace
from typing import Any

import numpy as np
import pyarrow as pa
from scipy import sparse

from graphsep_spark.errors import InputError
from graphsep_spark.io.arrays import ARRAY_KEYS, SPARSE_ARRAY_OPTION, load_array, open_arrays
from graphsep_spark.io.files import MAX_IN_MEMORY_BYTES, InputFile
from graphsep_spark.io.networks.formats import open_edge_table
from graphsep_spark.io.networks.objects import read_edge_index, read_matrix_edges
from graphsep_spark.io.networks.source import INFINITY_PATTERN, EdgeSource
from graphsep_spark.io.tables.batch import MISSING_VALUES, match_pattern, set_nulls
from graphsep_spark.io.tables.columns import has_fractions, is_number, is_numeric_column
from graphsep_spark.io.tables.table import Table
from graphsep_spark.settings.reading import ReadingSettings

_MAX_EDGE_LIST_COLUMNS = 20  # a wider numeric table is a matrix


def read_matrix_market(
    file: InputFile, settings: ReadingSettings, with_weights: bool
) -> EdgeSource:
    from scipy.io import mminfo, mmread

    text = re.sub(r"\n\s*\n", "\n", file.read_text(MAX_IN_MEMORY_BYTES).strip())
    # Network Repository's files start with one % where the standard has two.
    data = re.sub(r"(?i)^%%?MatrixMarket", "%%MatrixMarket", text).encode() + b"\n"
    try:
        if data.rfind(b",") > data.find(b"\n", max(data.rfind(b"%"), 0)):  # SciPy reads 0,5 as 0
            raise ValueError("its numbers contain commas. Write decimals with a point.")
        row_count, column_count, entry_count, layout, _, symmetry = mminfo(io.BytesIO(data))
        if (entry_count if layout == "coordinate" else row_count * column_count // 3) > len(data):
            raise ValueError(f"it declares {entry_count:,} entries.")  # which SciPy would allocate
        matrix = sparse.coo_array(mmread(io.BytesIO(data), **SPARSE_ARRAY_OPTION))
    except (ValueError, OverflowError, RuntimeError) as error:
        raise InputError(
            f"{file.name} is not a valid Matrix Market file: {error} Check that its size line "
            "(rows, columns, entries) is right, and is not a comment."
        ) from None
    is_mirrored = symmetry == "symmetric" and not settings.bipartite  # by SciPy, with no repeats
    matrix = sparse.tril(matrix) if is_mirrored else matrix
    ids = range(1, row_count + 1), range(1, column_count + 1)
    edges = read_matrix_edges(matrix, settings, with_weights, "mtx", *ids)
    return edges.declare_direction(not is_mirrored)


def read_array_file(file: InputFile, settings: ReadingSettings, with_weights: bool) -> EdgeSource:
    """Read the edge array or the adjacency matrix of an .npz or MATLAB file."""
    arrays, file_format = open_arrays(file), "npz" if file.is_npz else "mat"
    if (edge_index := load_array(arrays, *ARRAY_KEYS["edges"])) is not None and file.is_npz:
        keys = settings.weight_column or "edge_weight", "edge_attr", "num_nodes"
        fields = {key: load_array(arrays, key) for key in keys}
        fields["y"] = load_array(arrays, *ARRAY_KEYS["labels"])
        return read_edge_index(fields | {"edge_index": edge_index}, settings, with_weights)
    matrix = load_array(arrays, *ARRAY_KEYS["adjacency"], *(arrays if len(arrays) == 1 else ()))
    if matrix is None or matrix.ndim != 2 or matrix.dtype.kind not in "biuf":
        expected = "edge_index, edges, " * file.is_npz + ", ".join(ARRAY_KEYS["adjacency"][:-1])
        raise InputError(f"{file.name} has the arrays {[*arrays]}. Expected one of: {expected}.")
    return read_matrix_edges(matrix, settings, with_weights, file_format)


def read_text_matrix(
    files: list[InputFile], table: Table, settings: ReadingSettings, with_weights: bool
) -> EdgeSource | None:
    """Read a table with equal row and column names, or any table with `--format matrix`."""
    if is_labeled := _is_labeled_matrix(table):
        table = open_edge_table(files, replace(settings, header=True), "table")
    elif settings.format != "matrix":
        _reject_ambiguous_matrix(table)
        return None
    has_names = is_labeled or not (table.column_names[0] and is_numeric_column(table.get_sample(0)))
    names, blocks, ids = table.column_names[has_names:], [], []
    roles: Any = {"node": 0, "cells": list(range(has_names, len(table.column_names)))}
    for rows in table.iter_batches(roles, Counter()):
        rows.require_values(*["node"] * has_names)
        cells = set_nulls(rows["cells"], match_pattern(rows["cells"], INFINITY_PATTERN))
        values = rows.assign_columns(cells=cells).parse_matrix("cells", names, settings.decimal)
        blocks.append(sparse.csr_array(np.nan_to_num(values)))
        ids.append(rows["node"])
    row_ids = pa.concat_arrays(ids) if has_names else None
    axes = row_ids, pa.array(names) if table.has_header else None
    return read_matrix_edges(sparse.vstack(blocks), settings, with_weights, "matrix", *axes)


def _get_distinct_cells(rows: list[list[str]]) -> set[str]:
    return {text.lower() for row in rows[:20] for text in row[1:]} - {*MISSING_VALUES, "inf"}


def _is_labeled_matrix(table: Table) -> bool:
    """Detect a square matrix with row and column names; R omits the corner cell."""
    first_row, *body = [table.column_names] * table.has_header + table.sample_rows
    row_names, size = {row[0] for row in body}, len(table.column_names) - 1
    is_square = len(body) == size > 1 or size > _MAX_EDGE_LIST_COLUMNS
    is_certain = size > 3 or not is_number(first_row[0]) or len(first_row) == size
    is_named = len(row_names) == len(body) and row_names <= set(first_row[: size + 1][-size:])
    return is_square and is_certain and is_named and all(map(is_number, _get_distinct_cells(body)))


def _reject_ambiguous_matrix(table: Table) -> None:
    """Raise if an unlabeled numeric table may be either a matrix or an edge list."""
    rows, width = table.sample_rows, len(table.column_names)
    cells = _get_distinct_cells(rows[not table.has_header :])
    if width < 3 or len(set(map(len, rows))) > 1 or not all(map(is_number, cells)):
        return
    if len(rows) == 2 and width > 4 and not table.has_header:
        raise table.build_error(
            f"has 2 rows of {width} numbers. If they are a row of sources and a row of targets, "
            "transpose them to one edge per row. If each row is an edge, pass --columns 1,2."
        )
    offset, ids = width - len(rows), table.get_sample(0)  # `offset` is 1 with row names
    is_square = offset in (0, 1) and len({row[k + offset] for k, row in enumerate(rows)}) == 1
    is_binary = {text for row in rows for text in row[1:]} <= {"0", "1", "0.0", "1.0", ""}
    are_named = not is_numeric_column(ids) and len({*ids}) == len(rows)
    are_values = width > _MAX_EDGE_LIST_COLUMNS or has_fractions(table.get_sample(1)) or is_binary
    if len(rows) > 2 and (are_values or (width > 3 and (is_square or are_named))):
        raise table.build_error(
            "may be an adjacency matrix or an edge list. For a matrix pass --format matrix, with "
            "--bipartite if its rows and columns are different nodes. For edges pass --columns 1,2."
        )
