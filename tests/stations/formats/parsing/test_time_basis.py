"""Tests for converting local times to UTC, including summer time transitions."""

import numpy as np
import pandas as pd
import pytest

from stations.formats.errors import FormatError
from stations.formats.options import ParseOptions
from stations.formats.records import TimeBasis

MADRID_OPTIONS = {"timezone": "Europe/Madrid"}


def format_times_of_day(result):
    return [time[11:] for time in np.datetime_as_string(result.records[0].times, "m")]


@pytest.mark.parametrize(
    ("zone", "hour"), [("europe/madrid", "10:00"), ("+01:00", "11:00"), ("UTC-3:30", "15:30")]
)
def test_timezone_converts_local_times_to_utc(parse_cells, zone, hour):
    result = parse_cells(["2024-07-01 12:00"], timezone=zone)
    assert (format_times_of_day(result), result.records[0].time_basis) == ([hour], TimeBasis.UTC)


def test_timezone_does_not_shift_dates_or_times_with_offset(parse_cells):
    assert format_times_of_day(parse_cells(["2024-07-01"], **MADRID_OPTIONS)) == ["00:00"]
    assert format_times_of_day(parse_cells(["2024-07-01 12:00Z"], **MADRID_OPTIONS)) == ["12:00"]


def test_unknown_timezone_raises_error():
    with pytest.raises(FormatError, match="'Madrid' is not a time zone"):
        ParseOptions(timezone="Madrid")


def test_repeated_autumn_hour_resolves_to_distinct_times(parse_cells):
    cells = [f"2024-10-27 {time}" for time in ("01:30", "02:30", "02:30", "03:30")]
    assert format_times_of_day(parse_cells(cells, **MADRID_OPTIONS)) == [
        "23:30",
        "00:30",
        "01:30",
        "02:30",
    ]


@pytest.mark.parametrize("direction", [1, -1])
def test_local_times_round_trip_in_ascending_and_descending_order(parse_cells, direction):
    utc = pd.date_range("2023-10-01", "2024-11-01", freq="30min", tz="UTC")[::direction]
    local = utc.tz_convert("Europe/Madrid").strftime("%Y-%m-%d %H:%M").tolist()
    [record] = parse_cells(local, variable="row", **MADRID_OPTIONS).records
    assert (record.times == utc.sort_values().tz_localize(None)).all()
    assert (np.diff(record.values) == direction).all()


@pytest.mark.parametrize(
    ("cell", "options", "cause"),
    [
        ("2024-03-31 02:30", MADRID_OPTIONS, "2024-03-31 02:30 does not exist in Europe/Madrid"),
        ("2024-10-27 02:30", MADRID_OPTIONS, "2024-10-27 02:30 occurs twice in Europe/Madrid"),
        ("2024-10-27 02:30", {}, "2024-10-27 02:30 has no zone"),
    ],
)
def test_nonexistent_or_ambiguous_local_time_rejects_row(parse_cells, cell, options, cause):
    result = parse_cells(["2024-01-01 12:00Z", cell], **options)
    assert (format_times_of_day(result), result.rejected_count) == (["12:00"], 1)
    assert str(result.problems[0]).startswith(f"data.csv, row 3: {cause}")


def test_date_among_times_is_local_midnight(parse_cells):
    assert format_times_of_day(
        parse_cells(["2024-07-01 23:00", "2024-07-02"], **MADRID_OPTIONS)
    ) == ["21:00", "22:00"]
