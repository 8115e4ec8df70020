import bz2
import csv
import gzip
import io
import lzma
import random
import subprocess
import sys
import tarfile
import zipfile

import fsspec
import pytest

from graphsep_spark.errors import InputError, TooLargeError
from graphsep_spark.io import files
from graphsep_spark.io.tables import text as text_tables
from tests.io.helpers import read_edges

EDGES = [("1", "2"), ("1", "3"), ("2", "3"), ("2", "4"), ("3", "5")]
NAMED_EDGES = [("ann", "Bob"), ("Bob", "cy"), ("cy", "ann"), ("cy", "ANN")]


def format_edges(edges, separator="\t", line_ending="\n"):
    return "".join(separator.join(edge) + line_ending for edge in edges)


@pytest.mark.parametrize("edges", [EDGES, NAMED_EDGES])
@pytest.mark.parametrize("separator", ["\t", " ", "   ", ",", ", ", ";", "|"])
@pytest.mark.parametrize("line_ending", ["\n", "\r\n", "\r", "\n\n", " \n"])
@pytest.mark.parametrize(
    "preamble",
    [
        "",
        "\ufeff",
        "# a, b; c\n% d\n",
        "Source{}TARGET\n",
        "My network\n\nfrom{}to\n",
        "#src{}dst\n",
    ],
)
def test_edges_are_independent_of_text_dialect(write_file, edges, separator, line_ending, preamble):
    parsed = read_edges(
        write_file(
            preamble.format(separator).replace("\n", line_ending)
            + format_edges(edges, separator, line_ending)
        )
    )
    assert parsed.edges == edges
    assert parsed.summary["header"] == ("{}" in preamble)
    assert parsed.summary.get("skipped_title") == (["My network"] if "My" in preamble else None)


@pytest.mark.parametrize("compress", [gzip.compress, bz2.compress, lzma.compress])
def test_compression_is_detected_from_content(write_file, compress):
    assert read_edges(write_file(compress(format_edges(EDGES).encode()))).edges == EDGES
    with pytest.raises(InputError, match="cannot read"):
        read_edges(write_file(compress(format_edges(EDGES).encode())[:-9]))


def test_encrypted_zip_is_rejected(write_file):
    content = io.BytesIO()
    with zipfile.ZipFile(content, "w") as archive:
        archive.writestr("a.tsv", format_edges(EDGES))
        archive.getinfo("a.tsv").flag_bits |= 1
    with pytest.raises(InputError, match="password"):
        read_edges(write_file(content.getvalue()))


def test_archives_urls_and_partitioned_directories(write_file, tmp_path):
    with zipfile.ZipFile(tmp_path / "a.zip", "w") as archive:
        archive.writestr("readme.txt", "notes")
        archive.writestr("a.tsv", format_edges(EDGES))
    assert read_edges(tmp_path / "a.zip").edges == EDGES
    assert read_edges(tmp_path / "a.zip").summary["files_passed_over"] == 1
    with tarfile.open(tmp_path / "a.tar.bz2", "w:bz2") as archive:
        archive.add(write_file("about", "meta.a"), "a/meta.a")
        archive.add(write_file("% sym\n" + format_edges(EDGES), "out.a"), "a/out.a")
    assert read_edges(tmp_path / "a.tar.bz2").edges == EDGES
    fsspec.filesystem("memory").pipe("/io/edges", format_edges(EDGES).encode())
    assert read_edges("memory://io/edges").edges == EDGES
    write_file("", "parts/_SUCCESS")
    write_file("", "parts/part-0")
    write_file("src,dst\n" + format_edges(EDGES[:2], ","), "parts/part-1")
    write_file("Src,Dst\n" + format_edges(EDGES[2:], ","), "parts/part-2")
    assert read_edges(tmp_path / "parts").edges == EDGES


@pytest.mark.parametrize(
    "edges",
    [
        [("nan", "NA"), ("null", "007"), ("7", "nan")],
        [("NA", "null"), ("007", "7"), ("7", "8"), ("8", "9")],
        [("9007199254740993", "9007199254740992"), ("1" * 30, "1.5")],
        [("a", "b"), ("b", "a"), ("a", "b"), ("c", "c")],
        [("node1", "node2"), ("node3", "node4")],
        [("SRC", "EGFR"), ("TP53", "MDM2"), ("SET", "ID1"), ("A1BG", "A2M")],
        [("A1BG", "A2M"), ("SRC", "DST"), ("TP53", "SRC")],
        [("1-Mar", "<script>"), ("=1+1", "é"), ("a#b", "c%d")],
        [("New York", "Los Angeles"), ("Los Angeles", "Rio de Janeiro")],
    ],
)
@pytest.mark.parametrize("separator", ["\t", ","])
def test_ids_are_preserved_verbatim(write_file, edges, separator):
    assert read_edges(write_file(format_edges(edges, separator))).edges == edges


