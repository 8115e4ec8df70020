"""A saved model on Spark, and as a Spark ML pipeline stage. The example notebook also fits one."""

import os

import numpy as np
import pytest

import graphsep_spark as gs
from graphsep_spark.errors import InputError
from graphsep_spark.ml import GraphletEmbedder, GraphletModel
from tests.full_results import embed
from tests.networks import generate_communities

pytestmark = pytest.mark.spark
CURRENT_NETWORK, _ = generate_communities(20)
PREVIOUS_NETWORK = CURRENT_NETWORK.subgraph(range(57))
SETTINGS = {"representation": "diffusion", "dim": 4, "partitions": 1}


def create_edge_frame(spark, graph):
    return spark.createDataFrame(list(graph.edges), "src long, dst long").coalesce(1)


@pytest.fixture(scope="module")
def initial_result():
    return embed(PREVIOUS_NETWORK, **SETTINGS)


@pytest.fixture(scope="module")
def expected_vectors(initial_result):
    return np.stack(gs.update(initial_result, CURRENT_NETWORK).by_node("embedding")["vector"])


def test_saved_model_vectors_equal_local_engine(spark, initial_result, expected_vectors, tmp_path):
    path = str(tmp_path / "model")
    GraphletModel(initial_result).setSettings(SETTINGS).save(path)
    model = GraphletModel.load(path)
    model.write().overwrite().save(path)
    nodes = spark.createDataFrame([(node, "a") for node in range(61)], "node int, note string")
    keep_invalid_params = {
        model.edges: create_edge_frame(spark, CURRENT_NETWORK),
        model.handleInvalid: "keep",
    }
    rows = sorted(model.transform(nodes, keep_invalid_params).collect())
    assert np.array_equal([row.features for row in rows], [*expected_vectors, np.zeros(4)])
    with pytest.raises(InputError, match="DataFrame is not saved"):
        model.setEdges(nodes).save(str(tmp_path / "other"))


def test_model_is_saved_where_spark_resolves_its_path(spark, initial_result, tmp_path, monkeypatch):
    """Spark resolves a relative path against the JVM's working directory, not Python's."""
    path = os.path.relpath(tmp_path / "my model", spark._jvm.System.getProperty("user.dir"))
    (working_directory := tmp_path / "a/b/c/d/e/f").mkdir(parents=True)
    monkeypatch.chdir(working_directory)
    for _ in range(2):
        GraphletModel(initial_result).write().overwrite().save(path)
    assert sorted(os.listdir(tmp_path / "my model")) == ["metadata", "run"]
    assert GraphletModel.load(path).summary["graph"]["nodes"] == 57


@pytest.mark.release
def test_fitted_model_returns_row_per_node_and_rejects_unknown_nodes(spark, expected_vectors):
    model = GraphletEmbedder(settings=SETTINGS).fit(create_edge_frame(spark, PREVIOUS_NETWORK))
    current_edges = create_edge_frame(spark, CURRENT_NETWORK)
    rows = sorted(model.transform(current_edges).collect())
    assert model.summary["engine"] == "spark"
    assert model.summary["update"]["nodes_added"] == 3
    assert np.array_equal([row.features for row in rows], expected_vectors)
    with pytest.raises(Exception, match="no node '99'"):
        model.setEdges(current_edges).transform(
            spark.createDataFrame([(99,)], "node int")
        ).collect()
