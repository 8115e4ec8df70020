"""Non-induced pattern counts for each 5-node orbit, without enumerating subgraphs.

A count may also include smaller graphlets, where two nodes of the pattern coincide. It only has
to be the same linear function of a node's induced counts on every graph: `five_node.py` derives
that function and inverts it.

Each node a is the root once. It scans its neighbors' lists and adds to the sums of all
participating nodes, so task results are additive. The nodes that it reaches get local indices
from 1, its neighbors first and in order, and the scratch arrays use these indices. Subsets of its
neighbors are bitsets. d is a degree, t an edge's triangle count, c a pair's common neighbor count
and q the edge count among those. An apex of an edge is the third node of a triangle on it.
"""

import numpy as np

from graphsep_spark.graph.csr import (
    count_bits,
    find_lower_bound,
    find_lowest_bit,
    get_row_range,
    make_bit_mask,
    make_unsigned_range,
    prefetch,
)
from graphsep_spark.graphlets.orbit_kernels import STEPS_PER_CALL
from graphsep_spark.kernel import kernel

# Columns of the sums: the node's row, then one per pattern, named for the pattern's orbit.
(
    ROW, O25, O40, O48, O52, O54, O59, O60, O61, O34, O37, O51, O53, O36, O46,
    O50, O63, O68, O57, O67, O49, O62, O64, O69, O65, O66, O71, O70, O72,
) = range(29)  # fmt: skip
SUM_COUNT = O72 + 1
# Rows of `counters`, whose columns are the local indices of the reached nodes y.
PATHS = 0  # c(a, y)
FAR_TRIANGLES = 1  # sum of t(x, y) over the paths a, x, y
LOWER_PATHS = 2  # paths a, x, y with x < a and y < a
EXTENDED_PATHS = 3  # sum of LOWER_PATHS over y's neighbors
CYCLES = 4  # twice the 5-cycles through y found from a
MASK_OFFSET = 5  # offset of y's bitset in `masks`
COUNTER_COUNT = 6
ONE = np.uint64(1)
SEARCH_STEPS = 8  # cost of a binary search, relative to scanning one entry


@kernel
def add_patterns(graph: tuple, roots: np.ndarray, scratch: tuple, sums: np.ndarray) -> int:
    """Add the patterns of `roots` to `sums`, and return the number of roots processed.

    Stops after STEPS_PER_CALL, so that Python can handle signals.
    `graph`: indptr, the offset of each list's higher neighbors, indices, and t for each entry.
    `scratch`: local index by node, node by local index, counters, bitsets, and apexes.
    """
    indptr, higher_offsets, _, _ = graph
    local_indices, nodes, counters, masks, _ = scratch
    steps = 0
    for done_count, a in enumerate(roots):
        if steps > STEPS_PER_CALL:
            return done_count
        if indptr[a + 1] - indptr[a] < 2 and higher_offsets[a] == indptr[a]:
            continue
        lower_reached_count, reached_count = _scan_neighborhood(graph, a, scratch)
        if lower_reached_count:
            _add_cycles(graph, a, scratch, lower_reached_count, sums)
            _add_edge_patterns(graph, a, scratch, lower_reached_count, sums)
        partners, used_word_count = _build_common_neighbor_masks(graph, a, scratch, reached_count)
        if used_word_count:
            _add_pair_patterns(graph, a, scratch, partners, sums)
            steps += _add_clique_patterns(graph, a, scratch, sums)
            masks[: used_word_count + 1] = 0
        for local_index in make_unsigned_range(1, reached_count + 1):
            steps += counters[PATHS, local_index]
            local_indices[nodes[local_index]] = counters[PATHS, local_index] = counters[
                FAR_TRIANGLES, local_index
            ] = 0
        for local_index in make_unsigned_range(1, lower_reached_count + 1):
            counters[LOWER_PATHS, local_index] = counters[EXTENDED_PATHS, local_index] = counters[
                CYCLES, local_index
            ] = 0
    return len(roots)


