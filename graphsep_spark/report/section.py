"""The report's data model. Sections are data; only the template renders them as HTML.

A `SectionBuilder` takes the run's summary and a table reader, and returns None if the run has
no data for it. It checks the summary first, because a table can be very large:

    def build_betti_section(summary: Summary, read_table: TableReader) -> Section | None:
        if "betti" not in summary:
            return None
        rows = list(enumerate(summary["betti"]))
        return Section("Holes", ["A paragraph.", TableBlock(["Dimension", "Holes"], rows)])

Every string is escaped, and numbers are formatted by `format_value`.
"""

import math
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from numbers import Integral, Real
from typing import Any

import numpy as np
import pyarrow as pa
from markupsafe import Markup

Summary = Mapping[str, Any]
TableReader = Callable[..., pa.Table | None]  # takes a name and an optional row limit


@dataclass(frozen=True)
class KeyValues:
    """Key-value pairs displayed in a row."""

    values: Mapping[str, Any]


@dataclass(frozen=True)
class Bar:
    """A table cell with a bar of relative length `share` (0 to 1) beside its value."""

    value: Any
    share: float


@dataclass(frozen=True)
class Shade(Bar):
    """A table cell whose background opacity is proportional to `share`."""


@dataclass(frozen=True)
class TableBlock:
    """A table. If `folded` is set, it is collapsed under that title."""

    headers: Sequence[str]
    rows: Sequence[Sequence[Any]]
    caption: str = ""
    folded: str = ""


@dataclass(frozen=True)
class Bullets:
    """A bulleted list."""

    items: Sequence[str]


@dataclass(frozen=True)
class Chart:
    """A static SVG drawing."""

    svg: Markup
    caption: str
    legend: Sequence[tuple[str, str]] = ()  # (name, color) pairs


@dataclass(frozen=True)
class Plot:
    """A plotly.js figure, as returned by `charts.draw_chart`. `max_width` is in pixels."""

    traces: Sequence[Mapping[str, Any]]
    layout: Mapping[str, Any]
    caption: str
    max_width: int


@dataclass(frozen=True)
class Explorer:
    """The JSON data of the node explorer."""

    data: Mapping[str, Any]
    caption: str


Block = str | KeyValues | TableBlock | Bullets | Chart | Plot | Explorer  # a string is a paragraph


@dataclass(frozen=True)
class Section:
    """A titled list of blocks. `finding` is an optional sentence for the top of the page."""

    title: str
    blocks: Sequence[Block]
    finding: str = ""
    is_collapsed: bool = False


SectionBuilder = Callable[[Summary, TableReader], Section | None]


def format_value(value: Any) -> str:
    """Format a value for display. Pass ids as strings, or they get thousands separators."""
    if value is None or (isinstance(value, Real) and math.isnan(value)):
        return "\N{EN DASH}"
    if isinstance(value, bool | np.bool_):
        return "yes" if value else "no"
    if isinstance(value, Integral):
        return f"{value:,}"
    if isinstance(value, Real):
        magnitude = abs(float(value))
        return format(
            value, ",.0f" if magnitude >= 1000 else ".2e" if 0 < magnitude < 0.001 else ".3f"
        )
    if isinstance(value, list | tuple):
        return ", ".join(map(format_value, value))
    if isinstance(value, Mapping):
        return "; ".join(
            f"{format_key(name)}: {format_value(item)}" for name, item in value.items()
        )
    return value if isinstance(value, str) else str(value)


def format_setting(setting: Any) -> str:
    """Format like `format_value`, but keep all digits and omit thousands separators."""
    if isinstance(setting, list | tuple):
        return ", ".join(map(format_setting, setting))
    return str(setting) if type(setting) in (int, float) else format_value(setting)


def format_key(key: Any) -> str:
    """Return a summary key with its underscores replaced by spaces."""
    return str(key).replace("_", " ")


def sample_table_rows(table: pa.Table, max_rows: int) -> pa.Table:
    """Return a deterministic sample of at most `max_rows` rows, in their original order."""
    if table.num_rows <= max_rows:
        return table
    rows = np.random.default_rng(0).choice(table.num_rows, max_rows, replace=False)
    return table.take(np.sort(rows))
