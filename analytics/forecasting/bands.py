"""Fitting, calibration and prediction of the bands of each series, over all its estimators."""

from collections.abc import Collection, Iterator, Mapping, Sequence
from dataclasses import replace

import numpy as np
from threadpoolctl import threadpool_limits

from analytics.core.arrays import Floats
from analytics.core.assessment import Band
from analytics.core.progress import ProgressCallback, iterate_with_progress
from analytics.core.series import Key
from analytics.core.settings import Settings
from analytics.forecasting import registry
from analytics.forecasting.base import (
    EstimatorInput,
    Forecast,
    ImputingEstimator,
    TransferableEstimator,
    Weights,
    decode_predictor_keys,
)
from analytics.forecasting.calibration import (
    build_calibrated_band,
    calibrate_band,
    remove_calibration,
    select_calibration_rows,
)
from analytics.forecasting.temporal.lags import compute_max_lookback
from analytics.forecasting.weight_keys import LIVE_FIT_SUFFIX

# A fit's name is that of its estimator, plus LIVE_FIT_SUFFIX for an imputing estimator's live fit.
type BandWeights = dict[Key, dict[str, Weights]]  # by series and fit name
type PretrainedWeights = dict[tuple[str, np.timedelta64, str], Weights]  # variable, step, fit name

PREDICTION_BATCH_ROWS = 50_000  # bounds the memory that a long series needs
INSUFFICIENT_HISTORY_REASON = "too little valid history"


def fit_bands(
    records: Sequence[EstimatorInput],
    settings: Settings,
    progress: ProgressCallback,
    previous: Mapping[Key, dict[str, Weights]] | None = None,
    predictor_keys: Mapping[Key, Sequence[Key]] | None = None,
    include_live: bool = False,
    pretrained_weights: PretrainedWeights | None = None,
    targets: Collection[Key] | None = None,
) -> tuple[BandWeights, dict[Key, dict[str, str]]]:
    """Fit and calibrate the estimators of each record's profile.

    Args:
        previous: The weights of the last fit, from which an estimator may continue.
        predictor_keys: Each series' candidate predictors, the best first.
        include_live: Whether to fit the imputing estimators for live mode as well.
        pretrained_weights: Shared parameters to reuse instead of training new ones.
        targets: The series that get bands, by default all. The others are only predictors.

    Returns:
        The calibrated weights, and by series and estimator the reason for each skipped fit.
    """
    previous = previous or {}
    predictor_keys = predictor_keys or {}
    pretrained_weights = pretrained_weights or {}
    network = {record.key: record for record in records}
    band_weights: BandWeights = {key: {} for key in network if targets is None or key in targets}
    skip_reasons: dict[Key, dict[str, str]] = {}
    for name in iterate_with_progress(registry.ESTIMATOR_MODULES, "Fitting the bands", progress):
        target_records = []
        for key in band_weights:
            if name not in registry.list_estimator_names(key):
                continue
            selected_keys = predictor_keys.get(key, ())
            skip_reason = ""
            if estimator := _load_imputing_estimator(name):
                selected_keys, skip_reason = estimator.select_predictors(
                    key, selected_keys, settings, network.keys()
                )
            # A successful fit removes this entry again.
            skip_reasons.setdefault(key, {})[name] = skip_reason or INSUFFICIENT_HISTORY_REASON
            if not skip_reason:
                target_records.append(_attach_predictors(network[key], selected_keys, network))
        if not target_records:
            continue
        records_by_fit_name = {name: target_records}
        if include_live and _load_imputing_estimator(name):
            live_records = [replace(record, is_live=True) for record in target_records]
            records_by_fit_name[name + LIVE_FIT_SUFFIX] = live_records
        for fit_name, group in records_by_fit_name.items():
            previous_fits = [previous.get(record.key, {}).get(fit_name) for record in group]
            pretrained_fits = [
                pretrained_weights.get((record.key.variable, record.step, fit_name))
                for record in group
            ]
            fits = _fit_and_calibrate(name, group, previous_fits, pretrained_fits, settings)
            for record, weights in zip(group, fits, strict=True):
                if weights:
                    band_weights[record.key][fit_name] = weights
                    skip_reasons[record.key].pop(fit_name, None)
    return band_weights, {key: reasons for key, reasons in skip_reasons.items() if reasons}


def predict_bands(
    band_weights: Mapping[Key, dict[str, Weights]],
    records: Sequence[EstimatorInput],
    progress: ProgressCallback,
    network: Mapping[Key, EstimatorInput] | None = None,
) -> dict[Key, dict[str, Band]]:
    """Return each record's bands by estimator, in the units of `record.values`.

    A series without weights gets no bands. Predictors are looked up in `network`, which defaults
    to `records`.
    """
    network = network or {record.key: record for record in records}
    bands: dict[Key, dict[str, Band]] = {}
    for record in iterate_with_progress(records, "Predicting the bands", progress):
        bands[record.key] = {}
        for name, weights in _select_fits(band_weights.get(record.key, {}), record.is_live):
            record_with_predictors = _attach_predictors(
                record, decode_predictor_keys(weights), network
            )
            forecast = _predict_in_batches(name, weights, record_with_predictors)
            bands[record.key][name] = build_calibrated_band(weights, record, forecast)
    return bands


