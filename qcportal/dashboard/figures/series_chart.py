"""The series chart: a main plot of values, bands and suggestions, with subplots and status lanes.

Plotly's axis `y` is the main plot, `y2` the status lanes, and `y3` and up the subplots.
"""

from collections.abc import Collection, Sequence
from dataclasses import dataclass

import numpy as np

from analytics.core.arrays import Floats
from qcportal.dashboard.figures.axis_range import (
    collect_finite_values,
    compute_axis_range,
    compute_median_band_width,
)
from qcportal.dashboard.figures.chart_data import (
    ChartData,
    ClosedTimeRange,
    OverlaySeries,
    PreviewValues,
    RangeAnnotation,
)
from qcportal.dashboard.figures.direction_axis import DirectionAxis, build_direction_ticks
from qcportal.dashboard.figures.status_lanes import build_status_lanes
from qcportal.dashboard.figures.style import (
    FAINT_COLOUR,
    GRID_COLOUR,
    MUTED_COLOUR,
    NEIGHBOUR_COLOURS,
    SIDE_MARGINS,
    TIME_AXIS_LAYOUT,
    Figure,
    assign_band_styles,
    build_figure_layout,
    build_text_annotation,
    build_value_axis,
    format_axis_title,
    format_plotly_times,
)
from qcportal.dashboard.figures.subplots import TOTAL_AXIS_HEADROOM, Subplot, build_series_subplot
from qcportal.dashboard.figures.traces import (
    build_band_trace,
    build_held_trace,
    build_hover_trace,
    build_neighbour_trace,
    build_preview_traces,
    build_suggestion_traces,
    build_value_traces,
    rescale_neighbour,
)
from qcportal.dashboard.figures.visits import (
    VisitMarker,
    build_visit_labels,
    build_visit_lines,
    build_visit_traces,
)

# Hover labels are most of a figure's bytes, so they are downsampled more than the points.
_HOVER_BUCKET_COUNT = 150
_MAIN_RELATIVE_HEIGHT = 3.5  # a subplot's default is 1
_VISIT_LABEL_PADDING = 0.06  # fraction of the value axis
_EPISODE_COLOUR = "rgba(247,168,68,.1)"
_LIVE_COLOUR = "rgba(93,107,122,.09)"

# Fractions of the figure's height.
_PLOT_SPACING = 0.022
_LANE_HEIGHT = 0.034
_LANE_PADDING = 0.02


@dataclass(frozen=True)
class ChartLayers:
    """Everything that the chart shows in addition to the series itself."""

    episode_range: ClosedTimeRange | None = None
    hidden_bands: Collection[str] = ()  # still shown in the status lanes and hover labels
    fits_axis_to_bands: bool = False  # extend the value axis to the bands, however wide
    neighbours: Sequence[OverlaySeries] = ()
    other_variables: Sequence[OverlaySeries] = ()  # of the same station
    annotations: Sequence[RangeAnnotation] = ()
    visits: Sequence[VisitMarker] = ()
    held_values: OverlaySeries | None = None  # imported after their period was approved
    live_start: np.datetime64 | None = None  # QC results from this time on are provisional
    preview: PreviewValues | None = None
    top_subplot: Subplot | None = None  # above the main plot


