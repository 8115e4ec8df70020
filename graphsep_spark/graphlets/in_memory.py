"""Full graphlet adjacency matrices in memory."""

from functools import partial

import pyarrow as pa
from scipy import sparse

from graphsep_spark.graph.build import store_graph
from graphsep_spark.graph.graph import Graph
from graphsep_spark.graph.partitioning import TaskBudget, partition_by_equal_cost
from graphsep_spark.graphlets.adjacency import AdjacencyCounter, GraphletRows, prepare_counter
from graphsep_spark.graphlets.costs import RowCosts, get_hop_count
from graphsep_spark.runtime.workers import Workers
from graphsep_spark.storage.store import MemoryStore

TASK_BYTES = 4 * 10**9  # all rows are kept anyway, so large batches only reduce overhead


class GraphletMatrices(dict[int, sparse.csr_array]):
    """Symmetric int64 matrices by graphlet. Row and column i belong to `nodes[i]`."""

    def __init__(self, matrices: GraphletRows, nodes: pa.Array) -> None:
        super().__init__(matrices)
        self.nodes = nodes.to_numpy(zero_copy_only=False)


def build_full_matrices(
    graph: Graph, graphlets: tuple[int, ...], thread_count: int
) -> GraphletMatrices:
    """Build the exact adjacency matrix of each of `graphlets`, ordered by node ID."""
    engine, budget = Workers(thread_count), TaskBudget(TASK_BYTES, thread_count)
    graph = _renumber_by_id(graph, budget)
    counter = prepare_counter(graph, engine, graphlets, budget)
    hop_count = get_hop_count(graphlets)
    row_work = RowCosts.from_graph(graph, engine, hop_count).estimate_work(hop_count)
    cuts = partition_by_equal_cost(row_work, thread_count)
    blocks = engine.map(partial(_count_block, counter, cuts), range(len(cuts) - 1))
    row_batches = {k: [rows[k] for block in blocks for rows in block] for k in graphlets}
    del blocks
    largest_first = sorted(graphlets, key=lambda k: -sum(batch.nnz for batch in row_batches[k]))
    stacked = engine.map(lambda k: sparse.vstack(row_batches.pop(k), format="csr"), largest_first)
    matrices = dict(zip(largest_first, stacked, strict=True))
    return GraphletMatrices({k: matrices[k] for k in graphlets}, graph.ids)


def _renumber_by_id(graph: Graph, budget: TaskBudget) -> Graph:
    """Renumber the graph by ID, which is far cheaper than permuting nine matrices afterwards."""
    edges = [graph.read_edges()]
    return store_graph(edges, graph.id_order, graph.ids, graph.degrees, MemoryStore(), budget)


def _count_block(
    counter: AdjacencyCounter, cuts: tuple[int, ...], block: int
) -> list[GraphletRows]:
    return [rows for _, rows in counter.iter_row_batches(slice(cuts[block], cuts[block + 1]))]
