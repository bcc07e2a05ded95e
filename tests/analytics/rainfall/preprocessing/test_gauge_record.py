"""Tests of the aggregation to rain days, seasonal closures, and the rule checks of one gauge."""

import numpy as np
import pytest

from analytics.core.assessment import FaultKind, Flag, Level
from analytics.rainfall.double_mass import compute_daily_totals
from tests.analytics.helpers import DAY, HOUR, START, build_series, fit_and_assess_first

TWO_RAIN_DAYS = np.datetime64("2024-06-01T10") + np.arange(48) * HOUR


def compute_totals_by_date(values, times):
    """Aggregate one gauge to rain days that start at 09:00."""
    series = build_series(values, "rainfall", times)
    days, [totals] = compute_daily_totals([series], day_start_hour=9)
    return dict(zip(days.astype(str), totals, strict=True))


def test_total_belongs_to_the_rain_day_in_which_it_ends():
    values = np.zeros(48)
    values[[23, 24]] = 2, 3  # ending at 09:00 and 10:00 on 2 June
    assert compute_totals_by_date(values, TWO_RAIN_DAYS) == {"2024-06-01": 2, "2024-06-02": 3}


def test_incomplete_day_has_no_total():
    totals = compute_totals_by_date(np.tile([0, 0.5], 24)[:47], np.delete(TWO_RAIN_DAYS, 30))
    np.testing.assert_array_equal(list(totals.values()), [6, np.nan])


@pytest.mark.parametrize(
    ("hour", "expected_date"), [(0, "2024-01-01"), (9, "2023-12-31"), (7, "2023-12-31")]
)
def test_daily_total_keeps_its_date_at_midnight_and_moves_back_in_the_morning(hour, expected_date):
    times = START + hour * HOUR + np.arange(3) * DAY
    assert compute_totals_by_date([4, 1, 0], times)[expected_date] == 4


@pytest.mark.parametrize("hourly_day_count", [2, 30], ids=["mostly daily", "mostly hourly"])
def test_step_can_change_from_daily_to_hourly(hourly_day_count):
    daily_times = START + 9 * HOUR + np.arange(100) * DAY
    hourly_times = daily_times[-1] + np.arange(1, 24 * hourly_day_count + 1) * HOUR
    values = np.r_[np.tile([0, 6], 50), np.tile([0, 0.5], 12 * hourly_day_count)]
    totals = list(compute_totals_by_date(values, np.r_[daily_times, hourly_times]).values())
    assert totals[-hourly_day_count - 98 :] == [0, 6] * 49 + [6] * hourly_day_count


def test_outlying_date_keeps_the_day_axis_short():
    times = np.r_[np.datetime64("1970-01-01", "us"), START + np.arange(50) * DAY]
    assert len(compute_totals_by_date(np.arange(51), times)) < 3000


def test_seasonal_closure_is_not_a_gap_but_adjacent_missing_days_are():
    dates = np.arange("2019-04-01", "2022-11-01", dtype="M8[D]")
    months = dates.astype("M8[M]")
    is_open = np.isin(months.astype(int) % 12, range(3, 10))  # April to October
    is_missing = (months == np.datetime64("2020-10")) | (dates == np.datetime64("2022-04-01"))
    dates = dates[is_open & ~is_missing]
    assessment = fit_and_assess_first(build_series(np.arange(len(dates)) % 7, "rainfall", dates))
    gaps = [(str(gap.start)[:10], gap.count) for gap in assessment.episodes]
    assert gaps == [("2020-10-01", 31), ("2022-04-01", 1)]


def test_rules_detect_impossible_extreme_and_stuck_hourly_totals():
    rng = np.random.default_rng(0)
    values = np.round(rng.exponential(1, 3000) * (rng.random(3000) < 0.1), 1)
    values[500] = 600  # above the world record for one hour
    values[700] = 90
    values[900:930] = 1.2
    assessment = fit_and_assess_first(build_series(values, "rainfall"))
    episodes = [(episode.kind, episode.count) for episode in assessment.episodes]
    assert episodes == [(FaultKind.LIMIT, 1), (FaultKind.STUCK, 30)]
    assert (assessment.level[700], assessment.flag[700]) == (Level.EXTREME, Flag.NOT_EVALUATED)


def test_limit_is_higher_for_daily_totals():
    series = build_series([0, 600, 0], "rainfall", START + np.arange(3) * DAY)
    assert fit_and_assess_first(series).episodes == []
