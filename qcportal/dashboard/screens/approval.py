"""The approval summary: the state of the period selected in the calendar, and its commands."""

import json
from dataclasses import dataclass, replace
from datetime import date, datetime, timedelta
from typing import Any, Self

from dash import Output, html
from django.utils import timezone

from analytics.core.formatting import format_count
from analytics.core.variables import get_variable
from qcportal.dashboard.callbacks import ChangeKind, PanelDependencies, register_panel
from qcportal.dashboard.components import (
    build_action_button,
    build_confirm_button,
    build_data_attributes,
    build_empty_state,
    build_html_table,
    build_navigation_button,
)
from qcportal.dashboard.context import DashboardContext
from qcportal.dashboard.figures.time_format import format_date_range
from qcportal.dashboard.panels.filters import build_variable_select
from qcportal.dashboard.screens import approval_history
from qcportal.dashboard.url_state import (
    RESET_FILTERS,
    RESET_TO_CHART,
    UrlChanges,
    format_day_range,
)
from stations.models import Role, Series
from stations.services.approval import approvals, calendar
from stations.services.approval.approvals import ApprovalPreview, ApprovalSummary
from stations.services.errors import InvalidRequestError
from stations.storage.time_ranges import TimeRange

MAX_LISTED_SERIES = 60
MAX_TRAILING_GAP = timedelta(days=2)  # a series that ends earlier may still receive values
EXTREME_ZOOM_MARGIN = timedelta(days=2)
DAILY_EXTREME_ZOOM_MARGIN = timedelta(days=15)


@dataclass(frozen=True)
class ApprovalSelection:
    """The series and the days, in the network's zone, that the URL selects."""

    series_list: list[Series]
    days: tuple[date, date]  # the first and the last
    period: TimeRange  # of those days

    @classmethod
    def from_context(cls, context: DashboardContext, first_day: date, last_day: date) -> Self:
        """Select the days up to yesterday; raise `InvalidRequestError` if nothing remains."""
        station_ids = context.url_state.approval_station_ids
        stations = (
            context.filtered_stations
            if station_ids == "all"
            else context.all_stations.filter(pk__in=station_ids)
        )
        series = context.all_series.filter(station__in=stations, count__gt=0)
        if variable := context.url_state.variable:
            series = series.filter(variable=variable)
        series_list = list(series)
        if not series_list:
            raise InvalidRequestError("These stations have no such values.")
        today = context.network_time_formatter.to_local(timezone.now()).date()
        last_day = min(last_day, today - timedelta(days=1))
        if last_day < first_day:
            raise InvalidRequestError("Only days that have ended can be approved.")
        period = calendar.get_day_range(context.network, first_day, last_day)
        return cls(series_list, (first_day, last_day), period)

    def __str__(self) -> str:
        stations = {series.station for series in self.series_list}
        location = (
            format_count(len(stations), "station") if len(stations) > 1 else stations.pop().label
        )
        return f"{len(self.series_list):,} series at {location}, {format_date_range(*self.days)}"


def build_approval_layout() -> html.Aside:
    """Return the container of the approval summary."""
    return html.Aside(id="approval-summary")


@register_panel(
    "approval_summary",
    Output("approval-summary", "children"),
    dependencies=PanelDependencies(
        url_parameters=["local"],  # `selection_key` covers the selection and the filters
        change_kinds=[ChangeKind.REVIEW, ChangeKind.APPROVAL_PERIOD],
        active_when={"screen": "approval"},
    ),
)
def render_approval_panel(context: DashboardContext, selection_key: str = "") -> html.Div:
    """Render the summary. It echoes `selection_key`, by which calendar.js detects a stale one."""
    attributes = build_data_attributes(selection_key=selection_key)
    return html.Div(_render_summary(context), key=selection_key, **attributes)


def _render_summary(context: DashboardContext) -> Any:
    context.require_network_access()
    days = context.url_state.approval_days
    if not (context.url_state.approval_station_ids and days):
        return build_empty_state(
            "Choose a period",
            "Click a cell, or a month's name for all stations. The arrow keys move, and Shift "
            "extends the choice. A station's name opens its days.",
        )
    try:
        selection = ApprovalSelection.from_context(context, min(days), max(days))
        preview = approvals.preview_approval(
            context.user, selection.series_list, selection.period.start, selection.period.last
        )
    except InvalidRequestError as error:
        return [_build_toolbar(context, days), build_empty_state("Nothing to approve", str(error))]
    summaries = sorted(preview.summaries, key=_get_sort_key)
    period_approvals = approval_history.find_overlapping_approvals(
        context, selection.series_list, selection.period
    )
    is_locked = any(not approval.reopened for approval in period_approvals)
    body = [
        *_render_series_table(context, selection, summaries),
        *approval_history.render_approval_history(context, period_approvals, selection.period),
    ]
    return [
        _build_toolbar(context, selection.days),
        html.Div(body, className="rows"),
        _render_footer(context, selection, preview, is_locked, chart_series=summaries[0].series),
    ]


