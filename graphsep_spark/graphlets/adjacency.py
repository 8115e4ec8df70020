"""Graphlet adjacency matrices, computed in row batches that fit a task's memory budget."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from functools import partial
from itertools import pairwise

import numpy as np
from scipy import sparse

from graphsep_spark.graph.graph import Graph
from graphsep_spark.graph.halo import NO_BOUND, Halo
from graphsep_spark.graph.neighbor_sums import count_walks
from graphsep_spark.graph.node_sets import create_node_set
from graphsep_spark.graph.partitioning import TaskBudget, partition_by_cost_limit
from graphsep_spark.graphlets.adjacency_kernels import compute_adjacency_rows
from graphsep_spark.graphlets.catalog import GRAPHLET_SIZES
from graphsep_spark.graphlets.costs import RowCosts, get_hop_count
from graphsep_spark.graphlets.sampling import SAMPLE_COUNT, Sampling
from graphsep_spark.graphlets.triangles import store_triangles
from graphsep_spark.linalg.blocks import make_csr_view
from graphsep_spark.runtime.engine import Engine
from graphsep_spark.runtime.workers import Workers
from graphsep_spark.storage.store import Store

BYTES_PER_OUTPUT_ENTRY = 48  # column and count, plus the copies that later steps make
MAX_STEPS_PER_BATCH = 2e8  # bounds a kernel call, so that Python can handle signals
_EMPTY = np.empty(0, np.int64)
GraphletRows = dict[int, sparse.csr_array]  # the same rows of each graphlet's matrix


@dataclass(frozen=True)
class AdjacencyCounter:
    """Computes adjacency rows of a graph, or estimates from its samples. See `prepare_counter`."""

    graphs: tuple[Graph, ...]
    graphlets: tuple[int, ...]
    budget: TaskBudget
    sampling: Sampling | None = None
    fan_out: int | None = None  # 3-paths only: maximum neighbors of a hub in which a path may end

    def iter_row_batches(
        self, span: slice, upper_triangle: bool = False, max_entries: float = np.inf
    ) -> Iterator[tuple[slice, GraphletRows]]:
        """Yield (row span, rows by graphlet) for consecutive batches of `span`.

        With `upper_triangle`, only entries right of the diagonal are computed. A batch of several
        rows fits the budget, and has at most `max_entries` entries if batches share a halo.
        """
        graphs = [graph.cache_locally() for graph in self.graphs]
        hop_count = get_hop_count(self.graphlets)
        counter = _BatchCounter(
            graphs[0].node_count, self.graphlets, self.budget, upper_triangle, self.fan_out
        )
        row_entries = row_work = row_halo_entries = np.zeros(span.stop - span.start)
        for graph in graphs:
            costs = RowCosts.from_graph(graph, Workers(), hop_count, span, self.fan_out)
            row_entries = row_entries + costs.estimate_reachable_nodes(hop_count) + 1
            row_work = row_work + costs.estimate_work(hop_count)
            row_halo_entries = np.maximum(
                row_halo_entries,
                costs.estimate_halo_entries(hop_count) * (not counter.halo.fits_graph(graph)),
            )
        # If batches can share their neighbors' lists, load as many lists as fit at once.
        shares_halo = len(graphs) == 1 and (
            hop_count == 2 or (hop_count == 3 and counter.halo.fits_graph(graphs[0]))
        )
        max_entries = min(
            max_entries if shares_halo else np.inf, get_max_output_entries(self.budget)
        )
        row_loads = np.maximum(
            row_entries * len(self.graphlets) / max_entries, row_work / MAX_STEPS_PER_BATCH
        )

        def iter_batch_spans(start: int, stop: int) -> Iterator[tuple[slice, int]]:
            offset = start - span.start
            for batch_start, batch_stop in pairwise(
                partition_by_cost_limit(row_loads[offset : stop - span.start], 1)
            ):
                yield (
                    slice(start + batch_start, start + batch_stop),
                    int(row_entries[offset + batch_start : offset + batch_stop].sum()),
                )

        if shares_halo:
            all_rows = np.arange(span.start, span.stop, dtype=np.uint32)
            for rows, nodes in counter.halo.iter_batches(graphs[0], all_rows, "all"):
                counter.halo.load_lists(graphs[0], nodes)
                for batch_span, capacity in iter_batch_spans(int(rows[0]), int(rows[-1]) + 1):
                    yield (
                        batch_span,
                        self._combine_parts([counter.count_rows(graphs[0], batch_span, capacity)]),
                    )
        else:
            row_loads = np.maximum(row_loads, row_halo_entries / counter.halo.max_entries)
            for batch_span, capacity in iter_batch_spans(span.start, span.stop):
                sample_windows = (
                    counter.load_and_count_rows(graph, batch_span, capacity) for graph in graphs
                )
                yield (
                    batch_span,
                    self._combine_parts([part for windows in sample_windows for part in windows]),
                )

    def _combine_parts(self, parts: list[GraphletRows]) -> GraphletRows:
        """Sum partial results, and apply the sampling weight if there is one."""
        totals = {k: _sum_matrices([part[k] for part in parts]) for k in self.graphlets}
        if self.sampling is None:
            return totals
        return {
            k: total * self.sampling.compute_weight(GRAPHLET_SIZES[k])
            for k, total in totals.items()
        }


def get_max_halo_entries(budget: TaskBudget) -> int:
    """Return the list entries, with triangle counts, that fill 40% of a task's memory."""
    return budget.task_bytes // 20


