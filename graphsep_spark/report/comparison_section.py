"""Report section and console lines for the comparison of two runs."""

from collections.abc import Callable, Iterator
from typing import Any

from graphsep_spark.report.section import (
    Bar,
    Block,
    KeyValues,
    Section,
    Summary,
    TableBlock,
    TableReader,
    format_key,
    format_setting,
    format_value,
)

METRIC_GROUP_TITLES = {
    "graph": "The network",
    "graphlets": "Graphlet",
    "f1": "Weighted F1",
    "top_k_f1": "Weighted F1, told each node's number of terms",
    "modules": "Modules",
    "homophily": "Weighted node homophily",
}
CONSOLE_NODE_COUNT = 5
MISSING_DISTANCE_TEXT = "needs exact orbit counts"


def build_comparison_section(summary: Summary, read_table: TableReader) -> Section | None:
    """Build the section that lists the changed nodes, settings and metrics."""
    comparison = summary.get("comparison")
    if not comparison:
        return None
    blocks: list[Block] = []
    if nodes := comparison.get("nodes"):
        blocks.append(
            KeyValues({f"nodes: {format_key(name)}": count for name, count in nodes.items()})
        )
    if settings := comparison["settings"]:
        rows = [
            (name, format_setting(change["old"]), format_setting(change["new"]))
            for name, change in settings.items()
        ]
        caption = "These settings differ, which may explain a change."
        blocks.append(TableBlock(["Setting", "Old", "New"], rows, caption))
    for group, title in METRIC_GROUP_TITLES.items():
        if group in comparison:
            metric_rows = [
                (format_key(name), metric["old"], metric["new"], metric["change"])
                for name, metric in comparison[group].items()
            ]
            collapsed_title = title if group == "homophily" else ""
            blocks.append(
                TableBlock([title, "Old", "New", "Change"], metric_rows, folded=collapsed_title)
            )
    if (movement := comparison.get("movement")) and movement["most"]:
        caption = (
            "After rotating the old embedding onto the new. Vectors have unit length, so 0 is "
            "unmoved and 1.41 a right angle. The median of the "
            f"{movement['common_nodes']:,} nodes in both is {movement['median']:.3f}."
        )
        if not movement["same_parts"]:
            caption += " The runs embedded different representations, which moves nodes too."
        movement_rows = [
            (str(row["node"]), Bar(row["distance"], row["distance"] / 2))
            for row in movement["most"]
        ]
        blocks.append(TableBlock(["Nodes that moved most", "Distance"], movement_rows, caption))
    return Section("Changes", blocks, _format_headline(comparison))


def format_comparison_lines(comparison: Summary) -> Iterator[tuple[str, str]]:
    """Yield (label, text) console lines for the summary's `comparison`."""
    for group in (*METRIC_GROUP_TITLES, "settings"):
        if group not in comparison:
            continue
        changed = [
            (name, change)
            for name, change in comparison[group].items()
            if change["old"] != change["new"]
        ]
        if group == "homophily":  # about thirty entries: keep the three largest changes
            changed = sorted(changed, key=lambda item: -abs(item[1]["change"] or 0))[:3]
        formatter = format_setting if group == "settings" else format_value
        text = ", ".join(
            f"{format_key(name)} {_format_change(change, formatter)}" for name, change in changed
        )
        yield format_key(group), text or "no change"
    if len(pairs := comparison.get("distances", ())) > 1:
        for pair in pairs:
            text = _format_distances(pair) or MISSING_DISTANCE_TEXT
            yield "distance", f"{pair['first']} to {pair['second']}: {text}"
    elif "gcd" in comparison:
        yield "distance", _format_distances(comparison["gcd"]) or MISSING_DISTANCE_TEXT
    if nodes := comparison.get("nodes"):
        yield "nodes", ", ".join(f"{count:,} {format_key(name)}" for name, count in nodes.items())
    if verdict := comparison.get("verdict"):
        yield "verdict", _format_change(verdict)
    if top_moved := comparison.get("movement", {}).get("most"):
        farthest = (
            f"{row['node']} ({row['distance']:.2f})" for row in top_moved[:CONSOLE_NODE_COUNT]
        )
        yield "moved most", ", ".join(farthest)


def format_measure_name(measure: str) -> str:
    return measure.replace("gcd", "GCD-")


def _format_distances(distances: Summary) -> str:
    available = (
        (name, distances[name]) for name in ("gcd11", "gcd73") if distances.get(name) is not None
    )
    return ", ".join(f"{format_measure_name(name)} {value:.3f}" for name, value in available)


def _format_headline(comparison: Summary) -> str:
    graph = comparison.get("graph", {})
    changes = {
        "nodes": graph.get("nodes"),
        "edges": graph.get("edges"),
        "linear F1": comparison.get("f1", {}).get("linear_svm"),
        "verdict": comparison.get("verdict"),
    }
    text = "; ".join(
        f"{name} {_format_change(change)}" for name, change in changes.items() if change
    )
    distance_text = _format_distances(comparison.get("gcd", {}))
    return (
        f"From the old run to the new: {text}{distance_text and '; '}{distance_text}."
        if text
        else ""
    )


def _format_change(change: dict[str, Any], formatter: Callable[[Any], str] = format_value) -> str:
    old, new = (
        "none" if change[side] is None else formatter(change[side]) for side in ("old", "new")
    )
    return f"still {new}" if change["old"] == change["new"] else f"{old} to {new}"
