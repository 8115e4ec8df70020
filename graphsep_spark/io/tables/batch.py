"""Row batches with source locations, and conversions of Arrow columns to ids and numbers."""

import re
import unicodedata
from collections import Counter
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from graphsep_spark.errors import InputError

MISSING_VALUES = ("", "na", "n/a", "#n/a", "nan", "null", "none", "-", "?", "unknown")
# An integer that pandas, NumPy or R formatted as a float: 2.0 or 1e+05.
INTEGRAL_FLOAT_PATTERN = r"^-?(\d{1,15}\.0+|\d(\.\d+)?[eE]\+(0\d|1[0-4]))$"
_AMBIGUOUS_DECIMAL_MESSAGE = "{} is ambiguous. Pass --decimal comma or --decimal point."


@dataclass(frozen=True)
class RowBatch:
    """Equal-length columns keyed by role, and the source location of each row."""

    columns: dict[str, pa.Array]  # by role; an empty field is null
    format_location: Callable[[int], str]  # row index to "FILE, line N"

    def __getitem__(self, role: str) -> pa.Array:
        return self.columns[role]

    def assign_columns(self, **columns: pa.Array) -> "RowBatch":
        return RowBatch(self.columns | columns, self.format_location)

    def drop_rows(self, mask: Any, dropped: Any = None, reason: str = "") -> "RowBatch":
        """Remove the rows where `mask` is true, and add their count to `dropped[reason]`."""
        if not (drop_count := pc.sum(mask := _to_arrow_mask(mask)).as_py()):
            return self
        if dropped is not None:
            dropped[reason] += drop_count
        kept_indices = pc.indices_nonzero(pc.invert(pc.and_kleene(mask, mask.is_valid())))
        columns = {role: column.take(kept_indices) for role, column in self.columns.items()}
        return RowBatch(columns, lambda row: self.format_location(kept_indices[row].as_py()))

    def reject_rows(self, is_invalid: Any, role: str, message: str) -> None:
        """Raise for the first row where `is_invalid` holds; `{}` in `message` is its value."""
        if pc.any(is_invalid := _to_arrow_mask(is_invalid)).as_py():
            row = pc.indices_nonzero(is_invalid)[0].as_py()
            value = repr(self[role][row].as_py())[:80]
            raise InputError(f"{self.format_location(row)}: {message.replace('{}', value)}")

    def require_values(self, *roles: str, hint: str = "check --separator") -> None:
        """Raise if a column in `roles` contains a null or NaN."""
        for role in roles:
            message = f"the row has no {role}. Complete or remove it, or {hint}."
            self.reject_rows(pc.is_null(self[role], nan_is_null=True), role, message)

    def parse_numbers(self, role: str, decimal: str | None = None) -> pa.Array:
        """Return the column as finite float64, with null for missing values."""
        column = decode_dictionary(self[role])
        values = try_cast(column, pa.float64(), safe=False)
        if is_string_type(column.type) and (values is None or decimal == "comma"):
            values = self._parse_localized(column, role, decimal)
        elif values is None:
            raise InputError(f"{self.format_location(0)}: {column.type} is not a numeric type.")
        elif decimal is None and is_string_type(column.type) and _uses_dot_grouping(column):
            self.reject_rows(pc.match_substring(column, "."), role, _AMBIGUOUS_DECIMAL_MESSAGE)
        self.reject_rows(pc.is_inf(values), role, f"the {role} {{}} is not a finite number.")
        return set_nulls(values, pc.is_nan(values))

    def parse_matrix(self, role: str, column_names: list[str], decimal: str | None) -> np.ndarray:
        """Return concatenated columns as a float64 matrix, with NaN for missing values."""
        row_count = len(self[role]) // len(column_names)

        def format_cell(k: int) -> str:
            return f"{self.format_location(k % row_count)}, column {column_names[k // row_count]!r}"

        values = RowBatch({"value": self[role]}, format_cell).parse_numbers("value", decimal)
        return values.to_numpy(False).reshape(len(column_names), row_count).T

    def parse_vectors(self, role: str, width: int) -> np.ndarray:
        """Stack lists or Spark ML vector structs of length `width`. A null row becomes NaN."""
        vectors, sparse_indices = self[role], None
        if pa.types.is_struct(vectors.type):
            sparse_indices, vectors = (pc.struct_field(vectors, k) for k in ("indices", "values"))
        has_wrong_length = pc.not_equal(get_vector_lengths(self[role]), width)
        self.reject_rows(has_wrong_length, role, f"the vector {{}} does not have {width} numbers.")
        rows = pc.list_parent_indices(vectors).to_numpy()
        cells = RowBatch({role: pc.list_flatten(vectors)}, lambda k: self.format_location(rows[k]))
        values = cells.parse_numbers(role, "point").to_numpy(False)
        if sparse_indices is None and not vectors.null_count:
            return values.reshape(-1, width)
        matrix = np.where(vectors.is_null().to_numpy(False)[:, None], np.nan, np.zeros(width))
        columns = np.arange(len(rows)) - np.searchsorted(rows, rows)
        if sparse_indices is not None:
            is_sparse = sparse_indices.is_valid().to_numpy(False)
            columns[is_sparse[rows]] = pc.list_flatten(sparse_indices).to_numpy()
        matrix[rows, columns] = values
        return matrix

    def _parse_localized(self, column: pa.Array, role: str, decimal: str | None) -> pa.Array:
        """Parse text with digit grouping or a decimal comma, inferring `decimal` if it is None."""
        text = pc.replace_substring(nullify_missing(column), "\N{MINUS SIGN}", "-")
        text = pc.replace_substring_regex(text, r"(\d)[ '\x{a0}\x{202f}](\d{3})", r"\1\2")
        if decimal is None:
            is_ambiguous = match_pattern(text, r"^[-+]?[1-9]\d{0,2},\d{3}$")
            has_comma = (match_pattern(text, r"^[^,]*,\d+([eE].*)?$") & ~is_ambiguous).any()
            if not (has_comma or match_pattern(text, r",\d{3}[.,]").any()):
                self.reject_rows(is_ambiguous, role, _AMBIGUOUS_DECIMAL_MESSAGE)
            decimal = "comma" if has_comma else "point"
        decimal_mark, group_mark = ",." if decimal == "comma" else ".,"
        integer = rf"(\d+|[1-9]\d{{0,2}}([{group_mark}]\d{{3}})+)"
        pattern = rf"^[-+]?({integer}([{decimal_mark}]\d*)?|[{decimal_mark}]\d+)([eE][-+]?\d+)?$"
        message = f"the {role} {{}} is not a number (with a decimal {decimal}). Correct it."
        self.reject_rows(pc.invert(pc.match_substring_regex(text, pattern)), role, message)
        text = pc.replace_substring(pc.replace_substring(text, group_mark, ""), decimal_mark, ".")
        return pc.cast(text, pa.float64())


