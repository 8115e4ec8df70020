"""The solver state between rounds, and its error and orthogonality metrics."""

from dataclasses import dataclass

import numpy as np

from graphsep_spark.linalg.row_blocks import RowBlocks

ROUNDING_ERROR = 3e-7  # of a squared relative error computed from float32 products


@dataclass(frozen=True)
class SolverState:
    """The factors of `X ~ E S P^T`, with `right_gram = P^T P` and the relative error."""

    E: RowBlocks
    S: np.ndarray
    P: RowBlocks
    right_gram: np.ndarray
    error: float
    left_gram: np.ndarray | None = None  # `E^T E`, if the last round computed it


def compute_relative_error(
    squared_norm: float, inner_product: float, squared_fit_norm: float
) -> float:
    """Return `|X - Y| / |X|` from `|X|^2`, `<X, Y>` and `|Y|^2`, without forming Y."""
    return float(
        np.sqrt(max(squared_norm - 2 * inner_product + squared_fit_norm, 0) / squared_norm)
    )


def has_converged(previous: float, current: float, tolerance: float) -> bool:
    """Return whether a squared relative error e fell by at most `tolerance * min(e, 1 - e)`.

    A low-rank factorization explains little of a large sparse matrix, so there the decrease is
    compared with the explained fraction, not the residual.
    """
    return previous - current <= tolerance * min(abs(current), abs(1 - current)) + ROUNDING_ERROR


def compute_column_norms(gram: np.ndarray) -> np.ndarray:
    """Return the column norms from a Gram matrix, with 1 for a zero column."""
    norms = np.sqrt(np.diag(gram))
    return np.where(norms > 0, norms, 1)


def compute_cosines(gram: np.ndarray) -> np.ndarray:
    norms = compute_column_norms(gram)
    return gram / np.outer(norms, norms)


def compute_orthogonality_error(right_gram: np.ndarray) -> float:
    """Return `|P^T P - I|` after normalizing the columns of P."""
    return float(np.linalg.norm(compute_cosines(right_gram) - np.eye(len(right_gram))))
