"""Read labels from any source and align them with the nodes of a graph."""

import re
from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass
from itertools import permutations
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from scipy import sparse

from graphsep_spark.errors import InputError
from graphsep_spark.io.nodes import label_tables, matching
from graphsep_spark.io.nodes.annotations import Annotations, read_annotation_file
from graphsep_spark.io.nodes.matching import build_indicator_matrix, find_indices
from graphsep_spark.io.nodes.names import read_names
from graphsep_spark.io.tables import batch, columns
from graphsep_spark.io.tables.text import open_source, resolve_table_name
from graphsep_spark.settings.reading import ReadingSettings

# An ontology has thousands of terms, and the smallest and largest are uninformative.
# Label sets with at most this many classes are not filtered by size.
ONTOLOGY_MIN_TERMS = 200
DEFAULT_TERM_SIZE_RANGE = (5, 500)
_MAX_ID_MAP_COLUMNS = 8
_QUANTITY_NAMES = r"(?i)(.*[\W_])?(age|count|price|income|amount|views|score|salary)s?([\W_].*)?"


class NumericLabelsError(InputError):
    """The labels are measurements: a regression target, not classes."""


@dataclass(frozen=True)
class Labels:
    """`label_matrix[node, class]` is True if the node has the class. A row may be empty."""

    label_matrix: sparse.csr_array
    classes: list[str]
    descriptions: list[str] | None = None  # one per class, if the source provides them
    source_name: str = ""
    source_columns: Sequence[str] = ()  # these are never used as features

    @property
    def is_labeled(self) -> np.ndarray:
        return np.diff(self.label_matrix.indptr) > 0

    @property
    def is_multilabel(self) -> bool:
        return bool((np.diff(self.label_matrix.indptr) > 1).any())


@dataclass(frozen=True)
class NodeTargets:
    """A numeric target: one float64 per node, NaN if the node has none."""

    values: np.ndarray
    source_name: str = ""
    source_columns: Sequence[str] = ()


def read_labels(
    source: Any,
    node_ids: pa.Array,
    settings: ReadingSettings,
    min_class_count: int = 2,
    *,
    known_classes: Sequence[str] = (),
    allow_numeric: bool = False,
    allow_id_list: bool = False,
) -> tuple[Labels, dict[str, Any]]:
    """Return the labels of `node_ids`, row by row, and a summary of matches and drops.

    `known_classes` are those of a stored model. With `allow_numeric`, measurements are accepted as
    classes. With `allow_id_list`, a plain list of ids is the one class `seeds`.
    """
    source, node_ids = resolve_table_name(source), batch.combine_chunks(node_ids)
    names = None if settings.names is None else read_names(settings.names, node_ids, settings)
    sides, dropped = "left|right" * matching.is_bipartite(node_ids), Counter[str]()
    keys = matching.strip_side_prefix(node_ids, sides)
    if not (annotations := read_annotation_file(source, keys, settings, dropped)):
        nodes = label_tables.open_label_table(source, node_ids, settings, allow_id_list)
        annotations = label_tables.read_label_table(nodes, settings, dropped)
        annotations = label_tables.normalize_labels(annotations, settings, known_classes, dropped)
    if not len(annotations.pairs):
        reasons = "".join(f"; {count} dropped: {reason}" for reason, count in dropped.items())
        raise InputError(f"{annotations.source_name} contains no labels{reasons}.")
    ids, terms = (batch.combine_chunks(array).dictionary_encode() for array in annotations.pairs)
    source_ids, classes = ids.dictionary, terms.dictionary.to_pylist()
    entries = batch.to_numpy(ids.indices, np.int32), batch.to_numpy(terms.indices, np.int32)
    source_matrix = build_indicator_matrix(*entries, (len(source_ids), len(classes)))
    side = matching.infer_side(source_ids, node_ids, settings.label_side, "--label-side")
    node_ids = matching.strip_side_prefix(node_ids, side)
    id_type, id_mapping = _select_id_mapping(annotations, source_ids, node_ids, names, settings)
    is_matched = id_mapping.sum(axis=0) > 0
    dropped["repeated"] += len(annotations.pairs) - source_matrix.nnz
    dropped["node not in the network"] += int(np.diff(source_matrix.indptr)[~is_matched].sum())

    summary = annotations.summary | {"matched_by": id_type, "ids_matched": int(is_matched.sum())}
    summary["unknown_nodes"] = int((~is_matched).sum())
    summary["unknown_examples"] = matching.get_examples(source_ids.filter(pa.array(~is_matched)))
    if allow_id_list:  # seed lists are short, and each missing seed matters
        summary["unknown_ids"] = source_ids.filter(pa.array(~is_matched)).to_pylist()
    summary |= {"side": side, "read_as": f"{summary['read_as']}; {side} side"} if side else {}
    matrix, descriptions = id_mapping @ source_matrix, dict(annotations.label_descriptions)
    if settings.obo:
        from graphsep_spark.io.nodes.ontology import propagate_labels  # it imports NetworkX

        matrix, classes = propagate_labels(
            matrix, classes, descriptions, settings, summary, dropped
        )
    elif "columns" in summary and not (settings.min_term_size or allow_numeric or known_classes):
        _reject_non_class_values(Labels(matrix, classes), annotations)
    descriptions |= _read_term_names(settings) if settings.term_names else {}
    matrix, classes = _filter_classes_by_size(matrix, classes, settings, summary, dropped)
    if len(classes) < min_class_count:
        remaining = f"only one class, {classes[0]!r}," if classes else "no class"
        raise InputError(
            f"{annotations.source_name} has {remaining} in the network; at least two are required. "
            f"Check --label-columns, --min-term-size and --max-term-size. {label_tables.SEEDS_HINT}"
        )
    texts = [descriptions.get(name) or "" for name in classes] if descriptions else None
    labels = Labels(matrix, classes, texts, annotations.source_name, annotations.columns)
    summary |= _count_labeled(labels.is_labeled) | {"classes": len(classes)}
    return labels, summary | {"multilabel": labels.is_multilabel, "dropped": dict(+dropped)}


