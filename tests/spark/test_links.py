"""Link prediction on Spark."""

import networkx as nx
import pandas as pd
import pytest

import graphsep_spark as gs
from graphsep_spark.prediction.links import candidates, examples

pytestmark = pytest.mark.spark


def test_links_from_dataframe_equal_local_engine(spark, monkeypatch):
    # As for a large network: a single split, with each step distributed over several tasks.
    monkeypatch.setattr(examples, "MIN_HIDDEN_EDGES", 50)
    monkeypatch.setattr(candidates, "MIN_BATCH_WIDTH", 2000)
    edges = list(nx.powerlaw_cluster_graph(200, 4, 0.6, seed=0).edges)
    remote = gs.links(spark.createDataFrame(edges, "src long, dst long"), top=50)
    local = gs.links(edges, top=50)
    assert remote.summary["engine"] == "spark"
    assert remote.summary["links"] == local.summary["links"]
    pd.testing.assert_frame_equal(remote["links"].toPandas(), local["links"])
    node_links = remote["node_links"].toPandas(), local["node_links"]
    pd.testing.assert_frame_equal(
        *(table.sort_values(["src", "rank"], ignore_index=True) for table in node_links)
    )


@pytest.mark.release
def test_times_and_pairs_are_read_from_dataframes(spark):
    edges = nx.powerlaw_cluster_graph(80, 4, 0.6, seed=0).edges
    rows = [(u, v, k % 10) for k, (u, v) in enumerate(edges)]
    frames = (
        pd.DataFrame(rows, columns=["src", "dst", "time"]),
        pd.DataFrame({"src": [70, 3], "dst": [71, 500]}),
    )
    graph, pairs = map(spark.createDataFrame, frames)
    remote, local = gs.links(graph, pairs=pairs), gs.links(frames[0], pairs=frames[1])
    assert remote.summary["links"]["split"] == "time"
    pd.testing.assert_frame_equal(remote["links"].toPandas(), local["links"])