def get_max_output_entries(budget: TaskBudget) -> float:
    """Return the output entries of a row batch that fill 25% of a task's memory."""
    return budget.task_bytes / 4 / BYTES_PER_OUTPUT_ENTRY


def prepare_counter(
    graph: Graph,
    engine: Engine,
    graphlets: Sequence[int],
    budget: TaskBudget,
    sampling: Sampling | None = None,
    fan_out: int | None = None,
) -> AdjacencyCounter:
    """Create a counter, first storing any missing walk counts, triangle counts and samples."""
    if sampling is None:
        _precompute_counts(graph, engine, graphlets, budget)
        count_walks(graph, engine, get_hop_count(graphlets), fan_out)
        return AdjacencyCounter((graph,), tuple(graphlets), budget, None, fan_out)
    store = graph.store.get_child(f"samples-{sampling.rate}-{sampling.seed}")
    task = partial(_prepare_sample, graph, store, graphlets, budget, sampling)
    samples = engine.map(task, range(SAMPLE_COUNT), label="Sampling edges")
    return AdjacencyCounter(tuple(samples), tuple(graphlets), budget, sampling)


def _precompute_counts(
    graph: Graph, engine: Engine, graphlets: Sequence[int], budget: TaskBudget
) -> None:
    """Store the walk counts and per-edge triangle counts that `graphlets` need."""
    count_walks(graph, engine, get_hop_count(graphlets))
    if any(graphlets):
        store_triangles(graph, engine, budget)


def _prepare_sample(
    graph: Graph,
    store: Store,
    graphlets: Sequence[int],
    budget: TaskBudget,
    sampling: Sampling,
    sample_index: int,
) -> Graph:
    sample = sampling.build_sample(graph, sample_index, store.get_child(str(sample_index)))
    _precompute_counts(sample, Workers(), graphlets, budget)
    return sample


