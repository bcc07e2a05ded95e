"""Min-max downsampling: the few rows that draw the same line as all rows.

The web process imports this module, so it must not depend on numba.
"""

from collections.abc import Sequence
from typing import Literal

import numpy as np

from analytics.core.arrays import Floats, Ints

type TieBreak = Literal["first", "last"]


def select_min_max_rows(
    bucket_starts: Ints,
    value_columns: Sequence[Floats],
    *,
    gap_columns: Sequence[Floats] = (),
    priority_columns: Sequence[np.ndarray] = (),
    priority_tie_break: TieBreak = "first",
) -> Ints:
    """Return the sorted indices of the rows to keep, always including the first and the last.

    Args:
        bucket_starts: The first row of each bucket, strictly increasing from 0.
        value_columns: At least one. Each bucket keeps the first minimum and the first maximum of
            each column, ignoring NaN.
        gap_columns: A bucket in which one of these is all NaN keeps its first row, so that the
            line drawn from the result is interrupted there.
        priority_columns: Each bucket keeps the row with the highest non-zero value of each
            column, such as its most severe fault. Fastest if most values are zero.
        priority_tie_break: Which of a bucket's rows of equal priority is kept.

    All columns have the same shape, (rows,).
    """
    selections = [np.array([0, len(value_columns[0]) - 1])]
    for values in value_columns:
        selections.append(_find_extreme_rows(values, bucket_starts, np.fmin))
        selections.append(_find_extreme_rows(values, bucket_starts, np.fmax))
    for values in gap_columns:
        is_empty = np.logical_and.reduceat(np.isnan(values), bucket_starts)
        selections.append(bucket_starts[is_empty])
    for priorities in priority_columns:
        selections.append(_find_priority_rows(priorities, bucket_starts, priority_tie_break))
    return np.unique(np.concatenate(selections))


def _find_extreme_rows(values: Floats, bucket_starts: Ints, reduction: np.ufunc) -> Ints:
    """Return the first row of each bucket that equals its `reduction`; none if all are NaN."""
    extremes = reduction.reduceat(values, bucket_starts)
    bucket_sizes = np.diff(bucket_starts, append=len(values))
    matching_rows = np.flatnonzero(values == np.repeat(extremes, bucket_sizes))
    return matching_rows[np.searchsorted(matching_rows, bucket_starts[~np.isnan(extremes)])]


def _find_priority_rows(priorities: np.ndarray, bucket_starts: Ints, tie_break: TieBreak) -> Ints:
    """Return the row with the highest priority in each bucket; none if all are zero."""
    rows = np.flatnonzero(priorities)
    if tie_break == "first":
        rows = rows[::-1]  # the stable sort below puts the winner last
    buckets = np.searchsorted(bucket_starts, rows, "right")
    order = np.lexsort((priorities[rows], buckets))
    is_last_in_bucket = np.diff(buckets[order], append=-1) != 0
    return rows[order][is_last_in_bucket]