@kernel
def _scan_neighborhood(graph: tuple, a: int, scratch: tuple) -> tuple:
    """Assign local indices, fill PATHS, FAR_TRIANGLES and LOWER_PATHS, and list each edge's apexes.

    Returns the last local index reached through a lower neighbor, and the last of all.
    """
    indptr, _, indices, triangles = graph
    local_indices, nodes, counters, _, apexes = scratch
    lower_reached_count = reached_count = apex_count = np.uint64(0)
    for i in get_row_range(indptr, a):
        reached_count += ONE
        local_indices[indices[i]], nodes[reached_count] = reached_count, indices[i]
        prefetch(indices, indptr[indices[i]])
        prefetch(triangles, indptr[indices[i]])
    degree = reached_count
    for i in get_row_range(indptr, a):
        x, start, stop = indices[i], indptr[indices[i]], indptr[indices[i] + np.uint32(1)]
        if (
            i + ONE == np.uint64(indptr[a + 1])
            and x > a
            and stop - start > SEARCH_STEPS * reached_count
        ):
            # A node reached only through the last and longest list needs no local index.
            for local_index in make_unsigned_range(1, reached_count + ONE):
                k = find_lower_bound(indices, start, stop - 1, nodes[local_index])
                if indices[k] == nodes[local_index]:
                    apexes[apex_count] = local_index
                    apex_count += np.uint64(local_index <= degree)
                    counters[PATHS, local_index] += 1
                    counters[FAR_TRIANGLES, local_index] += triangles[k]
            break
        for j in make_unsigned_range(start, stop):
            y = indices[j]
            is_new = np.uint64(local_indices[y] == 0)  # branchless
            reached_count += is_new
            local_indices[y] = apexes[apex_count] = local_index = (
                local_indices[y] + is_new * reached_count
            )
            nodes[local_index] = y
            apex_count += np.uint64(local_index <= degree)
            counters[PATHS, local_index] += 1
            counters[FAR_TRIANGLES, local_index] += triangles[j]
            if x < a:
                counters[LOWER_PATHS, local_index] += y < a
        lower_reached_count = reached_count if x < a else lower_reached_count
    return np.int64(lower_reached_count), np.int64(reached_count)


@kernel
def _add_cycles(
    graph: tuple, a: int, scratch: tuple, lower_reached_count: int, sums: np.ndarray
) -> None:
    """Count each 5-cycle twice from its highest node, as two lower 2-paths with adjacent ends.

    For a path a, x, y, the closed walks that repeat a node are subtracted: those that backtrack at
    x or at y, and those around a triangle on x, y. Triangles whose third node is above a were never
    counted, so that node adds them back in `_add_edge_patterns`.
    """
    indptr, higher_offsets, indices, triangles = graph
    local_indices, nodes, counters, _, _ = scratch
    for local_index in make_unsigned_range(1, lower_reached_count + 1):
        prefetch(
            indices, higher_offsets[nodes[min(np.int64(local_index) + 8, lower_reached_count)]]
        )
        if counters[LOWER_PATHS, local_index]:
            y = nodes[local_index]
            path_count = counters[LOWER_PATHS, local_index]
            extended_count = 0
            for j in make_unsigned_range(higher_offsets[y], indptr[y + np.uint32(1)]):
                if indices[j] >= a:
                    break
                other_index = local_indices[indices[j]]
                other_index *= np.uint32(other_index <= lower_reached_count)  # index 0 is unused
                extended_count += counters[LOWER_PATHS, other_index]
                counters[EXTENDED_PATHS, other_index] += path_count
            counters[EXTENDED_PATHS, local_index] += extended_count
    lower_neighbors = indices[indptr[a] : higher_offsets[a]]
    for x in lower_neighbors:
        lower_count = find_lower_bound(indices, indptr[x], indptr[x + np.uint32(1)], a) - indptr[x]
        counters[EXTENDED_PATHS, local_indices[x]] -= lower_count - 2
    for x in lower_neighbors:
        backtrack_count, total = counters[LOWER_PATHS, local_indices[x]], 0
        for j in get_row_range(indptr, x):
            if indices[j] == a:
                break
            cycle_count = (
                counters[EXTENDED_PATHS, local_indices[indices[j]]]
                - backtrack_count
                - np.int64(triangles[j])
            )
            counters[CYCLES, local_indices[indices[j]]] += 2 * cycle_count
            total += cycle_count
        sums[x, O34] += 2 * total
        sums[a, O34] += total


