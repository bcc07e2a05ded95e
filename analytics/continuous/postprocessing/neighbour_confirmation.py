"""The rule that unflags a flood wave which a neighbouring gauge measured too.

The regression fails on floods far larger than those it was fitted on, so they look like faults.
"""

import numpy as np

from analytics.core.arrays import Floats, Ints, Mask
from analytics.numerics.rolling import jit_compile

MAX_CONFIRMED_RUN_ROWS = 150
_MAX_LAG_ERROR_ROWS = 3  # a large wave may travel faster or slower than typical ones
_MAX_UNEXPLAINED_FRACTION = 0.1  # of the squared error that the imputed values leave
_MAX_GAIN = 3  # the factor by which a wave may grow or shrink between two gauges
# The effective number of rows in which the value changes, (sum |dx|)² / sum dx². A fault that two
# loggers share has only two: out and back.
_MIN_CHANGING_ROWS = 3


@jit_compile
def find_neighbour_confirmed_rows(
    values: Floats, imputed_values: Floats, starts: Ints, ends: Ints, source: Floats, lag: int
) -> Mask:
    """Mark the runs (`starts`, `ends`) that match `source` far better than `imputed_values`.

    `source` has the rows of `values` and leads them by about `lag` rows.
    """
    is_confirmed = np.zeros(len(values), np.bool_)
    for start, end in zip(starts, ends):  # noqa: B905 (numba has no `strict`)
        padded_end = end + _MAX_LAG_ERROR_ROWS
        for candidate_lag in range(lag - _MAX_LAG_ERROR_ROWS, lag + _MAX_LAG_ERROR_ROWS + 1):
            if padded_end - start <= MAX_CONFIRMED_RUN_ROWS:
                is_confirmed[start:end] |= _is_explained_by_source(
                    values, imputed_values, start, padded_end, source, candidate_lag
                )
    return is_confirmed


@jit_compile
def _is_explained_by_source(
    values: Floats, imputed_values: Floats, start: int, end: int, source: Floats, lag: int
) -> bool:
    """Regress the changes of `values` on those of the lagged `source`, and test the fit."""
    cross_product = value_energy = source_energy = path_length = imputation_error = 0.0
    for row in range(start, end):
        change = _compute_change(values, row)
        source_change = _compute_change(source, row - lag)
        cross_product += change * source_change
        value_energy += change**2
        source_energy += source_change**2
        path_length += abs(change)
        if change:
            imputation_error += (change - _compute_change(imputed_values, row)) ** 2
    gain = cross_product / source_energy
    regression_error = value_energy - gain * cross_product
    return (
        1 / _MAX_GAIN < gain < _MAX_GAIN
        and regression_error < _MAX_UNEXPLAINED_FRACTION * imputation_error
        and path_length**2 >= _MIN_CHANGING_ROWS * value_energy
    )


@jit_compile
def _compute_change(values: Floats, row: int) -> float:
    """Return the change into `row`; 0 if it is unknown."""
    change = values[row] - values[row - 1] if 0 < row < len(values) else 0.0
    return 0.0 if np.isnan(change) else change
