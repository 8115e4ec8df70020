"""User-defined node splits: numbered folds, or train, validation and test sets."""

import logging
import re
from collections import Counter
from dataclasses import dataclass, replace
from typing import Any, Literal

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from graphsep_spark.errors import InputError
from graphsep_spark.io.arrays import load_array, open_arrays
from graphsep_spark.io.discovery import find_files
from graphsep_spark.io.files import is_path
from graphsep_spark.io.nodes.node_table import NodeTable, melt_indicators
from graphsep_spark.io.tables import batch
from graphsep_spark.io.tables.columns import normalize_name
from graphsep_spark.io.tables.text import open_source, resolve_table_name
from graphsep_spark.settings.reading import ReadingSettings

log = logging.getLogger(__name__)
ABSENT, TRAIN, VALIDATION, TEST = -1, 0, 1, 2
_ROLES = {
    "train": TRAIN, "training": TRAIN, "test": TEST, "testing": TEST,
    "val": VALIDATION, "valid": VALIDATION, "validation": VALIDATION, "dev": VALIDATION,
}  # fmt: skip


@dataclass(frozen=True)
class NodeSplit:
    """`assignments[node]` is a 0-based fold, or TRAIN, VALIDATION or TEST; else ABSENT."""

    assignments: np.ndarray
    kind: Literal["folds", "roles"]
    summary: dict[str, Any]


def read_split(source: Any, node_ids: pa.Array, settings: ReadingSettings) -> NodeSplit:
    """Read a split from (node, split) rows, a positional array, or Boolean masks."""
    nodes, dropped = _open_split(resolve_table_name(source), node_ids, settings), Counter[str]()
    table, names = nodes.table, nodes.table.column_names
    set_names = {normalize_name(name).removesuffix("mask"): k for k, name in enumerate(names)}
    if len(roles := {name: k for name, k in set_names.items() if name in _ROLES}) < 2:
        roles = {"label": nodes.find_column("split")}
    elif nodes.id_column in roles.values():
        raise table.build_error("has a mask column for each set, but no id column.")
    rows: Any = nodes.read_rows(roles, dropped)
    if "label" not in roles:
        rows = melt_indicators(rows["node"], {role: rows[role] for role in roles}, table)
    encoded = pc.dictionary_encode(pc.fill_null(batch.cast_to_string(rows["label"]), ""))
    kind, codes = _parse_split_names(encoded.dictionary.to_pylist(), table.source_name)
    codes = codes[batch.to_numpy(encoded.indices, np.int32)]
    codes, indices = codes[codes != ABSENT], batch.to_numpy(rows["node"], np.int32)[codes != ABSENT]
    assignments = np.full(len(node_ids), ABSENT, np.int64)
    assignments[indices] = codes
    for node in node_ids.take(indices[assignments[indices] != codes][:1]).to_pylist():
        raise table.build_error(f"assigns node {node!r} to two sets, which would leak its label.")
    distinct_codes = np.unique(codes)
    if len(distinct_codes) < 2 or (kind == "roles" and not {TRAIN, TEST} <= set(distinct_codes)):
        raise table.build_error("needs train and test nodes, or two folds, in the network.")
    if kind == "folds":
        assignments[indices] = np.searchsorted(distinct_codes, codes)
    summary = table.build_summary({"split": roles["label"]} if "label" in roles else roles)
    log.info("Read the split as %s", summary["read_as"])
    summary |= {"kind": kind, "nodes_left_out": int((assignments < 0).sum())}
    return NodeSplit(assignments, kind, summary | {"dropped": dict(+dropped)})


def _open_split(source: Any, node_ids: pa.Array, settings: ReadingSettings) -> NodeTable:
    """Open a keyed table, a positional array, or the masks of an object or an array file."""
    if is_path(source) and (file := find_files(source, settings.encoding)[0]).has_arrays:
        arrays = open_arrays(file)
        keys = [f"{role}_mask" for role in _ROLES]
        source = {key: load_array(arrays, key, f"{key}s") for key in keys}
        if source["train_mask"] is None:
            raise InputError(f"{file.name} has the arrays {[*arrays]}, but no train_mask.")
    if batch.get_field(source, "train_mask") is None:
        is_flat_list = isinstance(source, list) and any(type(row) is not tuple for row in source)
        if is_flat_list or (isinstance(source, np.ndarray) and source.ndim == 1):
            return NodeTable.from_arrays({"split": source}, node_ids, "the array")
        nodes = NodeTable.from_table(open_source(source, settings), node_ids)
        return replace(nodes, requested_side=settings.label_side)
    masks = {role: batch.get_field(source, f"{role}_mask") for role in _ROLES}
    masks = {role: batch.to_ndarray(mask) for role, mask in masks.items() if mask is not None}
    if not all(np.isin(mask, (0, 1)).all() for mask in masks.values()):
        raise InputError("a mask must contain True or False per node, not node numbers.")
    masks = {role: mask.reshape(len(mask), -1) for role, mask in masks.items()}
    masks = {role: mask.T if len(mask) > mask.shape[1] else mask for role, mask in masks.items()}
    first_masks = {role: mask[0] for role, mask in masks.items()}
    nodes = NodeTable.from_arrays(first_masks, node_ids, "the masks")
    if (split_count := len(masks["train"])) > 1:
        nodes.table.read_details = [f"only the first of {split_count} splits is used"]
    return nodes


def _parse_split_names(
    names: list[str], source_name: str
) -> tuple[Literal["folds", "roles"], np.ndarray]:
    """Return the kind of split, and the code of each of `names`."""
    present = [name for name in names if name.lower() not in (*batch.MISSING_VALUES, "-1", "-1.0")]
    if all(normalize_name(name) in _ROLES for name in present):
        return "roles", np.array([_ROLES.get(normalize_name(name), ABSENT) for name in names], int)
    folds = [re.fullmatch(r"(?i)(?:fold[ _-]*)?(\d{1,18})(\.0)?", name) for name in names]
    if sum(map(bool, folds)) == len(present):
        return "folds", np.array([int(fold[1]) if fold else ABSENT for fold in folds])
    examples = sorted(names)[:8]
    raise InputError(f"{source_name} has the sets {examples}. Use train, val and test, or numbers.")
