"""spark-submit to a standalone cluster of two executors, beside a Dask cluster."""

import subprocess
import sys
import time

import numpy as np
import pytest

import graphsep_spark as gs
from tests.dask_cluster import start_dask_cluster
from tests.full_results import adjacency, count
from tests.networks import (
    generate_communities,
    read_embedding_vectors,
    to_pair_matrices,
    write_rows,
)
from tests.spark_cluster import (
    LOOPBACK_OPTIONS,
    ROOT,
    SPARK_BIN,
    build_environment,
    start_standalone_cluster,
)

pytestmark = pytest.mark.cluster
NETWORK, GROUPS = generate_communities(120)
GRAPH_BYTES = 24 * NETWORK.number_of_edges() + 68 * len(NETWORK)  # size in a task's memory


@pytest.fixture(scope="module")
def cluster(tmp_path_factory):
    with start_standalone_cluster(tmp_path_factory.mktemp("spark")) as started:
        yield started


@pytest.fixture
def edges(tmp_path):
    return write_rows(tmp_path / "edges.tsv", [*NETWORK.edges, (0, 0)])


def submit_job(cluster, job, *arguments):
    command = [SPARK_BIN / "spark-submit", "--master", cluster.master, *LOOPBACK_OPTIONS]
    for option in ("executor.cores=1", "sql.shuffle.partitions=3", "task.maxFailures=8"):
        command += ["--conf", f"spark.{option}"]
    command += [ROOT / "jobs" / f"{job}.py", *arguments]
    return subprocess.Popen(
        list(map(str, command)), env=build_environment(PYSPARK_DRIVER_PYTHON=sys.executable)
    )


def test_counts_with_task_memory_below_graph_size(cluster, edges, tmp_path):
    output_directory, budget = tmp_path / "out", ["--task-memory", GRAPH_BYTES * 2 // 5]
    driver = submit_job(cluster, "count", edges, "--out", output_directory, *budget)
    max_executor_count = 0
    while driver.poll() is None:
        max_executor_count = max(max_executor_count, len(cluster.list_executors()))
        time.sleep(0.5)
    assert (driver.returncode, max_executor_count) == (0, 2)
    assert (
        submit_job(
            cluster, "adjacency", edges, "--out", output_directory, "--graphlets=5,8", *budget
        ).wait()
        == 0
    )

    remote = gs.open_result(output_directory)
    assert remote.summary["engine"] == "spark"
    assert remote["orbits"].equals(count(edges)["orbits"])
    expected = to_pair_matrices(adjacency(edges, graphlets=[5, 8])["adjacency"], len(NETWORK))
    assert np.array_equal(to_pair_matrices(remote["adjacency"], len(NETWORK)), expected)


def test_gpmi3_equals_local_run_with_worker_failures(cluster, edges, tmp_path):
    labels, output_directory = write_rows(tmp_path / "labels.tsv", GROUPS.items()), tmp_path / "out"
    settings = {"representation": "gpmi3", "dim": 8, "trees": 20, "tolerance": 0, "max_rounds": 30}
    flags = [f"--{name.replace('_', '-')}={value}" for name, value in settings.items()]
    flags.append("--largest-component")
    with start_dask_cluster(worker_count=3) as dask:
        driver = submit_job(
            cluster,
            "run",
            edges,
            "--labels",
            labels,
            "--out",
            output_directory,
            "--dask",
            dask.address,
            *flags,
        )

        def kill_executor():
            cluster.list_executors()[0].kill()

        def is_dask_busy():
            return any(dask.client.processing().values())

        def make_stage_check(pattern):
            return lambda: any((output_directory / ".graphsep/stages").glob(pattern))

        for is_ready, kill in [
            (make_stage_check("graph-*/work"), kill_executor),
            (make_stage_check("component-*/work"), kill_executor),
            (make_stage_check("orbits-*/work"), kill_executor),
            (make_stage_check("matrix-*/work"), kill_executor),
            (make_stage_check("factors-*/checkpoints"), dask.kill_worker),
            (
                lambda: make_stage_check("factors-*/done.json")() and is_dask_busy(),
                dask.kill_worker,
            ),
        ]:
            while not (is_ready() and (kill != kill_executor or cluster.list_executors())):
                assert driver.poll() is None
                time.sleep(0.02)
            kill()
        assert driver.wait() == 0

    local = gs.run(edges, labels, tmp_path / "local", largest_component=True, **settings)
    blocks = [
        {path.name: path.read_bytes() for path in directory.glob(".graphsep/stages/matrix-*/*.npy")}
        for directory in (output_directory, tmp_path / "local")
    ]
    assert blocks[0] == blocks[1]
    assert len({name.split(".")[0] for name in blocks[0]}) >= 4
    assert np.array_equal(
        read_embedding_vectors(output_directory), read_embedding_vectors(tmp_path / "local")
    )
    assert gs.open_result(output_directory).summary["evaluation"] == local.summary["evaluation"]


SLOT_COUNT_SCRIPT = """
from graphsep_spark.runtime.spark_session import open_spark
from graphsep_spark.settings.runtime import RuntimeSettings

with open_spark(RuntimeSettings(cores=1)) as engine:
    assert engine.slot_count == 2
"""


def test_slot_count_ignores_dynamic_allocation_maximum(cluster, tmp_path):
    (tmp_path / "job.py").write_text(SLOT_COUNT_SCRIPT)
    command = [SPARK_BIN / "spark-submit", "--master", cluster.master, *LOOPBACK_OPTIONS]
    for option in ("enabled=true", "maxExecutors=10000", "shuffleTracking.enabled=true"):
        command += ["--conf", f"spark.dynamicAllocation.{option}"]
    command += ["--conf", "spark.executor.cores=2", tmp_path / "job.py"]
    subprocess.run(command, env=build_environment(PYSPARK_DRIVER_PYTHON=sys.executable), check=True)
