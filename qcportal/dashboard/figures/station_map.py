"""A station map as a Plotly figure, for the HTML report. It needs neither Leaflet nor tiles."""

from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np
import shapely
from shapely.geometry import shape

from analytics.core.assessment import Level
from qcportal.dashboard.figures.basemap import build_basemap_geojson
from qcportal.dashboard.figures.style import (
    LEVEL_COLOURS,
    LEVEL_TEXT_COLOURS,
    MUTED_COLOUR,
    Figure,
    build_figure_layout,
    escape_label,
)

_WATER_COLOUR = "#d9e6f0"
_LAND_COLOUR = "#f7f7f4"
_SHORELINE_COLOUR = "#bccbd8"
_FILL_COLOURS = {"land": _LAND_COLOUR, "lake": _WATER_COLOUR, "island": _LAND_COLOUR}
_LINE_COLOURS = {"river": "#b3cde3", "border": "#c3c0c9"}


class StaticMapMarker(NamedTuple):
    """A station with the level that its marker shows."""

    code: str
    name: str
    latitude: float
    longitude: float
    level: int


def build_station_map(markers: Sequence[StaticMapMarker]) -> Figure | None:
    """Build an equirectangular map of `markers`, or return None if there are none."""
    if not markers:
        return None
    # The most severe faults are drawn last, on top; gaps rank with valid stations.
    markers = sorted(markers, key=lambda marker: marker.level % Level.MISSING)
    latitudes = np.array([marker.latitude for marker in markers])
    longitudes = np.array([marker.longitude for marker in markers])
    margin = 0.15 * max(float(np.ptp(latitudes)), float(np.ptp(longitudes)), 1)
    west, east = longitudes.min() - margin, longitudes.max() + margin
    south, north = latitudes.min() - margin, latitudes.max() + margin
    pan_margin = 8 * margin  # the base map extends beyond the initial view
    basemap = build_basemap_geojson(
        west - pan_margin, south - pan_margin, east + pan_margin, north + pan_margin
    )
    levels = [marker.level for marker in markers]
    station_trace = {
        "name": "stations",
        "x": longitudes,
        "y": latitudes,
        "customdata": [marker.code for marker in markers],
        "text": [str(level or "") for level in levels],
        "hovertext": [escape_label(marker.name) for marker in markers],
        "hoverinfo": "text",
        "mode": "markers+text",
        "textfont": {"weight": 700, "color": [LEVEL_TEXT_COLOURS[level] for level in levels]},
        "marker": {
            "opacity": 1,
            "size": [19 if level else 8 for level in levels],
            "color": [LEVEL_COLOURS[level] for level in levels],
            "line": {
                "width": 1.3,
                "color": [MUTED_COLOUR if level == Level.MISSING else "#fff" for level in levels],
            },
        },
    }
    aspect_ratio = 1 / max(np.cos(np.radians(latitudes.mean())), 0.1)
    layout = build_figure_layout(
        margin={"l": 0, "r": 0, "t": 0, "b": 0},
        plot_bgcolor=_WATER_COLOUR,
        dragmode="pan",
        xaxis={"visible": False, "range": [west, east]},
        yaxis={
            "visible": False,
            "range": [south, north],
            "scaleanchor": "x",
            "scaleratio": aspect_ratio,
        },
    )
    basemap_traces = [_build_basemap_trace(feature) for feature in basemap["features"]]
    return {"data": [*basemap_traces, station_trace], "layout": layout}


def _build_basemap_trace(feature: dict[str, Any]) -> Figure:
    """Convert the GeoJSON `feature` of a base map layer to one trace."""
    layer = feature["properties"]["layer"]
    separator = np.full((1, 2), np.nan)  # interrupts the line
    point_blocks = []
    for part in shapely.get_parts(shape(feature["geometry"])):
        point_blocks += [shapely.get_coordinates(part), separator]
    longitudes, latitudes = np.vstack(point_blocks).T.copy()
    trace = {
        "x": longitudes,
        "y": latitudes,
        "mode": "lines",
        "hoverinfo": "skip",
        "line": {"color": _LINE_COLOURS.get(layer, _SHORELINE_COLOUR), "width": 0.8},
    }
    if layer in _FILL_COLOURS:
        trace |= {"fill": "toself", "fillcolor": _FILL_COLOURS[layer]}
    return trace
