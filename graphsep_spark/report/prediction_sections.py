"""Label predictions: the top rows, their validation, the attributes and each class's markers."""

from collections.abc import Iterator

import pyarrow as pa
from markupsafe import Markup

from graphsep_spark.graphlets.catalog import CATALOG, GRAPHLET_BY_ORBIT
from graphsep_spark.report.charts import GRAY, Series, draw_chart
from graphsep_spark.report.evaluation_sections import TOP_K_NOTE
from graphsep_spark.report.graphlet_drawings import draw_graphlet
from graphsep_spark.report.section import (
    Bar,
    Block,
    Section,
    Shade,
    Summary,
    TableBlock,
    TableReader,
)

BASELINE_TITLES = {
    "edges_alone": "edges alone",
    "attributes_alone": "attributes alone",
    "label_spreading": "label spreading",
    "link": "LINK",
    "chance": "chance",
}
# In order of importance. A summary has only the metrics of its task.
METRIC_TITLES = {
    "r2": "R²",
    "rmse": "RMSE",
    "interval_coverage": "interval coverage",
    "roc_auc": "ROC AUC",
    "average_precision": "average precision",
    "precision_at_k": "precision at k",
    "f1": "F1",
    "micro_f1": "micro F1",
    "top_k_micro_f1": "top-k micro F1",
}
NO_SIGNAL_TEXT = "no-signal: the model is no better than chance, so do not use its predictions"
VISIBLE_ROWS, MAX_CLASS_ROWS, MAX_CONFUSION_CLASSES = 15, 300, 12
CHART_SIZE = 4.2, 3.2
MARKER_HTML = Markup('<span class="mark">{}{}<br>{}</span>')


def format_prediction_lines(prediction: Summary) -> Iterator[tuple[str, str]]:
    """Yield the console's (title, text) lines."""
    yield "predictions", _describe_outputs(prediction)
    if "baselines" not in prediction:
        return
    if prediction.get("verdict") == "no-signal":
        yield "  verdict", NO_SIGNAL_TEXT
    metric, *other_metrics = _list_metrics(prediction)
    scores = (f"{name} {row[metric]:.3f}" for name, row in _get_methods(prediction).items())
    yield f"  {METRIC_TITLES[metric]}", ", ".join(scores)
    if metric != "f1":
        scores = (f"{METRIC_TITLES[key]} {prediction[key]:.3f}" for key in other_metrics[:3])
        yield "  also", ", ".join(scores)
    if choice := prediction.get("model_choice"):
        yield "  model", f"{choice['model']}; {choice['reason']}"
    if text := _describe_graphlet_gain(prediction):
        yield "  graphlets", text
    for name, gain in prediction.get("networks", {}).items():
        yield "  network", f"{name} added {_format_gain(gain)}"


def _describe_outputs(prediction: Summary) -> str:
    is_regression = prediction.get("task") == "regression"
    text = "every node has a label"
    if count := prediction["predictions"]:
        kind = "values with 90% intervals" if is_regression else "labels"
        text = f"{count:,} {kind} for {prediction['unlabelled_nodes']:,} unlabeled nodes"
    if unscored_count := prediction.get("unscored_nodes"):
        text += f"; the {unscored_count:,} nodes on the side without labels are not scored"
    if label := prediction.get("positive_label"):
        return f"{text}; `scores` ranks the nodes by the probability of {label!r}"
    return text if is_regression else f"{text}; `ranked` has each node's likeliest new labels"


def _list_metrics(prediction: Summary) -> list[str]:
    return [key for key in METRIC_TITLES if prediction.get(key) is not None] or ["rmse"]


def _get_methods(prediction: Summary) -> dict[str, Summary]:
    """Return the scores of the model and of each baseline, by title."""
    baselines = prediction["baselines"]
    return {"model": prediction} | {
        title: baselines[key] for key, title in BASELINE_TITLES.items() if key in baselines
    }


def _describe_graphlet_gain(prediction: Summary) -> str:
    """Return a claim that the gain's test supports, or nothing if there is no test."""
    gain = prediction["graphlet_gain"]
    if not gain or gain.get("gain") is None:
        return ""
    if not gain["is_significant"] or prediction["verdict"] == "no-signal":
        return f"added nothing measurable over edges alone ({_format_gain(gain)})"
    effect = "helped" if gain["gain"] > 0 else "did harm"
    return f"{effect}, against edges alone ({_format_gain(gain)})"


def _format_gain(gain: Summary) -> str:
    if gain["gain"] is None:
        return "an undefined gain"
    metric = METRIC_TITLES.get(gain["metric"], gain["metric"])
    return f"{gain['gain']:+.3f} {metric}, p = {gain['p_value']:.2g}"


