"""The stations, ranked by their worst open episode: map markers, and a list beside the map."""

from typing import Any, NamedTuple

from dash import Input, Output, dcc, html
from django.db.models import Count, FloatField, Func, Max, Q

from analytics.core.assessment import Level
from analytics.core.formatting import format_count
from qcportal.dashboard.callbacks import (
    ChangeKind,
    PanelDependencies,
    register_client_callback,
    register_panel,
)
from qcportal.dashboard.components import (
    build_data_attributes,
    build_empty_state,
    build_level_badge,
    build_navigation_button,
)
from qcportal.dashboard.context import DashboardContext
from qcportal.dashboard.url_state import FILTER_PARAMETERS, RESET_SELECTION

MAX_LISTED_STATIONS = 20
IS_GAP = Q(kind="gap")

register_client_callback("showStations", Input("station-markers", "data"))


class StationMarker(NamedTuple):
    """A station with its open episodes. map.js reads the fields by position."""

    station_id: int
    name: str
    code: str
    latitude: float | None
    longitude: float | None
    fault_level: int  # the highest of 1 to 5, or 0; level 6 (missing) must not hide a fault
    fault_count: int
    gap_count: int


def build_stations_layout() -> html.Div:
    """Return the container of the station list, and the store of the markers."""
    return html.Div(
        [html.Div(id="stations"), dcc.Store(id="station-markers")], className="stations"
    )


@register_panel(
    "stations",
    Output("stations", "children"),
    Output("station-markers", "data"),
    Output("map-message", "children"),
    dependencies=PanelDependencies(
        url_parameters=FILTER_PARAMETERS,
        change_kinds=[ChangeKind.REVIEW, ChangeKind.QUEUE, ChangeKind.CHECK],
    ),
)
def render_stations_panel(context: DashboardContext) -> tuple[Any, ...]:
    """Render the filtered stations, and a message if the network has nothing to put on the map."""
    markers = _load_ranked_markers(context)
    marker_rows = [list(marker) for marker in markers if marker.latitude is not None]
    has_coordinates = (
        marker_rows
        or context.all_stations.exclude(location=None).exists()
        or context.all_series.filter(layout="cells").exists()
    )
    advice = "Pick one from the list below. Import a station list, or place them in the admin."
    message = None if has_coordinates else build_empty_state("No station has coordinates", advice)
    return _render_station_list(markers), marker_rows, message


def _load_ranked_markers(context: DashboardContext) -> list[StationMarker]:
    """Return the markers, the worst first. Thousands of model instances would be too slow."""
    episode_totals = (
        context.filtered_episodes.filter_open()
        .order_by()
        .values_list("series__station")
        .annotate(
            fault_level=Max("level", filter=Q(level__lt=Level.MISSING.value), default=0),
            fault_count=Count("pk", filter=~IS_GAP),
            gap_count=Count("pk", filter=IS_GAP),
        )
    )
    totals_by_station = {station_id: totals for station_id, *totals in episode_totals}
    station_rows = context.filtered_stations.annotate(
        y=Func("location", function="ST_Y", output_field=FloatField()),
        x=Func("location", function="ST_X", output_field=FloatField()),
    ).values_list("pk", "name", "code", "y", "x")
    markers = []
    for station_id, name, code, latitude, longitude in station_rows:
        level, fault_count, gap_count = totals_by_station.get(station_id, (0, 0, 0))
        markers.append(
            StationMarker(
                station_id, name or code, code, latitude, longitude, level, fault_count, gap_count
            )
        )
    return sorted(markers, key=_get_sort_key)


def _get_sort_key(marker: StationMarker) -> tuple[int, int, int, str]:
    return -marker.fault_level, -marker.fault_count, -marker.gap_count, marker.name


def _render_station_list(markers: list[StationMarker]) -> list[Any]:
    rows: list[Any] = [_render_station_row(marker) for marker in markers[:MAX_LISTED_STATIONS]]
    omitted_count = len(markers) - MAX_LISTED_STATIONS
    if omitted_count > 0:
        rows.append(build_empty_state(f"{omitted_count:,} more", "Find them by name or code."))
    heading = html.H2(["Stations", html.Span(f"{len(markers):,}", className="count")])
    return [heading, html.Div(rows, className="rows")]


def _render_station_row(marker: StationMarker) -> html.Button:
    # A malformed value is a fault with the level of a missing one.
    level = marker.fault_level or (Level.MISSING.value if marker.fault_count else 0)
    summary = _describe_open_episodes(marker)
    if marker.latitude is None:
        summary += " · not on map"
    return build_navigation_button(
        [
            build_level_badge(level, has_gaps=marker.gap_count > 0),
            html.Strong(marker.name),
            html.Small(summary),
        ],
        RESET_SELECTION | {"station": marker.station_id},
        "row",
        title=f"{marker.name} ({marker.code})",
        **build_data_attributes(station=marker.station_id, map_station=marker.station_id),
    )


def _describe_open_episodes(marker: StationMarker) -> str:
    if marker.fault_count:
        return format_count(marker.fault_count, "fault")
    return format_count(marker.gap_count, "gap") if marker.gap_count else "nothing open"
