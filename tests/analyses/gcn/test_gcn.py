import operator

import networkx as nx
import numpy as np
import pytest
from scipy import sparse

from graphsep_spark.analyses.gcn import filters, network
from graphsep_spark.analyses.gcn.filters import GraphFilter
from graphsep_spark.analyses.gcn.network import AttributedGraph, Targets
from graphsep_spark.analyses.gcn.settings import GcnSettings
from graphsep_spark.analyses.gcn.smoothing import measure_over_smoothing
from graphsep_spark.analyses.gcn.training import Adam, TrainingSet, train_model
from graphsep_spark.runtime.workers import Workers
from tests.analyses.helpers import to_adjacency

MATRIX = to_adjacency(nx.gnp_random_graph(14, 0.3, seed=1))
FEATURES = np.random.default_rng(0).standard_normal((14, 5), np.float32)
TARGETS = Targets(np.array([0, 2, 3, 7, 9, 13]), np.array([0, 1, 2, 0, 1, 1]))


def normalize_symmetric(dense):
    degrees = np.maximum(dense.sum(axis=1), 1)  # one node is isolated
    return dense / np.sqrt(np.outer(degrees, degrees))


def make_model(order, features=FEATURES):
    graph = AttributedGraph(GraphFilter.from_matrix(MATRIX, order), features)
    return graph, network.initialize_weights(graph, 4, 3, np.random.default_rng(0))


@pytest.mark.parametrize("order", [None, 1, 2, 4])
@pytest.mark.parametrize("dropout", [0, 0.4])
@pytest.mark.parametrize("array_type", [np.array, sparse.csr_array])
def test_gradients_match_finite_differences(order, dropout, array_type, monkeypatch):
    graph, weights = make_model(order, array_type(FEATURES))

    def evaluate_loss():  # with the same units dropped each time
        return network.compute_loss_and_gradients(
            graph, weights, TARGETS, dropout, np.random.default_rng(1)
        )

    gradients = evaluate_loss()[1]
    for module in (network, filters):  # finite differences need float64 products
        monkeypatch.setattr(module, "multiply_block", operator.matmul)
    weights = [weight.astype(float) for weight in weights]
    for weight, gradient in zip(weights, gradients, strict=True):
        for index in list(np.ndindex(weight.shape))[:: graph.filter.term_count + 1 if order else 1]:
            weight[index] += 1e-6
            upper_loss = evaluate_loss()[0]
            weight[index] -= 2e-6
            assert gradient[index] == pytest.approx(
                (upper_loss - evaluate_loss()[0]) / 2e-6, 1e-5, 1e-6
            )
            weight[index] += 1e-6


@pytest.mark.parametrize("rate", [0, 0.3, 0.9])
def test_dropout_matches_rate_and_preserves_mean(rate):
    masked = network._apply_dropout(np.ones((999, 99), np.float32), rate, np.random.default_rng(0))
    assert (masked == 0).mean() == pytest.approx(rate, abs=0.005)
    assert masked.mean() == pytest.approx(1, abs=0.03)


def test_forward_pass_matches_formula():
    graph, (w1, w2) = make_model(None)
    ah = normalize_symmetric(MATRIX.toarray() + np.eye(14))
    expected = ah @ np.maximum(ah @ FEATURES @ w1, 0) @ w2
    np.testing.assert_allclose(network.compute_logits(graph, [w1, w2]), expected, atol=1e-6)


def test_chebyshev_terms_are_cosines_of_the_spectrum():
    values, vectors = np.linalg.eigh(-normalize_symmetric(MATRIX.toarray()))
    angles = np.arccos(values.clip(-1, 1))
    expected = np.hstack([vectors * np.cos(k * angles) @ vectors.T @ FEATURES for k in range(4)])
    np.testing.assert_allclose(make_model(3)[0].filter.expand_terms(FEATURES), expected, atol=1e-6)


