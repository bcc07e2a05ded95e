"""Row counts and time extents of a group's series, and their partitioning into jobs.

Only the metadata of the series is read, not their values.
"""

from collections.abc import Iterable
from dataclasses import dataclass
from datetime import datetime, timedelta
from typing import Self

from django.utils import timezone

from stations.models import FittedModel, Group, Series
from stations.storage.time_ranges import ALL_TIME, MAX_TIME, MIN_TIME, TimeRange

ONE_DAY = timedelta(days=1)
MAX_PARTITION_ROWS = 2_000_000  # per job, unless the model's context margin requires more
# A series needs a refit once it has grown by both this fraction and this number of rows.
MIN_REFIT_GROWTH_FRACTION = 0.25
MIN_REFIT_GROWTH_ROWS = 100
# Live results are revised after one day, limited to this range of sampling steps.
MIN_LIVE_STEPS = 4
MAX_LIVE_STEPS = 500
MAX_LIVE_BACKLOG_DURATIONS = 3  # in units of `compute_live_duration`
# The oldest partition may be this much longer than the others, which avoids a tiny remainder.
_OLDEST_PARTITION_FACTOR = 1.25


@dataclass(frozen=True, slots=True)
class SeriesExtent:
    """The fields of a `Series` that scheduling needs."""

    pk: int
    start: datetime | None
    end: datetime | None  # inclusive
    count: int
    layout: str


@dataclass(frozen=True)
class SeriesExtents:
    """A snapshot of the extents of the target and halo series of some groups."""

    series_by_id: dict[int, SeriesExtent]

    @classmethod
    def from_groups(cls, groups: Iterable[Group]) -> Self:
        """Read the extents of the members of `groups` in one query."""
        member_ids = {pk for group in groups for pk in group.member_series_ids}
        series = Series.objects.filter(pk__in=member_ids).order_by()
        rows = series.values_list("pk", "start", "end", "count", "layout")
        return cls({row[0]: SeriesExtent(*row) for row in rows})

    def list_members(self, group: Group) -> list[SeriesExtent]:
        """Return the extents of the group's series that still exist."""
        return [self.series_by_id[pk] for pk in group.member_series_ids if pk in self.series_by_id]

    def get_row_counts(self, group: Group) -> dict[str, int]:
        """Return the row counts by series id, in the format of `FittedModel.counts`."""
        return {str(series.pk): series.count for series in self.list_members(group)}

    def needs_refit(self, group: Group, model: FittedModel) -> bool:
        """Return whether a series has its first rows, or has grown enough, since the fit."""
        for series_id, row_count in self.get_row_counts(group).items():
            fitted_count = model.counts.get(series_id, 0)
            min_growth = max(MIN_REFIT_GROWTH_FRACTION * fitted_count, MIN_REFIT_GROWTH_ROWS)
            if row_count - fitted_count >= min_growth or (row_count and not fitted_count):
                return True
        return False

    def get_start(self, group: Group) -> datetime | None:
        """Return the time of the group's oldest value."""
        return min((time_range.start for time_range in self._list_ranges(group)), default=None)

    def get_exclusive_end(self, group: Group) -> datetime | None:
        """Return the time just after the group's newest value. See `select_latest_end`."""
        return select_latest_end([time_range.end for time_range in self._list_ranges(group)])

    def has_bulk_backlog(self, group: Group) -> bool:
        """Return whether the data extends too far after `live_start` to be assessed live."""
        data_end = self.get_exclusive_end(group)
        if not (data_end and group.live_start and group.model):
            return False
        max_backlog = MAX_LIVE_BACKLOG_DURATIONS * compute_live_duration(group.model)
        return data_end - group.live_start > max_backlog

    def estimate_row_count(self, group: Group, time_range: TimeRange = ALL_TIME) -> float:
        """Estimate the group's rows in `time_range`, assuming a uniform density."""
        start, end = self.get_start(group), self.get_exclusive_end(group)
        if not (start and end):
            return 0
        overlap = min(time_range.end, end) - max(time_range.start, start)
        return self._count_rows(group) * max(overlap / (end - start), 0)

    def partition_range(self, group: Group, time_range: TimeRange) -> list[TimeRange]:
        """Split `time_range` into ranges of whole days for one delayed job each, newest first.

        A side is unbounded if it includes the start of the data or the group's `live_start`.
        """
        data_start = self.get_start(group)
        live_start = group.live_start
        length = group.model.partition_length if group.model else None
        if not (data_start and live_start and length):
            return [ALL_TIME]
        start = _floor_to_day(time_range.start) if time_range.start > data_start else MIN_TIME
        end = _floor_to_day(time_range.last) + ONE_DAY if time_range.end < live_start else MAX_TIME
        # A small record needs one job, even if an outlying timestamp makes its range long.
        if self._count_rows(group) <= MAX_PARTITION_ROWS:
            return [TimeRange(start, end)]
        partitions: list[TimeRange] = []
        bounded_start = data_start if start == MIN_TIME else start
        max_oldest_length = _OLDEST_PARTITION_FACTOR * length + 2 * ONE_DAY
        while (bounded_end := min(end, live_start)) - bounded_start > max_oldest_length:
            partitions.append(TimeRange(_floor_to_day(bounded_end - length), end))
            end = partitions[-1].start
        return [*partitions, TimeRange(start, end)]

    def _count_rows(self, group: Group) -> int:
        return sum(self.get_row_counts(group).values())

    def _list_ranges(self, group: Group) -> list[TimeRange]:
        return [
            TimeRange.from_inclusive(series.start, series.end)
            for series in self.list_members(group)
            if series.start and series.end
        ]


def select_latest_end(ends: list[datetime]) -> datetime | None:
    """Return the latest of `ends`, ignoring those a day or more in the future unless all are.

    Such a time comes from a logger with a wrong clock.
    """
    limit = timezone.now() + ONE_DAY
    return max([end for end in ends if end < limit] or ends, default=None)


def compute_live_duration(model: FittedModel) -> timedelta:
    """Return how long the live range may grow before its results are revised in delayed mode."""
    return min(max(ONE_DAY, MIN_LIVE_STEPS * model.step), MAX_LIVE_STEPS * model.step)


def _floor_to_day(time: datetime) -> datetime:
    return time.replace(hour=0, minute=0, second=0, microsecond=0)
