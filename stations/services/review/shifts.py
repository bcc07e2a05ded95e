"""Lasting shifts: the offset that accepting one applies, and the periods that await a decision."""

from collections import defaultdict
from collections.abc import Sequence

import numpy as np

from analytics.core.variables import get_variable
from analytics.detection.unsettled_shifts import list_unsettled_intervals
from stations.models import (
    Action,
    ChangeCause,
    Decision,
    Episode,
    Series,
    UnsettledPeriod,
    VisitKind,
)
from stations.services.publication import change_feed, published_series
from stations.services.visits.comparison import compare_visits, list_sensor_visits
from stations.storage import time_ranges
from stations.storage.selection import SeriesSelection
from stations.storage.time_ranges import TimeRange


def build_offset_decision(episode: Episode) -> Decision:
    """Build the unsaved, open-ended offset that removes `episode.shift` from the later values."""
    later_range = TimeRange.from_exclusive_start(episode.end, None)
    selection = SeriesSelection(later_range.start, None, episode.channels)
    later_values = published_series.read_published_series(episode.series, selection).value
    return Decision(
        action=Action.OFFSET,
        episode=episode,
        series=episode.series,
        channels=episode.channels,
        start=later_range.start,
        count=int(np.count_nonzero(~np.isnan(later_values))),
        parameters={"offset": -episode.shift},
    )


def sync_unsettled_periods(series_ids: Sequence[int]) -> None:
    """Store the periods that follow from the pending shifts, and log where they have changed.

    Call within `locks.lock_network`, after a change to the series' episodes or visits.
    """
    shifts_by_series, stored_by_series = defaultdict(list), defaultdict(list)
    pending_shifts = Episode.objects.filter_pending().filter(series__in=series_ids).exclude(shift=0)
    for episode in pending_shifts.select_related("series").defer("rows").order_by("end"):
        shifts_by_series[episode.series_id].append(episode)
    for period in UnsettledPeriod.objects.filter(series__in=series_ids).order_by("start"):
        stored_by_series[period.series_id].append(period.time_range)
    for series_id in shifts_by_series.keys() | stored_by_series.keys():
        ranges = _compute_unsettled_ranges(shifts_by_series[series_id])
        if ranges != stored_by_series[series_id]:
            _replace_periods(series_id, stored_by_series[series_id], ranges)


def _compute_unsettled_ranges(shifts: Sequence[Episode]) -> list[TimeRange]:
    """Return the merged unsettled ranges of one series, whose `shifts` are in time order."""
    if not shifts:
        return []
    series = shifts[0].series
    ends = [shift.end for shift in shifts]
    intervals = list(map(TimeRange.from_exclusive_start, ends, [*ends[1:], None], strict=True))
    indices = list_unsettled_intervals(
        [shift.shift for shift in shifts],
        get_variable(series.variable),
        _check_intervals_against_visits(series, intervals),
    )
    return time_ranges.merge_ranges(intervals[index] for index in indices)


def _check_intervals_against_visits(series: Series, intervals: list[TimeRange]) -> list[bool]:
    """Return for each of the sorted `intervals` whether a reading in it agrees with the sensor."""
    readings = [
        visit
        for visit in list_sensor_visits(series, None)
        if visit.kind == VisitKind.READING and visit.time >= intervals[0].start
    ]
    agreement_times = [
        comparison.visit.time
        for comparison in compare_visits(readings)
        if comparison.sensor_value is not None and not comparison.has_discrepancy
    ]
    return [any(time in interval for time in agreement_times) for interval in intervals]


def _replace_periods(series_id: int, old: list[TimeRange], new: list[TimeRange]) -> None:
    UnsettledPeriod.objects.filter(series=series_id).delete()
    UnsettledPeriod.objects.bulk_create(
        UnsettledPeriod(series_id=series_id, start=time_range.start, end=time_range.last_or_none)
        for time_range in new
    )
    changed_ranges = [
        (series_id, part)
        for ranges, others in ((old, new), (new, old))
        for time_range in ranges
        for part in time_ranges.subtract_ranges(time_range, others)
    ]
    change_feed.record_changes(ChangeCause.CHECK, changed_ranges)
