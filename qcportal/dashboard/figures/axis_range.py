"""The range of the series chart's value axis."""

from collections.abc import Sequence

import numpy as np

from analytics.core.arrays import Floats
from analytics.core.assessment import Band
from qcportal.dashboard.figures.chart_data import ChartData

_PADDING_FRACTION = 0.07  # of the range of the values


def compute_axis_range(
    chart_data: ChartData, bands: Sequence[Band], *extra_values: Floats
) -> tuple[float, float]:
    """Return axis limits that contain all values, suggestions and `extra_values`.

    The bounds of `bands` and of the suggestions' intervals extend the range only where they are
    close to the values, so that a wide band does not flatten the line.
    """
    values = collect_finite_values(
        chart_data.raw, chart_data.published, chart_data.suggested, *extra_values
    )
    if not len(values):
        return 0, 1
    minimum, maximum = float(values.min()), float(values.max())
    band_widths = [compute_median_band_width(band) for band in bands]
    min_band_width = min((width for width in band_widths if width), default=0)
    spread = maximum - minimum or min_band_width  # constant values give no scale
    max_extension = np.clip(0.75 * min_band_width, 0.2 * spread, 1.5 * spread)
    narrow_band_bounds = [
        bound
        for band, width in zip(bands, band_widths, strict=True)
        if width <= max(spread / 2, min_band_width)
        for bound in (band.lower, band.upper)
    ]
    points = collect_finite_values(values, chart_data.lower, chart_data.upper, *narrow_band_bounds)
    points = points[(points >= minimum - max_extension) & (points <= maximum + max_extension)]
    padding = _PADDING_FRACTION * float(np.ptp(points)) or 0.5
    if chart_data.variable.value_type == "total":  # bars start at zero
        return min(float(points.min()), 0) - padding / 2, float(points.max()) + padding
    return float(points.min()) - padding, float(points.max()) + padding


def compute_median_band_width(band: Band) -> float:
    """Return the median of upper minus lower bound, or 0 if no row has both."""
    widths = collect_finite_values(band.upper - band.lower)
    return float(np.median(widths)) if len(widths) else 0


def collect_finite_values(*columns: Floats) -> Floats:
    """Concatenate the finite values of `columns`."""
    values = np.concatenate(columns)
    return values[np.isfinite(values)]
