"""Single-label and multilabel annotations from plain tables and in-memory objects."""

import re
import unicodedata
from collections import Counter
from collections.abc import Sequence
from dataclasses import replace
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from scipy import sparse

from graphsep_spark.errors import InputError
from graphsep_spark.io.arrays import load_node_array
from graphsep_spark.io.discovery import find_files
from graphsep_spark.io.files import is_path
from graphsep_spark.io.nodes import node_table
from graphsep_spark.io.nodes.annotations import Annotations
from graphsep_spark.io.nodes.matching import compute_match_fraction
from graphsep_spark.io.nodes.node_table import INDICATOR_VALUES, NodeTable
from graphsep_spark.io.tables import batch, cells, columns, fields
from graphsep_spark.io.tables.layout import TextOptions
from graphsep_spark.io.tables.table import MemoryTable, Table, is_instance, wrap_table
from graphsep_spark.io.tables.text import ALL_FIELDS, TextTable, open_files, resolve_table_name
from graphsep_spark.settings.reading import ReadingSettings

SEEDS_HINT = "To rank nodes against a list of seeds, run `graphsep prioritize --seeds FILE`."
_MULTILABEL_LAYOUT = "a node, then its labels"
_MULTIWORD_LAYOUT = "a node, then a label of several words"


def open_label_table(
    source: Any, node_ids: pa.Array, settings: ReadingSettings, allow_id_list: bool = False
) -> NodeTable:
    """Open the labels of any plain `source`, with the id column of `--label-columns` if set."""
    source, node_ids = resolve_table_name(source), batch.combine_chunks(node_ids)
    array = load_node_array(source, "labels", settings.label_sheet)
    if isinstance(source, list | tuple | set) and not all(isinstance(row, tuple) for row in source):
        array = list(source)
    if array is not None and allow_id_list and np.ndim(array) == 1:
        return NodeTable(MemoryTable({"node": array}), 0, node_ids)
    if array is not None:
        source_name = str(source) if is_path(source) else "the array"
        return _convert_label_array(array, node_ids, source_name)
    table = _open_keyed_table(source, node_ids, settings)
    table.require_rows("node, label")
    if len(table.column_names) == max(map(len, table.sample_rows)) == 1:
        return NodeTable(table, 0, node_ids) if allow_id_list else _number_rows(table, node_ids)
    if len(choices := settings.label_columns or ()) < 2 or table.column_names == ["node", "value"]:
        return NodeTable.from_table(table, node_ids, settings.label_side)
    id_column = columns.find_column(table.column_names, choices[0], table.source_name)
    return NodeTable(table, id_column, node_ids, settings.label_side)


def _open_keyed_table(source: Any, node_ids: pa.Array, settings: ReadingSettings) -> Table:
    if is_path(source):
        files = find_files(source, settings.encoding, settings.label_sheet)
        if files[0].has_arrays:
            raise InputError(f"{files[0].name} has no array named y, labels, node_labels or group.")
        options = TextOptions(settings.label_header, comments=settings.comments, ragged=True)
        table = open_files(files, options := replace(options, columns=settings.label_columns))
        is_detected = isinstance(table, TextTable) and table.has_header and options.header is None
        first_name = table.column_names[0] if is_detected and table.sample_rows else "id"
        is_new = first_name not in ("node", "id", *table.get_sample(0))
        if is_new and compute_match_fraction([first_name], node_ids):  # a data row
            return open_files(files, replace(options, header=False))
        return table
    keys = {columns.normalize_name(str(key)) for key in source} if isinstance(source, dict) else ()
    if isinstance(source, dict) and not ("node" in keys and "label" in keys):
        collection_types = list | tuple | set | frozenset | np.ndarray
        source = [
            (node, label)
            for node, value in source.items()
            for label in (value if isinstance(value, collection_types) else [value])
        ]
    table = wrap_table(source)
    is_unnamed = isinstance(source, list) or is_instance(source, "pandas", "Series")
    if is_unnamed and len(table.column_names) == 2:
        table.column_names = ["node", "value"]
    return table


