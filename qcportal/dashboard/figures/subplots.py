"""Subplots that share the series chart's time axis: other variables and neighbours' rainfall."""

from typing import NamedTuple

import numpy as np

from qcportal.dashboard.figures.axis_range import collect_finite_values
from qcportal.dashboard.figures.bars import build_bar_trace
from qcportal.dashboard.figures.chart_data import OverlaySeries
from qcportal.dashboard.figures.direction_axis import DirectionAxis, build_direction_ticks
from qcportal.dashboard.figures.downsampling import select_chart_sample
from qcportal.dashboard.figures.style import Figure, build_value_axis, escape_label
from qcportal.dashboard.figures.traces import build_neighbour_trace

TOTAL_AXIS_HEADROOM = 1.05  # top of the axis divided by the largest total
_MISSING_BAR_COLOUR = "#e9ecf0"
_MISSING_BAR_HEIGHT = 1e6  # beyond any axis, so that the bar fills the subplot


class Subplot(NamedTuple):
    """Traces with their own value axis."""

    title: str
    traces: list[Figure]
    axis: Figure
    relative_height: float = 1  # compared with the figure's other subplots


def build_series_subplot(
    series: OverlaySeries, colour: str, *, is_date_only: bool, min_axis_top: float = 0
) -> Subplot:
    """Plot `series` as bars if it holds totals, and as a line otherwise.

    The axis of totals extends to at least `min_axis_top`, so that gauges can share a scale.
    """
    axis = build_value_axis(fixedrange=True, nticks=3)
    if series.variable.value_type == "total":
        traces, max_total = _build_total_bars(series, colour, is_date_only)
        axis["range"] = [0, max(min_axis_top, TOTAL_AXIS_HEADROOM * max_total)]
        return Subplot(series.name, traces, axis)
    y_values = series.values
    if series.variable.value_type == "direction":
        y_values = DirectionAxis.from_directions(series.values).wrap_directions(series.values)
        finite_y = collect_finite_values(y_values)
        if len(finite_y):
            axis |= build_direction_ticks(float(finite_y.min()), float(finite_y.max()), max_ticks=3)
    return Subplot(series.name, [build_neighbour_trace(series, y_values, colour)], axis)


def _build_total_bars(
    series: OverlaySeries, colour: str, is_date_only: bool
) -> tuple[list[Figure], float]:
    """Return the traces of the missing rows and the totals, and the largest total (at least 1)."""
    name, unit = escape_label(series.name), escape_label(series.variable.unit_symbol)
    sample = select_chart_sample(series.times, series.values)
    totals = sample.downsample_column(series.values)
    missing_bars = build_bar_trace(
        sample.times,
        np.where(np.isnan(totals), _MISSING_BAR_HEIGHT, np.nan),
        _MISSING_BAR_COLOUR,
        is_date_only=is_date_only,
        width_steps=1,
    )
    missing_bars["name"] = f"{name}, no value"
    total_bars = build_bar_trace(sample.times, totals, colour, is_date_only=is_date_only) | {
        "name": name,
        "hovertemplate": f"{name} %{{y:.4g}} {unit}<extra></extra>",
        "hoverinfo": "y",
    }
    return [missing_bars, total_bars], float(collect_finite_values(totals).max(initial=1))
