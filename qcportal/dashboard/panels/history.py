"""The table of decisions, for one series or for the whole network."""

from datetime import timedelta
from typing import Any

from dash import html

from analytics.core.formatting import format_count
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
    paginate_rows,
)
from qcportal.dashboard.context import DashboardContext
from qcportal.dashboard.url_state import RESET_TO_CHART, UrlChanges
from stations.models import Action, Decision, Series
from stations.models.decision import OPEN_ENDED_ACTIONS

PAGE_SIZE = 30
MAX_COMMENT_CHARACTERS = 80  # in a one-line description
MIN_ZOOM_MARGIN = timedelta(days=1)
MIN_DAILY_ZOOM_MARGIN = timedelta(days=10)


def describe_decision(context: DashboardContext, decision: Decision) -> str:
    """Return one line with the decision's summary, user, time and truncated comment."""
    created = context.get_time_formatter().format_timestamp(decision.created)
    comment = f" (“{decision.comment[:MAX_COMMENT_CHARACTERS]}”)" if decision.comment else ""
    return f"{decision.summary} by {decision.user}, {created}{comment}"


def build_undo_link(decision: Decision, include_batch: bool = False) -> EditorLink:
    """Return a link that shows `decision` on the chart and previews undoing it."""
    return EditorLink(
        url_changes=_build_chart_url_changes(decision),
        fields={"action": "undo", "decision_id": decision.pk, "include_batch": include_batch},
    )


def render_decision_history(context: DashboardContext, series: Series | None = None) -> list[Any]:
    """Render a page of the decisions on `series`, or on all stations that match the search."""
    decisions = context.all_decisions
    if series:
        decisions = decisions.filter(series=series)
    elif context.url_state.search:
        decisions = decisions.filter(series__station__in=context.filtered_stations)
    count = decisions.count()
    page, page_rows = paginate_rows(context.url_state.list_page, count, PAGE_SIZE)
    toolbar: list[Any] = [
        html.H2(format_count(count, "decision")),
        build_pagination(page, count, PAGE_SIZE),
    ]
    if series:
        toolbar.append(build_action_button("As published on…", "select-as-of", "link"))
    if not count:
        advice = "Whatever anyone accepts, keeps, rejects or corrects is listed here."
        return build_list_view(toolbar, build_empty_state("Nothing decided yet", advice))
    decisions = decisions.select_related("undone_by__user", "undoes__series").defer("undoes__rows")
    endings = context.all_decisions.filter_active().filter(action=Action.END)
    ended_ids = set(endings.values_list("parameters__ends", flat=True))
    headers = ["When", "Who", *([] if series else ["Series"]), "What", "Why", ""]
    rows = [
        _render_row(context, decision, names_series=not series, is_ended=decision.pk in ended_ids)
        for decision in decisions[page_rows]
    ]
    return build_list_view(toolbar, build_html_table(headers, rows))


def _render_row(
    context: DashboardContext, decision: Decision, *, names_series: bool, is_ended: bool
) -> list[Any]:
    series = decision.series
    period = context.get_time_formatter(series).format_period(decision.start, decision.end)
    summary = f"Undid: {decision.undoes.summary}" if decision.undoes else decision.summary
    if is_ended:
        summary += ", since ended"
    css_class = "link undone" if hasattr(decision, "undone_by") else "link"
    summary_cell = [
        build_navigation_button(
            summary, _build_chart_url_changes(decision), css_class, title="Show it"
        ),
        html.Small(f"{format_count(decision.count, 'value')}, {period}"),
    ]
    series_cell = [series.station.label, html.Small(series.label)]
    return [
        context.get_time_formatter().format_timestamp(decision.created),
        str(decision.user),
        *([series_cell] if names_series else []),
        summary_cell,
        html.Td(decision.comment, className="comment"),
        html.Td(_build_row_actions(context, decision, is_ended), className="row-actions"),
    ]


def _build_row_actions(context: DashboardContext, decision: Decision, is_ended: bool) -> list[Any]:
    as_of = decision.created - timedelta(microseconds=1)
    actions: list[Any] = [
        build_navigation_button(
            "Before",
            _build_chart_url_changes(decision) | {"as_of": as_of},
            "link",
            title="The series as it was published just before",
        )
    ]
    if undo_record := getattr(decision, "undone_by", None):
        actions.append(html.Small(f"undone by {undo_record.user}"))
    elif context.can_review and not decision.undoes_id:
        actions.append(build_editor_button("Undo…", build_undo_link(decision), "link"))
        if decision.end is None and decision.action in OPEN_ENDED_ACTIONS and not is_ended:
            actions.append(_build_end_button(decision))
    return actions


def _build_end_button(decision: Decision) -> html.Button:
    return build_confirm_button(
        "End…",
        {"action": "end_decision", "decision_id": decision.pk},
        dialog_title="End it",
        message=f"“{decision.summary}” stops before this time. Earlier values stay as they are.",
        required_field="time",
    )


def _build_chart_url_changes(decision: Decision) -> UrlChanges:
    """Return the URL changes that zoom the chart to the decision's range, with a margin."""
    start = decision.start
    end = decision.end or max(start, decision.series.end or start)
    min_margin = MIN_DAILY_ZOOM_MARGIN if decision.series.clock == "date" else MIN_ZOOM_MARGIN
    margin = max((end - start) / 2, min_margin)
    return RESET_TO_CHART | {
        "series": decision.series_id,
        "channel": decision.channels[0] if decision.channels else None,
        "at": start.isoformat() if decision.channels else None,
        "start": (start - margin).isoformat(),
        "end": (end + margin).isoformat(),
    }
