import numpy as np
import pytest
from scipy import sparse

from graphsep_spark.errors import InputError
from graphsep_spark.runtime.thread_limits import use_single_thread
from tests.factorize.matrices import (
    assert_identical,
    compute_exact_error,
    fit_factors,
    make_block_matrix,
    make_ppmi_matrix,
    make_random_matrix,
)
from tests.factorize.textbook_onmtf import (
    compute_ppmi,
    initialize_factors,
    measure_fit,
    read_largest_component,
    run_textbook_updates,
)
from tests.shared_data import DATA, needs_data

parametrize_solver = pytest.mark.parametrize("solver", ["fast", "textbook"])


def assert_matches_500_textbook_rounds(X, dim):
    with use_single_thread():
        reference = run_textbook_updates(
            X.astype(float), *initialize_factors(make_block_matrix(X), dim)
        )
    reference_error, reference_orthogonality = measure_fit(X, *reference)
    factors = fit_factors(X, dim)
    error, orthogonality = measure_fit(X, factors.E, factors.S, factors.P)
    assert error <= 1.02 * reference_error
    assert orthogonality <= reference_orthogonality
    assert factors.stopped == "converged"
    assert factors.rounds <= 25


@pytest.mark.parametrize("window", [1, 10])
@pytest.mark.parametrize("seed", [0, 1])
def test_fast_solver_matches_500_textbook_rounds(window, seed):
    assert_matches_500_textbook_rounds(make_ppmi_matrix(window, seed=seed), 32)


@needs_data
@pytest.mark.parametrize("window", [1, 10])
def test_fast_solver_matches_textbook_on_real_network(window):
    adjacency = read_largest_component(DATA / "chameleon-filtered" / "edges.tsv.gz")
    assert_matches_500_textbook_rounds(compute_ppmi(adjacency, window), 32)


def test_textbook_solver_matches_reference_updates():
    X = make_random_matrix(70, 50, density=0.5)
    E, S, P = run_textbook_updates(
        X.astype(float), *initialize_factors(make_block_matrix(X, 3), 6), iteration_count=40
    )
    factors = fit_factors(X, 6, block_count=3, solver="textbook", max_rounds=40)
    for actual, expected in ((factors.E, E), (factors.S, S), (factors.P, P)):
        np.testing.assert_allclose(actual, expected, atol=1e-4 * expected.max())
    assert (factors.rounds, factors.stopped) == (40, "round limit")


def test_initial_factors_have_no_zeros_or_denormals():
    X = make_random_matrix(60, 60)
    X[:10] = X[:, :10] = 0
    assert min(factor.min() for factor in initialize_factors(make_block_matrix(X), 8)) > 1e-20


def test_planted_factors_are_recovered():
    rng = np.random.default_rng(0)
    groups = rng.integers(5, size=90)
    P = np.eye(5)[groups] * rng.uniform(0.5, 1, (90, 1))
    factors = fit_factors((rng.random((120, 5)) @ P.T).astype(np.float32), 5)
    assert factors.error < 0.005
    assert factors.orthogonality < 0.05
    assert len(set(zip(groups, factors.P.argmax(axis=1), strict=True))) == 5


@parametrize_solver
@pytest.mark.parametrize("seed", range(25))
def test_factors_and_metrics_are_valid_for_any_shape(solver, seed):
    rng = np.random.default_rng(seed)
    row_count, column_count = rng.integers(1, 40, 2)
    X = make_random_matrix(row_count, column_count, density=rng.choice([0.02, 0.2, 1]), seed=seed)
    X[rng.random(row_count) < 0.2] = 0
    X[-1, 0] = 1
    X *= np.float32(10.0 ** rng.integers(-12, 13))
    dim = rng.choice([min(X.shape), rng.integers(1, min(X.shape) + 1)])
    matrix = sparse.csr_array(X) if seed % 2 else X
    factors = fit_factors(matrix, dim, block_count=rng.integers(1, 5), solver=solver, max_rounds=40)
    for factor, factor_rows in (
        (factors.E, row_count),
        (factors.S, dim),
        (factors.P, column_count),
    ):
        assert (factor.shape, factor.dtype) == ((factor_rows, dim), np.float32)
        assert np.isfinite(factor).all()
        assert factor.min() >= 0
    np.testing.assert_array_equal(factors.E.any(axis=1), X.any(axis=1))
    assert factors.error == pytest.approx(compute_exact_error(X, factors), abs=1e-3)
    best_rank_one = np.sqrt(max(1 - (np.linalg.norm(X, 2) / np.linalg.norm(X)) ** 2, 0))
    assert factors.error <= best_rank_one + 0.02
    assert factors.orthogonality == pytest.approx(
        measure_fit(X, factors.E, factors.S, factors.P)[1], abs=1e-3
    )


