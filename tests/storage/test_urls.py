"""Supported and rejected URLs, and file systems other than a local disk."""

import errno
import json
import os
import shutil
import subprocess
import sys

import fsspec
import networkx as nx
import pytest
from fsspec.implementations.arrow import ArrowFSWrapper
from pyarrow.fs import LocalFileSystem

import graphsep_spark as gs
from graphsep_spark.cli import main
from graphsep_spark.errors import InputError, StorageError
from graphsep_spark.pipeline.count import CountArguments
from graphsep_spark.results.run_context import open_run
from graphsep_spark.settings.runtime import RuntimeSettings
from graphsep_spark.storage.urls import to_absolute_url
from tests.full_results import count
from tests.networks import write_rows

STAR = [(1, 2), (1, 3), (1, 4)]


@pytest.mark.parametrize(
    ("address", "exit_code", "message"),
    [
        ("s4://bucket/x", 2, "Protocol not known: s4"),
        ("s3:/bucket/x", 2, "as in s3://bucket/x"),
        ("dbfs:/Volumes/a/b/c", 2, "only on Databricks"),
        ("gs://bucket/x", 4, "'.[gcs]'"),
        ("az://bucket/x", 4, "'.[azure]'"),
    ],
)
def test_unusable_url_is_rejected_before_computing(
    tmp_path, monkeypatch, capsys, address, exit_code, message
):
    for package in ("gcsfs", "adlfs"):
        monkeypatch.setitem(sys.modules, package, None)
    monkeypatch.chdir(tmp_path)
    edges = write_rows(tmp_path / "edges", STAR)
    for source, out in ((edges, address), (address, "out")):
        with pytest.raises(SystemExit, match=str(exit_code)):
            main(["count", source, "--out", out])
        assert message in capsys.readouterr().err
    assert os.listdir() == ["edges"]


def test_databricks_urls_resolve_to_mounts(monkeypatch):
    monkeypatch.setenv("DATABRICKS_RUNTIME_VERSION", "client.4.1")
    assert to_absolute_url("dbfs:/Volumes/a/b/c/") == "/Volumes/a/b/c"
    assert to_absolute_url("dbfs:/tmp/run") == "/dbfs/tmp/run"
    assert RuntimeSettings(memory="1TB").task_bytes == 500_000_000


@pytest.mark.parametrize(
    ("url", "expected"),
    [
        ("/Volumes/a/b/c", "dbfs:/Volumes/a/b/c"),
        ("/dbfs/tmp/run", "dbfs:/tmp/run"),
        ("/mnt/run", "file:///mnt/run"),
        ("C:/run", "file:///C:/run"),
        ("s3://b/run", "s3a://b/run"),
        ("gcs://b/run", "gs://b/run"),
        ("az://c@a.dfs.core.windows.net/run", "abfss://c@a.dfs.core.windows.net/run"),
        ("hdfs://namenode/run", "hdfs://namenode/run"),
    ],
)
def test_urls_convert_to_hadoop_paths(monkeypatch, url, expected):
    monkeypatch.setenv("DATABRICKS_RUNTIME_VERSION", "16.4")
    assert pytest.importorskip("graphsep_spark.runtime.spark").to_spark_path(url) == expected


class ArrowWrappedFileSystem(ArrowFSWrapper):
    """A local disk behind the wrapper that fsspec uses for HDFS."""

    protocol = "arrow"

    def __init__(self):
        super().__init__(LocalFileSystem())


def test_arrow_file_system_is_supported(tmp_path):
    fsspec.register_implementation("arrow", ArrowWrappedFileSystem, clobber=True)
    edges, out = write_rows(tmp_path / "edges", STAR), f"arrow://{tmp_path}/out"
    for _ in range(2):
        result = count(f"arrow://{edges}", out)
    assert result.summary["reused"] == ["graph", "orbits"]
    assert gs.open_result(tmp_path / "out")["orbits"].equals(count(edges)["orbits"])


@pytest.mark.parametrize("error_code", [errno.ENOSYS, errno.EOPNOTSUPP, errno.ENOLCK])
def test_mount_without_flock_falls_back_to_lease(tmp_path, monkeypatch, error_code):
    def raise_unsupported(*_):
        raise OSError(error_code, os.strerror(error_code))

    monkeypatch.setattr(pytest.importorskip("fcntl"), "flock", raise_unsupported)
    with open_run(CountArguments(None, tmp_path)), pytest.raises(StorageError, match="Another run"):
        count(STAR, tmp_path)
    assert len(count(STAR, tmp_path)["orbits"]) == 4


def test_only_committed_input_parts_are_read(tmp_path):
    def format_part_name(transaction_id, task_index):
        return f"part-0000{task_index}-tid-{transaction_id}-5e1f-{task_index}-1-c000.csv"

    markers = {
        "_committed_1": {"added": [format_part_name(1, 0)], "removed": []},
        "_committed_2": {"added": [format_part_name(2, 0)], "removed": [format_part_name(1, 0)]},
    }
    for name in ("_started_2", "_started_3", *markers):
        (tmp_path / name).write_text(json.dumps(markers[name]) if name in markers else "")
    for leaf, name in enumerate(
        [
            format_part_name(1, 0),
            format_part_name(2, 0),
            format_part_name(2, 1),
            format_part_name(3, 0),
            format_part_name(4, 0),
        ],
        1,
    ):
        write_rows(tmp_path / name, [(0, leaf)])
    assert gs.count_orbits(tmp_path)["node"].tolist() == ["0", "2", "5"]
    (tmp_path / "_committed_2").write_text("{")
    with pytest.raises(InputError, match="_committed_2 is damaged"):
        gs.count_orbits(tmp_path)


def test_orphan_table_part_is_ignored(tmp_path):
    count(STAR, tmp_path)
    table = tmp_path / "orbits.parquet"
    shutil.copy(next(table.iterdir()), table / "part-9.parquet")
    assert len(gs.open_result(tmp_path)["orbits"]) == 4


FILE_LIMIT_SCRIPT = """
import resource, sys
import numpy as np
import graphsep_spark as gs
from graphsep_spark.storage.store import DirectoryStore

resource.setrlimit(resource.RLIMIT_NOFILE, (32, 32))
store = DirectoryStore(sys.argv[2] + "-arrays")
store.put("values", np.arange(3))
assert sum(array[2] for array in [store.get("values") for _ in range(500)]) == 1000
gs.embed(sys.argv[1], sys.argv[2], dim=4, partitions=40, cores=16)
"""


@pytest.mark.skipif(os.name != "posix", reason="needs a limit on open files")
def test_open_file_count_is_independent_of_block_count(tmp_path):
    edges = write_rows(tmp_path / "edges", nx.gnm_random_graph(200, 600, seed=0).edges)
    subprocess.run([sys.executable, "-c", FILE_LIMIT_SCRIPT, edges, tmp_path / "out"], check=True)
