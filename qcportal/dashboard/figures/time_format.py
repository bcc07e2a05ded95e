"""Formatting of times and periods in the user's time zone."""

from dataclasses import dataclass
from datetime import UTC, date, datetime, timedelta, timezone, tzinfo

import numpy as np

from qcportal.dashboard.figures.chart_data import ClosedTimeRange


@dataclass(frozen=True)
class TimeFormatter:
    """Formats aware datetimes in the time zone `zone`, or as dates."""

    zone: tzinfo = UTC
    is_date_only: bool = False  # daily values, whose dates have no time zone

    def to_local(self, time: datetime) -> datetime:
        """Convert `time` to `zone`, or to UTC if it represents a date."""
        return time.astimezone(UTC if self.is_date_only else self.zone)

    def format_date(self, time: datetime) -> str:
        """Format `time` like "27 Oct 2024"."""
        time = self.to_local(time)
        return f"{time.day} {time:%b %Y}"

    def format_timestamp(self, time: datetime) -> str:
        """Format `time` like "27 Oct 2024, 02:30 CET", or as a date if `is_date_only`."""
        if self.is_date_only:
            return self.format_date(time)
        return f"{self.format_date(time)}, {self.to_local(time):%H:%M %Z}"

    def format_period(self, start: datetime, end: datetime | None) -> str:
        """Format a period without repeating its date or zone. An `end` of None is open-ended."""
        if end is None:
            return f"from {self.format_timestamp(start)} on"
        start_text, end_text = self.format_timestamp(start), self.format_timestamp(end)
        if start_text == end_text:
            return start_text
        start_text = start_text.removesuffix(f" {self.to_local(end):%Z}")
        end_text = end_text.removeprefix(f"{self.format_date(start)}, ")
        return f"{start_text} to {end_text}"

    def build_axis(self, reference_time: datetime) -> TimeAxis:
        """Return a time axis with the UTC offset that `zone` has at `reference_time`."""
        return TimeAxis(
            self.to_local(reference_time).utcoffset() or timedelta(0), self.is_date_only
        )


@dataclass(frozen=True)
class TimeAxis:
    """A chart's time axis, at a fixed UTC offset so that no hour repeats when summer time ends."""

    utc_offset: timedelta = timedelta(0)
    is_date_only: bool = False

    @property
    def zone_label(self) -> str:
        """The offset, such as "UTC+02" or "UTC+05:30"; empty for dates."""
        return "" if self.is_date_only else str(timezone(self.utc_offset)).removesuffix(":00")

    @property
    def utc_offset_timedelta64(self) -> np.timedelta64:
        """`utc_offset` as a NumPy scalar."""
        return np.timedelta64(self.utc_offset)

    def to_axis_range(self, utc_range: ClosedTimeRange) -> ClosedTimeRange:
        """Convert `utc_range` to the local time of the axis."""
        return ClosedTimeRange(
            utc_range.start + self.utc_offset_timedelta64,
            utc_range.end + self.utc_offset_timedelta64,
        )


def format_date_range(first_day: date, last_day: date) -> str:
    """Format an inclusive range of days, or name the month if the range is exactly one month."""
    first, last = (
        datetime(day.year, day.month, day.day, tzinfo=UTC) for day in (first_day, last_day)
    )
    is_month_end = (last + timedelta(days=1)).day == 1
    if first.day == 1 and is_month_end and (last - first).days < 31:
        return f"{first:%B %Y}"
    return TimeFormatter(is_date_only=True).format_period(first, last)
