"""Predictions from Spark DataFrames."""

import numpy as np
import pandas as pd
import pytest

import graphsep_spark as gs
from tests.networks import generate_communities

pytestmark = pytest.mark.spark


def test_ml_vector_features_equal_local_engine(spark):
    from pyspark.ml.linalg import Vectors

    graph, groups = generate_communities(15)
    values = np.random.default_rng(0).random((len(graph), 2))
    ml_vectors = [
        Vectors.sparse(2, {0: a, 1: b}) if a > b else Vectors.dense(a, b) for a, b in values
    ]
    features = spark.createDataFrame(list(enumerate(ml_vectors)), ["node", "features"])
    edges, labels = pd.DataFrame(graph.edges, columns=["src", "dst"]), dict([*groups.items()][3:])
    local = gs.predict(edges, labels, features=values, dim=4, folds=2).by_node("predictions")
    remote = gs.predict(spark.createDataFrame(edges), labels, features=features, dim=4, folds=2)
    predictions = remote["predictions"].toPandas().sort_values("node", ignore_index=True)
    pd.testing.assert_frame_equal(predictions, local)


def test_as_of_and_attribute_only_nodes_equal_local_engine(spark):
    graph, groups = generate_communities(15)
    edges = pd.DataFrame(graph.edges, columns=["src", "dst"])
    edges["time"] = np.where(edges.index % 7, 1, 9)
    labels = pd.DataFrame({"node": list(groups), "label": list(groups.values())})
    labels["time"] = np.where(labels.node % 3, 1, 9)
    table = pd.DataFrame({"node": range(47), "age": np.random.default_rng(0).random(47)})
    spark_edges, spark_labels, spark_table = map(spark.createDataFrame, (edges, labels, table))
    options = {"as_of": 5, "dim": 4, "representation": "line"}
    for name, local, remote in (
        (
            "predictions",
            gs.predict(edges, labels, features=table, **options),
            gs.predict(spark_edges, spark_labels, features=spark_table, **options),
        ),
        (
            "features",
            gs.features(edges, features=table, as_of=5),
            gs.features(spark_edges, features=spark_table, as_of=5),
        ),
    ):
        rows = remote[name].toPandas().sort_values("node", ignore_index=True)
        assert rows.node.max() == 46
        pd.testing.assert_frame_equal(rows, local.by_node(name), atol=1e-4)