def build_predictions_section(summary: Summary, read_table: TableReader) -> Section | None:
    """Return the head of the review queue, or each label's likeliest node."""
    if not (prediction := summary.get("prediction")):
        return None
    blocks: list[Block] = ["To see the reasons for a prediction, run: graphsep explain RUN NODE"]
    rows: list[tuple]
    if "positive_label" in prediction and (scores := read_table("scores", VISIBLE_ROWS)):
        headers = ["Node", f"Probability of {prediction['positive_label']}", "Has a label"]
        rows = [
            (str(r["node"]), _draw_bar(r["probability"]), r["has_label"])
            for r in scores.to_pylist()
        ]
        blocks.append(TableBlock(headers, rows, "The head of the table scores."))
    elif prediction["top"]:
        rows = [
            (str(r["node"]), _format_class(r), _draw_bar(r["probability"]))
            for r in prediction["top"]
        ]
        caption = "The likeliest node of each label. The table ranked has all."
        if not (prediction["unlabelled_nodes"] or prediction["multilabel"]):
            caption = "These nodes resemble another class most, so check their labels."
        blocks.append(TableBlock(["Node", "New label", "Probability"], rows, caption))
    finding = f"Predictions: {_describe_outputs(prediction).replace('`', '')}."
    if prediction.get("verdict") == "no-signal":
        finding = f"The verdict is {NO_SIGNAL_TEXT}."
    elif "baselines" in prediction:
        metric, methods = _list_metrics(prediction)[0], _get_methods(prediction)
        others = [name for name in methods if name not in ("model", "edges alone")]
        shown = dict.fromkeys([max(others, key=lambda name: methods[name][metric]), "chance"])
        baselines = "; ".join(f"{name} {methods[name][metric]:.2f}" for name in shown)
        score = f"{METRIC_TITLES[metric]} {prediction[metric]:.2f}"
        finding += f" On held-out labels the model scores {score} ({baselines})."
    return Section("Predictions", blocks, finding)


def build_validation_section(summary: Summary, read_table: TableReader) -> Section | None:
    """Return the cross-validated scores, the choice of model, and the curves."""
    if "baselines" not in (prediction := summary.get("prediction", {})):
        return None
    metric, *other_metrics = metrics = _list_metrics(prediction)
    caption = "All were scored on the same folds, and tuned within each fold's training nodes."
    if prediction["multilabel"]:
        caption += f" Only the last column was {TOP_K_NOTE}."
    if "positive_label" in prediction:
        caption += " k is the number of positive test nodes."
    rows = [
        (_capitalize(name), _draw_bar(scores[metric]), *map(scores.get, other_metrics))
        for name, scores in _get_methods(prediction).items()
    ]
    headers = ["Method", *(_capitalize(METRIC_TITLES[key]) for key in metrics)]
    blocks: list[Block] = [TableBlock(headers, rows, caption)]
    if choice := prediction.get("model_choice"):
        blocks.append(f"Model: {choice['model']}. {_capitalize(choice['reason'])}.")
    if networks := prediction.get("networks"):
        gains = [(name, gain["gain"], gain["p_value"]) for name, gain in networks.items()]
        caption = "What each network adds to a model of the others."
        blocks.append(
            TableBlock(["Network", f"Gain in {METRIC_TITLES[metric]}", "p"], gains, caption)
        )
    if curves := prediction.get("curves"):
        blocks += _draw_ranking_curves(curves)
    if (classes := read_table("classes")) is not None:
        blocks.append(_tabulate_class_scores(classes))
        if not prediction["multilabel"] and (confusion := read_table("confusion")) is not None:
            blocks.append(_tabulate_confusion(classes, confusion))
    if curve := prediction.get("calibration"):
        series = [
            Series("Perfect", [0.0, 1.0], [0.0, 1.0], "dashed", GRAY),
            Series("A tenth of the predictions", curve["probability"], curve["right"], "points"),
        ]
        caption = f"The mean calibration error is {curve['error']:.3f}."
        blocks.append(
            draw_chart(series, caption, CHART_SIZE, xlabel="Probability", ylabel="Share correct")
        )
    gain_text = _describe_graphlet_gain(prediction)
    return Section("How far to trust them", blocks, f"Graphlets {gain_text}." if gain_text else "")


def _draw_ranking_curves(curves: Summary) -> list[Block]:
    charts = (
        ("ROC curve.", "false_positive_rate", "recall"),
        ("Precision against recall.", "recall", "precision"),
        ("Precision among the highest scores.", "selected_share", "precision"),
    )
    return [
        draw_chart(
            [Series("", curves[x], curves[y])],
            caption,
            CHART_SIZE,
            xlabel=_capitalize(x.replace("_", " ")),
            ylabel=_capitalize(y),
        )
        for caption, x, y in charts
    ]


