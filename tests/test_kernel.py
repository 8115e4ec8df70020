"""The disk cache of compiled kernels."""

import subprocess
import sys

import pytest

CALLEE = """
from graphsep_spark.kernel import kernel

OFFSET = {offset}

@kernel
def scale(x):
    return {factor} * x
"""
CALLER = """
from callee import {imported}
from graphsep_spark.kernel import kernel

@kernel
def compute(x):
    return {expression}
"""
SCRIPT = "from caller import compute; print(compute(10), len(compute.stats.cache_hits))"


def run_caller(directory):
    """Return the kernel's result in a new process, and its number of cache hits."""
    output = subprocess.check_output([sys.executable, "-B", "-c", SCRIPT], cwd=directory)
    return tuple(map(int, output.split()))


@pytest.mark.parametrize(
    ("imported", "expression", "before", "after"),
    [("scale", "scale(x)", 20, 30), ("OFFSET", "x + OFFSET", 11, 15)],
)
def test_change_in_another_module_invalidates_cache(tmp_path, imported, expression, before, after):
    (tmp_path / "caller.py").write_text(CALLER.format(imported=imported, expression=expression))
    (tmp_path / "callee.py").write_text(CALLEE.format(factor=2, offset=1))
    assert run_caller(tmp_path) == (before, 0)
    (tmp_path / "callee.py").write_text(CALLEE.format(factor=3, offset=5))
    assert run_caller(tmp_path) == (after, 0)


def test_cache_is_reused_within_a_release_only(tmp_path):
    (tmp_path / "caller.py").write_text(CALLER.format(imported="scale", expression="scale(x)"))
    (tmp_path / "callee.py").write_text(CALLEE.format(factor=2, offset=1))
    assert run_caller(tmp_path) == (20, 0)
    assert run_caller(tmp_path) == (20, 1)
    metadata = tmp_path / "graphsep_spark-99.0.dist-info"
    metadata.mkdir()
    (metadata / "METADATA").write_text("Name: graphsep-spark\nVersion: 99.0\n")
    assert run_caller(tmp_path) == (20, 0)
