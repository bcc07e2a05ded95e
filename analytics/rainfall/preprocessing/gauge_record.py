"""One gauge's rows: its rule checks, its seasonal closures, and aggregation to rain days."""

from collections.abc import Iterable
from dataclasses import dataclass, replace
from typing import Annotated

import numpy as np
from numpy.typing import NDArray

from analytics.core.arrays import TIME_DTYPE, Floats, Ints, Mask, Times, find_runs
from analytics.core.durations import DAY
from analytics.core.schema import Stored
from analytics.core.series import Key, Series, Site
from analytics.core.series_properties import SeriesProperties
from analytics.core.timeline import Timeline
from analytics.core.variables import Variable, get_variable
from analytics.rules.thresholds import RuleResults, RuleThresholds

type Durations = NDArray[np.timedelta64]

_DAY_US = DAY.astype("m8[us]")  # in microseconds, so that fractions of it are exact
# A step between these two bounds counts as one day.
_MIN_DAILY_STEP = 0.6 * _DAY_US
MAX_DAILY_STEP = 1.5 * _DAY_US
_MAX_AXIS_GAP_DAYS = 400  # longer gaps are truncated, so that an outlying date costs no memory
_DAYS_PER_YEAR = 365
_MONTH_START_DAYS = np.cumsum([0, 31, 28, 31, 30, 31, 30, 31, 31, 30, 31, 30])
_MIN_CLOSURE_DAYS = 28
_MIN_CLOSURE_YEARS = 2
_MAX_OPEN_DAYS_IN_CLOSURE = 2  # an outage with more days outside the closure is still reported
_MIN_COMPLETE_COVERAGE = 0.999


@dataclass(frozen=True, eq=False)
class GaugeBaseline:
    """The fitted properties of one gauge that do not depend on its neighbours."""

    key: Annotated[Key, Stored("key")]
    site: Annotated[Site, Stored("site")]
    properties: Annotated[SeriesProperties, Stored("properties")]
    thresholds: Annotated[RuleThresholds, Stored("rules")]
    # In mm per step. A larger total is possible, but gets Level.EXTREME.
    extreme_threshold: Annotated[float, Stored("extreme_total")]
    # By day of the year: whether the gauge is closed for the season.
    is_closed_day: Annotated[Mask, Stored("is_closed")]


def fit_gauge_baseline(series: Series) -> GaugeBaseline:
    """Fit the rule thresholds and the seasonal closures of one gauge."""
    properties = SeriesProperties.from_series(series)
    timeline = Timeline.from_series(series)
    variable = get_variable(series.key.variable)
    minimum, maximum = variable.get_bounds(_apply_default_maximum(series, properties).limits)
    is_out_of_range = (timeline.values < minimum) | (timeline.values > maximum)
    values = np.where(is_out_of_range, np.nan, timeline.values)
    # Rain has no maximum rate of change, but a total can far exceed all others of its gauge.
    wet_values = values[values > 0]
    local_threshold = 3 * np.quantile(wet_values, 0.99) if len(wet_values) else 0
    return GaugeBaseline(
        key=series.key,
        site=series.site,
        properties=properties,
        thresholds=RuleThresholds.fit(timeline, values, variable, properties),
        extreme_threshold=float(max(local_threshold, _compute_world_record_mm(properties) / 10)),
        is_closed_day=_detect_closed_days(series, properties),
    )