def _count_labeled(is_labeled: np.ndarray) -> dict[str, int]:
    return {"labelled_nodes": int(is_labeled.sum()), "unlabelled_nodes": int((~is_labeled).sum())}


def read_targets(
    source: Any, node_ids: pa.Array, settings: ReadingSettings
) -> tuple[NodeTargets, dict[str, Any]]:
    """Return the numeric target of each of `node_ids`, and a summary of matches and drops."""
    nodes = label_tables.open_label_table(source, node_ids, settings)
    table, dropped = nodes.table, Counter[str]()
    if len(indices := label_tables.select_label_columns(nodes, settings)) > 1:
        raise table.build_error("has several target columns. Select one with --label-columns.")
    rows = nodes.read_rows({"target": indices[0]}, dropped)
    if settings.missing_labels:
        texts = batch.cast_to_string(rows["target"])
        is_missing = batch.is_in_values(texts, settings.missing_labels)
        rows = rows.drop_rows(is_missing, dropped, "no label")
    rows = rows.assign_columns(target=rows.parse_numbers("target", settings.decimal))
    rows = rows.drop_rows(rows["target"].is_null(), dropped, "no label")
    values, node_indices = np.full(len(node_ids), np.nan), rows["node"].to_numpy()
    values[node_indices] = targets = rows["target"].to_numpy()
    rows.reject_rows(values[node_indices] != targets, "target", "{} is the node's second target.")
    summary = table.build_summary({"node": nodes.id_column, "target": indices[0]})
    summary["columns"] = [table.column_names[k] for k in (nodes.id_column, *indices)]
    summary |= _count_labeled(~np.isnan(values)) | {"dropped": dict(+dropped)}
    source_columns = [] if table.column_names == ["node", "value"] else summary["columns"][1:]
    return NodeTargets(values, table.source_name, source_columns), summary


def _reject_non_class_values(labels: Labels, annotations: Annotations) -> None:
    """Raise if the labels are measurements, such as ages, or are names of single nodes."""
    classes = [labels.classes[k] for k in np.unique(labels.label_matrix.indices)]
    node_count, class_count = labels.is_labeled.sum(), len(classes)
    is_numeric = all(map(columns.is_number, classes))
    max_count = max(8, min(0.8 * node_count, 10 + node_count / 2))
    is_unique = not labels.is_multilabel and class_count > max_count
    is_measured = columns.has_fractions(classes) and class_count > min(20, max(node_count / 2, 4))
    if is_numeric and class_count > 10 and not labels.is_multilabel:
        integers = [int(text) for text in classes if text.isdecimal()] or [0]
        # Class codes start at 0 or 1, or are scattered. Ages fill a range that starts higher.
        is_measured |= min(integers) > 1 and max(integers) - min(integers) < 2 * len(integers)
        is_measured |= any(re.fullmatch(_QUANTITY_NAMES, name) for name in annotations.columns)
    if is_measured or is_unique:
        cause = "measurements. Use --task regression" if is_numeric else "names of single nodes"
        raise (NumericLabelsError if is_numeric else InputError)(
            f"{annotations.source_name} has {class_count:,} labels for {node_count:,} nodes, such "
            f"as {classes[:3]}. They are {cause}, or select another column with --label-columns. "
            "If they are classes, pass --min-term-size 1."
        )


