"""The rule for lasting shifts: the level after a short fault or a gap differs from that before."""

from collections.abc import Iterator, Sequence
from typing import NamedTuple

import numpy as np

from analytics.core.arrays import Floats, Mask, find_runs
from analytics.detection.episodes import MAX_VALID_ROWS_WITHIN

_MAX_INTERRUPTION_ROWS = 96  # of faults and missing values between the two levels
_LEVEL_VALUES = 3  # on each side, whose median is the level
_REFERENCE_ROWS = 200  # on each side, which give the normal change and show that a shift lasts
_MIN_REFERENCE_VALUES = 24  # on each side
_NORMAL_CHANGE_QUANTILE = 0.9
_MIN_SIZE = 3  # in units of change_scale
# Of a shift to the normal change over as many rows:
_MIN_RESIDUAL_RATIO = 5
_MIN_VALUE_RATIO = 3
_LEVEL_TOLERANCE = 0.3  # the fraction of a shift within which two levels are the same
CONTEXT_ROWS = _MAX_INTERRUPTION_ROWS + _REFERENCE_ROWS + MAX_VALID_ROWS_WITHIN


class LevelShift(NamedTuple):
    first_row: int  # of the fault or gap between the two levels
    last_row: int  # at the new level; all later rows need an offset of -size
    size: float  # the new level minus the old one, in transformed units


class _LevelChange(NamedTuple):
    size: float  # between the values next to the interruption
    lasting_size: float  # between the medians of the two sides
    normal_size: float  # of a large change over as many rows, within the sides


def detect_level_shifts(
    values: Floats, is_masked: Mask, estimate: Floats, change_scale: float
) -> list[LevelShift]:
    """Return the lasting shifts across the runs of masked or missing `values`, in row order.

    A shift must occur in both the values and their residual from `estimate`, so that the
    predictors neither share nor cause it. All arguments are in transformed units.
    """
    valid_values = np.where(is_masked, np.nan, values)
    residual = valid_values - estimate
    shifts = []
    for start, end in _iterate_interruptions(np.isnan(valid_values)):
        changes = [_measure_change(series, start, end) for series in (residual, valid_values)]
        if _is_lasting_shift(*changes, change_scale=change_scale):
            size = changes[0].size
            ends_at_new_level = abs(values[end - 1] - values[end]) < _LEVEL_TOLERANCE * abs(size)
            shifts.append(LevelShift(start, end - 1 if ends_at_new_level else end, size))
    return shifts


def _iterate_interruptions(is_invalid: Mask) -> Iterator[tuple[int, int]]:
    """Yield the start and end of each short run of invalid rows, joined as in an episode."""
    is_interrupted = is_invalid.copy()
    for start, end in zip(*find_runs(~is_invalid), strict=True):
        # The first valid row after a shift is flagged too, so one more row may lie between.
        is_interrupted[start:end] = end - start <= MAX_VALID_ROWS_WITHIN + 1
    for start, end in zip(*find_runs(is_interrupted), strict=True):
        if end - start <= _MAX_INTERRUPTION_ROWS:
            yield int(start), int(end)


def _measure_change(values: Floats, start: int, end: int) -> _LevelChange:
    """Compare `values` before row `start` and from row `end`; NaN if a side has too few."""
    sides = values[max(start - _REFERENCE_ROWS, 0) : start], values[end : end + _REFERENCE_ROWS]
    before, after = (side[np.isfinite(side)] for side in sides)
    if min(len(before), len(after)) < _MIN_REFERENCE_VALUES:
        return _LevelChange(np.nan, np.nan, np.nan)
    return _LevelChange(
        size=float(np.median(after[:_LEVEL_VALUES]) - np.median(before[-_LEVEL_VALUES:])),
        lasting_size=float(np.median(after) - np.median(before)),
        normal_size=_compute_normal_change(sides, end - start + _LEVEL_VALUES),
    )


def _is_lasting_shift(residual: _LevelChange, values: _LevelChange, *, change_scale: float) -> bool:
    """Return whether both changes are large, and either lasts.

    A flood may hide that it lasts in the values, and a predictor's own shift in the residual.
    """
    return (
        residual.size * values.size > 0
        and min(abs(residual.size), abs(values.size)) > _MIN_SIZE * change_scale
        and abs(residual.size) > _MIN_RESIDUAL_RATIO * residual.normal_size
        and abs(values.size) > _MIN_VALUE_RATIO * values.normal_size
        and any(
            abs(change.lasting_size / change.size - 1) < _LEVEL_TOLERANCE
            for change in (residual, values)
        )
    )


def _compute_normal_change(sides: Sequence[Floats], lag: int) -> float:
    """Return a large change over `lag` rows within either of `sides`; infinity if none is known."""
    changes = np.abs(np.concatenate([side[lag:] - side[:-lag] for side in sides]))
    changes = changes[np.isfinite(changes)]
    return float(np.quantile(changes, _NORMAL_CHANGE_QUANTILE)) if len(changes) else np.inf
