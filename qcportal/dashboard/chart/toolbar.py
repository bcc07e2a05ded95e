"""The toolbar above the chart, and the chart's legend with its layer switches."""

import json
from typing import Any

import numpy as np
from dash import html
from django.urls import reverse

from analytics.family import FamilyName, get_family_name
from qcportal.dashboard.chart.context import ChartContext
from qcportal.dashboard.components import (
    build_action_button,
    build_data_attributes,
    build_navigation_button,
    build_select,
    build_toggle_button,
)
from qcportal.dashboard.figures.chart_data import ChartData
from qcportal.dashboard.figures.series_chart import ChartLayers
from qcportal.dashboard.figures.style import NEIGHBOUR_COLOURS, assign_band_styles
from qcportal.dashboard.url_state import RESET_SELECTION, toggle_set_item
from stations.models import Series

SHORTCUTS_BY_PANE = {"chart": "c", "neighbours": "t", "catch": "d", "visits": "L", "history": "h"}


def should_show_neighbours(chart: ChartContext) -> bool:
    """Return whether to draw the neighbours: as the URL says, or by default for totals."""
    requested = chart.dashboard.url_state.shows_neighbours
    return chart.variable.value_type == "total" if requested is None else requested


def build_chart_toolbar(chart: ChartContext, station_series: list[Series]) -> list[Any]:
    """Return the names of the station, series and channel, the pane tabs and the download links."""
    station = chart.series.station
    titles: list[Any] = [html.H1(station.label, title=f"{station.label} ({station.code})")]
    if len(station_series) > 1:
        titles.append(_build_series_select(chart, station_series))
    else:
        titles.append(html.Span(chart.series.label, className="muted"))
    if chart.channels:
        channel_name = chart.channels.names[chart.channel_index].replace(",", ", ")
        titles.append(html.Span(channel_name, className="muted"))
    controls = [*_build_pane_tabs(chart), _build_calendar_tab(chart), *_build_downloads(chart)]
    return [*titles, html.Div(controls, className="pane-tabs")]


def build_chart_legend(
    chart: ChartContext, data: ChartData, station_series: list[Series], layers: ChartLayers
) -> list[Any]:
    """Return the band switches, the layer switches and the legend items."""
    legend_items = _build_legend_items(chart, data, layers)
    if chart.dashboard.can_review and not chart.dashboard.url_state.as_of:
        legend_items.append(
            build_action_button(
                "+ Visit", "add-visit", "link", shortcut="V", title="Enter a field visit (Shift V)"
            )
        )
    return [
        html.Div(_build_band_switches(chart, data, layers)),
        html.Div(_build_layer_switches(chart, data, station_series)),
        html.Div(legend_items, className="legend-items"),
    ]


def _build_series_select(chart: ChartContext, station_series: list[Series]) -> html.Select:
    """Return a select of the station's series that keeps the chart's window and channel."""
    start, end = chart.window_bounds
    url_changes = RESET_SELECTION | {
        "start": start.isoformat(),
        "end": end.isoformat(),
        "channel": chart.channel,
    }
    return build_select(
        "series",
        "Variable at this station",
        {series.pk: series.label for series in station_series},
        **build_data_attributes(url_changes=json.dumps(url_changes)),
    )


def _build_pane_tabs(chart: ChartContext) -> list[html.Button]:
    is_available = {
        "neighbours": not chart.series.is_multichannel,
        "catch": get_family_name(chart.series.key) is FamilyName.RAINFALL,
    }
    return [
        build_navigation_button(
            pane.capitalize(),
            {"pane": pane, "older": None},
            "page-tab",
            shortcut=shortcut,
            **build_data_attributes(pane=pane),
        )
        for pane, shortcut in SHORTCUTS_BY_PANE.items()
        if is_available.get(pane, True)
    ]


