"""Connected components. Tasks reduce their shards to spanning forests, which are then merged."""

import logging
from functools import partial
from typing import Any

import numpy as np
import pyarrow as pa

from graphsep_spark.graph.graph import Graph
from graphsep_spark.graph.shared_arrays import SharedArray
from graphsep_spark.kernel import kernel
from graphsep_spark.runtime.engine import Engine
from graphsep_spark.storage.store import Store

log = logging.getLogger(__name__)
# Up to this many forest edges, union-find in one process is faster than GraphFrames' shuffles.
# More edges take over 4 GB, which is too much to pass through the driver.
MAX_DRIVER_FOREST_EDGES = 500_000_000


def find_largest_component(
    graph: Graph, engine: Engine, scratch_store: Store
) -> tuple[np.ndarray, str]:
    """Return the node mask of the largest component, and the name of the algorithm used.

    Ties go to the component with the lowest node index.
    """
    # Merging each node with its highest neighbor first leaves few trees for the tasks to merge.
    nodes = np.arange(graph.node_count, dtype=np.uint32)
    tree_roots = nodes.copy()
    _union_edges(
        tree_roots,
        nodes,
        np.concatenate(engine.map(partial(_get_highest_neighbors, graph), graph.shards)),
    )
    _compress_paths(tree_roots)
    forest_indices = range(min(engine.slot_count, len(graph.shards)))
    task = partial(
        _store_spanning_forest,
        graph,
        SharedArray.from_values(scratch_store, "trees", tree_roots),
        len(forest_indices),
    )
    forest_edge_count, roots = sum(engine.map(task, forest_indices)), None
    if engine.name == "spark" and forest_edge_count > MAX_DRIVER_FOREST_EDGES:
        roots = _merge_forests_with_graphframes(graph, engine, scratch_store, len(forest_indices))
    method = "union-find" if roots is None else "graphframes"
    if roots is None:
        roots = nodes
        for forest_index in forest_indices:
            _union_edges(roots, *scratch_store.get(f"forest{forest_index}"))
        _compress_paths(roots)
    scratch_store.clear()
    roots = roots[tree_roots]
    return roots == roots[np.argmax(np.bincount(roots)[roots])], method


def _get_highest_neighbors(graph: Graph, shard: int) -> np.ndarray:
    """Return each node's highest-indexed neighbor, or the node itself if it is isolated."""
    indptr, indices = graph.read_adjacency_lists(shard)
    highest = np.arange(*graph.cuts[shard : shard + 2], dtype=np.uint32)
    has_neighbors = np.diff(indptr) > 0
    highest[has_neighbors] = indices[indptr[1:][has_neighbors] - 1]
    return highest


def _store_spanning_forest(
    graph: Graph, tree_roots: SharedArray, forest_count: int, forest_index: int
) -> int:
    """Store a spanning forest over `tree_roots` for the task's shards. Return its edge count."""
    nodes, roots = np.arange(graph.node_count, dtype=np.uint32), tree_roots.values.copy()
    for shard in graph.shards[forest_index::forest_count]:
        indptr, indices = graph.read_adjacency_lists(shard)
        sources = np.repeat(nodes[graph.get_shard_span(shard)], np.diff(indptr))
        is_lower = indices < sources  # each edge is listed twice
        _union_edges(roots, sources[is_lower], indices[is_lower])
    _compress_paths(roots)
    is_merged = (tree_roots.values == nodes) & (roots != nodes)
    tree_roots.store.put(f"forest{forest_index}", np.stack([nodes[is_merged], roots[is_merged]]))
    return int(is_merged.sum())


def _merge_forests_with_graphframes(
    graph: Graph, engine: Any, scratch_store: Any, forest_count: int
) -> np.ndarray | None:
    """Return each node's root after merging the stored forests, or None if GraphFrames fails."""
    from graphsep_spark.runtime.spark_parts import MaterializedFrame  # pyspark is optional

    def read_forest(index: int) -> list[pa.RecordBatch]:
        forest_edges = scratch_store.get(f"forest{index}").astype(np.int64)
        return [pa.record_batch(list(forest_edges), names=["src", "dst"])]

    try:
        from graphframes import GraphFrame

        edge_frame = engine.generate_frame(read_forest, forest_count, "src long, dst long")
        vertex_frame = edge_frame.selectExpr("explode(array(src, dst)) as id").union(
            engine.spark.range(1)
        )
        graph_frame = GraphFrame(vertex_frame.distinct(), edge_frame)
        components = graph_frame.connectedComponents(
            checkpointInterval=1, broadcastThreshold=-1, use_local_checkpoints=True
        )
        parts = MaterializedFrame.from_frame(
            components.select("id", "component"), scratch_store.get_child("components")
        )
        components.unpersist()
    except Exception as error:  # only a real call shows whether the cluster has the jar
        log.info("GraphFrames is unavailable (%s); using union-find.", type(error).__name__)
        return None
    table = parts.read_all_parts()
    ids, roots = table["id"].to_numpy(), np.arange(graph.node_count, dtype=np.uint32)
    _, first_indices, component_indices = np.unique(
        table["component"], return_index=True, return_inverse=True
    )
    roots[ids] = ids[first_indices][component_indices]
    return roots


@kernel
def _union_edges(roots: np.ndarray, src: np.ndarray, dst: np.ndarray) -> None:
    """Union the endpoints of each edge. The root of a component is its lowest node."""
    for i in range(len(src)):
        src_root, dst_root = find_root(roots, src[i]), find_root(roots, dst[i])
        roots[max(src_root, dst_root)] = min(src_root, dst_root)


@kernel
def _compress_paths(roots: np.ndarray) -> None:
    """Point each node directly at its root."""
    for node in range(len(roots)):
        roots[node] = roots[roots[node]]


@kernel
def find_root(roots: np.ndarray, node: int) -> int:
    """Return the root of `node` in the union-find forest `roots`, with path halving."""
    while roots[node] != node:
        roots[node] = roots[roots[node]]
        node = roots[node]
    return node
