"""Prediction from attributes: trees, regression, explanations, updates and `features`."""

import networkx as nx
import numpy as np
import pandas as pd
import pytest
from sklearn.metrics import r2_score

import graphsep_spark as gs

QUICK = {"dim": 4, "folds": 2, "representation": "line"}
NODE_COUNT = 1500
GRAPH = nx.random_regular_graph(4, NODE_COUNT - 10, seed=0)  # the last ten nodes have no edge
RNG = np.random.default_rng(0)
TABLE = pd.DataFrame(RNG.normal(size=(NODE_COUNT, 3)), columns=["age", "income", "noise"])
TABLE = TABLE.assign(city=RNG.choice(["a", "b"], NODE_COUNT)).rename_axis("node").reset_index()
NEIGHBOR_INCOME = np.array([TABLE.income[[*GRAPH.adj.get(u, ())]].sum() / 4 for u in TABLE.node])
IS_LABELED = TABLE.node % 5 > 0


def select_labels(values):
    return pd.DataFrame({"node": TABLE.node, "label": values})[IS_LABELED]


def check_reasons_sum_to_scores(result):
    reasons = result["reasons"]
    terms = reasons.loc[:, "base":].drop(columns="voters", errors="ignore")
    assert terms.sum(axis=1).to_numpy() == pytest.approx(reasons.score, rel=1e-4, abs=1e-3)


@pytest.fixture(scope="module")
def interaction():
    """Classes that depend on the age, in opposite directions in the two cities."""
    classes = np.where((TABLE.age > 0.5) ^ (TABLE.city == "a") & (TABLE.age > -1), "yes", "no")
    return classes, gs.predict(GRAPH, select_labels(classes), features=TABLE, **QUICK)


@pytest.fixture(scope="module")
def regression():
    noise = np.random.default_rng(1).normal(0, 0.5, NODE_COUNT)
    targets = 1000 + 100 * (TABLE.age + 2 * NEIGHBOR_INCOME + noise)
    return targets, gs.predict(GRAPH, select_labels(targets), features=TABLE, **QUICK)


def test_trees_are_chosen_for_an_interaction_and_explained_exactly(interaction):
    classes, result = interaction
    summary, predictions = result.summary["prediction"], result.by_node("predictions")
    assert summary["model"] == "trees" and "significantly better" in result.report()
    assert predictions.node.tolist() == list(range(0, NODE_COUNT, 5))  # isolated nodes included
    assert (predictions.label == classes[::5]).mean() > 0.95
    assert summary["baselines"]["attributes_alone"]["roc_auc"] > 0.97
    assert {row["name"] for row in summary["attributes"][:2]} == {"age", "city"}
    check_reasons_sum_to_scores(result)
    explanation = gs.explain(result, 5).summary["explanation"]["labels"][0]
    assert sum(explanation["groups"].values()) == pytest.approx(explanation["score"], abs=1e-3)
    terms = [term for parts in explanation["attributes"].values() for term in parts.values()]
    assert len(terms) == 8
    assert sum(terms) == pytest.approx(explanation["groups"]["node features"], abs=1e-4)
    linear = gs.predict(GRAPH, select_labels(classes), features=TABLE, model="linear", **QUICK)
    assert linear.summary["prediction"]["roc_auc"] < summary["roc_auc"] - 0.1


def test_forced_trees_do_not_memorize_a_training_nodes_label():
    classes = np.random.default_rng(2).integers(2, size=NODE_COUNT)
    result = gs.predict(GRAPH, select_labels(classes), features=TABLE, model="trees", **QUICK)
    scores = result.by_node("scores")[IS_LABELED]
    assert abs(np.corrcoef(scores.probability, classes[IS_LABELED])[0, 1]) < 0.1
    assert result.summary["prediction"]["verdict"] == "no-signal"


