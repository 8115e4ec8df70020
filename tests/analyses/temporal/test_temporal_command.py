from fractions import Fraction

import numpy as np
import pandas as pd
import pytest

from graphsep_spark import count_orbits, temporal
from graphsep_spark.analyses.temporal.windows import compute_window_starts
from graphsep_spark.errors import InputError, TooLargeError
from graphsep_spark.report import temporal_section as temporal_sections
from tests.analyses.helpers import build_section_with_chart
from tests.analyses.temporal.reference_arrivals import compute_reference_arrivals
from tests.shared_data import DATA, needs_data

COLUMNS = ["time", "src", "dst"]
DATED_CSV = """from,to,when
b,c,2024-03-10T09:00:00
a,b,2024-03-09T23:30:00
a,b,2024-03-09T23:45:00
d,d,2024-03-09T10:00:00
"""


@needs_data
@pytest.mark.parametrize("rule", ["strict", "chained"])
def test_hospital_contacts_match_reference_in_any_row_order(rule):
    source = DATA / "sociopatterns-hospital" / "contacts.tsv.gz"
    rows = pd.read_csv(source, sep="\t", names=COLUMNS, dtype={"src": str, "dst": str})
    expected = compute_reference_arrivals(rows.to_numpy().tolist(), rule == "chained")
    options = {"simultaneous": rule, "sources": list(expected)}
    result = temporal(source, **options)
    actual = {(str(s), str(v)): time for s, v, time in result["arrivals"].to_numpy()}
    assert actual == {(s, v): time for s in expected for v, time in expected[s].items()}
    assert result.summary["temporal"]["reachable_pairs"] == len(actual)
    reach = result["reach"].astype({"node": str}).set_index("node")
    assert reach.reaches.to_dict() == {node: len(arrivals) for node, arrivals in expected.items()}
    shuffled = temporal(rows.sample(frac=1, random_state=0), **options)
    assert shuffled.table("reach").equals(result.table("reach"))
    assert shuffled.table("arrivals").equals(result.table("arrivals"))


def test_dates_from_a_file(tmp_path):
    (source := tmp_path / "contacts.csv").write_text(DATED_CSV)
    result = temporal(source, tmp_path / "run", sources=["a"], time_window="1D")
    summary = result.summary["temporal"]
    assert (summary["reachable_pairs"], summary["static_reachable_pairs"]) == (5, 6)
    assert result.summary["dropped"] == {"self_loops": 1}
    assert result["arrivals"].arrival.astype(str).tolist() == [
        "2024-03-09 23:30:00",
        "2024-03-10 09:00:00",
    ]
    assert result["window_graphlets"].window_start.astype(str).tolist() == [
        "2024-03-09",
        "2024-03-10",
    ]
    assert (
        "83.3%"
        in build_section_with_chart(temporal_sections.build_temporal_section, result).finding
    )


def test_window_orbits_match_per_window_counts():
    numbers = np.random.default_rng(0).integers([-30, 0, 0], [30, 12, 12], (200, 3))
    rows = pd.DataFrame(numbers, columns=COLUMNS).query("src != dst")
    result = temporal(rows, time_window=20)
    window_orbits = result["window_orbits"]
    totals = result["window_graphlets"].set_index("window_start")
    assert totals.index.tolist() == [-40, -20, 0, 20]
    for start, window_rows in rows.groupby(rows.time // 20 * 20):
        expected = count_orbits(window_rows[["src", "dst"]]).sort_values("node")
        counts = window_orbits[window_orbits.window_start == start].sort_values("node")[
            expected.columns
        ]
        np.testing.assert_array_equal(counts, expected)
        assert totals.g2[start] == expected.o3.sum() // 3


@pytest.mark.parametrize("origin", [0, -1, 1_700_000_000])
@pytest.mark.parametrize("length", ["0.1", "0.03", "2.5"])
def test_fractional_windows_equal_decimal_arithmetic(origin, length):
    times, step = [origin + Fraction(k, 100) for k in range(300)], Fraction(length)
    expected = [float(time // step * step) for time in times]
    assert compute_window_starts(np.array(times, float), length).tolist() == expected


def test_window_start_tolerates_rounding_error():
    assert compute_window_starts(np.array([3 * 0.3]), 0.3).tolist() == [0.9]


def test_reach_is_estimated_and_reported_above_max_work():
    endpoints = np.arange(18_000).reshape(-1, 2)
    result = temporal(np.c_[np.zeros(len(endpoints), int), endpoints], max_work=1)
    assert "standard error of 1.1%" in result.summary["approximated"][0]
    assert result.summary["temporal"]["reachable_pairs"] == pytest.approx(18_000, rel=0.01)
    assert result["reach"].reaches.max() == 1
    assert not temporal([(1, "a", "b")], max_work=1e-3).summary["approximated"]  # no cheaper


def test_sources_may_be_numbers():
    assert temporal([(1, 7, 8), (2, 8, 9)], sources=[7, "7"])["arrivals"].node.tolist() == [8, 9]


@pytest.mark.parametrize(
    ("time", "length"), [(1, "1D"), (1, 0), (1.5, 1e-20), ("2024-01-01", 5), ("2024-01-01", "soon")]
)
def test_window_length_must_match_time_type(time, length):
    with pytest.raises(InputError, match="--time-window"):
        temporal([(time, "a", "b")], time_window=length)


def test_invalid_input_is_rejected():
    with pytest.raises(InputError, match="'z', which is in no contact"):
        temporal([(1, "a", "b")], sources=["a", "z"])
    with pytest.raises(TooLargeError, match="5,000 rows"):
        temporal([(k, k, k + 1) for k in range(5000)], memory="100kB")
