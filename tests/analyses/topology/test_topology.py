from itertools import combinations

import networkx as nx
import numpy as np
import pytest
from scipy import sparse
from scipy.linalg.lapack import dpstrf

from graphsep_spark.analyses.topology.cliques import CliqueComplex
from graphsep_spark.analyses.topology.flow import decompose_flow
from graphsep_spark.analyses.topology.hodge import build_hodge_laplacian
from graphsep_spark.analyses.topology.homology import compute_homology
from graphsep_spark.analyses.topology.settings import TopologySettings
from graphsep_spark.errors import InputError, TooLargeError
from graphsep_spark.runtime.limits import MemoryBudget
from tests.analyses.helpers import make_torus, to_adjacency
from tests.shared_data import DATA, needs_data

gudhi = pytest.importorskip("gudhi")
edge_collapse = pytest.importorskip("gudhi.flag_filtration.edge_collapse")
MEMORY = MemoryBudget(10**9)


def compute_graph_homology(graph, **settings):
    edges = sparse.coo_array(sparse.triu(to_adjacency(graph)))
    return compute_homology(edges, TopologySettings(**settings), MEMORY)


def compute_kernel_dimensions(graph, max_dimension):
    """Return each Hodge Laplacian's nullity, from the rank of a pivoted Cholesky factorization."""
    cliques = CliqueComplex(to_adjacency(graph), max_dimension + 1, MEMORY)
    dense = (build_hodge_laplacian(cliques, k, MEMORY).toarray() for k in range(max_dimension + 1))
    return [len(m) - (dpstrf(m.T, tol=1e-8, overwrite_a=True)[2] if m.any() else 0) for m in dense]


def load_largest_component(name):
    graph = nx.read_edgelist(DATA / name / "edges.tsv.gz")
    graph.remove_edges_from(list(nx.selfloop_edges(graph)))
    return graph.subgraph(max(nx.connected_components(graph), key=len)).copy()


@pytest.mark.parametrize(
    ("graph", "betti"),
    [
        (nx.cycle_graph(7), [1, 1, 0]),
        (nx.octahedral_graph(), [1, 0, 1]),
        (make_torus(), [1, 2, 1]),
        (nx.complete_graph(6), [1, 0, 0]),
        (nx.empty_graph(3), [3, 0, 0]),
        (nx.complete_multipartite_graph(2, 2, 2, 2), [1, 0, 0, 1]),
    ],
)
def test_betti_numbers_of_standard_complexes(graph, betti):
    assert compute_graph_homology(graph, max_betti=len(betti) - 1).betti == betti
    assert compute_kernel_dimensions(graph, len(betti) - 1) == betti


@pytest.mark.parametrize("seed", range(12))
def test_random_complexes(seed):
    graph = nx.gnp_random_graph(16, 0.1 + 0.05 * seed, seed=seed)
    cliques = CliqueComplex(to_adjacency(graph), 3, MEMORY)
    expected = sorted(sorted(clique) for clique in nx.enumerate_all_cliques(graph))
    for k, rows in enumerate(cliques.simplices):
        assert rows.tolist() == [clique for clique in expected if len(clique) == k + 1]
    for k in (1, 2):
        assert (
            not (cliques.build_boundary_matrix(k) @ cliques.build_boundary_matrix(k + 1))
            .toarray()
            .any()
        )
    assert compute_graph_homology(graph).betti == compute_kernel_dimensions(graph, 2)


def test_the_field_matters_for_the_projective_plane():
    triangles = ["124", "126", "134", "135", "156", "235", "236", "245", "346", "456"]
    faces = [face for t in triangles for size in (1, 2, 3) for face in combinations(t, size)]
    subdivided = nx.Graph((a, b) for a in faces for b in faces if set(a) < set(b))
    assert compute_graph_homology(subdivided).betti == [1, 1, 1]
    assert compute_graph_homology(subdivided, homology_field=3).betti == [1, 0, 0]
    assert compute_kernel_dimensions(subdivided, 2) == [1, 0, 0]
    with pytest.raises(InputError, match="prime"):
        compute_graph_homology(subdivided, homology_field=9)


@needs_data
def test_betti_numbers_of_published_networks():
    cora = load_largest_component("cora")
    assert compute_graph_homology(cora).betti == [1, 1227, 2]
    assert compute_kernel_dimensions(cora, 1) == [1, 1227]
    assert compute_graph_homology(load_largest_component("usa-airports")).betti == [1, 108, 33]