def build_series_chart(
    chart_data: ChartData, window: ClosedTimeRange, layers: ChartLayers | None = None
) -> Figure:
    """Build the chart of the downsampled `chart_data`, with `window` as its time axis range."""
    layers = layers or ChartLayers()
    chart_data = chart_data.downsample_rows()
    main_plot, main_labels = _build_main_plot(chart_data, layers)
    plots = [layers.top_subplot] if layers.top_subplot else []
    plots += [main_plot, *_build_lower_subplots(chart_data, layers)]

    traces, lane_axis = build_status_lanes(chart_data, window, layers.annotations)
    lanes_top = _LANE_HEIGHT * len(lane_axis["tickvals"]) + _LANE_PADDING
    axes = {"yaxis2": lane_axis | {"domain": [0, lanes_top]}}
    labels = [_build_time_axis_title(chart_data)]

    available_height = 1.0 - lanes_top - _PLOT_SPACING * len(plots)
    unit_height = available_height / sum(plot.relative_height for plot in plots)
    top = 1.0
    for axis_number, plot in enumerate(plots, start=3):
        axis_suffix = "" if plot is main_plot else axis_number
        height = unit_height * plot.relative_height
        axes[f"yaxis{axis_suffix}"] = plot.axis | {"domain": [top - height, top]}
        traces += [trace | {"yaxis": f"y{axis_suffix}"} for trace in plot.traces]
        if plot is main_plot:
            labels += [
                label | {"y": top} if label["yref"] == "paper" else label for label in main_labels
            ]
        elif plot.title:
            labels.append(build_text_annotation(plot.title, 0, top, xshift=4, font={"size": 10.5}))
        top -= height + _PLOT_SPACING

    shapes = []
    if layers.episode_range:
        shapes.append(_build_episode_highlight(chart_data, layers.episode_range, window))
    if layers.live_start is not None and layers.live_start <= window.end:
        live_range = ClosedTimeRange(layers.live_start, window.end)
        shapes.append(_build_range_highlight(live_range, _LIVE_COLOUR))
        labels.append(
            build_text_annotation(
                "live", 1, lanes_top, xanchor="right", yanchor="bottom", bgcolor=None
            )
        )
    layout = build_figure_layout(
        margin=SIDE_MARGINS | {"t": 8, "b": 36},
        hovermode="x",
        hoverdistance=40,
        barmode="overlay",
        xaxis=_build_time_axis(window),
        annotations=labels,
        shapes=[*shapes, *build_visit_lines(layers.visits)],
        **axes,
    )
    data = [{"hoverinfo": "skip"} | trace for trace in traces if _is_trace_required(trace)]
    return {"data": data, "layout": layout}


def _is_trace_required(trace: Figure) -> bool:
    """Return whether to keep `trace`.

    Empty traces slow Plotly down, but it draws an axis only if a trace uses it.
    """
    return bool(trace["x"]) or trace.get("name") in ("level", "hover") or "hoverinfo" in trace


def _build_time_axis(window: ClosedTimeRange) -> Figure:
    return {
        **TIME_AXIS_LAYOUT,
        "range": [format_plotly_times(window.start), format_plotly_times(window.end)],
        "anchor": "y2",
        "gridcolor": GRID_COLOUR,
        "showspikes": True,
        "spikemode": "across",
        "spikethickness": -1,  # a negative value removes the white outline
        "spikedash": "solid",
        "spikecolor": FAINT_COLOUR,
    }


def _build_time_axis_title(chart_data: ChartData) -> Figure:
    title = "Date" if chart_data.is_date_only else f"Time<br>({chart_data.zone})"
    # The text is set afterwards, so that its line break is not escaped.
    return build_text_annotation("", 0, 0, xanchor="right", xshift=-30) | {"text": title}


