"""Settings of `graphsep temporal`."""

from dataclasses import dataclass
from typing import Literal

from graphsep_spark.settings.option import define_option


@dataclass(frozen=True, kw_only=True)
class TemporalSettings:
    """Path rule, arrival sources and window length."""

    simultaneous: Literal["strict", "chained"] = define_option(
        "strict", "hops allowed within one timestamp: one (strict) or any number (chained)"
    )
    sources: tuple[str | int, ...] = define_option(
        (), "nodes from which earliest arrivals are written"
    )
    time_window: str | float | None = define_option(
        None, "count orbits per window of this length: a number, or for dates such as 6h or 1D"
    )
