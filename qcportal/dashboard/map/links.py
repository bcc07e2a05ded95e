"""The links between stations as GeoJSON lines, the list of their weights, and the map's tools.

A link says how much a source series contributes to the estimate of a target series.
"""

from collections import defaultdict
from typing import Any

import dash_leaflet as leaflet
from dash import Input, Output
from django.db.models import Max

from analytics.core.settings import ALL_YEAR_SEASON
from analytics.family import FamilyName, get_family_name
from qcportal.dashboard.callbacks import (
    ChangeKind,
    PanelDependencies,
    register_client_callback,
    register_panel,
)
from qcportal.dashboard.components import (
    build_action_button,
    build_select,
    build_toggle_button,
    capitalise_first,
)
from qcportal.dashboard.context import DashboardContext
from qcportal.dashboard.map.panel import GeoJsonObject, build_function_reference
from qcportal.dashboard.panels.neighbours import list_season_links, render_link_weights
from stations.models import Link, Series, Station
from stations.services import permissions
from stations.services.publication import queries

MAX_NETWORK_LINKS = 6000  # those with the highest weights are kept
# Lines with the same rounded weight form one feature, because Leaflet is slow with thousands.
WEIGHT_CLASS_COUNT = 8

register_client_callback("handleLinks", Input("links", "data"))


def build_link_layer() -> leaflet.GeoJSON:
    """Return the empty map layer for the links. map_styles.js styles its features."""
    return leaflet.GeoJSON(
        id="links",
        style=build_function_reference("getLinkStyle"),
        pointToLayer=build_function_reference("createSelectionMarker"),
        interactive=False,
    )


@register_panel(
    "links",
    Output("neighbours", "children"),
    Output("links", "data"),
    Output("map-tools", "children"),
    dependencies=PanelDependencies(
        url_parameters=["season", "graph", "field", "variable"], change_kinds=[ChangeKind.CHECK]
    ),
)
def render_links_panel(context: DashboardContext, series_id: int = 0) -> tuple[Any, ...]:
    """Render the links of the chart's series, and optionally those of the whole network."""
    series = context.all_series.filter(pk=series_id).first()
    features = _build_network_features(context) if context.url_state.shows_all_links else []
    weight_list = None
    if series is not None and not series.is_multichannel:
        links = list_season_links(context, series)
        weight_list = render_link_weights(links)
        if series.station.location:
            features += [
                _build_link_feature(context, link) for link in links if link.source.station.location
            ]
            features.append(_build_feature("Point", _get_coordinates(series.station)))
    geojson = {"type": "FeatureCollection", "features": features}
    return weight_list, geojson, _build_map_tools(context, series)


def _build_link_feature(context: DashboardContext, link: Link) -> GeoJsonObject:
    """Return a link's line. A rain gauge's is a fallback if it fails the settings' limits."""
    line = [_get_coordinates(link.target.station), _get_coordinates(link.source.station)]
    rain_settings = context.network.effective_settings.rain
    is_fallback = get_family_name(link.target.key) is FamilyName.RAINFALL and (
        link.correlation <= rain_settings.correlation
        or (link.distance_km or 0) > rain_settings.radius_km
    )
    return _build_feature(
        "MultiLineString", [line], scope="series", weight=link.weight, is_fallback=is_fallback
    )


def _build_network_features(context: DashboardContext) -> list[GeoJsonObject]:
    """Return one line per linked pair of stations, with the highest weight between the two."""
    links = permissions.list_visible_links(context.user)
    links = links.filter(target__station__network=context.network)
    if variable := context.url_state.variable:
        links = links.filter(target__variable=variable)
    season_links = links.filter(season=context.url_state.season)
    all_year_links = links.filter(season=ALL_YEAR_SEASON)
    links = season_links | all_year_links.exclude(target__in=season_links.values("target"))
    weighted_pairs = (
        links.values_list("target__station", "source__station")
        .annotate(max_weight=Max("weight"))
        .order_by("-max_weight")
    )
    locations = context.all_stations.exclude(location=None).values_list("pk", "location")
    coordinates = {station_id: point.coords for station_id, point in locations if point}
    drawn_pairs = set()
    lines_by_class = defaultdict(list)
    for target_id, source_id, weight in weighted_pairs[:MAX_NETWORK_LINKS]:
        pair = frozenset((target_id, source_id))
        if target_id != source_id and pair not in drawn_pairs and pair <= coordinates.keys():
            drawn_pairs.add(pair)
            line = [coordinates[target_id], coordinates[source_id]]
            lines_by_class[round(weight * WEIGHT_CLASS_COUNT)].append(line)
    return [
        _build_feature(
            "MultiLineString", lines, scope="network", weight=weight_class / WEIGHT_CLASS_COUNT
        )
        for weight_class, lines in lines_by_class.items()
    ]


def _get_coordinates(station: Station) -> list[float | None]:
    return [station.longitude, station.latitude]


def _build_feature(geometry_type: str, coordinates: list[Any], **properties: Any) -> GeoJsonObject:
    geometry = {"type": geometry_type, "coordinates": coordinates}
    return {"type": "Feature", "geometry": geometry, "properties": properties}


def _build_map_tools(context: DashboardContext, series: Series | None) -> list[Any]:
    """Return the map's controls that apply to the chart's series."""
    url_state = context.url_state
    if series and series.layout == "depths":
        return []
    if series and series.layout == "cells":
        title = "Draw around cells, to accept, keep or reject them at this time (L)"
        lasso = build_action_button("Lasso", "toggle-lasso", "switch", shortcut="l", title=title)
        return [lasso] if context.can_review else []
    all_links_switch = build_toggle_button(
        "All links",
        "graph",
        url_state.shows_all_links,
        shortcut="y",
        title="The links of the whole network",
    )
    if series is None or get_family_name(series.key) is not FamilyName.RAINFALL:
        return [all_links_switch]
    season_labels = {
        "" if season == ALL_YEAR_SEASON else season: capitalise_first(season)
        for season in queries.list_link_seasons(context.network)
    }
    raster_switch = build_toggle_button(
        "Rain field",
        "field",
        url_state.shows_rainfall_raster,
        shortcut="l",
        title="The day's rain between the gauges",
    )
    season_select = build_select("season", "Season of the links", season_labels)
    return [season_select, raster_switch, all_links_switch]
