"""The "fast" solver: coordinate descent with an orthogonality penalty on P.

Any non-negative E S is itself a valid E, so S can be diagonal without loss of generality. The
solver updates W = E S, and `compute_mixing_scales` splits W after the last round.
"""

from dataclasses import replace
from typing import Any

import numpy as np

from graphsep_spark.factorize.kernels import MIN_VALUE, run_coordinate_descent
from graphsep_spark.factorize.orthogonality import compute_orthogonality_penalty
from graphsep_spark.factorize.scaled_matrix import ScaledMatrix
from graphsep_spark.factorize.state import (
    SolverState,
    compute_column_norms,
    compute_cosines,
    compute_relative_error,
)
from graphsep_spark.linalg.row_blocks import RowBlocks

SWEEP_COUNT = 3
SPARSIFY_THRESHOLD = np.float32(0.1)
PROXIMAL_WEIGHT = 1e-6  # keeps a column unchanged if the objective does not depend on it


def update_right_factor(
    matrix: ScaledMatrix, state: SolverState, l1: float, l2: float
) -> SolverState:
    """Update P by coordinate descent, normalize its columns, and store their norms in S."""
    target = matrix.multiply_transposed(state.E)
    left_gram = state.E.compute_gram() if state.left_gram is None else state.left_gram
    penalty = compute_orthogonality_penalty(
        state.right_gram, left_gram, state.P.compute_cross_product(target), state.error
    )
    proximal = PROXIMAL_WEIGHT * (np.diag(left_gram) + PROXIMAL_WEIGHT * matrix.squared_norm)
    # Cosines are scale-invariant; this term cancels the part of the penalty that shrinks columns.
    linear_weights = (penalty * compute_cosines(state.right_gram)).sum(axis=0) + proximal
    right = _solve_rows(
        state.P,
        np.ones(len(left_gram)),
        target,
        0,
        left_gram + penalty + np.diag(proximal),
        linear_weights,
    )
    del target
    right_gram = right.compute_gram()
    norms = compute_column_norms(right_gram)
    right = right.transform_blocks(np.divide, norms.astype(np.float32), buffer=right)
    return replace(state, S=np.diag(norms), P=right, right_gram=compute_cosines(right_gram))


def update_left_factor(
    matrix: ScaledMatrix, state: SolverState, l1: float, l2: float
) -> SolverState:
    """Update W = E S by coordinate descent, reset S to I, and compute the error."""
    product, proximal = matrix.multiply(state.P), np.full(len(state.S), PROXIMAL_WEIGHT)
    hessian = state.right_gram + np.diag(proximal + l2)
    left = _solve_rows(state.E, np.diag(state.S), product, l1, hessian, proximal)
    left_gram = left.compute_gram()
    squared_fit_norm = np.sum(left_gram * state.right_gram)
    error = compute_relative_error(
        matrix.squared_norm, left.compute_inner_product(product), squared_fit_norm
    )
    return replace(state, E=left, S=np.eye(len(state.S)), error=error, left_gram=left_gram)


def _solve_rows(
    initial: RowBlocks,
    initial_scales: np.ndarray,
    target: RowBlocks,
    l1: float,
    hessian: np.ndarray,
    linear_weights: np.ndarray,
) -> RowBlocks:
    initial_scales, hessian, linear_weights = (
        array.astype(np.float32) for array in (initial_scales, hessian, linear_weights)
    )
    hessian[hessian < MIN_VALUE] = 0  # avoids denormal products; the diagonal is always larger
    arguments = initial_scales, target, np.float32(l1), hessian, linear_weights, SWEEP_COUNT
    return initial.transform_blocks(_solve_block, *arguments, buffer=initial)


def _solve_block(*arguments: Any, out: Any) -> None:
    """Call the kernel. Submitted directly, it would be pickled and recompiled by each worker."""
    run_coordinate_descent(*(*arguments, out))


def sparsify_factors(state: SolverState) -> SolverState:
    """Zero the small entries of each row of the initial factors, to speed up the descent."""
    right = state.P.transform_blocks(_drop_small_entries, buffer=state.P)
    left = state.E.transform_blocks(_drop_small_entries, buffer=state.E)
    return replace(state, E=left, P=right, right_gram=right.compute_gram())


def _drop_small_entries(block: np.ndarray, out: np.ndarray) -> None:
    np.multiply(block, block >= SPARSIFY_THRESHOLD * block.max(axis=1, keepdims=True), out=out)


def compute_mixing_scales(left_gram: np.ndarray) -> np.ndarray:
    """Return the diagonal of S from `left_gram`, which is `W^T W`.

    As in an SVD embedding, E and S each take the square root of a column's norm.
    """
    sqrt_norms = np.sqrt(compute_column_norms(left_gram))
    return (sqrt_norms / sqrt_norms.mean()).astype(np.float32)
