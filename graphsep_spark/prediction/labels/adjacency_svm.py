"""LINK (Zheleva and Getoor 2009): a linear SVM for each class on the adjacency matrix's rows.

With rows of unit length, the scores are `K x`, where `K = R^-1 A A R^-1 + BIAS` and the dual vector
x is zero on hidden nodes. Nonlinear conjugate gradients minimize `penalty x K x` plus the squared
hinge loss against targets of 1 and 0, both minus the class's prior.
"""

from dataclasses import dataclass

import numpy as np

from graphsep_spark.kernel import kernel
from graphsep_spark.linalg.grid import Grid
from graphsep_spark.linalg.row_blocks import RowBlocks
from graphsep_spark.prediction.labels.propagation import LabelBatch

BIAS = np.float32(0.1)  # the square of a constant feature
LINE_SEARCH_STEPS = 2


@dataclass(frozen=True)
class AdjacencySvm:
    """The SVM's scores after each iteration count in `variants`. Early stopping regularizes."""

    adjacency: Grid
    inverse_row_norms: RowBlocks  # R^-1
    penalty: float
    variants: tuple[int, ...]

    def count_columns(self, class_count: int) -> int:
        return class_count

    def solve_batch(self, batch: LabelBatch) -> list[RowBlocks]:
        """Return the targets minus the scores, for each variant. A hidden node's target is 0."""
        penalty, results = np.float32(self.penalty), []
        signs, residuals = batch.build_columns(_encode_signs), batch.build_columns(_center_targets)
        dual, direction, kernel_direction, previous_descent = (
            residuals.transform_blocks(np.multiply, np.float32(0)) for _ in range(4)
        )
        norm, buffer, product, neighbor_sums = np.zeros(residuals.column_count), None, None, None
        for iteration in range(1, self.variants[-1] + 1):
            descent = residuals.transform_blocks(
                _compute_descent, signs, dual, penalty, buffer=buffer
            )
            # product = K @ descent
            product = descent.transform_blocks(np.multiply, self.inverse_row_norms, buffer=product)
            neighbor_sums = self.adjacency.multiply(product, buffer=neighbor_sums)
            product = self.adjacency.multiply(neighbor_sums, buffer=product)
            shift = BIAS * descent.sum_blocks(np.sum, 0).astype(np.float32)
            product = product.transform_blocks(
                _scale_and_shift, self.inverse_row_norms, shift, buffer=product
            )
            previous_norm = norm
            norm, overlap = product.sum_blocks(_compute_dot_products, descent, previous_descent)
            beta = _divide_unconverged(
                np.maximum(norm - overlap, 0), previous_norm
            )  # Polak-Ribiere
            direction = descent.transform_blocks(_add_columns, direction, beta, buffer=direction)
            kernel_direction = product.transform_blocks(
                _add_columns, kernel_direction, beta, buffer=kernel_direction
            )
            penalty_slope, penalty_curvature = penalty * kernel_direction.sum_blocks(
                _compute_dot_products, dual, direction
            )
            step = np.zeros(residuals.column_count, np.float32)
            for _ in range(LINE_SEARCH_STEPS):
                slope, curvature = kernel_direction.sum_blocks(
                    _compute_line_derivatives, residuals, signs, step
                )
                step = step + _divide_unconverged(
                    slope - penalty_slope - step * penalty_curvature, curvature + penalty_curvature
                )
            dual = dual.transform_blocks(_add_columns, direction, step, buffer=dual)
            residuals = residuals.transform_blocks(
                _add_columns, kernel_direction, -step, buffer=residuals
            )
            previous_descent, buffer = descent, previous_descent
            if iteration in self.variants:
                results.append(residuals.transform_blocks(np.positive))
        return results

    @staticmethod
    def compute_scores(results: list[np.ndarray], prior: np.ndarray) -> np.ndarray:
        return prior - np.stack(results)


def _encode_signs(targets: np.ndarray, is_visible: np.ndarray, _: np.ndarray) -> np.ndarray:
    return 2.0 * targets - is_visible


def _center_targets(targets: np.ndarray, is_visible: np.ndarray, prior: np.ndarray) -> np.ndarray:
    return (targets - prior) * is_visible


def _divide_unconverged(numerator: np.ndarray, denominator: np.ndarray) -> np.ndarray:
    """Return the float32 ratio, or zero for a column that has converged."""
    ratio = np.divide(
        numerator, denominator, out=np.zeros_like(numerator), where=denominator > 1e-10
    )
    return ratio.astype(np.float32)


@kernel
def _compute_descent(
    residuals: np.ndarray, signs: np.ndarray, dual: np.ndarray, penalty: np.float32, out: np.ndarray
) -> None:
    for i in range(len(out)):
        for j in range(out.shape[1]):
            violation = residuals[i, j] if residuals[i, j] * signs[i, j] > 0 else np.float32(0)
            out[i, j] = violation - penalty * dual[i, j]


@kernel
def _scale_and_shift(
    block: np.ndarray, row_scales: np.ndarray, shift: np.ndarray, out: np.ndarray
) -> None:
    for i in range(len(out)):
        scale = row_scales[i, 0]
        for j in range(len(shift)):
            out[i, j] = scale * block[i, j] + shift[j]


@kernel
def _compute_dot_products(block: np.ndarray, first: np.ndarray, second: np.ndarray) -> np.ndarray:
    """Return the column-wise dot products of `block` with `first` and with `second`."""
    sums = np.zeros((2, block.shape[1]), np.float32)
    for i in range(len(block)):
        for j in range(block.shape[1]):
            sums[0, j] += block[i, j] * first[i, j]
            sums[1, j] += block[i, j] * second[i, j]
    return sums


@kernel
def _compute_line_derivatives(
    direction: np.ndarray, residuals: np.ndarray, signs: np.ndarray, step: np.ndarray
) -> np.ndarray:
    """Return the negative slope and the curvature of the loss at `step` along `direction`."""
    sums = np.zeros((2, len(step)), np.float32)
    for i in range(len(direction)):
        for j in range(len(step)):
            residual = residuals[i, j] - step[j] * direction[i, j]
            change = direction[i, j] if residual * signs[i, j] > 0 else np.float32(0)
            sums[0, j] += change * residual
            sums[1, j] += change * change
    return sums


@kernel
def _add_columns(
    block: np.ndarray, other: np.ndarray, column_weights: np.ndarray, out: np.ndarray
) -> None:
    for i in range(len(out)):
        for j in range(len(column_weights)):
            out[i, j] = block[i, j] + column_weights[j] * other[i, j]
