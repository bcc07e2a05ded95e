"""Resampling one series to the times of another."""

import numpy as np

from analytics.core.arrays import Floats, Times

_MAX_INTERPOLATED_STEPS = 6  # more than one, because a series' step may once have been longer
_MAX_HELD_STEPS = 2


def resample_values(
    times: Times, values: Floats, target_times: Times, step: np.timedelta64, is_live: bool
) -> Floats:
    """Return `values` at `target_times`: interpolated, or in live mode the last value held.

    `step` is the sampling step of `times`. The result is NaN in long gaps and beyond the ends.
    """
    if not len(times):
        return np.full(len(target_times), np.nan)
    if len(times) == len(target_times) and np.array_equal(times, target_times):
        return values
    before = np.searchsorted(times, target_times, side="right") - 1
    is_covered = before >= 0
    elapsed = target_times - times[before]
    if is_live:
        return np.where(is_covered & (elapsed < _MAX_HELD_STEPS * step), values[before], np.nan)
    after = np.minimum(before + 1, len(times) - 1)
    interval = times[after] - times[before]
    fraction = elapsed / np.maximum(interval, np.timedelta64(1, "us"))
    interpolated = values[before] + fraction * (values[after] - values[before])
    is_covered &= (after > before) & (interval <= _MAX_INTERPOLATED_STEPS * step)
    return np.where(
        target_times == times[before], values[before], np.where(is_covered, interpolated, np.nan)
    )
