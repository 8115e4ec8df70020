"""`EdgeSource`, the output of every network reader, and the validation of edge rows."""

from collections import Counter
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, field, replace
from functools import partial
from typing import Any, Literal

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from graphsep_spark.errors import TooLargeError
from graphsep_spark.io.tables import batch
from graphsep_spark.io.tables.batch import RowBatch, RowPartition
from graphsep_spark.io.tables.columns import is_number
from graphsep_spark.io.tables.table import BATCH_VALUES, MemoryTable, Table
from graphsep_spark.settings.reading import ReadingSettings

MAX_NODES = 2**31 - 1
INFINITY_PATTERN = r"(?i)^\+?inf(inity)?$"
WEIGHT_RANGE = 1e-15, 1e15  # within which ratios of weights fit in float32
_ZERO_PATTERN = r"^[-+]?(0+[.,]?0*|[.,]0+)([eE][-+]?\d+)?$"

type ZeroWeightPolicy = Literal["drop", "keep", "ask"]  # how a row with weight 0 is handled
# Yields batches of `src`, `dst` and any `weight`, and counts the rows it drops by reason.
type EdgePartition = Callable[[Counter[str]], Iterator[pa.RecordBatch]]


@dataclass(frozen=True)
class EdgeSource:
    """Raw edges, with loops and duplicates, in partitions that any process can read.

    Ids are `string` or `int64`. A row with a null `dst` declares an isolated node.
    """

    partitions: Sequence[EdgePartition]
    id_type: pa.DataType
    summary: dict[str, Any] = field(default_factory=dict)  # how the input was parsed

    def declare_direction(self, directed: bool | None) -> "EdgeSource":
        """Return a copy whose summary records the declared direction, unless it is None."""
        entries = {"direction": "directed" if directed else "undirected"}
        return self if directed is None else replace(self, summary=self.summary | entries)

    def declare_nodes(self, nodes: pa.Array | range, with_weights: bool) -> "EdgeSource":
        """Return a copy that also declares `nodes`, which may be isolated."""
        check_node_count(len(nodes))
        partition = partial(_iter_declared_nodes, nodes, self.id_type, with_weights)
        return replace(self, partitions=[*self.partitions, partition])


def check_node_count(node_count: int) -> None:
    if node_count > MAX_NODES:
        raise TooLargeError(f"The graph has {node_count:,} nodes; the limit is {MAX_NODES:,}.")


def _iter_declared_nodes(
    nodes: Any, id_type: pa.DataType, with_weights: bool, _: Any
) -> Iterator[pa.RecordBatch]:
    for start in range(0, len(nodes), BATCH_VALUES):
        if isinstance(ids := nodes[start : start + BATCH_VALUES], range):
            ids = batch.from_numpy(np.arange(ids.start, ids.stop))
        ids = batch.normalize_unicode(ids.cast(id_type)) if id_type == pa.string() else ids
        yield build_isolated_nodes(ids.cast(id_type), with_weights)


def build_isolated_nodes(ids: pa.Array, with_weights: bool) -> pa.RecordBatch:
    columns = {"src": ids, "dst": pa.nulls(len(ids), ids.type)}
    columns |= {"weight": pa.nulls(len(ids), pa.float64())} if with_weights else {}
    return pa.RecordBatch.from_pydict(columns)


def select_graph_columns(edges: pa.RecordBatch) -> pa.RecordBatch:
    return edges.select([name for name in ("src", "dst", "weight") if name in edges.schema.names])


def add_side_prefix(ids: pa.Array, side: str | pa.Array) -> pa.Array:
    return pc.binary_join_element_wise(side, batch.cast_to_string(ids), ":")


