import numpy as np
import pytest

from graphsep_spark.storage.stages import StageCache
from graphsep_spark.storage.store import DirectoryStore


def crash_after_checkpoint(store):
    store.put("checkpoints/latest", np.array([1]))
    store.put("checkpoints/1/sum", np.full(100, 7))
    raise KeyboardInterrupt


def resume_from_checkpoint(store):
    return (
        int(store.get("checkpoints/1/sum").sum()) if store.has_array("checkpoints/latest") else -1
    )


@pytest.mark.parametrize(
    ("corrupt_file", "expected"),
    [
        (lambda path: None, 700),
        (lambda path: path.write_bytes(path.read_bytes().replace(b"\7", b"\6", 1)), -1),
        (lambda path: path.write_bytes(path.read_bytes()[:200]), -1),
        (lambda path: path.unlink(), -1),
    ],
)
def test_only_intact_checkpoint_is_resumed(tmp_path, corrupt_file, expected):
    cache_store = DirectoryStore(str(tmp_path))
    with pytest.raises(KeyboardInterrupt):
        StageCache().get_or_compute(cache_store, "sum", [], crash_after_checkpoint, int)
    corrupt_file(next(tmp_path.rglob("sum.npy")))
    assert (
        StageCache().get_or_compute(cache_store, "sum", [], resume_from_checkpoint, int).metadata
        == expected
    )
    assert (
        StageCache().get_or_compute(cache_store, "sum", [], crash_after_checkpoint, int).metadata
        == expected
    )
