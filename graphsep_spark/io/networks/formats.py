"""Format signatures, and the tabular formats with fixed columns such as STRING and BioGRID."""

import re
from collections import Counter
from dataclasses import dataclass, field, replace
from functools import partial
from typing import Any

import pyarrow.compute as pc

from graphsep_spark.io.files import InputFile
from graphsep_spark.io.networks.endpoints import build_edge_reader
from graphsep_spark.io.networks.source import EdgeSource
from graphsep_spark.io.tables.batch import RowBatch, is_in_values
from graphsep_spark.io.tables.columns import format_values, match_columns
from graphsep_spark.io.tables.layout import TextOptions
from graphsep_spark.io.tables.table import Table
from graphsep_spark.io.tables.text import JSON_PATTERN, TextTable, open_files
from graphsep_spark.settings.reading import ReadingSettings

DEFAULT_MIN_STRING_SCORE = 400.0  # what STRING calls medium confidence
_BAIT_TO_PREY = "bait to prey"  # usable with --directed; ignored without a warning

# Matched at the start of the content, in this order.
SIGNATURES = {
    "cx2": r'\s*\[\s*\{[^{}]*"CXVersion"',
    "json": r'(?s)\s*\{.*"(nodes|links|edges)"\s*:\s*\[',
    "mtx": r"(?i)\s*%%?MatrixMarket",
    "graphml": r"(?s)\s*<(?!!doctype html|html).*?(?<![\w/.])graphml\b",
    "gexf": r"(?s)\s*<.*?\bgexf\b",
    "gml": r"(\s*(Creator|Version|#).*\n)*\s*graph\s*\[",
    "pajek": r"(?i)(\s*%.*\n)*\s*\*(vertices|network)\b",
    "leda": r"(\s*#.*\n)*\s*LEDA\.GRAPH",
    "dimacs": r"(c\b.*\n|\n)*p[ \t]+(edges?|col|sp|max|asn)[ \t]+\d+[ \t]+\d+",
    "biogrid": r"(?is).*Bio.?GRID.?Interaction.?ID",
    "mitab": r"(?is).*(?<![ \w])ID(\Ws\W)?.interactor.A|(?:[^\t\n]*\t){6}psi-mi:",
    "konect": r"%\s*(sym|asym|bip)\b",
    "snap": r"(#.*\n)*#\s*(Nodes: \d+|FromNodeId)",
    "adjlist": r"#.*\n# GMT \w{3} \w{3} .*\n#",  # as NetworkX heads it
}


@dataclass(frozen=True)
class TableFormat:
    """A format whose columns are fixed: by position, or by patterns over normalized names."""

    endpoints: tuple[str, str]
    required_names: tuple[str, ...] = ()  # with `endpoints`, these identify the format
    options: dict[str, Any] = field(default_factory=dict)
    time: str | None = None
    direction: str | None = None  # for the summary, if the format defines it


TABLE_FORMATS = {
    "snap": TableFormat(("1", "2"), time="3"),
    "konect": TableFormat(("1", "2"), time="4"),
    "dimacs": TableFormat(("2", "3"), options={"comments": "cpn", "header": False}),
    "mitab": TableFormat(("ids?interactora|column1", "ids?interactorb|column2"),
                         direction=_BAIT_TO_PREY),
    "biogrid": TableFormat(("{}interactora", "{}interactorb"),
                           options={"comments": "", "header": True}, direction=_BAIT_TO_PREY),
    "string": TableFormat(("protein1", "protein2"), ("combinedscore",), direction="undirected"),
    "kgx": TableFormat(("subject", "object"), ("predicate|edgelabel|relation",),
                       direction="directed"),
    "neo4j": TableFormat((r"\w*startid\w*", r"\w*endid\w*"), (".*",), direction="directed"),
}  # fmt: skip
_BIOGRID_IDS = {"entrez": "entrezgene", "symbol": "officialsymbol", "systematic": "systematicname"}


def build_text_options(settings: ReadingSettings) -> TextOptions:
    is_named = not (settings.network_column or "1").isdecimal()
    header = True if is_named and settings.header is None else settings.header
    parser_settings = header, settings.separator, settings.skip_rows, settings.columns
    return TextOptions(*parser_settings, settings.comments)


def open_edge_table(files: list[InputFile], settings: ReadingSettings, file_format: str) -> Table:
    options = build_text_options(settings)
    if settings.format == "table" and JSON_PATTERN.match(files[0].head_text):
        return TextTable(files, options)
    if file_format in TABLE_FORMATS:
        options = replace(options, **TABLE_FORMATS[file_format].options)
    if file_format in ("biogrid", "mitab"):
        options = replace(options, quoted=files[0].may_have_quoting)
    return open_files(files, options)


def detect_format_by_header(table: Table) -> str | None:
    names = table.column_names
    if match_columns(names, "sharedinteraction") and not match_columns(names, "source.*"):
        raise table.build_error("is Cytoscape's edge table. Export the network as SIF or CX2.")
    for file_format, layout in TABLE_FORMATS.items():
        patterns = layout.endpoints + layout.required_names
        if layout.required_names and all(match_columns(names, pattern) for pattern in patterns):
            return file_format
    return None


def _require_column(table: Table, pattern: str) -> int:
    if pattern.isdecimal():
        return int(pattern) - 1
    if indices := match_columns(table.column_names, pattern):
        return indices[0]
    raise table.build_error(
        f"has no column like {pattern}, which the format {table.summary['format']} requires. It "
        f"has {format_values(table.column_names)}. Pass --format table and --columns."
    )


