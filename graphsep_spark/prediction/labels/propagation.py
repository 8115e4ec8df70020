"""Base models that multiply by the whole graph, solved for many queries' labels side by side."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from typing import Any, Protocol

import numpy as np
from scipy import sparse

from graphsep_spark.linalg.blocks import to_spans
from graphsep_spark.linalg.row_blocks import RowBlocks, compute_block_boundaries
from graphsep_spark.prediction.labels.queries import Query, QuerySet, select_in_span
from graphsep_spark.runtime.workers import Handle, Workers
from graphsep_spark.storage.store import Store

SOLVER_ARRAY_COUNT = 12  # arrays of a batch's shape that a solver holds at once
MIN_BATCH_COLUMNS, MAX_BATCH_COLUMNS = 8, 128


@dataclass(frozen=True)
class BatchSegment:
    """A range of one query's classes, and the columns that they occupy in a batch."""

    query_index: int
    classes: slice
    columns: slice


@dataclass(frozen=True)
class LabelBatch:
    """The label columns that a solver processes together."""

    workers: Workers
    node_count: int
    query_set: Handle
    query_targets: Handle  # a matrix for each query, or None for `QuerySet.targets`
    segments: list[BatchSegment]

    def build_columns(self, encode: Callable[..., np.ndarray]) -> RowBlocks:
        """Return `encode(targets, is_visible, prior)` of each segment, side by side.

        `targets` are a block's dense label columns, and zero for nodes that are not visible.
        """
        boundaries = compute_block_boundaries(self.node_count)
        task_args = [
            [self.query_set, self.query_targets, self.segments, span, encode]
            for span in to_spans(boundaries)
        ]
        column_count = self.segments[-1].columns.stop
        return RowBlocks.from_tasks(self.workers, boundaries, column_count, _fill_block, task_args)


class Solver(Protocol):
    """A base model that computes several scores for each label column."""

    @property
    def variants(self) -> Sequence[float]:
        """The parameter value behind each score."""

    def count_columns(self, class_count: int) -> int: ...

    def solve_batch(self, batch: LabelBatch) -> list[RowBlocks]: ...

    @staticmethod
    def compute_scores(results: list[np.ndarray], prior: np.ndarray) -> np.ndarray:
        """Return (variants, nodes, classes) scores from rows of one segment's columns."""


@dataclass(frozen=True)
class PropagatedScores:
    """A solver's scores, stored by block, query and range of classes."""

    variants: Sequence[float]
    store: Store
    classes_per_segment: int

    def read_scores(
        self, span: slice, query_index: int, query: Query, nodes: np.ndarray
    ) -> np.ndarray:
        """Return the (variants, nodes, classes) scores of the sorted `nodes` in `span`."""
        rows = np.searchsorted(select_in_span(query.nodes, span), nodes)
        starts = range(0, len(query.classes), self.classes_per_segment)
        names = (f"{span.start}-{query_index}-{start}" for start in starts)
        return np.concatenate([self.store.get(name)[:, rows] for name in names], axis=2)


@dataclass(frozen=True)
class Propagator:
    """Runs solvers on all queries, `concurrency` batches at a time, within `max_bytes`."""

    workers: Workers
    query_set: QuerySet
    max_bytes: int
    concurrency: int

    def propagate_labels(
        self, solver: Solver, store: Store, query_targets: Sequence[sparse.csr_array] | None = None
    ) -> PropagatedScores:
        """Store the scores of each query's nodes. `query_targets` replace the labels."""
        workers, node_count = self.workers, len(self.query_set.groups)
        query_set = workers.broadcast_value(self.query_set)
        targets = query_targets and workers.broadcast_value(query_targets)
        max_columns = choose_batch_columns(node_count, self.max_bytes // self.concurrency)
        classes_per_segment = max_columns - solver.count_columns(0)

        def solve_segments(segments: list[BatchSegment]) -> None:
            batch = LabelBatch(workers, node_count, query_set, targets, segments)
            results = solver.solve_batch(batch)
            task_args = [
                [solver.compute_scores, query_set, segments, span, store]
                + [result.blocks[index] for result in results]
                for index, span in enumerate(to_spans(results[0].boundaries))
            ]
            workers.gather_values(workers.submit_tasks(_store_scores, task_args))

        batches = _pack_segments(self.query_set.queries, solver, classes_per_segment, max_columns)
        Workers(self.concurrency).map(solve_segments, batches, label=type(solver).__name__)
        return PropagatedScores(solver.variants, store, classes_per_segment)


def choose_batch_columns(node_count: int, max_bytes: int) -> int:
    columns = max_bytes // (SOLVER_ARRAY_COUNT * 4 * node_count)
    return int(np.clip(columns, MIN_BATCH_COLUMNS, MAX_BATCH_COLUMNS))


def _pack_segments(
    queries: Sequence[Query], solver: Solver, classes_per_segment: int, max_columns: int
) -> Iterator[list[BatchSegment]]:
    """Yield batches of at most `max_columns` columns that cover every query's classes."""
    segments: list[BatchSegment] = []
    offset = 0
    for query_index, query in enumerate(queries):
        for start in range(0, len(query.classes), classes_per_segment):
            width = solver.count_columns(min(classes_per_segment, len(query.classes) - start))
            if offset + width > max_columns:
                yield segments
                segments, offset = [], 0
            classes = slice(start, start + classes_per_segment)
            segments.append(BatchSegment(query_index, classes, slice(offset, offset + width)))
            offset += width
    yield segments


def _fill_block(
    query_set: QuerySet,
    query_targets: Sequence[sparse.csr_array] | None,
    segments: list[BatchSegment],
    span: slice,
    encode: Any,
    out: np.ndarray,
) -> None:
    targets, groups = query_set.targets[span].tocsc(), query_set.groups[span]
    for segment in segments:
        query = query_set.queries[segment.query_index]
        targets = query_targets[segment.query_index][span] if query_targets else targets
        is_visible = query.is_visible[groups][:, None]
        columns = targets[:, query.classes[segment.classes]].toarray() * is_visible
        out[:, segment.columns] = encode(columns, is_visible, query.prior[segment.classes])


def _store_scores(
    compute_scores: Any,
    query_set: QuerySet,
    segments: list[BatchSegment],
    span: slice,
    store: Store,
    *blocks: np.ndarray,
) -> None:
    for segment in segments:
        query = query_set.queries[segment.query_index]
        if len(rows := select_in_span(query.nodes, span) - span.start):
            results = [block[rows, segment.columns] for block in blocks]
            scores = compute_scores(results, query.prior[segment.classes])
            store.put(f"{span.start}-{segment.query_index}-{segment.classes.start}", scores)
