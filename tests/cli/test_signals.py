"""Signal handling in a real process: its exit code, its children and its log."""

import os
import shutil
import signal
import subprocess
import sys
import time
from importlib.util import find_spec

import networkx as nx
import psutil
import pytest

import graphsep_spark as gs
from tests.networks import write_rows
from tests.optional import needs_gudhi

TIMEOUT_SECONDS = 30  # the interrupted work would take many minutes


def start_process(*arguments, ready_marker):
    """Start Python and wait until a line on standard error contains `ready_marker`."""
    process = subprocess.Popen([sys.executable, *arguments], stderr=subprocess.PIPE, text=True)
    assert any(ready_marker in line for line in process.stderr)
    return process


def stop_process(process, signal_number=signal.SIGTERM):
    """Send a signal, and return the exit code and the surviving descendants."""
    descendants = psutil.Process(process.pid).children(recursive=True)
    process.send_signal(signal_number)
    try:
        exit_code = process.wait(TIMEOUT_SECONDS)
    finally:
        process.kill()
    deadline = time.monotonic() + TIMEOUT_SECONDS
    while (survivors := list(filter(is_alive, descendants))) and time.monotonic() < deadline:
        time.sleep(0.05)
    return exit_code, survivors


def is_alive(process):
    try:
        return process.status() != psutil.STATUS_ZOMBIE
    except psutil.NoSuchProcess:
        return False


@pytest.mark.skipif(os.name != "posix", reason="needs signals")
@pytest.mark.parametrize("engine", ["local", pytest.param("spark", marks=pytest.mark.cluster)])
@needs_gudhi
def test_sigterm_ends_native_call_and_preserves_run_directory(tmp_path, engine):
    if engine == "spark" and not (find_spec("pyspark") and shutil.which("java")):
        pytest.skip("needs Spark")
    out = tmp_path / "out"
    edges = write_rows(tmp_path / "edges.tsv", nx.gnm_random_graph(1500, 130_000, seed=0).edges)
    gs.count_orbits(edges, out)
    command = ["-m", "graphsep_spark", "topology", edges, "--out", out, "--engine", engine]
    process = start_process(*command, ready_marker="Reducing")
    time.sleep(0.5)
    assert stop_process(process) == (143, [])
    assert "Traceback" not in process.stderr.read()
    assert gs.open_result(out).tables == ["orbits"]
    assert gs.topology(edges, out, max_betti=0).summary["betti"] == [1]


@pytest.mark.skipif(os.name != "posix", reason="needs signals")
def test_sigterm_ends_call_that_holds_gil():
    code = "import sys\nfrom graphsep_spark.cli.signals import handle_termination_signals\n"
    code += "with handle_termination_signals():\n    print('ready', file=sys.stderr, flush=True)\n"
    code += "    sum(range(10**13))"
    process = start_process("-c", code, ready_marker="ready")
    time.sleep(0.2)
    assert stop_process(process) == (-signal.SIGKILL, [])
