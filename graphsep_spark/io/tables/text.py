"""Delimited text as a `Table`: one or more files, read in byte ranges and blocks."""

import json
import re
from collections import Counter
from collections.abc import Iterator
from dataclasses import dataclass, replace
from functools import partial, reduce
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from graphsep_spark.errors import InputError
from graphsep_spark.io.discovery import find_files
from graphsep_spark.io.files import MAX_LINE_BYTES, InputFile, count_lines, is_path
from graphsep_spark.io.tables import fields as parser
from graphsep_spark.io.tables import table as tables
from graphsep_spark.io.tables.batch import RowBatch, match_pattern, to_numpy
from graphsep_spark.io.tables.columns import normalize_name
from graphsep_spark.io.tables.fields import CELL_ERROR_PATTERN, get_row_field
from graphsep_spark.io.tables.layout import SEPARATORS, TextLayout, TextOptions, detect_layout
from graphsep_spark.io.tables.table import PARTITION_BYTES, RoleColumns, Table
from graphsep_spark.runtime.spark_catalog import find_source_session
from graphsep_spark.settings.reading import ReadingSettings

ALL_FIELDS = {"fields": -1}  # selects the list of each row's fields instead of columns
JSON_PATTERN = re.compile(r'\s*(\{\s*"|\[\s*[\[{])')


def open_files(files: list[InputFile], options: TextOptions) -> Table:
    """Open Parquet, JSON or delimited text, whichever `files` contain."""
    if files[0].container == "parquet":
        return tables.ParquetTable(files)
    if options.separator or not JSON_PATTERN.match(files[0].head_text):
        return TextTable(files, options)
    documents = [document for file in files for document in read_json_documents(file)]
    rows = documents if documents[1:] else documents[0]
    if isinstance(rows, dict) and "node" not in rows:  # keyed by node id
        rows = [
            {"node": node} | (value if isinstance(value, dict) else {"value": value})
            for node, value in rows.items()
        ]
    return tables.MemoryTable(rows, files[0].name, "json")


def read_json_documents(file: InputFile) -> list[Any]:
    """Parse a JSON document, or one per line. Unlike Arrow, `json` keeps large integers exact."""
    text = file.read_text()
    is_per_line = re.match(r"\s*[\[{].*[\]}] *\n\s*[\[{]", text)
    try:
        return [json.loads(part) for part in (text.split("\n") if is_per_line else [text]) if part]
    except (ValueError, RecursionError) as error:
        hint = "For delimited text, pass --separator."
        raise InputError(f"{file.name} is not valid JSON: {error}. {hint}") from None


def resolve_table_name(source: Any) -> Any:
    """Return the DataFrame that `source` names in Spark's catalog, or else `source`."""
    spark = find_source_session(source) if isinstance(source, str) else None
    return spark.table(source) if spark else source


def open_source(source: Any, settings: ReadingSettings, **options: Any) -> Table:
    """Open an auxiliary table: a file, an object or a table name. Edge settings do not apply."""
    if not is_path(source := resolve_table_name(source)):
        return tables.wrap_table(source)
    files = find_files(source, settings.encoding)
    return open_files(files, replace(TextOptions(comments=settings.comments), **options))


class TextTable(Table):
    """Delimited text files that share their columns."""

    def __init__(self, files: list[InputFile], options: TextOptions) -> None:
        self.parts: list[tuple[InputFile, TextLayout]] = []
        self.source_name, self.column_names, self.sample_rows = files[0].name, [], []
        for file in files:
            layout, rows = detect_layout(file, options)
            header = layout.header or []
            names = header + [f"column {k + 1}" for k in range(len(header), layout.width)]
            if not self.sample_rows:
                if rows and not options.columns:  # a separator may end every line
                    while not any("".join(row[len(names) - 1 :]) for row in [header, *rows]):
                        names.pop()
                self.layout, self.source_name = layout, file.name
                self.column_names, self.sample_rows = names, rows
                if rows and not header:
                    options = replace(options, header=False)  # or a part might lose its first row
            elif rows:
                first, other = ([*map(normalize_name, row)] for row in (self.column_names, names))
                is_resized = layout.width != self.layout.width and not options.ragged
                if is_resized or (header and first != other):
                    raise self.build_error(f"and {file.name} have different columns.")
            self.parts.append((file, layout))
        self.column_types = [pa.string()] * len(self.column_names)
        self.has_header = self.layout.header is not None
        separator = {value: name for name, value in SEPARATORS.items()}[self.layout.separator]
        self.summary = {"format": "table", "separator": separator, "header": self.has_header}
        self.summary |= {"skipped_title": self.layout.title} if self.layout.title else {}
        self.read_details = [f"{separator}-separated", f"{'a' if self.has_header else 'no'} header"]
        if skipped_line_count := self.layout.skipped_line_count - self.has_header:
            self.read_details.append(f"{skipped_line_count} leading line(s) skipped")
        self.record_skipped_files(files)

    def get_partitions(self, columns: RoleColumns) -> list["TextPartition"]:
        # Free text may contain line breaks, and then a byte range might start within a cell.
        sample = "".join(map("".join, self.sample_rows))
        has_free_text = "\n" in sample or self.layout.separator in sample
        partitions = []
        for file, layout in self.parts:
            if file.size <= PARTITION_BYTES or has_free_text or not file.is_splittable:
                partitions.append(TextPartition(file, layout, columns))
                continue
            for k in range(0, file.size, PARTITION_BYTES):
                partitions.append(TextPartition(file, layout, columns, k, k + PARTITION_BYTES))
        return partitions


