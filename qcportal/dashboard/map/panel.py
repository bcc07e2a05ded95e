"""The Leaflet map's layout and its basemap. map.js adds the stations."""

from typing import Any

import dash_leaflet as leaflet
from dash import Input, Output, callback, html
from django.conf import settings

from qcportal.dashboard.callbacks import CLIENT_NAMESPACE
from qcportal.dashboard.components import build_action_button
from qcportal.dashboard.figures.basemap import build_basemap_geojson

type GeoJsonObject = dict[str, Any]


def build_map_layout(link_layer: leaflet.GeoJSON) -> html.Div:
    """Return the map with `link_layer` above the basemap, and the map's toolbar."""
    basemap = leaflet.GeoJSON(
        id="basemap", style=build_function_reference("getBasemapStyle"), interactive=False
    )
    layers = [leaflet.Pane(basemap, name="basemap", style={"zIndex": 100})]  # below the tiles
    if settings.MAP_TILES:
        layers.append(
            leaflet.TileLayer(url=settings.MAP_TILES, attribution=settings.MAP_ATTRIBUTION)
        )
    layers += [
        link_layer,
        leaflet.ScaleControl(position="bottomleft", imperial=False),
        leaflet.AttributionControl(prefix=False),
    ]
    leaflet_map = leaflet.Map(
        layers,
        id="map",
        center=[30, 0],
        zoom=1,
        zoomSnap=0.25,
        maxZoom=18,
        preferCanvas=True,
        attributionControl=False,
    )
    width_button = build_action_button(
        "⤢", "toggle-map-width", "switch", shortcut="m", title="Widen or narrow the map (M)"
    )
    toolbar = html.Div([html.Div(id="map-tools"), width_button], className="map-tools")
    return html.Div([leaflet_map, toolbar, html.Div(id="map-message")], className="map")


@callback(Output("basemap", "data"), Input("map", "bounds"), prevent_initial_call=True)
def load_basemap(bounds: list[list[float]]) -> GeoJsonObject:
    """Return the basemap for the viewport and for one viewport on each side, for panning."""
    (south, west), (north, east) = bounds
    width = east - west
    height = north - south
    return build_basemap_geojson(west - width, south - height, east + width, north + height)


def build_function_reference(name: str) -> dict[str, str]:
    """Return dash-leaflet's reference to a function of main.js's `dashboard` object."""
    return {"variable": f"{CLIENT_NAMESPACE}.{name}"}
