"""Run directories on FUSE mounts that, like Databricks volumes, cannot append to a file."""

import shutil
import subprocess
import time
from contextlib import ExitStack, contextmanager

import pytest

import graphsep_spark as gs
from graphsep_spark.errors import StorageError
from graphsep_spark.results.run_directory import lock_run_directory
from tests.networks import generate_communities, write_rows

pytestmark = [
    pytest.mark.release,
    pytest.mark.skipif(not shutil.which("rclone"), reason="needs rclone and fuse3"),
]


@contextmanager
def mount_directory(source, mount_point):
    mount_point.mkdir()
    options = ["--config=", "--dir-cache-time=0", "--attr-timeout=0"]
    with subprocess.Popen(["rclone", "mount", source, mount_point, *options]) as process:
        try:
            while not mount_point.is_mount():
                assert process.poll() is None
                time.sleep(0.05)
            yield mount_point
        finally:
            subprocess.run(["fusermount3", "-uz", mount_point])
            process.kill()


@pytest.fixture
def mounts(tmp_path):
    """Two mounts of one directory, as two machines would have."""
    (tmp_path / "source").mkdir()
    with ExitStack() as stack:
        yield [
            stack.enter_context(mount_directory(tmp_path / "source", tmp_path / name))
            for name in ("first", "second")
        ]


def test_second_run_reuses_the_stages_of_the_first(mounts, tmp_path):
    edges = write_rows(tmp_path / "edges", generate_communities(30)[0].edges)
    expected = gs.embed(edges, representation="gpmi3", dim=4)
    for mount in mounts:
        assert gs.embed(edges, mount / "out", representation="gpmi3", dim=4).equals(expected)
    assert "factors-gpmi3-4" in gs.open_result(mounts[0] / "out").summary["reused"]


def test_concurrent_run_on_another_mount_is_refused(mounts):
    with (
        lock_run_directory(str(mounts[0] / "out")),
        pytest.raises(StorageError, match="Another run"),
    ):
        gs.count_orbits([(1, 2)], mounts[1] / "out")
    assert len(gs.count_orbits([(1, 2)], mounts[1] / "out")) == 2