@dataclass(frozen=True)
class TextPartition:
    """A picklable reader of the lines that begin in bytes `start:stop` of `file`."""

    file: InputFile
    layout: TextLayout
    columns: RoleColumns
    start: int = 0
    stop: int | None = None

    def __call__(self, dropped: Counter[str]) -> Iterator[RowBatch]:
        line_offset, remainder, layout = 0, b"", self.layout
        first_line = 0 if self.start else layout.skipped_line_count
        hashtag_width = layout.width * layout.allows_hashtags
        for block in self.file.iter_blocks(self.start, self.stop):
            *skipped, block = (remainder + block).split(b"\n", max(first_line - line_offset, 0))
            line_offset += len(skipped)
            block = parser.extract_weights(block) if layout.has_attributes else block
            fields, lines, remainder = parser.split_fields(block, layout.separator, layout.quoted)
            rows = RowBatch({"fields": fields}, partial(self._format_location, line_offset + lines))
            is_comment = parser.find_comments(fields, lines, block, layout.comments, hashtag_width)
            rows = self._filter_data_rows(rows, is_comment, block, dropped)
            if len(rows["fields"]):
                yield self._select_columns(rows, block)
            line_offset += count_lines(block) - count_lines(remainder)
            if len(remainder) > MAX_LINE_BYTES:
                break
        if remainder:
            location = self.file.format_location(self.start, line_offset)
            raise InputError(f"{location}: a quoted field is not closed. Double any quote in it.")

    def _format_location(self, line_indices: np.ndarray, row: int) -> str:
        return self.file.format_location(self.start, int(line_indices[row]))

    def _filter_data_rows(
        self, rows: RowBatch, is_comment: np.ndarray, block: bytes, dropped: Counter[str]
    ) -> RowBatch:
        """Remove empty rows, comments and repeated headers from `rows`."""
        layout, fields = self.layout, rows["fields"]
        offsets = to_numpy(fields.offsets, np.int32)
        if fields.values.null_count:
            offsets = np.append(0, np.cumsum(to_numpy(fields.values.is_valid(), np.int8)))[offsets]
        field_counts = np.diff(offsets)
        if layout.splits_on_spaces and (field_counts == 1).any():
            words = pc.ascii_split_whitespace(get_row_field(fields, 0))
            is_single = pc.equal(pc.list_value_length(fields), 1)
            rows = rows.assign_columns(fields=pc.if_else(is_single, words, fields))
        rows = rows.drop_rows(is_comment, dropped, "comment lines among the rows")
        rows = rows.drop_rows(field_counts[~is_comment] == 0)
        if (header := layout.header) and len(header) > 1 and header[1].encode() in block:
            names = [(k, name) for k, name in enumerate(header[:9]) if name]
            is_equal = [pc.equal(get_row_field(rows["fields"], k), name) for k, name in names]
            rows = rows.drop_rows(reduce(pc.and_, is_equal), dropped, "repeated header rows")
        if layout.allows_hashtags and (b"#" in block or b"%" in block):
            ids = get_row_field(rows["fields"], 0)
            is_known = pc.is_in(pc.utf8_slice_codeunits(ids, 1), value_set=rows["fields"].values)
            is_ambiguous = match_pattern(ids, "^[#%]") & np.asarray(is_known)
            message = "{} may be an id or a comment. Pass --comments '' or --comments '#%'."
            rows.assign_columns(id=ids).reject_rows(is_ambiguous, "id", message)
        return rows

    def _select_columns(self, rows: RowBatch, block: bytes) -> RowBatch:
        """Validate the field count of `rows`, and extract the column of each role."""
        fields, max_fields = rows["fields"], self.layout.max_fields
        if max_fields and pc.max(pc.list_value_length(fields)).as_py() > max_fields:
            # A separator within a value, as in `Smith, John` or `0,5`, shifts the later fields.
            extra_field = get_row_field(fields, max_fields)
            message = (
                f"the table has {max_fields} columns, but the row continues with {{}}. Quote values"
                " that contain the separator, or pass --columns or --format adjlist."
            )
            is_value = pc.invert(pc.match_substring_regex(extra_field, "^[#%]"))
            rows.assign_columns(extra=extra_field).reject_rows(is_value, "extra", message)
        if self.columns == ALL_FIELDS:
            return rows
        columns = {role: get_row_field(fields, k) for role, k in self.columns.items()}
        rows = RowBatch(columns, rows.format_location)
        for role in sorted(columns.keys() & {"src", "dst"}):
            if b"#" in block or b'"' in block:
                is_invalid = pc.match_substring_regex(rows[role], f"^{CELL_ERROR_PATTERN}$|\n")
                rows.reject_rows(is_invalid, role, "{} is a formula error or multiline, not an id.")
        return rows
