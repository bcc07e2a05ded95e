"""Iterative fault detection: predict each gauge from its neighbours, classify, mask, repeat."""

from collections.abc import Collection
from dataclasses import dataclass, replace
from typing import Annotated

import numpy as np

from analytics.core.arrays import Floats, Ints, Mask
from analytics.core.assessment import FaultKind
from analytics.core.progress import ProgressCallback, iterate_with_progress
from analytics.core.schema import Stored
from analytics.detection import flags
from analytics.detection.classifier import FaultClassifier
from analytics.numerics.parallel import map_in_threads
from analytics.rainfall import features
from analytics.rainfall.daily_state import DailyTotalsState
from analytics.rainfall.distribution import DistributionMlp, PredictiveDistribution
from analytics.rainfall.postprocessing import bias, dry_spells, segments
from analytics.rainfall.regression import GaugeRegression

_DETECTION_ROUNDS = 3
_BIAS_ROUNDS = 2
_EARLY_EXIT_LOG_ODDS = -4  # a day whose score falls below this skips the remaining trees
# Days on each side of a day that can affect its result.
CONTEXT_DAYS = (
    dry_spells.CONTEXT_DAYS
    + _DETECTION_ROUNDS * (1 + features.CONTEXT_DAYS + segments.CONTEXT_DAYS)
    + _BIAS_ROUNDS * (1 + bias.CONTEXT_DAYS)
)


@dataclass(frozen=True, eq=False)
class RainfallDetector:
    """The fitted estimators and classifier of one mode (delayed or live)."""

    is_live: Annotated[bool, Stored("is_live")]
    regressions: Annotated[dict[int, GaugeRegression], Stored("regressions")]  # by gauge index
    mlp: Annotated[DistributionMlp, Stored("net")]
    classifier: Annotated[FaultClassifier, Stored("classifier")]

    def __post_init__(self) -> None:
        self.classifier.validate_features(features.list_feature_names(self.is_live))

    def predict_fault_probability(self, feature_matrix: Floats) -> Floats:
        """Return the fault probability of each row of `feature_matrix` (days, features)."""
        return self.classifier.predict_fault_probability(
            feature_matrix, early_exit_log_odds=_EARLY_EXIT_LOG_ODDS
        )

    def predict_distribution(self, state: DailyTotalsState, gauge: int) -> PredictiveDistribution:
        """Predict the full-day totals of `gauge`, even where it observed only part of a day."""
        neighbour_features = state.compute_neighbour_features(self.regressions[gauge])
        return self.mlp.predict_distribution(neighbour_features)


def detect_faults(
    state: DailyTotalsState,
    detector: RainfallDetector,
    threshold: float,
    progress: ProgressCallback,
) -> DailyTotalsState:
    """Run all classifier rounds, then the catch bias test, and return the final state.

    Each round masks the previous round's faults, which clears the flags that a faulty neighbour
    caused. It evaluates only the gauges whose neighbours' masks changed.
    """
    gauges = list(detector.regressions)
    for _ in iterate_with_progress(range(_DETECTION_ROUNDS), "Detecting rain faults", progress):
        previous_state = state
        state = classify_gauges(state, detector, threshold, gauges)
        gauges = _list_affected_gauges(detector, previous_state, state)

    classified_kinds = state.kinds
    gauges = list(detector.regressions)
    for _ in range(_BIAS_ROUNDS):
        previous_state = state
        state = _flag_catch_bias(state, detector, classified_kinds, gauges)
        gauges = _list_affected_gauges(detector, previous_state, state)

    is_biased = state.kinds != classified_kinds
    bias_probability = max(bias.BIAS_PROBABILITY, threshold)
    return replace(state, probability=np.where(is_biased, bias_probability, state.probability))


def classify_gauges(
    state: DailyTotalsState, detector: RainfallDetector, threshold: float, gauges: Collection[int]
) -> DailyTotalsState:
    """Classify the days of `gauges` once, and return a state with their faults masked."""
    results = map_in_threads(
        lambda gauge: _classify_gauge(state, detector, threshold, gauge), gauges
    )
    kinds, probability = state.kinds.copy(), state.probability.copy()
    for gauge, result in zip(gauges, results, strict=True):
        kinds[gauge], probability[gauge] = result
    return state.with_faults(kinds, probability)


def _classify_gauge(
    state: DailyTotalsState, detector: RainfallDetector, threshold: float, gauge: int
) -> tuple[Ints, Floats]:
    """Return the fault kind and the fault probability of each day of `gauge`."""
    totals, is_live = state.totals[gauge], detector.is_live
    inputs = state.build_feature_inputs(gauge, detector.regressions[gauge], detector.mlp)
    feature_matrix = features.compute_rainfall_features(totals, inputs, is_live)
    is_evaluated = np.isfinite(totals + inputs.distribution.centre)
    probability = np.where(is_evaluated, detector.predict_fault_probability(feature_matrix), np.nan)
    residuals = totals - inputs.distribution.compute_quantile(0.5)
    is_flagged = segments.select_flagged_days(probability, threshold, np.abs(residuals), is_live)
    kind_probabilities = (
        detector.classifier.predict_kind_probabilities(feature_matrix[is_flagged])
        if is_flagged.any()
        else np.zeros((0, len(FaultKind)))
    )
    kinds = flags.assign_fault_kinds(
        is_flagged, np.flatnonzero(is_flagged), kind_probabilities, is_live
    )
    if not is_live:
        kinds = segments.pair_misdated_days(kinds, totals, residuals)
    return kinds, probability


def _flag_catch_bias(
    state: DailyTotalsState, detector: RainfallDetector, classified_kinds: Ints, gauges: list[int]
) -> DailyTotalsState:
    """Test the days of `gauges` that `classified_kinds` leaves unflagged for a catch bias."""

    def find_biased_days(gauge: int) -> Mask:
        inputs = state.build_feature_inputs(gauge, detector.regressions[gauge], detector.mlp)
        totals = np.where(classified_kinds[gauge], np.nan, state.totals[gauge])
        is_biased = bias.detect_catch_bias(totals, inputs.distribution, detector.is_live)
        return is_biased & np.isfinite(totals + inputs.distribution.centre)

    kinds = state.kinds.copy()
    for gauge, is_biased in zip(gauges, map_in_threads(find_biased_days, gauges), strict=True):
        kinds[gauge] = np.where(is_biased, FaultKind.BIAS, classified_kinds[gauge])
    return state.with_faults(kinds, state.probability)


def _list_affected_gauges(
    detector: RainfallDetector, previous_state: DailyTotalsState, state: DailyTotalsState
) -> list[int]:
    """List the gauges that have a neighbour whose mask differs between the two states."""
    has_changed = (state.is_masked != previous_state.is_masked).any(axis=1)
    return [
        gauge
        for gauge, regression in detector.regressions.items()
        if has_changed[regression.sources].any()
    ]
