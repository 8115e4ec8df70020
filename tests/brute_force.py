"""Reference graphlet counts by enumerating all node subsets, independent of the package."""

from itertools import combinations

import networkx as nx
import numpy as np

# Sorted degrees within the subset -> the graphlet, and the orbit of each degree.
GRAPHLET_BY_DEGREES = {
    (1, 1): (0, {1: 0}),
    (1, 1, 2): (1, {1: 1, 2: 2}),
    (2, 2, 2): (2, {2: 3}),
    (1, 1, 2, 2): (3, {1: 4, 2: 5}),
    (1, 1, 1, 3): (4, {1: 6, 3: 7}),
    (2, 2, 2, 2): (5, {2: 8}),
    (1, 2, 2, 3): (6, {1: 9, 2: 10, 3: 11}),
    (2, 2, 3, 3): (7, {2: 12, 3: 13}),
    (3, 3, 3, 3): (8, {3: 14}),
}


def count_by_brute_force(adjacency):
    """Return orbit counts (n x 15) and graphlet adjacencies (9 x n x n) of a dense 0/1 matrix."""
    n = len(adjacency)
    adjacency_rows = np.asarray(adjacency, int).tolist()
    orbits, matrices = np.zeros((n, 15), int), np.zeros((9, n, n), int)
    for size in (2, 3, 4):
        for nodes in combinations(range(n), size):
            degrees = [sum(adjacency_rows[u][v] for v in nodes) for u in nodes]
            if graphlet := GRAPHLET_BY_DEGREES.get(tuple(sorted(degrees))):
                for u, degree in zip(nodes, degrees, strict=True):
                    orbits[u, graphlet[1][degree]] += 1
                for u, v in combinations(nodes, 2):
                    matrices[graphlet[0], u, v] += 1
    return orbits, matrices + matrices.transpose(0, 2, 1)


def generate_random_network(node_count, density, seed):
    """Generate a G(n, p) graph on nodes 0 to n - 1 that has at least one edge."""
    network = nx.gnp_random_graph(node_count, density, seed=seed)
    network.add_edge(0, 1)
    return network


def compute_ppmi(matrix, window=1, shift=1.0):
    """Compute the PPMI matrix of a dense matrix from its definition."""
    sums = matrix.sum(axis=1, dtype=float)
    inverse = np.divide(1, sums, out=np.zeros(len(sums)), where=sums > 0)
    transitions = matrix * inverse[:, None]
    walks = sum(np.linalg.matrix_power(transitions, r) for r in range(1, window + 1))
    return np.log(np.maximum(sums.sum() / window * walks * inverse / shift, 1))
