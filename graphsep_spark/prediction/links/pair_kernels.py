"""Sums over the short paths between pairs of rows (`first[i]`, `second[i]`).

Pairs must be grouped by their first row u, whose neighborhood is marked once per group. A pair
then costs one scan of the list of its second row v. Scratch arrays hold a zero for each row,
before and after a call. `lists` is (indptr, indices), d a degree and t a triangle count.
"""

import numpy as np

from graphsep_spark.graph.csr import find_lower_bound, get_row_range
from graphsep_spark.graphlets.adjacency_kernels import (
    count_exclusive_neighbor_edges,
    count_nonadjacent_graphlets,
    count_pair_neighborhood,
)
from graphsep_spark.kernel import kernel, summing_kernel

BINARY_SEARCH_COST = 16  # in scanned entries
PATH_SUM_COUNT = 16


@kernel
def get_degree(indptr: np.ndarray, node: int) -> int:
    return len(get_row_range(indptr, node))


@kernel
def sum_common_neighbors(
    lists: tuple, first: np.ndarray, second: np.ndarray, shares: np.ndarray
) -> np.ndarray:
    """Return two rows: the number of common neighbors x, and the sum of 1 / d(x) over them."""
    (indptr, indices), sums = lists, np.empty((2, len(first)))
    for i, u in enumerate(first):
        if i == 0 or u != first[i - 1]:
            for j in get_row_range(indptr, u):
                shares[indices[j]] = 1 / get_degree(indptr, indices[j])
        count, total = 0, 0.0
        for j in get_row_range(indptr, second[i]):
            count += shares[indices[j]] > 0
            total += shares[indices[j]]
        sums[0, i], sums[1, i] = count, total
        if i + 1 == len(first) or u != first[i + 1]:
            for j in get_row_range(indptr, u):
                shares[indices[j]] = 0
    return sums


