"""The report section and console lines of `links`: test scores, feature effects and drawings."""

from collections.abc import Iterator, Mapping
from itertools import groupby
from typing import Any

import numpy as np
from markupsafe import Markup

from graphsep_spark.report.charts import COLORS, GRAY, TEXT_COLOR
from graphsep_spark.report.section import (
    Bar,
    Block,
    Chart,
    Section,
    Summary,
    TableBlock,
    TableReader,
)

METHOD_NAMES = {
    "common_neighbours": "common neighbours",
    "resource_allocation": "resource allocation",
    "l3": "L3",
    "popularity": "popularity",
    "svd": "SVD",
}
# The console label and the table header of each metric.
PAIR_METRICS = {
    "auc": ("AUC", "AUC"),
    "hits_at_50": ("Hits@50", "Hits@50"),
    "precision_at_k": ("precision", "precision at k"),
    "hits_at_100": ("top 100 hits", "hits in the top 100"),
}
LIST_METRICS = {
    "recall_at_20": ("recall@20", "recall at 20"),
    "ndcg_at_20": ("NDCG@20", "NDCG at 20"),
}
TEST_EDGE_NAMES = {"random": "hidden", "time": "latest", "test-edges": "test"}
NO_SIGNAL = (
    "There is no signal: hidden edges score no higher than random pairs, so the links are guesses."
)
NO_TEST = "No hidden edge joins two nodes that have other edges, so the links are untested."
MISSING_PROBABILITY = (
    "A probability is that of being a missing edge, if a tenth of all edges are missing."
)
FUTURE_PROBABILITY = (
    "A probability is that of being among the next edges, as the network grows by a tenth."
)
DRAWING_WIDTH, ROW_HEIGHT, MAX_ID_LENGTH = 640, 30, 18

type Metrics = dict[str, tuple[str, str]]


def format_link_lines(links: Mapping[str, Any]) -> Iterator[tuple[str, str]]:
    """Yield the (label, text) console lines of the summary section `links`."""
    yield "links", f"{links['written']:,} written; tested on {_describe_test_edges(links)}"
    if links["edges_of_new_nodes"]:
        yield "not tested", _describe_untested_edges(links)
    for metrics, methods in _iter_comparisons(links):
        for key, (label, _) in metrics.items():
            yield (
                label,
                ", ".join(f"{name} {round(scores[key], 3)}" for name, scores in methods.items()),
            )
    if links["verdict"] == "no-signal":
        yield "verdict", NO_SIGNAL if links["hidden_edges"] else NO_TEST


def format_pair_lines(pair: Mapping[str, Any]) -> Iterator[tuple[str, str]]:
    """Yield the (label, text) console lines of a pair's explanation."""
    note = " (an edge, scored as if missing)" * pair["is_edge"]
    yield "pair", f"{pair['src']}, {pair['dst']}{note}"
    yield "probability", f"{pair['probability']:.3g}, from log odds of {pair['score']:.2f}"
    terms = sorted(pair["contributions"].items(), key=lambda item: -abs(item[1]))
    term_text = ", ".join(f"{group} {term:+.2f}" for group, term in terms if round(term, 2))
    yield "log odds", f"usual {pair['kind']} pair {pair['base']:.2f}, {term_text}"
    if items := pair.get("items"):
        texts = (
            f"{row['item']} ({row['share']:.0%}, {row['common_users']:,} users)" for row in items
        )
        yield "user's items", "; ".join(texts)
    for graphlet in pair["graphlets"]:
        nodes = "; ".join(" + ".join(map(str, copy)) for copy in graphlet["examples"])
        ellipsis = "; ..." * (graphlet["copies"] > len(graphlet["examples"]))
        examples = f", with {nodes}{ellipsis}" if nodes else ""
        yield graphlet["graphlet"], f"completes {graphlet['copies']:,}{examples}"


def _iter_comparisons(links: Mapping[str, Any]) -> Iterator[tuple[Metrics, dict[str, Any]]]:
    """Yield the metrics that the run measured, with each method's scores by display name."""
    for metrics, key in ((PAIR_METRICS, "baselines"), (LIST_METRICS, "recommendation_baselines")):
        if measured := {name: metrics[name] for name in metrics if links.get(name) is not None}:
            baselines = {METHOD_NAMES[name]: scores for name, scores in links[key].items()}
            yield measured, {"model": links} | baselines


def _describe_test_edges(links: Mapping[str, Any]) -> str:
    return f"{links['hidden_edges']:,} {TEST_EDGE_NAMES[links['split']]} edges"


def _describe_untested_edges(links: Mapping[str, Any]) -> str:
    reasons = {
        "random": "has no other edge",
        "time": "had not yet appeared",
        "test-edges": "is not in the network",
    }
    return f"{links['edges_of_new_nodes']:,} more edges, with a node that {reasons[links['split']]}"