def assign_rain_days(
    times: Times, durations: Durations | np.timedelta64, day_start_hour: float
) -> Times:
    """Return the date of the rain day, which starts at `day_start_hour` UTC, of each total.

    A timestamp marks the end of its total's period, except that a daily total at midnight stands
    for that date.
    """
    shifted_times = times - np.timedelta64(round(day_start_hour * 3600), "s")
    dates = times.astype("M8[D]")
    daily_dates = np.where(dates == times, dates, (shifted_times - _DAY_US // 2).astype("M8[D]"))
    subdaily_dates = (shifted_times - np.timedelta64(1, "us")).astype("M8[D]")
    return np.where(durations < _MIN_DAILY_STEP, subdaily_dates, daily_dates)


@dataclass(frozen=True, eq=False)
class GaugeRecord:
    """One gauge's rows, with their rule results and rain days. Arrays align with `timeline`."""

    series: Series
    baseline: GaugeBaseline
    variable: Variable
    is_live: bool
    timeline: Timeline
    rule_results: RuleResults
    measured_values: Floats  # mm; NaN where missing or rejected by a rule
    durations: Durations  # the period of each sub-daily total, and one day for any other
    days: Times  # the rain day of each row
    is_subdaily: Mask  # varies by row where a logger has replaced an observer
    is_within_day: Mask  # false for totals over several days, which belong to no single day
    is_day_end: Mask  # the last step of its rain day

    @classmethod
    def from_series(
        cls, series: Series, baseline: GaugeBaseline, day_start_hour: float, is_live: bool
    ) -> GaugeRecord:
        """Run the rule checks on `series`, and assign its rows to rain days."""
        series = _apply_default_maximum(series, baseline.properties)
        variable = get_variable(series.key.variable)
        timeline = _exclude_closed_days(
            Timeline.from_series(series, is_live), series, baseline.is_closed_day
        )
        rule_results = baseline.thresholds.check_timeline(
            timeline, variable, series.limits, is_live
        )
        is_extreme = rule_results.is_extreme | (timeline.values > baseline.extreme_threshold)
        is_rejected = (rule_results.certain_kinds > 0) | rule_results.is_stuck

        step = baseline.properties.step
        intervals = np.diff(timeline.times, prepend=timeline.times[:1] - step)
        intervals = np.where(intervals > MAX_DAILY_STEP, step, intervals)
        is_subdaily = intervals < _MIN_DAILY_STEP
        is_within_day = intervals <= MAX_DAILY_STEP
        days = assign_rain_days(timeline.times, intervals, day_start_hour)
        next_step_days = assign_rain_days(timeline.times + intervals, intervals, day_start_hour)
        return cls(
            series=series,
            baseline=baseline,
            variable=variable,
            is_live=is_live,
            timeline=timeline,
            rule_results=replace(rule_results, is_extreme=is_extreme),
            measured_values=np.where(is_rejected, np.nan, timeline.values),
            durations=np.where(is_subdaily, intervals, _DAY_US),
            days=days,
            is_subdaily=is_subdaily,
            is_within_day=is_within_day,
            is_day_end=np.where(is_subdaily, next_step_days > days, is_within_day),
        )

    @property
    def has_subdaily_rows(self) -> bool:
        return bool(self.is_subdaily.any())

    def find_day_indices(self, days: Times) -> Ints:
        """Return the index in the sorted `days` of each row's rain day."""
        return np.searchsorted(days, self.days)

    def sum_by_day(self, days: Times, values: Floats) -> Floats:
        """Sum the finite `values` (one per row) on each of `days`."""
        summands = np.where(self.is_within_day & np.isfinite(values), values, 0)
        return np.bincount(self.find_day_indices(days), summands, len(days)).astype(float)

    def sum_over_measured_rows(self, days: Times, values: Floats) -> Floats:
        """Sum `values` (one per row) on each of `days`, skipping rows without a measured value."""
        return self.sum_by_day(days, np.where(np.isfinite(self.measured_values), values, np.nan))

    def compute_daily_totals(self, days: Times) -> Floats:
        """Return the sum of the measured values on each of `days`, even if it is incomplete."""
        return self.sum_by_day(days, self.measured_values).round(6)

    def compute_daily_coverage(self, days: Times) -> Floats:
        """Return the fraction of each of `days` that the measured values cover."""
        coverage = self.sum_over_measured_rows(days, self.durations / _DAY_US)
        return np.where(coverage > _MIN_COMPLETE_COVERAGE, 1, coverage)

    def find_confirmed_days(self, days: Times) -> Mask:
        """Mark those of `days` with any value that a reviewer confirmed as valid."""
        if self.series.is_confirmed is None:
            return np.zeros(len(days), bool)
        rows = np.searchsorted(self.timeline.times, self.series.times[self.series.is_confirmed])
        return np.isin(days, self.days[rows])


def build_day_axis(records: Iterable[GaugeRecord]) -> Times:
    """Return consecutive dates that cover the rain days of `records`, with long gaps truncated."""
    days = np.unique(np.concatenate([np.zeros(0, "M8[D]"), *(record.days for record in records)]))
    counts = np.diff(days, append=days[-1:] + DAY).astype(int)
    counts = counts.clip(max=_MAX_AXIS_GAP_DAYS)
    offsets = np.arange(counts.sum()) - np.repeat(np.cumsum(counts) - counts, counts)
    return np.repeat(days, counts) + offsets * DAY


def _compute_world_record_mm(properties: SeriesProperties) -> float:
    """Return Jennings' envelope of world record rainfall for one step: 422 mm * hours^0.475."""
    step_hours = max(properties.step_seconds, 60) / 3600
    return float(round(422 * step_hours**0.475))


def _apply_default_maximum(series: Series, properties: SeriesProperties) -> Series:
    """Limit `series` to the world record, unless it has a configured maximum."""
    if series.limits.maximum is not None:
        return series
    limits = series.limits.model_copy(update={"maximum": _compute_world_record_mm(properties)})
    return replace(series, limits=limits)


def _compute_day_of_year(times: Times) -> Ints:
    """Return 0 to 364 for each time; 29 February counts as 1 March."""
    dates, months = times.astype("M8[D]"), times.astype("M8[M]")
    return np.asarray(_MONTH_START_DAYS[months.astype(int) % 12] + (dates - months).astype(int))


def _detect_closed_days(series: Series, properties: SeriesProperties) -> Mask:
    """Mark long runs of days of the year that never have a value, though gaps cover them twice."""
    is_closed = np.zeros(_DAYS_PER_YEAR, bool)
    times = series.times[np.isfinite(series.values)]
    if not len(times) or properties.step > _DAY_US:
        return is_closed
    dates = np.unique(times.astype("M8[D]"))
    value_counts = np.bincount(_compute_day_of_year(dates), minlength=_DAYS_PER_YEAR)
    interval_days = np.diff(dates).astype(int)
    is_seasonal_gap = (interval_days > _MIN_CLOSURE_DAYS) & (interval_days < _DAYS_PER_YEAR)
    gap_counts = np.zeros(_DAYS_PER_YEAR, int)
    for index in np.flatnonzero(is_seasonal_gap):
        gap_dates = np.arange(dates[index] + DAY, dates[index + 1], DAY)
        gap_counts += np.bincount(_compute_day_of_year(gap_dates), minlength=_DAYS_PER_YEAR)
    is_candidate = (value_counts == 0) & (gap_counts >= _MIN_CLOSURE_YEARS)
    # The year is repeated, so that a run can cross 31 December.
    for start, end in zip(*find_runs(np.tile(is_candidate, 2)), strict=True):
        if end - start >= _MIN_CLOSURE_DAYS:
            is_closed[np.arange(start, end) % _DAYS_PER_YEAR] = True
    return is_closed


def _exclude_closed_days(timeline: Timeline, series: Series, is_closed_day: Mask) -> Timeline:
    """Turn the missing rows of a seasonal closure into padding, so that they are not a gap."""
    if not is_closed_day.any():
        return timeline

    def count_open_days(start: np.datetime64, end: np.datetime64) -> int:
        times = np.arange(start, end, _DAY_US).astype(TIME_DTYPE)
        return int(np.count_nonzero(~is_closed_day[_compute_day_of_year(times)]))

    is_closed_row = is_closed_day[_compute_day_of_year(timeline.times)]
    is_padding = timeline.is_padding | (is_closed_row & ~np.isin(timeline.times, series.times))
    outages = [
        (start, end, step_count)
        for start, end, step_count in timeline.outages
        if count_open_days(start, end) > _MAX_OPEN_DAYS_IN_CLOSURE
    ]
    return replace(timeline, is_padding=is_padding, outages=outages)
