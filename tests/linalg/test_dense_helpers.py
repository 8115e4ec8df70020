"""Top-k, standardization, ridge and Procrustes against NumPy, SciPy and scikit-learn."""

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy.linalg import orthogonal_procrustes
from sklearn.linear_model import Ridge
from sklearn.preprocessing import StandardScaler

from graphsep_spark.linalg.least_squares import solve_procrustes, solve_ridge
from graphsep_spark.linalg.scaling import Standardizer
from graphsep_spark.linalg.top_k import find_top_k_indices
from tests.spaces import make_row_blocks


@settings(derandomize=True, deadline=None, database=None)
@given(st.sampled_from([(90,), (0, 90), (7, 90), (3, 2)]), st.integers(0, 30), st.integers(1, 200))
def test_top_k_indices_match_stable_sort(shape, top_k, distinct_count):
    values = np.random.default_rng(top_k).integers(0, distinct_count, shape).astype(float)
    values[values == 0] = -np.inf
    expected = np.argsort(-values, axis=-1, kind="stable")[..., :top_k]
    np.testing.assert_array_equal(find_top_k_indices(values, top_k), expected)


def test_standardizer_matches_scikit_learn():
    rng = np.random.default_rng(0)
    values = (rng.normal(size=(3000, 4)) * [1, 100, 0, 0] + [0, 1e4, 0.1, 0]).astype(np.float32)
    expected = StandardScaler().fit_transform(values.astype(float))
    for scaler in (
        Standardizer.from_array(values),
        Standardizer.from_blocks(make_row_blocks(values)),
    ):
        np.testing.assert_allclose(scaler.transform(values), expected, atol=1e-4)
        assert scaler.with_total_variance(3).transform(values).var(0).sum() == pytest.approx(
            3, 1e-3
        )
    weights = rng.random(len(values))
    expected = StandardScaler().fit(values.astype(float), sample_weight=weights).transform(values)
    actual = Standardizer.from_array(values, weights).transform(values)
    np.testing.assert_allclose(actual, expected, atol=1e-4)


def test_ridge_and_procrustes_match_libraries():
    rng = np.random.default_rng(0)
    X, Y, prior = rng.normal(size=(40, 5)), rng.normal(size=(40, 5)), rng.normal(size=(5, 5))
    expected = Ridge(3, fit_intercept=False).fit(X, Y - X @ prior).coef_.T + prior
    np.testing.assert_allclose(solve_ridge(X.T @ X, X.T @ Y, 3, prior), expected)
    np.testing.assert_allclose(solve_procrustes(X.T @ Y), orthogonal_procrustes(X, Y)[0])
