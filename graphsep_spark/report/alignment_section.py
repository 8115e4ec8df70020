"""Report section and console lines on alignment with a previous run, and on graph drift."""

from collections.abc import Iterator

from graphsep_spark.report.section import (
    Block,
    KeyValues,
    Section,
    Summary,
    TableReader,
    format_key,
)


def format_alignment_lines(summary: Summary) -> Iterator[tuple[str, str]]:
    """Yield (label, text) console lines for the summary's `space` and `update`."""
    if space := summary.get("space"):
        yield "space", _describe_alignment(space)
    if update := summary.get("update"):
        node_template = (
            "{nodes_added:,} added, {nodes_removed:,} removed, {nodes_changed:,} changed"
        )
        yield "nodes", node_template.format(**update)
        yield "edges", "{edges_added:,} added, {edges_removed:,} removed".format(**update)
        yield "drift", _describe_drift(update)


def _describe_alignment(space: Summary) -> str:
    if not space["kept"]:
        return f"NEW, as {space['why']}: refit every model that uses these vectors"
    if space["agreement"] is None:
        return "kept"
    return "kept: {common_nodes:,} nodes in common, agreement {agreement:.2f}".format(**space)


def _describe_drift(update: Summary) -> str:
    advice = "A REFIT IS DUE (--refit)" if update["refit_due"] else "no refit is due"
    return f"{update['drift']:.1%} of the edges differ from the fit's; {advice}"


def build_alignment_section(summary: Summary, read_table: TableReader) -> Section | None:
    """Build the section on alignment and drift, or return None without a previous run."""
    if not (space := summary.get("space")):
        return None
    blocks: list[Block] = [f"The space of the earlier vectors is {_describe_alignment(space)}."]
    headline = "" if space["kept"] else f"The space is {_describe_alignment(space)}."
    if update := summary.get("update"):
        headline = f"{_describe_drift(update)}."
        counts = {
            format_key(key): count
            for key, count in update.items()
            if key.startswith(("nodes", "edges"))
        }
        blocks += [headline, KeyValues(counts)]
    return Section("Alignment and drift", blocks, headline)
