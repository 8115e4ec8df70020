"""Betti numbers and persistence diagrams of a clique complex, reduced by GUDHI."""

from dataclasses import dataclass
from importlib.util import find_spec
from math import isqrt

import numpy as np
from scipy import sparse

from graphsep_spark.analyses.topology.cliques import MEMORY_REMEDY, CliqueComplex
from graphsep_spark.analyses.topology.collapse import collapse_edges, select_edges
from graphsep_spark.analyses.topology.settings import TopologySettings
from graphsep_spark.errors import InputError, SetupError
from graphsep_spark.runtime.limits import MemoryBudget
from graphsep_spark.runtime.progress import log_elapsed_time

SIMPLEX_BYTES = 32  # per enumerated simplex
COLUMN_BYTES = 200  # per reduced simplex (all but the top dimension), excluding fill-in


@dataclass(frozen=True)
class Homology:
    """Persistence diagrams and simplex counts of a filtered clique complex."""

    diagrams: list[np.ndarray]  # per dimension, rows of (birth, death); infinite if it never dies
    simplex_counts: list[int]  # per dimension, after edge collapse

    @property
    def betti(self) -> list[int]:
        return [int(np.isinf(diagram[:, 1]).sum()) for diagram in self.diagrams]


def require_gudhi() -> None:
    """Raise SetupError if gudhi, which some platforms lack, is not installed."""
    if find_spec("gudhi") is None:
        raise SetupError(
            "`topology` needs the package gudhi, which is not installed. gudhi has no build for "
            "Python 3.15 or Linux on ARM: use Python 3.12 to 3.14 on x86-64 or macOS."
        )


def compute_homology(
    edges: sparse.coo_array, settings: TopologySettings, memory: MemoryBudget
) -> Homology:
    """Compute homology over Z/p, filtered by the edge values; a repeated edge uses its earliest.

    A clique enters with its last edge. All nodes enter first: at min(0, lowest weight) when
    ascending, and at the highest weight when descending. Zero-length intervals are omitted.
    """
    from gudhi.sklearn.rips_persistence import RipsPersistence

    prime, max_dimension = settings.homology_field, settings.max_betti
    if any(prime % divisor == 0 for divisor in range(2, isqrt(prime) + 1)):
        raise InputError(f"--homology-field must be a prime, such as 2, 3 or 11, not {prime}.")
    sign = -1.0 if settings.filtration == "descending" else 1.0
    # GUDHI receives 1-based ranks, so weights of any sign and magnitude are recovered exactly.
    values, ranks = np.unique(sign * edges.data.astype(np.float64), return_inverse=True)
    initial_value = values[0] if sign < 0 and len(values) else values.min(initial=0.0)
    levels = np.concatenate([[initial_value], values, [np.inf]]) * sign
    with log_elapsed_time(f"Collapsing {edges.nnz:,} edges"):
        collapsed_edges, loop_births = collapse_edges(_deduplicate_edges(edges, ranks + 1.0))
    simplex_counts = CliqueComplex(
        collapsed_edges, max_dimension + 1, memory, SIMPLEX_BYTES
    ).simplex_counts

    # This is GUDHI's Ripser. On networks with many holes its simplex tree is far slower.
    reduction = RipsPersistence(
        list(range(max_dimension + 1)),
        input_type="distance coo_matrix",
        num_collapses=0,
        homology_coeff_field=prime,
    )
    description = f"Reducing {sum(simplex_counts):,} simplices"
    memory.require_bytes(sum(simplex_counts[:-1]) * COLUMN_BYTES, description, MEMORY_REMEDY)
    with log_elapsed_time(description), memory.enforce_limit(description, MEMORY_REMEDY):
        rank_diagrams = reduction.fit_transform([collapsed_edges])[0]
    simplex_counts[1] += len(loop_births)
    if max_dimension:
        rank_diagrams[1] = np.r_[
            rank_diagrams[1].reshape(-1, 2), np.c_[loop_births, np.full(len(loop_births), np.inf)]
        ]
    diagrams = []
    for pairs in rank_diagrams:
        level_indices = np.minimum(pairs.reshape(-1, 2), len(levels) - 1).astype(np.int64)
        intervals = levels[level_indices[np.lexsort(level_indices.T[::-1])]]
        diagrams.append(intervals[intervals[:, 0] != intervals[:, 1]])
    return Homology(diagrams, simplex_counts)


def _deduplicate_edges(edges: sparse.coo_array, ranks: np.ndarray) -> sparse.coo_matrix:
    """Return each edge once, with its lowest rank and without self-loops."""
    low, high = np.minimum(edges.row, edges.col), np.maximum(edges.row, edges.col)
    order = np.argsort(ranks, kind="stable")
    order = order[(low != high)[order]]
    pair_keys = low[order].astype(np.int64) * edges.shape[0] + high[order]
    first_rows = order[np.unique(pair_keys, return_index=True)[1]]
    return select_edges(sparse.coo_matrix((ranks, (low, high)), shape=edges.shape), first_rows)
