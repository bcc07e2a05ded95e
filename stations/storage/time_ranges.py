"""The half-open `TimeRange`, and set operations on lists of them.

Stored rows, `SeriesSelection` and the REST API have an inclusive `end`. Convert with
`TimeRange.from_inclusive` and `TimeRange.last`.
"""

from collections.abc import Iterable
from dataclasses import dataclass
from datetime import UTC, datetime, timedelta

import numpy as np
import portion

from analytics.core.arrays import Mask, Times
from stations.storage.column_ops import find_time_slice, to_datetime

# The bounds of an unbounded range. Adding a margin to them does not overflow `datetime`.
MIN_TIME = datetime(100, 1, 1, tzinfo=UTC)
MAX_TIME = datetime(9000, 1, 1, tzinfo=UTC)

_RESOLUTION = timedelta(microseconds=1)  # of `datetime`, PostgreSQL and the stored times


@dataclass(frozen=True, order=True, slots=True)
class TimeRange:
    """The times `t` with `start <= t < end`. Both sides are unbounded by default."""

    start: datetime = MIN_TIME
    end: datetime = MAX_TIME

    @classmethod
    def from_inclusive(cls, start: datetime | None, last: datetime | None) -> TimeRange:
        """Build the range `start <= t <= last`. None makes that side unbounded."""
        end = last + _RESOLUTION if last and last < MAX_TIME else MAX_TIME
        return cls(start or MIN_TIME, end)

    @classmethod
    def from_exclusive_start(cls, after: datetime, last: datetime | None) -> TimeRange:
        """Build the range `after < t <= last`. It has no upper bound if `last` is None."""
        return cls.from_inclusive(after + _RESOLUTION, last)

    @classmethod
    def from_times(cls, times: Times) -> TimeRange:
        """Build the smallest range that contains `times`, which are sorted and not empty."""
        return cls.from_inclusive(to_datetime(times[0]), to_datetime(times[-1]))

    @property
    def last(self) -> datetime:
        """The inclusive end."""
        return self.end - _RESOLUTION

    @property
    def start_or_none(self) -> datetime | None:
        """`start`, or None if there is no lower bound."""
        return self.start if self.start > MIN_TIME else None

    @property
    def end_or_none(self) -> datetime | None:
        """`end`, or None if there is no upper bound."""
        return self.end if self.end < MAX_TIME else None

    @property
    def last_or_none(self) -> datetime | None:
        """`last`, or None if there is no upper bound."""
        return self.last if self.end < MAX_TIME else None

    @property
    def is_empty(self) -> bool:
        """Return whether the range contains no time."""
        return self.start >= self.end

    def __contains__(self, time: datetime) -> bool:
        return self.start <= time < self.end

    def contains_range(self, other: TimeRange) -> bool:
        """Return whether `other` lies entirely within this range."""
        return self.start <= other.start and other.end <= self.end

    def overlaps_range(self, other: TimeRange) -> bool:
        """Return whether this range and `other` have a time in common."""
        return self.start < other.end and other.start < self.end

    def overlaps_any(self, others: Iterable[TimeRange]) -> bool:
        """Return whether this range overlaps any of `others`."""
        return any(map(self.overlaps_range, others))

    def intersect_range(self, other: TimeRange) -> TimeRange:
        """Return the part that is also in `other`. It may be empty."""
        return TimeRange(max(self.start, other.start), min(self.end, other.end))

    def enclose_range(self, other: TimeRange) -> TimeRange:
        """Return the smallest range that contains this one and `other`."""
        return TimeRange(min(self.start, other.start), max(self.end, other.end))

    def shift_bounds(self, start_offset: timedelta, end_offset: timedelta) -> TimeRange:
        """Add an offset to each bound. An unbounded side stays unbounded."""
        return TimeRange(
            self.start + start_offset if self.start > MIN_TIME else MIN_TIME,
            self.end + end_offset if self.end < MAX_TIME else MAX_TIME,
        )

    def add_margin(self, margin: timedelta) -> TimeRange:
        """Extend both sides by `margin`."""
        return self.shift_bounds(-margin, margin)

    def find_row_slice(self, times: Times) -> slice:
        """Return the slice of the sorted `times` that is in the range."""
        return find_time_slice(times, self.start_or_none, self.last_or_none)


ALL_TIME = TimeRange()


def merge_ranges(ranges: Iterable[TimeRange]) -> list[TimeRange]:
    """Return the union of `ranges` as sorted ranges that neither overlap nor touch."""
    return _to_ranges(_to_interval(ranges))


def clip_ranges(ranges: Iterable[TimeRange], bounds: TimeRange) -> list[TimeRange]:
    """Return the union of the parts of `ranges` that are within `bounds`."""
    return merge_ranges(time_range.intersect_range(bounds) for time_range in ranges)


def shift_ranges(ranges: Iterable[TimeRange], offset: timedelta) -> list[TimeRange]:
    """Move each of `ranges` by `offset`."""
    return [time_range.shift_bounds(offset, offset) for time_range in ranges]


def subtract_ranges(bounds: TimeRange, ranges: Iterable[TimeRange]) -> list[TimeRange]:
    """Return the parts of `bounds` that are in none of `ranges`, sorted."""
    overlapping = _to_interval(filter(bounds.overlaps_range, ranges))
    return _to_ranges(_to_interval([bounds]) - overlapping)


def is_range_covered(bounds: TimeRange, ranges: list[TimeRange]) -> bool:
    """Return whether all of `bounds` is in the union of `ranges`."""
    if any(time_range.contains_range(bounds) for time_range in ranges):
        return True  # the common case, without the cost of `portion`
    return not subtract_ranges(bounds, ranges)


def is_in_ranges(times: Times, ranges: Iterable[TimeRange]) -> Mask:
    """Return a mask of the sorted `times` that are in any of `ranges`."""
    mask = np.zeros(len(times), bool)
    for time_range in ranges:
        mask[time_range.find_row_slice(times)] = True
    return mask


def _to_interval(ranges: Iterable[TimeRange]) -> portion.Interval:
    # One constructor call sorts once. Repeated `|` would take quadratic time.
    return portion.Interval(
        *(portion.closedopen(time_range.start, time_range.end) for time_range in ranges)
    )


def _to_ranges(interval: portion.Interval) -> list[TimeRange]:
    return [TimeRange(part.lower, part.upper) for part in interval]
