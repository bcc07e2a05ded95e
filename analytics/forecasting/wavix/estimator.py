"""Wavix as an `ImputingEstimator`: an MLP for each series, on time-shifted predictor series.

    centre = MLP estimate + weighted mean of the MLP's residuals in the adjacent rows
    spread^2 = variance with measured inputs + sum over predictors of (slope * deviation)^2

A slope is the derivative of the estimate by an input, and a deviation is that input's standard
deviation. The weighted mean is called the residual correction.
"""

from collections.abc import Collection, Sequence
from dataclasses import replace

import numpy as np
from scipy.optimize import nnls

from analytics.core.arrays import Floats
from analytics.core.predictor import Predictor, find_best_lag
from analytics.core.series import Key
from analytics.core.settings import Settings
from analytics.forecasting.base import (
    EstimatorInput,
    Forecast,
    Weights,
    encode_predictor_keys,
    get_predictor_inputs,
)
from analytics.forecasting.temporal.autoregression import subsample_evenly
from analytics.forecasting.temporal.lags import EPOCH, LagIndexer
from analytics.forecasting.wavix import input_matrix, input_selection, joint_imputation, mlp
from analytics.numerics.circular import wrap_angle_difference
from analytics.numerics.torch_utils import use_single_thread

MIN_TRAINING_ROWS = 96
CORRECTION_WINDOW_ROWS = 16  # on each side of a row
_MAX_CORRECTION_TRAINING_ROWS = 4000
_IMPORTANCE_STRIDE_ROWS = 4
_SIGMA_PER_MEAN_ABSOLUTE_ERROR = 1.25  # of a normal distribution
_SIGMA_PER_MEDIAN_SECOND_DIFFERENCE = 0.6  # of white noise, for absolute differences


def select_predictors(
    target: Key, candidates: Sequence[Key], settings: Settings, network: Collection[Key]
) -> tuple[Sequence[Key], str]:
    """Select the inputs in `settings.waves`, or else `candidates`. At least one is required."""
    configured_keys = [
        key for key in input_selection.get_configured_inputs(target, settings) if key != target
    ]
    for key in configured_keys:
        if key not in network:
            return (), f"its input {key.station} {key.variable} has no usable record"
    allowed_keys = [
        key for key in configured_keys if (target.station, key.station) not in settings.excluded
    ]
    selected_keys = allowed_keys or candidates
    return selected_keys, "" if selected_keys else "no related series"


def fit(
    records: Sequence[EstimatorInput], previous: Sequence[Weights | None], settings: Settings
) -> list[Weights | None]:
    """Fit an MLP and its residual correction for each record that has predictors."""
    max_step = max((record.step for record in records), default=np.timedelta64(0, "us"))
    shared_weights = {"max_step": np.array(max_step, "m8[us]")}  # sizes the imputation's blocks
    with use_single_thread():
        fits = [_fit_record(record, settings) for record in records]
    return [weights | shared_weights if weights else None for weights in fits]


def predict(weights: Sequence[Weights], records: Sequence[EstimatorInput]) -> list[Forecast]:
    """Predict each row from the predictors and from the residuals of the adjacent rows."""
    with use_single_thread():
        return [_predict_record(*pair) for pair in zip(weights, records, strict=True)]


def impute_gaps(weights: Sequence[Weights], records: Sequence[EstimatorInput]) -> list[Floats]:
    """Impute the gaps of all records in one optimisation; NaN in other rows."""
    with use_single_thread():
        return joint_imputation.impute_jointly(weights, records)


def _fit_record(record: EstimatorInput, settings: Settings) -> Weights | None:
    if record.is_valid.sum() < MIN_TRAINING_ROWS or not record.predictors:
        return None
    weights = _fit_input_layout(record, settings)
    inputs = input_matrix.build_input_matrix(weights, record, record.predictors)
    weights |= input_matrix.fit_input_statistics(inputs, weights["is_circular"])
    inputs, _ = input_matrix.impute_missing_inputs(weights, inputs)
    weights |= mlp.fit_mlp(record, inputs, weights["is_circular"])

    estimate, slopes = mlp.linearise_mlp(weights, inputs)
    residuals = np.where(record.is_valid, record.wrap_difference(record.values - estimate), np.nan)
    weights |= _fit_residual_correction(record, residuals)
    return weights | {"predictor_weights": _compute_predictor_importance(weights, inputs, slopes)}


def _fit_input_layout(record: EstimatorInput, settings: Settings) -> Weights:
    """Return the predictor, time shift and measurement noise of each input column."""
    valid_values = np.where(record.is_valid, record.values, np.nan)
    predictors = []
    for source in record.predictors:
        source_values = source.resample_to(record.times, is_live=False)
        predictor = find_best_lag(source.key, valid_values, source_values)
        predictors.append(predictor or Predictor(source.key, lag=0, correlation=0))
    shifts = [
        input_selection.select_input_lags(record.key, predictor, settings, record.is_live)
        for predictor in predictors
    ]
    indices = np.repeat(np.arange(len(predictors)), [len(steps) for steps in shifts])
    return encode_predictor_keys(record.predictors) | {
        "predictor_indices": indices,
        "shifts": np.concatenate(shifts),
        "is_circular": np.array([source.is_circular for source in record.predictors])[indices],
        "noise": np.array([_estimate_noise(source) for source in record.predictors])[indices],
        "lags": np.array([predictor.lag for predictor in predictors]),
        "correlations": np.array([predictor.correlation for predictor in predictors], float),
    }


