"""The 30 graphlets on two to five nodes and their 73 orbits, numbered as by Pržulj and ORCA."""

from dataclasses import dataclass
from functools import cache
from itertools import combinations, permutations

import numpy as np


@dataclass(frozen=True)
class Graphlet:
    """A connected graph on two to five nodes, with the orbit of each node."""

    name: str
    edge_string: str  # space-separated edges, each as two node digits
    orbits: tuple[int, ...]  # orbit of each node

    @property
    def size(self) -> int:
        return len(self.orbits)

    @property
    def edges(self) -> list[tuple[int, int]]:
        return [(int(edge[0]), int(edge[1])) for edge in self.edge_string.split()]


CATALOG = (
    Graphlet("edge", "01", (0, 0)),
    Graphlet("3-path", "01 12", (1, 2, 1)),
    Graphlet("triangle", "01 12 02", (3, 3, 3)),
    Graphlet("4-path", "01 12 23", (4, 5, 5, 4)),
    Graphlet("claw", "01 02 03", (7, 6, 6, 6)),
    Graphlet("4-cycle", "01 12 23 03", (8, 8, 8, 8)),
    Graphlet("paw", "01 02 03 23", (11, 9, 10, 10)),
    Graphlet("diamond", "01 12 23 03 02", (13, 12, 13, 12)),
    Graphlet("4-clique", "01 12 23 03 02 13", (14, 14, 14, 14)),
    Graphlet("5-path", "01 12 23 34", (15, 16, 17, 16, 15)),
    Graphlet("fork", "01 12 23 24", (18, 20, 21, 19, 19)),
    Graphlet("4-star", "04 14 24 34", (22, 22, 22, 22, 23)),
    Graphlet("bull", "01 12 23 34 13", (24, 26, 25, 26, 24)),
    Graphlet("tadpole", "01 12 23 24 34", (27, 28, 30, 29, 29)),
    Graphlet("cricket", "04 14 24 34 03", (32, 31, 31, 32, 33)),
    Graphlet("5-cycle", "01 12 23 34 04", (34, 34, 34, 34, 34)),
    Graphlet("banner", "01 12 23 34 14", (35, 38, 37, 36, 37)),
    Graphlet("dart", "01 12 23 34 14 13", (39, 42, 40, 41, 40)),
    Graphlet("bowtie", "04 14 24 34 01 23", (43, 43, 43, 43, 44)),
    Graphlet("kite", "01 12 23 34 14 24", (45, 47, 48, 46, 48)),
    Graphlet("K2,3", "01 12 23 03 04 24", (50, 49, 50, 49, 49)),
    Graphlet("house", "01 12 23 34 04 13", (51, 53, 52, 53, 51)),
    Graphlet("book", "04 01 14 02 24 03 34", (55, 54, 54, 54, 55)),
    Graphlet("tailed 4-clique", "01 12 23 34 14 13 24", (56, 58, 57, 57, 57)),
    Graphlet("gem", "01 12 23 34 04 02 24", (60, 59, 61, 59, 60)),
    Graphlet("wheel less a spoke", "01 12 23 03 04 14 24", (63, 64, 63, 62, 64)),
    Graphlet("capped 4-clique", "01 12 23 34 04 13 03 14", (66, 67, 65, 67, 66)),
    Graphlet("wheel", "01 12 23 03 04 14 24 34", (68, 68, 68, 68, 69)),
    Graphlet("5-clique less an edge", "01 02 03 12 13 14 23 24 34", (70, 71, 71, 71, 70)),
    Graphlet("5-clique", "01 02 03 04 12 13 14 23 24 34", (72, 72, 72, 72, 72)),
)
# Index of each orbit's graphlet.
GRAPHLET_BY_ORBIT = tuple(k for k, graphlet in enumerate(CATALOG) for _ in set(graphlet.orbits))


def get_graphlets(max_size: int) -> tuple[Graphlet, ...]:
    """Return the graphlets on up to `max_size` nodes."""
    return tuple(graphlet for graphlet in CATALOG if graphlet.size <= max_size)


def get_orbit_count(graphlet_size: int) -> int:
    """Return the number of orbits on up to `graphlet_size` nodes: 15 for 4, 73 for 5."""
    return max(get_graphlets(graphlet_size)[-1].orbits) + 1


# The graphlets on up to four nodes, which also have adjacency matrices.
GRAPHLET_NAMES = tuple(graphlet.name for graphlet in get_graphlets(4))
GRAPHLET_SIZES = tuple(graphlet.size for graphlet in get_graphlets(4))
GRAPHLET_ORBITS = tuple(tuple(sorted(set(graphlet.orbits))) for graphlet in get_graphlets(4))
GRAPHLETS = range(len(GRAPHLET_NAMES))
ORBIT_COUNT = get_orbit_count(4)
GDV_ORBITS = (0, 1, 2, 4, 5, 6, 7, 8, 9, 10, 11)


def get_gdv_orbits(graphlet_size: int) -> tuple[int, ...]:
    """Return the orbits of a graphlet degree vector: the 11 non-redundant ones, or all 73."""
    return GDV_ORBITS if graphlet_size == 4 else tuple(range(get_orbit_count(graphlet_size)))


def compute_graphlet_totals(orbit_totals: list[int]) -> list[int]:
    """Return the number of copies of each graphlet, given each orbit's sum over all nodes."""
    graphlets = CATALOG[: GRAPHLET_BY_ORBIT[len(orbit_totals) - 1] + 1]
    return [
        sum(orbit_totals[orbit] for orbit in {*graphlet.orbits}) // graphlet.size
        for graphlet in graphlets
    ]


def compute_adjacency_row_sums(orbits: np.ndarray, graphlet: int) -> np.ndarray:
    """Return a graphlet adjacency's row sums: each copy links a node to size - 1 others."""
    return orbits[:, GRAPHLET_ORBITS[graphlet]].sum(axis=1, dtype=np.float64) * (
        GRAPHLET_SIZES[graphlet] - 1
    )


@cache
def count_contained_orbits(graphlet_size: int) -> np.ndarray:
    """Return a matrix whose row i has the orbit counts of an orbit-i node in its own graphlet."""
    graphlets = get_graphlets(graphlet_size)
    orbits_by_adjacency = {
        _get_induced_adjacency(graphlet, order): [graphlet.orbits[node] for node in order]
        for graphlet in graphlets
        for order in permutations(range(graphlet.size))
    }
    contained_counts = np.zeros((get_orbit_count(graphlet_size),) * 2, np.int64)
    for graphlet in graphlets:
        counts = np.zeros((graphlet.size, len(contained_counts)), np.int64)
        for subset_size in range(2, graphlet.size + 1):
            for nodes in combinations(range(graphlet.size), subset_size):
                if orbits := orbits_by_adjacency.get(_get_induced_adjacency(graphlet, nodes)):
                    counts[nodes, orbits] += 1
        contained_counts[list(graphlet.orbits)] = counts
    return contained_counts


def _get_induced_adjacency(graphlet: Graphlet, nodes: tuple[int, ...]) -> tuple[bool, ...]:
    """Return whether each pair of `nodes` is adjacent, in `combinations` order."""
    edge_string = graphlet.edge_string
    return tuple(
        f"{u}{v}" in edge_string or f"{v}{u}" in edge_string for u, v in combinations(nodes, 2)
    )
