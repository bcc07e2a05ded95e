"""The lines, markers and filled areas of the series chart.

A `y_values` parameter holds axis coordinates. They differ from the true values, which the hover
labels show, for wrapped directions and rescaled neighbours.
"""

from collections.abc import Sequence

import numpy as np

from analytics.core.arrays import Floats, Ints, Mask, Times, find_runs
from analytics.core.assessment import Band
from analytics.core.variables import Variable
from qcportal.dashboard.figures.axis_range import collect_finite_values, compute_median_band_width
from qcportal.dashboard.figures.bars import build_suggested_total_traces, build_total_traces
from qcportal.dashboard.figures.chart_data import (
    ChartData,
    OverlaySeries,
    PreviewValues,
    RangeAnnotation,
)
from qcportal.dashboard.figures.downsampling import select_chart_sample
from qcportal.dashboard.figures.hover import build_hover_texts
from qcportal.dashboard.figures.style import (
    ACCENT_COLOUR,
    FAINT_COLOUR,
    HELD_COLOUR,
    LEVEL_COLOURS,
    PREVIEW_COLOUR,
    TEXT_COLOUR,
    Figure,
    LineStyle,
    escape_label,
    format_plotly_times,
    to_rgba,
)

_DASHES_BY_BORDER_STYLE = {
    "solid": "solid",
    "dashed": "6px,3px",
    "dotted": "2px,2px",
    "double": "9px,3px,2px,3px",
}
_MIN_DENSE_MARKERS = 40  # from this count on, the markers of flagged values are smaller
_MIN_DENSE_ROWS = 700  # from this count on, bands are more transparent
_NEIGHBOUR_BUCKET_COUNT = 250


def build_value_traces(chart_data: ChartData) -> list[Figure]:
    """Build the raw and published values, and a marker on each unchanged, flagged value."""
    markers = _build_flag_markers(chart_data)
    if chart_data.variable.value_type == "total":
        return [*build_total_traces(chart_data), markers]

    def build_line(name: str, values: Floats, mask: Mask, colour: str, width: float) -> Figure:
        y_values = np.where(mask, values, np.nan)
        trace = build_line_trace(chart_data.variable, chart_data.times, y_values, colour, width)
        return trace | {"name": name}

    is_changed = chart_data.is_changed
    # One more row on each side connects the lines of a changed run to the unchanged values.
    is_near_change = np.convolve(np.pad(is_changed, 1), [1, 1, 1])[2:-2] > 0
    return [
        build_line("measured, replaced", chart_data.raw, is_near_change, FAINT_COLOUR, 1.6),
        build_line("measured", chart_data.raw, ~is_changed, TEXT_COLOUR, 1.6),
        build_line("published", chart_data.published, is_near_change, ACCENT_COLOUR, 2.2),
        markers,
    ]


def build_suggestion_traces(chart_data: ChartData) -> list[Figure]:
    """Build the suggested values and their 95% intervals, for the unchanged rows."""
    if chart_data.variable.value_type == "total":
        return build_suggested_total_traces(chart_data)
    is_unchanged = ~chart_data.is_changed
    suggested, lower, upper = (
        np.where(is_unchanged, column, np.nan)
        for column in (chart_data.suggested, chart_data.lower, chart_data.upper)
    )
    interval = _build_interval_trace(chart_data, lower, upper, to_rgba(ACCENT_COLOUR, 0.17))
    # The interval of a single row has no area, so only this outline shows it.
    interval["line"] = {"color": to_rgba(ACCENT_COLOUR, 0.3), "width": 1.5}
    line = build_line_trace(chart_data.variable, chart_data.times, suggested, ACCENT_COLOUR, 2)
    line["line"]["dash"] = "5px,2px"
    return [interval | {"name": "95% interval"}, line | {"name": "suggested"}]


