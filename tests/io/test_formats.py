import gzip
import re
import tarfile
import zipfile
from collections import Counter

import pytest

from graphsep_spark.errors import InputError, TooLargeError
from graphsep_spark.io.networks import markup
from tests.io.helpers import read_edges
from tests.shared_data import DATA, needs_data

FORMATS = DATA / "formats"


def read_sample_text(name):
    data = (FORMATS / name).read_bytes()
    return (gzip.decompress(data) if name.endswith(".gz") else data).decode()


@needs_data
@pytest.mark.parametrize(
    ("name", "file_format", "endpoints"),
    [
        ("Wiki-Vote.txt", "snap", (0, 1)),
        ("out.foodweb-baydry", "konect", (0, 1)),
        ("galFiltered.sif", "sif", (0, 2)),
        ("hospital_lyon_contacts.dat.gz", "table", (1, 2)),
        ("CS-Aarhus_multiplex.edges", "table", (1, 2)),
    ],
)
def test_published_tables(name, file_format, endpoints):
    rows = [line.split() for line in read_sample_text(name).splitlines() if line[0] not in "#%"]
    parsed = read_edges(FORMATS / name)
    assert parsed.edges == [(row[endpoints[0]], row[endpoints[1]]) for row in rows]
    assert parsed.summary["format"] == file_format


@needs_data
@pytest.mark.parametrize(
    ("name", "node_pattern", "edge_pattern"),
    [
        ("karate_club.graphml", "<node ", r'source="(.*?)" target="(.*?)"'),
        ("openflights_usa.graphml.gz", "<node ", r'source="(.*?)" target="(.*?)"'),
        ("football.gml", r"\bid \d", r"source (\d+)\s+target (\d+)"),
        ("celegansneural.gml", r"\bid \d", r"source (\d+)\s+target (\d+)"),
    ],
)
def test_published_markup(name, node_pattern, edge_pattern):
    parsed, edges = (
        read_edges(FORMATS / name, node_attribute="id"),
        re.findall(edge_pattern, read_sample_text(name)),
    )
    assert len(parsed.nodes) == len(re.findall(node_pattern, read_sample_text(name)))
    assert Counter(map(frozenset, parsed.edges)) == Counter(map(frozenset, edges))
    assert len(read_edges(FORMATS / name).simple_edges) == len(parsed.simple_edges)


@needs_data
@pytest.mark.parametrize("name", ["karate.mtx", "chesapeake.mtx"])
def test_published_matrices(name):
    lines = [line for line in read_sample_text(name).splitlines() if line[0] != "%"]
    sizes, *entries = (tuple(map(int, line.split())) for line in lines)
    parsed = read_edges(FORMATS / name)
    assert sorted(parsed.edges) == sorted(entries)
    assert parsed.nodes == set(range(1, sizes[0] + 1))


@needs_data
@pytest.mark.parametrize("detail", ["", "detailed."])
@pytest.mark.parametrize("threshold", [None, 200])
def test_string_score_threshold(detail, threshold):
    name = f"9606.protein.links.{detail}v12.0.txt.gz"
    rows = [line.split() for line in read_sample_text(name).splitlines()[1:]]
    expected = [(row[0], row[1]) for row in rows if int(row[-1]) >= (threshold or 400)]
    parsed = read_edges(FORMATS / name, min_weight=threshold)
    assert parsed.edges == expected
    assert sum(parsed.dropped.values()) == len(rows) - len(expected)


@needs_data
@pytest.mark.parametrize(
    ("name", "settings", "taxon", "column"),
    [
        ("biogrid.tab3.txt", {}, "9606", 1),
        ("biogrid.tab3.txt", {"organism": 559292, "biogrid_id": "systematic"}, "559292", 5),
        (
            "BIOGRID-ORGANISM-Cavia_porcellus-3.4.128.tab2.txt.gz",
            {"biogrid_id": "symbol"},
            "10141",
            7,
        ),
    ],
)
def test_published_biogrid(name, settings, taxon, column):
    rows = [line.split("\t") for line in read_sample_text(name).splitlines()[1:]]
    expected_rows = [
        row for row in rows if (row[12], row[15], row[16]) == ("physical", taxon, taxon)
    ]
    parsed = read_edges(FORMATS / name, **settings)
    assert parsed.edges == [(row[column], row[column + 1]) for row in expected_rows]
    assert sum(parsed.dropped.values()) == len(rows) - len(expected_rows)


@pytest.mark.parametrize("case", [str, str.lower])
def test_biogrid_counts_dropped_rows(write_file, case):
    header = (
        "#BioGRID Interaction ID,Entrez Gene Interactor A,Entrez Gene Interactor B,"
        "Experimental System Type,Organism ID Interactor A,Organism ID Interactor B,Tags\n"
    )
    rows = (
        '1,8,9,physical,5,5,"odd\n2,1,2,physical,7,7,-\n3,1,-,physical,7,7,-\n'
        "4,1,3,genetic,7,7,-\n5,1,4,physical,7,5,-\n"
    )
    path = write_file((case(header) + rows).replace(",", "\t"))
    parsed = read_edges(path)
    assert parsed.edges == [("1", "2")]
    assert parsed.dropped == {"not physical": 1, "two species": 1, "another species": 1, "no id": 1}
    assert read_edges(path, interactions="genetic").edges == [("1", "3")]


@needs_data
def test_coxpresdb_z_scores():
    rows = [
        (g, *line.split()) for g in "12" for line in read_sample_text(f"coxpresdb/{g}").splitlines()
    ]
    assert read_edges(FORMATS / "coxpresdb").edges == [(a, b) for a, b, z in rows if float(z) >= 3]


