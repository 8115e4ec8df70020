"""`predict` and `explain`, as users call them."""

import networkx as nx
import numpy as np
import pandas as pd
import pytest
from scipy.special import expit
from sklearn.metrics import f1_score

import graphsep_spark as gs
from graphsep_spark.cli import main
from graphsep_spark.errors import InputError
from graphsep_spark.evaluation.calibration import Calibration
from graphsep_spark.prediction.labels import base_models, inputs
from tests.dask_cluster import start_dask_cluster
from tests.networks import generate_communities, write_rows

QUICK = {"dim": 8, "folds": 3}


@pytest.fixture(scope="module")
def blocks():
    """Groups that overlap enough to leave a third of the answers wrong. Half are withheld."""
    graph = nx.random_partition_graph([1000, 700, 700], 0.004, 0.0012, seed=0)
    y_true = pd.Series(
        {node: f"c{block}" for node, block in graph.nodes(data="block")}
    ).sort_index()
    return graph, y_true, gs.predict(graph, y_true[::2].to_dict(), dim=8)


@pytest.fixture(scope="module")
def terms():
    """A gene has each of its group's four terms with a chance of a half."""
    graph, groups = generate_communities(40, 8)
    rng = np.random.default_rng(0)
    rows = [(n, f"{groups[n]}-{k}") for n in graph for k in range(4) if rng.random() < 0.5]
    labels = pd.DataFrame(rows, columns=["node", "label"])
    names = {term: f"=name of {term}" for term in labels.label}
    return graph, labels, names


def test_withheld_labels_confirm_the_score_and_the_probabilities(blocks):
    graph, y_true, result = blocks
    predicted, summary = result.by_node("predictions"), result.summary["prediction"]
    assert predicted.node.tolist() == y_true.index[1::2].tolist()
    # One half can be 0.04 easier than the other by chance. Swapping the halves cancels that.
    swapped = gs.predict(graph, y_true[1::2].to_dict(), dim=8)
    gaps = [
        run.summary["prediction"]["f1"]
        - f1_score(withheld, run.by_node("predictions").label, average="weighted")
        for run, withheld in ((result, y_true[1::2]), (swapped, y_true[::2]))
    ]
    assert np.mean(gaps) == pytest.approx(0, abs=0.02)
    is_correct = predicted.label.to_numpy() == y_true[1::2].to_numpy()
    assert Calibration.from_predictions(predicted.probability.to_numpy(), is_correct).error < 0.05
    assert predicted.probability.to_numpy() == pytest.approx(expit(predicted.score), abs=1e-6)
    baselines = summary["baselines"]
    assert summary["f1"] > max(baselines["label_spreading"]["f1"], baselines["link"]["f1"]) - 0.01
    assert baselines["link"]["f1"] > baselines["chance"]["f1"] + 0.1
    assert "added nothing measurable" in repr(result)


def test_ranked_holds_what_a_node_lacks(blocks):
    _, y_true, result = blocks
    ranked = result["ranked"]
    assert list(ranked) == [
        "node",
        "label",
        "name",
        "rank",
        "probability",
        "predicted",
        "has_label",
    ]
    known = ranked[ranked.node % 2 == 0]
    assert (known.label.to_numpy() != y_true[known.node].to_numpy()).all() and len(known) == 2400
    unknown = ranked[ranked.node % 2 == 1].pivot(index="node", columns="rank", values="probability")
    assert unknown.sum(axis=1).to_numpy() == pytest.approx(1, abs=1e-5)
    assert (np.diff(unknown.loc[:, 2:], axis=1) <= 0).all()
    assert (ranked.has_label == (ranked.node % 2 == 0)).all()
    first_rows = ranked.query("rank == 1 and not has_label")
    assert first_rows.equals(ranked[ranked.predicted])
    assert first_rows.label.tolist() == result["predictions"].label.tolist()


def test_the_tables_of_classes_agree(blocks):
    result = blocks[2]
    counts = result["confusion"].pivot(index="label", columns="predicted", values="nodes")
    classes = result["classes"].set_index("label").sort_index()
    assert counts.sum(axis=1).tolist() == classes.nodes.tolist() == [500, 350, 350]
    assert classes.precision.to_numpy() == pytest.approx(np.diag(counts) / counts.sum().to_numpy())


