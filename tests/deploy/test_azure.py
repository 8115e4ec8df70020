"""Run directories on azurite, Microsoft's emulator of Blob Storage. Needs npm and adlfs."""

import base64
import os
import subprocess
import uuid
from unittest.mock import patch

import fsspec
import pandas as pd
import pytest

pytest.importorskip("adlfs")

import graphsep_spark as gs
from graphsep_spark.cli import main
from graphsep_spark.errors import InputError, StorageError
from graphsep_spark.results.run_directory import lock_run_directory
from tests.networks import generate_communities, write_rows
from tests.spark_cluster import find_free_port, run_server

pytestmark = pytest.mark.release
ACCOUNT, KEY = "dummy", base64.b64encode(b"dummy key").decode()


@pytest.fixture(scope="module")
def fs(tmp_path_factory):
    directory, port = tmp_path_factory.mktemp("azurite"), find_free_port()
    (directory / "package.json").write_text("{}")
    subprocess.run(["npm", "install", "--silent", "azurite"], cwd=directory, check=True)
    command = [directory / "node_modules/.bin/azurite-blob", "--blobHost", "127.0.0.1"]
    command += ["--blobPort", port, "--disableTelemetry", "--skipApiVersionCheck", "--silent"]
    variables = {name: value for name, value in os.environ.items() if not name.startswith("AZURE")}
    variables["AZURE_STORAGE_CONNECTION_STRING"] = (
        f"DefaultEndpointsProtocol=http;AccountName={ACCOUNT};AccountKey={KEY};"
        f"BlobEndpoint=http://127.0.0.1:{port}/{ACCOUNT};"
    )
    with (
        run_server(command, directory, "listens on", AZURITE_ACCOUNTS=f"{ACCOUNT}:{KEY}"),
        patch.dict(os.environ, variables, clear=True),
    ):
        filesystem = fsspec.filesystem("az")
        filesystem.mkdir("runs")
        yield filesystem
        filesystem.clear_instance_cache()


@pytest.fixture
def out(fs):
    return f"az://runs/{uuid.uuid4().hex}"


def test_run_matches_local_run_and_reuses_its_stages(fs, out, tmp_path, capsys):
    network, groups = generate_communities(30)
    inputs = {"edges": network.edges, "labels": groups.items()}
    for name, rows in inputs.items():
        fs.put_file(write_rows(tmp_path / name, rows), f"{out}-{name}")
    command = ["run", f"{out}-edges", "--labels", f"{out}-labels"]
    command += ["--representation=gpmi3", "--dim=4", "--trees=5", "--folds=3"]
    for directory in (str(tmp_path / "local"), out, out):
        main([*command, "--out", directory])
    assert capsys.readouterr().err.count("unchanged") == 1
    remote, local = gs.open_result(out), gs.open_result(tmp_path / "local")
    assert remote.tables == local.tables
    assert all(remote.table(name).equals(local.table(name)) for name in local.tables)
    main([*command, "--out", out, "--folds=2"])
    assert "factors-gpmi3-4" in gs.open_result(out).summary["reused"]


def test_rerun_replaces_every_part(fs, out):
    gs.count_orbits([(1, 2), (1, 3), (1, 4)], out, partitions=3)
    gs.count_orbits([(1, 2)], out, partitions=1)
    fs.invalidate_cache()
    assert len(pd.read_parquet(f"{out}/orbits.parquet")) == 2
    assert not fs.glob(f"{out}/.graphsep/outgoing*")


def test_concurrent_run_is_refused(out):
    with lock_run_directory(out), pytest.raises(StorageError, match="Another run"):
        gs.count_orbits([(1, 2)], out)


def test_missing_container_is_reported(fs):
    with pytest.raises(InputError, match="az://absent does not exist"):
        gs.count_orbits([(1, 2)], "az://absent/run")
