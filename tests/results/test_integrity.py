"""Overwrite protection, path traversal and corruption detection in run directories."""

import json
import os
import re
import shutil
import uuid
from pathlib import Path

import fsspec
import numpy as np
import pandas as pd
import pytest

import graphsep_spark as gs
from graphsep_spark.cli import main
from graphsep_spark.errors import InputError
from tests.networks import generate_communities, read_embedding_vectors, write_rows
from tests.optional import needs_gudhi

NETWORK, GROUPS = generate_communities(15)
EMBED_SETTINGS = {"representation": "gpmi3", "dim": 4}
EVALUATE_SETTINGS = {"trees": 5, "folds": 3}
EMBED_FLAGS = ["--representation", "gpmi3", "--dim", "4"]
FORMAT_1_DIRECTORY = Path(__file__).parents[1] / "data/run-format-1"


@pytest.fixture(scope="module")
def edges(tmp_path_factory):
    return write_rows(tmp_path_factory.mktemp("input") / "edges.tsv", NETWORK.edges)


@pytest.fixture(scope="module")
def completed_run(edges, tmp_path_factory):
    directory = tmp_path_factory.mktemp("study") / "out"
    gs.run(edges, GROUPS, directory, **EMBED_SETTINGS, **EVALUATE_SETTINGS, export=["csv"])
    return directory


@pytest.fixture
def out(completed_run, tmp_path):
    return shutil.copytree(completed_run, tmp_path / "out")


@pytest.fixture
def count_directory(edges, tmp_path):
    gs.count_orbits(edges, tmp_path / "counted")
    return tmp_path / "counted"


@pytest.fixture
def user_directory(tmp_path):
    """A directory outside the run directory, asserted to be unchanged after the test."""
    directory = tmp_path / "mine"
    for name in ("thesis.txt", "graph-1/done.json", "summary.json"):
        (directory / name).parent.mkdir(parents=True, exist_ok=True)
        (directory / name).write_text("mine")
    before = read_public_files(directory)
    yield directory
    assert read_public_files(directory) == before


def read_public_files(directory):
    files = (path for path in directory.rglob("*") if path.is_file())
    return {path: path.read_bytes() for path in files if ".graphsep" not in path.parts}


def delete_path(path):
    shutil.rmtree(path) if path.is_dir() else path.unlink()


def zero_middle_half(path):
    data = path.read_bytes()
    quarter = len(data) // 4
    path.write_bytes(data[:quarter] + bytes(2 * quarter) + data[3 * quarter :])


