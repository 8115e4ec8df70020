"""Console rendering of a run summary."""

from collections.abc import Iterator
from typing import Any

from graphsep_spark.graphlets.catalog import CATALOG
from graphsep_spark.prediction.labels.explanation import format_explanation_lines
from graphsep_spark.report.alignment_section import format_alignment_lines
from graphsep_spark.report.comparison_section import format_comparison_lines
from graphsep_spark.report.evaluation_sections import TOP_K_NOTE, describe_subsample
from graphsep_spark.report.link_sections import format_link_lines, format_pair_lines
from graphsep_spark.report.prediction_sections import format_prediction_lines
from graphsep_spark.report.prioritization_section import format_prioritization_lines
from graphsep_spark.report.selection_sections import format_study_lines, is_paper_study
from graphsep_spark.settings.evaluation import CLASSIFIER_TITLES


def format_headlines(summary: dict[str, Any]) -> Iterator[str]:
    """Yield the console lines for `summary`."""
    for label, text in _iter_labeled_lines(summary):
        yield f"{label:<13}{_escape_unprintable(text)}"
    if summary.get("command") == "plan":
        yield f"\n{'stage':<26}{'steps':>9}{'memory':>11}{'disk':>11}  method"
        for stage in summary["plan"]:
            memory, disk = (f"{stage[resource] / 1e6:,.0f} MB" for resource in ("memory", "disk"))
            sizes = f"{stage['work']:>9.2g}{memory:>11}{disk:>11}"
            yield f"{stage['stage']:<26}{sizes}  {stage['method']}"
        bytes_per_node = ", ".join(
            f"{process} {size}" for process, size in summary["bytes_per_node"].items()
        )
        yield f"\nbytes a node, beside blocks: {bytes_per_node}"


def _iter_labeled_lines(summary: dict[str, Any]) -> Iterator[tuple[str, str]]:
    """Yield a (label, text) pair for each section present in `summary`."""
    evaluation = summary.get("evaluation")
    score_lines = list(_format_score_lines(evaluation)) if evaluation else []
    if is_paper_study(summary):
        yield from format_study_lines(summary["selection"])
        yield from score_lines
        score_lines = []
    if graph := summary.get("graph"):
        yield "graph", f"{graph['nodes']:,} nodes, {graph['edges']:,} edges"
    if dropped := summary.get("dropped"):
        yield (
            "dropped",
            ", ".join(f"{count:,} {reason.replace('_', ' ')}" for reason, count in dropped.items()),
        )
    if totals := summary.get("graphlet_totals"):
        counts = (f"{CATALOG[k].name} {round(total):,}" for k, total in enumerate(totals))
        yield "graphlets", ", ".join(counts)
    if triads := summary.get("triads"):
        yield "triads", ", ".join(f"{name} {count:,}" for name, count in triads.items())
    if null_model := summary.get("random_graphs"):
        scores = (
            (CATALOG[k].name, z) for k, z in enumerate(null_model["z_scores"]) if z is not None
        )
        z_score_text = ", ".join(f"{name} {z:.1f}" for name, z in scores)
        yield "z-scores", z_score_text or "none: no total varies"
    if adjacency := summary.get("adjacency"):
        yield "adjacency", f"{sum(adjacency['pairs'].values()):,} pairs"
    if embedding := summary.get("embedding"):
        view_names = " + ".join(view["representation"] for view in embedding["parts"])
        yield "embedding", f"{embedding['nodes']:,} nodes x {embedding['width']}, from {view_names}"
    yield from format_alignment_lines(summary)
    if "similar" in summary:
        yield from _format_similar_lines(summary["similar"])
    yield from score_lines
    if "prediction" in summary:
        yield from format_prediction_lines(summary["prediction"])
    yield from format_prioritization_lines(summary)
    if "explanation" in summary:
        yield from format_explanation_lines(summary["explanation"])
    for label in ("betti", "modules", "multiplex", "temporal", "gcn", "simulation"):
        if label in summary:
            yield label, _format_numbers(summary[label])
    if "links" in summary:
        yield from format_link_lines(summary["links"])
    if "pair" in summary:
        yield from format_pair_lines(summary["pair"])
    if "comparison" in summary:
        yield from format_comparison_lines(summary["comparison"])
    for message in summary.get("input", {}).get("unused", ()):
        yield "not used", message
    for message in summary.get("approximated", ()):
        yield "approximated", message


def _escape_unprintable(text: str) -> str:
    """Escape line breaks and terminal control codes, which a node id may contain."""
    return "".join(
        character if character.isprintable() else ascii(character)[1:-1] for character in text
    )


def _format_similar_lines(section: dict[str, Any]) -> Iterator[tuple[str, str]]:
    metric = f"role, over {section['orbits']} exact orbits" if section["orbits"] else section["by"]
    table_hint = "" if section["rows"] else ", in the table similar"
    yield (
        "similar",
        f"the {section['top']} nearest by {metric}, for {section['nodes']:,} node(s){table_hint}",
    )
    for row in section["rows"]:
        name = f"  {row['name']}" if row.get("name") else ""
        yield "", "{node} {rank:>3}  {similarity:.3f}  {similar}".format(**row) + name


def _format_score_lines(evaluation: dict[str, Any]) -> Iterator[tuple[str, str]]:
    """Yield one line of scores, with its chance level, per set of evaluated nodes."""
    subsample = evaluation["subsample"]
    headline = {key: evaluation.get(key) for key in ("linear_svm", "chance")}
    top_k_note = f" ({TOP_K_NOTE})" if evaluation["multilabel"] else ""
    yield (
        "top-k F1" if top_k_note else "weighted F1",
        _format_scores(headline if subsample else evaluation) + top_k_note,
    )
    if subsample:
        scores = _format_scores(evaluation | {"chance": None} | subsample)
        yield (
            "subsample",
            f"for the verdict only, on {describe_subsample(subsample)}: {scores}{top_k_note}",
        )
    yield "verdict", evaluation["verdict"]


def _format_scores(scores: dict[str, Any]) -> str:
    names = CLASSIFIER_TITLES | {"chance": "chance"}
    return ", ".join(f"{names[key]} {scores[key]['f1']:.3f}" for key in names if scores.get(key))


def _format_numbers(section: Any) -> str:
    if not isinstance(section, dict):
        return ", ".join(map(str, section))
    return ", ".join(
        f"{name.replace('_', ' ')} {f'{value:.4g}' if isinstance(value, float) else value}"
        for name, value in section.items()
        if isinstance(value, int | float)
    )
