"""Several networks over the same nodes."""

from contextlib import ExitStack

import networkx as nx
import numpy as np
import pandas as pd
import pytest

import graphsep_spark as gs
from graphsep_spark.cli import main
from graphsep_spark.errors import InputError
from graphsep_spark.graph.layers import read_networks
from graphsep_spark.graphlets.sampling import Sampling
from graphsep_spark.graphlets.stages import get_orbits
from graphsep_spark.runtime.resources import Resources
from graphsep_spark.settings.reading import FileSettings
from graphsep_spark.settings.runtime import RuntimeSettings
from tests.full_results import count
from tests.networks import write_rows

NETWORKS = {
    "physical": nx.powerlaw_cluster_graph(30, 3, 0.5, seed=0),
    "genetic": nx.relabel_nodes(nx.barabasi_albert_graph(25, 4, seed=1), lambda node: 40 - node),
}
ROWS = [(name, u, v, 1 + u % 3) for name, graph in NETWORKS.items() for u, v in graph.edges]
TABLE = pd.DataFrame(ROWS, columns=["kind", "src", "dst", "weight"])


@pytest.fixture
def resources():
    with ExitStack() as cleanup:
        yield Resources(RuntimeSettings(), cleanup)


@pytest.mark.parametrize("is_table", [False, True])
def test_layers_have_own_edges_and_union_indices(resources, is_table):
    settings = FileSettings(network_column="kind", weighted=True) if is_table else FileSettings()
    network = read_networks(resources, TABLE if is_table else NETWORKS, settings)
    ids = network.graph.ids.to_pylist()
    assert sorted(ids) == list(range(41))
    assert network.graph.edge_count == nx.compose_all(NETWORKS.values()).number_of_edges()
    for name, layer in network.layers.items():
        expected = nx.empty_graph(ids)
        expected.add_weighted_edges_from(row[1:] for row in ROWS if row[0] == name)
        matrix = nx.to_numpy_array(expected, ids, weight="weight" if is_table else None)
        assert np.array_equal(layer.read_edge_rows().toarray(), matrix)
        totals = get_orbits(resources, layer, Sampling.from_rate(None, 0)).totals
        assert totals == count(NETWORKS[name]).summary["graphlet_totals"]


def test_command_line_names_networks_after_their_files(tmp_path):
    paths = [write_rows(tmp_path / f"{name}.tsv", graph.edges) for name, graph in NETWORKS.items()]
    main(["embed", *paths, "--out", str(tmp_path / "out"), "--dim", "2"])
    sizes = gs.open_result(tmp_path / "out").summary["graph"]["networks"]
    assert [(size["name"], size["nodes"]) for size in sizes] == [("physical", 30), ("genetic", 25)]


@pytest.mark.parametrize("flag", ["directed", "bipartite", "largest_component"])
def test_unsupported_flag_is_rejected(flag):
    with pytest.raises(InputError, match="not supported with several networks"):
        gs.embed(NETWORKS, **{flag: True})


def test_single_network_command_rejects_network_column():
    with pytest.raises(InputError, match=r"network_column.*It is for embed"):
        gs.count_orbits(TABLE, network_column="kind")
