import numpy as np
import pandas as pd
import pyarrow as pa
import pytest
from scipy import sparse

from graphsep_spark.errors import InputError
from graphsep_spark.io.nodes.labels import read_labels
from graphsep_spark.settings.reading import ReadingSettings
from tests.shared_data import DATA, needs_data

FORMATS = DATA / "formats"
SINGLE_LABEL_PAIRS = {(0, "x"), (1, "y"), (2, "x")}
MULTILABEL_PAIRS = SINGLE_LABEL_PAIRS | {(0, "y")}
OBO = """ontology: go

[Term]
id: GO:1
name: leaf
alt_id: GO:9
is_a: GO:2 ! parent
relationship: regulates GO:4

[Term]
id: GO:2
name: parent
relationship: part_of GO:3

[Term]
id: GO:3
name: whole

[Term]
id: GO:4
name: other

[Term]
id: GO:5
name: gone
is_obsolete: true
"""


def read_label_pairs(source, ids=(2, 0, 1), **settings):
    ids = list(ids)
    labels, summary = read_labels(source, pa.array(ids), ReadingSettings(**settings))
    assert labels.label_matrix.shape == (len(ids), len(labels.classes))
    pairs = {
        (ids[i], labels.classes[j]) for i, j in zip(*labels.label_matrix.nonzero(), strict=True)
    }
    names = dict(zip(labels.classes, labels.descriptions or (), strict=False))
    return pairs, summary | {"names": names}


def format_gaf(*rows):
    line = "DB\t{}\t{}\t{}\t{}\tref\t{}\t\tP\tname\t{}\tprotein\ttaxon:1\t20200101\tDB\t\t\n"
    return "!gaf-version: 2.2\n" + "".join(line.format(*row.split(",")) for row in rows)


@pytest.mark.parametrize(
    ("content", "expected"),
    [
        ("0 x\n1 y\n2 x\n", SINGLE_LABEL_PAIRS),
        ("Label;Node\r\nx;0\r\ny;1\r\nx;2\r\n", SINGLE_LABEL_PAIRS),
        ("id,name,target\n0,p,x\n1,q,y\n2,r,x\n", SINGLE_LABEL_PAIRS),
        (",who,kind\n0,2,x\n1,0,x\n2,1,y\n", SINGLE_LABEL_PAIRS),
        ("0\tx\n0\ty\n1\ty\n2\tx\n", MULTILABEL_PAIRS),
        ("0,\"['x', 'y']\"\n1,['y']\n2,['x']\n", MULTILABEL_PAIRS),
        ("id,x,y,group\n0,.1,.2,x\n1,.3,.4,y\n2,.5,.6,x\n", SINGLE_LABEL_PAIRS),
        ("0 x y\n1 y\n2 x\n", MULTILABEL_PAIRS),
        ("node,labels\n0,x;y\n1,y\n2,x\n", MULTILABEL_PAIRS),
        ("0\tx|y\n1\ty\n2\tx\n", MULTILABEL_PAIRS),
        ("0\tx|y\n1\ty|NA\n2\tx\n", MULTILABEL_PAIRS),
        ("0\t1|2\n1\t2.0|-1\n2\t1\n", {(0, "1"), (0, "2"), (1, "2"), (2, "1")}),
        ("0 x,y\n1 y\n2 x\n", MULTILABEL_PAIRS),
        ("node,label1,label2\n0,x,y\n1,y,\n2,x,\n", MULTILABEL_PAIRS),
        ("node,x,y\n0,1,1\n1,0,1\n2,1,0\n", MULTILABEL_PAIRS),
        ("node,x,y\n0,Yes,yes\n1,NA,yes\n2,yes,no\n", MULTILABEL_PAIRS),
        ("node,kind,,\n0,x,,\n1,y,,\n2,x,,\n", SINGLE_LABEL_PAIRS),
        ("0,1,\n1,0,\n2,1,\n", {(0, "1"), (1, "0"), (2, "1")}),
        ("0 Mr. Hi\n1 Officer\n", {(0, "Mr. Hi"), (1, "Officer")}),
        ("0\tnuts, bolts\n1\t=1+1\n2\tNA\n", {(0, "nuts, bolts"), (1, "=1+1")}),
        ("0,EU\n1,NA\n2,AS\n", {(0, "EU"), (1, "NA"), (2, "AS")}),
        ("0,-1\n1,1\n2,1\n", {(0, "-1"), (1, "1"), (2, "1")}),
        ("0,-1\n1,0\n2,1.0\n", {(1, "0"), (2, "1")}),
        ("x\ny\nx\n", SINGLE_LABEL_PAIRS),
        ("0,1\n1,2\n2,NA\n", {(0, "1"), (1, "2")}),
    ],
)
def test_label_table_layouts(write_file, content, expected):
    assert read_label_pairs(write_file(content))[0] == expected


