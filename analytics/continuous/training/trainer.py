"""Fitting the network estimators and the classifiers in turn.

The history has no labels and may contain faults. Each round masks the faults that it detects, so
that the next round trains on cleaner data.
"""

from collections import defaultdict
from collections.abc import Mapping
from dataclasses import replace

import numpy as np

from analytics.continuous.fault_detection import DetectionConfig, detect_faults
from analytics.continuous.model import ContinuousDetector, NetworkEstimator
from analytics.continuous.network_state import (
    NetworkState,
    build_network_state,
    map_states,
    update_estimates,
    update_imputed_values,
)
from analytics.continuous.postprocessing.jumps import JumpDetector
from analytics.continuous.prepared_series import prepare_series
from analytics.continuous.series_state import SeriesState
from analytics.continuous.training import examples
from analytics.continuous.training.baseline import MIN_TRAINING_VALUES, fit_baseline
from analytics.continuous.training.examples import ContinuousTrainingStage
from analytics.continuous.training.interval_calibration import fit_interval_models
from analytics.continuous.training.predictor_selection import (
    fit_network_estimator,
    rank_candidate_predictors,
)
from analytics.core.predictor import Predictor
from analytics.core.progress import ProgressCallback
from analytics.core.series import Key
from analytics.core.settings import Settings
from analytics.detection.classifier import FaultClassifier
from analytics.forecasting.calibration import calibrate_band
from analytics.numerics import rolling
from analytics.numerics.parallel import map_in_threads

type ClassifiersByVariable = dict[str, list[FaultClassifier]]  # one, or one for each fold

# The stages that only clean the data, each with the probability from which it masks a row. The
# first has real faults among its valid examples, so it underestimates and needs a low threshold.
# The second unmasks uncertain rows, so that the final classifier also sees real extreme events.
_CLEANING_STAGES = (
    (ContinuousTrainingStage(row_count=200_000, tree_count=50, is_cross_fitted=True), 0.4),
    (ContinuousTrainingStage(row_count=300_000, tree_count=70, is_cross_fitted=True), 0.7),
)
_FIRST_LIVE_STAGE = ContinuousTrainingStage(row_count=150_000, tree_count=50)
_FINAL_STAGE = ContinuousTrainingStage(row_count=700_000, tree_count=200)

_OUTLIER_HALF_WINDOW_ROWS = 400
_MAX_VALID_PROBABILITY = 0.15  # a row with a lower fault probability is not masked as an outlier


def fit_delayed_detector(
    network: NetworkState,
    settings: Settings,
    progress: ProgressCallback,
    pretrained: ContinuousDetector | None,
) -> tuple[ContinuousDetector, NetworkState]:
    """Return the delayed-mode detector, and the network with its faults masked.

    The classifiers of `pretrained` are reused. If it has all variables, the first stage is skipped.
    """
    label = "Learning the network"
    stages = _CLEANING_STAGES[1:] if _has_all_classifiers(pretrained, network) else _CLEANING_STAGES
    estimators: dict[Key, NetworkEstimator] = {}
    classifiers: ClassifiersByVariable = {}
    network = _mask_gross_outliers(network)
    for index, (stage, threshold) in enumerate(stages):
        progress(label, index, 4)
        estimators = _fit_estimators(network, _rank_candidates(network, settings), settings)
        network = _mask_gross_outliers(update_estimates(network, estimators))
        classifiers = _fit_classifiers(network, estimators, stage, classifiers, pretrained)
        network = detect_faults(network, estimators, DetectionConfig(classifiers, threshold))
        network = update_imputed_values(map_states(_refit_baseline, network))

    progress(label, 2, 4)
    estimators = _fit_estimators(network, _get_predictors(estimators), settings)
    network = _mask_gross_outliers(update_estimates(network, estimators))
    priors = {
        variable: examples.estimate_prior_log_odds(states)
        for variable, states in _group_by_variable(network).items()
    }
    classifiers = _fit_classifiers(
        network, estimators, _FINAL_STAGE, classifiers, pretrained, priors
    )
    progress(label, 4, 4)
    detector = _build_detector(
        network, estimators, classifiers, settings, pretrained, is_live=False
    )
    return detector, network


