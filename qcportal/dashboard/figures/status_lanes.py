"""The status lanes: horizontal rows below the chart for levels, band outliers and annotations."""

from collections.abc import Sequence

import numpy as np

from analytics.core.arrays import Mask, find_runs
from analytics.core.assessment import Level
from qcportal.dashboard.figures.chart_data import ChartData, ClosedTimeRange, RangeAnnotation
from qcportal.dashboard.figures.style import (
    ACCENT_COLOUR,
    GRID_COLOUR,
    LEVEL_COLOURS,
    LEVEL_TEXT_COLOURS,
    MUTED_COLOUR,
    TEXT_COLOUR,
    Figure,
    assign_band_styles,
    escape_label,
    format_plotly_times,
)

_ANNOTATION_LANE_COLOURS = {"decided": ACCENT_COLOUR, "qualified": "#a9dbe6", "approved": "#bcc7d4"}
_BAR_WIDTH_PIXELS = 7
_LABELLED_BAR_WIDTH_PIXELS = 12

# How many fit across the chart.
_MAX_BADGES = 30
_MAX_LABEL_CHARACTERS = 110


def build_status_lanes(
    chart_data: ChartData, window: ClosedTimeRange, annotations: Sequence[RangeAnnotation]
) -> tuple[list[Figure], Figure]:
    """Return the traces of the lanes, and the layout of their axis `y2`.

    From the top, there is a lane for the levels, one per band and one per type of annotation.
    A band's lane is blank where the band has no bounds.
    """
    band_styles = assign_band_styles(list(chart_data.bands))
    used_lanes = {annotation.lane for annotation in annotations}
    annotation_lanes = [name for name in _ANNOTATION_LANE_COLOURS if name in used_lanes]
    lane_names = ["level", *band_styles, *annotation_lanes]

    traces = [_build_level_badges(chart_data, window)]
    for lane_index, (name, style) in enumerate(band_styles.items(), start=1):
        assessed_ranges = _find_time_ranges(chart_data, ~np.isnan(chart_data.bands[name].lower))
        outside_ranges = _find_time_ranges(chart_data, chart_data.is_outside_band(name))
        label = escape_label(name)
        traces += [
            _build_lane_bars(f"assessed by {label}", assessed_ranges, lane_index, GRID_COLOUR),
            _build_lane_bars(f"outside {label}", outside_ranges, lane_index, style.colour),
        ]
    for lane_index, name in enumerate(annotation_lanes, start=1 + len(band_styles)):
        lane_annotations = [annotation for annotation in annotations if annotation.lane == name]
        time_ranges = [annotation.time_range for annotation in lane_annotations]
        has_labels = any(annotation.label for annotation in lane_annotations)
        width = _LABELLED_BAR_WIDTH_PIXELS if has_labels else _BAR_WIDTH_PIXELS
        traces += [
            _build_lane_bars(name, time_ranges, lane_index, _ANNOTATION_LANE_COLOURS[name], width),
            _build_lane_labels(f"{name}, labels", lane_annotations, window, lane_index),
        ]
    axis = {
        "range": [len(lane_names) - 0.3, -0.9],
        "tickvals": list(range(len(lane_names))),
        "ticktext": [escape_label(name) for name in lane_names],
        "ticklabelstandoff": 6,
        "fixedrange": True,
        "showgrid": False,
        "zeroline": False,
    }
    return [trace | {"yaxis": "y2"} for trace in traces], axis


def _find_time_ranges(chart_data: ChartData, mask: Mask) -> list[ClosedTimeRange]:
    """Return the time range of each run of true values in `mask`."""
    starts, ends = find_runs(mask)
    times = chart_data.times
    return list(map(ClosedTimeRange, times[starts], times[ends - 1], strict=True))


def _build_lane_bars(
    name: str,
    time_ranges: list[ClosedTimeRange],
    lane_index: int,
    colour: str,
    width: int = _BAR_WIDTH_PIXELS,
) -> Figure:
    x_values: list[str | None] = []
    for start, end in time_ranges:
        x_values += [format_plotly_times(start), format_plotly_times(end), None]
    return {
        "name": name,
        "x": x_values,
        "y": [lane_index, lane_index, None] * len(time_ranges),
        "mode": "lines+markers",
        "line": {"color": colour, "width": width},
        "marker": {"symbol": "square", "size": width, "color": colour},
    }


def _build_lane_labels(
    name: str, annotations: Sequence[RangeAnnotation], window: ClosedTimeRange, lane_index: int
) -> Figure:
    """Put each label at the visible start of its bar, or append it to a label that it overlaps."""
    character_width = (window.end - window.start) / _MAX_LABEL_CHARACTERS
    labels_by_start: dict[np.datetime64, list[str]] = {}
    for annotation in sorted(annotations, key=lambda annotation: annotation.time_range.start):
        start = max(annotation.time_range.start, window.start)
        previous_start = next(reversed(labels_by_start), start)
        previous_text = ", ".join(labels_by_start.get(previous_start, []))
        if start < previous_start + (len(previous_text) + 2) * character_width:
            start = previous_start
        if annotation.label and annotation.label not in labels_by_start.setdefault(start, []):
            labels_by_start[start].append(annotation.label)
    return {
        "name": name,
        "x": [format_plotly_times(start) for start in labels_by_start],
        "y": [lane_index + 0.08] * len(labels_by_start),
        "text": [escape_label(" " + ", ".join(labels)) for labels in labels_by_start.values()],
        "mode": "text",
        "textposition": "middle right",
        "textfont": {"size": 10, "weight": 700, "color": TEXT_COLOUR},
    }


def _build_level_badges(chart_data: ChartData, window: ClosedTimeRange) -> Figure:
    """Build a badge with the level of each flagged row, except where badges would overlap.

    Higher levels take precedence, but missing values come last.
    """
    times = chart_data.times
    flagged_rows = np.flatnonzero(chart_data.is_flagged & window.contains_times(times))
    flagged_levels = chart_data.level[flagged_rows]
    order = np.lexsort((-flagged_levels.astype(int), flagged_levels == Level.MISSING))
    candidates = flagged_rows[order]
    min_spacing = (window.end - window.start) / _MAX_BADGES
    badge_rows = []
    while len(candidates):
        badge_rows.append(candidates[0])
        candidates = candidates[abs(times[candidates] - times[candidates[0]]) > min_spacing]
    levels = chart_data.level[badge_rows].tolist()
    return {
        "name": "level",
        "x": format_plotly_times(times[badge_rows]),
        "y": [-0.15] * len(badge_rows),
        "text": [str(level) for level in levels],
        "mode": "markers+text",
        "textfont": {
            "size": 10,
            "weight": 700,
            "color": [LEVEL_TEXT_COLOURS[level] for level in levels],
        },
        "marker": {
            "size": 15,
            "color": [LEVEL_COLOURS[level] for level in levels],
            "line": {
                "color": MUTED_COLOUR,
                "width": [1.5 if level == Level.MISSING else 0.0 for level in levels],
            },
        },
    }