def _tabulate_class_scores(classes: pa.Table) -> TableBlock:
    keys = [
        "precision",
        "recall",
        *["average_precision"] * ("average_precision" in classes.schema.names),
    ]
    rows = [
        (_format_class(row), row["nodes"], *(row[key] for key in keys), _draw_bar(row["f1"]))
        for row in classes[:MAX_CLASS_ROWS].to_pylist()
    ]
    headers = ["Class", "Nodes", *(_capitalize(key.replace("_", " ")) for key in keys), "F1"]
    return TableBlock(headers, rows, "Over all folds together. All are in the table classes.")


def _tabulate_confusion(classes: pa.Table, confusion: pa.Table) -> TableBlock:
    names = {row["label"]: row["name"] for row in classes[:MAX_CONFUSION_CLASSES].to_pylist()}
    columns = [*names, *[None] * (len(classes) > MAX_CONFUSION_CLASSES)]
    counts = {label: dict.fromkeys(columns, 0) for label in names}
    for row in confusion.to_pylist():
        if row["label"] in names:
            column = row["predicted"] if row["predicted"] in names else None
            counts[row["label"]][column] += row["nodes"]
    rows = [
        (names[label], *(Shade(count, count / max(sum(row.values()), 1)) for count in row.values()))
        for label, row in counts.items()
    ]
    headers = ["True class", *(names.get(label, "Other") for label in columns)]
    return TableBlock(headers, rows, "The confusion matrix: each class's nodes by predicted class.")


def build_attributes_section(summary: Summary, _: TableReader) -> Section | None:
    """Return each attribute's mean absolute contribution, the node's apart from its neighbors'."""
    if not (attributes := summary.get("prediction", {}).get("attributes")):
        return None
    largest = max(max(row["own"], row["neighbors"]) for row in attributes) or 1
    rows = [
        (row["name"], *(Bar(row[key], row[key] / largest) for key in ("own", "neighbors")))
        for row in attributes
    ]
    unit = "predicted value" if summary["prediction"]["task"] == "regression" else "log odds"
    caption = f"The mean absolute contribution to a node's {unit}."
    table = TableBlock(["Attribute", "The node's own", "Its neighbors'"], rows, caption)
    return Section("What each attribute contributes", [table])


def build_markers_section(summary: Summary, read_table: TableReader) -> Section | None:
    """Return the graphlets and orbits that characterize each class."""
    classes = read_table("classes") if "prediction" in summary else None
    if classes is None or "graphlets" not in classes.column_names:
        return None
    rows = [
        (
            _format_class(row),
            Markup().join(map(_draw_graphlet_marker, row["graphlets"])),
            Markup().join(map(_draw_orbit_marker, row["orbits"])),
        )
        for row in classes[: 4 * VISIBLE_ROWS].to_pylist()
    ]
    caption = (
        "A graphlet's figure is the share of its votes that the class's nodes get from their own"
        " class. An orbit is the marked position in a graphlet, and its figure is the z-score of"
        " the class's mean log count."
    )
    headers = ["Class", "Graphlets that join its nodes", "Orbits that set them apart"]
    return Section("What marks each class", [TableBlock(headers, rows, caption)], is_collapsed=True)


def _draw_graphlet_marker(marker: Summary) -> Markup:
    graphlet = marker["graphlet"]
    return MARKER_HTML.format(
        draw_graphlet(graphlet), CATALOG[graphlet].name, f"{marker['share']:.0%}"
    )


def _draw_orbit_marker(marker: Summary) -> Markup:
    drawing = draw_graphlet(GRAPHLET_BY_ORBIT[marker["orbit"]], marker["orbit"])
    return MARKER_HTML.format(drawing, f"orbit {marker['orbit']}", f"{marker['z_score']:+.1f}")


def read_class_names(read_table: TableReader) -> dict[str, str]:
    """Return the display text of each label, in a run that has predictions."""
    if (classes := read_table("classes")) is None:
        return {}
    return {
        row["label"]: _format_class(row) for row in classes.select(["label", "name"]).to_pylist()
    }


def _format_class(row: Summary) -> str:
    return row["label"] if row["name"] == row["label"] else f"{row['name']} ({row['label']})"


def _draw_bar(share: float | None) -> Bar:
    return Bar(share, min(max(share or 0, 0), 1))


def _capitalize(text: str) -> str:
    return text[:1].upper() + text[1:]
