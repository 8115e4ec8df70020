import json

import networkx as nx
import numpy as np
import pandas as pd
import pytest
from scipy import sparse

from graphsep_spark import topology
from graphsep_spark.analyses.topology.skeleton import GUDHI_BYTES
from graphsep_spark.cli import main
from graphsep_spark.errors import InputError, TooLargeError
from graphsep_spark.report import topology_section as topology_sections
from graphsep_spark.runtime.limits import INTERPRETER_BYTES
from tests.analyses.helpers import build_section_with_chart, make_torus
from tests.shared_data import DATA, needs_data

pytest.importorskip("gudhi")
SQUARE = [("a", "b", 1.0), ("b", "c", 2.0), ("c", "d", 3.0), ("d", "a", 4.0)]


def make_edge_frame(rows, value_column="weight"):
    return pd.DataFrame(rows, columns=["src", "dst", value_column])


@needs_data
def test_the_command_on_cora(tmp_path):
    edges = str(DATA / "cora" / "edges.tsv.gz")
    main(["topology", edges, "--out", str(tmp_path), "--largest-component"])
    summary = json.loads((tmp_path / "summary.json").read_text())
    assert summary["betti"] == [1, 1227, 2]
    assert summary["dropped"]["nodes_outside_largest_component"] == 2708 - 2485
    assert pd.read_parquet(tmp_path / "betti.parquet").betti.tolist() == [1, 1227, 2]


def test_a_node_seen_only_in_a_loop_is_a_component():
    result = topology([(1, 2), (3, 3)])
    assert result.summary["betti"] == [2, 0, 0]
    assert result.tables == ["betti"]


@pytest.mark.parametrize(("filtration", "holes"), [("auto", [[4, 9]]), ("descending", [[2, 1]])])
def test_repeated_edge_uses_earliest_weight(filtration, holes):
    extra_edges = [("a", "c", 9.0), ("c", "a", 20.0)] if filtration == "auto" else []
    extra_edges = extra_edges or [("a", "c", 1.0), ("b", "a", 7.0)]
    result = topology(
        make_edge_frame([*SQUARE, *extra_edges, ("a", "a", -5.0)]), filtration=filtration
    )
    intervals = result["persistence"].query("dimension == 1")
    assert intervals[["birth", "death"]].to_numpy().tolist() == holes
    build_section_with_chart(topology_sections.build_topology_section, result)


def test_invalid_weights_fail_only_an_explicit_filtration(tmp_path):
    edges = tmp_path / "edges.tsv"
    edges.write_text("1\t2\tbinds\n2\t3\tblocks\n3\t1\tbinds\n")
    result = topology(edges)
    assert result.summary["betti"] == [1, 0, 0]
    assert "binds" in result.summary["topology"]["persistence_skipped"]
    with pytest.raises(InputError, match="binds"):
        topology(edges, filtration="ascending")


def test_flow_components_are_separated():
    rows_by_component = {
        "harmonic": [(u, v, 2.0) for u, v, _ in SQUARE],
        "curl": [("x", "y", 1.0), ("z", "y", -1.0), ("z", "x", 3.0), ("x", "z", 2.0)],
        "gradient": [("a", "x", 5.0)],
    }
    rows = make_edge_frame([row for rows in rows_by_component.values() for row in rows], "flow")
    result = topology(rows[["src", "dst"]], flow=rows)
    shares = {"harmonic": 16 / 44, "curl": 3 / 44, "gradient": 25 / 44}
    assert result.summary["topology"]["flow_shares"] == pytest.approx(shares)
    potential = result["potential"].set_index("node").potential
    assert potential["x"] - potential["a"] == pytest.approx(5)
    flow = result["flow"]
    np.testing.assert_allclose(flow.gradient + flow.curl + flow.harmonic, flow.flow)
    assert "Share of its squared norm" in result.report()


@pytest.mark.parametrize("unit", [1e-200, 1e200])
def test_flow_shares_are_scale_invariant(unit):
    result = topology(make_edge_frame(SQUARE), flow=make_edge_frame([("a", "b", unit)], "flow"))
    shares = {"gradient": 0.75, "curl": 0, "harmonic": 0.25}
    assert result.summary["topology"]["flow_shares"] == pytest.approx(shares)


@pytest.mark.parametrize("pair", [("a", "c"), ("a", "nobody"), ("no", "body")])
def test_flow_on_missing_edge_is_rejected(pair):
    with pytest.raises(InputError, match=f"to '{pair[1]}', which is not an edge"):
        topology(make_edge_frame(SQUARE), flow=make_edge_frame([(*pair, 1.0)], "flow"))


def test_flow_outside_the_largest_component_is_counted():
    rows = make_edge_frame([*SQUARE, ("x", "y", 1.0)], "flow")
    result = topology(rows[["src", "dst"]], flow=rows, largest_component=True)
    assert result.summary["dropped"]["flow: outside the largest component"] == 1
    assert sorted(result["flow"].flow.abs()) == [1, 2, 3, 4]


def test_hodge_tables_are_consistent():
    result = topology(make_torus(), hodge=True)

    def read_matrix(table, k):
        rows = result[table].query(f"dimension == {k}")
        return sparse.coo_array((rows.value, (rows.row, rows.column))).toarray()

    first, second = read_matrix("boundaries", 1), read_matrix("boundaries", 2)
    laplacian = read_matrix("hodge_laplacians", 1)
    np.testing.assert_array_equal(laplacian, first.T @ first + second @ second.T)
    assert len(laplacian) - np.linalg.matrix_rank(laplacian) == 2
    triangles = result["simplices"].query("dimension == 2").nodes
    assert set(map(frozenset, triangles)) == set(map(frozenset, nx.find_cliques(make_torus())))


def test_oversized_complex_is_rejected():
    with pytest.raises(TooLargeError, match="clique complex of"):
        topology(
            nx.complete_multipartite_graph(*[2] * 20),
            memory=INTERPRETER_BYTES + GUDHI_BYTES + 10**6,
        )
