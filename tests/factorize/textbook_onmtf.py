"""Reference ONMTF: 500 multiplicative updates and their fit, in plain float64 NumPy."""

import numpy as np
from scipy import sparse
from scipy.sparse.csgraph import connected_components

from graphsep_spark.factorize.initialization import initialize_from_svd
from graphsep_spark.factorize.scaled_matrix import ScaledMatrix
from graphsep_spark.runtime.thread_limits import use_single_thread
from graphsep_spark.runtime.workers import Workers

TINY = 1e-30  # keeps the reference clear of denormal numbers, which would slow it unfairly


def run_textbook_updates(X, E, S, P, iteration_count=500):
    for _ in range(iteration_count):
        XP, PP = X @ P, P.T @ P
        E = np.maximum(E * np.sqrt(XP @ S.T / (E @ (S @ PP @ S.T))), TINY)
        S = np.maximum(S * np.sqrt(E.T @ XP / (E.T @ E @ S @ PP)), TINY)
        XES = X.T @ (E @ S)
        P = np.maximum(P * np.sqrt(XES / (P @ (P.T @ XES))), TINY)
    return E, S, P


def initialize_factors(matrix, dim, seed=0):
    with use_single_thread():
        scaled = ScaledMatrix(matrix, Workers(1))
        state, _ = initialize_from_svd(scaled, dim, seed, restart=0)
    return (
        state.E.to_numpy().astype(float),
        state.S * scaled.scale,
        state.P.to_numpy().astype(float),
    )


def measure_fit(X, E, S, P):
    """Return the relative error on X, and |P^T P - I| with unit columns, in float64."""
    W, P, X = E.astype(float) @ S, P.astype(float), X.astype(float)
    squares = (X * X).sum()
    residual = squares - 2 * np.sum(W * (X @ P)) + np.sum((W.T @ W) * (P.T @ P))
    unit = P / np.linalg.norm(P, axis=0)
    return np.sqrt(max(residual, 0) / squares), np.linalg.norm(unit.T @ unit - np.eye(len(S)))


def compute_ppmi(adjacency, window):
    """Return the PPMI matrix: sparse for a window of 1, dense otherwise."""
    degrees = adjacency.sum(axis=1)
    walk = sparse.csr_array(adjacency / degrees[:, None])
    if window == 1:
        walk.data = np.log(np.maximum(walk.data * degrees.sum() / degrees[walk.indices], 1))
        walk.eliminate_zeros()
        return walk.astype(np.float32)
    total = step = walk.toarray()
    for _ in range(window - 1):
        step = walk @ step
        total = total + step
    return np.log(np.maximum(total * degrees.sum() / window / degrees, 1)).astype(np.float32)


def read_largest_component(path):
    ids, endpoints = np.unique(np.loadtxt(path, dtype=str), return_inverse=True)
    src, dst = endpoints.reshape(-1, 2).T
    links = sparse.csr_array((1.0 * (src != dst), (src, dst)), shape=(len(ids), len(ids)))
    adjacency = (links + links.T > 0).astype(float)
    components = connected_components(adjacency)[1]
    nodes = np.flatnonzero(components == np.bincount(components).argmax())
    return adjacency[nodes][:, nodes]
