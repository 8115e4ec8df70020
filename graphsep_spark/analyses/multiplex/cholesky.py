"""Sparse approximate Cholesky factorization of a Laplacian (Kyng and Sachdeva).

Eliminating a row joins its neighbors in a clique. A random tree with the same expected weights
replaces the clique, so the number of edges never grows.
"""

from collections.abc import Callable
from functools import partial

import numpy as np
from scipy import sparse

from graphsep_spark.kernel import kernel


def build_preconditioner(
    laplacian: sparse.csr_array, min_pivot: float, rng: np.random.Generator
) -> Callable[[np.ndarray], np.ndarray]:
    """Return a function that approximately solves `laplacian @ x = b`.

    The graph must be connected. Rows are eliminated in order, so sort them by ascending length.
    """
    edges = sparse.triu(laplacian, k=1, format="coo")
    endpoints = edges.row.astype(np.int64), edges.col.astype(np.int64)
    rows, columns, multipliers, pivots = _eliminate_rows(
        *endpoints, -edges.data, laplacian.shape[0], rng
    )
    scales = 1 / np.maximum(pivots, min_pivot)
    scales[-1] = 0  # the last row has no edge left: it is grounded
    return partial(_solve_factored, rows, columns, multipliers, scales)


@kernel
def _eliminate_rows(
    low: np.ndarray, high: np.ndarray, weights: np.ndarray, row_count: int, rng: np.random.Generator
) -> tuple[np.ndarray, np.ndarray, np.ndarray, np.ndarray]:
    """Return the factor's (rows, columns, multipliers) and pivots. Overwrites the edges."""
    # Each edge is stored in a linked list at its lower endpoint.
    head, next_edge = np.full(row_count, -1), np.empty(len(low), np.int64)
    for edge in range(len(low)):
        next_edge[edge], head[low[edge]] = head[low[edge]], edge
    rows, columns, multipliers = (
        [np.uint32(0)][:0],
        [np.uint32(0)][:0],
        [0.0][:0],
    )  # typed, and empty
    pivots, cumulative_weights = np.zeros(row_count), np.zeros(row_count)
    edge_to, merged = np.full(row_count, -1), np.empty(row_count, np.int64)
    for row in range(row_count - 1):
        neighbor_count, edge = 0, head[row]
        while edge >= 0:
            if edge_to[high[edge]] < 0:
                edge_to[high[edge]] = merged[neighbor_count] = edge
                neighbor_count += 1
            else:
                weights[edge_to[high[edge]]] += weights[edge]
            edge = next_edge[edge]
        star = merged[:neighbor_count][np.argsort(weights[merged[:neighbor_count]])]
        for i, edge in enumerate(star):
            pivots[row] = cumulative_weights[i] = pivots[row] + weights[edge]
            edge_to[high[edge]] = -1
        for i, edge in enumerate(star):
            rows.append(np.uint32(row))
            columns.append(np.uint32(high[edge]))
            multipliers.append(weights[edge] / pivots[row])
            if i < neighbor_count - 1:  # reconnect this endpoint to a sampled heavier neighbor
                remaining_weight = pivots[row] - cumulative_weights[i]
                sampled = np.searchsorted(
                    cumulative_weights[i + 1 : neighbor_count - 1],
                    cumulative_weights[i] + rng.random() * remaining_weight,
                )
                u, v = high[edge], high[star[i + 1 + sampled]]
                lower, high[edge] = min(u, v), max(u, v)
                weights[edge] *= remaining_weight / pivots[row]
                next_edge[edge], head[lower] = head[lower], edge
    return np.array(rows), np.array(columns), np.array(multipliers), pivots


@kernel
def _solve_factored(
    rows: np.ndarray,
    columns: np.ndarray,
    multipliers: np.ndarray,
    scales: np.ndarray,
    rhs: np.ndarray,
) -> np.ndarray:
    """Apply forward substitution, diagonal scaling and back substitution to `rhs`."""
    solution = rhs.copy()
    for i in range(len(rows)):
        solution[columns[i]] += multipliers[i] * solution[rows[i]]
    for row in range(len(scales)):
        solution[row] *= scales[row]
    for i in range(len(rows) - 1, -1, -1):
        solution[rows[i]] += multipliers[i] * solution[columns[i]]
    return solution
