"""Conversion of findings to unsaved `Episode` rows, without the parts that are already decided.

A finding is an episode as the analytics detect it, in one channel.
"""

from collections import defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from datetime import timedelta
from typing import Self

import numpy as np
from django.db.models import Q

from analytics.core.arrays import Mask, Times, find_runs
from analytics.core.assessment import Assessment, FaultKind, Flag
from analytics.core.assessment import Episode as AnalyticsEpisode
from analytics.core.variables import get_variable
from stations.models import Action, Episode, Series
from stations.models.decision import DecisionQuerySet
from stations.storage import arrow_codec, column_ops, time_ranges
from stations.storage.arrow_codec import AssessmentRows
from stations.storage.column_ops import IndexRows
from stations.storage.time_ranges import TimeRange

type NormalRanges = dict[str, list[float]]  # `compute_normal_range` results, by channel id

# An episode with a value above this quantile of the valid values is a peak, which a bulk
# acceptance skips.
PEAK_QUANTILE = 0.99


@dataclass(frozen=True, eq=False)
class EpisodeSegment:
    """The undecided part of a finding in one channel."""

    finding: AnalyticsEpisode
    channel: int
    rows: AssessmentRows
    is_peak: bool


@dataclass(frozen=True)
class ClosedGaps:
    """The gaps that need no review: a reviewer has kept them, or made them by rejecting values."""

    periods: dict[tuple[int, int], list[TimeRange]]  # by series id and channel id

    @classmethod
    def from_decisions(cls, decisions: DecisionQuerySet) -> Self:
        """Collect the gaps that the effective `decisions` close."""
        periods = defaultdict(list)
        for decision in decisions.list_effective(Q(action=Action.REJECT) | Q(parameters__gap=True)):
            # In a decision on several channels, each channel has its own range.
            rows_by_channel = {}
            if len(decision.channels) > 1 and decision.rows:
                rows = arrow_codec.deserialize_columns(decision.rows, IndexRows)
                rows_by_channel = column_ops.group_by_channel(rows)
            for channel in decision.channels or [0]:
                if channel in rows_by_channel:
                    time_range = TimeRange.from_times(rows_by_channel[channel]["times"])
                else:
                    time_range = decision.time_range
                periods[decision.series_id, channel].append(time_range)
        return cls(dict(periods))

    def list_periods(self, series: Series, channel: int = 0) -> list[TimeRange]:
        """Return the sorted closed gaps of `channel`, including those of the whole series."""
        return sorted(
            time_range
            for channel_id in {0, channel}
            for time_range in self.periods.get((series.pk, channel_id), [])
        )


def build_episode_segments(
    series: Series,
    channel: int,
    findings: Sequence[AnalyticsEpisode],
    channel_rows: AssessmentRows,
    is_reviewed: Mask,
    closed_gaps: list[TimeRange],
    approved_ranges: Sequence[TimeRange],
    normal_range: Sequence[float] | None,
) -> Iterator[EpisodeSegment]:
    """Yield the undecided parts of one channel's `findings`.

    `channel_rows` are the channel's results, and `is_reviewed` masks those that are decided. A
    segment is a peak if a value or suggestion lies outside `normal_range`.
    """
    times = channel_rows["times"]
    starts, stops = find_runs(is_reviewed & ~np.isnan(channel_rows["value"]))
    reviewed_ranges = [
        TimeRange.from_times(times[start:stop]) for start, stop in zip(starts, stops, strict=True)
    ]
    decided_value_ranges = sorted([*reviewed_ranges, *approved_ranges])
    decided_gap_ranges = sorted([*closed_gaps, *approved_ranges])
    result_rows = arrow_codec.drop_band_columns(channel_rows)
    is_direction = get_variable(series.variable).value_type == "direction"
    if is_direction:
        low, high = -np.inf, np.inf  # a direction has no peaks
    else:
        low, high = normal_range or (
            np.inf,
            -np.inf,
        )  # without a normal range, every value is a peak
    for finding in findings:
        decided_ranges = (
            decided_gap_ranges if finding.kind == FaultKind.GAP else decided_value_ranges
        )
        for part, rows in _split_undecided_parts(finding, result_rows, decided_ranges):
            is_plausible = ~np.isin(rows["kind"], [FaultKind.LIMIT, FaultKind.MALFORMED])
            values = np.r_[rows["value"][is_plausible], rows["suggested"]]
            is_peak = bool(((values < low) | (values > high)).any())
            yield EpisodeSegment(part, channel, rows, is_peak)


def build_episodes(
    series: Series, segments: Sequence[EpisodeSegment], is_live: bool
) -> list[Episode]:
    """Build an episode for each segment, but merge the segments of channels with the same cause."""
    groups = defaultdict(list)
    for index, segment in enumerate(segments):
        cause = segment.finding.incident
        is_gap = segment.finding.kind == FaultKind.GAP
        group_key = (cause, is_gap) if cause and segment.channel else index
        groups[group_key].append(segment)
    return [_merge_segments(series, group, is_live) for group in groups.values()]


