"""The rule for a wrong unit: values that continue the series once converted from another unit.

An error may outlast any stage's context, so a fit stores the periods that it finds in the history.
"""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import Annotated

import numpy as np

from analytics.core.arrays import Floats, Mask, Times
from analytics.core.schema import Stored
from analytics.core.units import InputUnit
from analytics.core.variables import Variable
from analytics.numerics import rolling

UNIT_ERROR_PROBABILITY = 0.95  # assigned to the rows that this rule flags

_MAX_UNFITTED_ROWS = 1000  # flagged after a change of unit that the fit has not seen
_MAX_GAP_ROWS = 96  # across which a change of unit is detected
_LEVEL_ROWS = 24  # whose median is a level; a change of unit has as many values on each side
_REFERENCE_ROWS = 200  # on each side of a change
_MIN_LOCAL_RATIO = 12  # of the jump to the 70% quantile of the preceding changes
_JOINED_ROWS = 3  # on each side of a change, which must join smoothly once converted
_MAX_JOINED_CHANGE = 0.04  # between two of those rows, relative to the value
_RANGE_MARGIN = 0.25  # of the distance from the wrong values to their converted ones
CONTEXT_ROWS = _MAX_UNFITTED_ROWS + _REFERENCE_ROWS


@dataclass(frozen=True)
class UnitError:
    """A period in a wrong unit: true value = value * `scale` + `offset`."""

    start_seconds: Annotated[float, Stored("start_seconds")]  # since 1970
    end_seconds: Annotated[float, Stored("end_seconds")]  # exclusive; infinite if it still lasts
    scale: Annotated[float, Stored("scale")]
    offset: Annotated[float, Stored("offset")]
    # The range of the wrong values, which excludes those that were corrected after the fit:
    minimum: Annotated[float, Stored("minimum")]
    maximum: Annotated[float, Stored("maximum")]


def fit_unit_errors(times: Times, values: Floats, variable: Variable) -> list[UnitError]:
    """Return the periods in which `values` are in another of the variable's units."""
    seconds = np.append(_to_seconds(times), np.inf)
    errors: list[UnitError] = []
    for start, end, unit in _iterate_wrong_unit_runs(values, variable, len(values)):
        extremes = np.nanquantile(values[start:end], [0.01, 0.99])
        low, high = extremes + _RANGE_MARGIN * (_convert_values(extremes, unit) - extremes)
        is_too_high = low < extremes[0]
        minimum, maximum = (low, np.inf) if is_too_high else (-np.inf, high)
        errors.append(
            UnitError(seconds[start], seconds[end], unit.scale, unit.offset, minimum, maximum)
        )
    return errors


def convert_wrong_units(
    times: Times, values: Floats, variable: Variable, known: Sequence[UnitError], is_live: bool
) -> Floats:
    """Return the converted value of each row that is in a wrong unit, and NaN at the others.

    Later values must confirm a change of unit, so live mode applies only the `known` periods.
    """
    converted, seconds = np.full(len(values), np.nan), _to_seconds(times)
    for error in known:
        is_wrong = (seconds >= error.start_seconds) & (seconds < error.end_seconds)
        is_wrong &= (values >= error.minimum) & (values <= error.maximum)
        converted[is_wrong] = _convert_values(values[is_wrong], error)
    if not is_live:
        for start, end, unit in _iterate_wrong_unit_runs(values, variable, _MAX_UNFITTED_ROWS):
            converted[start:end] = _convert_values(values[start:end], unit)
    return converted


def _iterate_wrong_unit_runs(
    values: Floats, variable: Variable, max_rows: int
) -> Iterator[tuple[int, int, InputUnit]]:
    """Yield the start, end and unit of each run in a wrong unit, cut off after `max_rows`."""
    previous, _ = rolling.find_previous_values(values, _MAX_GAP_ROWS)
    sizes = np.abs(values - previous)
    local_sizes = rolling.compute_rolling_quantile(sizes, _LEVEL_ROWS, -1, 0.7)
    is_jump = sizes > _MIN_LOCAL_RATIO * local_sizes
    for unit in variable.canonical_unit.input_units:
        for start in np.flatnonzero(is_jump & _is_nearer_converted(values, previous, unit)):
            before = values[max(start - _REFERENCE_ROWS, 0) : start]
            before, after = before[np.isfinite(before)], values[start : start + max_rows]
            if _is_unit_change(before, values[start : start + _REFERENCE_ROWS], unit) and (
                row_count := _count_wrong_rows(before, after, unit)
            ):
                yield int(start), int(start) + row_count, unit


def _is_unit_change(before: Floats, after: Floats, unit: InputUnit) -> bool:
    """Return whether the values `after` a jump continue those `before` it once converted.

    A new datum can change the level by the same factor, but leaves the roughness as it is.
    """
    after = after[np.isfinite(after)]
    if min(len(before), len(after)) < _LEVEL_ROWS:
        return False
    joined = np.r_[before[-_JOINED_ROWS:], _convert_values(after[:_JOINED_ROWS], unit)]
    max_change = _MAX_JOINED_CHANGE * abs(before[-1] - unit.offset)
    if np.abs(np.diff(joined)).max() > max_change:
        return False
    roughness_before, roughness_after = _compute_roughness(before), _compute_roughness(after)
    if not roughness_before or not roughness_after:  # a dry bed, or an error code
        return False
    log_ratio = np.log(roughness_before / roughness_after)
    return bool(unit.scale == 1 or log_ratio / np.log(unit.scale) > 0.5)


def _count_wrong_rows(before: Floats, after: Floats, unit: InputUnit) -> int:
    """Return the number of rows of `after` until it jumps back or reaches the level `before`.

    Return 0 if it soon reaches that level without a jump, as a flood does.
    """
    previous, _ = rolling.find_previous_values(after, len(after))
    levels = rolling.compute_rolling_median(after, 0, _LEVEL_ROWS)
    is_jump_back = _is_nearer_converted(previous, after, unit)
    is_jump_back &= _is_nearer_converted(previous, levels, unit)
    sign = np.sign(after[0] - before[-1])
    is_at_old_level = np.maximum(sign * after, sign * levels) <= np.quantile(sign * before, 0.75)
    end = int(np.append(is_jump_back | is_at_old_level, True).argmax())
    is_flood = end < min(len(after), _MAX_UNFITTED_ROWS) and not is_jump_back[end]
    return 0 if is_flood else end


def _is_nearer_converted(values: Floats, references: Floats, unit: InputUnit) -> Mask:
    """Mark the `values` whose distance from `references` at least halves on conversion."""
    return np.abs(_convert_values(values, unit) - references) < np.abs(values - references) / 2


def _compute_roughness(values: Floats) -> float:
    """Return the mean absolute second difference, without the largest tenth."""
    sizes = np.sort(np.abs(np.diff(values, 2)))
    return float(sizes[: len(sizes) * 9 // 10].mean())


def _convert_values(values: Floats, unit: InputUnit | UnitError) -> Floats:
    return values * unit.scale + unit.offset


def _to_seconds(times: Times) -> Floats:
    return (times - np.datetime64(0, "s")) / np.timedelta64(1, "s")
