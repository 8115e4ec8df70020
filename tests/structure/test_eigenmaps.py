import networkx as nx
import numpy as np
import pytest
from scipy import linalg, sparse

from graphsep_spark.errors import InputError
from graphsep_spark.structure.eigenmaps import eigenmaps
from tests.analyses.helpers import make_torus, to_adjacency

GRAPHS = {
    "weighted, solved densely": nx.karate_club_graph,
    "hubs": lambda: nx.barabasi_albert_graph(700, 2, seed=0),
    "eigenvalues repeated six times": lambda: make_torus(26),
    "one eigenvalue fills the block": lambda: nx.star_graph(700),
    "tiny gaps": lambda: nx.path_graph(700),
}


@pytest.mark.parametrize("name", GRAPHS)
def test_columns_solve_generalized_eigenproblem(name):
    matrix = to_adjacency(GRAPHS[name]())
    degrees = np.diag(matrix.sum(axis=1))
    laplacian = degrees - matrix.toarray()
    expected = linalg.eigh(laplacian, degrees, eigvals_only=True)[1:13]
    vectors = eigenmaps(matrix, 12, seed=0)
    assert vectors.dtype == np.float32
    np.testing.assert_allclose(vectors.T @ degrees @ vectors, np.eye(12), atol=1e-5)
    np.testing.assert_allclose(np.diag(vectors.T @ laplacian @ vectors), expected, rtol=1e-4)
    np.testing.assert_allclose(laplacian @ vectors, degrees @ vectors * expected, atol=1e-3)


def test_components_are_embedded_independently():
    components = [
        to_adjacency(g) for g in (nx.karate_club_graph(), nx.empty_graph(1), nx.path_graph(2))
    ]
    vectors = eigenmaps(sparse.csr_array(sparse.block_diag(components)), 4, seed=0)
    np.testing.assert_allclose(vectors[:34], eigenmaps(components[0], 4, seed=0), atol=1e-6)
    np.testing.assert_allclose(vectors[34:, 0], [0, 0.5**0.5, -(0.5**0.5)], atol=1e-6)
    assert not vectors[34:, 1:].any()


def test_triangular_input_is_symmetrized():
    matrix = to_adjacency(nx.karate_club_graph())
    upper = sparse.csr_array(sparse.triu(matrix))
    np.testing.assert_allclose(eigenmaps(upper, 3, 0), eigenmaps(matrix, 3, 0), atol=1e-6)


def test_negative_entries_raise():
    with pytest.raises(InputError, match="non-negative"):
        eigenmaps(-to_adjacency(nx.path_graph(4)), 2, seed=0)
