"""The statistical estimator: weighted means and deviations of two wavelet-smoothed windows.

    centre = w X_d + (1 - w) X_t        spread = w delta_d S_d + (1 - w) delta_t S_t

X is a window's mean and S its standard deviation. Window d holds the same time on earlier days
(horizontal), and window t the latest rows (longitudinal).
"""

from collections.abc import Sequence

import numpy as np

from analytics.core.arrays import Floats
from analytics.core.settings import Settings
from analytics.forecasting.base import EstimatorInput, Forecast, Weights
from analytics.forecasting.calibration import MIN_CALIBRATION_ROWS, select_usable_rows
from analytics.forecasting.temporal.lags import LagIndexer, backfill_windows, compute_decay_weights
from analytics.forecasting.temporal.wavelet import build_smoothing_matrix, smooth_width

DAY_WEIGHTS = compute_decay_weights(8, half_life=1)
ROW_WEIGHTS = compute_decay_weights(12, half_life=1)
# Bounds on the ratio of a row's width to that of the previous row.
MAX_WIDTH_RATIO = 2
MIN_WIDTH_RATIO = 0.75


def fit(
    records: Sequence[EstimatorInput], previous: Sequence[Weights | None], settings: Settings
) -> list[Weights | None]:
    """Fit `w` and both `delta` for each record."""
    return [_fit_record(record) for record in records]


def predict(weights: Sequence[Weights], records: Sequence[EstimatorInput]) -> list[Forecast]:
    """Forecast each row from its two windows."""
    return [_predict_record(*pair) for pair in zip(weights, records, strict=True)]


def _fit_record(record: EstimatorInput) -> Weights | None:
    """Set each window's delta to median(error / S), and its weight to 1 / mean(error)^2."""
    delta = np.ones(2)
    precision = np.zeros(2)
    for index, forecast in enumerate(_forecast_windows(record, LagIndexer.from_record(record))):
        is_usable = select_usable_rows(record, forecast)
        if is_usable.sum() >= MIN_CALIBRATION_ROWS:
            errors = np.abs(record.values - forecast.centre)[is_usable] + record.error_floor
            delta[index] = np.median(errors / forecast.spread[is_usable])
            precision[index] = errors.mean() ** -2
    if not precision.any():
        return None
    return {"delta": delta, "window_weights": precision / precision.sum()}


def _predict_record(weights: Weights, record: EstimatorInput) -> Forecast:
    indexer = LagIndexer.from_record(record)
    centres, spreads = np.stack(_forecast_windows(record, indexer), axis=1)
    # Where one window is missing, the other gets the full weight.
    window_weights = weights["window_weights"][:, None] * ~np.isnan(centres)
    total_weight = window_weights.sum(axis=0)
    window_weights /= np.where(total_weight > 0, total_weight, np.nan)
    centre = (window_weights * np.nan_to_num(centres)).sum(axis=0)
    spread = (window_weights * weights["delta"][:, None] * np.nan_to_num(spreads)).sum(axis=0)
    return Forecast(centre, _limit_width_changes(indexer, smooth_width(indexer, spread)))


def _forecast_windows(record: EstimatorInput, indexer: LagIndexer) -> tuple[Forecast, Forecast]:
    """Return (X_d, S_d) and (X_t, S_t) for each row."""
    day_windows = indexer.build_daily_lags(record.values, len(DAY_WEIGHTS))
    row_windows = indexer.build_windows(indexer.shift_values(record.values), len(ROW_WEIGHTS))
    return (
        _compute_window_statistics(day_windows, DAY_WEIGHTS, record.error_floor),
        _compute_window_statistics(row_windows, ROW_WEIGHTS, record.error_floor),
    )


def _compute_window_statistics(windows: Floats, weights: Floats, error_floor: float) -> Forecast:
    """Return the mean of each smoothed window, and the deviation of its unsmoothed values."""
    is_too_short = np.isnan(windows[:, -2])  # a deviation requires two values
    windows = backfill_windows(windows)
    mean = windows @ (build_smoothing_matrix(len(weights)) @ weights)
    mean[is_too_short] = np.nan
    return Forecast(mean, np.sqrt((windows - mean[:, None]) ** 2 @ weights + error_floor**2))


def _limit_width_changes(indexer: LagIndexer, width: Floats) -> Floats:
    """Apply the width ratio bounds over the previous 15 rows, which keeps the lookback finite."""
    has_width = ~np.isnan(width)
    for apply_limit, ratio in ((np.fmin, MAX_WIDTH_RATIO), (np.fmax, MIN_WIDTH_RATIO)):
        for lag in (1, 2, 4, 8):
            width = apply_limit(width, indexer.shift_values(width, lag) * ratio**lag)
    return np.where(has_width, width, np.nan)
