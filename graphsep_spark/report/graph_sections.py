"""Report sections for the graph, graphlets and triads."""

import math
from itertools import combinations

from graphsep_spark.graphlets.catalog import CATALOG
from graphsep_spark.graphlets.directed_catalog import CONNECTED_TRIADS
from graphsep_spark.report.graphlet_drawings import draw_graphlet
from graphsep_spark.report.section import (
    Bar,
    Block,
    KeyValues,
    Section,
    Summary,
    TableBlock,
    TableReader,
    format_key,
)

ARROWS = ("", "\N{RIGHTWARDS ARROW}", "\N{LEFTWARDS ARROW}", "\N{LEFT RIGHT ARROW}")


def _build_log_bars(counts: list[float]) -> list[Bar]:
    max_log = math.log1p(max(counts)) or 1
    return [Bar(round(count), math.log1p(count) / max_log) for count in counts]


def build_network_section(summary: Summary, read_table: TableReader) -> Section | None:
    """Build the section with the graph's numeric statistics."""
    if "graph" not in summary:
        return None
    statistics = {
        format_key(name): value
        for name, value in summary["graph"].items()
        if not isinstance(value, str)
    }
    headline = ""
    if summary.get("command") in ("count", "adjacency"):
        headline = "The network has {nodes:,} nodes and {edges:,} edges.".format(**summary["graph"])
    return Section("Network", [KeyValues(statistics)], headline)


def build_graphlets_section(summary: Summary, read_table: TableReader) -> Section | None:
    """Build the section with graphlet totals, standard errors and z-scores."""
    totals = summary.get("graphlet_totals")
    if not totals:
        return None
    headers = ["Shape", "Graphlet", "Copies"]
    rows = [
        [draw_graphlet(k), f"G{k}, {CATALOG[k].name}", bar]
        for k, bar in enumerate(_build_log_bars(totals))
    ]
    caption = "Bars are on a logarithmic scale."
    if errors := summary.get("graphlet_standard_errors"):
        headers.append("Standard error")
        for row, error in zip(rows, errors, strict=True):
            row.append(error)
        caption += " The largest graphlets were estimated from a sample of the edges."
    if null_model := summary.get("random_graphs"):
        headers += ["Mean at random", "z-score"]
        for row, mean, score in zip(
            rows, null_model["means"], null_model["z_scores"], strict=False
        ):
            row += [mean, score]
        caption += (
            f" z-scores are against {null_model['graphs']} random graphs of the same degrees."
        )
    introduction = (
        "A graphlet is a small connected graph. Each copy is an induced subgraph: a node set "
        "whose edges are exactly those drawn."
    )
    blocks: list[Block] = [introduction, TableBlock(headers, rows, caption)]
    return Section("Graphlets", blocks, is_collapsed=summary.get("command") != "count")


def build_triads_section(summary: Summary, read_table: TableReader) -> Section | None:
    """Build the section with the census of connected directed triads."""
    if not (census := summary.get("triads")):
        return None
    bars = _build_log_bars([census[name] for name in CONNECTED_TRIADS])
    shapes = zip(CONNECTED_TRIADS.items(), bars, strict=True)
    rows = [[name, _format_triad_edges(directions), bar] for (name, directions), bar in shapes]
    introduction = (
        "A triad is a pattern of directed edges on three nodes. Its name counts the pairs that are "
        "joined both ways, one way and not at all. These are the connected ones."
    )
    headers = ["Triad", "Edges", "Copies"]
    if null_model := summary.get("random_graphs", {}).get("triads"):
        headers += ["Mean at random", "z-score"]
        for row, name in zip(rows, CONNECTED_TRIADS, strict=True):
            row += [null_model[name]["mean"], null_model[name]["z_score"]]
    block = TableBlock(headers, rows, "Bars are on a logarithmic scale.")
    return Section("Triads", [introduction, block])


def _format_triad_edges(directions: tuple[int, int, int]) -> str:
    pairs = zip(combinations("uvw", 2), directions, strict=True)
    return ", ".join(f"{a} {ARROWS[direction]} {b}" for (a, b), direction in pairs if direction)
