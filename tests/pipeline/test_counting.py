import json
import subprocess
import sys

import networkx as nx
import numpy as np
import pandas as pd
import pytest
from scipy import sparse

import graphsep_spark as gs
from graphsep_spark.errors import InputError, TooLargeError
from graphsep_spark.graphlets.estimates import PAIR_BYTES
from tests.brute_force import count_by_brute_force, generate_random_network
from tests.full_results import adjacency, count
from tests.networks import to_orbit_array, to_pair_matrices, write_rows
from tests.shared_data import DATA, needs_data

NETWORK = generate_random_network(20, 0.3, 5)
NETWORK.add_node(20)
ORBITS, ADJACENCIES = count_by_brute_force(nx.to_numpy_array(NETWORK))
EDGES = [*NETWORK.edges, (20, 20)]


@pytest.fixture(params=["networkx", "scipy", "pandas", "text", "parquet"])
def graph_source(request, tmp_path):
    frame = pd.DataFrame(EDGES, columns=["src", "dst"])
    frame.to_parquet(tmp_path / "edges.parquet")
    return {
        "networkx": NETWORK,
        "scipy": nx.to_scipy_sparse_array(NETWORK),
        "pandas": frame,
        "text": write_rows(tmp_path / "edges.tsv", EDGES),
        "parquet": tmp_path / "edges.parquet",
    }[request.param]


def test_every_input_type_matches_brute_force(graph_source):
    assert np.array_equal(to_orbit_array(gs.count_orbits(graph_source)), ORBITS)
    matrices = gs.graphlet_adjacency(graph_source)
    nodes = matrices.nodes.astype(int)
    assert list(matrices) == list(range(9))
    for k, matrix in matrices.items():
        assert np.array_equal(matrix.toarray(), ADJACENCIES[k][nodes][:, nodes])


def test_scipy_matrix_preserves_row_order():
    matrix = nx.to_scipy_sparse_array(NETWORK)
    assert gs.count_orbits(matrix)["node"].tolist() == list(range(21))
    assert np.array_equal(gs.graphlet_adjacency(matrix, [6])[6].toarray(), ADJACENCIES[6])


@pytest.mark.parametrize(
    "partition_settings", [{}, {"partitions": 1}, {"partitions": 50}, {"task_memory": "2kB"}]
)
def test_written_tables_match_brute_force(tmp_path, partition_settings):
    edges, out = write_rows(tmp_path / "edges.tsv", EDGES), tmp_path / "out"
    count(edges, out, **partition_settings)
    adjacency(edges, out, **partition_settings)
    orbits, pairs = (pd.read_parquet(out / f"{name}.parquet") for name in ("orbits", "adjacency"))
    assert np.array_equal(to_orbit_array(orbits), ORBITS)
    assert np.array_equal(to_pair_matrices(pairs, 21), ADJACENCIES)
    assert list(pairs.columns) == ["graphlet", "src", "dst", "count"]
    assert pairs["count"].dtype == orbits["o14"].dtype == np.int64
    assert not isinstance(pairs["src"].dtype, pd.CategoricalDtype)
    summary = json.loads((out / "summary.json").read_text())
    assert summary["graph"]["nodes"] == 21
    assert summary["dropped"] == {"self_loops": 1}


def test_top_k_keeps_pairs_selected_by_either_row():
    result = adjacency(NETWORK, top_k=2, task_memory="5kB")
    sparsified = to_pair_matrices(result["adjacency"], 21)
    assert np.array_equal(sparsified[sparsified > 0], ADJACENCIES[sparsified > 0])
    assert np.array_equal(np.sort(sparsified)[..., -2:], np.sort(ADJACENCIES)[..., -2:])
    second_largest = np.sort(ADJACENCIES)[..., -2:-1]
    assert ((sparsified >= second_largest) | (sparsified >= second_largest.transpose(0, 2, 1)))[
        sparsified > 0
    ].all()
    assert np.count_nonzero(sparsified, axis=(1, 2)).max() <= 2 * 2 * 21
    assert any("2 largest entries" in line for line in result.summary["approximated"])


