"""Pair features, against brute force and dense algebra."""

from itertools import combinations, permutations

import networkx as nx
import numpy as np
import pytest
from scipy import sparse

from graphsep_spark.api.links import resource_allocation
from graphsep_spark.errors import InputError
from graphsep_spark.linalg.blocks import BlockMatrix
from graphsep_spark.prediction.links.attribute_vectors import AttributeVectors
from graphsep_spark.prediction.links.features import FeatureExtractor
from graphsep_spark.prediction.links.graphlet_copies import list_copies
from graphsep_spark.storage.store import MemoryStore
from tests.brute_force import count_by_brute_force, generate_random_network
from tests.prediction.links.graphs import build_graph, compute_dense_baselines


def compute_features(network, pairs, **options):
    extractor = FeatureExtractor(build_graph(network, **options))
    packed_pairs = extractor.graph.space.pack_pairs(*np.transpose(pairs))
    ((_, values, _),) = extractor.extract_features(packed_pairs)
    return dict(zip((name for _, name in extractor.list_features()), values, strict=True))


def encode_attributes(matrix):
    blocks = BlockMatrix.from_array(matrix.astype(np.float32), MemoryStore())
    return AttributeVectors.from_blocks(blocks, MemoryStore(), 0)


@pytest.mark.parametrize("density", [0.2, 0.45, 0.8])
def test_pair_graphlets_equal_brute_force(density):
    network = generate_random_network(11, density, 1)
    graph, A = build_graph(network), nx.to_numpy_array(network)
    u, v = np.transpose(list(nx.non_edges(network)))
    sums = FeatureExtractor(graph).sum_paths(graph.space.pack_pairs(u, v))
    actual = sums.common, sums.a3, sums.a4, sums.a5, sums.a6, sums.a7
    assert np.array_equal(actual, count_by_brute_force(A)[1][[1, 3, 4, 5, 6, 7]][:, u, v])
    for a, b, counts in zip(u, v, sums.closed_counts.T, strict=True):
        joined = A.copy()
        joined[a, b] = joined[b, a] = 1
        assert np.array_equal(counts, count_by_brute_force(joined)[1][[2, 5, 6, 7, 8], a, b])
        for k, count, copies in zip((2, 5, 6, 7, 8), counts, list_copies(graph, a, b), strict=True):
            node_sets = {frozenset(copy) for copy in copies}
            assert len(node_sets) == count
            for nodes in ([a, b, *others] for others in node_sets):
                assert count_by_brute_force(joined[np.ix_(nodes, nodes)])[1][k, 0, 1] == 1


def test_baselines_are_exact_beside_unmarked_hubs():
    network = nx.gnm_random_graph(400, 500, seed=0)
    network.add_edges_from((hub, x) for hub in (0, 1) for x in range(2 + hub, 400, 1 + hub))
    graph, expected = build_graph(network), compute_dense_baselines(network)
    pairs = np.array(list(nx.non_edges(network)))
    for u, v in (pairs.T, pairs[::400].T):  # with few pairs, a hub is searched and not marked
        sums = FeatureExtractor(graph).sum_paths(graph.space.pack_pairs(u, v))
        assert np.allclose(sums.baselines, [matrix[u, v] for matrix in expected])


def test_common_neighbors_are_weighted_by_open_pairs():
    network = nx.gnp_random_graph(25, 0.4, seed=0)
    pairs, triangles = list(nx.non_edges(network)), nx.triangles(network)
    features, clustering = compute_features(network, pairs), nx.clustering(network)
    for k, pair in enumerate(pairs):
        common = list(nx.common_neighbors(network, *pair))
        open_pairs = np.array(
            [len(list(nx.non_edges(network.subgraph(network[x])))) for x in common]
        )
        expected = {
            "log RA by open pairs": sum(1 / open_pairs),
            "log clustering of the common neighbours": sum(clustering[x] for x in common),
            "log odds of the tightest common neighbour": max(
                [triangles[x] for x in common] / open_pairs, default=0
            ),
        }
        assert np.allclose([features[name][k] for name in expected], np.log1p([*expected.values()]))


def test_shortest_paths_equal_networkx():
    network = nx.gnm_random_graph(60, 64, seed=2)
    pairs = list(nx.non_edges(network))[::5]
    features = compute_features(network, pairs)
    for k, (u, v) in enumerate(pairs):
        paths = list(nx.all_shortest_paths(network, u, v)) if nx.has_path(network, u, v) else []
        flow = sum(1 / np.prod([network.degree(x) for x in path[1:-1]]) for path in paths)
        assert features["distance"][k] == (len(paths[0]) - 1 if paths else 0)
        assert features["log RA along shortest paths"][k] == pytest.approx(np.log1p(1e8 * flow))