def _build_calendar_tab(chart: ChartContext) -> html.Button:
    window_end = chart.dashboard.network_time_formatter.to_local(chart.window_bounds[1])
    url_changes = {
        "screen": "approval",
        "calendar": chart.series.station_id,
        "sign": None,
        "days": None,
        "year": window_end.year,
    }
    title = "What is open, reviewed and approved"
    return build_navigation_button("Calendar", url_changes, "page-tab", shortcut="C", title=title)


def _build_downloads(chart: ChartContext) -> list[Any]:
    """Return a link to the whole series, and the button that opens the download dialog."""
    series = chart.series
    query = {"format": "nc" if series.is_multichannel else "csv"}
    if as_of := chart.dashboard.url_state.as_of:
        query["as_of"] = as_of.isoformat()
    link = html.A(
        "NetCDF" if series.is_multichannel else "CSV",
        href=reverse("series-values", args=[series.pk], query=query),
        download="",
        className="download",
        title="Download the whole series: published beside raw, with flags and suggestions",
    )
    title = "Download more series, a period or another format (Shift W)"
    button = build_action_button("▾", "download", "download-options", shortcut="W", title=title)
    return [link, button]


def _build_legend_items(chart: ChartContext, data: ChartData, layers: ChartLayers) -> list[Any]:
    def build_item(label: str, css_class: str, is_visible: Any = True) -> html.Span:
        return html.Span(label, className=f"legend-item {css_class}", hidden=not is_visible)

    neighbour_items = [
        html.Span(
            html.Span(neighbour.name),
            className="legend-item neighbour",
            title=neighbour.name,
            style={"--stroke": f"solid {colour}"},
        )
        for neighbour, colour in zip(layers.neighbours, NEIGHBOUR_COLOURS, strict=False)
    ]
    has_neighbour_bars = chart.variable.value_type == "total" and layers.neighbours
    return [
        build_item("measured", "measured"),
        build_item("published", "published", is_visible=data.is_changed.any()),
        build_item("suggested, 95%", "suggested"),
        build_item("preview", "preview", is_visible=layers.preview),
        build_item("visit", "visit", is_visible=layers.visits),
        build_item("held: late for an approved period", "held", is_visible=layers.held_values),
        *neighbour_items,
        build_item("no value", "missing", is_visible=has_neighbour_bars),
    ]


def _build_band_switches(chart: ChartContext, data: ChartData, layers: ChartLayers) -> list[Any]:
    switches: list[Any] = []
    for name, style in assign_band_styles(list(data.bands)).items():
        is_empty = bool(np.isnan(data.bands[name].lower).all())
        title = f"No {name} band in this period" if is_empty else f"Show or hide the {name} band"
        switch = build_navigation_button(
            name,
            {"hide": toggle_set_item(chart.dashboard.url_state.hidden_bands, name)},
            "legend-item switch",
            is_pressed=name not in layers.hidden_bands and not is_empty,
            disabled=is_empty,
            title=title,
            style={"--stroke": f"{style.border_style} {style.colour}"},
        )
        switches.append(switch)
    if not chart.shows_bands:
        switches.append(html.Span("Zoom in to see the bands", className="muted"))
    return switches


def _build_layer_switches(
    chart: ChartContext, data: ChartData, station_series: list[Series]
) -> list[html.Button | None]:
    """Return the switches, with None for each that does not apply to the series."""
    url_state = chart.dashboard.url_state
    fit_switch = build_toggle_button(
        "fit bands",
        "fit",
        url_state.fits_axis_to_bands,
        shortcut="i",
        title="Widen the axis to hold the bands",
    )
    neighbours_switch = build_toggle_button(
        "neighbours",
        "neighbours",
        should_show_neighbours(chart),
        shortcut="w",
        title="Show the related series",
    )
    variables_switch = build_toggle_button(
        "other variables",
        "others",
        url_state.shows_other_variables,
        shortcut="v",
        title="Show the station's other series",
    )
    return [
        fit_switch if data.bands else None,
        None if chart.series.is_multichannel else neighbours_switch,
        variables_switch if len(station_series) > 1 else None,
    ]
