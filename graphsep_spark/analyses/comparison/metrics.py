"""Compare the metrics and settings in the summaries of several runs."""

from collections.abc import Mapping, Sequence
from typing import Any

import pyarrow as pa

from graphsep_spark.errors import InputError
from graphsep_spark.graphlets.catalog import CATALOG
from graphsep_spark.settings.evaluation import CLASSIFIER_TITLES
from graphsep_spark.summary_records import SummaryEntries

Summary = Mapping[str, Any]
COVERAGE_KEYS = ("enriched_modules", "gene_coverage", "functional_coverage")
# Execution and logging settings, which do not affect results.
IGNORED_SETTINGS = {"engine", "master", "dask", "cores", "scratch", "log_format", "overwrite"}


def compare_summaries(runs: Sequence[tuple[Summary, Any]]) -> SummaryEntries:
    """Return the changes from the first run to the last, and each metric's series if over two.

    Each run is a pair of its summary and its `homophily` table.
    """
    run_metrics = [extract_metrics(*run) for run in runs]
    old_run, new_run, old_metrics, new_metrics = runs[0], runs[-1], run_metrics[0], run_metrics[-1]
    if not old_metrics.keys() & new_metrics.keys():
        raise InputError(
            "These runs have no metric in common. Compare run folders of the same command,"
            " such as `graphsep run`."
        )
    comparison = diff_metrics(old_metrics, new_metrics) | {
        "settings": diff_settings(old_run[0], new_run[0])
    }
    verdicts = [summary.get("evaluation", {}).get("verdict") for summary, _ in (old_run, new_run)]
    if any(verdicts):
        comparison["verdict"] = dict(zip(("old", "new"), verdicts, strict=True))
    if len(runs) > 2:
        series = comparison["series"] = {}
        for group, name in dict.fromkeys(key for metrics in run_metrics for key in metrics):
            series.setdefault(group, {})[name] = [
                metrics.get((group, name)) for metrics in run_metrics
            ]
    return SummaryEntries("comparison", comparison)


def extract_metrics(summary: Summary, homophily: pa.Table | None) -> dict[tuple[str, str], Any]:
    """Return a run's numeric metrics, keyed by (group, name)."""
    metrics = {("graph", name): value for name, value in summary.get("graph", {}).items()}
    for graphlet, total in zip(CATALOG, summary.get("graphlet_totals", ()), strict=False):
        metrics["graphlets", graphlet.name] = total
    for row in [] if homophily is None else homophily.to_pylist():
        metrics["homophily", row["representation"]] = row["weighted_node_homophily"]
    if evaluation := summary.get("evaluation"):
        group = "top_k_f1" if evaluation["multilabel"] else "f1"
        for name in (name for name in (*CLASSIFIER_TITLES, "chance") if name in evaluation):
            is_subsampled = evaluation["subsample"] and name in ("rbf_svm", "random_forest")
            metrics[group, f"{name}_on_a_subsample" if is_subsampled else name] = evaluation[name][
                "f1"
            ]
    metrics["f1", "prediction"] = summary.get("prediction", {}).get("f1")
    if modules := summary.get("modules"):
        metrics |= {("modules", name): modules[name] for name in COVERAGE_KEYS}
    return {key: value for key, value in metrics.items() if isinstance(value, int | float)}


def diff_metrics(
    old_metrics: dict[tuple[str, str], Any], new_metrics: dict[tuple[str, str], Any]
) -> dict[str, Any]:
    """Return `{group: {name: {old, new, change}}}`, with None for a metric that a run lacks."""
    grouped: dict[str, Any] = {}
    for group, name in old_metrics | new_metrics:
        old_value, new_value = old_metrics.get((group, name)), new_metrics.get((group, name))
        change = None if old_value is None or new_value is None else new_value - old_value
        grouped.setdefault(group, {})[name] = {"old": old_value, "new": new_value, "change": change}
    return grouped


def diff_settings(old_summary: Summary, new_summary: Summary) -> dict[str, Any]:
    """Return `{name: {old, new}}` for the result-affecting settings that differ."""
    old_settings, new_settings = _merge_settings(old_summary), _merge_settings(new_summary)
    return {
        name: {"old": old_settings[name], "new": new_settings[name]}
        for name in sorted((old_settings.keys() & new_settings.keys()) - IGNORED_SETTINGS)
        if old_settings[name] != new_settings[name]
    }


def _merge_settings(summary: Summary) -> dict[str, Any]:
    """Merge the settings of a run's commands. The earliest command's value takes precedence."""
    command_settings = [record["settings"] for record in summary["commands"].values()]
    return summary["settings"] | {
        name: settings[name] for settings in command_settings[::-1] for name in settings
    }
