"""Typed feature columns, id columns, sides, targets, names and the label leak check."""

import json

import numpy as np
import pandas as pd
import pyarrow as pa
import pytest
from scipy import io as scipy_io
from scipy import sparse

from graphsep_spark.errors import InputError
from graphsep_spark.io.nodes.feature_schema import FeatureSchema
from graphsep_spark.io.nodes.features import find_unknown_ids, open_features
from graphsep_spark.io.nodes.labels import NumericLabelsError, read_labels, read_targets
from graphsep_spark.io.nodes.names import read_names
from graphsep_spark.io.nodes.splits import read_split
from graphsep_spark.io.tables import table as tables
from graphsep_spark.io.tables import text as text_tables
from graphsep_spark.settings.reading import ReadingSettings
from tests.io.helpers import gather_matrix, read_features

DEFAULTS = ReadingSettings()
NODES = np.arange(60)
IDS = pa.array(NODES)
CLASSES = NODES // 15
SIDED_IDS = pa.array([f"left:{k}" for k in range(60)] + [f"right:{k}" for k in range(40)])


def build_frame(**columns):
    """Return a frame of `NODES` in which each column repeats the given values."""
    cycled = {name: [values[k % len(values)] for k in NODES] for name, values in columns.items()}
    return pd.DataFrame({"node": NODES} | cycled)


def read_named(source, labels=None, ids=IDS, **settings):
    features = open_features(source, ids, ReadingSettings(**settings), labels)
    matrix = sparse.csr_array(gather_matrix(features)).toarray()
    return dict(zip(features.schema.names, matrix[:3].T.tolist(), strict=True)), features.summary


@pytest.mark.parametrize(
    ("values", "expected"),
    [
        (["1970-01-03", "1970-02-01"], {"c": [2, 31, 2]}),
        (["3 Jan 1970", "NA"], {"c": [2, 2, 2], "c is missing": [0, 1, 0]}),
        (["x|y", "y"], {"c=x": [1, 0, 1], "c=y": [1, 1, 1]}),
        (["['x', 'y']", "[]"], {"c=x": [1, 0, 1], "c=y": [1, 0, 1]}),
        (["0.5, 1", "2, 3"], {"c[0]": [0.5, 2, 0.5], "c[1]": [1, 3, 1]}),
        (["[0.5 1.]", "[2. 3.]"], {"c[0]": [0.5, 2, 0.5], "c[1]": [1, 3, 1]}),
        (["4,10,7", "4"], {"c=4": [1, 1, 1], "c=7": [1, 0, 1], "c=10": [1, 0, 1]}),
        (["10001", "K1A"], {"c=10001": [1, 0, 1], "c=k1a": [0, 1, 0]}),
        (["02134", "10001"], {"c=02134": [1, 0, 1], "c=10001": [0, 1, 0]}),
        (["Oslo, NO", "New York"], {"c=new york": [0, 1, 0], "c=oslo, no": [1, 0, 1]}),
        (["(0, 5]", "(5, 9]"], {"c=(0, 5]": [1, 0, 1], "c=(5, 9]": [0, 1, 0]}),
        (["7", "unknown", "9"], {"c": [7, 8, 9], "c is missing": [0, 1, 0]}),
    ],
)
def test_text_columns_are_typed(write_file, values, expected):
    frame = build_frame(c=values)
    for source in (frame, write_file(frame.to_csv(index=False))):
        assert read_named(source)[0] == expected


def test_arrow_types_and_overrides():
    frame = build_frame(when=pd.to_datetime(["1970-01-02"]), flag=[True, False], code=[3, 5])
    frame["tags"], frame["title"] = [["a"]] * 60, [f"t{k}" for k in NODES]
    columns, summary = read_named(frame, categorical_columns=("code",))
    assert list(columns) == ["when", "flag", "code=3", "code=5", "tags=a"]
    assert "dropped columns: 'title' (unique per node)" in summary["read_as"]
    assert list(read_named(frame, feature_columns=("code", "3"))[0]) == ["flag", "code"]


