"""Channels: the cells of radar grids and the depths of chains. A name encodes the position."""

from collections.abc import Iterable
from typing import NamedTuple

from analytics.core.series import Key

EASTWARD_CURRENT = "eastward_current"
NORTHWARD_CURRENT = "northward_current"
CURRENT_COMPONENTS = (EASTWARD_CURRENT, NORTHWARD_CURRENT)
# The provider's metadata on each vector. They are stored like values, but never assessed.
GDOP = "gdop"
RADIALS = "radials"
PROVIDER_FLAG = "provider_flag"
ANCILLARY_VARIABLES = (GDOP, RADIALS, PROVIDER_FLAG)


class ChannelPosition(NamedTuple):
    latitude: float | None = None
    longitude: float | None = None
    depth: float | None = None  # metres below the surface


def format_cell_name(latitude: float, longitude: float) -> str:
    """Return "latitude,longitude", rounded to about a metre, with the longitude in [-180, 180)."""
    wrapped_longitude = (round(float(longitude), 5) + 180) % 360 - 180
    return f"{latitude:z.5f},{wrapped_longitude:z.5f}"


def format_depth_name(depth: float) -> str:
    """Return a name such as "2.5 m", rounded to a millimetre."""
    return f"{depth:z.3f}".rstrip("0").rstrip(".") + " m"


def parse_channel_position(channel: str) -> ChannelPosition:
    """Return the position that a channel's name encodes; all None for the empty name."""
    if channel.endswith(" m"):
        return ChannelPosition(depth=float(channel.removesuffix(" m")))
    return ChannelPosition(*map(float, channel.split(","))) if channel else ChannelPosition()


def is_cell(key: Key) -> bool:
    """Test whether `key` is a cell of a radar grid."""
    return "," in key.channel


def is_depth(key: Key) -> bool:
    """Test whether `key` is a depth of a chain."""
    return key.channel.endswith(" m")


def is_ancillary(key: Key) -> bool:
    """Test whether `key` holds a provider's metadata on the vectors of a cell."""
    return is_cell(key) and key.variable in ANCILLARY_VARIABLES


def list_coordinate_columns(keys: Iterable[Key]) -> list[str]:
    """Return the fields of `ChannelPosition` that a table of these series needs as columns."""
    keys = list(keys)
    columns = ["latitude", "longitude"] if any(map(is_cell, keys)) else []
    if any(map(is_depth, keys)):
        columns.append("depth")
    return columns
