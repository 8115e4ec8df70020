"""Raw (node, label) annotations, and readers for GAF, gene2go, Reactome, KEGG and GMT."""

import re
from collections import Counter
from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from graphsep_spark.errors import InputError
from graphsep_spark.io.discovery import find_files
from graphsep_spark.io.files import is_path
from graphsep_spark.io.nodes.matching import compute_match_fraction
from graphsep_spark.io.tables.batch import RowBatch, is_in_values, match_pattern
from graphsep_spark.io.tables.columns import match_columns
from graphsep_spark.io.tables.fields import flatten_fields, get_row_field
from graphsep_spark.io.tables.layout import TextOptions
from graphsep_spark.io.tables.table import Table
from graphsep_spark.io.tables.text import ALL_FIELDS, JSON_PATTERN, TextTable
from graphsep_spark.settings.reading import ReadingSettings

EXPERIMENTAL_CODES = ("EXP", "IDA", "IPI", "IMP", "IGI", "IEP", "HTP", "HDA", "HMP", "HGI", "HEP")
_REACTOME_ID = r"R-[A-Z]{3}-\d+"
_SET_DESCRIPTION = rf"(?i)na|https?://\S+|{_REACTOME_ID}|"
# For each format: a pattern for one tab-separated row, and the column index of each role.
LAYOUTS = {
    "gaf": (r"([^\t]*\t){4}GO:\d+\t([^\t]*\t){3}[PFC]\t.*",
            {"node": 1, "label": 4, "database": 0, "symbol": 2, "qualifier": 3, "evidence": 6,
             "aspect": 8, "synonyms": 10}),
    "gene2go": (r"\d+\t\d+\tGO:\d+\t([^\t]*\t){4}(Process|Function|Component)\s*",
                {"node": 1, "label": 2, "evidence": 3, "qualifier": 4, "name": 5, "aspect": 7}),
    "reactome": (rf"[^\t]+\t{_REACTOME_ID}\thttp.*",
                 {"node": 0, "label": 1, "name": 3, "evidence": 4}),
    "kegg": (r"\w+:\S+\tpath:\w+\s*|path:\w+\t\w+:\S+\s*", {"node": 0, "label": 1}),
}  # fmt: skip
_GENE2GO_COLUMNS = ("geneid", "goid", "evidence", "qualifier", "goterm", "category")


@dataclass(frozen=True)
class Annotations:
    """The (node, label) pairs of one source, before they are matched to the graph."""

    pairs: pa.Table  # `node` and `label`, as text
    source_name: str
    summary: dict[str, Any]
    columns: list[str] = field(default_factory=list)  # the label columns of a plain table
    label_descriptions: dict[str, str] = field(default_factory=dict)
    # Alternative node ids by id type: tables of `node` and `alias`.
    aliases: dict[str, pa.Table] = field(default_factory=dict)


def read_annotation_file(
    source: Any, node_ids: pa.Array, settings: ReadingSettings, dropped: Counter[str]
) -> Annotations | None:
    """Read a file in a known annotation format; return None for any other source."""
    file_format: str = settings.label_format
    is_table = file_format == "table" or (file_format == "auto" and settings.label_columns)
    if is_table or not is_path(source):
        return None
    file, *_ = files = find_files(source, settings.encoding, settings.label_sheet)
    is_binary = file.container == "parquet" or file.has_arrays or file.head_text[1:6] == "NUMPY"
    if is_binary or JSON_PATTERN.match(file.head_text):
        return None
    if file.head_text.startswith("format-version:"):
        raise InputError(f"{file.name} is an ontology. Pass it with --obo, besides the labels.")
    options = TextOptions(settings.label_header, comments="!#", quoted=file.may_have_quoting)
    table = TextTable(files, replace(options, ragged=True))
    table.require_rows("node, label")
    file_format = _detect_format(table, node_ids) if file_format == "auto" else file_format
    table.summary["format"] = file_format
    if file_format == "gmt":
        return _read_gmt(table, node_ids, dropped)
    return None if file_format == "table" else _read_rows(table, file_format, settings, dropped)


def _detect_format(table: Table, node_ids: pa.Array) -> str:
    rows = table.sample_rows[:100]
    if all(match_columns(table.column_names, name) for name in ("geneid", "goid", "qualifier")):
        return "gene2go"
    for file_format, (pattern, _) in LAYOUTS.items():
        if 2 * sum(bool(re.fullmatch(pattern, "\t".join(row), re.I)) for row in rows) > len(rows):
            return file_format
    widths, genes = set(map(len, rows)), [text for row in rows for text in row[2:]]
    if max(widths) < 3 or widths == {3} or table.has_header:
        return "table"
    is_described = all(
        re.fullmatch(_SET_DESCRIPTION, row[1]) or row[0] == row[1] for row in rows if row[1:]
    )
    fractions = [compute_match_fraction(texts, node_ids) for texts in (genes, table.get_sample(0))]
    return "gmt" if is_described or fractions[0] > 2 * fractions[1] else "table"