@dataclass(frozen=True)
class EdgeReader:
    """Converts table rows to edges: validates the ids and filters by weight."""

    endpoint_types: Sequence[pa.DataType]
    settings: ReadingSettings
    with_weights: bool  # whether batches include the `weight` column
    zero_policy: ZeroWeightPolicy = "drop"
    is_text_file: bool = False
    has_weights: bool = True  # False if the weight column holds timestamps
    filter_rows: Callable[[RowBatch, Counter[str]], RowBatch] | None = None  # per format

    @property
    def id_type(self) -> pa.DataType:
        return pa.string() if self.settings.bipartite else batch.infer_id_type(*self.endpoint_types)

    def __call__(self, partition: RowPartition, dropped: Counter[str]) -> Iterator[pa.RecordBatch]:
        for rows in partition(dropped):
            rows = self.filter_rows(rows, dropped) if self.filter_rows else rows
            rows = self._parse_endpoints(rows, dropped)
            if "weight" in rows.columns:
                is_infinite, is_zero = self._find_absent_edges(rows)
                if (is_infinite | is_zero).any() and not self.settings.has_weight_bounds:
                    is_absent = batch.from_numpy(is_infinite | is_zero)
                    for role in ("src", "dst"):  # the nodes stay, as in a matrix
                        yield build_isolated_nodes(rows[role].filter(is_absent), self.with_weights)
                rows = rows.drop_rows(is_infinite, dropped, "infinite distance")
                rows = rows.drop_rows(is_zero[~is_infinite], dropped, "weight 0")
                rows = self._filter_by_weight(rows, dropped)
                rows = _validate_strengths(rows, dropped) if self.settings.weighted else rows
            roles = [role for role in rows.columns if role != "weight" or self.with_weights]
            yield pa.RecordBatch.from_pydict({role: rows[role] for role in roles})

    def parse_node_ids(self, column: pa.Array, side: str) -> pa.Array:
        """Return the ids of the `left` or `right` endpoints. An empty string becomes null."""
        ids = batch.cast_ids(column, self.id_type)
        if self.id_type == pa.string():
            if not self.is_text_file:  # text files are normalized when they are decoded
                ids = batch.normalize_unicode(batch.set_nulls(ids, pc.equal(ids, "")))
            ids = batch.normalize_integral_floats(ids) if self.settings.numeric_ids else ids
        return add_side_prefix(ids, side) if self.settings.bipartite else ids

    def _parse_endpoints(self, rows: RowBatch, dropped: Counter[str]) -> RowBatch:
        if self.is_text_file and self.settings.numeric_ids is None:
            _reject_mixed_numeric_ids(rows)
        rows = rows.assign_columns(src=self.parse_node_ids(rows["src"], "left"))
        rows = rows.assign_columns(dst=self.parse_node_ids(rows["dst"], "right"))
        if self.settings.drop_incomplete_rows:
            is_incomplete = pc.or_(rows["src"].is_null(), rows["dst"].is_null())
            rows = rows.drop_rows(is_incomplete, dropped, "no id")
        rows.require_values("src", "dst", hint="pass --drop-incomplete-rows, or check --separator")
        rows.require_values(*(role for role in ("time", "layer") if role in rows.columns))
        return rows

    def _find_absent_edges(self, rows: RowBatch) -> tuple[np.ndarray, np.ndarray]:
        """Return masks of the non-edges of infinite and zero weight. Bounds take precedence."""
        may_be_distance = self.settings.min_weight is None and not self.settings.weighted
        is_infinite = _match_weight(rows["weight"], np.inf, INFINITY_PATTERN) & may_be_distance
        may_drop = self.zero_policy != "keep" and not self.settings.has_weight_bounds
        is_zero = _match_weight(rows["weight"], 0.0, _ZERO_PATTERN) & may_drop
        message = (
            "the last column contains {}. If it is a weight, so that the row is not an edge, pass "
            "--weight-column. Otherwise pass --columns 1,2."
        )
        rows.reject_rows(is_zero & (self.zero_policy == "ask"), "weight", message)
        return is_infinite, is_zero

    def _filter_by_weight(self, rows: RowBatch, dropped: Counter[str]) -> RowBatch:
        bounds = {"below": self.settings.min_weight, "above": self.settings.max_weight}
        if self.with_weights or self.settings.has_weight_bounds:
            rows = rows.assign_columns(weight=rows.parse_numbers("weight", self.settings.decimal))
            rows.require_values("weight")
        for (relation, bound), compare in zip(bounds.items(), (pc.less, pc.greater), strict=True):
            if bound is not None:
                is_outside = compare(rows["weight"], float(bound))
                rows = rows.drop_rows(is_outside, dropped, f"weight {relation} {bound:g}")
        return rows

    def read_edges(self, table: Table, columns: dict[str, int], **summary: Any) -> EdgeSource:
        """Return the edges of `table`. Columns besides endpoints and weight are passed through."""
        settings, reported, details = self.settings, dict(columns), []
        if (index := reported.pop("weight", None)) is not None:
            bounds = {"at least": settings.min_weight, "at most": settings.max_weight}
            limits = [f"{word} {bound:g}" for word, bound in bounds.items() if bound is not None]
            rule = "0 is no edge, " * (self.zero_policy == "drop")
            rule = f"edges of {' and '.join(limits)} kept, " if limits else rule
            usage = rule + ("used" if self.with_weights else "the values are ignored")
            summary["weights"] = f"{table.column_names[index]}: {usage}"
            if any(map(is_number, table.get_sample(index))):
                reported, details = columns, [f"weights: {usage}"]
                if self.has_weights and table.can_vary(index):
                    summary["weights_in"] = table.column_names[index]
        elif self.with_weights or settings.has_weight_bounds or settings.weight_column:
            raise table.build_error("has no weights. Add them, or check --weight-column.")
        summary.setdefault("weights", "none")
        summary |= table.build_summary(reported, *details, "two sides" * bool(settings.bipartite))
        summary |= {"two_sides": True} if settings.bipartite else {}
        summary["columns"] = [table.column_names[columns[role]] for role in ("src", "dst")]
        partitions = [partial(self, partition) for partition in table.get_partitions(columns)]
        return EdgeSource(partitions, self.id_type, summary)


