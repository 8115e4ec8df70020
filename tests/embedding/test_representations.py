import networkx as nx
import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy import sparse

from graphsep_spark.embedding.matrices import plan, walks
from graphsep_spark.embedding.matrices.building import build_matrix
from graphsep_spark.embedding.matrices.representations import get_representation
from graphsep_spark.errors import InputError, TooLargeError
from graphsep_spark.graph.loading import read_network
from graphsep_spark.linalg.top_k import keep_top_k
from graphsep_spark.pipeline.embed import EmbedArguments
from graphsep_spark.pipeline.support.validation import build_arguments
from graphsep_spark.results.run_context import open_run
from graphsep_spark.settings.embedding import MatrixSettings
from graphsep_spark.settings.reading import FileSettings
from tests.brute_force import compute_ppmi, count_by_brute_force, generate_random_network
from tests.networks import generate_communities

NETWORK = generate_random_network(24, 0.35, 3)
ORBITS, ADJACENCIES = count_by_brute_force(nx.to_numpy_array(NETWORK))


def build_dense_matrix(name, network=NETWORK, approximation=plan.DEFAULT_APPROXIMATION, **options):
    """Return the dense matrix sorted by node id, and the run's summary."""
    args = build_arguments(EmbedArguments, {"graph": network} | options)
    with open_run(args) as run:
        graph = read_network(run.resources, network, args.select_settings(FileSettings)).graph
        settings = args.select_settings(MatrixSettings)
        built = build_matrix(
            run.resources, graph, get_representation(name), settings, 0, approximation
        )
        run.add_records(built.summary_records)
        matrix = sparse.csr_array(built.blocks.read_all()).toarray()
        order = np.argsort(graph.ids.to_numpy())
    return matrix[order][:, order], run.result.summary


def compute_gdv_similarity():
    orbit_indices = [0, 1, 2, 4, 5, 6, 7, 8, 9, 10, 11]
    weights = 1 - np.log([1, 2, 2, 2, 3, 4, 3, 3, 4, 3, 4, 4, 4, 4, 3])[orbit_indices] / np.log(11)
    u, v = ORBITS[:, None, orbit_indices], ORBITS[None, :, orbit_indices]
    distances = np.abs(np.log(u + 1) - np.log(v + 1)) / np.log(np.maximum(u, v) + 2)
    return 1 - distances @ weights / weights.sum()


EXPECTED_MATRICES = {
    "adjacency": ADJACENCIES[0],
    "line": compute_ppmi(ADJACENCIES[0]),
    "deepwalk": compute_ppmi(ADJACENCIES[0], 10),
    "gdv": compute_gdv_similarity(),
    "gdv-ppmi": compute_ppmi(compute_gdv_similarity(), 10),
    **{f"graphlet{k}": ADJACENCIES[k] for k in range(1, 9)},
    **{f"gpmi{k}": compute_ppmi(ADJACENCIES[k]) for k in range(9)},
    **{f"deepgraphlet{k}": compute_ppmi(ADJACENCIES[k] > 0, 10) for k in range(9)},
}


@pytest.mark.parametrize("task_memory", [None, "3kB"])
@pytest.mark.parametrize("name", EXPECTED_MATRICES)
def test_matrix_matches_definition(name, task_memory):
    matrix, summary = build_dense_matrix(name, task_memory=task_memory)
    np.testing.assert_allclose(matrix, EXPECTED_MATRICES[name], atol=1e-5)
    assert summary["approximated"] == []


def test_window_shift_and_paper_preset():
    actual = build_dense_matrix("deepgraphlet2", window=3, shift=0.8)[0]
    np.testing.assert_allclose(actual, compute_ppmi(ADJACENCIES[2] > 0, 3, 0.8), atol=1e-5)
    actual = build_dense_matrix("gpmi5", preset="paper")[0]
    np.testing.assert_allclose(actual, compute_ppmi(ADJACENCIES[5], shift=4 / 3), atol=1e-5)


@pytest.mark.parametrize("name", ["gpmi3", "deepgraphlet0", "gdv"])
def test_top_k_keeps_largest_entries(name):
    matrix, summary = build_dense_matrix(name, top_k=3)
    full = EXPECTED_MATRICES[name]
    np.testing.assert_allclose(matrix[matrix > 0], full[matrix > 0], atol=1e-5)
    np.testing.assert_allclose(np.sort(matrix)[:, -3:], np.sort(full)[:, -3:], atol=1e-5)
    dropped_fraction = 1 - np.count_nonzero(matrix) / np.count_nonzero(full > 1e-5)
    assert summary["approximated"] == [
        f"Sparsified {name} to the 3 largest entries per row, dropping {dropped_fraction:.1%} of"
        " its entries."
    ]


