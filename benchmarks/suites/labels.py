"""The command `predict`."""

from pathlib import Path

import numpy as np
import pandas as pd
from scipy import sparse

from benchmarks.peers import labels as peers
from benchmarks.peers.structure import train_gcn
from benchmarks.registry import benchmark

ATTRIBUTED = [
    "cora", "citeseer", "actor", "amazon-photo", "chameleon-filtered", "squirrel-filtered",
    "minesweeper", "twitch-de", "facebook-johnshopkins55",
]  # fmt: skip
UNATTRIBUTED = [
    "cora", "citeseer", "pubmed", "email-eu-core", "sociopatterns-hospital", "usa-airports",
    "brazil-airports", "chameleon", "chameleon-filtered", "squirrel-filtered", "actor",
]  # fmt: skip
RANDOM_SPLIT_COUNT = 3
PEER_SPLIT_COUNT = 2
BASELINE_TITLES = {
    "edges_alone": "edges alone",
    "label_spreading": "spreading",
    "link": "LINK",
    "chance": "chance",
}


def read_series(path):
    return pd.read_csv(path, sep="\t", header=None, index_col=0)[1]


def split_randomly(nodes, train_share):
    """Return (train, test) nodes for RANDOM_SPLIT_COUNT seeds."""
    orders = (np.random.default_rng(seed).permutation(nodes) for seed in range(RANDOM_SPLIT_COUNT))
    return [np.split(order, [int(train_share * len(nodes))]) for order in orders]


def read_splits(directory, nodes):
    """Return the official (train, test) nodes, or random halves if there are none."""
    if (directory / "splits.tsv.gz").exists():
        roles = pd.read_csv(directory / "splits.tsv.gz", sep="\t", index_col=0)
    elif paths := [*directory.glob("split.*")]:
        roles = read_series(paths[0]).to_frame()
    else:
        return split_randomly(nodes, 0.5)
    roles = roles.reindex(nodes)
    return [[nodes[roles[name] == role] for role in ("train", "test")] for name in roles]


def read_attributes(directory, node_count):
    """Return `features` for `predict`, and the same as a sparse matrix for the peers."""
    if paths := [*directory.glob("features.*")]:
        nodes, columns = pd.read_csv(paths[0], sep="\t", header=None).to_numpy().T
        shape = node_count, columns.max() + 1
        return paths[0], sparse.csr_array((np.ones(len(nodes)), (nodes, columns)), shape=shape)
    table = pd.read_csv(directory / "table.tsv.gz", sep="\t", index_col=0).astype("category")
    return table.reset_index(), sparse.csr_array(pd.get_dummies(table).to_numpy(float))


def compute_score(class_scores, y_true):
    """Return the ROC AUC of two classes, or else the accuracy."""
    from sklearn.metrics import roc_auc_score

    if class_scores.shape[1] == 2:
        return roc_auc_score(y_true, class_scores[:, 1] - class_scores[:, 0])
    return np.mean(class_scores.argmax(axis=1) == y_true)


def score_with_attributes(edges_path, labels_path):
    import graphsep_spark as gs

    directory, labels = Path(edges_path).parent, read_series(labels_path)
    labels[:] = np.unique(labels, return_inverse=True)[1]
    labels, edges = labels.astype(int), pd.read_csv(edges_path, sep="\t", header=None).to_numpy()
    node_count, class_count = max(edges.max(), labels.index.max()) + 1, labels.max() + 1
    adjacency = sparse.coo_array((np.ones(len(edges)), edges.T), shape=(node_count, node_count))
    adjacency = sparse.csr_array(adjacency + adjacency.T > 0, dtype=float)
    features, matrix = read_attributes(directory, node_count)
    attributes, scores, models = peers.reduce_words(matrix), [], []
    for index, (train, test) in enumerate(read_splits(directory, labels.index.to_numpy())):
        result = gs.predict(edges_path, labels[train].to_dict(), features=features, folds=2)
        rows = result["predictions"].astype({"node": int, "label": int}).set_index("node").loc[test]
        class_scores = (
            np.eye(class_count)[rows.label]
            * (rows.score + 1e3 * (class_count > 2)).to_numpy()[:, None]
        )
        row = {"predict": compute_score(class_scores, labels[test])}
        if index < PEER_SPLIT_COUNT:
            for name, peer in (
                ("ridge", peers.score_with_ridge),
                ("trees", peers.score_with_trees),
            ):
                peer_scores = peer(adjacency, attributes, train, labels[train].to_numpy())[test]
                row[f"lead over {name}"] = row["predict"] - compute_score(peer_scores, labels[test])
        scores.append(row)
        models.append(result.summary["prediction"]["model"])
    means = pd.DataFrame(scores).mean().round(4).to_dict()
    return {"splits": len(scores), "with trees": models.count("trees")} | means