@needs_data
@pytest.mark.parametrize("suffix", [".tar.bz2", "_two_cols.zip"])
def test_coxpresdb_mutual_ranks(suffix):
    path = FORMATS / f"coxpresdb_spo_v14_subset{suffix}"
    if zipfile.is_zipfile(path):
        with zipfile.ZipFile(path) as archive:
            files = {name: archive.read(name) for name in archive.namelist()}
    else:
        with tarfile.open(path) as archive:
            files = {m.name: archive.extractfile(m).read() for m in archive if m.isfile()}
    expected = [
        (name.split("/")[-1], row[0])
        for name, data in files.items()
        for row in map(str.split, data.decode().splitlines())
        if float(row[1]) <= 1000
    ]
    assert read_edges(path, max_weight=1000).edges == expected
    for settings in ({}, {"min_weight": 3}):
        with pytest.raises(InputError, match="mutual ranks"):
            read_edges(path, **settings)


def test_coxpresdb_checks_every_file(write_file):
    directory = write_file("2\t5.5\n3\t3\n4\t-1\n", "genes/1").parent
    write_file("1\t5.5\n3\t0.1\n", "genes/2")
    assert read_edges(directory).edges == [("1", "2"), ("1", "3"), ("2", "1")]
    write_file("1\t4\n2\t9\n", "genes/3")
    with pytest.raises(InputError, match="genes/3 contains a mutual rank"):
        read_edges(directory)


def test_sif_edges_and_isolated_nodes(write_file):
    parsed = read_edges(write_file("a b\tbinds\tc\td\nlone\n"), format="sif")
    assert (parsed.edges, "lone" in parsed.nodes) == ([("a b", "c"), ("a b", "d")], True)
    with pytest.raises(InputError, match="line 2"):
        read_edges(write_file("a pp b\nc pp\n", "a.sif"))


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("%%MatrixMarket matrix coordinate pattern general\n3 3 2\n1 2\n", "Matrix Market"),
        ("%%MatrixMarket matrix coordinate real general\n3 3 99999999999\n1 2 1\n", "declares"),
        ("%%MatrixMarket matrix coordinate real general\n3 3 2\n1 2 0,5\n2 3 1\n", "commas"),
        ('<?xml version="1.0" encoding="x"?><graphml/>', "graphml"),
        ("<graphml><graph>", "graphml"),
        ("graph [ edge [ source 1 target 2 ]", "gml"),
    ],
)
def test_corrupt_files_are_rejected(write_file, text, message):
    with pytest.raises(InputError, match=message):
        read_edges(write_file(text))


def test_markup_size_limit(write_file, monkeypatch):
    monkeypatch.setattr(markup, "MAX_DOCUMENT_BYTES", 1000)
    with pytest.raises(TooLargeError, match="edge list"):
        read_edges(write_file(gzip.compress(b"<graphml>" + b" " * 5000)))


GEXF = (
    '<gexf><graph><attributes class="edge"><attribute id="0" title="{}"/></attributes>'
    '<attributes class="node"><attribute id="0" title="{}"/></attributes><edges>'
    '<edge source="a" target="b"><attvalues><attvalue for="0" value="0"/></attvalues></edge>'
    '<edge source="b" target="c"/></edges></graph></gexf>'
)


def test_gexf_attribute_ids_are_scoped_by_class(write_file):
    assert read_edges(write_file(GEXF.format("kind", "weight"))).edges == [("a", "b"), ("b", "c")]
    assert read_edges(write_file(GEXF.format("weight", "kind"))).edges == [("b", "c")]


@pytest.mark.parametrize("scope", ['for="edge"', 'for="all"', ""])
def test_graphml_default_weight(write_file, scope):
    text = (
        f'<graphml><key id="w" {scope} attr.name="weight"><default> 0 </default></key><graph>'
        '<edge source="a" target="b"/><edge source="b" target="c"><data key="w">1</data></edge>'
        "</graph></graphml>"
    )
    assert read_edges(write_file(text)).edges == [("b", "c")]


def test_gml_comments_are_ignored_outside_strings(write_file):
    text = (
        'graph [ # two nodes\nnode [ id 1 label "a\n#1" ] node [ id 2 label "b" ]\n'
        "edge [ source 1 target 2 ] # edge [ source 2 target 2 ]\n]"
    )
    assert read_edges(write_file(text)).edges == [("a\n#1", "b")]


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("*Vertices 3\n*Edges\n1 2\n*Arclist\n1 3\n", r"section \*arclist"),
        ("*Vertices 3\n*Edges\n1 2\n*Vertices 2\n*Edges\n2 1\n", "several networks"),
        ("p edge 3 2\ne 0 1\ne 1 2\n", "not among 1 to 3"),
    ],
)
def test_rows_inconsistent_with_declarations_are_rejected(write_file, text, message):
    with pytest.raises(InputError, match=message):
        read_edges(write_file(text))


def test_pajek_partition_section_is_ignored(write_file):
    text = "*Vertices 2\n*Edges\n1 2\n*Partition kinds\n*Vertices 2\n1\n1\n"
    assert read_edges(write_file(text)).edges == [("1", "2")]


def test_adjacency_lists_and_dimacs_support_bipartite(write_file):
    parsed = read_edges(
        write_file("1 1 2.0\n2\n"), format="adjlist", bipartite=True, numeric_ids=True
    )
    assert parsed.edges == [("left:1", "right:1"), ("left:1", "right:2")]
    assert "left:2" in parsed.nodes
    assert read_edges(write_file("p edge 2 1\ne 1 2\n"), bipartite=True).nodes == {
        "left:1",
        "right:2",
    }
