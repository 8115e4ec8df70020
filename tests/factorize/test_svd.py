import numpy as np
import pytest
from scipy import sparse

from graphsep_spark.factorize.dimension import choose_dimension
from graphsep_spark.factorize.svd import truncated_svd
from graphsep_spark.runtime.workers import Workers
from tests.factorize.matrices import make_block_matrix, make_ppmi_matrix


def make_matrix_with_spectrum(singular_values, row_count, column_count):
    rng = np.random.default_rng(0)
    left, right = (
        np.linalg.qr(rng.normal(size=(n, len(singular_values))))[0]
        for n in (row_count, column_count)
    )
    return (left * singular_values @ right.T).astype(np.float32)


@pytest.mark.parametrize(
    "X",
    [
        make_matrix_with_spectrum(0.9 ** np.arange(80), 200, 90),
        make_matrix_with_spectrum(0.5 ** np.arange(60), 70, 300),
        make_ppmi_matrix(10),
        make_ppmi_matrix(1),
    ],
    ids=["tall", "wide and steep", "dense network", "sparse network"],
)
def test_truncated_svd_matches_lapack(X):
    left, values, right = truncated_svd(make_block_matrix(X, 3), 12, Workers(2), seed=0)
    X = X.toarray() if sparse.issparse(X) else X
    exact = np.linalg.svd(X.astype(float), compute_uv=False)
    np.testing.assert_allclose(values, exact[:12], rtol=0.01)
    for vectors in (left, right):
        np.testing.assert_allclose(vectors.T @ vectors, np.eye(12), atol=1e-3)
    assert np.linalg.norm(X - left * values @ right.T) <= 1.002 * np.linalg.norm(exact[12:])


def test_signs_do_not_depend_on_the_seed():
    matrix = make_block_matrix(make_matrix_with_spectrum(0.7 ** np.arange(40), 100, 60))
    first, second = (truncated_svd(matrix, 5, Workers(1), seed) for seed in (0, 1))
    np.testing.assert_allclose(first.right, second.right, atol=1e-3)


def test_rank_deficient_matrix_gives_zero_values_and_full_basis():
    X = np.diag([3, 2] + [0] * 28).astype(np.float32)
    _, values, right = truncated_svd(make_block_matrix(X), 6, Workers(1), 0)
    np.testing.assert_allclose(values, [3, 2, 0, 0, 0, 0], atol=1e-5)
    np.testing.assert_allclose(right.T @ right, np.eye(6), atol=1e-4)


@pytest.mark.parametrize("rule", ["energy", "elbow"])
@pytest.mark.parametrize(
    ("dominant_count", "size", "expected"),
    [(10, 600, 32), (50, 600, 64), (100, 600, 128), (600, 600, 256), (200, 200, 64), (3, 40, 4)],
)
def test_dimension_covers_dominant_singular_values(rule, dominant_count, size, expected):
    X = np.diag(np.where(np.arange(size) < dominant_count, 1, 0.01)).astype(np.float32)
    assert choose_dimension(make_block_matrix(X, symmetric=True), Workers(1), 0, rule) == expected


def test_dimension_rules_differ_on_heavy_tail():
    matrix = make_block_matrix(np.diag(np.where(np.arange(600) < 20, 3, 1)).astype(np.float32))
    assert choose_dimension(matrix, Workers(1), 0, "elbow") == 32
    assert choose_dimension(matrix, Workers(1), 0, "energy") == 256
