"""Random labels give no signal, and scores state how they were computed."""

import networkx as nx
import numpy as np
import pandas as pd
import pytest
from sklearn.metrics import f1_score

import graphsep_spark as gs
from tests.shared_data import DATA, needs_data

POINTS = np.random.default_rng(0).normal(size=(240, 4))
CLASS_PRIORS = [
    (0.5, 0.5),
    (0.91, 0.09),
    (0.7, 0.3),
    (0.25, 0.25, 0.25, 0.25),
    (0.6, 0.3, 0.07, 0.03),
]


def evaluate_vectors(vectors, labels, **settings):
    return gs.evaluate(vectors, labels, trees=5, cores=1, **settings).summary["evaluation"]


def test_random_labels_have_no_signal_in_95_percent_of_trials():
    verdicts = []
    for seed in range(100):
        priors = CLASS_PRIORS[seed % len(CLASS_PRIORS)]
        labels = np.random.default_rng(seed).choice(len(priors), len(POINTS), p=priors)
        verdicts.append(evaluate_vectors(POINTS, labels)["verdict"])
    assert verdicts.count("no-signal") >= 95


def test_chance_score_is_better_of_two_baselines():
    imbalanced_labels = np.arange(240) % 10 == 0
    expected = f1_score(imbalanced_labels, np.zeros(240), average="weighted")
    assert evaluate_vectors(POINTS, imbalanced_labels)["chance"]["f1"] == pytest.approx(
        expected, abs=1e-3
    )
    assert evaluate_vectors(POINTS, np.arange(240) % 4)["chance"]["f1"] == pytest.approx(
        0.25, abs=0.01
    )


def test_high_f1_at_chance_is_reported_as_no_signal():
    result = gs.evaluate(POINTS, np.arange(240) % 12 == 0, trees=5)
    scores = result.summary["evaluation"]
    assert scores["linear_svm"]["f1"] > 0.85 and scores["verdict"] == "no-signal"
    assert f"chance {scores['chance']['f1']:.3f}" in repr(result)
    assert f"chance {scores['chance']['f1']:.2f}" in result.report()
    assert "linearly separable:" not in result.report()


def test_rare_class_lowers_pooled_macro_f1():
    labels = np.where(POINTS[:, 0] > 0, "right", "left").astype(object)
    labels[:2] = "rare"
    vectors = np.sign(POINTS[:, :1]) + 0.01 * POINTS[:, 1:]
    assert evaluate_vectors(vectors, labels)["linear_svm"]["macro_f1"] == pytest.approx(
        2 / 3, abs=0.01
    )


@pytest.fixture(scope="module")
def multilabel_dataset():
    """Every fifth node has three terms, and the rest have one."""
    rng = np.random.default_rng(1)
    vectors = rng.normal(size=(1500, 6))
    ranked = np.argsort(-vectors, axis=1)
    rows = [(n, f"t{t}") for n in range(1500) for t in ranked[n, : 3 if n % 5 == 0 else 1]]
    return vectors, pd.DataFrame(rows, columns=["node", "label"])


def test_multilabel_scores_disclose_use_of_true_label_counts(multilabel_dataset):
    vectors, labels = multilabel_dataset
    result = gs.evaluate(vectors, labels[labels.node < 900], trees=5, verdict_terms=3, folds=5)
    predictions = result["predictions"]
    y_true, y_pred = (
        pd.crosstab(rows.node, rows.label).to_numpy()
        for rows in (labels[labels.node >= 900], predictions)
    )
    scores = result.summary["evaluation"]["linear_svm"]
    prediction_f1 = result.summary["prediction"]["f1"]
    assert prediction_f1 == pytest.approx(f1_score(y_true, y_pred, average="weighted"), abs=0.03)
    assert scores["f1"] > prediction_f1 + 0.05
    lines = [line for line in repr(result).splitlines() if "linear SVM 0" in line]
    assert len(lines) == 2 and all("true number of terms" in line for line in lines)
    assert f"{scores['f1']:.3f}" in lines[0] and "for the verdict only" in lines[1]
    assert "true number of terms" in result.report()
    assert result["folds"].groupby("classifier").subsample.all().to_dict() == {
        "linear_svm": False, "random_forest": True, "rbf_svm": True,
    }  # fmt: skip


def test_random_terms_have_no_signal(multilabel_dataset):
    vectors, labels = multilabel_dataset
    assert evaluate_vectors(vectors[::-1], labels[labels.node < 500])["verdict"] == "no-signal"


def test_training_subsample_is_reported():
    vectors = np.random.default_rng(2).normal(size=(5000, 3))
    labels = dict(enumerate(vectors[:4000, 0] > 0))
    result = gs.evaluate(vectors, labels, trees=2, train_nodes=300, verdict_nodes=100)
    assert "trained on 300 and was tested on 34 of the 4,000" in str(result.summary["approximated"])
    predictions = result["predictions"]
    assert predictions.node.tolist() == list(range(4000, 5000))
    assert np.mean((predictions.label.str.lower() == "true") == (vectors[4000:, 0] > 0)) > 0.97


def test_all_components_are_embedded_scored_and_predicted():
    """The graph has more components than the embedding has dimensions."""
    components = [nx.cycle_graph(15), *(nx.path_graph(5 + i % 4) for i in range(60))]
    component_ids = np.repeat(np.arange(61), list(map(len, components)))
    classes = np.random.default_rng(0).integers(3, size=61)[component_ids]
    labels = {node: f"c{classes[node]}" for node in range(len(classes)) if node % 6}
    graph = nx.disjoint_union_all(components)
    embedded = gs.embed(graph, dim=32)
    assert embedded.node.tolist() == list(graph)
    for result in (
        gs.evaluate(embedded, labels, trees=5, folds=5),
        gs.run(graph, labels, dim=32, trees=5, folds=5, candidates=["gpmi0", "deepwalk"]),
    ):
        assert result.summary["evaluation"]["labelled_nodes"] == len(labels)
        assert result.summary["evaluation"]["linear_svm"]["f1"] > 0.85
        predictions = result.by_node("predictions")
        assert predictions.node.tolist() == list(range(0, len(classes), 6))
        assert np.mean(predictions.label == [f"c{c}" for c in classes[::6]]) > 0.85
        assert not result.summary["dropped"]


@pytest.mark.parametrize(
    ("settings", "expected_count"),
    [
        ({}, 7),
        ({"largest_component": True}, 4),
        ({"preset": "paper"}, 4),
        ({"preset": "paper", "all_components": True}, 7),
    ],
)
def test_largest_component_follows_option_and_preset(settings, expected_count):
    graph = nx.disjoint_union(nx.path_graph(4), nx.path_graph(3))
    assert (
        len(gs.embed(graph, representation="line", dim=2, max_rounds=5, **settings))
        == expected_count
    )


@needs_data
def test_cora_embeds_all_nodes():
    vectors = np.stack(gs.embed(DATA / "cora/edges.tsv.gz")["vector"])
    assert len(vectors) == 2708 and np.linalg.norm(vectors, axis=1).min() > 0.5
