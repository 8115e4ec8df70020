import networkx as nx
import numpy as np
import pytest
from scipy import linalg

from graphsep_spark.analyses.multiplex.cholesky import build_preconditioner
from graphsep_spark.analyses.multiplex.diffusion import solve_diffusion
from graphsep_spark.analyses.multiplex.eigensolver import (
    compute_lambda_2,
    compute_spectral_embedding,
)
from graphsep_spark.analyses.multiplex.supra import Multiplex, build_layer_graph
from graphsep_spark.analyses.multiplex.sweep import sweep_coupling
from graphsep_spark.errors import InputError, TooLargeError
from graphsep_spark.runtime.workers import Workers
from tests.analyses.helpers import make_torus, to_adjacency


def make_multiplex(*graphs, shape="complete"):
    return Multiplex(
        [to_adjacency(graph) for graph in graphs], build_layer_graph(len(graphs), shape)
    )


def make_small_worlds(node_count, layer_count):
    return [
        nx.connected_watts_strogatz_graph(node_count, 4, 0.2, seed=s) for s in range(layer_count)
    ]


def test_both_limits_on_a_duplex():
    graphs = make_small_worlds(80, 2)
    sweep = sweep_coupling(
        make_multiplex(*graphs), np.array([1e-4, 1e-2, 1, 1e5]), Workers(2), seed=0
    )
    mean = sum(nx.laplacian_matrix(graph).toarray() for graph in graphs) / 2
    np.testing.assert_allclose(sweep.lambda_2[:2], [2e-4, 2e-2], rtol=1e-8)
    np.testing.assert_allclose(sweep.weak_limit, 2 * sweep.dx)
    assert sweep.strong_limit == pytest.approx(np.linalg.eigvalsh(mean)[1])
    assert sweep.lambda_2[-1] == pytest.approx(sweep.strong_limit, rel=1e-4)
    np.testing.assert_allclose(sweep.layer_lambda_2, [nx.laplacian_spectrum(g)[1] for g in graphs])
    assert sweep.superdiffusive.tolist() == [False, False, True, True]


def test_equal_layers_are_never_superdiffusive():
    duplex = make_multiplex(*make_small_worlds(30, 1) * 2)
    assert not sweep_coupling(
        duplex, np.geomspace(0.1, 1e14, 30), Workers(1), 0
    ).superdiffusive.any()


@pytest.mark.parametrize(
    ("shape", "layer_graph"), [("complete", nx.complete_graph(4)), ("chain", nx.path_graph(4))]
)
def test_equal_layers_make_a_cartesian_product(shape, layer_graph):
    product = nx.cartesian_product(layer_graph, nx.bull_graph())
    expected = nx.laplacian_matrix(product, nodelist=sorted(product)).toarray()
    supra = make_multiplex(*[nx.bull_graph()] * 4, shape=shape).build_supra_laplacian(1.0)
    np.testing.assert_array_equal(supra.toarray(), expected)


@pytest.mark.parametrize("dx", [1e-3, 1, 1e3])
@pytest.mark.parametrize(
    "graphs",
    [
        [nx.gnm_random_graph(400, edges, seed=edges) for edges in (300, 500, 2500)],
        [nx.path_graph(300), nx.cycle_graph(300)],
    ],
    ids=["broken layers", "chains"],
)
def test_the_sparse_solver_agrees_with_lapack(graphs, dx):
    supra = make_multiplex(*graphs).build_supra_laplacian(dx)
    expected = np.linalg.eigvalsh(supra.toarray())[1:5]
    assert compute_lambda_2(supra, seed=0) == pytest.approx(expected[0], rel=1e-6)
    vectors = compute_spectral_embedding(supra, 4, seed=0).astype(float)
    np.testing.assert_allclose(vectors.T @ vectors, np.eye(4), atol=1e-5)
    np.testing.assert_allclose(np.diag(vectors.T @ supra @ vectors), expected, rtol=1e-4)


@pytest.mark.parametrize("dx", [1e-9, 1e-3, 1, 1e9])
@pytest.mark.parametrize("graph", [make_torus(14), nx.star_graph(199)], ids=["torus", "star"])
def test_repeated_eigenvalues_are_recovered_for_any_coupling(graph, dx):
    """The eigenvalues of equal layers are sums of the layer's and the layer graph's."""
    expected = np.sort(np.add.outer(nx.laplacian_spectrum(graph), [0, 3 * dx, 3 * dx]), None)
    supra = make_multiplex(graph, graph, graph).build_supra_laplacian(dx)
    assert compute_lambda_2(supra, seed=0) == pytest.approx(expected[1], rel=1e-4)
    vectors = compute_spectral_embedding(supra, 9, seed=0).astype(float)
    np.testing.assert_allclose(vectors.T @ vectors, np.eye(9), atol=1e-5)
    np.testing.assert_allclose(np.diag(vectors.T @ supra @ vectors), expected[1:10], 1e-3, 1e-11)


@pytest.mark.parametrize("dx", [1e-6, 1, 1e6])
def test_preconditioner_is_accurate_for_any_coupling(dx):
    supra = make_multiplex(*make_small_worlds(60, 3)).build_supra_laplacian(dx)
    preconditioner = build_preconditioner(supra, 1e-12, np.random.default_rng(0))
    ratios = np.sort(np.linalg.eigvals([preconditioner(row) for row in supra.toarray()]).real)[1:]
    assert 1 / 8 < ratios[0] < ratios[-1] < 8


def test_a_disconnected_multiplex_has_lambda_2_zero():
    pairs = nx.Graph([(0, 1), (2, 3)])
    assert compute_lambda_2(make_multiplex(pairs, pairs).build_supra_laplacian(1.0), seed=0) == 0


@pytest.mark.parametrize("dx", [0.1, 500])
def test_diffusion_is_the_matrix_exponential(dx):
    supra = make_multiplex(*make_small_worlds(20, 3)).build_supra_laplacian(dx)
    start, times = np.random.default_rng(0).random(60), [0, 1e-3, 0.7, 30]
    expected = [linalg.expm(-time * supra.toarray()) @ start for time in times]
    np.testing.assert_allclose(solve_diffusion(supra, start, times), expected, atol=1e-9)
    with pytest.raises(InputError, match="0 or more"):
        solve_diffusion(supra, start, [-1])
    with pytest.raises(TooLargeError, match="limit"):
        solve_diffusion(supra, start, [1e12])