def build_links_section(summary: Summary, read_table: TableReader) -> Section | None:
    """Return the section of a `links` run, or None for any other run."""
    if not (links := summary.get("links")):
        return None
    headline = NO_SIGNAL if links["hidden_edges"] else NO_TEST
    if has_signal := links["verdict"] != "no-signal":
        headline = (
            f"Of the pairs that the model ranks first, {links['precision_at_k']:.0%} are among the"
            f" {_describe_test_edges(links)}, which it never saw. Its AUC is {links['auc']:.3f}."
        )
    blocks: list[Block] = [headline]
    captions = (
        f"Everything was trained without the {_describe_test_edges(links)}; k is their number.",
        "Each user's 20 best items, averaged over the users with a test item.",
    )
    for (metrics, methods), caption in zip(_iter_comparisons(links), captions, strict=False):
        rows = [[name, *(scores[key] for key in metrics)] for name, scores in methods.items()]
        blocks.append(
            TableBlock(["Method", *(names[1] for names in metrics.values())], rows, caption)
        )
    if links["edges_of_new_nodes"]:
        blocks.append(f"The test could not score {_describe_untested_edges(links)}.")
    is_temporal = links.get("temporal", links["split"] == "time")
    blocks.append(FUTURE_PROBABILITY if is_temporal else MISSING_PROBABILITY)
    if curve := links["calibration"]:
        bins = list(zip(curve["probability"], curve["right"], strict=True))[::-1]
        title = f"The probabilities of the k best pairs are off by {curve['error']:.3f} on average"
        blocks.append(TableBlock(["Mean probability", "Share hidden"], bins, folded=title))
    if "model" in links:
        blocks.append(f"The model is {links['model']}: {links['model_reason']}.")
    if has_signal and links["drivers"]:
        blocks += _build_driver_blocks(links["drivers"])
    if paths := read_table("link_paths"):
        by_link = groupby(paths.to_pylist(), lambda row: (row["src"], row["dst"]))
        conjunction = "to" if links["space"]["directed"] else "and"
        blocks += [_draw_link(list(link_paths), conjunction) for _, link_paths in by_link]
    return Section("Missing links", blocks, headline)


def _build_driver_blocks(drivers: Mapping[str, Mapping[str, Any]]) -> list[Block]:
    """Return a sentence on the most telling graphlet, and the table of the groups' effects."""
    aucs = {name: effect["auc"] for name, effect in drivers.items() if effect["auc"] is not None}
    best = max(aucs, key=aucs.__getitem__)
    max_log_odds = max(1e-9, *(effect["log_odds"] for effect in drivers.values()))
    rows = [
        [
            name,
            Bar(effect["log_odds"], max(effect["log_odds"], 0) / max_log_odds),
            *(effect[key] for key in ("copies_by_edges", "copies_by_others", "auc")),
        ]
        for name, effect in drivers.items()
    ]
    headers = ["Features", "Log odds", "Copies, hidden edge", "Copies, other", "AUC of the count"]
    caption = (
        "Hidden edges beside the other candidates: what each group of features adds to their lead"
        " in the linear model, and the mean copies of the graphlet that the edge would complete."
        " The groups overlap, so one may correct another."
    )
    lead = f"The graphlet that best marks a missing edge here is the {best} that it would complete."
    return [
        lead if aucs[best] > 0.5 else "No graphlet's count alone marks a missing edge here.",
        TableBlock(headers, rows, caption),
    ]


def _draw_link(paths: list[dict[str, Any]], conjunction: str) -> Chart:
    """Draw the two ends at the sides, common neighbors above, and paths of three steps below."""
    link, paths = paths[0], [path for path in paths if path["first"] is not None]
    common = [path["first"] for path in paths if path["second"] is None]
    inner_pairs = [(path["first"], path["second"]) for path in paths if path["second"] is not None]
    middle = ROW_HEIGHT * (len(common) + 1)
    positions = {link["src"]: (70, middle), link["dst"]: (DRAWING_WIDTH - 70, middle)}
    positions |= {node: (DRAWING_WIDTH // 2, ROW_HEIGHT * k) for k, node in enumerate(common, 1)}
    for column, nodes in enumerate(zip(*inner_pairs, strict=True), 1):
        for k, node in enumerate(dict.fromkeys(nodes), 1):
            positions[node] = column * DRAWING_WIDTH // 3, middle + ROW_HEIGHT * k
    line = Markup('<polyline points="{}" fill="none" stroke="{}" stroke-dasharray="{}"/>')
    dot = Markup(
        '<circle cx="{0}" cy="{1}" r="5" fill="{2}"/>'
        '<text x="{0}" y="{1}" dy="-9" text-anchor="middle" font-size="12" fill="{3}">{4}</text>'
    )
    shapes = []
    for inner in (*zip(common), *inner_pairs, ()):
        points = np.ravel([positions[node] for node in (link["src"], *inner, link["dst"])])
        style = (GRAY, 0) if inner else (COLORS[1], 6)
        shapes.append(line.format(" ".join(map(str, points)), *style))
    for k, (node, position) in enumerate(positions.items()):
        shapes.append(dot.format(*position, COLORS[k < 2], TEXT_COLOR, str(node)[:MAX_ID_LENGTH]))
    height = max(y for _, y in positions.values()) + ROW_HEIGHT // 2
    svg = Markup('<svg width="{0}" viewBox="0 0 {0} {1}">{2}</svg>')
    probability = "over 0.99" if link["probability"] > 0.99 else f"{link['probability']:.2g}"
    cycles = (
        "some of the triangles (above) and 4-cycles (below)" if paths else "there is no short cycle"
    )
    caption = (
        f"{link['src']} {conjunction} {link['dst']}, with probability {probability}: {cycles} that"
        " the dashed edge would close."
    )
    return Chart(svg.format(DRAWING_WIDTH, height, Markup().join(shapes)), caption, [])
