"""The analyses respect `--memory` and `--cores`."""

import logging
import os
import re
import subprocess
import sys

import numpy as np
import pytest
from threadpoolctl import threadpool_info

import graphsep_spark as gs
from graphsep_spark.errors import TooLargeError
from graphsep_spark.runtime.limits import MemoryBudget

ROWS = np.random.default_rng(0).integers(0, [3, 3000, 3000], (30_000, 3))
LABELS = {node: node % 2 for node in range(3000)}
linux_only = pytest.mark.skipif(sys.platform != "linux", reason="measures as Linux does")


def measure_peak_bytes(*arguments):
    """Run a command and return its peak RSS, which starts from that of its small parent."""
    code = "import os, subprocess, sys\n"
    code += "_, status, usage = os.wait4(subprocess.Popen(sys.argv[1:], stdout=2).pid, 0)\n"
    code += "print(status, usage.ru_maxrss)"
    command_line = [sys.executable, "-c", code, sys.executable, "-m", "graphsep_spark", *arguments]
    status, peak_kilobytes = map(int, subprocess.check_output(command_line).split())
    assert status == 0
    return peak_kilobytes * 1024


@linux_only
@pytest.mark.cluster
@pytest.mark.parametrize("command", ["topology", "multiplex", "temporal", "gcn"])
def test_smallest_accepted_memory_limit_is_respected(command, tmp_path):
    if command == "topology":
        pytest.importorskip("gudhi")
    edges, labels = tmp_path / "edges.tsv", tmp_path / "labels.tsv"
    keyed = command in ("multiplex", "temporal")
    np.savetxt(edges, ROWS if keyed else ROWS[:, 1:], "%d")
    np.savetxt(labels, list(LABELS.items()), "%d")
    settings = {
        "multiplex": {"dx_steps": 2, "spectral_dim": 1, "columns": "1,2,3"},
        "temporal": {"columns": "1,2,3"},
        "gcn": {"labels": labels, "epochs": 2, "smoothing_steps": 1},
    }.get(command, {})
    keywords = settings | ({"columns": ["1", "2", "3"]} if keyed else {})
    megabytes = 100
    while True:  # in this process, which also compiles the kernels
        try:
            getattr(gs, command)(edges, **keywords, memory=f"{megabytes}MB", cores=2)
            break
        except TooLargeError as error:
            required = re.search(r"about ([\d,]+)", str(error))
            megabytes = int(required[1].replace(",", "")) + 1 if required else megabytes + 10
    flags = [f"--{name.replace('_', '-')}={value}" for name, value in settings.items()]
    flags += [f"--out={tmp_path}/out", f"--memory={megabytes}MB", "--cores=2"]
    assert measure_peak_bytes(command, edges, *flags) <= megabytes * 10**6


@linux_only
def test_enforced_budget_stops_unbounded_allocation():
    memory = MemoryBudget(10**8, used_bytes=0)
    with (
        pytest.raises(TooLargeError, match="Filling exceeded"),
        memory.enforce_limit("Filling", "not"),
    ):
        np.empty(10**9, np.uint8)
    assert len(np.empty(10**9, np.uint8))  # the limit is lifted


@pytest.mark.skipif(os.cpu_count() < 2, reason="needs cores to leave unused")
def test_driver_blas_threads_respect_cores(caplog):
    def get_blas_threads():
        return [pool["num_threads"] for pool in threadpool_info() if pool["user_api"] == "blas"]

    def record_threads(record):  # called between stages, outside any per-task limit
        during.extend(get_blas_threads())

    before, during, name = get_blas_threads(), [], "graphsep_spark.runtime.resources"
    logging.getLogger(name).addFilter(record_threads)
    try:
        with caplog.at_level(logging.DEBUG, name):
            gs.gcn(ROWS[:300, 1:], LABELS, epochs=1, cores=1)
    finally:
        logging.getLogger(name).removeFilter(record_threads)
    assert set(during) == {1}
    assert get_blas_threads()[: len(before)] == before
