"""Bias and calibration of graphlet counts estimated from edge samples."""

import networkx as nx
import numpy as np
import pytest

import graphsep_spark as gs
from graphsep_spark.graphlets.sampling import Sampling
from tests.brute_force import count_by_brute_force, generate_random_network
from tests.full_results import adjacency, count
from tests.networks import to_orbit_array, to_pair_matrices
from tests.shared_data import DATA, needs_data

NETWORK = generate_random_network(16, 0.55, 1)
ORBITS, ADJACENCIES = count_by_brute_force(nx.to_numpy_array(NETWORK))


@pytest.mark.parametrize("rate", [0.001, 0.1, 0.15, 1 / 3, 0.5, 0.9])
def test_edge_probability_equals_rate(rate):
    probabilities = Sampling(rate, 0).color_probabilities
    assert probabilities.sum() == pytest.approx(1)
    assert (probabilities**2).sum() == pytest.approx(rate)


def assert_unbiased(estimates, expected):
    estimates = np.array(estimates)
    assert (estimates >= 0).all()
    assert not estimates[:, expected == 0].any()
    errors = estimates.std(axis=0, ddof=1) / np.sqrt(len(estimates))
    assert (np.abs(estimates.mean(axis=0) - expected) <= 5 * errors + 1e-9).all()
    assert estimates.mean(axis=0).sum() == pytest.approx(expected.sum(), rel=0.05)


def test_orbit_estimates_are_unbiased_and_3_node_orbits_exact():
    estimates = [
        to_orbit_array(gs.count_orbits(NETWORK, sample_rate=0.6, seed=seed, partitions=1))
        for seed in range(40)
    ]
    assert estimates[0].dtype == np.float64
    assert np.array_equal(estimates[0][:, :4], ORBITS[:, :4])
    assert_unbiased(estimates, ORBITS)


def test_adjacency_estimates_are_unbiased_and_link_no_false_pair():
    results = [adjacency(NETWORK, sample_rate=0.6, seed=seed, partitions=1) for seed in range(30)]
    estimates = [to_pair_matrices(result["adjacency"], 16) for result in results]
    assert np.array_equal(estimates[0][:3], ADJACENCIES[:3])
    assert_unbiased(estimates, ADJACENCIES)
    # The reported totals, and therefore their errors, match the matrices.
    totals = estimates[0][3:].sum(axis=(1, 2)) / 12
    np.testing.assert_allclose(totals, results[0].summary["graphlet_totals"][3:])


def test_sample_is_independent_of_partitioning():
    single_partition, multiple_partitions = (
        {"sample_rate": 0.4, "seed": 7} | partitioning
        for partitioning in ({"partitions": 1}, {"partitions": 5, "task_memory": "20kB"})
    )
    assert gs.count_orbits(NETWORK, **single_partition).equals(
        gs.count_orbits(NETWORK, **multiple_partitions)
    )
    pairs = [
        to_pair_matrices(adjacency(NETWORK, **settings)["adjacency"], 16)
        for settings in (single_partition, multiple_partitions)
    ]
    assert np.array_equal(*pairs)


def test_rate_one_is_exact():
    result = count(NETWORK, sample_rate=1)
    assert np.array_equal(to_orbit_array(result["orbits"]), ORBITS)
    assert result.summary["approximated"] == []


def test_standard_errors_are_calibrated():
    network = nx.to_scipy_sparse_array(nx.powerlaw_cluster_graph(1500, 12, 0.7, seed=0))
    expected = np.array(count(network).summary["graphlet_totals"][3:])
    runs = [count(network, sample_rate=0.1, seed=seed, partitions=1).summary for seed in range(60)]
    estimates = np.array([run["graphlet_totals"][3:] for run in runs])
    reported_errors = np.array([run["graphlet_standard_errors"][3:] for run in runs])
    ratio = np.sqrt(
        np.mean(reported_errors**2, axis=0) / np.mean((estimates - expected) ** 2, axis=0)
    )
    assert ((ratio > 0.75) & (ratio < 1.33)).all()
    assert np.mean(np.abs(estimates - expected) <= 3 * reported_errors) > 0.96


@needs_data
@pytest.mark.parametrize("name", ["chameleon", "blogcatalog", "com-dblp"])
def test_public_dataset_totals_at_rate_0_1(name):
    edges = DATA / name / "edges.tsv.gz"
    expected = count(edges).summary["graphlet_totals"]
    sampled = count(edges, sample_rate=0.1).summary
    tolerance = np.maximum(
        0.02 * np.array(expected), 3 * np.array(sampled["graphlet_standard_errors"])
    )
    assert (np.abs(np.subtract(sampled["graphlet_totals"], expected)) <= tolerance).all()
