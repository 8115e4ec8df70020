"""Orthogonal non-negative matrix tri-factorization, `X ~ E S P^T`, on row blocks."""

import uuid
from contextlib import ExitStack
from dataclasses import dataclass, replace
from typing import Any, Literal, TypeVar, cast

import numpy as np

from graphsep_spark.errors import InputError
from graphsep_spark.factorize.checkpoints import Checkpoint, CheckpointManager
from graphsep_spark.factorize.coordinate_descent import (
    compute_mixing_scales,
    sparsify_factors,
    update_left_factor,
    update_right_factor,
)
from graphsep_spark.factorize.initialization import SVD_ITERATIONS, initialize_from_svd
from graphsep_spark.factorize.multiplicative import (
    update_left_multiplicative,
    update_right_multiplicative,
)
from graphsep_spark.factorize.scaled_matrix import ScaledMatrix
from graphsep_spark.factorize.state import compute_orthogonality_error, has_converged
from graphsep_spark.factorize.svd import check_rank
from graphsep_spark.linalg.blocks import BlockMatrix
from graphsep_spark.linalg.row_blocks import RowBlocks
from graphsep_spark.runtime.limits import release_freed_memory
from graphsep_spark.runtime.progress import track_progress
from graphsep_spark.runtime.thread_limits import use_single_thread
from graphsep_spark.runtime.workers import Workers
from graphsep_spark.settings.factorization import FactorizationSettings
from graphsep_spark.storage.store import Store

FactorT = TypeVar("FactorT", RowBlocks, np.ndarray)
UPDATE_STEPS = {
    "fast": (update_right_factor, update_left_factor),
    "textbook": (update_left_multiplicative, update_right_multiplicative),
}
# A round of the fast solver gains as much as another SVD iteration, and is needed anyway.
INITIAL_SVD_ITERATIONS = {"fast": 2, "textbook": SVD_ITERATIONS}
DEFAULT_TOLERANCES = {"fast": 0.005, "textbook": 0.0}
ORTHOGONALITY_TOLERANCE_RATIO = 5  # multiplies the tolerance when testing orthogonality
ORTHOGONALITY_FLOOR = 0.1
MIN_ROW_MAGNITUDE = np.float32(1e-5)  # scikit-learn does not normalize much smaller rows


@dataclass(frozen=True)
class FitHistory:
    """Convergence history of a factorization."""

    errors: list[float]  # |X - E S P^T| / |X| on the whole of X, after each round
    orthogonalities: list[float]  # |P^T P - I| with unit columns, after each round
    stopped: Literal["converged", "round limit"]
    singular_values: list[float]  # estimates from the initial SVD; lower bounds

    @property
    def rounds(self) -> int:
        return len(self.errors)

    @property
    def error(self) -> float:
        return self.errors[-1]

    @property
    def orthogonality(self) -> float:
        return self.orthogonalities[-1]


@dataclass(frozen=True)
class Factors[FactorT: (RowBlocks, np.ndarray)](FitHistory):
    """`X ~ E S P^T`, all non-negative float32. A row of E is zero only if that of X is."""

    E: FactorT
    S: np.ndarray
    P: FactorT

    def gathered(self: "Factors[RowBlocks]") -> "Factors[np.ndarray]":
        """Return a copy with E and P gathered into arrays in this process."""
        return replace(cast(Any, self), E=self.E.to_numpy(), P=self.P.to_numpy())


def factorize(
    matrix: BlockMatrix,
    dim: int,
    settings: FactorizationSettings,
    workers: Workers,
    seed: int,
    checkpoints: Store | None = None,
) -> Factors[RowBlocks]:
    """Minimize `|X - E S P^T|` over non-negative factors with `P^T P` near the identity.

    For a given matrix and seed, the result is bitwise equal on any number of threads or workers.
    Long fits save to and resume from `checkpoint_store`, which no other problem may share.
    """
    check_rank(dim, matrix.shape)
    with use_single_thread(), ExitStack() as cleanup:
        scaled = ScaledMatrix(matrix, workers)
        if scaled.min_value < 0:
            raise InputError(
                f"ONMTF requires a non-negative matrix, but the minimum is {scaled.min_value:.3g}. "
                "Clip or shift the entries."
            )
        if checkpoints is None and workers.is_remote:  # needed to truncate the lineage
            checkpoints = matrix.store.get_child(f"_rounds-{uuid.uuid4().hex}")
            cleanup.callback(checkpoints.clear)
        restarts = range(settings.restarts + 1)
        solutions = (_run_solver(scaled, dim, settings, seed, i, checkpoints) for i in restarts)
        return _build_factors(
            scaled, min(solutions, key=lambda solution: solution.state.error), settings
        )


