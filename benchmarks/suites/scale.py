"""Whole commands on generated graphs of up to 100 million edges, which need about 20 GB of disk."""

import numpy as np
import pandas as pd
import pyarrow.parquet as pq
from scipy import sparse

from benchmarks.edge_arrays import build_adjacency, read_rows
from benchmarks.registry import benchmark
from benchmarks.runner import build_row

GRAPHS = ("generated-100000", "generated-1000000", "generated-10000000")
SPARK_FLAGS = ("--engine=spark", "--memory=16GB", "--jvm-memory=3GB")
MIN_STAGE_SECONDS = 1


def compare_releases(runner, *args, summarize=lambda summary: {}):
    """Run a command in each release, and add our edge count and stage times to the row."""
    sides = {}
    for name, python in reversed(runner.releases.items()):  # ours last: its run folder remains
        result = runner.run_command(*args, "--no-directed", python=python, include_children=True)
        summary, driver_bytes = result.pop("summary"), result.pop("driver_peak")
        sides[name] = result | summarize(summary)
    stage_seconds = {
        f"{stage}, s": f"{seconds:.1f}"
        for stage, seconds in summary["timings"].items()
        if seconds >= MIN_STAGE_SECONDS and stage != "total"
    }
    row = build_row(dict(reversed(sides.items())), "cpu") | {"driver MB": int(driver_bytes / 1e6)}
    return {"edges": summary["graph"]["edges"]} | row | stage_seconds


@benchmark("`count` on Spark", GRAPHS[1:], smoke=False)
def measure_count(runner, name):
    """Exact orbits on Spark in local mode. Memory is the peak of all processes together. The counts
    of 40 random nodes and of the largest hub are checked against an independent formula."""
    edges_path = runner.inputs.get_file(name)
    row = compare_releases(runner, "count", edges_path, *SPARK_FLAGS)
    runner.call(check_orbits, edges_path, runner.work_directory / "output/orbits.parquet")
    return row


@benchmark("`embed`", GRAPHS[:2], smoke=False)
def measure_embed(runner, name):
    """The default embedding on the local engine."""
    return compare_releases(runner, "embed", runner.inputs.get_file(name))


@benchmark("`predict`", GRAPHS[:2], smoke=False)
def measure_predict(runner, name):
    """Default settings on the local engine, with half of the labels and no attributes."""
    args = runner.inputs.get_file(name), "--labels", get_half_labels(runner.inputs, name)
    return compare_releases(runner, "predict", *args, summarize=summarize_prediction)


@benchmark("`predict` with attributes on Spark", GRAPHS, smoke=False)
def measure_predict_spark(runner, name):
    """Spark in local mode with `--memory 16GB --dim 32`, half of the labels, and 16 normal
    attributes whose means depend on the class."""
    inputs = runner.inputs
    labels_path = inputs.get_file(name, "labels")
    features_path = inputs.get_cached(f"{name}-features.parquet", write_attributes, labels_path)
    args = inputs.get_file(name), "--labels", get_half_labels(inputs, name), "--dim=32"
    args += "--features", features_path, *SPARK_FLAGS
    return compare_releases(runner, "predict", *args, summarize=summarize_prediction)


@benchmark("`links`", GRAPHS[:2], smoke=False)
def measure_links(runner, name):
    """Default settings on the local engine."""
    return compare_releases(
        runner, "links", runner.inputs.get_file(name), summarize=summarize_links
    )


@benchmark("`links` on Spark", GRAPHS, smoke=False)
def measure_links_spark(runner, name):
    """Spark in local mode with `--memory 16GB`."""
    args = runner.inputs.get_file(name), *SPARK_FLAGS
    return compare_releases(runner, "links", *args, summarize=summarize_links)


@benchmark("`run` on Spark", GRAPHS[1:], smoke=False)
def measure_run(runner, name):
    """Spark in local mode with `--representation gpmi6 --dim 32 --top-k 64 --memory 16GB
    --max-work 1e12`. The matrix is exact except for top-k."""
    args = runner.inputs.get_file(name), "--labels", runner.inputs.get_file(name, "labels")
    args += "--representation=gpmi6", "--dim=32", "--top-k=64", "--max-work=1e12"
    return compare_releases(runner, "run", *args, *SPARK_FLAGS)


def summarize_prediction(summary):
    return {"F1": summary["prediction"]["f1"]}


def summarize_links(summary):
    return {"AUC": summary["links"]["auc"]}


def get_half_labels(inputs, name):
    def write_labels(path):
        labels = pd.read_parquet(inputs.get_file(name, "labels"))
        labels.sample(frac=0.5, random_state=0).to_parquet(path, index=False)

    return inputs.get_cached(f"{name}-half-labels.parquet", write_labels)


def write_attributes(path, labels_path):
    labels, rng = pd.read_parquet(labels_path), np.random.default_rng(0)
    class_means = 0.25 * rng.standard_normal((labels["label"].max() + 1, 16), np.float32)
    values = rng.standard_normal((len(labels), 16), np.float32) + class_means[labels["label"]]
    table = pd.DataFrame(values, labels["node"]).add_prefix("x").reset_index()
    table.to_parquet(path, index=False)


def check_orbits(edges_path, orbits_path):
    """Assert that the stored counts of 40 random nodes and of the largest hub are right."""
    edges = read_rows(edges_path)
    A = build_adjacency(edges, edges.max() + 1)
    degrees = np.diff(A.indptr)
    random_nodes = np.random.default_rng(0).choice(np.flatnonzero(degrees), 40).tolist()
    nodes = {*random_nodes, int(degrees.argmax())}
    rows = pq.read_table(orbits_path, filters=[("node", "in", nodes)]).to_pylist()
    assert len(rows) == len(nodes)
    for node, *orbits in (row.values() for row in rows):
        assert orbits == count_node_orbits(A, node), node


def count_node_orbits(A: sparse.csr_array, node: int) -> list[int]:
    """Count one node's 15 orbits from the first two layers of a breadth-first search."""
    first = A[[node]].indices
    second = np.setdiff1d(A[first].indices, [node, *first])
    B, M = A[first][:, first].astype(np.int64), A[first][:, second].astype(np.int64)
    K = A[second][:, second].astype(np.int64)

    def count_pairs(counts):
        return int((counts * (counts - 1) // 2).sum())

    d, inner, down, up = len(first), B.sum(axis=1), M.sum(axis=1), M.sum(axis=0)
    o3 = int(inner.sum()) // 2
    o14 = int((B @ B * B).sum()) // 6
    o13 = count_pairs(inner) - 3 * o14
    o11 = o3 * (d - 2) - 2 * o13 - 3 * o14
    o12 = int((B @ M * M).sum()) // 2
    o8 = count_pairs(up) - o12
    o10 = int(inner @ down) - 2 * o12
    o5 = int(up @ (d - up)) - o10
    o9 = int((M @ K * M).sum()) // 2
    o4 = int(up @ (np.diff(A.indptr)[second] - up)) - 2 * o9
    o7 = d * (d - 1) * (d - 2) // 6 - o11 - o13 - o14
    o1, o2, o6 = int(up.sum()), d * (d - 1) // 2 - o3, count_pairs(down) - o9
    return [d, o1, o2, o3, o4, o5, o6, o7, o8, o9, o10, o11, o12, o13, o14]
