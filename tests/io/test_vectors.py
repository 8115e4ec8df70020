import csv
import gzip
import io
from collections import Counter

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.parquet as pq
import pytest
from scipy import sparse

from graphsep_spark.errors import InputError
from graphsep_spark.io import exports
from graphsep_spark.io.exports import encode_spreadsheet_csv
from graphsep_spark.io.nodes.labels import read_labels
from graphsep_spark.io.nodes.splits import ABSENT, TEST, TRAIN, VALIDATION, read_split
from graphsep_spark.io.nodes.vectors import iter_vector_batches
from graphsep_spark.settings.reading import ReadingSettings
from tests.io.helpers import read_features
from tests.shared_data import DATA, needs_data

DEFAULTS = ReadingSettings()
IDS = ["=1+1", "007", "#tag", "nan", "é", "'-x", '"q"', "-5"]
VECTORS = np.random.default_rng(0).normal(size=(len(IDS), 3)).astype(np.float32)
NODES = pa.array(["c", "a", "b"])


def make_batched_encoder(export, has_header=False):
    def encode_vectors(ids, vectors):
        ids = pa.array(ids)
        batches = [
            (ids[start : start + 3], vectors[start : start + 3]) for start in range(0, len(ids), 3)
        ]
        names = [[f"line_{k}" for k in range(vectors.shape[1])]] * has_header
        return b"".join(export(ids, batches, *names))

    return encode_vectors


encode_vectors_csv, encode_word2vec_text = (
    make_batched_encoder(exports.iter_vectors_csv, has_header=True),
    make_batched_encoder(exports.iter_word2vec_text),
)


def read_vectors(source, settings, dropped=None):
    ids, blocks = zip(*iter_vector_batches(source, settings, dropped), strict=True)
    return pa.concat_arrays(ids), np.concatenate(blocks)


@pytest.mark.parametrize("export", [encode_vectors_csv, encode_word2vec_text])
def test_exports_round_trip_exactly(write_file, export):
    ids, vectors = read_vectors(write_file(export(pa.array(IDS), VECTORS)), DEFAULTS)
    assert ids.to_pylist() == IDS
    np.testing.assert_array_equal(vectors, VECTORS, strict=True)


def test_external_embedding_formats(tmp_path):
    frame = pd.DataFrame(VECTORS, index=list("abcdefgh")).rename(columns=str)
    pq.write_table(pa.table({"node": frame.index, "vector": list(VECTORS)}), tmp_path / "long")
    frame.to_parquet(tmp_path / "wide")
    frame.to_csv(tmp_path / "csv")
    frame.to_csv(tmp_path / "bare", header=False, sep=" ")
    for source in [frame, dict(zip(frame.index, VECTORS, strict=True)), *tmp_path.iterdir()]:
        ids, vectors = read_vectors(source, DEFAULTS)
        assert ids.to_pylist() == list(frame.index)
        np.testing.assert_array_equal(vectors, VECTORS)
    np.savetxt(tmp_path / "plain", VECTORS)
    np.save(tmp_path / "plain.npy", VECTORS)
    (tmp_path / "P.NPY.gz").write_bytes(gzip.compress((tmp_path / "plain.npy").read_bytes()))
    for name in ("plain", "plain.npy", "P.NPY.gz"):
        ids, vectors = read_vectors(tmp_path / name, DEFAULTS)
        assert ids.to_pylist() == list(range(len(IDS)))
        np.testing.assert_array_equal(vectors, VECTORS)


@pytest.mark.parametrize(
    ("content", "message"),
    [
        ("3 2\na 1 2\nb 3 4\n", "declares 3"),
        ("a 1 2\nb 3\nc 5 6\n", "line 2"),
        ("a 1 2\nb 3 4 5\nc 5 6\n", "line 2: the table has 3 columns"),
        ("a 1 2\na 3 4\n", "more than one row for node 'a'"),
        ("a 1 2\n" * 600 + "b 3 4 5\n", "line 601"),
        (
            "a" + " 1" * 60 + "\nb" + " 1" * 59 + " x\nc" + " 1" * 60,
            "line 2, column 'column 61'.* 'x'",
        ),
        ("node,d0,label\na,0.5,1\n", "column of labels"),
        ("2 0\na\nb\n", "one column"),
        ("a 1 2\nb 1e99 4\n", "float32"),
    ],
)
def test_invalid_embeddings_are_rejected(write_file, content, message):
    with pytest.raises(InputError, match=message):
        read_vectors(write_file(content), DEFAULTS)


@pytest.mark.parametrize(
    ("content", "ids"),
    [
        ("0.5 1\n2 3\n", [0, 1]),
        ("0,1\n0.5,1\n2.0,3\n", [0, 1]),
        ("0,5;1\n2;3\n", [0, 1]),
        ("d0,d1\n0.5,1\n2,3\n", [0, 1]),
        ("2 2\n0704.01 0.5 1\n0704.02 2 3\n", ["0704.01", "0704.02"]),
        ("Unnamed: 0,node,!,?\n0,a,0.5,1\n1,b,2,3\n", ["a", "b"]),
    ],
)
def test_id_column_is_distinguished_from_values(write_file, content, ids):
    parsed_ids, vectors = read_vectors(write_file(content), DEFAULTS)
    assert (parsed_ids.to_pylist(), vectors.tolist()) == (ids, [[0.5, 1], [2, 3]])


