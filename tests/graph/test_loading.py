"""Every input format provides its directions, weights and sides, or warns that they are ignored."""

import warnings
from contextlib import ExitStack

import networkx as nx
import numpy as np
import pandas as pd
import pytest
from scipy import sparse

from graphsep_spark.errors import InputError
from graphsep_spark.graph.loading import read_network
from graphsep_spark.io.nodes.labels import read_labels
from graphsep_spark.pipeline.count import CountArguments
from graphsep_spark.results.run_context import open_run
from graphsep_spark.settings.reading import FileSettings, ReadingSettings, UnusedInputWarning
from tests.shared_data import DATA, needs_data

ARCS = {(1, 2): 2.0, (2, 1): 0.5, (2, 3): 3.0, (4, 3): 1.5}
NETWORK = nx.DiGraph([(*ends, {"weight": weight}) for ends, weight in ARCS.items()])
ROWS = "".join(f"{a} {b} {weight}\n" for (a, b), weight in ARCS.items())
MATRIX = sparse.coo_array(([*ARCS.values()], tuple(zip(*ARCS, strict=True))), (5, 5))
DIRECTED_SOURCES = {
    "table": ROWS,
    "konect": "% asym posweighted\n" + ROWS,
    "snap": "# Directed graph: x\n# Nodes: 4 Edges: 4\n" + ROWS,
    "dimacs": "p sp 4 4\n" + "".join(f"a {row}\n" for row in ROWS.splitlines()),
    "mtx": "%%MatrixMarket matrix coordinate real general\n4 4 4\n" + ROWS,
    "graphml": "\n".join(nx.generate_graphml(NETWORK)),
    "gexf": "\n".join(nx.generate_gexf(NETWORK)),
    "gml": "\n".join(nx.generate_gml(NETWORK)),
    "pajek": "*Vertices 4\n*Arcs\n" + ROWS,
    "networkx": NETWORK,
    "pandas": nx.to_pandas_edgelist(NETWORK),
    "scipy": MATRIX,
    "edge_index": {"edge_index": np.array([*ARCS]).T, "edge_weight": [*ARCS.values()]},
}


@pytest.fixture
def load_graph(tmp_path):
    """Return a function that loads text or an object as (graph, flags named in warnings)."""

    open_runs = ExitStack()  # a graph is valid only while its run is open

    def load_source(source, **settings):
        if isinstance(source, str):
            (tmp_path / "input").write_text(source)
            source = tmp_path / "input"
        with warnings.catch_warnings(record=True) as caught:
            run = open_runs.enter_context(open_run(CountArguments(source)))
            warnings.simplefilter("always")
            graph = read_network(run.resources, source, FileSettings(**settings)).graph
        messages = "".join(
            str(warning.message) for warning in caught if warning.category is UnusedInputWarning
        )
        return graph, {flag for flag in ("directed", "weighted") if f"--{flag}" in messages}

    with open_runs:
        yield load_source


def get_arc_weights(graph, convert_id=int):
    rows, ids = graph.read_edge_rows(direction="out").tocoo(), graph.ids.to_pylist()
    entries = zip(rows.row, rows.col, rows.data, strict=True)
    return {(convert_id(ids[a]), convert_id(ids[b])): weight for a, b, weight in entries}


@pytest.mark.parametrize("source", DIRECTED_SOURCES.values(), ids=DIRECTED_SOURCES)
def test_direction_and_weights_are_used_or_warned_about(load_graph, source):
    graph, warned_flags = load_graph(source, directed=True, weighted=True)
    assert (get_arc_weights(graph), warned_flags) == (ARCS, set())
    assert load_graph(source)[1] == {"directed", "weighted"}
    assert load_graph(source, directed=True)[1] == {"weighted"}
    assert load_graph(source, directed=False, weighted=False)[1] == set()


@pytest.mark.parametrize(
    ("source", "flags"),
    [
        ("1 2\n2 3\n", set()),
        ("1 2\n2 1\n2 3\n3 2\n", set()),
        ("1 2\n2 1\n2 3\n", {"directed"}),
        ("1 2 1\n2 3 1\n", set()),
        ("source,target,time\n1,2,5\n2,3,6\n", set()),
        ("follower,followee\n1,2\n2,3\n", {"directed"}),
        (nx.DiGraph([(1, 2), (2, 3)]), {"directed"}),
        (nx.path_graph(3).to_directed(), set()),
        (nx.to_scipy_sparse_array(nx.path_graph(3)), set()),
        (nx.karate_club_graph(), {"weighted"}),
        (pd.DataFrame({"src": range(3000), "dst": 1, "w": [1] * 2999 + [2]}), {"weighted"}),
    ],
)
def test_warnings_name_only_attributes_in_input(load_graph, source, flags):
    assert load_graph(source)[1] == flags


def test_asymmetric_weights_warn_about_direction(load_graph):
    assert load_graph("1 2 3\n2 1 4\n", weighted=True)[1] == {"directed"}
    assert load_graph("1 2 3\n2 1 3\n", weighted=True)[1] == set()


def test_undirected_pajek_edge_becomes_two_arcs(load_graph):
    graph, _ = load_graph("*Vertices 3\n*Arcs\n1 2\n*Edges\n2 3\n", directed=True)
    assert get_arc_weights(graph).keys() == {(1, 2), (2, 3), (3, 2)}


def test_zero_weight_drops_edge_and_keeps_nodes(load_graph):
    graph, _ = load_graph("a,b,rating,day\n1,2,0,9\n2,3,4,9\n", weighted=True, columns=("a", "b"))
    assert (graph.node_count, get_arc_weights(graph)) == (3, {(2, 3): 4, (3, 2): 4})


