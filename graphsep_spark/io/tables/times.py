"""Parse timestamps: numbers, or dates in common formats."""

import re
from collections.abc import Callable
from dataclasses import replace
from datetime import UTC, datetime
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from graphsep_spark.errors import InputError
from graphsep_spark.io.tables.batch import (
    RowBatch,
    decode_dictionary,
    is_string_type,
    to_arrow,
    to_numpy,
    try_cast,
)
from graphsep_spark.settings.reading import ReadingSettings

_DAY_AND_MONTH = re.compile(r"(?<![\d:./-])(\d{1,2})[-/.](\d{1,2})[-/.](\d{4}|\d{2})(?!\d)")
_NUMBER = re.compile(r"[-+]?[\d ,']*\.?[\d,]*([eE][-+]?\d+)?")
TIME_OF_DAY_PATTERN = re.compile(r"(?i)\d\d?:\d\d[\d:.]* ?([ap]m)?")
_MICROSECONDS = pa.timestamp("us")


def parse_times(column: Any, settings: ReadingSettings | None = None) -> np.ndarray:
    """Return int64 for integers, float64 for other numbers, or UTC datetime64[us] for dates."""
    settings = settings or ReadingSettings()
    column = decode_dictionary(to_arrow(column))
    rows = RowBatch({"time": column}, lambda row: f"row {row + 1} of the times")
    rows.require_values("time")
    if pa.types.is_timestamp(column.type) or pa.types.is_date(column.type):
        return _to_datetime64(column)
    if date_format := settings.date_format:
        return _parse_date_strings(
            column.cast(pa.string()), lambda text: datetime.strptime(text, date_format)
        )
    integers = None if pa.types.is_floating(column.type) else try_cast(column, pa.int64())
    if integers is not None:
        return to_numpy(integers, np.int64)
    if not is_string_type(column.type) or _NUMBER.fullmatch(str(column[0])):
        numbers = rows.assign_columns(time=rows.parse_numbers("time", settings.decimal))
        numbers.require_values("time")
        return to_numpy(numbers["time"], np.float64)
    for timestamp_type in (_MICROSECONDS, pa.timestamp("us", "UTC")):
        if (dates := try_cast(column, timestamp_type)) is not None:
            return _to_datetime64(dates)
    return _parse_date_strings(column, _build_date_parser(pc.unique(column).to_pylist()))


def compare_to_cutoff(times: np.ndarray, cutoff: Any, settings: ReadingSettings) -> np.ndarray:
    """Return a mask of the `times` up to `cutoff`, inclusive. A date means its midnight in UTC."""
    is_iso_date = re.match(r"\d{4}-\d\d-\d\d", text := str(cutoff))
    parsed = parse_times([text], replace(settings, date_format=None) if is_iso_date else settings)
    if (parsed.dtype.kind == "M") != (times.dtype.kind == "M"):
        raise InputError(
            f"--as-of {text} cannot be compared with times such as {times[0]}. Both must be dates,"
            " or both numbers."
        )
    return times <= parsed[0]


def _to_datetime64(column: pa.Array) -> np.ndarray:
    return to_numpy(pc.cast(column, _MICROSECONDS, safe=False), np.int64).view("datetime64[us]")


def _build_date_parser(texts: list[str]) -> Callable[[str], datetime]:
    """Build a parser with the only day/month order that is consistent with all `texts`."""
    from dateutil import parser

    if 0 < len(times_of_day := list(filter(TIME_OF_DAY_PATTERN.fullmatch, texts))) < len(texts):
        raise InputError(
            f"the time {times_of_day[0]!r} has no date, though others have. Add its date."
        )
    matches = [match for text in texts if (match := _DAY_AND_MONTH.search(text))]
    day_first = next((match for match in matches if int(match[1]) > 12), None)
    month_first = next((match for match in matches if int(match[2]) > 12), None)
    ambiguous = next((match for match in matches if int(match[1]) != int(match[2])), None)
    if day_first and re.fullmatch(r"\d\d-\d\d-\d\d", day_first[0]):
        raise InputError(
            f"cannot tell the day from the year in {day_first.string!r}. Pass --date-format, "
            "such as '%y-%m-%d' or '%d-%m-%y'."
        )
    if ambiguous and bool(day_first) == bool(month_first):
        raise InputError(
            f"cannot tell the day from the month in {ambiguous.string!r}. Pass --date-format, "
            "such as '%d/%m/%Y' or '%m/%d/%Y %H:%M'."
        )

    def parse_date(text: str) -> datetime:
        if not re.search(r"\d:\d\d|\d{4}|\d\W\w+\W\d", text):
            raise ValueError(text)
        is_day_first = bool(day_first and _DAY_AND_MONTH.search(text))
        text = re.sub(r"(GMT|UTC)(?=[-+]\d)", "", text)  # dateutil reads GMT+2 as two hours behind
        return parser.parse(
            text, default=datetime(1970, 1, 1), dayfirst=is_day_first, tzinfos=_require_utc_offset
        )

    return parse_date


def _require_utc_offset(zone: str | None, seconds: int | None) -> int | None:
    """Return `seconds`, or raise for an ambiguous zone abbreviation such as CST or IST."""
    if zone and seconds is None:
        raise InputError(
            f"the time zone {zone} has no certain offset. Write it as in +01:00, or, if all times "
            f"share it, end --date-format with it, as in '%Y-%m-%d %H:%M {zone}'."
        )
    return seconds


def _parse_date_strings(column: pa.Array, parse: Callable[[str], datetime]) -> np.ndarray:
    encoded = pc.dictionary_encode(column)  # many rows share a time
    dates = []
    for text in encoded.dictionary.to_pylist():
        try:
            date = parse(text)
            dates.append(date.astimezone(UTC).replace(tzinfo=None) if date.tzinfo else date)
        except InputError:
            raise
        except (ValueError, OverflowError, re.error):
            raise InputError(
                f"cannot read the time {text!r} in row {pc.index(column, text).as_py() + 1}. "
                "Correct it, or pass a matching --date-format, such as '%d/%m/%Y %H:%M'."
            ) from None
    return np.array(dates, "datetime64[us]")[to_numpy(encoded.indices, np.int32)]
