"""Kernels that turn a shard's pattern sums into induced counts of the 73 orbits."""

import numpy as np

from graphsep_spark.graph.csr import get_row_range, make_unsigned_range
from graphsep_spark.graphlets.five_node_kernels import ROW, SUM_COUNT
from graphsep_spark.kernel import kernel


@kernel
def add_rows(sums: np.ndarray, records: np.ndarray) -> None:
    """Add each record to the row of `sums` that its first column indexes."""
    for i in range(len(records)):
        for column in range(1, sums.shape[1]):
            sums[np.int64(records[i, ROW]), column] += records[i, column]


@kernel
def compute_pattern_counts(
    lists: tuple,
    first_node: int,
    four_node_counts: np.ndarray,
    sums: np.ndarray,
    counts: np.ndarray,
) -> None:
    """Fill a shard's `counts`: 15 orbits from `four_node_counts` (all nodes), then 58 patterns.

    `lists` is (indptr, indices, t). The order of the patterns is arbitrary.
    """
    indptr, indices, triangles = lists
    for i in range(len(counts)):
        node_orbits, node_counts = four_node_counts[first_node + i], counts[i]
        d = node_orbits[0]
        o1 = node_orbits[1]
        T = node_orbits[3]
        triples = node_orbits[7] + node_orbits[11] + node_orbits[13] + node_orbits[14]
        node_counts[:] = 0
        for j in get_row_range(indptr, i):
            neighbor_orbits, t = four_node_counts[indices[j]], np.int64(triangles[j])
            for orbit in range(4, 15):  # the node is a pendant of a 4-node graphlet
                node_counts[11 + orbit] += neighbor_orbits[orbit]
            node_counts[26] += t * neighbor_orbits[1]
            node_counts[27] += t * (neighbor_orbits[0] * (neighbor_orbits[0] - 1) >> 1)
            node_counts[28] += t * neighbor_orbits[3]
            node_counts[29] += (t * (t - 1) >> 1) * neighbor_orbits[0]
            node_counts[30] += t * (t - 1) * (t - 2) // 6
        for orbit in range(15):
            node_counts[orbit] = node_orbits[orbit]
        for orbit in range(4, 15):  # the node has a pendant neighbor
            node_counts[27 + orbit] = d * node_orbits[orbit]
        # Replaces d times the claw count, which is four times larger and could overflow.
        node_counts[27 + 7] = triples // 4 * (d - 3) + triples % 4 * (d - 3) // 4
        node_counts[42], node_counts[43], node_counts[44] = o1 * o1, o1 * T, T * T
        for column in range(1, SUM_COUNT):
            node_counts[44 + column] = sums[i, column]


@kernel
def convert_pattern_counts(
    counts: np.ndarray, pivots: np.ndarray, coefficients: np.ndarray
) -> None:
    """Convert rows of pattern counts to induced counts in place, by forward substitution.

    `pivots[i]` is (orbit, the pattern that contains no other orbit after steps 0 to i - 1).
    `coefficients[i, j]` is the contribution of one copy of step i's orbit to step j's pattern.
    """
    residuals = np.empty(counts.shape[1], np.int64)
    for i in range(len(counts)):
        for pattern in range(len(residuals)):
            residuals[pattern] = counts[i, pivots[pattern, 1]]
        for step in range(len(residuals)):
            orbit, count = pivots[step, 0], residuals[step]
            if count:
                if coefficients[step, step] > 1:
                    count //= coefficients[step, step]
                for later_step in make_unsigned_range(step + 1, len(residuals)):
                    residuals[later_step] -= count * coefficients[step, later_step]
            counts[i, orbit] = count
