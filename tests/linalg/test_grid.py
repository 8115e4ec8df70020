"""Products on the tile grid, in this process and on worker processes."""

import numpy as np
import pytest
from hypothesis import HealthCheck, given, settings
from hypothesis import strategies as st
from scipy import sparse

from graphsep_spark.linalg import grid, row_blocks
from graphsep_spark.linalg.blocks import BlockMatrix
from graphsep_spark.linalg.grid import Grid, assign_worker_columns
from graphsep_spark.runtime.connection import open_workers
from graphsep_spark.runtime.workers import Workers
from graphsep_spark.storage.store import DirectoryStore, MemoryStore
from tests.dask_cluster import start_dask_cluster
from tests.spaces import make_row_blocks


@pytest.fixture(autouse=True)
def use_small_blocks(monkeypatch):
    monkeypatch.setattr(row_blocks, "MIN_BLOCK_ROWS", 5)
    monkeypatch.setattr(grid, "MAX_BROADCAST_ROWS", 10)


def compute_products(matrix, workers, column_count=21):
    rng = np.random.default_rng(0)
    left, right = (rng.random((row_count, column_count), np.float32) for row_count in matrix.shape)
    tile_grid = Grid.from_matrix(workers, matrix)
    products = (
        tile_grid.multiply(make_row_blocks(right, workers), 0.5),
        tile_grid.transpose().multiply(make_row_blocks(left, workers)),
    )
    full_matrix = matrix.read_all()
    return [product.to_numpy() for product in products], [
        full_matrix @ right / 2,
        full_matrix.T @ left,
    ]


@settings(derandomize=True, deadline=None, max_examples=40, suppress_health_check=list(HealthCheck))
@given(st.integers(1, 70), st.integers(1, 70), st.floats(0, 1), st.integers(1, 6), st.booleans())
def test_products_match_scipy(row_count, column_count, density, block_count, dense):
    X = sparse.csr_array(
        sparse.random(row_count, column_count, density, random_state=row_count, dtype=np.float32)
    )
    matrix = BlockMatrix.from_array(X.toarray() if dense else X, MemoryStore(), block_count)
    for actual, expected in zip(*compute_products(matrix, Workers(2)), strict=True):
        np.testing.assert_allclose(actual, expected, rtol=1e-5)


@pytest.mark.parametrize("worker_count", [2, 4, 7, 16, 64])
def test_factor_rows_per_column_decrease_with_worker_count(worker_count):
    workers, row_count = Workers(1), 10_000_000
    workers.worker_count = worker_count
    columns = assign_worker_columns(workers, row_count)
    assert [worker_index for column in columns for worker_index in column.worker_indices] == list(
        range(worker_count)
    )
    assert [column.row_span.start for column in columns] == [
        0,
        *(c.row_span.stop for c in columns[:-1]),
    ]
    assert columns[-1].row_span.stop == row_count
    assert (
        max(column.row_span.stop - column.row_span.start for column in columns)
        <= 1.01 * row_count / worker_count**0.5
    )


@pytest.mark.cluster
def test_products_are_bitwise_equal_across_grid_shapes(tmp_path):
    X = sparse.csr_array(sparse.random(300, 260, 0.04, random_state=0, dtype=np.float32))
    matrix = BlockMatrix.from_array(X, DirectoryStore(str(tmp_path)), 3)
    expected, _ = compute_products(matrix, Workers(1))
    with start_dask_cluster(3) as cluster, open_workers(cluster.address, 1) as workers:
        for replica_count in (
            1,
            3,
        ):  # list each process three times, so that a column has several workers
            workers._addresses = workers._addresses * replica_count
            workers.worker_count = 3 * replica_count
            actual, _ = compute_products(matrix, workers)
            np.testing.assert_array_equal(actual[0], expected[0])
            np.testing.assert_array_equal(actual[1], expected[1])