type RowPartition = Callable[[Counter[str]], Iterator[RowBatch]]


def _to_arrow_mask(mask: Any) -> pa.Array:
    return from_numpy(mask) if isinstance(mask, np.ndarray) else mask


def _uses_dot_grouping(column: pa.Array) -> bool:
    """Detect values like 20, 1.240, 3.060: decimals would be all zero-padded, or none."""
    texts = column[:200].drop_null().to_pylist()
    return (
        all(re.fullmatch(r"-?(0|[1-9]\d{0,2}(\.\d{3})?)", text) for text in texts)
        and any("." not in text for text in texts)
        and any("." in text and text.endswith("0") for text in texts)
    )


def is_string_type(data_type: pa.DataType) -> bool:
    return pa.types.is_string(data_type) or pa.types.is_large_string(data_type)


def combine_chunks(column: Any) -> pa.Array:
    return column.combine_chunks() if isinstance(column, pa.ChunkedArray) else column


def decode_dictionary(column: pa.Array) -> pa.Array:
    return column.dictionary_decode() if pa.types.is_dictionary(column.type) else column


def set_nulls(column: pa.Array, mask: Any) -> pa.Array:
    if not pc.any(mask := _to_arrow_mask(mask)).as_py():
        return column
    return pc.if_else(mask, pa.nulls(len(column), column.type), column)


def nullify_missing(texts: pa.Array) -> pa.Array:
    return set_nulls(texts, is_in_values(pc.utf8_lower(texts), MISSING_VALUES))


def get_vector_lengths(vectors: pa.Array) -> pa.Array:
    """Return the length of each list, or of each Spark ML vector as Parquet stores it."""
    if not pa.types.is_struct(vectors.type):
        return pc.list_value_length(vectors)
    if {field.name for field in vectors.type} != {"type", "size", "indices", "values"}:
        raise InputError(f"a column of type {vectors.type} is not a vector. Remove the column.")
    sizes, values = (pc.struct_field(vectors, name) for name in ("size", "values"))
    return pc.coalesce(sizes, pc.list_value_length(values))


def map_distinct(texts: pa.Array, convert: Callable[[str], str]) -> pa.Array:
    """Apply `convert` once per distinct string of `texts`."""
    encoded = texts.dictionary_encode()
    return pa.array(map(convert, encoded.dictionary.to_pylist()), texts.type).take(encoded.indices)


def normalize_unicode(texts: pa.Array) -> pa.Array:
    """Return `texts` in Unicode normalization form C."""
    if pc.all(pc.string_is_ascii(texts), min_count=0).as_py():
        return texts
    return map_distinct(texts, lambda text: unicodedata.normalize("NFC", text))


