"""Small graphs and assertions shared by the analyses' tests."""

import networkx as nx
from scipy import sparse

from graphsep_spark.report.section import Plot, Section

MEMORY_BYTES = 10**9


def to_adjacency(graph: nx.Graph) -> sparse.csr_array:
    return nx.to_scipy_sparse_array(graph, nodelist=sorted(graph), dtype=float)


def make_torus(side: int = 5) -> nx.Graph:
    """Return a triangulated torus: a periodic square grid with one diagonal per cell."""
    return nx.Graph(
        (side * x + y, side * ((x + dx) % side) + (y + dy) % side)
        for x in range(side)
        for y in range(side)
        for dx, dy in ((1, 0), (0, 1), (1, 1))
    )


def build_section_with_chart(build_section, result) -> Section:
    """Build a result's report section and assert that it contains a chart."""
    section = build_section(result.summary, result.table)
    assert any(isinstance(block, Plot) for block in section.blocks)
    return section
