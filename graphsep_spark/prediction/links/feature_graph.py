"""The visible edges as neighbor lists, with the per-node arrays that pair features read."""

from dataclasses import dataclass, replace
from functools import cached_property, partial
from operator import call

import numpy as np
from scipy.sparse.csgraph import connected_components

from graphsep_spark.graph.adjacency_lists import build_sorted_lists, deduplicate_edges
from graphsep_spark.graph.edge_values import EdgeAttributes, sum_weights_by_direction
from graphsep_spark.graph.graph import Graph, create_graph
from graphsep_spark.graph.neighbor_sums import sum_over_shard_neighbors
from graphsep_spark.graph.partitioning import TaskBudget
from graphsep_spark.graphlets.orbits import Orbits, count_orbits
from graphsep_spark.graphlets.triangles import store_triangles
from graphsep_spark.prediction.links.attribute_vectors import (
    AttributeVectors,
    store_attribute_means,
)
from graphsep_spark.prediction.links.edges import Edges, PairSpace, unpack_pairs
from graphsep_spark.prediction.links.factors import (
    store_adjacency_factors,
    store_normalized_factors,
)
from graphsep_spark.runtime.engine import Engine
from graphsep_spark.runtime.workers import Workers
from graphsep_spark.storage.store import Store

TRIANGLE_ORBIT = 3
DECAY_AGES = (0.01, 0.05, 0.25)  # ages at which an edge's weight in a node's activity is 1 / e


@dataclass(frozen=True)
class FeatureGraph:
    """A handle that tasks carry. `self[name]` is a stored array, read once per task.

    Three steps reach most of a graph, so it is one shard, which the tasks of a machine map
    together. Rows are in order of visible degree: node i has row `self["rows"][i]`, and row r
    belongs to node `self["nodes"][r]`.
    """

    graph: Graph
    space: PairSpace

    def __getitem__(self, name: str) -> np.ndarray:
        if name not in self._arrays:
            self._arrays[name] = self.graph.store.get(name)
        return self._arrays[name]

    def __contains__(self, name: str) -> bool:
        if name not in self._presence:
            self._presence[name] = self.graph.store.has_array(name)
        return self._presence[name]

    def __reduce__(self) -> tuple:
        return FeatureGraph, (self.graph, self.space)

    @cached_property
    def _arrays(self) -> dict[str, np.ndarray]:
        return {}

    @cached_property
    def _presence(self) -> dict[str, bool]:
        return {}

    @property
    def lists(self) -> tuple[np.ndarray, np.ndarray]:
        return self["indptr"], self["indices/0"]

    def cache_locally(self) -> "FeatureGraph":
        """Return a handle whose arrays are memory-mapped even if the store is remote."""
        return replace(self, graph=self.graph.cache_locally())

    def get_rows(self, pairs: np.ndarray) -> np.ndarray:
        """Return the rows of the two ends of `pairs`, with shape (2, len(pairs))."""
        return self["rows"][np.array(unpack_pairs(pairs))]


def build_feature_graph(
    edges: Edges,
    attributes: AttributeVectors | None,
    store: Store,
    engine: Engine,
    budget: TaskBudget,
    seed: int,
) -> FeatureGraph:
    """Store the lists of `edges` and all per-node arrays. Only tasks read the edges."""
    (graph,) = engine.map(partial(_store_lists, edges), [store])
    store_triangles(graph, engine, budget)
    orbits = count_orbits(graph, engine, store.get_child("orbit_counts"), budget)
    feature_graph = FeatureGraph(graph, edges.space)
    workers = Workers(engine.slot_count if engine.name == "local" else 1)
    steps = [
        partial(_store_node_statistics, graph, orbits),
        partial(store_adjacency_factors, graph, workers, seed),
    ]
    if edges.space.left_count:
        steps.append(partial(store_normalized_factors, graph, edges.space, workers, seed))
    if edges.is_temporal:
        steps.append(partial(_store_recency, graph, edges))
    if attributes is not None:
        steps.append(partial(store_attribute_means, graph, attributes))
    engine.map(call, steps)
    return feature_graph