@kernel
def sum_paths(
    lists: tuple, statistics: tuple, first: np.ndarray, second: np.ndarray, scratch: tuple
) -> np.ndarray:
    """Return a row for each field of `PathSums` after `ra`. The sums are exact.

    `statistics` holds each entry's triangles, and each row's triangles and 1 / sqrt(d). A neighbor
    of u whose list is far longer than the group needs is binary-searched instead of marked.
    Upper-case names are those of the graphlet adjacency formulas.
    """
    (indptr, indices), (triangles, node_triangles, scales) = lists, statistics
    two_step_sums, neighbor_marks, is_common, common, hubs = scratch
    sums, start = np.empty((PATH_SUM_COUNT, len(first))), 0
    while start < len(first):
        u, stop, max_marked_degree, hub_count = first[start], start, 0, 0
        while stop < len(first) and first[stop] == u:
            max_marked_degree += BINARY_SEARCH_COST * get_degree(indptr, second[stop])
            stop += 1
        for j in get_row_range(indptr, u):
            x, scale = indices[j], scales[indices[j]]
            neighbor_marks[x] = triangles[j] + 1
            if get_degree(indptr, x) > max_marked_degree:
                hubs[hub_count] = x
                hub_count += 1
                continue
            for k in get_row_range(indptr, x):
                two_step_sums[indices[k], 0] += 1
                two_step_sums[indices[k], 1] += scale
                two_step_sums[indices[k], 2] += scale * scale

        for i in range(start, stop):
            v = second[i]
            C = sd = tu = tv = 0
            walks = l3 = path_ra = either_side_ra = both_sides_ra = 0.0
            squared_ra = open_pair_ra = clustering = max_closure_odds = 0.0
            for j in get_row_range(indptr, v):
                y, scale = indices[j], scales[indices[j]]
                count, root, share = two_step_sums[y, 0], two_step_sums[y, 1], two_step_sums[y, 2]
                for h in range(hub_count):
                    if find_entry(lists, y, hubs[h]) >= 0:
                        weight = scales[hubs[h]]
                        count, root, share = count + 1, root + weight, share + weight * weight
                walks, l3, path_ra = walks + count, l3 + root * scale, path_ra + share * scale**2
                if neighbor_marks[y]:
                    with_u, with_v = int(neighbor_marks[y]) - 1, int(triangles[j])
                    common[C], degree, closed = y, get_degree(indptr, y), node_triangles[y]
                    C, sd, tu, tv = C + 1, sd + degree, tu + with_u, tv + with_v
                    either_side_ra += (with_u + with_v) * scale**2
                    both_sides_ra += with_u * with_v * scale**4
                    squared_ra += scale**4
                    pair_count = degree * (degree - 1) >> 1
                    open_pair_ra += 1 / max(pair_count - closed, 1)
                    clustering += closed / pair_count
                    max_closure_odds = max(max_closure_odds, closed / max(pair_count - closed, 1))
            CC = _count_inner_edges(lists, common[:C], is_common) if min(tu, tv) > 1 else 0
            a, du, dv = (
                np.int64(neighbor_marks[v] > 0),
                get_degree(indptr, u),
                get_degree(indptr, v),
            )
            neighborhood = count_pair_neighborhood(a, du, dv, C, sd, tu, tv, CC, np.int64(walks))
            for k, copies in enumerate(count_nonadjacent_graphlets(C, CC, neighborhood)[1:]):
                sums[k, i] = copies
            _, _, CU, CV, UV = neighborhood[:5]
            UU = count_exclusive_neighbor_edges(a, node_triangles[u], C, CC, CU)
            sums[5, i], sums[6, i] = (
                UV,
                UU + count_exclusive_neighbor_edges(a, node_triangles[v], C, CC, CV),
            )
            sums[7, i], sums[8, i], sums[9, i] = walks, l3, path_ra
            sums[10, i], sums[11, i], sums[12, i] = either_side_ra, both_sides_ra, squared_ra
            sums[13, i], sums[14, i], sums[15, i] = open_pair_ra, clustering, max_closure_odds

        for j in get_row_range(indptr, u):
            x = indices[j]
            neighbor_marks[x] = 0
            if get_degree(indptr, x) <= max_marked_degree:
                for k in get_row_range(indptr, x):
                    y = indices[k]
                    two_step_sums[y, 0] = two_step_sums[y, 1] = two_step_sums[y, 2] = 0
        start = stop
    return sums


@kernel
def _count_inner_edges(lists: tuple, nodes: np.ndarray, marks: np.ndarray) -> int:
    """Count the edges among ascending `nodes`, each from its end of lower degree."""
    (indptr, indices), edge_count = lists, 0
    for x in nodes:
        marks[x] = 1
    for x in nodes[:-1]:
        j = indptr[x + 1] - 1
        while j >= indptr[x] and indices[j] > x:
            edge_count += marks[indices[j]]
            j -= 1
    for x in nodes:
        marks[x] = 0
    return edge_count


@kernel
def find_entry(lists: tuple, node: int, neighbor: int) -> int:
    """Return the index of `neighbor` in the list of `node`, or -1."""
    indptr, indices = lists
    index = find_lower_bound(indices, indptr[node], indptr[node + 1], neighbor)
    return index if index < indptr[node + 1] and indices[index] == neighbor else -1


@kernel
def is_adjacent(lists: tuple, first: np.ndarray, second: np.ndarray) -> np.ndarray:
    """Test whether each pair is joined in either direction. Pairs need not be grouped."""
    return np.array([find_entry(lists, first[i], second[i]) >= 0 for i in range(len(first))])