@pytest.mark.parametrize("rank", [1, 3, 12])
def test_rank_deficient_matrix_is_fitted(rank):
    X = np.zeros((80, 80), np.float32)
    X[: 4 * rank, : 4 * rank] = np.kron(np.eye(rank), np.ones((4, 4)))
    factors = fit_factors(X, 32, symmetric=True)
    assert compute_exact_error(X, factors) < 0.01
    assert sum(value > 1e-3 for value in factors.singular_values) == rank


def test_unexplained_components_get_nonzero_vectors():
    components = [10 * np.ones((20, 20))] * 2 + [np.array([[0, 1], [1, 0]])] * 5
    X = sparse.csr_array(sparse.block_diag([sparse.coo_array(block) for block in components]))
    factors = fit_factors(X.astype(np.float32), 2, symmetric=True, tolerance=0, max_rounds=30)
    assert np.linalg.norm(factors.E, axis=1).min() > 5e-6


@parametrize_solver
@pytest.mark.parametrize("density", [0.05, 0.8])
def test_result_is_independent_of_threads_and_sparse_format(solver, density):
    X = make_random_matrix(200, 150, density)
    expected = fit_factors(X, 12, block_count=5, solver=solver, max_rounds=12)
    assert_identical(
        expected, fit_factors(X, 12, block_count=5, thread_count=3, solver=solver, max_rounds=12)
    )
    assert_identical(
        expected, fit_factors(sparse.csr_array(X), 12, block_count=5, solver=solver, max_rounds=12)
    )
    assert not np.array_equal(
        expected.E, fit_factors(X, 12, block_count=5, seed=1, solver=solver, max_rounds=12).E
    )


def test_blocking_and_symmetry_flag_change_only_rounding():
    X = make_ppmi_matrix(1, node_count=1100)  # tall enough for one block to be split among tasks
    expected = fit_factors(X, 10, symmetric=True)
    np.testing.assert_allclose(
        fit_factors(X, 10, block_count=7).E, expected.E, atol=1e-2 * expected.E.max()
    )


def test_restarts_keep_the_lowest_error():
    X = make_ppmi_matrix(1)
    errors = [fit_factors(X, 24, restarts=restarts).error for restarts in range(5)]
    assert errors == sorted(errors, reverse=True)
    assert errors[-1] < errors[0]


@parametrize_solver
def test_tolerance_controls_round_count(solver):
    X = make_ppmi_matrix(10)
    loose, tight, disabled = (
        fit_factors(X, 16, solver=solver, tolerance=tolerance, max_rounds=60)
        for tolerance in (0.05, 1e-4, 0)
    )
    assert loose.stopped == "converged"
    assert loose.rounds < tight.rounds <= disabled.rounds == 60
    assert loose.errors == disabled.errors[: loose.rounds]


@parametrize_solver
def test_penalties_match_closed_form(solver):
    """With orthonormal P, the best E S is `max(X P - l1, 0) / (1 + l2)`."""
    P = np.kron(np.eye(4), np.full((9, 1), 1 / 3))
    W = 50 * np.kron(np.eye(4), np.random.default_rng(0).uniform(1, 2, (10, 1)))
    X = (W @ P.T).astype(np.float32)
    factors = fit_factors(X, 4, solver=solver, l1=20, l2=0.5, tolerance=0, max_rounds=150)
    expected = np.maximum(W - 20, 0) / 1.5 @ P.T
    np.testing.assert_allclose(factors.E @ factors.S @ factors.P.T, expected, atol=0.1)


def test_l1_makes_vectors_sparser():
    X = make_ppmi_matrix(10)
    assert np.count_nonzero(fit_factors(X, 16, l1=1).E > 1e-4) < 0.7 * np.count_nonzero(
        fit_factors(X, 16).E > 1e-4
    )


@pytest.mark.parametrize(
    ("X", "dim", "settings", "message"),
    [
        (np.eye(4), 5, {}, "from 1 to 4"),
        (np.eye(4) - 0.5, 2, {}, "non-negative"),
        (np.diag([1, np.nan]), 1, {}, "NaN"),
        (np.zeros((4, 4)), 2, {}, "all zeros"),
        (1e35 * np.eye(4), 2, {}, "rescale"),
        (np.eye(4), 2, {"l1": 100}, "lower it"),
    ],
)
def test_invalid_input_raises(X, dim, settings, message):
    with pytest.raises(InputError, match=message):
        fit_factors(X.astype(np.float32), dim, **settings)
