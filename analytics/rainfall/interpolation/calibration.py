"""Calibration of the daily bands, the blend weights and the sub-daily suggestion intervals."""

from collections import defaultdict
from collections.abc import Collection, Mapping
from dataclasses import dataclass, replace

import numpy as np

from analytics.core.arrays import Floats, Mask, Times
from analytics.core.assessment import NETWORK_BAND
from analytics.core.progress import ProgressCallback, iterate_with_progress
from analytics.numerics.seasons import compute_month_indices
from analytics.rainfall.daily_state import DailyTotalsState, select_valid_step_values
from analytics.rainfall.detection import RainfallDetector
from analytics.rainfall.interpolation import blending
from analytics.rainfall.interpolation.bands import BAND_PADDING_MM, SeasonalInterpolator
from analytics.rainfall.interpolation.error_margins import ErrorMargins
from analytics.rainfall.model import RainfallBandCalibration
from analytics.rainfall.preprocessing import disaggregation
from analytics.rainfall.preprocessing.gauge_record import GaugeRecord
from analytics.rainfall.regression import FeatureIndex, fit_gauge_regression

_SHRINKAGE_DAYS = 100  # weight of the network's mean error in a gauge's seasonal scale
_INTERVAL_COVERAGE = 0.95


def select_calibration_days(days: Times) -> Mask:
    """Mark every fourth block of three days. These are held out from the SVR fit."""
    return days.astype(np.int64) // 3 % 4 == 0


@dataclass(frozen=True, eq=False)
class HeldOutEstimates:
    """The interpolators' estimates on the calibration days, in mm, with shape (gauges, days)."""

    state: DailyTotalsState
    is_held_out: Mask  # by day of `state`
    estimates_by_band: dict[str, Floats]

    @classmethod
    def from_interpolator(
        cls, interpolator: SeasonalInterpolator, gauges: Collection[int], progress: ProgressCallback
    ) -> HeldOutEstimates:
        """Estimate the totals of `gauges`. Those of other gauges are NaN."""
        state = interpolator.state
        is_held_out = select_calibration_days(state.days)
        shape = len(state.totals), int(is_held_out.sum())
        estimates_by_band: dict[str, Floats] = defaultdict(lambda: np.full(shape, np.nan))
        for gauge in iterate_with_progress(gauges, "Calibrating the rain bands", progress):
            for name, estimates in interpolator.compute_estimates(gauge).items():
                estimates_by_band[name][gauge] = estimates[is_held_out]
        return cls(state, is_held_out, dict(estimates_by_band))

    @property
    def totals(self) -> Floats:
        return self.state.valid_totals[:, self.is_held_out]

    def _predict_network_estimates(self, detector: RainfallDetector) -> Floats:
        """Return the medians of the network estimator of `detector`."""
        estimates = np.full(self.totals.shape, np.nan)
        for gauge in detector.regressions:
            distribution = detector.predict_distribution(self.state, gauge)
            estimates[gauge] = distribution.compute_quantile(0.5)[self.is_held_out]
        return estimates

    def calibrate_bands(
        self, detector: RainfallDetector, coverage: float
    ) -> dict[str, RainfallBandCalibration]:
        """Calibrate each band, by name, to contain the fraction `coverage` of the totals."""
        days = self.state.days[self.is_held_out]
        network_estimates = self._predict_network_estimates(detector)
        estimates_by_band = self.estimates_by_band | {NETWORK_BAND: network_estimates}
        return {
            name: _calibrate_band(estimates, self.totals, days, coverage)
            for name, estimates in estimates_by_band.items()
        }

    def fit_blend_weights(self, detector: RainfallDetector) -> dict[str, float]:
        """Return each interpolator's weight in the suggestions of `detector`, by band name."""
        network_estimates = self._predict_network_estimates(self._refit_regressions(detector))
        return blending.fit_blend_weights(network_estimates, self.estimates_by_band, self.totals)

    def _refit_regressions(self, detector: RainfallDetector) -> RainfallDetector:
        """Refit without the held-out days, on which `detector` would otherwise seem too good."""
        sqrt_totals = self.state.sqrt_totals
        imputed = sqrt_totals.copy()
        for gauge, regression in detector.regressions.items():
            estimates = regression.compute_features(sqrt_totals)[:, FeatureIndex.ESTIMATE]
            imputed[gauge] = np.where(np.isnan(imputed[gauge]), estimates.clip(0), imputed[gauge])
        training_totals = np.where(self.is_held_out, np.nan, sqrt_totals)
        regressions = {
            gauge: fit_gauge_regression(
                gauge, regression.same_day_neighbours[0], training_totals, imputed, detector.is_live
            )
            for gauge, regression in detector.regressions.items()
            if np.isfinite(training_totals[gauge]).any()
        }
        return replace(detector, regressions=regressions)


def calibrate_step_intervals(
    records: Mapping[int, GaugeRecord], state: DailyTotalsState, detector: RainfallDetector
) -> dict[int, ErrorMargins]:
    """Return the margins of the 95% suggestion intervals of each sub-daily gauge, by index."""
    valid_values = select_valid_step_values(records, state)
    margins = {}
    for gauge in sorted(valid_values.keys() & detector.regressions.keys()):
        record = records[gauge]
        neighbour_mean = disaggregation.compute_neighbour_mean(
            record, detector.regressions[gauge], records, valid_values
        )
        daily_estimates = detector.predict_distribution(state, gauge).compute_quantile(0.5)
        step_fractions = disaggregation.compute_step_fractions(record, neighbour_mean, state.days)
        disaggregated = daily_estimates[record.find_day_indices(state.days)] * step_fractions
        estimates = np.where(np.isnan(neighbour_mean), disaggregated, neighbour_mean)
        margins[gauge] = ErrorMargins.fit(
            estimates[record.is_subdaily],
            valid_values[gauge][record.is_subdaily],
            _INTERVAL_COVERAGE,
        )
    return margins


def _calibrate_band(
    estimates: Floats, totals: Floats, days: Times, coverage: float
) -> RainfallBandCalibration:
    """Fit one band's margins and its scale by gauge and month, from arrays (gauges, days)."""
    errors = np.abs(np.sqrt(totals) - np.sqrt(estimates))
    is_wet = np.isfinite(errors) & (totals + estimates > BAND_PADDING_MM)
    mean_error = (errors[is_wet].sum() + 0.1) / (is_wet.sum() + 1)
    months = compute_month_indices(days)
    # Shape (days, 12): each calendar month is pooled with the two adjacent ones.
    is_in_season = (months[:, None] - np.arange(12) + 1) % 12 <= 2
    error_sums = np.where(is_wet, errors / mean_error, 0) @ is_in_season
    day_counts = is_wet.astype(float) @ is_in_season
    scales = (error_sums + _SHRINKAGE_DAYS) / (day_counts + _SHRINKAGE_DAYS)
    margins = ErrorMargins.fit(estimates, totals, coverage, scales[:, months])
    return RainfallBandCalibration(margins, scales)
