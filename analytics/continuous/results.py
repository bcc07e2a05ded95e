"""The last stage: a series' levels, flags, suggestions and bands, in the variable's unit."""

from collections.abc import Mapping
from dataclasses import dataclass, replace

import numpy as np

from analytics.continuous.imputation.bias_correction import apply_bias_correction
from analytics.continuous.model import ContinuousDetector, ContinuousModel
from analytics.continuous.network_state import NetworkState
from analytics.continuous.postprocessing.tolerance import select_rule_kinds
from analytics.continuous.prepared_series import PreparedSeries
from analytics.continuous.series_state import SeriesState
from analytics.core.arrays import propagate_nan
from analytics.core.assessment import NETWORK_BAND, Assessment, Band, FaultKind
from analytics.core.limits import get_effective_limits
from analytics.core.progress import ignore_progress
from analytics.core.series import Key
from analytics.core.series_properties import SeriesProperties
from analytics.detection.assessment_builder import assemble_assessment, build_flag_columns
from analytics.detection.descriptions import DescriptionContext, LinkedSeries
from analytics.detection.episodes import finalise_assessment
from analytics.forecasting.bands import predict_bands
from analytics.forecasting.base import EstimatorInput
from analytics.forecasting.calibration import build_calibrated_band
from analytics.numerics.circular import wrap_band


@dataclass(frozen=True, eq=False)
class ResultContext:
    """What the results of all series in a window share."""

    model: ContinuousModel
    detector: ContinuousDetector  # of the current mode
    network: NetworkState  # after detection; without the series that get only the rule checks
    estimator_inputs: Mapping[Key, EstimatorInput]  # of the same series, with final imputations
    live_start: np.datetime64 | None


def build_assessment(prepared: PreparedSeries, context: ResultContext) -> Assessment:
    """Return the assessment of one series; in live mode, of its rows from `live_start` on."""
    rules, timeline = prepared.rule_results, prepared.timeline
    row_count = len(timeline.times)
    if state := context.network.get(prepared.key):
        suggestion = _suggest_converted_values(state, _compute_suggestion(state, context))
        suggestion = _to_variable_unit(prepared, suggestion)
        bands = {
            name: _to_variable_unit(prepared, band)
            for name, band in _compute_bands(state, context).items()
        }
        kinds, probability = state.detection.kinds, state.detection.probability
    else:
        suggestion, bands = Band(*np.full((3, row_count), np.nan)), {}
        kinds = select_rule_kinds(prepared)
        probability = np.full(row_count, np.nan)

    exceeded_band_count = np.zeros(row_count, np.int8)
    for name in bands.keys() - {NETWORK_BAND}:
        exceeded_band_count += prepared.properties.is_outside_band(timeline.values, bands[name])
    columns = build_flag_columns(
        np.where(rules.certain_kinds, rules.certain_kinds, kinds),
        np.where(rules.certain_kinds > FaultKind.GAP, 1.0, probability),
        exceeded_band_count=exceeded_band_count,
        is_extreme=rules.is_extreme,
        is_abrupt=rules.is_abrupt,
    )
    assessment = assemble_assessment(timeline.times, timeline.values, columns, suggestion, bands)
    description_context = _build_description_context(prepared, context)
    shift_sizes = _compute_shift_sizes(state) if state else {}
    return finalise_assessment(
        assessment, timeline, context.live_start, description_context, shift_sizes
    )


def _compute_shift_sizes(state: SeriesState) -> dict[np.datetime64, float]:
    """Return each lasting shift's size in the variable's unit, by the time of its last row."""
    prepared, properties = state.prepared, state.prepared.properties
    sizes = {}
    for _, row, size in state.level_shifts:
        level = prepared.values[row] + prepared.tide[row]
        after, before = properties.inverse_transform(np.array([level, level - size]))
        sizes[prepared.timeline.times[row]] = round(after - before, _count_decimals(properties))
    return sizes


