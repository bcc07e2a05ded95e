"""A linear axis for compass directions, with its discontinuity where there are no values."""

from dataclasses import dataclass, replace

import numpy as np

from analytics.core.arrays import Floats
from analytics.core.assessment import Band
from qcportal.dashboard.figures.axis_range import collect_finite_values
from qcportal.dashboard.figures.chart_data import ChartData
from qcportal.dashboard.figures.style import Figure

_COMPASS_POINTS = {0: "N", 45: "NE", 90: "E", 135: "SE", 180: "S", 225: "SW", 270: "W", 315: "NW"}
_TICK_STEPS_DEGREES = (1, 5, 15, 45, 90)


@dataclass(frozen=True)
class DirectionAxis:
    """An axis of 360° from `start_degrees`, so that 359° and 1° can be adjacent."""

    start_degrees: float

    @classmethod
    def from_directions(cls, *directions: Floats) -> DirectionAxis:
        """Start the axis in the middle of the largest sector that has none of `directions`."""
        angles = np.sort(collect_finite_values(*directions) % 360)
        if not len(angles):
            return cls(0.0)
        sector_widths = np.diff(angles, append=angles[0] + 360)
        return cls(float(angles[sector_widths.argmax()] + sector_widths.max() / 2) % 360)

    def wrap_directions(self, directions: Floats) -> Floats:
        """Return the axis coordinates of `directions`, in degrees."""
        return (directions - self.start_degrees) % 360 + self.start_degrees

    def wrap_band(self, band: Band) -> Band:
        """Return `band` in axis coordinates. Its bounds wrap together, to keep its width."""
        width = np.where(band.upper < band.lower, 360, 0) + band.upper - band.lower
        middle = self.wrap_directions(band.lower + width / 2)
        return Band(self.wrap_directions(band.centre), middle - width / 2, middle + width / 2)

    def wrap_chart_data(self, chart_data: ChartData) -> ChartData:
        """Return `chart_data` with its values, suggestions and bands in axis coordinates."""
        suggestion = self.wrap_band(Band(chart_data.suggested, chart_data.lower, chart_data.upper))
        return replace(
            chart_data,
            raw=self.wrap_directions(chart_data.raw),
            published=self.wrap_directions(chart_data.published),
            suggested=suggestion.centre,
            lower=suggestion.lower,
            upper=suggestion.upper,
            bands={name: self.wrap_band(band) for name, band in chart_data.bands.items()},
        )


def build_direction_ticks(low: float, high: float, max_ticks: int = 9) -> Figure:
    """Return Plotly's tick settings for the axis range `low` to `high`, labelled like "NE 45°"."""
    step = next((step for step in _TICK_STEPS_DEGREES if high - low <= max_ticks * step), 180)
    ticks = np.arange(np.ceil(low / step) * step, high, step).astype(int).tolist()
    labels = [f"{_COMPASS_POINTS.get(tick % 360, '')} {tick % 360}°".strip() for tick in ticks]
    return {"tickvals": ticks, "ticktext": labels}
