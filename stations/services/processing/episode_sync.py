"""Synchronisation of the stored episodes with those that a job has detected."""

from collections import defaultdict
from collections.abc import Mapping

import numpy as np

from stations.models import Episode
from stations.models.episode import EXTERNAL_KINDS
from stations.services.scheduling.job_range import JobRange
from stations.storage import arrow_codec
from stations.storage.arrow_codec import SuggestionRows
from stations.storage.time_ranges import TimeRange

# A change to one of these fields increments an episode's version.
_VERSIONED_FIELDS = ("start", "end", "channels", "count", "kind", "level", "flag", "shift")
_DESCRIPTIVE_FIELDS = ("probability", "error", "severity", "reason", "peak", "cause", "live")
_UPDATED_FIELDS = (
    *_VERSIONED_FIELDS,
    *_DESCRIPTIVE_FIELDS,
    "rows",
    "suggestions",
    "version",
    "cleared",
)


def sync_episodes(
    detected_by_series: Mapping[int, list[Episode]],
    job_range: JobRange,
    skipped_ranges: Mapping[int, list[TimeRange]],
) -> set[int]:
    """Save the detected episodes, and return the ids of all new, changed or cleared episodes.

    A detected episode replaces the undecided stored one that it overlaps most, and keeps its id.
    Other undecided episodes in `job_range` are cleared. Episodes that overlap `skipped_ranges` are
    ignored. Both mappings are by series id.
    """
    stored_by_series = _load_undecided_episodes(detected_by_series, job_range)
    new_episodes = []
    changed_episodes = []
    cleared_ids = []
    for series_id, series_episodes in detected_by_series.items():
        detected = _exclude_overlapping(series_episodes, skipped_ranges[series_id])
        stored = _exclude_overlapping(stored_by_series[series_id], skipped_ranges[series_id])
        matches = _match_episodes(detected, stored)
        new_episodes += [episode for index, episode in enumerate(detected) if index not in matches]
        for index, old in matches.items():
            if _inherit_identity(detected[index], old):
                changed_episodes.append(detected[index])
        matched_ids = {old.pk for old in matches.values()}
        cleared_ids += [
            old.pk
            for old in stored
            if not old.cleared
            and old.pk not in matched_ids
            and job_range.time_range.overlaps_range(old.time_range)
        ]
    Episode.objects.bulk_create(new_episodes, batch_size=1000)
    Episode.objects.bulk_create(
        changed_episodes,
        batch_size=1000,
        update_conflicts=True,
        unique_fields=["pk"],
        update_fields=_UPDATED_FIELDS,
    )
    Episode.objects.filter(pk__in=cleared_ids).update(cleared=True)
    return {*cleared_ids, *(episode.pk for episode in new_episodes + changed_episodes)}


def _exclude_overlapping(episodes: list[Episode], ranges: list[TimeRange]) -> list[Episode]:
    return [episode for episode in episodes if not episode.time_range.overlaps_any(ranges)]


def _load_undecided_episodes(
    detected_by_series: Mapping[int, list[Episode]], job_range: JobRange
) -> dict[int, list[Episode]]:
    """Load the undecided episodes that may overlap `job_range` or a detected one, by series id.

    Only those on the job's side of `live_start` are included.
    """
    undecided = Episode.objects.filter(series__in=detected_by_series, decision=None).exclude(
        kind__in=EXTERNAL_KINDS
    )
    if job_range.is_live:
        undecided = undecided.filter_overlapping_range(job_range.time_range)
    else:
        detected = [episode for episodes in detected_by_series.values() for episode in episodes]
        start, end = job_range.time_range.start_or_none, job_range.time_range.end_or_none
        if start:
            start = min([start, *(episode.start for episode in detected)])
        if end:
            end = max([end, *(episode.end for episode in detected)])
        undecided = undecided.filter_overlapping(start, end)
        if job_range.live_start:
            undecided = undecided.filter(end__lt=job_range.live_start)
    stored_by_series = defaultdict(list)
    for episode in undecided.order_by("pk"):
        stored_by_series[episode.series_id].append(episode)
    return stored_by_series


def _match_episodes(detected: list[Episode], stored: list[Episode]) -> dict[int, Episode]:
    """Match overlapping episodes greedily. Return the stored one for each index of `detected`.

    Open episodes take precedence over cleared ones, then the most common channels, then the longest
    overlap. Gaps match only gaps.
    """
    starts = np.array([old.start.timestamp() for old in stored])
    ends = np.array([old.end.timestamp() for old in stored])
    is_gap = np.array([old.is_gap for old in stored], bool)
    candidates = []
    for new_index, new in enumerate(detected):
        overlaps = np.minimum(ends, new.end.timestamp()) - np.maximum(starts, new.start.timestamp())
        channels = set(new.channels)
        for old_index in np.flatnonzero((overlaps >= 0) & (is_gap == new.is_gap)):
            common_count = len(channels.intersection(stored[old_index].channels))
            if common_count or not channels:
                sort_key = (stored[old_index].cleared, -common_count, -overlaps[old_index])
                candidates.append((sort_key, new_index, old_index))

    matches = {}
    used_indices = set()
    for _, new_index, old_index in sorted(candidates):
        if new_index not in matches and old_index not in used_indices:
            matches[new_index] = stored[old_index]
            used_indices.add(old_index)
    # Reviewers know a fault that `live_start` had split by the id of its older part.
    for _, new_index, old_index in candidates:
        if (
            new_index in matches
            and old_index not in used_indices
            and _is_older_part(stored[old_index], matches[new_index])
        ):
            matches[new_index] = stored[old_index]
            used_indices.add(old_index)
    return matches


def _is_older_part(episode: Episode, other: Episode) -> bool:
    """Return whether both are parts of a fault split at `live_start`, and `episode` is older."""
    is_same_incident = episode.incident_id is not None and episode.incident_id == other.incident_id
    return is_same_incident and episode.live != other.live and episode.pk < other.pk


def _inherit_identity(new: Episode, old: Episode) -> bool:
    """Give `new` the id, incident and version of `old`, and return whether it must be saved.

    The version is incremented only by a change that could alter a reviewer's decision.
    """

    def has_changed(field_names: tuple[str, ...]) -> bool:
        return any(getattr(old, name) != getattr(new, name) for name in field_names)

    is_new_version = has_changed(_VERSIONED_FIELDS) or not _has_same_suggestions(old, new)
    new.pk = old.pk
    new.incident_id = old.incident_id
    new.version = old.version + 1 if is_new_version else old.version
    return is_new_version or old.cleared or has_changed(_DESCRIPTIVE_FIELDS) or old.rows != new.rows


def _has_same_suggestions(old: Episode, new: Episode) -> bool:
    if old.rows == new.rows:
        return True
    old_rows = arrow_codec.deserialize_columns(old.rows, SuggestionRows)
    new_rows = arrow_codec.deserialize_columns(new.rows, SuggestionRows)
    return all(
        np.array_equal(old_rows[name], new_rows[name], equal_nan=True)
        for name in ("times", "channel", "value", "suggested")
    )
