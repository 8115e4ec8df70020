"""Rows of the graphlet adjacency matrices, by identities over each pair's neighborhoods.

For a pair u, v the other nodes are U (adjacent to u only), V (to v only), C (to both) and Z (to
neither); a two-letter name counts the edges between two such sets. docs/graphlets.md lists the
identities. A sum over a pair's common neighbors x is at most the halo's entry count, so two
such sums are packed into one 64-bit word:

                       low 32 bits    high 32 bits
    common_sums[v]     1              d(x)
    triangle_sums[v]   t(v, x)        t(u, x)        where t counts an edge's triangles

A row's sums are indexed by *local index*: a node's rank among the nodes within two hops, so that
they stay in the cache however large the graph is. A row that reaches much of the graph uses the
global node indices instead.
"""

import numpy as np

from graphsep_spark.graph.csr import (
    count_bits,
    find_lower_bound,
    get_halo_range,
    make_bit_mask,
    make_unsigned_range,
    prefetch_and_count_entries,
)
from graphsep_spark.graph.node_sets import (
    NodeSet,
    add_nodes,
    add_nonzero_nodes,
    drain_and_renumber,
    drain_nodes,
)
from graphsep_spark.kernel import kernel

Count = int | np.integer
LOW_MASK = 2**32 - 1
MAX_CACHED_NODES = 1 << 15  # up to this many, globally indexed sums fit in the cache


