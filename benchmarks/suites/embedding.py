"""Speed and quality of the label-free embedding."""

import numpy as np
import pandas as pd

import graphsep_spark as gs
from benchmarks.edge_arrays import read_rows
from benchmarks.generators import write_rows
from benchmarks.peers import embedding as peers
from benchmarks.registry import benchmark
from benchmarks.runner import OURS, build_row

LABELED_NETWORKS = (
    "cora", "citeseer", "email-eu-core", "usa-airports", "chameleon", "chameleon-filtered",
    "squirrel", "squirrel-filtered", "actor", "pubmed", "coauthor-cs", "facebook-pages", "github",
)  # fmt: skip
SMALL_NETWORKS = ("cora", "usa-airports", "email-eu-core", "chameleon", "chameleon-filtered")
LARGE_NETWORKS = ("facebook-pages", "caida-routers", "com-dblp")
QUICKEST = {"representation": "diffusion", "dim": 96, "max_rounds": 1}
MAX_SCORED_NODES = 20_000


def embed_sides(runner, edges_path, options, peer_functions):
    """Embed with each release and peer. Return their costs, and the paths of their vectors."""
    functions = {name: (time_embed, python, [options]) for name, python in runner.releases.items()}
    if runner.use_peers:
        functions |= {name: (peer, runner.peer_python, []) for name, peer in peer_functions.items()}
    paths = {name: runner.work_directory / f"vectors-{name}.npz" for name in functions}
    costs = {
        name: runner.call(function, edges_path, paths[name], *extra_args, python=python)
        for name, (function, python, extra_args) in functions.items()
    }
    return costs, paths


def time_embed(edges_path, output_path, options):
    def embed_edges():
        table = gs.embed(edges_path, directed=False, **options)
        return table["node"], table["vector"]

    def load_kernels():
        gs.embed(np.random.default_rng(0).integers(500, size=(3000, 2)), directed=False, **options)

    return peers.time_embedding(embed_edges, output_path, load_kernels)


def score_saved_vectors(path, labels_path):
    saved = np.load(path)
    return score_vectors(
        pd.DataFrame({"node": saved["nodes"], "vector": [*saved["vectors"]]}), labels_path
    )


def score_vectors(embedding, labels_path, seed=0):
    """Return a ridge classifier's weighted F1 in ten folds, which depend only on the node IDs."""
    from sklearn.linear_model import RidgeClassifierCV
    from sklearn.model_selection import StratifiedKFold, cross_val_score
    from sklearn.preprocessing import scale

    labels = pd.DataFrame(read_rows(labels_path).astype(str), columns=["node", "label"])
    nodes = embedding.astype({"node": str}).merge(labels).sort_values("node")
    nodes = nodes.sample(min(len(nodes), MAX_SCORED_NODES), random_state=0)
    X = scale(np.stack(nodes["vector"]).astype(float))
    model = RidgeClassifierCV(X.shape[1] * np.logspace(-2, 1, 4))
    folds = StratifiedKFold(10, shuffle=True, random_state=seed)
    options = {"cv": folds, "scoring": "f1_weighted"}
    return cross_val_score(model, X, nodes["label"], **options).mean()


@benchmark("Default embedding against Cleora", LARGE_NETWORKS)
def measure_speed(runner, name):
    """`embed` on a whole edge file, reading included, against `pycleora` 3.2.1 at 128 columns."""
    edges_path = runner.inputs.get_file(name)
    return build_row(embed_sides(runner, edges_path, {}, {"Cleora": peers.time_cleora})[0])


@benchmark("Quickest embedding against FastRP", LARGE_NETWORKS)
def measure_speed_diffusion(runner, name):
    """`embed(representation="diffusion", dim=96, max_rounds=1)` on a whole edge file, reading
    included, against `fastrp` 0.1.1 at 512 columns."""
    edges_path = runner.inputs.get_file(name)
    return build_row(embed_sides(runner, edges_path, QUICKEST, {"FastRP": peers.time_fastrp})[0])


