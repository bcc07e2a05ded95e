"""Spikes that are so frequent that quantiles, and a classifier, would take them as normal."""

import numpy as np

from analytics.core.arrays import Floats, Mask
from analytics.numerics import rolling
from analytics.rules.checks import compute_changes

_MAX_SPIKE_ROWS = 4
_MIN_NOISE_RATIO = 8  # of a spike's height to the median change around it
_MIN_JUMP_FRACTION = 0.7  # of its height, by which a spike starts and ends in one row
_MIN_SPIKE_COUNT = 25
# On each side of a row:
_LEVEL_ROWS = 7
_NOISE_ROWS = 48
_COUNT_ROWS = 250
CONTEXT_ROWS = 2 * _NOISE_ROWS + _COUNT_ROWS


def detect_frequent_spikes(values: Floats, resolution: float, tolerance: Floats) -> Mask:
    """Mark the spikes of at least `tolerance` that have many others nearby.

    Only medians are used, so up to about a quarter of the values may be spikes. All arguments are
    in transformed units.
    """
    changes = compute_changes(values)
    trend = np.nan_to_num(
        rolling.compute_rolling_median(changes, _NOISE_ROWS // 2, _NOISE_ROWS // 2)
    )
    jumps = np.abs(changes - trend)
    noise = rolling.compute_rolling_median(jumps, _NOISE_ROWS, _NOISE_ROWS)
    min_heights = np.fmax(_MIN_NOISE_RATIO * np.fmax(noise, resolution), tolerance)
    span = _MAX_SPIKE_ROWS - 1
    edge_jumps = np.minimum(
        rolling.compute_rolling_quantile(jumps, span, 0, 1.0),
        rolling.compute_rolling_quantile(rolling.shift_values(jumps, -1), 0, span, 1.0),
    )
    rows = np.flatnonzero((edge_jumps > _MIN_JUMP_FRACTION * min_heights) & np.isfinite(values))
    offsets = np.arange(-_LEVEL_ROWS, _LEVEL_ROWS + 1)
    windows = np.pad(values, _LEVEL_ROWS, constant_values=np.nan)[
        rows[:, None] + offsets + _LEVEL_ROWS
    ]
    heights = np.abs(values[rows] - np.nanmedian(windows - offsets * trend[rows, None], axis=1))
    is_spike = np.zeros(len(values), bool)
    is_spike[rows] = (heights > min_heights[rows]) & (
        edge_jumps[rows] > _MIN_JUMP_FRACTION * heights
    )
    is_start = np.diff(is_spike, prepend=False) & is_spike
    counts, _ = rolling.compute_rolling_sum(is_start.astype(float), _COUNT_ROWS, _COUNT_ROWS)
    return is_spike & (counts >= _MIN_SPIKE_COUNT)
