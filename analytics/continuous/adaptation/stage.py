"""The adaptation stage: from the detector's flags to those that reviewers would set."""

from collections.abc import Mapping, Sequence
from dataclasses import replace

import numpy as np

from analytics.continuous.adaptation.cross_validation import predict_probability
from analytics.continuous.adaptation.features import compute_features
from analytics.continuous.adaptation.flags import apply_flag_rule
from analytics.continuous.adaptation.kept_alarms import find_recurring_alarms
from analytics.continuous.adaptation.model import BAND_NAMES, Adaptation, VariableAdapter
from analytics.continuous.network_state import NetworkState, map_states, update_imputed_values
from analytics.continuous.series_state import FaultDetection, SeriesState
from analytics.core.arrays import Floats
from analytics.core.assessment import FaultKind
from analytics.core.progress import ignore_progress
from analytics.core.series import Key
from analytics.core.timeline import MAX_GAP_STEPS
from analytics.forecasting.bands import predict_bands
from analytics.forecasting.base import Weights

type BandWeights = Mapping[Key, dict[str, Weights]]


def adapt_detections(
    network: NetworkState, adaptation: Adaptation, band_weights: BandWeights
) -> NetworkState:
    """Return the network with adapted detections, and matching `imputed_values`.

    Series that are not in `band_weights` serve only as predictors, and are not adapted.
    """

    def adapt_series(state: SeriesState) -> SeriesState:
        if state.key not in band_weights:
            return state
        detection = state.detection
        if adapter := adaptation.adapters.get(state.key.variable):
            detection = _apply_adapter(state, network, adapter, band_weights)
        is_recurring = find_recurring_alarms(state, adaptation.kept_alarms.get(state.key, []))
        return state.with_detection(
            replace(
                detection,
                is_masked=detection.is_masked & ~is_recurring,
                kinds=np.where(is_recurring, 0, detection.kinds),
                probability=np.where(is_recurring, 0, detection.probability),
            )
        )

    return update_imputed_values(map_states(adapt_series, network))


def compute_series_features(
    state: SeriesState,
    network: NetworkState,
    band_weights: BandWeights,
    other_variables: Sequence[str],
) -> tuple[list[str], Floats]:
    """Predict the series' temporal bands, and return the result of `compute_features`."""
    weights = {name: fit for name, fit in band_weights[state.key].items() if name in BAND_NAMES}
    estimator_input = state.build_estimator_input(state.impute_gaps(MAX_GAP_STEPS))
    bands = predict_bands({state.key: weights}, [estimator_input], ignore_progress)[state.key]
    return compute_features(state, network, bands, other_variables)


def _apply_adapter(
    state: SeriesState, network: NetworkState, adapter: VariableAdapter, band_weights: BandWeights
) -> FaultDetection:
    names, table = compute_series_features(state, network, band_weights, adapter.other_variables)
    if names != adapter.feature_names:
        raise ValueError(f"the adapter of {state.key.variable} has other features; fit it again")
    probability = predict_probability(adapter.ensemble, table)
    probability[np.isnan(state.prepared.values)] = np.nan
    detection = state.detection
    was_flagged = detection.kinds > 0
    is_flagged = apply_flag_rule(adapter.rule, probability, was_flagged, state.prepared.is_live)
    if FaultKind.LEARNED.label in state.prepared.series.settings.muted_kinds:
        is_flagged &= was_flagged
    is_changed = is_flagged != was_flagged
    return replace(
        detection,
        is_masked=np.where(is_changed, is_flagged, detection.is_masked),
        kinds=np.where(is_changed, is_flagged * FaultKind.LEARNED, detection.kinds).astype(np.int8),
        probability=np.where(is_changed, probability, detection.probability),
    )
