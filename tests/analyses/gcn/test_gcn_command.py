import networkx as nx
import numpy as np
import pandas as pd
import pytest
from sklearn.metrics import f1_score

from graphsep_spark import gcn
from graphsep_spark.errors import InputError, TooLargeError
from graphsep_spark.report import gcn_section as gcn_sections
from tests.analyses.helpers import build_section_with_chart
from tests.shared_data import DATA, needs_data

GRAPH = nx.planted_partition_graph(3, 30, 0.35, 0.02, seed=0)
LABELS = {node: f"class {node // 30}" for node in GRAPH}
SPLIT = {node: ("train", "val", "test")[node % 3] for node in GRAPH}
TEST_NODES = [node for node in GRAPH if SPLIT[node] == "test"]
FEATURES = np.eye(3).repeat(30, axis=0) + np.random.default_rng(0).normal(0, 0.3, (90, 3))


@pytest.mark.parametrize(
    "options",
    [
        {},
        {"features": FEATURES, "inductive": True},
        {"features": FEATURES, "chebyshev_order": 2},
        {"propagate": "graphlet2"},
        {"gcn_input": ["embedding", "gdv"], "dim": 6},
        {"split": {node: node % 5 for node in GRAPH}},
    ],
    ids=["identity", "inductive", "chebyshev", "triangles", "embedding", "folds"],
)
def test_gcn_learns_planted_communities(options):
    result = gcn(GRAPH, LABELS, epochs=60, **options)
    test_rows = result["gcn_predictions"].query("role == 'test'")
    assert test_rows.label.tolist() == [LABELS[node] for node in test_rows.node]
    assert len(test_rows) == 18
    assert (
        result.summary["gcn"]["test_accuracy"]
        == (test_rows.label == test_rows.predicted).mean()
        > 0.9
    )


def test_unused_labels_are_counted():
    split = {node: role for node, role in SPLIT.items() if node >= 7}
    summary = gcn(GRAPH, LABELS | {900: "class 0"}, split=split, epochs=1).summary
    assert summary["dropped"] == {
        "labels: node not in the network": 1,
        "labels: node in no part of the split": 7,
    }
    assert summary["gcn"]["labels"]["dropped"] == {"node not in the network": 1}
    assert "labels" not in summary


def test_chance_f1_is_reported():
    labels = {node: "rare" if node < 9 else "common" for node in GRAPH}
    result = gcn(GRAPH, labels, split=SPLIT, epochs=1)
    majority_f1 = f1_score(
        [labels[node] for node in TEST_NODES], ["common"] * 30, average="weighted"
    )
    assert result.summary["gcn"]["chance_f1"] == pytest.approx(majority_f1)
    assert "chance f1 0.85" in repr(result)


def test_predictions_are_independent_of_test_labels():
    corrupted_labels = LABELS | dict.fromkeys(TEST_NODES, "class 0")
    first, second = (
        gcn(GRAPH, labels, split=SPLIT, epochs=20) for labels in (LABELS, corrupted_labels)
    )
    assert first["gcn_predictions"].probability.equals(second["gcn_predictions"].probability)


@pytest.mark.parametrize("inductive", [False, True])
def test_only_transductive_training_sees_test_nodes(inductive):
    features, graph = FEATURES.copy(), GRAPH.copy()
    features[TEST_NODES] *= -7
    nx.add_cycle(graph, TEST_NODES)
    options = {"split": SPLIT, "epochs": 10, "inductive": inductive, "propagate": "graphlet1"}
    first, second = (
        gcn(network, LABELS, features=x, gcn_input=["features", "gdv"], **options)["gcn_history"]
        for network, x in ((GRAPH, FEATURES), (graph, features))
    )
    assert first.equals(second) == inductive


@needs_data
def test_cora_from_files(tmp_path):
    edges, labels, features, split = (
        DATA / "cora" / f"{name}.tsv.gz" for name in ("edges", "labels", "features", "split")
    )
    result = gcn(edges, labels, tmp_path, features=features, split=split, gcn_runs=2)
    assert result.summary["gcn"]["nodes"] == {"train": 140, "val": 500, "test": 1000}
    assert result.summary["gcn"]["test_accuracy"] >= 0.81
    decay = result["gcn_smoothing"]
    assert (decay.measured <= decay.bound).all()
    build_section_with_chart(gcn_sections.build_gcn_section, result)


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"gcn_input": ["features"]}, "used together"),
        ({"gcn_input": ["embedding"], "inductive": True}, "fitted on all nodes"),
        ({"propagate": "graphlet9"}, "must be one of"),
        ({"labels": [*LABELS.items(), (0, "class 1")]}, "one label per node"),
        ({"labels": {0: "a", 1: "b"}}, "at least 5 labelled"),
    ],
)
def test_invalid_input_is_rejected(options, message):
    with pytest.raises(InputError, match=message):
        gcn(GRAPH, **{"labels": LABELS} | options)


def test_oversized_hidden_layer_is_rejected():
    with pytest.raises(TooLargeError, match="90 nodes"):
        gcn(GRAPH, pd.Series(LABELS), hidden=10**8)
