"""Previewing, approving and reopening periods. An approval locks the published values."""

import hashlib
import uuid
from collections import Counter, defaultdict
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from datetime import datetime
from typing import Any

import numpy as np
from django.contrib.auth.models import User
from django.utils import timezone

from analytics.core.arrays import Floats
from analytics.core.assessment import Flag
from stations.models import Approval, ChangeCause, Episode, Network, Role, Series, Upload
from stations.models.visit import MEASUREMENT_KINDS
from stations.services import locks, permissions
from stations.services.approval import calendar, guards
from stations.services.errors import ConflictError, InvalidRequestError
from stations.services.ingestion import held_values
from stations.services.publication import approved_rows, change_feed, published_series, queries
from stations.services.review import decision_log
from stations.services.scheduling import runs
from stations.services.visits import discrepancies
from stations.services.visits.comparison import compare_visits
from stations.storage import column_ops, time_ranges
from stations.storage.arrow_codec import OutputRows, ValueRows
from stations.storage.hashing import hash_json
from stations.storage.selection import VALID_YEARS, SeriesSelection
from stations.storage.time_ranges import TimeRange

MAX_SERIES_PER_REQUEST = 2000


@dataclass(frozen=True)
class ApprovalSummary:
    """The statistics of one series' period that are shown to an approver."""

    series: Series
    value_count: int
    missing_count: int
    unchecked_count: int  # values that are neither checked nor reviewed
    open_fault_count: int  # includes snoozed episodes
    open_gap_count: int
    discrepancy_count: int  # visits that disagree with the sensor
    held_count: int  # imported values that are withheld because of an earlier approval
    minimum: float | None
    minimum_time: datetime | None
    maximum: float | None
    maximum_time: datetime | None
    is_approved: bool  # the entire period is already approved


@dataclass(frozen=True)
class ApprovalPreview:
    """A summary for each series, and the token that `approve_period` requires."""

    summaries: list[ApprovalSummary]
    version: str  # a hash of the previewed state


@dataclass(frozen=True)
class ReopenResult:
    """The approvals that were reopened, and the uploads that publish their held values."""

    approvals: list[Approval]
    released_uploads: list[Upload]


def preview_approval(
    user: permissions.Actor, all_series: Sequence[Series], start: datetime, end: datetime
) -> ApprovalPreview:
    """Summarise each series from `start` to `end` inclusive."""
    _, all_series = _validate_request(user, all_series, start, end, Role.VIEWER)
    preview, _ = _prepare_approvals(all_series, TimeRange.from_inclusive(start, end))
    return preview


def approve_period(
    user: User,
    all_series: Sequence[Series],
    start: datetime,
    end: datetime,
    version: str,
    comment: str = "",
) -> list[Approval]:
    """Approve the period if it still matches the preview's `version`. Empty series are skipped."""
    network, all_series = _validate_request(user, all_series, start, end, Role.APPROVER)
    time_range = TimeRange.from_inclusive(start, end)
    last_time = max(calendar.align_to_series_days(series, time_range).last for series in all_series)
    if last_time > timezone.now():
        raise InvalidRequestError(
            "This period has not ended yet, and its values would be held as they arrive."
        )
    with locks.lock_network(network):
        preview, approvals_by_series = _prepare_approvals(all_series, time_range)
        summaries = [
            summary for summary in preview.summaries if summary.value_count or summary.missing_count
        ]
        if not summaries:
            raise InvalidRequestError("There are no values in this period.")
        if all(summary.is_approved for summary in summaries):
            raise ConflictError("This period is already approved.")
        if version != preview.version:
            raise ConflictError("This period has changed since you looked at it. Look at it again.")
        unchecked_count = sum(summary.unchecked_count for summary in summaries)
        if unchecked_count and runs.find_pending_run(network):
            raise ConflictError(
                f"{unchecked_count:,} of these values await their check. Approve after it."
            )
        approvals = [
            approvals_by_series[summary.series.pk]
            for summary in summaries
            if not summary.is_approved
        ]
        return _save_approvals(user, approvals, comment)


def import_approvals(
    user: User | None,
    periods: Sequence[tuple[Series, TimeRange, bytes | None]],
    comment: str = "",
) -> list[Approval]:
    """Approve the `periods` that another system approved. Call within `locks.lock_network`.

    Each has its flags from `approved_rows.serialize_approved_flags`. Ranges that are already
    approved are skipped.
    """
    approved_by_series = guards.get_approved_periods({series for series, *_ in periods})
    approvals = [
        Approval(series=series, start=new_range.start, end=new_range.last, flags=flags)
        for series, time_range, flags in periods
        for new_range in time_ranges.subtract_ranges(time_range, approved_by_series[series.pk])
    ]
    return _save_approvals(permissions.get_author(user), approvals, comment) if approvals else []


