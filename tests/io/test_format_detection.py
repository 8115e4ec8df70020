"""Formats are detected from content, and ambiguous tables are rejected."""

import pytest

from graphsep_spark.errors import InputError, TooLargeError
from graphsep_spark.io.networks.role_tables import read_table
from graphsep_spark.settings.reading import ReadingSettings
from tests.io.helpers import read_edges

PAW_EDGES = [("ann", "bob"), ("bob", "cy"), ("cy", "ann"), ("cy", "dee")]
NUMERIC_EDGES = [("1", "2"), ("2", "3"), ("3", "1"), ("3", "4")]
MITAB_SUFFIX = "\t-" * 4 + '\tpsi-mi:"MI:0018"(two hybrid)' + "\t-" * 8 + "\n"


def format_rows(template, edges=PAW_EDGES):
    return "".join(template.format(a, b, k=k + 1) for k, (a, b) in enumerate(edges))


@pytest.mark.parametrize(
    ("content", "file_format", "edges"),
    [
        ("id\tsubject\tpredicate\tobject\n" + format_rows("e{k}\t{}\tis\t{}\n"), "kgx", PAW_EDGES),
        (":START_ID,since,:END_ID\n" + format_rows("{},199{k},{}\n"), "neo4j", PAW_EDGES),
        (":START_ID(A),:END_ID(B)\n1,1\n", "neo4j", [("left:1", "right:1")]),
        (format_rows("{}\t{}" + MITAB_SUFFIX) + "ann\t-" + MITAB_SUFFIX, "mitab", PAW_EDGES),
        (
            '"#ID(s) interactor A","ID(s) interactor B"\n' + format_rows('"{}","{}"\n') + "cy,-\n",
            "mitab",
            PAW_EDGES,
        ),
        ("4 4\n" + format_rows("{} {}\n"), "table", PAW_EDGES),
        (",a,b,\na,0,1,\nb,0,0,\n", "matrix", [("a", "b")]),
        (
            'graph [ node [ id 1 2d 1e5 ] node [ id 2 a [ b "]" ] ] edge [ source 1 target 2 ] ]',
            "gml",
            [("1", "2")],
        ),
        (
            "id_interactor_a\tid_interactor_b\n" + format_rows("{}\t{}\n") + "cy\t-\n",
            "mitab",
            PAW_EDGES,
        ),
        (
            "c made here\np edge 4 4\n" + format_rows("e {} {}\n", NUMERIC_EDGES),
            "dimacs",
            NUMERIC_EDGES,
        ),
        ("p sp 4 4\n" + format_rows("a {} {} 7\n", NUMERIC_EDGES), "dimacs", NUMERIC_EDGES),
        ("*vertices 4\n*arcslist\n1 2\n2 3\n3 1 4\n", "pajek", NUMERIC_EDGES),
        ('*Vertices 2\n1 "a b"\n2 "c"\n*Matrix\n0 1\n0 0\n', "pajek", [("a b", "c")]),
        ("LEDA.GRAPH\nstring\nint\n-2\n2\n|{a}|\n|{b c}|\n1\n1 2 0 |{}|\n", "leda", [("a", "b c")]),
        ("ann binds bob\nbob blocks cy\ncy binds ann dee\n", "sif", PAW_EDGES),
        (format_rows("160000000{k} {} {}\n"), "table", PAW_EDGES),
        (format_rows("{} {} 160000000{k}\n"), "table", PAW_EDGES),
        ("gene1,gene2,source\n" + format_rows("{},{},db\n"), "table", PAW_EDGES),
        ('"","V1","V2"\n' + format_rows('"{k}","{}","{}"\n'), "table", PAW_EDGES),
        (
            "#ann,bob\nbob,#cy\n#cy,#ann\n",
            "table",
            [("#ann", "bob"), ("bob", "#cy"), ("#cy", "#ann")],
        ),
        ("1 2\n#2 3\n3 4\n4 1\n", "table", [("1", "2"), ("3", "4"), ("4", "1")]),
        ("a\xa0b,c\nc,a b\n", "table", [("a b", "c"), ("c", "a b")]),
        ("a b {'weight': 0}\nb c {'weight': 2.5}\nc a {}\n", "table", [("b", "c"), ("c", "a")]),
        ("from,to,distance\na,b,0\nb,c,inf\n", "table", [("a", "b")]),
        (
            '<graphml><graph><node id="g"><graph><edge source="a" target="b"/></graph>'
            '<data key="none"> true </data></node></graph></graphml>',
            "graphml",
            [("a", "b")],
        ),
    ],
)
def test_format_is_detected_from_content(write_file, content, file_format, edges):
    for name in ("contacts_multiplex.sif", "net.txt"):
        parsed = read_edges(write_file(content, name))
        assert (parsed.summary["format"], parsed.edges) == (file_format, edges)