def _store_lists(edges: Edges, store: Store) -> Graph:
    """Store the neighbor lists, with direction and weights, as a graph of one shard."""
    node_count = edges.space.node_count
    src, dst = (end.astype(np.uint32) for end in unpack_pairs(edges.pairs))
    pairs, degrees, *_ = deduplicate_edges(src, dst, node_count, 1)
    nodes = np.argsort(degrees, kind="stable")
    rows = np.argsort(nodes).astype(np.uint32)
    graph = create_graph(store, degrees[nodes], (0, node_count))
    indices = build_sorted_lists(pairs, nodes, graph.indptr)
    for name, array in {"indices/0": indices, "nodes": nodes, "rows": rows}.items():
        store.put(name, array)
    weights = edges.get_column("weights")
    if kind := EdgeAttributes(edges.space.directed, weights is not None):
        src, dst = (rows[end] for end in unpack_pairs(edges.pairs))
        weights = np.ones(len(src)) if weights is None else weights.astype(float)
        kind.store_values(
            graph,
            0,
            *sum_weights_by_direction(graph.indptr, indices, src, dst, weights),
            reciprocal_count=0,
        )
    return graph


def _store_node_statistics(graph: Graph, orbits: Orbits) -> None:
    """Store each node's orbit counts, component, strength and directed degrees."""
    store, counts = graph.store, orbits.read_shard(0)
    store.put("log_orbits", np.log1p(counts, dtype=np.float32))
    store.put("node_triangles", counts[:, TRIANGLE_ORBIT].copy())
    del counts
    orbits.store.clear()
    store.put("scales", 1 / np.sqrt(np.maximum(graph.degrees, 1)))
    store.put("wedges", sum_over_shard_neighbors(graph, 0, graph.degrees))
    matrix = graph.read_edge_rows()
    components = connected_components(matrix, connection="strong")[1]
    store.put("components", components)
    store.put("component_sizes", np.bincount(components)[components])
    if graph.weighted:
        store.put("relative_weights", matrix.data / matrix.data.mean(dtype=np.float64))
        store.put("strengths", matrix.sum(axis=1, dtype=np.float64) / matrix.data.mean())
    if graph.directed:
        matrix = graph.read_edge_rows(direction="out")
        store.put("out_degrees", np.diff(matrix.indptr))
        store.put("in_degrees", np.bincount(matrix.indices, minlength=graph.node_count))


def _store_recency(graph: Graph, edges: Edges) -> None:
    """Store each node's ages and decayed degrees, and each list entry's decayed weight.

    The age of a time is the share of the edges that first appeared after it, so it needs no unit.
    """
    store, node_count = graph.store, graph.node_count
    first_times = edges.columns["first_times"].values
    sorted_times, ends = (
        np.sort(first_times),
        store.get("rows")[np.array(unpack_pairs(edges.pairs))],
    )
    first_ages, last_ages = (
        1 - np.searchsorted(sorted_times, times, "right") / edges.count
        for times in (first_times, edges.columns["last_times"].values)
    )
    ages = np.ones((3, node_count))
    ages[2, graph.degrees > 0] = 0
    for end in ends:
        np.minimum.at(ages[0], end, last_ages)
        np.minimum.at(ages[1], end, first_ages)
        np.maximum.at(ages[2], end, first_ages)
    store.put("ages", ages.T.astype(np.float32, order="C"))
    decayed = [np.exp(-first_ages / age) for age in DECAY_AGES]
    activity = [np.bincount(ends.ravel(), np.tile(weights, 2), node_count) for weights in decayed]
    store.put("activity", np.column_stack(activity).astype(np.float32))
    recent = np.exp(-last_ages / DECAY_AGES[1])
    indptr, indices = graph.read_adjacency_lists(0)
    outgoing, incoming = sum_weights_by_direction(indptr, indices, ends[0], ends[1], recent)
    store.put("recent_weights", np.add(outgoing, incoming, dtype=float))