def _number_rows(table: Table, node_ids: pa.Array) -> NodeTable:
    """Read one column in which row k is the label of node k, as OGB writes it."""
    values = table.read_columns({"label": 0}, Counter())["label"]
    distinct = pc.unique(batch.cast_to_string(values)).drop_null().to_pylist()
    are_ids = len(distinct) == len(values) and compute_match_fraction(distinct, node_ids) > 0.5
    if are_ids or len(values) != len(node_ids):
        problem = f"one column of {len(values)} rows, for {len(node_ids)} nodes"
        problem = "a column of node ids, but no label column" if are_ids else problem
        raise table.build_error(f"has {problem}. Expected rows of: node, label. {SEEDS_HINT}")
    return NodeTable.from_arrays({"value": values}, node_ids, table.source_name)


def _convert_label_array(array: Any, node_ids: pa.Array, source_name: str) -> NodeTable:
    """Convert a label vector, or a binary matrix with one column per class."""
    if not isinstance(array, list) and array.ndim == 2 and 1 in array.shape:
        array = (array.toarray() if sparse.issparse(array) else array).ravel()
    if getattr(array, "ndim", 1) == 1:
        return NodeTable.from_arrays({"value": array}, node_ids, source_name)
    matrix = sparse.coo_array(array) if array.ndim == 2 and array.dtype.kind in "biuf" else None
    if matrix is None or not np.isin(matrix.data, (0, 1)).all():
        raise InputError("a label matrix must contain only 0 and 1. Pass pairs as a DataFrame.")
    node_table.build_positional_ids(matrix.shape[0], node_ids, source_name)
    pairs = dict(zip(("node", "value"), matrix.nonzero(), strict=True))
    return NodeTable(MemoryTable(pairs, source_name, "array"), 0, node_ids)


def read_label_table(
    nodes: NodeTable, settings: ReadingSettings, dropped: Counter[str]
) -> Annotations:
    """Return the raw (node, label) pairs of a table in any supported layout."""
    table, names = nodes.table, nodes.table.column_names
    if not settings.label_columns and (layout := _detect_row_layout(nodes)):
        rows = table.read_columns(ALL_FIELDS, dropped)["fields"]
        dropped["no label"] += fields.get_row_field(rows, 1).null_count
        labels, indices = fields.flatten_fields(rows, 1)
        if layout == _MULTIWORD_LAYOUT:
            labels = pc.binary_join(pc.list_slice(rows.take(indices := pc.unique(indices)), 1), " ")
        pairs = _build_pairs(fields.get_row_field(rows, 0).take(indices), labels)
        roles = {"node": 0, "label": 1} if table.has_header and names[1:] else {}
        summary = table.build_summary(roles, layout)
        return Annotations(pairs, table.source_name, summary | {"columns": layout}, names[1:])
    indices = select_label_columns(nodes, settings) if names[1:] else []
    roles = {"node": nodes.id_column}
    roles |= {f"label {k + 1}" if indices[1:] else "label": k for k in indices}
    ids, *arrays = table.read_columns(roles, dropped).columns.values()
    ids, label_names = batch.cast_to_string(ids), [names[k] for k in indices]
    if indices[1:] and sorted(_compute_indicator_fraction(table, k) for k in indices)[-2] > 0.8:
        pairs = node_table.melt_indicators(ids, dict(zip(label_names, arrays, strict=True)), table)
    else:
        arrays = arrays or [pa.repeat("seeds", len(ids))]
        pairs = pa.concat_tables(_build_pairs(ids, array) for array in arrays)
        pairs = pairs.filter(pairs["label"].is_valid()) if arrays[1:] else pairs
    pairs = _split_id_lists(pairs, table.get_sample(nodes.id_column), nodes.node_ids)
    summary = table.build_summary(dict(list(roles.items())[:6]))
    summary["columns"] = [names[nodes.id_column], *label_names]
    is_unnamed = {*names} in ({"node", "value"}, {"row", "value"})
    return Annotations(pairs, table.source_name, summary, [] if is_unnamed else label_names)


