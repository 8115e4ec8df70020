import numpy as np
from scipy import sparse
from sklearn.preprocessing import normalize

from graphsep_spark.analyses.modules.space import merge_embeddings, smooth_vectors
from graphsep_spark.linalg.blocks import BlockMatrix
from graphsep_spark.storage.store import MemoryStore
from tests.spaces import make_row_blocks

RNG = np.random.default_rng(0)
EMBEDDINGS = [RNG.random((30, 6)), 100 * RNG.random((30, 5))]


def test_merging_is_a_truncated_svd():
    joined = np.hstack([normalize(embedding) for embedding in EMBEDDINGS])
    left, values, _ = np.linalg.svd(joined)
    assert np.allclose(
        np.abs(merge_embeddings(make_row_blocks(joined), 4).to_numpy()),
        np.abs(left[:, :4] * values[:4]),
        atol=1e-4,
    )


def test_blockwise_smoothing_matches_formula_and_keeps_isolated_node():
    weights = sparse.random(30, 30, 0.2, random_state=0).toarray()
    weights[7] = 0
    expected = normalize(EMBEDDINGS[0])
    for _ in range(2):
        expected = normalize(expected + normalize(weights @ expected))
    blocks = BlockMatrix.from_array(sparse.csr_array(weights), MemoryStore(), 3)
    smoothed = smooth_vectors(make_row_blocks(EMBEDDINGS[0]), blocks).to_numpy()
    assert np.allclose(smoothed, expected)
    assert np.allclose(smoothed[7], normalize(EMBEDDINGS[0])[7])
