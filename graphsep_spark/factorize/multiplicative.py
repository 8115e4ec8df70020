"""The "textbook" solver: multiplicative updates (Ding, Li, Peng and Park 2006)."""

from dataclasses import replace

import numpy as np

from graphsep_spark.factorize.kernels import MIN_VALUE
from graphsep_spark.factorize.scaled_matrix import ScaledMatrix
from graphsep_spark.factorize.state import SolverState, compute_relative_error

MIN_ENTRY = np.float32(1e-10)  # a product of three entries must not be denormal


def update_left_multiplicative(
    matrix: ScaledMatrix, state: SolverState, l1: float, l2: float
) -> SolverState:
    """Update E and then S."""
    S, regularized_gram = state.S, state.right_gram + l2 * np.eye(len(state.S))
    product = matrix.multiply(state.P)
    coefficients = (S.T, S @ regularized_gram @ S.T, l1 * S.sum(axis=1))
    E = state.E.transform_blocks(
        _update_e, product, *(array.astype(np.float32) for array in coefficients)
    )
    denominator = E.compute_gram() @ S @ regularized_gram
    if l1:
        denominator += l1 * E.sum_blocks(np.sum, 0)[:, None]
    return replace(state, E=E, S=_apply_update(S, E.compute_cross_product(product), denominator))


def update_right_multiplicative(
    matrix: ScaledMatrix, state: SolverState, l1: float, l2: float
) -> SolverState:
    """Update P and compute the relative error."""
    target = matrix.multiply_transposed(state.E).multiply(state.S)
    P = state.P.transform_blocks(
        _update_p, target, state.P.compute_cross_product(target).astype(np.float32)
    )
    right_gram = P.compute_gram()
    squared_fit_norm = np.sum(state.S.T @ state.E.compute_gram() @ state.S * right_gram)
    error = compute_relative_error(
        matrix.squared_norm, P.compute_inner_product(target), squared_fit_norm
    )
    return replace(state, P=P, right_gram=right_gram, error=error)


def _update_e(
    E: np.ndarray,
    product: np.ndarray,
    S_transposed: np.ndarray,
    hessian: np.ndarray,
    l1_gradient: np.ndarray,
    out: np.ndarray,
) -> None:
    _apply_update(E, product @ S_transposed, np.add(E @ hessian, l1_gradient, out=out))


def _update_p(P: np.ndarray, target: np.ndarray, multipliers: np.ndarray, out: np.ndarray) -> None:
    _apply_update(P, target, np.matmul(P, multipliers, out=out))


def _apply_update(factor: np.ndarray, numerator: np.ndarray, denominator: np.ndarray) -> np.ndarray:
    """Return `factor * sqrt(numerator / denominator)`, overwriting `denominator`."""
    ratio = np.divide(
        numerator, np.maximum(denominator, MIN_VALUE, out=denominator), out=denominator
    )
    np.multiply(np.sqrt(ratio, out=ratio), factor, out=ratio)
    return np.maximum(ratio, MIN_ENTRY, out=ratio)
