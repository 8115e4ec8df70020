from types import SimpleNamespace

import networkx as nx
import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.parquet as pq
import pytest
from scipy import sparse

from graphsep_spark.errors import InputError, TooLargeError
from graphsep_spark.io.tables import table
from tests.io.helpers import read_edges

PAIRS = [(0, 1), (1, 2), (2, 3)]
EDGE_INDEX = np.array(PAIRS).T


@pytest.mark.parametrize(
    "source",
    [
        PAIRS,
        EDGE_INDEX,
        EDGE_INDEX.T,
        pd.DataFrame(PAIRS),
        pd.DataFrame({"w": 1.0, "to": EDGE_INDEX[1].astype("int8"), "from": EDGE_INDEX[0]}),
        pa.table({"a": EDGE_INDEX[0], "b": EDGE_INDEX[1]}),
        {"edge_index": EDGE_INDEX},
        SimpleNamespace(edge_index=EDGE_INDEX),
        nx.path_graph(4),
        sparse.eye(4, k=1),
    ],
)
def test_in_memory_graphs(source):
    assert read_edges(source).edges == PAIRS


def test_id_types():
    assert read_edges(pd.DataFrame({"a": [2**62 + 1], "b": [7]})).edges == [(2**62 + 1, 7)]
    assert read_edges(pd.DataFrame({"a": [1, "x"], "b": [2.0, 2.5]})).edges == [
        ("1", "2"),
        ("x", "2.5"),
    ]
    assert read_edges(pd.DataFrame({"a": ["p"], "b": ["q"]}, dtype="category")).edges == [
        ("p", "q")
    ]
    assert read_edges(nx.Graph([(2**70, (0, 1))])).edges == [(str(2**70), "(0, 1)")]


def test_isolated_nodes_and_explicit_zeros(tmp_path):
    matrix = sparse.coo_array(([2.0, 0.0], ([0, 1], [1, 2])), shape=(4, 4))
    parsed = read_edges(matrix, weights=True)
    assert (parsed.edges, parsed.nodes) == ([(0, 1, 2.0)], {0, 1, 2, 3})
    assert parsed.dropped == {"weight 0": 1}
    sparse.save_npz(tmp_path / "matrix.npz", matrix)
    assert read_edges(tmp_path / "matrix.npz").edges == [(0, 1)]
    np.savez(tmp_path / "data.npz", edge_index=EDGE_INDEX, y=np.zeros(6), edge_weight=[1, 2, 3])
    parsed = read_edges(tmp_path / "data.npz", min_weight=2)
    assert (parsed.edges, parsed.nodes) == (PAIRS[1:], set(range(6)))
    assert read_edges(nx.Graph({"a": ["b"], "c": []})).nodes == {"a", "b", "c"}


@pytest.mark.parametrize(
    ("source", "message"),
    [
        (pd.DataFrame({"a": [1, 2], "b": [2, np.nan]}), "row 2: the row has no dst"),
        (pd.DataFrame({"a": [], "b": []}), "no edges"),
        (nx.empty_graph(3), "no edges"),
        (nx.Graph([(1, "1")]), "both written '1'"),
        (sparse.eye(2, 3), "square"),
        (np.ones((3, 3)), "adjacency matrix"),
        ({"edge_index": EDGE_INDEX, "y": [0, 1]}, "numbered from 0"),
        (3, "cannot read a int"),
    ],
)
def test_invalid_objects_are_rejected(source, message):
    with pytest.raises(InputError, match=message):
        read_edges(source)


def test_node_count_limit():
    with pytest.raises(TooLargeError, match="1,099,511,627,777 nodes"):
        read_edges({"edge_index": np.array([[0], [2**40]])})


def test_parquet_is_split_by_row_group(tmp_path, monkeypatch):
    monkeypatch.setattr(table, "PARTITION_BYTES", 1)
    path = tmp_path / "edges"
    pq.write_table(pa.table({"dst": EDGE_INDEX[1], "src": EDGE_INDEX[0]}), path, row_group_size=1)
    assert (read_edges(path).edges, read_edges(path).partition_count) == (PAIRS, 3)
    pq.write_table(pa.table({"src": [1, 2, 3], "dst": [2, 3, None]}), path, row_group_size=2)
    with pytest.raises(InputError, match="edges, row 3"):
        read_edges(path)
    path.write_bytes(path.read_bytes()[:-9])
    with pytest.raises(InputError, match="not a complete Parquet file"):
        read_edges(path)


@pytest.mark.parametrize(
    ("names", "expected"),
    [
        (["x", "y"], ("x", "y", "none")),
        (["id", "Gene B", "Gene A", "note", "score"], ("Gene A", "Gene B", "score")),
        (["kind", "regulator", "target"], ("regulator", "target", "none")),
    ],
)
def test_endpoint_and_weight_column_selection(names, expected):
    summary = read_edges(pd.DataFrame([range(1, len(names) + 1)], columns=names)).summary
    assert (*summary["columns"], summary["weights"].partition(":")[0]) == expected


@pytest.mark.parametrize(
    ("source", "message"),
    [({1: [2, 3], 2: [3, 4]}, "from_dict_of_lists"), ({"edge_index": [[0, 1], [1]]}, "length")],
)
def test_non_edge_dicts_are_rejected(source, message):
    with pytest.raises(InputError, match=message):
        read_edges(source)


@pytest.mark.parametrize(
    ("source", "settings", "message"),
    [
        (pd.DataFrame({"a": ["x", "y"], "b": ["y", ""]}), {}, "row 2: the row has no dst"),
        ({"edge_index": EDGE_INDEX, "edge_weight": [0, 1]}, {}, "differ in length"),
        ({"edge_index": EDGE_INDEX}, {"weight_column": "cost"}, "no weights"),
        (nx.path_graph(3), {"weight_column": "cost"}, "no weights"),
    ],
)
def test_missing_ids_and_weights_are_rejected(source, settings, message):
    with pytest.raises(InputError, match=message):
        read_edges(source, **settings)


def test_npz_weight_array_is_selected_by_name(tmp_path):
    np.savez(tmp_path / "data.npz", edge_index=EDGE_INDEX, cost=[0, 2, 3])
    assert read_edges(tmp_path / "data.npz", weight_column="cost").edges == PAIRS[1:]


def test_parts_with_different_id_types_are_rejected(tmp_path):
    pq.write_table(pa.table({"src": [1], "dst": [7]}), tmp_path / "part-0")
    pq.write_table(pa.table({"src": ["007"], "dst": ["7"]}), tmp_path / "part-1")
    with pytest.raises(InputError, match="as integers and some as text"):
        read_edges(tmp_path)