@kernel
def _add_edge_patterns(
    graph: tuple, a: int, scratch: tuple, lower_reached_count: int, sums: np.ndarray
) -> None:
    """Add the patterns on each edge to a lower x, from its 3-step walks and its apexes y."""
    indptr, higher_offsets, indices, triangles = graph
    local_indices, nodes, counters, _, _ = scratch
    da = indptr[a + 1] - indptr[a]
    apexes = np.empty(da + 1, np.int64)
    for i in make_unsigned_range(indptr[a], higher_offsets[a]):
        x, t = indices[i], np.int64(triangles[i])
        dx = indptr[x + np.uint32(1)] - indptr[x]
        walk_count = far_triangles = apex_count = total_correction = lower_count = 0
        for j in get_row_range(indptr, x):
            y = indices[j]
            local_index = local_indices[y]
            walk_count += counters[PATHS, local_index]
            far_triangles += counters[FAR_TRIANGLES, local_index]
            correction = apex_count * ((x < y) & (y < a))  # for cycles whose highest node is y
            counters[CYCLES, local_index] += correction
            total_correction += correction
            lower_count += y < a
            apexes[apex_count] = j
            apex_count += local_index <= da
        sums[x, O34] += 2 * total_correction
        for endpoint, other_degree in ((np.int64(x), da), (a, dx)):
            sums[endpoint, O37] += walk_count * other_degree
            sums[endpoint, O51] += far_triangles
            sums[endpoint, O53] += walk_count * t
        side_triangles = 0
        for j in apexes[:apex_count]:
            side_triangles += counters[PATHS, local_indices[indices[j]]] + np.int64(triangles[j])
        for j in apexes[:apex_count]:
            y = indices[j]
            ta, tx = counters[PATHS, local_indices[y]], np.int64(triangles[j])
            sums[y, O25] += da * dx
            sums[y, O40] += t * (da + dx)
            sums[y, O48] += ta * dx + tx * da
            sums[y, O52] += walk_count
            sums[y, O54] += t * (t - 1) >> 1
            sums[y, O59] += side_triangles
            sums[y, O60] += t * (ta + tx)
            sums[y, O61] += ta * tx
            sums[y, O34] += 2 * max(indptr[x] + lower_count - max(j + 1, higher_offsets[x]), 0)
    for local_index in make_unsigned_range(1, lower_reached_count + 1):
        if counters[CYCLES, local_index]:
            sums[nodes[local_index], O34] += counters[CYCLES, local_index]


@kernel
def _build_common_neighbor_masks(
    graph: tuple, a: int, scratch: tuple, reached_count: int
) -> tuple[np.ndarray, int]:
    """Build the bitset of common neighbors of a and each b > a with c > 1.

    Returns the local indices of those b, and the words used. Since d(b) >= d(a), there are
    at most 2 m / d(a) bitsets of d(a) bits each.
    """
    indptr, _, indices, _ = graph
    local_indices, nodes, counters, masks, _ = scratch
    word_count, partner_count = (indptr[a + 1] - indptr[a] + 63) >> 6, 0
    partners = np.empty(reached_count + 1, np.uint32)
    for local_index in make_unsigned_range(1, reached_count + 1):
        is_partner = (nodes[local_index] > a) & (counters[PATHS, local_index] > 1)
        counters[MASK_OFFSET, local_index] = is_partner * (1 + partner_count * word_count)
        partners[np.uint64(partner_count)] = local_index
        partner_count += is_partner
    if partner_count:
        for position, x in enumerate(indices[indptr[a] : indptr[a + 1]]):
            list_start, list_last = indptr[x], indptr[x + np.uint32(1)] - 1
            if list_last - list_start > 2 * SEARCH_STEPS * partner_count:
                for k in range(partner_count):
                    b = nodes[partners[k]]
                    if indices[find_lower_bound(indices, list_start, list_last, b)] == b:
                        masks[counters[MASK_OFFSET, partners[k]] + (position >> 6)] |= (
                            make_bit_mask(position)
                        )
                continue
            j = np.uint64(list_last)
            while indices[j] > a:
                mask_offset = counters[MASK_OFFSET, local_indices[indices[j]]]
                masks[np.uint64((mask_offset + (position >> 6)) * (mask_offset > 0))] |= (
                    make_bit_mask(position)
                )
                j -= ONE
    return partners[:partner_count], partner_count * word_count


@kernel
def _build_neighbor_bitsets(
    graph: tuple, a: int, scratch: tuple
) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Return the adjacency among a's neighbors as CSR over the non-zero words of their bitsets."""
    edge_triangles, apexes = graph[3][graph[0][a] : graph[0][a + 1]], scratch[4]
    capacity = apex_offset = 0
    for t in edge_triangles:
        capacity += min(t, (len(edge_triangles) + 63) >> 6)
    starts = np.zeros(len(edge_triangles) + 1, np.int64)
    offsets, bits = np.empty(capacity, np.uint32), np.zeros(capacity, np.uint64)
    for position, t in enumerate(edge_triangles):
        word_count, word = starts[position], np.int64(-1)
        for k in make_unsigned_range(apex_offset, apex_offset + t):
            apex = np.int64(apexes[k]) - 1
            word_count += apex >> 6 != word
            offsets[word_count - 1] = word = apex >> 6
            bits[word_count - 1] |= make_bit_mask(apex)
        starts[position + 1], apex_offset = word_count, apex_offset + t
    return starts, offsets, bits


