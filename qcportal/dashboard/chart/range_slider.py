"""The overview of the whole series below the chart. chart_pointer.js handles clicks and drags."""

from dash import Output, dcc, html

from qcportal.dashboard.callbacks import ChangeKind, PanelDependencies, register_panel
from qcportal.dashboard.chart.context import ChartContext
from qcportal.dashboard.components import build_action_button, build_navigation_button
from qcportal.dashboard.context import DashboardContext
from qcportal.dashboard.figures.range_slider import build_range_slider_figure
from qcportal.dashboard.figures.style import Figure, build_empty_figure
from qcportal.dashboard.url_state import RESET_ZOOM


def build_range_slider_layout() -> html.Div:
    """Return the overview graph, the track that lies over it, and the zoom buttons."""
    graph = dcc.Graph(
        id="range-slider", figure=build_empty_figure(), config={"staticPlot": True}, responsive=True
    )
    brush = html.Div(id="range-slider-brush", hidden=True)
    track = html.Div(brush, id="range-slider-track", title="Click to move, drag to zoom")
    zoom_buttons = [
        build_navigation_button(
            "Episode", RESET_ZOOM, "chip", shortcut="0", title="Zoom to the episode"
        ),
        build_action_button(
            "All", "zoom-to-series", "chip", shortcut="9", title="Show the whole series (9)"
        ),
    ]
    return html.Div(
        [graph, track, html.Div(zoom_buttons, className="zoom-buttons")], className="range-slider"
    )


@register_panel(
    "range_slider",
    Output("range-slider", "figure"),
    dependencies=PanelDependencies(
        url_parameters=["channel", "as_of", "local"],
        change_kinds=[ChangeKind.REVIEW, ChangeKind.SERIES],
    ),
)
def render_range_slider(
    context: DashboardContext, series_id: int = 0, channel: int | None = None
) -> Figure:
    """Render the whole extent of the chart's series and channel."""
    series = context.all_series.filter(pk=series_id, count__gt=0).first()
    if series is None:
        return build_empty_figure()
    chart = ChartContext(context, series, requested_channel=channel)
    return build_range_slider_figure(
        chart.load_chart_data(chart.extent), chart.time_axis.to_axis_range(chart.extent)
    )