def _select_id_mapping(
    annotations: Annotations,
    source_ids: pa.Array,
    node_ids: pa.Array,
    names: pa.Array | None,
    settings: ReadingSettings,
) -> tuple[str, sparse.csr_array]:
    """Return the id type that matches most nodes, and its node by `source_ids` matrix."""
    alias_tables = {"id": pa.table({"node": source_ids, "alias": source_ids})} | annotations.aliases
    maps = _read_id_maps(node_ids, settings) if settings.id_map else {"": (node_ids, None)}
    best, max_coverage = None, 0.0
    for order, (mapping_name, (keys, to_nodes)) in enumerate(maps.items()):
        for id_type, table in alias_tables.items():
            indices = find_indices(table["alias"], keys)
            if names is not None and to_nodes is None:
                indices = np.where(indices < 0, find_indices(table["alias"], names), indices)
            source_indices = find_indices(table["node"], source_ids)
            mapping = build_indicator_matrix(indices, source_indices, (len(keys), len(source_ids)))
            mapping = mapping if to_nodes is None else to_nodes @ mapping
            # Numeric columns overlap by chance, so the declared direction is weighted double.
            coverage = np.count_nonzero(np.diff(mapping.indptr)) * (0.5 if order else 1)
            if coverage > max_coverage:
                best, max_coverage = (id_type + mapping_name, mapping), coverage
    if best is None:
        hint = f", or check {settings.id_map or '--id-map, --label-columns and --node-attribute'}"
        hint += " and --label-side" * matching.is_bipartite(node_ids)
        raise matching.build_id_mismatch_error(annotations.source_name, source_ids, node_ids, hint)
    return best


def _read_id_maps(node_ids: pa.Array, settings: ReadingSettings) -> dict[str, tuple[pa.Array, Any]]:
    """Return, per ordered column pair of `id_map`, the keys and a node by key matrix."""
    table, maps = open_source(settings.id_map, settings), {}
    table.resolve_columns("label id", "network id")  # raises unless the table has two columns
    names = table.column_names[:_MAX_ID_MAP_COLUMNS]
    rows = table.read_columns({str(k): k for k in range(len(names))}, Counter())
    arrays = list(map(batch.cast_to_string, rows.columns.values()))
    nodes = [find_indices(array, node_ids) for array in arrays]
    for i, j in permutations(range(len(arrays)), 2):
        if (i, j) == (0, 1) or (nodes[j] >= 0).any():
            shape = len(node_ids), len(keys := pc.unique(arrays[i]).drop_null())
            matrix = build_indicator_matrix(nodes[j], find_indices(arrays[i], keys), shape)
            maps[f", mapped from {names[i]} to {names[j]}"] = keys, matrix
    return maps


def _read_term_names(settings: ReadingSettings) -> dict[str, str]:
    table = open_source(settings.term_names, settings)
    rows = table.read_columns(table.resolve_columns("term", "description"), Counter())
    terms, names = (batch.cast_to_string(array).to_pylist() for array in rows.columns.values())
    pairs = zip(terms, names, strict=True)
    return {term.removeprefix("path:"): name for term, name in pairs if term and name}


def _filter_classes_by_size(
    label_matrix: sparse.csr_array,
    classes: list[str],
    settings: ReadingSettings,
    summary: dict[str, Any],
    dropped: Counter[str],
) -> tuple[sparse.csr_array, list[str]]:
    """Keep the classes within the size limits, sorted. Sizes count graph nodes only."""
    sizes = np.bincount(label_matrix.indices, minlength=len(classes))
    is_multilabel = Labels(label_matrix, classes).is_multilabel
    is_ontology = is_multilabel and np.count_nonzero(sizes) > ONTOLOGY_MIN_TERMS
    min_size, max_size = DEFAULT_TERM_SIZE_RANGE if is_ontology else (1, None)
    if settings.max_term_size is not None:
        min_size, max_size = min(min_size, settings.max_term_size), settings.max_term_size
    if settings.min_term_size is not None:
        min_size = settings.min_term_size
        if settings.max_term_size is None and min_size > (max_size or 0):
            max_size = None
    is_small, is_large = (sizes > 0) & (sizes < min_size), sizes > (max_size or np.inf)
    if min_size > 1 or max_size:
        summary["term_sizes"] = {"min": min_size, "max": max_size}
        small_count, large_count = int(is_small.sum()), int(is_large.sum())
        summary["terms_dropped"] = {"too_small": small_count, "too_large": large_count}
        dropped[f"term of fewer than {min_size} nodes"] += int(sizes[is_small].sum())
        dropped[f"term of more than {max_size} nodes"] += int(sizes[is_large].sum())
    kept_indices = np.flatnonzero((sizes >= min_size) & ~is_large).tolist()
    kept_indices.sort(key=lambda k: columns.get_natural_key(classes[k]))
    label_matrix = sparse.csr_array(label_matrix[:, kept_indices], dtype=bool)
    label_matrix.sort_indices()
    return label_matrix, [classes[index] for index in kept_indices]
