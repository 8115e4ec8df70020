"""Detection of title rows and header rows in delimited text."""

import re

from graphsep_spark.io.tables import columns
from graphsep_spark.io.tables.batch import MISSING_VALUES
from graphsep_spark.io.tables.columns import is_conventional_name, is_number, is_row_index

# One such name identifies a header. Most other names need a second: SRC and SET are genes.
_UNAMBIGUOUS_NAMES = "source|target|node(id)?|gene(id)?|id|label|class|weight"
MAX_TITLE_ROWS = 10
type Row = list[str]


def count_title_rows(rows: list[Row], width: int, choices: set[str], header: bool | None) -> int:
    """Count the rows above the table: 0 unless they cannot be data or the header."""
    filled = [[text for text in row if text] for row in rows]
    for count in range(1, min(MAX_TITLE_ROWS + 1, len(rows))):
        title, (row, *body) = filled[count - 1], rows[count:]
        ids, is_full = {text for cells in body for text in cells}, len(title) == width
        if all(map(is_number, title)) or set(title[:2]) <= ids or (is_full and ids & set(title)):
            break  # `title` is a data row
        if len(filled[count]) < min(2, width):
            continue
        if len(row) >= width - 1 and is_header(row, body, choices):
            name_count = sum(map(is_conventional_name, row))
            if is_full and is_header(rows[count - 1], body, choices):
                if name_count > sum(map(is_conventional_name, title)):
                    return count
                if any(map(is_conventional_name, title)):
                    break
            # A full-width title could be data, so it requires an unambiguous header below it.
            is_certain = name_count >= 2 or all(all(map(is_number, cells[:2])) for cells in body)
            if sum(len(cells) == width for cells in filled[:count]) <= is_certain:
                return count
        elif all(len(cells) == 1 < width for cells in filled[:count]) and (
            " " in title[0] or header or all(is_number(cells[0]) for cells in rows[count:])
        ):
            return count
    return 0


def is_header(row: Row, body: list[Row], choices: set[str]) -> bool:
    """Test whether `row` has conventional column names, or text above numeric columns."""
    if choices and choices <= set(map(columns.normalize_name, row)):
        return True
    if any(re.match(r"[\w.-]+:\d|psi-mi:", text) for text in row):  # accessions: GO:0008150
        return False
    # "node1 node2" and "SRC DST" are edges if the body has similar ids.
    stems = {get_id_stem(text) for cells in body[:300] if cells != row for text in cells[:50]}
    known = [name for name in row if is_conventional_name(name)]
    unseen = [name for name in known if get_id_stem(name) not in stems]
    names = [name for name in known if name in unseen or (name.islower() and name.isalpha())]
    roles = ("src", "dst", "node", "term")
    matched = {role for role in roles if columns.find_role_column(names, role) is not None}
    if len(names) > 2 or (len(names) == 2 and matched not in (set(), {"src"}, {"dst"})):
        return True
    if len(row) > 2 and (row[0] in unseen or not row[0]) and is_row_index(row[1:]):
        return True  # pandas numbers the columns that have no name
    if not row[0] and all(row[1:]) and body[1:] and is_row_index([cells[0] for cells in body]):
        return True  # pandas and R give their row numbers no name
    if row[not row[0] :][:2] == ["0", "1"] and body:
        return "weight" in row or not (row[0] and any(cells[0].isdecimal() for cells in body))
    if any(map(is_number, row)) or any(get_id_stem(name) in stems for name in row[:2] if name):
        return False
    is_generated = body and row[1:] and all(map(columns.is_generated_name, filter(None, row)))
    is_typed = columns.has_two_entity_types(row[:2], known_only=True)
    if is_generated or is_typed or columns.match_columns(unseen, _UNAMBIGUOUS_NAMES):
        return True
    is_numeric = [
        not (name.lower() in MISSING_VALUES or columns.DATE_PATTERN.fullmatch(name))
        and columns.is_numeric_column(cells[k] for cells in body if k < len(cells))
        for k, name in enumerate(row)
    ]
    return any(is_numeric) and (len(body) > 2 or all(is_numeric[:2]) or any(is_numeric[2:]))


def get_id_stem(text: str) -> str:
    """Return the common prefix of serial ids: `node#` for `node1` and `nodeA`."""
    return re.sub(r"\d+$|(?<=[a-z_ ])[A-Z]$", "#", text)
