"""Tests of lagged lookups in records with irregular times."""

import numpy as np
from numpy.testing import assert_array_equal

from analytics.forecasting.temporal.lags import LagIndexer

MINUTE = np.timedelta64(1, "m")


def test_daily_lags_are_matched_by_time_instead_of_row_count(record_factory):
    minutes = np.array([0, 15, 700, 1441, 1455, 2000, 2879, 2895])
    record = record_factory(
        minutes, 15 * MINUTE, np.datetime64("2024-01-01", "us") + minutes * MINUTE
    )
    daily_lags = LagIndexer.from_record(record).build_daily_lags(record.values, 2)
    assert_array_equal(daily_lags[-3:], [[np.nan, np.nan], [0, 1441], [15, 1455]])


def test_lag_does_not_cross_long_interval(record_factory):
    hours = np.array([0, 1, 3, 50, 51])
    record = record_factory(hours, times=np.datetime64("2024-01-01", "us") + hours * 60 * MINUTE)
    assert_array_equal(
        LagIndexer.from_record(record).shift_values(record.values), [np.nan, 0, 1, np.nan, 50]
    )
