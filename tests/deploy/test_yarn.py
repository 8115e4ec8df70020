"""YARN in cluster mode, with the shipped settings and the documented command. Needs Maven."""

import os
import re
import shutil
import subprocess
import tarfile
import time
import venv
from contextlib import suppress
from pathlib import Path

import numpy as np
import psutil
import pytest

import graphsep_spark as gs
from tests.networks import generate_communities, read_embedding_vectors, write_rows
from tests.spark_cluster import (
    ROOT,
    SPARK_BIN,
    build_environment,
    fetch_jars,
    find_free_port,
    run_server,
)

pytestmark = pytest.mark.release
JARS = [f"org.bouncycastle:{name}-jdk18on:1.78.1" for name in ("bcprov", "bcpkix", "bcutil")]
JARS.append("org.apache.hadoop:hadoop-client-minicluster:3.5.0")
NETWORK, GROUPS = generate_communities(20)
RUN_SETTINGS = {"representation": "gpmi3", "dim": 4, "trees": 5, "folds": 3, "partitions": 8}


def build_site_xml(directory):
    services = ("", "scheduler.", "resource-tracker.", "admin.", "webapp.")
    names = [f"resourcemanager.{service}address" for service in services]
    names += [f"nodemanager.{service}address" for service in ("", "localizer.", "webapp.")]
    values = {name: f"127.0.0.1:{find_free_port()}" for name in names} | {
        "resourcemanager.scheduler.class": "org.apache.hadoop.yarn.server.resourcemanager"
        ".scheduler.fifo.FifoScheduler",
        "scheduler.maximum-allocation-mb": 65536,
        "nodemanager.resource.memory-mb": 131072,  # never fully used
        "nodemanager.pmem-check-enabled": "false",
        "nodemanager.vmem-check-enabled": "false",
        "nodemanager.disk-health-checker.enable": "false",
        "nodemanager.local-dirs": directory / "local",
        "nodemanager.log-dirs": directory / "logs",
        "nodemanager.env-whitelist": "JAVA_HOME,JDK_JAVA_OPTIONS,PATH,SPARK_LOCAL_IP",
    }
    rows = (
        f"<property><name>yarn.{k}</name><value>{v}</value></property>" for k, v in values.items()
    )
    return f"<configuration>{''.join(rows)}</configuration>"


class YarnCluster:
    def __init__(self, directory, process):
        self.directory, self.process = directory, psutil.Process(process.pid)

    def submit_job(self, *arguments):
        """Run the documented spark-submit command, with extra settings for loopback."""
        command = [SPARK_BIN / "spark-submit", "--properties-file", ROOT / "conf/spark/yarn.conf"]
        command += ["--archives", f"{self.directory}/graphsep-env.tar.gz#env"]
        command += ["--files", ROOT / "conf/cluster.yaml"]
        for option in (
            f"yarn.jars=local:{SPARK_BIN.parent}/jars/*",
            f"yarn.stagingDir=file://{self.directory}/staging",
            "ui.enabled=false",
        ):
            command += ["--conf", f"spark.{option}"]
        command += [ROOT / "jobs/run.py", *arguments, "--config", "cluster.yaml"]
        python = f"{self.directory}/bare/bin/python"
        variables = build_environment(
            HADOOP_CONF_DIR=f"{self.directory}/conf", PYSPARK_PYTHON=python
        )
        with open(self.directory / "submit.log", "w") as log:
            return subprocess.Popen(list(map(str, command)), env=variables, stderr=log, stdout=log)

    def wait_for_outcome(self, process):
        """Return the exit code, YARN's report and the driver's log."""
        exit_code, report = process.wait(), (self.directory / "submit.log").read_text()
        application = re.search(r"application_\d+_\d+", report)[0]
        # The unpacking fails if YARN made a second attempt.
        (log,) = self.directory.glob(f"logs/{application}/container_*_000001/stdout")
        return exit_code, report, log.read_text()

    def list_executors(self):
        executors = []
        for child in self.process.children(recursive=True):
            with suppress(psutil.Error):
                is_executor = "ExecutorBackend" in " ".join(child.cmdline())
                executors += [child] if is_executor and child.name() == "java" else []
        return executors