def test_a_square_is_a_hole_until_its_diagonal_enters():
    square = nx.Graph()
    square.add_weighted_edges_from([(0, 1, 1), (1, 2, 2), (2, 3, 3), (3, 0, 4), (0, 2, 9)])
    components, holes, _ = compute_graph_homology(square).diagrams
    assert components.tolist() == [[0, 1], [0, 2], [0, 3], [0, np.inf]]
    assert holes.tolist() == [[4, 9]]
    components, holes, _ = compute_graph_homology(square, filtration="descending").diagrams
    assert components.tolist() == [[9, 4], [9, 2], [9, -np.inf]]
    assert holes.tolist() == []


@pytest.mark.parametrize("seed", range(4))
@pytest.mark.parametrize("density", [0.2, 0.3, 0.7])
@pytest.mark.parametrize("levels", [1, 3, 10**6])
def test_edge_collapse_preserves_diagrams(seed, density, levels):
    graph, rng = nx.gnp_random_graph(22, density, seed=seed), np.random.default_rng(seed)
    tree = gudhi.SimplexTree()
    for u, v, data in graph.edges(data=True):
        data["weight"] = 1 + rng.integers(levels) / levels
        tree.insert([u, v], data["weight"])
    for node in graph:
        tree.insert([node], 0)
    tree.expansion(3)
    tree.compute_persistence(2, persistence_dim_max=tree.dimension() < 3)
    homology = compute_graph_homology(graph)
    assert sum(homology.simplex_counts) < tree.num_simplices()
    for k, diagram in enumerate(homology.diagrams):
        assert diagram.tolist() == sorted(tree.persistence_intervals_in_dimension(k).tolist())


@pytest.mark.parametrize("unit", [1, 1e-12])
@pytest.mark.parametrize(
    "graph", [make_torus(), nx.cycle_graph(5), nx.gnp_random_graph(60, 0.12, 1)]
)
def test_hodge_decomposition_of_random_flow(graph, unit):
    cliques = CliqueComplex(to_adjacency(graph), 2, MEMORY)
    flow = np.random.default_rng(0).standard_normal(cliques.simplex_counts[1])
    decomposition = decompose_flow(cliques, flow * unit)
    components = (
        np.array([decomposition.gradient, decomposition.curl, decomposition.harmonic]) / unit
    )
    np.testing.assert_allclose(components.sum(axis=0), flow, atol=1e-12)
    np.testing.assert_allclose(np.triu(components @ components.T, 1), 0, atol=1e-9)
    np.testing.assert_allclose(
        build_hodge_laplacian(cliques, 1, MEMORY) @ components[2], 0, atol=1e-9
    )
    gradient_operator = cliques.build_boundary_matrix(1).T.toarray()
    np.testing.assert_allclose(
        decomposition.potential / unit, np.linalg.pinv(gradient_operator) @ flow, atol=1e-9
    )


def test_memory_error_reports_size():
    with pytest.raises(TooLargeError, match="10,700 simplices"):
        CliqueComplex(
            to_adjacency(nx.complete_graph(40)), 3, memory=MemoryBudget(10**6, used_bytes=0)
        )
    star = CliqueComplex(to_adjacency(nx.star_graph(1000)), 2, MEMORY)
    with pytest.raises(TooLargeError, match="1,001,000 entries"):
        build_hodge_laplacian(star, 1, memory=MemoryBudget(10**6, used_bytes=0))


def test_edge_collapse_receives_only_triangle_edges(monkeypatch):
    """GUDHI's time grows with the square of a hub's degree."""
    graph = nx.gnp_random_graph(40, 0.15, seed=0)
    graph.add_edges_from((0, leaf) for leaf in range(40, 500))
    nx.set_edge_attributes(graph, {edge: 1 + sum(edge) % 7 for edge in graph.edges}, "weight")
    received_edges, reduce_graph = [], edge_collapse.reduce_graph

    def record_edges(edges):
        received_edges.append(set(map(frozenset, zip(edges.row, edges.col, strict=True))))
        return reduce_graph(edges)

    monkeypatch.setattr(edge_collapse, "reduce_graph", record_edges)
    assert compute_graph_homology(graph).betti == compute_kernel_dimensions(graph, 2)
    assert received_edges[0]
    assert all({*graph[u]} & {*graph[v]} for u, v in received_edges[0])
