"""A matrix partitioned into a 2-D grid of tiles, and its product with a thin factor.

Workers are grouped into grid columns. Each column holds a contiguous range of the factor's rows
and the tiles that multiply them. A product block is accumulated column by column and then sent
to the worker that owns it, so the factor memory per worker decreases with the worker count.
Sums always follow the matrix's column order, so results are bitwise equal for any grid shape.
"""

import math
from collections.abc import Callable
from dataclasses import dataclass
from functools import partial
from typing import Any, Protocol

import numpy as np

from graphsep_spark.linalg.blocks import Block, slice_rows, to_spans
from graphsep_spark.linalg.products import multiply_block
from graphsep_spark.linalg.row_blocks import RowBlocks, compute_block_boundaries
from graphsep_spark.linalg.tiles import build_tile, transpose_blocks
from graphsep_spark.runtime.workers import Handle, Workers
from graphsep_spark.storage.store import DirectoryStore, Store
from graphsep_spark.storage.urls import is_local

MAX_BROADCAST_ROWS = 32_768  # a factor with at most this many rows is copied to every worker
Tile = Block | Callable[[], list[Block]]  # in memory, or a function that reads it from the store


class RowChunkReader(Protocol):
    """A matrix whose rows can be read by span, as `Grid.from_matrix` requires."""

    @property
    def store(self) -> Store: ...
    @property
    def shape(self) -> tuple[int, int]: ...
    def read_chunks(self, span: slice) -> list[Block]:
        """Return the rows in `span` as consecutive chunks."""


@dataclass(frozen=True)
class WorkerColumn:
    """One column of the grid: its workers, and the factor blocks and rows that they own."""

    worker_indices: list[int]
    block_indices: range
    row_span: slice

    def get_owner(self, block_index: int) -> int:
        """Return the worker that holds this column's tile of row block `block_index`."""
        return self.worker_indices[block_index % len(self.worker_indices)]


def assign_worker_columns(workers: Workers, row_count: int) -> list[WorkerColumn]:
    """Group w workers into about `2 sqrt(w)` columns for a factor of `row_count` rows.

    More columns use less memory per worker; fewer columns cause less network traffic.
    """
    boundaries = compute_block_boundaries(row_count)
    owners = workers.assign_workers(len(boundaries) - 1)
    active_workers = sorted(set(owners))
    if row_count <= MAX_BROADCAST_ROWS:
        return [
            WorkerColumn(list(range(workers.worker_count)), range(len(owners)), slice(0, row_count))
        ]
    columns = []
    for worker_indices in np.array_split(
        active_workers, min(len(active_workers), math.ceil(2 * math.sqrt(len(active_workers))))
    ):
        start, stop = np.searchsorted(owners, [worker_indices[0], worker_indices[-1] + 1]).tolist()
        columns.append(
            WorkerColumn(
                worker_indices.tolist(),
                range(start, stop),
                slice(boundaries[start], boundaries[stop]),
            )
        )
    return columns


