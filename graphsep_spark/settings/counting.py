"""Settings of graphlet counting and of the size of graphlet matrices."""

from dataclasses import dataclass

from graphsep_spark.settings.option import define_option


@dataclass(frozen=True, kw_only=True)
class GraphletSizeSettings:
    """The graphlet size, and whether approximation is allowed."""

    graphlet_size: int = define_option(
        4,
        "nodes in the largest graphlets: 4 for 15 orbits, or 5 for 73 (compare's default)",
        ge=4,
        le=5,
    )
    exact: bool = define_option(
        False, "disable sampling and sparsification; fail if --memory is exceeded"
    )


@dataclass(frozen=True, kw_only=True)
class SamplingSettings(GraphletSizeSettings):
    """Adds the edge sampling rate."""

    sample_rate: float | None = define_option(
        None, "estimate the largest graphlets from edge samples at this rate", ge=0.001, le=1
    )


@dataclass(frozen=True, kw_only=True)
class CountingSettings(SamplingSettings):
    """Adds top-k sparsification of matrix rows."""

    top_k: int | None = define_option(None, "number of largest entries to keep in each row", ge=1)


@dataclass(frozen=True)
class AdjacencySettings:
    """The graphlets whose adjacency matrices are computed."""

    graphlets: tuple[int, ...] = define_option(tuple(range(9)), "graphlet numbers, from 0 to 8")