def reopen_period(
    user: User, all_series: Sequence[Series], start: datetime, end: datetime, reason: str
) -> ReopenResult:
    """Unlock the period and publish its held values. Times outside it stay approved."""
    network, all_series = _validate_request(user, all_series, start, end, Role.APPROVER)
    decision_log.validate_comment(reason)
    if not reason.strip():
        raise InvalidRequestError("Say why this period is reopened.")
    with locks.lock_network(network):
        time_range = TimeRange.from_inclusive(start, end)
        range_by_series = {
            series.pk: calendar.align_to_series_days(series, time_range) for series in all_series
        }
        active_approvals = Approval.objects.filter_active().filter(series__in=all_series)
        reopened_ranges = {
            approval: approval.time_range.intersect_range(range_by_series[approval.series_id])
            for approval in active_approvals.select_related("series__station", "user").order_by(
                "pk"
            )
            if approval.time_range.overlaps_range(range_by_series[approval.series_id])
        }
        approvals = list(reopened_ranges)
        if not approvals:
            raise ConflictError("Nothing is approved in this period.")
        now = timezone.now()
        for approval in approvals:
            approval.reopened = now
            approval.reopened_by = user
            approval.reason = reason
        Approval.objects.bulk_update(
            approvals, ["reopened", "reopened_by", "reason"], batch_size=200
        )
        Approval.objects.bulk_create(
            _build_remainder(approval, remaining_range)
            for approval, reopened_range in reopened_ranges.items()
            for remaining_range in time_ranges.subtract_ranges(
                approval.time_range, [reopened_range]
            )
        )
        changed_ranges = [
            runs.ChangedRange(approval.series_id, reopened_range)
            for approval, reopened_range in reopened_ranges.items()
        ]
        _propagate_changes(network, changed_ranges)
        return ReopenResult(approvals, held_values.release_held_values(user, all_series))


def _validate_request(
    user: permissions.Actor,
    all_series: Sequence[Series],
    start: datetime,
    end: datetime,
    role: Role,
) -> tuple[Network, list[Series]]:
    """Check the arguments. Return the network, and the sorted series with paired components."""
    if not 0 < len(all_series) <= MAX_SERIES_PER_REQUEST:
        raise InvalidRequestError(f"Choose from 1 to {MAX_SERIES_PER_REQUEST:,} series.")
    networks = {series.station.network for series in all_series}
    for network in networks:
        permissions.require_role(user, network, role)
    if len(networks) > 1:
        raise InvalidRequestError("These series lie in several networks.")
    if start.year not in VALID_YEARS or end.year not in VALID_YEARS or end < start:
        raise InvalidRequestError(
            f"A period runs forwards, between the years {VALID_YEARS[0]} and {VALID_YEARS[-1]}."
        )
    paired_series = filter(None, map(decision_log.find_paired_series, all_series))
    return networks.pop(), sorted(
        {*all_series, *paired_series}, key=lambda series: (series.key, series.pk)
    )


def _prepare_approvals(
    all_series: Sequence[Series], time_range: TimeRange
) -> tuple[ApprovalPreview, dict[int, Approval]]:
    """Return the preview, and the unsaved approvals by series id."""
    series_by_range = defaultdict(list)
    for series in all_series:
        series_by_range[calendar.align_to_series_days(series, time_range)].append(series)
    digest = hashlib.sha256()
    summaries_by_series = {}
    approvals_by_series = {}
    for aligned_range, range_series in series_by_range.items():
        timestamps = [aligned_range.start.timestamp(), aligned_range.last.timestamp()]
        for summary, approval, state in _build_approvals(range_series, aligned_range):
            series_id = summary.series.pk
            summaries_by_series[series_id] = summary
            approvals_by_series[series_id] = approval
            digest.update(hash_json([series_id, timestamps, approval.summary]).encode() + state)
    summaries = [summaries_by_series[series.pk] for series in all_series]
    return ApprovalPreview(summaries, digest.hexdigest()[:24]), approvals_by_series


