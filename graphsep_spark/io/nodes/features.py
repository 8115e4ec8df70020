"""Read a table of node features in two distributed passes: profile it, then encode it."""

import logging
from collections import Counter
from collections.abc import Callable
from dataclasses import dataclass, field, replace
from functools import partial
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from scipy import sparse

from graphsep_spark.io.nodes import leakage, matching, vectors
from graphsep_spark.io.nodes.feature_profile import PartitionReader, Profile
from graphsep_spark.io.nodes.feature_schema import FeatureColumn, FeatureSchema, infer_column
from graphsep_spark.io.nodes.labels import Labels, NodeTargets
from graphsep_spark.io.nodes.node_table import NodeTable, build_positional_ids
from graphsep_spark.io.tables import batch, columns
from graphsep_spark.io.tables.layout import SAMPLE_ROWS
from graphsep_spark.io.tables.table import MemoryTable, Table
from graphsep_spark.io.tables.text import resolve_table_name
from graphsep_spark.runtime.workers import Workers
from graphsep_spark.settings.reading import ReadingSettings, split_feature_sources

log = logging.getLogger(__name__)
type Supervision = Labels | NodeTargets | None
_SPLIT_NAMES = "split|fold|(train|val|valid|test)mask"


@dataclass
class FeatureSource:
    """A profiled feature table, which the workers of `engine` encode block by block."""

    nodes: NodeTable
    schema: FeatureSchema
    settings: ReadingSettings
    engine: Any
    summary: dict[str, Any] = field(default_factory=dict)

    @property
    def reader(self) -> PartitionReader:
        node_ids = matching.strip_side_prefix(self.nodes.node_ids, self.nodes.side)
        is_escaped = self.nodes.table.summary.get("separator") == "comma"
        formats = {name: getattr(self.settings, name) for name in ("decimal", "date_format")}
        return PartitionReader(self.schema, node_ids, is_escaped, ReadingSettings(**formats))

    def map_partitions[T](self, task: Callable[[batch.RowPartition], T]) -> list[T]:
        table, indices = self.nodes.table, _index_columns(self.nodes)
        pairs = [(column.name, column.value_name) for column in self.schema.columns]
        names = [name for pair in pairs for name in pair if name]
        if missing := columns.format_values([name for name in names if name not in indices]):
            raise table.build_error(f"lacks the model's columns {missing}.")
        roles = {name: indices[name] for name in names} | {"node": self.nodes.id_column}
        return table.map_partitions(roles, task, self.engine)

    def map_blocks[T](self, task: Callable[[np.ndarray, Any], T]) -> list[T]:
        """Return `task(node_indices, matrix)` of each block, computed by the workers.

        In a table of (node, column, value) rows, a node may be in several blocks; its rows add up.
        """
        results = self.map_partitions(partial(self.reader.encode_partition, task))
        return [result for partition_results in results for result in partition_results]

    def compute_profile(self, sample_nodes: np.ndarray, is_fixed: bool) -> Profile:
        """Profile the table. Unless `is_fixed`, correct the schema until it fits every row."""
        table, node_ids = self.nodes.table, self.nodes.node_ids
        task = partial(self.reader.compute_profile, sample_nodes)
        profile = sum(self.map_partitions(task), Profile())
        if retyped := {column.name: column for column in profile.retyped}:
            if is_fixed:
                raise table.build_error(f"has text in the model's numeric column {min(retyped)!r}.")
            updated = (retyped.get(column.name, column) for column in self.schema.columns)
            self.schema = FeatureSchema(tuple(updated))
            return self.compute_profile(sample_nodes, is_fixed)
        if not profile.nodes:
            ids = table.sample_arrays[self.nodes.id_column]
            raise matching.build_id_mismatch_error(table.source_name, ids, node_ids)
        counts = np.bincount(np.concatenate(profile.nodes))
        if counts.max() == 1 or self.schema.is_long:
            return profile
        is_repetitive = not table.has_header or counts.sum() >= 1.5 * np.count_nonzero(counts)
        if is_fixed or not (is_repetitive and (long_schema := _infer_long_schema(self.nodes))):
            node = node_ids[counts.argmax()].as_py()
            raise table.build_error(f"has more than one row for node {node!r}. Keep one.")
        self.schema = long_schema
        return self.compute_profile(sample_nodes, is_fixed)


