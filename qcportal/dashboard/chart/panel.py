"""The chart panel: the figure of the selected series, and the chart state that goes with it."""

from itertools import islice
from typing import Any

import numpy as np
from dash import Input, Output, dcc, html

from analytics.core.variables import get_variable
from qcportal.dashboard.callbacks import (
    ChangeKind,
    PanelDependencies,
    register_client_callback,
    register_panel,
    serialize_figure,
)
from qcportal.dashboard.chart import annotations, decision_bar, range_slider, toolbar
from qcportal.dashboard.chart.context import MAX_CHART_MARKERS, ChartContext, to_datetime_bounds
from qcportal.dashboard.chart.edit_form import EditForm
from qcportal.dashboard.chart.editor import EditPreview, build_edit_preview
from qcportal.dashboard.chart.state import ChartSeriesState, ChartState, EpisodeExtent
from qcportal.dashboard.components import GRAPH_CONFIG, build_empty_state
from qcportal.dashboard.context import DashboardContext
from qcportal.dashboard.figures.chart_data import ChartData, OverlaySeries, PreviewValues
from qcportal.dashboard.figures.series_chart import ChartLayers, build_series_chart
from qcportal.dashboard.figures.style import (
    NEIGHBOUR_COLOURS,
    build_empty_figure,
    format_axis_title,
)
from qcportal.dashboard.panels import internal_waves, status_bar, tabs, visits
from qcportal.dashboard.panels.neighbours import format_source_name, list_season_links
from qcportal.dashboard.selection import Selection, resolve_selection
from qcportal.dashboard.url_state import QUEUE_PARAMETERS, SELECTION_PARAMETERS, ZOOM_PARAMETERS
from stations.models import Series
from stations.services.review.qualifiers import get_qualifiers_by_code

MAX_OTHER_VARIABLES = 6
MAX_NEIGHBOURS = len(NEIGHBOUR_COLOURS)
MAX_NEIGHBOUR_CANDIDATES = 2 * MAX_NEIGHBOURS
LAYER_PARAMETERS = ("channel", "visit", "hide", "fit", "neighbours", "others", "as_of", "season")

register_client_callback("handleChartState", Input("chart-state", "data"))
register_client_callback("handleChartRelayout", Input("chart", "relayoutData"))


def build_chart_layout() -> html.Div:
    """Return the toolbar, above the chart and the pane that can replace the chart."""
    config = GRAPH_CONFIG | {"scrollZoom": True}
    overlays = [html.Div(id="edit-range", hidden=True), html.Div(id="time-cursor", hidden=True)]
    plot = [
        dcc.Graph(id="chart", figure=build_empty_figure(), config=config, responsive=True),
        html.Div(overlays, id="chart-overlay"),
        html.Div(build_empty_state("Loading…", ""), id="chart-message"),
    ]
    body = [
        html.Div(id="chart-legend"),
        html.Div(plot, className="plot"),
        range_slider.build_range_slider_layout(),
    ]
    panes = [html.Div(body, className="chart-body"), tabs.build_pane_layout()]
    return html.Div(
        [
            html.Header(id="chart-toolbar"),
            html.Div(panes, className="pane-stack"),
            dcc.Store(id="chart-state"),
        ],
        className="chart",
    )