@pytest.mark.parametrize(
    ("source", "expected"),
    [
        ({0: "x", "1": "y", 2: "x"}, SINGLE_LABEL_PAIRS),
        ({0: ["x", "y"], 1: {"y"}, 2: "x"}, MULTILABEL_PAIRS),
        (pd.Series(["x", "x", "y"], index=[2, 0, 1], dtype="category"), SINGLE_LABEL_PAIRS),
        (pd.Series([["x", "y"], ["y"], ["x"]]), MULTILABEL_PAIRS),
        (pd.DataFrame({"class": list("xyx"), "node": range(3)}), SINGLE_LABEL_PAIRS),
        (list("xyx"), SINGLE_LABEL_PAIRS),
        (np.array([5.0, np.nan, 7.0]), {(0, "5"), (2, "7")}),
        ({"edge_index": [[0], [1]], "y": np.array([[0], [1], [-1]])}, {(0, "0"), (1, "1")}),
        (sparse.csr_array([[1, 1], [0, 0], [0, 1]]), {(0, "0"), (0, "1"), (2, "1")}),
    ],
)
def test_in_memory_labels(source, expected):
    assert read_label_pairs(source)[0] == expected


def test_summary_counts_unmatched_ids(write_file):
    path = write_file("gene,label\n007,x\nnan,y\nnan,y\n1-Mar,x\n7,\n")
    pairs, summary = read_label_pairs(path, ["7", "007", "nan", "MARCH1"])
    assert pairs == {("007", "x"), ("nan", "y")}
    assert (summary["ids_matched"], summary["unknown_nodes"], summary["unlabelled_nodes"]) == (
        2,
        1,
        2,
    )
    assert summary["unknown_examples"] == ["1-Mar"]
    assert summary["dropped"] == {"no label": 1, "repeated": 1, "node not in the network": 1}


def test_label_spelling_variants_require_merge_option(write_file):
    path = write_file("0,cat\n1,Cat\n2,dog\n")
    with pytest.raises(InputError, match=r"'cat' and 'Cat'.*--merge-labels"):
        read_label_pairs(path)
    assert read_label_pairs(path, merge_labels=True)[0] == {(0, "cat"), (1, "cat"), (2, "dog")}
    assert read_label_pairs(path, merge_labels=False)[1]["classes"] == 3


@pytest.mark.parametrize(
    ("values", "cause"),
    [
        (np.random.default_rng(0).integers(0, 30, 200) / 7, "measurements"),
        ([f"Gene {k}" for k in range(200)], "names"),
        (np.random.default_rng(0).integers(0, 900, 200), "measurements"),
    ],
)
def test_measurements_and_names_are_rejected_as_classes(write_file, values, cause):
    series = pd.Series(values)
    for source in (values, series, series.to_dict(), write_file(series.to_csv(header=False))):
        with pytest.raises(InputError, match=cause):
            read_label_pairs(source, range(200))
        assert read_label_pairs(source, range(200), min_term_size=1)[1]["classes"] == len(
            set(values)
        )


@pytest.mark.parametrize(
    "content",
    [
        "S\tna\tp\tq\nT\tna\tr\n",
        "S\tfirst set\tp\tq\nT\tsecond set\tr\n",
        "S\tp\tq\nT\tr\n",
        "S\tp\nS\tq\nT\tr\n",
        "#query\tevalue\tterms\np\t1e-9\tS\nq\t0.1\tS\nr\t0\tT\ns\t1\t-\n",
    ],
)
def test_gene_sets_are_detected_from_content(write_file, content):
    assert read_label_pairs(write_file(content), "pqrs")[0] == {("p", "S"), ("q", "S"), ("r", "T")}


def test_gene2go(write_file):
    rows = [(0, "enables"), (1, "involved_in"), (2, "NOT involved_in"), ("", "enables")]
    header = "#tax_id\tGeneID\tGO_ID\tEvidence\tQualifier\tGO_term\tPubMed\tCategory\n"
    lines = [f"7\t{k}\tGO:1{k}\tIDA\t{qualifier}\tname\t-\tProcess\n" for k, qualifier in rows]
    pairs, summary = read_label_pairs(write_file(header + "".join(lines)))
    assert pairs == {(0, "GO:10"), (1, "GO:11")}
    assert summary["dropped"] == {"NOT qualifier": 1, "no gene or no term": 1}
    assert summary["read_as"].startswith("gene2go")


