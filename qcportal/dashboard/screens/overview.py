"""The network overview: completeness, levels over time, stale series, backlog, false alarms."""

from typing import Any

from dash import html

from qcportal.dashboard.components import (
    build_empty_state,
    build_fraction_bar,
    build_graph_component,
    build_navigation_button,
)
from qcportal.dashboard.context import DashboardContext
from qcportal.dashboard.figures.levels import build_level_histogram
from qcportal.dashboard.panels.filters import build_period_select
from qcportal.dashboard.url_state import RESET_FILTERS, RESET_TO_CHART
from stations.models import Series
from stations.services.publication.overview import (
    NetworkOverview,
    SeriesHealth,
    build_network_overview,
)

MAX_LISTED_SERIES = 40


def render_overview_screen(context: DashboardContext) -> list[Any]:
    """Render the summary tiles and the cards for the period filter."""
    overview = build_network_overview(context.user, context.network, *context.filter_period)
    reporting_series = [health for health in overview.series_health if health.expected_count]
    stale_series = [health for health in overview.series_health if health.is_stale]
    tiles = _render_summary_tiles(overview, reporting_series, stale_series)
    stale_rows = [_render_stale_row(context, health) for health in stale_series[:MAX_LISTED_SERIES]]
    return [
        html.Div([*tiles, build_period_select(context)], className="summary-tiles"),
        _render_levels_card(overview),
        _build_card(
            "Completeness, the lowest first",
            _render_completeness_rows(reporting_series),
            empty_message="No values in this period.",
        ),
        _build_card("Silent", stale_rows, empty_message="Every series reports."),
        _build_card(
            "Backlog",
            _render_backlog_rows(overview.open_counts_by_kind),
            empty_message="Nothing is open.",
        ),
        _build_card(
            "Alarms that reviewers dismissed",
            _render_dismissal_rows(overview.dismissed_counts_by_kind),
            empty_message="No alarm is decided yet.",
        ),
    ]


def _render_summary_tiles(
    overview: NetworkOverview,
    reporting_series: list[SeriesHealth],
    stale_series: list[SeriesHealth],
) -> list[html.Div]:
    expected_count = sum(health.expected_count for health in reporting_series)
    present_count = sum(health.present_count for health in reporting_series)
    dismissed_count = sum(count for count, _ in overview.dismissed_counts_by_kind.values())
    decided_count = sum(count for _, count in overview.dismissed_counts_by_kind.values())
    gap_count = overview.open_counts_by_kind.get("gap", 0)
    values_by_label = {
        "Completeness": (
            _format_completeness(present_count / expected_count) if expected_count else "n/a"
        ),
        "Silent stations": f"{len({health.series.station_id for health in stale_series}):,}",
        "Open faults": f"{sum(overview.open_counts_by_kind.values()) - gap_count:,}",
        "Open gaps": f"{gap_count:,}",
        "Alarms dismissed": f"{dismissed_count / decided_count:.0%}" if decided_count else "n/a",
    }
    return [
        html.Div([html.Strong(value), html.Span(label)]) for label, value in values_by_label.items()
    ]


def _render_levels_card(overview: NetworkOverview) -> html.Div:
    if len(overview.days):
        histogram = build_level_histogram(overview.days, overview.level_counts)
        content = build_graph_component("level-histogram", histogram)
    else:
        content = build_empty_state("No checked values", "Choose a longer period.")
    return html.Div([html.H2("Levels over time"), content], className="overview-card levels-card")


def _build_card(title: str, rows: list[Any], empty_message: str) -> html.Div:
    body = html.Div(rows or html.P(empty_message, className="muted"), className="rows")
    return html.Div([html.H2(title), body], className="overview-card")


def _format_completeness(fraction: float) -> str:
    """Format a percentage, rounded down so that it is never 100% while a value is missing."""
    return f"{int(1000 * min(fraction, 1)) / 1000:.1%}"


def _get_completeness(health: SeriesHealth) -> float:
    return health.present_count / health.expected_count


def _build_series_link(series: Series) -> html.Button:
    url_changes = RESET_TO_CHART | {"series": series.pk}
    return build_navigation_button(str(series), url_changes, "name", title=str(series))


def _render_completeness_rows(reporting_series: list[SeriesHealth]) -> list[Any]:
    rows = []
    for health in sorted(reporting_series, key=_get_completeness)[:MAX_LISTED_SERIES]:
        fraction = _get_completeness(health)
        labels = [_build_series_link(health.series), html.Small(_format_completeness(fraction))]
        rows.append(build_fraction_bar(labels, fraction))
    return rows


def _render_stale_row(context: DashboardContext, health: SeriesHealth) -> html.Div:
    text = "no values"
    if last_time := health.last_value_time:
        text = f"since {context.get_time_formatter(health.series).format_timestamp(last_time)}"
    return html.Div(
        [_build_series_link(health.series), html.Small(text)], className="fraction-bar no-bar"
    )


def _render_backlog_rows(open_counts_by_kind: dict[str, int]) -> list[Any]:
    """Render a bar per fault kind, scaled to the most frequent one. Gaps are left out."""
    fault_counts = {kind: count for kind, count in open_counts_by_kind.items() if kind != "gap"}
    max_count = max(fault_counts.values(), default=1)
    return [
        build_fraction_bar([_build_queue_link(kind), html.Small(f"{count:,}")], count / max_count)
        for kind, count in sorted(fault_counts.items(), key=lambda item: -item[1])
    ]


def _render_dismissal_rows(counts_by_kind: dict[str, tuple[int, int]]) -> list[Any]:
    """Render a bar per fault kind from its (dismissed, decided) counts, most decided first."""
    rows = []
    for kind in sorted(counts_by_kind, key=lambda kind: -counts_by_kind[kind][1]):
        dismissed_count, decided_count = counts_by_kind[kind]
        if decided_count:
            fraction = dismissed_count / decided_count
            text = f"{fraction:.0%}: {dismissed_count:,} of {decided_count:,}"
            labels = [html.Span(kind.capitalize()), html.Small(text)]
            rows.append(build_fraction_bar(labels, fraction))
    return rows


def _build_queue_link(kind: str) -> html.Button:
    """Return a link to the open faults of `kind` that keeps only the period filter."""
    url_changes = RESET_FILTERS | RESET_TO_CHART | {"kind": kind, "status": None, "tab": None}
    del url_changes["period"]
    return build_navigation_button(
        kind.capitalize(), url_changes, "name", title="Show these in the queue"
    )
