"""A permutation test of whether seeds are closer than random nodes of the same degrees."""

import numpy as np
from scipy import sparse

from graphsep_spark.prediction.seeds.features import NetworkMatrices
from graphsep_spark.runtime.workers import Handle, Workers

PERMUTATION_COUNT = 199
MIN_BIN_SIZE = 20  # nodes of similar degree that may be exchanged
SIGNIFICANCE_LEVEL = 0.05


def compute_proximity_p_values(
    sets: sparse.csr_array, degrees: np.ndarray, networks: Handle, workers: Workers, seed: int
) -> np.ndarray:
    """Return each set's one-sided p-value, from permutations of nodes of similar degree."""
    shared = workers.broadcast_value((sets, _assign_degree_bins(degrees), seed))
    actual, *permuted = workers.map(
        _compute_proximity, range(PERMUTATION_COUNT + 1), shared, networks, label="random sets"
    )
    is_as_close = np.array(permuted) >= actual - 1e-5 * (1 + actual)  # float32 rounding
    return (1 + is_as_close.sum(axis=0)) / (1 + PERMUTATION_COUNT)


def _assign_degree_bins(degrees: np.ndarray) -> np.ndarray:
    """Return each node's bin. From the highest degree down, a bin closes at MIN_BIN_SIZE nodes."""
    _, groups, group_sizes = np.unique(-degrees, return_inverse=True, return_counts=True)
    bins, bin_index, bin_size = [], 0, 0
    for group_size in group_sizes:
        bins.append(bin_index)
        bin_size += group_size
        if bin_size >= MIN_BIN_SIZE:
            bin_index, bin_size = bin_index + 1, 0
    return np.array(bins)[groups]


def _compute_proximity(
    permutation_index: int, shared: tuple, networks: list[NetworkMatrices]
) -> np.ndarray:
    """Return the sum of `S + S^2` over each set's pairs of nodes. Permutation 0 is the identity."""
    sets, bins, seed = shared
    if permutation_index:
        noise = np.random.default_rng([seed, permutation_index]).random(len(bins))
        mapping = np.empty(len(bins), sets.indices.dtype)
        mapping[np.argsort(bins, kind="stable")] = np.argsort(bins + noise)
        sets = sparse.csr_array((sets.data, mapping[sets.indices], sets.indptr), sets.shape)
    network = networks[-1]  # the union, whose degrees the permutation preserves
    steps = sets @ network.normalized_adjacency
    one_step = steps.multiply(sets).sum(axis=1)
    steps.data **= 2
    return one_step + steps.sum(axis=1) - sets @ network.return_probabilities
