"""Report section for the GCN: scores, loss curves and over-smoothing."""

import pyarrow.compute as pc

from graphsep_spark.report.charts import Series, draw_chart
from graphsep_spark.report.section import Block, KeyValues, Section, Summary, TableReader


def build_gcn_section(summary: Summary, read_table: TableReader) -> Section | None:
    """Build the GCN section, or return None if the run trained no GCN."""
    gcn = summary.get("gcn")
    if (
        not gcn
        or not (history := read_table("gcn_history"))
        or not (decay := read_table("gcn_smoothing"))
    ):
        return None
    first_run = history.filter(pc.equal(history["seed"], history["seed"][0]))
    losses = [
        Series("training", first_run["epoch"], first_run["train_loss"]),
        Series("validation", first_run["epoch"], first_run["validation_loss"]),
    ]
    smoothing = [
        Series("measured", decay["step"], decay["measured"]),
        Series("|mu_2|^k", decay["step"], decay["bound"], "dashed"),
    ]
    mode = "removed from the graph" if gcn["inductive"] else "in the graph, without labels,"
    scores = {
        "test accuracy": gcn["test_accuracy"],
        "test weighted F1": gcn["test_f1"],
        "F1 by chance": gcn.get("chance_f1"),
        "runs": len(gcn["runs"]),
        "|mu_2|": gcn["mu_2"],
    }
    blocks: list[Block] = [
        f"Two layers over {gcn['propagate']}, reading {' and '.join(gcn['input'])}. "
        f"Test nodes were {mode} during training.",
        KeyValues(scores | {f"{role} nodes": count for role, count in gcn["nodes"].items()}),
        draw_chart(losses, "Cross-entropy in the first run.", xlabel="Epoch", ylabel="Loss"),
        draw_chart(
            smoothing,
            "Over-smoothing: the features' relative distance from their limit after k steps.",
            xlabel="k",
            ylabel="Relative distance",
            yscale="log",
        ),
    ]
    headline = f"The GCN labels {gcn['test_accuracy']:.1%} of the test nodes correctly."
    return Section("Graph convolutional network", blocks, headline)
