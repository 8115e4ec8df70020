"""Peers that embed an edge file. Each saves `nodes` and `vectors` to `output_path`."""

import gzip

import numpy as np
from scipy import sparse

from benchmarks.edge_arrays import build_adjacency, read_rows
from benchmarks.timing import CORE_COUNT, time_call


def time_embedding(embed, output_path, warm_up=None):
    """Time `embed`, which returns (node IDs, vectors), and save its result."""
    (nodes, vectors), cost = time_call(embed, warm_up, max_repeats=3)
    np.savez(output_path, nodes=np.array(nodes, str), vectors=np.stack(vectors).astype(np.float32))
    return cost


def read_adjacency(edges_path):
    ids, edges = np.unique(read_rows(edges_path), return_inverse=True)
    return ids, sparse.csr_matrix(build_adjacency(edges.reshape(-1, 2), len(ids)), dtype=float)


def time_cleora(edges_path, output_path):
    import pycleora

    def embed_edges():
        with (gzip.open if edges_path.endswith(".gz") else open)(edges_path, "rt") as file:
            lines = (" ".join(line.split()) for line in file)
            graph = pycleora.SparseMatrix.from_iterator(lines, "complex::reflexive::n")
        return graph.entity_ids, pycleora.embed(graph, feature_dim=128)

    return time_embedding(embed_edges, output_path)


def time_fastrp(edges_path, output_path):
    from fastrp import FastRP
    from sklearn.preprocessing import normalize

    def embed_edges():
        ids, A = read_adjacency(edges_path)
        return ids, normalize(FastRP(dim=512, weights=[0, 0, 1, 1, 1], seed=1).fit_transform(A))

    return time_embedding(embed_edges, output_path)


def time_prone(edges_path, output_path):
    from nodevectors import ProNE

    def embed_edges():
        ids, A = read_adjacency(edges_path)
        return ids, ProNE(n_components=128).fit_transform(A)

    return time_embedding(embed_edges, output_path)


def embed_with_pecanpy(edges_path):
    from pecanpy.pecanpy import FirstOrderUnweighted

    graph = FirstOrderUnweighted(workers=CORE_COUNT, random_state=0)
    graph.read_edg(edges_path, weighted=False, directed=False)
    return graph.nodes, graph.embed(dim=128, num_walks=10, walk_length=80, window_size=10)


def time_deepwalk(edges_path, output_path):
    return time_embedding(lambda: embed_with_pecanpy(edges_path), output_path)


def run_deepwalk_study(edges_path, labels_path):
    """Embed with PecanPy, and cross-validate scikit-learn's three classifiers."""
    from sklearn.ensemble import RandomForestClassifier
    from sklearn.model_selection import StratifiedKFold, cross_val_score
    from sklearn.pipeline import make_pipeline
    from sklearn.preprocessing import StandardScaler
    from sklearn.svm import SVC, LinearSVC

    nodes, vectors = embed_with_pecanpy(edges_path)
    label_by_node = dict(np.loadtxt(labels_path, dtype=str))
    labels = [label_by_node[node] for node in nodes]
    folds = StratifiedKFold(10, shuffle=True, random_state=0)
    options = {"cv": folds, "scoring": "f1_weighted", "n_jobs": -1}
    scores = [
        cross_val_score(make_pipeline(StandardScaler(), model), vectors, labels, **options).mean()
        for model in (LinearSVC(), SVC(), RandomForestClassifier())
    ]
    return {"cost": "process", "linear F1": scores[0]}
