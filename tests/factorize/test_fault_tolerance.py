"""Checkpoints, and ONMTF on a scheduler with two worker processes."""

import subprocess
import sys
from collections import Counter
from dataclasses import replace

import dask.sizeof
import numpy as np
import pytest
from scipy import sparse
from sklearn.base import clone

from graphsep_spark import ONMTF
from graphsep_spark.factorize import checkpoints, onmtf
from graphsep_spark.linalg import grid, row_blocks
from graphsep_spark.linalg.blocks import BlockMatrix
from graphsep_spark.runtime.connection import open_workers
from graphsep_spark.runtime.workers import Workers
from graphsep_spark.settings.factorization import FactorizationSettings
from graphsep_spark.storage.store import DirectoryStore
from tests.dask_cluster import ROOT, start_dask_cluster
from tests.factorize.matrices import assert_identical, make_random_matrix

DIM = 6
SETTINGS = FactorizationSettings(tolerance=0, max_rounds=12)


def fit_and_gather(*arguments):
    return onmtf.factorize(*arguments).gathered()


@pytest.fixture
def matrix(tmp_path, monkeypatch):
    """Return a matrix of two row blocks, which a cluster splits into two tile columns."""
    monkeypatch.setattr(row_blocks, "MIN_BLOCK_ROWS", 150)
    monkeypatch.setattr(grid, "MAX_BROADCAST_ROWS", 150)
    X = sparse.csr_array(
        make_random_matrix(300, 300) * 0.8 ** np.arange(300).clip(0, 40), dtype=np.float32
    )
    return BlockMatrix.from_array(X, DirectoryStore(str(tmp_path / "X")), 2)


@pytest.fixture
def checkpoint_store(tmp_path):
    return DirectoryStore(str(tmp_path / "saved"))


@pytest.fixture(scope="module")
def cluster():
    with start_dask_cluster() as running:
        yield running


@pytest.fixture
def register_round_observer(monkeypatch):
    """Return a function that registers a callback, called with each round number after saving."""
    save = checkpoints.CheckpointManager.save_if_due

    def register_observer(observer):
        def save_and_observe(self, checkpoint):
            checkpoint = save(self, checkpoint)
            observer(len(checkpoint.history))
            return checkpoint

        monkeypatch.setattr(checkpoints.CheckpointManager, "save_if_due", save_and_observe)

    return register_observer


def make_interrupter(last_round):
    def observe_round(round_number):
        if round_number == last_round:
            raise KeyboardInterrupt

    return observe_round


@pytest.mark.parametrize("solver", ["fast", "textbook"])
def test_interrupted_fit_resumes(
    matrix, checkpoint_store, register_round_observer, monkeypatch, tmp_path, solver
):
    settings, workers, rounds = replace(SETTINGS, solver=solver, restarts=1), Workers(1), []
    expected = fit_and_gather(matrix, DIM, settings, workers, 0)
    monkeypatch.setattr(checkpoints, "MIN_CHECKPOINT_INTERVAL_SECONDS", 0)
    monkeypatch.setattr(checkpoints, "MIN_COMPUTE_TO_SAVE_RATIO", 0)
    register_round_observer(make_interrupter(9))
    with pytest.raises(KeyboardInterrupt):
        fit_and_gather(matrix, DIM, settings, workers, 0, checkpoint_store)

    register_round_observer(rounds.append)
    assert_identical(fit_and_gather(matrix, DIM, settings, workers, 0, checkpoint_store), expected)
    assert rounds[0] == 10


def test_short_fit_writes_no_checkpoint(
    matrix, checkpoint_store, register_round_observer, tmp_path
):
    store_exists = []
    register_round_observer(lambda _: store_exists.append((tmp_path / "saved").exists()))
    fit_and_gather(matrix, DIM, SETTINGS, Workers(1), 0, checkpoint_store)
    assert store_exists == [False] * 12


@pytest.mark.cluster
def test_dask_sizeof_counts_sparse_block_data(cluster, matrix):
    """Dask uses this size to decide when to spill."""
    with open_workers(cluster.address, 1) as workers:
        assert (
            workers.map(lambda block: dask.sizeof.sizeof(block), [matrix.read_block(0)])[0]
            > matrix.read_block(0).data.nbytes
        )


