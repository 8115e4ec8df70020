"""Random-walk PPMI ratios, computed exactly by dense products or approximately by forward push."""

from collections.abc import Iterator
from dataclasses import dataclass, replace
from functools import cache, partial

import numpy as np
from scipy import sparse

from graphsep_spark.embedding.matrices.rows import RowSource, to_sparse_rows, write_chunks
from graphsep_spark.graph.csr import get_row_range
from graphsep_spark.graph.node_sets import (
    NodeSet,
    add_nodes,
    create_node_set,
    drain_and_renumber,
    drain_nodes,
)
from graphsep_spark.graph.partitioning import TaskBudget, compute_task_spans
from graphsep_spark.kernel import kernel
from graphsep_spark.linalg.blocks import (
    Block,
    BlockMatrix,
    make_csr_view,
    split_by_block,
    stack_blocks,
    to_spans,
)
from graphsep_spark.linalg.products import allocate_aligned, multiply_block
from graphsep_spark.linalg.scaling import invert_positive
from graphsep_spark.linalg.top_k import keep_top_k
from graphsep_spark.runtime.engine import Engine
from graphsep_spark.storage.store import add_read_cache

WALK_BATCH_SIZE = 64  # rows that an exact walk computes at once
WORK_PER_MULTIPLY = 1 / 16  # a SIMD multiply-add, relative to scanning one entry
MAX_PUSHES = 2048  # entries that one step of a pruned walk may visit, per row
BYTES_PER_PUSH = 48  # one entry each in the step's distribution, the gathered rows and the sum
PUSHES_PER_BATCH = 4e6  # larger batches do not fit in the cache


@dataclass(frozen=True)
class RandomWalk:
    """Random walks of up to `window` steps on the matrix `transitions`, which is `D^-1 M`.

    The store of `transitions` also holds `sums`, the diagonal of D.
    """

    transitions: BlockMatrix
    entry_count: int
    window: int
    shift: float
    budget: TaskBudget

    @property
    def column_scales(self) -> np.ndarray:
        row_sums = self.transitions.store.get("sums")
        scale = row_sums.sum() / self.window / self.shift
        return (invert_positive(row_sums) * scale).astype(np.float32)

    @property
    def fits_in_memory(self) -> bool:
        """Whether one task can hold the whole transition matrix."""
        return 8 * self.entry_count <= self.budget.task_bytes // 3

    def iter_exact_ratios(self, nodes: np.ndarray) -> Iterator[tuple[np.ndarray, Block]]:
        """Yield (nodes, rows) of exact ratios, computed as columns by Horner's rule."""
        scales = self.column_scales
        active_nodes, in_memory = self._load_transitions(scales)
        transitions = self._cache_transitions()
        batch_size = 2 * WALK_BATCH_SIZE if isinstance(in_memory, np.ndarray) else WALK_BATCH_SIZE
        active_indices = np.flatnonzero(np.isin(active_nodes, nodes, assume_unique=True))
        for start in range(0, len(active_indices), batch_size):
            batch_indices = active_indices[start : start + batch_size]
            batch_scales = scales[active_nodes[batch_indices]]
            # Always use the full batch width: BLAS may round a narrower product differently.
            columns = allocate_aligned(len(active_nodes), batch_size)
            buffer = allocate_aligned(len(active_nodes), batch_size)
            columns[:] = 0
            for _ in range(self.window):
                columns[batch_indices, range(len(batch_indices))] += batch_scales
                if in_memory is None:
                    for index, span in enumerate(to_spans(transitions.boundaries)):
                        multiply_block(transitions.read_block(index), columns, buffer[span])
                else:
                    multiply_block(in_memory, columns, buffer)
                columns, buffer = buffer, columns
            rows = np.ascontiguousarray(columns.T[: len(batch_indices)])
            all_active = len(active_nodes) == len(scales)
            yield (
                active_nodes[batch_indices],
                rows if all_active else to_sparse_rows(rows, active_nodes, len(scales)),
            )

    def _load_transitions(self, scales: np.ndarray) -> tuple[np.ndarray, Block | None]:
        """Return the non-isolated nodes and their transitions, or (all nodes, None) if too big."""
        if not self.fits_in_memory:
            return np.arange(len(scales)), None
        active_nodes, transitions = np.flatnonzero(scales), self.transitions.read_all()
        if len(active_nodes) < len(scales):
            transitions = sparse.csr_array(transitions)[active_nodes][:, active_nodes]
        return active_nodes, transitions

    def _cache_transitions(self) -> BlockMatrix:
        return replace(self.transitions, store=add_read_cache(self.transitions.store))

    def iter_pruned_ratios(self, nodes: np.ndarray) -> Iterator[tuple[np.ndarray, Block]]:
        """Yield (nodes, rows) of ratios, pushing only masses of at least degree / MAX_PUSHES."""
        pusher = _ForwardPusher(self._cache_transitions(), self.fits_in_memory)
        scales = self.column_scales
        push_limit = min(self.budget.task_bytes / 2 / BYTES_PER_PUSH, PUSHES_PER_BATCH)
        # Most walks push far less than the bound, so the previous batch sets the batch size.
        batch_size = max(1, int(push_limit / MAX_PUSHES))
        while len(batch_nodes := nodes[:batch_size]):
            visit_sums, push_count = pusher.sum_walks(
                batch_nodes, self.window, push_limit if len(batch_nodes) > 1 else np.inf
            )
            batch_size = max(
                1, int(len(batch_nodes) * min(push_limit / 2 / (push_count + len(batch_nodes)), 4))
            )
            if visit_sums is not None:
                visit_sums.data *= scales[visit_sums.indices]
                nodes = nodes[len(batch_nodes) :]
                yield batch_nodes, visit_sums


