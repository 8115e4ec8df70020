"""Run against a real Spark Connect server, which has no GraphFrames jar."""

import subprocess
import sys

import networkx as nx
import numpy as np
import pandas as pd
import pyspark
import pytest

import graphsep_spark as gs
from tests.networks import generate_communities, read_embedding_vectors, to_orbit_array, write_rows
from tests.spark_cluster import start_connect_server

pytestmark = [
    pytest.mark.cluster,
    pytest.mark.skipif(pyspark.__version__ < "4", reason="pyspark 3.5 ships no Connect server"),
]
NETWORK = nx.disjoint_union(generate_communities(20)[0], nx.path_graph(3))

# Runs in a subprocess, because one process cannot have both classic and Connect sessions.
CLIENT_SCRIPT = """
import sys
import graphsep_spark as gs
from graphsep_spark.runtime.spark import SparkEngine
from pyspark.sql import SparkSession

address, edges, out = sys.argv[1:]
spark = SparkSession.builder.remote(address).getOrCreate()
frame = spark.read.csv(edges, sep="\\t", schema="src long, dst long")
gs.count_orbits(frame).write.parquet(out)
assert spark.range(2).count() == 2
assert SparkEngine(spark).slot_count == 3
"""


def test_connect_equals_local_engine(tmp_path):
    edges = write_rows(tmp_path / "edges.tsv", NETWORK.edges)
    with start_connect_server(tmp_path) as address:
        subprocess.run(
            [sys.executable, "-c", CLIENT_SCRIPT, address, edges, tmp_path / "t"], check=True
        )
        command = [sys.executable, "-m", "graphsep_spark", "embed", edges, "--master", address]
        command += ["--representation", "gpmi6", "--dim", "5", "--out", tmp_path / "remote"]
        command += ["--largest-component"]
        subprocess.run(command, check=True)
    actual = to_orbit_array(pd.read_parquet(tmp_path / "t"))
    assert np.array_equal(actual, to_orbit_array(gs.count_orbits(NETWORK)))
    gs.embed(edges, tmp_path / "local", representation="gpmi6", dim=5, largest_component=True)
    assert np.array_equal(
        read_embedding_vectors(tmp_path / "remote"), read_embedding_vectors(tmp_path / "local")
    )
    summary = gs.open_result(tmp_path / "remote").summary
    assert (summary["engine"], summary["graph"]["components_found_by"]) == ("spark", "union-find")