def fit_live_detector(
    cleaned_network: NetworkState,
    delayed_detector: ContinuousDetector,
    settings: Settings,
    progress: ProgressCallback,
    pretrained: ContinuousDetector | None,
) -> ContinuousDetector:
    """Fit the live detector, with the masks and predictors that `fit_delayed_detector` found."""
    label = "Training the live detector"
    network = build_network_state(map(_convert_to_live, cleaned_network.values()))
    predictors = _get_predictors(delayed_detector.estimators)
    # A live result is revised later, so a missed fault costs more than a false alarm.
    final_priors = {
        variable: classifier.prior_log_odds / 2
        for variable, classifier in delayed_detector.classifiers.items()
    }
    stages = [(_FINAL_STAGE, final_priors)]
    if not _has_all_classifiers(pretrained, network):
        stages.insert(0, (_FIRST_LIVE_STAGE, {}))
    estimators: dict[Key, NetworkEstimator] = {}
    classifiers: ClassifiersByVariable = {}
    for index, (stage, priors) in enumerate(stages):
        progress(label, index, 3)
        estimators = _fit_estimators(network, predictors, settings)
        network = update_estimates(network, estimators)
        classifiers = _fit_classifiers(network, estimators, stage, classifiers, pretrained, priors)
        network = update_imputed_values(network)
    progress(label, 3, 3)
    return _build_detector(network, estimators, classifiers, settings, pretrained, is_live=True)


def _has_all_classifiers(pretrained: ContinuousDetector | None, network: NetworkState) -> bool:
    return pretrained is not None and all(key.variable in pretrained.classifiers for key in network)


def _group_by_variable(network: NetworkState) -> dict[str, list[SeriesState]]:
    states_by_variable = defaultdict(list)
    for key, state in network.items():
        states_by_variable[key.variable].append(state)
    return states_by_variable


def _get_predictors(estimators: Mapping[Key, NetworkEstimator]) -> dict[Key, list[Predictor]]:
    return {key: estimator.regression.predictors for key, estimator in estimators.items()}


def _rank_candidates(network: NetworkState, settings: Settings) -> dict[Key, list[Predictor]]:
    return map_states(lambda state: rank_candidate_predictors(network, state, settings), network)


def _fit_estimators(
    network: NetworkState, candidates: Mapping[Key, list[Predictor]], settings: Settings
) -> dict[Key, NetworkEstimator]:
    def fit_estimator(state: SeriesState) -> NetworkEstimator:
        return fit_network_estimator(network, state, candidates[state.key], settings.relatives)

    return map_states(fit_estimator, network)


def _fit_classifiers(
    network: NetworkState,
    estimators: Mapping[Key, NetworkEstimator],
    stage: ContinuousTrainingStage,
    previous: ClassifiersByVariable,
    pretrained: ContinuousDetector | None,
    prior_log_odds: Mapping[str, float] | None = None,
) -> ClassifiersByVariable:
    """Train the classifiers of each variable that `pretrained` lacks.

    Those of the `previous` stage select the hard examples.
    """
    states_by_variable = _group_by_variable(network)

    def fit_variable(variable: str) -> list[FaultClassifier]:
        if pretrained and variable in pretrained.classifiers:
            return [pretrained.classifiers[variable]]
        return examples.fit_classifiers(
            network,
            estimators,
            states_by_variable[variable],
            stage,
            previous_classifier=previous[variable][0] if variable in previous else None,
            prior_log_odds=(prior_log_odds or {}).get(variable, 0),
        )

    classifiers = map_in_threads(fit_variable, states_by_variable)
    return dict(zip(states_by_variable, classifiers, strict=True))