def score_regression(edges, table_path, target):
    from sklearn.metrics import r2_score

    import graphsep_spark as gs

    table = pd.read_csv(table_path, sep="\t", index_col=0)
    targets, features = table[target].dropna(), table.drop(columns=target).reset_index()
    scores = []
    for train, test in split_randomly(targets.index.to_numpy(), 0.6):
        result = gs.predict(
            edges, targets[train].to_dict(), features=features, task="regression", folds=2
        )
        rows = result["predictions"].astype({"node": int}).set_index("node").loc[test]
        coverage = targets[test].between(rows.lower, rows.upper).mean()
        scores.append({"R²": r2_score(targets[test], rows.value), "interval coverage": coverage})
    return pd.DataFrame(scores).mean().round(4).to_dict()


def score_without_attributes(edges, labels):
    import graphsep_spark as gs

    summary = gs.predict(edges, labels).summary["prediction"]
    methods = {"predict": summary} | {
        t: summary["baselines"][k] for k, t in BASELINE_TITLES.items()
    }
    keys = ["f1", "micro_f1"] if summary["multilabel"] else ["f1"]
    row = {name: " / ".join(f"{scores[k]:.3f}" for k in keys) for name, scores in methods.items()}
    return row | {"calibration error": round(summary["calibration"]["error"], 3)}


def score_networks(interactions, coexpression, labels):
    import graphsep_spark as gs

    edges = pd.read_csv(interactions, sep="\t", header=None)
    genes = np.unique(edges)
    rows = pd.read_csv(labels, sep="\t", names=["node", "label"]).query("node in @genes")
    random_edges = pd.DataFrame(np.random.default_rng(0).choice(genes, edges.shape))
    others = {
        "alone": {},
        "with co-expression": {"b": coexpression},
        "with a random network": {"b": random_edges},
    }
    summaries = {
        name: gs.predict(
            {"a": interactions} | other if other else interactions, rows, folds=3
        ).summary
        for name, other in others.items()
    }
    return {
        name: round(s["prediction"]["macro_average_precision"], 4) for name, s in summaries.items()
    }


def fit_and_predict(edges, labels_path, split_path, _, features):
    """Return the test accuracy of a default run, which also cross-validates."""
    import graphsep_spark as gs

    labels, roles = read_series(labels_path), read_series(split_path)
    train, test = (roles.index[roles == role] for role in ("train", "test"))
    rows = gs.predict(edges, labels[train].to_dict(), features=features)["predictions"]
    predicted = rows.astype({"node": int}).set_index("node").label[test]
    return {"accuracy": float(np.mean(predicted == labels[test].astype(str))), "cost": "process"}


def train_wide_gcn(edges, labels, split, epochs, features):
    accuracy = train_gcn(edges, labels, split, epochs, features, hidden_units=256)
    return {"accuracy": accuracy, "cost": "process"}


@benchmark("Labels, with attributes", ATTRIBUTED, smoke=False)
def measure_attributes(runner, name):
    """Test accuracy, or ROC AUC for two classes, given only the training labels of the official
    splits; twitch-de and facebook-johnshopkins55 use three random halves. The leads are over a
    ridge on PageRank-propagated attributes and LightGBM on neighbor aggregates, on the first two
    splits. The defaults were chosen with these networks in view."""
    paths = runner.inputs.get_file(name), runner.inputs.get_file(name, "labels")
    return runner.call(score_with_attributes, *paths)


@benchmark("Numeric targets", ["income", "education", "unemployment", "election"], smoke=False)
def measure_regression(runner, target):
    """One column of us-county from the other six, with 60% of the counties for training; the mean
    of three random splits. The intervals should cover 0.9."""
    paths = runner.inputs.get_file("us-county"), runner.inputs.get_file("us-county", "table")
    return runner.call(score_regression, *paths, target)


@benchmark("Labels, without attributes", UNATTRIBUTED)
def measure_quality(runner, name):
    """Weighted F1 over the ten folds of one default run, with its built-in baselines."""
    paths = runner.inputs.get_file(name), runner.inputs.get_file(name, "labels")
    return runner.call(score_without_attributes, *paths)


@benchmark(
    "Several labels per node", ["biogrid-pombe", "ppi-node2vec", "coexpression-yeast"], smoke=False
)
def measure_terms(runner, name):
    """Weighted F1 / micro F1 of the assigned terms, over ten folds; GO slim for yeast."""
    table = "labels-goslim" if name == "coexpression-yeast" else "labels"
    paths = runner.inputs.get_file(name), runner.inputs.get_file(name, table)
    return runner.call(score_without_attributes, *paths)


@benchmark("Labels on several networks", ["biogrid-yeast"], smoke=False)
def measure_networks(runner, name):
    """Macro average precision of GO slim terms over three folds, from interactions."""
    networks = runner.inputs.get_file(name), runner.inputs.get_file("coexpression-yeast")
    return runner.call(score_networks, *networks, runner.inputs.get_file(name, "labels-goslim"))


@benchmark("Labels against a GCN", ["cora", "amazon-photo"], smoke=False)
def measure_speed(runner, name):
    """CPU time of a default run, with its ten folds, and of 200 epochs of a GCN with 256 hidden
    units in PyTorch Geometric."""
    paths = [runner.inputs.get_file(name, table) for table in ("edges", "labels", "split")]
    args = *paths, 200, runner.inputs.get_file(name, "features")
    return runner.compare(fit_and_predict, *args, peers={"GCN": train_wide_gcn}, metric="cpu")
