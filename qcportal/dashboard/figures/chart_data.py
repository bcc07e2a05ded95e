"""The input types of the series chart."""

from dataclasses import dataclass, replace
from typing import NamedTuple

import numpy as np

from analytics.core.arrays import Floats, Ints, Mask, Times
from analytics.core.assessment import Assessment, Band, Flag, Level
from analytics.core.variables import Variable
from qcportal.dashboard.figures.downsampling import DEFAULT_BUCKET_COUNT, select_chart_sample

_MIN_CONTEXT_STEPS = 30
_MIN_BAR_CONTEXT_STEPS = 10  # fewer, because a bar is wider than a point of a line


class ClosedTimeRange(NamedTuple):
    """A time range that includes both `start` and `end`."""

    start: np.datetime64
    end: np.datetime64

    def contains_times(self, times: Times) -> Mask:
        """Return a mask of the `times` that are in the range."""
        return (times >= self.start) & (times <= self.end)

    def add_margin(self, margin: np.timedelta64) -> ClosedTimeRange:
        """Return the range extended by `margin` on each side."""
        return ClosedTimeRange(self.start - margin, self.end + margin)

    def add_context_margin(self, step: np.timedelta64, variable: Variable) -> ClosedTimeRange:
        """Return the range with enough context to review it, given the sampling `step`."""
        min_steps = _MIN_BAR_CONTEXT_STEPS if variable.value_type == "total" else _MIN_CONTEXT_STEPS
        return self.add_margin(max((self.end - self.start) // 2, min_steps * step))


class OverlaySeries(NamedTuple):
    """A series that is plotted for comparison, without its QC results."""

    name: str
    variable: Variable
    times: Times
    values: Floats


class PreviewValues(NamedTuple):
    """The published values before and after a decision that is not saved yet."""

    times: Times
    before: Floats
    after: Floats


class RangeAnnotation(NamedTuple):
    """A decision, qualifier or approval, drawn as a bar in a status lane below the chart."""

    time_range: ClosedTimeRange
    text: str  # for the hover label: what applies, by whom and since when
    lane: str = "decided"  # or "qualified" or "approved"
    label: str = ""  # drawn on the bar


@dataclass(frozen=True, eq=False)
class ChartData:
    """Values and QC results of one series. Arrays have the shape (rows,); NaN means no value."""

    variable: Variable
    times: Times
    raw: Floats
    published: Floats
    level: Ints
    flag: Ints
    suggested: Floats
    lower: Floats  # bounds of the 95% interval of `suggested`
    upper: Floats
    bands: dict[str, Band]
    zone: str = "UTC"  # label of the time zone of `times`; empty for dates, which have no zone

    @classmethod
    def from_assessment(
        cls, variable: Variable, assessment: Assessment, raw: Floats, zone: str = "UTC"
    ) -> ChartData:
        """Combine the `assessment` of the published values with the `raw` values of its rows."""
        return cls(
            variable=variable,
            times=assessment.times,
            raw=raw,
            published=assessment.value,
            level=assessment.level,
            flag=assessment.flag,
            suggested=assessment.suggested,
            lower=assessment.lower,
            upper=assessment.upper,
            bands=assessment.bands,
            zone=zone,
        )

    @property
    def is_date_only(self) -> bool:
        """Whether `times` are dates without a time of day."""
        return not self.zone

    @property
    def is_changed(self) -> Mask:
        """Mask of the rows that a decision has corrected, filled or rejected."""
        return (self.raw != self.published) & ~(np.isnan(self.raw) & np.isnan(self.published))

    @property
    def is_flagged(self) -> Mask:
        """Mask of the rows that are suspect, failed or missing."""
        return self.flag >= Flag.SUSPECT

    def is_outside_band(self, name: str) -> Mask:
        """Return a mask of the rows whose published (assessed) value is outside band `name`."""
        _, lower, upper = self.bands[name]
        if self.variable.value_type == "direction":
            width = np.where(upper < lower, upper + 360 - lower, upper - lower)
            return (self.published - lower) % 360 > width
        return (self.published < lower) | (self.published > upper)

    def downsample_rows(self, bucket_count: int = DEFAULT_BUCKET_COUNT) -> ChartData:
        """Return a few rows per time bucket that show its extremes, faults and band outliers."""
        # The remainder gives missing values the priority 0.
        fault_levels = np.where(self.is_flagged, self.level % Level.MISSING, 0)
        value_columns = [self.raw, self.published]
        if self.variable.value_type == "direction":
            # Among values on both sides of north, a spike is an extreme only after a rotation.
            value_columns.append((self.raw + 180) % 360)
        sample = select_chart_sample(
            self.times,
            *value_columns,
            priority_columns=[fault_levels, *map(self.is_outside_band, self.bands)],
            bucket_count=bucket_count,
        )
        return replace(
            self,
            times=sample.times,
            raw=sample.downsample_column(self.raw),
            published=sample.downsample_column(self.published),
            level=sample.downsample_column(self.level, Level.MISSING),
            flag=sample.downsample_column(self.flag, Flag.MISSING),
            suggested=sample.downsample_column(self.suggested),
            lower=sample.downsample_column(self.lower),
            upper=sample.downsample_column(self.upper),
            bands={
                name: Band(*map(sample.downsample_column, band))
                for name, band in self.bands.items()
            },
        )