def _run_solver(
    matrix: ScaledMatrix,
    dim: int,
    settings: FactorizationSettings,
    seed: int,
    restart: int,
    store: Store | None,
) -> Checkpoint:
    """Run one restart until it converges or reaches `settings.max_rounds`."""
    checkpoints = CheckpointManager(
        None if store is None else store.get_child(str(restart)), matrix
    )
    checkpoint = checkpoints.load_latest() or _initialize_solver(
        matrix, dim, settings, seed, restart
    )
    penalties = settings.l1 / matrix.scale, settings.l2
    remaining_rounds = range(len(checkpoint.history), settings.max_rounds)
    for _ in track_progress(remaining_rounds, "ONMTF rounds", len(remaining_rounds)):
        if _has_converged(checkpoint.history, settings):
            break
        # Rebind one name after each update, so that the replaced factor is freed immediately.
        for update_factor in UPDATE_STEPS[settings.solver]:
            checkpoint = replace(
                checkpoint, state=update_factor(matrix, checkpoint.state, *penalties)
            )
        metrics = [checkpoint.state.error, compute_orthogonality_error(checkpoint.state.right_gram)]
        checkpoint = replace(checkpoint, history=np.vstack([checkpoint.history, metrics]))
        checkpoint = checkpoints.save_if_due(checkpoint)
    return checkpoint


def _initialize_solver(
    matrix: ScaledMatrix, dim: int, settings: FactorizationSettings, seed: int, restart: int
) -> Checkpoint:
    state, singular_values = initialize_from_svd(
        matrix, dim, seed, restart, INITIAL_SVD_ITERATIONS[settings.solver]
    )
    state = sparsify_factors(state) if settings.solver == "fast" else state
    release_freed_memory()
    return Checkpoint(state, singular_values, np.empty((0, 2)))


def _has_converged(history: np.ndarray, settings: FactorizationSettings) -> bool:
    """Return whether both error and orthogonality stalled over the last two rounds."""
    tolerance = (
        DEFAULT_TOLERANCES[settings.solver] if settings.tolerance is None else settings.tolerance
    )
    if tolerance == 0 or len(history) < 3:
        return False
    (previous_error, previous_orthogonality), _, (error, orthogonality_error) = history[-3:]
    # Compare across two rounds, so that an oscillation does not count as progress.
    orthogonality_converged = (
        previous_orthogonality - orthogonality_error
        <= ORTHOGONALITY_TOLERANCE_RATIO * tolerance * max(orthogonality_error, ORTHOGONALITY_FLOOR)
    )
    return bool(orthogonality_converged and has_converged(previous_error**2, error**2, tolerance))


def _build_factors(
    matrix: ScaledMatrix, checkpoint: Checkpoint, settings: FactorizationSettings
) -> Factors[RowBlocks]:
    """Convert the final solver state to factors in the scale of the original matrix."""
    state, left_gram = checkpoint.state, checkpoint.state.E.compute_gram()
    if not left_gram.any():
        raise InputError(f"l1={settings.l1:g} shrinks every vector to zero; lower it.")
    scales = (
        compute_mixing_scales(left_gram)
        if settings.solver == "fast"
        else np.ones(len(left_gram), np.float32)
    )
    errors, orthogonalities = checkpoint.history.T.tolist()
    E = state.E.transform_blocks(np.divide, scales, buffer=state.E)
    return Factors(
        errors,
        orthogonalities,
        "converged" if _has_converged(checkpoint.history, settings) else "round limit",
        (checkpoint.singular_values * matrix.scale).tolist(),
        E.transform_blocks(rescale_tiny_rows, matrix.compute_row_sums(), buffer=E),
        (scales[:, None] * state.S * matrix.scale).astype(np.float32),
        state.P,
    )


def rescale_tiny_rows(E: np.ndarray, row_sums: np.ndarray, out: np.ndarray) -> None:
    """Zero the rows of E that are empty in X, and scale tiny rows to `MIN_ROW_MAGNITUDE`.

    A tiny row still has an informative direction, and scaling it barely changes the error.
    An all-zero row of E whose row of X is not empty becomes a constant vector.
    """
    row_maxima = E.max(axis=1)
    tiny_indices = np.flatnonzero(row_maxima < MIN_ROW_MAGNITUDE)
    tiny_rows, row_maxima = E[tiny_indices], row_maxima[tiny_indices, None]
    out[:] = E
    out[tiny_indices] = (
        np.divide(tiny_rows, row_maxima, out=np.ones_like(tiny_rows), where=row_maxima > 0)
        * MIN_ROW_MAGNITUDE
    )
    out[row_sums.ravel() == 0] = 0