def _build_toolbar(context: DashboardContext, days: tuple[date, date]) -> html.Div:
    title = html.H1(format_date_range(*sorted(days)))
    days_button = build_action_button(
        "Other dates…", "select-approval-days", "link", shortcut="d", title="Any days (D)"
    )
    return html.Div([title, days_button, build_variable_select(context)], className="toolbar")


def _render_footer(
    context: DashboardContext,
    selection: ApprovalSelection,
    preview: ApprovalPreview,
    is_locked: bool,
    chart_series: Series,
) -> html.Footer:
    """Render the period's status and its buttons."""
    held_count = _count_held_values(preview)
    if _list_unapproved(preview):
        status = _describe_approval_effects(selection, preview)
    else:
        status = "Approved and locked." if is_locked else "No values."
    if held_count:
        status += f" Reopening imports {format_count(held_count, 'late value')}, held so far."
    buttons: list[Any]
    if context.has_role(Role.APPROVER):
        buttons = _build_command_buttons(selection, preview, is_locked)
    else:
        buttons = [html.Small("Approving and reopening need the approver role.")]
    chart_button = build_navigation_button(
        ["Chart", html.Kbd("C")],
        _build_chart_url_changes(chart_series, selection.period.start, selection.period.last),
        "button",
        shortcut="c",
        title="Show the period",
    )
    buttons += [_build_download_button(context, selection), chart_button]
    return html.Footer([html.P(status, className="reason"), html.Div(buttons, className="actions")])


def _build_command_buttons(
    selection: ApprovalSelection, preview: ApprovalPreview, is_locked: bool
) -> list[Any]:
    """Return Approve and Reopen. Each embeds the selection, so it cannot act on a later one."""
    target = {"series_ids": [series.pk for series in selection.series_list], "days": selection.days}
    effects = _describe_approval_effects(selection, preview)
    approve_button = build_confirm_button(
        ["Approve…", html.Kbd("A")],
        {"action": "approve_period", "version": preview.version, **target},
        dialog_title="Approve",
        message=f"Locks {selection}, against decisions and imports. {effects}",
        css_class="button primary",
        shortcut="a",
        disabled=not _list_unapproved(preview),
    )
    reopen_message = f"Unlocks {selection}."
    if held_count := _count_held_values(preview):
        reopen_message += f" Imports {format_count(held_count, 'held value')}."
    reopen_button = build_confirm_button(
        ["Reopen…", html.Kbd("R")],
        {"action": "reopen_period", **target},
        dialog_title="Reopen",
        message=reopen_message,
        css_class="button",
        shortcut="r",
        required_field="reason",
        disabled=not is_locked,
    )
    return [approve_button, reopen_button]


def _build_download_button(context: DashboardContext, selection: ApprovalSelection) -> html.Button:
    url_state = context.url_state
    if url_state.approval_station_ids == "all" and not url_state.search:
        query = {"variable": url_state.variable}
    else:
        query = {"id": ",".join(str(series.pk) for series in selection.series_list)}
    return build_action_button(
        ["Download…", html.Kbd("W")],
        "download",
        "button",
        shortcut="w",
        **build_data_attributes(series_query=json.dumps(query)),
    )


def _describe_approval_effects(selection: ApprovalSelection, preview: ApprovalPreview) -> str:
    """Describe the open items that an approval would lock, and the values that it would omit."""
    unapproved = _list_unapproved(preview)
    counts_by_noun = {
        "open fault": sum(summary.open_fault_count for summary in unapproved),
        "open gap": sum(summary.open_gap_count for summary in unapproved),
        "disagreeing visit": sum(summary.discrepancy_count for summary in unapproved),
        "unchecked value": sum(summary.unchecked_count for summary in unapproved),
    }
    open_items = [format_count(count, noun) for noun, count in counts_by_noun.items() if count]
    text = "Nothing is open."
    if open_items:
        text = f"The approval would include {', '.join(open_items)}."
    if incomplete_count := sum(_has_early_end(summary.series, selection) for summary in unapproved):
        text += f" Values yet to come for {incomplete_count:,} series would be held."
    if empty_count := sum(not _has_rows(summary) for summary in preview.summaries):
        text += f" Series without values here are left out: {empty_count:,}."
    return text


