"""Reading multi-channel series: a radar grid's cells, and a thermistor chain's depths."""

import math
from dataclasses import dataclass
from datetime import datetime

import numpy as np
from django.db.models import QuerySet

from analytics.core.arrays import TIME_DTYPE, Floats, Ints, Times
from analytics.core.assessment import Flag, Level
from analytics.core.channels import EASTWARD_CURRENT, parse_channel_position
from stations.models import Channel, Role, Series, SeriesLayout
from stations.services import permissions
from stations.services.errors import InvalidRequestError
from stations.services.publication import published_series
from stations.services.publication.published_series import PublishedWindow
from stations.services.review import decision_log
from stations.storage import arrow_codec, column_ops, raw_values
from stations.storage.column_ops import IndexRows
from stations.storage.selection import SeriesSelection

POSITION_TOLERANCE = 1e-3  # metres for a requested depth, degrees for a requested cell


@dataclass(frozen=True, eq=False)
class ChannelTable:
    """The channels of a series, from the top down for a chain. Inapplicable positions are NaN."""

    ids: Ints
    names: list[str]
    latitudes: Floats
    longitudes: Floats
    depths: Floats

    def find_indices(self, ids: Ints) -> Ints:
        """Return the array index of each channel in `ids`."""
        order = self.ids.argsort()
        return order[np.searchsorted(self.ids, ids, sorter=order)]


@dataclass(frozen=True, eq=False)
class GridTimeSlice:
    """Both current components of the cells that have a row at one time."""

    ids: Ints
    latitudes: Floats
    longitudes: Floats
    east: PublishedWindow
    north: PublishedWindow


@dataclass(frozen=True, eq=False)
class DepthSection:
    """The values of a thermistor chain as a matrix of depths and times."""

    times: Times
    depths: Floats
    ids: Ints
    value: Floats  # shape (depths, times), like `flag` and `level`
    flag: Ints
    level: Ints


def list_channels(user: permissions.Actor, series: Series) -> QuerySet[Channel]:
    """Return the depths or cells of `series`, which are none if it has no layout."""
    permissions.require_role(user, series.station.network, Role.VIEWER)
    channels = series.station.channels.filter(depth__isnull=series.layout == SeriesLayout.CELLS)
    return channels.order_by("depth", "pk") if series.is_multichannel else channels.none()


def load_channel_table(user: permissions.Actor, series: Series) -> ChannelTable:
    """Load the ids, names and positions of the channels of `series`."""
    rows = list(list_channels(user, series).values_list("pk", "name"))
    names = [name for _, name in rows]
    positions = np.array([parse_channel_position(name) for name in names], float).reshape(-1, 3)
    latitudes, longitudes, depths = positions.T
    ids = np.array([channel_id for channel_id, _ in rows], int)
    return ChannelTable(ids, names, latitudes, longitudes, depths)


def resolve_depth_channel(user: permissions.Actor, series: Series, depth: float) -> int:
    """Return the id of the channel at `depth` metres, or raise `InvalidRequestError`."""
    channel_table = load_channel_table(user, series)
    matching_indices = np.flatnonzero(abs(channel_table.depths - depth) < POSITION_TOLERANCE)
    if not matching_indices.size:
        depths = ", ".join(channel_table.names) if series.layout == SeriesLayout.DEPTHS else "none"
        raise InvalidRequestError(f"{series} has no depth of {depth:g} m. Its depths: {depths}.")
    return int(channel_table.ids[matching_indices[0]])


def resolve_cell_channel(user: permissions.Actor, series: Series, name: str) -> int:
    """Return the id of the cell `name`, which is an id or `latitude,longitude`."""
    channel_table = load_channel_table(user, series)
    try:
        latitude, longitude = map(float, name.split(","))
    except ValueError:
        is_cell = ~np.isnan(channel_table.latitudes)
        distances = np.where(is_cell & (channel_table.ids.astype(str) == name), 0.0, np.nan)
    else:
        distances = np.hypot(
            channel_table.latitudes - latitude,
            (channel_table.longitudes - longitude + 180) % 360 - 180,
        )
    if not (distances < POSITION_TOLERANCE).any():
        raise InvalidRequestError(
            f"{series} has no such cell. Give its id, or its latitude,longitude."
        )
    return int(channel_table.ids[np.nanargmin(distances)])