def build_preview_traces(variable: Variable, preview: PreviewValues) -> list[Figure]:
    """Build the values after an unsaved decision, and a cross on each value that it removes."""
    is_removed = np.isnan(preview.after) & np.isfinite(preview.before)
    removed_values = np.where(is_removed, preview.before, np.nan)
    sample = select_chart_sample(preview.times, preview.after, removed_values)
    new_values = sample.downsample_column(preview.after)
    value_trace = build_line_trace(variable, sample.times, new_values, PREVIEW_COLOUR, 2.6)
    if variable.value_type == "total":
        value_trace["mode"] = "markers"
        value_trace["marker"] = {"color": PREVIEW_COLOUR, "size": 9, "symbol": "square"}
    has_cross = sample.downsample_column(is_removed, fill_value=False)
    removed_trace = {
        "name": "preview, removed",
        "x": format_plotly_times(sample.times[has_cross]),
        "y": sample.downsample_column(preview.before)[has_cross],
        "mode": "markers",
        "marker": {"symbol": "x-thin", "size": 8, "line": {"color": PREVIEW_COLOUR, "width": 1.6}},
    }
    return [value_trace | {"name": "preview"}, removed_trace]


def build_held_trace(held: OverlaySeries, y_values: Floats) -> Figure:
    """Build markers for imported values that are unpublished because their period is approved."""
    sample = select_chart_sample(held.times, y_values)
    unit = escape_label(held.variable.unit_symbol)
    true_values = sample.downsample_column(held.values)
    return {
        "name": "held",
        "x": format_plotly_times(sample.times),
        "y": sample.downsample_column(y_values),
        "text": [f"Held back: {value:.10g} {unit}" for value in true_values],
        "hoverinfo": "text",
        "hoverlabel": {"bordercolor": HELD_COLOUR},
        "mode": "markers",
        "marker": {"symbol": "square-open", "size": 6, "color": HELD_COLOUR},
    }


def build_band_trace(
    chart_data: ChartData, name: str, band: Band, style: LineStyle, axis_length: float
) -> Figure:
    """Build the bounds of `band`, filled if it is narrower than a third of `axis_length`."""
    is_total = chart_data.variable.value_type == "total"  # a filled step would look like a bar
    is_unfilled = is_total or compute_median_band_width(band) >= axis_length / 3
    fill_colour = None if is_unfilled else to_rgba(style.colour, 0.06)
    return _build_interval_trace(chart_data, band.lower, band.upper, fill_colour) | {
        "name": f"{escape_label(name)} band",
        "opacity": 0.85 if len(chart_data.times) < _MIN_DENSE_ROWS else 0.25,
        "line": {
            "color": style.colour,
            "width": 1.1,
            "dash": _DASHES_BY_BORDER_STYLE[style.border_style],
            "shape": "hvh" if is_total else "linear",
        },
    }


def rescale_neighbour(chart_data: ChartData, neighbour: OverlaySeries) -> Floats:
    """Return the values of `neighbour` moved to the mean of the series, since datums differ.

    They are also scaled to its standard deviation if the variables differ, or if the variable's
    errors are relative, as those of discharge are.
    """
    series_values = collect_finite_values(
        np.where(chart_data.is_flagged, chart_data.suggested, chart_data.published)
    )
    neighbour_values = collect_finite_values(neighbour.values)
    if not (len(series_values) and len(neighbour_values)):
        return neighbour.values
    variable = chart_data.variable
    has_same_scale = neighbour.variable == variable and not variable.has_relative_error
    scale = 1 if has_same_scale else series_values.std() / (neighbour_values.std() or 1)
    return (neighbour.values - neighbour_values.mean()) * scale + series_values.mean()


def build_neighbour_trace(neighbour: OverlaySeries, y_values: Floats, colour: str) -> Figure:
    """Build a line at `y_values`, whose hover labels show the true values of `neighbour`."""
    name, unit = escape_label(neighbour.name), escape_label(neighbour.variable.unit_symbol)
    sample = select_chart_sample(neighbour.times, y_values, bucket_count=_NEIGHBOUR_BUCKET_COUNT)
    sample_y = sample.downsample_column(y_values)
    row_indices, _ = _compute_line_points(neighbour.variable, sample_y)
    true_values = sample.downsample_column(neighbour.values)[row_indices]
    return build_line_trace(neighbour.variable, sample.times, sample_y, colour, 1.3) | {
        "name": name,
        "text": [f"{name} {value:.6g} {unit}" for value in true_values],
        "hoverinfo": "text",
        "hoverlabel": {"bordercolor": colour},
    }


