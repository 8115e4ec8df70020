"""A real Dask scheduler and worker processes on the loopback interface, without a dashboard."""

import json
import os
import subprocess
import sys
import tempfile
import time
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from distributed import Client

ROOT = Path(__file__).resolve().parents[1]
START_TIMEOUT_SECONDS = 120


class DaskCluster:
    """`address` is the scheduler's address; tests inspect the cluster through `client`."""

    def __init__(self, directory: Path) -> None:
        self.directory = directory
        self.processes: list[subprocess.Popen] = []
        self.workers: list[subprocess.Popen] = []
        self.address = ""
        self.client: Client

    def start_scheduler(self) -> None:
        scheduler_file = self.directory / "scheduler.json"
        scheduler = self._start_process(
            "scheduler", "--port=0", f"--scheduler-file={scheduler_file}"
        )
        deadline = time.monotonic() + START_TIMEOUT_SECONDS
        while not self.address:
            try:
                self.address = json.loads(scheduler_file.read_text())["address"]
            except (FileNotFoundError, json.JSONDecodeError):
                if scheduler.poll() is not None or time.monotonic() > deadline:
                    raise RuntimeError((self.directory / "log").read_text()) from None
                time.sleep(0.05)
        self.client = Client(self.address, set_as_default=False)

    def add_workers(self, worker_count: int, memory_limit: str = "2GB") -> None:
        # Without a nanny, a killed worker is not restarted.
        options = ("--no-nanny", "--nthreads=1", f"--memory-limit={memory_limit}")
        for _ in range(worker_count):
            self.workers.append(
                self._start_process(
                    "worker", self.address, *options, f"--local-directory={self.directory}"
                )
            )
        self.client.wait_for_workers(len(self.workers), timeout=START_TIMEOUT_SECONDS)

    def kill_worker(self) -> None:
        worker = self.workers.pop(0)
        worker.kill()
        worker.wait()

    def close(self) -> None:
        if hasattr(self, "client"):
            self.client.close()
        for process in self.processes:
            process.kill()
            process.wait()

    def _start_process(self, role: str, *arguments: str) -> subprocess.Popen:
        command = [sys.executable, "-m", f"distributed.cli.dask_{role}", *arguments]
        loopback_options = ["--host=127.0.0.1", "--no-dashboard", "--dashboard-address=127.0.0.1:0"]
        python_path = os.pathsep.join(filter(None, [str(ROOT), os.environ.get("PYTHONPATH")]))
        with open(self.directory / "log", "ab") as log:
            process = subprocess.Popen(
                command + loopback_options,
                stdout=log,
                stderr=log,
                env=os.environ | {"PYTHONPATH": python_path},
            )
        self.processes.append(process)
        return process


@contextmanager
def start_dask_cluster(worker_count: int = 2, memory_limit: str = "2GB") -> Iterator[DaskCluster]:
    with tempfile.TemporaryDirectory() as directory:
        cluster = DaskCluster(Path(directory))
        try:
            cluster.start_scheduler()
            if worker_count:
                cluster.add_workers(worker_count, memory_limit)
            yield cluster
        finally:
            cluster.close()
