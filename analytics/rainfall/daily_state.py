"""The daily totals of a rain gauge network, with the faults detected so far masked."""

from collections.abc import Mapping
from dataclasses import dataclass, replace

import numpy as np

from analytics.core.arrays import Floats, Ints, Mask, Times
from analytics.core.assessment import FaultKind
from analytics.rainfall.distribution import DistributionMlp, PredictiveDistribution
from analytics.rainfall.features import RainfallFeatureInputs
from analytics.rainfall.postprocessing import dry_spells
from analytics.rainfall.preprocessing import disaggregation
from analytics.rainfall.preprocessing.gauge_record import GaugeRecord, build_day_axis
from analytics.rainfall.regression import GaugeRegression

_DAYS_PER_YEAR = 365.2425
_MAX_INCOMPLETE_FRACTION = 0.999  # keeps an incomplete day distinct from a complete one


@dataclass(frozen=True, eq=False)
class DailyTotalsState:
    """One iteration of fault detection. Arrays have shape (gauges, days) unless noted."""

    days: Times  # (days,)
    season_features: Floats  # (days, 2): cosine and sine of the time of year
    totals: Floats  # mm
    observed_fractions: Floats  # of the day's rain that a total covers; 1 unless steps are missing
    is_confirmed: Mask  # confirmed as valid by a reviewer, and therefore never masked
    is_dry_spell: Mask
    kinds: Ints  # FaultKind values
    probability: Floats  # of a fault; NaN where not evaluated
    is_masked: Mask  # excluded from the estimates of other gauges
    valid_totals: Floats  # NaN where masked or incomplete
    sqrt_totals: Floats  # square roots of `valid_totals`

    def with_faults(self, kinds: Ints, probability: Floats) -> DailyTotalsState:
        """Return a copy with these faults, and the dry spells, masked."""
        kinds, probability = kinds.copy(), probability.copy()
        kinds[self.is_dry_spell] = FaultKind.BLOCKED
        probability[self.is_dry_spell] = np.fmax(
            probability[self.is_dry_spell], dry_spells.DRY_SPELL_PROBABILITY
        )
        is_masked = (kinds > 0) & ~self.is_confirmed
        valid_totals = np.where(is_masked | (self.observed_fractions < 1), np.nan, self.totals)
        return replace(
            self,
            kinds=kinds,
            probability=probability,
            is_masked=is_masked,
            valid_totals=valid_totals,
            sqrt_totals=np.sqrt(valid_totals),
        )

    def with_dry_spells(self, wet_day_fractions: Floats, is_live: bool) -> DailyTotalsState:
        """Return a copy with implausibly long dry spells masked.

        `wet_day_fractions` has shape (gauges, 12 months).
        """
        is_dry_spell = np.zeros(self.totals.shape, bool)
        for gauge, monthly_fractions in enumerate(wet_day_fractions):
            is_dry_spell[gauge] = dry_spells.detect_dry_spells(
                self.days, self.totals[gauge], monthly_fractions, is_live
            )
        return replace(self, is_dry_spell=is_dry_spell).with_faults(self.kinds, self.probability)

    def compute_neighbour_features(self, regression: GaugeRegression) -> Floats:
        """Return one gauge's MLP inputs by day: the `FeatureIndex` columns, then the season."""
        return np.hstack([regression.compute_features(self.sqrt_totals), self.season_features])

    def build_feature_inputs(
        self, gauge: int, regression: GaugeRegression, mlp: DistributionMlp
    ) -> RainfallFeatureInputs:
        """Predict the totals of `gauge`, scaled to the observed fraction of each day."""
        neighbour_features = self.compute_neighbour_features(regression)
        centre, spread = mlp.predict_distribution(neighbour_features)
        sqrt_fractions = np.sqrt(self.observed_fractions[gauge], dtype=np.float32)
        distribution = PredictiveDistribution(
            centre * sqrt_fractions, spread * np.sqrt(sqrt_fractions.clip(0.1))
        )
        return RainfallFeatureInputs(distribution, neighbour_features)


def build_daily_state(
    records: Mapping[int, GaugeRecord],
    gauge_count: int,
    regressions: Mapping[int, GaugeRegression],
    *,
    use_confirmations: bool = False,
) -> DailyTotalsState:
    """Aggregate `records` (by gauge index) to rain days, with no faults masked.

    The observed fraction of an incomplete day is the fraction of the neighbours' rain that fell
    in the observed steps. With `use_confirmations`, days that a reviewer confirmed stay unmasked.
    """
    days = build_day_axis(records.values())
    shape = (gauge_count, len(days))
    totals = np.full(shape, np.nan)
    observed_fractions = np.ones(shape)
    is_confirmed = np.zeros(shape, bool)
    measured_values = {gauge: record.measured_values for gauge, record in records.items()}
    for gauge, record in records.items():
        coverage = record.compute_daily_coverage(days)
        totals[gauge] = np.where(coverage > 0, record.compute_daily_totals(days), np.nan)
        if use_confirmations:
            is_confirmed[gauge] = record.find_confirmed_days(days)
        is_incomplete = (coverage > 0) & (coverage < 1)
        if is_incomplete.any():
            neighbour_mean = disaggregation.compute_neighbour_mean(
                record, regressions.get(gauge), records, measured_values
            )
            step_fractions = disaggregation.compute_step_fractions(record, neighbour_mean, days)
            fractions = record.sum_over_measured_rows(days, step_fractions)[is_incomplete]
            observed_fractions[gauge, is_incomplete] = fractions.clip(max=_MAX_INCOMPLETE_FRACTION)

    year_angles = 2 * np.pi * days.astype(float) / _DAYS_PER_YEAR
    valid_totals = np.where(observed_fractions < 1, np.nan, totals)
    return DailyTotalsState(
        days=days,
        season_features=np.c_[np.cos(year_angles), np.sin(year_angles)].astype(np.float32),
        totals=totals,
        observed_fractions=observed_fractions,
        is_confirmed=is_confirmed,
        is_dry_spell=np.zeros(shape, bool),
        kinds=np.zeros(shape, np.int8),
        probability=np.full(shape, np.nan),
        is_masked=np.zeros(shape, bool),
        valid_totals=valid_totals,
        sqrt_totals=np.sqrt(valid_totals),
    )


def select_valid_step_values(
    records: Mapping[int, GaugeRecord], state: DailyTotalsState
) -> dict[int, Floats]:
    """Return the row values of each sub-daily gauge, with NaN on masked days.

    In live mode nothing is masked, because a day's result is not available before its last step.
    """
    values_by_gauge = {}
    for gauge, record in records.items():
        if record.has_subdaily_rows:
            is_masked = state.is_masked[gauge, record.find_day_indices(state.days)]
            values = record.measured_values
            values_by_gauge[gauge] = (
                values if record.is_live else np.where(is_masked, np.nan, values)
            )
    return values_by_gauge
