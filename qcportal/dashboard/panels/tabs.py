"""Renders the active pane, which replaces the chart, and the active screen, which replaces all."""

from typing import Any

from dash import Output, html

from qcportal.dashboard.callbacks import ANY_VALUE, ChangeKind, PanelDependencies, register_panel
from qcportal.dashboard.context import DashboardContext
from qcportal.dashboard.panels import history, neighbours, rainfall, visits
from qcportal.dashboard.screens import calendar, overview, runs

PANE_RENDERERS = {
    "neighbours": neighbours.render_neighbour_table,
    "catch": rainfall.render_catch_pane,
    "visits": visits.render_visit_table,
    "history": history.render_decision_history,
}
SCREEN_RENDERERS = {
    "overview": overview.render_overview_screen,
    "history": history.render_decision_history,
    "approval": calendar.render_calendar_screen,
    "runs": runs.render_runs_screen,
}


def build_pane_layout() -> html.Div:
    """Return the container of the active pane."""
    return html.Div(id="pane")


def build_screen_layout() -> html.Section:
    """Return the container of the active screen."""
    return html.Section(id="screen")


@register_panel(
    "pane",
    Output("pane", "children"),
    dependencies=PanelDependencies(
        url_parameters=["pane", "season", "older", "local"],
        change_kinds=[ChangeKind.REVIEW, ChangeKind.SERIES],
        active_when={"pane": ANY_VALUE},
    ),
)
def render_active_pane(context: DashboardContext, series_id: int = 0) -> Any:
    """Render the URL's pane for the chart's series; nothing for the pane "chart"."""
    series = context.all_series.filter(pk=series_id).first()
    render = PANE_RENDERERS.get(context.url_state.pane)
    return render(context, series) if series and render else None


@register_panel(
    "screen",
    Output("screen", "children"),
    dependencies=PanelDependencies(
        url_parameters=[
            "screen",
            "period",
            "search",
            "variable",
            "older",
            "local",
            "year",
            "calendar",
            "failed",
            "live",
        ],
        change_kinds=[ChangeKind.REVIEW, ChangeKind.CHECK],
        active_when={"screen": ANY_VALUE},
    ),
)
def render_active_screen(context: DashboardContext) -> Any:
    """Render the URL's screen; nothing for the screen "review"."""
    context.require_network_access()
    screen = context.url_state.screen
    if screen not in SCREEN_RENDERERS:
        return None
    content = SCREEN_RENDERERS[screen](context)
    return html.Div(content, className=screen, key=f"{context.network.pk} {screen}")