@pytest.mark.cluster
def test_blocks_stay_on_workers_and_task_graph_is_bounded(
    cluster, matrix, register_round_observer, monkeypatch, tmp_path
):
    expected = fit_and_gather(matrix, DIM, SETTINGS, Workers(1), 0)
    monkeypatch.setattr(checkpoints, "MAX_LINEAGE_ROUNDS", 3)
    task_counts, tile_counts, fetched_sizes = [], Counter(), []

    def observe_round(round_number):
        task_counts.append(
            cluster.client.run_on_scheduler(lambda dask_scheduler: len(dask_scheduler.tasks))
        )
        if round_number == SETTINGS.max_rounds:
            assert max(fetched_sizes) <= (DIM + 16) ** 2  # the SVD's oversampled Gram matrix
            for worker, keys in cluster.client.has_what().items():
                tile_counts[worker] = sum(key.endswith("build_tile") for key in keys)

    with open_workers(cluster.address, 1) as workers:
        gather = workers.gather_values

        def gather_and_measure(handles):
            values = gather(handles)
            fetched_sizes.extend(value.size for value in values if isinstance(value, np.ndarray))
            return values

        workers.gather_values = gather_and_measure
        register_round_observer(observe_round)
        assert_identical(fit_and_gather(matrix, DIM, SETTINGS, workers, 0), expected)
    assert max(task_counts[6:]) <= max(task_counts[:6])
    assert len(tile_counts) == 2 and min(tile_counts.values()) >= 2
    assert not list((tmp_path / "X").glob("_rounds*"))


@pytest.mark.cluster
def test_estimator_uses_supplied_client(cluster):
    X = make_random_matrix(60, 40, 0.5)
    model = ONMTF(4, solver="textbook", max_rounds=12)
    remote = clone(clone(model).set_params(dask=cluster.client))
    assert_identical(remote.fit(X).factors_, model.fit(X).factors_)


DRIVER_SCRIPT = """
import os, signal, sys
from graphsep_spark.runtime.connection import open_workers
from graphsep_spark.factorize.checkpoints import CheckpointManager
from graphsep_spark.factorize.onmtf import factorize
from graphsep_spark.settings.factorization import FactorizationSettings
from graphsep_spark.linalg.blocks import BlockMatrix
from graphsep_spark.storage.store import DirectoryStore

from graphsep_spark.linalg import grid, row_blocks

row_blocks.MIN_BLOCK_ROWS = grid.MAX_BROADCAST_ROWS = 150

def save_or_kill(self, checkpoint, save=CheckpointManager.save_if_due):
    if len(checkpoint.history) == 11:
        os.kill(os.getpid(), signal.SIGKILL)
    return save(self, checkpoint)

CheckpointManager.save_if_due = save_or_kill
with open_workers({address!r}, 1) as workers:
    factorize({matrix!r}, {dim}, {settings!r}, workers, 0, {saved!r})
"""


@pytest.mark.cluster
def test_fit_resumes_after_driver_is_killed(
    cluster, matrix, checkpoint_store, register_round_observer
):
    expected, rounds = fit_and_gather(matrix, DIM, SETTINGS, Workers(1), 0), []
    script = DRIVER_SCRIPT.format(
        address=cluster.address, matrix=matrix, dim=DIM, settings=SETTINGS, saved=checkpoint_store
    )
    assert subprocess.run([sys.executable, "-c", script], cwd=ROOT).returncode == -9
    register_round_observer(rounds.append)
    with open_workers(cluster.address, 1) as workers:
        assert_identical(
            fit_and_gather(matrix, DIM, SETTINGS, workers, 0, checkpoint_store), expected
        )
    assert rounds == [11, 12]


@pytest.mark.cluster
@pytest.mark.parametrize("fatal_round", [2, 11], ids=["before any save", "after a save"])
def test_killed_worker_does_not_change_result(
    cluster, matrix, register_round_observer, fatal_round
):
    expected = fit_and_gather(matrix, DIM, SETTINGS, Workers(1), 0)
    cluster.add_workers(1)
    register_round_observer(
        lambda round_number: round_number == fatal_round and cluster.kill_worker()
    )
    with open_workers(cluster.address, 1) as workers:
        assert_identical(fit_and_gather(matrix, DIM, SETTINGS, workers, 0), expected)
    assert len(cluster.client.nthreads()) == 2


@pytest.mark.cluster
def test_spilling_does_not_change_result(matrix, monkeypatch):
    monkeypatch.setenv("DASK_DISTRIBUTED__WORKER__MEMORY__TARGET", "0.00001")  # 20 kB of 2 GB
    with (
        start_dask_cluster(worker_count=1) as low_memory_cluster,
        open_workers(low_memory_cluster.address, 1) as workers,
    ):
        actual = fit_and_gather(matrix, DIM, SETTINGS, workers, 0)
        spills = low_memory_cluster.client.run(
            lambda dask_worker: dict(dask_worker.data.cumulative_metrics)
        )
    assert all(
        metrics["disk-write", "bytes"] > matrix.read_block(0).data.nbytes
        for metrics in spills.values()
    )
    assert_identical(actual, fit_and_gather(matrix, DIM, SETTINGS, Workers(1), 0))