def test_the_reasons_add_up_and_name_true_voters(blocks):
    graph, y_true, result = blocks
    reasons = result["reasons"]
    parts = reasons.loc[:, "base":].drop(columns="voters")
    assert parts.sum(axis=1).to_numpy() == pytest.approx(reasons.score, abs=1e-3)
    for row in reasons[reasons.node % 2 == 1][-60:].itertuples():
        same_class_neighbors = [
            other for other in graph[row.node] if other % 2 == 0 and y_true[other] == row.label
        ]
        for voter in row.voters:
            assert voter["node"] % 2 == 0 and y_true[voter["node"]] == row.label
            if voter["graphlet"] == "edge":
                assert voter["node"] in same_class_neighbors and voter["share"] == pytest.approx(
                    1 / len(same_class_neighbors)
                )
        assert len(row.voters) or not same_class_neighbors
    explanation = gs.explain(result, 7).summary["explanation"]["labels"][0]
    assert (
        explanation["label"] == result.by_node("predictions").label[3] and explanation["assigned"]
    )
    assert sum(explanation["graphlets"].values()) == pytest.approx(explanation["groups"]["votes"])
    with pytest.raises(InputError, match="no node 'x'"):
        gs.explain(result, "x")


def test_random_labels_score_at_chance(blocks):
    classes = np.random.default_rng(0).choice(3, 2400, p=[0.6, 0.3, 0.1])
    summary = gs.predict(blocks[0], classes, **QUICK).summary["prediction"]
    assert summary["f1"] == pytest.approx(summary["baselines"]["chance"]["f1"], abs=0.03)
    assert summary["calibration"]["error"] < 0.05
    assert (summary["verdict"], summary["model"]) == ("no-signal", "linear")


def test_graphlets_tell_roles_that_edges_cannot():
    """Every node has four edges: in a clique of five, or in a torus."""
    pieces = [nx.complete_graph(5)] * 30 + [nx.grid_2d_graph(5, 5, periodic=True)] * 6
    graph = nx.disjoint_union_all(pieces)
    labels = {node: "clique" if node < 150 else "torus" for node in graph}
    split = {node: "train" if node < 75 or 150 <= node < 225 else "test" for node in graph}
    result = gs.predict(graph, labels, split=split, dim=4)
    summary = result.summary["prediction"]
    assert summary["f1"] == 1 and summary["baselines"]["label_spreading"]["f1"] < 0.6
    marks = result["classes"].set_index("label")
    assert {mark["graphlet"] for mark in marks.graphlets["clique"]} == {0, 2, 8}
    assert all(abs(mark["z_score"]) == pytest.approx(1, abs=1e-3) for mark in marks.orbits["torus"])


def test_many_terms_share_one_model(terms, tmp_path):
    graph, labels, names = terms
    write_rows(tmp_path / "names.tsv", names.items())
    shown = labels[labels.node % 4 > 0]
    result = gs.predict(graph, shown, tmp_path / "run", term_names=tmp_path / "names.tsv", **QUICK)
    hidden = labels[labels.node % 4 == 0]
    predicted = result["predictions"].query("node in @hidden.node")
    y_true, y_pred = (pd.crosstab(rows.node, rows.label) for rows in (hidden, predicted))
    y_true, y_pred = y_true.align(y_pred, fill_value=0)
    summary = result.summary["prediction"]
    assert summary["f1"] == pytest.approx(f1_score(y_true, y_pred, average="weighted"), abs=0.08)
    assert summary["f1"] > 0.55 > 0.25 > summary["baselines"]["chance"]["f1"]
    ranked = result["ranked"]
    assert ranked.merge(shown).empty and {*ranked.node} == {*graph}
    assert (ranked["name"] == ranked.label.map(names)).all()
    sheet = pd.read_csv(tmp_path / "run/ranked.csv")
    assert len(sheet) == len(ranked) and sheet["name"].str.startswith("'=name").all()
    parts = result["reasons"].loc[:, "base":].drop(columns="voters").sum(axis=1)
    assert parts.to_numpy() == pytest.approx(result["reasons"].score, abs=1e-3)
    assert "=name of group" in result.report()