def _build_approvals(
    all_series: Sequence[Series], time_range: TimeRange
) -> Iterator[tuple[ApprovalSummary, Approval, bytes]]:
    """Yield each series' summary, its unsaved approval, and its state as bytes to hash."""
    start, end = time_range.start, time_range.last
    selection = SeriesSelection(start, end)
    approved_by_series = guards.get_approved_periods(all_series)
    episodes_by_series = defaultdict(list)
    pending_episodes = queries.list_pending_episodes(all_series).filter_overlapping(start, end)
    for episode in pending_episodes.defer("rows").order_by("pk"):
        episodes_by_series[episode.series_id].append(episode)
    visits = (
        permissions.list_visible_visits(None)
        .filter_active()
        .filter(series__in=all_series, kind__in=MEASUREMENT_KINDS, time__range=(start, end))
    )
    discrepancy_counts = Counter(
        comparison.visit.series_id
        for comparison in compare_visits(visits)
        if comparison.has_discrepancy
    )
    held_counts = held_values.count_held_rows(all_series, start, end)
    for series in all_series:
        rows, published, is_unassessed = published_series.read_rows_with_assessments(
            series, selection, include_bands=False
        )
        # A value that a reviewer chose passes, even before its check.
        rows["flag"] = np.where(is_unassessed & published.is_reviewed, Flag.PASS, rows["flag"])
        rows = published_series.add_approvals_and_qualifiers(series, rows, selection)
        is_missing = np.isnan(rows["value"])
        episodes = episodes_by_series[series.pk]
        gap_count = sum(episode.is_gap for episode in episodes)
        present_rows = column_ops.take_rows(rows, ~is_missing)
        minimum, minimum_time = _find_extreme(present_rows, np.argmin)
        maximum, maximum_time = _find_extreme(present_rows, np.argmax)
        summary = ApprovalSummary(
            series=series,
            value_count=int((~is_missing).sum()),
            missing_count=int(is_missing.sum()),
            unchecked_count=int((is_unassessed & ~published.is_reviewed & ~rows["approved"]).sum()),
            open_fault_count=len(episodes) - gap_count,
            open_gap_count=gap_count,
            discrepancy_count=discrepancy_counts[series.pk],
            held_count=held_counts[series.pk],
            is_approved=time_ranges.is_range_covered(time_range, approved_by_series[series.pk]),
            minimum=minimum,
            minimum_time=minimum_time,
            maximum=maximum,
            maximum_time=maximum_time,
        )
        approval = Approval(
            series=series,
            start=start,
            end=end,
            summary=_serialize_summary(summary),
            flags=approved_rows.serialize_approved_flags(rows),
        )
        yield summary, approval, _serialize_state(rows, episodes)


def _serialize_state(rows: OutputRows, episodes: list[Episode]) -> bytes:
    """Return bytes that change whenever a row, a qualifier or a pending episode does."""
    episode_versions = [(episode.pk, episode.version) for episode in episodes]
    present_values = rows["value"][~np.isnan(rows["value"])]
    columns = (rows["times"], rows["channel"], rows["flag"], present_values)
    metadata_hash = hash_json([episode_versions, rows["qualifier"].tolist()]).encode()
    return metadata_hash + b"".join(column.tobytes() for column in columns)


def _find_extreme(
    rows: ValueRows, select_index: Callable[[Floats], np.intp]
) -> tuple[float | None, datetime | None]:
    """Return the value and time of the row that `select_index` selects, if `rows` has any."""
    if not column_ops.count_rows(rows):
        return None, None
    index = select_index(rows["value"])
    return float(rows["value"][index]), column_ops.to_datetime(rows["times"][index])


def _serialize_summary(summary: ApprovalSummary) -> dict[str, Any]:
    """Return the JSON for `Approval.summary`, whose keys are stored and public."""
    return {
        "values": summary.value_count,
        "missing": summary.missing_count,
        "unchecked": summary.unchecked_count,
        "open_faults": summary.open_fault_count,
        "open_gaps": summary.open_gap_count,
        "disagreeing": summary.discrepancy_count,
        "held": summary.held_count,
        "minimum": summary.minimum,
        "minimum_time": summary.minimum_time and summary.minimum_time.isoformat(),
        "maximum": summary.maximum,
        "maximum_time": summary.maximum_time and summary.maximum_time.isoformat(),
    }


def _save_approvals(user: User, approvals: list[Approval], comment: str) -> list[Approval]:
    """Save `approvals` as one batch, and clear the undecided episodes inside them."""
    decision_log.validate_comment(comment)
    batch = uuid.uuid4()
    for approval in approvals:
        approval.user = user
        approval.comment = comment
        approval.batch = batch
        undecided = approval.series.episodes.filter_undecided()
        undecided.filter(start__gte=approval.start, end__lte=approval.end).update(cleared=True)
    approvals = Approval.objects.bulk_create(approvals, batch_size=500)
    changed_ranges = [
        runs.ChangedRange(approval.series_id, approval.time_range) for approval in approvals
    ]
    _propagate_changes(approvals[0].series.station.network, changed_ranges)
    return approvals


def _propagate_changes(network: Network, changed_ranges: list[runs.ChangedRange]) -> None:
    """Update the change feed and the visits' episodes, and queue a check.

    The check removes episodes from an approved period, and restores them in a reopened one.
    """
    change_feed.record_changes(ChangeCause.APPROVAL, changed_ranges)
    runs.enqueue_run(network, changed_ranges=changed_ranges)
    # In this order, each series' earliest start is the last one written to the dict.
    latest_first = sorted(changed_ranges, key=lambda change: change.time_range.start, reverse=True)
    discrepancies.sync_discrepancies(
        {change.series_id: change.time_range.start for change in latest_first}
    )


def _build_remainder(original: Approval, time_range: TimeRange) -> Approval:
    """Build a copy of `original` for `time_range`, a part of it that stays approved."""
    return Approval(
        start=time_range.start,
        end=time_range.last,
        remainder_of=original,
        series_id=original.series_id,
        user_id=original.user_id,
        created=original.created,
        batch=original.batch,
        comment=original.comment,
        summary=original.summary,
        flags=original.flags,
    )