def _validate_strengths(rows: RowBatch, dropped: Counter[str]) -> RowBatch:
    """Drop zero weights, and raise for weights outside `WEIGHT_RANGE`."""
    rows = rows.drop_rows(pc.equal(rows["weight"], 0), dropped, "weight 0")
    weights, (low, high) = rows["weight"], WEIGHT_RANGE
    message = "the weight {} is negative, but --weighted requires strengths. See --min-weight."
    rows.reject_rows(pc.less(weights, 0), "weight", message)
    message = f"the weight {{}} is not from {low:g} to {high:g}. Rescale, or see --min-weight."
    rows.reject_rows(pc.or_(pc.less(weights, low), pc.greater(weights, high)), "weight", message)
    return rows


def _match_weight(weights: pa.Array, number: float, pattern: str) -> np.ndarray:
    """Return a mask of the weights equal to `number`. Text may be invalid, so is not parsed."""
    if batch.is_string_type((weights := batch.decode_dictionary(weights)).type):
        return batch.match_pattern(weights, pattern)
    values = batch.try_cast(weights, pa.float64(), safe=False)
    return values.to_numpy(False) == number if values else np.zeros(len(weights), bool)


def _reject_mixed_numeric_ids(rows: RowBatch) -> None:
    """Raise if ids such as `2.0` occur among plain integers."""
    text = b"".join(rows[role].buffers()[2] or b"" for role in ("src", "dst"))
    for role in ("src", "dst") if b"." in text or b"+" in text else ():
        if (is_float := batch.match_pattern(rows[role], batch.INTEGRAL_FLOAT_PATTERN)).any():
            ids = pa.concat_arrays([rows["src"], rows["dst"]])
            integers = ids.filter(pc.match_substring_regex(ids, r"^-?\d+$"))
            is_variant = np.asarray(pc.is_in(batch.normalize_integral_floats(rows[role]), integers))
            message = (
                "the id {} is among integers. Pass --numeric-ids if 2.0 and 2 are one node, or "
                "--no-numeric-ids if they are two."
            )
            is_mixed = is_float & (is_variant | (2 * len(integers) >= len(ids)))
            rows.reject_rows(is_mixed, role, message)


def read_edge_arrays(
    columns: dict[str, Any], settings: ReadingSettings, with_weights: bool, *details: str
) -> EdgeSource:
    """Return the edges of `src`, `dst` and optional `weight` arrays, whose ids are final.

    `details` are the format name and any further phrases for the summary.
    """
    table = MemoryTable(columns, f"the graph ({details[0]})", details[0])
    table.read_details = details[1:]
    if not any(array.null_count or batch.is_string_type(array.type) for array in table.arrays[2:]):
        table.max_sample_rows = 1  # no inference is needed, and formatting a sample is slow
    table.require_rows("two nodes", "edges")
    summary = {"two_sides": True} if settings.bipartite else {}
    settings = replace(settings, bipartite=False, numeric_ids=False)
    reader = EdgeReader(table.column_types[:2], settings, with_weights)
    return reader.read_edges(table, {role: k for k, role in enumerate(columns)}, **summary)
