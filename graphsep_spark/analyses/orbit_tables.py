"""Determine which orbit counts of a stored table are exact; per-node estimates are noisy."""

import pyarrow as pa

from graphsep_spark.graphlets.catalog import get_orbit_count


def get_exact_graphlet_size(orbits: pa.Table) -> int:
    """Return the largest graphlet size that was counted exactly: 3, 4 or 5.

    Only the largest size in a table can be sampled, in which case the counts are floats.
    """
    graphlet_size = 5 if f"o{get_orbit_count(5) - 1}" in orbits.column_names else 4
    return graphlet_size - pa.types.is_floating(orbits["o0"].type)
