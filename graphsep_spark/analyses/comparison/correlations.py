"""Graphlet correlation matrices, and the distances between them (Yaveroğlu et al. 2014)."""

from collections.abc import Sequence
from itertools import combinations

import numpy as np
import pyarrow as pa

from graphsep_spark.analyses.orbit_tables import get_exact_graphlet_size
from graphsep_spark.graphlets.catalog import get_gdv_orbits
from graphsep_spark.graphlets.orbits import get_orbit_columns

GCD_ORBITS = {"gcd11": get_gdv_orbits(4), "gcd73": get_gdv_orbits(5)}
BYTES_PER_COUNT = 16  # the count and its rank
CorrelationMatrices = dict[str, np.ndarray]  # of one network, keyed by measure


def compute_correlation_matrices(orbits: pa.Table) -> CorrelationMatrices:
    """Return the Spearman correlation matrix of the orbits, for each measure with exact counts.

    A dummy node with count 1 on every orbit keeps the column of an absent graphlet from being
    constant. A column that is still constant has correlation 0 with all others.
    """
    columns = get_orbit_columns(get_exact_graphlet_size(orbits))
    ranks = np.empty((len(columns), len(orbits) + 1))
    for row, name in zip(ranks, columns, strict=True):
        counts = np.append(orbits[name].to_numpy(), 1)
        _, inverse, tie_counts = np.unique(counts, return_inverse=True, return_counts=True)
        row[:] = (np.cumsum(tie_counts) - (tie_counts + len(counts)) / 2)[
            inverse
        ]  # centered mean ranks
        row /= np.linalg.norm(row) or 1
    correlations = np.clip(ranks @ ranks.T, -1, 1)
    np.fill_diagonal(correlations, 1)
    return {
        name: correlations[np.ix_(orbit_indices, orbit_indices)]
        for name, orbit_indices in GCD_ORBITS.items()
        if orbit_indices[-1] < len(correlations)
    }


def compute_distances(
    first: CorrelationMatrices, second: CorrelationMatrices
) -> dict[str, float | None]:
    """Return each measure's Euclidean distance between the upper triangles, or None if missing."""
    return {
        name: float(np.linalg.norm(np.triu(first[name] - second[name], 1)))
        if name in first and name in second
        else None
        for name in GCD_ORBITS
    }


def build_distances_table(
    names: Sequence[str], matrices: Sequence[CorrelationMatrices]
) -> pa.Table:
    """Build a table of `first`, `second`, `gcd11` and `gcd73`, with one row per network pair."""
    rows = [
        {"first": names[i], "second": names[j]} | compute_distances(matrices[i], matrices[j])
        for i, j in combinations(range(len(names)), 2)
    ]
    column_types = dict.fromkeys(["first", "second"], pa.string()) | dict.fromkeys(
        GCD_ORBITS, pa.float64()
    )
    return pa.Table.from_pylist(rows, pa.schema(column_types))


def build_correlations_table(
    names: Sequence[str], matrices: Sequence[CorrelationMatrices]
) -> pa.Table:
    """Build a table of `network`, `measure`, `orbit` and that orbit's row of `correlations`."""
    return pa.Table.from_pylist(
        [
            {"network": name, "measure": measure, "orbit": orbit, "correlations": row}
            for name, network_matrices in zip(names, matrices, strict=True)
            for measure, matrix in network_matrices.items()
            for orbit, row in zip(GCD_ORBITS[measure], matrix.tolist(), strict=True)
        ]
    )
