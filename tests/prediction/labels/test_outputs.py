"""What `predict` claims and writes: verdicts, sides, CSV files and the review queue."""

import networkx as nx
import numpy as np
import pandas as pd
import pytest
from sklearn.metrics import average_precision_score, f1_score, roc_auc_score

import graphsep_spark as gs
from graphsep_spark.errors import InputError
from graphsep_spark.prediction.labels import exports
from tests.networks import generate_communities, write_rows

QUICK = {"dim": 4, "folds": 3, "representation": "line"}


def test_only_the_side_with_labels_is_scored():
    rng = np.random.default_rng(0)
    edges = [(user, user % 2 + 2 * int(k)) for user in range(80) for k in rng.integers(15, size=4)]
    labels = {user: "fm"[user % 2] for user in range(60)}
    result = gs.predict(edges, labels, bipartite=True, label_side="left", **QUICK)
    assert {*result["predictions"].node} == {f"left:{user}" for user in range(60, 80)}
    for table in ("ranked", "reasons", "scores"):
        assert result[table].node.str.startswith("left:").all()
    assert result.summary["prediction"]["unlabelled_nodes"] == 20
    assert "30 nodes on the side without labels" in repr(result)


def test_random_terms_show_no_signal_and_few_are_written():
    graph = nx.gnm_random_graph(600, 2400, seed=0)
    y_true = np.random.default_rng(0).random((500, 30)) < 0.1
    result = gs.predict(graph, [(u, f"t{k}") for u, k in np.argwhere(y_true).tolist()], **QUICK)
    summary, y_true = result.summary["prediction"], y_true[y_true.any(axis=1)]
    all_terms_f1 = f1_score(y_true, np.ones_like(y_true), average="weighted")
    assert summary["baselines"]["chance"]["f1"] == pytest.approx(all_terms_f1, abs=0.005)
    assert summary["f1"] <= summary["baselines"]["chance"]["f1"]
    assert summary["verdict"] == "no-signal" and "no-signal" in repr(result)
    assert "added nothing measurable" in repr(result) and "no-signal" in result.report()
    assert result["predictions"].groupby("node").size().max() <= 2


def test_csv_files_agree_sort_ids_by_number_and_report_a_cut(tmp_path, monkeypatch):
    graph = nx.gnm_random_graph(300, 900, seed=0)
    edges = write_rows(tmp_path / "edges.tsv", graph.edges)
    classes = np.random.default_rng(0).choice(list("abc"), 200, p=[0.5, 0.3, 0.2])
    monkeypatch.setattr(exports, "MAX_SPREADSHEET_ROWS", 600)
    result = gs.predict(edges, dict(enumerate(classes)), tmp_path / "run", **QUICK)
    predictions, ranked = (
        pd.read_csv(tmp_path / f"run/{n}.csv") for n in ("predictions", "ranked")
    )
    assert (
        predictions.node.tolist() == list(range(200, 300)) and ranked.node.is_monotonic_increasing
    )
    assert ranked.query("rank == 1 and not has_label").label.tolist() == predictions.label.tolist()
    assert predictions.probability.min() < 0.4  # the rule assigned other than the likeliest class
    assert ranked["rank"].max() == result.summary["prediction"]["ranks_in_csv"] == 2
    assert any("ranked.csv" in line for line in result.summary["approximated"])