def test_partitions_give_the_same_matrix(write_file, monkeypatch):
    """The word that makes `code` categorical is past the sample."""
    rng = np.random.default_rng(0)
    frame = pd.DataFrame({"node": rng.permutation(900), "size": rng.normal(size=900).round(3)})
    frame["code"] = [*map(str, rng.integers(0, 3, 898)), "x", "x"]
    frame.loc[::7, "size"] = None
    path, ids = write_file(frame.to_csv(index=False)), pa.array(range(900))
    monkeypatch.setattr(text_tables, "PARTITION_BYTES", 999)
    monkeypatch.setattr(tables, "BATCH_VALUES", 99)
    frame = frame.sort_values("node", ignore_index=True)
    sizes = frame["size"].fillna(frame["size"].mean())
    expected = np.column_stack([sizes, frame["size"].isna(), pd.get_dummies(frame["code"])])
    for source in (path, frame):
        np.testing.assert_allclose(
            read_features(source, ids, DEFAULTS)[0].toarray(), expected, 1e-6
        )


def test_stored_schema_fixes_the_columns_and_means():
    schema = open_features(build_frame(age=[1, 3], city=["a", "b"]), IDS, DEFAULTS).schema
    schema = FeatureSchema.from_json(json.loads(json.dumps(schema.to_json())))
    frame = build_frame(city=["c", "b"], extra=[1], age=[None, 9])
    matrix = gather_matrix(open_features(frame, IDS, DEFAULTS, schema=schema))
    assert matrix.toarray()[:2].tolist() == [[2, 0, 0], [9, 0, 1]]
    with pytest.raises(InputError, match="lacks the model's columns 'age'"):
        open_features(build_frame(city=["a"]), IDS, DEFAULTS, schema=schema)


def test_duplicate_row_is_not_read_as_sparse_entries():
    with pytest.raises(InputError, match="more than one row for node 0"):
        read_features(build_frame(age=[20, 30]).iloc[[0, *NODES]], IDS, DEFAULTS)


def test_id_column_is_found_by_its_values(write_file):
    frame = pd.DataFrame({"name": [f"Stop {k}" for k in NODES], "age": NODES % 9, "code": NODES})
    assert read_named(write_file(frame.to_csv(index=False)))[0] == {"age": [0, 1, 2]}
    assert read_named(frame[["age", "code"]])[0] == {"age": [0, 1, 2]}
    with pytest.raises(InputError, match="no id in common"):
        read_named(frame.drop(columns="code"))


def test_matrices_and_json_without_an_id_column(write_file, tmp_path):
    matrix = np.random.default_rng(0).integers(0, 2, (60, 4))
    text = write_file("\n".join(",".join(map(str, row)) for row in matrix))
    lists = write_file(json.dumps({k: np.flatnonzero(matrix[k]).tolist() for k in range(60)}), "j")
    scipy_io.savemat(
        tmp_path / "m.mat", dict.fromkeys(("group", "Attributes"), sparse.csc_matrix(matrix))
    )
    for source in (text, lists, tmp_path / "m.mat"):
        features = sparse.csr_array(read_features(source, IDS, DEFAULTS)[0])
        assert features.toarray().tolist() == matrix.tolist()
        assert (
            read_labels(source, IDS, DEFAULTS)[0].label_matrix.toarray().tolist() == matrix.tolist()
        )


def test_one_table_serves_labels_features_and_split(write_file):
    frame = build_frame(age=range(7), split=["train", "test"]).assign(species=CLASSES)
    path = write_file(frame.to_csv(index=False))
    labels, _ = read_labels(path, IDS, ReadingSettings(label_columns=("species",)))
    columns, summary = read_named(path, labels)
    assert list(columns) == ["age"]
    assert summary["dropped_columns"] == {"split": "split", "species": "label"}
    assert read_split(path, IDS, DEFAULTS).assignments[:2].tolist() == [0, 2]


