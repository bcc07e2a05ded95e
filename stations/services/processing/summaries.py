"""Per-series summaries for the network overview, updated incrementally by each job."""

from collections.abc import Collection, Sequence
from dataclasses import dataclass
from datetime import datetime, timedelta
from typing import cast

import numpy as np

from analytics.core.arrays import TIME_DTYPE, Ints, Times
from analytics.core.assessment import Assessment, Level
from stations.models import Series, Summary
from stations.services.processing.episode_builder import NormalRanges, is_outage
from stations.services.processing.loading import estimate_recent_step
from stations.services.publication.replay import PublishedSeries
from stations.services.scheduling.job_range import JobRange
from stations.storage import arrow_codec, column_ops
from stations.storage.arrow_codec import LevelCountRows

DAY_DTYPE = np.dtype("datetime64[D]")


@dataclass(frozen=True, eq=False)
class SummaryUpdate:
    """One job's contribution to the summary of a series."""

    series: Series
    level_counts: LevelCountRows
    last_value_time: datetime | None
    step: timedelta
    normal_ranges: NormalRanges

    @classmethod
    def from_assessments(
        cls,
        series: Series,
        published: PublishedSeries,
        assessments: Collection[Assessment],
        job_range: JobRange,
        normal_ranges: NormalRanges,
    ) -> SummaryUpdate:
        """Summarise the `assessments` of the channels of `series` within `job_range`."""
        value_times = published.times[~np.isnan(published.value)]
        last_value_time = column_ops.to_datetime(value_times[-1]) if len(value_times) else None
        times = max((assessment.times for assessment in assessments), key=len, default=value_times)
        if job_range.is_live:  # a live job assesses too few rows to estimate the step
            times = np.unique(published.times) if series.is_multichannel else published.times
        step = series.step or estimate_recent_step(times)
        level_counts = _count_levels(assessments, job_range, is_multichannel=series.is_multichannel)
        return cls(series, level_counts, last_value_time, step, normal_ranges)


def read_level_counts(summary: Summary) -> LevelCountRows:
    """Return the number of rows per day and level, delayed and live together."""
    parts = [
        arrow_codec.deserialize_columns(data, LevelCountRows)
        for data in (summary.levels, summary.live_levels)
        if data
    ]
    return parts[0] if len(parts) == 1 else sum_by_day(parts)


def sum_by_day(parts: Sequence[LevelCountRows]) -> LevelCountRows:
    """Add up the counts of `parts`, giving one row per day."""
    no_rows = _expand_level_counts(np.empty(0, DAY_DTYPE), np.empty(0, int), np.empty(0, int))
    rows = column_ops.concatenate_rows([no_rows, *parts])
    days, day_indices = np.unique(rows["times"], return_inverse=True)
    columns = column_ops.get_columns(rows)
    sums = {
        level: np.bincount(day_indices, columns[level.label], len(days)).astype(int)
        for level in Level
    }
    return _build_level_count_rows(days, sums)


def stack_level_counts(rows: LevelCountRows) -> Ints:
    """Return the counts as an array of shape (days, levels)."""
    return np.column_stack([column_ops.get_columns(rows)[level.label] for level in Level])


