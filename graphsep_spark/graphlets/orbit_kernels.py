"""Orbit counts from six sums per node, by combinatorial identities. No 4-node subgraph is listed.

Each kernel adds its rows' contribution to the sums of all participating nodes, so task results
are additive. Lists must be sorted; numbering nodes by degree bounds the cost of hubs.

A kernel takes a `Halo`'s bounds and indices, a zeroed per-node scratch array, which it leaves
zeroed, and the arrays of `PartialSums`. It returns the number of rows processed: it stops once
over `max_nodes` nodes have sums, or after STEPS_PER_CALL, so that Python can handle signals.
If the sums of all nodes fit (`is_dense`), node w has row w + 1, and no row needs to be allocated.
"""

import numpy as np

from graphsep_spark.graph.csr import (
    count_bits,
    find_lowest_bit,
    get_halo_range,
    get_row_range,
    make_bit_mask,
    make_unsigned_range,
    prefetch,
    prefetch_and_count_entries,
)
from graphsep_spark.kernel import kernel

# Columns of a node u's sums. t is an edge's triangle count, and x ranges over u's neighbors.
TRIANGLES = 0  # t(u, x): twice u's triangles
TRIANGLE_PAIRS = 1  # t(u, x) choose 2
TRIANGLE_DEGREES = 2  # t(u, x) d(x)
FAR_TRIANGLES = 3  # t(x, y) - 1, over the triangles u, x, y
CYCLES = 4  # 4-cycles through u, with or without chords
CLIQUES = 5
SUM_COUNT = 6
STEPS_PER_CALL = 1 << 26
MIN_NODES_TO_PREFETCH = 1 << 16  # the per-node arrays of fewer stay in the L2 cache
ONE = np.uint32(1)


@kernel
def _allocate_sum_row(row_map: tuple, node: int) -> np.uint32:
    """Return a node's row of the sums, allocated on first use. `row_nodes[0]` counts the rows."""
    # Branchless, as numba would otherwise update the arrays' reference counts on every call.
    sum_rows, row_nodes = row_map
    sum_row, used_count = sum_rows[node], row_nodes[0]
    is_new = np.uint32(sum_row == 0)
    row_nodes[used_count + np.uint32(1)], row_nodes[0] = node, used_count + is_new
    sum_rows[node] = sum_row = np.uint32(sum_row + is_new * (used_count + np.uint32(1)))
    return sum_row


