"""Report section for temporal reachability and windowed graphlet counts."""

import numpy as np
import pyarrow as pa

from graphsep_spark.graphlets.catalog import GRAPHLETS
from graphsep_spark.report.charts import MAX_POINTS, Series, draw_chart
from graphsep_spark.report.section import (
    Block,
    KeyValues,
    Plot,
    Section,
    Summary,
    TableReader,
    sample_table_rows,
)


def build_temporal_section(summary: Summary, read_table: TableReader) -> Section | None:
    """Build the temporal section, or return None if the run has no `reach` table."""
    temporal = summary.get("temporal")
    if not temporal or not (reach := read_table("reach")):
        return None
    sample = sample_table_rows(reach, MAX_POINTS)
    percentiles = np.linspace(100, 0, len(sample))
    series = [
        Series("nodes that it reaches", percentiles, np.sort(sample["reaches"])),
        Series("nodes that reach it", percentiles, np.sort(sample["reached_by"])),
        Series("ignoring time", percentiles, np.sort(sample["static_reach"]), "dashed"),
    ]
    headline = (
        f"{temporal['share_of_static']:.1%} of the statically connected pairs are joined "
        "by a time-respecting path."
    )
    hops = "one hop" if temporal["simultaneous"] == "strict" else "any number of hops"
    blocks: list[Block] = [
        f"A path must take contacts in time order, with {hops} at one timestamp. {headline}",
        KeyValues(
            {
                "contacts": temporal["contacts"],
                "reachable pairs": temporal["reachable_pairs"],
                "ignoring time": temporal["static_reachable_pairs"],
            }
        ),
        draw_chart(
            series, "Reach per node, each line sorted.", xlabel="% of nodes", ylabel="Nodes"
        ),
    ]
    if "windows" in temporal and (windows := read_table("window_graphlets")):
        blocks.append(_draw_window_counts(sample_table_rows(windows, MAX_POINTS)))
    return Section("Temporal reachability", blocks, headline)


def _draw_window_counts(windows: pa.Table) -> Plot:
    """Chart each graphlet's count per time window."""
    starts = windows["window_start"].to_numpy()
    series = [Series(f"G{k}", starts, windows[f"g{k}"], "marked") for k in GRAPHLETS]
    caption = "Copies of each graphlet, per window. Zero counts are not drawn."
    return draw_chart(series, caption, xlabel="Window start", ylabel="Copies", yscale="log")
