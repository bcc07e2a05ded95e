"""The filter controls, which apply to the queue and the map."""

from calendar import monthrange
from datetime import date
from typing import Any

from dash import Output, html
from django.db.models import Max, Min

from analytics.core.assessment import Level
from analytics.core.variables import get_variable
from qcportal.dashboard.callbacks import ChangeKind, PanelDependencies, register_panel
from qcportal.dashboard.components import (
    build_data_attributes,
    build_navigation_button,
    build_select,
)
from qcportal.dashboard.context import DashboardContext
from qcportal.dashboard.figures.style import LEVEL_DESCRIPTIONS
from qcportal.dashboard.figures.time_format import format_date_range
from qcportal.dashboard.url_state import (
    FILTER_PARAMETERS,
    RESET_FILTERS,
    RESET_QUEUE_POSITION,
    format_day_range,
    toggle_set_item,
)

MAX_LISTED_MONTHS = 24
PERIOD_LABELS: dict[str | int, str] = {
    "": "Any time",
    1: "Last 24 hours",
    7: "Last 7 days",
    30: "Last 30 days",
    365: "Last year",
    "custom": "Between dates…",  # controls.js opens a dialog
}
STATUS_LABELS = {
    "": "Open",
    "snoozed": "Snoozed",
    "done": "Decided",
    "accepted": "Accepted",
    "kept": "Kept",
    "rejected": "Rejected",
    "corrected": "Corrected",
}


def build_filters_layout() -> html.Div:
    """Return the container of the filter controls."""
    return html.Div(id="filters")


def build_period_select(context: DashboardContext) -> html.Select:
    """Return the period filter, with the fixed choices, the latest months and the URL's period."""
    period = context.url_state.period
    labels = dict(PERIOD_LABELS)
    day_ranges = _list_latest_months(context)
    if isinstance(period, tuple):
        day_ranges.append(period)
    elif period and period not in labels:
        labels[period] = f"Last {period} days"
    for days in day_ranges:
        labels[format_day_range(*days)] = format_date_range(*sorted(days))
    return build_select("period", "Period", labels)


def build_variable_select(context: DashboardContext) -> html.Select:
    """Return the variable filter, with the variables that the network measures."""
    names = context.all_series.order_by("variable").values_list("variable", flat=True).distinct()
    labels = {"": "All variables"} | {name: get_variable(name).label.capitalize() for name in names}
    return build_select("variable", "Variable (F)", labels, **build_data_attributes(shortcut="f"))


@register_panel(
    "filters",
    Output("filters", "children"),
    dependencies=PanelDependencies(
        url_parameters=FILTER_PARAMETERS, change_kinds=[ChangeKind.CHECK]
    ),
)
def render_filters_panel(context: DashboardContext) -> list[Any]:
    """Render the filters by variable, kind, period, status and level."""
    url_state = context.url_state
    kinds = context.all_episodes.order_by("kind").values_list("kind", flat=True).distinct()
    kind_labels = {"": "All kinds"} | {kind: kind.capitalize() for kind in kinds}
    level_buttons = [
        build_navigation_button(
            level,
            RESET_QUEUE_POSITION | {"levels": toggle_set_item(url_state.levels, level) or None},
            f"badge level-{level}",
            is_pressed=level in url_state.levels,
            shortcut=str(level),
            title=f"Filter by level {level}: {LEVEL_DESCRIPTIONS[level]}",
        )
        for level in range(1, Level.MISSING + 1)
    ]
    clear_button = build_navigation_button(
        "Clear",
        RESET_FILTERS,
        "link",
        shortcut="x",
        title="Clear the filters",
        hidden=not url_state.has_filters,
    )
    level_label = html.Span("Level", className="muted")
    return [
        build_variable_select(context),
        build_select("kind", "Kind", kind_labels),
        build_period_select(context),
        build_select("status", "Status", STATUS_LABELS),
        html.Div([level_label, *level_buttons, clear_button], className="level-filter"),
    ]


def _list_latest_months(context: DashboardContext) -> list[tuple[date, date]]:
    """Return the first and last day of the latest months of the network's data, latest first."""
    bounds = context.all_series.aggregate(Min("start"), Max("end")).values()
    if None in bounds:
        return []
    # Months are numbered from January of year 0.
    first_number, last_number = (12 * time.year + time.month - 1 for time in bounds)
    months = []
    for number in range(last_number, first_number - 1, -1)[:MAX_LISTED_MONTHS]:
        year = number // 12
        month = number % 12 + 1
        _, day_count = monthrange(year, month)
        months.append((date(year, month, 1), date(year, month, day_count)))
    return months
