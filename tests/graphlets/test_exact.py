"""Exact orbit counts and graphlet adjacencies, compared with brute force and closed forms."""

import math
from collections import Counter
from dataclasses import replace

import networkx as nx
import numpy as np
import pyarrow as pa
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy import sparse

from graphsep_spark.errors import TooLargeError
from graphsep_spark.graph import adjacency_lists
from graphsep_spark.graph.build import build_graph, build_graph_from_edges
from graphsep_spark.graph.partitioning import TaskBudget
from graphsep_spark.graphlets.adjacency import prepare_counter
from graphsep_spark.graphlets.adjacency_kernels import MAX_CACHED_NODES
from graphsep_spark.graphlets.catalog import compute_adjacency_row_sums
from graphsep_spark.graphlets.orbits import count_orbits
from graphsep_spark.runtime.workers import Workers
from graphsep_spark.storage.store import MemoryStore
from tests.brute_force import count_by_brute_force, generate_random_network

budgets = st.builds(TaskBudget, st.sampled_from([400, 3000, 20_000, 10**8]), st.integers(1, 9))
networks = st.builds(
    generate_random_network, st.integers(2, 17), st.floats(0.05, 0.95), st.integers(0, 999)
)
quick_settings = settings(derandomize=True, deadline=None, max_examples=60, database=None)


def build_test_graph(network, budget=None):
    return build_graph_from_edges(*zip(*network.edges, strict=True), budget)


def compute_matrices(graph, graphlets, budget, upper_triangle=False):
    counter = prepare_counter(graph, Workers(2), graphlets, budget)
    batches = [
        rows for _, rows in counter.iter_row_batches(slice(0, graph.node_count), upper_triangle)
    ]
    return {k: sparse.vstack([rows[k] for rows in batches], format="csr") for k in graphlets}


@quick_settings
@given(networks, budgets)
def test_orbits_equal_brute_force(network, budget):
    graph = build_test_graph(network, budget)
    expected = count_by_brute_force(graph.build_adjacency_matrix().toarray())[0]
    assert np.array_equal(count_orbits(graph, Workers(2), budget=budget).to_numpy(), expected)
    triangle_orbits = count_orbits(graph, budget=budget, triangles_only=True)
    assert np.array_equal(triangle_orbits.to_numpy()[:, :4], expected[:, :4])


@quick_settings
@given(networks, budgets, st.sets(st.integers(0, 8), min_size=1), st.booleans())
def test_any_graphlet_subset_equals_brute_force(network, budget, graphlets, upper_triangle):
    graph = build_test_graph(network, budget)
    expected = count_by_brute_force(graph.build_adjacency_matrix().toarray())[1]
    for k, matrix in compute_matrices(graph, sorted(graphlets), budget, upper_triangle).items():
        assert matrix.dtype == np.int64
        assert matrix.data.all()
        assert np.array_equal(
            matrix.toarray(), np.triu(expected[k]) if upper_triangle else expected[k]
        )


@pytest.mark.parametrize("k", range(9))
def test_single_adjacency_equals_brute_force(k):
    graph = build_test_graph(generate_random_network(22, 0.35, k))
    expected = count_by_brute_force(graph.build_adjacency_matrix().toarray())[1][k]
    assert np.array_equal(compute_matrices(graph, [k], TaskBudget())[k].toarray(), expected)


@pytest.mark.parametrize(
    "network",
    [nx.gnp_random_graph(190, 0.75, seed=1), nx.powerlaw_cluster_graph(5000, 2, 0.6, seed=1)],
    ids=["lists longer than a word", "nodes beyond one word of words"],
)
def test_orbit_and_adjacency_kernels_agree_on_row_sums(network):
    graph = build_test_graph(network)
    orbits = count_orbits(graph).to_numpy()
    assert np.array_equal(orbits, count_orbits(graph, budget=TaskBudget(200_000)).to_numpy())
    for k, matrix in compute_matrices(graph, range(9), TaskBudget()).items():
        assert np.array_equal(matrix.sum(axis=1), compute_adjacency_row_sums(orbits, k))
        assert (matrix != matrix.T).nnz == 0


def test_complete_graph_contains_only_cliques():
    totals = count_orbits(build_test_graph(nx.complete_graph(140))).totals
    assert totals == [math.comb(140, 2), 0, math.comb(140, 3), 0, 0, 0, 0, 0, math.comb(140, 4)]


