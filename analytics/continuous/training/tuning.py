"""Tuning of the transformer estimator on the weather series of a network."""

from collections.abc import Sequence
from dataclasses import replace

from threadpoolctl import threadpool_limits

from analytics.continuous.network_state import build_estimator_inputs, build_network_state
from analytics.continuous.prepared_series import prepare_series
from analytics.continuous.series_state import SeriesState
from analytics.continuous.training.baseline import MIN_TRAINING_VALUES, fit_initial_baseline
from analytics.continuous.training.predictor_selection import rank_candidate_predictors
from analytics.core.progress import ProgressCallback, ignore_progress
from analytics.core.series import Series
from analytics.core.settings import Settings
from analytics.core.variables import is_tunable_variable
from analytics.forecasting.base import EstimatorInput
from analytics.forecasting.transformer.estimator import select_predictors
from analytics.forecasting.transformer.tuning import replace_transformer_config, search_config
from analytics.numerics.sampling import subsample_history

DEFAULT_TRIAL_COUNT = 20


def tune_hyperparameters(
    history: Sequence[Series],
    settings: Settings,
    progress: ProgressCallback = ignore_progress,
    trial_count: int = DEFAULT_TRIAL_COUNT,
) -> Settings:
    """Return `settings` with the best transformer configuration for each weather variable.

    A variable keeps its configuration unless one of its `trial_count` trials has a lower error.
    Raise ValueError if `history` has no weather series that is long enough.
    """
    with threadpool_limits(1):
        records = build_weather_inputs(history, settings)
        if not records:
            raise ValueError(
                f"there is no weather series with {MIN_TRAINING_VALUES} values to tune on"
            )
        for variable in sorted({record.key.variable for record in records}):
            group = [record for record in records if record.key.variable == variable]
            config = search_config(group, settings, trial_count, progress)
            settings = replace_transformer_config(settings, variable, config)
    return settings


def build_weather_inputs(history: Sequence[Series], settings: Settings) -> list[EstimatorInput]:
    """Return the weather series with their predictors. Rows that fail a rule are invalid."""
    history = subsample_history([series for series in history if _is_weather_series(series)])
    baselines = ((series, fit_initial_baseline(series)) for series in history)
    network_state = build_network_state(
        SeriesState.from_prepared(prepare_series(series, baseline, is_live=False))
        for series, baseline in baselines
        if baseline.change_scale
    )
    records = build_estimator_inputs(network_state)
    weather_inputs = []
    for key, series_state in network_state.items():
        candidates = rank_candidate_predictors(network_state, series_state, settings)
        candidate_keys = [candidate.key for candidate in candidates][: settings.relatives]
        predictor_keys, _ = select_predictors(key, candidate_keys, settings, records)
        predictors = tuple(records[predictor_key] for predictor_key in predictor_keys)
        weather_inputs.append(replace(records[key], predictors=predictors))
    return weather_inputs


def _is_weather_series(series: Series) -> bool:
    return is_tunable_variable(series.key.variable) and not series.key.channel