@kernel
def compute_adjacency_rows(
    lists: tuple,
    node_statistics: tuple,
    scratch: tuple,
    rows: tuple,
    window: tuple,
    fan_out: int,
    output_indices: np.ndarray,
    out: tuple,
) -> None:
    """Write the rows' non-zeros, sorted by column, to `out` = (indptr, columns, counts).

    `lists` is a `Halo`'s (bounds, indices, triangles), with the lists of the rows and of their
    neighbors, and for the 4-path also those of the next hop, within the window. `node_statistics`
    is every node's degree and neighbor degree sum, which only the 4-path reads. `scratch` is an
    empty node set and its ranks, and for the 4-path a zeroed and an uninitialized per-node array.
    Graphlet k is written to row `output_indices[k]` of `out`, or skipped if that is negative.
    `window` is (low, high, upper triangle only). Only the first `fan_out` entries of a neighbor's
    list are followed, which is valid for 3-paths only.
    """
    bounds, indices, triangles = lists
    node_set, ranks, path_counts, three_hop_buffer = scratch
    node_count, capacity, max_degree = len(bounds), 0, 0
    for u in range(rows[0], rows[1]):
        neighbors = indices[bounds[u, 0] : bounds[u, 1]]
        capacity = max(
            capacity, len(neighbors) + _count_followed_entries(bounds, indices, neighbors, fan_out)
        )
        max_degree = max(max_degree, len(neighbors))
    max_local_nodes = node_count >> 2 if node_count > MAX_CACHED_NODES else -1
    capacity = capacity if capacity <= max_local_nodes else node_count
    common_sums, triangle_sums = np.zeros(capacity, np.int64), np.zeros(capacity, np.int64)
    # CC of each pair, and the bitsets that count it.
    inner_edge_counts, masks = np.zeros(capacity, np.uint32), np.zeros(capacity, np.uint64)
    walk_counts = np.empty(capacity, np.int64)  # paralleling `two_hop_nodes`; walks of three steps
    values = np.empty((output_indices.max() + 2, capacity), np.int64)  # last row: discarded values
    two_hop_buffer = np.empty(capacity, np.uint32)
    identity_indices = np.arange(min(capacity, max_local_nodes), dtype=np.uint32)
    path_buffers = np.empty(capacity + 1, np.uint32), np.empty(capacity + 1, np.uint32)
    span_buffer = np.empty((max_degree, 2), np.uint32)
    with_paths = output_indices[3] >= 0
    with_cycles = output_indices[5] >= 0
    with_inner_edges = output_indices[3:].max() >= 0
    # Graphlets 6 to 8 contain a triangle, so they need only the paths with an edge in one.
    needs_all_paths = max(output_indices[1], output_indices[3:6].max()) >= 0
    min_triangle_edges = 0 if needs_all_paths else 1 if output_indices[6] >= 0 else 2

    for u in range(rows[0], rows[1]):
        neighbors = indices[bounds[u, 0] : bounds[u, 1]]
        neighbor_triangles = triangles[bounds[u, 0] : bounds[u, 1]]
        spans = span_buffer[: len(neighbors)]
        entry_count = _count_followed_entries(bounds, indices, neighbors, fan_out)
        for i, x in enumerate(neighbors):
            spans[i, 0], spans[i, 1] = bounds[x, 0], min(bounds[x, 1], bounds[x, 0] + fan_out)
        if len(neighbors) + entry_count <= max_local_nodes:
            path_ends, path_triangles = _copy_paths(
                lists, neighbors, neighbor_triangles, min_triangle_edges, spans, path_buffers
            )
            add_nodes(node_set, path_ends)
            two_hop_nodes = drain_and_renumber(node_set, path_ends, ranks, two_hop_buffer)
            neighbor_local_indices = path_ends[: len(neighbors)]
            local_indices = identity_indices[: len(two_hop_nodes)]
            _add_common_neighbors(
                bounds,
                neighbors,
                neighbor_triangles,
                spans,
                path_ends,
                path_triangles,
                common_sums,
                triangle_sums,
            )
        else:
            path_ends, path_triangles, neighbor_local_indices = indices, triangles, neighbors
            _add_common_neighbors(
                bounds,
                neighbors,
                neighbor_triangles,
                spans,
                path_ends,
                path_triangles,
                common_sums,
                triangle_sums,
            )
            _add_reached_nodes(
                node_set, bounds, indices, neighbors, fan_out, common_sums, entry_count
            )
            two_hop_nodes = local_indices = drain_nodes(node_set, two_hop_buffer)

        if with_inner_edges:
            _add_inner_edges(
                spans,
                path_ends,
                neighbor_local_indices,
                neighbor_triangles,
                masks,
                inner_edge_counts,
            )
        three_hop_nodes = two_hop_nodes
        if with_paths:
            entry_count = _extend_walks(
                bounds, indices, two_hop_nodes, local_indices, common_sums, path_counts
            )
            _add_reached_nodes(
                node_set, bounds, indices, two_hop_nodes, fan_out, path_counts, entry_count
            )
            three_hop_nodes = drain_nodes(node_set, three_hop_buffer)
            for i, v in enumerate(two_hop_nodes):
                walk_counts[i] = path_counts[v]
        elif with_cycles:
            _count_walks_to_neighbors(
                spans, path_ends, neighbors, two_hop_nodes, common_sums, walk_counts
            )

        _solve_pairs(
            u,
            two_hop_nodes,
            local_indices,
            lists,
            node_statistics,
            (common_sums, triangle_sums, inner_edge_counts, walk_counts),
            output_indices,
            values,
        )
        row_window = max(window[0], u + 1) if window[2] else window[0], window[1], u
        for k, output_index in enumerate(output_indices):
            if output_index >= 0 and k != 3:
                columns = neighbors if k in (0, 2, 8) else two_hop_nodes
                _write_row(
                    out, output_index, u - rows[0], columns, values[output_index], False, row_window
                )
        if with_paths:
            for i, v in enumerate(two_hop_nodes):
                path_counts[v] = values[output_indices[3], i]
            _write_row(
                out, output_indices[3], u - rows[0], three_hop_nodes, path_counts, True, row_window
            )
            for v in three_hop_nodes:
                path_counts[v] = 0


