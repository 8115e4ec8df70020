"""Build a graph on Spark. The driver receives only IDs and degrees, never edges.

The first shuffle groups arcs by source, drops duplicates and counts degrees. The second sends
the lists, renumbered by degree, to their shards. Arcs are 64-bit keys, packed many to a row.
"""

import math
from collections import Counter
from collections.abc import Iterable
from dataclasses import dataclass
from functools import partial

import numpy as np

from graphsep_spark.graph.build import argsort_by_degree, record_dropped_edges
from graphsep_spark.graph.edge_values import EdgeAttributes
from graphsep_spark.graph.graph import Graph, create_graph, store_ids
from graphsep_spark.graph.partitioning import TaskBudget, compute_shard_cuts, group_by_block
from graphsep_spark.graph.shared_arrays import SharedArray
from graphsep_spark.graph.spark_codes import IdEncoding, assign_codes
from graphsep_spark.runtime.engine import RoutedRecords
from graphsep_spark.runtime.spark import SparkEngine
from graphsep_spark.runtime.spark_parts import MaterializedFrame
from graphsep_spark.storage.store import Store

BUCKET_COPY_COUNT = 10  # copies of a bucket's arcs that must fit in a task's memory
# Multiplying by an odd number permutes the 31-bit codes, and spreads any range over the buckets.
CODE_MODULUS = 1 << 31
SCATTER_MULTIPLIER = 0x1E3779B9
INVERSE_MULTIPLIER = pow(SCATTER_MULTIPLIER, -1, CODE_MODULUS)


def build_graph_on_spark(
    edges: MaterializedFrame,
    attributes: EdgeAttributes,
    engine: SparkEngine,
    store: Store,
    budget: TaskBudget,
    dropped_counts: Counter[str],
) -> Graph:
    """Build the same graph as `build_graph`. Each part of `edges` has `EdgePartStatistics`."""
    row_count = sum(part.row_count for part in edges.part_statistics)
    node_only_row_count = sum(part.node_only_row_count for part in edges.part_statistics)
    if not row_count:
        record_dropped_edges(np.zeros(0), 0, 0, dropped_counts)
    encoding = assign_codes(edges, engine, budget)
    record_dtype = np.dtype((np.int64, (1 + bool(attributes),)))  # arc key, and optional value bits
    arc_bytes = 2 * row_count * record_dtype.itemsize
    min_bucket_count = math.ceil(arc_bytes * BUCKET_COPY_COUNT / budget.task_bytes)
    buckets = _ArcBuckets(edges.store, attributes, range(max(budget.partitions, min_bucket_count)))
    send = partial(buckets.emit_arcs, encoding)
    counts = engine.shuffle(
        send, edges.part_indices, record_dtype, buckets.deduplicate_arcs, buckets.bucket_indices
    )
    self_loop_count, reciprocal_count = (
        sum(bucket_counts) // 2 for bucket_counts in zip(*counts, strict=True)
    )

    nodes, degrees = buckets.read_degrees()
    record_dropped_edges(
        degrees,
        row_count - node_only_row_count - reciprocal_count * attributes.directed,
        self_loop_count - node_only_row_count,
        dropped_counts,
    )
    order = argsort_by_degree(degrees)
    nodes, degrees = nodes[order], degrees[order]
    store.put("mutual", np.array([reciprocal_count]))
    graph = create_graph(store, degrees, compute_shard_cuts(degrees, budget))
    ids = encoding.decode_ids(nodes)
    for shard in graph.shards:
        store_ids(store, shard, ids[graph.get_shard_span(shard)])
    node_indices = np.zeros(encoding.code_count, np.uint32)
    node_indices[nodes] = np.arange(graph.node_count, dtype=np.uint32)
    send = partial(
        buckets.emit_lists, graph, SharedArray.from_values(edges.store, "numbers", node_indices)
    )
    del nodes, degrees, order, ids, node_indices
    write = partial(_write_shard, graph, attributes, reciprocal_count)
    engine.shuffle(send, buckets.bucket_indices, record_dtype, write, graph.shards)
    return graph


