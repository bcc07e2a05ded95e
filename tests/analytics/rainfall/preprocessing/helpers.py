"""Construction of hourly rain gauges from simulated daily ones."""

from dataclasses import replace

import numpy as np

from analytics.core.series import Series
from tests.analytics.helpers import HOUR

TARGET = 1  # the index of the hourly gauge that the tests modify


def build_mixed_network(daily_gauges):
    """Convert all gauges but the last to hourly steps, with the rain day starting at 09:00.

    Each day's rain falls in its rows 4 to 7.
    """
    hourly_fractions = np.r_[np.zeros(4), 0.1, 0.4, 0.3, 0.2, np.zeros(16)]
    hour_ends = np.arange(10, 34) * HOUR

    def convert_to_hourly(series):
        times = np.add.outer(series.times, hour_ends).ravel()
        values = np.outer(series.values, hourly_fractions).round(2).ravel()
        return replace(Series.from_unsorted(series.key, times, values), site=series.site)

    return [*map(convert_to_hourly, daily_gauges[:-1]), daily_gauges[-1]]


def replace_target(gauges, series):
    return [*gauges[:TARGET], series, *gauges[TARGET + 1 :]]