def _has_rows(summary: ApprovalSummary) -> bool:
    return summary.value_count + summary.missing_count > 0


def _list_unapproved(preview: ApprovalPreview) -> list[ApprovalSummary]:
    """Return the summaries of the series that an approval would lock."""
    return [
        summary for summary in preview.summaries if _has_rows(summary) and not summary.is_approved
    ]


def _count_held_values(preview: ApprovalPreview) -> int:
    return sum(summary.held_count for summary in preview.summaries)


def _has_early_end(series: Series, selection: ApprovalSelection) -> bool:
    return series.end is not None and series.end < selection.period.last - MAX_TRAILING_GAP


def _get_sort_key(summary: ApprovalSummary) -> tuple[int, int, int, str]:
    """Rank the most urgent series first: one wrong value outranks any number of missing ones."""
    return (
        -summary.open_fault_count - summary.discrepancy_count,
        -summary.open_gap_count,
        -summary.held_count,
        str(summary.series),
    )


def _render_series_table(
    context: DashboardContext, selection: ApprovalSelection, summaries: list[ApprovalSummary]
) -> list[Any]:
    rows = [_render_row(context, selection, summary) for summary in summaries[:MAX_LISTED_SERIES]]
    table = build_html_table(["Series", "Values", "Open", "Lowest", "Highest"], rows)
    omitted_count = len(summaries) - MAX_LISTED_SERIES
    if omitted_count <= 0:
        return [table]
    advice = "Those with open items come first."
    return [table, build_empty_state(f"{omitted_count:,} more series", advice)]


def _render_row(
    context: DashboardContext, selection: ApprovalSelection, summary: ApprovalSummary
) -> list[Any]:
    series = summary.series
    series_link = build_navigation_button(
        series.station.label,
        _build_chart_url_changes(series, selection.period.start, selection.period.last),
        "link",
        title="Show the period",
    )
    counts_by_label = {
        "missing": summary.missing_count,
        "unchecked": summary.unchecked_count,
        "held": summary.held_count,
    }
    notes = [f"{count:,} {label}" for label, count in counts_by_label.items() if count]
    if series.end and _has_early_end(series, selection):
        notes.append(f"ends {context.get_time_formatter(series).format_date(series.end)}")
    open_items = _render_open_items(selection, summary)
    return [
        [series_link, html.Small(series.label)],
        [f"{summary.value_count:,}", *map(html.Small, notes)],
        open_items or html.Small("approved" if summary.is_approved else "none"),
        _render_extreme(context, series, summary.minimum, summary.minimum_time),
        _render_extreme(context, series, summary.maximum, summary.maximum_time),
    ]


def _render_open_items(selection: ApprovalSelection, summary: ApprovalSummary) -> list[Any]:
    """Render links to the series' open faults and gaps in the queue, and its disagreeing visits."""
    queue_changes = {
        **RESET_FILTERS,
        **RESET_TO_CHART,
        "status": None,
        "search": summary.series.station.label,
        "local": 1,  # the selected days are in the network's zone
        "variable": summary.series.variable,
        "period": format_day_range(*selection.days),
    }
    counts_by_noun = {"fault": summary.open_fault_count, "gap": summary.open_gap_count}
    items: list[Any] = [
        build_navigation_button(
            format_count(count, noun),
            queue_changes | {"tab": f"{noun}s"},
            "link error",
            title="List them",
        )
        for noun, count in counts_by_noun.items()
        if count
    ]
    if summary.discrepancy_count:
        items.append(html.Small(f"{format_count(summary.discrepancy_count, 'visit')} off"))
    return items


def _render_extreme(
    context: DashboardContext, series: Series, value: float | None, time: datetime | None
) -> Any:
    """Render a minimum or maximum as a link to the chart, with its date in the network's zone."""
    if time is None:
        return ""
    margin = DAILY_EXTREME_ZOOM_MARGIN if series.clock == "date" else EXTREME_ZOOM_MARGIN
    network_zone = context.network_time_formatter.zone
    formatter = replace(context.get_time_formatter(series), zone=network_zone)
    link = build_navigation_button(
        f"{value:.6g} {get_variable(series.variable).unit_symbol}",
        _build_chart_url_changes(series, time - margin, time + margin),
        "link",
        title=formatter.format_timestamp(time),
    )
    return [link, html.Small(formatter.format_date(time))]


def _build_chart_url_changes(series: Series, start: datetime, end: datetime) -> UrlChanges:
    return RESET_TO_CHART | {"series": series.pk, "start": start, "end": end}
