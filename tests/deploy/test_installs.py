"""The documented installations. Slow, so run on request: `python3 dev.py test -m release`."""

import os
import shutil
import subprocess
import sys
import tarfile
import venv

import numpy as np
import pytest

import graphsep_spark as gs
from tests.networks import generate_communities, read_embedding_vectors, write_rows
from tests.spark_cluster import (
    LOOPBACK_OPTIONS,
    ROOT,
    SPARK_BIN,
    build_environment,
    start_standalone_cluster,
)

pytestmark = pytest.mark.release
NETWORK, GROUPS = generate_communities(30)
FAST_FLAGS = ["--representation=gpmi3", "--dim=8", "--trees=10"]


@pytest.fixture
def job_arguments(tmp_path):
    edges = write_rows(tmp_path / "edges.tsv", NETWORK.edges)
    labels = write_rows(tmp_path / "labels.tsv", GROUPS.items())
    gs.run(edges, labels, tmp_path / "expected", representation="gpmi3", dim=8, trees=10)
    return [edges, "--labels", labels, *FAST_FLAGS]


def run_command(*command, **options):
    subprocess.run(list(map(str, command)), check=True, **options)


def assert_close_vectors(*run_directories):
    assert np.allclose(*map(read_embedding_vectors, run_directories), atol=1e-3)


@pytest.mark.parametrize("source", ["wheel", "git"])
def test_install_outside_checkout_runs_main_job(tmp_path, job_arguments, source):
    venv.create(tmp_path / "venv", with_pip=True)
    pip, graphsep = (tmp_path / "venv/bin" / name for name in ("pip", "graphsep"))
    if source == "wheel":
        run_command(pip, "wheel", "-q", "--no-deps", "-w", tmp_path, ROOT)
    package_url = (
        f"git+file://localhost{ROOT}" if source == "git" else next(tmp_path.glob("*.whl")).as_uri()
    )
    variables = {name: value for name, value in os.environ.items() if not name.startswith("PY")}
    for extra, engine in (("", "auto"), ("[spark]", "spark")):
        run_command(pip, "install", "-q", f"graphsep-spark{extra} @ {package_url}", env=variables)
        command = [graphsep, "run", *job_arguments, "--engine", engine, "--out", engine]
        run_command(*command, cwd=tmp_path, env=variables)
        assert_close_vectors(tmp_path / engine, tmp_path / "expected")


def test_executors_need_only_the_packed_archive(tmp_path, job_arguments):
    archive, out = tmp_path / "graphsep-env.tar.gz", tmp_path / "out"
    path = os.pathsep.join([os.path.dirname(sys.executable), os.environ["PATH"]])
    run_command(ROOT / "conf/spark/pack.sh", archive, "s3", env=os.environ | {"PATH": path})
    with tarfile.open(archive) as tar_file:
        names = tar_file.getnames()
    assert any("adjacency_rows" in name and name.endswith(".nbc") for name in names)
    assert any(name.endswith("/s3fs/core.py") for name in names)
    venv.create(tmp_path / "bare")
    python_variables = {
        "PYSPARK_PYTHON": f"{tmp_path}/bare/bin/python",
        "PYSPARK_DRIVER_PYTHON": sys.executable,
    }
    shutil.copytree(ROOT / "jobs", tmp_path / "jobs")
    with start_standalone_cluster(tmp_path) as cluster:
        submit = [SPARK_BIN / "spark-submit", "--master", cluster.master, *LOOPBACK_OPTIONS]
        submit += ["--archives", f"{archive}#env"]
        submit += ["--properties-file", ROOT / "conf/spark/standalone.conf"]
        for name in ("count", "adjacency", "run"):
            arguments = job_arguments if name == "run" else job_arguments[:1]
            command = [*submit, f"jobs/{name}.py", *arguments, "--out", out]
            run_command(*command, cwd=tmp_path, env=build_environment(**python_variables))
    assert {"orbits", "adjacency", "embedding"} <= set(gs.open_result(out).tables)
    assert_close_vectors(out, tmp_path / "expected")
