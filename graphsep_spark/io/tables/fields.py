"""The delimited-text parser: converts a block of lines to a list of fields per row."""

import re
from collections.abc import Sequence

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from pyarrow import csv

from graphsep_spark.io.tables.batch import from_numpy, match_pattern, set_nulls, to_numpy

# A spreadsheet's formula error value. It is neither a comment nor an id.
CELL_ERROR_PATTERN = r"#(N/A|DIV/0!|REF!|VALUE!|NAME\?|NUM!|NULL!)"
COMMENT_PATTERN = r"[#%]([\s#%]|$)"  # an unambiguous comment; `#tag` may be an id
_ROW_END = "\x1e"
_ATTRIBUTES = re.compile(rb"(?m)\{(?:(?:'.*)?'weight': (?:np\.\w+\()?([^,)}]+).*|'.*|)\}$")


def split_fields(block: bytes, separator: str, quoted: bool) -> tuple[pa.Array, np.ndarray, bytes]:
    """Return each row's fields, its first line index, and the bytes after an open quote.

    Fields are trimmed, and null if empty. A space as separator is any run of spaces and tabs.
    """
    quoted, remainder = quoted and b'"' in block, b""
    fields, row_stops = _parse_fields(block or b"\n", separator, quoted)
    lines = np.arange(len(row_stops))
    if quoted and len(row_stops) < block.count(b"\n"):  # a multiline cell or an unclosed quote
        marks = " \t" if separator == " " else separator
        cell = rf'(?: *"(?:[^"]|"")*+" *|(?! *")[^{marks}\n]*+)'
        end = len(re.findall(rf"\A(?:{cell}(?:[{marks}]{cell})*\n)*+".encode(), block)[0])
        fields, row_stops = _parse_fields(block[:end] or b"\n", separator, quoted)
        breaks = np.cumsum(to_numpy(pc.count_substring(fields, "\n"), np.int32))
        lines = np.arange(len(row_stops)) + np.append(0, breaks[row_stops[:-1] - 1])
        remainder = block[end:]
    if quoted:
        fields = pc.replace_substring(pc.replace_substring(fields, _ROW_END, ""), "\r", separator)
    if block.isascii():
        fields = pc.ascii_trim(fields, f" \t\n\v\f{_ROW_END}")
    else:  # pasted text may contain non-breaking and zero-width spaces
        fields = pc.replace_substring(pc.replace_substring(fields, "\xa0", " "), "\u200b", "")
        fields = pc.utf8_trim_whitespace(fields)  # to Unicode, `_ROW_END` is white space
    is_empty = pc.invert(pc.cast(pc.binary_length(fields), pa.bool_()))
    if separator == " " and pc.any(is_empty).as_py():
        row_stops = row_stops - np.cumsum(to_numpy(is_empty, np.int8))[row_stops - 1]
        fields = fields.filter(pc.invert(is_empty))
    else:
        fields = set_nulls(fields, is_empty)
    offsets = from_numpy(np.append(0, row_stops).astype(np.int32))
    return pa.ListArray.from_arrays(offsets, fields), lines, remainder


def _parse_fields(block: bytes, separator: str, quoted: bool) -> tuple[pa.Array, np.ndarray]:
    """Return all fields as one column, and the stop offset of each row.

    Arrow's reader requires rows of equal length. Each field is therefore passed as its own row,
    and the last field of a line is terminated by `_ROW_END`.
    """
    data = block.replace(b"\t", b" ") if separator == " " else block
    data = data.replace(separator.encode(), b"\r").replace(b"\n", _ROW_END.encode() + b"\n")
    if quoted and b' "' in data:
        data = re.sub(rb'(^|[\r\n]) +"(?!")', rb'\1"', data)
    parsing = csv.ParseOptions(delimiter="\x1f", newlines_in_values=True, ignore_empty_lines=False)
    parsing.quote_char = quoted and '"'
    reading = csv.ReadOptions(column_names=["field"], use_threads=False, block_size=len(data) + 1)
    converting = csv.ConvertOptions(check_utf8=False, column_types={"field": pa.string()})
    fields = csv.read_csv(pa.BufferReader(data), reading, parsing, converting)[0].combine_chunks()
    return fields, to_numpy(pc.indices_nonzero(pc.ends_with(fields, _ROW_END)), np.int64) + 1


def get_row_field(fields: pa.Array, index: int | Sequence[int]) -> pa.Array:
    """Return field `index` of each row, or null. Several columns are concatenated."""
    offsets = to_numpy(fields.offsets, np.int32)
    indices = offsets[:-1] + np.array(index, np.int32).reshape(-1, 1)
    is_absent = (indices >= offsets[1:]).ravel()
    return fields.values.take(set_nulls(from_numpy(indices.ravel()), is_absent))


def flatten_fields(fields: pa.Array, start: int) -> tuple[pa.Array, pa.Array]:
    """Return the non-empty fields from index `start` on, and the row index of each."""
    trailing_fields = pc.list_slice(fields, start)
    values = pc.utf8_trim_whitespace(pc.list_flatten(trailing_fields))
    is_filled = pc.not_equal(values, "")
    return values.filter(is_filled), pc.list_parent_indices(trailing_fields).filter(is_filled)


def find_comments(
    fields: pa.Array, lines: np.ndarray, block: bytes, marks: str, width: int = 0
) -> np.ndarray:
    """Return a mask of comment rows. With `width`, a complete `#tag` row counts as data."""
    if not any(mark.encode() in block for mark in marks):
        return np.zeros(len(fields), bool)
    ids = get_row_field(fields, 0)
    is_marked = match_pattern(ids, f"^[{re.escape(marks)}]")
    is_marked = is_marked & ~match_pattern(ids, f"^{CELL_ERROR_PATTERN}")
    if not width:
        return is_marked
    is_quoted = np.array([line[:1] == b'"' for line in block.split(b"\n")])[lines]
    widths = np.diff(to_numpy(fields.offsets, np.int32))
    is_complete = (widths == width) & match_pattern(get_row_field(fields, 1), ".")
    return is_marked & ~(is_complete & (is_quoted | ~match_pattern(ids, f"^{COMMENT_PATTERN}")))


def to_rows(fields: pa.Array) -> list[list[str]]:
    return [[text or "" for text in row] for row in fields.to_pylist()]


def extract_weights(block: bytes) -> bytes:
    """Replace NetworkX's trailing attribute dict, such as {'weight': 2}, with the weight."""
    return _ATTRIBUTES.sub(lambda match: match[1] or b"1", block)