@pytest.mark.parametrize(
    ("last_row", "expected_count"), [("Total,4,6", 2), ("Mean,2,3", 2), ("total,9,1", 3)]
)
def test_totals_row_is_dropped(write_file, last_row, expected_count):
    dropped = Counter()
    ids, vectors = read_vectors(write_file(f"a,1,2\nb,3,4\n{last_row}\n"), DEFAULTS, dropped)
    assert (len(ids), len(vectors), dropped.total()) == (
        expected_count,
        expected_count,
        3 - expected_count,
    )


def test_npz_with_ids_and_matrix(tmp_path):
    np.savez(tmp_path / "e.npz", IDs=IDS, data=VECTORS)
    ids, vectors = read_vectors(tmp_path / "e.npz", DEFAULTS)
    assert (ids.to_pylist(), vectors.tolist()) == (IDS, VECTORS.tolist())


@pytest.mark.parametrize("width", [1, 2, 3, 70, 3000])
@pytest.mark.parametrize("ids", [IDS, list("01234567")])
def test_word2vec_of_any_width(write_file, width, ids):
    expected = np.random.default_rng(0).normal(size=(8, width)).astype(np.float32)
    parsed_ids, vectors = read_vectors(write_file(encode_word2vec_text(ids, expected)), DEFAULTS)
    assert (parsed_ids.to_pylist(), vectors.tolist()) == (ids, expected.tolist())


def test_wide_csv_round_trip(write_file):
    expected = np.random.default_rng(0).normal(size=(len(IDS), 70)).astype(np.float32)
    np.testing.assert_array_equal(
        read_vectors(write_file(encode_vectors_csv(IDS, expected)), DEFAULTS)[1], expected
    )


def test_large_embedding_is_read_in_batches(tmp_path):
    expected = np.random.default_rng(0).random((40_000, 256), np.float32)
    vectors = pa.FixedSizeListArray.from_arrays(expected.ravel(), 256)
    table = pa.table({"node": np.arange(len(expected)), "vector": vectors})
    pq.write_table(table, tmp_path / "e.parquet", use_dictionary=False, compression=None)
    np.save(tmp_path / "e.npy", expected)
    for source in (expected, table, *tmp_path.iterdir()):
        ids, blocks = zip(*iter_vector_batches(source, DEFAULTS), strict=True)
        assert max(block.nbytes for block in blocks) <= 32 << 20 < expected.nbytes
        assert pa.concat_arrays(ids).to_pylist() == list(range(len(expected)))
        assert np.array_equal(np.concatenate(blocks), expected)


def test_parquet_without_rows(tmp_path):
    pq.write_table(pa.table({"node": ["a"], "d0": [1.0]}).slice(0, 0), tmp_path / "empty")
    with pytest.raises(InputError, match="no rows"):
        read_vectors(tmp_path / "empty", DEFAULTS)


def test_formulas_are_escaped():
    table = pa.table({"=a": ["=1+1", "@x", "+y", " -z", "-5", None], "n": [-1.5] * 6})
    rows = list(csv.reader(io.StringIO(encode_spreadsheet_csv(table).decode())))
    assert [row[0] for row in rows] == ["'=a", "'=1+1", "'@x", "'+y", "' -z", "-5", ""]
    assert rows[1][1] == "-1.5"


@pytest.mark.parametrize(
    ("content", "expected"),
    [
        ("node,f,g\na,1,2\nb,3,4\nz,5,6\n", [[0, 0], [1, 2], [3, 4]]),
        ("a 0\na 2\nb 1\nz 1\n", [[0, 0, 0], [1, 0, 1], [0, 1, 0]]),
        ("Value,Feature,Node\n5,0,a\n6,1,b\n7,1,z\n", [[0, 0], [5, 0], [0, 6]]),
        ("a red 0.5\na blue 2\nb red 3\nz red 1\n", [[0, 0], [2, 0.5], [0, 3]]),
    ],
)
def test_features_are_aligned_with_nodes(write_file, content, expected):
    matrix, summary = read_features(write_file(content), NODES, DEFAULTS)
    assert matrix.dtype == np.float32
    assert sparse.csr_array(matrix).toarray().tolist() == expected
    assert (summary["nodes_without_features"], sum(summary["dropped"].values())) == (1, 1)


def test_float_formatted_feature_ids_match_integer_nodes(write_file):
    matrix, _ = read_features(
        write_file("node,f\n1e+05,1.5\n2,2.5\n"), pa.array([2, 100000]), DEFAULTS
    )
    assert matrix.tolist() == [[2.5], [1.5]]


