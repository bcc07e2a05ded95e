"""The only writer of decisions and undos, and lookups of a vector's other component."""

import uuid
from collections.abc import Iterable, Sequence

from django.contrib.auth.models import User
from django.db.models import QuerySet

from stations.models import ChangeCause, Decision, Episode, Series
from stations.services.approval import guards
from stations.services.errors import InvalidRequestError
from stations.services.publication import change_feed
from stations.services.review.preview import get_affected_range
from stations.services.scheduling import runs

MAX_COMMENT_CHARACTERS = 10_000


def write_decisions(user: User, decisions: Sequence[Decision], comment: str) -> list[Decision]:
    """Save `decisions` as one batch and queue a re-check. Call within `locks.lock_network`."""
    validate_comment(comment)
    guards.require_unlocked(decisions)
    batch = uuid.uuid4()
    for decision in decisions:
        decision.user = user
        decision.comment = comment
        decision.batch = batch
    changed_ranges = [
        runs.ChangedRange(decision.series_id, get_affected_range(decision).time_range)
        # An undo changes the same range as the decision that it undoes.
        for decision in (new.undoes or new for new in decisions)
    ]
    change_feed.record_changes(ChangeCause.DECISION, changed_ranges)
    runs.enqueue_run(decisions[0].series.station.network, changed_ranges=changed_ranges)
    return Decision.objects.bulk_create(decisions, batch_size=500)


def validate_comment(comment: str) -> None:
    """Raise `InvalidRequestError` if `comment` is too long or contains a NUL character."""
    if len(comment) > MAX_COMMENT_CHARACTERS or "\0" in comment:
        raise InvalidRequestError(
            f"A comment is plain text of at most {MAX_COMMENT_CHARACTERS:,} characters."
        )


def find_paired_series(series: Series) -> Series | None:
    """Return the other component of the vector, if `series` is a component of one."""
    if series.paired_variable is None:
        return None
    return series.station.series.filter(variable=series.paired_variable).first()


def find_paired_components[RecordT: (Episode, Decision)](
    records: Iterable[RecordT], candidates: QuerySet[RecordT]
) -> list[RecordT]:
    """Return the `candidates` with the extent of one of `records` in a vector's other component.

    Candidates that are already in `records` are excluded.
    """
    records = list(records)
    components = [record for record in records if record.series.paired_variable]
    if not components:
        return []
    candidates = candidates.filter(
        series__station__in={record.series.station_id for record in components},
        series__variable__in={record.series.paired_variable for record in components},
        start__in={record.start for record in components},
    ).exclude(pk__in=[record.pk for record in records])
    paired_keys = {build_extent_key(record, record.series.paired_variable) for record in components}
    return [
        candidate
        for candidate in candidates
        if build_extent_key(candidate, candidate.series.variable) in paired_keys
    ]


def build_extent_key(record: Episode | Decision, variable: str | None) -> tuple[object, ...]:
    """Build a hashable key from `variable` and the station, range and channels of `record`."""
    return record.series.station_id, variable, record.start, record.end, *record.channels
