"""The approval calendar: the review state by station and month, or by day for one station.

calendar.js handles the selection of its cells.
"""

from collections.abc import Sequence
from datetime import date
from itertools import groupby
from typing import Any, Literal

from dash import html
from django.db.models import Max, Min

from analytics.core.formatting import format_count
from qcportal.dashboard.components import (
    build_action_button,
    build_data_attributes,
    build_empty_state,
    build_list_view,
    build_navigation_button,
    build_pagination,
    paginate_rows,
)
from qcportal.dashboard.context import DashboardContext
from qcportal.dashboard.url_state import UrlChanges, format_day_range
from stations.models import Station
from stations.services.approval.calendar import CalendarCell, build_calendar

PAGE_SIZE = 20
MAX_DAYS_PER_MONTH = 31
STATE_LABELS = {
    "empty": "no values",
    "unchecked": "not checked",
    "open": "open items",
    "complete": "complete",
    "reviewed": "reviewed",
    "approved": "approved",
}
HELD_LABEL = "late values held"
RESET_CALENDAR_SELECTION: UrlChanges = {"sign": None, "days": None}


def render_calendar_screen(context: DashboardContext) -> list[Any]:
    """Render the URL's year, limited to the years that have values; by default the last one."""
    station = context.all_stations.filter(pk=context.url_state.calendar_station_id or 0).first()
    series = context.all_series.filter(station=station) if station else context.all_series
    bounds = series.aggregate(first_time=Min("start"), last_time=Max("end"))
    if bounds["first_time"] is None:
        advice = "Periods can be approved once values are imported."
        return [build_empty_state("No values yet", advice)]
    first_year = context.network_time_formatter.to_local(bounds["first_time"]).year
    last_year = context.network_time_formatter.to_local(bounds["last_time"]).year
    year = min(max(context.url_state.year or last_year, first_year), last_year)
    if station:
        toolbar, grid = _render_day_grid(context, station, year)
    else:
        toolbar, grid = _render_month_grid(context, year)
    legend_items = [
        html.Span([html.I(className=f"cell {css_class}"), label])
        for css_class, label in (STATE_LABELS | {"held": HELD_LABEL}).items()
    ]
    return [
        *build_list_view([*toolbar, _build_year_picker(year, first_year, last_year)], grid),
        html.Div(legend_items, className="calendar-legend"),
    ]


def _build_year_picker(year: int, first_year: int, last_year: int) -> html.Div:
    previous_button = build_navigation_button(
        "←",
        RESET_CALENDAR_SELECTION | {"year": year - 1},
        "step-button",
        shortcut="[",
        title="Earlier",
        disabled=year == first_year,
    )
    next_button = build_navigation_button(
        "→",
        RESET_CALENDAR_SELECTION | {"year": year + 1},
        "step-button",
        shortcut="]",
        title="Later",
        disabled=year == last_year,
    )
    return html.Div([previous_button, html.Strong(year), next_button], className="year-picker")


def _render_month_grid(context: DashboardContext, year: int) -> tuple[list[Any], Any]:
    """Return the toolbar's items, and a grid with a row per station and a column per month."""
    stations = context.filtered_stations.order_by("name", "code")
    count = stations.count()
    page, page_rows = paginate_rows(context.url_state.list_page, count, PAGE_SIZE)
    page_stations = list(stations[page_rows])
    toolbar = [
        html.H2(format_count(count, "station")),
        build_pagination(page, count, PAGE_SIZE),
        build_action_button(
            "This station's days",
            "open-station-calendar",
            "link",
            shortcut="enter",
            title="The calendar of the chosen station (Enter)",
        ),
    ]
    if not page_stations:
        button = build_navigation_button("Show all", {"search": None, "variable": None}, "link")
        return toolbar, build_empty_state("No station matches", button)
    year_days = (date(year, 1, 1), date(year, 12, 31))
    cells_by_station = build_calendar(context.user, page_stations, *year_days)
    headers = [_build_selection_button("All stations", "all", year_days, "row-header")]
    for cell in cells_by_station[page_stations[0].pk]:
        days = _get_cell_days(context, cell)
        headers.append(_build_selection_button(f"{days[0]:%b}", "all", days, "column-header"))
    rows = [html.Div(headers, className="calendar-row header-row")]
    for station in page_stations:
        station_link = build_navigation_button(
            station.label,
            RESET_CALENDAR_SELECTION | {"calendar": station.pk, "year": year},
            "name row-header",
            title=f"The calendar of {station.label}",
        )
        rows.append(_render_row(context, station_link, station, cells_by_station[station.pk]))
    return toolbar, html.Div(rows, className="month-grid", key="months")


