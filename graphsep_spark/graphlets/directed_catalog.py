"""The 33 orbits of directed graphlets on two and three nodes, and the 16 triads.

A pair's direction is OUT, IN, BOTH, or 0 if it has no edge. Node u's role in a triad with v and
w is the tuple of the directions of (u, v), (u, w) and (v, w).
"""

from itertools import product

import numpy as np

from graphsep_spark.graph.graph import BOTH, IN, OUT

TriadRole = tuple[int, int, int]
DIRECTIONS = (OUT, IN, BOTH)
REVERSED = (0, IN, OUT, BOTH)
# Holland and Leinhardt's names: mutual, asymmetric and null pairs, then Down, Up, Cyclic or
# Transitive. Each connected triad is represented by the role of one of its nodes.
CONNECTED_TRIADS: dict[str, TriadRole] = {
    "021D": (OUT, OUT, 0), "021U": (IN, IN, 0), "021C": (OUT, IN, 0),
    "111D": (BOTH, IN, 0), "111U": (BOTH, OUT, 0),
    "030T": (OUT, OUT, OUT), "030C": (OUT, IN, OUT), "201": (BOTH, BOTH, 0),
    "120D": (OUT, OUT, BOTH), "120U": (IN, IN, BOTH), "120C": (OUT, IN, BOTH),
    "210": (BOTH, BOTH, OUT), "300": (BOTH, BOTH, BOTH),
}  # fmt: skip


def _swap_neighbors(role: TriadRole) -> TriadRole:
    """Return the equivalent role with v and w exchanged."""
    return role[1], role[0], REVERSED[role[2]]


def _get_triad_roles(uv: int, uw: int, vw: int) -> tuple[TriadRole, ...]:
    """Return the roles of u, v and w."""
    return (uv, uw, vw), (REVERSED[uv], vw, uw), (REVERSED[uw], REVERSED[vw], uv)


PATH_END_ROLES = [(uv, 0, vw) for uv, vw in product(DIRECTIONS, DIRECTIONS)]
PATH_CENTER_ROLES = [(uv, uw, 0) for uv, uw in product(DIRECTIONS, DIRECTIONS) if uv <= uw]
TRIANGLE_ROLES = [
    (a, b, c)
    for a, b, c in product(DIRECTIONS, repeat=3)
    if (a, b, c) <= _swap_neighbors((a, b, c))
]
ORBIT_ROLES = (
    [(direction, 0, 0) for direction in DIRECTIONS]
    + PATH_END_ROLES
    + PATH_CENTER_ROLES
    + TRIANGLE_ROLES
)
DIRECTED_ORBIT_COLUMNS = [f"d{orbit}" for orbit in range(len(ORBIT_ROLES))]
FIRST_TRIANGLE_ORBIT = len(ORBIT_ROLES) - len(TRIANGLE_ROLES)
ORBIT_BY_ROLE = {
    form: orbit for orbit, role in enumerate(ORBIT_ROLES) for form in (role, _swap_neighbors(role))
}


def build_triangle_orbit_table() -> np.ndarray:
    """Return the triangle orbits of u, v and w, from 0, indexed by `16 uv + 4 uw + vw`."""
    table = np.zeros((64, 3), np.uint8)
    for uv, uw, vw in product(DIRECTIONS, repeat=3):
        table[16 * uv + 4 * uw + vw] = [
            ORBIT_BY_ROLE[role] - FIRST_TRIANGLE_ORBIT for role in _get_triad_roles(uv, uw, vw)
        ]
    return table


def list_closed_path_orbits() -> np.ndarray:
    """Return (triangle orbit, path orbit) rows for the three paths that each triangle closes."""
    return np.array(
        [
            (ORBIT_BY_ROLE[uv, uw, vw], ORBIT_BY_ROLE[path])
            for uv, uw, vw in TRIANGLE_ROLES
            for path in ((uv, uw, 0), (uv, 0, vw), (0, uw, vw))
        ]
    )


def compute_triad_census(orbit_totals: list[int], node_count: int) -> dict[str, int]:
    """Return the number of copies of each triad, given each orbit's sum over all nodes."""
    census = {
        name: sum(
            orbit_totals[orbit]
            for orbit in {ORBIT_BY_ROLE[node_role] for node_role in _get_triad_roles(*role)}
        )
        // 3
        for name, role in CONNECTED_TRIADS.items()
    }
    # A pair is in n - 2 triads. A name's first digits count its mutual and asymmetric pairs.
    mutual, asymmetric = (
        pair_count * (node_count - 2)
        - sum(int(name[digit]) * count for name, count in census.items())
        for digit, pair_count in enumerate((orbit_totals[2] // 2, orbit_totals[0]))
    )
    census = {"012": asymmetric, "102": mutual} | census
    return {
        "003": node_count * (node_count - 1) * (node_count - 2) // 6 - sum(census.values())
    } | census