@dataclass(frozen=True)
class Grid:
    """A matrix distributed over the workers as tiles."""

    workers: Workers
    shape: tuple[int, int]
    columns: list[WorkerColumn]
    tiles: list[list[Handle]]  # indexed by row block, then by worker column

    @classmethod
    def from_matrix(cls, workers: Workers, matrix: RowChunkReader) -> "Grid":
        """Partition `matrix` into tiles and distribute them over `workers`."""
        columns = assign_worker_columns(workers, matrix.shape[1])
        row_spans = to_spans(compute_block_boundaries(matrix.shape[0]))
        if not workers.is_remote:
            local_tiles = workers.map(partial(_load_local_tile, matrix), row_spans)
            return cls(workers, matrix.shape, columns, [[tile] for tile in local_tiles])

        def submit_tiles(block_index: int, owners: list[int]) -> list[Handle]:
            if workers.can_access(matrix.store):
                (chunks,) = workers.submit_tasks(
                    matrix.read_chunks, [[row_spans[block_index]]], owners[:1]
                )
            else:
                chunks = workers.broadcast_value(matrix.read_chunks(row_spans[block_index]))
            return workers.submit_tasks(
                build_tile, [[chunks, column.row_span] for column in columns], owners
            )

        tiles = _submit_with_backpressure(workers, columns, len(row_spans), submit_tiles)
        return cls(workers, matrix.shape, columns, tiles)

    def multiply(
        self,
        factor: RowBlocks,
        scale: float = 1,
        addend: RowBlocks | None = None,
        buffer: RowBlocks | None = None,
    ) -> RowBlocks:
        """Return `scale * (addend + matrix @ factor)`.

        `buffer` may be overwritten with the result, and must not be `factor` or `addend`.
        """
        workers = self.workers
        boundaries = compute_block_boundaries(self.shape[0])
        scale32 = np.float32(scale)
        addend_blocks = addend.blocks if addend else [None] * len(self.tiles)
        if not workers.is_remote:
            pairs = zip(self.tiles, addend_blocks, strict=True)
            task_args = [
                [tile, factor.to_numpy(), addend_block, scale32] for (tile,), addend_block in pairs
            ]
            return RowBlocks.from_tasks(
                workers, boundaries, factor.column_count, _multiply_tile, task_args, buffer
            )
        factor_slices = workers.submit_tasks(
            _concatenate_blocks,
            [[factor.blocks[i] for i in column.block_indices] for column in self.columns],
            [column.worker_indices[0] for column in self.columns],
        )
        result_owners = workers.assign_workers(len(self.tiles))

        def submit_block(block_index: int, owners: list[int]) -> list[Handle]:
            total = addend_blocks[block_index]
            for tile, factor_slice, owner in zip(
                self.tiles[block_index], factor_slices, owners, strict=True
            ):
                (total,) = workers.submit_tasks(
                    _add_product, [[tile, factor_slice, total]], [owner]
                )
            return workers.submit_tasks(
                np.multiply, [[total, scale32]], [result_owners[block_index]]
            )

        results = _submit_with_backpressure(workers, self.columns, len(self.tiles), submit_block)
        return RowBlocks(workers, boundaries, factor.column_count, [block for (block,) in results])

    def transpose(self) -> "Grid":
        """Return the transposed grid.

        The tiles shared by each pair of worker columns are transposed together and split again.
        """
        workers, shape = self.workers, self.shape[::-1]
        columns = assign_worker_columns(workers, shape[1])
        row_spans = to_spans(compute_block_boundaries(shape[0]))
        tiles: list[list[Handle]] = [[] for _ in row_spans]
        for column in columns:
            for source_index, source in enumerate(self.columns):
                source_tiles = [self.tiles[block][source_index] for block in column.block_indices]
                (merged_tile,) = workers.submit_tasks(
                    _transpose_tiles, [source_tiles], [column.worker_indices[0]]
                )
                task_args = [
                    [merged_tile, row_spans[i], source.row_span.start, workers.is_remote]
                    for i in source.block_indices
                ]
                owners = [column.get_owner(block) for block in source.block_indices]
                for block, tile in zip(
                    source.block_indices,
                    workers.submit_tasks(_slice_tile, task_args, owners),
                    strict=True,
                ):
                    tiles[block].append(tile)
            workers.wait_for_handle(tiles[-1][-1])
        return Grid(workers, shape, columns, tiles)

    def map_tiles(self, task: Callable[[Block], Any]) -> list[Any]:
        """Return `task(tile)` for every tile in row-major order. Results must be small."""
        task_args = [[task, tile] for tiles in self.tiles for tile in tiles]
        owners = [column.get_owner(i) for i in range(len(self.tiles)) for column in self.columns]
        return self.workers.gather_values(
            self.workers.submit_tasks(_apply_to_tile, task_args, owners)
        )


def _submit_with_backpressure(
    workers: Workers,
    columns: list[WorkerColumn],
    block_count: int,
    submit: Callable[[int, list[int]], list[Handle]],
) -> list[list[Handle]]:
    """Call `submit` for each block, with at most one more in flight than there are slots.

    Without this limit, blocks from a fast worker would accumulate on a slow one.
    """
    submitted: list[list[Handle]] = []
    for block_index in range(block_count):
        if block_index >= (max_in_flight := workers.slot_count + 1):
            workers.wait_for_handle(submitted[block_index - max_in_flight][-1])
        submitted.append(submit(block_index, [column.get_owner(block_index) for column in columns]))
    return submitted


def _load_local_tile(matrix: RowChunkReader, span: slice) -> Tile:
    """Read a tile, or return its reader: a large local matrix stays in the page cache."""
    read_tile, store = partial(matrix.read_chunks, span), matrix.store
    is_remote_store = isinstance(store, DirectoryStore) and not is_local(store.url)
    is_small = matrix.shape[0] <= MAX_BROADCAST_ROWS
    return _materialize_tile(read_tile) if is_remote_store or is_small else read_tile


def _materialize_tile(tile: Tile) -> Block:
    return build_tile(tile()) if callable(tile) else tile


def _apply_to_tile(task: Callable[[Block], Any], tile: Tile) -> Any:
    return task(_materialize_tile(tile))


def _multiply_tile(
    tile: Tile, factor: np.ndarray, addend: np.ndarray | None, scale: np.float32, out: np.ndarray
) -> None:
    offset = 0
    for chunk in tile() if callable(tile) else [tile]:
        span = slice(offset, offset := offset + chunk.shape[0])
        multiply_block(
            chunk, factor, out[span], addend=None if addend is None else addend[span], scale=scale
        )


def _add_product(tile: Block, factor: np.ndarray, partial_sum: np.ndarray | None) -> np.ndarray:
    return multiply_block(tile, factor, addend=partial_sum)


def _concatenate_blocks(*blocks: np.ndarray) -> np.ndarray:
    return np.concatenate(blocks)


def _transpose_tiles(*tiles: Tile) -> Block:
    return transpose_blocks(lambda index: _materialize_tile(tiles[index]), len(tiles))


def _slice_tile(merged_tile: Block, span: slice, row_offset: int, copy: bool) -> Block:
    """Return rows `span` of `merged_tile`, whose first row has index `row_offset`.

    With `copy`, the tile owns its memory, so Dask can spill it and free `merged_tile`.
    """
    tile = build_tile(
        [slice_rows(merged_tile, slice(span.start - row_offset, span.stop - row_offset))]
    )
    return tile.copy() if copy else tile
