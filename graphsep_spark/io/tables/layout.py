"""Detection of a text table's separator, title and header from its first rows."""

import re
from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass
from itertools import dropwhile

from graphsep_spark.errors import InputError, TooLargeError
from graphsep_spark.io.files import MAX_LINE_BYTES, InputFile
from graphsep_spark.io.tables import columns, fields
from graphsep_spark.io.tables.columns import is_number, normalize_name
from graphsep_spark.io.tables.headers import MAX_TITLE_ROWS, Row, count_title_rows, is_header

SEPARATORS = {"tab": "\t", "semicolon": ";", "comma": ",", "pipe": "|", "space": " ", "::": "::"}
MAX_FIELDS = 200_000
SAMPLE_ROWS = 2000


@dataclass(frozen=True)
class TextOptions:
    """Parsing options fixed by the user or the format. Unset options are detected."""

    header: bool | None = None
    separator: str | None = None
    skip_rows: int = 0
    columns: Sequence[str] | None = None
    comments: str | None = None
    quoted: bool = True
    ragged: bool = False  # whether rows may differ in length
    titled: bool = True  # whether title rows may precede the table


@dataclass
class TextLayout:
    """The detected structure of one delimited text file."""

    separator: str
    quoted: bool
    comments: str  # the characters that start a comment
    has_attributes: bool  # NetworkX's {'weight': 2} at the end of each line
    skipped_line_count: int  # lines before the first data row
    allows_hashtags: bool = False  # whether a complete row that starts like `#tag` is data
    width: int = 0  # the most common field count
    max_fields: int = 0  # per row; 0 means unlimited
    header: Row | None = None
    title: Sequence[str] = ()
    splits_on_spaces: bool = False  # whether a line without a tab is split at its spaces


def detect_layout(file: InputFile, options: TextOptions) -> tuple[TextLayout, list[Row]]:
    """Detect the layout of `file`, and return it with a sample of the data rows."""
    marks, comment_pattern = "#%", fields.COMMENT_PATTERN
    if options.comments is not None:
        marks, comment_pattern = options.comments, f"[{re.escape(options.comments)}\0]"
    preamble_length, comment, block = _read_head(file, options.skip_rows, comment_pattern)
    if has_attributes := bool(re.match(rb".*[ \t,;|]\{('.*)?\}\n", block)):
        block = fields.extract_weights(block)
    declared = re.match("sep=([\t;,|])", comment)  # Excel's hint
    separator = SEPARATORS.get(options.separator or "") or (declared and declared[1])
    separator = separator or _detect_separator(block.decode(), comment_pattern)
    quoted = options.quoted and separator != "::"
    layout = TextLayout(separator, quoted, marks, has_attributes, preamble_length)

    parsed, lines, _ = fields.split_fields(block, separator, quoted)
    all_rows, is_marked = fields.to_rows(parsed), fields.find_comments(parsed, lines, block, marks)
    unmarked = [row for k, row in enumerate(all_rows) if any(row) and not is_marked[k]]
    width = _get_modal_width(unmarked or all_rows)
    ids = {text for row in unmarked for text in row[:2]}
    are_numbers = unmarked[1:] and all(is_number(row[0]) for row in unmarked[1:])
    layout.allows_hashtags = options.comments is None and not are_numbers  # else #7 is a comment
    is_comment = fields.find_comments(parsed, lines, block, marks, width * layout.allows_hashtags)

    def is_leading_comment(k: int) -> bool:  # a #tag row unlike all others; possibly the header
        return is_marked[k] and not (ids & {*all_rows[k]} or all_rows[k][1][0] in marks)

    indices = [k for k, row in enumerate(all_rows) if any(row) and not is_comment[k]]
    indices = list(dropwhile(is_leading_comment, indices))
    comment = separator.join([[comment], *filter(any, all_rows[: min(indices, default=0)])][-1])
    commented = fields.split_fields(comment.lstrip("#% ").encode() + b"\n", separator, quoted)[0]
    rows = [all_rows[k] for k in indices]
    title, header, start = _detect_header(rows, width, fields.to_rows(commented)[0], options)
    rows = rows[start:]
    layout.skipped_line_count += int(lines[indices[start]]) if rows else len(all_rows)
    layout.title = [separator.join(row).strip(separator)[:200] for row in title]

    has_spaces = any(" " in "".join(row) for row in rows if row[1:])
    if separator == "\t" and not (options.separator or options.ragged or has_spaces):
        layout.splits_on_spaces, rows = True, [row if row[1:] else row[0].split() for row in rows]
    layout.width = width = _get_modal_width(rows) or width
    if header and len(header) == width - 1 and _has_row_names(header, rows):
        header = ["", *header]
    if not (options.ragged or options.columns):
        layout.max_fields = len(header or ()) or width
    elif header and (len(header) > 2 or not options.ragged):  # an unnamed column may be selected
        layout.max_fields = max(len(header), width)
    layout.header = header
    return layout, rows


def _has_row_names(header: Row, rows: list[Row]) -> bool:
    """Detect R's unnamed column of row names: distinct values, in rows of equal length."""
    names = [row[0] for row in rows]
    is_keyed = len(set(map(len, rows))) == 1 and len(set(names)) == len(names)
    return columns.is_row_index(names) or (is_keyed and (len(header) > 3 or {*names} == {*header}))


