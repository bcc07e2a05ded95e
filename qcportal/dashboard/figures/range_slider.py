"""The figure of the range slider: an overview of a whole series."""

import numpy as np

from analytics.core.assessment import Level
from qcportal.dashboard.figures.chart_data import ChartData, ClosedTimeRange
from qcportal.dashboard.figures.direction_axis import DirectionAxis
from qcportal.dashboard.figures.style import (
    DAY_TICK_FORMAT,
    FAINT_COLOUR,
    LEVEL_COLOURS,
    SIDE_MARGINS,
    Figure,
    build_figure_layout,
    format_plotly_times,
)
from qcportal.dashboard.figures.traces import build_line_trace

_BUCKET_COUNT = 250


def build_range_slider_figure(chart_data: ChartData, extent: ClosedTimeRange) -> Figure:
    """Plot the published values over the time range `extent`, with markers on faults."""
    chart_data = chart_data.downsample_rows(_BUCKET_COUNT)
    fault_rows = np.flatnonzero(chart_data.is_flagged & (chart_data.level < Level.MISSING))
    # The highest levels are drawn last, on top.
    fault_rows = fault_rows[np.argsort(chart_data.level[fault_rows], kind="stable")]
    y_values = chart_data.published
    if chart_data.variable.value_type == "direction":
        y_values = DirectionAxis.from_directions(y_values).wrap_directions(y_values)
    fault_markers = {
        "x": format_plotly_times(chart_data.times[fault_rows]),
        "y": y_values[fault_rows],
        "mode": "markers",
        "marker": {
            "size": 5,
            "color": [LEVEL_COLOURS[level] for level in chart_data.level[fault_rows]],
        },
    }
    layout = build_figure_layout(
        margin=SIDE_MARGINS | {"t": 2, "b": 18},
        xaxis={
            "type": "date",
            "tickformatstops": [DAY_TICK_FORMAT],
            "range": [*map(format_plotly_times, extent)],
            "showgrid": False,
        },
        yaxis={"visible": False},
    )
    line = build_line_trace(chart_data.variable, chart_data.times, y_values, FAINT_COLOUR, width=1)
    return {"data": [line, fault_markers], "layout": layout}
