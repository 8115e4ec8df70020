"""`embed`, `update` and `modules` on several networks."""

import networkx as nx
import numpy as np
import pandas as pd
from sklearn.metrics import adjusted_rand_score

import graphsep_spark as gs
from tests.full_results import embed


def make_partition_graph(groups, seed):
    rng = np.random.default_rng(seed)
    return nx.Graph(np.triu((groups[:, None] == groups) & (rng.random((120, 120)) < 0.3), 1))


NODES = np.arange(120)
NETWORKS = {"a/1": make_partition_graph(NODES // 60, 0), "b": make_partition_graph(NODES % 2, 1)}


def test_each_network_has_its_own_columns(tmp_path):
    networks = NETWORKS | {"b": NETWORKS["b"].subgraph(range(100))}
    result = embed(networks, tmp_path, dim=2, export=["csv"])
    table = pd.read_csv(tmp_path / "embedding.csv", index_col=0).sort_index()
    # Each network has two components, so gpmi1 is factorized too.
    expected_names = [f"network{number}-gpmi{k}" for number in (1, 2) for k in (0, 1)]
    assert list(result.summary["factorizations"]) == expected_names
    assert not table.filter(regex="^b_").loc[100:].to_numpy().any()
    gdv_features = np.stack(gs.embed(networks["a/1"], dim=2)["vector"])[:, -33:]
    np.testing.assert_allclose(table.filter(like="a/1_gdv"), gdv_features / np.sqrt(2), atol=1e-4)
    for prefix, groups in (("a/1", NODES // 60), ("b", NODES[:100] % 2)):
        clusters = table.filter(like=f"{prefix}_gpmi0").to_numpy()[: len(groups)].argmax(axis=1)
        assert adjusted_rand_score(groups, clusters) == 1
    assert "update" not in gs.update(result, NETWORKS["b"]).summary  # refitted, not projected


def test_modules_combine_networks():
    groups = 2 * (NODES // 60) + NODES % 2  # neither network separates all four
    annotations = {node: f"g{group}" for node, group in enumerate(groups)}
    result = gs.find_modules(NETWORKS, annotations, dim=4, modules=4)
    assert adjusted_rand_score(groups, result["modules"].sort_values("node")["module"]) > 0.9