@pytest.mark.parametrize(
    ("content", "settings", "expected"),
    [
        ("left right\n1 2\n", {}, [("1", "2")]),
        ("left right\n1 2\n", {"header": False}, [("left", "right"), ("1", "2")]),
        ("a b\nc d\n", {"header": True}, [("c", "d")]),
        ("weight,Target,Source\n1,b,a\n", {}, [("a", "b")]),
        (",tf,gene\n0,a,b\n1,b,c\n2,c,d\n", {}, [("a", "b"), ("b", "c"), ("c", "d")]),
        ('"from" "to"\n"1" "a" "b"\n"2" "b" "c d"\n', {}, [("a", "b"), ("b", "c d")]),
        ("Title,,\n,,\nsrc,dst,\na,b,\n,,\n", {}, [("a", "b")]),
        ("My net\nleft right\n1 2\n", {}, [("1", "2")]),
        ("sep=;\na,1;b\n", {}, [("a,1", "b")]),
        ('"a,1",b\n"c ""x""",d\n', {}, [("a,1", "b"), ('c "x"', "d")]),
        ('src,dst,note\na,b,"two\nlines"\nc,d,\n', {}, [("a", "b"), ("c", "d")]),
        ("a b {'weight': 1, 'k': 2}\nb c {'weight': 2, 'k': 2}\n", {}, [("a", "b"), ("b", "c")]),
        ("1\t2\n3 4\n5\t6\n", {}, [("1", "2"), ("3", "4"), ("5", "6")]),
        ("1 2\r3 4\n5 6", {}, [("1", "2"), ("3", "4"), ("5", "6")]),
        ("a b 1\nc d\n", {}, [("a", "b"), ("c", "d")]),
        ("x p q\ny r s\n", {"columns": ("2", "3")}, [("p", "q"), ("r", "s")]),
        ("k,one,two\nx,p,q\n", {"columns": ("two", "one")}, [("q", "p")]),
        ("#a #b\n", {"comments": ""}, [("#a", "#b")]),
        ("2\n1 2\n", {"skip_rows": 1}, [("1", "2")]),
        ("a -> b\nb -- c\n", {}, [("a", "b"), ("b", "c")]),
        ("| source | target |\n|---|:---:|\n| a | b |\n", {}, [("a", "b")]),
        ("source target\na b\nb c # note\nc d\n", {}, [("a", "b"), ("b", "c"), ("c", "d")]),
        ("source,target\n7,a,b\n9,b,c\n", {"columns": ("2", "3")}, [("a", "b"), ("b", "c")]),
        ("combined_score,protein1,protein2,\n0.9,a,b,\n0.1,b,c,\n", {}, [("a", "b")]),
        ("%%matrixmarket matrix coordinate pattern general\n3 3 1\n1 2\n", {}, [(1, 2)]),
        ("a pp b\nb pd c\n", {}, [("a", "b"), ("b", "c")]),
        ("1 2 3\n2 3\n", {"format": "adjlist"}, [("1", "2"), ("1", "3"), ("2", "3")]),
        ("% bip unweighted\n1 1\n", {}, [("left:1", "right:1")]),
    ],
)
def test_edge_list_layouts(write_file, content, settings, expected):
    assert read_edges(write_file(content), **settings).edges == expected


def test_skipped_rows_are_counted(write_file):
    parsed = read_edges(write_file("src,dst\na,b\n# c,d\nsrc,dst\ne,f\n"))
    assert parsed.edges == [("a", "b"), ("e", "f")]
    assert parsed.dropped == {"comment lines among the rows": 1, "repeated header rows": 1}


@pytest.mark.parametrize(
    ("content", "message"),
    [
        ("", "no edges"),
        ("# only\n\n", "no edges"),
        ("src,dst\n", "no edges"),
        ("a b\n\n# c\nd\ne f\n", r"input\.txt, line 4: the row has no dst"),
        ("d\na b\ne f\n", "line 1"),
        ("5\n1 2\n2 3\n", "line 1"),
        ("a\nb\n", "line 1: the row has one field"),
        ("src,dst\na,b\n,c\n", "line 3: the row has no src"),
        ('a,b\nc,"d\ne,f\n', "line 2: a quoted field"),
        ("src,dst\nSmith, John,b\nb,c\nc,d\n", "line 2: the table has 2 columns.*'b'"),
        ("src,dst,weight\na,b,0,5\nb,c,1,5\n", "line 2: the table has 3 columns.*'5'"),
        ("(1, 2)\n(2, 3)\n", "bracket"),
        ("1: 2 3\n2: 3 4\n", "adjlist"),
        (b"\xd0\xcf\x11\xe0\xa1\xb1\x1a\xe1\0", "workbook"),
        ("a,b\n#N/A,c\n", "line 2: '#N/A'"),
        (b"a b\n\xe9 c\n", "line 2 is not utf-8"),
        ("a b\n".encode("utf-16"), "--encoding"),
        ("<!DOCTYPE html>\n<p>Not found</p>\n", "HTML"),
        ("0 1 1 0\n1 0 1 0\n1 1 0 1\n0 0 1 0\n", "adjacency matrix"),
        ("1 2 3 4 5\n2 3 4 5\n3 4 5\n4 5\n", "adjlist"),
    ],
)
def test_invalid_file_errors_name_the_cause(write_file, content, message):
    with pytest.raises(InputError, match=message):
        read_edges(write_file(content))