@dataclass
class TwoSidedSource:
    """One feature table per side of a bipartite graph. Column names start with `SIDE:`."""

    sides: list[FeatureSource]

    def __post_init__(self) -> None:
        pairs = [(s.nodes.side, column) for s in self.sides for column in s.schema.columns]
        renamed = (replace(column, name=f"{side}:{column.name}") for side, column in pairs)
        self.schema = FeatureSchema(tuple(renamed))
        left, right = (side.summary for side in self.sides)
        self.summary = {key: left[key] + right[key] for key in ("features", "ids_matched", "gaps")}
        missing_count = left["nodes_without_features"] - right["ids_matched"]
        self.summary |= {"left": left, "right": right, "nodes_without_features": missing_count}
        self.summary["dropped"] = dict(Counter(left["dropped"]) + Counter(right["dropped"]))

    def map_blocks[T](self, task: Callable[[np.ndarray, Any], T]) -> list[T]:
        """Like `FeatureSource.map_blocks`, with zeros in the columns of the other side."""
        identity, results = sparse.eye_array(len(self.schema.names), dtype="f", format="csr"), []
        for source in self.sides:
            is_own = np.char.startswith(self.schema.names, f"{source.nodes.side}:")
            widen_block = partial(_widen_block, task, identity[is_own], self.schema.is_sparse)
            results += source.map_blocks(widen_block)
        return results


def _widen_block(task: Callable, selector: Any, is_sparse: bool, nodes: Any, matrix: Any) -> Any:
    return task(nodes, (sparse.csr_array(matrix) if is_sparse else matrix) @ selector)


def open_features(
    source: Any,
    node_ids: pa.Array,
    settings: ReadingSettings,
    labels: Supervision = None,
    engine: Any = None,
    schema: FeatureSchema | None = None,
) -> FeatureSource | TwoSidedSource:
    """Profile `source` on `engine`. A stored `schema` is applied instead of inferring one.

    The columns that `labels` were read from are omitted, and a recoded copy of them is an error.
    """
    if (parts := split_feature_sources(source, settings))[1:]:
        sides: list[Any] = []
        for part, options in parts:
            side_schema = schema and schema.select_prefix(f"{options.feature_side}:")
            sides.append(open_features(part, node_ids, options, labels, engine, side_schema))
        return TwoSidedSource(sides)
    nodes, matrix_schema = _open_feature_table(resolve_table_name(source), node_ids, settings)
    table, omitted = nodes.table, dict[str, str]()
    initial_schema = schema or matrix_schema or _infer_schema(nodes, settings, labels, omitted)
    features = FeatureSource(nodes, initial_schema, settings, engine or Workers(1))
    sample_nodes = np.empty(0, int) if labels is None else leakage.sample_labeled_nodes(labels)
    profile = features.compute_profile(sample_nodes, schema is not None)
    if not (schema or (matrix_schema and matrix_schema.is_sparse)):
        inferred, features.schema = features.schema.columns, profile.fit_schema(features.schema)
        kept_names = {column.name for column in features.schema.columns}
        for column in (column for column in inferred if column.name not in kept_names):
            omitted[column.name] = "empty" if column.means else "unique per node"
    reasons = ", ".join(f"{name!r} ({reason})" for name, reason in omitted.items())
    if not features.schema.names:
        raise table.build_error(f"has no usable feature column. Dropped: {reasons or 'none'}.")
    if labels is not None and profile.sample:
        sampled_nodes, matrix = features.reader.encode_block(profile.sample)
        leaks = leakage.find_leaks(matrix, sampled_nodes, labels)
        names = features.schema.source_names
        if leaking := columns.format_values([*dict.fromkeys(names[k] for k in leaks)]):
            hint = "Remove it, or omit it from --feature-columns."
            raise table.build_error(f"has a copy of the labels in {leaking}. {hint}")
    types: dict[str, list[str]] = {}
    for column in features.schema.columns:
        types.setdefault(column.kind, []).append(column.name)
    details = [f"{kind}: {columns.format_values(names)}" for kind, names in types.items()]
    details += ["one row per node and category"] * features.schema.is_long
    details += [f"{nodes.side} side"] if nodes.side else []
    details += [f"dropped columns: {reasons}"] if reasons else []
    matched_count = len(np.unique(np.concatenate(profile.nodes)))
    features.summary = table.build_summary({"node": nodes.id_column}, *details) | {
        "features": len(features.schema.names),
        "sparse": features.schema.is_sparse,
        "column_types": types,
        "dropped_columns": omitted,
        "ids_matched": matched_count,
        "nodes_without_features": len(node_ids) - matched_count,
        "gaps": int(profile.sums[1].sum()),
        "dropped": dict(+profile.dropped),
    }
    log.info("Read the features as %s", features.summary["read_as"])
    return features