class _ForwardPusher:
    """Forward push with reusable per-node buffers, so a batch costs only the entries it visits."""

    def __init__(self, transitions: BlockMatrix, cache_blocks: bool) -> None:
        self._read_block = cache(transitions.read_block) if cache_blocks else transitions.read_block
        self._boundaries = transitions.boundaries
        self._row_lengths = transitions.store.get("lengths")
        self._min_mass = np.divide(self._row_lengths, MAX_PUSHES, dtype=np.float32)
        self._accumulator = np.zeros(transitions.column_count, np.float32)
        self._visited = create_node_set(transitions.column_count)
        self._ranks = np.empty(len(self._visited[0]), np.uint32)

    def sum_walks(
        self, start_nodes: np.ndarray, window: int, push_limit: float
    ) -> tuple[sparse.csr_array | None, int]:
        """Return the sum of the step distributions (None above `push_limit`) and the push count."""
        push_count = int(self._row_lengths[start_nodes].sum())
        masses = [self._read_transition_rows(start_nodes)] if push_count <= push_limit else []
        while push_count <= push_limit and len(masses) < window:
            mass = masses[-1]
            active_entries = np.flatnonzero(mass.data >= self._min_mass[mass.indices])
            column_indices = mass.indices[active_entries].astype(np.uint32)
            push_count += int(self._row_lengths[column_indices].sum())
            if not len(active_entries) or push_count > push_limit:
                break
            add_nodes(self._visited, column_indices)
            nodes = drain_and_renumber(
                self._visited, column_indices, self._ranks, np.empty_like(column_indices)
            )
            left = (
                np.searchsorted(active_entries, mass.indptr),
                column_indices,
                mass.data[active_entries],
            )
            masses.append(
                self._multiply_rows(left, self._read_transition_rows(nodes), sort_indices=False)
            )
        if push_count > push_limit:
            return None, push_count
        # Row i of the result is the sum of row i of each step.
        stacked_masses, row_count = sparse.csr_array(stack_blocks(masses)), len(start_nodes)
        rows = np.arange(len(masses) * row_count, dtype=np.uint32).reshape(-1, row_count).T.ravel()
        left = np.arange(row_count + 1) * len(masses), rows, np.ones(len(rows), np.float32)
        return self._multiply_rows(left, stacked_masses, sort_indices=True), push_count

    def _read_transition_rows(self, nodes: np.ndarray) -> sparse.csr_array:
        groups = split_by_block(self._boundaries, nodes)
        return sparse.csr_array(stack_blocks([self._read_block(i)[rows] for i, rows in groups]))

    def _multiply_rows(
        self, left: tuple, right: sparse.csr_array, sort_indices: bool
    ) -> sparse.csr_array:
        csr_arrays = right.indptr.astype(np.int64), right.indices.astype(np.uint32), right.data
        data, indices, indptr = _multiply_csr(
            left, csr_arrays, self._accumulator, self._visited, sort_indices
        )
        return make_csr_view(data, indices, indptr, len(self._accumulator))


