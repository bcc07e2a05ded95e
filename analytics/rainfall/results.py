"""Construction of each gauge's assessment, by mapping the daily results to the gauge's rows."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from analytics.core.arrays import Floats, Ints, Mask
from analytics.core.assessment import NETWORK_BAND, Assessment, Band, FaultKind
from analytics.core.durations import DAY
from analytics.detection.assessment_builder import assemble_assessment, build_flag_columns
from analytics.detection.descriptions import DescriptionContext, LinkedSeries
from analytics.detection.episodes import finalise_assessment
from analytics.rainfall import imputation
from analytics.rainfall.daily_state import DailyTotalsState, select_valid_step_values
from analytics.rainfall.detection import RainfallDetector
from analytics.rainfall.interpolation.bands import SeasonalInterpolator, predict_rainfall_bands
from analytics.rainfall.interpolation.blending import blend_estimates
from analytics.rainfall.model import RainfallModel
from analytics.rainfall.preprocessing import disaggregation
from analytics.rainfall.preprocessing.accumulation import distribute_accumulations
from analytics.rainfall.preprocessing.gauge_record import GaugeRecord
from analytics.rules.checks import is_outside_bounds

# An error of this size has the severity of one typical step change in a continuous series.
_CHANGE_SCALE_MM = 2


class _DailyResults(NamedTuple):
    """One gauge's results by day."""

    kinds: Ints
    suggestion: Band
    bands: dict[str, Band]


@dataclass(frozen=True, eq=False)
class RainfallAssessmentBuilder:
    """The inputs that the assessments of all gauges share. Mappings are keyed by gauge index."""

    model: RainfallModel
    detector: RainfallDetector | None
    records: Mapping[int, GaugeRecord]
    state: DailyTotalsState
    interpolator: SeasonalInterpolator
    valid_step_values: Mapping[int, Floats]

    @classmethod
    def from_state(
        cls,
        model: RainfallModel,
        records: Mapping[int, GaugeRecord],
        state: DailyTotalsState,
        is_live: bool,
    ) -> RainfallAssessmentBuilder:
        """Prepare the shared inputs from the final `state` of fault detection."""
        sites = [baseline.site for baseline in model.gauges]
        return cls(
            model=model,
            detector=model.get_detector(is_live),
            records=records,
            state=state,
            interpolator=SeasonalInterpolator.from_state(model.interpolation_models, sites, state),
            valid_step_values=select_valid_step_values(records, state),
        )

    def build_assessment(self, gauge: int, start: np.datetime64 | None) -> Assessment:
        """Return the assessment of the rows of `gauge` from `start` on."""
        record = self.records[gauge]
        timeline, rule_results = record.timeline, record.rule_results
        day_indices = record.find_day_indices(self.state.days)
        daily = self._compute_daily_results(gauge)

        # In live mode, a day's result is available only at its last step.
        has_result = record.is_day_end if record.is_live else record.is_within_day
        kinds = np.where(has_result, daily.kinds[day_indices], FaultKind.NONE)
        probability = np.where(has_result, self.state.probability[gauge, day_indices], np.nan)
        exceeded_band_count = self._count_exceeded_bands(gauge, daily.bands)[day_indices]

        suggestion = _map_to_daily_rows(record, daily.suggestion, day_indices)
        if record.has_subdaily_rows:
            step_suggestion = self._suggest_step_totals(gauge, daily.suggestion.centre, kinds)
            suggestion = Band._make(np.where(record.is_subdaily, step_suggestion, suggestion))
            if not record.is_live:
                is_dry_edge = _find_dry_edges(record, day_indices)
                kinds[is_dry_edge & (kinds == FaultKind.FALSE_RAIN)] = FaultKind.NONE
        bands = {}
        if record.baseline.properties.step >= DAY:  # a daily band does not apply to shorter steps
            bands = {
                name: _round_and_clip(record, _map_to_daily_rows(record, band, day_indices))
                for name, band in daily.bands.items()
            }

        # The rule checks take precedence over the classifier.
        rule_kinds = rule_results.certain_kinds
        kinds = np.select(
            [rule_kinds > 0, rule_results.is_stuck], [rule_kinds, FaultKind.STUCK], kinds
        )
        probability[rule_results.is_stuck | (rule_kinds == FaultKind.GAP)] = np.nan
        probability[rule_kinds > FaultKind.GAP] = 1
        columns = build_flag_columns(
            kinds,
            probability,
            exceeded_band_count=np.where(has_result, exceeded_band_count, 0),
            is_extreme=rule_results.is_extreme,
            is_abrupt=rule_results.is_abrupt,
        )
        assessment = assemble_assessment(
            timeline.times, timeline.values, columns, _round_and_clip(record, suggestion), bands
        )
        assessment = distribute_accumulations(record, assessment)
        context = self._build_description_context(gauge)
        return finalise_assessment(assessment, timeline, start, context)

    def _compute_daily_results(self, gauge: int) -> _DailyResults:
        state, detector = self.state, self.detector
        if detector is None or gauge not in detector.regressions:
            return _DailyResults(state.kinds[gauge], _build_empty_band(len(state.days)), {})
        distribution = detector.predict_distribution(state, gauge)
        estimates = self.interpolator.compute_estimates(gauge)
        estimates[NETWORK_BAND] = distribution.compute_quantile(0.5)
        weights = self.model.live_blend_weights if detector.is_live else self.model.blend_weights
        expected = blend_estimates(estimates[NETWORK_BAND], estimates, weights)

        # Only the total of a complete day can be corrected.
        totals = state.totals[gauge]
        is_complete = state.observed_fractions[gauge] == 1
        kinds = np.where(is_complete, state.kinds[gauge], 0)
        if not detector.is_live:
            kinds = imputation.reclassify_fault_runs(state.days, totals, kinds, distribution)
        suggestion = imputation.suggest_daily_totals(
            state.days,
            totals,
            kinds,
            distribution,
            detector.mlp.upper_quantile,
            detector.is_live,
            expected,
        )
        return _DailyResults(
            kinds=np.where(is_complete, kinds, state.kinds[gauge]),
            suggestion=suggestion,
            bands=predict_rainfall_bands(self.model, gauge, estimates, state.days),
        )

    def _count_exceeded_bands(self, gauge: int, bands: dict[str, Band]) -> Ints:
        """Count the bands that each day lies outside. An incomplete day has no lower bound."""
        is_complete = self.state.observed_fractions[gauge] == 1
        counts = np.zeros(len(self.state.days), np.int8)
        for name, band in bands.items():
            if name != NETWORK_BAND:
                lower = np.where(is_complete, band.lower, 0)
                counts += is_outside_bounds(self.state.totals[gauge], lower, band.upper)
        return counts

    def _suggest_step_totals(self, gauge: int, daily_suggestions: Floats, kinds: Ints) -> Band:
        """Suggest a total for each row of a sub-daily gauge, given the rows' fault `kinds`.

        A missing step gets the neighbours' mean. In delayed mode, a faulty day's suggestion is
        distributed like the neighbours' rain, or like the gauge's if only its scale is wrong.
        """
        if gauge not in self.model.step_margins or self.detector is None:
            return _build_empty_band(len(kinds))
        record, margins = self.records[gauge], self.model.step_margins[gauge]
        neighbour_mean = disaggregation.compute_neighbour_mean(
            record, self.detector.regressions[gauge], self.records, self.valid_step_values
        )
        if record.is_live:
            return margins.predict_band(neighbour_mean)

        day_indices = record.find_day_indices(self.state.days)
        day_suggestions = daily_suggestions[day_indices]
        disaggregated = day_suggestions * disaggregation.compute_step_fractions(
            record, neighbour_mean, self.state.days, uniform_mm_per_day=1e-4
        )
        day_totals = self.state.totals[gauge, day_indices]
        rescaled = day_suggestions * record.measured_values / day_totals.clip(1e-9)
        has_scale_error = np.isin(kinds, [FaultKind.UNIT, FaultKind.BIAS]) & np.isfinite(rescaled)
        suggested = np.select(
            [has_scale_error, (kinds > 0) | np.isnan(neighbour_mean)],
            [rescaled, disaggregated],
            neighbour_mean,
        )
        return margins.predict_band(suggested)

    def _build_description_context(self, gauge: int) -> DescriptionContext:
        record = self.records[gauge]
        predictors = [
            LinkedSeries(neighbour.series, neighbour.baseline.properties.step)
            for source in self.model.rank_linked_gauges(gauge)
            if (neighbour := self.records.get(source))
        ]
        return DescriptionContext(
            record.series, record.baseline.properties, _CHANGE_SCALE_MM, predictors, is_tidal=False
        )


