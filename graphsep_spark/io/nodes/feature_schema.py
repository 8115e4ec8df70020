"""The types of feature columns: their inference, parsing, and encoding as a matrix."""

import re
import unicodedata
from dataclasses import asdict, dataclass, replace
from typing import Any, Literal

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from scipy import sparse

from graphsep_spark.errors import InputError
from graphsep_spark.io.nodes.matching import find_indices
from graphsep_spark.io.tables import batch, cells
from graphsep_spark.io.tables.batch import RowBatch
from graphsep_spark.io.tables.times import parse_times
from graphsep_spark.settings.reading import ReadingSettings

_MANTISSA = r"(\d+|\d{1,3}([.,' ]\d{3})+)([.,]\d*)?|[.,]\d+|inf(inity)?"
_NUMBER = re.compile(rf"(?i)[-+\N{{MINUS SIGN}}]?({_MANTISSA})(e[-+]?\d+)?")
_MONTH_AND_DAY = r"\d{1,4}[-/. ](\d\d?|[a-z]{3,9})[-/. ]|[a-z]{3,9} \d\d?, "
_DATE = re.compile(rf"(?i)({_MONTH_AND_DAY})\d{{1,4}}([ T]+\d\d?:.*)?")


@dataclass(frozen=True)
class FeatureColumn:
    """One table column and its encoding. A date is encoded as days since 1970."""

    name: str
    kind: Literal["number", "date", "vector", "category", "list"]
    separator: str | None = None  # of a list or vector that is stored as text
    means: tuple[float, ...] = ()  # per dimension; they replace missing values
    has_indicator: bool = False  # whether an extra matrix column flags the missing values
    categories: tuple[str, ...] = ()
    value_name: str | None = None  # the value column of (node, category, value) rows

    def parse_numbers(self, rows: RowBatch, settings: ReadingSettings) -> np.ndarray:
        """Return a number, date or vector column as a float64 matrix with NaN if missing."""
        if self.kind == "number":
            return rows.parse_matrix(self.name, [self.name], settings.decimal)
        column = batch.decode_dictionary(rows[self.name])
        column = batch.nullify_missing(column) if batch.is_string_type(column.type) else column
        if self.kind == "vector":
            vectors = {self.name: cells.split_lists(column, self.separator)}
            return rows.assign_columns(**vectors).parse_vectors(self.name, len(self.means))
        days, dates = np.full((len(column), 1), np.nan), column.drop_null()
        try:
            times = parse_times(batch.try_cast(dates, pa.timestamp("us")) or dates, settings)
        except InputError as error:
            hint = "To omit the column, pass --feature-columns."
            raise InputError(f"feature column {self.name!r}: {error} {hint}") from None
        days[column.is_valid().to_numpy(False), 0] = times.astype(np.int64) / 86_400e6
        return days

    def parse_categories(self, rows: RowBatch) -> tuple[np.ndarray, pa.Array]:
        """Return the row index and the normalized text of each category or list item."""
        column, row_indices = rows[self.name], np.arange(len(rows[self.name]))
        if self.kind == "list":
            column = cells.split_lists(batch.decode_dictionary(column), self.separator)
            column, row_indices = pc.list_flatten(column), pc.list_parent_indices(column).to_numpy()
        texts = batch.map_distinct(batch.cast_to_string(column), _normalize_category)
        return row_indices, pc.fill_null(batch.normalize_integral_floats(texts), "")

    def encode_categories(self, rows: RowBatch, settings: ReadingSettings) -> sparse.csr_array:
        """Return one matrix column per category, with 1 or the value of `value_name`."""
        indices, texts = self.parse_categories(rows)
        codes, values = find_indices(texts, pa.array(self.categories)), np.ones(len(texts))
        if self.value_name:
            rows = rows.assign_columns(value=rows.parse_numbers(self.value_name, settings.decimal))
            rows.require_values("value")
            values = rows["value"].to_numpy()
        entries = values[codes >= 0], (indices[codes >= 0], codes[codes >= 0])
        return sparse.csr_array(entries, (len(rows["node"]), len(self.categories)), np.float32)


def _normalize_category(text: str) -> str:
    text = unicodedata.normalize("NFKC", text).strip().lower()
    return "" if text in batch.MISSING_VALUES else text


def infer_column(name: str, sample: pa.Array) -> FeatureColumn:
    """Infer the kind of a column from its Arrow type, or for text from its values."""
    separator, data_type, number = None, sample.type, FeatureColumn(name, "number", means=(0.0,))
    if pa.types.is_dictionary(data_type):
        return FeatureColumn(name, "category")
    if pa.types.is_timestamp(data_type) or pa.types.is_date(data_type):
        return replace(number, kind="date")
    if batch.is_string_type(data_type):
        texts = pc.unique(sample := batch.nullify_missing(sample).drop_null()).to_pylist()
        numbers = list(filter(_NUMBER.fullmatch, texts))
        is_code = any(re.fullmatch(r"0\d+", text) for text in numbers)  # such as a postcode
        is_measured = 2 * len(numbers) > len(texts) and re.search(r"\.\d*[1-9]", " ".join(numbers))
        if is_measured or (len(numbers) == len(texts) and not is_code):
            return number
        if sum(map(bool, map(_DATE.fullmatch, texts))) > 0.9 * len(texts):
            return replace(number, kind="date")
        if not (separator := cells.detect_list_separator(texts, name)):
            return FeatureColumn(name, "category")
        sample = cells.split_lists(sample, separator)
    elif not data_type.num_fields:
        is_numeric = batch.try_cast(sample, pa.float64(), safe=False) is not None
        return number if is_numeric else FeatureColumn(name, "category")
    lengths = pc.unique(batch.get_vector_lengths(sample)).drop_null().to_pylist() or [0]
    is_struct = pa.types.is_struct(data_type)
    values = None if is_struct else batch.try_cast(pc.list_flatten(sample), pa.float64(), False)
    is_index_list = values is None or (lengths[1:] and not (values.to_numpy(False) % 1).any())
    if (is_index_list and not is_struct) or not lengths[0]:
        return FeatureColumn(name, "list", separator)
    return FeatureColumn(name, "vector", separator, (0.0,) * lengths[0])


