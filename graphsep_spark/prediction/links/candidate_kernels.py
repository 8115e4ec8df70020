"""Each row's candidates: the non-neighbors with the highest L3, RA and common-neighbor counts."""

import numpy as np

from graphsep_spark.graph.csr import get_row_range, make_unsigned_range
from graphsep_spark.kernel import kernel


@kernel
def search_candidates(
    lists: tuple, rows: np.ndarray, limits: tuple, bipartite: bool, scratch: tuple
) -> tuple[np.ndarray, np.ndarray, int]:
    """Return the pairs (row, candidate), their three scores, and the count of truncated searches.

    `lists` is (indptr, indices, 1 / sqrt(degree)) and `limits` is (widths, max_steps, fan_out).
    Row i takes `widths[i]` candidates by each score. Only the last `fan_out` entries of a list are
    followed, and the third step starts from the best nodes whose lists hold about `max_steps[i]`
    entries. `scratch` has four float and four integer arrays of one more than the node count,
    initially zero. No row may be searched twice with the same scratch.
    """
    (indptr, indices, scales), (widths, max_steps, fan_out) = lists, limits
    counts, shares, roots, paths, two_steps, three_steps, taken_by, heap = scratch
    pairs = np.empty((2, 3 * widths.sum()), np.uint32)
    scores = np.empty((3, pairs.shape[1]), np.float32)
    size = truncated_count = 0
    for i, u in enumerate(rows):
        two_step_count = three_step_count = entry_count = 0
        is_truncated = False
        for j in get_row_range(indptr, u):
            x = indices[j]
            taken_by[x], scale = u + 1, np.float32(scales[x])
            is_truncated |= len(get_row_range(indptr, x)) > fan_out
            for k in _get_tail(indptr, x, fan_out):
                y = indices[k]
                two_steps[two_step_count] = y
                two_step_count += counts[y] == 0
                counts[y] += 1
                shares[y] += scale * scale
                roots[y] += scale
        taken_by[u], roots[u] = u + 1, 0
        frontier = two_steps[:two_step_count]
        for y in frontier:
            roots[y] *= scales[y]
            entry_count += len(_get_tail(indptr, y, fan_out))
        if entry_count > max_steps[i]:
            kept_count = 1 + two_step_count * max_steps[i] // entry_count
            frontier, is_truncated = _select_top(frontier, roots, kept_count, heap), True
        for y in frontier:
            root = roots[y]
            for k in _get_tail(indptr, y, fan_out if root else 0):
                v = indices[k]
                three_steps[three_step_count] = v
                three_step_count += paths[v] == 0
                paths[v] += root
        for j in get_row_range(indptr, u):
            counts[indices[j]] = shares[indices[j]] = paths[indices[j]] = 0
        counts[u] = shares[u] = paths[u] = 0
        for method, values in enumerate((paths, shares, counts)):
            reached = two_steps[: 0 if bipartite else two_step_count]
            reached = three_steps[:three_step_count] if method == 0 else reached
            for v in _select_top(reached, values, widths[i], heap):
                if taken_by[v] != u + 1:
                    pairs[0, size], pairs[1, size], taken_by[v] = u, v, u + 1
                    scores[0, size], scores[1, size] = counts[v], shares[v]
                    scores[2, size] = paths[v]
                    size += 1
        for y in two_steps[:two_step_count]:
            counts[y] = shares[y] = roots[y] = 0
        for v in three_steps[:three_step_count]:
            paths[v] = 0
        truncated_count += is_truncated
    return pairs[:, :size], scores[:, :size], truncated_count


@kernel
def _get_tail(indptr: np.ndarray, node: int, max_count: int) -> range:
    """Return the entry indices of the `max_count` neighbors of highest degree."""
    return make_unsigned_range(max(indptr[node], indptr[node + 1] - max_count), indptr[node + 1])


@kernel
def _select_top(nodes: np.ndarray, scores: np.ndarray, count: int, heap: np.ndarray) -> np.ndarray:
    """Return the `count` nodes of highest score, unordered, using `heap` as a min-heap."""
    if len(nodes) <= count:
        return nodes
    min_score = np.float32(0)
    for i, node in enumerate(nodes):
        score = scores[node]
        index = i if i < count else 0
        if i < count:
            while index and scores[heap[(index - 1) >> 1]] > score:
                heap[index], index = heap[(index - 1) >> 1], (index - 1) >> 1
        elif score > min_score:
            while 2 * index + 1 < count:
                left, right = 2 * index + 1, min(2 * index + 2, count - 1)
                child = right if scores[heap[right]] < scores[heap[left]] else left
                if scores[heap[child]] >= score:
                    break
                heap[index], index = heap[child], child
        else:
            continue
        heap[index] = node
        min_score = scores[heap[0]]
    return heap[:count]
