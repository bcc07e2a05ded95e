"""Conversion of cumulative readings and of bucket tips to totals per step."""

import numpy as np
from scipy.ndimage import maximum_filter1d

from analytics.core.arrays import TIME_DTYPE, Floats, Times
from analytics.core.durations import HOUR

_MAX_DRY_PERIOD = np.timedelta64(90, "D")  # a longer period without a tip is a gap
_MIN_RESET_DROP_MM = 5  # a smaller drop is a reset only if it is over half of the reading
_MAX_NOISE_MM = 0.5


def convert_counter_to_totals(times: Times, readings: Floats) -> tuple[Floats, Times]:
    """Return the rain in mm since each previous cumulative reading, and the times of resets.

    Only an increase over the maximum of the previous 24 hours counts, so a reading that drops and
    recovers adds no rain. The first total is NaN. So is the total at a reset that follows a missing
    reading or leaves the gauge non-empty, since its content may be new rain or antifreeze.
    """
    totals = np.full(len(readings), np.nan)
    rows = np.flatnonzero(np.isfinite(readings))
    if len(rows) < 2:
        return totals, times[:0]
    values = readings[rows]
    previous_values, next_values = np.r_[values[0], values[:-1]], np.r_[values[1:], values[-1]]
    is_emptied = (values == 0) & (previous_values > 0)  # as a daily counter is each morning
    min_drop = np.clip(previous_values / 2, _MAX_NOISE_MM, _MIN_RESET_DROP_MM)
    has_dropped = is_emptied | (previous_values - values > min_drop)
    has_recovered = next_values >= np.maximum(previous_values - _MAX_NOISE_MM, previous_values / 2)
    values = np.where(has_dropped & has_recovered, previous_values, values)
    resets = np.flatnonzero(has_dropped & ~has_recovered)

    rows_per_day = max(int(24 * HOUR / np.median(np.diff(times[rows]))), 1)
    increments = []
    for segment in np.split(values, resets):
        trailing_maxima = maximum_filter1d(
            segment, rows_per_day, mode="nearest", origin=(rows_per_day - 1) // 2
        )
        increments.append(np.r_[0, segment[1:] - trailing_maxima[:-1]])
    totals[rows[1:]] = np.concatenate(increments)[1:].clip(0).round(6)
    is_ambiguous = (values[resets] > 0) | (rows[resets] - rows[resets - 1] > 1)
    totals[rows[resets[is_ambiguous]]] = np.nan
    return totals, times[rows[resets]]


def ceil_to_hour(times: Times) -> Times:
    """Round `times` up to full hours."""
    return (times - np.timedelta64(1, "us")).astype("M8[h]") + HOUR


def convert_tips_to_totals(times: Times, depths: Floats) -> tuple[Times, Floats]:
    """Sum the tips' `depths` (mm) by hour, and return the end of each hour and its total.

    Hours between two tips are dry, unless the tips are over `_MAX_DRY_PERIOD` apart.
    """
    tip_hours = ceil_to_hour(times)
    segments = np.split(tip_hours, np.flatnonzero(np.diff(tip_hours) > _MAX_DRY_PERIOD) + 1)
    hours = np.concatenate(
        [np.arange(segment[0], segment[-1] + HOUR, HOUR) for segment in segments]
    )
    totals = np.bincount(np.searchsorted(hours, tip_hours), depths).astype(float)
    return hours.astype(TIME_DTYPE), totals.round(6)
