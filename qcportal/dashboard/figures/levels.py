"""A histogram of a network's flagged values by time and level."""

import numpy as np

from analytics.core.arrays import Ints, Times
from analytics.core.assessment import Level
from qcportal.dashboard.figures.style import (
    DAY_TICK_FORMAT,
    FAINT_COLOUR,
    LEVEL_COLOURS,
    LEVEL_DESCRIPTIONS,
    Figure,
    build_figure_layout,
    build_value_axis,
)

_MAX_BARS = 130
# NumPy's datetime units, from fine to coarse.
_PERIOD_NAMES = {"D": "day", "W": "week", "M": "month", "Y": "year"}


def build_level_histogram(days: Times, counts: Ints) -> Figure:
    """Build stacked bars from `counts` (days, levels), by the shortest period that fits.

    Missing values have their own axis, because they outnumber faults.
    """
    for period_unit in _PERIOD_NAMES:
        # NumPy's weeks start on Thursday. The offset makes them start on Monday.
        offset = np.timedelta64(3 if period_unit == "W" else 0, "D")
        periods, period_indices = np.unique(
            (days + offset).astype(f"M8[{period_unit}]"), return_inverse=True
        )
        if not len(periods) or np.ptp(periods).astype(int) < _MAX_BARS:
            break
    period_starts = np.datetime_as_string(periods.astype("M8[D]") - offset).tolist()
    bars = [
        {
            "name": f"{level} {LEVEL_DESCRIPTIONS[level]}",
            "type": "bar",
            "x": period_starts,
            "y": np.bincount(period_indices, counts[:, level], len(period_starts)),
            "yaxis": "y2" if level == Level.MISSING else "y",
            "marker": {"color": FAINT_COLOUR if level == Level.MISSING else LEVEL_COLOURS[level]},
        }
        for level in range(Level.ONE_BAND, Level.MISSING + 1)
    ]
    layout = build_figure_layout(
        margin={"l": 70, "r": 10, "t": 30, "b": 26},
        barmode="stack",
        hovermode="x unified",
        showlegend=True,
        legend={"orientation": "h", "x": 0, "y": 1.01, "yanchor": "bottom", "traceorder": "normal"},
        xaxis={
            "type": "date",
            "anchor": "y2",
            "hoverformat": "%-d %b %Y",
            "tickformatstops": [DAY_TICK_FORMAT],
        },
        yaxis=build_value_axis(
            f"Values a {_PERIOD_NAMES[period_unit]}", domain=[0.33, 1], rangemode="tozero"
        ),
        yaxis2=build_value_axis("Missing", domain=[0, 0.25], nticks=3, rangemode="tozero"),
    )
    return {"data": bars, "layout": layout}