def read_timestamps(user: permissions.Actor, series: Series) -> Times:
    """Return the sorted times at which any channel of `series` has a raw row."""
    permissions.require_role(user, series.station.network, Role.VIEWER)
    chunk_times = (
        np.unique(arrow_codec.deserialize_columns(data, IndexRows)["times"])
        for _, data, _ in raw_values.fetch_raw_chunks([series])
    )
    return np.unique(np.concatenate([np.empty(0, TIME_DTYPE), *chunk_times]))


def read_time_slice(user: permissions.Actor, series: Series, time: datetime) -> GridTimeSlice:
    """Read all cells of a grid at `time`. `series` is either component of the current."""
    cells = load_channel_table(user, series)
    paired_series = decision_log.find_paired_series(series)
    if series.layout != SeriesLayout.CELLS or paired_series is None:
        raise InvalidRequestError(f"{series} is not a grid of currents.")
    components = (
        (series, paired_series) if series.variable == EASTWARD_CURRENT else (paired_series, series)
    )
    east_rows, north_rows = (
        published_series.read_assessed_rows(
            component, SeriesSelection(time, time), include_bands=False
        )
        for component in components
    )
    east_indices, north_indices = column_ops.match_rows(east_rows, north_rows)
    ids = east_rows["channel"][east_indices]
    cell_indices = cells.find_indices(ids)
    return GridTimeSlice(
        ids=ids,
        latitudes=cells.latitudes[cell_indices],
        longitudes=cells.longitudes[cell_indices],
        east=PublishedWindow.from_columns(column_ops.take_rows(east_rows, east_indices)),
        north=PublishedWindow.from_columns(column_ops.take_rows(north_rows, north_indices)),
    )


def read_depth_section(
    user: permissions.Actor,
    series: Series,
    start: datetime | None = None,
    end: datetime | None = None,
    max_columns: int = 1500,
) -> DepthSection:
    """Read a chain's values, downsampled to at most `max_columns` times.

    Each pixel (a depth and a group of times) holds its worst fault, or else its first value.
    """
    channel_table = load_channel_table(user, series)
    if series.layout != SeriesLayout.DEPTHS:
        raise InvalidRequestError(f"{series} is not a chain.")
    rows = published_series.read_assessed_rows(
        series, SeriesSelection(start, end), include_bands=False
    )
    times, time_indices = np.unique(rows["times"], return_inverse=True)
    stride = max(math.ceil(len(times) / max_columns), 1)
    times = times[::stride]
    row_pixels = channel_table.find_indices(rows["channel"]) * len(times) + time_indices // stride
    is_fault = np.isin(rows["flag"], [Flag.SUSPECT, Flag.FAIL])
    # Faults rank by level, above other values (1), which rank above missing ones (0).
    priorities = np.where(is_fault, rows["level"] + 2, ~np.isnan(rows["value"]))
    order = (-priorities).argsort(kind="stable")
    pixels, first_indices = np.unique(row_pixels[order], return_index=True)

    def build_matrix(name: str, fill_value: float) -> np.ndarray:
        source = column_ops.get_columns(rows)[name]
        flat_matrix = np.full(len(channel_table.ids) * len(times), fill_value, source.dtype)
        flat_matrix[pixels] = source[order[first_indices]]
        return flat_matrix.reshape(len(channel_table.ids), len(times))

    return DepthSection(
        times=times,
        depths=channel_table.depths,
        ids=channel_table.ids,
        value=build_matrix("value", np.nan),
        flag=build_matrix("flag", Flag.MISSING),
        level=build_matrix("level", Level.MISSING),
    )