def can_impute(fits: Mapping[str, Weights]) -> bool:
    """Return whether one of a series' `fits` belongs to an imputing estimator."""
    return any("predictors" in weights for weights in fits.values())


def impute_with_estimators(
    band_weights: Mapping[Key, dict[str, Weights]], network: Mapping[Key, EstimatorInput]
) -> dict[Key, Floats]:
    """Return the imputing estimators' delayed-mode values for gaps; NaN in other rows."""
    imputed_values: dict[Key, Floats] = {}
    for name in registry.ESTIMATOR_MODULES:
        keys = [key for key in network if name in band_weights.get(key, {})]
        if keys and (estimator := _load_imputing_estimator(name)):
            fits = [band_weights[key][name] for key in keys]
            records = [
                _attach_predictors(network[key], decode_predictor_keys(weights), network)
                for key, weights in zip(keys, fits, strict=True)
            ]
            with threadpool_limits(1):
                imputed_values |= zip(keys, estimator.impute_gaps(fits, records), strict=True)
    return imputed_values


def _load_imputing_estimator(name: str) -> ImputingEstimator | None:
    """Return the estimator `name`, or None if it does not impute."""
    estimator = registry.load_estimator(name)
    return estimator if isinstance(estimator, ImputingEstimator) else None


def _attach_predictors(
    record: EstimatorInput, keys: Sequence[Key], network: Mapping[Key, EstimatorInput]
) -> EstimatorInput:
    return replace(record, predictors=tuple(network[key] for key in keys if key in network))


def _select_fits(fits: Mapping[str, Weights], is_live: bool) -> Iterator[tuple[str, Weights]]:
    """Yield each estimator's name with its weights for live or delayed mode."""
    for name in fits:
        if name not in registry.ESTIMATOR_MODULES:
            continue
        fit_name = name + LIVE_FIT_SUFFIX if is_live and _load_imputing_estimator(name) else name
        if fit_name in fits:
            yield name, fits[fit_name]


def _fit_and_calibrate(
    name: str,
    records: Sequence[EstimatorInput],
    previous_fits: Sequence[Weights | None],
    pretrained_fits: Sequence[Weights | None],
    settings: Settings,
) -> list[Weights | None]:
    """Fit the estimator `name` without the calibration rows, then calibrate it on those rows."""
    training_records = [
        replace(
            record,
            is_valid=record.is_valid & ~select_calibration_rows(record),
            calibration_mask=record.is_valid & select_calibration_rows(record),
        )
        for record in records
    ]
    calibrated_fits: list[Weights | None] = []
    with threadpool_limits(1):  # fixes the summation order, whatever the number of cores
        estimator = registry.load_estimator(name)
        if isinstance(estimator, TransferableEstimator) and all(pretrained_fits):
            fits = [
                estimator.transfer_weights(record, remove_calibration(pretrained), settings)
                for record, pretrained in zip(training_records, pretrained_fits, strict=True)
                if pretrained
            ]
        else:
            fits = estimator.fit(training_records, previous_fits, settings)
        for record, weights in zip(records, fits, strict=True):
            if not weights:
                calibrated_fits.append(None)
                continue
            is_held_out = record.is_valid & select_calibration_rows(record)
            forecast = _predict_in_batches(
                name, weights, replace(record, prediction_mask=is_held_out)
            )
            calibration = calibrate_band(
                replace(record, is_valid=is_held_out), forecast, settings.band_coverage
            )
            # A calibration that the estimator itself stored in `weights` takes precedence.
            calibrated_fits.append(calibration | weights if calibration else None)
    return calibrated_fits


def _predict_in_batches(name: str, weights: Weights, record: EstimatorInput) -> Forecast:
    estimator = registry.load_estimator(name)
    centre_and_spread = np.empty((2, len(record.times)))
    for context_rows, rows in _split_into_batches(record):
        [forecast] = estimator.predict([weights], [record.select_rows(context_rows)])
        offset = context_rows.start
        centre_and_spread[:, rows] = np.array(forecast)[:, rows.start - offset : rows.stop - offset]
    return Forecast(*centre_and_spread)


def _split_into_batches(record: EstimatorInput) -> Iterator[tuple[slice, slice]]:
    """Yield each batch as (its rows plus the context margin on both sides, its rows)."""
    times = record.times
    margin = compute_max_lookback(record.step)
    start = 0
    while start < len(times):
        context_start = int(np.searchsorted(times, times[start] - margin))
        stop = min(start + max(PREDICTION_BATCH_ROWS, start - context_start), len(times))
        context_stop = int(np.searchsorted(times, times[stop - 1] + margin, side="right"))
        yield slice(context_start, context_stop), slice(start, stop)
        start = stop
