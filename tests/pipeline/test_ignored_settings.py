"""A setting that a command would ignore is an error, unless it is in a config file."""

import inspect

import pytest

import graphsep_spark as gs
from graphsep_spark.errors import InputError
from graphsep_spark.pipeline.support.arguments import (
    get_input_fields,
    get_setting_fields,
    load_commands,
)
from graphsep_spark.pipeline.support.validation import build_arguments
from tests.full_results import embed

PATH_EDGES = [(node, node + 1) for node in range(9)]
RUN_PLACEHOLDER = object()  # replaced by the fixture
IGNORED_SETTING_CASES = [
    ("count", {}, "date_format", "%Y"),
    ("run", {}, "folds", 3),
    ("run", {}, "obo", "go.obo"),
    ("run", {}, "selection", "grid"),
    ("run", {}, "fdr", 0.1),
    ("demo", {}, "max_terms", 5),
    ("plan", {}, "l1", 0.5),
    ("plan", {"representation": "line"}, "graphlets", [1]),
    ("simulate", {}, "largest_component", True),
    ("gcn", {"labels": {}}, "dim", 4),
    ("gcn", {"labels": {}}, "all_components", False),
    ("temporal", {}, "node_attribute", "name"),
    ("links", {"pairs": PATH_EDGES}, "per_node", 3),
    ("modules", {"graph": RUN_PLACEHOLDER, "labels": {}}, "biogrid_id", "symbol"),
    ("modules", {"graph": RUN_PLACEHOLDER, "labels": {}}, "max_rounds", 3),
    ("compare", {"old": RUN_PLACEHOLDER, "new": RUN_PLACEHOLDER}, "graphlet_size", 4),
    ("similar", {"run": RUN_PLACEHOLDER}, "encoding", "cp1252"),
    ("update", {"run": RUN_PLACEHOLDER}, "split", "split.tsv"),
]


@pytest.fixture(scope="module")
def embedding_run():
    return embed(PATH_EDGES, representation="line", dim=2)


@pytest.mark.parametrize(("command", "keywords", "name", "value"), IGNORED_SETTING_CASES)
def test_ignored_setting_is_rejected(embedding_run, tmp_path, command, keywords, name, value):
    arguments_class = load_commands()[command]
    graph_inputs = {input_field.name for input_field in get_input_fields(arguments_class)} & {
        "graph",
        "contacts",
    }
    keywords = dict.fromkeys(graph_inputs, PATH_EDGES) | {
        k: embedding_run if v is RUN_PLACEHOLDER else v for k, v in keywords.items()
    }
    with pytest.raises(InputError, match=f"{name.replace('_', '.')}.* is for"):
        build_arguments(arguments_class, keywords | {name: value})
    (tmp_path / "c.yaml").write_text(f"{name}: {value!r}")
    assert isinstance(
        build_arguments(arguments_class, keywords | {"config": tmp_path / "c.yaml"}),
        arguments_class,
    )


@pytest.mark.parametrize(
    ("command", "keywords"),
    [
        (
            "run",
            {"graph": PATH_EDGES, "labels": None, "folds": 10, "split": None, "features": "f.tsv"},
        ),
        ("gcn", {"graph": PATH_EDGES, "labels": {}, "gcn_input": ["embedding"], "dim": 4}),
        ("gcn", {"graph": PATH_EDGES, "labels": {}, "all_components": True, "top_k": 9}),
        ("temporal", {"contacts": PATH_EDGES, "date_format": "%Y"}),
        ("compare", {"old": PATH_EDGES, "new": PATH_EDGES, "graphlet_size": 4}),
    ],
)
def test_used_or_default_setting_is_accepted(command, keywords):
    assert keywords.keys() <= vars(build_arguments(load_commands()[command], keywords)).keys()


def test_unsupported_setting_has_no_flag_or_keyword():
    assert "l1" not in {setting.name for setting in get_setting_fields(load_commands()["plan"])}
    assert "l1" not in inspect.signature(gs.plan).parameters
    assert "\nl1 : " not in gs.plan.__doc__
