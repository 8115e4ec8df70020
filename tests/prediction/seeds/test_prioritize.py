import networkx as nx
import numpy as np
import pandas as pd
import pytest
from scipy import sparse
from sklearn.metrics.pairwise import cosine_similarity

import graphsep_spark as gs
from graphsep_spark.cli import main
from graphsep_spark.errors import InputError
from graphsep_spark.prediction.seeds import similarity
from graphsep_spark.prediction.seeds.model import Queries
from graphsep_spark.runtime.workers import Workers
from tests.networks import write_rows

GROUP_SIZE, GROUP_COUNT = 20, 30
NETWORK = nx.planted_partition_graph(GROUP_COUNT, GROUP_SIZE, 0.4, 0.004, seed=0)
SETS = [(node, f"set{node // GROUP_SIZE}") for node in range(200) if node % GROUP_SIZE < 12]


@pytest.fixture(scope="module")
def result():
    return gs.prioritize(NETWORK, SETS, top=50)


def test_candidates_are_the_rest_of_each_group(result):
    priorities = result["priorities"]
    assert list(priorities.columns) == ["label", "node", "rank", "score"]
    assert not {*zip(priorities.node, priorities.label, strict=True)} & {*SETS}
    assert (priorities.groupby("label").score.diff().dropna() <= 0).all()
    top = priorities[priorities["rank"] <= 8]
    assert np.mean(top.label == [f"set{node // GROUP_SIZE}" for node in top.node]) > 0.9
    summary = result.summary["prioritization"]
    assert summary["recall_at_25"] > 0.95 > 0.2 > summary["baselines"]["degree"]["recall_at_25"]
    assert summary["sets_without_signal"] == 0
    assert "Nearest seeds" in result.report()


def test_explanation_sums_to_score_and_names_true_graphlets(result):
    for row in result["priorities"].query("rank <= 2").itertuples():
        explanation = gs.explain(result, row.node).summary["candidate"]["sets"][0]
        assert sum(explanation["groups"].values()) == pytest.approx(explanation["score"], abs=1e-3)
        for seed, graphlet in zip(explanation["seeds"], explanation["graphlets"], strict=True):
            assert (seed, explanation["label"]) in SETS
            assert NETWORK.has_edge(row.node, seed) == (graphlet != "similar neighbors")
            if graphlet in ("triangle", "4-clique"):
                assert list(nx.common_neighbors(NETWORK, row.node, seed))


def test_plain_list_is_one_set_and_missing_seeds_are_listed(tmp_path, capsys):
    edges, out = write_rows(tmp_path / "edges.tsv", NETWORK.edges), tmp_path / "out"
    (seeds := tmp_path / "seeds.txt").write_text("0\n1\n2\n3\n4\n9001\n9002\n")
    main(["prioritize", edges, "--seeds", str(seeds), "--out", str(out)])
    assert "not in the network: 9001, 9002" in capsys.readouterr().out
    priorities = pd.read_csv(out / "priorities.csv")
    assert sorted(priorities.node) == list(range(5, len(NETWORK)))
    assert (priorities.node[:10] < GROUP_SIZE).all()
    with pytest.raises(InputError, match="graphsep prioritize"):
        gs.predict(edges, seeds)


def test_random_sets_have_no_signal_and_chance_recall():
    graph, rng = nx.barabasi_albert_graph(1000, 3, seed=0), np.random.default_rng(0)
    shares = np.array([degree for _, degree in graph.degree]) / (2 * graph.number_of_edges())
    sets = [(int(v), f"s{k}") for k in range(60) for v in rng.choice(1000, 10, False, shares)]
    result = gs.prioritize(graph, sets, top=1)
    summary = result.summary["prioritization"]
    assert "no closer than random" in repr(result) and "no closer than random" in result.report()
    assert summary["sets_without_signal"] >= 54
    assert summary["recall_at_100"] < summary["baselines"]["degree"]["recall_at_100"] + 0.03


def test_random_walk_baseline_matches_networkx():
    graph = nx.powerlaw_cluster_graph(300, 2, 0.5, seed=0)
    seeds, hit_count = [*nx.bfs_tree(graph, 150)][:100:11], 0
    for hidden in seeds:  # ten seeds, so each fold hides one
        known = {*seeds} - {hidden}
        scores = nx.pagerank(graph, 0.25, dict.fromkeys(known, 1), tol=1e-12)
        hit_count += sum(scores[node] > scores[hidden] for node in scores.keys() - known) < 25
    baselines = gs.prioritize(graph, seeds).summary["prioritization"]["baselines"]
    assert baselines["random walk (damping 0.25)"]["recall_at_25"] == pytest.approx(hit_count / 10)


def test_random_network_gets_little_weight():
    networks = {"real": NETWORK, "noise": nx.gnm_random_graph(500, 3000, seed=1)}
    summary = gs.prioritize(networks, SETS, top=1).summary["prioritization"]
    assert summary["networks"]["noise"]["weight"] < 0.15  # the prior is a third
    assert summary["recall_at_25"] > 0.95 > 0.3 > summary["networks"]["noise"]["recall_at_25"]


def test_single_seed_is_ranked_without_recall():
    result = gs.prioritize(nx.ring_of_cliques(5, 4), [2], top=3)
    assert sorted(result["priorities"].node) == [0, 1, 3]
    assert result.summary["prioritization"]["recall_at_25"] is None
    assert result["seed_sets"].p_value.isna().all()
    assert "Nearest seeds" in result.report()


@pytest.mark.cluster
def test_dask_result_equals_local_result(result, tmp_path):
    from distributed import Client

    options = {"host": "127.0.0.1", "dashboard_address": None}
    with Client(n_workers=1, threads_per_worker=1, **options) as client:
        remote = gs.prioritize(NETWORK, SETS, tmp_path, top=50, dask=client)
    pd.testing.assert_frame_equal(remote["priorities"], result["priorities"], atol=1e-3)


def test_folds_hide_each_seed_once():
    sets = sparse.csr_array(np.arange(40) < np.array([[1], [3], [25]]), dtype=np.float32)
    queries = Queries.from_sets(sets, 0)
    assert queries.set_indices.tolist() == [1] * 3 + [2] * 10
    assert np.array_equal(queries.hidden[3:].sum(axis=0), sets.toarray()[2])
    assert not queries.seeds.multiply(queries.hidden).sum()


def test_nearest_neighbors_match_dense_cosines(monkeypatch):
    monkeypatch.setattr(similarity, "PATHS_PER_BLOCK", 5000)
    graph = nx.gnm_random_graph(120, 900, seed=0)
    closed = nx.to_numpy_array(graph) + np.eye(120)
    expected = cosine_similarity(closed / closed.sum(axis=0) ** 0.25) ** 2 - np.eye(120)
    adjacency = nx.to_scipy_sparse_array(graph, dtype=np.float32)
    vectors = similarity.build_neighborhood_vectors(adjacency)
    nearest = similarity.build_nearest_neighbor_graph(vectors, Workers(2))[0].toarray()
    assert np.allclose(nearest[nearest > 0], expected[nearest > 0], atol=1e-6)
    assert np.allclose(np.sort(nearest)[:, -64:], np.sort(expected)[:, -64:], atol=1e-6)