@register_panel(
    "chart",
    Output("chart", "figure"),
    Output("chart-message", "children"),
    Output("chart-toolbar", "children"),
    Output("chart-legend", "children"),
    Output("selection-details", "children"),
    Output("chart-state", "data"),
    dependencies=PanelDependencies(
        url_parameters=[
            *QUEUE_PARAMETERS,
            *SELECTION_PARAMETERS,
            *ZOOM_PARAMETERS,
            *LAYER_PARAMETERS,
        ],
        change_kinds=[ChangeKind.REVIEW, ChangeKind.SERIES, ChangeKind.QUEUE],
    ),
)
def render_chart_panel(
    context: DashboardContext, edit_form: EditForm | None = None, request_id: int = 0
) -> tuple[Any, ...]:
    """Render the selection, with a preview of `edit_form` while the editor is open."""
    selection = resolve_selection(context)
    details, episode_state = decision_bar.render_decision_bar(context, selection)
    state = ChartState(
        request_id=request_id,
        url_changes=selection.url_changes,
        queue_item_id=selection.queue_item_id,
        next_item_id=selection.next_item_id,
        previous_item_id=selection.previous_item_id,
        episode=episode_state,
        series=None,
        edit_preview=None,
    )
    series = selection.series
    if series is None or not series.count:
        message = _build_no_series_message(context, selection)
        return build_empty_figure(), message, None, None, details, state.model_dump(mode="json")

    # Read before the values, so that a concurrent change leaves the token stale, not the chart.
    version_token = status_bar.compute_series_token(series)
    chart = ChartContext(context, series, selection.episode, selection.visit)
    data = chart.load_chart_data(
        chart.window.add_margin(chart.step), include_bands=chart.shows_bands
    )
    station_series = list(context.all_series.filter(station=series.station_id).order_by("variable"))
    preview = build_edit_preview(chart, edit_form) if edit_form else None
    layers = _load_layers(chart, data, station_series, preview)
    figure = build_series_chart(data, chart.time_axis.to_axis_range(chart.window), layers)
    url_state = context.url_state
    if url_state.axis_min is not None and url_state.axis_max is not None:
        figure["layout"]["yaxis"]["range"] = [url_state.axis_min, url_state.axis_max]
    no_values_message = build_empty_state(
        "No values in this period", "Double-click to go back, or drag on the strip below."
    )
    state.series = _build_series_state(chart, version_token)
    state.edit_preview = preview.state if preview else None
    return (
        serialize_figure(figure),
        None if len(data.times) else no_values_message,
        toolbar.build_chart_toolbar(chart, station_series),
        toolbar.build_chart_legend(chart, data, station_series, layers),
        details,
        state.model_dump(mode="json"),
    )


def _build_series_state(chart: ChartContext, version_token: str) -> ChartSeriesState:
    context = chart.dashboard
    series = chart.series
    depths_by_channel = None
    if chart.channels and series.layout == "depths":
        depths_by_channel = dict(
            zip(chart.channels.ids.tolist(), chart.channels.depths.tolist(), strict=True)
        )
    qualifiers = get_qualifiers_by_code(context.network)
    return ChartSeriesState(
        id=series.pk,
        station_id=series.station_id,
        station_code=series.station.code,
        variable=series.variable,
        unit=chart.variable.unit_symbol,
        layout=series.layout,
        channel=chart.channel,
        depths_by_channel=depths_by_channel,
        version_token=version_token,
        window=chart.window_bounds,
        extent=to_datetime_bounds(chart.extent),
        step_ms=float(chart.step / np.timedelta64(1, "ms")),
        utc_offset_ms=chart.time_axis.utc_offset.total_seconds() * 1000,
        zone_label=chart.time_axis.zone_label,
        is_editable=context.can_review and not context.url_state.as_of,
        qualifiers={code: qualifier.meaning for code, qualifier in qualifiers.items()},
        episodes=_list_window_episodes(chart),
        visit_dialog=visits.build_visit_dialog_defaults(chart),
    )


def _list_window_episodes(chart: ChartContext) -> list[EpisodeExtent]:
    episodes = chart.dashboard.all_episodes.filter(series=chart.series, cleared=False)
    episodes = episodes.filter_overlapping(*chart.window_bounds)
    if chart.channel:
        episodes = episodes.filter(channels__contains=[chart.channel])
    rows = episodes.order_by_priority().values_list("pk", "start", "end")[:MAX_CHART_MARKERS]
    return [EpisodeExtent(id=pk, start=start, end=end) for pk, start, end in rows]


