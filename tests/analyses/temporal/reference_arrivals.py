"""Reference time-respecting paths by Dijkstra's algorithm, independent of the bitset scan."""

import heapq
import math
from bisect import bisect_left, bisect_right
from collections import defaultdict


def compute_reference_arrivals(rows, chained):
    """Return `{source: {node: earliest arrival}}` for rows of (time, u, v)."""
    contact_times = defaultdict(lambda: defaultdict(list))
    for time, u, v in sorted(rows):
        contact_times[u][v].append(time)
        contact_times[v][u].append(time)
    find_next_contact = bisect_left if chained else bisect_right
    arrivals = {}
    for source in contact_times:
        reached, queue = {}, [(-math.inf, source)]
        while queue:
            now, node = heapq.heappop(queue)
            if node not in reached:
                reached[node] = now
                for neighbor, times in contact_times[node].items():
                    if (index := find_next_contact(times, now)) < len(times):
                        heapq.heappush(queue, (times[index], neighbor))
        del reached[source]
        arrivals[source] = reached
    return arrivals
