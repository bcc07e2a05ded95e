"""Partitioning a network into groups of nearby stations, each small enough for one model.

A group assesses its target series. Its halo is nearby series of other groups, which serve only as
predictors. The web process imports this module, so it must not load numba or torch.
"""

from collections import defaultdict
from collections.abc import Collection, Iterable, Mapping, Sequence
from dataclasses import dataclass
from math import ceil
from typing import Annotated, NamedTuple

import numpy as np

from analytics.core.arrays import Floats
from analytics.core.schema import Stored
from analytics.core.series import Key, Series, Site
from analytics.core.settings import Settings
from analytics.family import FamilyName, get_family_name
from analytics.numerics.distance import compute_distances_km

# A full group, of weight 1, has this many:
CONTINUOUS_SERIES_PER_GROUP = 32
DAILY_GAUGES_PER_GROUP = 500
SUBDAILY_GAUGES_PER_GROUP = 100
MAX_GROUP_WEIGHT = 1.5  # a heavier group is split

# The most rows of one member that a fit receives:
MAX_SAMPLE_ROWS = 200_000
MAX_MULTICHANNEL_SAMPLE_ROWS = 4_000_000

_MAX_HALO_WEIGHTS = {FamilyName.CONTINUOUS: 0.25, FamilyName.RAINFALL: 0.5}
_MAX_HALO_RANK = 12  # a halo series must be among this many nearest neighbours of a target
_MIN_DAILY_INTERVAL_SECONDS = 43_200


class GroupMember(NamedTuple):
    """One variable at one station, with all its channels (depths or cells)."""

    key: Key  # without a channel
    site: Site
    channel: str = ""  # any one of its channels
    channel_count: int = 1
    mean_interval_seconds: float = 0

    @property
    def family(self) -> FamilyName:
        return get_family_name(self.key._replace(channel=self.channel))

    @property
    def weight(self) -> float:
        """The fraction of a group that this member fills."""
        match self.family:
            case FamilyName.CONTINUOUS:
                return self.channel_count / CONTINUOUS_SERIES_PER_GROUP
            case FamilyName.RAINFALL:
                is_daily = self.mean_interval_seconds > _MIN_DAILY_INTERVAL_SECONDS
                return 1 / (DAILY_GAUGES_PER_GROUP if is_daily else SUBDAILY_GAUGES_PER_GROUP)
            case FamilyName.CURRENTS:
                return 0  # a grid is never split

    def can_share_group(self, other: GroupMember) -> bool:
        """Test for the same family and, since each radar grid is one group, the same grid."""
        family = self.family
        is_same_station = self.key.station == other.key.station
        return family is other.family and (family is not FamilyName.CURRENTS or is_same_station)


@dataclass(frozen=True)
class SeriesGroup:
    target_keys: Annotated[list[Key], Stored("target_series")]
    halo_keys: Annotated[list[Key], Stored("halo_series")]
    # The earlier group whose classifiers and shared weights this one reuses:
    base_group_index: Annotated[int | None, Stored("base_group")]


def partition_network(
    members: Iterable[GroupMember],
    settings: Settings,
    previous_groups: Sequence[Collection[Key]] = (),
) -> list[SeriesGroup]:
    """Partition `members` into groups.

    `previous_groups` holds the target keys of an earlier partition. Each keeps its index and,
    unless it is too heavy, its members.
    """
    members_by_key = {member.key: member for member in sorted(members, key=lambda item: item.key)}
    clusters = [[members_by_key[key] for key in sorted(keys)] for keys in previous_groups]
    assigned_keys = {key for keys in previous_groups for key in keys}
    for member in members_by_key.values():
        if member.key not in assigned_keys:
            index = _find_cluster_index(member, clusters, len(previous_groups))
            if index is None:
                clusters.append([member])
            else:
                clusters[index].append(member)
    for index, cluster in enumerate(clusters.copy()):
        weight = round(_sum_weights(cluster), 6)
        if weight > MAX_GROUP_WEIGHT:
            clusters[index], *new_clusters = _bisect_members(cluster, ceil(weight))
            clusters += new_clusters

    groups: list[SeriesGroup] = []
    for cluster in clusters:
        target_keys = sorted(member.key for member in cluster)
        halo_keys = _select_halo(cluster, members_by_key, settings) if cluster else []
        is_continuous = bool(cluster) and cluster[0].family is FamilyName.CONTINUOUS
        base_group_index = _find_base_group(target_keys, groups) if is_continuous else None
        groups.append(SeriesGroup(target_keys, halo_keys, base_group_index))
    return groups


def list_group_members(network: Iterable[Series]) -> list[GroupMember]:
    """Return a member for each station and variable that has rows."""
    series_with_rows = [series for series in network if len(series.times)]
    channels_by_station = defaultdict(set)  # a station's variables share their channels
    for series in series_with_rows:
        if series.key.channel:
            channels_by_station[series.key.station].add(series.key.channel)
    members = []
    for key, channel_series in group_series_by_member(series_with_rows).items():
        site, channel = channel_series[0].site, channel_series[0].key.channel
        channel_count = len(channels_by_station[key.station]) if channel else 1
        start = min(series.times[0] for series in channel_series)
        end = max(series.times[-1] for series in channel_series)
        row_count = sum(len(series.times) for series in channel_series)
        mean_interval_seconds = float((end - start) / np.timedelta64(1, "s") / row_count)
        members.append(GroupMember(key, site, channel, channel_count, mean_interval_seconds))
    return members