def test_float_formatted_ids_match_integer_nodes(write_file):
    assert read_label_pairs(write_file("1e+05,x\n7.0,y\n"), [7, 100000])[0] == {
        (100000, "x"),
        (7, "y"),
    }


@pytest.mark.parametrize(
    ("source", "message"),
    [
        ({"a": "x", "b": "y"}, r"no id in common.*'a', 'b'.*'2', '0', '1'"),
        ({0: "x", 1: "x", 9: "y"}, "only one class"),
        (["x", "y"], "nodes 0 to 1"),
        ({}, "no rows"),
    ],
)
def test_invalid_labels_are_rejected(source, message):
    with pytest.raises(InputError, match=message):
        read_label_pairs(source)


@pytest.mark.parametrize(
    ("content", "message"),
    [
        ("0\t1\t2\n1\t2\t3\n2\t1\t1\n", "--label-columns 1,2 for one"),
        ("node,red,blue,note\n0,1,0,seen\n1,0,1,\n", "'note' contains 'seen'"),
        (
            "node,red,blue\n" + "".join(f"{k},1,1\n" for k in range(9)) + "Sum,9,9\n",
            "'red' contains '9'",
        ),
    ],
)
def test_ambiguous_label_columns_are_rejected(write_file, content, message):
    with pytest.raises(InputError, match=message):
        read_label_pairs(write_file(content))


@pytest.mark.parametrize("preamble", ["", "My pathways\n\ngene;pathway\n"])
def test_kegg_exported_from_spreadsheet(write_file, preamble):
    path = write_file(preamble + '"hsa:10";"path:hsa1"\n"hsa:20";"path:hsa2"\n')
    assert read_label_pairs(path, [10, 20])[0] == {(10, "hsa1"), (20, "hsa2")}


def test_reactome_with_header(write_file):
    rows = [
        f"{k}\tR-HSA-{k}\thttp://x\tname\t{code}\n" for k, code in enumerate(["TAS", "tas", "IEA"])
    ]
    path = write_file("gene\tpathway\turl\tname\tevidence\n" + "".join(rows))
    assert read_label_pairs(path, evidence=("TAS",))[0] == {(0, "R-HSA-0"), (1, "R-HSA-1")}


def test_gaf_qualifiers_and_evidence(write_file):
    qualifiers = ["NOT", "NOT|enables", "colocalizes_with|NOT", "involved_in"]
    rows = [f"P1,A,{qualifier},GO:{k},IDA," for k, qualifier in enumerate(qualifiers)]
    path = write_file(format_gaf(*rows, "P2,B,,GO:7,IEA,", "P2,B,,GO:8,IMP,", "P2,B,,GO:9,ND,"))
    pairs, summary = read_label_pairs(path, ["P1", "P2"])
    assert pairs == {("P1", "GO:3"), ("P2", "GO:7"), ("P2", "GO:8")}
    assert summary["dropped"] == {"NOT qualifier": 3, "evidence code not wanted": 1}
    assert read_label_pairs(path, "AB", evidence=("experimental",))[0] == {
        ("A", "GO:3"),
        ("B", "GO:8"),
    }


def test_ambiguous_gaf_synonyms_are_ignored(write_file):
    path = write_file(format_gaf("P1,A,,GO:1,IDA,Y1|shared|B", "P2,B,,GO:2,IDA,Y2|shared"))
    pairs, _ = read_label_pairs(path, ["Y1", "Y2", "shared", "B"])
    assert pairs == {("Y1", "GO:1"), ("Y2", "GO:2"), ("B", "GO:2")}


def test_ontology_propagation(write_file):
    path = write_file(format_gaf("P1,A,,GO:9,IDA,", "P2,B,,GO:2,IDA,", "P2,B,,GO:5,IDA,"))
    pairs, summary = read_label_pairs(path, "AB", obo=str(write_file(OBO, "go.obo")))
    assert pairs == {("A", "GO:1"), ("A", "GO:2"), ("A", "GO:3"), ("B", "GO:2"), ("B", "GO:3")}
    assert (summary["names"]["GO:3"], summary["dropped"]) == ("whole", {"obsolete term": 1})


