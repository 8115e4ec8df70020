import gc
import sys
import time

import numpy as np
import pytest

from graphsep_spark.runtime.workers import Workers
from graphsep_spark.storage.store import DirectoryStore


def test_concurrent_reads_survive_garbage_collection(tmp_path):
    store, thresholds = DirectoryStore(str(tmp_path)), gc.get_threshold()
    store.put("values", np.arange(5))

    def read_at_depth(depth):  # the bug needs threads at different stack depths
        return (
            read_at_depth(depth - 1) if depth else store.get("values")[3] + store.get("values")[1:2]
        )

    def release_gil(*_):  # as a finalizer may
        if sys._getframe(1).f_code.co_name == "parse":
            time.sleep(0.001)

    gc.callbacks.append(release_gil)
    gc.set_threshold(1, 10**6, 10**6)
    try:
        results = Workers(3).map(read_at_depth, range(12))
    finally:
        gc.set_threshold(*thresholds)
        gc.callbacks.pop()
    assert np.concatenate(results).tolist() == [4] * 12


@pytest.mark.parametrize("root", ["{}", "memory://{}"])
def test_arrays_of_any_shape_and_layout_round_trip(tmp_path, root):
    store, square = DirectoryStore(root.format(tmp_path)), np.arange(12.0).reshape(3, 4)
    for array in (np.array(3), np.empty((0, 4), np.float32), square.T, square[:, ::2] > 3):
        store.put("values", array)
        np.testing.assert_array_equal(store.get("values"), array, strict=True)