def _build_main_plot(chart_data: ChartData, layers: ChartLayers) -> tuple[Subplot, list[Figure]]:
    """Return the plot of the series itself, and its text annotations."""
    variable = chart_data.variable
    is_direction = variable.value_type == "direction"
    preview_values = layers.preview.after if layers.preview else np.zeros(0)
    direction_axis = DirectionAxis.from_directions(
        chart_data.raw, chart_data.published, chart_data.suggested, preview_values
    )

    def to_y(values: Floats) -> Floats:
        return direction_axis.wrap_directions(values) if is_direction else values

    # `plotted` is in axis coordinates; `chart_data` keeps the true values for the hover labels.
    plotted = direction_axis.wrap_chart_data(chart_data) if is_direction else chart_data
    band_styles = assign_band_styles(list(plotted.bands))
    bands = {name: plotted.bands[name] for name in band_styles if name not in layers.hidden_bands}
    visit_y = to_y(np.array([[visit.value, visit.sensor_value] for visit in layers.visits]))
    visits = [
        visit._replace(value=value, sensor_value=sensor_value)
        for visit, (value, sensor_value) in zip(layers.visits, visit_y, strict=True)
    ]
    held_y = to_y(layers.held_values.values if layers.held_values else np.zeros(0))

    extra_y = [to_y(preview_values), visit_y.ravel(), held_y]
    if layers.fits_axis_to_bands:
        extra_y += [column for band in bands.values() for column in band]
    low, high = compute_axis_range(plotted, list(bands.values()), *extra_y)
    if visits:
        padding = _VISIT_LABEL_PADDING * (high - low)
        high += padding
        if variable.value_type != "total":  # bars start at the bottom of the axis
            low -= padding
    axis_length = high - low

    traces = [
        build_band_trace(plotted, name, band, band_styles[name], axis_length)
        for name, band in bands.items()
    ]
    if any(_can_overlay(chart_data, neighbour) for neighbour in layers.neighbours):
        traces = [trace | {"opacity": 0.2} for trace in traces]
    for neighbour, colour in zip(layers.neighbours, NEIGHBOUR_COLOURS, strict=False):
        if _can_overlay(chart_data, neighbour):
            neighbour_y = (
                to_y(neighbour.values) if is_direction else rescale_neighbour(plotted, neighbour)
            )
            traces.append(build_neighbour_trace(neighbour, neighbour_y, colour))
    traces += [*build_suggestion_traces(plotted), *build_value_traces(plotted)]
    if layers.preview:
        times, before, after = layers.preview
        traces += build_preview_traces(variable, PreviewValues(times, to_y(before), to_y(after)))
    if layers.held_values:
        traces.append(build_held_trace(layers.held_values, held_y))
    default_visit_y = high - 0.03 * axis_length
    traces += build_visit_traces(visits, default_visit_y)
    hover_data = chart_data.downsample_rows(_HOVER_BUCKET_COUNT)
    hover_y = np.where(np.isnan(hover_data.raw), (low + high) / 2, to_y(hover_data.raw))
    traces.append(build_hover_trace(hover_data, hover_y, layers.annotations, layers.live_start))

    axis = build_value_axis(format_axis_title(variable), range=[low, high])
    if is_direction:
        axis |= build_direction_ticks(low, high)
    wide_bands = [
        name for name, band in bands.items() if compute_median_band_width(band) > axis_length
    ]
    labels = [
        _build_wide_band_label(name, band_styles[name].colour, line_index)
        for line_index, name in enumerate(wide_bands)
    ]
    labels += build_visit_labels(visits, default_visit_y)
    return Subplot("", traces, axis, _MAIN_RELATIVE_HEIGHT), labels


def _build_wide_band_label(band_name: str, colour: str, line_index: int) -> Figure:
    return build_text_annotation(
        f"{band_name} band is wider than the chart",
        1,
        1,
        xanchor="right",
        yshift=-13 * line_index,
        font={"color": colour, "size": 10},
    )


def _can_overlay(chart_data: ChartData, neighbour: OverlaySeries) -> bool:
    """Return whether `neighbour` can share the main plot.

    Bars would hide each other, and directions cannot share an axis with other values.
    """
    value_type = chart_data.variable.value_type
    return value_type != "total" and value_type == neighbour.variable.value_type


def _build_lower_subplots(chart_data: ChartData, layers: ChartLayers) -> list[Subplot]:
    """Build a subplot for each neighbour that is not overlaid, and for each other variable."""
    is_date_only = chart_data.is_date_only
    neighbours = [
        (neighbour, colour)
        for neighbour, colour in zip(layers.neighbours, NEIGHBOUR_COLOURS, strict=False)
        if not _can_overlay(chart_data, neighbour)
    ]
    totals = [series.values for series, _ in neighbours if series.variable.value_type == "total"]
    shared_top = TOTAL_AXIS_HEADROOM * float(collect_finite_values(np.zeros(1), *totals).max())
    neighbour_subplots = [
        build_series_subplot(neighbour, colour, is_date_only=is_date_only, min_axis_top=shared_top)
        for neighbour, colour in neighbours
    ]
    variable_subplots = [
        build_series_subplot(series, MUTED_COLOUR, is_date_only=is_date_only)
        for series in layers.other_variables
    ]
    return neighbour_subplots + variable_subplots


def _build_episode_highlight(
    chart_data: ChartData, episode_range: ClosedTimeRange, window: ClosedTimeRange
) -> Figure:
    """Shade `episode_range`, with a margin so that an episode of one row is visible too."""
    min_margin = np.timedelta64(12 if chart_data.is_date_only else 0, "h")
    margin = max((window.end - window.start) / 200, min_margin)
    return _build_range_highlight(episode_range.add_margin(margin), _EPISODE_COLOUR)


def _build_range_highlight(time_range: ClosedTimeRange, colour: str) -> Figure:
    """Build a rectangle behind all plots and lanes."""
    return {
        "type": "rect",
        "x0": format_plotly_times(time_range.start),
        "x1": format_plotly_times(time_range.end),
        "yref": "paper",
        "y0": 0,
        "y1": 1,
        "fillcolor": colour,
        "line": {"width": 0},
        "layer": "below",
    }
