"""Reading the pairs of `--pairs` and `--test-edges`."""

import pyarrow as pa
import pytest

from graphsep_spark.errors import InputError
from graphsep_spark.prediction.links.edges import PairSpace
from graphsep_spark.prediction.links.query_pairs import read_pairs
from graphsep_spark.settings.reading import ReadingSettings
from graphsep_spark.storage.node_names import NodeNames

GENES = ["007", "7", "MDM2", "TP53"]


def read_text(directory, text, ids, columns=()):
    (directory / "pairs.csv").write_text(text)
    space = PairSpace(len(ids))
    return read_pairs(
        directory / "pairs.csv", space, pa.array(ids), [*columns], ReadingSettings(), NodeNames()
    )


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ("TP53 MDM2\n7 007\n7 7\n", [("TP53", "MDM2"), ("7", "007"), ("7", "7")]),
        ("bar,foo\nTP53,MDM2\n", [("MDM2", "TP53")]),
        (",src,dst\n0,TP53,MDM2\n1,7,new\n", [("TP53", "MDM2"), ("7", "new")]),
    ],
)
def test_network_decides_header_and_columns(tmp_path, text, expected):
    ids = read_text(tmp_path, text, GENES, ["foo", "bar"]).ids
    assert list(zip(*(end.to_pylist() for end in ids), strict=True)) == expected


def test_leading_label_column_is_rejected(tmp_path):
    with pytest.raises(InputError, match="Name its two ends"):
        read_text(tmp_path, "label,a,b\n1,TP53,MDM2\n7,7,007\n", GENES, ["foo", "bar"])


@pytest.mark.parametrize(
    ("cell", "ids", "message"),
    [
        ('"1,017"', [7, 12, 1017], "spells the node '1,017'"),
        ("1 017", [7, 12, 1017], "spells the node"),
        ("1.000", [1, 7, 1000], "spells the node"),
        ("\N{FULLWIDTH DIGIT ONE}2", [7, 12, 1017], "spells the node"),
        ("n/a", [7, 12, 1017], "is a missing value"),
    ],
)
def test_reformatted_id_does_not_pass_for_an_unknown_node(tmp_path, cell, ids, message):
    with pytest.raises(InputError, match=f"row 2: .*{message}"):
        read_text(tmp_path, f"src,dst\n7,99\n7,{cell}\n", ids)


def test_decomposed_accent_matches_the_node(tmp_path):
    pairs = read_text(tmp_path, "src,dst\n7,Jose\N{COMBINING ACUTE ACCENT}\n", ["7", "Ana", "José"])
    assert pairs.ids[1].to_pylist() == ["José"] and pairs.pairs.tolist() == [2]


def test_exported_csv_serves_as_pairs_and_dropped_rows_are_counted(tmp_path):
    pairs = read_text(tmp_path, "src,dst\n'@ana,ben\nsrc,dst\ncy,ben\n", ["@ana", "ben", "cy"])
    assert pairs.ids[0].to_pylist() == ["@ana", "cy"]
    assert pairs.pairs.min() >= 0
    assert pairs.dropped == {"repeated header rows": 1}
