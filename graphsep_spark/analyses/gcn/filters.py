"""Graph filters: the symmetric matrices `F_k` in a layer `sum_k F_k X W_k`.

Weights are stacked horizontally, `[W_0, W_1, ...]`. No `F_k` above order 1 is materialized.
"""

from dataclasses import dataclass
from itertools import islice

import numpy as np
from scipy import sparse

from graphsep_spark.linalg.products import multiply_block
from graphsep_spark.structure.spectral import iter_chebyshev_terms, normalize_adjacency


def add_self_loops(matrix: sparse.csr_array) -> sparse.csr_array:
    """Return `A + I`, after scaling A to a mean stored entry of 1, as in an adjacency matrix.

    Without the scaling, the self-loops would be negligible beside large graphlet counts.
    """
    mean_entry = matrix.data.mean() if matrix.nnz else 1.0
    return matrix / mean_entry + sparse.eye_array(matrix.shape[0], format="csr")


@dataclass(frozen=True)
class GraphFilter:
    """Either `operator` alone, or its Chebyshev polynomials `T_0` to `T_order`."""

    operator: sparse.csr_array
    order: int | None

    @classmethod
    def from_matrix(cls, matrix: sparse.csr_array, order: int | None) -> "GraphFilter":
        """Build `Dt^-1/2 (A + I) Dt^-1/2` if `order` is None, else polynomials of `L - I`.

        L is the normalized Laplacian; the shift maps its spectrum into [-1, 1].
        """
        operator = (
            normalize_adjacency(add_self_loops(matrix))
            if order is None
            else -normalize_adjacency(matrix)
        )
        return cls(operator.astype(np.float32), order)

    @property
    def term_count(self) -> int:
        return 1 if self.order is None else self.order + 1

    def sum_terms(self, stacked_signals: np.ndarray) -> np.ndarray:
        """Return `sum_k F_k Z_k` for `[Z_0, Z_1, ...]`, by Clenshaw's recurrence."""
        if self.order is None:
            return multiply_block(self.operator, stacked_signals)
        lowest, *middle, current = np.hsplit(stacked_signals, self.term_count)
        previous = np.zeros_like(current)
        for signal in reversed(middle):
            previous, current = current, signal + 2 * (self.operator @ current) - previous
        return lowest + self.operator @ current - previous

    def expand_terms(self, signal: np.ndarray) -> np.ndarray:
        """Return `[F_0 G, F_1 G, ...]` for the signal G: the adjoint of `sum_terms`."""
        if self.order is None:
            return multiply_block(self.operator, signal)
        return np.hstack(list(islice(iter_chebyshev_terms(self.operator, signal), self.term_count)))