def test_direction_and_weights_enter_resource_allocation():
    network = nx.gnp_random_graph(14, 0.25, seed=0, directed=True)
    pairs = [pair for pair in permutations(network, 2) if not network.has_edge(*pair)]
    A, weights = nx.to_numpy_array(network), np.arange(1.0, 1 + network.number_of_edges())
    features, unreciprocated = compute_features(network, pairs, weights=weights), A * (1 - A.T)
    chains = unreciprocated / np.maximum(np.maximum(A, A.T).sum(axis=1), 1) @ unreciprocated
    cells = tuple(np.transpose(pairs))
    assert np.allclose(features["log RA, u to x and v from x"], np.log1p(100 * chains[cells]))
    A[A > 0] = weights
    W = (A + A.T) / (A + A.T)[A + A.T > 0].mean()
    expected = np.log1p((W / W.sum(axis=1) @ W)[cells])
    assert np.allclose(features["log RA by the product of the weights"], expected)


def test_low_pass_filter_equals_dense_svd():
    network = nx.bipartite.random_graph(30, 24, 0.3, seed=0)
    R = nx.to_numpy_array(network)[:30, 30:]
    scales, (users, items) = np.sqrt(np.outer(R.sum(axis=1), R.sum(axis=0))), np.nonzero(R == 0)
    U, S, Vt = np.linalg.svd(R / scales)
    expected = (U[:, :16] * S[:16] @ Vt[:16] * scales)[users, items]
    features = compute_features(network, np.column_stack([users, 30 + items]), left_count=30)
    assert np.allclose(np.sinh(features["rank 16 filter"]) / 30, expected, atol=1e-3)


def test_ages_count_the_later_edges():
    network = nx.path_graph(5, nx.DiGraph)
    features = compute_features(network, [(1, 4)], times=np.array([7, 30, 10, 20]))
    expected = {"newest edge of u": 0, "oldest edge of u": 0.75, "newest edge of v": 0.25}
    for name, age in expected.items():
        assert np.exp(features[f"log age of the {name}"]) - 1e-3 == pytest.approx(age, abs=1e-6)
    activity = np.expm1(features["log activity of u within age 0.25"])
    assert activity == pytest.approx(1 + np.exp(-3))


def test_attribute_cosines_equal_dense_algebra():
    network = nx.gnp_random_graph(20, 0.3, seed=0, directed=True)
    attributes = encode_attributes(np.random.default_rng(0).random((20, 30)) < 0.3)
    A, X = nx.to_numpy_array(network.to_undirected()), attributes.vectors.values
    X = X / np.linalg.norm(X, axis=1, keepdims=True)
    means = A / np.sqrt(A.sum(axis=0)) @ X
    expected = X @ means.T / np.linalg.norm(means, axis=1)
    features = compute_features(network, [(0, 7), (9, 2)], attributes=attributes)
    assert np.allclose(
        features["cosine of hop 0 of u and hop 1 of v"], expected[[0, 9], [7, 2]], atol=1e-6
    )


def test_numeric_attributes_are_compared_by_rank():
    values = np.arange(1.0, 31)[:, None]
    vectors = encode_attributes(values).vectors.values
    assert np.array_equal(vectors, encode_attributes(np.exp(values)).vectors.values)
    assert (np.diff(np.linalg.norm(vectors - vectors[0], axis=1)) > 0).all()


def test_resource_allocation_equals_networkx():
    network = nx.gnp_random_graph(40, 0.2, seed=0)
    pairs = list(combinations(network, 2))
    expected = [score for *_, score in nx.resource_allocation_index(network, pairs)]
    matrix = sparse.triu(-3 * nx.to_scipy_sparse_array(network)) + sparse.eye_array(40)
    assert np.allclose(resource_allocation(matrix, pairs), expected)
    for invalid_pairs in ([(0, 40)], [(-1, 2)], [(0.5, 2)], [1, 2]):
        with pytest.raises(InputError, match="two integers from 0 to 39"):
            resource_allocation(matrix, invalid_pairs)
    with pytest.raises(InputError, match="square"):
        resource_allocation(sparse.eye_array(3, 4), [(0, 1)])