def test_ids_are_preserved_and_dropped_rows_counted(tmp_path):
    rows = [("007", "7"), ("7", "007"), ("007", "7"), ("nan", "NA"), ("null", 2**60 + 1), "cc"]
    result = count(write_rows(tmp_path / "edges.tsv", rows))
    degrees = dict(result["orbits"][["node", "o0"]].to_numpy())
    assert degrees == dict.fromkeys(["007", "7", "nan", "NA", "null", str(2**60 + 1)], 1) | {"c": 0}
    assert result.summary["dropped"] == {"self_loops": 1, "repeated_edges": 2}


def test_integer_ids_may_be_huge_or_negative():
    frame = pd.DataFrame({"src": [2**62 + 1, -5], "dst": [2**62, 2**62]})
    assert gs.count_orbits(frame)[["node", "o0"]].to_numpy().tolist() == [
        [-5, 1], [2**62, 2], [2**62 + 1, 1]
    ]  # fmt: skip


@pytest.mark.parametrize("rows", [[], ["aa", "bb"]])
def test_no_edges_is_an_error(tmp_path, rows):
    with pytest.raises(InputError, match="no edges"):
        count(write_rows(tmp_path / "edges.tsv", rows))


def build_star(leaf_count):
    endpoints = np.zeros(leaf_count, int), np.arange(1, leaf_count + 1)
    return sparse.coo_array(
        (np.ones(leaf_count), endpoints), shape=(leaf_count + 1, leaf_count + 1)
    )


def test_oversized_exact_matrices_are_rejected_with_size(tmp_path):
    with pytest.raises(TooLargeError, match=r"graphlet 1, 3-path.* 240 GB"):
        gs.graphlet_adjacency(build_star(100_000), [0, 1])
    with pytest.raises(TooLargeError, match=r"60 GB.*--memory.*--top-k"):
        adjacency(build_star(100_000), tmp_path, graphlets=[1], exact=True)


def test_default_sparsifies_when_exact_exceeds_memory():
    result = adjacency(build_star(3000), memory="10MB", task_memory="10MB")
    assert len(result["adjacency"]) * 12 <= 2 * 10e6
    assert any("3-path" in line for line in result.summary["approximated"])
    assert result.summary["adjacency"]["pairs"]["0"] == 3000


def test_oversized_edge_list_error_suggests_spark():
    with pytest.raises(TooLargeError, match="--engine spark"):
        count(build_star(100_000), memory="1MB")


def test_plan_bounds_written_size():
    stages = {stage["stage"]: stage for stage in gs.plan(NETWORK).summary["plan"]}
    for k, name in ((1, "adjacency 1 (3-path)"), (8, "adjacency 8 (4-clique)")):
        assert stages[name]["method"] == "exact"
        assert stages[name]["disk"] >= PAIR_BYTES * np.count_nonzero(ADJACENCIES[k]) / 2
    sparsified_plan = gs.plan(build_star(100_000), representation="gpmi1").summary["plan"]
    assert (
        "top 256"
        in next(stage for stage in sparsified_plan if stage["stage"] == "matrix gpmi1")["method"]
    )


@needs_data
def test_totals_match_public_networks():
    expected = pd.read_csv(DATA / "graphlet-totals.tsv", sep="\t", index_col=0)
    for name, totals in expected.iterrows():
        assert count(DATA / name / "edges.tsv.gz").summary["graphlet_totals"] == totals.tolist()


@pytest.mark.parametrize(
    ("text", "message"),
    [("id,one,other\n9,a,b\n8,b,c\n", "--columns"), ("(0, 0) (0, 1)\n(0, 1) (1, 1)\n", "tabs")],
)
def test_ambiguous_table_error_names_fix(tmp_path, text, message):
    (tmp_path / "edges.txt").write_text(text)
    with pytest.raises(InputError, match=message):
        count(tmp_path / "edges.txt")


