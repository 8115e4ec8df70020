"""Spark with Dask on separate hosts that share an S3 server but no disk."""

import os
import shutil
import signal
import time

import pytest

pytest.importorskip("s3fs")

import graphsep_spark as gs
from graphsep_spark.cli import main
from tests.multi_host import ADDRESSES, start_multi_host_cluster
from tests.networks import generate_communities

pytestmark = [
    pytest.mark.release,
    pytest.mark.skipif(not shutil.which("ip") or os.geteuid() != 0, reason="needs root on Linux"),
]
NETWORK, GROUPS = generate_communities(100, 4)
FAST_FLAGS = ["--representation=gpmi3", "--dim=8", "--trees=5", "--folds=3"]


@pytest.fixture(scope="module")
def cluster(tmp_path_factory):
    directory = tmp_path_factory.mktemp("cluster")
    with start_multi_host_cluster(directory) as running_cluster:
        yield running_cluster
    assert not any((directory / "disk").iterdir())


@pytest.fixture(scope="module")
def edges(cluster):
    return cluster.upload_rows("edges", NETWORK.edges)


@pytest.fixture(scope="module")
def labels(cluster):
    return cluster.upload_rows("labels", [(node, GROUPS[node]) for node in NETWORK if node % 5])


@pytest.fixture
def out(cluster):
    cluster.s3.requests.clear()
    return cluster.s3.make_unique_url()


def wait_for_write(cluster, driver, path_fragment):
    """Block until an object with `path_fragment` in its name is written."""
    while not any(
        method == "PUT" and path_fragment in path for method, path in cluster.s3.requests
    ):
        assert driver.poll() is None
        time.sleep(0.1)


def assert_matches_local_run(cluster, out, command):
    main([*command, "--out", local_directory := str(cluster.directory / out.rpartition("/")[2])])
    remote, local = gs.open_result(out), gs.open_result(local_directory)
    assert (remote.summary["engine"], remote.tables) == ("spark", local.tables)
    for name in local.tables:
        assert remote.table(name).equals(local.table(name)), name


def test_run_excludes_second_driver_and_resumes_after_driver_failure(cluster, edges, labels, out):
    fs, command = cluster.s3.fs, ["run", edges, "--labels", labels, *FAST_FLAGS]
    driver = cluster.submit_job(*command, "--out", out)
    wait_for_write(cluster, driver, "/leases/")
    with pytest.raises(SystemExit, match="75"):
        main([*command, "--out", out])
    wait_for_write(cluster, driver, "/embedding.parquet/")
    os.killpg(driver.pid, signal.SIGKILL)
    driver.wait()

    (graph,) = fs.glob(f"{out}/.graphsep/stages/graph-*")
    for directory in (f"{graph}/work", f"{out}/.graphsep/outgoing-0/orbits.parquet"):
        fs.pipe_file(f"{directory}/part-9.parquet", b"an orphan")
    assert cluster.submit_job(*command, "--out", out).wait() == 0
    assert "factors-gpmi3-8" in gs.open_result(out).summary["reused"]
    assert not cluster.s3.fs.glob(f"{out}/**/part-9.parquet")
    fs.pipe_file(f"{out}/embedding.parquet/part-9.parquet", b"an orphan")
    assert_matches_local_run(cluster, out, command)
    sent_bytes = cluster.network.read_sent_bytes()
    assert all(sent_bytes[host] > 100_000 for host in ADDRESSES), sent_bytes


def test_predict_survives_killed_host(cluster, edges, labels, out):
    rows = [(node, node // 100 + node % 5 / 2, node % 7) for node in NETWORK]
    features = cluster.upload_rows("features.tsv", [("node", "signal", "noise"), *rows])
    command = ["predict", edges, "--labels", labels, "--features", features, "--dim=8", "--folds=3"]
    driver = cluster.submit_job(*command, "--out", out)
    wait_for_write(cluster, driver, "/stages/factors-")
    cluster.kill_host("worker1")
    exit_code = driver.wait()
    cluster.start_worker("worker1")
    assert exit_code == 0
    assert_matches_local_run(cluster, out, command)


def test_update_matches_local_run(cluster, edges, labels, out):
    previous_edges = cluster.upload_rows("previous", NETWORK.subgraph(range(390)).edges)
    main(["run", previous_edges, "--labels", labels, *FAST_FLAGS, "--out", f"{out}-previous"])
    command = ["update", f"{out}-previous", edges]
    assert cluster.submit_job(*command, "--out", out).wait() == 0
    assert_matches_local_run(cluster, out, command)


def test_links_matches_local_run(cluster, edges, out):
    assert cluster.submit_job("links", edges, "--out", out).wait() == 0
    assert_matches_local_run(cluster, out, ["links", edges])


def test_run_survives_disconnected_host(cluster, edges, labels, out):
    command = ["run", edges, "--labels", labels, *FAST_FLAGS]
    driver = cluster.submit_job(*command, "--out", out)
    wait_for_write(cluster, driver, "/stages/factors-")
    cluster.network.set_connected("worker2", False)
    exit_code = driver.wait()
    cluster.network.set_connected("worker2", True)
    assert exit_code == 0
    assert_matches_local_run(cluster, out, command)
