"""The Spark engine inside a caller's own session."""

import json
import math
from pathlib import Path

import networkx as nx
import numpy as np
import pytest

import graphsep_spark as gs
from graphsep_spark.errors import InputError
from graphsep_spark.io.nodes.vectors import iter_vector_batches
from graphsep_spark.runtime.spark import SparkEngine
from graphsep_spark.runtime.spark_session import open_spark
from graphsep_spark.runtime.workers import Workers
from graphsep_spark.settings.reading import ReadingSettings
from graphsep_spark.settings.runtime import RuntimeSettings
from tests.brute_force import count_by_brute_force, generate_random_network
from tests.full_results import adjacency, count, embed
from tests.networks import generate_communities, to_orbit_array, to_pair_matrices
from tests.shared_data import DATA, needs_data

pytestmark = pytest.mark.spark


def create_edge_frame(spark, network):
    return spark.createDataFrame(list(network.edges), "source int, target int").repartition(3)


@pytest.mark.parametrize(
    ("density", "split"),
    [(0.3, {"partitions": 1}), (0.7, {"partitions": 3}), (0.45, {"task_memory": "12kB"})],
)
def test_dataframe_results_equal_brute_force(spark, density, split):
    network = generate_random_network(18, density, 4)
    orbits, matrices = count_by_brute_force(nx.to_numpy_array(network))
    frame = create_edge_frame(spark, network)
    assert np.array_equal(to_orbit_array(gs.count_orbits(frame, **split).toPandas()), orbits)
    pairs = gs.graphlet_adjacency(frame, **split)
    assert pairs.schema.simpleString() == "struct<graphlet:int,src:bigint,dst:bigint,count:bigint>"
    assert np.array_equal(to_pair_matrices(pairs.toPandas(), 18), matrices)


def test_irregular_csv_equals_local_engine(spark, tmp_path):
    rows = ["Our network", "", "Source;Target;Weight", "007;7;1", "7;007;0", "nan;NA;2", "# note"]
    rows += ["null;é;1", "c;c;1", "\U0001f600;�;3", f"{2**60 + 1};nan;1", "x;y;-1", "7;nan;5"]
    (tmp_path / "edges.csv").write_bytes("\r\n".join(rows).encode("utf-8-sig"))
    local, remote = (
        count(tmp_path / "edges.csv", tmp_path / f"{engine} [1] 5%", engine=engine, min_weight=0)
        for engine in ("local", "spark")
    )
    assert remote["orbits"].equals(local["orbits"])
    assert len(local.summary["dropped"]) == 4
    for key in ("graph", "dropped", "input", "graphlet_totals"):
        assert remote.summary[key] == local.summary[key]


@needs_data
@pytest.mark.parametrize(
    "name", ["biogrid.tab3.txt", "9606.protein.links.detailed.v12.0.txt.gz", "coxpresdb",
             "karate.mtx", "football.gml", "galFiltered.sif"],
)  # fmt: skip
def test_published_formats_equal_local_engine(spark, tmp_path, name):
    local, remote = (
        count(DATA / "formats" / name, tmp_path / engine, engine=engine, partitions=1)
        for engine in ("local", "spark")
    )
    assert (
        remote.summary["commands"]["count"]["graph"] == local.summary["commands"]["count"]["graph"]
    )
    assert remote.summary["dropped"] == local.summary["dropped"]


@pytest.mark.parametrize(
    ("text", "message"), [("a b\nb c\nd\ne f\n", r"edges.txt, line 3"), ("a a\n", "no edges")]
)
def test_task_error_propagates_as_input_error(spark, tmp_path, text, message):
    (tmp_path / "edges.txt").write_text(text)
    with pytest.raises(InputError, match=message):
        count(tmp_path / "edges.txt", engine="spark")


def test_sampling_and_top_k_equal_local_engine(spark):
    network, settings = generate_random_network(25, 0.4, 2), {"sample_rate": 0.5, "top_k": 4}
    local = adjacency(network, graphlets=[3, 7], **settings)
    remote = adjacency(
        create_edge_frame(spark, network), graphlets=[3, 7], partitions=2, **settings
    )
    assert remote.summary["graphlet_totals"] == local.summary["graphlet_totals"]
    actual = to_pair_matrices(remote["adjacency"].toPandas(), 25)
    assert np.array_equal(actual, to_pair_matrices(local["adjacency"], 25))


