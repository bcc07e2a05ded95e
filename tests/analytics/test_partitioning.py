"""Tests of partitioning a network into groups."""

import numpy as np
import pytest

from analytics import partitioning
from analytics.core.series import Key, Series, Site
from analytics.core.settings import Settings
from analytics.numerics.distance import compute_distances_km
from analytics.partitioning import GroupMember

SECONDS_PER_DAY = 86_400


def build_random_members(station_count, variables=("water_level",), **fields):
    """Return members at random positions in a region that spans the date line."""
    coordinates = np.random.default_rng(0).uniform([45, 175], [50, 185], (station_count, 2))
    return [
        GroupMember(
            Key(f"S{index:04}", variable),
            Site("", latitude, (longitude + 180) % 360 - 180),
            **fields,
        )
        for index, (latitude, longitude) in enumerate(coordinates)
        for variable in variables
    ]


def partition_members(members, previous_groups=()):
    return partitioning.partition_network(members, Settings(), previous_groups)


def test_small_network_has_one_group_per_family():
    grid = [
        GroupMember(Key("G", variable), Site(), channel="1,2", channel_count=5000)
        for variable in ("eastward_current", "gdop")
    ]
    gauges = build_random_members(700, ["rainfall"], mean_interval_seconds=SECONDS_PER_DAY)
    groups = partition_members(build_random_members(48) + gauges + grid)
    assert sorted(len(group.target_keys) for group in groups) == [2, 48, 700]
    assert all(not group.halo_keys and group.base_group_index is None for group in groups)


def test_each_radar_grid_is_separate_group():
    keys = [Key(station, "eastward_current") for station in ("G", "H")]
    groups = partition_members([GroupMember(key, Site(), channel="1,2") for key in keys])
    assert [group.target_keys for group in groups] == [[key] for key in keys]


def test_large_network_is_split_by_station_into_compact_groups_with_nearby_halo():
    members = build_random_members(500, ["water_level", "discharge"])
    sites = {member.key: member.site for member in members}
    groups = partition_members(members)
    assert groups == partition_members(members[::-1])
    assert sorted(key for group in groups for key in group.target_keys) == sorted(sites)
    assert [group.base_group_index for group in groups] == [None] + [0] * 31
    for group in groups:
        station_count = len({key.station for key in group.target_keys})
        assert 28 <= len(group.target_keys) == 2 * station_count <= 34
        assert len(group.halo_keys) == 8
        assert set(group.halo_keys).isdisjoint(group.target_keys)
        distances_km = compute_distances_km(
            [sites[key] for key in group.halo_keys], [sites[key] for key in group.target_keys]
        )
        assert distances_km.min(axis=1).max() < 70
        assert distances_km.max() < 350


def test_stations_without_coordinates_are_split_by_code():
    members = [member._replace(site=Site()) for member in build_random_members(64)]
    groups = partition_members(members)
    assert [group.target_keys[0].station for group in groups] == ["S0000", "S0032"]
    assert not any(group.halo_keys for group in groups)


@pytest.mark.parametrize(("new_station_count", "new_group_count"), [(1, 0), (30, 1)])
def test_new_stations_change_only_nearest_group(new_station_count, new_group_count):
    members = build_random_members(200)
    old_groups = [group.target_keys for group in partition_members(members)]
    new_members = [
        GroupMember(Key(f"N{index}", "water_level"), members[0].site)
        for index in range(new_station_count)
    ]
    groups = [group.target_keys for group in partition_members(members + new_members, old_groups)]
    assert len(groups) == len(old_groups) + new_group_count
    changed_groups = [keys for keys in old_groups if keys not in groups]
    assert changed_groups == [keys for keys in old_groups if members[0].key in keys]


def test_training_sample_has_newest_complete_steps_of_all_channels(monkeypatch):
    monkeypatch.setattr(partitioning, "MAX_MULTICHANNEL_SAMPLE_ROWS", 5)
    times = np.arange(10).astype("M8[h]")
    depths = [
        Series.from_unsorted(Key("C", "water_temperature", depth), times[:count], np.ones(count))
        for depth, count in (("1 m", 10), ("2 m", 10), ("3 m", 2))
    ]
    assert [len(series.times) for series in partitioning.select_training_sample(depths)] == [3, 3]
