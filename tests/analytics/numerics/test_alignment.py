"""Tests of resampling one series to the times of another."""

import numpy as np

from analytics.numerics.alignment import resample_values
from tests.analytics.helpers import HOUR, MINUTE, START

TIMES = START + np.array([0, 1, 2, 50]) * HOUR
VALUES = np.array([1.0, 2, 4, 9])
TARGET_TIMES = START + np.array([-30, 0, 30, 120, 600, 3000, 3300]) * MINUTE


def test_delayed_resampling_interpolates_except_across_gaps_and_beyond_ends():
    resampled = resample_values(TIMES, VALUES, TARGET_TIMES, HOUR, is_live=False)
    np.testing.assert_array_equal(resampled, [np.nan, 1, 1.5, 4, np.nan, 9, np.nan])


def test_live_resampling_holds_last_value():
    resampled = resample_values(TIMES, VALUES, TARGET_TIMES, HOUR, is_live=True)
    np.testing.assert_array_equal(resampled, [np.nan, 1, 1, 4, np.nan, 9, np.nan])
