"""Recognition of a regulated series: one that a gate or a turbine moves in steps."""

import numpy as np

from analytics.core.arrays import Floats, find_runs
from analytics.numerics import rolling

_PLATEAU_ROWS = 4  # on each side of a step
_MAX_RAMP_ROWS = 3  # between the two plateaus
_MIN_STEP_RATIO = 8  # of a step to the variation on its plateaus
_MIN_STEP_COUNT = 12
_MAX_DEVIATION = 0.05  # from a plateau's level, as a fraction of a step


def is_regulated(values: Floats, resolution: float) -> bool:
    """Return whether `values` are nearly constant between many steps, which span their range.

    A river with offset faults also has steps, but it varies between them. Both arguments are in
    transformed units.
    """
    values = rolling.compute_rolling_median(values[np.isfinite(values)], 2, 2)  # removes spikes
    if len(values) < _MIN_STEP_COUNT * _PLATEAU_ROWS:
        return False
    windows = np.lib.stride_tricks.sliding_window_view(values, _PLATEAU_ROWS)
    levels, spreads = windows.mean(axis=1), np.ptp(windows, axis=1) + resolution
    lag = _PLATEAU_ROWS + _MAX_RAMP_ROWS
    sizes = np.abs(levels[lag:] - levels[:-lag])
    starts, ends = find_runs(sizes > _MIN_STEP_RATIO * np.maximum(spreads[lag:], spreads[:-lag]))
    if len(starts) < _MIN_STEP_COUNT:
        return False
    plateaus = np.split(values, (starts + ends + lag + _PLATEAU_ROWS) // 2)
    deviations = np.concatenate([np.abs(plateau - np.median(plateau)) for plateau in plateaus])
    # Short faults, however large, do not widen this range.
    value_range = np.ptp(np.quantile(values, [0.1, 0.9]))
    step_size = min(np.median(sizes[starts]), value_range)
    return bool(np.quantile(deviations, 0.8) < _MAX_DEVIATION * step_size)
