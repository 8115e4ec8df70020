"""Directed, weighted and bipartite graphs are the same on Spark as on the local engine."""

import networkx as nx
import numpy as np
import pandas as pd
import pytest

from graphsep_spark.embedding.matrices.building import build_matrix
from graphsep_spark.embedding.matrices.representations import get_representation
from graphsep_spark.graph.loading import read_network
from graphsep_spark.graphlets.directed import get_directed_orbits
from graphsep_spark.graphlets.stages import get_orbits
from graphsep_spark.pipeline.count import CountArguments
from graphsep_spark.results.run_context import open_run
from graphsep_spark.settings.embedding import MatrixSettings
from graphsep_spark.settings.reading import FileSettings

pytestmark = pytest.mark.spark
RNG = np.random.default_rng(0)
ROWS = pd.DataFrame(RNG.integers(0, [20, 20, 9], (200, 3)), columns=["src", "dst", "weight"])


def test_directed_weighted_dataframe_equals_local_engine(spark, tmp_path):
    results = []
    for source in (ROWS, spark.createDataFrame(ROWS).repartition(2)):
        args = CountArguments(
            source, tmp_path / str(len(results)), directed=True, weighted=True, partitions=2
        )
        with open_run(args) as run:
            network = read_network(run.resources, source, args.select_settings(FileSettings))
            orbits = get_directed_orbits(run.resources, network.graph)
            gpmi_in = get_representation("gpmi-in")
            matrix = build_matrix(run.resources, network.graph, gpmi_in, MatrixSettings(), 0)
            values = (
                orbits.counts.read_all().tolist(),
                (matrix.blocks.read_all() @ np.eye(20)).tolist(),
            )
            five_node_counts = (
                get_orbits(run.resources, network.graph, graphlet_size=5).to_numpy().tolist()
            )
            results.append(
                (network.key, network.summary_records[1:], orbits.census, values, five_node_counts)
            )
    assert results[0] == results[1]
    arcs = nx.DiGraph(ROWS.query("weight > 0 and src != dst")[["src", "dst"]].values.tolist())
    assert orbits.census.triads == nx.triadic_census(arcs)


def test_bipartite_weighted_file_equals_local_engine(spark, tmp_path):
    ROWS.to_csv(path := tmp_path / "edges.csv", index=False)
    results = []
    for engine in ("local", "spark"):
        flags = {"bipartite": True, "weighted": True, "partitions": 1, "engine": engine}
        args = CountArguments(path, tmp_path / engine, **flags)
        with open_run(args) as run:
            network = read_network(run.resources, path, args.select_settings(FileSettings))
            results.append((network.key, network.summary_records))
    assert results[0] == results[1]


@pytest.mark.parametrize(
    ("convert_ids", "flags"),
    [
        (lambda ids: 3 * ids, {}),
        (lambda ids: (ids - 9) * 10**17, {"directed": True}),
        (lambda ids: "é" + ids.astype(str), {"weighted": True}),
    ],
)
def test_any_id_type_with_loops_and_duplicates_equals_local_engine(
    spark, tmp_path, convert_ids, flags
):
    rows = ROWS.assign(src=convert_ids(ROWS["src"]), dst=convert_ids(ROWS["dst"]))
    rows.loc[len(rows)] = [convert_ids(pd.Series([25]))[0]] * 2 + [1]  # a node with only a loop
    results = []
    for source in (rows, spark.createDataFrame(rows).repartition(3)):
        args = CountArguments(source, tmp_path / str(len(results)), partitions=30, **flags)
        with open_run(args) as run:
            network = read_network(run.resources, source, args.select_settings(FileSettings))
            results.append((network.key, network.summary_records[1:]))
    assert results[0] == results[1]
