"""The table of the network's runs (checks and fits), with their progress, duration and errors."""

from datetime import timedelta
from typing import Any

from dash import html
from django.db.models import F

from analytics.core.formatting import format_count
from qcportal.dashboard.components import (
    build_command_button,
    build_empty_state,
    build_html_table,
    build_list_view,
    build_pagination,
    build_toggle_button,
    paginate_rows,
)
from qcportal.dashboard.context import DashboardContext
from stations.models import Role, Run, RunState
from stations.services import permissions

PAGE_SIZE = 25
TASK_LABELS = {
    "check": "Check",
    "tune": "Tuning",
    "refit": "Scheduled fit",
    "revise": "Revision of live results",
}


def render_runs_screen(context: DashboardContext) -> list[Any]:
    """Render a page of runs: the unfinished ones first, and then the latest."""
    url_state = context.url_state
    runs = permissions.list_visible_runs(context.user).filter(network=context.network)
    failed_runs = runs.filter(state=RunState.FAILED)
    if not url_state.lists_finished_live_runs:  # they far outnumber the others
        runs = runs.exclude(live=True, state=RunState.DONE)
    only_failed = url_state.lists_only_failed_runs
    runs = failed_runs if only_failed else runs.order_by(F("finished").desc(nulls_first=True))
    count = runs.count()
    page, page_rows = paginate_rows(url_state.list_page, count, PAGE_SIZE)
    first_page = {"older": None}
    toolbar = [
        html.H2(format_count(count, "failed run" if only_failed else "run")),
        build_pagination(page, count, PAGE_SIZE),
        build_toggle_button(
            "live checks",
            "live",
            url_state.lists_finished_live_runs,
            shortcut="l",
            title="Also list the finished ones",
            other_changes=first_page,
        ),
        build_toggle_button(
            f"{failed_runs.count():,} failed",
            "failed",
            only_failed,
            shortcut="f",
            title="List only these",
            other_changes=first_page,
        ),
    ]
    if not count:
        advice = "Each import and each decision starts a check by itself."
        return build_list_view(toolbar, build_empty_state("No such run", advice))
    can_retry = context.has_role(Role.ADMINISTRATOR)
    headers = ["Queued", "What", "State", "Duration", "Model", ""]
    rows = [_render_row(context, run, can_retry) for run in runs[page_rows]]
    return build_list_view(toolbar, build_html_table(headers, rows))


def render_run_progress(run: Run) -> list[Any]:
    """Render a progress bar and a label for a queued or running run."""
    if run.state == RunState.QUEUED:
        return [html.Progress(value="0"), html.Span(f"{TASK_LABELS[run.task]} queued")]
    text = run.stage or "Starting"
    if run.remaining_time:
        text += f", about {_format_duration(run.remaining_time)} left"
    # A first fit is a single job, so its bar is indeterminate. The key makes React replace the
    # element when that changes.
    value = f"{run.completed_fraction:.3f}" if run.completed_fraction else None
    return [html.Progress(value=value, key=str(bool(value))), html.Span(text, title=text)]


def _format_duration(duration: timedelta) -> str:
    seconds = duration.total_seconds()
    if seconds < 10:
        return f"{seconds:.1f} s"
    if seconds < 90:
        return f"{seconds:.0f} s"
    hours, minutes = divmod(round(seconds / 60), 60)
    return f"{hours} h {minutes} min" if hours else f"{minutes} min"


def _render_row(context: DashboardContext, run: Run, can_retry: bool) -> list[Any]:
    model_text = ""
    if run.model:
        model_text = f"version {run.model.version}" + (", new" if run.refitted else "")
    retry_button = None
    if can_retry and run.state == RunState.FAILED:
        command = {"action": "retry_run", "run_id": run.pk}
        retry_button = build_command_button("Retry", command, title="Queue the same work again")
    return [
        context.get_time_formatter().format_timestamp(run.created),
        "Live check" if run.live else TASK_LABELS[run.task],
        html.Td([*_render_state(run), *map(html.Small, run.outcome)], className="comment"),
        _format_duration(run.duration) if run.duration is not None else "",
        html.Td(model_text, title="\n".join(run.model.notes) if run.model else None),
        html.Td(retry_button, className="row-actions"),
    ]


def _render_state(run: Run) -> list[Any]:
    if run.state == RunState.FAILED:
        return [html.Strong("Failed", className="error"), html.Small(run.error)]
    if run.state == RunState.DONE:
        return ["Done"]
    return [html.Div(render_run_progress(run), className="progress")]
