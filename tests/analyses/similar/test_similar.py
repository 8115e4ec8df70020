import networkx as nx
import numpy as np
import pytest
from sklearn.metrics.pairwise import cosine_similarity

import graphsep_spark as gs
from graphsep_spark.analyses.similar import measures, search
from graphsep_spark.cli import main
from graphsep_spark.errors import InputError, TooLargeError
from tests.full_results import count
from tests.networks import write_rows

GRAPH = nx.powerlaw_cluster_graph(1300, 1, 0, seed=0)  # two blocks, and many equal leaves
GRAPH.add_edges_from(nx.powerlaw_cluster_graph(600, 3, 0.5, seed=1).edges)


@pytest.fixture(scope="module")
def run():
    return gs.run(GRAPH, dim=8)


def compute_reference_similarity(run, by):
    if by == "community":
        return cosine_similarity(np.stack(run.by_node("embedding")["vector"]))
    orbits = (0, 1, 2, *range(4, 12))
    weights = 1 - np.log([1, 2, 2, 3, 4, 3, 3, 4, 3, 4, 4]) / np.log(11)
    u = run.by_node("orbits")[[f"o{k}" for k in orbits]].to_numpy()[:, None]
    v = u.transpose(1, 0, 2)
    distances = abs(np.log1p(u) - np.log1p(v)) / np.log(np.maximum(u, v) + 2)
    return 1 - distances @ weights / weights.sum()


@pytest.mark.parametrize("by", ["community", "role"])
def test_nearest_nodes_match_brute_force(run, by, monkeypatch):
    expected = compute_reference_similarity(run, by)
    np.fill_diagonal(expected, -9)
    best = -np.sort(-expected)[:, :5]
    for indexed in (False, True):
        if indexed:
            monkeypatch.setattr(
                type(measures.SIMILARITY_MEASURES[by]),
                "exact_pairs",
                search.MAX_ALWAYS_EXACT_QUERIES,
            )
        neighbors = gs.similar(run, by=by, top=5)
        assert neighbors["node"].tolist() == np.repeat(range(1300), 5).tolist()
        assert not neighbors.duplicated(["node", "similar"]).any()
        reference = expected[neighbors["node"], neighbors["similar"]]
        np.testing.assert_allclose(neighbors["similarity"], reference, atol=1e-5)
        assert np.mean(reference >= best.ravel() - 1e-5) >= (0.95 if indexed else 1)
    subset = gs.similar(run, ["700", 3], by=by, top=5)
    np.testing.assert_allclose(subset["similarity"], best[[700, 3]].ravel(), atol=1e-5)


def test_index_is_refused_if_it_exceeds_memory_beside_the_interpreter(run, monkeypatch):
    monkeypatch.setattr(measures.CosineSimilarity, "exact_pairs", 0)
    with pytest.raises(TooLargeError, match="HNSW index of 1,300 nodes"):
        gs.similar(run, memory=search.PROCESS_BYTES + 10**6)


def test_role_uses_all_73_orbits_if_the_run_has_them():
    """The two rings differ in no graphlet of fewer than five nodes."""
    rings = nx.disjoint_union(nx.cycle_graph(5), nx.cycle_graph(8))
    for size, identical_count in ((4, 12), (5, 4)):
        neighbors = gs.similar(gs.run(rings, graphlet_size=size, dim=2), 0, by="role", top=99)
        assert len(neighbors) == 12
        assert (neighbors["similarity"] == 1).sum() == identical_count


def test_role_ignores_estimated_orbits():
    graph = nx.powerlaw_cluster_graph(80, 3, 0.5, seed=0)
    exact, sampled = count(graph), count(graph, graphlet_size=5, sample_rate=0.5)
    assert gs.similar(sampled, by="role").equals(gs.similar(exact, by="role"))
    with pytest.raises(InputError, match="without --sample-rate"):
        gs.similar(count(graph, sample_rate=0.5), 0, by="role")


def test_command_prints_queries_and_writes_full_table(tmp_path, capsys):
    out = str(tmp_path / "run")
    gs.embed(nx.barbell_graph(4, 0), out, representation="line", dim=2)
    names = write_rows(tmp_path / "names.tsv", [("node", "name"), (0, "zero"), (1, "one\x1b[2J")])
    main(["similar", out, "zero", "--top", "3", "--names", names])
    assert "1  one\\x1b[2J" in capsys.readouterr().out
    assert "similar" not in gs.open_result(out).tables
    main(["similar", out, "--top", "3"])
    neighbors = gs.open_result(out)["similar"]
    assert len(neighbors) == 24
    assert ((neighbors["node"] < 4) == (neighbors["similar"] < 4)).all()
    with pytest.raises(InputError, match=r"no node \['8'\]"):
        gs.similar(out, [0, 8])
    with pytest.raises(InputError, match="graphsep count"):
        gs.similar(out, 0, by="role")