def save_summaries(
    updates: Sequence[SummaryUpdate], job_range: JobRange, last_ids: tuple[int, int] | None
) -> int:
    """Save `updates`, and return the lowest `last_decision` of the summaries before the update.

    `last_ids` are the ids of the last upload and decision that the results reflect. None keeps the
    stored ids.
    """
    level_fields = ["live_levels"] if job_range.is_live else ["levels", "normal_ranges"]
    stored = Summary.objects.filter(series__in=[update.series for update in updates])
    old_summaries = stored.defer(
        "normal_ranges", "levels" if job_range.is_live else "live_levels"
    ).in_bulk()
    summaries = []
    for update in updates:
        old = old_summaries.get(update.series.pk) or Summary(last_upload=0, last_decision=0)
        new = Summary(series=update.series, step=update.step, last_value=update.last_value_time)
        new.last_upload, new.last_decision = last_ids or (old.last_upload, old.last_decision)
        old_last_time = old.last_value
        if (
            old_last_time
            and old_last_time not in job_range.time_range
            and not (new.last_value and new.last_value >= old_last_time)
        ):
            new.step, new.last_value = (
                old.step,
                old_last_time,
            )  # the job has not read the end of the series
        if job_range.is_live:
            new.live_levels = (
                arrow_codec.serialize_columns(update.level_counts)
                if column_ops.count_rows(update.level_counts)
                else None
            )
        else:
            new.levels = _replace_level_counts(old.levels, update.level_counts, job_range)
            new.normal_ranges = update.normal_ranges
        summaries.append(new)
    Summary.objects.bulk_create(
        summaries,
        batch_size=500,
        update_conflicts=True,
        unique_fields=["series"],
        update_fields=[*level_fields, "step", "last_value", "last_upload", "last_decision"],
    )
    return min((summary.last_decision for summary in old_summaries.values()), default=0)


def _replace_level_counts(
    data: bytes | memoryview, new_counts: LevelCountRows, job_range: JobRange
) -> bytes:
    """Replace the days of `job_range` and of `new_counts` in the serialised counts `data`."""
    if not data:
        return arrow_codec.serialize_columns(new_counts)
    old_counts = arrow_codec.deserialize_columns(data, LevelCountRows)
    is_unchanged_day = ~np.isin(old_counts["times"], new_counts["times"])
    is_unchanged_day[job_range.time_range.find_row_slice(old_counts["times"])] = False
    # A withdrawal may have moved `live_start` back.
    if job_range.time_range.end == job_range.live_start:
        is_unchanged_day[job_range.time_range.find_row_slice(old_counts["times"]).stop :] = False
    return arrow_codec.serialize_columns(
        sum_by_day([column_ops.take_rows(old_counts, is_unchanged_day), new_counts])
    )


def _count_levels(
    assessments: Collection[Assessment], job_range: JobRange, is_multichannel: bool
) -> LevelCountRows:
    """Count the rows per day and level in `job_range`.

    An outage has no rows, so its missing steps are spread evenly over its days. In a delayed job on
    a single-channel series, its inner days count even outside `job_range`.
    """
    parts = []
    for assessment in assessments:
        rows = job_range.time_range.find_row_slice(assessment.times)
        day_numbers = assessment.times[rows].astype(DAY_DTYPE).view(np.int64)
        keys = day_numbers * len(Level) + assessment.level[rows]  # one integer per day and level
        keys, counts = np.unique(keys, return_counts=True)
        parts.append(
            _expand_level_counts((keys // len(Level)).view(DAY_DTYPE), keys % len(Level), counts)
        )
        for gap in (
            finding for finding in assessment.episodes if is_outage(finding, assessment.times)
        ):
            days = np.arange(
                gap.start.astype(DAY_DTYPE), gap.end.astype(DAY_DTYPE) + np.timedelta64(1, "D")
            )
            daily_counts = np.diff(np.linspace(0, gap.count, len(days) + 1).round()).astype(int)
            is_included_day = np.zeros(len(days), bool)
            is_included_day[job_range.time_range.find_row_slice(days.astype(TIME_DTYPE))] = True
            if is_included_day.any() and not (is_multichannel or job_range.is_live):
                is_included_day[1:-1] = True
            gap_rows = _expand_level_counts(days, np.full(len(days), Level.MISSING), daily_counts)
            parts.append(column_ops.take_rows(gap_rows, is_included_day))
    return sum_by_day(parts)


def _expand_level_counts(days: Times, levels: Ints, row_counts: Ints) -> LevelCountRows:
    """Return a row for each day, level and count, with zero in the columns of the other levels."""
    counts = {level: np.where(levels == level, row_counts, 0) for level in Level}
    return _build_level_count_rows(days.astype(TIME_DTYPE), counts)


def _build_level_count_rows(days: Times, counts: dict[Level, Ints]) -> LevelCountRows:
    columns = {level.label: level_counts for level, level_counts in counts.items()}
    return cast(LevelCountRows, {**column_ops.make_index_columns(days), **columns})
