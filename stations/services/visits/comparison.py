"""Comparison of field measurements with the sensor's published values.

A visit measures either a reading (a value at one time) or a total (the rain that a check gauge
collected over a period).
"""

from bisect import bisect_left
from collections import defaultdict
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, field
from datetime import datetime, timedelta

import numpy as np

from analytics.core.arrays import Floats, Ints, Times
from analytics.core.durations import DAY
from analytics.core.timeline import estimate_sampling_step
from analytics.core.variables import get_variable
from analytics.numerics import circular
from stations.models import Series, Visit, VisitKind
from stations.models.visit import DISCONTINUITY_KINDS, MEASUREMENT_KINDS
from stations.services.publication import published_series
from stations.services.publication.replay import SUM_DECIMALS, PublishedRows, wrap_directions
from stations.storage import column_ops
from stations.storage.selection import SeriesSelection
from stations.storage.time_ranges import TimeRange

VISIT_MARGIN = timedelta(days=3)  # values are read this far before and after a visit
_DIFFERENCE_DECIMALS = 6
_MAX_SPACING_STEPS = 1.5  # times that are more sampling steps apart have a gap between them


@dataclass(frozen=True, eq=False)
class VisitComparison:
    """A visit with the sensor's corresponding value, which is None if it is unknown."""

    visit: Visit
    sensor_value: float | None = None  # published: interpolated for a reading, summed for a total
    raw_value: float | None = None  # the same, from the raw values
    since: datetime | None = None  # the start of a total, or the visit that precedes a reading
    # The times of the compared values, and their weights in `sensor_value`.
    times: Times = field(default_factory=lambda: np.empty(0, "M8[us]"))
    weights: Floats = field(default_factory=lambda: np.empty(0))

    @property
    def difference(self) -> float | None:
        """The sensor's value minus the visit's."""
        if self.sensor_value is None or self.visit.value is None or self.visit.series is None:
            return None
        difference = compute_difference(self.visit.series, self.sensor_value, self.visit.value)
        return round(float(difference), _DIFFERENCE_DECIMALS)

    @property
    def tolerance(self) -> float:
        """The largest acceptable difference: the visit's, or else the variable's default."""
        if self.visit.tolerance is not None or self.visit.series is None:
            return self.visit.tolerance or 0
        default = get_variable(self.visit.series.variable).visit_tolerance
        return max(default.absolute, default.relative * abs(self.visit.value or 0))

    @property
    def has_discrepancy(self) -> bool:
        """Whether the visit is active and its difference exceeds the tolerance."""
        return not self.visit.withdrawn and abs(self.difference or 0) > self.tolerance

    @property
    def correction_methods(self) -> list[str]:
        """The methods that `corrections.build_correction_edit` accepts for this visit."""
        if self.visit.withdrawn or self.difference == 0:
            return []
        if self.visit.kind == VisitKind.TOTAL:
            return ["spread"] if self.since else []
        if self.sensor_value is None:
            return []
        return ["correct", "drift"] if self.since else ["correct"]


def compare_visits(visits: Iterable[Visit]) -> list[VisitComparison]:
    """Return a comparison for each of `visits`, in order. Each sensor's values are read once."""
    visits = list(visits)
    visits_by_sensor = defaultdict(list)
    for visit in visits:
        if visit.series and visit.kind in MEASUREMENT_KINDS:
            visits_by_sensor[visit.series, visit.channel_id].append(visit)
    comparisons_by_id = {
        comparison.visit.pk: comparison
        for (series, channel_id), sensor_visits in visits_by_sensor.items()
        for comparison in _compare_sensor_visits(series, channel_id, sensor_visits)
    }
    return [comparisons_by_id.get(visit.pk) or VisitComparison(visit) for visit in visits]


def list_sensor_visits(series: Series, channel_id: int | None) -> list[Visit]:
    """Return the active visits that apply to one channel of `series`, in time order."""
    visits = Visit.objects.filter_active().filter_by_series(series).select_related("series")
    return [visit for visit in visits if visit.channel_id in (None, channel_id)]


def compute_difference(series: Series, left: Floats | float, right: Floats | float) -> Floats:
    """Return `left - right`, as the shortest signed angle if `series` is a direction."""
    difference = np.subtract(left, right)
    if get_variable(series.variable).value_type == "direction":
        return circular.wrap_angle_difference(difference)
    return difference


def find_total_slice(series: Series, times: Times, since: datetime, until: datetime) -> slice:
    """Return the slice of `times` whose intervals have their midpoint in (`since`, `until`].

    A daily value covers the rain day that starts on its date. Any other value covers the sampling
    step that ends at its time.
    """
    if series.clock == "date":
        day_start_hour = series.station.network.effective_settings.rain.day_starts
        midpoint_offset = timedelta(hours=day_start_hour + 12)
    else:
        midpoint_offset = -estimate_sampling_step(times).astype(timedelta) / 2
    time_range = TimeRange.from_exclusive_start(since - midpoint_offset, until - midpoint_offset)
    return time_range.find_row_slice(times)