@pytest.fixture(scope="module")
def yarn(tmp_path_factory):
    directory = tmp_path_factory.mktemp("yarn")
    fetch_jars(JARS, directory)
    (directory / "conf").mkdir()
    (directory / "conf/yarn-site.xml").write_text(build_site_xml(directory))
    # A Python that has the dependencies, and gets graphsep_spark only from the archive.
    venv.create(directory / "bare")
    (packages,) = directory.glob("bare/lib/*/site-packages")
    (packages / "libraries.pth").write_text(str(Path(np.__file__).parents[1]))
    with tarfile.open(directory / "graphsep-env.tar.gz", "w:gz", compresslevel=1) as archive:
        archive.add(ROOT / "graphsep_spark", "graphsep_spark")

    java = Path(shutil.which("java")).resolve()
    class_path = os.pathsep.join(
        [f"{directory}/conf", f"{directory}/jars/*", f"{SPARK_BIN.parent}/jars/*"]
    )
    command = [java, "--add-opens=java.base/java.lang=ALL-UNNAMED", "-cp", class_path]
    command.append(Path(__file__).with_name("Yarn.java"))
    with run_server(command, directory, "YARN is up", JAVA_HOME=str(java.parents[1])) as process:
        cluster = YarnCluster(directory, process)
        yield cluster
        for container in cluster.process.children(recursive=True):  # in separate process groups
            with suppress(psutil.Error):
                container.kill()


@pytest.fixture
def job_arguments(tmp_path):
    edges = write_rows(tmp_path / "edges.tsv", NETWORK.edges)
    labels = write_rows(tmp_path / "labels.tsv", GROUPS.items())
    gs.run(edges, labels, tmp_path / "local", memory="256GB", task_memory="1GB", **RUN_SETTINGS)
    flags = [f"--{name}={value}" for name, value in RUN_SETTINGS.items()]
    return [edges, "--labels", labels, "--out", tmp_path / "out", *flags]


def test_first_run_and_unchanged_rerun_succeed(yarn, job_arguments, tmp_path):
    exit_code, report, log = yarn.wait_for_outcome(yarn.submit_job(*job_arguments))
    assert (exit_code, "final status: SUCCEEDED" in report) == (0, True), log
    assert np.array_equal(
        read_embedding_vectors(tmp_path / "out"), read_embedding_vectors(tmp_path / "local")
    )
    assert gs.open_result(tmp_path / "out").summary["settings"]["dask"] == "spark"
    exit_code, report, log = yarn.wait_for_outcome(yarn.submit_job(*job_arguments))
    assert (exit_code, "final status: SUCCEEDED" in report) == (0, True), log
    assert "unchanged" in log


def test_invalid_input_fails_once_with_exit_code_2(yarn, tmp_path):
    (tmp_path / "edges.txt").write_text("a b\nb c\nd\n")
    exit_code, report, log = yarn.wait_for_outcome(
        yarn.submit_job(tmp_path / "edges.txt", "--out", tmp_path / "out")
    )
    assert (exit_code, "final status: FAILED" in report) == (1, True)
    assert re.search("exited with (status|  exitCode:) 2\\b", report), report
    assert "edges.txt, line 3" in log


def test_run_survives_executor_loss(yarn, job_arguments, tmp_path):
    process = yarn.submit_job(*job_arguments)
    while not any(tmp_path.glob("out/.graphsep/stages/matrix-*")):
        assert process.poll() is None, yarn.wait_for_outcome(process)[2]
        time.sleep(0.05)
    yarn.list_executors()[0].kill()
    exit_code, report, log = yarn.wait_for_outcome(process)
    assert (exit_code, "final status: SUCCEEDED" in report) == (0, True), log
    assert np.array_equal(
        read_embedding_vectors(tmp_path / "out"), read_embedding_vectors(tmp_path / "local")
    )