@kernel
def _count_followed_entries(
    bounds: np.ndarray, indices: np.ndarray, neighbors: np.ndarray, fan_out: int
) -> int:
    """Return the total length of the lists of `neighbors`, each truncated to `fan_out`."""
    entry_count = prefetch_and_count_entries(bounds, indices, neighbors)
    if entry_count > fan_out:
        for x in neighbors:
            entry_count -= max(len(get_halo_range(bounds, x)) - fan_out, 0)
    return entry_count


@kernel
def _copy_paths(
    lists: tuple,
    neighbors: np.ndarray,
    neighbor_triangles: np.ndarray,
    min_triangle_edges: int,
    spans: np.ndarray,
    path_buffers: tuple,
) -> tuple[np.ndarray, np.ndarray]:
    """Copy the 2-paths with at least `min_triangle_edges` edges in a triangle to `path_buffers`.

    Returns `neighbors` followed by the paths' end nodes, and the triangle counts of the paths' last
    edges. `spans` is updated from offsets in `lists` to offsets in these copies.
    """
    (_, indices, triangles), (path_ends, path_triangles) = lists, path_buffers
    offset = np.uint64(len(neighbors))
    for i, x in enumerate(neighbors):
        entry_range = get_halo_range(spans, i)
        path_ends[i], spans[i, 0] = x, offset
        min_triangles = min_triangle_edges - (neighbor_triangles[i] > 0)
        if min_triangles < 2:
            for j in entry_range:
                path_ends[offset], path_triangles[offset] = indices[j], triangles[j]
                offset += np.uint64(np.int64(triangles[j]) >= min_triangles)
        spans[i, 1] = offset
    return path_ends[:offset], path_triangles[:offset]


@kernel
def _add_common_neighbors(
    bounds: np.ndarray,
    neighbors: np.ndarray,
    neighbor_triangles: np.ndarray,
    spans: np.ndarray,
    path_ends: np.ndarray,
    path_triangles: np.ndarray,
    common_sums: np.ndarray,
    triangle_sums: np.ndarray,
) -> None:
    """Accumulate the packed sums over the common neighbors of u and each path end."""
    for i, x in enumerate(neighbors):
        common_term = np.int64(len(get_halo_range(bounds, x))) << 32 | 1
        triangle_term = np.int64(neighbor_triangles[i]) << 32
        for j in get_halo_range(spans, i):
            v = path_ends[j]
            common_sums[v] += common_term
            triangle_sums[v] += triangle_term | path_triangles[j]


@kernel
def _add_reached_nodes(
    node_set: NodeSet,
    bounds: np.ndarray,
    indices: np.ndarray,
    nodes: np.ndarray,
    fan_out: int,
    sums: np.ndarray,
    entry_count: int,
) -> None:
    """Add `nodes` and their neighbors, which are the nodes with non-zero `sums`, to `node_set`."""
    add_nodes(node_set, nodes)
    if entry_count > len(bounds) >> 3:
        add_nonzero_nodes(node_set, sums)
    else:
        for x in nodes:
            add_nodes(node_set, indices[bounds[x, 0] : bounds[x, 1]][:fan_out])