@benchmark("DeepWalk matrix against random walks", ["cora", "squirrel"], smoke=False)
def measure_speed_deepwalk(runner, name):
    """`embed(representation="deepwalk")` on the largest component, against PecanPy with 10 walks of
    80 steps per node, and against ProNE; all at 128 columns."""
    peer_functions = {"PecanPy": peers.time_deepwalk, "ProNE": peers.time_prone}
    edges_path, options = runner.inputs.get_component_edges(name), {"representation": "deepwalk"}
    costs, paths = embed_sides(runner, edges_path, options, peer_functions)
    for side, path in paths.items():
        labels_path = runner.inputs.get_file(name, "labels")
        costs[side]["F1"] = runner.call(score_saved_vectors, path, labels_path)
    return build_row(costs)


@benchmark("Hubs", ["path", "star"], smoke=False)
def measure_speed_hubs(runner, shape):
    """The whole command `embed` on a path and on a star, each of 100,000 edges."""
    nodes = np.arange(100_000)
    edges = np.column_stack([nodes * (shape == "path"), nodes + 1])
    return runner.compare_command(
        "embed", runner.inputs.get_cached(f"{shape}.tsv", write_rows, edges)
    )


@benchmark("Quality without labels", LABELED_NETWORKS)
def measure_quality(runner, name):
    """Weighted F1 of a ridge classifier on the largest component, in the same ten folds of at most
    20,000 nodes. Other folds move a small network's score by up to 0.015."""
    edges_path = runner.inputs.get_component_edges(name)
    labels_path = runner.inputs.get_file(name, "labels")
    row = {}
    for label, options, peer_functions in (
        ("default", {}, {"Cleora": peers.time_cleora}),
        ("`diffusion`", QUICKEST, {"FastRP": peers.time_fastrp}),
    ):
        for side, path in embed_sides(runner, edges_path, options, peer_functions)[1].items():
            column = (
                label if side == OURS else side if side in peer_functions else f"{label}, {side}"
            )
            row[column] = runner.call(score_saved_vectors, path, labels_path)
    return row


def score_settings(edges_path, labels_path, variants, seeds):
    """Return the mean F1 of `embed` over `seeds` for each of the named `variants` of settings."""

    def score_seed(options, seed):
        options = {"directed": False, "weighted": False} | options
        return score_vectors(gs.embed(edges_path, seed=seed, **options), labels_path, seed)

    return {
        name: np.mean([score_seed(options, seed) for seed in seeds])
        for name, options in variants.items()
    }


@benchmark("Five-node features", [*SMALL_NETWORKS, "squirrel-filtered"], smoke=False)
def measure_quality_five_nodes(runner, name):
    """Weighted F1 of the default embedding by `graphlet_size`, as the mean of three seeds."""
    paths = runner.inputs.get_file(name), runner.inputs.get_file(name, "labels")
    variants = {f"{size} nodes": {"graphlet_size": size} for size in (4, 5)}
    return runner.call(score_settings, *paths, variants, runner.get_seeds(3))


@benchmark(
    "Edge directions", ["email-eu-core", "chameleon", "chameleon-filtered", "squirrel-filtered"]
)
def measure_quality_directed(runner, name):
    """Weighted F1 of the default embedding, as the mean of three seeds."""
    table = "edges-directed" if name.endswith("-filtered") else "edges"
    paths = runner.inputs.get_file(name, table), runner.inputs.get_file(name, "labels")
    variants = {"undirected": {}, "`--directed`": {"directed": True}}
    return runner.call(score_settings, *paths, variants, runner.get_seeds(3))


@benchmark("Top-k rows", ["cora", "chameleon", "pubmed"], smoke=False)
def measure_quality_top_k(runner, name):
    """Weighted F1 of one representation on the largest component, exact and with `top_k=256`."""
    paths = runner.inputs.get_component_edges(name), runner.inputs.get_file(name, "labels")
    variants = {
        f"{representation}, {label}": {"representation": representation} | options
        for representation in ("gpmi3", "deepgraphlet1")
        for label, options in (("exact", {"exact": True}), ("top 256", {"top_k": 256}))
    }
    return runner.call(score_settings, *paths, variants, [0])
