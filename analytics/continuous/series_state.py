"""The results of the stages for one series, and the imputations that follow from them.

Arrays have the rows of the series' timeline. Unless stated otherwise, they are in transformed
units and exclude the tide. No array is modified after a stage has returned it.
"""

from dataclasses import dataclass, replace
from typing import NamedTuple, Self

import numpy as np

from analytics.continuous.context_margin import MAX_PREDICTOR_GAP_ROWS
from analytics.continuous.imputation.intervals import compute_interval_features
from analytics.continuous.imputation.kriging import krige_gaps
from analytics.continuous.postprocessing.level_shifts import LevelShift
from analytics.continuous.prepared_series import PreparedSeries
from analytics.core.arrays import Floats, Ints, Mask
from analytics.core.assessment import FaultKind
from analytics.core.series import Key
from analytics.core.timeline import LIVE_PADDING_STEPS, MAX_GAP_STEPS
from analytics.forecasting.base import EstimatorInput, Forecast
from analytics.numerics import circular, rolling

_LEVEL_HALF_WINDOW_ROWS = 24  # from which a forecast takes its level


@dataclass(frozen=True, eq=False)
class NetworkEstimate:
    """The regression of a series on its predictors."""

    values: Floats  # known only up to an additive constant
    spread: Floats  # the expected error, relative to that with all predictors present
    residual_variogram: Floats  # the mean square change of the residual, by lag in rows


@dataclass(frozen=True, eq=False)
class FaultDetection:
    """The faults of a series, other than those that a rule finds with certainty."""

    is_masked: Mask  # suspected faults, which no estimate may use
    kinds: Ints  # FaultKind
    probability: Floats  # of a fault; NaN where not evaluated
    is_between_jumps: Mask  # flagged as an offset between two jumps, in this or an earlier round

    def flag_rows(self, mask: Mask, kind: FaultKind, min_probability: float) -> Self:
        """Return a copy in which the rows in `mask` are faults of this `kind`."""
        kinds, probability = self.kinds.copy(), self.probability.copy()
        kinds[mask] = kind
        probability[mask] = np.maximum(probability[mask], min_probability)
        return replace(self, is_masked=self.is_masked | mask, kinds=kinds, probability=probability)


class Suggestion(NamedTuple):
    values: Floats  # the valid values, with the gaps imputed
    imputed_indices: Ints
    interval_features: Floats  # (imputed rows, columns), for `IntervalModel`


