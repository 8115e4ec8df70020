"""Report section for a multiplex: the coupling sweep, the layers and diffusion."""

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from graphsep_spark.report.charts import GRAY, Series, draw_chart
from graphsep_spark.report.section import (
    Block,
    KeyValues,
    Plot,
    Section,
    Summary,
    TableBlock,
    TableReader,
)

MAX_PLOTTED_LAYERS = 10


def build_multiplex_section(summary: Summary, read_table: TableReader) -> Section | None:
    """Build the multiplex section, or return None if the run has no coupling sweep."""
    multiplex = summary.get("multiplex")
    if (
        not multiplex
        or not (sweep := read_table("coupling_sweep"))
        or not (layers := read_table("layers"))
    ):
        return None
    dx, best_layer_lambda_2 = sweep["dx"].to_numpy(), multiplex["best_layer_lambda_2"]
    series = [Series("lambda_2", dx, sweep["lambda_2"])]
    weak_limit = sweep["weak_limit"].to_numpy()  # unbounded, so it is cut off
    y_limit = 4 * max(multiplex["strong_limit"], best_layer_lambda_2) or np.inf
    series.append(
        Series(
            "weak-coupling limit", dx, np.where(weak_limit <= y_limit, weak_limit, np.nan), "dashed"
        )
    )
    series.append(Series("strong-coupling limit", dx, sweep["strong_limit"], "dashed"))
    if best_layer_lambda_2 > 0:
        series.append(
            Series("best single layer", dx, np.full(len(dx), best_layer_lambda_2), "dashed", GRAY)
        )
    yscale = "log" if multiplex["strong_limit"] else "linear"  # a log axis cannot show 0
    headline = _describe_superdiffusion(multiplex)
    caption = "lambda_2 and its two limits. The weak one is met only if every layer is connected."
    blocks: list[Block] = [
        "lambda_2 is the convergence rate of diffusion. It grows with the coupling Dx between "
        f"a node's copies in different layers. {headline}",
        KeyValues(
            {
                "layers": multiplex["layers"],
                "Dx": multiplex["dx"],
                "lambda_2": multiplex["lambda_2"],
            }
        ),
        draw_chart(series, caption, xlabel="Dx", xscale="log", yscale=yscale),
        TableBlock(
            ["Layer", "Nodes with edges", "Edges", "lambda_2 alone"],
            [[str(name), *values] for name, *values in map(dict.values, layers[:100].to_pylist())],
            "The first 100 layers." if len(layers) > 100 else "",
        ),
    ]
    if states := read_table("diffusion"):
        blocks.append(_draw_diffusion(states, layers["layer"][:MAX_PLOTTED_LAYERS]))
    return Section("Multiplex", blocks, headline)


def _describe_superdiffusion(multiplex: Summary) -> str:
    if multiplex["strong_limit"] == 0:
        return "The layers together are not connected, so lambda_2 is 0 at every coupling."
    if multiplex["superdiffusive_from"] is None:
        return "At no coupling tried does the multiplex mix faster than its best layer."
    if multiplex["disconnected_layers"] == multiplex["layers"]:
        return "No layer alone connects all nodes, so any coupling makes the whole superdiffusive."
    onset = multiplex["superdiffusive_from"]
    return f"The multiplex mixes faster than any layer from Dx = {onset:.3g}."


def _draw_diffusion(states: pa.Table, layers: pa.ChunkedArray) -> Plot:
    """Chart each layer's total amount over time."""
    totals = states.group_by(["layer", "time"]).aggregate([("amount", "sum")]).sort_by("time")
    series = []
    for layer in layers:
        rows = totals.filter(pc.equal(totals["layer"], layer))
        series.append(Series(str(layer), rows["time"], rows["amount_sum"]))
    caption = (
        f"Diffusion from the start state: the amount in each layer ({MAX_PLOTTED_LAYERS} at most)."
    )
    return draw_chart(series, caption, xlabel="Time", ylabel="Amount")