def estimate_exact_work(node_count: int, entry_count: float, window: int) -> float:
    """Estimate the work of an exact walk. BLAS is about four times cheaper per entry."""
    work_per_step = min(entry_count, node_count**2 / 4) + 4 * node_count
    return node_count * window * work_per_step * WORK_PER_MULTIPLY


def write_transitions(
    transitions: BlockMatrix, engine: Engine, source: RowSource, binary: bool, top_k: int | None
) -> tuple[int, int]:
    """Store `source`'s transition matrix; return its entry counts before and after top-k."""
    spans = compute_task_spans(transitions.boundaries, engine)
    candidate_counts = engine.map(
        partial(_write_transition_span, transitions, source, binary, top_k),
        spans,
        label="Walk steps",
    )
    for name in ("sums", "lengths"):
        arrays = [transitions.store.get(f"{name}-{span.start}") for span in spans[::-1]]
        transitions.store.put(name, np.concatenate(arrays))
    return sum(candidate_counts), int(transitions.store.get("lengths").sum(dtype=np.int64))


def _write_transition_span(
    transitions: BlockMatrix, source: RowSource, binary: bool, top_k: int | None, span: slice
) -> int:
    sums, row_lengths, candidate_counts = [], [], []

    def iter_chunks() -> Iterator[sparse.csr_array]:
        for rows in source(span):
            chunk, candidate_count = keep_top_k(rows, top_k)
            chunk.data = np.ones(chunk.nnz, np.float32) if binary else chunk.data.astype(np.float32)
            row_sums = chunk.sum(axis=1, dtype=np.float64)
            row_lengths.append(np.diff(chunk.indptr))
            chunk.data *= np.repeat(invert_positive(row_sums).astype(np.float32), row_lengths[-1])
            # The stationary distribution of a binary matrix follows its degrees before top-k.
            sums.append(
                np.diff(sparse.csr_array(rows).indptr).astype(float) if binary else row_sums
            )
            candidate_counts.append(candidate_count)
            yield chunk

    write_chunks(transitions, span.start, iter_chunks())
    transitions.store.put(f"sums-{span.start}", np.concatenate(sums))
    transitions.store.put(f"lengths-{span.start}", np.concatenate(row_lengths))
    return sum(candidate_counts)


@kernel
def _multiply_csr(
    left: tuple, right: tuple, accumulator: np.ndarray, visited: NodeSet, sort_indices: bool
) -> tuple:
    """Multiply two positive CSR matrices and return (data, indices, indptr).

    `accumulator` holds one zero per column. SciPy would allocate such an array on every call.
    """
    (indptr, left_indices, weights), (right_indptr, right_indices, right_data) = left, right
    max_entries = 1
    for right_row in left_indices:
        max_entries += len(get_row_range(right_indptr, right_row))
    data, indices = np.empty(max_entries, np.float32), np.empty(max_entries, np.uint32)
    out_indptr, size = np.zeros(len(indptr), np.int32), np.uint64(0)
    for i in range(len(indptr) - 1):
        for k in get_row_range(indptr, i):
            for j in get_row_range(right_indptr, left_indices[k]):
                column = indices[size] = right_indices[j]
                size += np.uint64(accumulator[column] == 0)
                accumulator[column] += weights[k] * right_data[j]
        out_indptr[i + 1] = size
        columns = indices[out_indptr[i] : out_indptr[i + 1]]
        if sort_indices:
            add_nodes(visited, columns)
            drain_nodes(visited, columns)
        for j in get_row_range(out_indptr, i):
            data[j], accumulator[indices[j]] = accumulator[indices[j]], 0
    return data, indices.view(np.int32), out_indptr
