import os
import shutil
import sys
from importlib.metadata import version

import pytest

pyspark = pytest.importorskip("pyspark")


@pytest.fixture(scope="package", autouse=True)
def require_java():
    if not (shutil.which("java") or os.environ.get("JAVA_HOME") or os.environ.get("CI")):
        pytest.skip("Spark needs Java")


@pytest.fixture(scope="package")
def spark(tmp_path_factory):
    """Yield a caller-owned session like a notebook's, with GraphFrames and in ANSI mode."""
    from tests.spark_cluster import FAST_STARTUP_VARIABLES

    build = "spark3_2.12" if version("pyspark").startswith("3.") else "spark4_2.13"
    os.environ.update(FAST_STARTUP_VARIABLES, PYSPARK_PYTHON=sys.executable)
    options = {
        "spark.driver.host": "127.0.0.1",
        "spark.ui.enabled": "false",
        "spark.ui.showConsoleProgress": "false",
        "spark.jars.packages": f"io.graphframes:graphframes-{build}:{version('graphframes-py')}",
        "spark.sql.ansi.enabled": "true",
        "spark.sql.shuffle.partitions": "3",
        "spark.sql.adaptive.coalescePartitions.enabled": "false",  # small data, several files
        "spark.sql.warehouse.dir": str(tmp_path_factory.mktemp("warehouse")),
    }
    session = pyspark.sql.SparkSession.builder.master("local[2]").config(map=options).getOrCreate()
    yield session
    session.stop()
