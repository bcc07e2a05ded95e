"""Grouping flagged and missing rows into episodes."""

from collections.abc import Mapping
from dataclasses import replace

import numpy as np

from analytics.core.arrays import Ints, find_runs
from analytics.core.assessment import Assessment, Episode, FaultKind, Flag, Level
from analytics.core.series_properties import SeriesProperties
from analytics.core.timeline import Timeline
from analytics.detection.descriptions import DescriptionContext, describe_fault, describe_gap

# Flagged rows belong to one episode if they are separated by at most:
MAX_VALID_ROWS_WITHIN = 2
_MAX_STEPS_WITHIN = 100
# A row's error for the severity, in units of change_scale. The maximum keeps an error code such as
# 9999 from outranking every other fault a thousandfold.
_UNKNOWN_ERROR_SIZE, _MAX_ERROR_SIZE = 10, 100
_CUMULATIVE_KINDS = (FaultKind.FALSE_RAIN, FaultKind.MISSED_RAIN, FaultKind.BLOCKED, FaultKind.BIAS)


def finalise_assessment(
    assessment: Assessment,
    timeline: Timeline,
    start: np.datetime64 | None,
    context: DescriptionContext,
    shift_sizes: Mapping[np.datetime64, float] | None = None,
) -> Assessment:
    """Drop the timeline's padding and the rows before `start`, and add the episodes.

    `shift_sizes` are the lasting shifts, by the time of their episode's last row.
    """
    is_included, outages = ~timeline.is_padding, timeline.outages
    if start is not None:
        is_included &= timeline.times >= start
        outages = [(first, last, count) for first, last, count in outages if last >= start]
    assessment = assessment.select_rows(is_included)
    return replace(assessment, episodes=build_episodes(assessment, outages, context, shift_sizes))


def build_episodes(
    assessment: Assessment,
    outages: list[tuple[np.datetime64, np.datetime64, int]],
    context: DescriptionContext,
    shift_sizes: Mapping[np.datetime64, float] | None = None,
) -> list[Episode]:
    """Return the faults, gaps and `outages` (first time, last time, count), ordered by start."""
    episodes = [
        _build_fault_episode(assessment, rows, context, shift_sizes or {})
        for rows in _group_fault_rows(assessment, context.properties.step)
    ]
    starts, ends = find_runs(assessment.kind == FaultKind.GAP)
    gaps = zip(assessment.times[starts], assessment.times[ends - 1], ends - starts, strict=True)
    for start, end, count in [*gaps, *outages]:
        gap = Episode(
            start=start,
            end=end,
            count=int(count),
            kind=FaultKind.GAP,
            level=Level.MISSING,
            flag=Flag.MISSING,
            probability=1,
            error=0,
            severity=float(count),
            reason="",
        )
        episodes.append(replace(gap, reason=describe_gap(gap, context)))
    return sorted(episodes, key=lambda episode: episode.start)


def _group_fault_rows(assessment: Assessment, step: np.timedelta64) -> list[Ints]:
    """Return the row indices of each fault."""
    rows = np.flatnonzero(assessment.kind > FaultKind.GAP)
    valid_rows_between = np.diff(np.cumsum(assessment.kind == FaultKind.NONE)[rows])
    steps_between = np.diff(assessment.times[rows]) / step
    is_break = (valid_rows_between > MAX_VALID_ROWS_WITHIN) | (steps_between > _MAX_STEPS_WITHIN)
    return [group for group in np.split(rows, np.flatnonzero(is_break) + 1) if len(group)]


def _build_fault_episode(
    assessment: Assessment,
    rows: Ints,
    context: DescriptionContext,
    shift_sizes: Mapping[np.datetime64, float],
) -> Episode:
    properties = context.properties
    values, suggested = assessment.value[rows], assessment.suggested[rows]
    shift = float(shift_sizes.get(assessment.times[rows[-1]], 0))
    kind = FaultKind.STEP if shift else FaultKind(int(np.bincount(assessment.kind[rows]).argmax()))
    row_probabilities = np.nan_to_num(assessment.probability[rows], nan=0.5)
    probability = float(np.quantile(row_probabilities, 0.75, method="higher"))
    # In units of change_scale, so that the severities of different variables are comparable.
    error_sizes = np.abs(
        properties.compute_difference(properties.transform(values), properties.transform(suggested))
    )
    error_sizes /= context.change_scale or np.nan
    error_sizes = np.nan_to_num(error_sizes, nan=_UNKNOWN_ERROR_SIZE).clip(max=_MAX_ERROR_SIZE)
    episode = Episode(
        start=assessment.times[rows[0]],
        end=assessment.times[rows[-1]],
        count=len(rows),
        kind=kind,
        level=Level(int(assessment.level[rows].max())),
        flag=Flag(int(assessment.flag[rows].max())),
        probability=probability,
        error=shift or _compute_episode_error(assessment, rows, kind, properties),
        severity=probability * float(error_sizes.sum() / np.sqrt(len(rows))),
        reason="",
        shift=shift,
    )
    reason = describe_fault(episode, context, assessment.select_rows(rows))
    return replace(episode, reason=reason)


def _compute_episode_error(
    assessment: Assessment, rows: Ints, kind: FaultKind, properties: SeriesProperties
) -> float:
    """Summarise measured minus suggested values as suits the `kind`; 0 without suggestions."""
    values, suggested = assessment.value[rows], assessment.suggested[rows]
    errors = properties.compute_difference(values, suggested)[np.isfinite(values - suggested)]
    if not len(errors):
        return 0.0
    if kind == FaultKind.OFFSET:
        return float(np.median(errors))
    if kind in _CUMULATIVE_KINDS:
        return float(errors.sum())
    if kind == FaultKind.STEP:
        surrounding = assessment.value[max(rows[0] - 1, 0) : rows[-1] + 2]
        before, after = surrounding[np.isfinite(surrounding)][[0, -1]]
        return float(properties.compute_difference(after, before))
    if kind == FaultKind.NOISE:
        return float(np.abs(errors).mean())
    return float(errors[np.argmax(np.abs(errors))])