def test_numeric_target_gets_values_intervals_and_attributions(regression):
    targets, result = regression
    summary, predictions = result.summary["prediction"], result.by_node("predictions")
    assert list(predictions) == ["node", "value", "lower", "upper"]
    expected = targets[predictions.node].to_numpy()
    assert summary["r2"] == pytest.approx(r2_score(expected, predictions.value), abs=0.04)
    assert summary["model"] == "linear" and summary["r2"] > 0.85
    is_covered = (predictions.lower <= expected) & (expected <= predictions.upper)
    assert is_covered.mean() == pytest.approx(0.9, abs=0.05)
    assert summary["baselines"]["attributes_alone"]["r2"] == pytest.approx(1 / 2.25, abs=0.06)
    check_reasons_sum_to_scores(result)
    age, income = (
        pd.DataFrame([row[k] for row in result.by_node("reasons").attributes]) for k in (0, 1)
    )
    assert (age["name"][0], income["name"][0]) == ("age", "income")
    assert age.own.to_numpy() == pytest.approx(100 * TABLE.age, abs=35)
    assert np.corrcoef(income.neighbors, NEIGHBOR_INCOME)[0, 1] > 0.95
    assert "R²" in repr(result) and "What each attribute contributes" in result.report()


def test_random_targets_show_no_signal():
    targets = np.random.default_rng(3).normal(size=NODE_COUNT)
    result = gs.predict(GRAPH, select_labels(targets), features=TABLE, **QUICK)
    summary = result.summary["prediction"]
    assert (summary["verdict"], summary["model"]) == ("no-signal", "linear") and summary[
        "r2"
    ] < 0.01


def test_update_reproduces_a_model_with_trees(interaction):
    result = interaction[1]
    updated = gs.update(result, GRAPH, features=TABLE)
    assert updated.summary["prediction"]["stored_weights"]
    for table in ("weights", "trees"):
        assert updated[table].equals(result[table])
    pd.testing.assert_frame_equal(updated["predictions"], result["predictions"], atol=1e-3)


def test_update_applies_the_stored_coefficients_to_new_attributes(regression):
    """A refit would absorb a shift of every node's age in its intercept."""
    result, shifted = regression[1], TABLE.assign(age=TABLE.age + 1)
    updated = gs.update(result, GRAPH, {0: 1234.5}, features=shifted)
    before, after = (run["predictions"].set_index("node").value for run in (result, updated))
    assert updated.summary["prediction"]["stored_weights"] and 0 not in after
    assert (after - before).mean() == pytest.approx(100, abs=25)
    assert updated["labels"].set_index("node").label[0] == "1234.5"


def test_words_are_propagated_over_the_graph():
    graph = nx.random_partition_graph([150] * 3, 0.025, 0.012, seed=0)
    classes, rng = np.arange(450) // 150, np.random.default_rng(0)
    words = 1.0 * (rng.random((450, 300)) < 0.03 + 0.05 * (np.arange(300) % 3 == classes[:, None]))
    labels = {node: classes[node] for node in range(0, 450, 10)}
    with_words, without_words = (
        gs.predict(graph, labels, features=x, **QUICK) for x in (words, None)
    )
    accuracies = [
        (rows.label.astype(int) == classes[rows.node]).mean()
        for rows in (with_words["predictions"], without_words["predictions"])
    ]
    assert accuracies[0] > accuracies[1] + 0.1
    check_reasons_sum_to_scores(with_words)
    updated = gs.update(with_words, graph, features=words)
    pd.testing.assert_frame_equal(updated["predictions"], with_words["predictions"], atol=1e-3)


def test_features_have_readable_names_and_original_units():
    graph = nx.karate_club_graph()
    ages = pd.Series(np.random.default_rng(0).integers(20, 60, 34)).astype(float)
    table = gs.features([*graph.edges], features={"node": ages.index, "age (years)": ages})
    table = table.by_node("features")
    assert table.age_years.tolist() == ages.tolist()
    assert np.expm1(table.log_degree).round().tolist() == [graph.degree[u] for u in graph]
    neighbor_ages = [ages[[*graph[u]]] for u in graph]
    means, maxima = ([aggregate(row) for row in neighbor_ages] for aggregate in (np.mean, np.max))
    assert table.neighbor_mean_of_age_years.tolist() == pytest.approx(means, abs=1e-3)
    assert table.neighbor_soft_maximum_of_age_years.tolist() == pytest.approx(maxima, abs=2.5)
    assert table.triangle_mean_of_age_years.between(20, 60).all()
