"""Report section for the homophily simulation."""

import pyarrow.compute as pc

from graphsep_spark.report.charts import Series, draw_chart
from graphsep_spark.report.section import (
    Bar,
    Block,
    Section,
    Summary,
    TableBlock,
    TableReader,
    format_key,
)
from graphsep_spark.report.selection_sections import HOMOPHILY_COLUMN, HOMOPHILY_LABEL


def build_simulation_section(summary: Summary, read_table: TableReader) -> Section | None:
    """Build the simulation section, or return None if the run has no simulation."""
    simulation = summary.get("simulation")
    if not simulation:
        return None
    blocks: list[Block] = [
        "{graphs:,} random partition graphs of {nodes:,} nodes, from homophilic to heterophilic, "
        "were embedded from {representation} in {dim} dimensions. A linear SVM then classified "
        "the nodes into their communities.".format(**simulation)
    ]
    if (graphs := read_table("simulation")) is not None:
        community_counts = sorted(graphs["communities"].unique().to_pylist())
        groups = {k: graphs.filter(pc.field("communities") == k) for k in community_counts}
        series = [
            Series(f"{k} communities", group[HOMOPHILY_COLUMN], group["linear_f1"], "cloud")
            for k, group in groups.items()
        ]
        blocks.append(
            draw_chart(
                series, "Each point is one graph.", xlabel=HOMOPHILY_LABEL, ylabel="Linear F1"
            )
        )
    correlations = {
        format_key(name): r for name, r in simulation["correlations"].items() if r is not None
    }
    if not correlations:
        return Section("Simulation", blocks)
    ranked = sorted(correlations, key=correlations.__getitem__, reverse=True)
    rows = [(name, Bar(correlations[name], abs(correlations[name]))) for name in ranked]
    caption = "gsi is the share of nodes whose nearest node is of their class."
    blocks.append(TableBlock(["Measure", "Pearson correlation with the linear F1"], rows, caption))
    headline = (
        f"Over {simulation['graphs']:,} random graphs, the best predictor of linear F1 is "
        f"{ranked[0]} (r = {correlations[ranked[0]]:.2f})."
    )
    return Section("Simulation", blocks, headline)
