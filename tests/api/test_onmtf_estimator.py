from dataclasses import asdict

import numpy as np
import pytest
from scipy import sparse
from scipy.optimize import nnls
from sklearn.base import clone
from sklearn.model_selection import cross_val_score
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import Normalizer
from sklearn.svm import LinearSVC

from graphsep_spark import ONMTF
from graphsep_spark.errors import InputError
from graphsep_spark.settings.factorization import FactorizationSettings
from tests.factorize.matrices import make_ppmi_matrix, make_random_matrix


@pytest.mark.parametrize("solver", ["fast", "textbook"])
def test_transform_solves_non_negative_least_squares(solver):
    model = ONMTF(6, solver=solver, max_rounds=50).fit(1000 * make_random_matrix(60, 40, 0.4))
    X_new = 1000 * make_random_matrix(10, 40, 0.4, seed=1)
    expected = [nnls((model.S_ @ model.P_.T).T.astype(float), row)[0] for row in X_new]
    np.testing.assert_allclose(model.transform(X_new), expected, atol=1e-3)


def test_training_rows_transform_to_their_fitted_vectors():
    X = make_ppmi_matrix(10)
    model = ONMTF(16, l1=0.3, l2=0.2, node_vectors="ES")
    vectors = model.fit_transform(X)
    np.testing.assert_allclose(vectors, model.E_ @ model.S_, atol=0.02 * vectors.max())


def test_input_formats_give_equal_vectors():
    X = make_random_matrix(50, 30)
    expected = ONMTF(5).fit_transform(X)
    for converted in (sparse.coo_matrix(X), sparse.csc_array(X), X.tolist(), np.asfortranarray(X)):
        np.testing.assert_allclose(ONMTF(5).fit_transform(converted), expected, atol=1e-4)


def test_pipeline_recovers_planted_communities():
    pipeline = make_pipeline(ONMTF(10), Normalizer(), LinearSVC(dual=False))
    assert cross_val_score(pipeline, make_ppmi_matrix(10), np.arange(300) // 30, cv=3).mean() > 0.85


def test_parameters_match_settings_and_survive_clone():
    assert asdict(FactorizationSettings()).items() <= ONMTF().get_params().items()
    copy = clone(ONMTF(3, restarts=1).fit(make_random_matrix(20, 20)))
    assert (copy.dim, copy.restarts, hasattr(copy, "E_")) == (3, 1, False)


def test_default_and_auto_dimension_depend_on_input():
    X = np.kron(np.eye(3), np.ones((10, 10)))
    assert ONMTF().fit(X).S_.shape == (15, 15)
    assert len(ONMTF("auto").fit(X).get_feature_names_out()) == 4


def test_invalid_input_raises():
    X = make_random_matrix(20, 10, 0.5)
    with pytest.raises(InputError, match="solver"):
        ONMTF(2, solver="quick").fit(X)
    with pytest.raises(InputError, match="l1"):
        ONMTF(2, l1=-1).fit(X)
    with pytest.raises(InputError, match="Negative"):
        ONMTF(2).fit(-X)
    with pytest.raises(InputError, match="expecting 10"):
        ONMTF(2).fit(X).transform(X.T)
