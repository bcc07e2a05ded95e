"""Synchronisation of a network's stored groups with its series, positions and settings."""

from collections import defaultdict

from analytics import partitioning
from analytics.core.channels import format_cell_name
from analytics.core.settings import Settings
from analytics.partitioning import GroupMember
from stations.models import Channel, Group, Network, Series, SeriesLayout
from stations.storage.hashing import hash_json


def sync_groups(network: Network) -> list[Group]:
    """Partition `network`, save its groups, and return those that now need a new model.

    Call it within `locks.lock_network`.
    """
    settings = network.effective_settings
    groups = list(network.groups.all())
    depths_by_station = defaultdict(list)
    depth_channels = Channel.objects.filter(station__network=network).exclude(depth=None)
    for code, name in depth_channels.order_by("name").values_list("station__code", "name"):
        depths_by_station[code].append(name)
    members = {
        series.pk: _build_member(series, depths_by_station[series.station.code])
        for series in Series.objects.filter(station__network=network).select_related("station")
    }
    ids_by_key = {member.key: pk for pk, member in members.items()}
    previous_target_keys = [
        [members[pk].key for pk in group.target_series_ids if pk in members] for group in groups
    ]
    previous_groups = {pk: group for group in groups for pk in group.target_series_ids}

    changed_groups = []
    partitions = partitioning.partition_network(members.values(), settings, previous_target_keys)
    for index, partition in enumerate(partitions):
        target_ids = [ids_by_key[key] for key in partition.target_keys]
        halo_ids = [ids_by_key[key] for key in partition.halo_keys]
        if index == len(groups):
            parent = next((previous_groups[pk] for pk in target_ids if pk in previous_groups), None)
            groups.append(_build_group(network, parent))
        group = groups[index]
        group_members = [members[pk] for pk in target_ids + halo_ids]
        config_hash = _hash_config(settings, group_members, len(target_ids), depths_by_station)
        base_index = partition.base_group_index
        base_group_id = None if base_index is None else groups[base_index].pk
        if (config_hash, base_group_id) != (group.config_hash, group.base_group_id):
            if config_hash != group.config_hash:
                changed_groups.append(group)
            group.target_series_ids = target_ids
            group.halo_series_ids = halo_ids
            group.config_hash = config_hash
            group.base_group_id = base_group_id
            group.save()
    return changed_groups


def _build_member(series: Series, depth_names: list[str]) -> GroupMember:
    """Describe `series` for partitioning. One placeholder cell represents a whole grid."""
    if series.layout == SeriesLayout.DEPTHS and depth_names:
        channel_names = depth_names
    elif series.layout == SeriesLayout.CELLS:
        channel_names = [format_cell_name(0, 0)]
    else:
        channel_names = [""]
    seconds = (series.end - series.start).total_seconds() if series.start and series.end else 0
    seconds_per_row = seconds / (series.count or 1)
    return GroupMember(
        series.key, series.station.site, channel_names[0], len(channel_names), seconds_per_row
    )


def _build_group(network: Network, parent: Group | None) -> Group:
    """Build a group that uses the model of `parent`, from which it is split, until it is fitted."""
    if not parent:
        return Group(network=network)
    return Group(
        network=network,
        model_id=parent.model_id,
        live_start=parent.live_start,
        live_received_at=parent.live_received_at,
    )


def _hash_config(
    settings: Settings,
    members: list[GroupMember],
    target_count: int,
    depths_by_station: dict[str, list[str]],
) -> str:
    """Hash the settings and members of a group. A change of the hash requires a refit.

    One model serves all cells of a grid, so a new cell does not change it.
    """
    stations = {member.key.station for member in members}
    excluded = [pair for pair in settings.excluded if stations.issuperset(pair)]
    group_settings = settings.model_copy(update={"excluded": excluded})
    # Without defaults, so that adding a setting refits nothing.
    overrides = group_settings.model_dump(mode="json", by_alias=True, exclude_defaults=True)
    rows = []
    for key, site, channel, *_ in members:
        position = site.latitude, site.longitude, site.elevation
        rows.append([key.station, key.variable, *position, channel, depths_by_station[key.station]])
    return hash_json({"settings": overrides, "members": rows, "target_count": target_count})
