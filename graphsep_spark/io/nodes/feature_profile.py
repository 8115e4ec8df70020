"""The worker side of the feature reader: profile or encode the rows of one partition."""

from collections import Counter
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, field, replace
from itertools import batched, chain
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from scipy import sparse

from graphsep_spark.errors import InputError
from graphsep_spark.io.exports import unescape_formulas
from graphsep_spark.io.nodes.feature_schema import FeatureColumn, FeatureSchema, infer_column
from graphsep_spark.io.nodes.matching import build_indicator_matrix, find_indices
from graphsep_spark.io.tables.batch import RowBatch, RowPartition, cast_to_string
from graphsep_spark.io.tables.columns import get_natural_key
from graphsep_spark.settings.reading import ReadingSettings

_BATCHES_PER_BLOCK = 16  # the node ids are hashed once per block
type Block = Sequence[tuple[np.ndarray, RowBatch]]  # batches with their node indices


@dataclass
class Profile:
    """Statistics of the rows whose ids are in the graph. Those of partitions add up."""

    nodes: list[np.ndarray] = field(default_factory=list)
    sums: Any = 0.0  # per numeric dimension: values, missing values, hashes of their nodes
    categories: Counter[tuple[str, str]] = field(default_factory=Counter)  # by column and text
    sample: list[tuple[np.ndarray, RowBatch]] = field(default_factory=list)
    retyped: list[FeatureColumn] = field(default_factory=list)  # text that the sample missed
    dropped: Counter[str] = field(default_factory=Counter)

    def __add__(self, other: "Profile") -> "Profile":
        return Profile(*(value + vars(other)[name] for name, value in vars(self).items()))

    def fit_schema(self, schema: FeatureSchema) -> FeatureSchema:
        """Set the means, missing indicators and categories, and omit the columns without any."""
        fitted, missing_patterns, row_count = [], {(0.0, 0.0)}, sum(map(len, self.nodes))
        all_sums = schema.split_dimensions(self.sums)
        for column, sums in zip(schema.numeric_columns, all_sums, strict=True):
            means = (sums[0] / np.maximum(row_count - sums[1], 1)).astype(np.float32).tolist()
            pattern = sums[1].sum(), sums[2].sum()  # equal patterns share one indicator
            if sums[1].min() < row_count:
                is_new = pattern not in missing_patterns
                fitted.append(replace(column, means=tuple(means), has_indicator=is_new))
                missing_patterns.add(pattern)
        for column in schema.categorical_columns:
            sizes = {text: n for (name, text), n in self.categories.items() if name == column.name}
            sizes = {text: size for text, size in sizes.items() if text or column.kind != "list"}
            texts = [text for text, size in sizes.items() if size > 1 or schema.is_long]
            self.dropped["category that only one node has"] += len(sizes) - len(texts)
            if schema.is_long and all(map(str.isdecimal, texts)):  # keep the column indices
                width = max(map(int, texts)) + 1
                texts = [*map(str, range(width))] if width < 2 * len(texts) + 100 else texts
            if categories := tuple(sorted(texts, key=get_natural_key)):
                fitted.append(replace(column, categories=categories))
        return FeatureSchema(tuple(fitted))


@dataclass(frozen=True)
class PartitionReader:
    """A picklable reader of feature rows."""

    schema: FeatureSchema
    node_ids: pa.Array  # without the prefix of the table's side
    is_escaped: bool  # whether ids may have the apostrophe of a CSV export
    settings: ReadingSettings

    def _iter_blocks(self, partition: RowPartition, dropped: Counter[str]) -> Iterator[Block]:
        """Yield groups of nonempty batches, without the rows of nodes that the graph lacks."""
        for group in batched(partition(dropped), _BATCHES_PER_BLOCK):
            ids = pa.concat_arrays([cast_to_string(rows["node"]) for rows in group])
            indices = find_indices(
                unescape_formulas(ids) if self.is_escaped else ids, self.node_ids
            )
            block = []
            for rows in group:
                nodes, indices = np.split(indices, [len(rows["node"])])
                matched_rows = rows.drop_rows(nodes < 0, dropped, "node not in the network")
                block += [(nodes[nodes >= 0], matched_rows)] if nodes.max() >= 0 else []
            yield from [block] if block else []

    def compute_profile(self, sample_nodes: np.ndarray, partition: RowPartition) -> Profile:
        profile = Profile()
        for nodes, rows in chain.from_iterable(self._iter_blocks(partition, profile.dropped)):
            try:
                numbers = self.schema.parse_numbers(rows, self.settings)
            except InputError as error:
                names = [column.name for column in self.schema.columns if column.kind == "number"]
                inferred = [infer_column(name, rows[name]) for name in names]
                if retyped := [column for column in inferred if column.kind != "number"]:
                    return Profile(retyped=retyped)
                hint = "--categorical-columns and --feature-columns override how columns are read."
                raise InputError(f"{error} {hint}") from None
            is_nan, hashes = np.isnan(numbers), nodes.astype(np.int64) ** 2 % 1_000_003 + 1.0
            profile.sums += np.stack([np.nansum(numbers, 0), is_nan.sum(0), hashes @ is_nan])
            profile.nodes.append(nodes)
            for column in self.schema.categorical_columns:
                for count in pc.value_counts(column.parse_categories(rows)[1]).to_pylist():
                    profile.categories[column.name, count["values"]] += count["counts"]
            if (is_sampled := np.isin(nodes, sample_nodes)).any():
                sample = RowBatch(rows.drop_rows(~is_sampled).columns, str)
                profile.sample.append((nodes[is_sampled], sample))
        return profile

    def encode_block(self, block: Block) -> tuple[np.ndarray, Any]:
        """Return the distinct nodes of `block`, and the sum of the encoded rows of each."""
        nodes, indices = np.unique(np.hstack([nodes for nodes, _ in block]), return_inverse=True)
        matrices = [self.schema.encode_rows(rows, self.settings) for _, rows in block]
        return nodes, add_rows(indices, matrices, len(nodes))

    def encode_partition(self, task: Callable, partition: RowPartition) -> list[Any]:
        blocks = self._iter_blocks(partition, Counter())
        return [task(*self.encode_block(block)) for block in blocks]


def add_rows(indices: np.ndarray, matrices: Sequence[Any], row_count: int) -> Any:
    """Stack `matrices`, and add row k of the stack to row `indices[k]` of the result."""
    stack = sparse.vstack(matrices, "csr") if sparse.issparse(matrices[0]) else np.vstack(matrices)
    shape = row_count, len(indices)
    return build_indicator_matrix(indices, np.arange(len(indices)), shape) @ stack
