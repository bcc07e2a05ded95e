"""Lagged values and trailing windows: the temporal estimators' only access to a record."""

from dataclasses import dataclass
from typing import Self

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view

from analytics.core.arrays import Floats, Ints, Times
from analytics.core.durations import DAY
from analytics.forecasting.base import EstimatorInput

EPOCH = np.datetime64(0, "us")
MAX_INTERVAL_STEPS = 6  # a longer interval starts a new segment; no window spans two segments
# The combined windows of any estimator go back at most these days plus these rows.
MAX_LOOKBACK_DAYS = 15
MAX_LOOKBACK_ROWS = 80


def count_steps_per_day(step: np.timedelta64) -> int:
    """Return the number of steps that is nearest to a day, at least 1."""
    return max(round(DAY / step), 1)


def compute_time_of_day(times: Times) -> Floats:
    """Return the UTC time of day as a fraction in [0, 1)."""
    return (times - EPOCH) % DAY / DAY


def compute_max_lookback(step: np.timedelta64) -> np.timedelta64:
    """Return the age of the oldest value on which any band can depend."""
    daily_steps = MAX_LOOKBACK_DAYS * (count_steps_per_day(step) + 1)
    return (daily_steps + MAX_LOOKBACK_ROWS * MAX_INTERVAL_STEPS) * step


@dataclass(frozen=True, eq=False)
class LagIndexer:
    """Looks up the earlier rows of each row of a record. A row that does not exist gives NaN."""

    times: Times
    step: np.timedelta64
    segment_ids: Ints  # by row; incremented after each interval over MAX_INTERVAL_STEPS

    @classmethod
    def from_record(cls, record: EstimatorInput) -> Self:
        """Build the indexer for the times of `record`."""
        intervals = np.diff(record.times, prepend=record.times[:1])
        segment_ids = np.cumsum(intervals > MAX_INTERVAL_STEPS * record.step)
        return cls(record.times, record.step, segment_ids)

    def build_windows(self, values: Floats, length: int) -> Floats:
        """Return the window that ends at each row, oldest first: (rows, length)."""
        padded, indices = self._pad_segments(values, length)
        return sliding_window_view(padded, length)[indices - length + 1]

    def shift_values(self, values: Floats, lag: int = 1) -> Floats:
        """Return the value `lag` rows before each row."""
        padded, indices = self._pad_segments(values, lag)
        return padded[indices - lag]

    def compute_weighted_mean(
        self, values: Floats, weights: Floats, prior: float, prior_weight: float
    ) -> Floats:
        """Return the weighted mean of `prior` and the rows before each row, ignoring NaN.

        `weights` run from the oldest row to the latest.
        """
        padded, indices = self._pad_segments(values, len(weights))
        is_present = ~np.isnan(padded)
        total = np.correlate(np.where(is_present, padded, 0), weights) + prior * prior_weight
        total_weight = np.correlate(is_present.astype(float), weights) + prior_weight
        return (total / total_weight)[indices - len(weights)]

    def build_daily_lags(self, values: Floats, day_count: int) -> Floats:
        """Return the values at each row's time on earlier days, oldest first: (rows, day_count)."""
        lagged_times = self.times - count_steps_per_day(self.step) * self.step
        after = np.searchsorted(self.times, lagged_times)
        before = np.maximum(after - 1, 0)
        is_before_nearer = lagged_times - self.times[before] < self.times[after] - lagged_times
        lagged_rows = np.where(is_before_nearer, before, after)
        lagged_rows[2 * np.abs(self.times[lagged_rows] - lagged_times) > self.step] = -1
        lags = np.full((day_count + 1, len(values) + 1), np.nan)  # column -1 stays NaN
        lags[day_count, :-1] = values
        for day in reversed(range(day_count)):
            lags[day, :-1] = lags[day + 1, lagged_rows]
        return lags[:day_count, :-1].T

    def _pad_segments(self, values: Floats, padding: int) -> tuple[Floats, Ints]:
        """Insert `padding` NaNs before each segment. Also return each row's new index."""
        indices = np.arange(len(values)) + padding * (self.segment_ids + 1)
        padded = np.full(indices.max(initial=padding) + 1, np.nan, values.dtype)
        padded[indices] = values
        return padded, indices


def backfill_windows(windows: Floats) -> Floats:
    """Replace each NaN in place with the next value of its window. Trailing NaNs remain."""
    incomplete_rows = np.flatnonzero(np.isnan(windows.sum(axis=1)))
    filled = windows[incomplete_rows]
    for column in reversed(range(windows.shape[1] - 1)):
        np.copyto(filled[:, column], filled[:, column + 1], where=np.isnan(filled[:, column]))
    windows[incomplete_rows] = filled
    return windows


def compute_decay_weights(length: int, half_life: float) -> Floats:
    """Return weights, oldest first, that sum to 1 and halve every `half_life` rows of age."""
    weights = 0.5 ** (np.arange(length)[::-1] / half_life)
    return weights / weights.sum()