@kernel
def _solve_pairs(
    u: int,
    two_hop_nodes: np.ndarray,
    local_indices: np.ndarray,
    lists: tuple,
    node_statistics: tuple,
    sums: tuple,
    output_indices: np.ndarray,
    values: np.ndarray,
) -> None:
    """Apply the identities to row u, and clear `sums` for the next row.

    `values[output_indices[k]]` parallels u's neighbors for graphlets 0, 2 and 8, and
    `two_hop_nodes` for the others.
    """
    bounds, indices, triangles = lists
    common_sums, triangle_sums, inner_edge_counts, walk_counts = sums
    degrees, neighbor_degree_sums = node_statistics
    A0 = values[output_indices[0]]
    A1 = values[output_indices[1]]
    A2 = values[output_indices[2]]
    A3 = values[output_indices[3]]
    A4 = values[output_indices[4]]
    A5 = values[output_indices[5]]
    A6 = values[output_indices[6]]
    A7 = values[output_indices[7]]
    A8, with_paths = values[output_indices[8]], output_indices[3] >= 0
    neighbors = indices[bounds[u, 0] : bounds[u, 1]]
    du, Tu, edge_index = len(neighbors), _count_node_triangles(bounds, triangles, u), 0
    for i, v in enumerate(two_hop_nodes):
        a, p = np.int64(edge_index < du and neighbors[edge_index] == v), local_indices[i]
        C, sd, CC = common_sums[p] & LOW_MASK, common_sums[p] >> 32, np.int64(inner_edge_counts[p])
        tu, tv = triangle_sums[p] >> 32, triangle_sums[p] & LOW_MASK
        common_sums[p] = triangle_sums[p] = inner_edge_counts[p] = 0
        dv = np.int64(len(get_halo_range(bounds, v))) if a else degrees[v] if with_paths else 0
        neighborhood_counts = count_pair_neighborhood(a, du, dv, C, sd, tu, tv, CC, walk_counts[i])
        U, V, CU, CV, UV, CZ, W, nonadjacent_pairs = neighborhood_counts
        if a:
            UU = count_exclusive_neighbor_edges(a, Tu, C, CC, CU)
            VV = count_exclusive_neighbor_edges(
                a, _count_node_triangles(bounds, triangles, v), C, CC, CV
            )
            if with_paths:
                UZ = neighbor_degree_sums[u] - dv - sd - U - 2 * UU - CU - UV
                VZ = neighbor_degree_sums[v] - du - sd - V - 2 * VV - CV - UV
                A3[i] = U * V - UV + UZ + VZ
            A0[edge_index], A1[i], A2[edge_index], A8[edge_index] = 1, U + V, C, CC
            A4[i] = (U * (U - 1) >> 1) - UU + (V * (V - 1) >> 1) - VV
            A5[i], A6[i], A7[i] = UV, UU + VV + CZ + W, nonadjacent_pairs + CU + CV
            edge_index += 1
        else:
            A1[i], A3[i], A4[i], A5[i], A6[i], A7[i] = count_nonadjacent_graphlets(
                C, CC, neighborhood_counts
            )


@kernel
def count_pair_neighborhood(
    a: Count, du: int, dv: Count, C: int, sd: int, tu: int, tv: int, CC: Count, walk_count: Count
) -> tuple:
    """Return (U, V, CU, CV, UV, CZ, W, non-adjacent pairs in C) from sums over C.

    `a` is 1 if the pair is adjacent, and `walk_count` is its number of 3-step walks. W counts the
    non-adjacent pairs between C and U or V.
    """
    U, V = du - C - a, dv - C - a
    CU, CV = tu - 2 * CC - a * C, tv - 2 * CC - a * C
    UV = walk_count - a * (du + dv - 1) - 2 * CC - CU - CV
    CZ = sd - 2 * C - 2 * CC - CU - CV
    return U, V, CU, CV, UV, CZ, C * (U + V) - CU - CV, (C * (C - 1) >> 1) - CC


@kernel
def count_exclusive_neighbor_edges(a: Count, Tu: int, C: int, CC: Count, CU: int) -> Count:
    """Return UU from u's triangle count `Tu`; or VV, given v's arguments."""
    return Tu - a * C - CC - CU


@kernel
def count_nonadjacent_graphlets(C: int, CC: Count, neighborhood_counts: tuple) -> tuple:
    """Return the copies of graphlets 1 and 3 to 7 that contain a pair, treated as non-adjacent."""
    _, _, CU, CV, UV, CZ, W, nonadjacent_pairs = neighborhood_counts
    return C, UV + W, CZ, nonadjacent_pairs, CU + CV, CC


@kernel
def _count_node_triangles(bounds: np.ndarray, triangles: np.ndarray, node: int) -> int:
    doubled_count = 0
    for j in get_halo_range(bounds, node):
        doubled_count += triangles[j]
    return doubled_count >> 1