def test_adam_step_equals_learning_rate_for_constant_gradient():
    weights = [np.zeros(2, np.float32)]
    adam = Adam(weights, learning_rate=0.1, weight_decays=(0,))
    for _ in range(3):
        weights = adam.update_weights(weights, [np.array([5.0, -0.01], np.float32)])
    np.testing.assert_allclose(weights[0], [-0.3, 0.3], rtol=1e-5)


def test_weight_decay_is_a_gradient_towards_zero():
    weights = [np.array([2, -3], np.float32)] * 2
    zero_gradients = [np.zeros(2, np.float32) for _ in "ab"]
    updated = Adam(weights, learning_rate=0.1, weight_decays=(0.5, 0)).update_weights(
        weights, zero_gradients
    )
    np.testing.assert_allclose(updated, [[1.9, -2.9], [2, -3]], rtol=1e-6)


def test_training_stops_early_and_keeps_the_best_weights():
    graph, _ = make_model(None)
    wrong_targets = Targets(TARGETS.nodes, (TARGETS.classes + 1) % 3)
    trained = train_model(0, TrainingSet(graph, TARGETS, wrong_targets, 3), GcnSettings(patience=5))
    assert len(trained.losses) == trained.best_epoch + 5
    final_loss = network.compute_cross_entropy(
        network.compute_logits(graph, trained.weights), wrong_targets
    )
    assert final_loss == trained.losses[:, 1].min()


@pytest.mark.parametrize("node_count", [40, 600])
def test_smoothing_decays_as_mu_2_within_components(node_count):
    components = [
        nx.barabasi_albert_graph(node_count, 4, seed=0),
        nx.path_graph(7),
        nx.empty_graph(2),
    ]
    matrix = to_adjacency(nx.disjoint_union_all(components))
    magnitudes = np.abs(
        np.linalg.eigvalsh(normalize_symmetric(matrix.toarray() + np.eye(node_count + 9)))
    )
    mu_2 = np.sort(magnitudes)[-5]  # after the four components' ones
    curve = measure_over_smoothing(
        matrix, np.random.default_rng(0).random((node_count + 9, 6)), 80, Workers(2), seed=0
    )
    assert curve.mu_2 == pytest.approx(mu_2)
    assert (curve.measured <= curve.bound).all()
    assert curve.measured[-1] / curve.measured[-2] == pytest.approx(mu_2, rel=1e-4)


def test_fast_decay_is_measured_below_float32_range():
    matrix = to_adjacency(nx.gnp_random_graph(100, 0.9, seed=0))
    curve = measure_over_smoothing(matrix, np.eye(100, 3), 60, Workers(1), seed=0)
    assert 0 < curve.measured[-1] <= curve.bound[-1] < 1e-60


def test_disjoint_cliques_converge_in_one_step():
    curve = measure_over_smoothing(
        to_adjacency(nx.caveman_graph(200, 3)), np.eye(600, 2), 2, Workers(2), seed=0
    )
    assert curve.mu_2 == 0
    np.testing.assert_allclose(curve.measured, [1, 0, 0], atol=1e-12)


@pytest.mark.parametrize("array_type", [np.array, sparse.csr_array])
@pytest.mark.parametrize(("width", "error"), [(37, 1e-6), (300, 0.1)])
def test_smoothing_is_the_distance_from_the_limit(array_type, width, error):
    features = np.random.default_rng(0).random((14, width))
    ah = normalize_symmetric(MATRIX.toarray() + np.eye(14))
    limit = np.linalg.matrix_power(ah, 2000)
    distances = [
        np.linalg.norm((np.linalg.matrix_power(ah, k) - limit) @ features) for k in range(5)
    ]
    curve = measure_over_smoothing(MATRIX, array_type(features), 4, Workers(2), seed=0)
    np.testing.assert_allclose(curve.measured, np.array(distances) / distances[0], rtol=error)
    assert curve.projected == (width == 300)
