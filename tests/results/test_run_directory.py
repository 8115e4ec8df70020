import json
import os
import shutil
import signal
import subprocess
import sys
import uuid
from functools import partial
from pathlib import Path

import numpy as np
import pytest

import graphsep_spark as gs
from graphsep_spark.errors import InputError, StorageError
from graphsep_spark.pipeline.count import CountArguments
from graphsep_spark.results.run_context import open_run
from tests.full_results import adjacency, count, embed
from tests.networks import generate_communities, read_embedding_vectors, write_rows

NETWORK, GROUPS = generate_communities()
EMBED_SETTINGS = {"representation": "gpmi3", "dim": 6}


@pytest.fixture
def edges(tmp_path):
    return write_rows(tmp_path / "edges.tsv", [*NETWORK.edges, "xy"])


@pytest.fixture
def out(tmp_path):
    return tmp_path / "out"


def read_public_files(directory):
    files = (path for path in directory.rglob("*") if path.is_file())
    return {path: path.read_bytes() for path in files if ".graphsep" not in path.parts}


def test_rerun_reuses_only_valid_stages(edges, out, tmp_path):
    assert embed(edges, out, **EMBED_SETTINGS).summary["reused"] == []
    first_vectors = read_embedding_vectors(out)
    stages = {"graph", "orbits", "matrix-gpmi3"}
    assert set(embed(edges, out, **EMBED_SETTINGS).summary["reused"]) == stages | {
        "factors-gpmi3-6"
    }
    assert np.array_equal(read_embedding_vectors(out), first_vectors)
    assert set(embed(edges, out, **EMBED_SETTINGS, l2=0.5).summary["reused"]) == stages
    assert set(embed(edges, out, **EMBED_SETTINGS, seed=1).summary["reused"]) == stages
    for settings in ({"shift": 2}, {"sample_rate": 0.5}, {"sample_rate": 0.5, "seed": 1}):
        assert (
            "matrix-gpmi3" not in embed(edges, out, **EMBED_SETTINGS, **settings).summary["reused"]
        )

    file_stat = os.stat(edges)
    write_rows(tmp_path / "edges.tsv", [(0, 9), *list(NETWORK.edges)[1:], "xy"])
    os.utime(edges, ns=(file_stat.st_atime_ns, file_stat.st_mtime_ns))
    assert embed(edges, out, **EMBED_SETTINGS, new_space=True).summary["reused"] == []
    embed(edges, tmp_path / "fresh", **EMBED_SETTINGS)
    assert np.array_equal(read_embedding_vectors(out), read_embedding_vectors(tmp_path / "fresh"))


def test_results_accumulate_for_one_graph_and_are_replaced_for_another(edges, out, tmp_path):
    count(edges, out, sample_rate=0.5)
    embed(edges, out, **EMBED_SETTINGS)
    result = count(edges, out)
    assert {"orbits", "embedding"} <= set(result.tables)
    assert result.summary["embedding"]["width"] == 6
    assert result.summary["approximated"] == []

    (out / "notes.txt").write_text("mine")
    other_edges, before = write_rows(tmp_path / "other.tsv", ["ab"]), read_public_files(out)
    with pytest.raises(InputError, match="another input"):
        adjacency(other_edges, out)
    assert read_public_files(out) == before
    result = count(other_edges, out, overwrite=True)
    assert "embedding" not in result.summary
    names = {".graphsep", "orbits.parquet", "notes.txt", "report.html", "summary.json"}
    assert {path.name for path in out.iterdir()} == names


def test_new_embedding_removes_previous_scores(edges, out):
    gs.run(edges, GROUPS, out, **EMBED_SETTINGS, trees=5, folds=3)
    result = embed(edges, out, representation="line", dim=4, overwrite=True)
    assert "evaluation" not in result.summary
    assert not (out / "folds.parquet").exists()
    assert result["orbits"]["o0"].sum() == 2 * result.summary["graphlet_totals"][0]


