"""Export tables and embeddings as CSV, word2vec text and GraphML."""

import codecs
import html
import io
import re
from collections.abc import Iterable, Iterator
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from pyarrow import csv

from graphsep_spark.errors import InputError
from graphsep_spark.io.tables import batch
from graphsep_spark.io.tables.batch import cast_to_string, map_distinct

VectorBatches = Iterable[tuple[pa.Array, np.ndarray]]  # pairs of ids and their vectors
MAX_SPREADSHEET_ROWS = 2**20 - 1  # Excel's limit, less the header
CSV_CHUNK_ROWS = 1 << 16  # rows encoded per chunk
# A spreadsheet evaluates a cell with this prefix unless it starts with an apostrophe. The pattern
# includes leading apostrophes so that the escape is reversible.
_FORMULA_PREFIX = r"'*([\t\r]|\s*[=+\-@])"
_GRAPHML_NAMESPACE = "http://graphml.graphdrawing.org/xmlns"
_GRAPHML_TYPES = {"int": "long", "dou": "double", "flo": "double", "boo": "boolean"}  # by prefix
_SIGNED_NUMBER = r"^[-+]\d+(\.\d+)?$"


def _escape_formulas(column: pa.Array) -> pa.Array:
    """Prefix formula-like text with an apostrophe, and join list cells with `|`."""
    column = batch.decode_dictionary(batch.combine_chunks(column))
    if pa.types.is_list(column.type) or pa.types.is_large_list(column.type):
        column = pc.binary_join(pc.cast(column, pa.list_(pa.string())), "|")
    if not batch.is_string_type(column.type):
        return column
    escaped = pc.replace_substring_regex(column, f"^{_FORMULA_PREFIX}", r"'\0", max_replacements=1)
    return pc.if_else(pc.match_substring_regex(column, _SIGNED_NUMBER), column, escaped)


def unescape_formulas(column: pa.Array) -> pa.Array:
    """Remove the apostrophes that `encode_spreadsheet_csv` added."""
    is_escaped = pc.match_substring_regex(column, f"^'{_FORMULA_PREFIX}")
    return pc.if_else(is_escaped, pc.utf8_slice_codeunits(column, 1), column)


def encode_spreadsheet_csv(table: pa.Table) -> bytes:
    """Encode CSV in which `=1+1` stays text, by a leading apostrophe. Lists become a|b."""
    content = _encode_csv(table, include_header=True)
    return content if content.isascii() else codecs.BOM_UTF8 + content  # or Excel assumes ANSI


def _encode_csv(table: pa.Table, include_header: bool) -> bytes:
    names = _escape_formulas(pa.array(table.column_names, pa.string())).to_pylist()
    sink = io.BytesIO()
    escaped = pa.table(list(map(_escape_formulas, table.columns)), names=names)
    csv.write_csv(escaped, sink, csv.WriteOptions(include_header=include_header))
    return sink.getvalue()


def iter_csv_chunks(parts: Iterable[pa.Table], *id_columns: pa.Array) -> Iterator[bytes]:
    """Stream `encode_spreadsheet_csv` of `parts`, with a BOM if `id_columns` are not ASCII."""
    is_ascii = (pc.string_is_ascii(cast_to_string(column)) for column in id_columns)
    if not all(pc.all(mask, min_count=0).as_py() for mask in is_ascii):
        yield codecs.BOM_UTF8
    for index, part in enumerate(parts):
        for start in range(0, max(len(part), 1), CSV_CHUNK_ROWS):
            yield _encode_csv(
                part[start : start + CSV_CHUNK_ROWS], include_header=not (index or start)
            )


def _split_vector_columns(vectors: np.ndarray) -> list[pa.Array]:
    return list(map(pa.array, np.ascontiguousarray(np.transpose(vectors), np.float32)))


def iter_vectors_csv(
    all_ids: pa.Array, batches: VectorBatches, names: list[str]
) -> Iterator[bytes]:
    """Yield CSV with the columns `node` and `names`, in digits that round-trip float32."""
    parts = (
        pa.table([ids, *_split_vector_columns(rows)], ["node", *names]) for ids, rows in batches
    )
    return iter_csv_chunks(parts, all_ids, pa.array(names))


def iter_word2vec_text(all_ids: pa.Array, batches: VectorBatches) -> Iterator[bytes]:
    """Yield word2vec text. It has no quoting, so whitespace in an id becomes an underscore."""
    if len(pc.unique(_replace_whitespace(all_ids))) < len(all_ids):
        raise InputError(
            "word2vec text cannot tell apart ids that differ only by a space and an underscore. "
            "Export CSV instead."
        )
    for index, (ids, vectors) in enumerate(batches):
        numbers = (pc.cast(column, pa.string()) for column in _split_vector_columns(vectors))
        lines = pc.binary_join_element_wise(_replace_whitespace(ids), *numbers, " ").to_pylist()
        header = [] if index else [f"{len(all_ids)} {vectors.shape[1]}"]
        yield "\n".join([*header, *lines, ""]).encode()


def _replace_whitespace(ids: pa.Array) -> pa.Array:
    return pc.replace_substring_regex(cast_to_string(ids), r"[\s\v\p{Z}]", "_")


def to_vector_column(array: Any) -> pa.ListArray:
    """Convert each row of `array` to a list of float32, the vector type of result tables."""
    offsets = np.arange(len(array) + 1, dtype=np.int32) * array.shape[1]
    return pa.ListArray.from_arrays(offsets, array.astype(np.float32, copy=False).ravel())


def iter_graphml(nodes: pa.Table, edges: pa.Table) -> Iterator[bytes]:
    """Yield an undirected GraphML graph whose attributes are the columns of the two tables.

    `nodes` starts with the id column, and `edges` with the source and target columns.
    """
    join = pc.binary_join_element_wise
    parts = {"node": (nodes, ["id"]), "edge": (edges, ["source", "target"])}
    lines = ['<?xml version="1.0" encoding="UTF-8"?>', f'<graphml xmlns="{_GRAPHML_NAMESPACE}">']
    for tag, (table, id_keys) in parts.items():
        for k, field in list(enumerate(table.schema))[len(id_keys) :]:
            data_type = _GRAPHML_TYPES.get(str(field.type)[:3], "string")
            attributes = f'attr.name="{html.escape(field.name)}" attr.type="{data_type}"'
            lines.append(f'<key id="{tag}{k}" for="{tag}" {attributes}/>')
    yield "\n".join([*lines, '<graph edgedefault="undirected">\n']).encode()
    for tag, (table, id_keys) in parts.items():
        for rows in table.to_batches(CSV_CHUNK_ROWS):
            texts = [map_distinct(column.cast(pa.string()), _escape_xml) for column in rows.columns]
            cells = [part for k, key in enumerate(id_keys) for part in (f' {key}="', texts[k], '"')]
            cells = [f"<{tag}", *cells, ">"]
            for k in range(len(id_keys), len(texts)):  # a null value has no element
                cells.append(join(f'<data key="{tag}{k}">', texts[k], "</data>", "").fill_null(""))
            yield "".join(join(*cells, f"</{tag}>\n", "").to_pylist()).encode()
    yield b"</graph>\n</graphml>\n"


def _escape_xml(text: str) -> str:
    """Escape markup, and replace the control characters that XML forbids or normalizes."""
    text = re.sub("[\0-\x08\x0b\x0c\x0e-\x1f\ufffe\uffff]", "\ufffd", html.escape(text))
    return re.sub("[\t\n\r]", lambda match: f"&#{ord(match[0])};", text)
