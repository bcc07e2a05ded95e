"""Small SVG charts of parsed series, which reveal a wrong unit or date order before the import."""

from dataclasses import dataclass

import numpy as np

from analytics.core.arrays import Floats, Times
from analytics.core.formatting import format_count
from analytics.core.variables import get_variable
from stations.formats.records import Record, TimeBasis

# The viewBox in preview.html has this size plus a margin.
WIDTH_PIXELS = 400
HEIGHT_PIXELS = 70


@dataclass(frozen=True)
class Sparkline:
    """The labels and the line of one chart. A series without values has no line or value labels."""

    title: str
    summary: str
    start_label: str
    end_label: str
    minimum_label: str = ""
    maximum_label: str = ""
    points: str = ""  # the attribute of an SVG polyline


def build_sparkline(record: Record) -> Sparkline:
    """Build the chart of `record`, which must have at least one row."""
    variable = get_variable(record.key.variable)
    unit = variable.unit or record.unit
    title = " · ".join(filter(None, [record.key.station, variable.label, record.key.channel]))
    finite_values = record.values[np.isfinite(record.values)]
    summary = format_count(len(finite_values), "value")
    if record.unit not in ("", unit):
        summary += f", converted from {record.unit}"
    start_label = _format_time(record.times[0], record.time_basis)
    end_label = _format_time(record.times[-1], record.time_basis)
    if not len(finite_values):
        return Sparkline(title, summary, start_label, end_label)
    return Sparkline(
        title,
        summary,
        start_label,
        end_label,
        minimum_label=f"{finite_values.min():g} {unit}",
        maximum_label=f"{finite_values.max():g} {unit}",
        points=_format_polyline_points(record.times, record.values),
    )


def _format_time(time: np.datetime64, time_basis: TimeBasis) -> str:
    if time_basis is TimeBasis.DATE:
        return str(np.datetime_as_string(time, "D"))
    text = str(np.datetime_as_string(time, "m")).replace("T", " ")
    return f"{text} UTC" if time_basis is TimeBasis.UTC else text


def _format_polyline_points(times: Times, values: Floats) -> str:
    """Return the highest and the lowest point in each pixel column that has a finite value."""
    is_finite = np.isfinite(values)
    values = values[is_finite]
    elapsed = (times - times[0]).astype(float)
    x_pixels = (elapsed[is_finite] / max(elapsed[-1], 1) * WIDTH_PIXELS).astype(int)
    if spread := np.ptp(values):
        y_pixels = HEIGHT_PIXELS * (values.max() - values) / spread
    else:
        y_pixels = np.full(len(values), HEIGHT_PIXELS / 2)
    columns, column_starts = np.unique(x_pixels, return_index=True)
    tops = np.minimum.reduceat(y_pixels, column_starts)
    bottoms = np.maximum.reduceat(y_pixels, column_starts)
    return " ".join(
        f"{column},{top:.1f} {column},{bottom:.1f}"
        for column, top, bottom in zip(columns, tops, bottoms, strict=True)
    )
