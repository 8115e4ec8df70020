"""Sums over each node's neighbors, used to estimate work and output size in advance."""

import uuid
from functools import partial

import numpy as np

from graphsep_spark.graph.csr import get_row_range
from graphsep_spark.graph.graph import Graph, NeighborSide
from graphsep_spark.graph.shared_arrays import SharedArray
from graphsep_spark.kernel import kernel
from graphsep_spark.runtime.engine import Engine


def sum_over_neighbors(
    graph: Graph, engine: Engine, values: np.ndarray, side: NeighborSide
) -> np.ndarray:
    """Return, for each node, the sum of `values` over its neighbors on `side`."""
    scratch_store = graph.store.get_child(uuid.uuid4().hex)
    shared_values = SharedArray.from_values(scratch_store, "values", values)
    engine.map(partial(_store_shard_sums, graph, shared_values, side), graph.shards)
    sums = np.concatenate([scratch_store.get(str(shard)) for shard in graph.shards])
    scratch_store.clear()
    return sums


def count_neighbors(graph: Graph, engine: Engine, side: NeighborSide) -> np.ndarray:
    """Return each node's number of neighbors on `side`."""
    return sum_over_neighbors(graph, engine, np.ones(graph.node_count, np.int64), side)


def sum_over_shard_neighbors(
    graph: Graph, shard: int, values: np.ndarray, side: NeighborSide = "all"
) -> np.ndarray:
    """Return `sum_over_neighbors` for the nodes of one shard."""
    return _sum_neighbor_values(
        *graph.read_adjacency_lists(shard),
        graph.cuts[shard],
        values,
        side != "higher",
        side != "lower",
    )


def count_walks(
    graph: Graph, engine: Engine, walk_length: int, fan_out: int | None = None
) -> np.ndarray:
    """Return the number of walks of `walk_length` edges from each node, cached with the graph.

    The last step of a walk of two or more edges has at most `fan_out` choices.
    """
    if walk_length == 1:
        return graph.degrees
    name = f"walks{walk_length}" + f"-{fan_out}" * bool(fan_out)
    if not graph.store.has_array(name):
        shorter_walk_counts = count_walks(graph, engine, walk_length - 1, fan_out)
        shorter_walk_counts = (
            np.minimum(shorter_walk_counts, fan_out)
            if fan_out and walk_length == 2
            else shorter_walk_counts
        )
        graph.store.put(name, sum_over_neighbors(graph, engine, shorter_walk_counts, "all"))
    return graph.store.get(name)


def _store_shard_sums(
    graph: Graph, shared_values: SharedArray, side: NeighborSide, shard: int
) -> None:
    shared_values.store.put(
        str(shard), sum_over_shard_neighbors(graph, shard, shared_values.values, side)
    )


@kernel
def _sum_neighbor_values(
    indptr: np.ndarray,
    indices: np.ndarray,
    first_node: int,
    values: np.ndarray,
    include_lower: bool,
    include_higher: bool,
) -> np.ndarray:
    sums = np.empty(len(indptr) - 1, np.int64)
    for i in range(len(sums)):
        total = 0
        for j in get_row_range(indptr, i):
            total += values[indices[j]] * (
                include_lower if indices[j] < first_node + i else include_higher
            )
        sums[i] = total
    return sums
