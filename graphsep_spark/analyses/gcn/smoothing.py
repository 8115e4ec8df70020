"""Measure over-smoothing: the convergence rate of features under repeated propagation."""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np
import pyarrow as pa
from scipy import sparse
from scipy.sparse.csgraph import connected_components
from scipy.sparse.linalg import LinearOperator, eigsh

from graphsep_spark.analyses.gcn.filters import add_self_loops
from graphsep_spark.analyses.gcn.network import AttributedGraph, Features
from graphsep_spark.linalg.blocks import to_dense
from graphsep_spark.linalg.products import multiply_block
from graphsep_spark.runtime.resources import Resources
from graphsep_spark.runtime.thread_limits import use_single_thread
from graphsep_spark.runtime.workers import Workers
from graphsep_spark.storage.output import Output
from graphsep_spark.structure.spectral import (
    COLUMN_BATCH_SIZE,
    MAX_DENSE_NODES,
    normalize_adjacency,
    split_columns,
)
from graphsep_spark.summary_records import Approximation, SummaryFields, SummaryRecord

MAX_COLUMNS = 256  # wider features are randomly projected, preserving expected norms
ROUNDING_TOLERANCE = 1e-6  # a relative residual below this is float32 rounding error


@dataclass(frozen=True)
class SmoothingCurve:
    """`measured[k]` is the distance of `Ah^k X` from its limit, relative to that of X."""

    measured: np.ndarray
    mu_2: float  # in magnitude; the largest over the connected components
    projected: bool

    @property
    def bound(self) -> np.ndarray:
        return self.mu_2 ** np.arange(len(self.measured))


@dataclass(frozen=True)
class SmoothingSummary(SummaryFields):
    """The magnitude of the propagation matrix's second eigenvalue."""

    section = "gcn"
    mu_2: float


def write_smoothing(
    resources: Resources,
    output: Output,
    matrix: sparse.csr_array,
    graph: AttributedGraph,
    step_count: int,
    seed: int,
) -> list[SummaryRecord]:
    """Write the table `gcn_smoothing` and return its summary records."""
    with resources.time_step("over-smoothing"):
        curve = measure_over_smoothing(
            matrix, graph.features, step_count, Workers(resources.thread_count), seed
        )
    columns = {"step": range(step_count + 1), "measured": curve.measured, "bound": curve.bound}
    output.write_table("gcn_smoothing", pa.table(columns))
    approximations = (
        [Approximation.PROJECTED_SMOOTHING(columns=MAX_COLUMNS)] if curve.projected else []
    )
    return [SmoothingSummary(curve.mu_2), *approximations]


def measure_over_smoothing(
    matrix: sparse.csr_array, features: Features, step_count: int, workers: Workers, seed: int
) -> SmoothingCurve:
    """Measure the distance of `Ah^k X` from its limit, for k = 0 to `step_count`.

    The limit is the projection of X onto `Dt^1/2 1` within each connected component.
    """
    matrix_with_loops = add_self_loops(matrix)
    propagation = normalize_adjacency(matrix_with_loops)
    limit_basis = _build_limit_basis(matrix_with_loops)
    propagation32, projection32, negated_basis32 = (
        sparse.csr_array(operand, dtype=np.float32)
        for operand in (propagation, limit_basis.T, -limit_basis)
    )
    width = features.shape[1]
    projected = width > MAX_COLUMNS

    def subtract_limit(signal: np.ndarray) -> np.ndarray:
        return signal - limit_basis @ (limit_basis.T @ signal)

    def measure_strip(strip: slice) -> np.ndarray:
        if projected:
            rng = np.random.default_rng([seed, strip.start])
            columns = features @ rng.standard_normal((width, COLUMN_BATCH_SIZE), dtype=np.float32)
        else:
            columns = to_dense(features[:, strip])
        signal = np.ascontiguousarray(subtract_limit(columns), np.float32)
        decay_ratios = np.zeros(step_count + 1)
        min_norm = ROUNDING_TOLERANCE * np.linalg.norm(columns)
        for k in range(step_count + 1):
            if (norm := np.linalg.norm(signal)) <= (ROUNDING_TOLERANCE if k else min_norm):
                break
            decay_ratios[k] = norm
            # Subtract the limit at every step, or rounding error would never decay. Normalizing to
            # unit length keeps the residual within the range of float32.
            signal = multiply_block(
                propagation32,
                signal,
                addend=multiply_block(negated_basis32, multiply_block(projection32, signal)),
                scale=1 / norm,
            )
        return decay_ratios.cumprod()

    distances = np.linalg.norm(
        workers.map(measure_strip, split_columns(min(width, MAX_COLUMNS))), axis=0
    )
    with use_single_thread():  # ARPACK's products are too small to parallelize
        mu_2 = _compute_spectral_radius(
            lambda x: subtract_limit(propagation @ x), matrix.shape[0], seed
        )
    return SmoothingCurve(distances / (distances[0] or 1), mu_2, projected)


def _compute_spectral_radius(
    matvec: Callable[[np.ndarray], np.ndarray], node_count: int, seed: int
) -> float:
    """Return the largest eigenvalue magnitude of the symmetric operator `matvec`."""
    start = np.random.default_rng(seed).standard_normal(node_count)
    if node_count <= MAX_DENSE_NODES:
        eigenvalues = np.linalg.eigvalsh(matvec(np.eye(node_count)))
    elif np.linalg.norm(matvec(start)) <= 1e-12 * np.linalg.norm(start):
        return 0.0  # disjoint cliques; ARPACK cannot start on a zero operator
    else:
        operator = LinearOperator((node_count, node_count), matvec, dtype=float)
        eigenvalues = eigsh(operator, k=1, v0=start, ncv=48, tol=1e-6, return_eigenvectors=False)
    return float(np.abs(eigenvalues).max())


def _build_limit_basis(matrix_with_loops: sparse.csr_array) -> sparse.csr_array:
    """Return one unit column per component, spanning Ah's eigenspace for the eigenvalue 1."""
    _, component = connected_components(matrix_with_loops, directed=False)
    degrees = matrix_with_loops.sum(axis=1)
    entries = np.sqrt(degrees / np.bincount(component, degrees)[component])
    return sparse.csr_array((entries, (np.arange(len(degrees)), component)))
