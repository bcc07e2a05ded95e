"""The rule for a tide gauge with a wrong clock, as after a change to summer time.

The tide then appears early or late, which leaves a residual proportional to its rate of change.
"""

import numpy as np

from analytics.core.arrays import Floats, Mask, propagate_nan
from analytics.numerics import rolling

CLOCK_SHIFT_PROBABILITY = 0.85  # assigned to the rows that this rule flags
_MIN_SHIFT_SECONDS = 600
_MIN_R_SQUARED = 0.65
_MIN_RMS_RESIDUAL = 2  # in units of change_scale
_HALF_WINDOW_SECONDS = 12.5 * 3600  # one semidiurnal cycle
_MAX_HALF_WINDOW_ROWS = 250


def detect_clock_shift(
    residual: Floats, tide: Floats, step_seconds: float, change_scale: float, is_live: bool
) -> Mask:
    """Mark the rows where a rolling regression of `residual` on d`tide`/dt shows a time shift."""
    half_window = min(round(_HALF_WINDOW_SECONDS / step_seconds), _MAX_HALF_WINDOW_ROWS)
    before, after = (2 * half_window, 0) if is_live else (half_window, half_window)

    def compute_mean(values: Floats) -> Floats:
        return rolling.compute_rolling_mean(values, before, after)

    slope = propagate_nan((tide - rolling.shift_values(tide, 1)) / step_seconds, residual)
    centred_slope = slope - compute_mean(slope)
    centred_residual = residual - compute_mean(residual)
    covariance = compute_mean(centred_slope * centred_residual)
    slope_variance = compute_mean(centred_slope**2)
    residual_variance = compute_mean(centred_residual**2)
    return (
        (np.abs(covariance) > _MIN_SHIFT_SECONDS * slope_variance)
        & (covariance**2 > _MIN_R_SQUARED * slope_variance * residual_variance)
        & (residual_variance > (_MIN_RMS_RESIDUAL * change_scale) ** 2)
        & np.isfinite(residual)
    )
