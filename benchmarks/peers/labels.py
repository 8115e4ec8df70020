"""Simple node classifiers on attributes, written with scikit-learn and LightGBM."""

import numpy as np
from scipy import sparse


def compute_transitions(adjacency):
    return sparse.diags_array(1 / np.maximum(adjacency.sum(axis=1), 1)) @ adjacency


def reduce_words(attributes):
    """Return dense attributes: tf-idf with an SVD to 256 columns if there are more."""
    from sklearn.decomposition import TruncatedSVD
    from sklearn.feature_extraction.text import TfidfTransformer
    from sklearn.preprocessing import normalize

    if attributes.shape[1] <= 256:
        return attributes.toarray()
    weighted = TfidfTransformer().fit_transform(attributes)
    return normalize(TruncatedSVD(256, random_state=0).fit_transform(weighted))


def score_with_ridge(adjacency, attributes, train_nodes, y_train):
    """Return class scores of a ridge on personalized PageRank means, tuned by leave-one-out."""
    from sklearn.linear_model import RidgeCV

    transitions, means = compute_transitions(adjacency), attributes
    for _ in range(10):
        means = 0.3 * attributes + 0.7 * (transitions @ means)
    indicators = y_train[:, None] == np.unique(y_train)
    return RidgeCV(np.logspace(-3, 2, 11)).fit(means[train_nodes], indicators).predict(means)


def score_with_trees(adjacency, attributes, train_nodes, y_train):
    """Return class probabilities of LightGBM on the attributes and their neighbor aggregates."""
    from lightgbm import LGBMClassifier

    attributes, transitions = attributes[:, :64], compute_transitions(adjacency)
    with_loops = sparse.csr_array(adjacency + sparse.eye_array(len(attributes)))
    neighbor_rows, starts = attributes[with_loops.indices], with_loops.indptr[:-1]
    extremes = [ufunc.reduceat(neighbor_rows, starts) for ufunc in (np.minimum, np.maximum)]
    columns = np.hstack([attributes, transitions @ attributes, *extremes])
    model = LGBMClassifier(n_estimators=100, max_bin=63, colsample_bytree=0.5, n_jobs=1, verbose=-1)
    return model.fit(columns[train_nodes], y_train).predict_proba(columns)
