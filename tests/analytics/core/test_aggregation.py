"""Tests of hourly, daily and monthly aggregates."""

from zoneinfo import ZoneInfo

import numpy as np
import pytest

from analytics.core.aggregation import aggregate_series
from analytics.core.series import Key, Series

MADRID = ZoneInfo("Europe/Madrid")


def build_regular_series(variable, start, values, minutes=60):
    times = np.datetime64(start, "us") + np.arange(len(values)) * np.timedelta64(minutes, "m")
    return Series.from_unsorted(Key("A", variable), times, np.array(values, float))


def index_by_time(aggregates, unit="D"):
    """Return the complete periods' values, keyed by their ISO time in `unit`."""
    pairs = zip(np.datetime_as_string(aggregates.times, unit), aggregates.values, strict=True)
    return {str(time): value for time, value in pairs if np.isfinite(value)}


def test_daily_totals_follow_day_start_hour_and_omit_partial_days():
    rain = build_regular_series("rainfall", "2024-06-01T10:00", [0] * 23 + [2, 3] + [0] * 23 + [7])
    aggregates = aggregate_series(rain, "day", day_start_hour=9)
    assert index_by_time(aggregates) == {"2024-06-01": 2, "2024-06-02": 3}
    assert (aggregates.count.tolist(), aggregates.coverage.tolist()) == (
        [24, 24, 1],
        [1, 1, 0.0417],
    )


@pytest.mark.parametrize("is_row_absent", [True, False])
def test_one_missing_step_invalidates_total_but_not_mean(is_row_absent):
    values = [1] * 10 + [np.nan] + [1] * 13
    for variable, start, expected in (
        ("rainfall", "01", {}),
        ("water_level", "00", {"2024-06-01": 1}),
    ):
        series = build_regular_series(variable, f"2024-06-01T{start}:00", values)
        series = series.select_rows(np.isfinite(series.values)) if is_row_absent else series
        assert index_by_time(aggregate_series(series, "day")) == expected


def test_day_at_end_of_summer_time_has_25_hours():
    rain = build_regular_series("rainfall", "2024-10-26T23:00", [1] * 25)
    assert index_by_time(aggregate_series(rain, "day", MADRID)) == {"2024-10-27": 25}
    np.testing.assert_array_equal(aggregate_series(rain, "hour", MADRID).times, rain.times)


def test_total_spanning_two_periods_is_not_apportioned():
    daily = build_regular_series("rainfall", "2024-06-01T09:00", [5] * 9, minutes=24 * 60)
    assert (
        index_by_time(aggregate_series(daily, "day"))
        == index_by_time(aggregate_series(daily, "hour"))
        == {}
    )
    assert len(index_by_time(aggregate_series(daily, "day", day_start_hour=9))) == 9


def test_date_only_series_ignores_timezone_and_day_start():
    rain = build_regular_series("rainfall", "2024-01-31", [1] * 31, minutes=24 * 60)
    assert index_by_time(aggregate_series(rain, "month", MADRID, 9, is_date_only=True)) == {
        "2024-02-01": 29
    }


def test_directions_use_circular_mean():
    wind = build_regular_series(
        "wind_direction", "2024-06-01", [350, 10, 80, 100, 0, 180], minutes=30
    )
    assert list(index_by_time(aggregate_series(wind, "hour"), "h").values()) == [0, 90]


def test_mean_is_weighted_by_sampling_step():
    hourly = build_regular_series("water_level", "2024-06-01", [1] * 12)
    quarter_hourly = build_regular_series("water_level", "2024-06-01T12:00", [3] * 48, minutes=15)
    combined = Series.from_unsorted(
        hourly.key,
        np.r_[hourly.times, quarter_hourly.times],
        np.r_[hourly.values, quarter_hourly.values],
    )
    assert index_by_time(aggregate_series(combined, "day")) == {"2024-06-01": 2}


@pytest.mark.parametrize("count", [0, 1])
def test_series_too_short_for_step_has_no_aggregate(count):
    for variable in ("rainfall", "water_level"):
        assert (
            index_by_time(
                aggregate_series(build_regular_series(variable, "2024-06-01", [1] * count), "hour")
            )
            == {}
        )


def test_stray_row_adds_one_incomplete_period_only():
    level = build_regular_series("water_level", "2024-06-01", [1] * 24)
    with_stray_row = Series.from_unsorted(
        level.key, np.r_[np.datetime64("1970", "us"), level.times], np.ones(25)
    )
    aggregates = aggregate_series(with_stray_row, "day")
    assert (index_by_time(aggregates), len(aggregates.times)) == ({"2024-06-01": 1}, 2)
