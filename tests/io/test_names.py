"""Node names and input warnings, followed through commands to their tables, files and page."""

import networkx as nx
import pandas as pd
import pytest

import graphsep_spark as gs
from graphsep_spark.errors import InputError
from graphsep_spark.settings.reading import UnusedInputWarning
from tests.full_results import count

GRAPH = nx.ring_of_cliques(3, 8)
NAMES = pd.DataFrame({"id": range(23), "symbol": [f"G<{k}>" for k in range(21)] + ["DUP"] * 2})


def test_names_are_stored_and_serve_later_commands(tmp_path):
    result = gs.prioritize(GRAPH, ["G<1>", "G<2>", "G<3>", "4", "5"], out=tmp_path, names=NAMES)
    top = pd.read_csv(tmp_path / "priorities.csv").iloc[0]
    assert top["node_name"] == f"G<{top['node']}>" == result["priorities"]["node_name"][0]
    assert f"G&lt;{top['node']}&gt; ({top['node']})" in (tmp_path / "report.html").read_text()
    (row,) = gs.explain(tmp_path, top["node_name"].lower()).summary["candidate"]["sets"]
    assert (row["rank"], row["seed_names"][0]) == (1, f"G<{row['seeds'][0]}>")
    renamed = gs.explain(tmp_path, "best", names={int(top["node"]): "best"})
    assert renamed.summary["candidate"]["sets"] == [row]
    exported = nx.read_graphml(tmp_path / "priorities.graphml")
    assert exported.nodes["1"] == {"is_seed": True, "name": "G<1>"}
    assert exported.number_of_edges() == GRAPH.number_of_edges()

    gs.embed(GRAPH, out=tmp_path, dim=3)
    rows = gs.similar(tmp_path, ["G<2>"], top=1)
    assert rows.values.tolist()[0][::4] == [2, f"G<{rows['similar'][0]}>"]
    with pytest.raises(InputError, match=r"'DUP' belongs to the nodes \[2[12], 2[12]\]"):
        gs.similar(tmp_path, ["DUP"])
    updated = gs.update(tmp_path, GRAPH.subgraph(range(1, 24)), out=tmp_path.parent / "updated")
    assert updated["names"].set_index("node")["name"][1] == "G<1>"


def test_gaf_names_the_nodes_of_the_module_graphml(tmp_path, write_file):
    rows = (f"DB\t{k}\tS{k}\t\tGO:{k // 8}\tx\tIDA\t\tP" + "\t" * 8 + "\n" for k in range(1, 24))
    path = write_file("".join(rows))
    result = gs.find_modules(GRAPH, path, out=tmp_path / "out", modules=3, dim=3)
    exported = nx.read_graphml(tmp_path / "out/modules.graphml", node_type=int)
    assert nx.utils.edges_equal(exported.edges, GRAPH.edges)
    assert dict(exported.nodes("module")) == result["modules"].set_index("node")["module"].to_dict()
    assert (exported.nodes[0]["name"], exported.nodes[0]["candidate_terms"]) == ("0", "GO:0")
    assert pd.read_csv(tmp_path / "out/modules.csv").set_index("node")["node_name"][9] == "S9"


def test_headerless_ratings_name_bipartite(write_file):
    with pytest.warns(UnusedInputWarning, match="--bipartite"):
        count(write_file("1 1 5\n1 2 3\n2 3 4\n"), weighted=False)


def test_case_variants_are_reported(caplog):
    summary = count([("0xAb", "c"), ("0xab", "c")]).summary
    assert sorted(summary["input"]["case_variants"]["examples"]) == ["0xAb", "0xab"]
    assert "letter case" in caplog.text
