import networkx as nx
import numpy as np
import pyarrow as pa
import pytest
from scipy.stats import ortho_group

import graphsep_spark as gs
from graphsep_spark.analyses.comparison import nodes
from graphsep_spark.analyses.comparison.nodes import compute_degree_changes
from graphsep_spark.embedding.loading import read_space
from graphsep_spark.errors import InputError
from graphsep_spark.report.comparison_section import format_comparison_lines
from graphsep_spark.report.headlines import format_headlines
from graphsep_spark.runtime.workers import Workers
from graphsep_spark.settings.reading import ReadingSettings
from graphsep_spark.storage.store import MemoryStore
from tests.full_results import count

FAST_SETTINGS = {"dim": 4, "representation": "deepwalk", "folds": 2, "trees": 3}


def compute_table_movement(*tables):
    """Compute the movement between two embedding tables, read in blocks of seven rows."""
    blocks = ([table.slice(start, 7) for start in range(0, len(table), 7)] for table in tables)
    old, new = (
        read_space(partitions, ReadingSettings(), MemoryStore())[0] for partitions in blocks
    )
    return nodes.compute_movement(old, new, Workers(2))


def make_embedding_table(ids, vectors):
    return pa.table({"node": ids, "vector": list(vectors.astype(np.float32))})


@pytest.mark.parametrize("swap", [False, True])
def test_movement_is_invariant_to_rotation_width_scale_order_and_id_type(swap):
    vectors = np.random.default_rng(0).normal(size=(200, 5))
    rotated = 3 * vectors @ ortho_group.rvs(8, random_state=0)[:5]
    rotated[17] *= -1
    old = make_embedding_table(np.arange(190), vectors[:190])
    new = make_embedding_table([str(node) for node in range(199, 9, -1)], rotated[:9:-1])
    moved = (
        compute_table_movement(new, old) if swap else compute_table_movement(old, new)
    ).to_pydict()
    assert sorted(map(int, moved["node"])) == list(range(10, 190))
    assert (moved["node"][0], moved["distance"][0]) == ("17", pytest.approx(2, abs=0.01))
    assert max(moved["distance"][1:]) < 0.03


def test_movement_is_empty_without_common_nodes():
    assert (
        len(
            compute_table_movement(
                make_embedding_table(["a"], np.ones((1, 2))),
                make_embedding_table(["b"], np.ones((1, 2))),
            )
        )
        == 0
    )


def test_degree_changes():
    old = pa.table({"node": [1, 2, 3], "o0": [1, 2, 1]})
    new = pa.table({"node": ["x", "3", "2"], "o0": [1, 2, 2]})
    assert compute_degree_changes(old, new).to_pydict() == {
        "node": ["1", "3", "x"],
        "old_degree": [1, 1, None],
        "new_degree": [None, 2, 1],
    }


def test_compare_two_runs(tmp_path):
    old = nx.planted_partition_graph(3, 30, 0.4, 0.02, seed=0)
    new = old.copy()
    new.remove_edges_from(list(old.edges(5)))
    new.add_edges_from([(5, node) for node in range(60, 72)] + [(90, 40), (90, 41), (90, 42)])
    new.remove_node(20)
    groups = {node: node // 30 for node in old}
    old_run = gs.run(old, groups, tmp_path / "old", **FAST_SETTINGS)
    new_run = gs.run(new, groups, tmp_path / "new", **FAST_SETTINGS | {"trees": 4})

    result = gs.compare(tmp_path / "old", tmp_path / "new", tmp_path / "change")
    comparison = result.summary["comparison"]
    triangles = [sum(nx.triangles(graph).values()) // 3 for graph in (old, new)]
    assert comparison["graphlets"]["triangle"]["change"] == triangles[1] - triangles[0]
    assert comparison["graph"]["edges"]["change"] == new.size() - old.size()
    changed = sum(old.degree[node] != new.degree[node] for node in old if node in new)
    assert comparison["nodes"] == {"added": 1, "removed": 1, "degree_changed": changed}
    assert comparison["movement"]["most"][0]["node"] == 5
    assert comparison["movement"]["same_parts"]
    lines = dict(format_comparison_lines(comparison))
    assert f"triangle {triangles[0]} to {triangles[1]}" in lines["graphlets"]
    assert lines["moved most"].startswith("5 (")
    assert comparison["settings"] == {"trees": {"old": 3, "new": 4}}
    for side, run in (("old", old_run), ("new", new_run)):
        assert comparison["f1"]["linear_svm"][side] == run.summary["evaluation"]["linear_svm"]["f1"]
        assert comparison["verdict"][side] == run.summary["evaluation"]["verdict"]
        homophily = run["homophily"]["weighted_node_homophily"][0]
        assert comparison["homophily"]["deepgraphlet0"][side] == homophily
    assert f"edges {old.size()} to {new.size()}" in (tmp_path / "change/report.html").read_text()

    with pytest.raises(InputError, match="one of the two runs"):
        gs.compare(tmp_path / "old", tmp_path / "new", tmp_path / "new")

    self_comparison = gs.compare(old_run, old_run).summary["comparison"]
    assert self_comparison["movement"]["most"][0]["distance"] < 1e-5
    assert {metric["change"] for metric in self_comparison["graphlets"].values()} == {0}

    partial_comparison = gs.compare(count(old), new_run)
    assert partial_comparison.summary["comparison"]["f1"]["linear_svm"]["change"] is None
    assert "verdict none to" in partial_comparison.report()
    lines = dict(format_comparison_lines(partial_comparison.summary["comparison"]))
    assert lines["f1"].startswith("linear svm none to")
    assert lines["homophily"].startswith("deepgraphlet0 none to")


def test_settings_keep_full_precision():
    rows = [(1, 2, 1.0), (2, 3, 1.0)]
    old, new = (count(rows, min_weight=weight, seed=1234) for weight in (0.9991, 0.9994))
    change = gs.compare(old, new)
    assert "min weight 0.9991 to 0.9994" in repr(change)
    assert ">0.9994<" in change.report()
    assert ">0.9991<" in old.report() and ">1234<" in old.report()


def test_control_characters_in_ids_are_escaped():
    comparison = {"movement": {"most": [{"node": "\x1b[2J\n遺", "distance": 1.0}]}}
    assert list(format_headlines({"comparison": comparison})) == [
        r"moved most   \x1b[2J\n遺 (1.00)"
    ]


def test_directory_without_run_is_rejected(tmp_path):
    with pytest.raises(InputError, match="not a finished run folder"):
        gs.compare(tmp_path, tmp_path)