def test_missing_file_and_column(write_file, tmp_path):
    with pytest.raises(InputError, match="does not exist"):
        read_edges(tmp_path / "absent")
    with pytest.raises(InputError, match="'src', 'dst'"):
        read_edges(write_file("src,dst\na,b\n"), columns=("src", "to"))


@pytest.mark.parametrize("encoding", ["utf-16", "cp1252"])
def test_explicit_encoding(write_file, encoding):
    path = write_file("src\tdst\r\né\tb\r\n".encode(encoding))
    assert read_edges(path, encoding=encoding).edges == [("é", "b")]


def test_weight_parsing_and_bounds(write_file):
    path = write_file("a b 0\nb c 2.5\nc d -1\n")
    assert (read_edges(path).edges, read_edges(path).dropped) == (
        [("b", "c"), ("c", "d")],
        {"weight 0": 1},
    )
    assert read_edges(path).nodes == set("abcd")
    assert "ignored" in read_edges(path).summary["weights"]
    assert [edge[2] for edge in read_edges(path, weights=True).edges] == [2.5, -1]
    parsed = read_edges(path, min_weight=0, max_weight=1)
    assert parsed.edges == [("a", "b")]
    assert parsed.dropped == {"weight below 0": 1, "weight above 1": 1}
    assert read_edges(write_file("a;b;0,5\nb;c;1.250,5\n"), True).edges[1][2] == 1250.5
    assert read_edges(write_file("a;b;1,250\n"), True, decimal="comma").edges[0][2] == 1.25


@pytest.mark.parametrize(
    ("content", "message"),
    [
        ("a b\n", "no weights"),
        ("a b 1\nb c nan\n", "line 2: the row has no weight"),
        ("a b 1\nb c high\n", "line 2: the weight 'high'"),
        ("a;b;1,250\n", "--decimal"),
        ("a b 20\nb c 1.240\n", "line 2: '1.240' is ambiguous"),
    ],
)
def test_invalid_weights_are_rejected(write_file, content, message):
    with pytest.raises(InputError, match=message):
        read_edges(write_file(content), weights=True)


@pytest.mark.parametrize("seed", range(25))
def test_byte_ranges_agree_with_the_csv_module(write_file, monkeypatch, seed):
    rng = random.Random(seed)
    monkeypatch.setattr(text_tables, "PARTITION_BYTES", rng.randint(1, 200))
    monkeypatch.setattr(files, "BLOCK_BYTES", rng.randint(1, 300))
    names = [
        "".join(rng.choices('ab1é"; ' + ",\n" * (seed % 2), k=rng.randint(0, 4))) + "x"
        for _ in range(20)
    ]
    edges = [tuple(rng.choice(names).replace("\n", "").strip() for _ in "uv") for _ in range(60)]
    buffer = io.StringIO()
    buffer.write("# a long comment above the header\n" * rng.randint(0, 9))
    writer = csv.writer(buffer, lineterminator=rng.choice(["\n", "\r\n"]))
    for edge in [("src", "dst"), *edges]:
        writer.writerow([*edge, rng.choice(names)])
        buffer.write(rng.choice(["", "", "", "\n", "# note\n"]))
    parsed = read_edges(write_file(buffer.getvalue()), columns=("src", "dst"))
    is_free_text = any(separator in name for name in names for separator in ",\n")
    assert is_free_text or parsed.partition_count > 1
    assert parsed.edges == edges
    line = buffer.getvalue().count("\n") + 1
    for compress in (bytes, gzip.compress):
        with pytest.raises(InputError, match=f"line {line}:"):
            read_edges(
                write_file(compress((buffer.getvalue() + "lone\na,b\n").encode())),
                columns=("src", "dst"),
            )


def test_line_length_limit(write_file):
    with pytest.raises(TooLargeError, match="line 2 is longer than 16 MiB"):
        read_edges(write_file(gzip.compress(b"a b\n" + b"x" * (24 << 20), 1)))


def test_field_count_limit(write_file):
    with pytest.raises(TooLargeError, match="200,000 fields"):
        read_edges(write_file("1," * 300_000))


def test_text_reader_does_not_import_heavy_libraries(write_file):
    path = write_file("# note\nsource\ttarget\n" + format_edges(EDGES) + "\n")
    code = (
        f"import sys; from tests.io.helpers import read_edges; read_edges({str(path)!r});"
        "print({'pandas', 'networkx', 'sklearn'} & set(sys.modules))"
    )
    assert subprocess.check_output([sys.executable, "-c", code], text=True) == "set()\n"
