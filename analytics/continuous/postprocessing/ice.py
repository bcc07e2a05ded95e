"""The rule for ice, which dams a river so that the level rises without more flow.

The hump is smooth and local, like a flash flood. Only the water temperature distinguishes them.
"""

import numpy as np

from analytics.core.arrays import Floats, Mask
from analytics.numerics import rolling

ICE_PROBABILITY = 0.8  # assigned to the rows that this rule flags
_MAX_TEMPERATURE_CELSIUS = 0.3
# The open-water level is a low quantile of this many samples on each side, this many rows apart.
_SAMPLE_COUNT, _SAMPLE_STRIDE_ROWS = 60, 25
_OPEN_WATER_QUANTILE = 0.2
_MIN_PEAK_HEIGHT, _MIN_FLANK_HEIGHT = 12, 4  # in units of change_scale
_MAX_FLANK_ROWS = 200
CONTEXT_ROWS = _SAMPLE_COUNT * _SAMPLE_STRIDE_ROWS + _MAX_FLANK_ROWS


def detect_ice_humps(
    residual: Floats, temperature: Floats, change_scale: float, is_live: bool
) -> Mask:
    """Mark the rows where `residual` is far above its open-water level in freezing water."""
    open_water_level = np.empty(len(residual))
    for phase in range(_SAMPLE_STRIDE_ROWS):
        samples = np.ascontiguousarray(residual[phase::_SAMPLE_STRIDE_ROWS])
        open_water_level[phase::_SAMPLE_STRIDE_ROWS] = rolling.compute_rolling_quantile(
            samples, _SAMPLE_COUNT, 0 if is_live else _SAMPLE_COUNT, _OPEN_WATER_QUANTILE
        )
    is_freezing = temperature <= _MAX_TEMPERATURE_CELSIUS
    heights = np.where(is_freezing, (residual - open_water_level) / change_scale, 0)
    return (heights >= _MIN_FLANK_HEIGHT) & rolling.grow_from_seeds(
        heights > _MIN_PEAK_HEIGHT, heights < _MIN_FLANK_HEIGHT, is_live, _MAX_FLANK_ROWS
    )
