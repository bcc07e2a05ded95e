"""The filter that selects which rows of a series are read."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from datetime import UTC, datetime, timedelta
from typing import Self

from django.db.models import QuerySet

from stations.models.period import filter_overlapping
from stations.storage import column_ops
from stations.storage.column_ops import IndexRows
from stations.storage.time_ranges import TimeRange

VALID_YEARS = range(1600, 2400)  # of times that users enter
_MIN_DATETIME, _MAX_DATETIME = datetime.min.replace(tzinfo=UTC), datetime.max.replace(tzinfo=UTC)


@dataclass(frozen=True)
class SeriesSelection:
    start: datetime | None = None  # both ends are included
    end: datetime | None = None
    channels: Sequence[int] = ()  # empty means all
    as_of: datetime | None = None  # excludes later imports and decisions
    changed_since: datetime | None = None  # excludes the rows unchanged since then

    @classmethod
    def from_range(cls, time_range: TimeRange) -> Self:
        """Select all channels in `time_range`."""
        return cls(time_range.start_or_none, time_range.last_or_none)

    @classmethod
    def from_rows(cls, rows: IndexRows) -> Self:
        """Select all channels from the first to the last time of `rows`, which are not empty."""
        return cls.from_range(TimeRange.from_times(rows["times"]))

    @property
    def time_range(self) -> TimeRange:
        """Return the selected times as a half-open range."""
        return TimeRange.from_inclusive(self.start, self.end)

    def filter_chunks[QuerySetT: QuerySet](self, chunks: QuerySetT) -> QuerySetT:
        """Keep the chunks that may contain selected rows."""
        if self.channels:
            chunks = chunks.filter(
                block__in={
                    channel_id // column_ops.CHANNELS_PER_BLOCK for channel_id in self.channels
                }
            )
        return filter_overlapping(chunks, self.start, self.end)

    def select_rows[RowsT: IndexRows](self, rows: RowsT) -> RowsT:
        """Keep the `rows` within the selected times and channels."""
        return column_ops.clip_rows(rows, self.start, self.end, self.channels)

    def add_margin(self, margin: timedelta) -> Self:
        """Return a copy with each bound extended by `margin`, within the range of `datetime`."""
        return replace(
            self,
            start=self.start and max(self.start, _MIN_DATETIME + margin) - margin,
            end=self.end and min(self.end, _MAX_DATETIME - margin) + margin,
        )


ALL_ROWS = SeriesSelection()