@dataclass(frozen=True, eq=False)
class SeriesState:
    prepared: PreparedSeries
    estimate: NetworkEstimate
    detection: FaultDetection
    # What other series read of this one. Only `with_imputed_values` brings it up to date.
    imputed_values: Floats
    level_shifts: tuple[LevelShift, ...] = ()  # `estimate` includes them

    @classmethod
    def from_prepared(cls, prepared: PreparedSeries) -> Self:
        """Return the initial state: a zero estimate, and the rules' spikes and flat runs masked."""
        row_count = len(prepared.values)
        is_masked = prepared.rule_results.is_spike | prepared.rule_results.is_stuck
        is_masked |= prepared.is_frequent_spike
        estimate = NetworkEstimate(
            values=np.zeros(row_count),
            spread=np.ones(row_count),
            residual_variogram=prepared.value_variogram,
        )
        detection = FaultDetection(
            is_masked=is_masked,
            kinds=np.zeros(row_count, np.int8),
            probability=np.full(row_count, np.nan),
            is_between_jumps=np.zeros(row_count, bool),
        )
        return cls(prepared, estimate, detection, np.where(is_masked, np.nan, prepared.values))

    @property
    def key(self) -> Key:
        return self.prepared.key

    @property
    def valid_values(self) -> Floats:
        """The values, with NaN at the masked rows."""
        return np.where(self.detection.is_masked, np.nan, self.prepared.values)

    @property
    def residual(self) -> Floats:
        """The valid values minus the estimate."""
        residual = self.valid_values - self.estimate.values
        is_circular = self.prepared.properties.is_circular
        return circular.unwrap_across_gaps(residual) if is_circular else residual

    def with_detection(self, detection: FaultDetection) -> Self:
        return replace(self, detection=detection)

    def with_mask(self, is_masked: Mask) -> Self:
        return self.with_detection(replace(self.detection, is_masked=is_masked))

    def with_imputed_values(self) -> Self:
        """Return a copy whose `imputed_values` reflect the current estimate and mask."""
        return replace(self, imputed_values=self.impute_gaps())

    def impute_gaps(self, max_gap_rows: int | None = None) -> Floats:
        """Return the valid values with gaps imputed; by default, the gaps that predictors may have.

        In live mode, the first `max_gap_rows` rows of any gap are imputed.
        """
        if max_gap_rows is None:
            max_gap_rows = LIVE_PADDING_STEPS if self.prepared.is_live else MAX_PREDICTOR_GAP_ROWS
        values, _ = self._krige_residual(self.residual, max_gap_rows, compute_errors=False)
        return values

    def compute_suggestion(self) -> Suggestion:
        """Impute all gaps up to MAX_GAP_STEPS, and compute the features of their intervals."""
        residual = self.residual
        values, standard_errors = self._krige_residual(residual, MAX_GAP_STEPS, compute_errors=True)
        features = compute_interval_features(
            residual,
            standard_errors,
            self.estimate.values,
            self.estimate.spread,
            np.sqrt(self.estimate.residual_variogram),
            self.prepared.is_live,
        )
        return Suggestion(values, np.flatnonzero(standard_errors > 0), features)

    def build_estimator_input(self, imputed_values: Floats) -> EstimatorInput:
        """Return the input of the band estimators, whose values include the tide."""
        prepared, properties = self.prepared, self.prepared.properties
        is_valid = np.isfinite(self.valid_values)
        values = imputed_values + prepared.tide
        if not properties.is_circular:  # avoids the rounding error of removing and adding the tide
            values = np.where(is_valid, properties.transform(prepared.measured_values), values)
        if not prepared.is_live:
            values[prepared.timeline.is_padding] = np.nan
        return EstimatorInput(
            key=self.key,
            times=prepared.timeline.times,
            values=values,
            is_valid=is_valid,
            step=properties.step,
            resolution=properties.transformed_resolution,
            is_live=prepared.is_live,
        )

    def compute_network_forecast(self, imputed_values: Floats) -> Forecast:
        """Return tide plus estimate, shifted to the level of the surrounding `imputed_values`."""
        estimate = self.estimate
        before = _LEVEL_HALF_WINDOW_ROWS
        after = -1 if self.prepared.is_live else _LEVEL_HALF_WINDOW_ROWS
        level = rolling.compute_rolling_median(imputed_values - estimate.values, before, after)
        deviation = np.abs(self.residual - level)
        local_error = rolling.compute_rolling_mean(deviation, 3 * before, max(3 * after, -1))
        base_error = np.sqrt(estimate.residual_variogram[before // 2]) * estimate.spread / 2
        return Forecast(
            self.prepared.tide + estimate.values + level, base_error + np.nan_to_num(local_error)
        )

    def _krige_residual(
        self, residual: Floats, max_gap_rows: int, compute_errors: bool
    ) -> tuple[Floats, Floats]:
        """Return the valid values, with estimate plus kriged residual in gaps; and the errors."""
        kriged, standard_errors = krige_gaps(
            residual,
            self.estimate.residual_variogram,
            max_gap_rows,
            self.prepared.is_live,
            compute_errors,
        )
        imputed_values = self.estimate.values + kriged
        valid_values = self.valid_values
        if self.prepared.properties.is_circular:  # add the turns that unwrapping gave the residual
            valid_values = circular.align_directions(valid_values, imputed_values)
        return np.where(np.isnan(valid_values), imputed_values, valid_values), standard_errors
