"""Column standardization and row normalization, of arrays and of row blocks."""

from dataclasses import dataclass
from typing import Self

import numpy as np

from graphsep_spark.linalg.row_blocks import RowBlocks

MIN_RELATIVE_STD = 1e-6  # a smaller standard deviation, relative to the mean, is float32 rounding


@dataclass(frozen=True)
class Standardizer:
    """The column-wise map `(x - mean) * scale`. A constant column has scale 0."""

    mean: np.ndarray
    scale: np.ndarray

    @classmethod
    def from_moments(cls, mean: np.ndarray, std: np.ndarray) -> Self:
        """Scale each non-constant column to unit variance."""
        return cls(mean, invert_positive(std * (std > MIN_RELATIVE_STD * np.abs(mean))))

    @classmethod
    def from_array(cls, values: np.ndarray, sample_weight: np.ndarray | None = None) -> Self:
        """Fit the columns of `values`, with optional row weights."""
        values = values.astype(np.float64, copy=False)
        mean = np.average(values, axis=0, weights=sample_weight)
        variance = np.average((values - mean) ** 2, axis=0, weights=sample_weight)
        return cls.from_moments(mean, np.sqrt(variance))

    @classmethod
    def from_blocks(cls, values: RowBlocks) -> Self:
        """Fit the columns of `values` on the workers, in two passes."""
        mean = compute_column_means(values)
        squares = values.sum_blocks(_sum_squared_deviations, mean)
        return cls.from_moments(mean, np.sqrt(squares / values.boundaries[-1]))

    def with_total_variance(self, variance: float = 1.0) -> Self:
        """Return a standardizer whose non-constant columns share `variance` equally."""
        column_count = max(int(np.count_nonzero(self.scale)), 1)
        return type(self)(self.mean, self.scale * np.sqrt(variance / column_count))

    def transform(self, values: np.ndarray, out: np.ndarray | None = None) -> np.ndarray:
        """Return the standardized `values` in float32. Also a `transform_blocks` task."""
        mean, scale = self.mean.astype(np.float32), self.scale.astype(np.float32)
        centered = np.subtract(values, mean, out=out, dtype=np.float32)
        return np.multiply(centered, scale, out=centered)


def compute_column_means(values: RowBlocks) -> np.ndarray:
    """Return the float32 mean of each column, accumulated in float64."""
    return (values.sum_blocks(np.sum, 0, np.float64) / values.boundaries[-1]).astype(np.float32)


def normalize_rows(vectors: np.ndarray, out: np.ndarray | None = None) -> np.ndarray:
    """Scale each row to unit L2 norm, in float32. Zero rows stay zero."""
    norms = np.sqrt(np.einsum("ij,ij->i", vectors, vectors))[:, None]
    return np.divide(vectors, np.where(norms > 0, norms, 1), out=out, dtype=np.float32)


def invert_positive(values: np.ndarray) -> np.ndarray:
    """Return `1 / values` in float64 where `values` is positive, and 0 elsewhere."""
    return np.divide(1, values, out=np.zeros(np.shape(values)), where=values > 0)


def _sum_squared_deviations(block: np.ndarray, mean: np.ndarray) -> np.ndarray:
    deviations = block - mean
    return np.einsum("ij,ij->j", deviations, deviations, dtype=np.float64)
