"""Encode node attributes as dense, standardized columns. No label is used.

A narrow attribute keeps its columns, and a number also gets piecewise-linear segments. A wide one,
such as words or an embedding, is reduced to its leading principal components.
"""

from collections import defaultdict
from collections.abc import Mapping
from dataclasses import dataclass
from functools import cached_property
from typing import Literal, Self

import numpy as np
from scipy import sparse

from graphsep_spark.factorize.svd import truncated_svd
from graphsep_spark.io.nodes.feature_schema import FeatureSchema
from graphsep_spark.linalg.blocks import Block, BlockMatrix, to_dense
from graphsep_spark.linalg.scaling import Standardizer, invert_positive, normalize_rows
from graphsep_spark.runtime.workers import Workers
from graphsep_spark.storage.store import MemoryStore

MAX_NARROW_COLUMNS = 32  # of one attribute
MAX_VALUE_COLUMNS = 256  # of all narrow attributes; beyond it they are reduced together
POOLED_ATTRIBUTE = "all columns"
TOTAL_COMPONENTS, MIN_COMPONENTS = 256, 16
MAX_VOCABULARY = 20_000  # the most frequent columns of a wide attribute
SVD_ITERATIONS = 3
MAX_SEGMENTED_COLUMNS = 32
# In a table of at most 10 columns, a number with 3 to 10 values gets an indicator of each.
MAX_LEVELS = 10
SEGMENT_QUANTILES = (0, 0.25, 0.5, 0.75)
MAX_INDICATOR_SCALE = 4.0  # keeps a rare category from dominating after standardization


@dataclass(frozen=True)
class EncodedColumn:
    """One encoded column. `rank` is its index among the values, or its attribute's components."""

    name: str
    attribute: str
    kind: Literal["value", "segment", "component"]
    rank: int