def _read_rows(
    table: Table, file_format: str, settings: ReadingSettings, dropped: Counter[str]
) -> Annotations:
    """Read one annotation per row, filtered by qualifier, evidence code and aspect."""
    columns, aliases, descriptions = LAYOUTS[file_format][1], {}, {}
    if file_format == "gene2go" and table.has_header:
        matches = (match_columns(table.column_names, name) for name in _GENE2GO_COLUMNS)
        columns = {role: match[0] for role, match in zip(columns, matches, strict=True) if match}
    if len(table.column_names) <= max(k for role, k in columns.items() if role != "synonyms"):
        raise table.build_error(f"has too few columns for the format {file_format}.")
    if file_format == "kegg" and table.sample_rows[0][0].startswith("path:"):  # either may be first
        columns = {"node": 1, "label": 0}
    rows = table.read_columns(columns, dropped)
    is_incomplete = pc.or_(rows["node"].is_null(), rows["label"].is_null())
    rows = rows.drop_rows(is_incomplete, dropped, "no gene or no term")
    if file_format == "gaf":
        aliases = _build_gaf_aliases(rows)
    elif file_format == "kegg":
        genes = pc.unique(rows["node"])
        unprefixed_ids = pc.replace_substring_regex(genes, r"^\w+:", "")
        aliases = {"id without prefix": pa.table({"node": genes, "alias": unprefixed_ids})}
        rows = rows.assign_columns(label=pc.replace_substring_regex(rows["label"], "^path:", ""))
    elif "name" in columns:
        terms = _select_distinct(rows, "label", "name").to_pylist()
        descriptions = {term["label"]: term["name"] for term in terms}
    if "qualifier" in columns:
        is_negated = match_pattern(rows["qualifier"], r"(?i)\bNOT\b")
        rows = rows.drop_rows(is_negated, dropped, "NOT qualifier")
    if "evidence" in columns:
        codes = [code.strip().upper() for code in settings.evidence or settings.exclude_evidence]
        codes += EXPERIMENTAL_CODES if "EXPERIMENTAL" in codes else ()
        is_listed = np.asarray(is_in_values(pc.utf8_upper(rows["evidence"]), codes))
        is_excluded = is_listed ^ bool(settings.evidence)
        rows = rows.drop_rows(is_excluded, dropped, "evidence code not wanted")
    if "aspect" in columns and settings.aspect != "all":
        is_other = ~match_pattern(rows["aspect"], f"(?i)^{settings.aspect[0]}")
        rows = rows.drop_rows(is_other, dropped, f"not a {settings.aspect} term (see --aspect)")
        table.summary["aspect"] = settings.aspect
    pairs = pa.table({role: rows[role] for role in ("node", "label")})
    summary = table.build_summary({role: columns[role] for role in ("node", "label")})
    return Annotations(pairs, table.source_name, summary, [], descriptions, aliases)


def _select_distinct(rows: RowBatch, *roles: str) -> pa.Table:
    table = pa.table({role: rows[role] for role in roles})
    return table.group_by(roles, use_threads=False).aggregate([])


def _build_gaf_aliases(rows: RowBatch) -> dict[str, pa.Table]:
    """Build alias tables for a GAF file's prefixed ids, symbols and unambiguous synonyms."""
    objects = _select_distinct(rows, "database", "node", "symbol", "synonyms")
    database, node, symbol, synonyms = (column.combine_chunks() for column in objects.columns)
    synonym, row = flatten_fields(pc.split_pattern(synonyms, "|"), 0)
    # A synonym counts only if it names one gene: many are shared, or are another gene's symbol.
    gene = pc.coalesce(symbol, node)
    pairs = {*zip(synonym.to_pylist(), gene.take(row).to_pylist(), strict=True)}
    counts = Counter(name for name, _ in pairs | {(name, name) for name in gene.to_pylist()})
    is_unique = is_in_values(synonym, [name for name, count in counts.items() if count == 1])
    symbols = pa.table({"node": node, "alias": symbol})
    unique_synonyms = pa.table({"node": node.take(row), "alias": synonym}).filter(is_unique)
    prefixed = pa.table({"node": node, "alias": pc.binary_join_element_wise(database, node, ":")})
    symbols_and_synonyms = pa.concat_tables([symbols, unique_synonyms])
    return {"database:id": prefixed, "symbol": symbols, "symbol or synonym": symbols_and_synonyms}


def _read_gmt(table: Table, node_ids: pa.Array, dropped: Counter[str]) -> Annotations:
    """Read gene sets, one per row: a name, an optional description, then the genes."""
    second_fields = [row[1] for row in table.sample_rows if row[1:] and row[1] != row[0]]
    genes = {text for row in table.sample_rows for text in row[2:]} - {""}
    gene_fraction = len(genes & {*second_fields}) / len(table.sample_rows)
    has_description = max(compute_match_fraction(second_fields, node_ids), gene_fraction) <= 0.5
    fields = table.read_columns(ALL_FIELDS, dropped)["fields"]
    term, text = get_row_field(fields, 0), get_row_field(fields, int(has_description))
    # Reactome puts the stable id second, and gives some pathways the same name.
    is_stable_id = match_pattern(text, f"^{_REACTOME_ID}$")
    term, text = pc.if_else(is_stable_id, text, term), pc.if_else(is_stable_id, term, text)
    descriptions = {
        name: description
        for name, description in zip(term.to_pylist(), text.to_pylist(), strict=True)
        if description != name and not re.fullmatch(_SET_DESCRIPTION, description or "")
    }
    gene, row = flatten_fields(fields, 1 + has_description)
    dropped["no gene or no term"] += len(fields) - len(pc.unique(row)) + term.take(row).null_count
    layout = "a set's name, " + "its description, " * has_description + "then its genes"
    pairs = pa.table({"node": gene, "label": term.take(row)}).drop_null()
    return Annotations(pairs, table.source_name, table.build_summary({}, layout), [], descriptions)
