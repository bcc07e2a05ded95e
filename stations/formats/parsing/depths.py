"""Splitting of a series into the channels of a thermistor chain, by the depth of each row."""

from collections.abc import Iterator

import numpy as np

from analytics.core.arrays import Floats, Ints, Times
from analytics.core.channels import format_depth_name
from analytics.core.series import Key
from stations.formats.errors import FormatError
from stations.formats.parse_report import ParseReport
from stations.formats.parsing.column_names import normalise_name, split_bracketed_suffix

MAX_DEPTHS = 500
WATER_TEMPERATURE = "water_temperature"
GENERIC_TEMPERATURE_NAMES = ("temperature", "temp", "wtr")  # mean water temperature at a depth
_DEPTH_DECIMALS = 3  # in m
_MIN_ROWS_PER_DEPTH = 11  # for sensors that are sampled in rotation


def resolve_temperature_name(name: str) -> str:
    """Return the variable that `name` means in a table with depths, keeping its unit suffix."""
    base_name, unit = split_bracketed_suffix(name)
    if normalise_name(base_name) in GENERIC_TEMPERATURE_NAMES:
        return f"{WATER_TEMPERATURE} ({unit})"
    return name


def split_by_depth(
    key: Key, times: Times, depths: Floats, report: ParseReport
) -> Iterator[tuple[Key, Ints]]:
    """Yield the key and row indices of each depth (in m), or of all rows for a single sensor.

    Water temperature at one fixed depth is a chain too, because the other depths may be in other
    files. Rows with a NaN depth get an empty channel.
    """
    unique_depths, depth_indices, counts = np.unique(
        depths.round(_DEPTH_DECIMALS), return_inverse=True, return_counts=True
    )
    name = f"{key.station} {key.variable}"
    if len(unique_depths) == 1:
        is_chain = key.variable == WATER_TEMPERATURE
    else:
        order = np.argsort(times, kind="stable")
        is_same_time = np.diff(times[order]) == np.timedelta64(0, "us")
        is_other_depth = np.diff(depth_indices[order]) != 0
        is_simultaneous = (is_same_time & is_other_depth).any()
        is_sampled_in_rotation = (
            counts.min() >= _MIN_ROWS_PER_DEPTH and counts.min() > counts.max() / 2
        )
        is_chain = bool(is_simultaneous or is_sampled_in_rotation)
        if not is_chain:
            report.add_note(f"{name} has one depth at a time, so it is read as one moving sensor")
    if not is_chain:
        yield key, np.arange(len(times))
        return
    if len(unique_depths) > MAX_DEPTHS:
        cause = f"{name} has over {MAX_DEPTHS} depths: give each sensor's nominal depth"
        raise FormatError(f"{report.file_name}: {cause}")
    if np.nanmax(unique_depths, initial=-np.inf) <= 0 and np.nanmin(unique_depths, initial=0) < 0:
        report.add_note(f"the depths of {name} are negative, so they are read as below the surface")
        unique_depths = -unique_depths
    row_groups = np.split(np.argsort(depth_indices, kind="stable"), np.cumsum(counts)[:-1])
    for depth, rows in zip(unique_depths, row_groups, strict=True):
        yield key._replace(channel="" if np.isnan(depth) else format_depth_name(depth)), rows