@pytest.mark.parametrize("order", [1, -1])
def test_kegg_id_map_and_term_names(write_file, order):
    rows = [("hsa:10", "path:hsa1"), ("hsa:20", "path:hsa2")]
    path = write_file("".join("\t".join(row[::order]) + "\n" for row in rows))
    assert read_label_pairs(path, [10, 20])[0] == {(10, "hsa1"), (20, "hsa2")}
    mapped = [("10", "A"), ("10", "B"), ("20", "B")]
    id_map = write_file("".join(",".join(row[::order]) + "\n" for row in mapped), "map.csv")
    names = write_file("path:hsa1\tGlycolysis, in man\nhsa2\tCitrate cycle\n", "names.tsv")
    pairs, summary = read_label_pairs(path, "AB", id_map=str(id_map), term_names=str(names))
    assert pairs == {("A", "hsa1"), ("B", "hsa1"), ("B", "hsa2")}
    assert summary["names"] == {"hsa1": "Glycolysis, in man", "hsa2": "Citrate cycle"}


def test_term_sizes_limit_ontologies_only():
    def get_kept_sizes(terms, **settings):
        rows = [(node, size) for size in terms for node in range(size)]
        return {int(term) for _, term in read_label_pairs(rows, range(600), **settings)[0]}

    assert get_kept_sizes([1, 30, 600]) == {1, 30, 600}
    assert get_kept_sizes([1, 30, 40, 600], min_term_size=2, max_term_size=99) == {30, 40}
    assert get_kept_sizes([*range(1, 202), 500, 501]) == {*range(5, 202), 500}


def read_sample_rows(name):
    lines = (FORMATS / name).read_text().splitlines()
    return [line.split("\t") for line in lines if not line.startswith("!")]


@needs_data
@pytest.mark.parametrize("name", ["goa_yeast.gaf", "goa_human_isoform.gaf"])
@pytest.mark.parametrize("column", [1, 2])
def test_published_gaf(name, column):
    rows = read_sample_rows(name)
    expected = {(row[column], row[4]) for row in rows if "NOT" not in row[3]}
    genes = sorted({row[column] for row in rows})
    unfiltered_settings = {
        "aspect": "all",
        "exclude_evidence": (),
        "min_term_size": 1,
        "max_term_size": 9999,
    }
    assert read_label_pairs(FORMATS / name, genes, **unfiltered_settings)[0] == expected


@needs_data
@pytest.mark.parametrize("name", ["goslim_generic.obo", "goslim_yeast.obo"])
def test_published_ontologies(name):
    expected = set()
    for line in (FORMATS / name).read_text().split("[Typedef]")[0].splitlines():
        words = line.split()
        if line.startswith("id: "):
            term = words[1]
            expected.add((term, term))
        elif line == "is_obsolete: true":
            expected.remove((term, term))
        elif line.startswith(("is_a: ", "relationship: part_of ")):
            expected.add((term, words[1] if words[0] == "is_a:" else words[2]))
    terms = sorted({term for term, _ in expected})
    while implied_pairs := {(a, d) for a, b in expected for c, d in expected if b == c} - expected:
        expected |= implied_pairs
    assert (
        read_label_pairs({term: term for term in terms}, terms, obo=str(FORMATS / name))[0]
        == expected
    )


@needs_data
@pytest.mark.parametrize(
    "name",
    ["ReactomePathways.gmt", "Ensembl2Reactome_All_Levels.txt", "UniProt2Reactome_All_Levels.txt"],
)
def test_published_reactome(name):
    rows, is_gmt = read_sample_rows(name), name.endswith("gmt")
    expected = {(gene.strip(), row[1]) for row in rows for gene in (row[2:] if is_gmt else row[:1])}
    genes = sorted({gene for gene, _ in expected})
    pairs, summary = read_label_pairs(FORMATS / name, genes, min_term_size=1, max_term_size=9999)
    assert pairs == expected
    assert summary["names"][rows[0][1]] == rows[0][0 if is_gmt else 3]


@needs_data
@pytest.mark.parametrize(("name", "class_count"), [("blogcatalog", 39), ("ppi-node2vec", 50)])
def test_small_multilabel_sets_are_not_filtered(name, class_count):
    path = DATA / name / "labels.tsv.gz"
    rows = pd.read_csv(path, sep="\t", header=None, dtype=str)
    pairs, summary = read_label_pairs(path, rows[0].unique())
    assert pairs == set(zip(rows[0], rows[1], strict=True))
    assert summary["classes"] == class_count