def _mask_gross_outliers(network: NetworkState) -> NetworkState:
    """Mask outliers and jumps, which a classifier would otherwise learn as valid."""
    return map_states(lambda state: _mask_series_outliers(state).with_imputed_values(), network)


def _mask_series_outliers(state: SeriesState) -> SeriesState:
    """Mask jumps, and the rows whose residual is far from its median over the surrounding weeks."""
    prepared, detection = state.prepared, state.detection
    change_scale, residual = prepared.baseline.change_scale, state.residual
    median = rolling.compute_rolling_median(
        residual, _OUTLIER_HALF_WINDOW_ROWS, _OUTLIER_HALF_WINDOW_ROWS
    )
    deviation = np.abs(residual - median)
    is_far = deviation > max(8 * np.nanquantile(deviation, 0.8), 3 * change_scale)
    is_classified_valid = detection.probability < _MAX_VALID_PROBABILITY
    is_outlier = rolling.dilate_mask(is_far, 3, 3) & ~is_classified_valid
    is_jump = JumpDetector.from_values(prepared.values, state.estimate.values, change_scale).is_jump
    return state.with_mask((detection.is_masked | is_outlier | is_jump) & ~prepared.is_confirmed)


def _refit_baseline(state: SeriesState) -> SeriesState:
    """Fit the series' baseline again without its detected faults, and prepare it with that."""
    prepared, rules = state.prepared, state.prepared.rule_results
    state = state.with_mask((state.detection.is_masked | rules.is_stuck) & ~prepared.is_confirmed)
    if np.isfinite(state.valid_values).sum() < MIN_TRAINING_VALUES // 2:
        state = state.with_mask(rules.is_spike)  # too few values would be left to fit on
    baseline = fit_baseline(
        prepared.series,
        prepared.timeline,
        np.where(state.detection.is_masked, np.nan, prepared.measured_values),
        prepared.properties,
        state.estimate.values,
    )
    return replace(state, prepared=prepare_series(prepared.series, baseline, prepared.is_live))


def _convert_to_live(cleaned: SeriesState) -> SeriesState:
    """Prepare the series for live mode, with the mask and probabilities of delayed mode."""
    delayed = cleaned.prepared
    live = prepare_series(delayed.series, delayed.baseline, is_live=True)
    state = SeriesState.from_prepared(live)
    masked_times = delayed.timeline.times[cleaned.detection.is_masked]
    detection = replace(
        state.detection,
        is_masked=np.isin(live.timeline.times, masked_times),
        probability=delayed.resample_to(live.timeline.times, cleaned.detection.probability),
    )
    return state.with_detection(detection)


def _build_detector(
    network: NetworkState,
    estimators: dict[Key, NetworkEstimator],
    classifiers: ClassifiersByVariable,
    settings: Settings,
    pretrained: ContinuousDetector | None,
    is_live: bool,
) -> ContinuousDetector:
    """Calibrate the intervals, network bands and log-odds offsets. Imputations must be current."""
    if pretrained and _has_all_classifiers(pretrained, network):
        interval_models = pretrained.interval_models
    else:
        interval_models = fit_interval_models(network, estimators)
    calibrations = {
        key: calibrate_band(
            state.build_estimator_input(state.imputed_values),
            state.compute_network_forecast(state.imputed_values),
            settings.band_coverage,
        )
        for key, state in network.items()
        if estimators[key].regression.predictors or state.prepared.baseline.tide_model
    }
    log_odds_offsets = {}
    if not is_live:
        log_odds_offsets = map_states(
            lambda state: examples.estimate_log_odds_offset(state, classifiers[state.key.variable]),
            network,
        )
    return ContinuousDetector(
        is_live=is_live,
        estimators=estimators,
        classifiers={variable: classifier for variable, [classifier] in classifiers.items()},
        interval_models=interval_models,
        log_odds_offsets=log_odds_offsets,
        calibrations=calibrations,
    )
