"""Field visits on the series chart: a reading linked to the sensor's value, or a vertical line."""

import math
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from qcportal.dashboard.figures.style import (
    VISIT_COLOUR,
    Figure,
    build_text_annotation,
    escape_label,
    format_plotly_times,
)

_MAX_LABELS = 12  # more would overlap


class VisitMarker(NamedTuple):
    """A field visit as the chart shows it."""

    time: np.datetime64
    label: str
    hover_text: str
    value: float = math.nan  # the manual reading, on the chart's value axis
    sensor_value: float = math.nan
    period_start: np.datetime64 | None = None  # of a check gauge's total
    is_selected: bool = False

    @property
    def has_reading(self) -> bool:
        """Whether the visit has a position on the value axis."""
        return not math.isnan(self.value)


def build_visit_traces(visits: Sequence[VisitMarker], default_y: float) -> list[Figure]:
    """Build a marker per visit, with a line to the sensor's value or to its period's start.

    A visit without a reading is drawn at `default_y`.
    """
    if not visits:
        return []
    marker_y = [visit.value if visit.has_reading else default_y for visit in visits]
    line_x: list[str | None] = []
    line_y: list[float] = []
    for visit, start_y in zip(visits, marker_y, strict=True):
        if visit.period_start is None:
            end_time, end_y = visit.time, visit.sensor_value
        else:
            end_time, end_y = visit.period_start, default_y
        line_x += [format_plotly_times(visit.time), format_plotly_times(end_time), None]
        line_y += [start_y, end_y, math.nan]
    lines = {
        "name": "visits, differences",
        "x": line_x,
        "y": line_y,
        "mode": "lines",
        "line": {"color": VISIT_COLOUR, "width": 1.5},
    }
    markers = {
        "name": "visits",
        "x": [format_plotly_times(visit.time) for visit in visits],
        "y": marker_y,
        "text": [escape_label(visit.hover_text) for visit in visits],
        "hoverinfo": "text",
        "hoverlabel": {"bordercolor": VISIT_COLOUR},
        "mode": "markers",
        "marker": {
            "symbol": ["diamond" if visit.has_reading else "triangle-down" for visit in visits],
            "size": [13 if visit.is_selected else 10 for visit in visits],
            "color": VISIT_COLOUR,
            "opacity": 1,
            "line": {"color": "#fff", "width": 1},
        },
    }
    return [lines, markers]


def build_visit_labels(visits: Sequence[VisitMarker], default_y: float) -> list[Figure]:
    """Build a label per visit, or only for the selected visit if there are too many."""
    return [
        _build_visit_label(visit, default_y)
        for visit in visits
        if visit.is_selected or len(visits) <= _MAX_LABELS
    ]


def build_visit_lines(visits: Sequence[VisitMarker]) -> list[Figure]:
    """Build a vertical line through all plots and lanes for each visit without a reading."""
    return [
        {
            "type": "line",
            "x0": format_plotly_times(visit.time),
            "x1": format_plotly_times(visit.time),
            "yref": "paper",
            "y0": 0,
            "y1": 1,
            "layer": "below",
            "line": {"color": VISIT_COLOUR, "width": 1, "dash": "2px,3px"},
        }
        for visit in visits
        if not visit.has_reading
    ]


def _build_visit_label(visit: VisitMarker, default_y: float) -> Figure:
    """Build the label on the side of the marker that faces away from the sensor's line."""
    is_above = visit.value > visit.sensor_value
    return build_text_annotation(
        visit.label,
        format_plotly_times(visit.time),
        visit.value if visit.has_reading else default_y,
        xref="x",
        yref="y",
        xanchor="center",
        yanchor="bottom" if is_above else "top",
        yshift=8 if is_above else -8,
        font={"color": VISIT_COLOUR, "weight": 700},
    )
