"""Field visits: their form, chart markers, table, and the buttons that correct a series to one."""

import math
from datetime import timedelta
from typing import Any, Literal, NamedTuple

from dash import html
from pydantic import BaseModel

from analytics.core.formatting import format_count
from analytics.core.variables import get_variable
from qcportal.dashboard.chart.context import MAX_CHART_MARKERS, ChartContext
from qcportal.dashboard.chart.state import VisitDialogDefaults
from qcportal.dashboard.components import (
    EditorLink,
    build_action_button,
    build_confirm_button,
    build_editor_button,
    build_empty_state,
    build_html_table,
    build_list_view,
    build_navigation_button,
    build_pagination,
    capitalise_first,
    paginate_rows,
)
from qcportal.dashboard.context import DashboardContext
from qcportal.dashboard.figures.visits import VisitMarker
from qcportal.dashboard.input_parsing import (
    parse_number,
    parse_timestamp,
    parse_timestamp_with_time,
)
from qcportal.dashboard.url_state import RESET_TO_CHART, RESET_ZOOM, NulFreeText, UrlChanges
from stations.models import Series, Visit
from stations.models.visit import MEASUREMENT_KINDS
from stations.services.errors import InvalidRequestError
from stations.services.visits import corrections
from stations.services.visits.comparison import VisitComparison, compare_visits
from stations.storage import column_ops


class CorrectionButton(NamedTuple):
    """The label and the keyboard shortcut of a correction method."""

    label: str
    shortcut: str
    shortcut_label: str


PAGE_SIZE = 30
MAX_HOVER_NOTE_CHARACTERS = 80
MIN_ZOOM_MARGIN = timedelta(days=1)
VISIT_KIND_LABELS = {
    "reading": "Reading",
    "total": "Check-gauge total",
    "swap": "Sensor swap",
    "datum": "New datum",
    "note": "Note",
}
BUTTONS_BY_CORRECTION_METHOD = {
    "correct": CorrectionButton("Correct to this reading", "enter", "Enter"),
    "drift": CorrectionButton("Spread the drift back to the last visit", "D", "Shift D"),
    "spread": CorrectionButton("Spread this total over its period", "enter", "Enter"),
}


class VisitForm(BaseModel):
    """The visit dialog's fields. Numbers and times are unparsed text, as the user typed them."""

    kind: Literal["reading", "total", "swap", "datum", "note"]
    time: NulFreeText = ""
    since: NulFreeText = ""  # the start of a check-gauge total's period
    value: NulFreeText = ""
    note: NulFreeText = ""
    channel: int | None = None

    def build_visit(self, context: DashboardContext, series: Series) -> Visit:
        """Return an unsaved visit. A note belongs to the station, and needs no time of day."""
        zone = context.network_time_formatter.zone
        is_note = self.kind == "note"
        parse_time = parse_timestamp if is_note else parse_timestamp_with_time
        has_since = self.kind == "total" and self.since.strip()
        return Visit(
            station=series.station,
            series=None if is_note else series,
            channel_id=None if is_note else self.channel,
            kind=self.kind,
            time=parse_time(self.time, zone),
            since=parse_time(self.since, zone) if has_since else None,
            value=parse_number(self.value) if self.kind in MEASUREMENT_KINDS else None,
            note=self.note.strip(),
        )