def group_series_by_member(network: Iterable[Series]) -> dict[Key, list[Series]]:
    """Group series by their key without its channel."""
    series_by_member = defaultdict(list)
    for series in network:
        series_by_member[series.key._replace(channel="")].append(series)
    return series_by_member


def select_training_sample(channels: Sequence[Series]) -> list[Series]:
    """Return the newest rows of one member's series. A fit reads no older ones."""
    is_multichannel = any(series.key.channel for series in channels)
    max_rows = MAX_MULTICHANNEL_SAMPLE_ROWS if is_multichannel else MAX_SAMPLE_ROWS
    if sum(len(series.times) for series in channels) <= max_rows:
        return list(channels)
    times = np.concatenate([series.times for series in channels])
    start = np.partition(times, -max_rows)[-max_rows]
    samples = (series.select_time_range(start, None) for series in channels)
    return [sample for sample in samples if len(sample.times)]


def _sum_weights(members: Iterable[GroupMember]) -> float:
    return sum(member.weight for member in members)


def _find_cluster_index(
    member: GroupMember, clusters: list[list[GroupMember]], previous_count: int
) -> int | None:
    """Find the compatible cluster with the member's station, or else with the nearest station.

    The first `previous_count` clusters existed before. A new one takes its whole family.
    """
    indices = [
        index
        for index, cluster in enumerate(clusters)
        if cluster and member.can_share_group(cluster[0])
    ]
    if not indices:
        return None
    if len(indices) == 1 or indices[0] >= previous_count:
        return indices[0]
    neighbours = [
        (index, neighbour) for index in reversed(indices) for neighbour in clusters[index]
    ]
    sites = [neighbour.site for _, neighbour in neighbours]
    [distances] = np.nan_to_num(compute_distances_km([member.site], sites), nan=np.inf)
    distances[[neighbour.key.station == member.key.station for _, neighbour in neighbours]] = -1
    return neighbours[distances.argmin()][0]


def _bisect_members(members: list[GroupMember], cluster_count: int) -> list[list[GroupMember]]:
    """Bisect the longest axis recursively, into clusters of equal weight and whole stations."""
    members_by_station = defaultdict(list)
    for member in members:
        members_by_station[member.key.station].append(member)
    if cluster_count == 1 or len(members_by_station) == 1:
        return [members]
    stations = [members_by_station[code] for code in sorted(members_by_station)]
    positions = _project_onto_longest_axis([station[0].site for station in stations])
    stations = [stations[index] for index in positions.argsort(kind="stable")]
    weights = np.cumsum([_sum_weights(station) for station in stations])
    left_count = cluster_count // 2
    split = int(np.abs(weights[:-1] - weights[-1] * left_count / cluster_count).argmin()) + 1
    left = [member for station in stations[:split] for member in station]
    right = [member for station in stations[split:] for member in station]
    return _bisect_members(left, left_count) + _bisect_members(right, cluster_count - left_count)


def _project_onto_longest_axis(sites: Sequence[Site]) -> Floats:
    """Return positions on the line between two distant sites. NaN (no coordinates) sorts last."""
    located = [site for site in sites if site.has_coordinates]
    if not located:
        return np.zeros(len(sites))
    first = located[compute_distances_km(located[:1], located).argmax()]
    second = located[compute_distances_km([first], located).argmax()]
    from_first, from_second = compute_distances_km([first, second], sites)
    return np.round(from_first**2 - from_second**2, 3)


def _select_halo(
    cluster: list[GroupMember], members_by_key: Mapping[Key, GroupMember], settings: Settings
) -> list[Key]:
    """Select outside series of the cluster's variables, by their neighbour rank to any target."""
    target_keys = {member.key for member in cluster}
    candidates = []
    for variable in sorted({key.variable for key in target_keys}):
        members = [
            member
            for member in members_by_key.values()
            if member.key.variable == variable
            and member.site.has_coordinates
            and not member.channel
        ]
        target_sites = [member.site for member in members if member.key in target_keys]
        if not target_sites:
            continue
        distances = compute_distances_km(target_sites, [member.site for member in members])
        ranks = distances.argsort(kind="stable").argsort().min(axis=0)
        candidates += [
            (rank, distance, member.key)
            for member, rank, distance in zip(members, ranks, distances.min(axis=0), strict=True)
            if rank <= _MAX_HALO_RANK and member.key not in target_keys
        ]
    keys = [key for _, _, key in sorted(candidates)]
    total_weights = np.cumsum([members_by_key[key].weight for key in keys]).round(6)
    max_weight = _MAX_HALO_WEIGHTS.get(cluster[0].family, 0)
    halo_keys = set(keys[: np.searchsorted(total_weights, max_weight, "right")])
    # The configured inputs of a wave series are included at any distance.
    for wave_config in settings.waves:
        if Key(wave_config.station, wave_config.variable) in target_keys:
            input_keys = {Key(source.station, source.variable) for source in wave_config.inputs}
            halo_keys |= input_keys & members_by_key.keys()
    return sorted(halo_keys - target_keys)


def _find_base_group(target_keys: list[Key], earlier_groups: list[SeriesGroup]) -> int | None:
    """Find the first group that trains its own classifiers and has all the targets' variables."""
    variables = {key.variable for key in target_keys}
    for index, group in enumerate(earlier_groups):
        group_variables = {key.variable for key in group.target_keys}
        if group.base_group_index is None and variables <= group_variables:
            return index
    return None
