"""Edge collapse that preserves persistent homology. Edge values are positive filtration times."""

import numpy as np
from scipy import sparse
from scipy.sparse.csgraph import minimum_spanning_tree

from graphsep_spark.kernel import kernel

IN_TRIANGLE, NO_TRIANGLE = 1, 2  # state of a retained edge, stored on one of its two entries


def collapse_edges(edges: sparse.coo_matrix) -> tuple[sparse.coo_matrix, np.ndarray]:
    """Return the edges to reduce, and the births of the essential loops that were removed.

    An edge in no triangle cannot collapse or dominate, so it is separated out. Unless it joins two
    components, it creates an essential loop. Stops when a pass removes under 1% of the edges.
    """
    from gudhi.flag_filtration.edge_collapse import reduce_graph

    triangle_free, edge_count = [], edges.nnz
    while True:
        edges, in_no_triangle = _remove_dominated_edges(edges)
        triangle_free.append(in_no_triangle)
        # GUDHI's collapse is slower, but it can also delay an edge, and change its dominator.
        if edges.nnz and np.ptp(edges.data):
            edges = reduce_graph(edges)
        previous_count = edge_count
        edge_count = edges.nnz + sum(matrix.nnz for matrix in triangle_free)
        if edge_count >= 0.99 * previous_count:
            break
    edge_groups = sum(triangle_free[1:], triangle_free[0]), edges
    free_edges, edges = (sparse.triu(matrix + matrix.T, format="csr") for matrix in edge_groups)
    forest = minimum_spanning_tree(free_edges + edges)
    forest_edges = free_edges.multiply((forest + forest.T).sign())
    return sparse.coo_matrix(edges + forest_edges), (free_edges - forest_edges).data


def select_edges(edges: sparse.coo_matrix, selection: np.ndarray) -> sparse.coo_matrix:
    coordinates = edges.row[selection], edges.col[selection]
    return sparse.coo_matrix((edges.data[selection], coordinates), shape=edges.shape)


def _remove_dominated_edges(
    edges: sparse.coo_matrix,
) -> tuple[sparse.coo_matrix, sparse.coo_matrix]:
    """Run one pass and return the remaining edges: those in a triangle, and the others."""
    adjacency = sparse.csr_array(edges + edges.T)
    adjacency.sort_indices()
    arrays = adjacency.indptr.astype(np.int64), adjacency.indices.astype(np.int32), adjacency.data
    states = _classify_edges(*arrays)
    entries = sparse.coo_matrix(adjacency)
    return select_edges(entries, states == IN_TRIANGLE), select_edges(
        entries, states == NO_TRIANGLE
    )


@kernel
def _classify_edges(indptr: np.ndarray, indices: np.ndarray, times: np.ndarray) -> np.ndarray:
    """Return each entry's state, and set the time of every dominated edge uv to infinity.

    w dominates uv if, from the time uv enters, it is adjacent to u, v and all their other common
    neighbors. Each edge scans its lower-degree endpoint's neighbors, so hubs are cheap.
    """
    node_count = len(indptr) - 1
    states = np.zeros(len(indices), np.uint8)
    time_to_u = np.full(node_count, np.inf)  # filtration time of each node's edge to u
    common_neighbors, common_since = np.empty(node_count, np.int32), np.empty(node_count)
    for u in range(node_count):
        for entry in range(indptr[u], indptr[u + 1]):
            time_to_u[indices[entry]] = times[entry]
        for entry in range(indptr[u], indptr[u + 1]):
            v, common_count, reverse_entry = indices[entry], 0, 0
            if (indptr[v + 1] - indptr[v], v) > (indptr[u + 1] - indptr[u], u):
                continue
            for v_entry in range(indptr[v], indptr[v + 1]):
                node = indices[v_entry]
                common_neighbors[common_count] = node
                common_since[common_count] = max(times[entry], times[v_entry], time_to_u[node])
                common_count += common_since[common_count] < np.inf
                reverse_entry = v_entry if node == u else reverse_entry
            states[entry] = IN_TRIANGLE if common_count else NO_TRIANGLE
            for w in range(common_count - 1, -1, -1):  # hubs, the likeliest dominators, come last
                if common_since[w] > times[entry]:
                    continue
                low, stop = indptr[common_neighbors[w]], indptr[common_neighbors[w] + 1]
                for x in range(common_count):
                    if x != w:
                        low = _find_lower_bound(indices, low, stop, common_neighbors[x])
                        if (
                            low == stop
                            or indices[low] != common_neighbors[x]
                            or times[low] > common_since[x]
                        ):
                            break
                else:
                    times[entry] = times[reverse_entry] = time_to_u[v] = np.inf
                    states[entry] = 0
                    break
        for entry in range(indptr[u], indptr[u + 1]):
            time_to_u[indices[entry]] = np.inf
    return states


@kernel
def _find_lower_bound(values: np.ndarray, low: int, high: int, target: int) -> int:
    """Return `searchsorted` of `target` within `values[low:high]`, without creating a slice."""
    while low < high:
        middle = (low + high) >> 1
        low, high = (middle + 1, high) if values[middle] < target else (low, middle)
    return low