def compute_normal_range(assessment: Assessment) -> list[float] | None:
    """Return the minimum and the `PEAK_QUANTILE` of the valid values, or None if there are none."""
    valid_values = assessment.value[
        (assessment.flag <= Flag.NOT_EVALUATED) & np.isfinite(assessment.value)
    ]
    return (
        [float(valid_values.min()), float(np.quantile(valid_values, PEAK_QUANTILE))]
        if len(valid_values)
        else None
    )


def is_outage(finding: AnalyticsEpisode, times: Times) -> bool:
    """Return whether `finding` is a gap that is too long to have rows in `times`."""
    start, stop = times.searchsorted(finding.start), times.searchsorted(finding.end, "right")
    return finding.kind == FaultKind.GAP and bool(start == stop)


def _split_undecided_parts(
    finding: AnalyticsEpisode, result_rows: AssessmentRows, decided_ranges: list[TimeRange]
) -> Iterator[tuple[AnalyticsEpisode, AssessmentRows]]:
    """Yield each part of `finding` outside the sorted `decided_ranges`, with its flagged rows."""

    def select_flagged_rows(time_range: TimeRange) -> AssessmentRows:
        row_slice = time_range.find_row_slice(result_rows["times"])
        flags = result_rows["flag"][row_slice]
        is_faulty = (flags == Flag.SUSPECT) | (flags == Flag.FAIL)
        is_selected = flags == Flag.MISSING if finding.kind == FaultKind.GAP else is_faulty
        return column_ops.take_rows(result_rows, row_slice.start + np.flatnonzero(is_selected))

    full_range = TimeRange.from_inclusive(
        column_ops.to_datetime(finding.start), column_ops.to_datetime(finding.end)
    )
    rows = select_flagged_rows(full_range)
    # A very long gap has no row for each missing step.
    lacks_rows = finding.kind == FaultKind.GAP and column_ops.count_rows(rows) < finding.count
    if lacks_rows:
        step = max(
            (full_range.last - full_range.start) // max(int(finding.count) - 1, 1),
            timedelta.resolution,
        )
        parts = list(_subtract_in_steps(full_range, decided_ranges, step))
    elif full_range.overlaps_any(decided_ranges):
        parts = time_ranges.subtract_ranges(full_range, decided_ranges)
    else:
        parts = [full_range]
    for time_range in parts:
        if time_range == full_range:
            yield finding, rows
            continue
        part_rows = select_flagged_rows(time_range)
        if lacks_rows:
            count = (time_range.last - time_range.start) // step + 1
        elif count := column_ops.count_rows(part_rows):
            time_range = TimeRange.from_times(part_rows["times"])
        if count:
            part = replace(
                finding,
                start=column_ops.to_datetime64(time_range.start),
                end=column_ops.to_datetime64(time_range.last),
                count=count,
                shift=finding.shift if time_range.last == full_range.last else 0,
                severity=finding.severity * count / finding.count,
                reason=f"{finding.reason} The rest of it is already decided.",
            )
            yield part, part_rows


def _subtract_in_steps(
    full_range: TimeRange, decided_ranges: list[TimeRange], step: timedelta
) -> Iterator[TimeRange]:
    """Yield the parts of `full_range` at least one `step` away from the sorted `decided_ranges`."""
    remainder = full_range
    for time_range in decided_ranges:
        if time_range.overlaps_range(remainder):
            if remainder.start <= time_range.start - step:
                yield TimeRange.from_inclusive(remainder.start, time_range.start - step)
            remainder = TimeRange(time_range.last + step, full_range.end)
    if not remainder.is_empty:
        yield remainder


def _merge_segments(series: Series, segments: list[EpisodeSegment], is_live: bool) -> Episode:
    """Build one episode from `segments`. The most severe one supplies its kind and description."""
    findings = [segment.finding for segment in segments]
    most_severe = max(findings, key=lambda finding: finding.severity)
    rows = column_ops.sort_rows(column_ops.concatenate_rows([segment.rows for segment in segments]))
    return Episode(
        series=series,
        channels=sorted({segment.channel for segment in segments} - {0}),
        cause=most_severe.incident,
        start=column_ops.to_datetime(min(finding.start for finding in findings)),
        end=column_ops.to_datetime(max(finding.end for finding in findings)),
        count=int(sum(finding.count for finding in findings)),
        kind=FaultKind(most_severe.kind).label,
        level=int(max(finding.level for finding in findings)),
        flag=int(max(finding.flag for finding in findings)),
        probability=None if np.isnan(most_severe.probability) else float(most_severe.probability),
        error=float(most_severe.error),
        shift=float(most_severe.shift),
        # Aggregated like the rows of one episode: many small errors count, but less than their sum.
        severity=float(sum(finding.severity for finding in findings) / len(findings) ** 0.5),
        reason=most_severe.reason,
        peak=any(segment.is_peak for segment in segments),
        live=is_live,
        rows=arrow_codec.serialize_columns(rows),
        suggestions=int(np.count_nonzero(~np.isnan(rows["suggested"]))),
    )
