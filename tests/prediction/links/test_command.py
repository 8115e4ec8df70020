"""`graphsep links`, from the input to the run folder."""

import shutil

import networkx as nx
import numpy as np
import pandas as pd
import pytest

import graphsep_spark as gs
from graphsep_spark.cli import main
from graphsep_spark.errors import InputError, TooLargeError
from tests.networks import write_rows

UNSAFE_PREFIX = "=<b>é"  # ids that a spreadsheet would run, and a page show as markup


def list_pairs(table):
    return list(zip(table["src"], table["dst"], strict=True))


def explain_pair(result, *pair):
    return gs.explain(result, *pair).summary["pair"]


@pytest.fixture(scope="module")
def geometric_run(tmp_path_factory):
    """A geometric graph less a tenth of its edges: its file, run, withheld edges and graph."""
    directory, rng = tmp_path_factory.mktemp("links"), np.random.default_rng(0)
    network = nx.random_geometric_graph(300, 0.11, seed=0)
    rows = rng.permutation(
        [[f"{UNSAFE_PREFIX}{x}" for x in edge] for edge in network.edges]
    ).tolist()
    withheld, visible = rows[: len(rows) // 10], rows[len(rows) // 10 :]
    path = write_rows(directory / "edges.tsv", visible)
    main(["links", path, "--out", str(directory / "run"), "--top", "400", "--per-node", "3"])
    return path, gs.open_result(directory / "run"), {*map(frozenset, withheld)}, nx.Graph(visible)


def test_withheld_edges_rank_first_with_calibrated_probabilities(geometric_run):
    _, result, withheld, visible = geometric_run
    table, summary = result["links"], result.summary["links"]
    assert list(table) == ["src", "dst", "score", "probability"]
    assert table["score"].is_monotonic_decreasing
    assert len({*map(frozenset, list_pairs(table))}) == 400
    assert not any(visible.has_edge(*pair) for pair in list_pairs(table))
    is_hit = np.array([frozenset(pair) in withheld for pair in list_pairs(table)])
    baseline = sorted(nx.resource_allocation_index(visible), key=lambda row: -row[2])[
        : len(withheld)
    ]
    assert is_hit[: len(withheld)].sum() > sum(frozenset(row[:2]) in withheld for row in baseline)
    for part in (slice(100), slice(100, None)):
        assert table["probability"][part].mean() == pytest.approx(is_hit[part].mean(), abs=0.15)
    assert summary["verdict"] == "signal" and summary["auc"] > 0.98
    assert list(summary["baselines"]) == ["common_neighbours", "resource_allocation", "l3"]


def test_node_links_are_ranked_and_ids_are_escaped(geometric_run):
    _, result, _, visible = geometric_run
    node_links, directory = result["node_links"], result.store.url
    assert node_links.groupby("src")["rank"].apply(list).tolist() == [[1, 2, 3]] * len(visible)
    assert node_links.groupby("src")["score"].is_monotonic_decreasing.all()
    for name in ("links", "node_links"):
        exported = pd.read_csv(f"{directory}/{name}.csv", encoding="utf-8-sig")
        assert exported["src"].tolist() == ("'" + result[name]["src"]).tolist()
        assert np.allclose(exported["probability"], result[name]["probability"])
    page = result.report()
    assert "<polyline" in page and "best marks a missing edge" in page
    assert "=&lt;b&gt;é" in page and UNSAFE_PREFIX not in page


def test_query_pairs_match_ranked_scores_and_are_marked(geometric_run, tmp_path):
    path, result, _, visible = geometric_run
    best, edge = result["links"][:5], next(iter(visible.edges))
    far = max(nx.shortest_path_length(visible, edge[0]).items(), key=lambda row: row[1])[0]
    special_pairs = [edge, (edge[0], far), ("nobody", edge[0]), (far, far)]
    rows = [*special_pairs, *(pair[::-1] for pair in list_pairs(best)), special_pairs[1]]
    pd.DataFrame(rows, columns=["a", "b"]).assign(label=0).to_parquet(tmp_path / "pairs.parquet")
    shutil.copytree(result.store.url, tmp_path / "run")
    with pytest.raises(InputError, match=r"node_links.*--overwrite"):
        gs.links(path, tmp_path / "run", tmp_path / "pairs.parquet")
    again = gs.links(path, tmp_path / "run", tmp_path / "pairs.parquet", overwrite=True)
    assert {"link-test", "link-model"} <= {*again.summary["reused"]}
    table = again["links"]
    assert sorted(list_pairs(table)) == sorted(rows)
    assert np.allclose(table["score"][1:6], best["score"])
    probabilities = dict(zip(list_pairs(table), table["probability"], strict=True))
    assert (
        probabilities[edge] == 1
        and probabilities[far, far] < 1e-15 < probabilities[special_pairs[1]] < 0.001
    )
    assert "1 pairs name an id that the network lacks" in " ".join(again.summary["approximated"])
    statuses = dict(zip(list_pairs(table), table["status"], strict=True))
    assert [statuses[pair] for pair in special_pairs] == ["edge", "scored", "unknown node", "loop"]
    assert {*table["status"][-2:]} == {"unknown node", "loop"}


def test_explanation_sums_to_the_score(geometric_run, capsys):
    _, result, _, visible = geometric_run
    src, dst, score, _ = result["links"].iloc[0]
    explanation = explain_pair(result, dst, src)
    assert explanation["score"] == pytest.approx(score, abs=1e-4)
    assert explanation["base"] + sum(explanation["contributions"].values()) == pytest.approx(
        score, abs=1e-4
    )
    common, triangles = {*nx.common_neighbors(visible, src, dst)}, explanation["graphlets"][0]
    assert triangles["copies"] == len(common) and {x for (x,) in triangles["examples"]} <= common
    main(["explain", result.store.url, src, dst])
    assert f"triangle     completes {len(common)}, with {UNSAFE_PREFIX}" in capsys.readouterr().out
    assert explain_pair(result, *next(iter(visible.edges)))["is_edge"]
    with pytest.raises(InputError, match="no node 'nobody'"):
        explain_pair(result, src, "nobody")
    with pytest.raises(InputError, match="holds no links"):
        explain_pair(gs.plan([(1, 2), (2, 3)]), 1, 3)


def test_random_graph_has_no_signal():
    """Any hidden edge that reached a feature would show here."""
    result = gs.links(nx.gnm_random_graph(1000, 6000, seed=0), per_node=0)
    assert result.summary["links"]["auc"] == pytest.approx(0.5, abs=0.035)
    assert result.summary["links"]["verdict"] == "no-signal"
    assert "There is no signal" in result.report() and "no signal" in repr(result)
    assert "node_links" not in result.tables


@pytest.mark.parametrize("edge_count", [1500, 3000])
def test_isolating_a_node_does_not_leak_its_hidden_edge(edge_count):
    """An edge list names only nodes with an edge, so an isolated node has a hidden one."""
    result = gs.links(list(nx.gnm_random_graph(3000, edge_count, seed=1).edges), per_node=0)
    summary = result.summary["links"]
    assert summary["verdict"] == "no-signal"
    assert summary["hidden_edges"] + summary["edges_of_new_nodes"] == edge_count // 10
    assert f"{summary['edges_of_new_nodes']} more edges, with a node that has no" in repr(result)


def test_star_is_reported_as_untested():
    result = gs.links(nx.star_graph(40))
    assert result.summary["links"]["verdict"] == "no-signal"
    assert result.summary["links"]["auc"] is None
    assert "links are untested" in result.report() and "links are untested" in repr(result)


def test_features_link_nodes_without_edges():
    rng, positions = np.random.default_rng(0), np.random.default_rng(1).random((260, 2))
    network = nx.random_geometric_graph(260, 0.12, pos=dict(enumerate(positions)))
    edges = [edge for edge in network.edges if max(edge) < 240 and rng.random() < 0.3]
    features = pd.DataFrame({"node": range(260), "x": positions[:, 0], "y": 1000 * positions[:, 1]})
    result = gs.links(edges, features=features, per_node=1)
    new_links = result["node_links"].query("src >= 240")
    assert sorted(new_links["src"]) == list(range(240, 260))
    distances = np.linalg.norm(positions[new_links["src"]] - positions[new_links["dst"]], axis=1)
    assert np.median(distances) < 0.15  # 0.5 for random pairs
    src, dst, _, score, _ = new_links.iloc[0]
    explanation = explain_pair(result, int(src), int(dst))
    assert explanation["score"] == pytest.approx(score, abs=1e-4)
    assert explanation["contributions"]["attributes"] > 0


def test_recommendation_metrics_equal_a_direct_computation(tmp_path):
    rng = np.random.default_rng(0)
    users = rng.integers(0, 150, 2500)
    items = users % 5 + 5 * (30 * rng.random(2500) ** 2).astype(int)
    rows = pd.DataFrame({"user": users, "item": [f"film{k}" for k in items]}).drop_duplicates()
    train, test = rows[300:], rows[:300]
    extra_rows = pd.concat([train[:2], test[:1], pd.DataFrame({"user": [999], "item": ["film1"]})])
    options = {"test_edges": pd.concat([test, extra_rows]), "per_node": 20, "model": "trees"}
    result = gs.links(train, tmp_path, bipartite=True, **options)
    summary, lists = result.summary["links"], result["recommendations"]
    assert (summary["split"], summary["model"]) == ("test-edges", "trees")
    assert (summary["hidden_edges"], summary["edges_of_new_nodes"]) == (300, 1)
    assert list(lists) == ["user", "item", "rank", "score", "probability"]
    assert pd.read_csv(tmp_path / "recommendations.csv")["item"].tolist() == lists["item"].tolist()
    assert len(lists) == 150 * 20 and lists.merge(train).empty

    def compute_metrics(ranked):
        hits, counts = ranked.merge(test), test.groupby("user").size()
        gains = (1 / np.log2(hits["rank"] + 1)).groupby(hits["user"]).sum()
        ideal_gains = counts.map(lambda count: (1 / np.log2(np.arange(count) + 2)).sum())
        recall = (hits.groupby("user").size() / counts).fillna(0).mean()
        return {"recall_at_20": recall, "ndcg_at_20": (gains / ideal_gains).fillna(0).mean()}

    expected = compute_metrics(lists)
    assert {key: summary[key] for key in expected} == pytest.approx(expected)
    popular = train.groupby("item").size().sort_values(ascending=False, kind="stable").index
    unseen = pd.MultiIndex.from_product([range(150), popular], names=["user", "item"])
    unseen = unseen.drop(pd.MultiIndex.from_frame(train)).to_frame(index=False)
    unseen["rank"] = unseen.groupby("user").cumcount() + 1
    baselines = summary["recommendation_baselines"]
    assert baselines["popularity"] == pytest.approx(compute_metrics(unseen.query("rank <= 20")))
    assert (
        expected["ndcg_at_20"]
        > baselines["svd"]["ndcg_at_20"]
        > baselines["popularity"]["ndcg_at_20"]
    )
    assert "recall@20" in repr(result) and "NDCG at 20" in result.report()

    user, item, _, score, _ = lists.iloc[0]
    explanation = explain_pair(result, user, item)
    assert explanation["score"] == pytest.approx(score, abs=1e-4)
    best_item, users_by_item = explanation["items"][0], train.groupby("item")["user"].apply(set)
    assert user in users_by_item[best_item["item"]]
    assert best_item["common_users"] == len(users_by_item[best_item["item"]] & users_by_item[item])


def test_names_are_accepted_in_pairs_and_added_to_tables():
    rows = pd.DataFrame({"user": np.arange(60) % 20, "item": [f"f{k % 13}" for k in range(60)]})
    names = pd.DataFrame(
        {"node": [f"f{k}" for k in range(13)], "name": [f"Film {k}" for k in range(13)]}
    )
    options = {"bipartite": True, "names": names, "model": "linear"}
    lists = gs.links(rows, **options)["recommendations"]
    assert (lists["item_name"] == lists["item"].str.replace("f", "Film ")).all()
    table = gs.links(rows, pairs=[(0, "Film 5"), (0, "f6"), (0, "Film 99")], **options)["links"]
    assert dict(zip(table["dst"], table["status"], strict=True)) == {
        "right:f5": "scored",
        "right:f6": "scored",
        "right:Film 99": "unknown node",
    }


def test_recent_activity_predicts_future_edges():
    """Each year has new active nodes, which link at random."""
    rng, steps = np.random.default_rng(0), np.arange(2000)
    ends = steps // 10 + rng.integers(0, 60, (2, 2000))
    rows = pd.DataFrame({"src": ends[0], "dst": ends[1], "year": 1900 + steps // 20})
    result = gs.links(rows, directed=False, top=20)
    summary = result.summary["links"]
    assert summary["split"] == "time"
    assert summary["hits_at_100"] > 2 * max(
        row["hits_at_100"] for row in summary["baselines"].values()
    )
    assert result["links"][["src", "dst"]].to_numpy().min() > 180


def test_two_sides_are_linked_only_to_each_other(tmp_path):
    rng = np.random.default_rng(0)
    drugs = rng.integers(0, 120, 900)
    diseases = drugs % 6 + 6 * rng.integers(0, 12, 900)
    frame = pd.DataFrame({"drug": drugs, "disease": diseases, "dose": rng.uniform(1, 9, 900)})
    options = {"bipartite": True, "weighted": True, "weight_column": "dose"}
    result = gs.links(frame, tmp_path, top=100, **options)
    table = result["links"]
    assert (
        table["src"].str.startswith("left:").all() and table["dst"].str.startswith("right:").all()
    )
    assert (result["node_links"]["src"].str[0] != result["node_links"]["dst"].str[0]).all()
    assert result.summary["links"]["baselines"]["resource_allocation"]["precision_at_k"] == 0
    drug, disease = (table[end].str.split(":").str[1].astype(int) for end in ("src", "dst"))
    assert (drug % 6 == disease % 6).all()
    assert explain_pair(result, drug[0], disease[0])["score"] == pytest.approx(
        table["score"][0], abs=1e-4
    )
    swapped = pd.DataFrame({"disease": disease, "drug": drug})
    scored = gs.links(frame, tmp_path, swapped, overwrite=True, **options)["links"]
    assert dict(zip(list_pairs(scored), scored["score"], strict=True)) == pytest.approx(
        dict(zip(list_pairs(table), table["score"], strict=True))
    )
    with pytest.raises(InputError, match="within one side"):
        gs.links(frame, pairs=[("left:1", "left:2")], **options)


def test_directed_links_follow_the_direction_of_the_edges():
    forward = [(u, (u + step) % 150) for u in range(150) for step in range(1, 7)]
    kept = np.random.default_rng(0).permutation(forward)[90:]
    result = gs.links(kept, directed=True, top=60)
    table = result["links"]
    src, dst = list_pairs(table)[0]
    assert explain_pair(result, src, dst)["score"] == pytest.approx(table["score"][0], abs=1e-4)
    assert explain_pair(result, dst, src)["probability"] < 0.01
    assert {*list_pairs(table)} <= {*forward} - {*map(tuple, kept)}


def test_temporal_split_trains_on_the_past_and_tests_on_the_future():
    """Cliques fill up, but the latest tenth of the edges is random, so it is unpredictable."""
    rng = np.random.default_rng(0)
    past = rng.permutation(list(nx.caveman_graph(60, 7).edges))[:900]
    rows = pd.DataFrame(np.vstack([past, rng.integers(0, 420, (100, 2)), past]), columns=["u", "v"])
    rows["date"] = pd.date_range("2020-01-01", periods=len(rows), freq="D")
    summary = gs.links(rows.sample(frac=1, random_state=0), directed=False).summary["links"]
    assert summary["split"] == "time" and summary["verdict"] == "no-signal"
    assert summary["hidden_edges"] + summary["edges_of_new_nodes"] == 100
    with pytest.raises(InputError, match="fewer than three different times"):
        gs.links(rows.assign(date=5), directed=False)
    ignored = gs.links(rows, time_column="none", directed=False).summary["links"]
    assert ignored["split"] == "random" and ignored["auc"] > 0.85


def test_later_rows_do_not_leak_into_past_weights(tmp_path):
    """Also, a row of weight 0 does not set the time of its edge."""
    rng = np.random.default_rng(0)
    edges = rng.permutation(list(nx.random_geometric_graph(120, 0.15, seed=0).edges))
    rows = pd.DataFrame(edges).assign(w=rng.integers(1, 9, len(edges)))
    rows["t"] = 1_500_000_000 + rows.index
    later = rows[::3].assign(w=500, t=1_600_000_000)
    absent = rows[-20:].assign(w=0, t=1_400_000_000)
    summaries = []
    for name, table in (("plain", rows), ("more", pd.concat([absent, rows, later]))):
        table.to_csv(tmp_path / name, sep=" ", header=False, index=False)
        summaries.append(
            gs.links(tmp_path / name, weighted=True, bipartite=False, per_node=0).summary["links"]
        )
    assert summaries[0]["split"] == "time"
    assert summaries[0]["calibration"] == summaries[1]["calibration"]


def test_time_0_is_not_read_as_a_weight(tmp_path):
    (path := tmp_path / "edges.txt").write_text(
        "".join(f"{u} {u + 1} {u % 7}\n" for u in range(60))
    )
    with pytest.raises(InputError, match="Name the two ends with --columns"):
        gs.links(path, time_column="3", weighted=False)


@pytest.mark.parametrize(
    ("network", "options", "error", "message"),
    [
        (nx.path_graph(9), {}, InputError, "has 8 edges"),
        (nx.complete_graph(9), {}, InputError, "no link is missing"),
        (nx.path_graph(40), {"pairs": [(1, 3)], "top": 3}, InputError, "--top is for a search"),
        (nx.path_graph(40), {"pairs": [("a", "b")]}, InputError, "no id in common"),
        (nx.path_graph(40), {"test_edges": [(1, 2)]}, InputError, "Remove the test edges"),
        (nx.path_graph(40), {"time_column": "when"}, InputError, "--time-column"),
        (nx.path_graph(40), {"memory": "400MB"}, TooLargeError, "Raise --memory"),
    ],
)
def test_invalid_input_is_rejected(network, options, error, message):
    with pytest.raises(error, match=message):
        gs.links(network, **options)