def _estimate_noise(record: EstimatorInput) -> float:
    """Estimate the standard deviation of a measured value from the second differences."""
    differences = np.abs(record.wrap_difference(np.diff(record.values[record.is_readable], 2)))
    if not len(differences):
        return record.error_floor
    return float(_SIGMA_PER_MEDIAN_SECOND_DIFFERENCE * np.median(differences) + record.error_floor)


def _compute_predictor_importance(weights: Weights, inputs: Floats, slopes: Floats) -> Floats:
    """Return each predictor's fraction of the mean absolute change of the estimate."""
    is_circular = weights["is_circular"]
    input_changes = np.diff(inputs[::_IMPORTANCE_STRIDE_ROWS], axis=0)
    input_changes[:, is_circular] = wrap_angle_difference(input_changes[:, is_circular])
    effects = slopes[::_IMPORTANCE_STRIDE_ROWS][1:] * input_changes
    importance = np.abs(input_matrix.sum_by_predictor(weights, effects)).mean(axis=0) + 1e-12
    return importance / importance.sum()


def _fit_residual_correction(record: EstimatorInput, residuals: Floats) -> Weights:
    """Fit a correction from earlier rows, for the joint imputation, and one from both sides.

    "error_scales" has the standard deviation of the error with the first correction, with the
    second, and with none.
    """
    windows = _build_residual_windows(record, residuals)
    past_weights, past_error = _fit_correction_weights(windows[:1], residuals)
    two_sided_weights, two_sided_error = _fit_correction_weights(windows, residuals)
    mean_errors = np.array([past_error, two_sided_error, np.nanmean(np.abs(residuals))])
    mean_change = np.abs(record.wrap_difference(np.diff(record.values[record.is_valid]))).mean()
    return {
        "past_weights": past_weights,
        "two_sided_weights": two_sided_weights,
        "error_scales": _SIGMA_PER_MEAN_ABSOLUTE_ERROR * mean_errors + record.error_floor,
        "change_scale": np.array(_SIGMA_PER_MEAN_ABSOLUTE_ERROR * mean_change + record.error_floor),
    }


def _build_residual_windows(record: EstimatorInput, residuals: Floats) -> Floats:
    """Return the residuals before each row and, in delayed mode, those after it.

    The shape is (1 or 2 sides, rows, CORRECTION_WINDOW_ROWS), with the nearest residual last.
    """

    def build_preceding_windows(source: EstimatorInput, values: Floats) -> Floats:
        indexer = LagIndexer.from_record(source)
        return indexer.build_windows(indexer.shift_values(values), CORRECTION_WINDOW_ROWS)

    sides = [build_preceding_windows(record, residuals)]
    if not record.is_live:
        time_reversed = replace(record, times=EPOCH - (record.times[::-1] - EPOCH))
        sides.append(build_preceding_windows(time_reversed, residuals[::-1])[::-1])
    return np.array(sides)


def _fit_correction_weights(windows: Floats, residuals: Floats) -> tuple[Floats, float]:
    """Return non-negative weights that sum to under 1, and the corrected mean absolute error."""
    mean_windows = windows.mean(axis=0)
    complete_rows = np.flatnonzero(np.isfinite(residuals + mean_windows.sum(axis=1)))
    rows = subsample_evenly(complete_rows, _MAX_CORRECTION_TRAINING_ROWS)
    weights = 0.5 ** np.arange(CORRECTION_WINDOW_ROWS, 0, -1)
    if len(rows) >= 2 * CORRECTION_WINDOW_ROWS:
        weights = nnls(mean_windows[rows], residuals[rows])[0] + 0.01 * weights
    weights /= max(weights.sum() / 0.999, 1)
    correction, _ = _compute_correction(windows, weights)
    return weights, float(np.nanmean(np.abs(residuals - correction)))


def _compute_correction(windows: Floats, weights: Floats) -> tuple[Floats, Floats]:
    """Return each row's residual correction, and the fraction of `weights` that has a residual."""
    total = (np.nan_to_num(windows) @ weights).mean(axis=0)
    available_weight = (np.isfinite(windows) @ weights).mean(axis=0)
    return total / (available_weight + 1 - weights.sum()), available_weight / weights.sum()


def _predict_record(weights: Weights, record: EstimatorInput) -> Forecast:
    inputs = input_matrix.build_input_matrix(weights, record, get_predictor_inputs(weights, record))
    has_no_inputs = np.isnan(inputs).all(axis=1)
    inputs, deviations = input_matrix.impute_missing_inputs(weights, inputs)
    estimate, slopes = mlp.linearise_mlp(weights, inputs)
    residuals = np.where(
        record.is_readable, record.wrap_difference(record.values - estimate), np.nan
    )
    correction, available_fraction = _compute_correction(
        _build_residual_windows(record, residuals), weights["two_sided_weights"]
    )
    _, corrected_sigma, uncorrected_sigma = weights["error_scales"]
    variance = corrected_sigma**2 + (1 - available_fraction) ** 2 * uncorrected_sigma**2
    spread = np.sqrt(variance + input_matrix.propagate_input_variance(weights, slopes, deviations))
    centre = np.where(has_no_inputs & (available_fraction == 0), np.nan, estimate + correction)
    return Forecast(record.unwrap_estimates(centre), spread)
