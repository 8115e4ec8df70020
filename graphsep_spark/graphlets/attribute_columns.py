"""Columns that edge directions and weights add to the orbits table."""

from dataclasses import dataclass

import numpy as np
import pyarrow as pa

from graphsep_spark.graphlets.directed import TriadCensus, get_directed_orbits
from graphsep_spark.graphlets.directed_catalog import DIRECTED_ORBIT_COLUMNS
from graphsep_spark.graphlets.orbits import Orbits
from graphsep_spark.linalg.blocks import BlockMatrix
from graphsep_spark.runtime.resources import Resources


@dataclass(frozen=True)
class _OrbitsWithAttributes(Orbits):
    """Orbit counts whose table also has directed orbits and node strengths."""

    directed_counts: BlockMatrix | None = None

    def build_shard_table(self, shard: int) -> pa.Table:
        table, graph = super().build_shard_table(shard), self.graph
        columns = (
            dict(zip(DIRECTED_ORBIT_COLUMNS, self.directed_counts.read_block(shard).T, strict=True))
            if self.directed_counts
            else {}
        )
        for direction in graph.edge_directions if graph.weighted else ():
            strengths = (
                graph.read_edge_rows(graph.get_shard_span(shard), direction)
                .astype(np.float64)
                .sum(axis=1)
            )
            columns["strength" if direction == "any" else f"{direction}_strength"] = strengths
        return pa.table([*table.columns, *columns.values()], names=[*table.column_names, *columns])


def add_attribute_columns(resources: Resources, orbits: Orbits) -> tuple[Orbits, list[TriadCensus]]:
    """Return `orbits` with any directed orbit and strength columns, and any triad census."""
    directed_orbits = (
        get_directed_orbits(resources, orbits.graph) if orbits.graph.directed else None
    )
    extended_orbits = _OrbitsWithAttributes(
        **vars(orbits), directed_counts=directed_orbits.counts if directed_orbits else None
    )
    return extended_orbits, [directed_orbits.census] if directed_orbits else []