def test_scores_are_tied_to_their_embedding_and_graph(edges, out, tmp_path):
    for directory, top_k in ((out, 3), (tmp_path / "second", None)):
        embed(edges, directory, **EMBED_SETTINGS, top_k=top_k)
    fast_settings = {"trees": 5, "folds": 3}
    with pytest.raises(InputError, match="another input"):
        gs.evaluate(tmp_path / "second", GROUPS, out, **fast_settings)
    assert "3 largest" in gs.evaluate(out, GROUPS, **fast_settings).summary["approximated"][0]
    assert "embedding" in gs.evaluate(out, GROUPS, out, **fast_settings).tables
    changed = embed(list(NETWORK.edges)[1:], out, **EMBED_SETTINGS, overwrite=True)
    assert "evaluation" not in changed.summary


def test_label_selected_embedding_is_rejected_as_features(edges, out):
    fast_settings = {"dim": 4, "trees": 5, "folds": 3}
    gs.run(edges, GROUPS, out, candidates=["gpmi0", "gpmi1"], **fast_settings)
    for command in (partial(gs.run, **fast_settings), gs.gcn):
        with pytest.raises(InputError, match="labels helped"):
            command(edges, GROUPS, features=out / "embedding.parquet")


def test_totals_and_settings_are_recorded_per_command(edges, out, tmp_path):
    count_summary = count(edges, out, sample_rate=0.5, seed=7).summary
    adjacency_summary = adjacency(edges, out, exact=True).summary
    assert (
        adjacency_summary["graphlet_totals"]
        == count_summary["graphlet_totals"]
        != adjacency_summary["adjacency"]["totals"]
    )
    assert adjacency_summary["commands"]["count"]["settings"] == {"sample_rate": 0.5, "seed": 7}
    count(edges, tmp_path / "plain")
    assert "seed" in gs.compare(out, tmp_path / "plain").summary["comparison"]["settings"]


def test_upgrade_invalidates_stages(edges, out, monkeypatch):
    count(edges, out)
    monkeypatch.setattr("graphsep_spark.storage.stages.get_package_version", lambda: "99")
    assert count(edges, out).summary["reused"] == []


@pytest.mark.parametrize("fault", ["edges", "labels", "setting", "representation"])
def test_invalid_input_preserves_previous_results(edges, out, tmp_path, fault):
    embed(edges, out, **EMBED_SETTINGS)
    before = read_public_files(out)
    invalid_file = tmp_path / "bad.tsv"
    invalid_file.write_text("p q\nq r\nr\n" if fault == "edges" else "p\tq\nq\tr\n")
    calls = {
        "edges": lambda: count(invalid_file, out),
        "labels": lambda: gs.run(edges, invalid_file, out),
        "setting": lambda: embed(edges, out, dim=0),
        "representation": lambda: embed(invalid_file, out, representation="gpmi2"),
    }
    with pytest.raises(InputError):
        calls[fault]()
    assert read_public_files(out) == before


def test_unrelated_directory_is_not_modified(edges, out):
    out.mkdir()
    (out / "summary.json").write_text('{"mine": true}')
    with pytest.raises(InputError, match="other files"):
        count(edges, out)
    assert [path.name for path in out.iterdir()] == ["summary.json"]


def test_user_file_in_run_directory_is_not_replaced(edges, out):
    count(edges, out)
    (out / "embedding.csv").write_text("mine")
    with pytest.raises(InputError, match="file of yours"):
        embed(edges, out, **EMBED_SETTINGS, export=["csv"])
    assert (out / "embedding.csv").read_text() == "mine"


@pytest.mark.parametrize("file_system", ["disk", "memory://"])
def test_locked_directory_is_rejected_until_released(edges, out, file_system):
    out = out if file_system == "disk" else f"memory://{uuid.uuid4().hex}"
    with open_run(CountArguments(None, out)), pytest.raises(StorageError, match="Another run"):
        count(edges, out)
    assert count(edges, out).summary["graph"]["nodes"] == 182


def test_run_directory_on_memory_file_system(edges, out):
    url = f"memory://{uuid.uuid4().hex}/run"
    for _ in range(2):
        remote = gs.embed(edges, url, **EMBED_SETTINGS, task_memory="100kB")
    local = gs.embed(edges, out, **EMBED_SETTINGS, task_memory="100kB")
    assert np.array_equal(np.stack(remote["vector"]), np.stack(local["vector"]))
    assert "matrix-gpmi3" in gs.open_result(url).summary["reused"]