@kernel
def add_triangles_and_cycles(
    lists: tuple,
    rows: np.ndarray,
    node_scratch: np.ndarray,
    accumulator: tuple,
    max_nodes: int,
    with_triangles: bool,
    with_cycles: bool,
) -> int:
    """Count each edge's triangles from its higher endpoint, and 4-cycles from their highest node.

    Requires the lists of the rows and of their lower neighbors. `node_scratch[w]` is twice the
    number of paths from u to w, plus 1 if w is a neighbor of u.
    """
    (bounds, indices), (sum_rows, row_nodes, sums) = lists, accumulator
    row_map = sum_rows, row_nodes
    capacity = min(len(node_scratch), len(indices)) + 1
    reached, common = np.empty(capacity, np.uint32), np.empty(capacity, np.uint32)
    steps, is_dense = np.int64(0), max_nodes >= len(bounds)
    for done_count, u in enumerate(rows):
        if row_nodes[0] > max_nodes or steps > STEPS_PER_CALL:
            return done_count
        start, stop = np.uint64(bounds[u, 0]), np.uint64(bounds[u, 1])
        if start == stop or indices[start] > u:
            continue
        if len(bounds) > MIN_NODES_TO_PREFETCH:
            for j in get_halo_range(bounds, rows[min(done_count + 1, len(rows) - 1)]):
                prefetch(bounds, 2 * np.int64(indices[j]))
                prefetch(node_scratch, indices[j])
        lower_stop = start
        for j in range(start, stop):
            x = indices[j]
            node_scratch[x] = with_triangles
            lower_stop += np.uint64(x < u)
            prefetch(indices, bounds[x, 0])
            prefetch(sums, SUM_COUNT * (np.int64(x) + 1) + TRIANGLE_DEGREES)

        reached_count, du = np.uint64(0), np.int64(stop - start)
        triangle_sum = pair_sum = degree_sum = cycle_sum = np.int64(0)
        for i in range(start, lower_stop):
            x, common_count = indices[i], np.uint64(0)
            for j in get_halo_range(bounds, x):
                # Written unconditionally, which avoids two unpredictable branches.
                w = indices[j]
                state = node_scratch[w]
                node_scratch[w] = state + 2
                common[common_count] = reached[reached_count] = w
                common_count += np.uint64(state & 1)
                reached_count += np.uint64(state < 2)
            t, dx = np.int64(common_count), np.int64(bounds[x, 1] - bounds[x, 0])
            steps += dx
            if t > 0:
                sum_row = np.uint32(x + ONE) if is_dense else _allocate_sum_row(row_map, x)
                sums[sum_row, TRIANGLES] += t
                sums[sum_row, TRIANGLE_PAIRS] += t * (t - 1) >> 1
                sums[sum_row, TRIANGLE_DEGREES] += t * du
                triangle_sum += t
                pair_sum += t * (t - 1) >> 1
                degree_sum += t * dx
            if t > 1:
                for k in range(common_count):
                    w = common[k]
                    sum_row = np.uint32(w + ONE) if is_dense else _allocate_sum_row(row_map, w)
                    sums[sum_row, FAR_TRIANGLES] += t - 1

        # Two paths from u to a lower w form a cycle. `node_scratch` becomes the path count - 1,
        # and `reached` is filtered to the nodes that are opposite u in some cycle.
        for j in range(start, stop):
            node_scratch[indices[j]] &= ~np.uint32(1)
        opposite_count = np.uint64(0)
        for k in range(reached_count):
            w = reached[k]
            path_count = np.int64(node_scratch[w] >> 1) * (with_cycles & (w < u))
            node_scratch[w], reached[opposite_count] = max(path_count - 1, 0), w
            opposite_count += np.uint64(path_count > 1)
        if opposite_count:
            for i in range(start, lower_stop):
                x, cycle_count = indices[i], np.int64(0)
                for j in get_halo_range(bounds, x):
                    cycle_count += node_scratch[indices[j]]
                if is_dense or cycle_count:
                    sum_row = np.uint32(x + ONE) if is_dense else _allocate_sum_row(row_map, x)
                    sums[sum_row, CYCLES] += cycle_count
        for k in range(opposite_count):
            w = reached[k]
            cycle_count = np.int64(node_scratch[w]) * (np.int64(node_scratch[w]) + 1) >> 1
            sum_row = np.uint32(w + ONE) if is_dense else _allocate_sum_row(row_map, w)
            sums[sum_row, CYCLES] += cycle_count
            cycle_sum += cycle_count
            node_scratch[w] = 0

        if triangle_sum or cycle_sum:
            sum_row = np.uint32(u + ONE) if is_dense else _allocate_sum_row(row_map, u)
            sums[sum_row, TRIANGLES] += triangle_sum
            sums[sum_row, TRIANGLE_PAIRS] += pair_sum
            sums[sum_row, TRIANGLE_DEGREES] += degree_sum
            sums[sum_row, CYCLES] += cycle_sum
    return len(rows)


