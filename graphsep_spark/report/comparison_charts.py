"""Report sections on several networks: graphlet correlations, and metrics across runs."""

from collections.abc import Iterator
from itertools import combinations, product

import numpy as np
import pyarrow as pa

from graphsep_spark.analyses.comparison.correlations import GCD_ORBITS
from graphsep_spark.graphlets.catalog import GRAPHLET_NAMES
from graphsep_spark.report.charts import COLORS, Series, draw_chart, draw_correlation_heatmap
from graphsep_spark.report.comparison_section import METRIC_GROUP_TITLES, format_measure_name
from graphsep_spark.report.section import (
    Block,
    Plot,
    Section,
    Summary,
    TableBlock,
    TableReader,
    format_key,
)

MAX_HEATMAP_NETWORKS = 8  # limits the page size


def build_correlations_section(summary: Summary, read_table: TableReader) -> Section | None:
    """Build the section with the correlation distances and heatmaps."""
    if "gcd" not in (comparison := summary.get("comparison", {})):
        return None
    names = comparison["runs"]
    blocks: list[Block] = [
        "A graphlet correlation matrix holds Spearman's correlation of each two orbits, over the "
        "nodes. The distance (GCD) between two networks' matrices needs no node in common, and is "
        "0 for networks that are wired alike. GCD-73 needs exact counts of five nodes."
    ]
    if (pairs := read_table("distances")) is not None:
        blocks += _build_distance_tables(names, pairs)
    if (rows := read_table("correlations")) is not None:
        drawn_indices = np.unique(
            np.linspace(0, len(names) - 1, MAX_HEATMAP_NETWORKS).round().astype(int)
        )
        matrices: dict[tuple[str, str], list] = {}
        for row in rows.to_pylist():
            matrices.setdefault((row["network"], row["measure"]), []).append(row["correlations"])
        for name, measure in product((names[index] for index in drawn_indices), GCD_ORBITS):
            if matrix := matrices.get((name, measure)):
                caption = f"{name}: the correlations of {len(matrix)} orbits."
                blocks.append(draw_correlation_heatmap(matrix, GCD_ORBITS[measure], caption))
    return Section("Graphlet correlations", blocks)


def _build_distance_tables(names: list[str], pairs: pa.Table) -> Iterator[TableBlock]:
    """Yield a symmetric distance table for each measure that has values."""
    for measure in GCD_ORBITS:
        if pairs[measure].null_count < len(pairs):
            matrix: list[list] = [[None] * len(names) for _ in names]
            index_pairs = combinations(range(len(names)), 2)
            for (i, j), distance in zip(index_pairs, pairs[measure].to_pylist(), strict=True):
                matrix[i][j] = matrix[j][i] = distance
            rows = [[f"{i + 1}: {name}", *matrix[i]] for i, name in enumerate(names)]
            yield TableBlock(
                [format_measure_name(measure), *map(str, range(1, len(names) + 1))], rows
            )


def build_series_section(summary: Summary, read_table: TableReader) -> Section | None:
    """Build the section that charts each metric across three or more runs."""
    if "series" not in (comparison := summary.get("comparison", {})):
        return None
    names, metric_series = comparison["runs"], comparison["series"]
    blocks: list[Block] = [TableBlock(["Run", "Name"], list(enumerate(names, 1)))]
    totals = {
        name: _scale_by_first_nonzero(values)
        for name, values in metric_series.get("graphlets", {}).items()
        if any(values)
    }
    five_node_names = [name for name in totals if name not in GRAPHLET_NAMES]
    for chart_names in (
        [name for name in totals if name in GRAPHLET_NAMES],
        five_node_names[:7],
        five_node_names[7:14],
        five_node_names[14:],
    ):
        caption = "Copies of each graphlet, against the first run that has any."
        blocks += _draw_lines({name: totals[name] for name in chart_names}, caption, ylabel="Ratio")
    homophily = metric_series.get("homophily", {})
    ranked_names = sorted(homophily, key=lambda name: -max(value or 0 for value in homophily[name]))
    drawn_names = sorted(ranked_names, key=lambda name: name != "adjacency")[: len(COLORS)]
    caption = "Homophily of the adjacency, and of the representations that reach the highest."
    blocks += _draw_lines(
        {name: homophily[name] for name in drawn_names},
        caption,
        ylabel=METRIC_GROUP_TITLES["homophily"],
    )
    for group in ("f1", "top_k_f1"):
        blocks += _draw_lines(
            metric_series.get(group, {}), f"{METRIC_GROUP_TITLES[group]}.", ylabel="F1"
        )
    return Section("Metrics by run", blocks)


def _scale_by_first_nonzero(values: list) -> np.ndarray:
    return np.array(values, float) / next(value for value in values if value)


def _draw_lines(lines: dict, caption: str, ylabel: str) -> list[Plot]:
    """Return one chart, or none if `lines` is empty. Markers make isolated values visible."""
    chart_series = [
        Series(format_key(name), np.arange(1, len(values) + 1), np.array(values, float), "marked")
        for name, values in lines.items()
    ]
    if not chart_series:
        return []
    all_values = np.array([*lines.values()], float)
    scale = "log" if np.nanmax(all_values) > 20 * np.nanmin(all_values) > 0 else "linear"
    runs = np.arange(1, all_values.shape[1] + 1)
    return [
        draw_chart(chart_series, caption, xlabel="Run", ylabel=ylabel, yscale=scale, xticks=runs)
    ]
