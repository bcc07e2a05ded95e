"""The rule for clipping: a series that repeatedly runs into the same floor or ceiling."""

from dataclasses import dataclass
from typing import Annotated

import numpy as np

from analytics.core.arrays import Floats, Mask, find_runs
from analytics.core.schema import Stored
from analytics.core.variables import Variable
from analytics.numerics import rolling

CLIPPING_PROBABILITY = 0.9  # assigned to the rows that this rule flags

_PLATEAU_ROWS = 4
_MAX_PLATEAU_RANGE = 0.1  # in units of the median change between rows
_SLOPE_ROWS = 3  # on each side of a plateau
# In units of a plateau's maximum range. Next to a smooth extremum, a change is at most 2.
_MIN_SLOPE_CHANGE = 3
_MIN_PLATEAU_COUNT = 5
_MAX_BEYOND_FRACTION = 0.1  # of the extrema at the level; a sensor reports none beyond its range
_MAX_BEYOND_DEPTH = 20  # in units of a plateau's maximum range; farther values are other faults
_MAX_CLIPPED_FRACTION = 0.2  # of all values; a level that is held for longer is regulated
_MIN_FREEZING_POINT = -2.5  # °C, of sea water


@dataclass(frozen=True)
class ClippingLevel:
    """The values that a sensor reports at its floor or ceiling, in the variable's unit."""

    minimum: Annotated[float, Stored("minimum")]
    maximum: Annotated[float, Stored("maximum")]


def fit_clipping_levels(values: Floats, variable: Variable) -> list[ClippingLevel]:
    """Return the sensor's floor and ceiling, if any, from `values` with a timeline's rows."""
    changes = np.abs(np.diff(values))
    if variable.value_type != "instant" or not (changes > 0).any():
        return []
    tolerance = _MAX_PLATEAU_RANGE * float(np.median(changes[changes > 0]))
    levels = []
    for sign in (1, -1):  # a ceiling is the floor of the negated values
        if (floor := _find_floor(sign * values, tolerance)) is not None:
            level = ClippingLevel(sign * floor - tolerance, sign * floor + tolerance)
            if not _is_physical_bound(level, variable, is_ceiling=sign < 0):
                levels.append(level)
    return levels


def detect_clipping(values: Floats, levels: list[ClippingLevel], is_live: bool) -> Mask:
    """Mark consecutive `values` at one of `levels`. A single value may be a real extremum."""
    is_clipped = np.zeros(len(values), bool)
    for level in levels:
        is_at_level = (values >= level.minimum) & (values <= level.maximum)
        counts, _ = rolling.compute_rolling_sum(is_at_level.astype(float), 1, 0 if is_live else 1)
        is_clipped |= is_at_level & (counts >= 2)
    return is_clipped


def _find_floor(values: Floats, tolerance: float) -> float | None:
    """Return the level that many troughs share within `tolerance`, and that few go below."""
    plateau_levels = _list_plateau_levels(values, tolerance)
    if len(plateau_levels) < _MIN_PLATEAU_COUNT:
        return None
    floor = float(np.median(plateau_levels))
    is_at_floor = np.abs(values - floor) <= tolerance
    depths = (floor - values) / tolerance
    below_count = len(find_runs((depths > 2) & (depths < _MAX_BEYOND_DEPTH))[0])
    is_floor = (
        np.sum(np.abs(plateau_levels - floor) <= tolerance) >= _MIN_PLATEAU_COUNT
        and below_count <= _MAX_BEYOND_FRACTION * len(find_runs(is_at_floor)[0])
        and is_at_floor.sum() <= _MAX_CLIPPED_FRACTION * np.isfinite(values).sum()
    )
    return floor if is_floor else None


def _list_plateau_levels(values: Floats, tolerance: float) -> Floats:
    """Return the level of each flat trough between a steady fall and a steady rise."""
    lowest, highest = (
        rolling.compute_rolling_quantile(values, 0, _PLATEAU_ROWS - 1, quantile)
        for quantile in (0.0, 1.0)
    )
    levels = []
    for start, stop in zip(*find_runs(highest - lowest <= tolerance), strict=True):
        end = stop + _PLATEAU_ROWS - 1
        if _SLOPE_ROWS <= start <= end <= len(values) - _SLOPE_ROWS:
            slopes = values[start - _SLOPE_ROWS : start][::-1], values[end : end + _SLOPE_ROWS]
            if (np.diff(slopes) > _MIN_SLOPE_CHANGE * tolerance).all():
                levels.append(np.median(values[start:end]))
    return np.array(levels)[np.isfinite(levels)]


def _is_physical_bound(level: ClippingLevel, variable: Variable, is_ceiling: bool) -> bool:
    """Return whether the variable itself ends at `level`: zero, freezing point or saturation."""
    bounds = (0, variable.minimum, variable.maximum)
    if any(level.minimum <= bound <= level.maximum for bound in bounds):
        return True
    if is_ceiling:  # hygrometers report saturation as anything from 95% up
        return level.minimum <= 100 <= level.maximum or "humid" in variable.name.lower()
    threshold = variable.constant_threshold  # as for freezing, clear or anoxic water
    return bool(threshold and _MIN_FREEZING_POINT <= level.minimum <= threshold)