@kernel
def _write_row(
    out: tuple,
    output_index: int,
    row_index: int,
    columns: np.ndarray,
    values: np.ndarray,
    is_indexed_by_node: bool,
    window: tuple,
) -> None:
    """Append a row to `out`. Zeros are written and then overwritten, which avoids a branch."""
    low, high, diagonal = window
    indptr = out[0][output_index]
    out_columns = out[1][output_index]
    out_counts = out[2][output_index]
    start = find_lower_bound(columns, 0, len(columns), low)
    offset = np.uint64(indptr[row_index])
    for i in make_unsigned_range(start, find_lower_bound(columns, start, len(columns), high)):
        column = columns[i]
        value = values[np.uint64(column) if is_indexed_by_node else i]
        out_columns[offset], out_counts[offset] = column, value
        offset += np.uint64((value != 0) & (column != diagonal))
    indptr[row_index + 1] = offset


@kernel
def _add_inner_edges(
    spans: np.ndarray,
    path_ends: np.ndarray,
    neighbor_local_indices: np.ndarray,
    neighbor_triangles: np.ndarray,
    masks: np.ndarray,
    inner_edge_counts: np.ndarray,
) -> None:
    """Count the edges among the common neighbors of u and each v, 64 neighbors of u at a time.

    `masks[v]` marks which of the 64 are adjacent to v. An edge x-y is counted for v if the masks of
    both x and v have y's bit.
    """
    active_neighbors = np.flatnonzero(neighbor_triangles)
    if len(active_neighbors) > 64:  # longest first: early lists are scanned the fewest times
        active_neighbors = active_neighbors[
            np.argsort(
                np.array([-np.int64(len(get_halo_range(spans, i))) for i in active_neighbors])
            )
        ]
    for start in range(0, len(active_neighbors), 64):
        stop = min(start + 64, len(active_neighbors))
        for position in range(start, len(active_neighbors)):
            i = active_neighbors[position]
            previous_mask = masks[neighbor_local_indices[i]]
            neighbor_bit = make_bit_mask(position) if position < stop else np.uint64(0)
            if previous_mask:
                for j in get_halo_range(spans, i):
                    mask = masks[path_ends[j]]
                    inner_edge_counts[path_ends[j]] += count_bits(mask & previous_mask)
                    masks[path_ends[j]] = mask | neighbor_bit
            elif neighbor_bit:
                for j in get_halo_range(spans, i):
                    masks[path_ends[j]] |= neighbor_bit
        for position in range(start, stop):
            for j in get_halo_range(spans, active_neighbors[position]):
                masks[path_ends[j]] = 0


@kernel
def _extend_walks(
    bounds: np.ndarray,
    indices: np.ndarray,
    two_hop_nodes: np.ndarray,
    local_indices: np.ndarray,
    common_sums: np.ndarray,
    walk_counts: np.ndarray,
) -> int:
    """Extend the 2-step walks by one step, and return the number of entries scanned."""
    entry_count = 0
    for i, w in enumerate(two_hop_nodes):
        count = common_sums[local_indices[i]] & LOW_MASK
        entry_count += len(get_halo_range(bounds, w))
        for j in get_halo_range(bounds, w):
            walk_counts[indices[j]] += count
    return entry_count


@kernel
def _count_walks_to_neighbors(
    spans: np.ndarray,
    path_ends: np.ndarray,
    neighbors: np.ndarray,
    two_hop_nodes: np.ndarray,
    common_sums: np.ndarray,
    walk_counts: np.ndarray,
) -> None:
    """Count the 3-step walks from u to its neighbors, which requires no second-hop lists."""
    for i, x in enumerate(neighbors):
        count = 0
        for j in get_halo_range(spans, i):
            count += common_sums[path_ends[j]] & LOW_MASK
        walk_counts[find_lower_bound(two_hop_nodes, 0, len(two_hop_nodes), x)] = count
