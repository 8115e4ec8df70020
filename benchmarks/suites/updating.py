"""Applying a saved embedding model to a later graph, and searching its vectors."""

import numpy as np
import pandas as pd

import graphsep_spark as gs
from benchmarks.edge_arrays import read_rows
from benchmarks.generators import write_rows
from benchmarks.registry import benchmark
from benchmarks.runner import build_row


@benchmark("Quality of an update", ["cora", "usa-airports", "chameleon", "email-eu-core"])
def measure_quality(runner, name):
    """A tenth of the nodes is held out, the rest are embedded, and a logistic regression is fitted
    on 70% of those. Cells are its weighted F1 on the new nodes, then on the old nodes that it was
    not trained on, as means of 20 seeds. Only the last column refits the classifier."""
    paths = runner.inputs.get_file(name), runner.inputs.get_file(name, "labels")
    return runner.call(score_updates, *paths, runner.get_seeds(20))


def score_updates(edges_path, labels_path, seeds):
    ids, edges = np.unique(read_rows(edges_path), return_inverse=True)
    labels = pd.DataFrame(read_rows(labels_path)).set_index(0)[1][ids].astype(str).to_numpy()
    trials = [score_update(edges.reshape(-1, 2), labels, seed) for seed in seeds]
    return {name: np.mean([trial[name] for trial in trials], axis=0) for name in trials[0]}


def score_update(edges, labels, seed):
    """Return the F1 on (new, old test) nodes for each method of embedding the later graph."""
    from sklearn.linear_model import LogisticRegression
    from sklearn.metrics import f1_score

    rng, node_count = np.random.default_rng(seed), len(labels)
    is_new = rng.random(node_count) < 0.1
    is_train = ~is_new & (rng.random(node_count) < 0.7)

    def build_graph(node_mask):  # a self loop declares a node that has no edge yet
        loops = np.flatnonzero(node_mask).repeat(2).reshape(-1, 2)
        return pd.DataFrame(np.vstack([edges[node_mask[edges].all(axis=1)], loops]))

    def read_vectors(result):
        table = result["embedding"]
        vectors = np.zeros((node_count, result.summary["embedding"]["width"]), np.float32)
        vectors[table["node"]] = np.stack(table["vector"])
        return vectors

    def score_transfer(training_result, result):
        model = LogisticRegression(alpha=0.1, max_iter=500)
        model.fit(read_vectors(training_result)[is_train], labels[is_train])
        y_pred, masks = model.predict(read_vectors(result)), (is_new, ~is_new & ~is_train)
        return [f1_score(labels[mask], y_pred[mask], average="weighted") for mask in masks]

    later_graph = build_graph(np.ones(node_count, bool))
    initial, independent = (gs.run(g, directed=False) for g in (build_graph(~is_new), later_graph))
    return {
        "`update`": score_transfer(initial, gs.update(initial, later_graph)),
        "`--refit`": score_transfer(initial, gs.update(initial, later_graph, refit=True)),
        "a new space": score_transfer(initial, independent),
        "all refitted": score_transfer(independent, independent),
    }


@benchmark("Cost of an update", ["com-dblp"])
def measure_speed(runner, name):
    """Whole commands: `update` after 0.05% of the edges are replaced by random ones, and
    `embed`."""
    edges_path, rng = runner.inputs.get_file(name), np.random.default_rng(0)
    edges = read_rows(edges_path).copy()
    changed_rows = rng.choice(len(edges), len(edges) // 2000, replace=False)
    edges[changed_rows] = rng.choice(edges.ravel(), (len(changed_rows), 2))
    later_path = runner.inputs.get_cached(f"{name}-changed.tsv.gz", write_rows, edges)
    embed = runner.run_command("embed", edges_path, output="model")
    update = runner.run_command("update", runner.work_directory / "model", later_path)
    del embed["summary"], update["summary"]
    return build_row({"`update`": update, "`embed`": embed})


@benchmark("Nearest neighbors", ["github", "caida-routers", "com-dblp"])
def measure_similar(runner, name):
    """The whole command `similar`, for the ten nearest of every node in the default embedding.
    Recall is over 1,000 random nodes; a neighbor counts if it is as near as the exact tenth."""
    runner.run_command("embed", runner.inputs.get_file(name), output="model")
    model_directory = runner.work_directory / "model"
    cost = runner.run_command("similar", model_directory)
    del cost["summary"]
    recall = runner.call(compute_recall, model_directory, runner.work_directory / "output")
    return build_row({"ours": cost | {"recall": recall}})


def compute_recall(model_directory, output_directory):
    similarities = gs.open_result(output_directory)["similar"].set_index("node")["similarity"]
    nodes = np.random.default_rng(0).permutation(similarities.index.unique())[:1000]
    cutoffs = gs.similar(model_directory, nodes).groupby("node")["similarity"].min()
    return np.mean([(similarities[node] >= cutoffs[node] - 1e-6).mean() for node in nodes])
