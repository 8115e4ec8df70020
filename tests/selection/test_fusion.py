import numpy as np
import pytest
from scipy import optimize
from sklearn.linear_model import RidgeCV

from graphsep_spark.embedding.smoothing import standardize_columns
from graphsep_spark.selection.candidates import DEFAULT_CANDIDATES, build_shortlist
from graphsep_spark.selection.fusion import ViewRegression
from graphsep_spark.selection.simulation import (
    NODE_COUNT,
    PartitionGraphSpec,
    build_graph_specs,
    sample_partition_edges,
)
from tests.evaluation.helpers import build_label_matrix
from tests.spaces import make_row_blocks


def standardize_features(features):
    return standardize_columns(make_row_blocks(features)).to_numpy()


@pytest.fixture
def regression_problem():
    rng = np.random.default_rng(0)
    views = {
        name: standardize_features(rng.normal(size=(400, 12)))
        for name in ("strong", "weak", "noise")
    }
    scores = 3 * views["strong"] @ rng.normal(size=(12, 4))
    scores += 1.5 * views["weak"] @ rng.normal(size=(12, 4))
    label_matrix = build_label_matrix(scores.argmax(axis=1))
    targets = label_matrix.toarray() - label_matrix.toarray().mean(axis=0)
    return views, targets, ViewRegression(views, label_matrix, np.arange(400))


def test_weights_maximize_the_marginal_likelihood(regression_problem):
    views, targets, regression = regression_problem
    kernels = np.array([views[name] @ views[name].T for name in ("strong", "weak")], float)

    def compute_negative_log_likelihood(log_variances):
        covariance = np.eye(400) + np.tensordot(np.exp(log_variances), kernels, 1)
        misfit = np.sum(targets * np.linalg.solve(covariance, targets))
        return np.linalg.slogdet(covariance)[1] + 400 * np.log(misfit)

    best = np.exp(optimize.minimize(compute_negative_log_likelihood, [0, 0]).x)
    weights = regression.fit_view_weights(["strong", "weak"], 2)
    np.testing.assert_allclose(np.square(list(weights.values())), best / best.sum(), atol=0.005)


def test_noise_view_has_low_weight_and_is_removed_first(regression_problem):
    regression = regression_problem[2]
    assert regression.fit_view_weights(["noise", "weak", "strong"], 3).get("noise", 0) ** 2 < 0.03
    assert list(regression.fit_view_weights(["noise", "weak", "strong"], 2)) == ["strong", "weak"]


def test_view_score_approximates_leave_one_out(regression_problem):
    views, targets, regression = regression_problem
    for name, view in views.items():
        error = -RidgeCV(np.geomspace(0.01, 1000, 16)).fit(view, targets).best_score_
        assert regression.score_view(name) == pytest.approx(
            1 - error / np.mean(targets**2), abs=0.005
        )


def test_shortlist_ranks_defaults_first_and_omits_empty_matrices():
    def make_scores(homophily, coverage):
        return {
            "weighted_node_homophily": homophily,
            "weighted_gsi": homophily,
            "coverage": coverage,
        }

    measures = {
        "gpmi8": make_scores(0.14, 0.15),
        "gpmi3": make_scores(0.6, 1),
        "gpmi5": make_scores(0, 0),
    }
    assert build_shortlist(measures | {DEFAULT_CANDIDATES[0]: make_scores(0.1, 1)}, 9) == [
        DEFAULT_CANDIDATES[0],
        "gpmi3",
        "gpmi8",
    ]


def test_partition_graphs_match_spec():
    assert len(build_graph_specs(21, 0)) == 420
    src, dst = sample_partition_edges(
        PartitionGraphSpec(communities=8, mean_degree=24, inside=0.6, seed=0)
    )
    assert 2 * len(src) / NODE_COUNT == pytest.approx(24, rel=0.05)
    assert np.mean(src % 8 == dst % 8) == pytest.approx(0.6, abs=0.03)
