"""Fitting a series' baseline: the statistics that need no other series."""

from dataclasses import replace

import numpy as np

from analytics.continuous.imputation.variogram import fit_temporal_variogram
from analytics.continuous.model import SeriesBaseline
from analytics.continuous.postprocessing.clipping import fit_clipping_levels
from analytics.continuous.postprocessing.unit_errors import fit_unit_errors
from analytics.continuous.regression.tides import TideModel
from analytics.core.arrays import Floats
from analytics.core.series import Series
from analytics.core.series_properties import SeriesProperties
from analytics.core.timeline import Timeline
from analytics.rules.frequent_spikes import detect_frequent_spikes
from analytics.rules.regulation import is_regulated
from analytics.rules.thresholds import RuleThresholds
from analytics.simulation.faults.distributions import MIN_FAULT_SIZE

MIN_TRAINING_VALUES = 150  # a series with fewer usable values gets only the rule checks
_MIN_CHANGE_COUNT = 20  # and so does one whose value changes less often
_MIN_FLOWING_VALUES = 20  # with fewer, the change scale includes the values of a dry bed


def build_empty_baseline(series: Series) -> SeriesBaseline:
    """Return a baseline without learned thresholds. Its `change_scale` is 0."""
    no_values = np.zeros(0)
    return SeriesBaseline(
        site=series.site,
        properties=SeriesProperties.from_series(series),
        thresholds=RuleThresholds.create_empty(),
        tide_model=TideModel.create_empty(),
        change_scale=0,
        quantiles=no_values,
        variogram_coefficients=no_values,
        clipping_levels=[],
        unit_errors=[],
    )


def fit_initial_baseline(series: Series) -> SeriesBaseline:
    """Fit a baseline to raw values, in two passes: the first finds spikes and stuck runs to omit.

    A series that is too short or too constant gets thresholds only, and a `change_scale` of 0.
    """
    timeline, variable = Timeline.from_series(series), series.variable
    baseline = build_empty_baseline(series)
    rules = baseline.thresholds.check_timeline(timeline, variable, series.limits, is_live=False)
    values = np.where(rules.certain_kinds, np.nan, timeline.values)
    properties = baseline.properties
    if variable.value_type == "instant":
        transformed, resolution = properties.transform(values), properties.transformed_resolution
        tolerance = properties.transform_tolerance(series.tolerance, values)
        values[detect_frequent_spikes(transformed, resolution, tolerance)] = np.nan
        if variable.has_datum and is_regulated(transformed, resolution):
            properties = replace(properties, is_regulated=True)
    thresholds = RuleThresholds.fit(timeline, values, variable, properties)
    rules = thresholds.check_timeline(timeline, variable, series.limits, is_live=False)
    values[rules.is_spike | rules.is_stuck] = np.nan
    usable_values = values[np.isfinite(values)]
    if (
        variable.value_type == "total"
        or len(usable_values) < MIN_TRAINING_VALUES
        or np.count_nonzero(np.diff(usable_values)) < _MIN_CHANGE_COUNT
    ):
        return replace(baseline, thresholds=thresholds)
    return fit_baseline(series, timeline, values, properties)


def fit_baseline(
    series: Series,
    timeline: Timeline,
    valid_values: Floats,
    properties: SeriesProperties,
    estimate: Floats | None = None,
) -> SeriesBaseline:
    """Fit a baseline to `valid_values`, which have the timeline's rows and the variable's unit.

    `estimate` is the network estimate in transformed units, once there is one.
    """
    variable, resolution = series.variable, properties.transformed_resolution
    values = properties.transform(valid_values)
    if properties.is_circular:  # no direction is high or low
        tide_model, quantiles = TideModel.create_empty(), np.array([-90, np.nan, 90])
    else:
        step_hours = properties.step_seconds / 3600
        tide_model = TideModel.fit(timeline.times, values, step_hours, resolution)
        values = values - tide_model.predict(timeline.times)
        quantiles = np.nanquantile(values, [0.05, 0.5, 0.95])

    # A dry bed gives no information on how fast the stream changes.
    is_dry = variable.can_stay_constant(valid_values) & variable.has_datum
    flowing_values = np.where(is_dry, np.nan, values)
    if np.isfinite(flowing_values).sum() <= _MIN_FLOWING_VALUES:
        flowing_values = values
    change_quantiles = _compute_change_quantiles(flowing_values)
    typical_change = change_quantiles[0]
    if estimate is not None:  # faults are masked by now, so the rare changes are real too
        residual_quantiles = _compute_change_quantiles(flowing_values - estimate)
        common_change, rare_change = np.sqrt(change_quantiles * residual_quantiles)
        typical_change = max(common_change, 0.4 * rare_change)
    # In a smooth series, even a clear fault may be too small to be worth a review.
    interquartile_range = np.ptp(np.nanquantile(values, [0.25, 0.75]))
    value_range = min(quantiles[2] - quantiles[0], 8 * interquartile_range)
    median = np.nanmedian(valid_values, keepdims=True)
    [tolerance] = properties.transform_tolerance(series.tolerance, median)
    negligible_change = max(0.004 * value_range, tolerance / MIN_FAULT_SIZE)
    return SeriesBaseline(
        site=series.site,
        properties=properties,
        thresholds=RuleThresholds.fit(timeline, valid_values, variable, properties),
        tide_model=tide_model,
        change_scale=float(max(typical_change, resolution, negligible_change)),
        quantiles=quantiles,
        variogram_coefficients=fit_temporal_variogram(values, properties.step_seconds, resolution),
        # These describe faults, so they need the invalid values too.
        clipping_levels=fit_clipping_levels(timeline.values, variable),
        unit_errors=fit_unit_errors(timeline.times, timeline.values, variable),
    )


def _compute_change_quantiles(values: Floats) -> Floats:
    """Return the 90% and 99% quantiles of the absolute changes between finite values."""
    return np.quantile(np.abs(np.diff(values[np.isfinite(values)])), [0.9, 0.99])
