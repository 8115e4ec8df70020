"""scikit-learn's own checks of the estimator interface."""

import networkx as nx
import pytest
from sklearn.utils.estimator_checks import parametrize_with_checks

import graphsep_spark as gs

pytest.importorskip("sklearn", minversion="1.6")  # older checks read tags of another form
# These index or reshape a matrix of features. GraphletEmbedding takes one column of node ids.
MATRIX_CHECKS = {
    "check_dict_unchanged",
    "check_dont_overwrite_parameters",
    "check_estimator_sparse_array",
    "check_f_contiguous_array_estimator",
    "check_fit2d_1feature",
    "check_fit2d_1sample",
    "check_methods_sample_order_invariance",
    "check_methods_subset_invariance",
    "check_transformer_general",
}


@parametrize_with_checks([gs.ONMTF(max_rounds=5, cores=1)])
def test_onmtf_passes_scikit_learn_check(estimator, check):
    check(estimator)


@parametrize_with_checks(
    [gs.GraphletEmbedding(list(nx.cycle_graph(20).edges), "line", 2, settings={"max_rounds": 2})]
)
def test_graphlet_embedding_passes_scikit_learn_check(estimator, check):
    if check.func.__name__ in MATRIX_CHECKS:
        pytest.skip("needs a matrix of features")
    check(estimator)
