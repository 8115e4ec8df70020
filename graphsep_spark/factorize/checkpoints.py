"""Solver checkpoints, which let a new driver resume and which truncate Dask's lineage."""

import time
from dataclasses import dataclass

import numpy as np

from graphsep_spark.factorize.scaled_matrix import ScaledMatrix
from graphsep_spark.factorize.state import SolverState
from graphsep_spark.linalg.blocks import BlockMatrix
from graphsep_spark.linalg.row_blocks import RowBlocks, compute_block_boundaries
from graphsep_spark.storage.store import MemoryStore, Store

MIN_CHECKPOINT_INTERVAL_SECONDS = 60
MAX_LINEAGE_ROUNDS = 10
MIN_COMPUTE_TO_SAVE_RATIO = 30  # compute time between saves, relative to the save time


@dataclass(frozen=True)
class Checkpoint:
    """The solver state and history from which the next round starts."""

    state: SolverState
    singular_values: np.ndarray
    history: np.ndarray  # one row per round: relative error, orthogonality


class CheckpointManager:
    """Saves round r under `r/`, and commits it by an atomic write of the key `latest`."""

    def __init__(self, store: Store | None, matrix: ScaledMatrix) -> None:
        # A checkpoint in this process's memory would not survive a restart.
        self.store = (
            None if isinstance(store, MemoryStore) and not matrix.workers.is_remote else store
        )
        self.matrix = matrix
        self.saved_round = 0
        self.next_save_time = time.monotonic() + MIN_CHECKPOINT_INTERVAL_SECONDS

    def load_latest(self) -> Checkpoint | None:
        """Return the latest committed checkpoint, or None if there is none."""
        if self.store is None or not self.store.has_array("latest"):
            return None
        self.saved_round = int(self.store.get("latest")[0])
        round_store = self.store.get_child(str(self.saved_round))
        S, right_gram, singular_values, history = (
            np.array(round_store.get(name)) for name in ("S", "overlap", "values", "history")
        )
        E, P = (
            RowBlocks.from_stored(
                self.matrix.workers,
                BlockMatrix(
                    round_store.get_child(name), compute_block_boundaries(row_count), len(S)
                ),
            )
            for name, row_count in zip("EP", self.matrix.shape, strict=True)
        )
        return Checkpoint(
            SolverState(E, S, P, right_gram, float(history[-1, 0])), singular_values, history
        )

    def save_if_due(self, checkpoint: Checkpoint) -> Checkpoint:
        """Save `checkpoint` if one is due, and return it.

        On a cluster the saved factors are reloaded from the store, which truncates their lineage.
        """
        round_count, is_remote = len(checkpoint.history), self.matrix.workers.is_remote
        is_due = (start_time := time.monotonic()) >= self.next_save_time or (
            is_remote and round_count - self.saved_round >= MAX_LINEAGE_ROUNDS
        )
        if self.store is None or not is_due:
            return checkpoint
        round_store, state = self.store.get_child(str(round_count)), checkpoint.state
        state.E.write_blocks(round_store.get_child("E"))
        state.P.write_blocks(round_store.get_child("P"))
        round_store.put("S", state.S)
        round_store.put("overlap", state.right_gram)
        round_store.put("values", checkpoint.singular_values)
        round_store.put("history", checkpoint.history)
        self.store.put("latest", np.array([round_count]))
        self.store.get_child(str(self.saved_round)).clear()
        self.saved_round, now = round_count, time.monotonic()
        self.next_save_time = now + max(
            MIN_CHECKPOINT_INTERVAL_SECONDS, MIN_COMPUTE_TO_SAVE_RATIO * (now - start_time)
        )
        return (self.load_latest() or checkpoint) if is_remote else checkpoint