def test_graphframe_embedding_leaves_session_unchanged(spark, monkeypatch):
    from graphframes import GraphFrame

    monkeypatch.setattr("graphsep_spark.graph.components.MAX_DRIVER_FOREST_EDGES", -1)
    network = nx.disjoint_union_all(
        [nx.path_graph(4), generate_communities(20)[0], nx.empty_graph(1)]
    )
    graph = GraphFrame(
        spark.range(len(network)), create_edge_frame(spark, network).toDF("src", "dst")
    )
    initial_config = spark.sql("SET").collect()
    result = embed(graph, representation="gpmi1", dim=5, largest_component=True)
    assert spark.sql("SET").collect() == initial_config
    assert spark.sparkContext.getCheckpointDir() is None
    assert result.summary["graph"]["components_found_by"] == "graphframes"
    assert sorted(row.node for row in result["left_out"].collect()) == [0, 1, 2, 3, 64]
    local = gs.embed(network, representation="gpmi1", dim=5, largest_component=True)
    actual = result["embedding"].orderBy("node").toPandas()
    assert np.array_equal(np.stack(actual["vector"]), np.stack(local["vector"]))

    graph_with_column = GraphFrame(graph.vertices.selectExpr("id", "-id AS mine"), graph.edges)
    degrees = spark.createDataFrame([(str(n), d) for n, d in network.degree], "node string, d int")
    joined = gs.to_graphframe(graph_with_column, result, degrees)
    vertices = joined.vertices.orderBy("id").toPandas()
    assert list(vertices) == ["id", "mine", "vector", "d"]
    assert vertices["d"].tolist() == [degree for _, degree in network.degree]
    assert vertices["id"][vertices["vector"].isna()].tolist() == [0, 1, 2, 3, 64]
    assert np.array_equal(np.stack(vertices["vector"].dropna()), np.stack(local["vector"]))
    assert joined.edges is graph.edges
    with pytest.raises(InputError, match="'vector' already"):
        gs.to_graphframe(joined, result)
    with pytest.raises(InputError, match="several rows"):
        gs.to_graphframe(graph, degrees.union(degrees))


def test_example_notebook_runs(spark, monkeypatch, tmp_path):
    monkeypatch.chdir(tmp_path)
    notebook = json.loads((Path(__file__).parents[2] / "docs/example.ipynb").read_text())
    namespace = {}
    for cell in notebook["cells"]:
        if cell["cell_type"] == "code":
            exec("".join(cell["source"]), namespace)
    assert namespace["spark"] is spark
    assert spark.table("node_vectors").count() == spark.table("node_orbits").count() == 360
    assert spark.table("scored_authors").count() == 400
    assert namespace["updated"].summary["update"]["nodes_added"] == 40
    assert namespace["accuracy"] > 0.75
    assert namespace["scores"].mean() > 0.75
    assert "linear" in namespace["result"]._repr_html_()


def test_shuffle_delivers_records_on_both_engines(spark):
    """Cover an odd record width, chunks larger than a row batch, and an empty receiver."""
    record_dtype = np.dtype([("value", np.int64), ("sender", np.uint8)])

    def emit_records(sender):
        for receiver, size in ((0, 5_000_000 * (sender == 1)), (2, 1), (11, 1000)):
            records = np.empty(size, record_dtype)
            records["value"], records["sender"] = np.arange(size), sender
            yield receiver, records

    def sum_records(receiver, chunks):
        sums = [
            (len(chunk), int(chunk["value"].sum()), int(chunk["sender"].sum())) for chunk in chunks
        ]
        return receiver, *np.sum([(0, 0, 0), *sums], axis=0).tolist()

    expected = [(receiver, 0, 0, 0) for receiver in range(12)]
    expected[0] = 0, 5_000_000, math.comb(5_000_000, 2), 5_000_000
    expected[2], expected[11] = (2, 3, 0, 3), (11, 3000, 3 * math.comb(1000, 2), 3000)
    for engine in (SparkEngine(spark), Workers(2)):
        assert (
            engine.shuffle(emit_records, range(3), record_dtype, sum_records, range(12)) == expected
        )


def test_slot_count_comes_from_session(spark):
    with open_spark(RuntimeSettings(cores=7), spark) as engine:
        assert engine.slot_count == 2


def test_dataframes_use_same_readers_as_files(spark):
    rows = [("a", "b", 1.0), ("b", "c", 2.0), ("c", "d", 0.0)]
    summary = count(spark.createDataFrame(rows, "`from` string, to string, weight double")).summary
    assert (summary["graph"]["nodes"], summary["graph"]["edges"]) == (4, 2)
    assert summary["dropped"]["weight 0"] == 1
    frame = spark.createDataFrame(
        [(7, [1.0, 2.0]), (9, [3.0, 4.0])], "node int, vector array<float>"
    )
    [(ids, vectors)] = iter_vector_batches(frame, ReadingSettings())
    assert (ids.to_pylist(), vectors.tolist()) == ([7, 9], [[1, 2], [3, 4]])
