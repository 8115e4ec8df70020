"""Excluding hubs from the graphlet adjacencies of large graphs."""

import networkx as nx
import numpy as np
import pytest

from graphsep_spark.graph.loading import read_network
from graphsep_spark.graphlets import hubs
from graphsep_spark.graphlets.stages import get_orbits
from graphsep_spark.pipeline.count import CountArguments
from graphsep_spark.results.run_context import open_run
from graphsep_spark.settings.reading import FileSettings
from tests.brute_force import count_by_brute_force


def generate_power_law_degrees(node_count):
    """Return the sorted degrees of a Pareto distribution with exponent 2.8."""
    return (9 * (np.arange(node_count, 0, -1) / node_count) ** (-1 / 1.8)).astype(np.int64)


def test_remaining_wedges_grow_linearly():
    def count_wedges_per_node(node_count):
        degrees = generate_power_law_degrees(node_count)
        return np.square(degrees[degrees <= hubs.select_max_degree(degrees)]).sum() / node_count

    assert count_wedges_per_node(5_000_000) < 1.01 * count_wedges_per_node(1_000_000)


@pytest.mark.parametrize(
    "degrees",
    [generate_power_law_degrees(100_000), np.full(100_000, 500), np.arange(50_000)],
    ids=["affordable", "regular", "no heavy tail"],
)
def test_hubs_stay_unless_they_dominate_large_graph(degrees):
    assert hubs.select_max_degree(degrees) is None


def test_counts_without_hubs_are_those_of_induced_subgraph(monkeypatch, tmp_path):
    monkeypatch.setattr(hubs, "MAX_EXACT_WEDGES", 1)
    monkeypatch.setattr(hubs, "MAX_HUB_FRACTION", 0.1)
    network = nx.gnp_random_graph(22, 0.2, seed=0)
    network.add_edges_from((hub, node) for hub in (0, 1) for node in range(hub + 1, 22))
    with open_run(CountArguments(network, tmp_path)) as run:
        graph = read_network(run.resources, network, FileSettings()).graph
        subgraph, (note,) = hubs.exclude_hubs(run.resources, graph)
        actual = get_orbits(run.resources, subgraph).to_numpy(graph.id_ranks)
    network.remove_edges_from(list(network.edges([0, 1])))
    assert np.array_equal(actual, count_by_brute_force(nx.to_numpy_array(network))[0])
    assert "2 nodes of degree above" in note.message