def test_pruned_walk_is_lower_bound_and_exact_without_pruning(monkeypatch):
    network = generate_communities()[0]
    exact = compute_ppmi(nx.to_numpy_array(network), 10)
    pruned, summary = build_dense_matrix(
        "deepwalk", network, plan.ApproximationOptions(walk_share=0)
    )
    assert "stops a walk" in summary["approximated"][0]
    assert (pruned <= exact + 1e-5).all()
    assert 0 < np.linalg.norm(pruned - exact) < 0.1 * np.linalg.norm(exact)
    monkeypatch.setattr(walks, "MAX_PUSHES", 10**12)
    np.testing.assert_allclose(
        build_dense_matrix("deepwalk", network, plan.ApproximationOptions(0))[0], exact, atol=1e-4
    )


@pytest.mark.parametrize("walk_share", [0, 1])
@pytest.mark.parametrize("name", ["deepgraphlet1", "deepgraphlet8", "gdv", "gdv-ppmi"])
def test_strided_rows_match_full_matrix(name, walk_share):
    expected, sample = (
        build_dense_matrix(name, approximation=plan.ApproximationOptions(walk_share, stride))[0]
        for stride in (1, 5)
    )
    by_degree = sorted(NETWORK, key=lambda node: (NETWORK.degree(node), node))
    expected[np.setdiff1d(by_degree, by_degree[::5])] = 0
    assert expected.any()
    np.testing.assert_allclose(sample, expected, atol=1e-6)


def test_gdv_similarity_is_limited_to_candidates(monkeypatch):
    monkeypatch.setattr(plan, "MAX_GDV_CANDIDATES", 9)
    matrix, summary = build_dense_matrix("gdv")
    assert (np.count_nonzero(matrix, axis=1) == 9).all()
    np.testing.assert_allclose(matrix[matrix > 0], compute_gdv_similarity()[matrix > 0], atol=1e-5)
    assert "9 nearest" in summary["approximated"][0]


def test_binarized_sample_is_reported():
    summary = build_dense_matrix("deepgraphlet3", sample_rate=0.5)[1]
    assert "which is biased" in summary["approximated"][0]


def test_triangle_matrix_of_tree_raises():
    with pytest.raises(InputError, match="no triangle"):
        build_dense_matrix("gpmi2", nx.balanced_tree(2, 4))


def test_oversized_exact_matrix_raises_with_size():
    with pytest.raises(TooLargeError, match=r"120 GB.*--memory.*--exact"):
        build_dense_matrix("deepwalk", nx.star_graph(100_000), exact=True)


@settings(derandomize=True, deadline=None, database=None)
@given(st.integers(0, 999), st.integers(1, 40), st.integers(2, 50), st.booleans())
def test_top_k_matches_stable_sort(seed, k, distinct_count, dense):
    rows = np.random.default_rng(seed).integers(0, distinct_count, (5, 137)).astype(np.float32)
    expected = np.zeros_like(rows)
    top_indices = np.argsort(-rows, axis=1, kind="stable")[:, :k]
    np.put_along_axis(expected, top_indices, np.take_along_axis(rows, top_indices, 1), 1)
    actual, candidate_count = keep_top_k(rows if dense else sparse.csr_array(rows), k)
    assert np.array_equal(actual.toarray(), expected)
    assert candidate_count == np.count_nonzero(rows)


@pytest.mark.parametrize(
    "isolated_count", [0, 40_000]
)  # above the cache size, nodes are renumbered
def test_fan_out_keeps_lowest_degree_neighbors(isolated_count):
    network, fan_out = nx.barabasi_albert_graph(60, 2, seed=0), 5
    A, by_degree = nx.to_numpy_array(network), sorted(network, key=lambda v: (network.degree(v), v))
    followed = A * (np.cumsum(A[:, by_degree], axis=1)[:, np.argsort(by_degree)] <= fan_out)
    common, degrees = A @ followed, A.sum(axis=1)
    expected = np.where(A, degrees[:, None] + degrees - 2 - 2 * common, common) * (1 - np.eye(60))
    network.add_nodes_from(range(60, 60 + isolated_count))
    args = build_arguments(EmbedArguments, {"graph": network})
    with open_run(args) as run:
        graph = read_network(run.resources, network, args.select_settings(FileSettings)).graph
        options = MatrixSettings(), 0, plan.ApproximationOptions(fan_out=fan_out)
        built = build_matrix(run.resources, graph, get_representation("graphlet1"), *options)
        order = np.argsort(graph.ids.to_numpy())[:60]
        actual = sparse.csr_array(built.blocks.read_all())[order][:, order].toarray()
    assert np.array_equal(actual, expected)
    assert "5 lowest-degree neighbors" in built.summary_records[0].message
