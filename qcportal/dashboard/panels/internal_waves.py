"""A thermistor chain's depth section, and the list of its internal waves for labelling."""

from datetime import datetime
from typing import Any

from dash import Output, html

from qcportal.dashboard.callbacks import ChangeKind, PanelDependencies, register_panel
from qcportal.dashboard.chart.context import ChartContext, to_closed_range
from qcportal.dashboard.components import (
    build_command_button,
    build_data_attributes,
    build_navigation_button,
    format_probability,
)
from qcportal.dashboard.context import DashboardContext
from qcportal.dashboard.figures.depth_section import (
    DepthSectionData,
    WaveAnnotation,
    build_depth_section_subplot,
)
from qcportal.dashboard.figures.subplots import Subplot
from qcportal.dashboard.url_state import RESET_SELECTION, BoundedDatetime
from stations.models import Event
from stations.services import permissions
from stations.services.publication import channels

MAX_SECTION_COLUMNS = 700  # about one per pixel
# The list holds the page at the chart's window and one on each side, so that selecting a wave
# seldom moves its rows.
PAGE_SIZE = 25
LISTED_PAGE_COUNT = 3


def build_waves_layout() -> html.Div:
    """Return the container of the list of waves."""
    return html.Div(id="waves")


def load_depth_section_subplot(chart: ChartContext) -> Subplot:
    """Return the heat map of depth against time in the chart's window, with the waves framed."""
    user = chart.dashboard.user
    start, end = chart.window_bounds
    section = channels.read_depth_section(user, chart.series, start, end, MAX_SECTION_COLUMNS)
    events = permissions.list_visible_events(user).filter(
        series=chart.series, start__lte=end, end__gte=start
    )
    waves = [
        WaveAnnotation(
            chart.time_axis.to_axis_range(to_closed_range(event.start, event.end)), event.status
        )
        for event in events
    ]
    axis_times = section.times + chart.time_axis.utc_offset_timedelta64
    data = DepthSectionData(
        chart.variable, axis_times, section.depths, section.value, section.flag, section.level
    )
    selected_depth = float(section.depths[section.ids.tolist().index(chart.channel)])
    return build_depth_section_subplot(data, selected_depth, waves)


@register_panel(
    "waves",
    Output("waves", "children"),
    dependencies=PanelDependencies(
        url_parameters=["local"],
        change_kinds=[ChangeKind.REVIEW, ChangeKind.SERIES],
        active_when={"layout": "depths"},
    ),
)
def render_waves_panel(
    context: DashboardContext,
    series_id: int = 0,
    window: tuple[BoundedDatetime, BoundedDatetime] | None = None,
) -> Any:
    """Render the waves around the chart's `window`; nothing unless the series is a chain."""
    if window is None or not context.all_series.filter(pk=series_id, layout="depths").exists():
        return None
    events = permissions.list_visible_events(context.user).filter(series=series_id)
    events = events.order_by("start")
    window_page = events.filter(end__lt=window[0]).count() // PAGE_SIZE
    first_index = max(window_page - 1, 0) * PAGE_SIZE
    rows = [
        _render_wave_row(context, event, window)
        for event in events[first_index : first_index + LISTED_PAGE_COUNT * PAGE_SIZE]
    ]
    return [
        html.H2(["Internal waves", html.Span(f"{events.count():,}", className="count")]),
        html.Div(rows or html.P("None was detected.", className="muted"), className="rows"),
    ]


def _render_wave_row(
    context: DashboardContext, event: Event, window: tuple[datetime, datetime]
) -> html.Div:
    margin = 2 * (event.end - event.start)
    zoom = {"series": event.series_id, "start": event.start - margin, "end": event.end + margin}
    period = context.get_time_formatter().format_period(event.start, event.end)
    if event.status == "detected":
        status_text = f"{format_probability(event.probability)} likely"
        labels_by_button = {"Confirm": "confirmed", "Dismiss": "dismissed"}
    else:
        status_text = event.status
        labels_by_button = {"Reopen": "detected"}
    label_buttons = [
        build_command_button(
            button_text,
            {"action": "label_event", "event_id": event.pk, "label": label},
            title="The next fit learns from this",
        )
        for button_text, label in labels_by_button.items()
    ]
    is_in_window = event.start <= window[1] and event.end >= window[0]
    return html.Div(
        [
            build_navigation_button(period, RESET_SELECTION | zoom, "name"),
            html.Small(f"{event.amplitude:.1f} m · {status_text}"),
            *(label_buttons if context.can_review else []),
        ],
        className="wave in-view" if is_in_window else "wave",
        **build_data_attributes(event=event.pk),
    )
