"""Charts as plotly.js figure specifications, which the browser draws.

plotly.js interprets a subset of HTML in its labels, so all text is escaped here.
"""

import html
import math
from collections.abc import Sequence
from dataclasses import dataclass
from itertools import cycle
from typing import Any, Literal

import numpy as np
from numpy.typing import ArrayLike

from graphsep_spark.report.section import Plot

COLORS = (
    "#2166ac", "#e08214", "#1b9e77", "#c0392b", "#7b5ab5",
    "#8c613c", "#e377c2", "#56b4e9", "#a6a400", "#1c2530",
)  # fmt: skip
GRAY = "#b4bbc4"
TEXT_COLOR = "#47515e"
MAX_POINTS = 1500  # per series; limits the page size
PIXELS_PER_INCH, NARROW_WIDTH = 100, 500
STYLES: dict[str, dict[str, Any]] = {
    "line": {"mode": "lines"},
    "dashed": {"mode": "lines", "line": {"dash": "dash", "width": 1.4}},
    "marked": {"mode": "lines+markers"},
    "points": {"mode": "markers", "marker": {"size": 9, "opacity": 0.8}},
    "cloud": {"mode": "markers", "marker": {"size": 5, "opacity": 0.7}},
}


@dataclass(frozen=True)
class Series:
    """One plotted series. `cloud` suits many points; an empty name omits the legend entry."""

    name: str
    x: ArrayLike
    y: ArrayLike
    style: Literal["line", "dashed", "marked", "points", "cloud"] = "line"
    color: str | None = None
    point_names: Sequence[str] = ()  # shown on hover


def draw_chart(
    series: Sequence[Series],
    caption: str,
    size: tuple[float, float] = (8.4, 3.4),
    *,
    xlabel: str = "",
    ylabel: str = "",
    xscale: str = "-",
    yscale: str = "-",
    xticks: ArrayLike | None = None,
) -> Plot:
    """Draw `series`. `size` is in inches, and a scale is "linear", "log" or "-" (inferred)."""
    palette, traces = cycle(COLORS), []
    for line in series:
        color = line.color or next(palette)
        style = STYLES[line.style]
        traces.append(
            style
            | {key: style.get(key, {}) | {"color": color} for key in ("line", "marker")}
            | {"name": _escape_label(line.name), "showlegend": bool(line.name)}
            | {"x": to_json_list(line.x), "y": to_json_list(line.y)}
            | {"text": list(map(_escape_label, line.point_names))}
        )
    layout = {"xaxis": _build_axis(xlabel, xscale), "yaxis": _build_axis(ylabel, yscale)}
    if xticks is not None:
        layout["xaxis"]["tickvals"] = to_json_list(xticks)
    width, height = (round(PIXELS_PER_INCH * inches) for inches in size)
    if width < NARROW_WIDTH:
        layout["legend"] = {"orientation": "h", "y": 1, "yanchor": "bottom"}
    return Plot(traces, layout | {"height": height + 40}, caption, width)


def draw_correlation_heatmap(matrix: ArrayLike, names: Sequence[Any], caption: str) -> Plot:
    """Draw a square matrix of values in [-1, 1], whose rows and columns are `names`."""
    labels = [_escape_label(str(name)) for name in names]
    trace = {"type": "heatmap", "x": labels, "y": labels, "z": np.asarray(matrix).round(2).tolist()}
    trace |= {"zmin": -1, "zmax": 1, "colorscale": [[0, COLORS[0]], [0.5, "#fff"], [1, COLORS[3]]]}
    axis = {"type": "category", "nticks": 15}
    layout = {"xaxis": axis, "yaxis": axis | {"autorange": "reversed"}, "height": 360}
    return Plot([trace], layout, caption, 420)


def to_json_list(values: ArrayLike) -> list[Any]:
    """Return `values` as a list: dates as ISO text, and non-finite numbers as None."""
    array = np.asarray(values)
    if array.dtype.kind == "M":
        return np.datetime_as_string(array).tolist()
    if array.dtype.kind in "iu":
        return array.tolist()
    return [value if math.isfinite(value) else None for value in array.astype(float).tolist()]


def _build_axis(label: str, scale: str) -> dict[str, Any]:
    return {"title": {"text": _escape_label(label)}, "type": scale}


def _escape_label(text: str) -> str:
    return html.escape(text, quote=False)