def test_split_formats(write_file):
    split = read_split(write_file("node,split\na,Train\nb,test\nz,val\n"), NODES, DEFAULTS)
    assert (split.kind, split.assignments.tolist()) == ("roles", [ABSENT, TRAIN, TEST])
    split = read_split({"a": 1, "b": 10, "c": 2}, NODES, DEFAULTS)
    assert (split.kind, split.assignments.tolist()) == ("folds", [1, 0, 2])
    split = read_split(write_file("a,1.0\nb,Fold-2\nc,\n"), NODES, DEFAULTS)
    assert (split.kind, split.assignments.tolist()) == ("folds", [ABSENT, 0, 1])
    split = read_split(
        write_file("node,train_mask,Val,test\na,1,0,0\nb,0,1,0\nc,0,0,1\n"), NODES, DEFAULTS
    )
    assert (split.kind, split.assignments.tolist()) == ("roles", [TEST, TRAIN, VALIDATION])
    with pytest.raises(InputError, match="train and test"):
        read_split(write_file("node,train,test\na,0,0\n"), NODES, DEFAULTS)
    with pytest.raises(InputError, match="not node numbers"):
        read_split({"train_mask": [0, 2], "test_mask": [1, 0]}, pa.array([1, 0]), DEFAULTS)
    masks = {"train_mask": [True, False], "test_mask": [False, True]}
    assert read_split(masks, pa.array([1, 0]), DEFAULTS).assignments.tolist() == [TEST, TRAIN]
    with pytest.raises(InputError, match="'a' to two sets"):
        read_split(write_file("a train\na test\n"), NODES, DEFAULTS)


@needs_data
def test_cora_features_and_split():
    ids = pa.array(np.arange(2708)[::-1])
    matrix, _ = read_features(DATA / "cora" / "features.tsv.gz", ids, DEFAULTS)
    node, column = np.loadtxt(DATA / "cora" / "features.tsv.gz", dtype=int).T
    assert (matrix.shape, matrix.nnz) == ((2708, 1433), len(node))
    assert matrix.toarray()[2707 - node, column].all()
    assignments = read_split(DATA / "cora" / "split.tsv.gz", ids, DEFAULTS).assignments
    assert [(assignments == role).sum() for role in (TRAIN, VALIDATION, TEST)] == [140, 500, 1000]


def test_categories_and_missing_values(write_file):
    content = "node;kind;age;name\na;Cat;1,5;Al\nb;cat ;NA;Bo\nc;;2,5;Cy\nd;n/a;2;Di\n"
    matrix, summary = read_features(write_file(content), pa.array(list("abcd")), DEFAULTS)
    assert matrix.toarray().tolist() == [[1.5, 0, 0, 1], [2, 1, 0, 1], [2.5, 0, 1, 0], [2, 0, 1, 0]]
    assert (summary["gaps"], summary["dropped"]) == (1, {"category that only one node has": 4})


def test_typo_among_fractions_is_reported(write_file):
    with pytest.raises(InputError, match=r"line 3, column 'size'.*'1o'"):
        read_features(write_file("node,kind,size\na,x,1.5\nb,y,1o\nc,x,3\n"), NODES, DEFAULTS)


def test_spark_ml_vector_structs():
    cells = [
        {"type": 0, "size": 3, "indices": [2], "values": [5.0]},
        {"type": 1, "size": None, "indices": None, "values": [1.0, 2.0, 3.0]},
        None,
    ]
    table = pa.table({"node": list("abc"), "features": cells, "age": [7, 8, 9]})
    matrix, _ = read_features(table, pa.array(list("abc")), DEFAULTS)
    assert matrix.tolist() == [[0, 0, 5, 7, 0], [1, 2, 3, 8, 0], [0.5, 1, 4, 9, 1]]


@pytest.mark.parametrize(
    "convert", [np.asarray, lambda columns: pd.DataFrame(columns, columns=[*"ab"])]
)
def test_numeric_copy_of_labels_is_rejected(convert):
    ids, classes = pa.array(range(90)), np.arange(90) % 3
    labels, _ = read_labels(classes, ids, DEFAULTS)
    independent, leaking = (
        np.column_stack([ids, column]) * 1.0 for column in (np.arange(90) % 4, classes)
    )
    assert read_features(convert(independent), ids, DEFAULTS, labels)[0].shape == (90, 2)
    with pytest.raises(InputError, match="copy of the labels"):
        read_features(convert(leaking), ids, DEFAULTS, labels)


@pytest.mark.parametrize("names", [(0, 1), ("no", "yes")])
def test_constant_column_is_not_a_label_leak(names):
    ids = pa.array(range(400))
    labels, _ = read_labels([names[node < 2] for node in range(400)], ids, DEFAULTS)
    features = pd.DataFrame({"node": range(400), "flag": names[0]})
    assert read_features(features, ids, DEFAULTS, labels)[0].shape == (400, 1)
