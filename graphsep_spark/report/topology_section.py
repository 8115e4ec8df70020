"""Report section for Betti numbers, persistence and the Hodge decomposition of a flow."""

import numpy as np
import pyarrow as pa

from graphsep_spark.report.charts import GRAY, MAX_POINTS, Series, draw_chart
from graphsep_spark.report.section import (
    Bar,
    Block,
    Plot,
    Section,
    Summary,
    TableBlock,
    TableReader,
    format_value,
)

BETTI_DESCRIPTIONS = ("connected components", "loops that no triangles fill", "enclosed voids")


def build_topology_section(summary: Summary, read_table: TableReader) -> Section | None:
    """Build the topology section, or return None if the run computed no homology."""
    if "topology" not in summary:
        return None
    betti, topology = summary["betti"], summary["topology"]
    dimensions = range(len(betti))
    rows = [
        [k, BETTI_DESCRIPTIONS[k] if k < len(BETTI_DESCRIPTIONS) else "higher voids", betti[k]]
        for k in dimensions
    ]
    blocks: list[Block] = [
        f"The Betti numbers count the holes of the clique complex, over {topology['field']}.",
        TableBlock(["Dimension", "Counts", "Betti number"], rows),
    ]
    if "filtration" in topology and (intervals := read_table("persistence")):
        blocks.append(_draw_persistence_diagram(intervals, topology["filtration"]))
    if skipped := topology.get("persistence_skipped"):
        blocks.append(f"There is no persistence diagram. {skipped}")
    if shares := topology.get("flow_shares"):
        caption = (
            "The gradient runs up a potential, the curl circles triangles, and the harmonic part "
            "circles holes."
        )
        flow_rows = [[name, Bar(share, share)] for name, share in shares.items()]
        blocks.append(
            TableBlock(["Part of the flow", "Share of its squared norm"], flow_rows, caption)
        )
    return Section(
        "Topology", blocks, f"The Betti numbers are {'; '.join(map(format_value, betti))}."
    )


def _draw_persistence_diagram(intervals: pa.Table, filtration: str) -> Plot:
    """Chart death against birth. Essential classes are drawn on a dashed line."""
    dimension, birth, death = (
        intervals[name].to_numpy() for name in ("dimension", "birth", "death")
    )
    finite = np.concatenate([birth, death[np.isfinite(death)]])
    margin = 0.1 * (np.ptp(finite) or 1)
    limits = [finite.min() - margin, finite.max() + margin]
    infinity_level = limits[filtration == "ascending"]
    series = [
        Series("", limits, limits, "line", GRAY),
        Series("", limits, [infinity_level] * 2, "dashed", GRAY),
    ]
    for k in np.unique(dimension):
        points = np.unique(np.column_stack([birth, death.clip(*limits)])[dimension == k], axis=0)
        longest = np.argsort(-np.abs(points[:, 1] - points[:, 0]))[:MAX_POINTS]
        series.append(Series(f"dimension {k}", points[longest, 0], points[longest, 1], "cloud"))
    caption = (
        f"Persistence as edges enter in {filtration} order of weight: up to {MAX_POINTS:,} of the "
        "longest-lived holes of each dimension. Those on the dashed line never close."
    )
    return draw_chart(series, caption, size=(7.6, 4.6), xlabel="Birth", ylabel="Death")
