"""The part of a series whose stored results one job replaces."""

from dataclasses import dataclass
from datetime import datetime

from stations.storage.time_ranges import ALL_TIME, TimeRange


@dataclass(frozen=True)
class JobRange:
    """Whole days before the group's `live_start`, or all times from `live_start` on."""

    time_range: TimeRange = ALL_TIME
    live_start: datetime | None = None

    @property
    def is_live(self) -> bool:
        return self.live_start is not None and self.time_range.end_or_none is None


UNBOUNDED_JOB_RANGE = JobRange()
