"""A heatmap of a thermistor chain by depth and time, with isotherms and internal waves."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from analytics.core.arrays import Floats, Ints, Times
from analytics.core.assessment import Flag, Level
from analytics.core.variables import Variable
from qcportal.dashboard.figures.axis_range import collect_finite_values
from qcportal.dashboard.figures.chart_data import ClosedTimeRange
from qcportal.dashboard.figures.style import (
    ACCENT_COLOUR,
    LEVEL_COLOURS,
    TEXT_COLOUR,
    Figure,
    build_value_axis,
    escape_label,
    format_plotly_times,
)
from qcportal.dashboard.figures.subplots import Subplot

# From cold to warm. It is pale, so that the fault markers and the isotherms have contrast.
_COLOUR_SCALE = [[0, "#6f9fd0"], [0.35, "#b9dbe8"], [0.65, "#f6f3d2"], [1, "#efb48a"]]
_DASHES_BY_WAVE_STATUS = {"detected": "4px,3px", "confirmed": "solid", "dismissed": "1px,3px"}
_MAX_CONTOUR_COLUMNS = 300


class DepthSectionData(NamedTuple):
    """The values and QC results of all depths of a chain."""

    variable: Variable
    times: Times
    depths: Floats  # metres, ascending
    values: Floats  # (depths, times)
    flag: Ints  # (depths, times)
    level: Ints  # (depths, times)


class WaveAnnotation(NamedTuple):
    """An internal wave, drawn as a rectangle."""

    time_range: ClosedTimeRange
    status: str  # "detected", "confirmed" or "dismissed"


def build_depth_section_subplot(
    section: DepthSectionData, selected_depth: float, waves: Sequence[WaveAnnotation] = ()
) -> Subplot:
    """Build the heatmap of `section`, with a horizontal line at `selected_depth` (metres).

    Faults get markers, and are excluded from the colours and isotherms, which they would distort.
    """
    times, depths = section.times, section.depths
    is_fault = (section.flag >= Flag.SUSPECT) & (section.level < Level.MISSING)
    valid_values = np.where(is_fault, np.nan, section.values).round(3)
    finite_values = collect_finite_values(valid_values.ravel())
    minimum, maximum = (finite_values.min(), finite_values.max()) if len(finite_values) else (0, 1)
    unit = section.variable.unit_symbol
    heatmap = {
        "name": "depths",
        "type": "heatmap",
        "x": format_plotly_times(times),
        "y": depths,
        "z": valid_values,
        "zmin": minimum,
        "zmax": maximum,
        "colorscale": _COLOUR_SCALE,
        "showscale": False,
        "hoverinfo": "z",
        "hoverongaps": True,
        "hovertemplate": f"%{{y}} m: %{{z}} {escape_label(unit)}<extra></extra>",
    }
    stride = len(times) // _MAX_CONTOUR_COLUMNS + 1
    isotherms = {
        "name": "isotherms",
        "type": "contour",
        "x": format_plotly_times(times[::stride]) if len(depths) > 1 and len(times) > 1 else [],
        "y": depths,
        "z": valid_values[:, ::stride].copy(),
        "ncontours": 8,
        "connectgaps": True,
        "showscale": False,
        "line": {"color": "rgba(27,37,48,.55)", "width": 0.7, "smoothing": 0},
        "contours": {
            "coloring": "none",
            "showlabels": True,
            "labelfont": {"size": 9, "color": TEXT_COLOUR},
        },
    }
    depth_indices, time_indices = np.nonzero(is_fault)
    fault_markers = {
        "name": "faulty depths",
        "x": format_plotly_times(times[time_indices]),
        "y": depths[depth_indices],
        "mode": "markers",
        "marker": {
            "symbol": "square",
            "size": 6,
            "color": [LEVEL_COLOURS[level] for level in section.level[is_fault]],
        },
    }
    depth_line = {
        "name": "selected depth",
        "x": format_plotly_times(times[[0, -1]]) if len(times) else [],
        "y": [selected_depth, selected_depth],
        "mode": "lines",
        "line": {"color": ACCENT_COLOUR, "width": 1.5},
    }
    wave_outlines = [
        _build_wave_outlines(waves, status, depths[0], depths[-1])
        for status in _DASHES_BY_WAVE_STATUS
    ]
    margin = 0.03 * float(np.ptp(depths)) or 0.5
    top, bottom = depths[0] - margin, depths[-1] + margin
    return Subplot(
        title=f"{minimum:.1f} (blue) to {maximum:.1f} {unit} (orange)",
        traces=[heatmap, isotherms, depth_line, fault_markers, *wave_outlines],
        axis=build_value_axis("Depth (m)", range=[bottom, top], fixedrange=True, showgrid=False),
        relative_height=5,
    )


def _build_wave_outlines(
    waves: Sequence[WaveAnnotation], status: str, top: float, bottom: float
) -> Figure:
    """Build a rectangle between the depths `top` and `bottom` for each wave with `status`."""
    x_values: list[str | None] = []
    y_values: list[float | None] = []
    for wave in waves:
        if wave.status == status:
            start, end = map(format_plotly_times, wave.time_range)
            x_values += [start, end, end, start, start, None]
            y_values += [top, top, bottom, bottom, top, None]
    return {
        "name": f"{status} waves",
        "x": x_values,
        "y": y_values,
        "mode": "lines",
        "opacity": 0.45 if status == "dismissed" else 0.75,
        "line": {"color": TEXT_COLOUR, "width": 1, "dash": _DASHES_BY_WAVE_STATUS[status]},
    }