def _load_layers(
    chart: ChartContext, data: ChartData, station_series: list[Series], preview: EditPreview | None
) -> ChartLayers:
    """Load everything but the series itself. A preview hides the bands and the episode's range."""
    url_state = chart.dashboard.url_state
    episode_range = None
    if chart.episode_range and not preview:
        episode_range = chart.time_axis.to_axis_range(chart.episode_range)
    has_depths = chart.series.layout == "depths"
    return ChartLayers(
        episode_range=episode_range,
        hidden_bands=data.bands if preview else url_state.hidden_bands,
        fits_axis_to_bands=url_state.fits_axis_to_bands,
        neighbours=_load_neighbours(chart) if toolbar.should_show_neighbours(chart) else [],
        other_variables=(
            _load_other_variables(chart, station_series) if url_state.shows_other_variables else []
        ),
        annotations=annotations.build_range_annotations(chart),
        visits=visits.build_visit_markers(chart),
        held_values=annotations.load_held_overlay(chart),
        live_start=annotations.get_live_start(chart),
        preview=_select_preview_values(chart, preview),
        top_subplot=internal_waves.load_depth_section_subplot(chart) if has_depths else None,
    )


def _load_other_variables(chart: ChartContext, station_series: list[Series]) -> list[OverlaySeries]:
    """Load the station's other series that have values and a compatible channel layout."""
    compatible_series = [
        series
        for series in station_series
        if series != chart.series and series.count and series.layout in ("", chart.series.layout)
    ]
    return [
        chart.load_overlay_series(format_axis_title(get_variable(series.variable)), series)
        for series in compatible_series[:MAX_OTHER_VARIABLES]
    ]


def _load_neighbours(chart: ChartContext) -> list[OverlaySeries]:
    """Load the highest-weighted neighbours that have values in the episode, or in the zoom."""
    links = list_season_links(chart.dashboard, chart.series)[:MAX_NEIGHBOUR_CANDIDATES]
    is_zoomed = chart.dashboard.url_state.start is not None
    utc_range = chart.window
    if chart.episode_range and not is_zoomed:
        utc_range = chart.episode_range.add_margin(chart.step)
    axis_range = chart.time_axis.to_axis_range(utc_range)
    # Generators, so that loading stops once there are enough neighbours.
    overlays = (chart.load_overlay_series(format_source_name(link), link.source) for link in links)
    overlays_with_values = (
        overlay
        for overlay in overlays
        if np.isfinite(overlay.values[axis_range.contains_times(overlay.times)]).any()
    )
    return list(islice(overlays_with_values, MAX_NEIGHBOURS))


def _select_preview_values(
    chart: ChartContext, preview: EditPreview | None
) -> PreviewValues | None:
    """Return the preview's rows in the chart's window and channel, in axis time."""
    if preview is None or preview.values is None:
        return None
    values = preview.values
    is_visible = chart.window.contains_times(values.times)
    if chart.channel:
        is_visible &= values.channel == chart.channel
    return PreviewValues(
        values.times[is_visible] + chart.time_axis.utc_offset_timedelta64,
        values.before[is_visible],
        values.after[is_visible],
    )


def _build_no_series_message(context: DashboardContext, selection: Selection) -> html.Div:
    url_state = context.url_state
    if selection.series or url_state.station_id:
        return build_empty_state(
            "This station has no values yet", "Import some, or pick another station."
        )
    if url_state.episode_id or url_state.series_id:
        return build_empty_state(
            "That is not in this network, or no longer", "Press N, or pick from the queue."
        )
    if not context.all_series.exists():
        command = html.Code(f'qcportal import FILE --network "{context.network.name}"')
        return build_empty_state(
            "This network has no values yet",
            ["An administrator can upload some under Import, or run ", command],
        )
    return build_empty_state("Nothing to review here", "Pick a station to browse its record.")
