"""The rule checks as pure functions. A missing value fails none of them."""

import numpy as np

from analytics.core.arrays import TIME_DTYPE, Floats, Ints, Mask, Times
from analytics.numerics import rolling
from analytics.numerics.circular import wrap_angle_difference

MAX_FLAT_RUN_ROWS = 300  # counted in each direction
_MAX_ADJACENT_ROWS = 3  # two values up to this far apart count as adjacent
_HOUR_US = 3.6e9


def is_outside_bounds(values: Floats, lower: Floats | float, upper: Floats | float) -> Mask:
    """Mark the values below `lower` or above `upper`."""
    return (values < lower) | (values > upper)


def compute_changes(values: Floats, is_circular: bool = False) -> Floats:
    """Return each value minus the previous one; for directions, in [-180, 180)."""
    changes = _compute_linear_changes(values)
    return wrap_angle_difference(changes) if is_circular else changes


@rolling.jit_compile
def _compute_linear_changes(values: Floats) -> Floats:
    changes = np.empty(len(values))
    last_value, last_row = np.nan, 0
    for row, value in enumerate(values):
        changes[row] = value - last_value if row - last_row <= _MAX_ADJACENT_ROWS else np.nan
        if not np.isnan(value):
            last_value, last_row = value, row
    return changes


def compute_hourly_rates(times: Times, values: Floats, is_circular: bool = False) -> Floats:
    """Return the absolute change from the previous value, per hour."""
    return _compute_rates(times.astype(TIME_DTYPE, copy=False).view(np.int64), values, is_circular)


@rolling.jit_compile
def _compute_rates(times_us: Ints, values: Floats, is_circular: bool) -> Floats:
    rates = np.full(len(values), np.nan)
    last_row = -_MAX_ADJACENT_ROWS - 1
    for row, value in enumerate(values):
        if row - last_row <= _MAX_ADJACENT_ROWS:
            change = abs(value - values[last_row])
            change = min(change % 360, -change % 360) if is_circular else change
            rates[row] = change / ((times_us[row] - times_us[last_row]) / _HOUR_US)
        last_row = last_row if np.isnan(value) else row
    return rates


def compute_spike_heights(values: Floats, is_circular: bool = False) -> Floats:
    """Return how far each value lies beyond both of its neighbours; 0 on a ramp or at a step."""
    rise, fall = (
        compute_changes(values, is_circular),
        compute_changes(values[::-1], is_circular)[::-1],
    )
    return np.maximum(np.minimum(rise, fall), -np.maximum(rise, fall)).clip(0)


def detect_spikes(values: Floats, threshold: Floats | float, is_circular: bool = False) -> Mask:
    """Mark spikes that exceed both `threshold` and four times the median change around them."""
    heights = compute_spike_heights(values, is_circular)
    local_changes = rolling.compute_rolling_median(
        np.abs(compute_changes(values, is_circular)), 4, 5
    )
    return (heights > threshold) & (heights > 4 * local_changes)


def count_preceding_repeats(values: Floats) -> Ints:
    """Return the distance to the start of each row's run of equal values. A long gap ends a run."""
    is_finite = np.isfinite(values)
    is_run_start = is_finite & (compute_changes(values) != 0)
    return np.where(is_finite, rolling.count_rows_since(is_run_start, MAX_FLAT_RUN_ROWS), 0)


def compute_flat_run_lengths(values: Floats, is_live: bool = False) -> Ints:
    """Return the length of each row's run of equal values; in live mode, up to that row."""
    following_repeats = 0 if is_live else count_preceding_repeats(values[::-1])[::-1]
    return count_preceding_repeats(values) + following_repeats + 1
