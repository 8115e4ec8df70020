"""A scheduled job from Delta tables to Delta tables, as the Databricks bundle runs it."""

import subprocess
import sys

import pytest

from tests.spark_cluster import LOOPBACK_OPTIONS, ROOT, SPARK_BIN, build_environment, fetch_jars

pytestmark = pytest.mark.release
JARS = ["io.delta:delta-spark_4.3_2.13:4.5.0", "io.delta:delta-storage:4.5.0"]
SETTINGS = {
    "sql.extensions": "io.delta.sql.DeltaSparkSessionExtension",
    "sql.catalog.spark_catalog": "org.apache.spark.sql.delta.catalog.DeltaCatalog",
    "sql.sources.default": "delta",
    "sql.shuffle.partitions": 2,
    "databricks.delta.snapshotPartitions": 1,
}
NIGHTLY_SCRIPT = """
import io, os
from contextlib import redirect_stderr

import numpy as np
from pyspark.sql import SparkSession

import graphsep_spark as gs
from graphsep_spark.cli import main
from graphsep_spark.embedding.provenance import read_seen_labels
from tests.networks import generate_communities

spark = SparkSession.builder.getOrCreate()
spark.sparkContext.setLogLevel("ERROR")
network, groups = generate_communities(12)
spark.sql("CREATE SCHEMA graph")
spark.createDataFrame(list(network.edges), "src long, dst long").write.saveAsTable("graph.edges")
spark.createDataFrame(groups.items(), "node long, label string").write.saveAsTable("graph.labels")


def run_job(*command):
    with redirect_stderr(log := io.StringIO()):
        try:
            main([*command, "--engine=spark", "--partitions=2"])
        except SystemExit:
            raise AssertionError(log.getvalue())
    return "are unchanged" in log.getvalue()


def get_version(table):
    return spark.sql(f"DESCRIBE HISTORY graph.{table} LIMIT 1").first().version


def read_degrees(table):
    return {row.node: row.o0 for row in spark.table(table).collect()}


run = ["run", "graph.edges", "--labels=graph.labels", "--out=run", "--table-prefix=graph.night"]
run += ["--candidates=gpmi0,gpmi1", "--dim=3", "--trees=3", "--folds=2"]
assert not run_job(*run)
local = gs.run(network, groups, candidates=["gpmi0", "gpmi1"], dim=3, trees=3, folds=2)
vectors = [row.vector for row in spark.table("graph.night_embedding").orderBy("node").collect()]
assert np.array_equal(vectors, np.stack(local.by_node("embedding")["vector"]))
assert read_seen_labels(spark.table("graph.night_embedding"))
assert read_degrees("graph.night_orbits") == dict(network.degree)

spark.sql("DROP TABLE graph.night_orbits")
assert run_job(*run)
assert get_version("night_embedding") == 0
assert read_degrees("graph.night_orbits") == dict(network.degree)

# Read by path; the directory still contains the files of deleted rows.
edges = f"delta.`{os.path.abspath('spark-warehouse/graph.db/edges')}`"
count = ["count", edges, "--out=counted", "--table-prefix=graph.day"]
assert not run_job(*count)
assert run_job(*count)
spark.sql("DELETE FROM graph.edges WHERE src = 0")
network.remove_edges_from(list(network.edges(0)))
assert not run_job(*count)
assert get_version("day_orbits") == 1
expected = {node: degree for node, degree in network.degree if degree}
assert read_degrees("graph.day_orbits") == expected
"""


def test_nightly_delta_job_recomputes_only_on_change(tmp_path):
    (tmp_path / "nights.py").write_text(NIGHTLY_SCRIPT)
    command = [SPARK_BIN / "spark-submit", "--master", "local[2]", *LOOPBACK_OPTIONS]
    command += ["--jars", ",".join(fetch_jars(JARS, tmp_path))]
    for name, value in SETTINGS.items():
        command += ["--conf", f"spark.{name}={value}"]
    variables = build_environment(PYSPARK_DRIVER_PYTHON=sys.executable, PYTHONPATH=str(ROOT))
    subprocess.run([*command, "nights.py"], cwd=tmp_path, env=variables, check=True)
