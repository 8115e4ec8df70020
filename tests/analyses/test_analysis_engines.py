"""The analyses produce the same tables on threads and on a Dask cluster."""

import numpy as np
import pandas as pd
import pytest

from graphsep_spark import gcn, multiplex, temporal
from tests.dask_cluster import start_dask_cluster

ROWS = np.random.default_rng(0).integers(0, [3, 100, 100], (500, 3))


@pytest.mark.cluster
def test_dask_workers_match_local_result():
    labels = {node: node % 2 for node in range(100)}
    calls = {
        "reach": lambda **options: temporal(ROWS, sources=["5"], **options),
        "coupling_sweep": lambda **options: multiplex(ROWS, dx_steps=3, **options),
        "gcn_history": lambda **options: gcn(ROWS[:, 1:], labels, gcn_runs=2, epochs=5, **options),
    }
    with start_dask_cluster(worker_count=1) as cluster:
        for table, call in calls.items():
            pd.testing.assert_frame_equal(call(dask=cluster.client)[table], call()[table])
