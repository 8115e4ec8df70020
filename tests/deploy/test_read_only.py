"""A read-only installation, as in a container image or a YARN archive."""

import os
import shutil
import subprocess
import sys

import pytest

KERNEL_MODULE = """
from graphsep_spark.kernel import kernel

@kernel
def double(x):
    return 2 * x
"""
CACHE_HITS_SCRIPT = "from shipped import double; print(double(2), len(double.stats.cache_hits))"
DROP_PRIVILEGES = ["setpriv", "--bounding-set=-dac_override", "--inh-caps=-dac_override"]


@pytest.mark.skipif(not shutil.which("setpriv"), reason="needs Linux")
def test_precompiled_kernels_load_from_read_only_directory(tmp_path):
    (tmp_path / "shipped.py").write_text(KERNEL_MODULE)
    excluded_variables = ("NUMBA_CACHE_DIR", "XDG_CACHE_HOME")
    variables = {
        name: value for name, value in os.environ.items() if name not in excluded_variables
    }
    variables["HOME"] = str(tmp_path)

    def count_cache_hits(*prefix):
        command = [*prefix, sys.executable, "-c", CACHE_HITS_SCRIPT]
        return subprocess.check_output(command, cwd=tmp_path, env=variables, text=True)

    assert count_cache_hits() == "4 0\n"
    for directory in (tmp_path / "__pycache__", tmp_path):
        directory.chmod(0o555)
    assert count_cache_hits(*DROP_PRIVILEGES * (os.geteuid() == 0)) == "4 1\n"
    assert not (tmp_path / ".cache").exists()
