"""Aggregating a series to hourly, daily or monthly totals or means."""

from dataclasses import dataclass
from datetime import UTC, tzinfo
from typing import Literal

import numpy as np
import pandas as pd

from analytics.core.arrays import TIME_DTYPE, Floats, Ints, Times
from analytics.core.series import Series
from analytics.core.timeline import Timeline, estimate_sampling_step
from analytics.core.variables import get_variable

AggregationPeriod = Literal["hour", "day", "month"]

MIN_COVERAGE = 0.8
COMPLETENESS_RULE = (
    "A total needs values for the whole of its period, and a mean for 80% of it; "
    "any other period is blank."
)
PERIOD_UNITS = {"hour": "h", "day": "D", "month": "M"}
_MAX_JITTER = np.timedelta64(30, "s")  # by which a timestamp may miss the end of a period
_MICROSECOND = np.timedelta64(1, "us")
_VALUE_DECIMALS = 10  # removes floating-point noise from sums
_COVERAGE_DECIMALS = 4
_GAP_INTERVAL_FACTOR = 1.5  # a gap is this many times longer than the step and adjacent intervals
_MIN_RESULTANT_LENGTH = 1e-9  # of the mean unit vector; below it, the directions cancel


@dataclass(frozen=True, eq=False)
class Aggregates:
    """A row for each period in which the series has a value or a missing step."""

    times: Times  # a day's or month's first date; an hour's start, or its end for a total
    values: Floats  # NaN where the period is incomplete
    minimum: Floats  # of the values in it; NaN for directions
    maximum: Floats
    count: Ints
    coverage: Floats  # the fraction of the period for which there are values


