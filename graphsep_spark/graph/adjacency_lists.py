"""Build sorted adjacency lists from pairs of node indices with counting sorts."""

import numpy as np

from graphsep_spark.graph.csr import make_unsigned_range, prefetch
from graphsep_spark.kernel import kernel
from graphsep_spark.runtime.workers import Workers

EdgeChunks = list[tuple[np.ndarray, np.ndarray]]  # chunks of edges, each as two endpoint arrays
MIN_ROWS_PER_THREAD = 50_000


def deduplicate_edges(
    src: np.ndarray, dst: np.ndarray, node_count: int, thread_count: int
) -> tuple[EdgeChunks, np.ndarray, int, int]:
    """Return (distinct edges, degrees, self loop count, count of edges listed in both directions).

    `src` and `dst` are overwritten.
    """
    # Each thread allocates per-node arrays, so it needs more rows than there are nodes.
    engine = Workers(min(thread_count, 1 + len(src) // max(2 * node_count, MIN_ROWS_PER_THREAD)))
    row_cuts = np.linspace(0, len(src), engine.slot_count + 1).astype(int).tolist()
    starts = np.zeros((engine.slot_count, node_count + 1), np.int64)
    higher_endpoints = np.empty_like(src)
    engine.map(
        lambda i: _group_by_lower_endpoint(
            src, dst, row_cuts[i], row_cuts[i + 1], starts[i], higher_endpoints
        ),
        range(engine.slot_count),
    )
    cumulative_rows = starts.sum(axis=0) - sum(row_cuts[:-1])  # rows of all lower nodes
    node_cuts = np.append(np.searchsorted(cumulative_rows, row_cuts[:-1]), node_count)

    def drop_chunk_duplicates(i: int) -> tuple:
        output_span = slice(cumulative_rows[node_cuts[i]], cumulative_rows[node_cuts[i + 1]])
        return _drop_duplicates(
            starts,
            higher_endpoints,
            node_cuts[i],
            node_cuts[i + 1],
            src[output_span],
            dst[output_span],
        )

    pairs, degrees, self_loop_counts, reciprocal_counts = zip(
        *engine.map(drop_chunk_duplicates, range(engine.slot_count)), strict=True
    )
    return (
        list(pairs),
        np.add.reduce(degrees, dtype=np.int64),
        sum(self_loop_counts),
        sum(reciprocal_counts),
    )


def build_sorted_lists(pairs: EdgeChunks, order: np.ndarray, indptr: np.ndarray) -> np.ndarray:
    """Build the CSR `indices` array, with sorted rows, in which node `order[i]` has index i."""
    new_indices = np.empty(len(order), np.uint32)
    new_indices[order] = np.arange(len(order), dtype=np.uint32)
    indices, higher_offsets = np.empty(indptr[-1], np.uint32), indptr[:-1].copy()
    for endpoints in pairs:
        _append_lower_neighbors(*endpoints, new_indices, higher_offsets, indices)
    # Sort by transposing twice: a list that is filled in node order is sorted.
    _append_reverse_edges(indptr, higher_offsets, higher_offsets.copy(), indices)
    _append_reverse_edges(higher_offsets, indptr[1:], indptr[:-1].copy(), indices)
    return indices


@kernel
def _group_by_lower_endpoint(
    src: np.ndarray,
    dst: np.ndarray,
    start: int,
    stop: int,
    starts: np.ndarray,
    higher_endpoints: np.ndarray,
) -> None:
    """Group rows `start:stop` by lower endpoint, as CSR in `higher_endpoints[start:stop]`.

    Each entry is twice the higher endpoint, plus 1 if src > dst.
    """
    for i in make_unsigned_range(start, stop):
        starts[min(src[i], dst[i])] += 1
    offset = start
    for node in range(len(starts)):
        offset += starts[node]
        starts[node] = offset
    for i in make_unsigned_range(start, stop):
        lower = min(src[i], dst[i])
        starts[lower] -= 1
        higher_endpoints[starts[lower]] = 2 * max(src[i], dst[i]) + (src[i] > dst[i])


@kernel
def _drop_duplicates(
    starts: np.ndarray,
    higher_endpoints: np.ndarray,
    start: int,
    stop: int,
    low: np.ndarray,
    high: np.ndarray,
) -> tuple[tuple[np.ndarray, np.ndarray], np.ndarray, int, int]:
    """Write the distinct edges with a lower endpoint in `start:stop` to `low` and `high`.

    Returns (those edges, their degree contributions, self loop count, reciprocal edge count).
    """
    # One word per node gives one cache miss per row. From the high bits: 31 bits of degree, 31 of
    # (last lower endpoint seen + 1), and 2 for the directions seen from that endpoint.
    words = np.zeros(starts.shape[1] - 1, np.int64)
    last_offset = np.uint64(len(higher_endpoints) - 1)
    edge_count = self_loop_count = reciprocal_count = 0
    for node in range(start, stop):
        previous_edge_count, node_tag = edge_count, (node + 1) << 2
        for chunk in range(len(starts)):
            for j in make_unsigned_range(starts[chunk, node], starts[chunk, node + 1]):
                neighbor = np.uint32(higher_endpoints[j] >> 1)
                direction = 1 + (higher_endpoints[j] & 1)
                prefetch(words, higher_endpoints[min(j + np.uint64(16), last_offset)] >> 1)
                word = words[neighbor]
                seen_directions = (word & 3) * (word & 0x1FFFFFFFC == node_tag)
                is_new = (neighbor != node) & (seen_directions == 0)
                words[neighbor] = (
                    ((word >> 33) + is_new) << 33 | node_tag | seen_directions | direction
                )
                low[edge_count], high[edge_count] = node, neighbor
                edge_count += is_new
                self_loop_count += neighbor == node
                reciprocal_count += seen_directions + direction == 3
        words[node] += (edge_count - previous_edge_count) << 33
    return (
        (low[:edge_count], high[:edge_count]),
        (words >> 33 & 0x7FFFFFFF).astype(np.int32),
        self_loop_count,
        reciprocal_count,
    )


@kernel
def _append_lower_neighbors(
    src: np.ndarray,
    dst: np.ndarray,
    new_indices: np.ndarray,
    next_offsets: np.ndarray,
    indices: np.ndarray,
) -> None:
    """Append each edge's lower endpoint to the list of its higher endpoint."""
    for i in range(len(src)):
        u, v = new_indices[src[i]], new_indices[dst[i]]
        indices[next_offsets[max(u, v)]] = min(u, v)
        next_offsets[max(u, v)] += 1


@kernel
def _append_reverse_edges(
    starts: np.ndarray, stops: np.ndarray, next_offsets: np.ndarray, indices: np.ndarray
) -> None:
    """Append each node to the lists of its neighbors `indices[starts[node] : stops[node]]`."""
    for node in range(len(stops)):
        for j in make_unsigned_range(starts[node], stops[node]):
            indices[np.uint64(next_offsets[indices[j]])] = node
            next_offsets[indices[j]] += 1