def build_visit_dialog_defaults(chart: ChartContext) -> VisitDialogDefaults:
    """Return the dialog's content for the chart's series; the example time is mid-window."""
    window = chart.window
    centre = column_ops.to_datetime(window.start + (window.end - window.start) // 2)
    return VisitDialogDefaults(
        title=f"Visit to {chart.series.station.label}",
        variable_label=capitalise_first(chart.series.label),
        measurement_kind="total" if chart.variable.value_type == "total" else "reading",
        example_time=f"{chart.dashboard.network_time_formatter.to_local(centre):%Y-%m-%d %H:00}",
    )


def build_visit_markers(chart: ChartContext) -> list[VisitMarker]:
    """Return markers for the active visits in the chart's window and channel."""
    series_visits = chart.dashboard.all_visits.filter_active().filter_by_series(chart.series)
    window_visits = series_visits.filter(time__range=chart.window_bounds)[:MAX_CHART_MARKERS]
    visits = [visit for visit in window_visits if visit.channel_id in (None, chart.channel)]
    return [_build_marker(chart, comparison) for comparison in compare_visits(visits)]


def render_visit_details(context: DashboardContext, visit: Visit) -> list[Any]:
    """Render the selected visit for the decision bar."""
    [comparison] = compare_visits([visit])
    description = _describe_comparison(context, comparison)
    details = _describe_author(context, visit)
    if visit.note:
        details += f" · {visit.note}"
    return [
        html.Span(className="visit-badge"),
        html.P(description, className="reason", title=description),
        html.Small(details, title=visit.note),
        build_correction_buttons(context, comparison),
    ]


def build_correction_buttons(
    context: DashboardContext, comparison: VisitComparison, include_visit_link: bool = False
) -> html.Div:
    """Return a button for each applicable correction, which previews it in the editor."""
    visit = comparison.visit
    buttons = [
        build_editor_button(
            [button.label, html.Kbd(button.shortcut_label)],
            _build_correction_link(visit, method),
            "button",
            shortcut=button.shortcut,
        )
        for method, button in BUTTONS_BY_CORRECTION_METHOD.items()
        if context.can_review and method in comparison.correction_methods
    ]
    visit_link = build_navigation_button(
        _format_visit_name(visit),
        _build_chart_url_changes(visit),
        "link",
        title=_describe_comparison(context, comparison),
    )
    return html.Div([visit_link if include_visit_link else None, *buttons], className="corrections")


def format_correction_title(visit: Visit, method: str) -> str:
    """Return the editor's title for correcting to `visit` by `method`."""
    label = BUTTONS_BY_CORRECTION_METHOD[method].label
    return f"{label}: {_format_quantity(visit, visit.value or 0)}"


def build_visit_prompt() -> html.Div:
    """Return a prompt to enter a visit: neighbours reveal a step, but not which side is correct."""
    button = build_action_button(["Enter a visit", html.Kbd("Shift V")], "add-visit", "button")
    prompt = html.Small("A field reading tells which side is right.")
    return html.Div([prompt, button], className="corrections")


def render_visit_table(context: DashboardContext, series: Series) -> list[Any]:
    """Render a page of the series' visits, the latest first, including withdrawn ones."""
    visits = context.all_visits.filter_by_series(series).reverse()
    count = visits.count()
    page, page_rows = paginate_rows(context.url_state.list_page, count, PAGE_SIZE)
    toolbar: list[Any] = [
        html.H2(format_count(count, "visit")),
        build_pagination(page, count, PAGE_SIZE),
    ]
    if context.can_review:
        toolbar.append(build_action_button("Enter a visit…", "add-visit", "link"))
    if not count:
        advice = "Readings, check-gauge totals, sensor swaps, new datums and notes are listed here."
        return build_list_view(toolbar, build_empty_state("No visit yet", advice))
    comparisons = compare_visits(list(visits[page_rows]))
    headers = ["When", "What", "Sensor", "Difference", "Note", ""]
    rows = [_render_row(context, series, comparison) for comparison in comparisons]
    return build_list_view(toolbar, build_html_table(headers, rows))


def _build_marker(chart: ChartContext, comparison: VisitComparison) -> VisitMarker:
    """Return a visit's marker. Only a reading has a position on the value axis."""
    visit = comparison.visit
    is_reading = visit.kind == "reading"
    utc_offset = chart.time_axis.utc_offset_timedelta64
    hover_text = _describe_comparison(chart.dashboard, comparison)
    if visit.note:
        hover_text += f" {visit.note[:MAX_HOVER_NOTE_CHARACTERS]}"
    period_start = None
    if comparison.since and not is_reading:
        period_start = column_ops.to_datetime64(comparison.since) + utc_offset
    sensor_value = comparison.sensor_value
    has_difference = comparison.difference is not None
    return VisitMarker(
        time=column_ops.to_datetime64(visit.time) + utc_offset,
        label=_format_difference(comparison) if has_difference else VISIT_KIND_LABELS[visit.kind],
        hover_text=hover_text,
        value=visit.value if is_reading and visit.value is not None else math.nan,
        sensor_value=sensor_value if is_reading and sensor_value is not None else math.nan,
        period_start=period_start,
        is_selected=visit == chart.visit,
    )


def _render_row(
    context: DashboardContext, series: Series, comparison: VisitComparison
) -> list[Any]:
    visit = comparison.visit
    has_difference = comparison.difference is not None
    visit_link = build_navigation_button(
        _format_visit_name(visit),
        _build_chart_url_changes(visit) | {"series": series.pk},
        "link undone" if visit.withdrawn else "link",
        title="Show it",
    )
    withdraw_button = None
    if context.can_review and not visit.withdrawn:
        description = _describe_comparison(context, comparison)
        withdraw_button = build_confirm_button(
            "Withdraw…",
            {"action": "withdraw_visit", "visit_id": visit.pk},
            dialog_title="Withdraw this visit",
            message=f"{description} It stays in the list, and no longer counts.",
        )
    return [
        _format_visit_period(context, visit),
        [visit_link, html.Small(_describe_author(context, visit))],
        _format_quantity(visit, comparison.sensor_value) if has_difference else "",
        html.Td(
            _format_difference(comparison) if has_difference else "",
            className="error" if comparison.has_discrepancy else "",
        ),
        html.Td(visit.note, className="comment"),
        html.Td(withdraw_button, className="row-actions"),
    ]


def _build_correction_link(visit: Visit, method: str) -> EditorLink:
    """Return a link that previews the correction, zoomed to the range that it would change."""
    fields = {"action": "visit", "visit_id": visit.pk, "correction_method": method, "channels": []}
    try:
        start = corrections.build_correction_edit(visit, method).start
    except InvalidRequestError:  # the preview will show the message
        return EditorLink(url_changes={"pane": None}, fields=fields)
    margin = max((visit.time - start) / 2, MIN_ZOOM_MARGIN)
    zoom = {"start": (start - margin).isoformat(), "end": (visit.time + margin).isoformat()}
    return EditorLink(url_changes=RESET_ZOOM | zoom | {"pane": None}, fields=fields)


def _build_chart_url_changes(visit: Visit) -> UrlChanges:
    selection = {"series": visit.series_id, "visit": visit.pk, "channel": visit.channel_id}
    return RESET_TO_CHART | selection


def _describe_comparison(context: DashboardContext, comparison: VisitComparison) -> str:
    """Return a sentence that names the visit and says how the sensor differs from it."""
    visit = comparison.visit
    name = f"{_format_visit_name(visit)}, {_format_visit_period(context, visit)}"
    if visit.kind not in MEASUREMENT_KINDS:
        return f"{name}."
    if comparison.difference is None:
        return f"{name}: the sensor has nothing to compare with."
    if not comparison.difference:
        return f"{name}: the published record agrees."
    side = "above" if comparison.difference > 0 else "below"
    magnitude = _format_quantity(visit, abs(comparison.difference))
    return f"{name}: the sensor is {magnitude} {side} it."


def _describe_author(context: DashboardContext, visit: Visit) -> str:
    if visit.withdrawn:
        reason = f": {visit.reason}" if visit.reason else ""
        return f"Withdrawn by {visit.withdrawn_by}{reason}"
    return f"Entered by {visit.user}, {context.get_time_formatter().format_date(visit.created)}"


def _format_visit_name(visit: Visit) -> str:
    label = VISIT_KIND_LABELS[visit.kind]
    if visit.series and visit.value is not None:
        return f"{label} {_format_quantity(visit, visit.value)}"
    return label


def _format_visit_period(context: DashboardContext, visit: Visit) -> str:
    return context.network_time_formatter.format_period(visit.since or visit.time, visit.time)


def _format_difference(comparison: VisitComparison) -> str:
    difference = comparison.difference
    return _format_quantity(comparison.visit, difference, shows_plus=bool(difference))


def _format_quantity(visit: Visit, value: Any, shows_plus: bool = False) -> str:
    """Format `value` with the unit of the visit's series, and without a negative zero."""
    unit = get_variable(visit.series.variable).unit_symbol if visit.series else ""
    sign_option = "+" if shows_plus else ""
    return f"{round(value, 6):{sign_option}z.6g} {unit}".rstrip()
