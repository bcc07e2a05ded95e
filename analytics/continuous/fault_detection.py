"""The detection stage: from each series and its estimate to its `FaultDetection`.

`detect_faults` is the only entry point, for both fitting and assessing. The classifier (`scoring`,
`features`) and the package `postprocessing` are its implementation.
"""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field

import numpy as np

from analytics.continuous.model import NetworkEstimator
from analytics.continuous.network_state import (
    NetworkState,
    map_states,
    resample_predictors,
    update_imputed_values,
)
from analytics.continuous.postprocessing import stages, tolerance
from analytics.continuous.postprocessing.normal_behaviour import suppress_normal_behaviour
from analytics.continuous.postprocessing.spike_clusters import flag_frequent_spikes
from analytics.continuous.scoring import score_rows
from analytics.continuous.series_state import SeriesState
from analytics.core.series import Key
from analytics.detection.classifier import FaultClassifier


@dataclass(frozen=True)
class DetectionConfig:
    # By variable: one classifier or, during training, one for each cross-fitting fold.
    classifiers: Mapping[str, Sequence[FaultClassifier]]
    threshold: float  # the fault probability from which a row is flagged
    log_odds_offsets: Mapping[Key, float] = field(default_factory=dict)


def detect_faults(
    network: NetworkState, estimators: Mapping[Key, NetworkEstimator], config: DetectionConfig
) -> NetworkState:
    """Return the network with a new `detection` for each series, and matching `imputed_values`.

    The series' estimates must be current. `estimators` supply the predictors and their lags.
    """
    network = map_states(lambda state: _detect_series_faults(state, config), network)
    network = {key: _flag_ice(state, network) for key, state in network.items()}
    imputed = update_imputed_values(network)
    return map_states(
        lambda state: _suppress_confirmed_flags(state, imputed, estimators[state.key]), imputed
    )


def suppress_unreported_flags(network: NetworkState) -> NetworkState:
    """Apply each series' tolerance and muted kinds. Call it once, after all detection stages."""
    return map_states(
        lambda state: state.with_detection(tolerance.suppress_unreported_faults(state)), network
    )


def _detect_series_faults(state: SeriesState, config: DetectionConfig) -> SeriesState:
    threshold = state.prepared.series.settings.sensitivity.adjust_threshold(config.threshold)
    scores = score_rows(
        state,
        config.classifiers[state.key.variable],
        threshold,
        config.log_odds_offsets.get(state.key, 0),
    )
    detection = stages.postprocess_scores(state, scores, threshold)
    state = state.with_detection(flag_frequent_spikes(state.prepared, detection))
    return state.with_detection(suppress_normal_behaviour(state))


def _flag_ice(state: SeriesState, network: NetworkState) -> SeriesState:
    """Flag ice humps in a level or discharge whose station measures the water temperature."""
    thermometer = network.get(state.key._replace(variable="water_temperature"))
    if thermometer is None or not state.prepared.variable.has_datum:
        return state
    times = state.prepared.timeline.times
    temperature = thermometer.prepared.resample_to(times, thermometer.valid_values)
    return state.with_detection(stages.flag_ice_humps(state, temperature))


def _suppress_confirmed_flags(
    state: SeriesState, network: NetworkState, estimator: NetworkEstimator
) -> SeriesState:
    """Unflag events that the same variable shows at another station, and so at another logger."""
    # Live, only the start of a flood wave is known, which is not enough to confirm it.
    if state.prepared.is_live or not state.detection.is_masked.any():
        return state
    neighbours = [
        predictor
        for predictor in estimator.regression.predictors
        if predictor.key.variable == state.key.variable
        and predictor.key.station != state.key.station
        and predictor.correlation > 0
    ]
    unmasked_values = {key: other.prepared.values for key, other in network.items()}
    sources = resample_predictors(network, state.prepared, neighbours, unmasked_values)
    detection = stages.suppress_neighbour_confirmed_flags(
        state, dict(zip(neighbours, sources, strict=True))
    )
    if np.array_equal(detection.is_masked, state.detection.is_masked):
        return state.with_detection(detection)
    return state.with_detection(detection).with_imputed_values()