def find_unknown_ids(source: Any, node_ids: pa.Array, settings: ReadingSettings) -> pa.Array:
    """Return the ids in the feature table `source` that are not among `node_ids`.

    The result is empty if no id matches, which `open_features` reports as an error. An id that
    the network's integer ids cannot represent is omitted.
    """
    if (parts := split_feature_sources(source, settings))[1:]:
        return pa.concat_arrays([find_unknown_ids(part, node_ids, s) for part, s in parts])
    ids = _open_feature_table(resolve_table_name(source), node_ids, settings)[0].read_ids()
    is_unknown = matching.find_indices(ids, node_ids) < 0
    ids = batch.normalize_integral_floats(ids.filter(pa.array(is_unknown & ~is_unknown.all())))
    if pa.types.is_integer(node_ids.type):
        ids = ids.filter(pc.match_substring_regex(ids, r"^(0|-?[1-9]\d{0,17})$"))
    return pc.unique(ids.filter(pc.not_equal(ids, ""))).cast(node_ids.type)


def _open_feature_table(
    source: Any, node_ids: pa.Array, settings: ReadingSettings
) -> tuple[NodeTable, FeatureSchema | None]:
    """Open `source` as a table. A matrix, whose layout is fixed, also returns its schema."""
    node_ids = batch.combine_chunks(node_ids)
    if (matrix := vectors.load_feature_matrix(source)) is None:
        table = vectors.open_vector_table(source, settings)
        return NodeTable.from_table(table, node_ids, settings.feature_side, "--feature-side"), None
    row_count, width = matrix.shape
    if not sparse.issparse(matrix):
        values = batch.from_numpy(matrix.ravel().astype(np.float32, copy=False))
        column = pa.FixedSizeListArray.from_arrays(values, width)
        schema = FeatureSchema((FeatureColumn("x", "vector", means=(0.0,) * width),))
        return NodeTable.from_arrays({"x": column}, node_ids, "the array"), schema
    ids, entries = build_positional_ids(row_count, node_ids, "the array").to_numpy(), matrix.tocoo()
    arrays = np.r_[ids, entries.row], np.r_[0 * ids, entries.col], np.r_[0.0 * ids, entries.data]
    table = MemoryTable(dict(zip(("node", "x", "v"), arrays, strict=True)), "the array", "array")
    column = FeatureColumn("x", "category", categories=(*map(str, range(width)),), value_name="v")
    return NodeTable(table, 0, node_ids), FeatureSchema((column,))


def _index_columns(nodes: NodeTable) -> dict[str, int]:
    """Return the value columns by name. A duplicate name is replaced by the column's number."""
    names = nodes.table.column_names
    counts = Counter([*names, "node"])
    unique_names = [
        name if counts[name] == 1 else f"column {k + 1}" for k, name in enumerate(names)
    ]
    return {unique_names[k]: k for k in nodes.value_columns}


def _infer_schema(
    nodes: NodeTable, settings: ReadingSettings, labels: Supervision, omitted: dict[str, str]
) -> FeatureSchema:
    """Type the selected columns from a sample, and record in `omitted` why others are unused."""
    table, names = nodes.table, nodes.table.column_names
    if long_schema := _infer_long_schema(nodes, by_name=True):
        return long_schema
    selected, categorical = (
        {columns.find_column(names, choice, table.source_name) for choice in choices or ()}
        for choices in (settings.feature_columns, settings.categorical_columns)
    )
    label_names, inferred = [*labels.source_columns] if labels else [], []
    if not (labels and labels.source_name == table.source_name != Table.source_name):
        label_names = [name for name in label_names if not columns.is_generated_name(name)]
    for name, k in _index_columns(nodes).items():
        sample = table.sample_arrays[k]
        column = FeatureColumn(name, "category") if k in categorical else infer_column(name, sample)
        if names[k] in label_names or columns.match_columns([name], "labels?|class"):
            omitted[name] = "label"
        elif k not in selected and (selected or columns.match_columns([name], _SPLIT_NAMES)):
            omitted[name] = "not in --feature-columns" if selected else "split"
        elif column.kind == "category" and len(pc.unique(sample)) >= SAMPLE_ROWS - 1:
            omitted[name] = "unique per node"
        else:
            inferred.append(column)
    return FeatureSchema(tuple(inferred))


def _infer_long_schema(nodes: NodeTable, by_name: bool = False) -> FeatureSchema | None:
    """Return the schema of (node, column[, value]) rows, or None if the columns do not fit."""
    table, indices = nodes.table, _index_columns(nodes)
    names = sorted(indices, key=lambda name: not columns.has_role(name, "column"))
    if len(names) not in (1, 2) or any(table.column_types[k].num_fields for k in indices.values()):
        return None
    is_named = names[1:] and all(map(columns.has_role, names, ("column", "value")))
    is_named = is_named or columns.normalize_name(names[0]) == "column"
    if (by_name and not is_named) or columns.has_fractions(table.get_sample(indices[names[0]])):
        return None
    return FeatureSchema((FeatureColumn(names[0], "category", value_name="".join(names[1:])),))
