"""Report section for the linear separability verdict and the classifiers' scores."""

import numpy as np

from graphsep_spark.report.charts import GRAY, Series, draw_chart
from graphsep_spark.report.section import (
    Bar,
    Block,
    Plot,
    Section,
    Summary,
    TableBlock,
    TableReader,
)
from graphsep_spark.settings.evaluation import CLASSIFIER_TITLES

CLASSIFIER_HEADINGS = {key: name[0].upper() + name[1:] for key, name in CLASSIFIER_TITLES.items()}
SUBSAMPLE_SUFFIX = ", subsample"
TOP_K_NOTE = "told each node's true number of terms"
VERDICT_TEMPLATES = {
    "no-signal": (
        "These vectors say nothing about the classes: a linear classifier scores {}, and no "
        "classifier does significantly better than chance."
    ),
    "fully-linear": (
        "The classes are linearly separable: a linear classifier scores {}, and no non-linear one "
        "does significantly better."
    ),
    "sufficiently-linear": (
        "A linear classifier is enough: no non-linear one does significantly better, though at {} "
        "the classes are not cleanly apart."
    ),
    "non-linear": (
        "A linear classifier is not enough: it scores {}, and a non-linear one does significantly "
        "better."
    ),
}


def describe_subsample(subsample: Summary) -> str:
    terms = f" and the {subsample['terms']} largest terms" if subsample["terms"] else ""
    return f"{subsample['nodes']:,} training nodes{terms}"


def build_separability_section(summary: Summary, read_table: TableReader) -> Section | None:
    """Build the verdict section, or return None if the run has no evaluation."""
    evaluation = summary.get("evaluation")
    if not evaluation:
        return None
    blocks: list[Block] = [
        f"Cross-validated F1 of three classifiers on {evaluation['classes']:,} classes. They "
        "count as linearly separable if no non-linear classifier beats the linear SVM.",
        _build_scores_table(evaluation),
    ]
    if evaluation.get("multilabel"):
        blocks.append(f"Each classifier above was {TOP_K_NOTE}, as is usual in published scores.")
    if len(evaluation["linear_svm"]["folds"]) > 1:
        blocks.append(_draw_fold_scores(evaluation))
    if (auroc := evaluation.get("cosine_auroc")) is not None:
        blocks.append(
            f"Cosine similarity alone predicts a shared class with AUROC {auroc:.3f} (chance 0.5)."
        )
    headline = VERDICT_TEMPLATES[evaluation["verdict"]].format(_format_linear_f1(evaluation))
    return Section(f"Verdict: {evaluation['verdict']}", blocks, headline)


def _format_linear_f1(evaluation: Summary) -> str:
    notes = [f"chance {evaluation['chance']['f1']:.2f}"] if "chance" in evaluation else []
    notes += [TOP_K_NOTE] if evaluation.get("multilabel") else []
    return f"F1 {evaluation['linear_svm']['f1']:.2f}" + (f" ({'; '.join(notes)})" if notes else "")


def _get_compared_scores(evaluation: Summary) -> dict[str, Summary]:
    """Return the three classifiers' scores that determine the verdict, keyed by title."""
    if subsample := evaluation.get("subsample"):
        return {
            name + SUBSAMPLE_SUFFIX: (evaluation | subsample)[key]
            for key, name in CLASSIFIER_HEADINGS.items()
        }
    return {name: evaluation[key] for key, name in CLASSIFIER_HEADINGS.items()}


def _build_scores_table(evaluation: Summary) -> TableBlock:
    """Build a table with one row per classifier and baseline."""
    scores_by_title = {
        CLASSIFIER_HEADINGS["linear_svm"]: evaluation["linear_svm"]
    } | _get_compared_scores(evaluation)
    for name, baseline in evaluation.get("baselines", {}).items():
        scores_by_title[f"Linear SVM on {name} (baseline)"] = baseline
    rows = []
    for name, scores in scores_by_title.items():
        scope = evaluation["subsample"] if name.endswith(SUBSAMPLE_SUFFIX) else evaluation
        chance = scope.get("chance", {})
        secondary_scores = scores["micro_f1"], scores["macro_f1"], scores["p_value"]
        rows.append((name, Bar(scores["f1"], scores["f1"]), chance.get("f1"), *secondary_scores))
    caption = (
        "Chance is the best rule that ignores the network. p compares the fold scores with the "
        "linear SVM's by the Mann-Whitney U test; below 0.05 is significant."
    )
    if subsample := evaluation.get("subsample"):
        caption += (
            f" The subsample ({describe_subsample(subsample)}) is used only for the verdict; "
            "report the first row."
        )
    f1_header = "Weighted F1, top-k" if evaluation.get("multilabel") else "Weighted F1"
    return TableBlock(
        ["Classifier", f1_header, "Chance", "Micro F1", "Macro F1", "p"], rows, caption
    )


def _draw_fold_scores(evaluation: Summary) -> Plot:
    """Chart each compared classifier's F1 per fold."""
    folds = np.arange(len(evaluation["linear_svm"]["folds"])) + 1
    series = [
        Series(name, folds + 0.12 * (position - 1), scores["folds"], "points")
        for position, (name, scores) in enumerate(_get_compared_scores(evaluation).items())
    ]
    if chance := (evaluation.get("subsample") or evaluation).get("chance"):
        series.append(Series("Chance", folds, chance["folds"], "points", GRAY))
    caption = "F1 by fold. Selection and tuning used only each fold's training labels."
    caption += f" The classifiers were {TOP_K_NOTE}." if evaluation.get("multilabel") else ""
    ticks = folds[:: -(-len(folds) // 20)]
    return draw_chart(series, caption, (7.6, 2), xlabel="Fold", ylabel="Weighted F1", xticks=ticks)