def aggregate_series(
    series: Series,
    period: AggregationPeriod,
    timezone: tzinfo = UTC,
    day_start_hour: int = 0,
    is_date_only: bool = False,
    min_coverage: float = MIN_COVERAGE,
) -> Aggregates:
    """Return the total or mean of `series` in each period.

    Days begin at `day_start_hour` in `timezone`, unless the series `is_date_only`. A total covers
    the interval before its time, and any other value the interval after. Means are weighted by
    those intervals and need `min_coverage`. The mean of directions is that of their unit vectors.
    """
    if is_date_only and period == "hour":
        raise ValueError("a series of plain dates has no hours")
    value_type = get_variable(series.key.variable).value_type
    is_end_stamped = value_type == "total" and not is_date_only
    times, values, durations = _compute_row_durations(series, is_end_stamped, is_date_only)
    if not len(times):
        return Aggregates(times, values, values, values, np.zeros(0, int), values)
    if is_date_only:
        timezone, day_start_hour = UTC, 0
    labels, starts, ends, period_indices = _assign_periods(
        times - _MAX_JITTER if is_end_stamped else times, period, timezone, day_start_hour
    )

    is_finite = np.isfinite(values)
    if is_end_stamped:  # a total that began in an earlier period cannot be apportioned
        began_earlier = times - durations < starts[period_indices] - _MAX_JITTER
        durations_us = np.where(began_earlier, 0, durations / _MICROSECOND)
    else:
        durations_us = np.minimum(durations, ends[period_indices] - times) / _MICROSECOND
    weights = durations_us * is_finite
    covered_us = np.bincount(period_indices, weights)
    period_lengths_us = (ends - starts) / _MICROSECOND
    finite_values = np.nan_to_num(values)
    aggregates: Floats
    if value_type == "total":
        aggregates = np.bincount(period_indices, finite_values).astype(float)
        tolerance_us = np.minimum(2 * _MAX_JITTER, durations.min() // 2) / _MICROSECOND
        has_no_gap = np.bincount(period_indices, ~is_finite) == 0
        is_complete = (covered_us >= period_lengths_us - tolerance_us) & has_no_gap
    else:
        is_circular = value_type == "direction"
        aggregates = _compute_means(period_indices, finite_values, weights, is_circular)
        is_complete = covered_us >= min_coverage * period_lengths_us
    orderable_values = np.full(len(values), np.nan) if value_type == "direction" else values
    values_by_period = pd.Series(orderable_values).groupby(period_indices)
    return Aggregates(
        times=(ends if is_end_stamped else starts) if period == "hour" else labels,
        values=np.where(is_complete, aggregates.round(_VALUE_DECIMALS), np.nan),
        minimum=values_by_period.min().to_numpy(),
        maximum=values_by_period.max().to_numpy(),
        count=np.bincount(period_indices, is_finite).astype(np.int64),
        coverage=np.minimum(covered_us / period_lengths_us, 1).round(_COVERAGE_DECIMALS),
    )


def _compute_row_durations(
    series: Series, is_end_stamped: bool, is_date_only: bool
) -> tuple[Times, Floats, np.ndarray]:
    """Return times, values and the duration that each row covers, with a row per missing step."""
    if len(series.times) < 2 or is_date_only:
        duration = np.timedelta64(1 if is_date_only else 0, "D")
        durations = np.full(len(series.times), duration, "m8[us]")
        return series.times, np.where(series.is_malformed, np.nan, series.values), durations
    timeline = Timeline.from_series(series)
    intervals = np.diff(timeline.times)
    step = estimate_sampling_step(series.times)
    # The timeline marks no gaps where the times are irregular, so treat a long interval as one.
    adjacent = np.maximum(np.r_[intervals[0], intervals[:-1]], np.r_[intervals[1:], intervals[-1]])
    # The first and last intervals have one neighbour: use it, and not the interval itself.
    adjacent[[0, -1]] = intervals[[min(1, len(intervals) - 1), max(len(intervals) - 2, 0)]]
    is_gap = intervals > _GAP_INTERVAL_FACTOR * np.maximum(adjacent, step)
    intervals = np.where(is_gap, np.minimum(adjacent, step), intervals)
    durations = (
        np.r_[intervals[0], intervals] if is_end_stamped else np.r_[intervals, intervals[-1]]
    )
    values = np.where(timeline.is_malformed, np.nan, timeline.values)
    rows = ~timeline.is_padding
    return timeline.times[rows], values[rows], durations[rows]


def _assign_periods(
    times: Times, period: AggregationPeriod, timezone: tzinfo, day_start_hour: int
) -> tuple[Times, Times, Times, Ints]:
    """Return the periods' local dates, UTC starts and UTC ends, and each time's period index."""
    local_times = (
        pd.DatetimeIndex(times, tz=UTC).tz_convert(timezone).tz_localize(None).to_numpy(TIME_DTYPE)
    )
    if period == "hour":  # identified in UTC, because a local hour repeats when summer time ends
        past_the_hour = local_times - local_times.astype("M8[h]")
        starts, indices = np.unique(times - past_the_hour, return_inverse=True)
        return starts, starts, starts + np.timedelta64(1, "h"), indices
    day_start, unit = np.timedelta64(day_start_hour, "h"), PERIOD_UNITS[period]
    labels, indices = np.unique(
        (local_times - day_start).astype(f"M8[{unit}]"), return_inverse=True
    )
    starts, ends = (
        pd.DatetimeIndex(dates.astype(TIME_DTYPE) + day_start)
        .tz_localize(timezone, ambiguous=np.ones(len(dates), bool), nonexistent="shift_forward")
        .tz_convert(None)
        .to_numpy(TIME_DTYPE)
        for dates in (labels, labels + np.ones(len(labels), f"m8[{unit}]"))
    )
    return labels.astype(TIME_DTYPE), starts, ends, indices


def _compute_means(indices: Ints, values: Floats, weights: Floats, is_circular: bool) -> Floats:
    """Return the weighted mean for each period index; NaN for directions that cancel."""
    total_weights = np.maximum(np.bincount(indices, weights), 1)
    if not is_circular:
        return np.bincount(indices, values * weights) / total_weights
    east = np.bincount(indices, np.sin(np.radians(values)) * weights)
    north = np.bincount(indices, np.cos(np.radians(values)) * weights)
    directions = np.degrees(np.arctan2(east, north)).round(_VALUE_DECIMALS) % 360
    return np.where(
        np.hypot(east, north) > _MIN_RESULTANT_LENGTH * total_weights, directions, np.nan
    )
