"""A one-vs-rest linear SVM that fits every class at once, in float32 BLAS.

Per class it minimises `|w|^2 / 2 + C * sum(max(0, 1 - y (w.x + b))^2)`, as scikit-learn's
LinearSVC does, except that the intercept is free. The solver is conjugate gradients with an exact
line search, preconditioned by the features' Gram matrix and started from ridge regression.
"""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
from scipy import linalg, sparse

from graphsep_spark.kernel import kernel, summing_kernel
from graphsep_spark.linalg import lapack

_BATCH_CELLS, _MIN_BATCH_CLASSES = 2**20, 32  # nodes times classes; classes
_MAX_ITERATIONS = 200
_BLAS_CLASS_THRESHOLD = 6  # up to this, BLAS spends longer packing than multiplying


@dataclass(frozen=True)
class PrincipalAxes:
    """The principal axes of centered features, plus one for the intercept.

    They are only a preconditioner, so the axes of all rows can be used to fit a subset.
    """

    variances: np.ndarray
    basis: np.ndarray

    @classmethod
    def from_features(cls, features: np.ndarray) -> "PrincipalAxes":
        """Compute the axes from the eigendecomposition of the Gram matrix."""
        spectrum, basis = lapack.compute_eigenpairs(features.T @ features)
        variances = np.append(np.maximum(spectrum, 0) / len(features), np.float32(1))
        return cls(variances, linalg.block_diag(basis, np.float32(1)))