def _build_empty_band(length: int) -> Band:
    return Band._make(np.full((3, length), np.nan))


def _map_to_daily_rows(record: GaugeRecord, daily_band: Band, day_indices: Ints) -> Band:
    """Give each row with a daily total its day's band, and all other rows NaN."""
    is_daily = record.is_within_day & ~record.is_subdaily
    return Band._make(np.where(is_daily, values[day_indices], np.nan) for values in daily_band)


def _round_and_clip(record: GaugeRecord, band: Band) -> Band:
    """Clip `band` to the limits. Sub-daily rows keep an extra decimal, to preserve daily sums."""
    minimum, maximum = record.variable.get_bounds(record.series.limits)
    rounded = np.where(record.is_subdaily, np.round(band, 3), np.round(band, 2))
    return Band._make(rounded.clip(minimum, maximum))


def _find_dry_edges(record: GaugeRecord, day_indices: Ints) -> Mask:
    """Mark the rows of each wet day that precede its first wet step or follow its last."""
    wet_counts = np.r_[0, np.cumsum(record.measured_values > 0)]
    count_at_day_start = wet_counts[np.searchsorted(day_indices, day_indices)]
    count_at_day_end = wet_counts[np.searchsorted(day_indices, day_indices, "right")]
    is_before_rain = wet_counts[1:] == count_at_day_start
    is_after_rain = wet_counts[:-1] == count_at_day_end
    return np.asarray((is_before_rain | is_after_rain) & (count_at_day_end > count_at_day_start))
