"""Grouping of undecided episodes with a common cause into incidents."""

from collections import defaultdict
from collections.abc import Collection, Iterable, Iterator
from datetime import datetime, timedelta
from typing import NamedTuple

from django.db.models import Q, QuerySet
from scipy.cluster.hierarchy import DisjointSet

from analytics.core.assessment import FaultKind
from stations.models import Episode, Incident, Network
from stations.models.episode import EXTERNAL_KINDS

# Identical gaps at fewer stations, or with fewer steps, may coincide by chance.
MIN_OUTAGE_STATIONS = 3
MIN_OUTAGE_STEPS = 3
MIN_OVERLAP_FRACTION = 0.5  # intersection over union of the time ranges of two episodes
MAX_SPLIT_GAP_STEPS = 3  # between the two parts of a fault that `live_start` splits


class EpisodeRow(NamedTuple):
    """The fields of an episode that grouping needs. Thousands load faster than model instances."""

    start: datetime
    pk: int
    end: datetime
    row_count: int
    kind: str
    cause: str
    channels: list[int]
    is_live: bool
    incident_id: int | None
    series_id: int
    station_id: int
    step: timedelta | None

    @property
    def is_gap(self) -> bool:
        return self.kind == FaultKind.GAP.label

    @property
    def margin(self) -> timedelta:
        """The largest distance to another part of the same fault."""
        return MAX_SPLIT_GAP_STEPS * (self.step or timedelta())


# In the order of the fields of `EpisodeRow`.
_EPISODE_ROW_COLUMNS = (
    "start",
    "pk",
    "end",
    "count",
    "kind",
    "cause",
    "channels",
    "live",
    "incident",
    "series",
    "series__station",
    "series__summary__step",
)


def sync_incidents(network: Network, changed_ids: Collection[int]) -> None:
    """Regroup the episodes related to `changed_ids`, which are new, changed, cleared or decided.

    Call it within `locks.lock_network`.
    """
    network_episodes = Episode.objects.filter(series__station__network=network).exclude(
        kind__in=EXTERNAL_KINDS
    )
    frontier = (
        _load_episode_rows(network_episodes.filter(pk__in=changed_ids)) if changed_ids else []
    )
    if not frontier:
        return
    station_count = network.stations.count()
    candidates: dict[int, EpisodeRow] = {}
    visited_ids: set[int] = set()
    incident_ids: set[int] = set()
    # Breadth-first search, until no affected group gains an episode.
    while frontier:
        neighbours = _load_episode_rows(
            network_episodes.filter_undecided().filter(_build_neighbour_filter(frontier))
        )
        candidates |= {episode.pk: episode for episode in neighbours}
        visited_ids |= {episode.pk for episode in frontier}
        incident_ids |= {episode.incident_id for episode in frontier if episode.incident_id}
        groups = [
            group
            for group in _group_episodes(sorted(candidates.values()), station_count)
            if any(
                episode.pk in visited_ids or episode.incident_id in incident_ids
                for episode in group
            )
        ]
        frontier = [
            episode for group in groups for episode in group if episode.pk not in visited_ids
        ]
    _save_incidents(network, groups)
    Incident.objects.filter(pk__in=incident_ids, episodes=None).delete()


def _load_episode_rows(episodes: QuerySet[Episode]) -> list[EpisodeRow]:
    return list(map(EpisodeRow._make, episodes.values_list(*_EPISODE_ROW_COLUMNS)))


def _build_neighbour_filter(episodes: list[EpisodeRow]) -> Q:
    """Select a superset of the episodes that share a cause or an incident with `episodes`."""
    same_station = Q(
        series__station__in={episode.station_id for episode in episodes},
        end__gte=min(episode.start - episode.margin for episode in episodes),
        start__lte=max(episode.end + episode.margin for episode in episodes),
    )
    gap_starts = {episode.start for episode in episodes if episode.is_gap and not episode.channels}
    same_incident = Q(incident__in={episode.incident_id for episode in episodes} - {None})
    return same_station | Q(kind=FaultKind.GAP.label, start__in=gap_starts) | same_incident


def _group_episodes(episodes: list[EpisodeRow], station_count: int) -> list[list[EpisodeRow]]:
    """Return the connected components of `episodes`, where a common cause connects episodes."""
    components = DisjointSet(episode.pk for episode in episodes)
    for first, *other_episodes in _find_common_causes(episodes, station_count):
        for other in other_episodes:
            components.merge(first.pk, other.pk)
    groups = defaultdict(list)
    for episode in episodes:
        groups[components[episode.pk]].append(episode)
    return list(groups.values())


