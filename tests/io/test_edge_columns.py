"""Endpoint columns are never guessed, and the JSON and array formats of networks are read."""

import json
import unicodedata

import networkx as nx
import numpy as np
import pandas as pd
import pytest
from scipy import io as scipy_io
from scipy import sparse

from graphsep_spark.errors import InputError
from graphsep_spark.io.networks.role_tables import split_networks
from graphsep_spark.settings.reading import ReadingSettings
from tests.io.helpers import read_edges

GRAPH = nx.lollipop_graph(4, 3)
EDGES = set(map(frozenset, GRAPH.edges))


def format_table(header, format_row):
    return "\n".join([header, *(format_row(k, u, v) for k, (u, v) in enumerate(GRAPH.edges))])


def get_integer_edges(parsed):
    return {frozenset(map(int, edge)) for edge in parsed.simple_edges}


@pytest.mark.parametrize(
    ("header", "format_row"),
    [
        ("id,payer,payee,start,end", lambda k, u, v: f"{k + 70},{u},{v},{k // 3},{k // 3 + 1}"),
        ("id,payer,payee,from,to", lambda k, u, v: f"{k + 70},{u},{v},{k // 5},{k // 5 + 1}"),
        ("drugId,drugName,targetId,score", lambda k, u, v: f"{u},D{u},T{v},0.{k}"),
        ("drugId,drugName,score", lambda k, u, v: f"{u // 2},D{u // 2},0.{k}"),
        ("tf,target,source", lambda k, u, v: f"g{u},g{v},db{k % 2}"),
        ("a,b,from,to", lambda k, u, v: f"{u},x{v},2020-01-0{k + 1},2020-01-0{9 - k}"),
        ("user,date,amount", lambda k, u, v: f"{u},2020-01-0{k + 1},{v}"),
        ("order,buyer,seller", lambda k, u, v: f"{k},{u},{v}"),
        ("", lambda k, u, v: f"net{k % 2} g{u} g{v}"),
        ("0,0,1,2,3", lambda k, u, v: "1,2,2,3,4" * (k == 0)),
    ],
)
def test_ambiguous_endpoints_are_rejected(write_file, header, format_row):
    with pytest.raises(InputError, match="--columns"):
        read_edges(write_file(format_table(header, format_row)))


@pytest.mark.parametrize(
    ("header", "format_row"),
    [
        ("id,to,from,year", lambda k, u, v: f"{k},{v},{u},{2000 + k}"),
        ("cited_paper_id,citing_paper_id", lambda k, u, v: f"{v},{u}"),
        ("end_hub_id,start_hub_id", lambda k, u, v: f"{v},{u}"),
        ("target,tf", lambda k, u, v: f"{v},{u}"),
        ("score,p,date,q", lambda k, u, v: f"{k + 1},{u},2020-01-0{k + 1},{v}"),
        ("relation,x,y", lambda k, u, v: f"is,{u},{v}"),
        ("", lambda k, u, v: f"{u}::{v}::{k + 1}::97830076{k}"),
        ("", lambda k, u, v: json.dumps({"dst": v, "src": u})),
    ],
)
def test_unambiguous_endpoints_keep_their_direction(write_file, header, format_row):
    edges = read_edges(write_file(format_table(header, format_row))).edges
    assert [(int(u), int(v)) for u, v in edges] == list(GRAPH.edges)


@pytest.mark.parametrize("line", ["Gene::1,Drug::2", "fe80::1 fe80::2", "a::b\tc::d"])
def test_double_colon_within_ids_is_not_a_separator(write_file, line):
    assert all("::" in node for node in read_edges(write_file(line)).nodes)


def test_ids_are_equal_under_unicode_normalization(write_file):
    pairs = [("zoé", "ana"), (unicodedata.normalize("NFD", "zoé"), "ben")]
    text = "".join(f"{u},{v}\n" for u, v in pairs)
    for source in (write_file(text), pd.DataFrame(pairs), nx.Graph(pairs)):
        assert read_edges(source).nodes == {"zoé", "ana", "ben"}


def test_two_entity_types_among_attributes(write_file):
    path = write_file(format_table("user,item,plays", lambda k, u, v: f"{u},{v},{k + 1}"))
    assert read_edges(path, bipartite=True).edges[0] == ("left:0", "right:1")


def test_json_graphs(write_file):
    links = [{"source": u, "target": v} for u, v in GRAPH.edges]
    cx2 = [
        {"CXVersion": "2.0"},
        {"attributeDeclarations": [{"nodes": {"name": {"a": "n", "d": "string"}}}]},
        {"nodes": [{"id": 50 + k, "v": {"n": str(k)}} for k in GRAPH]},
        {"edges": [{"id": 0, "s": 50 + u, "t": 50 + v} for u, v in GRAPH.edges]},
    ]
    documents = [
        {"directed": False, "nodes": [{"id": k} for k in GRAPH], "edges": links},
        {"nodes": [{"name": str(k)} for k in GRAPH], "links": links},
        nx.cytoscape_data(GRAPH),
        links,
        cx2,
    ]
    for document in documents:
        for indent in (None, 2):
            parsed = read_edges(write_file(json.dumps(document, indent=indent)))
            assert get_integer_edges(parsed) == EDGES
    with pytest.raises(InputError, match="not valid JSON"):
        read_edges(write_file('{"src": 1, "dst": 2}\n{"src": 1,\n'))


def test_array_files(tmp_path):
    matrix = sparse.csr_matrix(nx.to_numpy_array(GRAPH))
    parts = {
        f"adj_{name}": getattr(matrix, name) for name in ("data", "indices", "indptr", "shape")
    }
    np.savez(tmp_path / "parts.npz", **parts, class_names=np.array([{}], object))
    np.savez(tmp_path / "rows.npz", edges=np.array(GRAPH.edges), node_labels=np.zeros(7))
    scipy_io.savemat(tmp_path / "deepwalk.mat", {"network": matrix, "group": matrix[:, :2]})
    scipy_io.savemat(tmp_path / "dense.mat", {"anything": matrix.toarray()})
    for path in tmp_path.iterdir():
        assert get_integer_edges(read_edges(path)) == EDGES


def test_network_column_splits_the_edges_or_is_reported(write_file, caplog):
    path = write_file(format_table("src,network,dst", lambda k, u, v: f"g{u},n{k % 2},g{v}"))
    networks, _ = split_networks(path, ReadingSettings(network_column="network"))
    assert {name: len(table) for name, table in networks.items()} == {"n0": 5, "n1": 4}
    assert networks["n1"].to_pylist()[0] == {"src": "g0", "dst": "g2"}
    assert read_edges(path).summary["ignored_network_column"] == "network"
    assert "--network-column" in caplog.text
