"""Errors for `--engine spark` when pyspark or Java is missing."""

import os
import subprocess
import sys

import pytest

from tests.networks import write_rows

WITHOUT_PYSPARK = "import sys; sys.modules['pyspark'] = None; "


@pytest.mark.parametrize(
    ("prelude", "path", "expected_message"),
    [(WITHOUT_PYSPARK, None, "[spark]"), ("", "", "found no Java: install Java")],
)
def test_error_names_missing_dependency(tmp_path, prelude, path, expected_message):
    excluded_variables = ("JAVA_HOME", "PYSPARK_GATEWAY_PORT")
    variables = {
        name: value for name, value in os.environ.items() if name not in excluded_variables
    }
    variables["PATH"] = os.environ["PATH"] if path is None else path
    edges = write_rows(tmp_path / "edges.tsv", ["ab", "bc"])
    command = [sys.executable, "-c", f"{prelude}from graphsep_spark.cli import main; main()"]
    command += ["count", edges, "--out", tmp_path / "out", "--engine"]
    process = subprocess.run([*command, "spark"], env=variables, capture_output=True, text=True)
    assert process.returncode == 4
    assert expected_message in process.stderr
    assert len(process.stderr.splitlines()) == 1
    assert subprocess.run([*command, "auto"], env=variables).returncode == 0