def _save_incidents(network: Network, groups: list[list[EpisodeRow]]) -> None:
    """Save an incident for each group of several episodes, reusing one of their incident ids."""
    incident_groups = [group for group in groups if len(group) > 1]
    reason_episodes = Episode.objects.filter(
        pk__in=[
            episode.pk for group in incident_groups for episode in _select_reason_episodes(group)
        ]
    )
    episodes_by_id = reason_episodes.select_related("series__station").defer("rows").in_bulk()
    reusable_ids = {episode.incident_id for group in incident_groups for episode in group} - {None}
    incidents = []
    for group in incident_groups:
        pk = next(
            (episode.incident_id for episode in group if episode.incident_id in reusable_ids), None
        )
        reusable_ids.discard(pk)
        reason = _format_reason(
            group, [episodes_by_id[episode.pk] for episode in _select_reason_episodes(group)]
        )
        incidents.append(Incident(pk=pk, network=network, reason=reason))
    Incident.objects.bulk_create(
        incidents, update_conflicts=True, unique_fields=["pk"], update_fields=["reason"]
    )
    reassigned = [
        Episode(pk=episode.pk, incident=incident)
        for group, incident in zip(incident_groups, incidents, strict=True)
        for episode in group
        if episode.incident_id != incident.pk
    ]
    Episode.objects.bulk_update(reassigned, ["incident"], batch_size=200)
    ungrouped_ids = [group[0].pk for group in groups if len(group) == 1 and group[0].incident_id]
    Episode.objects.filter(pk__in=ungrouped_ids).update(incident=None)


def _find_common_causes(
    episodes: list[EpisodeRow], station_count: int
) -> Iterator[list[EpisodeRow]]:
    """Yield lists of episodes with a common cause.

    They have the same `cause` at one station, are simultaneous at one station, or are identical
    gaps at several stations.
    """
    by_stated_cause = defaultdict(list)
    by_location = defaultdict(list)
    gaps_by_range = defaultdict(list)
    for episode in episodes:
        station_key = (episode.station_id, episode.is_gap)
        if episode.cause:
            by_stated_cause[*station_key, episode.cause].append(episode)
        else:
            by_location[*station_key, *episode.channels].append(episode)
            if episode.is_gap and not episode.channels:
                gaps_by_range[episode.start, episode.end].append(episode)
    yield from by_stated_cause.values()
    for colocated in by_location.values():
        yield from _find_simultaneous_pairs(colocated)
    for gaps in gaps_by_range.values():
        gap_station_count = len({episode.station_id for episode in gaps})
        is_long = gaps[0].row_count >= MIN_OUTAGE_STEPS
        is_majority = 2 * gap_station_count > station_count
        if gap_station_count >= MIN_OUTAGE_STATIONS and (is_long or is_majority):
            yield gaps


def _find_simultaneous_pairs(episodes: Iterable[EpisodeRow]) -> Iterator[list[EpisodeRow]]:
    """Yield the related pairs of one station's `episodes`, which are sorted by start.

    A pair is two variables that fail together, or the two parts of a fault that `live_start`
    splits.
    """
    active: list[EpisodeRow] = []
    for later in episodes:
        active = [earlier for earlier in active if earlier.end + earlier.margin >= later.start]
        for earlier in active:
            intersection = min(earlier.end, later.end) - later.start
            union = max(earlier.end, later.end) - earlier.start
            if earlier.series_id == later.series_id:
                if later.is_live and not earlier.is_live:
                    yield [earlier, later]
            elif intersection >= union * MIN_OVERLAP_FRACTION:
                yield [earlier, later]
        active.append(later)


def _select_reason_episodes(group: list[EpisodeRow]) -> list[EpisodeRow]:
    """Return the episodes that the incident's reason is built from: none if it has several
    stations.
    """
    return group if len({episode.station_id for episode in group}) == 1 else []


def _format_reason(group: list[EpisodeRow], episodes: list[Episode]) -> str:
    """Describe the incident of `group`. `episodes` are those of `_select_reason_episodes`."""
    if not episodes:
        station_count = len({episode.station_id for episode in group})
        return f"{station_count} stations have no values for the same period."
    *other_labels, last_label = sorted({episode.series.label for episode in episodes})
    if episodes[0].cause or episodes[0].series.paired_variable or not other_labels:
        return max(episodes, key=lambda episode: episode.severity).reason
    predicate = "are missing" if episodes[0].is_gap else "look wrong"
    station = episodes[0].series.station.label
    return f"At {station}, {', '.join(other_labels)} and {last_label} {predicate} at the same time."
