"""Report sections for homophily and representation selection."""

from collections import Counter
from collections.abc import Iterator
from itertools import groupby
from operator import itemgetter

from graphsep_spark.graphlets.catalog import GRAPHLET_NAMES
from graphsep_spark.report.charts import Series, draw_chart
from graphsep_spark.report.section import Bar, Block, Section, Summary, TableBlock, TableReader

HOMOPHILY_COLUMN = "weighted_node_homophily"
HOMOPHILY_LABEL = "Weighted node homophily"
FAMILY_DESCRIPTIONS = {
    "gpmi": "sharing {} more than by chance",
    "deepgraphlet": "random walks over shared {}",
    "graphlet": "counts of shared {}",
    "eigenmaps": "Laplacian eigenvectors of shared {}",
}
REPRESENTATION_DESCRIPTIONS = {
    "adjacency": "the edges themselves",
    "adjacency-out": "the edges from a node",
    "adjacency-in": "the edges into a node",
    "gpmi-out": "pointing to a node more than by chance",
    "gpmi-in": "being pointed to more than by chance",
    "diffusion": "gpmi0's vectors, spread along random walks",
    "gdv": "similarity of structural roles",
    "gdv-ppmi": "random walks over similar roles",
    "gdv-features": "graphlet counts around the node",
    "node-features": "user-supplied node features",
}
VIEW_DESCRIPTIONS = {
    "rows": "vectors",
    "raw": "unscaled vectors",
    "roots": "square roots",
    "columns": "cluster memberships",
    "neighbours": "neighbours' mean",
}
METHOD_DESCRIPTIONS = {
    "fixed": "The representation was fixed in advance, independently of the labels.",
    "fuse": "Representations were shortlisted by homophily, and fused by marginal likelihood.",
    "grid": "Each representation and dimension was validated, and the best was kept.",
    "homophily": "The most homophilic representation was kept.",
    "paper": "The most homophilic representation was kept, as the paper does.",
}


def describe_representation(representation: str) -> str:
    """Return a short description of a representation, or "" if its name is unknown."""
    family = representation.rstrip("012345678")
    if family not in FAMILY_DESCRIPTIONS:
        return REPRESENTATION_DESCRIPTIONS.get(representation, "")
    return FAMILY_DESCRIPTIONS[family].format(
        f"{GRAPHLET_NAMES[int(representation.removeprefix(family) or 0)]}s"
    )


def is_paper_study(summary: Summary) -> bool:
    """Return whether the last command was `run --preset paper` with labels."""
    method = summary.get("selection", {}).get("method")
    return method == "paper" and summary.get("command") == "run"


def describe_correlation(selection: Summary) -> str:
    """Return a sentence on the correlation of homophily with linear F1, or "" without one."""
    if (correlation := selection.get("homophily_f1_correlation")) is None:
        return ""
    return (
        f"Weighted node homophily and linear F1 correlate at r = {correlation:.2f} over "
        f"{len(selection['tried'])} representations."
    )


def format_study_lines(selection: Summary) -> Iterator[tuple[str, str]]:
    """Yield console lines with each representation's homophily and F1, and their correlation."""
    scores = selection.get("scores", {})
    if scores:
        yield "study", f"{'representation':<16}{'homophily':>10}{'linear F1':>11}"
    for name, row in sorted(scores.items(), key=lambda item: -item[1]["homophily"]):
        yield "", f"{name:<16}{row['homophily']:>10.3f}{row['linear_f1']:>11.3f}"
    if sentence := describe_correlation(selection):
        yield "correlation", sentence


def build_study_section(summary: Summary, read_table: TableReader) -> Section | None:
    """Build the homophily section of `--preset paper`, which leads the page."""
    if not is_paper_study(summary) or not (blocks := _build_homophily_blocks(read_table)):
        return None
    return Section("Homophily against F1", blocks, describe_correlation(summary["selection"]))


def build_homophily_section(summary: Summary, read_table: TableReader) -> Section | None:
    """Build the homophily section of any other run with labels."""
    if "selection" not in summary or is_paper_study(summary):
        return None
    blocks = _build_homophily_blocks(read_table)
    return Section("Homophily against F1", blocks, is_collapsed=True) if blocks else None


def _build_homophily_blocks(read_table: TableReader) -> list[Block]:
    """Compare each representation's homophily with its linear F1, in a plot and a table."""
    if (homophily := read_table("homophily")) is None:
        return []
    order = [("linear_f1", "descending"), (HOMOPHILY_COLUMN, "descending")]
    rows = homophily.sort_by(order).to_pylist()
    blocks: list[Block] = [
        "A representation is a matrix of node proximities. Its weighted node homophily is the mean "
        "fraction of a node's row that falls on nodes of the same class; an empty row counts 0."
    ]
    if len(scored := [row for row in rows if row["linear_f1"] is not None]) > 1:
        series = []
        for family, group in groupby(sorted(scored, key=_get_family), _get_family):
            names, x, y = zip(
                *map(itemgetter("representation", HOMOPHILY_COLUMN, "linear_f1"), group),
                strict=True,
            )
            series.append(Series(family, x, y, "points", point_names=names))
        caption = "Each point is one representation, factorised and scored alone."
        blocks.append(draw_chart(series, caption, xlabel=HOMOPHILY_LABEL, ylabel="Linear F1"))
    columns = {
        "Coverage": "coverage",
        "Homophily": HOMOPHILY_COLUMN,
        "Adjusted homophily": "weighted_adjusted_homophily",
        "Linear F1": "linear_f1",
        "Selected": "selected",
    }
    cells = [
        (
            name := row["representation"],
            describe_representation(name),
            *map(row.get, columns.values()),
        )
        for row in rows
    ]
    caption = "Only the representations that were factorised have an F1."
    return [*blocks, TableBlock(["Representation", "Proximity", *columns], cells, caption)]


def _get_family(row: Summary) -> str:
    return row["representation"].rstrip("012345678")


def build_selection_section(summary: Summary, read_table: TableReader) -> Section | None:
    """Build the section with the embedding's views, their weights and the selection method."""
    if "embedding" not in summary:
        return None
    views = summary["embedding"]["parts"]
    headers = ["Representation", "Proximity", "Used as", "Dimensions", "Share"]
    rows = [
        [
            view["representation"],
            describe_representation(view["representation"]),
            VIEW_DESCRIPTIONS.get(view["view"], view["view"]),
            view["dim"],
            Bar(f"{view['weight'] ** 2:.0%}", view["weight"] ** 2),
        ]
        for view in views
    ]
    text = METHOD_DESCRIPTIONS[summary.get("selection", {}).get("method", "fixed")]
    if (
        summary["embedding"]["chosen_with_labels"]
        and (selection := read_table("selection")) is not None
    ):
        text += (
            " Selection was repeated on each fold's training labels, so the scores are unbiased."
            " The stored embedding, below, was then chosen from all the labels."
        )
        selected_pairs = {(row["representation"], row["fold"]) for row in selection.to_pylist()}
        fold_counts = Counter(name for name, _ in selected_pairs)
        headers.append("Folds")
        for row in rows:
            row.append(fold_counts[row[0]])
        caption = "Folds: the number of folds that also selected the representation."
        return Section(
            "Selected views", [text, TableBlock(headers, rows, caption)], is_collapsed=True
        )
    return Section("Embedding views", [text, TableBlock(headers, rows)], is_collapsed=True)
