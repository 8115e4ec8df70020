"""Matrices built from the edges, the only ones that use edge direction and weights."""

from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np
from scipy import sparse

from graphsep_spark.embedding.matrices.representations import DIRECTED, get_representation
from graphsep_spark.errors import InputError
from graphsep_spark.graph.graph import Graph
from graphsep_spark.linalg.blocks import Block, iter_overlaps
from graphsep_spark.linalg.scaling import invert_positive
from graphsep_spark.runtime.engine import Engine
from graphsep_spark.settings.reading import EdgeDirection
from graphsep_spark.storage.store import Store

REVERSE_DIRECTION: dict[EdgeDirection, EdgeDirection] = {"any": "any", "out": "in", "in": "out"}


def check_edge_attributes_used(graph: Graph, name: str, flag: str = "--representation") -> None:
    """Raise InputError if representation `name` would ignore `--directed` or `--weighted`."""
    if name == "auto":
        return
    if graph.directed and get_representation(name).direction == "any":
        directed_names = ", ".join(entry.name for entry in DIRECTED)
        raise InputError(
            f"{flag} {name} ignores edge direction. Omit --directed, or use one of"
            f" {directed_names}."
        )
    if graph.weighted and get_representation(name).graphlet != 0:
        raise InputError(
            f"{flag} {name} ignores edge weights, because graphlet counts are unweighted. Omit"
            " --weighted, or use an edge-based matrix such as adjacency, line or deepwalk."
        )


def iter_edge_chunks(
    graph: Graph, direction: EdgeDirection, span: slice
) -> Iterator[sparse.csr_array]:
    """Yield the adjacency rows in `span`, one chunk per shard."""
    for shard, local_span in iter_overlaps(graph.cuts, span):
        shard_start = graph.cuts[shard]
        stop = min(shard_start + local_span.stop, graph.cuts[shard + 1])
        yield graph.read_edge_rows(slice(shard_start + local_span.start, stop), direction)


def sum_rows(rows: sparse.csr_array) -> np.ndarray:
    return rows.astype(np.float64).sum(axis=1)


def compute_strengths(graph: Graph, engine: Engine, direction: EdgeDirection = "any") -> np.ndarray:
    """Return each node's sum of edge weights, which is its degree if unweighted."""
    shard_sums = engine.map(
        lambda i: sum_rows(graph.read_edge_rows(graph.get_shard_span(i), direction)), graph.shards
    )
    return np.concatenate(shard_sums)


def compute_mean_weight(graph: Graph, engine: Engine) -> float:
    return (
        compute_strengths(graph, engine).sum() / (2 * graph.edge_count) if graph.weighted else 1.0
    )


@dataclass(frozen=True)
class AdjacencyReader:
    """The weighted adjacency matrix W, as a `RowChunkReader`."""

    graph: Graph
    direction: EdgeDirection = "any"

    @property
    def store(self) -> Store:
        return self.graph.store

    @property
    def shape(self) -> tuple[int, int]:
        return self.graph.node_count, self.graph.node_count

    def read_chunks(self, span: slice) -> list[Block]:
        return [*iter_edge_chunks(self.graph, self.direction, span)]


class TransitionReader(AdjacencyReader):
    """The random-walk transition matrix `D^-1 W`, by edge weight and direction."""

    def read_chunks(self, span: slice) -> list[Block]:
        chunks = list(iter_edge_chunks(self.graph, self.direction, span))
        for rows in chunks:
            degrees = np.diff(rows.indptr)
            strengths = sum_rows(rows) if self.graph.weighted else degrees
            rows.data *= np.repeat(invert_positive(strengths).astype(np.float32), degrees)
        return [*chunks]
