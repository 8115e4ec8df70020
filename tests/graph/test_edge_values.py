"""Stored edge directions and weights, and the matrices built from them."""

import networkx as nx
import numpy as np
import pytest
from scipy import sparse

from graphsep_spark.embedding.matrices.building import build_matrix
from graphsep_spark.embedding.matrices.edge_matrices import TransitionReader
from graphsep_spark.embedding.matrices.representations import get_representation
from graphsep_spark.errors import InputError
from graphsep_spark.graph.build import build_graph_from_edges
from graphsep_spark.graph.loading import read_network
from graphsep_spark.graph.partitioning import TaskBudget
from graphsep_spark.graph.subgraphs import build_component_graph
from graphsep_spark.pipeline.count import CountArguments
from graphsep_spark.results.run_context import open_run
from graphsep_spark.runtime.workers import Workers
from graphsep_spark.settings.embedding import MatrixSettings
from graphsep_spark.settings.reading import FileSettings
from graphsep_spark.storage.store import MemoryStore


def generate_random_rows(seed, node_count=30, row_count=200):
    """Generate edge rows with self loops and duplicates, and their summed weight matrix."""
    rng = np.random.default_rng(seed)
    (src, dst), weights = rng.integers(0, node_count, (2, row_count)), rng.lognormal(size=row_count)
    sums = sparse.coo_array((weights, (src, dst)), (node_count, node_count)).toarray()
    return src, dst, weights, sums - np.diag(np.diag(sums))


def sort_matrix_by_id(graph, rows):
    rows = rows.toarray() if sparse.issparse(rows) else rows
    return rows[graph.id_order][:, graph.id_order]


@pytest.mark.parametrize("directed", [False, True])
@pytest.mark.parametrize("weighted", [False, True])
@pytest.mark.parametrize("shard_count", [1, 7])
def test_edge_rows_equal_summed_input(directed, weighted, shard_count):
    src, dst, weights, sums = generate_random_rows(shard_count)
    budget = TaskBudget(partitions=shard_count)
    graph = build_graph_from_edges(src, dst, budget, weights if weighted else None, directed)
    assert (graph.directed, graph.weighted, graph.bipartite) == (directed, weighted, False)
    for direction, directed_sums in {"out": sums, "in": sums.T, "any": sums + sums.T}.items():
        expected = directed_sums if directed else sums + sums.T
        expected = expected if weighted else expected > 0
        parts = [graph.read_edge_rows(span, direction) for span in (slice(0, 11), slice(11, 30))]
        assert np.allclose(sort_matrix_by_id(graph, sparse.vstack(parts)), expected)
        steps = TransitionReader(graph, direction)
        steps = sparse.vstack(steps.read_chunks(slice(0, 11)) + steps.read_chunks(slice(11, 30)))
        assert np.allclose(
            sort_matrix_by_id(graph, steps) * expected.sum(1, keepdims=True), expected
        )


def test_symmetric_edge_list_does_not_double_weights():
    listed_once = build_graph_from_edges([0, 1], [1, 2], weights=[2.0, 3.0])
    listed_twice = build_graph_from_edges([0, 1, 1, 2], [1, 2, 0, 1], weights=[2.0, 3.0, 2.0, 3.0])
    assert np.array_equal(
        listed_once.read_edge_rows().toarray(), listed_twice.read_edge_rows().toarray()
    )


def test_component_preserves_direction_and_weights():
    src, dst, weights, sums = generate_random_rows(1)
    graph = build_graph_from_edges([*src, 40, 41], [*dst, 41, 42], None, [*weights, 5, 6], True)
    component = build_component_graph(graph, Workers(), graph.ids.to_numpy() < 40, MemoryStore())
    assert np.allclose(
        sort_matrix_by_id(component, component.read_edge_rows(direction="out")), sums
    )


def compute_ppmi(matrix, window=1):
    transitions = matrix / np.maximum(matrix.sum(1, keepdims=True), 1e-300)
    walks = sum(np.linalg.matrix_power(transitions, r + 1) for r in range(window)) / window
    return np.log(np.maximum(matrix.sum() * walks / np.maximum(matrix.sum(0), 1e-300), 1))


@pytest.mark.parametrize("scale", [1e-9, 1e9])
def test_matrices_equal_formulas(scale):
    src, dst, weights, sums = generate_random_rows(2, row_count=90)
    symmetric, unweighted = sums + sums.T, (sums + sums.T > 0) * 1.0
    expected = {
        "adjacency": symmetric * scale,
        "adjacency-out": sums * scale,
        "adjacency-in": sums.T * scale,
        "line": compute_ppmi(symmetric),
        "gpmi-out": compute_ppmi(sums),
        "gpmi-in": compute_ppmi(sums.T),
        "deepwalk": compute_ppmi(symmetric, 10),
        "graphlet2": unweighted @ unweighted * unweighted,
    }
    source = sparse.coo_array((weights * scale, (src, dst)), sums.shape)
    args = CountArguments(source, directed=True, weighted=True)
    with open_run(args) as run:
        graph = read_network(run.resources, source, args.select_settings(FileSettings)).graph
        for name, matrix in expected.items():
            built = build_matrix(
                run.resources, graph, get_representation(name), MatrixSettings(), 0
            )
            actual = sort_matrix_by_id(graph, built.blocks.read_all())
            assert np.allclose(actual, matrix, atol=1e-5 * matrix.max()), name
            assert built.blocks.symmetric == np.allclose(matrix, matrix.T, atol=0)


def test_directed_matrix_requires_directed_graph():
    with pytest.raises(InputError, match="--directed"), open_run(CountArguments(None)) as run:
        graph = read_network(run.resources, nx.path_graph(3), FileSettings()).graph
        build_matrix(run.resources, graph, get_representation("gpmi-out"), MatrixSettings(), 0)