@dataclass(frozen=True)
class FeatureSchema:
    """The layout of the feature matrix: numeric columns, missing indicators, then categories."""

    columns: tuple[FeatureColumn, ...]

    @classmethod
    def from_json(cls, columns: list[dict[str, Any]]) -> "FeatureSchema":
        def convert_lists(column: dict[str, Any]) -> dict[str, Any]:
            return column | {key: tuple(column[key]) for key in ("means", "categories")}

        return cls(tuple(FeatureColumn(**convert_lists(column)) for column in columns))

    def to_json(self) -> list[dict[str, Any]]:
        return list(map(asdict, self.columns))

    def select_prefix(self, prefix: str) -> "FeatureSchema":
        """Return the schema of the columns whose names start with `prefix`, without it."""
        selected = (column for column in self.columns if column.name.startswith(prefix))
        return FeatureSchema(tuple(replace(c, name=c.name.removeprefix(prefix)) for c in selected))

    @property
    def numeric_columns(self) -> list[FeatureColumn]:
        return [column for column in self.columns if column.means]

    @property
    def categorical_columns(self) -> list[FeatureColumn]:
        return [column for column in self.columns if not column.means]

    @property
    def is_sparse(self) -> bool:
        return bool(self.categorical_columns)

    @property
    def is_long(self) -> bool:
        """Whether the table has one row per node and category."""
        return any(column.value_name is not None for column in self.columns)

    def _describe_features(self) -> list[tuple[str, str, str]]:
        """Return the name, the source column and the kind of each matrix column."""
        features: list[tuple[str, str, str]] = []
        for column in self.numeric_columns:
            suffixes = [f"[{k}]" * (column.kind == "vector") for k in range(len(column.means))]
            features += [(column.name + suffix, column.name, column.kind) for suffix in suffixes]
        for column in filter(lambda column: column.has_indicator, self.columns):
            features.append((f"{column.name} is missing", column.name, "missing"))
        for column in self.categorical_columns:
            suffixes = [f"={category or '(missing)'}" for category in column.categories]
            features += [(column.name + suffix, column.name, column.kind) for suffix in suffixes]
        return features

    @property
    def names(self) -> list[str]:
        return [name for name, _, _ in self._describe_features()]

    @property
    def source_names(self) -> list[str]:
        return [source_name for _, source_name, _ in self._describe_features()]

    @property
    def kinds(self) -> list[str]:
        return [kind for _, _, kind in self._describe_features()]

    def parse_numbers(self, rows: RowBatch, settings: ReadingSettings) -> np.ndarray:
        """Return the numeric columns side by side, with NaN for missing values."""
        if not (columns := self.numeric_columns):
            return np.empty((len(rows["node"]), 0))
        if all(col.kind == "number" and rows[col.name].type == pa.string() for col in columns):
            names = [column.name for column in columns]  # one call is faster for a wide table
            joined = rows.assign_columns(node=pa.concat_arrays([rows[name] for name in names]))
            matrix = joined.parse_matrix("node", names, settings.decimal)
        else:
            matrix = np.hstack([column.parse_numbers(rows, settings) for column in columns])
        is_too_large = (np.abs(matrix) > np.finfo(np.float32).max).any(axis=1)
        rows.reject_rows(is_too_large, "node", "node {} has a value that exceeds float32.")
        return matrix

    def split_dimensions(self, matrix: np.ndarray) -> list[np.ndarray]:
        """Split the last axis of `matrix` into the dimensions of each numeric column."""
        stops = np.cumsum([len(column.means) for column in self.numeric_columns], dtype=int)
        return np.split(matrix, stops, axis=-1)[:-1]

    def encode_rows(self, rows: RowBatch, settings: ReadingSettings) -> Any:
        """Return the float32 matrix of `rows`, sparse if there are categories.

        A category that the schema lacks is encoded as zeros.
        """
        is_missing = np.isnan(numbers := self.parse_numbers(rows, settings))
        masks = zip(self.numeric_columns, self.split_dimensions(is_missing), strict=True)
        flags = [mask.any(axis=1, keepdims=True) for column, mask in masks if column.has_indicator]
        means = [mean for column in self.columns for mean in column.means]
        dense = np.hstack([np.where(is_missing, means, numbers), *flags], dtype=np.float32)
        parts = [column.encode_categories(rows, settings) for column in self.categorical_columns]
        return sparse.hstack([sparse.csr_array(dense), *parts], "csr") if parts else dense