def compute_min_row_count(series: Series, times: Times, duration: timedelta) -> int:
    """Return the minimum number of rows in a gapless `duration`, at the step of `times`."""
    return max(duration // _get_sampling_step(series, times).astype(timedelta), 1)


def _get_sampling_step(series: Series, times: Times) -> np.timedelta64:
    return DAY if series.clock == "date" else estimate_sampling_step(times)


def _compare_sensor_visits(
    series: Series, channel_id: int | None, visits: Sequence[Visit]
) -> Iterator[VisitComparison]:
    """Compare the `visits` to one channel. A total whose start is unknown is skipped."""
    all_visits = list_sensor_visits(series, channel_id)
    visit_times = [visit.time for visit in all_visits if visit.kind != VisitKind.NOTE]
    total_times = [visit.time for visit in all_visits if visit.kind == VisitKind.TOTAL]
    discontinuities = [
        column_ops.to_datetime64(visit.time)
        for visit in all_visits
        if visit.kind in DISCONTINUITY_KINDS
    ]
    period_starts = [
        _find_period_start(visit, total_times if visit.kind == VisitKind.TOTAL else visit_times)
        for visit in visits
    ]
    first_time = min(
        since if since and visit.kind == VisitKind.TOTAL else visit.time
        for visit, since in zip(visits, period_starts, strict=True)
    )
    last_time = max(visit.time for visit in visits)
    selection = SeriesSelection(first_time, last_time, [channel_id] if channel_id else ())
    published = published_series.read_published_series(series, selection.add_margin(VISIT_MARGIN))
    rows = column_ops.take_rows(published.columns, ~np.isnan(published.value))
    for visit, since in zip(visits, period_starts, strict=True):
        end = visit.time + VISIT_MARGIN
        if visit.kind == VisitKind.READING:
            window = column_ops.clip_rows(rows, visit.time - VISIT_MARGIN, end)
            yield _compare_reading(series, visit, since, window, discontinuities)
        elif since:
            window = column_ops.clip_rows(rows, since - VISIT_MARGIN, end)
            yield _compare_total(series, visit, since, window)


def _find_period_start(visit: Visit, sorted_times: Sequence[datetime]) -> datetime | None:
    """Return `visit.since`, or else the last of `sorted_times` before the visit."""
    index = bisect_left(sorted_times, visit.time)
    return visit.since or (sorted_times[index - 1] if index else None)


def _compare_reading(
    series: Series,
    visit: Visit,
    since: datetime | None,
    rows: PublishedRows,
    discontinuities: list[np.datetime64],
) -> VisitComparison:
    """Interpolate `rows` linearly at the time of `visit`. A daily series uses that day's value."""
    time = column_ops.to_datetime64(visit.time)
    times = rows["times"]
    if series.clock == "date":
        indices: Ints = np.flatnonzero(times == time.astype("M8[D]"))
    else:
        indices = _find_interpolation_rows(time, times, discontinuities)
    if not len(indices):
        return VisitComparison(visit, since=since)
    fraction = (time - times[indices[0]]) / np.ptp(times[indices]) if len(indices) == 2 else 0

    def interpolate_value(values: Floats) -> float | None:
        first, last = values[indices[0]], values[indices[-1]]
        value = first + fraction * compute_difference(series, last, first)
        if np.isnan(value):
            return None
        return round(float(wrap_directions(series, value)), SUM_DECIMALS)

    return VisitComparison(
        visit,
        sensor_value=interpolate_value(rows["value"]),
        raw_value=interpolate_value(rows["raw"]),
        since=since,
        times=times[indices],
        weights=np.array([1 - fraction, fraction][: len(indices)], float),
    )


def _find_interpolation_rows(
    time: np.datetime64, times: Times, discontinuities: list[np.datetime64]
) -> Ints:
    """Return the index of `time`, else of the two adjacent times, else of one within a step.

    A row is not used if a discontinuity, such as a sensor swap, lies between it and `time`.
    """
    next_index = int(times.searchsorted(time))
    if next_index < len(times) and times[next_index] == time:
        return np.array([next_index])
    step = estimate_sampling_step(times)
    indices = [
        index
        for index in range(max(next_index - 1, 0), min(next_index + 1, len(times)))
        if abs(times[index] - time) <= step * _MAX_SPACING_STEPS
        and all((times[index] < boundary) == (time < boundary) for boundary in discontinuities)
    ]
    if len(indices) < 2:
        indices = [index for index in indices if abs(times[index] - time) <= step]
    return np.array(indices, int)


def _compare_total(
    series: Series, visit: Visit, since: datetime, rows: PublishedRows
) -> VisitComparison:
    """Sum `rows` over the visit's period.

    If the period has a gap, the sum is a lower bound, and is used only if it exceeds the total.
    """
    times = rows["times"]
    step = _get_sampling_step(series, times)
    period_rows = column_ops.take_rows(rows, find_total_slice(series, times, since, visit.time))
    row_count = column_ops.count_rows(period_rows)
    is_complete = row_count >= compute_min_row_count(series, times, visit.time - since)
    is_complete &= bool((np.diff(period_rows["times"]) <= step * _MAX_SPACING_STEPS).all())
    total = round(float(np.nansum(period_rows["value"])), SUM_DECIMALS)
    if not is_complete and total <= (visit.value or 0):
        return VisitComparison(visit, since=since)
    return VisitComparison(
        visit,
        sensor_value=total,
        raw_value=round(float(np.nansum(period_rows["raw"])), SUM_DECIMALS),
        since=since,
        times=period_rows["times"],
        weights=np.ones(row_count),
    )
