"""Actions on the review queue: deciding and snoozing episodes, undoing, and labelling waves."""

from collections import Counter, defaultdict
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass
from datetime import datetime

import numpy as np
from django.contrib.auth.models import User
from django.db.models import Exists, OuterRef, Subquery
from django.utils import timezone

from stations.models import Action, Approval, Decision, Episode, Event, EventStatus, Network, Role
from stations.models.episode import STALE_KIND, VISIT_KIND, EpisodeQuerySet
from stations.services import locks, permissions
from stations.services.errors import ConflictError, InvalidRequestError, NotFoundError
from stations.services.publication import published_series
from stations.services.publication.replay import is_equal_or_both_nan
from stations.services.review import decision_log, shifts, undo
from stations.services.scheduling import runs
from stations.services.visits import discrepancies
from stations.storage import arrow_codec, column_ops
from stations.storage.arrow_codec import SuggestionRows
from stations.storage.selection import SeriesSelection

MAX_EPISODES_PER_REQUEST = 5000
EPISODE_ACTIONS = (Action.ACCEPT, Action.KEEP, Action.REJECT)


@dataclass(frozen=True)
class BulkAcceptPreview:
    """The episodes that a bulk accept would include, and the number that it would exclude."""

    versions: dict[int, int]  # of the episodes to accept, by id
    value_count: int  # suggestions in those episodes
    excluded_counts: dict[str, int]  # episodes, by reason


def accept_episode(
    user: User, episode: Episode, version: int | None = None, comment: str = ""
) -> Decision:
    """Publish the episode's suggestions instead of its values, and offset a lasting shift."""
    return decide_episodes(user, Action.ACCEPT, {episode.pk: version}, comment)[0]


def keep_episode(
    user: User, episode: Episode, version: int | None = None, comment: str = ""
) -> Decision:
    """Confirm the episode's values as valid, or leave its gap unfilled."""
    return decide_episodes(user, Action.KEEP, {episode.pk: version}, comment)[0]


def reject_episode(
    user: User, episode: Episode, version: int | None = None, comment: str = ""
) -> Decision:
    """Publish no value for the episode's period."""
    return decide_episodes(user, Action.REJECT, {episode.pk: version}, comment)[0]


def decide_episodes(
    user: User, action: str, versions: Mapping[int, int | None], comment: str = ""
) -> list[Decision]:
    """Apply `action` to episodes atomically, and to the other component of each vector.

    `versions` maps each episode's id to the version that the user saw, or to None to skip that
    check. Episodes to which the action does not apply are skipped.
    """
    if action not in EPISODE_ACTIONS:
        raise InvalidRequestError("An episode is accepted, kept or rejected.")
    versions = {int(episode_id): version for episode_id, version in versions.items()}
    with locks.lock_network(_get_authorized_network(user, list(versions))):
        all_episodes = Episode.objects.select_related("series__station__network", "decision__user")
        episodes = list(all_episodes.filter(pk__in=versions).order_by("pk"))
        for episode in episodes:
            _require_open(episode, versions[episode.pk])
        episodes += decision_log.find_paired_components(episodes, all_episodes.filter_undecided())
        episodes = _select_applicable_episodes(action, episodes)
        _require_unchanged(episodes)
        decisions = [_build_decision(action, episode) for episode in episodes]
        if action == Action.REJECT:
            decisions += _build_paired_rejections(episodes)
        shift_episodes = [episode for episode in episodes if episode.shift]
        if action == Action.ACCEPT:  # replayed last, so that they also apply to later suggestions
            decisions += map(shifts.build_offset_decision, shift_episodes)
        decisions = decision_log.write_decisions(user, decisions, comment)
        new_decision = Decision.objects.filter(
            batch=decisions[0].batch, action=action, episode=OuterRef("pk")
        )
        decided_episodes = Episode.objects.filter(pk__in=[episode.pk for episode in episodes])
        decided_episodes.update(decision=Subquery(new_decision.values("pk")))
        shifts.sync_unsettled_periods([episode.series_id for episode in shift_episodes])
    return decisions


