import numpy as np
import pandas as pd
import pyarrow as pa
import pytest

from graphsep_spark.errors import InputError, TooLargeError
from graphsep_spark.io.networks import role_tables
from graphsep_spark.io.networks.role_tables import read_table
from graphsep_spark.io.tables.times import parse_times
from graphsep_spark.settings.reading import ReadingSettings

DEFAULTS = ReadingSettings()
CONTACT_ROLES = ("time", "src", "dst")


@pytest.mark.parametrize("content", ["5 a b\n", "i,j,t\na,b,5\n", "Target;Date;Source\nb;5;a\n"])
def test_roles_by_name_or_position(write_file, content):
    table, _ = read_table(write_file(content), CONTACT_ROLES, DEFAULTS)
    assert table.to_pylist() == [{"time": "5", "src": "a", "dst": "b"}]


def test_weights_and_frames(write_file):
    roles, path = ("layer", "src", "dst", "weight"), write_file("1 a b 2\n1 b c 0\n")
    table, summary = read_table(path, roles, DEFAULTS)
    assert (table["weight"].to_pylist(), summary["dropped"]) == ([2.0], {"weight 0": 1})
    table, _ = read_table(pd.Series({7: 1}), ("node", "value"), DEFAULTS)
    assert table.schema.types == [pa.int64(), pa.float64()]


def test_header_setting_applies_to_edges_only(write_file):
    table, _ = read_table(write_file("a 1\nb 2\n"), ("node", "value"), ReadingSettings(header=True))
    assert len(table) == 2


def test_missing_values_and_size_limit(write_file, monkeypatch):
    with pytest.raises(InputError, match="line 3: the row has no dst"):
        read_table(write_file("1 a b\n2 b c\n3 c\n"), CONTACT_ROLES, DEFAULTS)
    with pytest.raises(InputError, match="no column for time"):
        read_table(write_file("src dst weight\na b 1\n"), CONTACT_ROLES, DEFAULTS)
    monkeypatch.setattr(role_tables, "MAX_IN_MEMORY_BYTES", 1)
    with pytest.raises(TooLargeError):
        read_table(write_file("1 a b\n"), CONTACT_ROLES, DEFAULTS)


def test_numeric_timestamps():
    assert parse_times(pa.array([str(2**60 + 1), "3"])).tolist() == [2**60 + 1, 3]
    assert parse_times(pa.array(["1.5", "1e3"])).tolist() == [1.5, 1000]


@pytest.mark.parametrize(
    "texts",
    [
        ["2024-02-01 10:00", "2024-02-13"],
        ["2024-02-01T11:00:00+01:00", "2024-02-13T00:00:00Z"],
        ["1 Feb 2024 12:00 GMT+2", "13 Feb 2024 00:00 UTC"],
        ["01/02/2024 10:00", "13/02/2024"],
        ["2/1/24 10:00 AM", "2/13/24"],
        ["1 Feb 2024 10:00", "February 13, 2024"],
        ["2024/02/01 10:00", "13.02.2024"],
    ],
)
def test_date_formats(texts):
    expected = np.array(["2024-02-01T10:00", "2024-02-13"], "datetime64[us]")
    assert parse_times(pa.array(texts)).tolist() == expected.tolist()


@pytest.mark.parametrize(
    ("text", "message", "date_format"),
    [
        ("24-02-01", "the day from the year", "%y-%m-%d"),
        ("2024-02-01 00:00 CST", "zone CST", "%Y-%m-%d %H:%M CST"),
    ],
)
def test_ambiguous_year_or_zone_requires_date_format(text, message, date_format):
    with pytest.raises(InputError, match=message):
        parse_times(pa.array([text]))
    times = parse_times(pa.array([text]), ReadingSettings(date_format=date_format))
    assert times[0] == np.datetime64("2024-02-01")


@pytest.mark.parametrize(
    "content", ["2024-01-15 10:00 a b\n", "date,time,src,dst\n1/15/24,9:30,a,b\n"]
)
def test_separate_date_and_time_columns_are_rejected(write_file, content):
    with pytest.raises(InputError, match="separate columns"):
        read_table(write_file(content), CONTACT_ROLES, DEFAULTS)


def test_ambiguous_day_and_month_require_date_format():
    with pytest.raises(InputError, match=r"'01/02/2024'.*--date-format"):
        parse_times(pa.array(["01/02/2024"]))
    with pytest.raises(InputError, match="'soon' in row 2"):
        parse_times(pa.array(["2024-01-01", "soon"]))
    times = parse_times(pa.array(["01/02/2024"]), ReadingSettings(date_format="%d/%m/%Y"))
    assert times[0] == np.datetime64("2024-02-01")


def test_time_of_day_without_date_is_rejected():
    with pytest.raises(InputError, match="'11:00' has no date"):
        parse_times(pa.array(["2024-01-02 10:00", "11:00"]))
    assert np.diff(parse_times(pa.array(["9:30", "11:00"]))) == np.timedelta64(90, "m")