@pytest.mark.parametrize(
    ("content", "message", "settings", "edges"),
    [
        ("Quelle,Ziel\n" + format_rows("{},{}\n"), "--header", {"header": True}, PAW_EDGES),
        (
            "4 3\n1 2\n2 3\n3 4\n",
            "--header",
            {"header": True},
            [("1", "2"), ("2", "3"), ("3", "4")],
        ),
        (
            "4 3\n3 2\n2 1\n1 0\n",
            "--no-header",
            {"header": False},
            list(zip("4321", "3210", strict=True)),
        ),
        (
            "from,to\na,b;c\nb,c\nc,a\n",
            "a missing value or a list",
            {"columns": ("1", "2")},
            [("a", "b;c"), ("b", "c"), ("c", "a")],
        ),
        (
            format_rows("e {} {}\n", NUMERIC_EDGES),
            "--columns 2,3",
            {"columns": ("2", "3")},
            NUMERIC_EDGES,
        ),
        ("9 9\n" + format_rows("{} {}\n"), "--header", {"header": True}, PAW_EDGES),
        (
            ",p,q,r\na,0,2,5\nb,3,0,0\nc,0,0,0\n",
            "--format matrix",
            {"columns": ("1", "3")},
            [("a", "2"), ("b", "0"), ("c", "0")],
        ),
        ("ann bob\nbob cy\ncy ann dee\n", "--format adjlist", {"format": "adjlist"}, PAW_EDGES),
        ("ann;bob;\nbob;cy;\ncy;ann;dee\ndee;ann;cy\n", "adjlist", {"columns": ("1", "2")}, None),
        (format_rows("x{k} {} {}\n"), "--columns 2,3", {"columns": ("2", "3")}, PAW_EDGES),
        (
            "key,one,two\n" + format_rows("{k}0,{},{}\n"),
            "--columns 2,3",
            {"columns": ("2", "3")},
            PAW_EDGES,
        ),
        ("1,2.0\n2,3.0\n3,1.0\n3,4.0\n", "--numeric-ids", {"numeric_ids": True}, NUMERIC_EDGES),
        ("2,2.0\n", "--no-numeric-ids", {"numeric_ids": False}, [("2", "2.0")]),
        (
            "x,y,source\n" + format_rows("{},{},db\n"),
            "--columns 1,2",
            {"columns": ("x", "y")},
            PAW_EDGES,
        ),
        (
            "relation,x,y,z\n" + format_rows("is,{},{},{k}\n", NUMERIC_EDGES),
            "--columns 2,3",
            {"columns": ("2", "3")},
            NUMERIC_EDGES,
        ),
        ("user:token\titem:token\n1\t1\n", "--bipartite", {"bipartite": False}, [("1", "1")]),
        (
            "from,to\na,b\nc,\n",
            "--drop-incomplete-rows",
            {"drop_incomplete_rows": True},
            [("a", "b")],
        ),
        ("user,item\n1,1\n", "--bipartite", {"bipartite": True}, [("left:1", "right:1")]),
        ("0 1 0\n0 0 1\n0 0 0\n", "--format matrix", {"format": "matrix"}, [(0, 1), (1, 2)]),
        (
            ",e,f\na,1,0\nb,0,0\nc,0,1\n",
            "--bipartite",
            {"format": "matrix", "bipartite": True},
            [("left:a", "right:e"), ("left:c", "right:f")],
        ),
        ("from,to,calls\na,b,0\nb,c,2\n", "--weight-column", {"weight_column": "3"}, [("b", "c")]),
        ("from,to\na,b\n#a,c\n", "--comments", {"comments": "#"}, [("a", "b")]),
    ],
)
def test_ambiguous_table_error_names_the_flag(write_file, content, message, settings, edges):
    with pytest.raises(InputError, match=message):
        read_edges(write_file(content))
    assert read_edges(write_file(content), **settings).edges == (
        edges or [*PAW_EDGES[:3], ("dee", "ann")]
    )