def test_two_classes_get_a_review_queue_and_ranking_metrics(tmp_path):
    graph = nx.random_partition_graph([540, 60], 0.03, 0.008, seed=0)
    y_true = pd.Series(np.arange(600) >= 540)
    labels = y_true.map({True: "fraud", False: "ok"})[::2].to_dict()
    result = gs.predict(graph, labels, tmp_path / "run", **QUICK)
    summary, scores = result.summary["prediction"], result["scores"]
    assert summary["positive_label"] == "fraud" and list(scores) == [
        "node",
        "probability",
        "has_label",
    ]
    assert scores.probability.is_monotonic_decreasing and len(scores) == 600
    assert pd.read_csv(tmp_path / "run/scores.csv").node.tolist() == scores.node.tolist()
    for _, rows in scores.groupby("has_label"):  # a labeled node's score is out of fold
        pair = y_true[rows.node], rows.probability
        assert summary["roc_auc"] == pytest.approx(roc_auc_score(*pair), abs=0.1)
        assert summary["average_precision"] == pytest.approx(
            average_precision_score(*pair), abs=0.2
        )
    chance = summary["baselines"]["chance"]
    assert (chance["roc_auc"], chance["precision_at_k"]) == pytest.approx((0.5, 0.1))
    assert repr(result).index("ROC AUC") < repr(result).index("F1")
    assert "Precision against recall" in result.report()
    inverted = gs.predict(graph, labels, positive_label="ok", **QUICK).by_node("scores")
    assert inverted.probability.to_numpy() == pytest.approx(
        1 - result.by_node("scores").probability
    )
    with pytest.raises(InputError, match="--positive-label is 'spam'"):
        gs.predict(graph, labels, positive_label="spam", **QUICK)


def test_a_random_network_gets_no_credit():
    graph, groups = generate_communities(60)
    networks = {"real": graph, "noise": nx.gnm_random_graph(180, 1500, seed=0)}
    combined, single = (
        gs.predict(g, groups, **QUICK).summary["prediction"] for g in (networks, graph)
    )
    assert combined["f1"] > single["f1"] - 0.02
    assert combined["networks"]["real"]["gain"] > 0.4
    assert not combined["networks"]["noise"]["is_significant"]


def test_as_of_ignores_later_edges_and_labels():
    graph, groups = generate_communities(50)
    edges = pd.DataFrame(graph.edges, columns=["src", "dst"]).assign(time=1)
    labels = pd.DataFrame({"node": list(groups), "label": list(groups.values())})
    labels["time"] = np.where(labels.node % 3, 1, 9)
    labels = pd.concat([labels, labels[1:2], labels[1:2].assign(time=0, label="superseded")])
    later_edges = pd.DataFrame(nx.gnm_random_graph(150, 900, seed=0).edges, columns=["src", "dst"])
    changed_edges = pd.concat([edges, later_edges.assign(time=9)])
    changed_labels = labels.assign(label=np.where(labels.time < 9, labels.label, "group0"))
    first, second = (
        gs.predict(*tables, as_of=5, dim=4, representation="line")
        for tables in ((edges, labels), (changed_edges, changed_labels))
    )
    assert first.by_node("predictions").node.tolist() == list(range(0, 150, 3))
    assert not first.summary["prediction"]["multilabel"]
    pd.testing.assert_frame_equal(first["reasons"], second["reasons"], atol=1e-4)
    assert first.summary["prediction"]["f1"] > 0.9 > 0.6 > second.summary["prediction"]["f1"]


def test_a_small_network_shows_signal_despite_a_confident_error():
    graph = nx.karate_club_graph()
    labels = {node: graph.nodes[node]["club"] for node in range(30)}
    features = np.zeros((34, 40))  # a constant attribute does no harm
    summary = gs.predict([*graph.edges], labels, features=features, **QUICK).summary["prediction"]
    assert summary["verdict"] == "signal" and summary["roc_auc"] > 0.9


def test_as_of_takes_one_table_as_labels_and_vector_features():
    graph, groups = generate_communities(15)
    table = pd.DataFrame({"node": list(groups), "label": list(groups.values())})
    table["time"] = np.where(table.node % 3, 1, 9)
    table["vector"] = np.random.default_rng(0).random((45, 2)).tolist()
    options = {"as_of": 5, "time_column": "none", "label_columns": ["node", "label"]}
    summary = gs.predict([*graph.edges], table, features=table, **options, **QUICK).summary
    assert summary["features"]["column_types"] == {"vector": ["vector"]}
    assert summary["prediction"]["unlabelled_nodes"] == 15