@dataclass(frozen=True)
class _ArcBuckets:
    """Hash partitions of the arcs. Each bucket has all arcs of its nodes, identified by code."""

    store: Store
    attributes: EdgeAttributes
    bucket_indices: range

    def emit_arcs(self, encoding: IdEncoding, part: int) -> RoutedRecords:
        """Emit each row as two arcs, keyed by (source, target, 1 for the reverse arc)."""
        edges = encoding.edges.read_part(part)
        endpoints = encoding.encode_endpoints(part, edges).astype(np.int64, copy=False)
        arcs = (endpoints * SCATTER_MULTIPLIER % CODE_MODULUS) << 32 | endpoints[::-1] << 1
        arcs[1] |= 1
        weights = edges["weight"].to_numpy() if self.attributes.weighted else np.ones(len(edges))
        cuts = np.arange(len(self.bucket_indices) + 1) * CODE_MODULUS // len(self.bucket_indices)
        return _partition_arcs(arcs.ravel(), np.tile(weights, 2) if self.attributes else None, cuts)

    def deduplicate_arcs(self, bucket: int, chunks: Iterable[np.ndarray]) -> tuple[int, int]:
        """Store a bucket's lists. Return its counts of self loop arcs and of reciprocal entries."""
        records = _sort_records(np.concatenate(list(chunks)))
        pairs, is_reverse = records[:, 0] >> 1, (records[:, 0] & 1).astype(bool)
        first_indices = _find_run_starts(pairs)
        multiplicities, pairs = np.diff(first_indices, append=len(pairs)), pairs[first_indices]
        src, dst = (pairs >> 31) * INVERSE_MULTIPLIER % CODE_MODULUS, pairs % CODE_MODULUS
        is_not_loop, starts = src != dst, _find_run_starts(src)
        degrees = np.add.reduceat(is_not_loop, starts, dtype=np.int32)
        self.store.put(f"nodes{bucket}", np.stack([src[starts].astype(np.int32), degrees]))
        self.store.put(f"lists{bucket}", dst[is_not_loop].astype(np.uint32))
        if self.attributes:
            weights = records[:, 1].view(np.float64)
            sums = [
                np.add.reduceat(np.where(direction_mask, weights, 0), first_indices)
                for direction_mask in (~is_reverse, is_reverse)
            ]
            self.store.put(f"values{bucket}", np.column_stack(sums)[is_not_loop].astype(np.float32))
        is_reciprocal = is_not_loop & (
            is_reverse[first_indices] != is_reverse[first_indices + multiplicities - 1]
        )
        return int(multiplicities[~is_not_loop].sum()), int(is_reciprocal.sum())

    def read_degrees(self) -> tuple[np.ndarray, np.ndarray]:
        """Return the sorted codes that are in use, and their degrees."""
        nodes, degrees = np.hstack(
            [self.store.get(f"nodes{bucket}") for bucket in self.bucket_indices]
        )
        keys = nodes.astype(np.int64) << 32 | degrees
        keys.sort()
        return keys >> 32, keys % CODE_MODULUS

    def emit_lists(self, graph: Graph, node_indices: SharedArray, bucket: int) -> RoutedRecords:
        """Emit a bucket's lists to their shards, with codes replaced by node indices."""
        nodes, degrees = self.store.get(f"nodes{bucket}")
        arcs = np.repeat(node_indices.values[nodes].astype(np.int64) << 32, degrees)
        arcs |= node_indices.values[self.store.get(f"lists{bucket}")]
        values = self.store.get(f"values{bucket}") if self.attributes else None
        return _partition_arcs(arcs, values, np.array(graph.cuts))


def _partition_arcs(arcs: np.ndarray, values: np.ndarray | None, cuts: np.ndarray) -> RoutedRecords:
    """Yield (block of the source, records). `values` has eight bytes per arc, or is None."""
    records = arcs[:, None] if values is None else np.column_stack([arcs, values.view(np.int64)])
    records = _sort_records(records)
    return (
        (block, records[record_span])
        for block, record_span in group_by_block(cuts, records[:, 0] >> 32)
    )


def _sort_records(records: np.ndarray) -> np.ndarray:
    """Sort records by their first column, in place if it is the only one."""
    if records.shape[1] > 1:
        return records[np.argsort(records[:, 0])]
    records.ravel().sort()
    return records


def _find_run_starts(values: np.ndarray) -> np.ndarray:
    """Return the first index of each run of equal values."""
    is_start = np.ones(len(values), bool)
    np.not_equal(values[1:], values[:-1], out=is_start[1:])
    return np.flatnonzero(is_start)


def _write_shard(
    graph: Graph,
    attributes: EdgeAttributes,
    reciprocal_count: int,
    shard: int,
    chunks: Iterable[np.ndarray],
) -> None:
    """Store a shard's sorted lists, and their directions and weights if the graph has any."""
    records = _sort_records(np.concatenate(list(chunks)))
    graph.store.put(f"indices/{shard}", records[:, 0].astype(np.uint32))
    if attributes:
        out_weights, in_weights = records.view(np.float32)[:, 2:].T
        attributes.store_values(graph, shard, out_weights, in_weights, reciprocal_count)
