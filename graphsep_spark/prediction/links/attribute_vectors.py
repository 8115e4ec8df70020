"""Node attributes as vectors whose cosines measure similarity, and their neighborhood means."""

import hashlib
from dataclasses import dataclass
from typing import Self

import numpy as np
from scipy import sparse

from graphsep_spark.factorize.svd import truncated_svd
from graphsep_spark.graph.graph import Graph
from graphsep_spark.graph.shared_arrays import SharedArray
from graphsep_spark.linalg.blocks import BlockMatrix
from graphsep_spark.linalg.products import multiply_block
from graphsep_spark.linalg.scaling import invert_positive, normalize_rows
from graphsep_spark.runtime.workers import Workers
from graphsep_spark.storage.store import MemoryStore, Store

MIN_DIM, MAX_DIM = 32, 256
MAX_ENTRIES = 1 << 25  # nodes times dimensions, unless that leaves fewer than MIN_DIM
SVD_ITERATIONS = 4
ATTRIBUTE_HOPS = (0, 1, 3, 8)  # rounds of smoothing after which the vectors are stored


@dataclass(frozen=True)
class AttributeVectors:
    """A centered float32 vector per node. A node without attributes has zeros."""

    vectors: SharedArray
    key: str = ""  # a hash of the vectors

    @classmethod
    def from_blocks(cls, blocks: BlockMatrix, store: Store, seed: int) -> Self:
        """Encode unscaled attributes, and reduce them by SVD if they are wide."""
        matrix = _encode_attributes(sparse.csc_array(blocks.read_all(), copy=True))
        node_count, column_count = matrix.shape
        if column_count > (dim := compute_attribute_dim(node_count)) and matrix.nnz:
            encoded = BlockMatrix.from_array(matrix, MemoryStore())
            svd = truncated_svd(encoded, min(dim, node_count), Workers(1), seed, SVD_ITERATIONS)
            vectors = svd.left * svd.values
        else:
            vectors = matrix[:, :dim].toarray()
        has_attributes = np.diff(matrix.indptr) > 0
        vectors[has_attributes] -= vectors.sum(axis=0) / max(has_attributes.sum(), 1)
        key = hashlib.sha256(vectors.tobytes()).hexdigest()
        return cls(SharedArray.from_values(store, "vectors", vectors), key)


def compute_attribute_dim(node_count: int) -> int:
    """Return the number of dimensions above which attributes are reduced."""
    return min(max(MAX_ENTRIES // node_count, MIN_DIM), MAX_DIM)


def _encode_attributes(matrix: sparse.csc_array) -> sparse.csr_array:
    """Return unit-length rows in which no column's unit or outliers dominate.

    A mostly non-zero column becomes (cos, sin) of pi times its quantile, so that near values have
    a high dot product. Any other column is scaled to a maximum of its inverse document frequency.
    """
    from scipy.stats import rankdata

    matrix.eliminate_zeros()
    node_count = matrix.shape[0]
    has_attributes = np.bincount(matrix.indices, minlength=node_count) > 0
    frequencies = np.maximum(np.diff(matrix.indptr), 1) / max(has_attributes.sum(), 1)
    is_dense = frequencies > 0.5
    circles = np.zeros((node_count, 2 * is_dense.sum()), np.float32)
    if is_dense.any() and has_attributes.any():
        ranks = rankdata(matrix[:, is_dense].toarray()[has_attributes], axis=0)
        angles = np.pi * (ranks - 0.5) / len(ranks)
        circles[has_attributes] = np.hstack([np.cos(angles), np.sin(angles)])
    scales = (1 - np.log(frequencies)) * invert_positive(abs(matrix).max(axis=0).toarray().ravel())
    matrix.data *= scales.repeat(np.diff(matrix.indptr))
    parts = [sparse.csc_array(circles), matrix[:, ~is_dense]]
    encoded = sparse.csr_array(sparse.hstack(parts), dtype=np.float32)
    encoded.data /= np.sqrt(encoded.power(2).sum(axis=1)).repeat(np.diff(encoded.indptr))
    return encoded


def store_attribute_means(graph: Graph, attributes: AttributeVectors) -> None:
    """Store `attributes/K`: the unit-length vectors after K rounds of smoothing.

    Round 1 takes the neighbors' sum, weighted by `D^-1/2`. Later rounds add that sum's direction to
    the node's previous vector. A node without edges keeps its own vector.
    """
    matrix, vectors = graph.read_edge_rows(), attributes.vectors.values[graph.store.get("nodes")]
    matrix.data = (np.maximum(graph.degrees, 1) ** -0.5).astype(np.float32)[matrix.indices]
    vectors, is_isolated = normalize_rows(vectors), graph.degrees[:, None] == 0
    for hop in range(ATTRIBUTE_HOPS[-1] + 1):
        if hop:
            means = normalize_rows(multiply_block(matrix, vectors))
            vectors = normalize_rows(means + vectors * (is_isolated | (hop > 1)))
        if hop in ATTRIBUTE_HOPS:
            graph.store.put(f"attributes/{hop}", vectors)
