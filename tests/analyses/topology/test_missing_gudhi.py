import subprocess
import sys

SCRIPT = """
import sys
sys.modules["gudhi"] = None  # makes the package unimportable
from graphsep_spark.cli import main
main(["topology", "missing-edges.tsv", "--out", sys.argv[1]])
"""


def test_topology_without_gudhi_fails_before_reading_input(tmp_path):
    process = subprocess.run(
        [sys.executable, "-c", SCRIPT, tmp_path / "run"],
        capture_output=True,
        text=True,
    )
    assert process.returncode == 4
    assert "gudhi" in process.stderr and "Traceback" not in process.stderr
    assert not (tmp_path / "run").exists()