@pytest.mark.parametrize(
    ("source", "flag", "message"),
    [
        ("1 2\n2 3\n", "weighted", "has no weights"),
        ("1 2 1\n2 3 -1\n", "weighted", "line 2: the weight -1.0 is negative"),
        ("1 2 1\n2 3 inf\n", "weighted", "line 2"),
        ("1 2 1\n2 3 1e-40\n", "weighted", "line 2.*Rescale"),
        ("from,to,distance\n1,2,3\n", "weighted", "--weight-column"),
        (nx.path_graph(3), "directed", "no direction"),
        ("% sym unweighted\n1 2\n", "directed", "no direction"),
        (nx.path_graph(3), "bipartite", "each node's side"),
        (pd.DataFrame([[1, 0, 1], [0, 1, 1]]), "bipartite", "may be a matrix. Pass format="),
    ],
)
def test_flag_incompatible_with_input_raises(load_graph, source, flag, message):
    with pytest.raises(InputError, match=message):
        load_graph(source, **{flag: True})


INCIDENCE = np.array([[2, 0, 0, 1], [0, 3, 0, 0], [4, 0, 5, 0]])


def test_bipartite_graph_from_tables_and_matrices(load_graph, tmp_path):
    rows, columns = INCIDENCE.nonzero()
    table = pd.DataFrame({"user": rows, "item": columns, "rating": INCIDENCE[rows, columns]})
    expected = {(f"left:{a}", f"right:{b}"): weight for a, b, weight in table.values.tolist()}
    sparse.save_npz(tmp_path / "matrix.npz", sparse.csr_array(INCIDENCE))
    for source, settings in [
        (table, {}),
        (table.to_csv(index=False), {}),
        (INCIDENCE, {}),
        (sparse.csr_array(INCIDENCE), {}),
        (tmp_path / "matrix.npz", {}),
        (pd.DataFrame(INCIDENCE), {"format": "matrix"}),
        ({"edge_index": np.stack([rows, columns]), "edge_weight": table["rating"]}, {}),
    ]:
        graph, warned_flags = load_graph(source, bipartite=True, weighted=True, **settings)
        assert {k: x for k, x in get_arc_weights(graph, str).items() if k[0] < k[1]} == expected
        assert (
            graph.bipartite,
            graph.node_count,
            graph.get_right_side_mask().sum(),
            warned_flags,
        ) == (
            True,
            7,
            4,
            set(),
        )


def test_bipartite_sides_declared_by_input(load_graph):
    network = nx.complete_bipartite_graph(2, 3)
    pajek = "*Vertices 5 2\n*Edges\n1 3\n2 4\n"
    for source in (network, "\n".join(nx.generate_graphml(network)), pajek):
        graph, _ = load_graph(source, bipartite=True)
        assert (graph.bipartite, graph.node_count, graph.get_right_side_mask().sum()) == (
            True,
            5,
            3,
        )
    assert load_graph("% bip unweighted\n1 1\n1 2\n")[0].bipartite
    network.add_edge(0, 1)
    with pytest.raises(InputError, match="within one side"):
        load_graph(network, bipartite=True)


@pytest.mark.parametrize("ids", ["1,1\n2,1\n2,3\n", "u1,i1\nu2,i1\nu2,i3\n"])
@pytest.mark.parametrize(
    "header",
    [
        *("user_id,item_id", "drug,disease", "userId,movieId", "gene,pathway", "users,items"),
        *("drug,target", "drug,protein", "playlist,track", "user,video"),
    ],
)
def test_header_with_two_entity_types_requires_bipartite(load_graph, header, ids):
    for settings in ({}, {"columns": tuple(header.split(","))}):
        with pytest.raises(InputError, match="--bipartite"):
            load_graph(f"{header}\n{ids}", **settings)
    assert load_graph(f"{header}\n{ids}", bipartite=True)[0].node_count == 4


@pytest.mark.parametrize(
    "header",
    [
        *("follower,followee", "follower_id,followee_id", "user_id,friend_id", "user1,user2"),
        *("from_user_id,to_user_id", "user_a_id,user_b_id", "citing_paper_id,cited_paper_id"),
        *("paper_id,cited_paper_id", "source_id,target_id", "gene_a,gene_b", "gene,target"),
        *("employee_id,manager_id", "protein1,protein2", "page_id,linked_page_id"),
    ],
)
def test_header_with_one_entity_type_is_unipartite(load_graph, header):
    assert load_graph(f"{header}\n1,2\n2,3\n3,1\n")[0].node_count == 3


def test_bipartite_labels_require_label_side(load_graph):
    graph, _ = load_graph("1 1\n2 1\n2 2\n", bipartite=True)
    with pytest.raises(InputError, match="--label-side"):
        read_labels({1: "a", 2: "b"}, graph.ids, ReadingSettings())
    labels, _ = read_labels({1: "a", 2: "b"}, graph.ids, ReadingSettings(label_side="right"))
    assert np.array_equal(labels.is_labeled, graph.get_right_side_mask())


@needs_data
def test_drug_disease_network_is_bipartite(load_graph):
    path = DATA / "drug-disease/edges.csv.gz"
    with pytest.raises(InputError, match="--bipartite"):
        load_graph(path)
    graph, right_node_count = load_graph(path, bipartite=True)[0], 3_185
    assert (graph.node_count, graph.edge_count, graph.get_right_side_mask().sum()) == (
        12_765,
        92_813,
        right_node_count,
    )
    rows, columns = graph.build_adjacency_matrix().nonzero()
    assert (graph.get_right_side_mask()[rows] != graph.get_right_side_mask()[columns]).all()