@kernel
def add_cliques(
    lists: tuple, rows: np.ndarray, node_scratch: np.ndarray, accumulator: tuple, max_nodes: int
) -> int:
    """Count each 4-clique from its lowest node u, as a triangle among u's higher neighbors.

    Requires only the higher neighbors of the rows and of their higher neighbors. `node_scratch[w]`
    is 1 + the index of w among u's higher neighbors.
    """
    (bounds, indices), (sum_rows, row_nodes, sums) = lists, accumulator
    row_map = sum_rows, row_nodes
    steps, is_dense, capacity = np.int64(0), max_nodes >= len(bounds), np.int64(0)
    for u in rows:
        capacity = np.maximum(capacity, np.int64(bounds[u, 1] - bounds[u, 0]))
    adjacency_bits = np.empty((capacity, (capacity + 63) >> 6), np.uint64)
    triangle_counts, common = np.empty(capacity, np.int64), np.empty(capacity + 1, np.uint32)
    for done_count, u in enumerate(rows):
        if row_nodes[0] > max_nodes or steps > STEPS_PER_CALL:
            return done_count
        start, higher_degree = np.uint64(bounds[u, 0]), np.int64(bounds[u, 1] - bounds[u, 0])
        if higher_degree < 3:
            continue
        positions, word_count = make_unsigned_range(0, higher_degree), (higher_degree + 63) >> 6
        for a in positions:
            x = indices[start + a]
            node_scratch[x], triangle_counts[a] = a + np.uint64(1), 0
            prefetch(indices, bounds[x, 0])
            for word in make_unsigned_range(0, word_count):
                adjacency_bits[a, word] = 0
        edge_count = np.int64(0)
        for a in make_unsigned_range(0, higher_degree - 1):
            entries, common_count = get_halo_range(bounds, indices[start + a]), np.uint64(0)
            for j in entries:
                common[common_count] = node_scratch[indices[j]]
                common_count += np.uint64(node_scratch[indices[j]] > 0)
            for k in range(common_count):
                b = np.uint64(common[k]) - np.uint64(1)
                adjacency_bits[a, b >> np.uint64(6)] |= make_bit_mask(np.int64(b))
                adjacency_bits[b, a >> np.uint64(6)] |= make_bit_mask(np.int64(a))
            edge_count += np.int64(common_count)
            steps += np.int64(len(entries)) * word_count
        for a in positions:
            node_scratch[indices[start + a]] = 0
        if edge_count < 3:
            continue
        _count_bitset_triangles(adjacency_bits, higher_degree, triangle_counts)
        total = 0
        for a in positions:
            if is_dense or triangle_counts[a]:
                x = indices[start + a]
                sum_row = np.uint32(x + ONE) if is_dense else _allocate_sum_row(row_map, x)
                sums[sum_row, CLIQUES] += triangle_counts[a] >> 1
                total += triangle_counts[a]
        if total:
            sum_row = np.uint32(u + ONE) if is_dense else _allocate_sum_row(row_map, u)
            sums[sum_row, CLIQUES] += total // 6
    return len(rows)


@kernel
def add_triangles(
    lists: tuple, rows: np.ndarray, node_scratch: np.ndarray, accumulator: tuple, max_nodes: int
) -> int:
    """Compute only the TRIANGLES sum, far cheaper than all six. Requires `add_cliques`'s lists.

    `node_scratch[x]` of a higher neighbor x of u is 1 + its triangles whose lowest node is u.
    """
    (bounds, indices), (sum_rows, row_nodes, sums) = lists, accumulator
    row_map = sum_rows, row_nodes
    steps = 0
    for done_count, u in enumerate(rows):
        if row_nodes[0] > max_nodes or steps > STEPS_PER_CALL:
            return done_count
        higher_neighbors = indices[bounds[u, 0] : bounds[u, 1]]
        steps += prefetch_and_count_entries(bounds, indices, higher_neighbors)
        for x in higher_neighbors:
            node_scratch[x] = 1
        for x in higher_neighbors:
            count = 0
            for j in get_halo_range(bounds, x):
                closes_triangle = node_scratch[indices[j]] > 0
                node_scratch[indices[j]] += closes_triangle
                count += closes_triangle
            node_scratch[x] += count
        for x in higher_neighbors:
            if node_scratch[x] > 1:
                count = node_scratch[x] - 1
                sums[_allocate_sum_row(row_map, x), TRIANGLES] += 2 * count
                sums[_allocate_sum_row(row_map, u), TRIANGLES] += count
            node_scratch[x] = 0
    return len(rows)


