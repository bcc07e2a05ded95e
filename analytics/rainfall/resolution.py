"""Fault features derived from the digits of a daily total.

For example, a gauge that measures in tenths of an inch cannot report 17.2 mm.
"""

import numpy as np

from analytics.core.arrays import Floats
from analytics.numerics import rolling
from analytics.numerics.gauge_resolution import (
    HALF_WINDOW_DAYS,
    MIN_RESOLUTION_MM,
    estimate_resolutions,
    is_multiple_of_resolution,
)
from analytics.numerics.rolling import jit_compile


def compute_resolution_features(totals: Floats, is_live: bool) -> tuple[list[Floats], Floats]:
    """Return three features by day, and the estimated resolutions.

    The features indicate a total that is not a multiple of the resolution, a total that fits a
    misplaced decimal point, and an integer total at a gauge that rarely reports integers.
    """
    resolutions = estimate_resolutions(totals, is_live)
    is_wet = totals > 0
    is_off_resolution = is_wet & ~is_multiple_of_resolution(totals, resolutions)
    integer_indicator = np.where(is_wet, totals == np.rint(totals), np.nan)
    integer_fraction = rolling.compute_rolling_mean(integer_indicator, HALF_WINDOW_DAYS, -1)
    # The decimal point can be misplaced after the conversion to mm, or before it.
    is_shifted_after = (integer_indicator == 1) & is_multiple_of_resolution(
        totals / 10, resolutions
    )
    is_shifted_before = is_multiple_of_resolution(totals, 10 * resolutions)
    features: list[Floats] = [
        np.where(is_off_resolution, np.log(resolutions / MIN_RESOLUTION_MM), 0),
        (is_wet & (is_shifted_after | is_shifted_before)).astype(float),
        integer_indicator * (1 - integer_fraction),
    ]
    return features, resolutions


@jit_compile
def compute_repeat_features(totals: Floats, is_live: bool) -> Floats:
    """Return two features of repeated totals, with shape (2, days).

    Row 0 is the square root of a total that equals the previous day's. Row 1 is, for a total that
    is the maximum of its window, the number of days in the window with that total. Both are 0
    elsewhere.
    """
    features = np.zeros((2, len(totals)))
    days_after = 0 if is_live else HALF_WINDOW_DAYS
    for day in np.flatnonzero(totals > 0):
        if day and totals[day] == totals[day - 1]:
            features[0, day] = np.sqrt(totals[day])
        for total in totals[max(day - HALF_WINDOW_DAYS, 0) : day + days_after + 1]:
            if total > totals[day]:
                features[1, day] = 0
                break
            features[1, day] += total == totals[day]
    return features
