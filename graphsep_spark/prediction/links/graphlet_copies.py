"""Listing the graphlets that an edge would complete, for explanations and drawings."""

from collections.abc import Iterator
from itertools import combinations, islice

import numpy as np
import pyarrow as pa

from graphsep_spark.io.nodes.matching import find_indices
from graphsep_spark.prediction.links.feature_graph import FeatureGraph
from graphsep_spark.prediction.links.tables import SharedIds

MAX_COMMON_NEIGHBORS = 200  # among whose pairs diamonds and cliques are listed
DRAWN_LINK_COUNT, DRAWN_COPY_COUNT = 6, 6


def list_copies(graph: FeatureGraph, src: int, dst: int) -> list[Iterator[np.ndarray]]:
    """For each of CLOSED_GRAPHLETS, lazily list the other nodes of each copy, low degrees first.

    A 4-cycle's nodes are in order from `src` to `dst`.
    """
    (indptr, indices), ends = graph.lists, graph["rows"][[src, dst]].tolist()

    def get_neighbors(row: int) -> set[int]:
        return {*indices[indptr[row] : indptr[row + 1]].tolist()} - {*ends}

    src_neighbors, dst_neighbors = map(get_neighbors, ends)
    common, union = sorted(src_neighbors & dst_neighbors), src_neighbors | dst_neighbors
    src_only, dst_only = src_neighbors - dst_neighbors, dst_neighbors - src_neighbors
    exclusive = src_only | dst_only

    def iter_common_pairs(are_adjacent: bool) -> Iterator[tuple[int, int]]:
        neighbors = {x: get_neighbors(x) for x in common[:MAX_COMMON_NEIGHBORS]}
        return (
            (x, y) for x, y in combinations(neighbors, 2) if (y in neighbors[x]) == are_adjacent
        )

    def iter_diamonds() -> Iterator[tuple[int, int]]:
        yield from iter_common_pairs(False)
        yield from ((x, y) for x in common for y in sorted(get_neighbors(x) & exclusive))

    def iter_paws() -> Iterator[tuple[int, int]]:
        for x in common:
            neighbors = get_neighbors(x)
            yield from ((x, y) for y in sorted((neighbors - union) | (exclusive - neighbors)))
        for side in (src_only, dst_only):
            yield from (
                (x, y) for x in sorted(side) for y in sorted(get_neighbors(x) & side) if x < y
            )

    copies: tuple[Iterator[tuple], ...] = (
        ((x,) for x in common),
        ((x, y) for x in sorted(src_only) for y in sorted(get_neighbors(x) & dst_only)),
        iter_paws(),
        iter_diamonds(),
        iter_common_pairs(True),
    )
    return [(graph["nodes"][list(rows)] for rows in iterator) for iterator in copies]


def build_paths_table(graph: FeatureGraph, shared_ids: SharedIds, links: pa.Table) -> pa.Table:
    """Return for each row of `links` some of its paths src - first - second - dst."""
    ids = shared_ids.values
    rows: list[tuple[int, int | None, int | None]] = []
    for k, pair in enumerate(
        zip(*(find_indices(links[end], ids) for end in ("src", "dst")), strict=True)
    ):
        triangles, cycles = (
            islice(copies, DRAWN_COPY_COUNT) for copies in list_copies(graph, *pair)[:2]
        )
        paths = [*((k, x, None) for (x,) in triangles), *((k, x, y) for x, y in cycles)]
        rows += paths or [(k, None, None)]
    link_rows, first, second = (pa.array([row[k] for row in rows], pa.int64()) for k in range(3))
    table = links.take(link_rows).append_column("first", ids.take(first))
    return table.append_column("second", ids.take(second))