@kernel
def _count_bitset_triangles(
    adjacency_bits: np.ndarray, node_count: np.integer, triangle_counts: np.ndarray
) -> None:
    """Add twice each node's triangle count in `adjacency_bits` to `triangle_counts`."""
    words = make_unsigned_range(0, (node_count + 63) >> 6)
    for a in make_unsigned_range(0, node_count):
        for word in make_unsigned_range(0, (np.int64(a) >> 6) + 1):
            remaining_bits = adjacency_bits[a, word]
            if word == np.int64(a) >> 6:
                remaining_bits &= make_bit_mask(np.int64(a)) - np.uint64(1)
            while remaining_bits:
                b = np.uint64(np.int64(word) * 64 + find_lowest_bit(remaining_bits))
                remaining_bits &= remaining_bits - np.uint64(1)
                count = 0
                for other_word in words:
                    count += count_bits(
                        adjacency_bits[a, other_word] & adjacency_bits[b, other_word]
                    )
                triangle_counts[a] += count
                triangle_counts[b] += count


@kernel
def solve_orbits(
    lists: tuple, first_node: int, node_statistics: np.ndarray, sums: np.ndarray, orbits: np.ndarray
) -> None:
    """Fill `orbits` with a shard's induced counts.

    `node_statistics` has every node's degree d, triangle count T and neighbor degree sum s. Each
    identity counts a non-induced pattern and subtracts the denser graphlets that contain it.
    """
    indptr, indices = lists
    last_offset = np.uint64(max(len(indices) - 1, 0))
    for i in range(len(sums)):
        d = node_statistics[first_node + i, 0]
        T = node_statistics[first_node + i, 1]
        s = node_statistics[first_node + i, 2]
        claw_leaves = neighbor_triangles = walks = 0
        for j in get_row_range(indptr, i):
            x = indices[j]
            prefetch(node_statistics, 3 * np.int64(indices[min(j + np.uint64(16), last_offset)]))
            claw_leaves += (node_statistics[x, 0] - 1) * (node_statistics[x, 0] - 2) >> 1
            neighbor_triangles += node_statistics[x, 1]
            walks += node_statistics[x, 2]
        pairs = d * (d - 1) >> 1
        triples = pairs // 3 * (d - 2) + pairs % 3 * (d - 2) // 3  # avoids overflow

        o14 = sums[i, CLIQUES]
        o13 = sums[i, TRIANGLE_PAIRS] - 3 * o14
        o12 = sums[i, FAR_TRIANGLES] - 3 * o14
        o11 = T * (d - 2) - 2 * o13 - 3 * o14
        o10 = sums[i, TRIANGLE_DEGREES] - 4 * T - 2 * o12 - 2 * o13 - 6 * o14
        o9 = neighbor_triangles - 2 * T - 2 * o12 - 3 * o14
        o8 = sums[i, CYCLES] - o12 - o13 - 3 * o14
        o7 = triples - o11 - o13 - o14
        o6 = claw_leaves - o9 - o10 - 2 * o12 - o13 - 3 * o14
        o5 = (d - 1) * (s - d) - 2 * T - 2 * o8 - o10 - 2 * o11 - 2 * o12 - 4 * o13 - 6 * o14
        o4 = walks - s - 2 * pairs - 2 * T - 2 * o8 - 2 * o9 - o10 - 4 * o12 - 2 * o13 - 6 * o14
        counts = (d, s - d - 2 * T, pairs - T, T, o4, o5, o6, o7, o8, o9, o10, o11, o12, o13, o14)
        for orbit in range(len(counts)):
            orbits[i, orbit] = counts[orbit]
