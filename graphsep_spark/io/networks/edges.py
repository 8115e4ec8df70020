"""Open a network in any supported format, detected from content and not from file names."""

import re
from dataclasses import replace
from typing import Any

from graphsep_spark.errors import InputError
from graphsep_spark.io.discovery import find_files
from graphsep_spark.io.files import InputFile, is_path
from graphsep_spark.io.networks import adjacency_lists, formats, markup, matrices
from graphsep_spark.io.networks.coxpresdb import is_coxpresdb, read_coxpresdb
from graphsep_spark.io.networks.objects import read_graph_object
from graphsep_spark.io.networks.source import EdgeSource
from graphsep_spark.io.tables.columns import find_endpoint_columns
from graphsep_spark.io.tables.table import wrap_table
from graphsep_spark.io.tables.text import TextTable
from graphsep_spark.settings.reading import ReadingSettings

_SINGLE_FILE_FORMATS = ("mtx", "npz", "mat", *markup.PARSERS)
_KEYLESS_FORMATS = (*_SINGLE_FILE_FORMATS, "coxpresdb", "adjlist", "metis", "matrix")
_UNSUPPORTED_SIGNATURES = {
    "UCINET's DL": r"(?i)\s*dl\b[\s,]+(n|nr|nm|format)\s*=",
    "LGL": r"(# \S+\n(\S+( \d+\.\S+)?\n)+){2}",
    "DOT": r"(?i)(\s*(//|#).*\n)*\s*(strict\s+)?(di)?graph\b[^\n,\t]*\s*\{",
    "GDF": r"nodedef>",
    "TGF": r"(\d+( .*)?\n)+#\n\S+ \S",
    "VNA": r"(?i)\*(node|tie) data",
    "multinet": r"(?i)#(TYPE|VERSION|LAYERS|ACTORS)\b(.*\n)+#EDGES",
    "gSpan": r"t [#\d ]+\nv \d",
    "Tulip": r"\(tlp\b",
    "graph6 or sparse6": r">>(di)?(graph|sparse)6<<",
    "HTML or XML": r"(?i)\s*<(!doctype|html|\?xml|graph\b)",
    "CX 1": r'\s*\[\s*\{\s*"(numberVerification|metaData)',
    "HDF5": r".HDF\n",
    "R data": r"RD[XA]\d\n|X\n\0",
    "NumPy's .npy": r".NUMPY",
    "Arrow or SQLite": r"ARROW1|SQLite format",
    "Python's pickle": r"\ufffd[\x02-\x05]",
}
# Declared in the leading comments of SNAP, KONECT and DIMACS files.
_DECLARED_DIRECTION = re.compile(
    r"(?:[#c].*\n|\n)*?(?:(?P<one_way># Directed graph|%\s*asym\b|p\s+(?:sp|max)\s+\d)"
    r"|# Undirected graph|%\s*sym\b)"
)


def open_edges(
    source: Any, settings: ReadingSettings, with_weights: bool = False, key_role: str | None = None
) -> EdgeSource:
    """Open a file, a directory of parts or an in-memory graph, with loops and duplicates.

    If `with_weights`, batches also have a float64 column `weight`. With `key_role`, `time` or
    `layer`, the source must be a table, and its batches have that column too.
    """
    if not is_path(source):
        if not key_role:
            return read_graph_object(source, settings, with_weights)
        return formats.read_table_edges(wrap_table(source), settings, with_weights, "", key_role)
    file, *_ = files = find_files(source, settings.encoding, settings.sheet)
    file_format = _detect_format(files) if settings.format == "auto" else settings.format
    if key_role and file_format in _KEYLESS_FORMATS:
        raise InputError(f"{source} is {file_format}, not a table of: {key_role}, node, node.")
    if file_format in _SINGLE_FILE_FORMATS and files[1:]:
        raise InputError(f"{source} contains {len(files)} files. Pass the one to read.")
    if file_format in markup.PARSERS:
        return markup.read_markup(file, file_format, settings, with_weights)
    if file_format in _SINGLE_FILE_FORMATS:
        read = matrices.read_matrix_market if file_format == "mtx" else matrices.read_array_file
        return read(file, settings, with_weights)
    if file_format == "coxpresdb":
        return read_coxpresdb(files, settings, with_weights)
    if file_format == "konect" and settings.bipartite is None:
        settings = replace(settings, bipartite=bool(re.match(r"%\s*bip", file.head_text)))
    if file_format in ("sif", "adjlist", "metis") and not key_role:
        return adjacency_lists.read_adjacency_lists(files, settings, with_weights, file_format)
    table = formats.open_edge_table(files, settings, file_format)
    if file_format == "auto" and not settings.columns:
        file_format = formats.detect_format_by_header(table) or file_format
    head = file.head_text if isinstance(table, TextTable) and table.sample_rows else ""
    is_known = key_role or settings.columns or find_endpoint_columns(table.column_names)
    if head and isinstance(table, TextTable) and file_format in ("auto", "matrix") and not is_known:
        for read_format in (matrices.read_text_matrix, adjacency_lists.read_by_structure):
            if detected := read_format(files, table, settings, with_weights):
                return detected
    edges = formats.read_table_edges(table, settings, with_weights, file_format, key_role)
    if declaration := _DECLARED_DIRECTION.match(head):
        edges = edges.declare_direction(bool(declaration["one_way"]))
    if file_format == "dimacs" and (size_line := re.search(r"(?m)^p\s+\w+\s+(\d+)", head)):
        nodes, ids = range(1, int(size_line[1]) + 1), table.get_sample(1) + table.get_sample(2)
        if any(text.isdecimal() and int(text) not in nodes for text in ids):
            raise table.build_error(f"has a node that is not among 1 to {len(nodes)}.")
        return edges if settings.bipartite else edges.declare_nodes(nodes, with_weights)
    return edges


def open_graph_edges(source: Any, settings: ReadingSettings) -> EdgeSource:
    """Open the edges from which a graph is built, with weights if `settings.weighted`."""
    if isinstance(source, EdgeSource):
        return source
    edges = open_edges(source, settings, bool(settings.weighted))
    if settings.directed and edges.summary.get("direction") == "undirected":
        raise InputError("The input declares that its edges have no direction. Omit --directed.")
    return edges


def _detect_format(files: list[InputFile]) -> str:
    """Return the format whose signature matches, or `auto` for a generic table."""
    if files[0].has_arrays:
        return "npz" if files[0].is_npz else "mat"
    if files[0].container == "parquet":
        return "auto"
    if is_coxpresdb(files):
        return "coxpresdb"
    for file_format, signature in (formats.SIGNATURES | _UNSUPPORTED_SIGNATURES).items():
        if re.match(signature, files[0].head_text):
            if file_format in _UNSUPPORTED_SIGNATURES:
                raise InputError(
                    f"{files[0].name} is in the unsupported format {file_format}. Export it as "
                    "GraphML or an edge list. If it is a table, pass --format table."
                )
            return file_format
    return "auto"
