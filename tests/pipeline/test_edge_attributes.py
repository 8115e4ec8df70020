"""How the commands use edge directions and weights."""

import logging

import networkx as nx
import numpy as np
import pandas as pd
import pytest
from sklearn.linear_model import RidgeClassifierCV
from sklearn.model_selection import cross_val_score

import graphsep_spark as gs
from graphsep_spark.cli.main import main
from graphsep_spark.errors import InputError
from tests.full_results import adjacency, count
from tests.optional import needs_gudhi

RNG = np.random.default_rng(0)
ROWS = pd.DataFrame(RNG.integers([0, 0, 1], [12, 12, 9], (60, 3)), columns=["u", "v", "weight"])
ROWS = ROWS.query("u != v").drop_duplicates(["u", "v"]).reset_index(drop=True)
NETWORK = nx.from_pandas_edgelist(ROWS, "u", "v", True, nx.DiGraph)
DIRECTED_WEIGHTED = {"directed": True, "weighted": True}


def test_count_adds_columns_and_triads():
    result, undirected_table = (
        count(ROWS, **DIRECTED_WEIGHTED),
        gs.count_orbits(ROWS, directed=False, weighted=False),
    )
    table = gs.count_orbits(ROWS, **DIRECTED_WEIGHTED)
    assert table[undirected_table.columns].equals(undirected_table)
    assert [*table.columns[16:]] == [*(f"d{k}" for k in range(33)), "out_strength", "in_strength"]
    assert [*table["d0"] + table["d2"]] == [NETWORK.out_degree(node) for node in range(12)]
    assert [*table["in_strength"]] == [NETWORK.in_degree(node, "weight") for node in range(12)]
    assert result.summary["triads"] == nx.triadic_census(NETWORK)
    assert result.summary["graph"]["arcs"] == len(ROWS)
    assert "030T" in repr(result) and "030T" in result.report()


def test_graphlet_0_adjacency_has_direction_and_weights():
    matrices = gs.graphlet_adjacency(ROWS, (0, 2), **DIRECTED_WEIGHTED)
    assert np.array_equal(matrices[0].toarray(), nx.to_numpy_array(NETWORK, range(12)))
    assert (
        matrices[2] != gs.graphlet_adjacency(list(NETWORK.edges), (2,), directed=False)[2]
    ).nnz == 0
    edges = adjacency(ROWS, graphlets=(0, 2), **DIRECTED_WEIGHTED)["adjacency"].query(
        "graphlet == 0"
    )
    assert sorted(edges[["src", "dst", "count"]].values.tolist()) == sorted(ROWS.values.tolist())


def test_plan_includes_directed_orbits_and_embedding_width():
    stages = {
        stage["stage"]: stage for stage in gs.plan(ROWS, dim=4, **DIRECTED_WEIGHTED).summary["plan"]
    }
    width = len(gs.embed(ROWS, dim=4, **DIRECTED_WEIGHTED)["vector"][0])
    assert stages["write embedding"]["method"] == f"width {width}"
    assert stages["directed orbits"]["disk"] == 12 * 33 * 8


def compute_accuracy(edges, classes, **flags):
    vectors = np.stack(gs.embed(edges, dim=8, **flags)["vector"])
    return cross_val_score(RidgeClassifierCV(), vectors, classes).mean()


def generate_random_edges(class_count=3):
    return *np.array(nx.gnp_random_graph(120, 0.2, seed=0).edges).T, np.arange(120) % class_count


def test_embedding_separates_classes_by_direction_alone():
    """Each class points to the next, so all classes have the same in- and out-degrees."""
    src, dst, classes = generate_random_edges()
    is_reversed = (classes[src] - classes[dst]) % 3 == 1
    is_reversed = np.where(classes[src] == classes[dst], RNG.random(len(src)) < 0.5, is_reversed)
    edges = np.column_stack([np.where(is_reversed, dst, src), np.where(is_reversed, src, dst)])
    assert (
        compute_accuracy(edges, classes, directed=True)
        > 0.9
        > 0.5
        > compute_accuracy(edges, classes)
    )


@pytest.mark.parametrize("signal", ["communities", "strength"])
def test_embedding_separates_classes_by_weights_alone(signal):
    src, dst, classes = generate_random_edges(2)
    exponent = (
        classes[src] == classes[dst] if signal == "communities" else classes[src] + classes[dst]
    )
    edges = pd.DataFrame({"src": src, "dst": dst, "weight": 5.0**exponent})
    unweighted_accuracy = compute_accuracy(edges, classes, weighted=False)
    assert compute_accuracy(edges, classes, weighted=True) > 0.9 > 0.65 > unweighted_accuracy


@pytest.mark.parametrize(
    ("call", "flag"),
    [
        pytest.param(lambda **flags: gs.topology(ROWS, **flags), "directed", marks=needs_gudhi),
        pytest.param(
            lambda **flags: gs.topology(ROWS, filtration="none", **flags),
            "weighted",
            marks=needs_gudhi,
        ),
        (lambda **flags: gs.temporal(ROWS, **flags), "directed"),
        (lambda **flags: gs.multiplex(ROWS, **flags), "weighted"),
        (lambda **flags: gs.gcn(ROWS, {}, **flags), "directed"),
        (lambda **flags: gs.find_modules(ROWS, {}, **flags), "directed"),
        (lambda **flags: gs.graphlet_adjacency(ROWS, (2,), **flags), "weighted"),
        (lambda **flags: gs.embed(ROWS, representation="deepwalk", **flags), "directed"),
        (lambda **flags: gs.embed(ROWS, representation="gpmi2", **flags), "weighted"),
    ],
)
def test_unsupported_flag_raises(call, flag):
    with pytest.raises(InputError, match=f"(cannot use|Omit) --{flag}"):
        call(**{"directed": False, "weighted": False} | {flag: True})


def test_warning_is_attributed_to_caller():
    with pytest.warns(gs.UnusedInputWarning, match="--weighted") as caught:
        gs.count_orbits(ROWS, directed=False)
    assert [warning.filename for warning in caught] == [__file__]


def test_console_names_flags_for_cached_run(tmp_path, capsys, monkeypatch):
    for name in ("handlers", "propagate", "level"):  # main() changes these permanently
        log = logging.getLogger("graphsep_spark")
        monkeypatch.setattr(log, name, getattr(log, name))
    ROWS.to_csv(tmp_path / "edges.csv", index=False)
    for is_cached in (False, True):
        main(["count", str(tmp_path / "edges.csv"), "--out", str(tmp_path / "out")])
        out, err = capsys.readouterr()
        for flag in ("--directed", "--weighted"):
            assert (out.count(flag), err.count(flag)) == (1, not is_cached)
