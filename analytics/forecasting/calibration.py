"""Calibration of a forecast into a band that covers a given fraction of the valid values.

    half-width = spread * regime factor * month factor * overall factor

A regime is a range of the spread itself, from calm water to flood.
"""

from collections.abc import Iterable
from itertools import pairwise

import numpy as np

from analytics.core.arrays import Floats, Ints, Mask, Times
from analytics.core.assessment import Band
from analytics.forecasting.base import EstimatorInput, Forecast, Weights
from analytics.forecasting.temporal.lags import EPOCH
from analytics.forecasting.weight_keys import CALIBRATION_KEYS

MIN_CALIBRATION_ROWS = 12
REGIME_QUANTILES = np.array([0, 0.2, 0.5, 0.8, 0.95, 1])  # of the spread; the regimes' boundaries
MONTH_CENTRES = np.arange(12) + 0.5
SEASON_HALF_WIDTH_MONTHS = 1.5
GROUP_QUANTILE = 0.97  # a season or regime has too few rows to estimate a higher one
SHRINKAGE_ROWS = 500  # a season or regime of this size is shrunk halfway to the overall factor
MIN_TAIL_ROWS = 8  # above the highest quantile that is estimated empirically
TAIL_INDEX = 0.3  # of the Pareto tail above that quantile; forecast errors are heavy-tailed
# Allows a change of one resolution step, plus the rounding error of the previous value.
MIN_HALF_WIDTH_RESOLUTIONS = 1.5
_FOLD_COUNT = 8
_FOLD_BLOCK_STEPS = 23
_MIN_FOLD_BLOCK_DURATION = np.timedelta64(310, "m")
_MEAN_MONTH = np.timedelta64(2_629_746, "s")


def assign_folds(record: EstimatorInput) -> Ints:
    """Return each row's fold, from 0 to 7. Series with the same step get the same folds.

    Blocks of time are assigned round-robin, because the errors of adjacent rows are correlated.
    The block length does not divide a day, so each fold covers every hour of the day.
    """
    block_duration = max(_FOLD_BLOCK_STEPS * record.step, _MIN_FOLD_BLOCK_DURATION)
    return (record.times - EPOCH) // block_duration % _FOLD_COUNT


def select_calibration_rows(record: EstimatorInput) -> Mask:
    """Return the quarter of the rows that is held out from a fit to calibrate the band."""
    return assign_folds(record) % 4 == 0


def select_usable_rows(record: EstimatorInput, forecast: Forecast) -> Mask:
    """Return the valid rows that have a forecast."""
    return record.is_valid & np.isfinite(record.values - forecast.centre + forecast.spread)


def calibrate_band(record: EstimatorInput, forecast: Forecast, coverage: float) -> Weights:
    """Fit the factors with which the band covers the fraction `coverage` of the valid rows.

    These rows should be held out from the estimator's fit. With fewer than MIN_CALIBRATION_ROWS of
    them, the result is empty and its band is NaN.
    """
    is_usable = select_usable_rows(record, forecast)
    if is_usable.sum() < MIN_CALIBRATION_ROWS:
        return {}
    spread = np.maximum(forecast.spread[is_usable], record.error_floor)
    errors = np.abs(record.values - forecast.centre)[is_usable]
    scores = np.maximum(errors, record.error_floor) / spread

    log_spread = np.log(spread)
    regime_edges = np.quantile(log_spread, REGIME_QUANTILES)
    regime_centres = np.quantile(log_spread, (REGIME_QUANTILES[:-1] + REGIME_QUANTILES[1:]) / 2)
    regime_masks = (
        (low <= log_spread) & (log_spread <= high) for low, high in pairwise(regime_edges)
    )
    regime_factors = _fit_group_factors(scores, regime_masks)
    scores /= np.interp(log_spread, regime_centres, regime_factors)

    months = _compute_month_of_year(record.times[is_usable])
    season_masks = (
        np.abs((months - centre + 6) % 12 - 6) < SEASON_HALF_WIDTH_MONTHS
        for centre in MONTH_CENTRES
    )
    month_factors = _fit_group_factors(scores, season_masks)
    scores /= np.interp(months, MONTH_CENTRES, month_factors, period=12)
    return {
        "regimes": regime_centres,
        "regime_factors": regime_factors * _estimate_tail_quantile(scores, coverage),
        "month_factors": month_factors,
    }


def build_fixed_calibration(factor: float) -> Weights:
    """Return a calibration whose half-width is `factor` spreads in every regime and season."""
    return {
        "regimes": np.zeros(1),
        "regime_factors": np.array([factor]),
        "month_factors": np.ones(12),
    }


def remove_calibration(weights: Weights) -> Weights:
    """Return a copy of `weights` without the calibration's entries."""
    return {name: array for name, array in weights.items() if name not in CALIBRATION_KEYS}


def build_calibrated_band(calibration: Weights, record: EstimatorInput, forecast: Forecast) -> Band:
    """Return the band around `forecast`; all NaN if `calibration` is empty."""
    if "regimes" not in calibration:
        return Band(*np.full((3, len(record.times)), np.nan))
    spread = np.maximum(forecast.spread, record.error_floor)
    months = _compute_month_of_year(record.times)
    half_width = spread * np.interp(
        np.log(spread), calibration["regimes"], calibration["regime_factors"]
    )
    half_width *= np.interp(months, MONTH_CENTRES, calibration["month_factors"], period=12)
    half_width = np.maximum(half_width, MIN_HALF_WIDTH_RESOLUTIONS * record.resolution)
    centre = np.where(np.isnan(half_width), np.nan, forecast.centre)
    return Band(centre, centre - half_width, centre + half_width)


def _compute_month_of_year(times: Times) -> Floats:
    """Return the time of year in fractional months, from 0 to 12."""
    return (times - EPOCH) / _MEAN_MONTH % 12


def _fit_group_factors(scores: Floats, group_masks: Iterable[Mask]) -> Floats:
    """Return the ratio of each group's error quantile to the overall one, shrunk towards 1."""
    overall_quantile = np.quantile(scores, GROUP_QUANTILE)
    factors = []
    for mask in group_masks:
        group_scores = scores[mask]
        row_count = len(group_scores)
        ratio = np.quantile(group_scores, GROUP_QUANTILE) / overall_quantile if row_count else 1
        factors.append(ratio ** (row_count / (row_count + SHRINKAGE_ROWS)))
    return np.array(factors)


def _estimate_tail_quantile(scores: Floats, coverage: float) -> float:
    """Return the `coverage` quantile, extrapolated by a Pareto tail if `scores` are too few."""
    empirical_level = min(coverage, 1 - MIN_TAIL_ROWS / len(scores))
    tail_factor = ((1 - empirical_level) / (1 - coverage)) ** TAIL_INDEX
    return float(np.quantile(scores, empirical_level) * tail_factor)