def _apply_format(
    table: Table, settings: ReadingSettings, file_format: str, key_role: str | None
) -> ReadingSettings:
    """Return `settings` with the columns, sides and threshold that `file_format` defines."""
    table.require_rows("two node ids", "edges")
    table.summary["format"], layout = file_format, TABLE_FORMATS[file_format]
    table.summary |= {"direction": layout.direction} if layout.direction else {}
    prefix = _BIOGRID_IDS.get(settings.biogrid_id, "biogridid")
    indices = [_require_column(table, pattern.format(prefix)) for pattern in layout.endpoints]
    keys = {None: [], "time": layout.time and [layout.time]}.get(key_role)
    if keys is not None and not settings.columns:
        weight = ["3"] * (file_format == "konect" and len(table.column_names) > 2)
        settings = replace(settings, columns=(*keys, *(str(k + 1) for k in indices), *weight))
    # Neo4j gives each type of node its own id space, as in :START_ID(Actor).
    id_spaces = {table.column_names[k].partition("(")[2] for k in indices if file_format == "neo4j"}
    if len(id_spaces) > 1:
        return replace(settings, bipartite=True)
    if file_format == "string" and not settings.has_weight_bounds:
        # The website exports scores out of 1; the downloads have them out of 1000.
        scores = table.get_sample(_require_column(table, "combinedscore"))
        is_fraction = all(re.fullmatch(r"0[.,]\d+|[01]([.,]0+)?", score) for score in scores)
        return replace(settings, min_weight=DEFAULT_MIN_STRING_SCORE / (1000 if is_fraction else 1))
    return settings


def read_table_edges(
    table: Table,
    settings: ReadingSettings,
    with_weights: bool,
    file_format: str,
    key_role: str | None = None,
) -> EdgeSource:
    """Return the edges of a generic table, or of one in `TABLE_FORMATS`."""
    if file_format in TABLE_FORMATS:
        settings = _apply_format(table, settings, file_format, key_role)
    reader, columns = build_edge_reader(table, settings, with_weights, key_role)
    if file_format in TABLE_FORMATS:  # the format defines whether there are two sides
        table.summary.pop("may_have_two_sides", None)
    if file_format == "mitab":
        columns |= {"negative": 35} if len(table.column_names) > 35 else {}
        reader = replace(reader, filter_rows=_filter_mitab_rows)
    if file_format != "biogrid":
        return reader.read_edges(table, columns)
    patterns = {f"organism {side}": f"organism(id)?interactor{side}" for side in "ab"}
    patterns["type"] = "experimentalsystemtype"
    filters = {role: _require_column(table, pattern) for role, pattern in patterns.items()}
    taxon = str(settings.organism or _find_dominant_organism(table, filters, settings))
    table.add_detail(f"{settings.interactions} interactions of taxon {taxon}")
    table.summary |= {"interactions": settings.interactions, "organism": taxon}
    filter_rows = partial(_filter_biogrid_rows, settings, taxon, with_weights)
    reader = replace(reader, filter_rows=filter_rows, zero_policy="keep")
    return reader.read_edges(table, columns | filters)


def _drop_blank_ids(rows: RowBatch, dropped: Counter[str]) -> RowBatch:
    """Drop the rows with `-`, BioGRID's and MITAB's missing id, and the filter columns."""
    is_blank = pc.or_(is_in_values(rows["src"], ["-"]), is_in_values(rows["dst"], ["-"]))
    rows = rows.drop_rows(is_blank, dropped, "no id")
    roles = [role for role in rows.columns if role in ("src", "dst", "weight", "time", "layer")]
    return RowBatch({role: rows[role] for role in roles}, rows.format_location)


def _filter_mitab_rows(rows: RowBatch, dropped: Counter[str]) -> RowBatch:
    if "negative" in rows.columns:
        is_negative = is_in_values(pc.utf8_lower(rows["negative"]), ["true"])
        rows = rows.drop_rows(is_negative, dropped, "shown not to interact")
    ids = {role: pc.replace_substring_regex(rows[role], r"\|.*", "") for role in ("src", "dst")}
    return _drop_blank_ids(rows.assign_columns(**ids), dropped)


def _filter_same_species(
    rows: RowBatch, settings: ReadingSettings, dropped: Counter[str]
) -> RowBatch:
    rows.require_values("type", "organism a", "organism b")
    types = pc.utf8_lower(rows["type"])
    message = "{} is neither physical nor genetic. The row's columns may be shifted."
    rows.reject_rows(pc.invert(is_in_values(types, ["physical", "genetic"])), "type", message)
    if (selected := settings.interactions) != "all":
        rows = rows.drop_rows(pc.not_equal(types, selected), dropped, f"not {selected}")
    is_cross_species = pc.not_equal(rows["organism a"], rows["organism b"])
    return rows.drop_rows(is_cross_species, dropped, "two species")


def _filter_biogrid_rows(
    settings: ReadingSettings, taxon: str, with_weights: bool, rows: RowBatch, dropped: Counter[str]
) -> RowBatch:
    rows = _filter_same_species(rows, settings, dropped)
    is_other_species = pc.not_equal(rows["organism a"], taxon)
    rows = rows.drop_rows(is_other_species, dropped, "another species")
    if with_weights or settings.has_weight_bounds:
        scores = rows.parse_numbers("weight", settings.decimal)
        rows = rows.drop_rows(scores.is_null(), dropped, "no score")
    return _drop_blank_ids(rows, dropped)


def _find_dominant_organism(
    table: Table, columns: dict[str, int], settings: ReadingSettings
) -> str:
    """Count organisms over the entire file, which is sorted by date, so a sample is biased."""
    counts: Counter[str] = Counter()
    for rows in table.iter_batches(columns, Counter()):
        counts.update(_filter_same_species(rows, settings, Counter())["organism a"].to_pylist())
    if not counts:
        raise table.build_error("has no edges within one species. See --interactions.")
    return max(sorted(counts), key=counts.__getitem__)
