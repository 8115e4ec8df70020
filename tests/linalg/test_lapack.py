import numpy as np
import pytest

from graphsep_spark.linalg.lapack import compute_eigenpairs, compute_inverse_cholesky


@pytest.mark.parametrize("order", "CF")
@pytest.mark.parametrize("size", [1, 2, 150])
def test_decompositions_match_numpy(size, order):
    rows = np.random.default_rng(size).standard_normal((3 * size, size))
    gram = rows.T @ rows
    values, vectors = compute_eigenpairs(gram.astype(np.float32, order))
    np.testing.assert_allclose(values, np.linalg.eigvalsh(gram), rtol=1e-4)
    np.testing.assert_allclose(vectors * values @ vectors.T, gram, atol=1e-4 * size)
    expected = np.linalg.inv(np.linalg.cholesky(gram))
    np.testing.assert_allclose(
        compute_inverse_cholesky(gram.astype(np.float32, order)), expected, atol=1e-5
    )


def test_indefinite_matrix_raises():
    with pytest.raises(np.linalg.LinAlgError):
        compute_inverse_cholesky(np.float32([[1, 2], [2, 1]]))
