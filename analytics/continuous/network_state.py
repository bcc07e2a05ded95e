"""The states of all series of a network, and the estimation stage, which relates them."""

from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import replace

import numpy as np

from analytics.continuous.model import NetworkEstimator
from analytics.continuous.prepared_series import PreparedSeries
from analytics.continuous.series_state import NetworkEstimate, SeriesState
from analytics.core.arrays import Floats
from analytics.core.predictor import Predictor
from analytics.core.series import Key
from analytics.core.timeline import MAX_GAP_STEPS
from analytics.forecasting.base import EstimatorInput
from analytics.numerics.parallel import map_in_threads

type NetworkState = Mapping[Key, SeriesState]  # sorted by key


def build_network_state(states: Iterable[SeriesState]) -> NetworkState:
    """Sort `states` by key and impute their gaps."""
    sorted_states = sorted(states, key=lambda state: state.key)
    return update_imputed_values({state.key: state for state in sorted_states})


def map_states[T](function: Callable[[SeriesState], T], network: NetworkState) -> dict[Key, T]:
    """Apply `function` to each state, in threads."""
    return dict(zip(network, map_in_threads(function, network.values()), strict=True))


def update_imputed_values(network: NetworkState) -> NetworkState:
    """Return the network with each series' short gaps imputed from its estimate and mask."""
    return map_states(SeriesState.with_imputed_values, network)


def update_estimates(
    network: NetworkState, estimators: Mapping[Key, NetworkEstimator]
) -> NetworkState:
    """Return the network with each series estimated from its predictors' imputed values."""
    valid_values = {key: state.valid_values for key, state in network.items()}

    def estimate_series(state: SeriesState) -> SeriesState:
        prepared, estimator = state.prepared, estimators[state.key]
        regression, row_count = estimator.regression, len(prepared.values)
        sources = resample_predictors(network, prepared, regression.predictors)
        # An imputed predictor value contributes to the estimate, but does not reduce its spread.
        valid_sources = resample_predictors(network, prepared, regression.predictors, valid_values)
        changes = np.diff(regression.predict(row_count, sources), prepend=0)
        estimate = NetworkEstimate(
            values=np.cumsum(prepared.quantise(changes)),
            spread=regression.predict_spread(row_count, valid_sources),
            residual_variogram=prepared.evaluate_variogram(estimator.variogram_coefficients),
        )
        return replace(state, estimate=estimate)

    return map_states(estimate_series, network)


def refine_estimates(
    network: NetworkState, estimators: Mapping[Key, NetworkEstimator]
) -> NetworkState:
    """Estimate, impute and estimate again, for simultaneous gaps that depend on each other."""
    network = update_imputed_values(update_estimates(network, estimators))
    return update_estimates(network, estimators)


def resample_predictors(
    network: NetworkState,
    target: PreparedSeries,
    predictors: Sequence[Predictor],
    values_by_key: Mapping[Key, Floats] | None = None,
) -> list[Floats]:
    """Return each predictor's values at the `target`'s times; all NaN if it is not in `network`.

    The values are those in `values_by_key`, or by default the imputed ones.
    """
    times, sources = target.timeline.times, []
    for predictor in predictors:
        if state := network.get(predictor.key):
            values = state.imputed_values if values_by_key is None else values_by_key[state.key]
            sources.append(state.prepared.resample_to(times, values))
        else:
            sources.append(np.full(len(times), np.nan))
    return sources


def build_estimator_inputs(network: NetworkState) -> dict[Key, EstimatorInput]:
    """Return the band estimators' inputs, with gaps and faults imputed by the network estimator."""
    return map_states(
        lambda state: state.build_estimator_input(state.impute_gaps(MAX_GAP_STEPS)), network
    )