def _split_id_lists(pairs: pa.Table, sample: list[str], node_ids: pa.Array) -> pa.Table:
    """Expand rows whose id cell lists several nodes, such as the subunits of a complex."""
    for separator in "|;, ":
        if not (lists := [text for text in sample if separator in text]):
            continue
        items = cells.split_lists(pa.array(lists), separator).flatten().to_pylist()
        if compute_match_fraction(items, node_ids) > 0.3 and not compute_match_fraction(
            lists, node_ids
        ):
            id_lists = cells.split_lists(batch.combine_chunks(pairs["node"]), separator)
            labels, ids = _build_pairs(pairs["label"], id_lists).columns
            return pa.table({"node": ids, "label": labels})
    return pairs


def _build_pairs(ids: pa.Array, labels: pa.Array) -> pa.Table:
    if (labels := batch.decode_dictionary(labels)).type.num_fields == 1:  # lists
        ids, labels = ids.take(pc.list_parent_indices(labels)), pc.list_flatten(labels)
    return pa.table({"node": batch.cast_to_string(ids), "label": batch.cast_to_string(labels)})


def _compute_indicator_fraction(table: Table, column: int) -> float:
    is_indicator = [text.lower() in INDICATOR_VALUES for text in table.get_sample(column) if text]
    return float(np.mean(is_indicator or not table.column_types[column].num_fields))


def select_label_columns(nodes: NodeTable, settings: ReadingSettings) -> list[int]:
    """Return the label columns: those requested, named so, or all 0 and 1, or the only one."""
    table, names = nodes.table, nodes.table.column_names
    if (choices := settings.label_columns) and names != ["node", "value"]:
        choices = choices[1:] or choices
        return [columns.find_column(names, name, table.source_name) for name in choices]
    candidates = nodes.value_columns
    is_list = [data_type.num_fields for data_type in table.column_types]
    candidates = [k for k in candidates if k >= 100 or is_list[k] or table.get_distinct(k)]
    others = [k for k in candidates if not columns.has_role(names[k], "time", "split")]
    candidates = others or candidates or [int(nodes.id_column == 0)]
    stems = {k: re.sub(r"\d+$", "", columns.normalize_name(names[k])) for k in candidates}
    numbered = [k for k in candidates if columns.has_role(stems[k], "label")]
    if numbered[1:] and len({stems[k] for k in numbered}) == 1:  # label1, label2
        return numbered
    label = columns.find_role_column(names, "label", {*range(len(names))} - {*candidates})
    if label is not None and columns.is_conventional_name(names[label]):
        return [label]
    # One outlier is tolerated, so that it is reported instead of turning 0 and 1 into classes.
    fractions = sorted(_compute_indicator_fraction(table, k) for k in candidates)
    min_fraction = 0.8 if label is None and table.has_header else 1
    if not candidates[1:] or fractions[0] == 1 or fractions[-2] > min_fraction:
        return candidates
    if label is None:
        option = f"{nodes.id_column + 1},{candidates[0] + 1}"
        raise table.build_error(
            f"has the columns {columns.format_values(names)}, and starts with "
            f"{columns.format_values(table.sample_rows[0])}. Pass --label-columns {option} for one "
            f"label, or {option},{candidates[1] + 1} for several."
        )
    return [label]


