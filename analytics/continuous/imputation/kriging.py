"""Ordinary kriging in time, which imputes the gaps of a residual."""

import numpy as np

from analytics.core.arrays import Floats, Ints
from analytics.numerics.rolling import jit_compile

# The valid rows used on each side, by rank from the gap: all near ones, then fewer.
_NEIGHBOUR_RANKS = np.unique(np.r_[0:8, np.geomspace(8, 120, 22).astype(int)])
HALF_WINDOW_ROWS = 200  # searched for those rows


@jit_compile
def krige_gaps(
    residual: Floats,
    variogram: Floats,
    max_gap_rows: int,
    is_live: bool,
    compute_errors: bool = True,
) -> tuple[Floats, Floats]:
    """Return `residual` with gaps of up to `max_gap_rows` imputed, and each row's standard error.

    `variogram` is the mean square change by lag in rows. Live mode uses only the rows before a gap,
    and imputes the first `max_gap_rows` rows of any gap. Without `compute_errors`, the errors of
    imputed rows are 0, which is faster.
    """
    imputed, standard_errors = residual.copy(), np.where(np.isnan(residual), np.nan, 0.0)
    start = 0
    while start < len(residual):
        end = start
        while end < len(residual) and np.isnan(residual[end]):
            end += 1
        if end > start and (is_live or end - start <= max_gap_rows):
            max_count = len(_NEIGHBOUR_RANKS) if is_live else 6 + 2 * (end - start)
            neighbours = _select_valid_rows(residual, start - 1, -1, max_count)
            if not is_live:
                neighbours = np.concatenate(
                    (neighbours, _select_valid_rows(residual, end, 1, max_count))
                )
            if len(neighbours):
                rows = np.arange(start, min(end, start + max_gap_rows))
                imputed[rows], standard_errors[rows] = _solve_kriging_system(
                    residual[neighbours], neighbours, rows, variogram, compute_errors
                )
        start = end + 1
    return imputed, standard_errors


@jit_compile
def _select_valid_rows(residual: Floats, first_row: int, direction: int, max_count: int) -> Ints:
    """Return up to `max_count` valid rows, searching from `first_row` in `direction` (1 or -1)."""
    rows = np.empty(min(max_count, len(_NEIGHBOUR_RANKS)), np.int64)
    count = rank = 0
    for row in range(first_row, first_row + direction * HALF_WINDOW_ROWS, direction):
        if count == len(rows) or not 0 <= row < len(residual):
            break
        if not np.isnan(residual[row]):
            if rank == _NEIGHBOUR_RANKS[count]:
                rows[count] = row
                count += 1
            rank += 1
    return rows[:count]


@jit_compile
def _solve_kriging_system(
    values: Floats, neighbours: Ints, rows: Ints, variogram: Floats, compute_errors: bool
) -> tuple[Floats, Floats]:
    """Return estimates and standard errors at `rows`, from the `values` at rows `neighbours`."""
    size = len(neighbours)
    system, right_side = np.ones((size + 1, size + 1)), np.ones((size + 1, len(rows)))
    system[size, size] = 0
    for index in range(size):
        for column in range(size):
            system[index, column] = (
                variogram[abs(neighbours[column] - neighbours[index])] / variogram[1]
            )
        for column in range(len(rows)):
            right_side[index, column] = (
                variogram[abs(rows[column] - neighbours[index])] / variogram[1]
            )
    if not compute_errors:  # the dual form needs one solve for all rows
        dual = np.linalg.solve(system, np.append(values - values[0], 0))
        return values[0] + (right_side.T * dual).sum(axis=1), np.zeros(len(rows))
    weights = np.linalg.solve(system, right_side)
    variance = np.maximum((weights * right_side).sum(axis=0) * variogram[1] / 2, 0)
    return values[0] + (weights[:size].T * (values - values[0])).sum(axis=1), np.sqrt(variance)
