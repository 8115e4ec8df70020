"""Link prediction and recommendation: quality on edges that the program never receives."""

import networkx as nx
import numpy as np
import pandas as pd

from benchmarks.inputs import read_rows
from benchmarks.registry import benchmark

# Hits@50 of MPLP (Dong, Guo and Chawla, NeurIPS 2024), and Hits@100 of NCNC, on their own splits.
MPLP_HITS = {
    "usair": 92.1,
    "netscience": 90.0,
    "political-blogs": 52.6,
    "yeast-ppi": 85.4,
    "power-grid": 32.7,
    "router": 64.7,
}
NCNC_HITS = {"cora": 89.7, "citeseer": 93.5}
LARGE_NETWORKS = ("generated-100000", "generated-1000000", "com-dblp", "github", "bitcoin-otc")
LIST_LENGTH, DENSE_NODE_COUNT, EASE_PENALTIES = 20, 1200, (30, 100, 300, 1000)


@benchmark("Links: Hits@50", MPLP_HITS)
def measure_hits(runner, name):
    """Ten splits that show 70% of the edges and all nodes. A fifth of the edges is scored against
    as many random non-edges. MPLP's figure is the published one."""
    path = runner.inputs.get_file("links", "edges" if runner.inputs.smoke else name)
    row = runner.call(score_hits, path, None, 50, runner.get_seeds(10))
    return row | {"MPLP": MPLP_HITS.get(name)}


@benchmark("Links with attributes: Hits@100", NCNC_HITS)
def measure_attribute_hits(runner, name):
    """As for Hits@50, with `--features`. NCNC's figure is a third party's transcription."""
    paths = runner.inputs.get_file(name), runner.inputs.get_file(name, "features")
    row = runner.call(score_hits, *paths, 100, runner.get_seeds(10))
    return row | {"NCNC": NCNC_HITS.get(name)}


@benchmark("Links: the top of the list", LARGE_NETWORKS, smoke=False)
def measure_top(runner, name):
    """One split that withholds a random tenth of the edges, or of bitcoin-otc the latest tenth. k
    is their number. The baseline is the best of common neighbors, RA and L3 in each column."""
    table = "ratings" if name == "bitcoin-otc" else "edges"
    return runner.call(score_top, runner.inputs.get_file(name, table), table == "ratings")


@benchmark("Recommendations: recall / NDCG at 20", ["gowalla", "gowalla-dense"], smoke=False)
def measure_recommendations(runner, name):
    """LightGCN's split, over all users. gowalla-dense keeps the 1,200 most active users and their
    1,200 most popular items. EASE gets the best of four penalties on the test edges."""
    paths = (runner.inputs.get_file("gowalla", table) for table in ("train", "test"))
    return runner.call(score_recommendations, *paths, name.endswith("dense"))


@benchmark("Links: verdicts on random graphs", ["1000"], smoke=False)
def measure_random_graphs(runner, node_count):
    """The edge lists of 100 G(n, m) graphs, five of each mean degree from 1 to 20."""
    return runner.call(count_verdicts, int(node_count))


def read_distinct_edges(path):
    """Return the distinct (low, high) edges without loops, and all node ids."""
    rows = np.sort(read_rows(path), axis=1).astype(np.int64)
    pairs = np.unique(rows[rows[:, 0] < rows[:, 1]] @ [1 << 32, 1])
    return np.column_stack([pairs >> 32, pairs & 0xFFFFFFFF]), np.unique(rows)


def run_links(edges, **keywords):
    """Run `links` on arrays of id pairs."""
    import graphsep_spark as gs

    frames = {
        name: pd.DataFrame(value, columns=["src", "dst"])
        if isinstance(value, np.ndarray)
        else value
        for name, value in ({"graph": edges} | keywords).items()
    }
    return gs.links(**frames, directed=False)


