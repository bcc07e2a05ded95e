"""Traces for totals such as rainfall. A total covers an interval, so no line joins two of them."""

import numpy as np

from analytics.core.arrays import Floats, Mask, Times
from analytics.core.assessment import Level
from qcportal.dashboard.figures.chart_data import ChartData
from qcportal.dashboard.figures.style import (
    ACCENT_COLOUR,
    FAINT_COLOUR,
    LEVEL_COLOURS,
    Figure,
    format_plotly_times,
    to_rgba,
)

VALID_BAR_COLOUR = "#46586b"
_BAR_WIDTH_STEPS = 0.76
_PUBLISHED_BAR_WIDTH_STEPS = 0.44  # narrower, so that the replaced value shows behind it
_DEFAULT_STEP_MS = 86_400_000


def build_bar_trace(
    times: Times,
    values: Floats,
    colour: str,
    *,
    is_date_only: bool,
    width_steps: float = _BAR_WIDTH_STEPS,
) -> Figure:
    """Build a bar for each finite, non-zero value, `width_steps` sampling steps wide.

    If `is_date_only`, a bar is centred on its date; otherwise on the step that ends at its time.
    """
    steps_ms = np.diff(times) / np.timedelta64(1, "ms")
    step_ms = float(np.quantile(steps_ms, 0.1)) if len(steps_ms) else _DEFAULT_STEP_MS
    has_bar = np.isfinite(values) & (values != 0)
    return {
        "type": "bar",
        "x": format_plotly_times(times[has_bar]),
        "y": values[has_bar],
        "width": step_ms * width_steps,
        "offset": -step_ms * (width_steps / 2 if is_date_only else (1 + width_steps) / 2),
        # The outline keeps a bar visible when it is narrower than a pixel.
        "marker": {"color": colour, "line": {"color": colour, "width": 0.6}},
    }


def build_total_traces(chart_data: ChartData) -> list[Figure]:
    """Build bars for the raw values, coloured by level, and for the values that replace them."""

    def build_trace(
        name: str, values: Floats, mask: Mask, colour: str, width_steps: float = _BAR_WIDTH_STEPS
    ) -> Figure:
        trace = build_bar_trace(
            chart_data.times,
            np.where(mask, values, np.nan),
            colour,
            is_date_only=chart_data.is_date_only,
            width_steps=width_steps,
        )
        return trace | {"name": name}

    raw, published = chart_data.raw, chart_data.published
    is_changed, is_flagged = chart_data.is_changed, chart_data.is_flagged
    traces = [
        build_trace("measured, replaced", raw, is_changed, FAINT_COLOUR),
        build_trace("measured", raw, ~is_changed & ~is_flagged, VALID_BAR_COLOUR),
    ]
    for level in range(Level.ONE_BAND, Level.MISSING):
        mask = ~is_changed & is_flagged & (chart_data.level == level)
        if mask.any():
            traces.append(build_trace(f"measured, level {level}", raw, mask, LEVEL_COLOURS[level]))
    traces.append(
        build_trace("published", published, is_changed, ACCENT_COLOUR, _PUBLISHED_BAR_WIDTH_STEPS)
    )
    return traces


def build_suggested_total_traces(chart_data: ChartData) -> list[Figure]:
    """Build a marker with a 95% error bar for each suggestion on an unchanged row."""
    mask = ~chart_data.is_changed & np.isfinite(chart_data.suggested)
    suggested = chart_data.suggested[mask]
    trace = {
        "name": "suggested",
        "x": format_plotly_times(chart_data.times[mask]),
        "y": suggested,
        "mode": "markers",
        "marker": {
            "symbol": "diamond",
            "size": 8,
            "color": ACCENT_COLOUR,
            "line": {"color": "#fff", "width": 1},
        },
        "error_y": {
            "array": chart_data.upper[mask] - suggested,
            "arrayminus": suggested - chart_data.lower[mask],
            "color": to_rgba(ACCENT_COLOUR, 0.45),
            "thickness": 2,
            "width": 0,
        },
    }
    return [trace]