def test_features_of_every_kind_are_used():
    graph, rng = nx.gnm_random_graph(300, 900, seed=0), np.random.default_rng(0)
    classes = rng.integers(3, size=300)
    colors = np.array(["Red", "green", "BLUE"], object)[classes]
    frame = pd.DataFrame({"node": range(300), "colour": colors, "age": rng.normal(size=300)})
    frame.loc[::10, "colour"], frame.loc[::7, "age"] = None, np.nan
    result = gs.predict(graph, classes, features=frame, **QUICK)
    assert result.summary["prediction"]["f1"] > 0.88
    assert result.summary["prediction"]["baselines"]["edges_alone"]["f1"] > 0.88
    assert any("43 gaps" in line for line in result.summary["approximated"])
    with pytest.raises(InputError, match="copy of the labels in 'colour'"):
        gs.predict(graph, frame.colour.dropna().to_dict(), features=frame)


def test_direction_lets_the_votes_tell_in_from_out():
    """A node points to the next class. Undirected, that and the previous one look alike."""
    rng = np.random.default_rng(0)
    arcs = [(n, (n + 1) % 4 + 4 * int(k)) for n in range(240) for k in rng.integers(60, size=2)]
    labels = {node: node % 4 for node in range(240)}
    result = gs.predict(arcs, labels, directed=True, train_share=0.3, **QUICK)
    assert result.summary["prediction"]["f1"] > 0.85
    assert "votes: incoming edge" in result["reasons"]


def test_only_a_named_graphlet_votes_beside_the_edges():
    reasons = gs.predict(*generate_communities(12), representation="gpmi2", **QUICK)["reasons"]
    assert [name for name in reasons if "votes" in name] == ["votes: edge", "votes: triangle"]


def test_the_command_line_and_a_shared_run_directory(tmp_path, capsys):
    graph, groups = generate_communities(20)
    edges = write_rows(tmp_path / "edges.tsv", graph.edges)
    labels = write_rows(tmp_path / "labels.tsv", list(groups.items())[1:])
    out = str(tmp_path / "run")
    gs.embed(edges, out, dim=8)
    main(["predict", edges, "--labels", labels, "--out", out, "--dim", "8"])
    assert "label spreading" in capsys.readouterr().out
    main(["explain", out, "0"])
    assert "group0: probability" in capsys.readouterr().out
    alone = gs.open_result(out)["ranked"]
    with pytest.raises(InputError, match="predictions of `graphsep predict`"):
        gs.evaluate(out, labels, out)
    study = gs.run(edges, labels, out, dim=8, trees=2, candidates=["gpmi0"], overwrite=True)
    pd.testing.assert_frame_equal(study["ranked"], alone)
    with pytest.raises(InputError, match=r"embedding\.parquet"):
        gs.predict(edges, labels, out)


@pytest.mark.cluster
def test_dask_workers_give_the_same(monkeypatch):
    graph, groups = generate_communities(400)
    labels = {node: group for node, group in groups.items() if node % 3}
    split = {node: "train" if node % 2 else "test" for node in labels}
    rng = np.random.default_rng(0)
    features = {"node": list(graph), "age": rng.random(1200), "x": rng.random((1200, 33)).tolist()}
    options = {"split": split, "dim": 4, "features": features, "model": "trees"}
    monkeypatch.setattr(base_models, "FULL_BUDGET", base_models.PropagationBudget(4, 1.0, (2,)))
    local = gs.predict(graph, labels, **options)
    for module in (base_models, inputs):  # or so small a graph would stay on the driver
        monkeypatch.setattr(module, "MAX_BROADCAST_ROWS", 0)
    with start_dask_cluster() as cluster:
        remote = gs.predict(graph, labels, dask=cluster.address, **options)
    assert remote.summary["prediction"] == local.summary["prediction"]
    pd.testing.assert_frame_equal(remote["ranked"], local["ranked"])