def score_hits(edges_path, features_path, rank, seeds):
    (edges, nodes), hits = read_distinct_edges(edges_path), []
    for seed in seeds:
        rng = np.random.default_rng(seed)
        train, _, test = np.split(
            rng.permutation(edges), [len(edges) * 7 // 10, len(edges) * 8 // 10]
        )
        drawn = np.sort(rng.choice(nodes, (3 * len(test), 2)), axis=1)
        is_edge = np.isin(drawn @ [1 << 32, 1], edges @ [1 << 32, 1])
        non_edges = drawn[~is_edge & (drawn[:, 0] < drawn[:, 1])][: len(test)]
        loops = np.setdiff1d(nodes, train).repeat(2).reshape(-1, 2)  # declare the isolated nodes
        options = {"pairs": np.vstack([test, non_edges]), "test_edges": test}
        table = run_links(np.vstack([train, loops]), features=features_path, **options)["links"]
        is_test = np.isin(table[["src", "dst"]].to_numpy() @ [1 << 32, 1], test @ [1 << 32, 1])
        threshold = table["score"][~is_test].nlargest(rank).min()
        hits.append(100 * np.mean(table["score"][is_test] > threshold))
    error = np.std(hits) / np.sqrt(max(len(hits) - 1, 1))
    return {f"Hits@{rank}": f"{np.mean(hits):.1f}", "standard error": f"{error:.1f}"}


def score_top(path, is_temporal):
    if is_temporal:
        rows = pd.read_csv(path, sep="\t")[["source", "target", "time"]]
        summary = run_links(rows, per_node=0).summary["links"]
    else:
        edges = np.random.default_rng(0).permutation(read_distinct_edges(path)[0])
        test, train = np.split(edges, [len(edges) // 10])
        summary = run_links(train, test_edges=test, pairs=train[:1]).summary["links"]
    best = pd.DataFrame(summary["baselines"].values()).max()
    return {
        "hits in the top 100": summary["hits_at_100"],
        "baseline's hits": int(best["hits_at_100"]),
        "mean probability of the top 100": summary["top_100_probability"],
        "precision at k": summary["precision_at_k"],
        "baseline's precision": best["precision_at_k"],
        "mean probability of the top k": np.mean(summary["calibration"]["probability"]),
        "AUC": summary["auc"],
    }


def score_recommendations(train_path, test_path, is_dense):
    train, test = (
        pd.DataFrame(read_rows(path), columns=["src", "dst"]) for path in (train_path, test_path)
    )
    for side in ("src", "dst") if is_dense else ():
        ids = train[side].value_counts().sort_index().nlargest(DENSE_NODE_COUNT).index
        train, test = train[train[side].isin(ids)], test[test[side].isin(ids)]
    test = test[test["src"].isin(train["src"])]
    options = {"bipartite": True, "test_edges": test, "pairs": train[:1]}
    summary = run_links(train, **options).summary["links"]
    methods = {"`links`": summary} | summary["recommendation_baselines"]
    metrics = {name: (row["recall_at_20"], row["ndcg_at_20"]) for name, row in methods.items()}
    if is_dense:
        metrics["EASE"] = max(score_ease(train, test, penalty) for penalty in EASE_PENALTIES)
    return {name: "{:.4f} / {:.4f}".format(*values) for name, values in metrics.items()}


def score_ease(train, test, penalty):
    """Return the recall and the NDCG of EASE (Steck 2019)."""
    ratings = pd.crosstab(train["src"], train["dst"])
    y_true = pd.crosstab(test["src"], test["dst"]).reindex_like(ratings).fillna(0).to_numpy()
    R = ratings.to_numpy(float)
    inverse = np.linalg.inv(R.T @ R + penalty * np.eye(R.shape[1]))
    scores = np.where(R > 0, -np.inf, -R @ inverse / np.diag(inverse))
    is_tested = y_true.any(axis=1)
    hits = np.take_along_axis(y_true, np.argsort(-scores)[:, :LIST_LENGTH], axis=1)[is_tested]
    counts, discounts = y_true[is_tested].sum(axis=1), 1 / np.log2(np.arange(LIST_LENGTH) + 2)
    ideal_gains = np.cumsum(discounts)[np.minimum(counts, LIST_LENGTH).astype(int) - 1]
    return np.mean(hits.sum(axis=1) / counts), np.mean(hits @ discounts / ideal_gains)


def count_verdicts(node_count):
    summaries = []
    for seed in range(100):
        graph = nx.gnm_random_graph(node_count, (seed % 20 + 1) * node_count // 2, seed=seed)
        edges = np.array(graph.edges)
        summaries.append(run_links(edges, pairs=edges[:1]).summary["links"])
    table = pd.DataFrame(summaries)
    return {
        "no-signal": int((table["verdict"] == "no-signal").sum()),
        "mean AUC": table["auc"].mean(),
    }
