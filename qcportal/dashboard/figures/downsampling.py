"""Downsampling of a series to the rows that a chart needs at screen resolution."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from analytics.core.arrays import Floats, Ints, Mask, Times
from analytics.numerics.downsampling import select_min_max_rows

DEFAULT_BUCKET_COUNT = 400
# Copied from analytics.core.timeline, whose import would load numba in the web process.
MAX_GAP_STEPS = 2000
_MAX_SAMPLED_STEPS = 1000  # for the median step


class ChartSample(NamedTuple):
    """The points to plot. Each field has the shape (points,)."""

    times: Times
    row_indices: Ints  # into the full columns
    is_gap_marker: Mask  # points inserted to interrupt the line; they have no row of their own

    def downsample_column(self, column: np.ndarray, fill_value: float = np.nan) -> np.ndarray:
        """Return the value of `column` at each point, and `fill_value` at gap markers."""
        return np.where(self.is_gap_marker, fill_value, column[self.row_indices])


def select_chart_sample(
    times: Times,
    *columns: Floats,
    priority_columns: Sequence[np.ndarray] = (),
    bucket_count: int = DEFAULT_BUCKET_COUNT,
) -> ChartSample:
    """Select the minimum and maximum of `columns` in `bucket_count` buckets of equal duration.

    Spikes and gaps stay visible: a bucket in which a column is all NaN keeps a row, and a gap of
    more than `MAX_GAP_STEPS`, which has no rows, gets a marker. `priority_columns` are zero on
    most rows; each bucket also keeps the row where each of them is highest.
    """
    if len(times) > 2 * bucket_count:
        edges = times[0] + (times[-1] - times[0]) * (np.arange(bucket_count) / bucket_count)
        selected_rows = select_min_max_rows(
            np.unique(np.searchsorted(times, edges)),
            columns,
            gap_columns=columns,
            priority_columns=priority_columns,
            priority_tie_break="last",
        )
    else:
        selected_rows = np.arange(len(times))

    steps = np.diff(times)
    sampled_steps = steps[:: len(steps) // _MAX_SAMPLED_STEPS + 1]
    median_step = np.median(sampled_steps) if len(steps) else np.timedelta64(0, "us")
    rows_before_gap = np.flatnonzero(steps > MAX_GAP_STEPS * median_step)
    selected_rows = np.union1d(selected_rows, np.r_[rows_before_gap, rows_before_gap + 1])
    # A gap marker is a second copy of the row before the gap, moved to the middle of the gap.
    row_indices = np.sort(np.r_[selected_rows, rows_before_gap])
    is_gap_marker = np.diff(row_indices, prepend=-1) == 0
    sample_times = times[row_indices]
    sample_times[is_gap_marker] += steps[rows_before_gap] // 2
    return ChartSample(sample_times, row_indices, is_gap_marker)
