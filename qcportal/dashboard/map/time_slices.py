"""The map's data at one time: a radar's currents or a day's rainfall. time_slices.js draws it."""

from datetime import datetime
from functools import lru_cache
from typing import Any

import numpy as np
from dash import Input, Output, dcc, html

from analytics.core.arrays import TIME_DTYPE, Times
from analytics.core.assessment import Flag
from analytics.core.durations import DAY
from analytics.family import FamilyName, get_family_name
from qcportal.dashboard.callbacks import (
    ANY_VALUE,
    ChangeKind,
    PanelDependencies,
    register_client_callback,
    register_panel,
)
from qcportal.dashboard.context import DashboardContext
from qcportal.dashboard.figures.time_format import TimeFormatter
from qcportal.dashboard.panels.rainfall import build_rainfall_raster
from qcportal.dashboard.url_state import BoundedDatetime
from stations.models import Series
from stations.services.publication import channels
from stations.storage import column_ops

MAX_SLIDER_POSITIONS = 3000
VELOCITY_DECIMALS = 3

register_client_callback("showTimeSlice", Input("time-slice", "data"))


def build_time_slice_layout() -> html.Div:
    """Return the slot for the time slider, and the store of the time slice."""
    return html.Div([html.Div(id="time-slider-slot"), dcc.Store(id="time-slice")])


@register_panel(
    "time_slice",
    Output("time-slice", "data"),
    dependencies=PanelDependencies(
        url_parameters=["field", "local"],
        change_kinds=[ChangeKind.REVIEW, ChangeKind.SERIES],
        active_when={"field": ANY_VALUE, "layout": "cells"},
    ),
)
def render_time_slice(
    context: DashboardContext,
    series_id: int = 0,
    map_time: BoundedDatetime | None = None,
    window: tuple[BoundedDatetime, BoundedDatetime] | None = None,
) -> dict[str, Any]:
    """Return the slice nearest to `map_time`, with a slider over the chart's `window`.

    The keys are `slider`, `label`, and either `arrows` or `raster` and `legend`. The result is
    empty if the series has no time slices.
    """
    series = context.all_series.filter(pk=series_id, count__gt=0).first()
    if series is None or map_time is None or window is None:
        return {}
    if series.layout == "cells":
        return _build_currents_slice(context, series, map_time, window)
    is_rainfall = get_family_name(series.key) is FamilyName.RAINFALL
    if context.url_state.shows_rainfall_raster and is_rainfall:
        return _build_rainfall_slice(context, series, map_time, window)
    return {}


def _build_currents_slice(
    context: DashboardContext, series: Series, map_time: datetime, window: tuple[datetime, datetime]
) -> dict[str, Any]:
    grid_times = _read_grid_times(series, series.count, series.end)
    nearest_time = _find_nearest_time(grid_times, map_time)
    time = column_ops.to_datetime(nearest_time)
    return {
        "slider": _build_slider(grid_times, nearest_time, window),
        "label": context.get_time_formatter().format_timestamp(time),
        "arrows": _build_arrow_columns(context, series, time),
    }


def _build_rainfall_slice(
    context: DashboardContext, series: Series, map_time: datetime, window: tuple[datetime, datetime]
) -> dict[str, Any]:
    centre_offset = _get_day_centre_offset(context, series)
    first_day, last_day = (
        column_ops.to_datetime64(time).astype("M8[D]") for time in sorted(window)
    )
    days = np.arange(first_day - DAY, last_day + DAY, DAY)
    day_centres = days.astype(TIME_DTYPE) + centre_offset
    nearest_centre = _find_nearest_time(day_centres, map_time)
    day = column_ops.to_datetime(nearest_centre - centre_offset)
    return {
        "slider": _build_slider(day_centres, nearest_centre, window),
        "label": TimeFormatter(is_date_only=True).format_date(day),
        **build_rainfall_raster(context, series, day),
    }


@lru_cache(maxsize=16)
def _read_grid_times(series: Series, row_count: int, end: datetime | None) -> Times:
    """Read a grid's distinct times, which scans all its rows.

    `row_count` and `end` are only part of the cache key, so that an import invalidates the entry.
    """
    return channels.read_timestamps(None, series)


def _get_day_centre_offset(context: DashboardContext, series: Series) -> np.timedelta64:
    """Return the time from a date's midnight to the centre of its rain day on the chart."""
    if series.clock == "date":
        return np.timedelta64(0, "s")
    hours = context.network.effective_settings.rain.day_starts + 12
    return np.timedelta64(round(3600 * hours), "s")


def _find_nearest_time(times: Times, time: datetime) -> np.datetime64:
    return times[abs(times - column_ops.to_datetime64(time)).argmin()]


def _build_slider(
    times: Times, selected_time: np.datetime64, window: tuple[datetime, datetime]
) -> dict[str, Any]:
    """Return the slider's positions in epoch milliseconds, and the index of the selected one."""
    window_times = times[column_ops.find_time_slice(times, *window)]
    stride = len(window_times) // MAX_SLIDER_POSITIONS + 1
    positions = np.union1d(window_times[::stride], [selected_time])
    return {
        "times_ms": positions.astype("M8[ms]").astype(int).tolist(),
        "index": int(np.searchsorted(positions, selected_time)),
    }


def _build_arrow_columns(
    context: DashboardContext, series: Series, time: datetime
) -> dict[str, list[Any]]:
    """Return a list per field, with an item per cell. `level` is 0 unless the vector is flagged."""
    grid = channels.read_time_slice(context.user, series, time)
    east = grid.east.assessment
    north = grid.north.assessment
    columns = {
        "id": grid.ids,
        "latitude": grid.latitudes,
        "longitude": grid.longitudes,
        "east": east.value.round(VELOCITY_DECIMALS),
        "north": north.value.round(VELOCITY_DECIMALS),
        "suggested_east": east.suggested.round(VELOCITY_DECIMALS),
        "suggested_north": north.suggested.round(VELOCITY_DECIMALS),
        "level": np.where(east.flag >= Flag.SUSPECT, east.level, 0),
        "corrected": grid.east.origin,  # 0 for a measured value
    }
    return {name: column.tolist() for name, column in columns.items()}