@dataclass(frozen=True)
class AttributeEncoder:
    """The encoding of the matrix that `schema` describes. `parameters` hold all that is fitted."""

    schema: FeatureSchema
    parameters: Mapping[str, np.ndarray]

    @classmethod
    def fit(cls, schema: FeatureSchema, sample: Block, seed: int) -> Self:
        """Fit the reductions, segments and scales to a `sample` of the attribute rows."""
        parameters: dict[str, np.ndarray] = {}
        encoder = cls(schema, parameters)
        narrow_columns, wide_attributes = encoder.layout
        parameters |= _fit_levels(to_dense(sample[:, narrow_columns]))
        for index, indices in enumerate(wide_attributes.values()):
            dim = max(TOTAL_COMPONENTS // len(wide_attributes), MIN_COMPONENTS)
            reduction = _fit_reduction(sample, indices, dim, seed)
            parameters |= {f"{name}/{index}": array for name, array in reduction.items()}
        values, components = encoder._compute_values_and_components(sample)
        parameters |= _fit_segments(values)
        encoded = np.hstack([values, encoder._compute_segments(values), *components])
        standardizer = Standardizer.from_array(encoded)
        scale, stop = standardizer.scale, encoded.shape[1]
        indicators = np.flatnonzero(np.isin(values, (0, 1)).all(axis=0))
        scale[indicators] = np.minimum(scale[indicators], MAX_INDICATOR_SCALE)
        for block in reversed(components):  # one scale each, which preserves the spectrum
            start = stop - block.shape[1]
            scale[start:stop], stop = invert_positive(np.sqrt(block.var(axis=0).sum())), start
        parameters |= {"mean": standardizer.mean, "scale": scale}
        return cls(schema, {name: _to_stored_type(array) for name, array in parameters.items()})

    @cached_property
    def layout(self) -> tuple[np.ndarray, dict[str, np.ndarray]]:
        """The matrix columns that are kept, and those of each wide attribute by name."""
        by_attribute = defaultdict(list)
        for index, name in enumerate(self.schema.source_names):
            by_attribute[name].append(index)
        wide = {
            name: np.array(indices)
            for name, indices in by_attribute.items()
            if len(indices) > MAX_NARROW_COLUMNS
        }
        narrow = np.flatnonzero(~np.isin(self.schema.source_names, [*wide]))
        if len(narrow) > MAX_VALUE_COLUMNS:
            return narrow[:0], wide | {POOLED_ATTRIBUTE: narrow}
        return narrow, wide

    @cached_property
    def columns(self) -> list[EncodedColumn]:
        """The columns of `transform`: values, segments, then components."""
        narrow_columns, wide_attributes = self.layout
        names, sources, kinds = self.schema.names, self.schema.source_names, self.schema.kinds
        # The items of a narrow vector, or of a table of (node, column) rows, are attributes.
        is_itemized = len(self.schema.columns) == 1
        labels = [
            (
                names[index],
                names[index] if is_itemized or kinds[index] == "vector" else sources[index],
            )
            for index in narrow_columns
        ]
        levels = zip(self.parameters["level_columns"], self.parameters["levels"], strict=True)
        labels += [(f"{labels[rank][0]}={level:g}", labels[rank][1]) for rank, level in levels]
        labels += [
            (f"log count of {name}", name)
            for index, name in enumerate(wide_attributes)
            if f"idf/{index}" in self.parameters
        ]
        columns = [EncodedColumn(*label, "value", rank) for rank, label in enumerate(labels)]
        columns += [
            EncodedColumn(f"{labels[rank][0]} segment {index}", labels[rank][1], "segment", rank)
            for index, rank in enumerate(self.parameters["segment_columns"].tolist())
        ]
        return columns + [
            EncodedColumn(f"{name} component {rank}", name, "component", rank)
            for index, name in enumerate(wide_attributes)
            for rank in range(self.parameters[f"components/{index}"].shape[1])
        ]

    def transform(self, rows: Block) -> np.ndarray:
        """Return the standardized float32 `columns` of attribute `rows`."""
        standardizer = Standardizer(self.parameters["mean"], self.parameters["scale"])
        return standardizer.transform(self.encode_rows(rows))

    def encode_rows(self, rows: Block) -> np.ndarray:
        """Return the `columns` of attribute `rows` before standardization."""
        values, components = self._compute_values_and_components(rows)
        return np.hstack([values, self._compute_segments(values), *components])

    def _compute_values_and_components(self, rows: Block) -> tuple[np.ndarray, list[np.ndarray]]:
        """Return the narrow columns with levels and log counts, and the components."""
        narrow_columns, wide_attributes = self.layout
        numbers = to_dense(rows[:, narrow_columns])
        is_level = numbers[:, self.parameters["level_columns"]] == self.parameters["levels"]
        values, components = [numbers, is_level], []
        for index in range(len(wide_attributes)):
            reduction = {
                name.partition("/")[0]: array
                for name, array in self.parameters.items()
                if name.endswith(f"/{index}")
            }
            selected = rows[:, reduction["columns"]]
            projected = _weight_columns(selected, reduction) @ reduction["components"]
            if "idf" in reduction:
                values.append(np.log1p(abs(selected).sum(axis=1))[:, None])
            components.append(normalize_rows(projected) if "idf" in reduction else projected)
        return np.hstack(values, dtype=np.float32), components

    def _compute_segments(self, values: np.ndarray) -> np.ndarray:
        columns, bounds = self.parameters["segment_columns"], self.parameters["segment_bounds"]
        return np.clip(values[:, columns], *bounds.reshape(2, -1))


def _fit_reduction(
    sample: Block, columns: np.ndarray, dim: int, seed: int
) -> dict[str, np.ndarray]:
    """Return the column weights and the right singular vectors of one wide attribute.

    Sparse non-negative columns are counts, and get tf-idf weights. Others are standardized.
    """
    frequencies = np.asarray((sample[:, columns] != 0).sum(axis=0))
    kept = np.sort(np.argsort(-frequencies, kind="stable")[:MAX_VOCABULARY])
    rows, reduction = sample[:, columns[kept]], {"columns": columns[kept]}
    if rows.min() >= 0 and frequencies.mean() < rows.shape[0] / 2:
        reduction["idf"] = np.log((1 + rows.shape[0]) / (1 + frequencies[kept])) + 1
    else:
        standardizer = Standardizer.from_array(to_dense(rows))
        reduction |= {"column_mean": standardizer.mean, "column_scale": standardizer.scale}
    if not abs(rows := _weight_columns(rows, reduction)).sum():
        return reduction | {"components": np.zeros((len(kept), 1))}
    weighted = BlockMatrix.from_array(rows, MemoryStore())
    svd = truncated_svd(weighted, min(dim, *rows.shape), Workers(), seed, SVD_ITERATIONS)
    return reduction | {"components": svd.right}


def _weight_columns(rows: Block, reduction: Mapping[str, np.ndarray]) -> Block:
    """Return float32 tf-idf rows of unit length, or standardized rows."""
    if "idf" not in reduction:
        standardizer = Standardizer(reduction["column_mean"], reduction["column_scale"])
        return standardizer.transform(to_dense(rows))
    weighted = sparse.csr_array(rows, dtype=np.float32, copy=True)
    weighted.data *= reduction["idf"][weighted.indices]
    inverse_norms = invert_positive(np.sqrt(weighted.power(2).sum(axis=1)))
    weighted.data *= np.repeat(inverse_norms, np.diff(weighted.indptr))
    return weighted


def _fit_levels(numbers: np.ndarray) -> dict[str, np.ndarray]:
    """Return the column and the value of each indicator of a number with few distinct values."""
    distinct = dict(enumerate(map(np.unique, numbers.T))) if numbers.shape[1] <= MAX_LEVELS else {}
    levels = {k: values for k, values in distinct.items() if 2 < len(values) <= MAX_LEVELS}
    columns = np.repeat(np.array([*levels], int), np.array([*map(len, levels.values())], int))
    return {"level_columns": columns, "levels": np.concatenate([np.empty(0), *levels.values()])}


def _fit_segments(values: np.ndarray) -> dict[str, np.ndarray]:
    """Return the column and the bounds of each quantile range on which a slope may differ."""
    knots = np.quantile(values, SEGMENT_QUANTILES, axis=0, method="lower")
    is_used = (knots[:-1] < knots[1:]) & ((knots[:-1] > knots[0]) | (knots[1:] < values.max(0)))
    is_used[:, np.flatnonzero(is_used.any(axis=0))[MAX_SEGMENTED_COLUMNS:]] = False
    ranges, columns = np.nonzero(is_used)
    bounds = np.stack([knots[ranges, columns], knots[ranges + 1, columns]])
    return {"segment_columns": columns, "segment_bounds": bounds}


def _to_stored_type(array: np.ndarray) -> np.ndarray:
    return array.astype(np.int64 if array.dtype.kind in "iu" else np.float32)