@pytest.mark.parametrize(
    ("content", "message"),
    [
        ("DL n=2\ndata:\n1 2\n", "DL"),
        ("# a\nb\n# b\nc\n", "LGL"),
        ("digraph G {\na -> b\n}\n", "DOT"),
        ('{"nodes": []}', "no edges"),
        ('[{"numberVerification": []}]', "CX 1"),
        ("<graphml><graph/><graph/></graphml>", "several graphs"),
        ('<graphml><graph><edge source="a" target=""/></graph></graphml>', "edge 1, from 'a'"),
        ("*Vertices 2\n*Edges\n1 3\n", "edge 1, from '1' to '3'"),
        ("%%MatrixMarket matrix coordinate pattern general\n% 2 2 1\n1 2\n", "size line"),
    ],
)
def test_errors_name_the_format_or_edge(write_file, content, message):
    with pytest.raises(InputError, match=message):
        read_edges(write_file(content))


def test_missing_value_among_numeric_ids_is_rejected(write_file):
    with pytest.raises(InputError, match="'NA' for a node"):
        read_edges(write_file("".join(f"{k},{k + 1}\n" for k in range(12)) + "3,NA\n"))


def test_declared_nodes_count_towards_the_limit(write_file):
    with pytest.raises(TooLargeError, match="256 MiB"):
        read_edges(write_file("*Vertices 5000000\n*Edges\n1 2\n"))


@pytest.mark.parametrize("template", ["160000000{k} {} {}\n", "{} {} 160000000{k}\n"])
def test_time_column_is_detected_from_values(write_file, template):
    path = write_file(format_rows(template, NUMERIC_EDGES))
    table, _ = read_table(path, ("time", "src", "dst"), ReadingSettings())
    assert (
        list(zip(table["src"].to_pylist(), table["dst"].to_pylist(), strict=True)) == NUMERIC_EDGES
    )


@pytest.mark.parametrize(
    ("key", "template", "flag"),
    [
        ("time", "{} {} {k}\n", "3,1,2"),
        ("layer", "{} {} x\n", "3,1,2"),
        ("layer", "{} x {} x\n", "2,1,3"),
    ],
)
def test_ambiguous_key_column_is_rejected(write_file, key, template, flag):
    with pytest.raises(InputError, match=f"--columns {flag}"):
        read_table(write_file(format_rows(template)), (key, "src", "dst"), ReadingSettings())


def test_read_as_describes_the_layout(write_file):
    write_file("", "parts/_SUCCESS")
    path = write_file("My net\nto;from;weight\nb;a;2\n", "parts/part-0").parent
    assert read_edges(path).summary["read_as"] == (
        "table, semicolon-separated, a header, 1 leading line(s) skipped, 1 other file(s) "
        "skipped; src = 'from', dst = 'to', weight = 'weight'; weights: 0 is no edge, the "
        "values are ignored; first row 'b', 'a', '2'"
    )
