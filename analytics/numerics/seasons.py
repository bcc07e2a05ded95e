"""Calendar months of times, and statistics by season."""

from collections.abc import Callable

import numpy as np

from analytics.core.arrays import Floats, Ints, Times

_MIN_SEASON_VALUES = 300
_MONTH = np.timedelta64(1, "M")


def compute_month_indices(times: Times) -> Ints:
    """Return the month of each of the sorted `times`, from 0 for January."""
    if not len(times):
        return np.zeros(0, np.int64)
    # Converting every time to a month is slow; finding where the months begin is not.
    first_month, last_month = times[[0, -1]].astype("M8[M]")
    months = np.arange(first_month, last_month + _MONTH, _MONTH)
    starts = np.searchsorted(times, months.astype(times.dtype))
    return np.repeat(months.astype(np.int64) % 12, np.diff(starts, append=len(times)))


def compute_seasonal_statistic(
    statistic: Callable[[Floats], float], values: Floats, months: Ints
) -> Floats:
    """Return, for each of the 12 months, `statistic` of the values in it and its two neighbours.

    A season with few values gets the statistic of all values.
    """
    is_finite = np.isfinite(values)
    values, months = values[is_finite], months[is_finite]
    annual_statistic = statistic(values) if len(values) else np.nan
    values_by_month = [values[months == month] for month in range(12)]
    seasons = (
        np.concatenate(
            [values_by_month[month - 1], values_by_month[month], values_by_month[(month + 1) % 12]]
        )
        for month in range(12)
    )
    return np.array(
        [
            statistic(season) if len(season) >= _MIN_SEASON_VALUES else annual_statistic
            for season in seasons
        ]
    )