def flip_bit(path):
    data = bytearray(path.read_bytes())
    data[len(data) * 3 // 4] ^= 1
    path.write_bytes(data)


def truncate_file(path):
    path.write_bytes(path.read_bytes()[:-9])


def rewrite_summary(directory, edit_summary):
    """Edit summary.json, and delete the manifest that would override it."""
    summary = json.loads((directory / "summary.json").read_text())
    (directory / "summary.json").write_text(json.dumps(edit_summary(summary) or summary))
    (directory / ".graphsep/manifest.json").unlink(missing_ok=True)


@needs_gudhi
def test_deleting_one_table_preserves_the_others(edges, out):
    before = gs.open_result(out)
    delete_path(out / "factors.parquet")
    after = gs.topology(edges, out)
    assert set(after.tables) == {*before.tables, "betti"} - {"factors"}
    assert after.summary["evaluation"] == before.summary["evaluation"]
    assert all(len(after.table(name).schema) for name in after.tables)


@needs_gudhi
def test_report_tolerates_deleted_tables(edges, completed_run, tmp_path):
    out = shutil.copytree(completed_run, tmp_path / "out")
    for name in ("folds.parquet", "embedding.parquet", "convergence.parquet"):
        delete_path(out / name)
        assert "evaluation" in gs.topology(edges, out, max_betti=0).summary


OVERWRITE_CASES = {
    "no labels": (lambda e, **k: gs.run(e, **EMBED_SETTINGS, export=["csv"], **k), "folds.parquet"),
    "no export": (
        lambda e, **k: gs.run(e, GROUPS, **EMBED_SETTINGS, **EVALUATE_SETTINGS, **k),
        "embedding.csv",
    ),
    "new vectors": (lambda e, **k: gs.embed(e, representation="line", dim=3, **k), "folds.parquet"),
    "other graph": (lambda _, **k: gs.count_orbits([(1, 2)], **k), "embedding.parquet"),
}


@pytest.mark.parametrize("case", OVERWRITE_CASES)
def test_removing_results_requires_overwrite(edges, out, case, caplog):
    (command, removed_file), before = OVERWRITE_CASES[case], read_public_files(out)
    shutil.rmtree(out / ".graphsep/stages")
    with pytest.raises(InputError, match="--overwrite"):
        command(edges, out=out)
    assert read_public_files(out) == before
    assert not list(out.glob(".graphsep/stages/[!g]*"))  # at most the graph was read
    (out / "notes.txt").write_text("mine")
    command(edges, out=out, overwrite=True)
    assert not (out / removed_file).exists()
    assert (out / "notes.txt").exists()


def test_removal_detected_at_commit_requires_overwrite(edges, tmp_path, capsys):
    common = ["embed", edges, "--out", str(tmp_path), "--dim", "4", "--representation"]
    main([*common, "gpmi3"])
    with pytest.raises(SystemExit, match="2"):
        main([*common, "eigenmaps"])
    assert re.search("factors.parquet.*--overwrite", capsys.readouterr().err)
    main([*common, "eigenmaps", "--overwrite"])
    assert not (tmp_path / "factors.parquet").exists()


def test_identical_embedding_preserves_scores(edges, tmp_path):
    gs.embed(edges, tmp_path, **EMBED_SETTINGS)
    gs.evaluate(tmp_path, GROUPS, tmp_path, **EVALUATE_SETTINGS)
    gs.embed(edges, tmp_path, **EMBED_SETTINGS)
    assert "folds" in gs.open_result(tmp_path).tables


@needs_gudhi
def test_data_dependent_tables_need_no_overwrite(tmp_path):
    for weights, expected in (([1, 2], True), ([1, 1], False), ([3, 2], True)):
        rows = pd.DataFrame({"src": [1, 2], "dst": [2, 3], "weight": weights})
        gs.topology(rows, tmp_path)
        assert (tmp_path / "persistence.parquet").exists() == expected
    with pytest.raises(InputError, match="--overwrite"):
        gs.topology(rows, tmp_path, filtration="none")


def test_rerun_succeeds_in_directory_of_previous_release(edges, tmp_path):
    out = shutil.copytree(FORMAT_1_DIRECTORY, tmp_path / "old")
    delete_path(out / "adjacency.parquet")
    shutil.copy(out / "labels.parquet", out / "left_out.parquet")
    rewrite_summary(
        out, lambda summary: summary["commands"]["run"]["files"].append("left_out.parquet")
    )
    result = gs.run(edges, GROUPS, out, **EMBED_SETTINGS, **EVALUATE_SETTINGS)
    csv_files = {"predictions.csv", "ranked.csv"}
    assert {path.name for path in out.glob("*.csv")} == csv_files
    assert {path.name for path in out.glob("*.parquet")} == {*result.files} - csv_files
    assert "left_out" not in result.tables


@pytest.mark.parametrize("source", ["swap", "files"])
@pytest.mark.parametrize("name", ["..", "{}", "..::x", "*"])
def test_stored_names_cannot_escape_directory(edges, count_directory, user_directory, source, name):
    name = name.format(user_directory)
    if source == "swap":
        (count_directory / ".graphsep/swap.json").write_text(json.dumps([name]))
        (count_directory / ".graphsep/outgoing").mkdir()
        shutil.copy(count_directory / "summary.json", count_directory / ".graphsep/outgoing")
    else:
        rewrite_summary(
            count_directory, lambda summary: summary["commands"]["count"]["files"].append(name)
        )
        assert gs.open_result(count_directory).files == ["orbits.parquet"]
    (count_directory / "notes.txt").write_text("mine")
    assert len(gs.count_orbits([(1, 2)], count_directory, overwrite=True)) == 2
    assert (count_directory / "notes.txt").exists()


SYMLINK_PATHS = [
    ".graphsep", ".graphsep/stages", ".graphsep/scratch", ".graphsep/outgoing",
    ".graphsep/stages/graph-*", ".graphsep/stages/graph-*/indices", "orbits.parquet",
]  # fmt: skip


@pytest.mark.parametrize("link_pattern", SYMLINK_PATHS)
def test_symlinks_cannot_escape_directory(edges, count_directory, user_directory, link_pattern):
    expected = gs.open_result(count_directory)["orbits"]
    link = next(count_directory.glob(link_pattern), count_directory / link_pattern)
    shutil.rmtree(link, ignore_errors=True)
    link.symlink_to(user_directory)
    gs.count_orbits(edges, count_directory)
    assert gs.open_result(count_directory)["orbits"].equals(expected)


@pytest.mark.parametrize("create_link", [os.symlink, os.link])
def test_link_targets_are_not_modified(edges, count_directory, user_directory, create_link):
    for name in (".graphsep/lock", ".graphsep/last.json", "report.html", "summary.json"):
        (count_directory / name).unlink(missing_ok=True)
        create_link(user_directory / "thesis.txt", count_directory / name)
    (count_directory / ".graphsep/stages/..::graph-1").mkdir()
    main(["count", edges, "--out", str(count_directory)])
    assert gs.open_result(count_directory).tables == ["orbits"]


def test_object_store_names_are_not_globbed(edges):
    root, fs = f"memory://{uuid.uuid4().hex}", fsspec.filesystem("memory")
    fs.pipe({f"{root}/run1/mine": b"", f"{root}/run/.graphsep/stages/x::file": b""})
    with pytest.raises(InputError, match="pattern"):
        gs.count_orbits(edges, f"{root}/run[1]")
    gs.count_orbits(edges, f"{root}/run")
    assert fs.exists(f"{root}/run1/mine")


def test_summary_text_is_html_escaped(out):
    def inject_markup(value, key=""):
        if isinstance(value, dict):
            return {name: inject_markup(item, name) for name, item in value.items()}
        if isinstance(value, list):
            return [inject_markup(item, key) for item in value]
        is_structural = key in ("files", "keys", "verdict", "method", "view", "stopped")
        return f'"><script>{value}' if isinstance(value, str) and not is_structural else value

    rewrite_summary(out, inject_markup)
    page = gs.open_result(out).report()
    assert "&lt;script&gt;" in page
    assert page.count("<script") == 1  # the page's own


@pytest.mark.parametrize("corrupt_file", [flip_bit, truncate_file, Path.unlink])
@pytest.mark.parametrize("file_pattern", ["*.npy", "done.json"])
def test_corrupt_stages_are_recomputed(edges, completed_run, out, corrupt_file, file_pattern):
    for stage in (out / ".graphsep/stages").iterdir():
        if files := [path for path in stage.rglob(file_pattern) if path.is_file()]:
            corrupt_file(max(files, key=lambda path: path.stat().st_size))
    result = gs.embed(edges, out, **EMBED_SETTINGS, overwrite=True)
    assert "graph" not in gs.open_result(out).summary["reused"]
    assert len(result) == len(NETWORK)
    assert np.array_equal(read_embedding_vectors(out), read_embedding_vectors(completed_run))


@pytest.mark.parametrize("corrupt_file", [zero_middle_half, Path.unlink])
def test_files_added_to_completed_stage_are_verified(edges, completed_run, out, corrupt_file):
    corrupt_file(next(out.glob(".graphsep/stages/graph-*/triangles/0.npy")))
    for stage in out.glob(".graphsep/stages/[!g]*"):
        shutil.rmtree(stage)
    gs.embed(edges, out, **EMBED_SETTINGS, overwrite=True)
    assert np.array_equal(read_embedding_vectors(out), read_embedding_vectors(completed_run))


@pytest.mark.parametrize("corrupt_file", [flip_bit, Path.unlink])
def test_corrupt_table_is_rejected_and_rewritten(edges, tmp_path, corrupt_file):
    command = ["embed", edges, "--out", str(tmp_path), *EMBED_FLAGS]
    main(command)
    expected = read_embedding_vectors(tmp_path)
    corrupt_file(next((tmp_path / "embedding.parquet").iterdir()))
    with pytest.raises(InputError, match="corrupt"):
        gs.open_result(tmp_path)["embedding"]
    main(command)
    assert np.array_equal(read_embedding_vectors(tmp_path), expected)


@needs_gudhi
def test_corrupt_table_stays_detected_without_blocking_other_commands(edges, out):
    flip_bit(next((out / "embedding.parquet").iterdir()))
    gs.topology(edges, out)
    with pytest.raises(InputError, match="corrupt"):
        gs.evaluate(out, GROUPS, **EVALUATE_SETTINGS)


def change_node_count(path):
    path.write_text(path.read_text().replace('"nodes": 45', '"nodes": 44'))


@pytest.mark.parametrize("corrupt_file", [zero_middle_half, change_node_count, Path.unlink])
def test_summary_is_restored_from_manifest(edges, tmp_path, corrupt_file):
    command = ["count", edges, "--out", str(tmp_path)]
    main(command)
    expected = json.loads((tmp_path / "summary.json").read_text())
    corrupt_file(tmp_path / "summary.json")
    assert gs.open_result(tmp_path).summary == expected
    main(command)
    assert json.loads((tmp_path / "summary.json").read_text())["graph"] == expected["graph"]


@pytest.mark.parametrize("content", ["{", "[1]", '{"format_version": 1, "commands": {"a": 3}}'])
def test_tables_open_and_rewrite_with_all_json_files_corrupt(edges, out, content):
    names = ["summary.json", *(f".graphsep/{name}.json" for name in ("manifest", "last", "swap"))]
    for name in names:
        (out / name).write_text(content)
    assert len(gs.open_result(out)["embedding"]) == len(NETWORK)
    main(["count", edges, "--out", str(out)])
    assert (out / "folds.parquet").exists()
    gs.embed(edges, out, **EMBED_SETTINGS)


@needs_gudhi
def test_malformed_summary_sections_raise_no_traceback(edges, completed_run, out):
    rewrite_summary(out, lambda summary: summary | {"evaluation": {"verdict": 3}})
    assert "evaluation" not in gs.open_result(out).summary
    with pytest.raises(InputError, match="summary"):
        gs.evaluate(out, GROUPS, **EVALUATE_SETTINGS)
    assert gs.compare(out, completed_run).summary["comparison"]["nodes"]["added"] == 0
    assert "folds" in gs.topology(edges, out).tables
    assert len(gs.open_result(out)["embedding"]) == len(NETWORK)
    gs.run(edges, GROUPS, out, **EMBED_SETTINGS, **EVALUATE_SETTINGS, export=["csv"])
