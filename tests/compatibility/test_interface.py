"""Every name that a released program can depend on still exists. Additions are allowed."""

import contextlib
import importlib
import re
import shutil

import pytest

import graphsep_spark as gs
from tests.compatibility.snapshot import (
    COMMAND_LINES,
    describe_interface,
    describe_result,
    run_command_line,
)


def mask_matrix_names(description):
    """Return the summary keys. Those directly under `factorizations` are data: matrices' names."""
    keys = description["summary_keys"]
    return {re.sub(r"^factorizations\.[^.]+", "factorizations.*", key) for key in keys}


def test_flags_and_keywords_are_retained(snapshot):
    current = describe_interface()
    assert set(snapshot["names"]) <= set(current["names"])
    for command, flags in snapshot["flags"].items():
        assert set(flags) <= set(current["flags"][command]), command
    for name, released in snapshot["parameters"].items():
        positional = current["parameters"][name]["positional"]
        assert positional[: len(released["positional"])] == released["positional"], name
        assert set(released["keywords"]) <= set(current["parameters"][name]["keywords"]), name


@pytest.mark.parametrize(
    "path",
    [
        "factorize.onmtf.factorize",
        "factorize.dimension.choose_dimension",
        "factorize.svd.truncated_svd",
        "structure.eigenmaps.eigenmaps",
        "pipeline.demo.example_network",
        "linalg.blocks.BlockMatrix",
        "runtime.workers.Workers",
    ],
)
def test_documented_module_members_are_retained(path):
    module_name, _, member = path.rpartition(".")
    assert callable(getattr(importlib.import_module(f"graphsep_spark.{module_name}"), member))


@pytest.mark.parametrize("name", COMMAND_LINES)
def test_tables_columns_and_summary_keys_are_retained(name, snapshot, released_directory):
    """Run the released command line again, into a copy of the folder that it wrote then."""
    released = snapshot["runs"][name]
    if name == "topology":
        pytest.importorskip("gudhi")
    with contextlib.chdir(released_directory):
        shutil.copytree(name, f"{name}-again")
        run_command_line(*COMMAND_LINES[name].split(), "--out", f"{name}-again")
        current = describe_result(gs.open_result(f"{name}-again"))
    assert set(released["files"]) - set(current["files"]) == set()
    assert mask_matrix_names(released) - mask_matrix_names(current) == set()
    for table, columns in released["columns"].items():
        assert columns.items() - current["columns"][table].items() == set(), table