def fit_linear_svms(
    features: np.ndarray,
    axes: PrincipalAxes,
    label_matrix: sparse.csr_array,
    costs: Sequence[float],
    tolerance: float = 3e-4,
) -> np.ndarray:
    """Return weights of shape (costs, classes, columns + 1), with the intercept last.

    A class has converged when a step lowers its objective by a fraction under `tolerance`. Each
    cost is warm-started from the previous solution.
    """
    node_count, class_count = label_matrix.shape
    spectrum, basis = axes.variances * np.float32(node_count), axes.basis
    class_rows = sparse.csr_array(label_matrix.T)
    weights_by_cost = np.empty((len(costs), class_count, len(spectrum)), np.float32)
    batch_size = max(_MIN_BATCH_CLASSES, _BATCH_CELLS // node_count)
    for start in range(0, class_count, batch_size):
        batch = slice(start, start + batch_size)
        signs = np.where(class_rows[batch].toarray(), np.float32(1), np.float32(-1))
        problem = _SvmProblem(features, signs, spectrum, basis)
        weights = problem.solve_ridge(costs[0])
        for index, cost in enumerate(costs):
            problem.minimize_objective(weights, cost, tolerance)
            weights_by_cost[index, batch] = weights
    return weights_by_cost


def compute_decision_values(weights: np.ndarray, features: np.ndarray) -> np.ndarray:
    """Return `w.x + b`, with shape (rows, classes)."""
    return features @ weights[:, :-1].T + weights[:, -1]


class _SvmProblem:
    """The objectives of a batch of classes, divided by 2C. Arrays have one row per class."""

    def __init__(
        self, features: np.ndarray, signs: np.ndarray, spectrum: np.ndarray, basis: np.ndarray
    ) -> None:
        self.features, self.signs, self.spectrum, self.basis = features, signs, spectrum, basis

    def solve_ridge(self, cost: float) -> np.ndarray:
        """Return the ridge regression weights, which initialize the solver."""
        return self._apply_preconditioner(
            self._project_residuals(self.signs, self.signs.size),
            np.float32(1),
            self._build_penalty(cost),
        )

    def minimize_objective(self, weights: np.ndarray, cost: float, tolerance: float) -> None:
        """Update `weights` in place by preconditioned nonlinear conjugate gradients."""
        penalty = self._build_penalty(cost)
        active_classes, signs = np.arange(len(weights)), self.signs
        errors = signs - self._compute_outputs(weights)
        residuals = errors * (errors * signs > 0)
        support_counts = np.count_nonzero(residuals, axis=1)
        direction, previous_descent = np.zeros_like(weights), np.zeros_like(weights)
        previous_norm = np.full(len(weights), np.inf, np.float32)
        for _ in range(_MAX_ITERATIONS):
            current = weights[active_classes]
            descent = self._project_residuals(residuals, support_counts.sum()) - penalty * current
            # Only the nodes inside the margin contribute to the Hessian.
            support_fraction = (support_counts + 1) / residuals.shape[1]
            preconditioned = self._apply_preconditioner(
                descent, support_fraction[:, None].astype(np.float32), penalty
            )
            polak_ribiere = (
                _compute_row_dots(preconditioned, descent - previous_descent) / previous_norm
            )
            direction = preconditioned + np.maximum(polak_ribiere, 0)[:, None] * direction
            previous_descent = descent
            previous_norm = _compute_row_dots(preconditioned, descent) + np.float32(1e-30)
            slope = _compute_row_dots(penalty * direction, current)
            curvature = _compute_row_dots(penalty * direction, direction)
            output_deltas = self._compute_outputs(direction)
            steps = _search_step_sizes(
                errors, output_deltas, signs, slope, curvature, residuals, support_counts
            )
            weights[active_classes] = current + steps[:, None] * direction
            objective = _compute_row_dots(residuals, residuals) + _compute_row_dots(
                penalty * current, current
            )
            is_active = steps * _compute_row_dots(descent, direction) > tolerance * objective
            if not is_active.any():
                return
            if not is_active.all():
                state = (
                    active_classes,
                    signs,
                    errors,
                    residuals,
                    support_counts,
                    direction,
                    previous_descent,
                    previous_norm,
                )
                (
                    active_classes,
                    signs,
                    errors,
                    residuals,
                    support_counts,
                    direction,
                    previous_descent,
                    previous_norm,
                ) = (rows[is_active] for rows in state)

    def _build_penalty(self, cost: float) -> np.ndarray:
        """Return the L2 coefficient of each weight, which is zero for the intercept."""
        return np.append(np.full(len(self.spectrum) - 1, 0.5 / cost), 0).astype(np.float32)

    def _compute_outputs(self, weights: np.ndarray) -> np.ndarray:
        """Return `weights @ features.T` plus the intercept, with shape (classes, nodes)."""
        if len(weights) <= _BLAS_CLASS_THRESHOLD:
            values = _multiply_small_batch(weights, self.features)
        else:
            values = weights[:, :-1] @ self.features.T
        values += weights[:, -1:]
        return values

    def _project_residuals(self, residuals: np.ndarray, nonzero_count: int) -> np.ndarray:
        """Return `residuals @ features`, with the residual sums as the intercept column."""
        is_sparse = nonzero_count <= (_BLAS_CLASS_THRESHOLD + len(residuals) / 10) * len(
            self.features
        )
        product = (_multiply_sparse_residuals if is_sparse else np.matmul)(residuals, self.features)
        return np.column_stack([product, residuals.sum(axis=1)])

    def _apply_preconditioner(
        self, descent: np.ndarray, support_fraction: np.ndarray | np.float32, penalty: np.ndarray
    ) -> np.ndarray:
        """Multiply `descent` by the inverse of the approximate Hessian."""
        return (descent @ self.basis / (support_fraction * self.spectrum + penalty)) @ self.basis.T


def _compute_row_dots(left: np.ndarray, right: np.ndarray) -> np.ndarray:
    return np.einsum("ij,ij->i", left, right)


@summing_kernel
def _multiply_small_batch(weights: np.ndarray, features: np.ndarray) -> np.ndarray:
    """Return `weights @ features.T` without the intercept, in one pass over the features."""
    values = np.empty((len(weights), len(features)), np.float32)
    for i in range(len(features)):
        for c in range(len(weights)):
            value = np.float32(0)
            for k in range(features.shape[1]):
                value += weights[c, k] * features[i, k]
            values[c, i] = value
    return values


@kernel
def _multiply_sparse_residuals(residuals: np.ndarray, features: np.ndarray) -> np.ndarray:
    """Return `residuals @ features`, skipping zero residuals."""
    sums = np.zeros((len(residuals), features.shape[1]), np.float32)
    for i in range(len(features)):
        for c in range(len(residuals)):
            residual = residuals[c, i]
            if residual != 0:
                for k in range(features.shape[1]):
                    sums[c, k] += residual * features[i, k]
    return sums


@summing_kernel
def _search_step_sizes(
    errors: np.ndarray,
    output_deltas: np.ndarray,
    signs: np.ndarray,
    slope: np.ndarray,
    curvature: np.ndarray,
    residuals: np.ndarray,
    support_counts: np.ndarray,
) -> np.ndarray:
    """Return each class's optimal step size, by safeguarded Newton iterations.

    Updates `errors`, `residuals` and their non-zero `support_counts` in place.
    """
    steps, zero = np.zeros(len(errors), np.float32), np.float32(0)
    for c in range(len(errors)):
        step, low, high = 0.0, 0.0, np.inf
        for _ in range(30):
            trial_step, loss_descent, loss_curvature = np.float32(step), zero, zero
            for i in range(errors.shape[1]):
                error = errors[c, i] - trial_step * output_deltas[c, i]
                delta = output_deltas[c, i] if error * signs[c, i] > 0 else zero
                loss_descent += error * delta
                loss_curvature += delta * delta
            first_derivative = slope[c] + step * curvature[c] - loss_descent
            second_derivative = curvature[c] + loss_curvature + 1e-30
            if first_derivative < 0:
                low = step
            else:
                high = step
            previous_step, step = step, step - first_derivative / second_derivative
            if not low <= step <= high:  # Newton's method can cycle on a piecewise quadratic
                step = (low + high) / 2
            if abs(step - previous_step) <= 0.02 * step:
                break
        trial_step, support_count = np.float32(step), 0
        for i in range(errors.shape[1]):
            errors[c, i] = error = errors[c, i] - trial_step * output_deltas[c, i]
            residuals[c, i] = error if error * signs[c, i] > 0 else zero
            support_count += error * signs[c, i] > 0
        steps[c], support_counts[c] = trial_step, support_count
    return steps
