"""Small test matrices, and helpers that factorize them."""

import numpy as np
from scipy import sparse

from graphsep_spark.factorize.onmtf import factorize
from graphsep_spark.linalg.blocks import BlockMatrix
from graphsep_spark.runtime.workers import Workers
from graphsep_spark.settings.factorization import FactorizationSettings
from graphsep_spark.storage.store import MemoryStore
from tests.factorize.textbook_onmtf import compute_ppmi


def make_block_matrix(X, block_count=1, symmetric=False):
    return BlockMatrix.from_array(X, MemoryStore(), block_count, symmetric)


def fit_factors(X, dim, block_count=1, symmetric=False, thread_count=1, seed=0, **settings):
    matrix = make_block_matrix(X, block_count, symmetric)
    return factorize(
        matrix, dim, FactorizationSettings(**settings), Workers(thread_count), seed
    ).gathered()


def make_random_matrix(row_count, column_count, density=0.1, seed=0):
    rng = np.random.default_rng(seed)
    return (
        rng.random((row_count, column_count)) * (rng.random((row_count, column_count)) < density)
    ).astype(np.float32)


def make_ppmi_matrix(window, node_count=300, seed=0):
    """Return the PPMI matrix of a connected graph with ten communities and skewed degrees."""
    rng = np.random.default_rng(seed)
    groups, weights = np.arange(node_count) * 10 // node_count, 1 + rng.pareto(2.5, node_count)
    probabilities = np.outer(weights, weights) * np.where(groups[:, None] == groups, 0.05, 0.002)
    adjacency = np.triu(rng.random((node_count, node_count)) < probabilities, 1) | np.eye(
        node_count, k=1, dtype=bool
    )
    return compute_ppmi(sparse.csr_array(1.0 * (adjacency | adjacency.T)), window)


def compute_exact_error(X, factors):
    X = X.toarray() if sparse.issparse(X) else X
    fitted = factors.E.astype(float) @ factors.S @ factors.P.T
    return np.linalg.norm(X - fitted) / np.linalg.norm(X.astype(float))


def assert_identical(first, second):
    for name in ("E", "S", "P", "errors", "orthogonalities", "singular_values", "stopped"):
        np.testing.assert_array_equal(getattr(first, name), getattr(second, name), err_msg=name)