def preview_bulk_accept(user: User, episodes: EpisodeQuerySet) -> BulkAcceptPreview:
    """Select those of `episodes` that may be accepted without individual review."""
    open_episodes = (
        episodes.filter_open()
        .filter(pk__in=permissions.list_visible_episodes(user).values("pk"))
        .order_by_priority()
    )
    candidates = list(open_episodes.values_list("pk", "version", "suggestions", "peak", "incident"))
    shift_ids = set(open_episodes.exclude(shift=0).values_list("pk", flat=True))
    approved_ids = _find_ids_overlapping_approvals(open_episodes)
    # An incident, such as the two components of a vector, is accepted or excluded as a unit.
    peak_episodes = Episode.objects.filter_undecided().filter(
        peak=True, incident__in=open_episodes.values("incident")
    )
    peak_incident_ids = set(peak_episodes.values_list("incident", flat=True))
    versions: dict[int, int] = {}
    value_count = 0
    excluded_counts = Counter[str]()
    for episode_id, version, suggestion_count, is_peak, incident_id in candidates:
        if not suggestion_count:
            excluded_counts["no suggestion"] += 1
        elif episode_id in approved_ids:
            excluded_counts["in an approved period"] += 1
        elif episode_id in shift_ids:
            excluded_counts["a lasting shift"] += 1
        elif is_peak or incident_id in peak_incident_ids:
            excluded_counts["at a peak or a record"] += 1
        elif len(versions) == MAX_EPISODES_PER_REQUEST:
            excluded_counts[f"beyond the first {MAX_EPISODES_PER_REQUEST:,}"] += 1
        else:
            versions[episode_id] = version
            value_count += suggestion_count
    return BulkAcceptPreview(versions, value_count, dict(excluded_counts))


def snooze_episodes(user: User, episodes: Iterable[Episode], until: datetime | None) -> None:
    """Hide `episodes` from every user's queue until the time `until`. None ends the snooze."""
    episode_ids = [episode.pk for episode in episodes]
    with locks.lock_network(_get_authorized_network(user, episode_ids)):
        if until is not None and until <= timezone.now():
            raise InvalidRequestError("Snooze until a time in the future.")
        visible_episodes = permissions.list_visible_episodes(user)
        stored_episodes = list(visible_episodes.filter(pk__in=episode_ids))
        for episode in stored_episodes:
            _require_open(episode, None)
        paired_episodes = decision_log.find_paired_components(
            stored_episodes, visible_episodes.filter_undecided()
        )
        episode_ids += [episode.pk for episode in paired_episodes]
        Episode.objects.filter(pk__in=episode_ids).update(snoozed_until=until)


def undo_decision(user: User, decision: Decision, comment: str = "") -> Decision:
    """Undo `decision` in both components of a vector. Earlier and later decisions stay active."""
    return undo_decisions(user, decision, comment, include_batch=False)[0]


def undo_batch(user: User, decision: Decision, comment: str = "") -> list[Decision]:
    """Undo every active decision in the batch of `decision`."""
    return undo_decisions(user, decision, comment, include_batch=True)


def undo_decisions(
    user: User, decision: Decision, comment: str, include_batch: bool
) -> list[Decision]:
    """Undo `decision`, or its entire batch, and return one undo for each undone decision."""
    network = decision.series.station.network
    permissions.require_role(user, network, Role.REVIEWER)
    with locks.lock_network(network):
        targets = undo.list_undoable_decisions(decision, include_batch)
        Episode.objects.filter(decision__in=targets).update(decision=None)
        undos = decision_log.write_decisions(user, list(map(_build_undo, targets)), comment)
        discrepancies.sync_discrepancies(
            dict.fromkeys(target.series_id for target in targets if target.visit_id)
        )
        shifts.sync_unsettled_periods([target.series_id for target in targets])
        return undos


def label_event(user: User, event: Event, status: str) -> Event:
    """Confirm or dismiss an internal wave, or remove its label, and queue a refit with it."""
    network = event.series.station.network
    permissions.require_role(user, network, Role.REVIEWER)
    if status not in EventStatus.values:
        raise InvalidRequestError("A wave's status is confirmed, dismissed or detected.")
    with locks.lock_network(network):
        stored = permissions.list_visible_events(user).filter(pk=event.pk).first()
        if stored is None:
            raise ConflictError("The last check no longer finds this wave.")
        if stored.user not in (None, user) and status not in (stored.status, EventStatus.DETECTED):
            raise ConflictError(f"{stored.user} has already {stored.status} this wave.")
        is_labelled = status != EventStatus.DETECTED
        stored.status = status
        stored.user = user if is_labelled else None
        stored.labelled = timezone.now() if is_labelled else None
        stored.save()
        runs.enqueue_run(network, refit=True, changed_ranges=[runs.ChangedRange(stored.series_id)])
    return stored


def _find_ids_overlapping_approvals(episodes: EpisodeQuerySet) -> set[int]:
    """Return the ids of the episodes that overlap an approved period. The next check trims them."""
    approvals = Approval.objects.filter_active().filter(
        series=OuterRef("series"), start__lte=OuterRef("end"), end__gte=OuterRef("start")
    )
    return set(episodes.filter(Exists(approvals)).values_list("pk", flat=True))


