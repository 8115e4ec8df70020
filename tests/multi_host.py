"""A driver, two Spark workers and an S3 server as separate hosts on one machine. Needs root.

Each host is a network namespace with a private disk. One bridge connects them, and no host has a
route to any other network.
"""

import json
import os
import signal
import subprocess
import sys
import uuid
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, contextmanager, suppress

from tests.s3_server import serve_app, start_s3_server
from tests.spark_cluster import ROOT, SPARK_BIN, build_environment, run_server

WORKERS = ("worker1", "worker2")
ADDRESSES = {host: f"10.77.0.{i}" for i, host in enumerate(("driver", *WORKERS, "s3"), 1)}
MASTER_URL = f"spark://{ADDRESSES['driver']}:7077"
# Arguments: the directory to cover with an empty tmpfs, the host's address, and the command.
HOST_SCRIPT = """mount -t tmpfs tmpfs "$0" && cd "$0" && hostname "$1" &&
export TMPDIR="$0" SPARK_LOCAL_DIRS="$0" SPARK_LOCAL_IP="$1" SPARK_LOCAL_HOSTNAME="$1" &&
shift && exec "$@"
"""


class Network:
    """One network namespace per host in `ADDRESSES`, and one for their bridge."""

    def __init__(self, cleanup):
        self._prefix = f"graphsep-{uuid.uuid4().hex[:8]}"
        for host in ("switch", *ADDRESSES):
            subprocess.run(["ip", "netns", "add", self.get_namespace(host)], check=True)
            cleanup.callback(subprocess.run, ["ip", "netns", "delete", self.get_namespace(host)])
        self._run_ip("switch", "link add bridge0 up type bridge")
        for host, address in ADDRESSES.items():
            peer = f"peer name eth0 netns {self.get_namespace(host)}"
            self._run_ip("switch", f"link add name {host} up master bridge0 type veth {peer}")
            self._run_ip(host, f"address add {address}/24 dev eth0")
            for device in ("lo", "eth0"):
                self._run_ip(host, f"link set {device} up")

    def get_namespace(self, host):
        return f"{self._prefix}-{host}"

    def set_connected(self, host, is_connected):
        """Drop or forward the host's packets, without notifying the host or its peers."""
        state = "master bridge0" if is_connected else "nomaster"
        self._run_ip("switch", f"link set dev {host} {state}")

    def read_sent_bytes(self):
        """Return the number of bytes that each host has sent."""
        links = json.loads(self._run_ip("switch", "-json -statistics link"))
        sent_bytes = {link["ifname"]: link["stats64"]["rx"]["bytes"] for link in links}
        return {host: sent_bytes[host] for host in ADDRESSES}

    def call_on_host(self, host, function):
        """Call `function` on a temporary thread whose sockets belong to `host`."""
        with open(f"/run/netns/{self.get_namespace(host)}") as file, ThreadPoolExecutor(1) as pool:
            pool.submit(os.setns, file, os.CLONE_NEWNET).result()
            return pool.submit(function).result()

    def _run_ip(self, host, arguments):
        return subprocess.check_output(["ip", "-n", self.get_namespace(host), *arguments.split()])


class MultiHostCluster:
    """A standalone Spark cluster on a `Network`. This process reaches `s3` through loopback."""

    def __init__(self, directory, cleanup):
        self.directory, self.network, self._cleanup = directory, Network(cleanup), cleanup
        self.s3 = cleanup.enter_context(start_s3_server())
        self._driver = None
        (directory / "disk").mkdir()
        endpoint = self.network.call_on_host(
            "s3", lambda: cleanup.enter_context(serve_app(self.s3, ADDRESSES["s3"]))
        )
        self._variables = {"AWS_ENDPOINT_URL": endpoint, "PYSPARK_DRIVER_PYTHON": sys.executable}
        self._start_daemon("driver", "master.Master", [], "ALIVE")
        for host in WORKERS:
            self.start_worker(host)

    def start_worker(self, host):
        arguments = ["--memory", "4g", "--cores", 1, "--work-dir", "work", MASTER_URL]
        self._start_daemon(host, "worker.Worker", arguments, "registered with")

    def kill_host(self, host):
        """Kill every process of a host at once, as a power failure would."""
        command = ["ip", "netns", "pids", self.network.get_namespace(host)]
        for pid in subprocess.check_output(command).split():
            with suppress(ProcessLookupError):
                os.kill(int(pid), signal.SIGKILL)

    def upload_rows(self, name, rows):
        url = f"{self.s3.bucket}/{name}"
        self.s3.fs.pipe_file(url, "".join("\t".join(map(str, row)) + "\n" for row in rows).encode())
        return url

    def submit_job(self, job, *arguments, **popen_options):
        """Start `jobs/JOB.py` with spark-submit on the driver host."""
        command = [SPARK_BIN / "spark-submit", "--master", MASTER_URL]
        for option in ("sql.shuffle.partitions=2", "ui.enabled=false"):
            command += ["--conf", f"spark.{option}"]
        command += [ROOT / f"jobs/{job}.py", *arguments, "--dask=spark"]
        if self._driver and self._driver.poll() is None:  # left by a failed test
            os.killpg(self._driver.pid, signal.SIGKILL)
        self._driver = subprocess.Popen(
            self._build_command("driver", command),
            env=build_environment(**self._variables),
            start_new_session=True,
            **popen_options,
        )
        return self._driver

    def _start_daemon(self, host, class_name, arguments, ready_message):
        command = [SPARK_BIN / "spark-class", f"org.apache.spark.deploy.{class_name}"]
        command = self._build_command(host, [*command, "--host", ADDRESSES[host], *arguments])
        variables = self._variables | {"SPARK_MASTER_OPTS": "-Dspark.master.rest.enabled=false"}
        self._cleanup.callback(self.kill_host, host)
        self._cleanup.enter_context(run_server(command, self.directory, ready_message, **variables))

    def _build_command(self, host, command):
        prefix = ["ip", "netns", "exec", self.network.get_namespace(host), "unshare", "--uts"]
        prefix += ["--mount", "sh", "-c", HOST_SCRIPT, self.directory / "disk", ADDRESSES[host]]
        return list(map(str, [*prefix, *command]))


@contextmanager
def start_multi_host_cluster(directory):
    with ExitStack() as cleanup:
        yield MultiHostCluster(directory, cleanup)
