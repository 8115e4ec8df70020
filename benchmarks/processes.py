"""Run a process and measure its cost, and install the peers' environment."""

import subprocess
import tempfile
import time
from contextlib import suppress
from pathlib import Path

import psutil

# The conda-forge packages of each peer environment, whose PyPI packages are in NAME.txt.
# Several peers need Python 3.11, and conda-forge has PyTorch without its GPU libraries.
CONDA_PACKAGES = {
    "peers": "python=3.11 pip numpy=1.26.4 pandas pyarrow psutil scikit-learn"
    " pytorch-cpu=2.9.1 pytorch_geometric=2.7.0",
    "peers-3.12": "python=3.12 pip pandas scipy",
}


def measure_process(command: list, directory: Path, include_children: bool = False) -> dict:
    """Run `command` in `directory`, and return its `wall` and `cpu` seconds and `peak` bytes.

    `include_children` samples all descendants every second, and adds `driver_peak` for the largest
    RSS of the command's own process. Spark needs it: nothing waits for its JVM or its workers.
    """
    with tempfile.NamedTemporaryFile("r") as usage, tempfile.TemporaryFile("w+") as log:
        # GNU time, because a direct child's ru_maxrss starts at this process's own.
        timed_command = ["time", "-o", usage.name, "-f", "%U %S %M", *map(str, command)]
        start, total_peak, driver_peak, cpu_by_pid = time.perf_counter(), 0, 0, {}
        process = psutil.Popen(timed_command, cwd=directory, stdout=log, stderr=log)
        while include_children and process.poll() is None:
            with suppress(psutil.Error, IndexError):
                total_peak = max(total_peak, _sample_descendants(process, cpu_by_pid))
                driver_peak = max(driver_peak, process.children()[0].memory_info().rss)
            time.sleep(1)
        if process.wait():
            log.seek(0)
            raise RuntimeError(f"{command} failed:\n{log.read()[-4000:]}")
        wall = time.perf_counter() - start
        user, system, kilobytes = map(float, usage.read().split())
    cpu, peak = max(user + system, sum(cpu_by_pid.values())), max(kilobytes * 1024, total_peak)
    return {"wall": wall, "cpu": cpu, "peak": peak} | (
        {"driver_peak": driver_peak} if include_children else {}
    )


def _sample_descendants(process: psutil.Process, cpu_by_pid: dict[int, float]) -> int:
    """Return the descendants' total proportional set size, and record their CPU seconds."""
    total_bytes = 0
    for child in process.children(recursive=True):
        with suppress(psutil.Error):
            total_bytes += child.memory_full_info().pss
            cpu_by_pid[child.pid] = sum(child.cpu_times()[:2])
    return total_bytes


def install_peers(directory: Path, name: str) -> Path:
    """Return the interpreter of the peer environment `name`, installing or updating it first."""
    prefix, requirements = directory / name, Path(__file__).with_name(f"{name}.txt")
    python, installed = prefix / "bin/python", prefix / requirements.name
    if not python.exists():
        create = ["micromamba", "create", "-qy", "-c", "conda-forge", "-p", prefix]
        subprocess.run([*create, *CONDA_PACKAGES[name].split()], check=True)
    if not installed.exists() or installed.read_text() != requirements.read_text():
        subprocess.run([python, "-m", "pip", "install", "-qr", requirements], check=True)
        installed.write_text(requirements.read_text())
    return python
