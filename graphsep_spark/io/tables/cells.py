"""Lists that are stored as text within one cell, such as `a|b` or `['a', 'b']`."""

import re

import pyarrow as pa
import pyarrow.compute as pc

from graphsep_spark.io.tables.batch import is_string_type
from graphsep_spark.io.tables.columns import is_number

_BRACKETS = r"^(\[.*\]|\{.*\})$"  # not intervals, such as (0, 10]
_DECIMAL = re.compile(r"[-+]?[\d.]*,?\d+([eE][-+]?\d+)?")
_TERM = re.compile(r"GO:\d+|R-[A-Z]{3}-\d+")


def detect_list_separator(cells: list[str], column_name: str = "") -> str | None:
    """Return the separator of lists in the distinct `cells`, or None if they are not lists.

    Text is split only if its items are numbers or ontology terms, or recur in other cells.
    """
    if cells and all(re.match(_BRACKETS, cell, re.DOTALL) for cell in cells):
        return " " if " " in "".join(cells) and "," not in "".join(cells) else ","
    if column_name.endswith("_seq"):  # RecBole's `token_seq` and `float_seq`
        return " "
    for separator in "|;, ":
        lists = [[*map(str.strip, cell.split(separator))] for cell in cells if separator in cell]
        if not (items := {item for row in lists for item in row if item}):
            continue
        standalone_fraction = len(items.intersection(cells)) / len(items)
        is_decimal = separator == "," and all(map(_DECIMAL.fullmatch, cells))
        are_codes = all(is_number(item) or _TERM.fullmatch(item) for item in items)
        is_shared = sum(bool(item) for row in lists for item in row) >= 2 * len(items) and lists[1:]
        is_recurring = {
            "|": True,
            ";": standalone_fraction >= 0.5 or is_shared or (lists[1:] and standalone_fraction),
            ",": standalone_fraction >= 0.5 or (is_shared and len({*map(len, lists)}) > 1),
            " ": standalone_fraction >= 0.8,
        }
        if not is_decimal and (are_codes or is_recurring[separator]):
            return separator
    return None


def split_lists(column: pa.Array, separator: str | None) -> pa.Array:
    """Split text cells into lists of trimmed items. A list column is returned unchanged."""
    if not is_string_type(column.type):
        return column
    unquoted = pc.replace_substring_regex(column, r"""^[\[{]|[\]}]$|['"]""", "")
    column = pc.if_else(pc.match_substring_regex(column, f"(?s){_BRACKETS}"), unquoted, column)
    pattern = r"\s+" if separator == " " else rf"\s*{re.escape(separator or ',')}\s*"
    return pc.split_pattern_regex(pc.utf8_trim_whitespace(column), pattern)