def _detect_header(
    rows: list[Row], width: int, commented: Row, options: TextOptions
) -> tuple[list[Row], Row | None, int]:
    """Return the title rows, the header, and the number of `rows` that they occupy."""
    if not rows:
        return [], None, 0
    choices = {
        normalize_name(name) for name in map(str, options.columns or ()) if not name.isdecimal()
    }
    start = count_title_rows(rows[:300], width, choices, options.header) if options.titled else 0
    has_header = options.header is not False and is_header(rows[start], rows[start + 1 :], choices)
    names = [*filter(columns.is_conventional_name, commented)]
    name_count = len({*map(normalize_name, names)} | (choices & {*map(normalize_name, commented)}))
    may_be_commented = not (options.header is False or start or has_header)
    if may_be_commented and len(commented) == width and name_count > 1:
        return [], commented, 0
    if not (has_header or options.header):
        return rows[:start], None, start
    # Markdown and SQL clients draw a rule below the header.
    is_ruled = any(re.fullmatch("[-=+:]{3,}", "".join(row)) for row in rows[start + 1 : start + 2])
    return rows[:start], rows[start], start + 1 + is_ruled


def _read_head(file: InputFile, skip_rows: int, comment_pattern: str) -> tuple[int, str, bytes]:
    """Return the count of leading non-data lines, their last comment, and the first rows."""
    skipped_count, comment, byte_count, lines = 0, "", 0, list[bytes]()
    preamble = re.compile(
        rf'\s*(?!{fields.CELL_ERROR_PATTERN})({comment_pattern})|sep=.|[\s,;|"]*$'
    )
    for line in (line for block in file.iter_blocks() for line in block.splitlines(True)):
        if not lines and (skipped_count < skip_rows or preamble.match(line.decode())):
            skipped_count, comment = skipped_count + 1, line.decode().strip(" \n") or comment
        else:
            lines.append(line)
        if len(line) > MAX_FIELDS and sum(map(line.count, b"\t;,| ")) > MAX_FIELDS:
            raise TooLargeError(f"{file.name} has a row of over {MAX_FIELDS:,} fields, the limit.")
        if (byte_count := byte_count + len(line)) > MAX_LINE_BYTES and not lines:
            raise InputError(f"{file.name} has no rows in its first {MAX_LINE_BYTES >> 20} MiB.")
        if len(lines) > SAMPLE_ROWS or (byte_count > 1 << 19 and len(lines) > MAX_TITLE_ROWS):
            break
    return skipped_count, comment, b"".join(lines) or b"\n"


def _get_modal_width(rows: Sequence[Row]) -> int:
    counts = Counter(map(len, rows))
    return max(counts, key=lambda width: (counts[width], width), default=0)


def _detect_separator(text: str, comment_pattern: str) -> str:
    """Return the separator that splits most lines evenly. Space has the lowest priority."""
    lines = re.sub(r'(?<![^\s,;|])"(?:[^"]|"")*"', "x", text).split("\n")[:500]
    lines = [line for line in lines if not re.match(rf"\s*({comment_pattern})|[,;|\s]*$", line)]
    body = lines[min(MAX_TITLE_ROWS, len(lines) // 3) :]
    words = [line.split() for line in body]

    def score_separator(separator: str) -> tuple[bool, int, int]:
        rows = [line.split(separator) for line in lines]
        width = _get_modal_width([row for row in rows if len(row) > 1])
        is_common = 2 * sum(separator in line for line in body) >= len(body)
        return is_common, sum(len(row) == width for row in rows), separator != "|" and width

    if score_separator("\t")[0]:
        is_mixed = any(re.match(r"\d+ +\d+\t\S+$", line) for line in body)
        return " " if is_mixed and all(all(map(is_number, row)) for row in words) else "\t"
    if all(re.match(r"\d+::[^:]+(::|$)|[^\s,;|]+::[^\s,;|]+$", line) for line in body):
        return "::"  # but not in "Gene::1,Disease::2"
    is_csv = any(re.fullmatch(r"\S*,\S*|.*,\d+,\d+", line) for line in lines)
    ends_in_number = all(row[1:] and is_number(row[-1]) for row in words)
    has_marks = any(re.search("[,;|]", "".join(row[:-1])) for row in words)
    if ends_in_number and not (is_csv or has_marks):
        return " "  # any commas are decimal
    with_commas = [cell.strip() for line in body for cell in line.split(";") if "," in cell]
    if score_separator(";")[0] and all(map(is_number, with_commas)):
        return ";"
    separator = max(";,|", key=score_separator)
    # In "7 a,b" the comma lists labels; in "New York,Boston" it separates.
    has_lists = all(row[1:] and not re.search("[,;|]", row[0]) for row in words)
    has_lists |= len(words[0]) > 1 == len({len(line.split()) for line in lines})
    if not score_separator(separator)[0] or (
        has_lists and any(separator not in line for line in body)
    ):
        return " "
    # In "sp|P1|A sp|P2|B" the pipe is part of the ids, which share a prefix.
    if separator == "|" and all(row[1:] and "|" in row[0] and "|" in row[1] for row in words):
        first, second = ({row[k].split("|")[0] for row in words} for k in (0, 1))
        return " " if first & second else "|"
    return separator
