import dataclasses
import doctest
import inspect
import subprocess
import sys
from collections import Counter

import pytest

import graphsep_spark as gs
from graphsep_spark.pipeline.support.arguments import get_setting_fields, load_commands

FUNCTIONS = [name for name in gs.__all__ if hasattr(getattr(gs, name), "__wrapped__")]
PATH_EDGES = [(1, 2), (2, 3)]


@pytest.mark.parametrize("name", [*FUNCTIONS, "ONMTF", "GraphletEmbedding"])
def test_docstring_examples_pass(name):
    namespace = {export: getattr(gs, export) for export in gs.__all__}
    examples = doctest.DocTestParser().get_doctest(
        getattr(gs, name).__doc__, namespace, name, name, 0
    )
    failure_count, example_count = doctest.DocTestRunner().run(examples)
    assert example_count
    assert not failure_count


@pytest.mark.parametrize("name", FUNCTIONS)
def test_every_keyword_is_named_typed_and_documented(name):
    function = getattr(gs, name)
    parameters = inspect.signature(function).parameters.values()
    assert {"memory", "seed"} <= {parameter.name for parameter in parameters}
    for parameter in parameters:
        assert parameter.kind in (parameter.POSITIONAL_OR_KEYWORD, parameter.KEYWORD_ONLY)
        assert parameter.annotation is not parameter.empty
        assert f"\n{parameter.name} : " in function.__doc__
    assert "\nReturns\n" in function.__doc__


def test_positional_parameters_have_documented_order():
    def get_positional_names(function):
        parameters = inspect.signature(function).parameters.values()
        return [
            parameter.name for parameter in parameters if parameter.kind != parameter.KEYWORD_ONLY
        ]

    assert get_positional_names(gs.run) == ["graph", "labels", "out"]
    assert get_positional_names(gs.evaluate) == ["embedding", "labels", "out"]
    assert get_positional_names(gs.graphlet_adjacency) == ["graph", "graphlets", "out"]


def test_unsupported_keyword_is_rejected():
    with pytest.raises(gs.GraphsepError, match=r"'epochs' has no use here\. It is for gcn"):
        gs.plan(PATH_EDGES, epochs=5)
    with pytest.raises(gs.GraphsepError, match="Did you mean 'dim'"):
        gs.embed(PATH_EDGES, dimm=2)


def test_settings_are_declared_once():
    declared = {
        id(setting): setting.name
        for arguments_class in load_commands().values()
        for setting in get_setting_fields(arguments_class)
    }
    assert Counter(declared.values()).most_common(1)[0][1] == 1
    assert all(
        dataclasses.is_dataclass(arguments_class) for arguments_class in load_commands().values()
    )


def test_help_lists_common_flags_first():
    command = [sys.executable, "-m", "graphsep_spark", "run", "--help"]
    first_lines = "".join(subprocess.check_output(command, text=True).splitlines()[:45])
    assert all(
        flag in first_lines for flag in ("--labels", "--out", "--dim", "--memory", "--config")
    )
    assert "--tolerance" not in first_lines
