"""The autoregressive term of each series.

The neural modules predict only its residual, so series as different as a river and a tide can
share them.
"""

import numpy as np

from analytics.core.arrays import Floats, Ints, Mask
from analytics.forecasting.base import Weights

MIN_TRAINING_ROWS = 24
MAX_TRAINING_ROWS = 6000
SLOPE_PRIOR_SIGMA = 0.25  # regularises the fit on short records
REWEIGHTING_ROUNDS = 5
_ERROR_SCALE_QUANTILE = 0.6


def subsample_evenly(rows: Ints, max_count: int) -> Ints:
    """Return at most `max_count` evenly spaced elements of `rows`."""
    return rows[np.linspace(0, len(rows) - 1, min(len(rows), max_count)).round().astype(int)]


def fit_autoregression(
    lagged_changes: Floats,
    changes: Floats,
    training_mask: Mask,
    error_floor: float,
    correlated_row_count: int,
) -> Weights | None:
    """Regress `changes` (rows,) on `lagged_changes` (rows, lags); None if rows are too few.

    The loss is Huber's, because a history always contains undetected faults.
    `correlated_row_count` successive rows have the same error, and so count as one observation.
    """
    usable_rows = np.flatnonzero(training_mask & np.isfinite(changes))
    if len(usable_rows) < MIN_TRAINING_ROWS:
        return None
    rows = subsample_evenly(usable_rows, MAX_TRAINING_ROWS)
    features = np.nan_to_num(lagged_changes[rows])
    targets = changes[rows]
    rows_per_observation = max(1, correlated_row_count * len(rows) / len(usable_rows))
    ridge = np.eye(features.shape[1]) * rows_per_observation / SLOPE_PRIOR_SIGMA**2
    errors = np.abs(targets)
    for _ in range(REWEIGHTING_ROUNDS):
        huber_threshold = np.median(errors) + error_floor
        weighted = features.T / (huber_threshold * np.maximum(errors, huber_threshold))
        slopes = np.linalg.lstsq(weighted @ features + ridge, weighted @ targets)[0]
        errors = np.abs(targets - features @ slopes)
    return {
        "slopes": slopes,
        "median_change": np.array(np.median(np.abs(targets))),
        "error_scale": np.array(np.quantile(errors, _ERROR_SCALE_QUANTILE) + error_floor),
    }


def predict_autoregression(weights: Weights, lagged_changes: Floats) -> tuple[Floats, Floats]:
    """Return each row's predicted change, and the standard error that its missing lags add."""
    slopes = weights["slopes"]
    predicted_changes = lagged_changes @ slopes
    is_incomplete = np.isnan(predicted_changes)
    incomplete_lags = lagged_changes[is_incomplete]
    predicted_changes[is_incomplete] = np.nan_to_num(incomplete_lags) @ slopes
    standard_errors = np.zeros(len(lagged_changes))
    standard_errors[is_incomplete] = (
        np.sqrt(np.isnan(incomplete_lags) @ slopes**2) * weights["median_change"]
    )
    return predicted_changes, standard_errors
