"""The first stage: a series on its timeline, rule-checked, transformed and without its tide."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from analytics.continuous.imputation.kriging import HALF_WINDOW_ROWS
from analytics.continuous.imputation.variogram import evaluate_temporal_variogram
from analytics.continuous.model import SeriesBaseline
from analytics.continuous.postprocessing.unit_errors import convert_wrong_units
from analytics.core.arrays import Floats, Mask, Times
from analytics.core.series import Key, Series
from analytics.core.series_properties import SeriesProperties
from analytics.core.timeline import MAX_GAP_STEPS, Timeline
from analytics.core.variables import Variable
from analytics.numerics.alignment import resample_values
from analytics.rules.frequent_spikes import detect_frequent_spikes
from analytics.rules.thresholds import RuleResults

_VARIOGRAM_LAG_COUNT = MAX_GAP_STEPS + 2 * HALF_WINDOW_ROWS + 2  # all that kriging can read
_QUANTISATION_BITS = 12  # binary digits that `quantise` keeps below the resolution


@dataclass(frozen=True, eq=False)
class PreparedSeries:
    """All that follows from one series and its baseline. The arrays have the timeline's rows."""

    series: Series
    is_live: bool
    variable: Variable
    timeline: Timeline
    baseline: SeriesBaseline
    rule_results: RuleResults
    measured_values: Floats  # in the variable's unit; NaN where a rule found a certain fault
    tide: Floats  # in transformed units; zero for a series without a tide
    values: Floats  # the measured values, transformed, minus the tide
    is_wave_affected: Mask  # an internal wave moves this depth and the adjacent ones

    @property
    def key(self) -> Key:
        return self.series.key

    @property
    def properties(self) -> SeriesProperties:
        return self.baseline.properties

    @property
    def is_regulated(self) -> bool:
        """Whether steps are normal: as configured, otherwise as recognised by the fit."""
        configured = self.series.settings.is_regulated
        return self.properties.is_regulated if configured is None else configured

    @cached_property
    def is_frequent_spike(self) -> Mask:
        """The spikes that have many others nearby. Live, a spike's end is not known."""
        if self.is_live or self.properties.is_circular:
            return np.zeros(len(self.values), bool)
        resolution = self.properties.transformed_resolution
        tolerance = self.properties.transform_tolerance(self.series.tolerance, self.measured_values)
        return detect_frequent_spikes(self.values, resolution, tolerance)

    @cached_property
    def value_variogram(self) -> Floats:
        """The mean square change of `values`, by lag in rows."""
        return self.evaluate_variogram(self.baseline.variogram_coefficients)

    @cached_property
    def converted_values(self) -> Floats:
        """The values that are in a wrong unit, converted to the variable's; NaN at other rows."""
        return convert_wrong_units(
            self.timeline.times,
            self.measured_values,
            self.variable,
            self.baseline.unit_errors,
            self.is_live,
        )

    @cached_property
    def is_confirmed(self) -> Mask:
        """The rows that a reviewer confirmed as valid."""
        if self.series.is_confirmed is None:
            return np.zeros(len(self.timeline.times), bool)
        return np.isin(self.timeline.times, self.series.times[self.series.is_confirmed])

    @cached_property
    def _due_times(self) -> Times:
        """The row times. Live, an irregular logger's missing value is due half a step later."""
        if self.properties.is_regular or not self.is_live:
            return self.timeline.times
        is_pending = ~np.isin(self.timeline.times, self.series.times)
        return self.timeline.times + is_pending * (self.properties.step // 2)

    def resample_to(self, times: Times, values: Floats) -> Floats:
        """Resample `values`, which have this series' rows, to another series' `times`."""
        return resample_values(self._due_times, values, times, self.properties.step, self.is_live)

    def evaluate_variogram(self, coefficients: Floats) -> Floats:
        """Return the variogram with these `coefficients`, by lag in this series' rows."""
        return evaluate_temporal_variogram(
            coefficients, self.properties.step_seconds, _VARIOGRAM_LAG_COUNT
        )

    def quantise(self, values: Floats) -> Floats:
        """Round to a power of two, so that sums are exact and independent of the window's start."""
        exponent = np.floor(np.log2(self.properties.transformed_resolution)) - _QUANTISATION_BITS
        quantum = 2**exponent
        return np.rint(values / quantum) * quantum


def prepare_series(
    series: Series,
    baseline: SeriesBaseline,
    is_live: bool,
    wave_affected_times: Times | None = None,
) -> PreparedSeries:
    """Put `series` on its timeline, apply the rule checks, transform it and subtract its tide."""
    variable = series.variable
    timeline = Timeline.from_series(series, is_live)
    rule_results = baseline.thresholds.check_timeline(timeline, variable, series.limits, is_live)
    measured_values = np.where(rule_results.certain_kinds, np.nan, timeline.values)
    tide = baseline.tide_model.predict(timeline.times)
    if wave_affected_times is None:
        is_wave_affected = np.zeros(len(timeline.times), bool)
    else:
        is_wave_affected = np.isin(timeline.times, wave_affected_times)
    return PreparedSeries(
        series=series,
        is_live=is_live,
        variable=variable,
        timeline=timeline,
        baseline=baseline,
        rule_results=rule_results,
        measured_values=measured_values,
        tide=tide,
        values=baseline.properties.transform(measured_values) - tide,
        is_wave_affected=is_wave_affected,
    )