def _render_day_grid(
    context: DashboardContext, station: Station, year: int
) -> tuple[list[Any], Any]:
    """Return the toolbar's items, and a grid with a row per month and a column per day."""
    year_days = (date(year, 1, 1), date(year, 12, 31))
    year_cells = build_calendar(context.user, [station], *year_days, unit="day")[station.pk]
    headers = [
        _build_selection_button("Whole year", station.pk, year_days, "row-header"),
        *(html.Span(day, className="column-header") for day in range(1, MAX_DAYS_PER_MONTH + 1)),
    ]
    rows = [html.Div(headers, className="calendar-row header-row")]
    for _, month_cells in groupby(year_cells, lambda cell: _get_cell_days(context, cell)[0].month):
        cells = list(month_cells)
        first_day, _ = _get_cell_days(context, cells[0])
        _, last_day = _get_cell_days(context, cells[-1])
        month_button = _build_selection_button(
            f"{first_day:%B}", station.pk, (first_day, last_day), "row-header"
        )
        rows.append(_render_row(context, month_button, station, cells))
    back_button = build_navigation_button(
        "All stations",
        RESET_CALENDAR_SELECTION | {"calendar": None},
        "link",
        shortcut="escape",
        title="Back",
    )
    return [html.H1(station.label), back_button], html.Div(rows, className="day-grid", key="days")


def _render_row(
    context: DashboardContext, header: Any, station: Station, cells: Sequence[CalendarCell]
) -> html.Div:
    buttons = [_render_cell(context, station, cell) for cell in cells]
    return html.Div([header, *buttons], className="calendar-row")


def _render_cell(context: DashboardContext, station: Station, cell: CalendarCell) -> html.Button:
    first_day, last_day = _get_cell_days(context, cell)
    is_single_day = first_day == last_day
    css_classes = ["cell", cell.state]
    details = [
        format_count(cell.open_count, "open item") if cell.open_count else STATE_LABELS[cell.state]
    ]
    completeness = ""
    if 0 < cell.present_count < cell.expected_count:
        completeness = f"{100 * cell.present_count // cell.expected_count}%"
        details.append(f"{completeness} of the values")
    if cell.is_partly_approved:
        css_classes.append("partly-approved")
        details.append("partly approved")
    if cell.has_held_values:
        css_classes.append("held")
        details.append(HELD_LABEL)
    match cell.state:
        case "open":
            label = f"{cell.open_count:,}"
        case "approved":
            label = "✓"
        case _:
            label = "" if is_single_day else completeness  # a day's cell is too narrow
    month = f"{first_day:%B %Y}"
    period = f"{first_day.day} {month}" if is_single_day else month
    return _build_selection_button(
        label,
        station.pk,
        (first_day, last_day),
        " ".join(css_classes),
        title=f"{period}: {', '.join(details)}",
    )


def _build_selection_button(
    label: str,
    station_id: int | Literal["all"],
    days: tuple[date, date],
    css_class: str,
    **attributes: Any,
) -> html.Button:
    """Return a button that selects the station, or all stations, and the first to last day."""
    attributes |= build_data_attributes(stations=station_id, days=format_day_range(*days))
    return html.Button(label, className=css_class, tabIndex=-1, **attributes)


def _get_cell_days(context: DashboardContext, cell: CalendarCell) -> tuple[date, date]:
    """Return the cell's first and last day in the network's zone."""
    formatter = context.network_time_formatter
    return formatter.to_local(cell.start).date(), formatter.to_local(cell.end).date()