def infer_id_type(*data_types: pa.DataType) -> pa.DataType:
    """Return int64 if every type in `data_types` is an integer type, else string."""
    value_types = (t.value_type if pa.types.is_dictionary(t) else t for t in data_types)
    return pa.int64() if all(map(pa.types.is_integer, value_types)) else pa.string()


def cast_ids(column: pa.Array, id_type: pa.DataType) -> pa.Array:
    """Cast `column` to `id_type` without changing the identity of any id."""
    column = decode_dictionary(combine_chunks(column))
    if pa.types.is_floating(column.type):  # pandas stores nullable integers as floats
        column = set_nulls(column, pc.is_nan(column))
        is_integral = pc.and_(pc.equal(pc.floor(column), column), pc.less(pc.abs(column), 2.0**63))
        digits = pc.cast(pc.cast(column, pa.int64(), safe=False), pa.string())
        column = pc.if_else(is_integral, digits, pc.cast(column, pa.string()))
    if is_string_type(column.type) and id_type == pa.int64():  # a cast would merge 007 with 7
        raise InputError("some parts store the ids as integers and some as text. Use one type.")
    if (ids := try_cast(column, id_type)) is None:
        raise InputError(f"values of type {column.type} cannot be ids. Store them as text.")
    return ids


def cast_to_string(column: pa.Array) -> pa.Array:
    return cast_ids(column, pa.string())


def to_arrow(values: Any) -> pa.Array:
    """Convert a list, an array or a Series to one column. Mixed types become strings."""
    if isinstance(values, pa.Array | pa.ChunkedArray):
        return combine_chunks(values)
    try:
        column = combine_chunks(pa.array(values, from_pandas=True))
        if isinstance(values, list) and values and isinstance(values[0], tuple):
            raise TypeError  # a tuple is an id, such as a grid's (0, 1), and not a list of values
        return column.cast(pa.string()) if column.type in (pa.binary(), pa.null()) else column
    except (pa.ArrowException, OverflowError, TypeError):
        from pandas import isna

        if any(hasattr(value, "toArray") for value in values):  # Spark ML vectors
            return pa.array([getattr(value, "toArray", lambda: None)() for value in values])
        return pa.array([None if isna(value) is True else str(value) for value in values])


def to_numpy(column: pa.Array, dtype: Any) -> np.ndarray:
    """Return a read-only view of a column that has no nulls."""
    column = pc.cast(combine_chunks(column), pa.from_numpy_dtype(dtype))
    if not len(column):
        return np.empty(0, dtype)
    return np.frombuffer(column.buffers()[1], dtype)[column.offset : column.offset + len(column)]


def from_numpy(values: np.ndarray) -> pa.Array:
    """Wrap a numeric array as a column. Unlike `pa.array`, this does not import pandas."""
    data = np.packbits(values, bitorder="little") if values.dtype == bool else values
    buffer = pa.py_buffer(np.ascontiguousarray(data))
    return pa.Array.from_buffers(pa.from_numpy_dtype(values.dtype), len(values), [None, buffer])


def is_in_values(column: pa.Array, values: Any) -> pa.Array:
    return pc.is_in(column, value_set=pa.array(values, pa.string()))


def match_pattern(column: pa.Array, pattern: str) -> np.ndarray:
    """Return a Boolean array of the cells that match `pattern`; False for nulls."""
    is_match = pc.match_substring_regex(column, pattern)
    return to_numpy(pc.and_kleene(is_match, is_match.is_valid()), np.int8).view(bool)


def try_cast(column: pa.Array, data_type: pa.DataType, safe: bool = True) -> pa.Array | None:
    """Cast `column` to `data_type`, or return None if a value cannot be converted."""
    try:
        pc.cast(column[:100], data_type, safe)  # a failing cast formats a message for every row
        return pc.cast(column, data_type, safe)
    except (pa.ArrowInvalid, pa.ArrowNotImplementedError):
        return None


def normalize_integral_floats(texts: pa.Array) -> pa.Array:
    """Rewrite `2.0` as `2` and `1e+05` as `100000`; leave other strings unchanged."""
    is_float = pc.match_substring_regex(texts, INTEGRAL_FLOAT_PATTERN)
    integers = cast_to_string(pc.if_else(is_float, texts, "0").cast("float64"))
    return pc.if_else(is_float, integers, texts)


def get_field(source: Any, name: str) -> Any:
    """Return a field of a PyTorch Geometric object or an equivalent dict, or None."""
    return source.get(name) if isinstance(source, dict) else getattr(source, name, None)


def to_ndarray(values: Any) -> np.ndarray:
    try:
        return np.asarray(values.detach().cpu() if hasattr(values, "detach") else values)
    except ValueError:
        raise InputError("the rows of the array differ in length.") from None
