"""The clique complex of a graph, and its boundary matrices."""

import numpy as np
from scipy import sparse

from graphsep_spark.kernel import kernel
from graphsep_spark.runtime.limits import MemoryBudget

MEMORY_REMEDY = "lower --max-betti or keep fewer edges"


class CliqueComplex:
    """`simplices[k]` holds the (k+1)-cliques, as increasing rows in lexicographic order.

    A simplex is oriented by its row. Each dimension is counted before it is enumerated, and
    TooLargeError is raised if `simplex_bytes` per simplex would exceed `memory`. Enumeration is
    fastest when nodes are numbered by degree.
    """

    def __init__(
        self,
        adjacency: sparse.sparray,
        dimension: int,
        memory: MemoryBudget,
        simplex_bytes: int = 200,
    ) -> None:
        upper = sparse.csr_array(sparse.triu(adjacency, k=1))
        upper.sort_indices()
        arrays = upper.indptr.astype(np.int64), upper.indices.astype(np.int32)
        self.node_count = upper.shape[0]
        self.simplices = [np.arange(self.node_count, dtype=np.int32)[:, None]]
        for k in range(1, dimension + 1):
            clique_count = _extend_cliques(
                *arrays, self.simplices[-1], np.empty((0, k + 1), np.int32)
            )
            simplex_count = sum(self.simplex_counts) + clique_count
            description = f"A clique complex of {simplex_count:,} simplices up to dimension {k}"
            self.estimated_bytes = simplex_count * simplex_bytes
            memory.require_bytes(self.estimated_bytes, description, MEMORY_REMEDY)
            self.simplices.append(np.empty((clique_count, k + 1), np.int32))
            _extend_cliques(*arrays, self.simplices[-2], self.simplices[-1])

    @property
    def simplex_counts(self) -> list[int]:
        return [len(rows) for rows in self.simplices]

    def build_boundary_matrix(self, k: int) -> sparse.csr_array:
        """Return B_k: one column per k-simplex, with (-1)^i at the face without its i-th node."""
        if k == 0:
            return sparse.csr_array((0, self.node_count))
        rows = self.simplices[k]
        faces = [self.find_simplex_indices(np.delete(rows, i, axis=1)) for i in range(k + 1)]
        signs = np.repeat((-1.0) ** np.arange(k + 1), len(rows))
        columns = np.tile(np.arange(len(rows)), k + 1)
        shape = self.simplex_counts[k - 1], len(rows)
        return sparse.csr_array((signs, (np.concatenate(faces), columns)), shape=shape)

    def find_simplex_indices(self, rows: np.ndarray) -> np.ndarray:
        """Return each row's index in its dimension's list, or its insertion point if absent."""
        if rows.shape[1] == 1:
            return rows[:, 0].astype(np.int64)
        return np.searchsorted(
            self._encode_sort_keys(self.simplices[rows.shape[1] - 1]), self._encode_sort_keys(rows)
        )

    def _encode_sort_keys(self, rows: np.ndarray) -> np.ndarray:
        # The prefix is encoded by its index, so keys fit 64 bits in any dimension.
        return self.find_simplex_indices(rows[:, :-1]) * self.node_count + rows[:, -1]


@kernel
def _extend_cliques(
    indptr: np.ndarray, higher_neighbors: np.ndarray, cliques: np.ndarray, out: np.ndarray
) -> int:
    """Count the cliques with one more node, and write them to `out` if it has rows.

    `higher_neighbors` is sorted per node. `cliques` is complete and sorted, so the nodes that can
    extend a clique are the last nodes of the following rows with the same prefix.
    """
    clique_size = cliques.shape[1]
    marked = np.full(len(indptr) - 1, -1, np.int64)  # start of the prefix group with the node
    clique_count = start = stop = 0
    for row in range(len(cliques)):
        if row == stop:
            start = row
            while stop < len(cliques) and _has_same_prefix(cliques, row, stop):
                marked[cliques[stop, -1]] = start
                stop += 1
        last_node = cliques[row, -1]
        for node in higher_neighbors[indptr[last_node] : indptr[last_node + 1]]:
            if marked[node] == start:
                if len(out):
                    for i in range(clique_size):
                        out[clique_count, i] = cliques[row, i]
                    out[clique_count, clique_size] = node
                clique_count += 1
    return clique_count


@kernel
def _has_same_prefix(cliques: np.ndarray, row: int, other_row: int) -> bool:
    i = cliques.shape[1] - 2
    while i >= 0 and cliques[row, i] == cliques[other_row, i]:
        i -= 1
    return i < 0
