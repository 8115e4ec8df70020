import numpy as np
import pytest
from sklearn.metrics import adjusted_rand_score

from graphsep_spark.analyses.modules import clustering
from graphsep_spark.analyses.modules.clustering import choose_module_count
from graphsep_spark.analyses.modules.settings import ModuleSettings
from graphsep_spark.errors import InputError
from graphsep_spark.runtime.workers import Workers
from tests.spaces import make_space


def cluster_vectors(vectors, *args):
    return clustering.cluster_nodes(make_space(vectors, block_count=3), *args)


def make_directional_clusters(sizes):
    """Return labels and vectors for clusters that differ in direction, with random norms."""
    rng = np.random.default_rng(0)
    y_true = rng.permutation(np.repeat(np.arange(len(sizes)), sizes))
    vectors = np.eye(len(sizes))[y_true] + 0.05 * rng.random((len(y_true), len(sizes)))
    return y_true, (vectors * rng.uniform(0.1, 100, (len(y_true), 1))).astype(np.float32)


def test_modules_follow_direction_and_are_sorted_by_size():
    y_true, vectors = make_directional_clusters([90, 60, 40, 10])
    assert cluster_vectors(vectors, 4, 0, Workers(2)).tolist() == y_true.tolist()


def test_large_graphs_are_fitted_on_a_sample(monkeypatch):
    monkeypatch.setattr(clustering, "SAMPLE_NODES", 200)
    y_true, vectors = make_directional_clusters([900, 600, 400, 300])
    assert clustering.get_sample_size(len(y_true), 4) == 200
    assert adjusted_rand_score(y_true, cluster_vectors(vectors, 4, 0, Workers(2))) == 1


def test_clustering_depends_on_seed_but_not_on_cores():
    vectors = np.random.default_rng(0).random((1500, 8), np.float32)
    single_threaded = cluster_vectors(vectors, 12, 3, Workers(1))
    assert np.array_equal(single_threaded, cluster_vectors(vectors, 12, 3, Workers(3)))
    assert not np.array_equal(single_threaded, cluster_vectors(vectors, 12, 4, Workers(1)))


@pytest.mark.filterwarnings("error")
def test_equal_vectors_give_fewer_modules():
    vectors = np.repeat(np.eye(2, dtype=np.float32), [6, 4], axis=0)
    assert cluster_vectors(vectors, 5, 0, Workers(1)).tolist() == [0] * 6 + [1] * 4


def test_module_count():
    assert (
        choose_module_count(5000, None),
        choose_module_count(2, None),
        choose_module_count(5000, 7),
    ) == (50, 2, 7)
    with pytest.raises(InputError, match="Lower --modules"):
        ModuleSettings(modules=6).check_module_count(5)
