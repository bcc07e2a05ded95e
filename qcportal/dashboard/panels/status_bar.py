"""The status of the network's runs, and the version tokens by which polling.js detects changes."""

from datetime import UTC, date, datetime, time, timedelta
from typing import Any

from dash import Input, Output, dcc, html, no_update
from django.db.models import Count, Max, Q, Sum
from pydantic import BaseModel

from qcportal.dashboard.callbacks import register_client_callback, register_panel
from qcportal.dashboard.components import build_navigation_button
from qcportal.dashboard.context import DashboardContext
from qcportal.dashboard.screens.runs import render_run_progress
from stations.models import Change, Group, HeldChunk, Run, RunState, Series
from stations.models.period import filter_overlapping
from stations.services.publication import queries
from stations.services.scheduling import runs

MAX_UTC_OFFSET = timedelta(days=1)

register_client_callback("handlePollingState", Input("polling-state", "data"))


class PollingState(BaseModel):
    """The result of a poll, which the page sends back with the next one.

    A token is an opaque string that changes whenever the data that it covers changes.
    """

    check_token: str  # the runs
    last_decision_id: int
    review_token: str  # the visits, held values and approvals
    queue_token: str  # the open episodes
    series_id: int | None  # of the series on the chart
    series_token: str | None  # its values and results
    status_token: str  # the content of the status bar
    last_change_id: int  # the latest `Change` that was compared with the calendar's selected days
    period_revision: int  # incremented when a `Change` overlaps those days


def build_status_bar_layout() -> html.Div:
    """Return the container of the status, and the store of the polling state."""
    return html.Div(
        [html.Div(id="status", role="status"), dcc.Store(id="polling-state")],
        className="status-bar",
    )


@register_panel(
    "status", Output("status", "children"), Output("polling-state", "data"), dependencies=None
)
def render_status_bar(
    context: DashboardContext,
    previous_state: PollingState | None = None,
    series_id: int = 0,
    is_brief: bool = False,
) -> tuple[Any, Any]:
    """Return the status and the `PollingState`, each as `no_update` if it has not changed.

    A brief poll returns early unless a run has progressed or is pending, so it misses visits,
    snoozes and held values.
    """
    check_token = runs.compute_version_token(context.network)
    has_same_runs = previous_state and previous_state.check_token == check_token
    if is_brief and has_same_runs and not runs.find_pending_run(context.network):
        return no_update, no_update
    run = queries.find_latest_run(context.user, context.network)
    status = _render_status(context, run)
    series = context.all_series.filter(pk=series_id).first()
    last_change_id, period_revision = _compute_period_revision(context, previous_state)
    state = PollingState(
        check_token=check_token,
        last_decision_id=context.last_decision_id,
        review_token=_compute_review_token(context),
        queue_token=_compute_queue_token(context),
        series_id=series.pk if series else None,
        series_token=compute_series_token(series) if series else None,
        status_token=repr(status),
        last_change_id=last_change_id,
        period_revision=period_revision,
    )
    # Rendering the same status again would close its popover while it is being read.
    has_same_status = previous_state and previous_state.status_token == state.status_token
    return (
        no_update if has_same_status else status,
        no_update if state == previous_state else state.model_dump(),
    )


def compute_series_token(series: Series) -> str:
    """Return a token that changes with the series' values and QC results."""
    groups = Group.objects.filter(
        network=series.station.network, target_series_ids__contains=[series.pk]
    )
    last_change_id = series.changes.order_by("-created").values_list("pk", flat=True).first()
    results_updated_at = groups.values_list("results_updated_at", flat=True).first()
    return f"{last_change_id} {results_updated_at}"


def _compute_period_revision(
    context: DashboardContext, previous_state: PollingState | None
) -> tuple[int, int]:
    """Return the new `last_change_id` and `period_revision`.

    Live values seldom fall into the days being approved, so they seldom refresh the summary.
    """
    revision = previous_state.period_revision if previous_state else 0
    days = context.url_state.approval_days
    if context.url_state.screen != "approval" or not days:
        return 0, revision
    last_change_id = Change.objects.aggregate(last_id=Max("pk", default=0))["last_id"]
    previous_change_id = previous_state.last_change_id if previous_state else 0
    if _has_changes_in_days(context, days, after_id=previous_change_id or last_change_id):
        revision += 1
    return last_change_id, revision


def _has_changes_in_days(context: DashboardContext, days: tuple[date, date], after_id: int) -> bool:
    """Return whether a `Change` with an id above `after_id` overlaps `days` in any time zone."""
    start = datetime.combine(min(days), time.min, UTC) - MAX_UTC_OFFSET
    end = datetime.combine(max(days), time.min, UTC) + timedelta(days=1) + MAX_UTC_OFFSET
    changes = Change.objects.filter(pk__gt=after_id, series__in=context.all_series)
    return filter_overlapping(changes, start, end).exists()


def _compute_review_token(context: DashboardContext) -> str:
    held_chunks = HeldChunk.objects.filter(series__in=context.all_series)
    aggregates = [
        context.all_visits.aggregate(Max("pk"), Max("withdrawn")),
        held_chunks.aggregate(Max("pk"), Count("pk")),
        context.all_approvals.aggregate(Max("pk"), Max("reopened")),
    ]
    return str(aggregates)


def _compute_queue_token(context: DashboardContext) -> str:
    checksums = context.all_episodes.filter_open().aggregate(
        Sum("pk"),
        Sum("version"),
        Sum("level"),
        Sum("incident"),
        live_count=Count("pk", filter=Q(live=True)),
    )
    is_unchecked = queries.get_last_check_time(context.user, context.network) is None
    return str([checksums, is_unchecked])


def _render_status(context: DashboardContext, latest_run: Run | None) -> Any:
    if latest_run is None:
        return html.Span("Not checked yet", className="muted")
    if latest_run.state in (RunState.QUEUED, RunState.RUNNING):
        return render_run_progress(latest_run)
    # A failed run with jobs left is reported even after later live checks have succeeded.
    failed_run = context.network.runs.filter(state=RunState.FAILED, jobs__isnull=False).first()
    run = failed_run or latest_run
    if run.state == RunState.FAILED or run.finished is None:
        url_changes = {"screen": "runs", "failed": 1, "older": None}
        return build_navigation_button(
            "A run failed", url_changes, "error", title="See why, and retry"
        )
    formatter = context.get_time_formatter()
    today_prefix = f"{formatter.format_date(context.today_start)}, "
    text = f"Checked {formatter.format_timestamp(run.finished).removeprefix(today_prefix)}"
    notes = runs.list_model_notes(context.network)
    if not notes:
        return html.Span(text, className="muted")
    popover = html.Div("\n".join(notes), className="popover")
    return html.Details([html.Summary(text, className="muted"), popover])
