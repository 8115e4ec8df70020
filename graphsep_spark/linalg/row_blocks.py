"""A tall, thin float32 matrix whose row blocks reside on the workers."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import partial
from typing import Any

import numpy as np

from graphsep_spark.linalg.blocks import BlockMatrix, to_spans
from graphsep_spark.linalg.products import allocate_aligned
from graphsep_spark.runtime.workers import Handle, Workers
from graphsep_spark.storage.store import Store

MIN_BLOCK_ROWS, TARGET_BLOCK_ROWS = 1024, 32_768
MIN_BLOCK_COUNT, MAX_BLOCK_COUNT = 8, 1024


def compute_block_boundaries(row_count: int) -> tuple[int, ...]:
    """Return the boundaries of equal-height blocks for `row_count` rows.

    They do not depend on the worker count, so sums round identically on any cluster.
    """
    block_rows = max(
        min(row_count / MIN_BLOCK_COUNT, TARGET_BLOCK_ROWS),
        MIN_BLOCK_ROWS,
        row_count / MAX_BLOCK_COUNT,
    )
    block_count = int(np.ceil(row_count / block_rows))
    block_count += block_count % 2 if block_count > 1 else 0
    return tuple(row_count * i // block_count for i in range(block_count + 1))


@dataclass(frozen=True)
class RowBlocks:
    """A float32 matrix whose block i holds rows `boundaries[i]` to `boundaries[i + 1]`.

    In a single process the blocks are views of `local_array`. Gathering is then free, and one
    large allocation returns to the operating system when freed, unlike per-thread heap blocks.
    """

    workers: Workers
    boundaries: tuple[int, ...]
    column_count: int
    blocks: list[Handle]
    local_array: np.ndarray | None = None

    def transform_blocks(
        self,
        task: Callable[..., Any],
        *arguments: Any,
        column_count: int = 0,
        buffer: "RowBlocks | None" = None,
    ) -> "RowBlocks":
        """Return the matrix that `task(block, *arguments, out=...)` writes, block by block.

        A `RowBlocks` argument is replaced by its matching block. `column_count` is that of the
        result, if it differs. `buffer` has the result's shape and is overwritten in a single
        process, so `out` may alias one of the task's arguments.
        """
        task_args = self._build_task_args(arguments)
        return RowBlocks.from_tasks(
            self.workers,
            self.boundaries,
            column_count or self.column_count,
            task,
            task_args,
            buffer,
        )

    def sum_blocks(self, task: Callable[..., Any], *arguments: Any) -> np.ndarray:
        """Return the float64 sum of `task(block, *arguments)` over the blocks, in order."""
        return np.asarray(np.sum(self.map_blocks(task, *arguments), axis=0, dtype=np.float64))

    def map_blocks(self, task: Callable[..., Any], *arguments: Any) -> list[Any]:
        """Return `task(block, *arguments)` for every block. Results must be small."""
        return self.workers.gather_values(
            self.workers.submit_tasks(task, self._build_task_args(arguments))
        )

    def multiply(self, matrix: np.ndarray, buffer: "RowBlocks | None" = None) -> "RowBlocks":
        """Return `self @ matrix` for an in-memory `matrix`."""
        factor = matrix.astype(np.float32)
        return self.transform_blocks(np.matmul, factor, column_count=matrix.shape[1], buffer=buffer)

    def compute_cross_product(self, other: "RowBlocks") -> np.ndarray:
        """Return `self.T @ other`."""
        return self.sum_blocks(_compute_cross_product, other)

    def compute_gram(self) -> np.ndarray:
        return self.compute_cross_product(self)

    def compute_inner_product(self, other: "RowBlocks") -> float:
        """Return the Frobenius inner product with `other`."""
        return float(self.sum_blocks(_compute_inner_product, other))

    def to_numpy(self) -> np.ndarray:
        """Return all rows as one array in this process."""
        return (
            np.concatenate(self.workers.gather_values(self.blocks))
            if self.local_array is None
            else self.local_array
        )

    def write_blocks(self, store: Store) -> BlockMatrix:
        """Write the blocks to `store` and return a handle to them."""
        stored, workers = BlockMatrix(store, self.boundaries, self.column_count), self.workers
        if workers.can_access(store):
            workers.gather_values(
                workers.submit_tasks(stored.write_block, list(enumerate(self.blocks)))
            )
        else:
            for index, block in enumerate(self.blocks):
                stored.write_block(index, workers.gather_values([block])[0])
        return stored

    def _build_task_args(self, arguments: tuple[Any, ...]) -> list[list[Any]]:
        return [
            [
                argument.blocks[i] if isinstance(argument, RowBlocks) else argument
                for argument in (self, *arguments)
            ]
            for i in range(len(self.blocks))
        ]

    @staticmethod
    def from_stored(workers: Workers, stored: BlockMatrix) -> "RowBlocks":
        if workers.can_access(stored.store):
            return RowBlocks.from_function(workers, stored.shape, stored.read_rows)
        blocks = [
            workers.broadcast_value(stored.read_block(index)) for index in stored.block_indices
        ]
        return RowBlocks(workers, stored.boundaries, stored.column_count, blocks)

    @staticmethod
    def from_function(
        workers: Workers, shape: tuple[int, int], read_rows: Callable[[slice], Any]
    ) -> "RowBlocks":
        """Build the matrix whose rows in each span are `read_rows(span)`."""
        boundaries = compute_block_boundaries(shape[0])
        task_args = [[span] for span in to_spans(boundaries)]
        return RowBlocks.from_tasks(
            workers, boundaries, shape[1], partial(_fill_block, read_rows), task_args
        )

    @staticmethod
    def generate_random(workers: Workers, shape: tuple[int, int], *seed: int) -> "RowBlocks":
        """Return a matrix of seeded uniform values in [-0.5, 0.5)."""
        return RowBlocks.from_function(workers, shape, partial(_generate_noise, seed, shape[1]))

    @staticmethod
    def from_tasks(
        workers: Workers,
        boundaries: tuple[int, ...],
        column_count: int,
        task: Callable[..., Any],
        task_args: list[list[Any]],
        buffer: "RowBlocks | None" = None,
    ) -> "RowBlocks":
        """Build the matrix whose block i is written by `task(*task_args[i], out=...)`."""
        if workers.is_remote:
            shapes = [(row_count, column_count) for row_count in np.diff(boundaries).tolist()]
            remote_args = [
                [task, shape, *args] for shape, args in zip(shapes, task_args, strict=True)
            ]
            return RowBlocks(
                workers, boundaries, column_count, workers.submit_tasks(_compute_block, remote_args)
            )
        local_array = (
            allocate_aligned(boundaries[-1], column_count) if buffer is None else buffer.to_numpy()
        )
        blocks = np.split(local_array, boundaries[1:-1])
        workers.map(lambda i: task(*task_args[i], out=blocks[i]), range(len(task_args)))
        return RowBlocks(workers, boundaries, column_count, blocks, local_array)


def _compute_block(task: Callable[..., Any], shape: tuple[int, int], *arguments: Any) -> np.ndarray:
    block = np.empty(shape, np.float32)
    task(*arguments, out=block)
    return block


def _fill_block(read_rows: Callable[[slice], np.ndarray], span: slice, out: np.ndarray) -> None:
    out[:] = read_rows(span)


def _compute_cross_product(left: np.ndarray, right: np.ndarray) -> np.ndarray:
    return left.T @ right


def _compute_inner_product(left: np.ndarray, right: np.ndarray) -> float:
    return np.einsum("ij,ij->i", left, right).sum(dtype=np.float64)


def _generate_noise(seed: tuple[int, ...], column_count: int, span: slice) -> np.ndarray:
    rng = np.random.default_rng([*seed, span.start])
    return rng.random((span.stop - span.start, column_count), np.float32) - np.float32(0.5)