def test_pipe_characters_in_ids_are_not_separators(tmp_path):
    (tmp_path / "edges.txt").write_text("sp|P1|A sp|P2|B\nsp|P2|B sp|P3|C\n")
    assert gs.count_orbits(tmp_path / "edges.txt")["node"].tolist() == [
        "sp|P1|A",
        "sp|P2|B",
        "sp|P3|C",
    ]


def test_adjacency_frame_is_read_as_matrix():
    graph_summary = count(nx.to_pandas_adjacency(NETWORK)).summary["graph"]
    assert (graph_summary["nodes"], graph_summary["edges"]) == (
        len(NETWORK),
        NETWORK.number_of_edges(),
    )


def test_output_directory_inside_input_is_rejected(tmp_path):
    write_rows(tmp_path / "part.tsv", EDGES)
    with pytest.raises(InputError, match="apart from the input"):
        count(tmp_path, tmp_path / "out")


def test_top_k_exceeding_memory_is_rejected():
    with pytest.raises(TooLargeError, match="lower --top-k"):
        adjacency(build_star(100_000), graphlets=[1], top_k=50_000)
    with pytest.raises(TooLargeError, match=r"10000 entries per row.*lower --top-k"):
        gs.embed(build_star(100_000), representation="gpmi1", top_k=10_000)


def test_thread_count_exceeding_memory_is_rejected():
    with pytest.raises(TooLargeError, match=r"Counting orbits.*--cores"):
        count(build_star(100_000), memory="20MB", cores=16)


PEAK_MEMORY_SCRIPT = """
import sys
from graphsep_spark.cli.main import main
main(sys.argv[1:])
print(1024 * int(next(x for x in open("/proc/self/status") if "VmHWM" in x).split()[1]))
"""


@pytest.mark.skipif(sys.platform != "linux", reason="reads /proc")
def test_peak_memory_matches_limit_and_plan(tmp_path):
    """The Arrow table of 3-paths alone is larger than the memory limit."""
    src, dst = np.random.default_rng(0).integers(0, 60_000, (2, 900_000))
    pd.DataFrame({"src": src, "dst": dst}).to_parquet(edges := tmp_path / "edges.parquet")
    flags = ["--memory", "500MB", "--cores", "2", "--graphlets", "1"]
    for out in ("compiling", "out"):  # the first run fills numba's disk cache
        command = [
            sys.executable,
            "-c",
            PEAK_MEMORY_SCRIPT,
            "adjacency",
            edges,
            "--out",
            tmp_path / out,
            *flags,
        ]
        peak_bytes = int(
            subprocess.run(command, check=True, capture_output=True).stdout.split()[-1]
        )
    assert gs.open_result(tmp_path / "out").summary["adjacency"]["pairs"]["1"] * 28 > 500e6
    stages = gs.plan(edges, memory="500MB", cores=2, graphlets=[1]).summary["plan"]
    planned = next(stage for stage in stages if stage["stage"].startswith("adjacency 1"))
    assert planned["memory"] / 2 < peak_bytes < min(500e6, 2 * planned["memory"])
    output_bytes = sum(
        part.stat().st_size for part in (tmp_path / "out/adjacency.parquet").iterdir()
    )
    assert planned["disk"] / 2 < output_bytes < 2 * planned["disk"]


def test_plan_totals_predict_and_covers_links():
    stages = {stage["stage"]: stage for stage in gs.plan(NETWORK).summary["plan"]}
    parts = [stages[name] for name in ("orbits", "with labels: votes", "with labels: predictions")]
    assert stages["predict"]["work"] > sum(stage["work"] for stage in parts)
    assert stages["predict"]["memory"] >= max(stage["memory"] for stage in parts)
    assert min(stages["links"][key] for key in ("work", "memory", "disk")) > 0
