import networkx as nx
import pytest

import graphsep_spark as gs

UNSAFE_LABELS = ["<script>alert(1)</script>", r"$\oops{$", '遺伝子 "&amp;"']
NETWORK = nx.relabel_nodes(nx.planted_partition_graph(3, 20, 0.5, 0.03, seed=0), "<b>{}".format)


@pytest.fixture(scope="package")
def study():
    labels = {f"<b>{node}": UNSAFE_LABELS[node // 20] for node in range(60) if node % 10}
    settings = {"dim": 4, "folds": 4, "trees": 3, "candidates": ("gpmi0", "gpmi2", "adjacency")}
    return gs.run(NETWORK, labels, baselines=("line",), **settings)