@kernel
def _add_pair_patterns(
    graph: tuple, a: int, scratch: tuple, partners: np.ndarray, sums: np.ndarray
) -> None:
    """Add the patterns that consist of a, a node b > a, and their common neighbors x."""
    indptr = graph[0]
    _, nodes, counters, masks, _ = scratch
    starts, offsets, bits = _build_neighbor_bitsets(graph, a, scratch)
    da = indptr[a + 1] - indptr[a]
    common = np.empty(da, np.uint32)
    for local_index in partners:
        mask_offset = np.uint64(counters[MASK_OFFSET, local_index])
        c = counters[PATHS, local_index]
        b = nodes[local_index]
        prefetch(sums, np.int64(b) * SUM_COUNT + O50)
        is_adjacent, common_count, q, wheel_count = np.int64(local_index) <= da, 0, 0, 0
        for word in make_unsigned_range(0, (da + 63) >> 6):
            remaining_bits = masks[mask_offset + word]
            while remaining_bits:
                position = np.uint64(np.int64(word) * 64 + find_lowest_bit(remaining_bits))
                remaining_bits &= remaining_bits - ONE
                common[common_count] = x = nodes[position + ONE]
                common_count += 1
                shared_count = 0  # nodes adjacent to all of a, b and x
                for k in make_unsigned_range(starts[position], starts[position + ONE]):
                    shared_count += count_bits(bits[k] & masks[mask_offset + offsets[k]])
                shared_pairs = shared_count * (shared_count - 1) >> 1
                q, wheel_count = q + shared_count, wheel_count + shared_pairs
                sums[x, O64] += shared_count * c
                sums[x, O69] += shared_pairs
                if is_adjacent:
                    sums[x, O66] += shared_count * c
                    sums[x, O71] += shared_pairs
        q, square_count = q >> 1, c * (c - 1) >> 1
        for x in common[:common_count]:
            sums[x, O49] += square_count
            sums[x, O62] += q
            if is_adjacent:
                sums[x, O65] += q
        for endpoint, other_degree in (
            (np.int64(b), da),
            (a, indptr[b + np.uint32(1)] - indptr[b]),
        ):
            sums[endpoint, O36] += square_count * other_degree
            sums[endpoint, O46] += q * other_degree
            sums[endpoint, O50] += square_count * (c - 2) // 3
            sums[endpoint, O63] += q * c
            sums[endpoint, O68] += wheel_count
            sums[endpoint, O57] += is_adjacent * q * other_degree
            sums[endpoint, O67] += is_adjacent * q * c


@kernel
def _add_clique_patterns(graph: tuple, a: int, scratch: tuple, sums: np.ndarray) -> int:
    """Add, for each triangle a < b < x, its 4-cliques and the 5-cliques with lowest nodes a, b.

    Returns the number of steps taken.
    """
    indptr, higher_offsets, _, _ = graph
    _, nodes, counters, masks, _ = scratch
    da, steps = indptr[a + 1] - indptr[a], 0
    word_count = np.uint64((da + 63) >> 6)
    intersection = np.empty(word_count, np.uint64)
    apex_counts = np.zeros(da, np.int64)
    clique_counts = np.zeros(da, np.int64)
    for b in range(higher_offsets[a] - indptr[a], da):
        b_offset = np.uint64(counters[MASK_OFFSET, b + 1])
        first_word = np.uint64(b >> 6)
        clique_count = 0
        if b_offset == 0:
            continue
        for x in range(b + 1, da):
            x_offset = np.uint64(counters[MASK_OFFSET, x + 1])
            if x_offset == 0 or masks[b_offset + np.uint64(x >> 6)] & make_bit_mask(x) == 0:
                continue
            shared_count = x_clique_count = 0
            for word in range(word_count):
                intersection[word] = masks[b_offset + word] & masks[x_offset + word]
                shared_count += count_bits(intersection[word])
            if shared_count < 2:
                continue
            steps += shared_count
            for word in range(word_count):
                remaining_bits = intersection[word]
                while remaining_bits:
                    apex_counts[
                        np.uint64(np.int64(word) * 64 + find_lowest_bit(remaining_bits))
                    ] += shared_count - 1
                    remaining_bits &= remaining_bits - ONE
            intersection[first_word] &= ~(make_bit_mask(b) - ONE)
            for word in range(np.uint64(x >> 6), word_count):
                remaining_bits = (
                    intersection[word] & ~(make_bit_mask(x) - ONE)
                    if word == np.uint64(x >> 6)
                    else intersection[word]
                )
                while remaining_bits:
                    y = np.uint64(np.int64(word) * 64 + find_lowest_bit(remaining_bits))
                    remaining_bits &= remaining_bits - ONE
                    y_offset, fifth_node_count = np.uint64(counters[MASK_OFFSET, y + ONE]), 0
                    for other_word in range(first_word, word_count):
                        fifth_node_count += count_bits(
                            intersection[other_word] & masks[y_offset + other_word]
                        )
                    clique_counts[y] += fifth_node_count
                    x_clique_count += fifth_node_count
            clique_counts[x] += x_clique_count
            clique_count += x_clique_count
        sums[a, O72] += clique_count // 3
        sums[nodes[b + 1], O72] += clique_count // 3
    for position in range(da):
        sums[nodes[position + 1], O70] += apex_counts[position]
        sums[nodes[position + 1], O72] += clique_counts[position] >> 1
    return steps
