"""Display names of nodes, from a table or from a file that has names besides its ids."""

import logging
import re
from collections import Counter
from typing import Any

import numpy as np
import pyarrow as pa

from graphsep_spark.errors import InputError
from graphsep_spark.io.discovery import find_files
from graphsep_spark.io.files import is_path
from graphsep_spark.io.nodes import matching
from graphsep_spark.io.nodes.node_table import NodeTable, add_id_column
from graphsep_spark.io.tables import batch, columns
from graphsep_spark.io.tables.table import MemoryTable, Table
from graphsep_spark.io.tables.text import open_source, resolve_table_name
from graphsep_spark.settings.reading import ReadingSettings

log = logging.getLogger(__name__)
_DATABASE_SIGNATURE = (
    r"(?i)!gaf-version|([^\t\n]*\t){4}GO:\d+\t|#?BioGRID.?Interaction|#string_protein"
)
_BIOGRID_COLUMNS = ("entrezgene", "biogridid", "systematicname", "officialsymbol")
_STRING_SYMBOL_SOURCES = (
    r"HGNC_symbol|UniProt_GN_Name|UniProt_GN$|SGD_PRIMARY|gene_name|Ensembl_HGNC$"
)


def read_names(source: Any, node_ids: pa.Array, settings: ReadingSettings) -> pa.Array:
    """Return the name of each of `node_ids`, or null. The first of several names is used.

    `source` is a table of ids and names, a GAF or BioGRID file, or STRING's aliases or info.
    """
    table = _open_name_table(resolve_table_name(source), settings)
    nodes = NodeTable.from_table(table, batch.combine_chunks(node_ids), settings.label_side)
    index = columns.find_role_column(table.column_names, "name", [nodes.id_column])
    if index is None and not nodes.value_columns:
        raise table.build_error("has one column. Expected rows of: node, name.")
    roles = {"name": nodes.value_columns[-1] if index is None else index}
    rows = nodes.read_rows(roles, Counter())
    rows = rows.assign_columns(name=batch.cast_to_string(rows["name"]))
    rows = rows.drop_rows(batch.is_in_values(rows["name"], [None, "", "-"]))
    summary = table.build_summary({"node": nodes.id_column} | roles)
    indices = matching.find_indices(pa.array(np.arange(len(node_ids))), rows["node"])
    log.info("Read names for %s nodes as %s", f"{(indices >= 0).sum():,}", summary["read_as"])
    return rows["name"].take(pa.array(indices, mask=indices < 0))


def has_embedded_names(source: Any) -> bool:
    """Test whether `source` is a GAF, BioGRID or STRING alias file."""
    try:
        head = find_files(source, "utf-8")[0].head_text if is_path(source) else ""
        return bool(re.match(_DATABASE_SIGNATURE, head))
    except InputError:  # a table name, a workbook of several sheets, or an archive of arrays
        return False


def _open_name_table(source: Any, settings: ReadingSettings) -> Table:
    """Open `source`, with one `symbol` column if it is the download of a database."""
    if not has_embedded_names(source):
        return open_source(add_id_column(source), settings)
    file = find_files(source, settings.encoding)[0]
    is_gaf = not re.match(r"(?i)#?(BioGRID|string)", file.head_text)
    options = {"comments": "!", "header": not is_gaf, "ragged": True, "titled": False}
    table = open_source(source, settings, quoted=file.may_have_quoting, **options)
    names = table.column_names
    if not (is_gaf or columns.match_columns(names, "officialsymbolinteractora")):
        roles = {"node": 0, "symbol": 1, "source": 2}
        rows = table.read_columns(roles, Counter())
        if columns.match_columns(names, "alias"):
            rows = rows.drop_rows(
                ~batch.match_pattern(rows["source"], _STRING_SYMBOL_SOURCES), Counter(), ""
            )
        return MemoryTable({role: rows[role] for role in ("node", "symbol")}, file.name, "string")
    if is_gaf:
        rows = table.read_columns({"node": 1, "symbol": 2, "synonyms": 10}, Counter())
        locus = batch.map_distinct(rows["synonyms"], lambda text: text.split("|")[0])
        aliases = {"synonyms": locus, "gene symbol": rows["symbol"]}
        return MemoryTable(rows.columns | aliases, file.name, "gaf")
    pairs = {name: columns.match_columns(names, f"{name}interactor.") for name in _BIOGRID_COLUMNS}
    rows = table.read_columns({name: pair for name, pair in pairs.items() if pair}, Counter())
    return MemoryTable(rows.columns | {"symbol": rows["officialsymbol"]}, file.name, "biogrid")
