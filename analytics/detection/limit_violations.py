"""Finding the value and the limit that a description quotes."""

from typing import NamedTuple

import numpy as np

from analytics.core.arrays import Floats, Mask, Times
from analytics.core.limits import get_effective_limits
from analytics.core.series import Series
from analytics.rules.checks import compute_hourly_rates, is_outside_bounds

_PRECEDING_ROWS = 4  # in which the start of a change is looked up
_MIN_DIGITS, _MAX_DIGITS = 3, 10


class LimitViolation(NamedTuple):
    """The value or hourly rate that is furthest beyond the limit in force at its time."""

    value: float
    limit: float

    def format_clause(self, unit_suffix: str, *, is_measured: bool = True) -> str:
        """Return a text such as "7999 °C, above the limit of 100".

        A computed value gets the fewest digits that still show it beyond the limit.
        """
        is_above = self.value > self.limit
        for digits in range(_MAX_DIGITS if is_measured else _MIN_DIGITS, _MAX_DIGITS + 1):
            rounded = float(f"{self.value:.{digits}g}")
            if rounded > self.limit if is_above else rounded < self.limit:
                break
        side = "above" if is_above else "below"
        return f"{rounded:.10g}{unit_suffix}, {side} the limit of {self.limit:.10g}"


def find_range_violation(series: Series, times: Times) -> LimitViolation | None:
    """Return the largest violation of the minimum or maximum among the rows at `times`."""
    rows, is_selected = _select_rows(series, times)
    minimum, maximum, _ = _get_limits(rows)
    return _select_largest(rows.values, rows.values.clip(minimum, maximum), is_selected)


def find_rate_violation(series: Series, times: Times) -> LimitViolation | None:
    """Return the largest violation of the hourly rate among the rows at `times`."""
    rows, is_selected = _select_rows(series, times)
    minimum, maximum, max_rate = _get_limits(rows)
    is_rejected = rows.is_malformed | is_outside_bounds(rows.values, minimum, maximum)
    is_circular = series.variable.value_type == "direction"
    values = np.where(is_rejected, np.nan, rows.values)
    rates = compute_hourly_rates(rows.times, values, is_circular)
    return _select_largest(rates, np.minimum(rates, max_rate), is_selected)


def _select_rows(series: Series, times: Times) -> tuple[Series, Mask]:
    """Return the rows from just before `times` to their end, and a mask of those at `times`."""
    start = max(int(np.searchsorted(series.times, times[0])) - _PRECEDING_ROWS, 0)
    end = int(np.searchsorted(series.times, times[-1], "right"))
    rows = series.select_rows(slice(start, end))
    return rows, np.isin(rows.times, times)


def _get_limits(series: Series) -> Floats:
    return get_effective_limits(series.variable, series.limits, series.times)


def _select_largest(values: Floats, clipped: Floats, is_selected: Mask) -> LimitViolation | None:
    excess = np.where(is_selected, np.nan_to_num(np.abs(values - clipped)), 0)
    if not excess.any():
        return None
    return LimitViolation(float(values[excess.argmax()]), float(clipped[excess.argmax()]))
