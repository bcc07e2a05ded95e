"""Selecting a series' predictors and fitting its network estimator."""

import numpy as np

from analytics.continuous.imputation.variogram import fit_temporal_variogram
from analytics.continuous.model import NetworkEstimator
from analytics.continuous.network_state import NetworkState, resample_predictors
from analytics.continuous.prepared_series import PreparedSeries
from analytics.continuous.regression.lagged import fit_lagged_regression
from analytics.continuous.regression.predictors import find_nearest_series, is_derived
from analytics.continuous.series_state import SeriesState
from analytics.continuous.training.baseline import MIN_TRAINING_VALUES
from analytics.core.arrays import Floats
from analytics.core.predictor import Predictor, find_best_lag
from analytics.core.settings import Settings

_EXTRA_CANDIDATE_COUNT = 3  # passed to the regression, beyond the number that it may select
# The fraction of the remaining usable rows in which a candidate must have values:
_MIN_FIRST_OVERLAP, _MIN_LATER_OVERLAP = 0.1, 0.6


def rank_candidate_predictors(
    network: NetworkState, state: SeriesState, settings: Settings
) -> list[Predictor]:
    """Return the nearby series that correlate with `state`, the strongest first."""
    target, valid_values = state.prepared, state.valid_values
    sites = {key: other.prepared.series.site for key, other in network.items()}
    candidates = []
    for key in find_nearest_series(target.key, sites):
        source = network[key].prepared
        if (
            (target.key.station, key.station) not in settings.excluded
            and source.properties.is_circular == target.properties.is_circular
            and not _is_derived_pair(target, source)
        ):
            values = source.resample_to(target.timeline.times, network[key].imputed_values)
            if candidate := find_best_lag(key, valid_values, values):
                candidates.append(candidate)
    return sorted(candidates, key=lambda candidate: -abs(candidate.correlation))


def fit_network_estimator(
    network: NetworkState, state: SeriesState, candidates: list[Predictor], max_predictors: int
) -> NetworkEstimator:
    """Regress the series on up to `max_predictors` of the ranked `candidates`."""
    prepared, valid_values = state.prepared, state.valid_values
    is_usable = np.isfinite(valid_values)
    sources: dict[Predictor, Floats] = {}
    for candidate in candidates:
        if len(sources) == max_predictors + _EXTRA_CANDIDATE_COUNT:
            break
        [source] = resample_predictors(network, prepared, [candidate])
        # The fit uses only rows in which all sources have values, so exclude a sparse source.
        is_shared = is_usable & np.isfinite(source)
        min_overlap = _MIN_LATER_OVERLAP if sources else _MIN_FIRST_OVERLAP
        if is_shared.sum() >= max(MIN_TRAINING_VALUES, min_overlap * is_usable.sum()):
            sources[candidate] = source
            is_usable = is_shared
    properties = prepared.properties
    regression = fit_lagged_regression(
        valid_values,
        list(sources.items()),
        max_predictors,
        properties.transformed_resolution,
        prepared.is_live,
        properties.is_circular,
    )
    selected_sources = [sources[predictor] for predictor in regression.predictors]
    residual = valid_values - regression.predict(len(valid_values), selected_sources)
    variogram_coefficients = fit_temporal_variogram(
        residual, properties.step_seconds, properties.transformed_resolution
    )
    return NetworkEstimator(regression, variogram_coefficients)


def _is_derived_pair(target: PreparedSeries, source: PreparedSeries) -> bool:
    """Test whether one series is computed from the other, so that both have the same faults."""
    return source.key.station == target.key.station and is_derived(
        target.measured_values, source.resample_to(target.timeline.times, source.measured_values)
    )