@pytest.mark.parametrize(
    "copy",
    [
        np.eye(4)[CLASSES],
        np.eye(4)[CLASSES][:, 1:],
        sparse.csr_array(np.eye(4)[CLASSES]),
        np.column_stack([CLASSES // 2, CLASSES % 2]),
        pd.DataFrame({"node": NODES, "code": 10 - 2.5 * CLASSES}),
        pd.DataFrame({"node": NODES, "word": np.array([*"wxyz"])[CLASSES]}),
    ],
)
def test_recoded_labels_are_rejected(copy):
    for source in (CLASSES, np.eye(4, dtype=int)[CLASSES]):
        with pytest.raises(InputError, match="copy of the labels"):
            read_features(copy, IDS, DEFAULTS, read_labels(source, IDS, DEFAULTS)[0])


@pytest.mark.parametrize("seed", range(5))
def test_informative_features_are_not_a_leak(seed):
    rng = np.random.default_rng(seed)
    noisy = np.eye(4)[CLASSES] + rng.normal(0, 0.1, (60, 4))
    matrix = np.hstack([noisy, rng.random((60, 500)) < 0.1])
    labels, _ = read_labels(CLASSES, IDS, DEFAULTS)
    assert read_features(matrix, IDS, DEFAULTS, labels)[0].shape == (60, 504)


def test_ages_are_a_target_and_not_classes():
    frame = build_frame(years=range(20, 40))
    with pytest.raises(NumericLabelsError, match="--task regression"):
        read_labels(frame, IDS, DEFAULTS)
    assert len(read_labels(frame, IDS, DEFAULTS, allow_numeric=True)[0].classes) == 20
    targets, _ = read_targets(frame[1:], IDS, DEFAULTS)
    np.testing.assert_array_equal(targets.values[:3], [np.nan, 21, 22])
    with pytest.raises(InputError, match="copy of the labels in 'log'"):
        read_features(build_frame(log=np.log(range(20, 40))), IDS, DEFAULTS, targets)


def test_plain_ids_are_assigned_to_their_side():
    users, items = build_frame(age=[1, 2]), build_frame(price=[3, 4])[:40]
    assert read_features(users, SIDED_IDS, DEFAULTS)[0][[0, 60], 0].tolist() == [1, 0]
    assert read_features(items, SIDED_IDS, DEFAULTS)[0][[0, 60], 0].tolist() == [0, 3]
    with pytest.raises(InputError, match=r"both sides.*--feature-side"):
        read_features(items[:9], SIDED_IDS, DEFAULTS)
    assert read_labels(users, SIDED_IDS, DEFAULTS)[1]["side"] == "left"


@pytest.mark.parametrize(
    ("content", "settings", "classes"),
    [
        ("tx,class\n0,unknown\n1,1\n2,2\n", {}, ["1", "2"]),
        ("node,label\n0,War\n1,Drama War\n2,Drama\n", {}, ["Drama", "War"]),
        ("set\tgenes\nS\t0;1;2\nT\t3\n", {"label_columns": ("genes", "set")}, ["S", "T"]),
        ("0|Film a|red\n1|Film b|blue\n", {"label_columns": ("1", "3")}, ["blue", "red"]),
        ("node_id\tfeature(size:40)\tlabel\n0\t2,1\t0\n1\t7,8,9\t1\n", {}, ["0", "1"]),
        ("node,outcome,date\n0,a,2020-01-01\n1,b,2020-01-02\n", {}, ["a", "b"]),
    ],
)
def test_label_table_variants(write_file, content, settings, classes):
    assert read_labels(write_file(content), IDS, ReadingSettings(**settings))[0].classes == classes


def test_known_classes_settle_missing_values_and_spelling():
    labels, _ = read_labels({0: 1, 1: -1}, IDS, DEFAULTS, 1, known_classes=["0", "1"])
    assert labels.classes == ["1"]
    assert read_labels({0: "C0"}, IDS, DEFAULTS, 1, known_classes=["c0"])[0].classes == ["c0"]


@pytest.mark.parametrize("content", ["1\n2\n5\n", "gene\n1\n2\n5\n"])
def test_id_list_is_one_class_or_names_prioritize(write_file, content):
    labels, _ = read_labels(write_file(content), IDS, DEFAULTS, 1, allow_id_list=True)
    assert np.flatnonzero(labels.is_labeled).tolist() == [1, 2, 5]
    with pytest.raises(InputError, match=r"no label column.*graphsep prioritize --seeds"):
        read_labels(write_file(content), IDS, DEFAULTS)


@pytest.mark.parametrize("shape", [(60,), (3, 60), (60, 3)])
def test_split_masks_in_npz(tmp_path, shape):
    is_train = np.broadcast_to((NODES < 40)[:, None] if shape == (60, 3) else NODES < 40, shape)
    np.savez(tmp_path / "s.npz", train_masks=is_train, test_masks=~is_train)
    split = read_split(tmp_path / "s.npz", IDS, DEFAULTS)
    assert split.assignments.tolist() == [0] * 40 + [2] * 20
    assert ("first of 3 splits" in split.summary["read_as"]) == (len(shape) == 2)


@pytest.mark.parametrize(
    "content",
    [
        "symbol,id\nA,P1\nB,P2\n",
        "!gaf-version: 2.2\n"
        + "".join(
            f"DB\t{k}\t{name}\t\tGO:1" + "\tx" * 12 + "\n" for k, name in (("P1", "A"), ("P2", "B"))
        ),
        "#string_protein_id\talias\tsource\nP1\t7\tGeneID\nP1\tA\tUniProt_GN_Name\nP2\tB\tEnsembl_HGNC_symbol\n",
        "#BioGRID Interaction ID\tSystematic Name Interactor A\tSystematic Name Interactor B\t"
        "Official Symbol Interactor A\tOfficial Symbol Interactor B\n1\tP1\tP2\tA\tB\n",
    ],
)
def test_names_from_tables_and_databases(write_file, content):
    ids, path = pa.array(["P2", "P3", "P1"]), write_file(content)
    assert read_names(path, ids, DEFAULTS).to_pylist() == ["B", None, "A"]
    labels, _ = read_labels({"A": "x", "P2": "y"}, ids, ReadingSettings(names=path))
    assert labels.is_labeled.tolist() == [True, False, True]


@pytest.mark.parametrize("is_sparse", [False, True])
def test_each_side_has_its_own_feature_table(tmp_path, is_sparse):
    left = build_frame(age=[10, None, 30], unused=[1, 2])
    right = build_frame(age=[7, 8], **{"genre": ["a", "b"]} if is_sparse else {})[:42]
    left.to_csv(tmp_path / "left.csv", index=False)
    right.to_csv(tmp_path / "right.csv", index=False)
    paths = f"{tmp_path}/left.csv,{tmp_path}/right.csv"
    settings = ReadingSettings(feature_columns=("left:age",))
    names = ["left:age", "right:age", "left:age is missing", "right:genre=a", "right:genre=b"]
    expected = np.array([[20, 0, 1, 0, 0], [0, 8, 0, 0, 1]])[:, : 5 if is_sparse else 3]

    inferred = open_features(paths, SIDED_IDS, settings)
    restored = open_features((left, right), SIDED_IDS, DEFAULTS, schema=inferred.schema)

    for features in (inferred, restored):
        blocks = features.map_blocks(lambda nodes, matrix: matrix)
        assert [sparse.issparse(block) for block in blocks] == [is_sparse] * 2
        assert features.schema.names == names[: expected.shape[1]]
        assert features.summary["nodes_without_features"] == 0
        rows = [sparse.csr_array(block).toarray()[1] for block in blocks]
        np.testing.assert_array_equal(rows, expected)
    assert find_unknown_ids(paths, SIDED_IDS, DEFAULTS).to_pylist() == ["right:40", "right:41"]
