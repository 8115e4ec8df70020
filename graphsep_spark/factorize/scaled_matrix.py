"""A distributed matrix rescaled for float32 arithmetic, with left and right products."""

from functools import cached_property

import numpy as np

from graphsep_spark.errors import InputError
from graphsep_spark.linalg.blocks import Block, BlockMatrix
from graphsep_spark.linalg.grid import Grid
from graphsep_spark.linalg.row_blocks import RowBlocks
from graphsep_spark.runtime.workers import Workers

NORM_RANGE = (1e-20, 1e30)  # outside this range, products overflow or underflow float32


class ScaledMatrix:
    """X divided by `scale`, a power of two that brings the RMS row norm near 1.

    Unless X is symmetric, its transpose is also kept, so that both products are row-wise.
    """

    def __init__(self, matrix: BlockMatrix, workers: Workers) -> None:
        self.workers, self.shape, self._symmetric = workers, matrix.shape, matrix.symmetric
        self._grid = Grid.from_matrix(workers, matrix)
        squared_norms, minima = np.transpose(self._grid.map_tiles(_compute_tile_statistics))
        # Round to float32, because the order of this sum depends on the grid shape.
        norm = float(np.float32(np.sqrt(squared_norms.sum())))
        _check_norm(norm)
        self.scale = float(2 ** np.round(np.log2(norm / np.sqrt(self.shape[0]))))
        self.squared_norm = (norm / self.scale) ** 2
        self.min_value = float(minima.min())

    def multiply(self, factor: RowBlocks) -> RowBlocks:
        return self._grid.multiply(factor, 1 / self.scale)

    def multiply_transposed(self, factor: RowBlocks) -> RowBlocks:
        return self._transposed_grid.multiply(factor, 1 / self.scale)

    def compute_row_sums(self) -> RowBlocks:
        return self.multiply(RowBlocks.from_function(self.workers, (self.shape[1], 1), lambda _: 1))

    @cached_property
    def _transposed_grid(self) -> Grid:
        return self._grid if self._symmetric else self._grid.transpose()


def _compute_tile_statistics(tile: Block) -> tuple[float, float]:
    """Return the squared Frobenius norm of `tile`, and the minimum of 0 and its entries."""
    values = tile.ravel() if isinstance(tile, np.ndarray) else tile.data
    return float(np.einsum("i,i", values, values, dtype=np.float64)), float(values.min(initial=0))


def _check_norm(norm: float) -> None:
    if not np.isfinite(norm):
        raise InputError("The matrix has NaN or infinite entries. Remove or replace them.")
    if norm == 0:
        raise InputError(
            "The matrix is all zeros and cannot be factorized. "
            "Choose a representation whose graphlet occurs in the graph."
        )
    if not NORM_RANGE[0] < norm < NORM_RANGE[1]:
        raise InputError(
            f"The matrix norm {norm:.3g} is outside the range {NORM_RANGE}; rescale it."
        )
