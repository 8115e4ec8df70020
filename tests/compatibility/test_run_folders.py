"""Run folders that release 0.3.0 wrote still open, explain and update."""

import numpy as np
import pandas as pd
import pytest

import graphsep_spark as gs
from tests.compatibility.snapshot import COMMAND_LINES, describe_result


@pytest.fixture(autouse=True)
def working_directory(released_directory, monkeypatch):
    monkeypatch.chdir(released_directory)


@pytest.mark.parametrize("name", COMMAND_LINES)
def test_run_folder_opens_whole(name, snapshot):
    released, result = snapshot["runs"][name], gs.open_result(name)
    assert {table: len(result[table]) for table in result.tables} == released["row_counts"]
    assert set(released["summary_keys"]) <= set(describe_result(result)["summary_keys"])
    assert repr(result)
    assert "<h2" in result.report()


@pytest.mark.parametrize("name", ["run", "update", "predict", "predict-terms", "predict-features"])
def test_stored_label_prediction_is_explained(name):
    best = gs.open_result(name)["ranked"].iloc[0]
    assert best["label"] in repr(gs.explain(name, best["node"]))


@pytest.mark.parametrize("name", ["links", "links-bipartite"])
def test_stored_link_is_explained_with_its_probability(name):
    best = gs.open_result(name)["links"].iloc[0]
    explanation = gs.explain(name, best["src"], best["dst"]).summary["pair"]
    assert explanation["probability"] == pytest.approx(best["probability"], abs=1e-4)


@pytest.mark.parametrize(
    ("name", "graph"), [("embed", "today.tsv"), ("embed-weighted", "weighted.csv")]
)
def test_saved_embedding_updates_to_the_released_vectors(name, graph):
    expected = pd.read_parquet(f"{name}-updated.parquet").set_index("node")["vector"]
    actual = gs.update(name, graph)["embedding"].set_index("node")["vector"]
    assert set(actual.index) == set(expected.index)
    np.testing.assert_allclose(np.stack(actual[expected.index]), np.stack(expected), atol=1e-3)


def test_saved_label_model_updates_to_the_released_labels():
    expected = pd.read_parquet("predict-updated.parquet").set_index("node")["label"]
    actual = gs.update("predict", "today.tsv")["predictions"].set_index("node")["label"]
    assert actual.to_dict() == expected.to_dict()


@pytest.mark.parametrize(
    ("name", "table", "keywords"),
    [
        ("run", "predictions", {}),
        ("run-paper", "predictions", {}),
        ("run-terms", "predictions", {}),
        ("update", "predictions", {}),
        ("predict-terms", "predictions", {}),
        ("predict-features", "predictions", {"features": "features.csv"}),
        ("embed-features", "embedding", {"features": "features.csv"}),
    ],
)
def test_saved_model_covers_a_new_node(name, table, keywords):
    assert "90" in set(gs.update(name, "today.tsv", **keywords)[table]["node"])
