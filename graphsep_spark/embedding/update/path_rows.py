"""Selected rows of gpmi1, whose full matrix would dominate the cost of a small update."""

from functools import partial

import numpy as np
from scipy import sparse

from graphsep_spark.embedding.embedder import Embedder
from graphsep_spark.embedding.matrices.pmi import compute_pmi_scales, convert_to_ratios
from graphsep_spark.embedding.matrices.rows import MIN_PPMI_RATIO
from graphsep_spark.graph.graph import Graph
from graphsep_spark.graph.neighbor_sums import count_walks
from graphsep_spark.linalg.blocks import BlockMatrix, take_rows
from graphsep_spark.linalg.top_k import keep_top_k

MAX_TWO_STEP_WALKS = 4_000_000  # the rows are computed in a single process
BYTES_PER_WALK = 100


def is_local_change(embedder: Embedder, nodes: np.ndarray) -> bool:
    """Return whether the two-step walks from `nodes` are few enough for one process."""
    resources = embedder.resources
    walk_count = count_walks(embedder.graph, resources.engine, 2)[nodes].sum()
    return 0 < walk_count <= min(MAX_TWO_STEP_WALKS, resources.limits.task_bytes / BYTES_PER_WALK)


def compute_gpmi1_rows(embedder: Embedder, nodes: np.ndarray, top_k: int | None) -> BlockMatrix:
    """Return gpmi1 with only the rows of the sorted `nodes` filled."""
    graph, row_sums = embedder.graph, embedder.planner.get_row_sums(1)
    with embedder.resources.time_step("matrices"):
        read_adjacency = partial(take_rows, partial(_read_binary_adjacency, graph), graph.cuts)
        adjacency = read_adjacency(nodes)
        neighbors = np.unique(adjacency.indices)
        common_neighbors = adjacency[:, neighbors] @ read_adjacency(neighbors)
        edges = adjacency.tocoo()
        # Nodes with C common neighbors share C 3-paths, or d(u) + d(v) - 2 - 2C if adjacent.
        edges.data = graph.degrees[nodes[edges.row]] + graph.degrees[edges.col] - 2.0
        counts = sparse.csr_array(
            common_neighbors + edges.tocsr() - 3 * (common_neighbors * adjacency)
        )
        counts.sort_indices()
        counts.data[np.repeat(nodes, np.diff(counts.indptr)) == counts.indices] = 0  # the diagonal
        scales = compute_pmi_scales(row_sums, embedder.settings.shift or 1)
        ratios = convert_to_ratios(counts, scales[nodes], scales)
        top_ratios, _ = keep_top_k(ratios, top_k, MIN_PPMI_RATIO)
        indptr = top_ratios.indptr[np.searchsorted(nodes, np.arange(graph.node_count + 1))]
        matrix = sparse.csr_array(
            (np.log(top_ratios.data), top_ratios.indices, indptr), (graph.node_count,) * 2
        )
        return BlockMatrix.from_array(matrix, embedder.resources.scratch.get_child("path-rows"))


def _read_binary_adjacency(graph: Graph, span: slice) -> sparse.csr_array:
    return graph.read_edge_rows(span).sign()
