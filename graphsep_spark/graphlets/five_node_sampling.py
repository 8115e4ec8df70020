"""Estimate the 5-node orbits from edge samples.

A sample has no edge between colors, so a task counts a few colors at a time, and needs a
fraction of the memory of exact counting.
"""

from collections.abc import Iterable, Iterator
from functools import partial

import numpy as np

from graphsep_spark.graph.build import build_graph_from_edges
from graphsep_spark.graph.graph import Graph
from graphsep_spark.graph.partitioning import TaskBudget, group_by_block
from graphsep_spark.graph.subgraphs import build_within_group_graph
from graphsep_spark.graphlets.catalog import CATALOG, ORBIT_COUNT, get_orbit_count
from graphsep_spark.graphlets.five_node import count_five_node_orbits
from graphsep_spark.graphlets.five_node_costs import get_colors_per_batch
from graphsep_spark.graphlets.five_node_kernels import ROW
from graphsep_spark.graphlets.five_node_solver import add_rows
from graphsep_spark.graphlets.orbits import Orbits, count_orbits
from graphsep_spark.graphlets.sampling import SAMPLE_COUNT, Sampling, build_estimated_orbits
from graphsep_spark.runtime.engine import Engine, RoutedRecords
from graphsep_spark.runtime.workers import Workers
from graphsep_spark.storage.store import MemoryStore, Store

# A node's row in its shard, and its 5-node orbits.
RECORD_WIDTH = 1 + get_orbit_count(5) - ORBIT_COUNT
RECORD_DTYPE = np.dtype((np.float64, RECORD_WIDTH))


def estimate_five_node_orbits(
    four_node_orbits: Orbits, engine: Engine, store: Store, sampling: Sampling
) -> Orbits:
    """Return the exact `four_node_orbits`, extended with estimates of the 58 5-node orbits."""
    graph = four_node_orbits.graph
    scratch_store = store.get_child("work")
    weight = sampling.compute_weight(5)
    count = partial(_emit_sample_counts, graph, scratch_store, sampling)
    add = partial(_reduce_sample_counts, four_node_orbits, store, weight)
    engine.shuffle(count, range(SAMPLE_COUNT), RECORD_DTYPE, add, graph.shards, "Counting samples")
    totals = np.array(
        [scratch_store.get(str(sample_index)) for sample_index in range(SAMPLE_COUNT)]
    )
    scratch_store.clear()
    return build_estimated_orbits(four_node_orbits, store, totals, sampling, 5)


def _emit_sample_counts(
    graph: Graph, scratch_store: Store, sampling: Sampling, sample_index: int
) -> RoutedRecords:
    """Count one sample, emit its per-node counts, and store its graphlet totals."""
    totals = np.zeros(len(CATALOG))
    for subgraph in _iter_color_subgraphs(graph, sampling, sample_index):
        orbits = count_five_node_orbits(
            count_orbits(subgraph), Workers(), MemoryStore(), TaskBudget()
        )
        totals += np.array(orbits.totals, float)
        for subgraph_shard in subgraph.shards:
            nodes = subgraph.read_shard_ids(subgraph_shard).to_numpy()
            counts = orbits.read_shard(subgraph_shard)[:, ORBIT_COUNT:]
            rows = np.flatnonzero(counts.any(axis=1))
            rows = rows[np.argsort(nodes[rows])]
            for shard, row_span in group_by_block(graph.cuts, nodes[rows]):
                shard_rows = nodes[rows[row_span]] - float(graph.cuts[shard])
                yield shard, np.column_stack([shard_rows, counts[rows[row_span]]])
        del orbits, counts
    scratch_store.put(str(sample_index), totals)


def _iter_color_subgraphs(graph: Graph, sampling: Sampling, sample_index: int) -> Iterator[Graph]:
    """Yield a sample as subgraphs of a few colors each. Their IDs are node indices in `graph`."""
    colors = sampling.draw_colors(graph, sample_index)
    src, dst = build_within_group_graph(graph, colors, MemoryStore()).read_edges()
    edge_batches = colors[src] // get_colors_per_batch(graph, sampling)
    for batch in np.unique(edge_batches):
        yield build_graph_from_edges(
            *(endpoints[edge_batches == batch].astype(np.int64) for endpoints in (src, dst))
        )


def _reduce_sample_counts(
    four_node_orbits: Orbits, store: Store, weight: float, shard: int, chunks: Iterable[np.ndarray]
) -> None:
    """Store a shard's exact 4-node counts, followed by the weighted sum of its sample counts."""
    exact_counts = four_node_orbits.read_shard(shard)
    sums = np.zeros((len(exact_counts), RECORD_WIDTH))
    for records in chunks:
        add_rows(sums, records)
    sums *= weight
    store.put(str(shard), np.column_stack([exact_counts, sums[:, ROW + 1 :]]))