def test_newer_format_version_is_rejected(edges, out):
    summary = count(edges, out).summary
    assert summary["format_version"] == 1
    (out / "summary.json").write_text(json.dumps(summary | {"format_version": 2}))
    with pytest.raises(InputError, match="Upgrade"):
        gs.open_result(out)


KILLED_RUN_SCRIPT = """
import os, re, sys
import graphsep_spark as gs

edges, labels, out, path_pattern = sys.argv[1:]
def kill_there(event, arguments):
    if event == "os.rename" and re.search(path_pattern, str(arguments[1])):
        os.kill(os.getpid(), 9)
sys.addaudithook(kill_there)
gs.run(edges, labels, out, representation="gpmi3", dim=6, trees=5, folds=3, largest_component=True)
"""
KILL_POINTS = [
    "graph-.*/indices/2", "component-.*/indices/1", "orbits-[^/]*/1", "matrix-.*/1",
    "factors-.*/P", "outgoing/folds", "out/labels.parquet",
]  # fmt: skip


@pytest.mark.cluster
def test_driver_killed_in_any_stage_resumes_to_same_result(edges, out, tmp_path):
    labels = write_rows(tmp_path / "labels.tsv", GROUPS.items())
    for kill_point in KILL_POINTS:
        killed = subprocess.run(
            [sys.executable, "-c", KILLED_RUN_SCRIPT, edges, labels, out, kill_point]
        )
        assert killed.returncode == -signal.SIGKILL
        assert not (out / "summary.json").exists()
    settings = EMBED_SETTINGS | {"trees": 5, "folds": 3, "largest_component": True}
    resumed, clean = (
        gs.run(edges, labels, directory, **settings) for directory in (out, tmp_path / "clean")
    )
    assert "factors-gpmi3-6" in resumed.summary["reused"]
    assert resumed.summary["evaluation"] == clean.summary["evaluation"]
    assert resumed["orbits"].equals(clean["orbits"])
    assert np.array_equal(read_embedding_vectors(out), read_embedding_vectors(tmp_path / "clean"))


@pytest.fixture
def small_disk(tmp_path):
    disk = tmp_path / "disk"
    disk.mkdir()
    mount = ["mount", "-t", "tmpfs", "-o", "size=8m", "tmpfs", disk]
    if sys.platform != "linux" or subprocess.run(mount, capture_output=True).returncode:
        pytest.skip("mounting a small disk needs root on Linux")
    yield disk
    subprocess.run(["umount", "--lazy", disk], check=True)


@pytest.mark.parametrize("command", [adjacency, partial(embed, **EMBED_SETTINGS)])
@pytest.mark.parametrize("free_bytes", [0, 40_000])
def test_full_disk_is_reported_without_data_loss(edges, small_disk, command, free_bytes):
    out, filler_file = small_disk / "out", small_disk / "ballast"
    count(edges, out)
    before, disk_stats = read_public_files(out), os.statvfs(small_disk)
    filler_file.write_bytes(bytes(disk_stats.f_bavail * disk_stats.f_frsize - free_bytes))
    with pytest.raises(StorageError, match="disk is full"):
        command(edges, out)
    assert read_public_files(out) == before
    filler_file.unlink()
    assert "graph" in command(edges, out).summary["reused"]


def test_format_1_directory_opens_completely(out):
    shutil.copytree(Path(__file__).parents[1] / "data/run-format-1", out)
    result, (network, groups) = gs.open_result(out), generate_communities(8, 2)
    assert all(result.table(name) is not None for name in result.tables)
    assert {"adjacency", "embedding", "folds", "orbits"} <= set(result.tables)
    assert result["orbits"]["o0"].sum() == 2 * result.summary["graph"]["edges"]
    assert result.summary["evaluation"]["verdict"] in result.report()
    assert gs.compare(out, out).summary["comparison"]["movement"]["median"] < 1e-5
    assert gs.evaluate(out, groups, folds=4, trees=5).summary["labels"]["ids_matched"] == len(
        network
    )


def test_directory_written_by_run_and_embed_rejects_other_input(edges, out, tmp_path):
    gs.run(edges, None, out, **EMBED_SETTINGS)
    embed(edges, out, **EMBED_SETTINGS)
    before = read_public_files(out)
    with pytest.raises(InputError, match="another input"):
        adjacency(write_rows(tmp_path / "other.tsv", ["ab"]), out)
    assert read_public_files(out) == before