def _get_authorized_network(user: User, episode_ids: Sequence[int]) -> Network:
    """Return the network that all the episodes must share, and in which `user` must review."""
    if not 0 < len(episode_ids) <= MAX_EPISODES_PER_REQUEST:
        raise InvalidRequestError(f"Choose from 1 to {MAX_EPISODES_PER_REQUEST:,} episodes.")
    episodes = permissions.list_visible_episodes(user).filter(pk__in=episode_ids)
    network_ids = list(episodes.values_list("series__station__network", flat=True))
    if len(network_ids) < len(set(episode_ids)):
        raise NotFoundError("Not found.")
    if len(set(network_ids)) > 1:
        raise InvalidRequestError("These episodes belong to different networks.")
    network = Network.objects.get(pk=network_ids[0])
    permissions.require_role(user, network, Role.REVIEWER)
    return network


def _require_open(episode: Episode, expected_version: int | None) -> None:
    """Raise `ConflictError` if `episode` is decided, cleared or at another version."""
    if episode.decision:
        raise ConflictError(f"{episode.decision.user} has already {episode.status} this episode.")
    if episode.cleared:
        raise ConflictError("The last check no longer finds this episode.")
    if expected_version is not None and expected_version != episode.version:
        raise ConflictError("A re-check has changed this episode. Look at it again.")


def _select_applicable_episodes(action: str, episodes: list[Episode]) -> list[Episode]:
    """Return the episodes to which `action` applies. Raise if there are none."""
    if action == Action.ACCEPT:
        episodes = [episode for episode in episodes if episode.suggestions]
        if not episodes:
            raise InvalidRequestError("There is no suggestion to accept for this episode.")
    elif action == Action.REJECT:
        episodes = [episode for episode in episodes if not _is_missing_data(episode)]
        if not episodes:
            raise InvalidRequestError(
                "A gap has no values to reject. Accept its suggestion, or keep it."
            )
    return episodes


def _require_unchanged(episodes: list[Episode]) -> None:
    """Raise `ConflictError` if an import or a range decision changed rows after their check."""
    episodes_by_series = defaultdict(list)
    for episode in episodes:
        episodes_by_series[episode.series].append(episode)
    selection = SeriesSelection(
        min(episode.start for episode in episodes), max(episode.end for episode in episodes)
    )
    all_published = published_series.iterate_published_series(list(episodes_by_series), selection)
    for series_episodes, published in zip(episodes_by_series.values(), all_published, strict=True):
        for episode in series_episodes:
            snapshot = arrow_codec.deserialize_columns(episode.rows, SuggestionRows)
            current_values = column_ops.look_up_column(snapshot, published.columns, "value", np.nan)
            if not is_equal_or_both_nan(current_values, snapshot["value"]).all():
                raise ConflictError(
                    "These values have changed since the last check. Wait for the next one."
                )
            # A visit may disagree with a value that is already reviewed.
            if published.look_up_reviewed(snapshot).any() and episode.kind != VISIT_KIND:
                raise ConflictError(
                    "Part of this episode is already decided. Wait for the next check."
                )


def _is_missing_data(episode: Episode) -> bool:
    return episode.is_gap or episode.kind == STALE_KIND


def _build_decision(action: str, episode: Episode) -> Decision:
    """Build an unsaved decision on `episode`, with the rows that its replay needs."""
    decision = Decision(
        action=action,
        episode=episode,
        series=episode.series,
        channels=episode.channels,
        start=episode.start,
        end=episode.end,
        count=episode.count,
    )
    if action == Action.ACCEPT:
        snapshot = arrow_codec.deserialize_columns(episode.rows, SuggestionRows)
        suggested_rows = column_ops.take_rows(snapshot, ~np.isnan(snapshot["suggested"]))
        decision.rows = arrow_codec.serialize_columns(suggested_rows)
        decision.count = episode.suggestions
    elif action == Action.KEEP or len(episode.channels) > 1:
        decision.rows = episode.rows
    if action == Action.KEEP and _is_missing_data(episode):
        decision.parameters = {"gap": True}
    return decision


def _build_paired_rejections(episodes: list[Episode]) -> list[Decision]:
    """Build rejections of the vector components that have no episode in `episodes`.

    A vector is unusable without one of its components, so both are rejected.
    """
    covered_keys = {
        decision_log.build_extent_key(episode, episode.series.variable) for episode in episodes
    }
    rejections = []
    for episode in episodes:
        if decision_log.build_extent_key(episode, episode.series.paired_variable) in covered_keys:
            continue
        if paired_series := decision_log.find_paired_series(episode.series):
            rejection = _build_decision(Action.REJECT, episode)
            rejection.series = paired_series
            rejection.episode = None
            rejections.append(rejection)
    return rejections


def _build_undo(target: Decision) -> Decision:
    return Decision(
        action=Action.UNDO,
        undoes=target,
        series=target.series,
        episode_id=target.episode_id,
        channels=target.channels,
        start=target.start,
        end=target.end,
        count=target.count,
    )
