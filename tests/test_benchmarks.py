"""The benchmark harness, run as its users run it. CI runs the full `--smoke` separately."""

import subprocess
import sys
from pathlib import Path

from benchmarks.results import PAGE, render_page


def test_benchmarks_page_matches_stored_results():
    assert PAGE.read_text() == render_page(), "Run: python -m benchmarks --render"


def test_smoke_run_compares_with_baseline():
    command = [sys.executable, "-m", "benchmarks", "counting.orbits", "--smoke"]
    output = subprocess.check_output(
        [*command, "--baseline", sys.executable], cwd=Path(__file__).parents[1], text=True
    )
    assert "cora | ours: " in output and "speedup over " in output
