import os
import subprocess
import sys

import pytest

from graphsep_spark.errors import SetupError
from graphsep_spark.runtime.java import check_java_version
from tests.networks import write_rows


@pytest.mark.parametrize(
    ("spark_version", "supported", "unsupported", "recommended"),
    [
        ("3.5.2", [8, 11, 17], [21, 25], 17),
        ("4.1.4", [17, 21], [11, 25], 17),
        ("4.3.0", [17, 21, 25], [8, 11, None], 25),
    ],
)
def test_unsupported_java_is_rejected(spark_version, supported, unsupported, recommended):
    for java_version in supported:
        check_java_version(java_version, spark_version)
    for java_version in unsupported:
        with pytest.raises(SetupError, match=f"Spark {spark_version} .* Java {recommended} "):
            check_java_version(java_version, spark_version)


@pytest.mark.skipif(os.name != "posix", reason="uses a shell script as the java executable")
@pytest.mark.parametrize("variables", [{}, {"PYSPARK_GATEWAY_PORT": "0"}], ids=["direct", "submit"])
def test_command_rejects_old_java_in_one_line(tmp_path, variables):
    java = tmp_path / "bin/java"
    java.parent.mkdir()
    java.write_text("#!/bin/sh\necho 'java version \"1.7.0_80\"' >&2\n")
    java.chmod(0o755)
    command = [sys.executable, "-m", "graphsep_spark", "count", "--engine=spark"]
    command += [write_rows(tmp_path / "edges", ["ab"]), "--out", tmp_path / "out"]
    environment = os.environ | {"JAVA_HOME": str(tmp_path)} | variables
    process = subprocess.run(command, env=environment, capture_output=True, text=True)
    (message,) = process.stderr.splitlines()
    assert process.returncode == 4
    assert "does not run on Java 7" in message
