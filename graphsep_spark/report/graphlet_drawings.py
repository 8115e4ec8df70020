"""Drawings of the graphlets, as inline SVG."""

from markupsafe import Markup

from graphsep_spark.graphlets.catalog import CATALOG

HIGHLIGHT_COLOR = "#e08214"
# Node coordinates, in node order, mapped to the graphlets that use them.
LAYOUTS = {
    ((6, 17), (34, 17)): (0,),
    ((6, 29), (20, 5), (34, 29)): (1, 2),
    ((8, 29), (8, 5), (32, 5), (32, 29)): (3, 5, 7, 8),
    ((20, 20), (20, 4), (6, 29), (34, 29)): (4, 6),
    ((11, 30), (5, 14), (20, 4), (35, 14), (29, 30)): (9, 12, 15, 21, 22, 24, 26, 28, 29),
    ((4, 17), (14, 17), (24, 17), (35, 6), (35, 28)): (10, 13),
    ((7, 30), (7, 4), (33, 4), (33, 30), (20, 17)): (11, 14, 18, 20, 25, 27),
    ((4, 17), (15, 17), (25, 5), (36, 17), (25, 29)): (16, 17, 19, 23),
}
NODE_POSITIONS = {
    graphlet: corners for corners, graphlets in LAYOUTS.items() for graphlet in graphlets
}


def draw_graphlet(graphlet: int, orbit: int | None = None) -> Markup:
    """Draw a graphlet for a table cell, highlighting the nodes in `orbit`.

    Examples
    --------
    >>> draw_graphlet(11, orbit=22).count(HIGHLIGHT_COLOR)  # the leaves of the 4-star
    4
    """
    shape, positions = CATALOG[graphlet], NODE_POSITIONS[graphlet]
    line = '<line x1="{}" y1="{}" x2="{}" y2="{}"/>'
    lines = [line.format(*positions[u], *positions[v]) for u, v in shape.edges]
    styles = (
        f'r="3.8" fill="{HIGHLIGHT_COLOR}"' if node_orbit == orbit else 'r="3"'
        for node_orbit in shape.orbits
    )
    circle = '<circle cx="{}" cy="{}" {}/>'
    nodes = [
        circle.format(*position, style) for position, style in zip(positions, styles, strict=True)
    ]
    return Markup(f'<svg class="shape" viewBox="0 0 40 34">{"".join(lines + nodes)}</svg>')