class _BatchCounter:
    """State that one task reuses between batches: its halo and the kernel's scratch arrays."""

    def __init__(
        self,
        node_count: int,
        graphlets: tuple[int, ...],
        budget: TaskBudget,
        upper_triangle: bool,
        fan_out: int | None,
    ) -> None:
        self.graphlets = graphlets
        self.upper_triangle = upper_triangle
        self.fan_out = fan_out or node_count
        self.halo = Halo(
            node_count, get_max_halo_entries(budget), "triangles" if any(graphlets) else None
        )
        self.output_indices = np.full(len(GRAPHLET_SIZES), -1)
        self.output_indices[list(graphlets)] = range(len(graphlets))
        node_set = create_node_set(node_count)
        path_counts = np.zeros(node_count if 3 in graphlets else 0, np.int64)
        self.scratch = (
            node_set,
            np.empty(len(node_set[0]), np.uint32),
            path_counts,
            np.empty(len(path_counts), np.uint32),
        )

    def load_and_count_rows(
        self, graph: Graph, batch_span: slice, capacity: int
    ) -> Iterator[GraphletRows]:
        """Yield matrices that sum to the rows. An oversized second hop is split by column."""
        halo, rows = self.halo, np.arange(batch_span.start, batch_span.stop, dtype=np.uint32)
        if get_hop_count(self.graphlets) == 1:
            entry_count = halo.load_lists(graph, rows, low=rows if self.upper_triangle else 0)
            yield {
                k: self._build_rows_from_halo(k, batch_span, entry_count) for k in self.graphlets
            }
            return
        one_hop_nodes = halo.get_closed_neighborhood(graph, rows)
        if get_hop_count(self.graphlets) == 2:
            halo.load_lists(graph, one_hop_nodes)
            yield self.count_rows(graph, batch_span, capacity)
            return
        two_hop_nodes = halo.get_closed_neighborhood(graph, one_hop_nodes)
        is_one_hop = np.zeros(len(two_hop_nodes), bool)
        is_one_hop[np.searchsorted(two_hop_nodes, one_hop_nodes)] = True
        for low, high in halo.iter_column_windows(
            graph, two_hop_nodes[~is_one_hop], 0, graph.node_count
        ):
            halo.load_lists(
                graph,
                two_hop_nodes,
                np.where(is_one_hop, 0, low),
                np.where(is_one_hop, NO_BOUND, high),
            )
            yield self.count_rows(graph, batch_span, capacity, (low, high))

    def count_rows(
        self,
        graph: Graph,
        batch_span: slice,
        capacity: int,
        window: tuple[int, int] = (0, NO_BOUND),
    ) -> GraphletRows:
        """Compute the columns in `window` of a batch whose lists are loaded."""
        halo, graphlet_count = self.halo, len(self.graphlets)
        # Pages that are never written use no physical memory, so `capacity` may be a loose bound.
        indptr = np.zeros((graphlet_count, batch_span.stop - batch_span.start + 1), np.int32)
        columns = np.empty((graphlet_count, capacity + 1), np.int32)
        counts = np.empty((graphlet_count, capacity + 1), np.int64)
        compute_adjacency_rows(
            (halo.bounds, halo.indices, halo.values),
            (graph.degrees, graph.store.get("walks2")) if 3 in self.graphlets else (_EMPTY, _EMPTY),
            self.scratch,
            (batch_span.start, batch_span.stop),
            (*window, self.upper_triangle),
            self.fan_out,
            self.output_indices,
            (indptr, columns, counts),
        )
        return {
            k: make_csr_view(
                counts[output_index], columns[output_index], indptr[output_index], graph.node_count
            )
            for output_index, k in enumerate(self.graphlets)
        }

    def _build_rows_from_halo(
        self, graphlet: int, batch_span: slice, entry_count: int
    ) -> sparse.csr_array:
        """Build rows of graphlet 0 (edge) or 2 (triangle) directly from the loaded lists."""
        halo = self.halo
        counts = (
            halo.values[:entry_count].astype(np.int64)
            if graphlet
            else np.ones(entry_count, np.int64)
        )
        indptr = np.append(halo.bounds[batch_span, 0], entry_count).astype(np.int32)
        matrix = make_csr_view(
            counts, halo.indices[:entry_count].astype(np.int32), indptr, len(halo.bounds)
        )
        matrix.eliminate_zeros()
        return matrix


def _sum_matrices(parts: list[sparse.csr_array]) -> sparse.csr_array:
    """Sum matrices pairwise, so that each entry is copied O(log n) times."""
    half = len(parts) // 2
    return _sum_matrices(parts[:half]) + _sum_matrices(parts[half:]) if half else parts[0]