def _compute_suggestion(state: SeriesState, context: ResultContext) -> Band:
    """Return the suggestions and their 95% intervals in transformed units; NaN at valid rows."""
    prepared = state.prepared
    imputed_values = context.estimator_inputs[state.key].values - prepared.tide
    kriged_values, imputed_indices, interval_features = state.compute_suggestion()
    for first_row, last_row, size in state.level_shifts:  # other estimators would impute a ramp
        imputed_values[first_row:last_row] = kriged_values[first_row:last_row]
        imputed_values[last_row] = prepared.values[last_row] - size
    interval_model = context.detector.interval_models[state.key.variable]
    half_widths = np.full(len(imputed_values), np.nan)
    half_widths[imputed_indices] = (
        interval_model.predict_half_widths(interval_features)
        * state.estimate.residual_variogram[1] ** 0.5
    )
    centre = propagate_nan(imputed_values + prepared.tide, half_widths)
    suggestion = Band(centre, centre - half_widths, centre + half_widths)
    if prepared.is_live:
        return suggestion
    errors = prepared.properties.compute_difference(prepared.values, imputed_values)
    return apply_bias_correction(suggestion, errors, state.detection.kinds)


def _suggest_converted_values(state: SeriesState, suggestion: Band) -> Band:
    """Return `suggestion` with each value in a wrong unit converted, which needs no estimate."""
    properties = state.prepared.properties
    centre = properties.transform(state.prepared.converted_values)
    half_width = properties.transformed_resolution
    converted = Band(centre, centre - half_width, centre + half_width)
    return Band._make(np.where(np.isnan(centre), suggestion, converted))


def _compute_bands(state: SeriesState, context: ResultContext) -> dict[str, Band]:
    """Return each estimator's band, in transformed units."""
    estimator_input = context.estimator_inputs[state.key]
    if context.live_start is not None:
        is_live_row = estimator_input.times >= context.live_start
        prediction_mask = is_live_row & ~state.prepared.timeline.is_padding
        estimator_input = replace(estimator_input, prediction_mask=prediction_mask)
    bands = predict_bands(
        context.model.band_weights, [estimator_input], ignore_progress, context.estimator_inputs
    )[state.key]
    if state.key in context.detector.calibrations:
        forecast = state.compute_network_forecast(estimator_input.values - state.prepared.tide)
        calibration = context.detector.calibrations[state.key]
        bands[NETWORK_BAND] = build_calibrated_band(calibration, estimator_input, forecast)
    return bands


def _to_variable_unit(prepared: PreparedSeries, band: Band) -> Band:
    """Invert the transform, round to one digit more than the resolution, and clip to the limits."""
    properties = prepared.properties
    minimum, maximum, _ = get_effective_limits(
        prepared.variable, prepared.series.limits, prepared.timeline.times
    )
    if not properties.is_signed:
        minimum = np.maximum(minimum, 0)
    decimals = _count_decimals(properties)
    if properties.is_circular:
        band = wrap_band(band)
    columns = (
        properties.inverse_transform(column).round(decimals).clip(minimum, maximum)
        for column in band
    )
    return Band._make(column + 0.0 for column in columns)  # adding zero turns -0.0 into 0.0


def _count_decimals(properties: SeriesProperties) -> int:
    """Return the number of decimals of a suggestion: one more than the resolution has."""
    return 1 - int(np.floor(np.log10(properties.resolution) + 1e-6))


def _build_description_context(
    prepared: PreparedSeries, context: ResultContext
) -> DescriptionContext:
    weighted_predictors = context.model.list_weighted_predictors(prepared.key)
    predictors = [
        LinkedSeries(state.prepared.series, state.prepared.properties.step)
        for predictor, _ in sorted(weighted_predictors, key=lambda pair: -pair[1])
        if (state := context.network.get(predictor.key))
    ]
    return DescriptionContext(
        series=prepared.series,
        properties=prepared.properties,
        change_scale=prepared.baseline.change_scale,
        predictors=predictors,
        is_tidal=bool(prepared.baseline.tide_model),
    )
