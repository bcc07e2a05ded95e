"""Queries about an undo: the decisions that it includes, and later ones that overlap them."""

from collections import defaultdict
from dataclasses import replace

from stations.models import Action, Decision, Role
from stations.services import permissions
from stations.services.approval import guards
from stations.services.errors import ConflictError, InvalidRequestError
from stations.services.review import decision_log
from stations.services.review.preview import (
    DecisionPreview,
    compute_decision_preview,
    get_affected_range,
)
from stations.storage.selection import SeriesSelection


def preview_undo(
    user: permissions.Actor, decision: Decision, include_batch: bool = False
) -> DecisionPreview:
    """Return the effect of the undo on `decision.series`, with the later overlapping decisions."""
    series = decision.series
    permissions.require_role(user, series.station.network, Role.VIEWER)
    targets = list_undoable_decisions(decision, include_batch)
    guards.require_unlocked(targets)
    targets = [target for target in targets if target.series_id == series.pk]
    affected = _enclose_selections([get_affected_range(target) for target in targets])
    newest_first = (
        permissions.list_visible_decisions(user)
        .filter_active()
        .filter(series=series, pk__gt=decision.pk)
    )
    later_decisions = []
    for later in newest_first[::-1]:
        if (
            later not in targets
            and later.action != Action.QUALIFY
            and _is_overlapping(get_affected_range(later), affected)
        ):
            later_decisions.append(later)
            if later.action == Action.SHIFT:  # it moves the affected values to other times
                affected = _enclose_selections([affected, get_affected_range(later)])
    preview = compute_decision_preview(series, affected, excluded_decisions=targets)
    return replace(preview, later_decisions=later_decisions)


def list_undoable_decisions(decision: Decision, include_batch: bool) -> list[Decision]:
    """Return `decision` with those of its episode and paired component, or its active batch."""
    if decision.action == Action.UNDO:
        raise InvalidRequestError("An undo cannot be undone. Decide again.")
    batch_decisions = (
        permissions.list_visible_decisions(None)
        .filter(batch=decision.batch)
        .filter_active()
        .order_by("pk")
    )
    targets = list(batch_decisions if include_batch else batch_decisions.filter(pk=decision.pk))
    if not targets:
        undo = Decision.objects.get(undoes=decision)
        raise ConflictError(f"{undo.user} has already undone this decision.")
    if decision.episode_id and not include_batch:  # an accepted shift has two decisions
        same_episode = batch_decisions.filter(episode=decision.episode_id)
        targets += same_episode.exclude(pk=decision.pk)
    return targets + decision_log.find_paired_components(targets, batch_decisions)


def find_overridden_decision(decision: Decision, include_batch: bool) -> Decision | None:
    """Return the first decision of the undo, in any series, that a later decision overlaps."""
    targets = list_undoable_decisions(decision, include_batch)
    later_decisions = (
        permissions.list_visible_decisions(None)
        .filter_active()
        .filter(pk__gt=decision.pk, series__in={target.series_id for target in targets})
    )
    later_ranges = defaultdict(list)  # by series id
    for later in later_decisions:
        if later.batch != decision.batch and later.action != Action.QUALIFY:
            later_ranges[later.series_id].append(get_affected_range(later))
    for target in targets:
        affected = get_affected_range(target)
        if any(_is_overlapping(affected, other) for other in later_ranges[target.series_id]):
            return target
    return None


def is_bulk_decision(decision: Decision) -> bool:
    """Return whether the batch of `decision` has active decisions on several queue items.

    A queue item is an incident, or an episode that belongs to none.
    """
    id_pairs = (
        permissions.list_visible_decisions(None)
        .filter_active()
        .filter(batch=decision.batch, episode__isnull=False)
        .values_list("episode__incident", "episode")
    )
    queue_items = {
        (incident_id, None if incident_id else episode_id) for incident_id, episode_id in id_pairs
    }
    return len(queue_items) > 1


def _enclose_selections(selections: list[SeriesSelection]) -> SeriesSelection:
    """Return the smallest selection that contains the times and channels of all `selections`."""
    ends = [selection.end for selection in selections if selection.end]
    channel_lists = [selection.channels for selection in selections]  # empty means all channels
    return SeriesSelection(
        start=min((selection.start for selection in selections if selection.start), default=None),
        end=max(ends) if len(ends) == len(selections) > 0 else None,
        channels=sorted(set[int]().union(*channel_lists)) if all(channel_lists) else (),
    )


def _is_overlapping(left: SeriesSelection, right: SeriesSelection) -> bool:
    """Return whether two selections share both a time and a channel."""
    if left.channels and right.channels and set(left.channels).isdisjoint(right.channels):
        return False
    return left.time_range.overlaps_range(right.time_range)
