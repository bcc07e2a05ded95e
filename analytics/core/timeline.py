"""The timeline of a series: its rows, plus a row for each missing step."""

from dataclasses import dataclass

import numpy as np

from analytics.core.arrays import TIME_DTYPE, Floats, Ints, Mask, Times
from analytics.core.series import Series
from analytics.numerics import rolling

MAX_GAP_STEPS = 2000  # a longer gap is an outage: one episode, with no rows in the result
LIVE_PADDING_STEPS = 96  # after the last value, in which live mode imputes it for other series
_STEP_WINDOW_INTERVALS = 24  # on each side, from which the local step is estimated
_MAX_JITTER_FRACTION = 0.12  # of the step; the lengths of months differ by 11%
_MINUTE_US = 60_000_000


@dataclass(frozen=True, eq=False)
class Timeline:
    times: Times
    values: Floats  # NaN in the added rows
    is_malformed: Mask
    # Rows that appear in no result: they separate the sides of an outage, or follow the last value.
    is_padding: Mask
    outages: list[tuple[np.datetime64, np.datetime64, int]]  # first time, last time, step count

    @classmethod
    def from_series(cls, series: Series, is_live: bool = False) -> Timeline:
        """Add a row for each missing step. In live mode, no row depends on later times."""
        times_us = series.times.astype(TIME_DTYPE).view(np.int64)
        value_count = len(times_us)
        intervals = np.diff(times_us).astype(float)
        steps = _estimate_local_steps(intervals, is_live)
        # The number of missing steps after each value:
        gap_lengths = np.nan_to_num(np.ceil(intervals / steps[:-1] - 1.5)).clip(0).astype(np.int64)
        trailing_steps = LIVE_PADDING_STEPS if is_live and steps[-1] > 0 else 0
        gap_lengths = np.append(gap_lengths, trailing_steps)[:value_count]
        is_outage = gap_lengths > MAX_GAP_STEPS

        row_counts = np.minimum(gap_lengths, MAX_GAP_STEPS) + 1
        sources = np.repeat(np.arange(value_count), row_counts)  # each row's preceding value
        offsets = np.arange(len(sources)) - (np.cumsum(row_counts) - row_counts)[sources]
        steps_us = np.nan_to_num(steps[:value_count]).astype(np.int64)
        gap_starts = (times_us + steps_us).view(TIME_DTYPE)
        gap_ends = (times_us + steps_us * gap_lengths).view(TIME_DTYPE)
        return cls(
            times=(times_us[sources] + offsets * steps_us[sources]).view(TIME_DTYPE),
            values=np.where(offsets == 0, series.values[sources], np.nan),
            is_malformed=(offsets == 0) & series.is_malformed[sources],
            is_padding=(offsets > 0) & (is_outage[sources] | (sources == value_count - 1)),
            outages=[
                (gap_starts[index], gap_ends[index], int(gap_lengths[index]))
                for index in np.flatnonzero(is_outage)
            ],
        )


def estimate_sampling_step(times: Times) -> np.timedelta64:
    """Return the 40% quantile of the intervals between `times`; one hour if there are none."""
    intervals = np.diff(times.astype(TIME_DTYPE)).astype(np.int64)
    step = _round_steps(np.quantile(intervals, [0.4], method="lower"))[0] if len(intervals) else 0
    return np.timedelta64(int(step) or 60 * _MINUTE_US, "us")


def _round_steps(steps_us: Floats | Ints) -> Floats:
    """Round long steps to minutes: loggers are set in whole minutes, but jitter by seconds."""
    is_long = steps_us > 4.5 * _MINUTE_US
    return np.where(is_long, np.round(steps_us / _MINUTE_US) * _MINUTE_US, steps_us)


def _estimate_local_steps(intervals: Floats, is_live: bool) -> Floats:
    """Return the step after each value, in microseconds; NaN where the times are irregular.

    A logger's step may change, so it is estimated from the repeated intervals nearby. Where the
    two sides disagree, the longer step is used, because that creates no false gaps.
    """
    intervals = np.append(intervals, np.nan)
    differences = np.abs(intervals - rolling.shift_values(intervals, 1))
    is_repeated = differences <= _MAX_JITTER_FRACTION * intervals
    repeated_intervals = np.where(is_repeated, intervals, np.nan)
    steps = _estimate_window_steps(repeated_intervals, _STEP_WINDOW_INTERVALS, -1)
    # Four equal intervals in a row define a step, however few they are within the window.
    run_lengths = rolling.count_rows_since(~is_repeated, 3)
    if not is_live:
        # This window starts two intervals ahead, because the first after a gap is not a repeat.
        later_steps = _estimate_window_steps(repeated_intervals, 0, _STEP_WINDOW_INTERVALS - 1)
        steps = np.fmax(steps, rolling.shift_values(later_steps, -2))
        run_lengths = run_lengths + rolling.count_rows_until(~np.roll(is_repeated, -1), 3)
    return _round_steps(np.where(run_lengths >= 3, np.fmax(steps, intervals), steps))


def _estimate_window_steps(repeated_intervals: Floats, before: int, after: int) -> Floats:
    """Return a low quantile of each window; NaN where under a quarter of its intervals repeat."""
    is_repeated = np.isfinite(repeated_intervals).astype(float)
    is_regular = rolling.compute_rolling_mean(is_repeated, before, after) >= 0.25
    steps = rolling.compute_rolling_quantile(repeated_intervals, before, after, 0.2)
    return np.where(is_regular, steps, np.nan)