def test_bull_graph_totals():
    graph = build_graph_from_edges([1, 1, 2, 2, 3], [2, 3, 3, 4, 5])
    assert count_orbits(graph).totals == [5, 4, 1, 1, 0, 0, 2, 0, 0]


def build_star_graph(leaf_count):
    return build_graph_from_edges(np.zeros(leaf_count, int), np.arange(1, leaf_count + 1))


@pytest.mark.parametrize("leaf_count", [5000, 100_000, 3_500_000])
def test_star_claw_count_exceeds_32_bits(leaf_count):
    orbits = count_orbits(build_star_graph(leaf_count))
    assert (
        orbits.read_shard(orbits.graph.shards[-1])[-1, 7]
        == orbits.totals[4]
        == math.comb(leaf_count, 3)
    )


def test_int64_overflow_raises():
    with pytest.raises(TooLargeError, match="64-bit"):
        count_orbits(build_star_graph(3_900_000))


@quick_settings
@given(st.integers(2, 40), st.integers(1, 900), st.integers(1, 7), st.booleans())
def test_build_graph_equals_networkx_for_any_thread_count(
    node_count, row_count, thread_count, has_hub
):
    src, dst = np.random.default_rng(row_count).integers(0, node_count, (2, row_count + 1))
    src[0], dst[0] = 0, 1
    src[1 : row_count * has_hub] = 0  # a single lower endpoint leaves some threads without rows
    dropped_counts, edges = Counter(), pa.table({"src": src, "dst": dst})
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(adjacency_lists, "MIN_ROWS_PER_THREAD", 1)
        graph = build_graph(edges, MemoryStore(), TaskBudget(), dropped_counts, thread_count)
    network = nx.Graph(zip(src.tolist(), dst.tolist(), strict=True))
    network.remove_edges_from(list(nx.selfloop_edges(network)))
    ids = graph.ids.to_pylist()
    assert ids == sorted(network, key=lambda node: (network.degree(node), node))
    assert graph.ids.take(graph.id_order).to_pylist() == sorted(network)
    expected = nx.to_scipy_sparse_array(network, ids).sorted_indices()
    assert graph.indptr.tolist() == expected.indptr.tolist()
    assert graph.read_all_indices().tolist() == expected.indices.tolist()
    self_loop_count = int((src == dst).sum())
    assert dropped_counts == {
        "self_loops": self_loop_count,
        "repeated_edges": row_count + 1 - self_loop_count - graph.edge_count,
    }


@quick_settings
@given(budgets, st.slices(15).filter(lambda span: span.step in (None, 1)))
def test_span_reads_equal_slices_of_full_arrays(budget, span):
    network = nx.relabel_nodes(generate_random_network(15, 0.5, 1), str)
    graph = build_test_graph(network, budget)
    ids = sorted(network, key=lambda node: (network.degree(node), node))
    orbits, adjacencies = count_by_brute_force(nx.to_numpy_array(network, ids))
    actual = count_orbits(graph)
    assert graph.read_ids(span).to_pylist() == ids[span]
    assert np.array_equal(actual.read_rows(span), orbits[span])
    assert np.array_equal(actual.compute_row_sums(6), adjacencies[6].sum(axis=1))


@quick_settings
@given(networks, budgets, st.sets(st.integers(0, 8), min_size=1, max_size=3))
def test_locally_indexed_rows_equal_brute_force(network, budget, graphlets):
    """Isolated nodes make the graph exceed MAX_CACHED_NODES, and have the lowest indices."""
    isolated_nodes = np.arange(100, MAX_CACHED_NODES + 100)
    src, dst = (
        np.append(endpoints, isolated_nodes) for endpoints in zip(*network.edges, strict=True)
    )
    graph = build_graph_from_edges(src, dst)
    counter = prepare_counter(graph, Workers(), sorted(graphlets), TaskBudget())
    span = slice(len(isolated_nodes), graph.node_count)
    batches = [rows for _, rows in replace(counter, budget=budget).iter_row_batches(span)]
    expected = count_by_brute_force(graph.build_adjacency_matrix()[span, span].toarray())[1]
    for k in graphlets:
        actual = sparse.vstack([rows[k] for rows in batches], format="csr")
        assert np.array_equal(actual[:, span].toarray(), expected[k])
        assert actual.nnz == np.count_nonzero(expected[k])
