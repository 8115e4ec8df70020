"""Edge-case inputs, checked from the input file to the run directory and the console."""

import gzip

import networkx as nx
import numpy as np
import pytest

import graphsep_spark as gs
from graphsep_spark.cli.main import main
from graphsep_spark.errors import InputError
from tests.full_results import count, embed

BULL_GRAPH_TEXT = "1 2\n1 3\n2 3\n2 4\n3 5\n"
TWO_CLIQUES = nx.ring_of_cliques(2, 8)


def format_csv(rows):
    return "".join(f"{a},{b}\n" for a, b in rows)


def test_irregular_file_gives_totals_and_reports_layout(write_file):
    text = "\ufeffOur bull\n\nSOURCE Target\n# note\n" + BULL_GRAPH_TEXT + "\n% end\n"
    path = write_file(gzip.compress(text.replace("\n", "\r\n").encode()))
    summary = count(path).summary
    assert summary["graphlet_totals"] == [5, 4, 1, 1, 0, 0, 2, 0, 0]
    assert (summary["input"]["header"], summary["input"]["skipped_title"]) == (True, ["Our bull"])


@pytest.mark.parametrize("last_weight", ["3", "NA", "-inf"])
def test_zero_weight_is_counted_and_reported(write_file, tmp_path, capsys, last_weight):
    main(
        [
            "count",
            str(write_file(f"a b 0\nb c 2\nc a {last_weight}\n")),
            "--out",
            str(tmp_path / "out"),
        ]
    )
    assert "0 is no edge, the values are ignored" in "".join(capsys.readouterr())
    summary = gs.open_result(tmp_path / "out").summary
    assert (summary["graph"]["edges"], summary["dropped"]) == (2, {"weight 0": 1})


@pytest.mark.parametrize("text", ["a b 0\nb c 0.0\nc a inf\n", "1 1\n2 2\n"])
def test_input_without_valid_edges_is_rejected(write_file, text):
    with pytest.raises(InputError, match="no edges"):
        count(write_file(text))


@pytest.mark.parametrize(
    ("text", "triangles"), [("1 2\n2 3\n3 1\n4 5\n5 6\n6 4\n", 2), ("1 2\n2 3\n3 1\n4 4\n", 1)]
)
def test_small_disconnected_graph_is_counted_and_embedded(write_file, text, triangles):
    assert count(write_file(text)).summary["graphlet_totals"][2] == triangles
    vectors = embed(write_file(text), all_components=True)["embedding"]["vector"]
    assert len(vectors) == len(set(text.split()))
    assert np.isfinite(np.stack(vectors)).all()


def test_triangle_representation_rejects_tree(write_file):
    with pytest.raises(InputError, match="no triangle"):
        embed(write_file("1 2\n1 3\n2 4\n2 5\n"), representation="gpmi2")


def test_unmatched_labels_are_counted_and_small_class_is_kept(write_file):
    labels = {node: "ab"[node // 8] for node in range(14)} | {14: "rare", "1-Mar": "a"}
    edges, labels = (
        write_file(format_csv(TWO_CLIQUES.edges)),
        write_file(format_csv(labels.items()), "labels"),
    )
    summary = gs.run(edges, labels, folds=4, trees=5, representation="gpmi1").summary["labels"]
    assert (summary["classes"], summary["unlabelled_nodes"]) == (3, 1)
    assert summary["unknown_examples"] == ["1-Mar"]


def test_markup_and_formulas_are_escaped(write_file, tmp_path):
    names = {0: "<script>alert(1)</script>", 8: "=1+1"}
    edges = write_file(format_csv(nx.relabel_nodes(TWO_CLIQUES, names).edges))
    labels = write_file(
        format_csv((names.get(k, k), names[k // 8 * 8]) for k in TWO_CLIQUES), "labels"
    )
    gs.run(edges, labels, out=tmp_path / "out", folds=4, trees=5, export=["csv"])
    assert (tmp_path / "out/report.html").read_text().count("<script") == 1  # the page's own
    assert '"\'=1+1"' in (tmp_path / "out/embedding.csv").read_text()
