"""Count orbits in fixed-length time windows."""

from collections import Counter
from dataclasses import dataclass
from fractions import Fraction

import numpy as np
import pyarrow as pa

from graphsep_spark.analyses.temporal.contacts import TemporalNetwork
from graphsep_spark.errors import InputError
from graphsep_spark.graph.build import build_graph
from graphsep_spark.graph.partitioning import TaskBudget
from graphsep_spark.graphlets.catalog import GRAPHLET_ORBITS, GRAPHLET_SIZES
from graphsep_spark.graphlets.orbits import ORBIT_COLUMNS, count_orbits
from graphsep_spark.runtime.resources import Resources
from graphsep_spark.storage.output import Output
from graphsep_spark.summary_records import SummaryFields

MIN_WINDOW_LENGTH = 1e-100  # keeps a window's denominator within float64
ROW_BYTES = 600  # per (window, node): orbit counts, partial sums and the table
CONTACT_BYTES = 80  # per contact: building and cleaning the graph of all windows


@dataclass(frozen=True)
class WindowsSummary(SummaryFields):
    """The number of non-empty time windows."""

    section = "temporal"
    windows: int


def write_window_counts(
    resources: Resources, output: Output, network: TemporalNetwork, window_length: str | float
) -> WindowsSummary:
    """Write `window_orbits` and `window_graphlets`, counted on the windows' disjoint union."""
    contacts = network.contacts
    ids = network.graph.ids
    budget = TaskBudget.from_limits(resources.limits)
    starts, window_indices = np.unique(
        compute_window_starts(contacts.times, window_length), return_inverse=True
    )
    max_rows = min(len(starts) * len(ids), 2 * len(contacts.src))
    required_bytes = max_rows * ROW_BYTES + len(contacts.src) * CONTACT_BYTES
    description = f"Orbit counts in {len(starts):,} windows, up to {max_rows:,} rows,"
    network.memory.require_bytes(required_bytes, description, "lengthen --time-window")
    offsets = np.repeat(window_indices.astype(np.int64), np.diff(contacts.offsets)) * len(ids)
    edges = pa.table({"src": offsets + contacts.src, "dst": offsets + contacts.dst})
    with resources.time_step("window orbits"):
        union_graph = build_graph(edges, resources.scratch.get_child("windows"), budget, Counter())
        orbits = count_orbits(
            union_graph, resources.engine, resources.scratch.get_child("orbits"), budget
        )
    counts = orbits.to_numpy(union_graph.id_ranks)
    window_indices, node_indices = np.divmod(np.sort(union_graph.ids.to_numpy()), len(ids))
    keys = {"window_start": starts[window_indices], "node": ids.take(node_indices)}
    output.write_table(
        "window_orbits", pa.table(keys | dict(zip(ORBIT_COLUMNS, counts.T, strict=True)))
    )

    sums = np.add.reduceat(
        counts.view(np.uint64), np.searchsorted(window_indices, range(len(starts)))
    )
    totals = {
        f"g{k}": (sums[:, columns].sum(axis=1) // GRAPHLET_SIZES[k]).astype(np.int64)
        for k, columns in enumerate(GRAPHLET_ORBITS)
    }
    output.write_table("window_graphlets", pa.table({"window_start": starts} | totals))
    return WindowsSummary(len(starts))


def compute_window_starts(times: np.ndarray, window_length: str | float) -> np.ndarray:
    """Return the start of each time's window.

    Windows start at multiples of `window_length` from 0, or from 1970-01-01 for dates, so a
    one-day window starts at midnight.
    """
    if times.dtype.kind == "M":
        return times - (times - np.datetime64(0, "us")) % _parse_duration(window_length)
    number = _parse_number(window_length)
    if number is None or not 0 < number < 2**63:
        raise InputError(
            f"--time-window must be a positive number for numeric times, not {window_length!r}."
        )
    if times.dtype.kind == "i" and number.is_integer():
        return times - times % int(number)
    if number < max(np.spacing(np.abs(times).max()), MIN_WINDOW_LENGTH):
        raise InputError(f"--time-window {window_length} is below the precision of the times.")
    # Rational arithmetic makes the third multiple of 0.1 equal the parsed value of 0.3.
    numerator, denominator = map(float, Fraction(str(number)).as_integer_ratio())
    nearest = np.round(times / number)
    is_before_start = (
        times < nearest * numerator / denominator - 1e-9 * number
    )  # so 3 * 0.3 counts as 0.9
    return (nearest - is_before_start) * numerator / denominator


def _parse_number(window_length: str | float) -> float | None:
    try:
        return float(window_length)
    except ValueError:
        return None


def _parse_duration(window_length: str | float) -> np.timedelta64:
    """Parse a length such as "6h" into microseconds, or raise InputError."""
    import pandas as pd

    duration = (
        pd.to_timedelta(window_length, errors="coerce")
        if _parse_number(window_length) is None
        else pd.NaT
    )
    if not duration >= pd.Timedelta(microseconds=1):
        raise InputError(
            "--time-window must be a duration with a unit for dates, such as 30min, "
            f"6h or 7D, not {window_length!r}."
        )
    return duration.to_timedelta64().astype("timedelta64[us]")
