"""Similarity between graphlet degree vectors (GDVs)."""

from collections.abc import Iterator

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view

from graphsep_spark.embedding.matrices.rows import to_sparse_rows
from graphsep_spark.graphlets.catalog import count_contained_orbits, get_gdv_orbits
from graphsep_spark.graphlets.orbits import Orbits
from graphsep_spark.kernel import kernel
from graphsep_spark.linalg.blocks import Block
from graphsep_spark.storage.store import Store

MAX_GDV_CANDIDATES = 24_576  # each node is compared with this many of similar GDV magnitude
GDV_ENTRIES_PER_CHUNK = 1 << 20


def compute_orbit_weights(graphlet_size: int) -> np.ndarray:
    """Return orbit weights that sum to 1 and decrease with the orbit's dependency count."""
    dependency_counts = np.count_nonzero(
        count_contained_orbits(graphlet_size)[list(get_gdv_orbits(graphlet_size))], axis=1
    )
    weights = 1 - np.log(dependency_counts) / np.log(len(dependency_counts))
    return (weights / weights.sum()).astype(np.float32)


def write_log_gdvs(store: Store, orbits: Orbits, candidate_count: int) -> None:
    """Store the nodes sorted by GDV magnitude, and their log GDVs in that order."""
    graph, weights = orbits.graph, compute_orbit_weights(orbits.graphlet_size)
    order = np.arange(graph.node_count)
    if candidate_count < graph.node_count:
        magnitudes = [
            (np.log1p(orbits.read_shard_gdv(shard)) * weights).sum(axis=1) for shard in graph.shards
        ]
        order = np.argsort(np.concatenate(magnitudes), kind="stable")
    ranks = np.argsort(order)
    store.put("order", order.astype(np.int32))
    store.put("weights", weights)
    store.put("ranks", ranks)
    for name, transform in (("logs", np.log1p), ("scales", lambda gdv: 1 / np.log(gdv + 2))):
        values = np.empty((len(weights), graph.node_count), np.float32)
        for shard in graph.shards:
            values[:, ranks[graph.get_shard_span(shard)]] = transform(
                orbits.read_shard_gdv(shard)
            ).T
        store.put(name, values)


def iter_similarity_rows(
    store: Store, candidate_count: int, nodes: np.ndarray
) -> Iterator[tuple[np.ndarray, Block]]:
    """Yield (nodes, rows) of GDV similarity to the `candidate_count` nearest-ranked nodes."""
    order, ranks, log_counts, scales = map(store.get, ("order", "ranks", "logs", "scales"))
    weights, chunk_rows = store.get("weights"), max(1, GDV_ENTRIES_PER_CHUNK // candidate_count)
    for chunk_nodes in (
        nodes[start : start + chunk_rows] for start in range(0, len(nodes), chunk_rows)
    ):
        window_starts = np.clip(
            ranks[chunk_nodes] - candidate_count // 2, 0, len(order) - candidate_count
        )
        rows = _compute_similarities(
            log_counts, scales, weights, ranks[chunk_nodes], window_starts, candidate_count
        )
        if candidate_count == len(order):
            yield chunk_nodes, rows
        else:
            yield (
                chunk_nodes,
                to_sparse_rows(
                    rows, sliding_window_view(order, candidate_count)[window_starts], len(order)
                ),
            )


@kernel
def _compute_similarities(
    log_counts: np.ndarray,
    scales: np.ndarray,
    weights: np.ndarray,
    ranks: np.ndarray,
    window_starts: np.ndarray,
    candidate_count: int,
) -> np.ndarray:
    similarities = np.ones((len(ranks), candidate_count), np.float32)
    for i in range(len(ranks)):
        row = similarities[i]
        for orbit in range(len(log_counts)):
            log_count = log_counts[orbit, ranks[i]]
            scale = scales[orbit, ranks[i]]
            weight = weights[orbit]
            candidate_logs = log_counts[
                orbit, window_starts[i] : window_starts[i] + candidate_count
            ]
            candidate_scales = scales[orbit, window_starts[i] : window_starts[i] + candidate_count]
            for j in range(candidate_count):
                row[j] -= (
                    weight * abs(log_count - candidate_logs[j]) * min(scale, candidate_scales[j])
                )
    return similarities