def _detect_row_layout(nodes: NodeTable) -> str | None:
    """Classify the unnamed fields after the second: more labels, or words of one label."""
    table = nodes.table
    if not isinstance(table, TextTable) or len(table.layout.header or ()) > 2 or nodes.id_column:
        return None
    rows = [[text for text in row if text] for row in table.sample_rows]
    if not (trailing_fields := {text for row in rows for text in row[2:]}):
        return _MULTILABEL_LAYOUT if table.column_names[1:] else None  # a long row may follow
    are_labels = trailing_fields & {row[1] for row in rows if row[1:]}
    are_words = not (are_labels or re.search(r"\d", "".join(trailing_fields)))
    if table.summary["separator"] == "space" and are_words:
        return _MULTIWORD_LAYOUT
    widths = {max(k for k, text in enumerate(row) if text) for row in table.sample_rows if any(row)}
    return _MULTILABEL_LAYOUT if len(widths - {0}) > 1 else None


def normalize_labels(
    annotations: Annotations,
    settings: ReadingSettings,
    known_classes: Sequence[str],
    dropped: Counter[str],
) -> Annotations:
    """Drop missing labels, split lists, and merge or reject variant spellings of a class.

    A variant spelling of one of `known_classes` is merged unless `--no-merge-labels` is set.
    """

    def drop_unlabeled(ids: pa.Array, labels: pa.Array) -> tuple[pa.Array, pa.Array]:
        rows = batch.RowBatch({"node": ids, "label": batch.normalize_integral_floats(labels)}, str)
        rows = rows.drop_rows(ids.is_null(), dropped, "no node")
        classes = pc.unique(rows["label"]).drop_null().to_pylist()
        missing: Any = settings.missing_labels
        missing = _find_missing_labels(classes, known_classes) if missing is None else missing
        is_missing = batch.is_in_values(rows["label"], [*missing, "", None])
        rows = rows.drop_rows(is_missing, dropped, "no label")
        return rows["node"], rows["label"]

    ids, labels = drop_unlabeled(*map(batch.combine_chunks, annotations.pairs.columns))
    distinct = [text for text in pc.unique(labels).to_pylist() if text not in known_classes]
    context = [*distinct, *known_classes] if distinct else []
    column_name = "".join(annotations.columns[:1])
    separator = settings.label_separator or cells.detect_list_separator(context, column_name)
    if separator and not any(separator in name for name in known_classes):
        labels, indices = fields.flatten_fields(cells.split_lists(labels, separator), 0)
        ids, labels = drop_unlabeled(ids.take(indices), labels)
        annotations.summary["label_separator"] = separator
    spellings = {_fold_case(name): name for name in known_classes}

    def merge_spelling(name: str) -> str:
        first = name if name in known_classes else spellings.setdefault(_fold_case(name), name)
        if first != name and settings.merge_labels is None and first not in known_classes:
            raise InputError(
                f"{annotations.source_name} has the labels {first!a} and {name!a}. Pass "
                "--merge-labels if they are one class, or --no-merge-labels if they are two."
            )
        return first

    if settings.merge_labels is not False:
        labels = batch.map_distinct(labels, merge_spelling)
    return replace(annotations, pairs=pa.table({"node": ids, "label": labels}))


def _fold_case(name: str) -> str:
    return " ".join(unicodedata.normalize("NFKC", name).casefold().split())


def _find_missing_labels(classes: list[str], known_classes: Sequence[str]) -> list[str]:
    """Return the `classes` that denote a missing label, judged by the other classes."""
    markers = (*batch.MISSING_VALUES, "-1", "unlabeled", "unlabelled")
    candidates = {text for text in classes if text.lower() in markers} - {*known_classes}
    others = {*classes, *known_classes} - candidates
    is_class = {
        "-1": others in ({"1"}, {"+1"}) or any(re.fullmatch(r"-\d+", text) for text in others),
        "-": "+" in others,
        "na": all(re.fullmatch("[A-Z]{2}", text) for text in others),  # Namibia, North America
        "none": not (known_classes or all(map(columns.is_number, others))),
    }
    return [text for text in candidates if not is_class.get(text.lower())]
