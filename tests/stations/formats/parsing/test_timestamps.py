"""Tests for parsing dates and times."""

import numpy as np
import pytest

from stations.formats.errors import FormatError
from stations.formats.records import TimeBasis


def format_times(result):
    return np.datetime_as_string(result.records[0].times, "m").tolist()


@pytest.mark.parametrize(
    ("time_basis", "expected", "spellings"),
    [
        (TimeBasis.DATE, "2024-01-31T00:00", ["2024-01-31", "2024/1/31", "20240131", "31.01.2024"]),
        (TimeBasis.DATE, "2024-01-02T00:00", ["2 Jan 2024", "02-jan-2024", "January 2, 2024"]),
        (TimeBasis.DATE, "2024-01-02T00:00", ["02.01.2024", "Tuesday, January 2, 2024"]),
        (TimeBasis.DATE, "2024-03-02T00:00", ["2. März 2024", "02-Mär-2024"]),
        (
            TimeBasis.LOCAL,
            "2024-01-31T13:05",
            ["2024-01-31 13:05", "31/01/2024 13:05", "202401311305"],
        ),
        (TimeBasis.LOCAL, "2024-01-31T13:05", ["1/31/2024 1:05:00 PM", "31 Jan 2024, 13:05"]),
        (TimeBasis.LOCAL, "2024-01-31T00:00", ["1/31/2024 12:00 am", "2024-01-30 24:00"]),
        (TimeBasis.UTC, "2024-01-31T13:05", ["2024-01-31T13:05Z", "2024-01-31 13:05 UTC"]),
        (TimeBasis.UTC, "2024-01-31T13:05", ["2024-01-31T18:35+05:30", "31.01.2024 08:05 -0500"]),
        (TimeBasis.UTC, "2024-01-31T13:05", ["20240131T130500Z", "2024-01-31T13:05:00.000000000Z"]),
    ],
)
def test_common_formats_parse_to_same_time(parse_cells, time_basis, expected, spellings):
    for cells in [*([spelling] for spelling in spellings), spellings]:
        [record] = parse_cells(cells).records
        assert record.time_basis is time_basis
        assert record.times.tolist() == [np.datetime64(expected).item()] * len(cells)


def test_fractional_digit_count_does_not_change_times(parse_cells):
    for digits in ("", ".000000", ".000000000"):
        result = parse_cells([f"2024-01-01T00:00:{second}{digits}Z" for second in (10, 20)])
        assert np.diff(result.records[0].times) == np.timedelta64(10, "s")


@pytest.mark.parametrize(
    ("cell", "cause"),
    [
        ("", "the time is empty"),
        ("45322.5", "is a number, not a time"),
        ("31/01/24 13:00", "needs a year of four digits"),
        ("2023-02-29", "is not a time"),
        ("2024-01-01 25:00", "is not a time"),
        ("2024-01-01 12:00 CET", "is not a time"),
        ("2024-01-01 12:00 13:00", "is not a time"),
        ("0024-01-01", "is not a time"),
    ],
)
def test_unreadable_timestamp_rejects_row(parse_cells, cell, cause):
    result = parse_cells(["2024-01-01", cell])
    [problem] = result.problems
    assert (problem.row_number, problem.is_rejected) == (3, True)
    assert format_times(result) == ["2024-01-01T00:00"]
    assert cause in problem.cause


def test_day_month_order_comes_from_unambiguous_dates_or_option(parse_cells):
    assert format_times(parse_cells(["01/02/2024", "13/02/2024"]))[0] == "2024-02-01T00:00"
    assert format_times(parse_cells(["01/02/2024", "02/13/2024"]))[0] == "2024-01-02T00:00"
    assert format_times(parse_cells(["01/02/2024"], dayfirst=True)) == ["2024-02-01T00:00"]
    assert format_times(parse_cells(["01/02/2024"], dayfirst=False)) == ["2024-01-02T00:00"]
    with pytest.raises(FormatError, match=r"row 3: '01/02/2024' may have .* --dayfirst"):
        parse_cells(["01/01/2024", "01/02/2024"])
    with pytest.raises(FormatError, match=r"row 2: '13/02/2024' has the day first, but .* row 3"):
        parse_cells(["13/02/2024", "02/14/2024"])
    with pytest.raises(FormatError, match="row 3: '02/13/2024' does not have the day first"):
        parse_cells(["01/02/2024", "02/13/2024"], dayfirst=True)


def test_times_decades_apart_are_not_resampled(parse_cells):
    cells = ["1970-01-01T00:00", "2024-01-01T00:01", "2099-01-01T00:00"]
    assert format_times(parse_cells(cells)) == cells