@kernel
def sum_triads(
    lists: tuple, directions: np.ndarray, first: np.ndarray, second: np.ndarray
) -> np.ndarray:
    """Return resource allocation in nine rows, by the directions from u and v to the neighbor."""
    (indptr, indices), sums = lists, np.zeros((3, 3, len(first)))
    for i in range(len(first)):
        low, high = min(first[i], second[i]), max(first[i], second[i])
        for j in get_row_range(indptr, low):
            k = find_entry(lists, high, indices[j])
            if k >= 0:
                a, b = np.int64(directions[j]), np.int64(directions[k])
                a, b = (a, b) if low == first[i] else (b, a)
                sums[a - 1, b - 1, i] += 1 / get_degree(indptr, indices[j])
    return sums.reshape(9, len(first))


@kernel
def sum_weighted_paths(
    lists: tuple, weights: np.ndarray, strengths: np.ndarray, first: np.ndarray, second: np.ndarray
) -> np.ndarray:
    """Return two rows: the sums of w(u, x) w(x, v) and w(u, x) + w(x, v), over x's strength."""
    (indptr, indices), sums = lists, np.zeros((2, len(first)))
    for i in range(len(first)):
        for j in get_row_range(indptr, min(first[i], second[i])):
            k = find_entry(lists, max(first[i], second[i]), indices[j])
            if k >= 0:
                sums[0, i] += weights[j] * weights[k] / strengths[indices[j]]
                sums[1, i] += (weights[j] + weights[k]) / strengths[indices[j]]
    return sums


@kernel
def search_shortest_paths(
    lists: tuple, first: np.ndarray, second: np.ndarray, max_steps: int, scratch: tuple
) -> np.ndarray:
    """Return two rows: the distance, and the sum over shortest paths of the product of 1 / d(x).

    The search is bidirectional. If it would scan more than `max_steps` entries, the distance is a
    lower bound and the sum is zero.
    """
    (indptr, indices), (mass, levels, queues) = lists, scratch
    results, (starts, stops, costs) = np.zeros((2, len(first))), np.empty((3, 2), np.int64)
    for i in range(len(first)):
        for side, end in enumerate((first[i], second[i])):
            queues[side, 0], mass[side, end], levels[side, end] = end, 1, 1
            starts[side], stops[side], costs[side] = 0, 1, get_degree(indptr, end)
        level, total, steps_left = 1, 0.0, max_steps
        while total == 0 and 0 < min(costs[0], costs[1]) <= steps_left:
            side = 1 if costs[1] < costs[0] else 0
            level, steps_left, size, cost = level + 1, steps_left - costs[side], stops[side], 0
            for x in queues[side, starts[side] : stops[side]]:
                for j in get_row_range(indptr, x):
                    y = indices[j]
                    if levels[side, y] == 0:
                        levels[side, y], queues[side, size] = level, y
                        size, cost = size + 1, cost + get_degree(indptr, y)
                    if levels[side, y] == level:
                        total += mass[side, x] * mass[1 - side, y]
                        mass[side, y] += mass[side, x] / get_degree(indptr, y)
            starts[side], stops[side], costs[side] = stops[side], size, cost
        results[0, i], results[1, i] = level - (total > 0), total
        for side in range(2):
            for x in queues[side, : stops[side]]:
                mass[side, x] = levels[side, x] = 0
    return results


@summing_kernel
def compute_prefix_products(
    left: np.ndarray, right: np.ndarray, first: np.ndarray, second: np.ndarray, ranks: np.ndarray
) -> np.ndarray:
    """Return the dot products and the cosines of the first `ranks[r]` columns of two rows."""
    scores = np.empty((2, len(ranks), len(first)), np.float32)
    for i in range(len(first)):
        dot = left_norm = right_norm = np.float32(0)
        start = 0
        for r, stop in enumerate(ranks):
            a, b = left[first[i], start:stop], right[second[i], start:stop]
            for k in range(len(a)):
                dot += a[k] * b[k]
                left_norm += a[k] * a[k]
                right_norm += b[k] * b[k]
            scores[0, r, i], scores[1, r, i] = dot, dot / np.sqrt(left_norm * right_norm + 1e-12)
            start = stop
    return scores