def build_hover_trace(
    chart_data: ChartData,
    y_values: Floats,
    annotations: Sequence[RangeAnnotation],
    live_start: np.datetime64 | None,
) -> Figure:
    """Build an invisible point with a hover label for each row, including missing rows."""
    return {
        "name": "hover",
        "x": format_plotly_times(chart_data.times),
        "y": y_values,
        "text": build_hover_texts(chart_data, annotations, live_start),
        "hoverinfo": "text",
        "mode": "lines",
        "line": {"width": 0},
    }


def build_line_trace(
    variable: Variable, times: Times, y_values: Floats, colour: str, width: float
) -> Figure:
    """Build a line that is interrupted at NaN, with a marker on each isolated value."""
    row_indices, is_break = _compute_line_points(variable, y_values)
    point_y = np.where(is_break, np.nan, y_values[row_indices])
    trace: Figure = {
        "x": format_plotly_times(times[row_indices]),
        "y": point_y,
        "mode": "lines",
        "line": {"color": colour, "width": width},
    }
    is_finite = np.pad(np.isfinite(point_y), 1)
    is_isolated = is_finite[1:-1] & ~(is_finite[:-2] | is_finite[2:])
    if is_isolated.any():
        sizes = np.where(is_isolated, 3 + width, 0)
        trace["mode"] = "lines+markers"
        trace["marker"] = {"color": colour, "size": sizes, "opacity": 1, "line": {"width": 0}}
    return trace


def _build_flag_markers(chart_data: ChartData) -> Figure:
    mask = chart_data.is_flagged & np.isfinite(chart_data.published) & ~chart_data.is_changed
    is_dense = mask.sum() >= _MIN_DENSE_MARKERS
    return {
        "name": "flagged",
        "x": format_plotly_times(chart_data.times[mask]),
        "y": chart_data.published[mask],
        "mode": "markers",
        "marker": {
            "color": [LEVEL_COLOURS[level] for level in chart_data.level[mask]],
            "size": 5 if is_dense else 8,
            "line": {"color": TEXT_COLOUR, "width": 0.3 if is_dense else 0.6},
        },
    }


def _compute_line_points(variable: Variable, y_values: Floats) -> tuple[Ints, Mask]:
    """Return the row index of each point of a line, and a mask of the points that interrupt it.

    Each NaN point slows Plotly down, so a gap of any length is one point, which repeats the last
    row before it.
    """
    segments = [np.r_[start:end, end - 1] for start, end in _find_line_segments(variable, y_values)]
    row_indices = np.concatenate(segments)[:-1] if segments else np.zeros(0, np.int64)
    return row_indices, np.diff(row_indices, prepend=-1) == 0


def _find_line_segments(variable: Variable, y_values: Floats) -> list[tuple[int, int]]:
    """Return the start and the exclusive end of each run of finite values.

    A run of directions also ends where the shorter arc to the next value leaves the axis.
    """
    starts, ends = find_runs(np.isfinite(y_values))
    if variable.value_type == "direction":
        jumps = np.flatnonzero(abs(np.diff(y_values)) > 180) + 1
        starts, ends = np.sort(np.r_[starts, jumps]), np.sort(np.r_[ends, jumps])
    return list(zip(starts.tolist(), ends.tolist(), strict=True))


def _build_interval_trace(
    chart_data: ChartData, lower: Floats, upper: Floats, fill_colour: str | None
) -> Figure:
    """Build a polygon per run of rows that have both bounds; two lines without `fill_colour`."""
    times = format_plotly_times(chart_data.times)
    x_values: list[str | None] = []
    y_values: list[float | None] = []
    separator = [] if fill_colour else [None]  # None interrupts the line
    for start, end in _find_line_segments(chart_data.variable, (lower + upper) / 2):
        x_values += [*times[start:end], *separator, *times[start:end][::-1], None]
        y_values += [*lower[start:end].tolist(), *separator, *upper[start:end][::-1].tolist(), None]
    trace: Figure = {"x": x_values, "y": y_values, "mode": "lines"}
    if fill_colour:
        trace |= {"fill": "toself", "fillcolor": fill_colour}
    return trace
