"""Real Spark processes on the loopback interface: a standalone cluster and a Connect server."""

import os
import signal
import socket
import subprocess
import sys
import time
from contextlib import contextmanager, suppress
from pathlib import Path

import psutil
import pyspark

SPARK_BIN = Path(pyspark.__file__).parent / "bin"
ROOT = Path(__file__).resolve().parents[1]
START_TIMEOUT_SECONDS = 180
LOOPBACK_OPTIONS = ["--conf", "spark.driver.host=127.0.0.1", "--conf", "spark.ui.enabled=false"]

# A short-lived JVM spends half of its time in the optimizing compiler.
FAST_STARTUP_VARIABLES = {"JDK_JAVA_OPTIONS": "-XX:TieredStopAtLevel=1 -XX:+UseSerialGC"}


def build_environment(**overrides):
    inherited = {name: value for name, value in os.environ.items() if name != "PYTHONPATH"}
    local_variables = {"SPARK_LOCAL_IP": "127.0.0.1", "SPARK_HOME": str(SPARK_BIN.parent)}
    return (
        inherited
        | local_variables
        | FAST_STARTUP_VARIABLES
        | {"PYSPARK_PYTHON": sys.executable}
        | overrides
    )


def fetch_jars(coordinates, directory):
    for coordinate in coordinates:
        command = ["mvn", "-q", "-B", "dependency:copy", f"-Dartifact={coordinate}"]
        subprocess.run([*command, f"-DoutputDirectory={directory}/jars"], check=True, cwd=directory)
    return sorted(map(str, directory.glob("jars/*")))


def find_free_port():
    with socket.socket() as probe:
        probe.bind(("127.0.0.1", 0))
        return probe.getsockname()[1]


@contextmanager
def run_server(command, directory, ready_message, **variables):
    """Start `command`, wait for `ready_message` in its log, and kill it on exit."""
    log_path = directory / f"{find_free_port()}.log"
    with open(log_path, "wb") as file:
        process = subprocess.Popen(
            list(map(str, command)),
            stdout=file,
            stderr=file,
            cwd=directory,
            env=build_environment(**variables),
            start_new_session=True,
        )
    try:
        deadline = time.monotonic() + START_TIMEOUT_SECONDS
        while ready_message not in log_path.read_text():
            assert process.poll() is None, log_path.read_text()
            assert time.monotonic() < deadline, log_path.read_text()
            time.sleep(0.2)
        yield process
    finally:
        with suppress(ProcessLookupError):
            os.killpg(process.pid, signal.SIGKILL)
        process.wait()


class StandaloneCluster:
    def __init__(self, master, workers):
        self.master, self.workers = master, [psutil.Process(worker.pid) for worker in workers]

    def list_executors(self):
        executors = []
        for child in (child for worker in self.workers for child in worker.children()):
            with suppress(psutil.Error):
                executors += [child] if "CoarseGrainedExecutor" in " ".join(child.cmdline()) else []
        return executors


@contextmanager
def start_standalone_cluster(directory):
    """Start a master and one worker with two cores."""
    port = find_free_port()
    master_url = f"spark://127.0.0.1:{port}"
    master, worker = (
        [SPARK_BIN / "spark-class", f"org.apache.spark.deploy.{name}", "--host", "127.0.0.1"]
        for name in ("master.Master", "worker.Worker")
    )
    master += ["--webui-port", 0, "--port", port]
    worker += ["--webui-port", 0, "--memory", "4g", "--cores", 2, "--work-dir", "work", master_url]
    options = "-Dspark.master.rest.enabled=false -Dspark.deploy.maxExecutorRetries=-1"
    with (
        run_server(master, directory, "ALIVE", SPARK_MASTER_OPTS=options),
        run_server(worker, directory, "registered with") as process,
    ):
        yield StandaloneCluster(master_url, [process])


@contextmanager
def start_connect_server(directory):
    port = find_free_port()
    command = [SPARK_BIN / "spark-submit", "--master", "local[3]", *LOOPBACK_OPTIONS]
    for option in (
        "spark.connect.grpc.binding.address=127.0.0.1",
        f"spark.connect.grpc.binding.port={port}",
        "spark.sql.shuffle.partitions=3",
    ):
        command += ["--conf", option]
    command += ["--class", "org.apache.spark.sql.connect.service.SparkConnectServer"]
    with run_server(command, directory, "Spark Connect server started"):
        yield f"sc://127.0.0.1:{port}"
