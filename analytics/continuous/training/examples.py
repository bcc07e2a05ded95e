"""Training the fault classifier without labels, on simulated faults."""

from collections.abc import Mapping, Sequence
from dataclasses import replace
from typing import NamedTuple

import numpy as np
from numpy.random import Generator

from analytics.continuous import features
from analytics.continuous.model import NetworkEstimator
from analytics.continuous.network_state import NetworkState, resample_predictors
from analytics.continuous.scoring import (
    FOLD_COUNT,
    assign_folds,
    build_feature_inputs,
    build_feature_scales,
    score_rows,
)
from analytics.continuous.series_state import SeriesState
from analytics.continuous.training.augmentation import (
    FAULT_SPACING_ROWS,
    augment_series,
    plan_augmented_copies,
)
from analytics.core.arrays import Floats, Ints, Mask, find_runs
from analytics.core.assessment import FaultKind
from analytics.core.series import Key
from analytics.detection.classifier import FaultClassifier, TrainingExamples
from analytics.numerics import rolling
from analytics.numerics.parallel import map_in_threads
from analytics.rules.checks import compute_flat_run_lengths
from analytics.simulation.faults.continuous import inject_continuous_faults
from analytics.simulation.faults.natural_events import perturb_estimate

_MAX_EXAMPLES_PER_FAULT = 12  # on average
_CONFIRMED_ROW_WEIGHT = 3  # of a row that a reviewer confirmed, relative to other valid rows
_DRIFT_ONSET_ROWS = 150  # rows before a detected drift or step in which a drift may have begun
_NEAR_FAULT_ROWS = 30  # valid rows this close to a fault are hard to distinguish from it
_FAULTY_PREDICTORS_PROBABILITY = 0.25  # that a copy's predictors get simulated faults too
_PERTURBED_ESTIMATE_PROBABILITY = 0.5
_REVIEWED_FAULTS_PROBABILITY = 0.5  # that a copy includes the faults that reviewers replaced
_MIN_PEAK_PROBABILITY = 0.15  # from which a row belongs to a probability peak


class ContinuousTrainingStage(NamedTuple):
    row_count: int  # in all augmented copies together
    tree_count: int
    # A classifier learns the real faults in its training data as valid. With cross-fitting, each
    # fold is classified by trees that were trained on the other fold.
    is_cross_fitted: bool = False


def fit_classifiers(
    network: NetworkState,
    estimators: Mapping[Key, NetworkEstimator],
    states: Sequence[SeriesState],
    stage: ContinuousTrainingStage,
    previous_classifier: FaultClassifier | None,
    prior_log_odds: float,
) -> list[FaultClassifier]:
    """Train one classifier on `states`, the series of one variable; or one for each fold.

    `previous_classifier` selects hard examples. `prior_log_odds` is as `estimate_prior_log_odds`
    returns it.
    """

    def build_copy_examples(copy: tuple[SeriesState, Generator]) -> tuple[TrainingExamples, Ints]:
        state, rng = copy
        estimate = _augment_estimate(network, state, estimators[state.key], rng)
        return _sample_examples(state, estimate, rng, previous_classifier, prior_log_odds)

    # More than a few copies of a short record add little information.
    record_rows = sum(len(state.prepared.values) for state in states)
    row_count = min(stage.row_count, max(stage.row_count // 3, 4 * record_rows))
    copies = plan_augmented_copies(states, row_count, "faults", stage.tree_count)
    batches, fold_batches = zip(*map_in_threads(build_copy_examples, copies), strict=True)
    examples = TrainingExamples._make(map(np.concatenate, zip(*batches, strict=True)))
    feature_names = features.list_feature_names(states[0].prepared.is_live)
    if not stage.is_cross_fitted:
        classifier = FaultClassifier.fit(examples, feature_names, stage.tree_count)
        return [replace(classifier, prior_log_odds=prior_log_odds)]
    folds = np.concatenate(fold_batches)

    def fit_without_fold(fold: int) -> FaultClassifier:
        subset = TrainingExamples._make(column[folds != fold] for column in examples)
        return FaultClassifier.fit(subset, feature_names, stage.tree_count)

    return map_in_threads(fit_without_fold, range(FOLD_COUNT))


def estimate_prior_log_odds(states: Sequence[SeriesState]) -> float:
    """Return log(detected fault rate / simulated fault rate), clipped to [log 0.1, 0]."""
    fault_count = row_count = 0
    for state in states:
        fault_rows = np.flatnonzero(state.detection.probability > 0.8)
        # Rows more than 20 apart belong to different faults.
        fault_count += int(np.sum(np.diff(fault_rows, prepend=-100) > 20))
        row_count += int(np.isfinite(state.prepared.measured_values).sum())
    return float(np.log(np.clip((fault_count + 1) / (row_count / FAULT_SPACING_ROWS + 4), 0.1, 1)))


def estimate_log_odds_offset(state: SeriesState, classifiers: Sequence[FaultClassifier]) -> float:
    """Return the series' offset to the log odds: lower if it has many uncertain detections.

    Few faults get an intermediate probability, so many such peaks indicate frequent real events.
    """
    probability = score_rows(state, classifiers, threshold=1).probability
    peaks = _find_probability_peaks(probability, dilation_rows=3)
    uncertain_count, certain_count = np.count_nonzero(peaks < 0.7), np.count_nonzero(peaks >= 0.7)
    excess = np.log((uncertain_count + 3) / (0.15 * certain_count + 3))
    return float(np.clip(0.7 - 1.3 * excess, -2, 0.7))


def _estimate_event_rate(probability: Floats) -> float:
    """Estimate the real local events per row from an earlier classifier's uncertain peaks."""
    uncertain_count = np.count_nonzero(_find_probability_peaks(probability, 0) < 0.85)
    return 1 / 3000 + min(2 * uncertain_count / len(probability), 1 / 150)


def _find_probability_peaks(probability: Floats, dilation_rows: int) -> Floats:
    """Return the maximum of each run above _MIN_PEAK_PROBABILITY, after dilating the runs."""
    is_peak = rolling.dilate_mask(probability > _MIN_PEAK_PROBABILITY, dilation_rows, dilation_rows)
    runs = zip(*find_runs(is_peak), strict=True)
    return np.array([np.nanmax(probability[start:end]) for start, end in runs])


def _augment_estimate(
    network: NetworkState, state: SeriesState, estimator: NetworkEstimator, rng: Generator
) -> Floats:
    """Return the series' estimate, randomly degraded as it may be on new data."""
    estimate, regression = state.estimate.values, estimator.regression
    # In the first detection round, the predictors' faults are not masked yet.
    if rng.random() < _FAULTY_PREDICTORS_PROBABILITY:
        corrupted_values = {
            predictor.key: _inject_predictor_faults(network[predictor.key], rng)
            for predictor in regression.predictors
        }
        sources = resample_predictors(
            network, state.prepared, regression.predictors, corrupted_values
        )
        estimate = regression.predict(len(estimate), sources)
    if rng.random() < _PERTURBED_ESTIMATE_PROBABILITY:
        variance_ratio = state.estimate.residual_variogram[24] / state.prepared.value_variogram[24]
        estimate = perturb_estimate(estimate, 0.6 * min(variance_ratio, 1) ** 0.5, rng)
    return estimate


def _inject_predictor_faults(state: SeriesState, rng: Generator) -> Floats:
    change_scale = state.prepared.baseline.change_scale
    return inject_continuous_faults(
        state.imputed_values, change_scale, rng, 3 * FAULT_SPACING_ROWS
    ).values


def _find_unreliable_rows(state: SeriesState) -> Mask:
    """Mark the rows that may be undetected faults, and so must not serve as valid examples."""
    detection = state.detection
    is_near_fault = rolling.dilate_mask(detection.is_masked, 4, 4)  # a fault may leave a step
    is_drift_or_step = np.isin(detection.kinds, [FaultKind.DRIFT, FaultKind.STEP])
    is_onset = rolling.count_rows_until(is_drift_or_step, _DRIFT_ONSET_ROWS) < _DRIFT_ONSET_ROWS
    is_flat = compute_flat_run_lengths(state.prepared.measured_values) >= 8
    is_uncertain = rolling.compute_rolling_mean(detection.probability, 6, 6) > 0.1
    is_uncertain_flat = is_flat & rolling.grow_from_seeds(
        is_uncertain, ~is_flat, False, _DRIFT_ONSET_ROWS
    )
    return (is_near_fault | is_onset | is_uncertain_flat) & ~state.prepared.is_confirmed


def _sample_examples(
    state: SeriesState,
    estimate: Floats,
    rng: Generator,
    previous_classifier: FaultClassifier | None,
    prior_log_odds: float,
) -> tuple[TrainingExamples, Ints]:
    """Return weighted examples from one augmented copy of the series, and the fold of each."""
    prepared = state.prepared
    injected, is_negligible = augment_series(
        state,
        rng,
        event_rate=_estimate_event_rate(state.detection.probability),
        include_reviewed_faults=rng.random() < _REVIEWED_FAULTS_PROBABILITY,
    )
    inputs = build_feature_inputs(state, injected.values, estimate)
    table = features.compute_continuous_features(
        inputs, build_feature_scales(state), prepared.is_live
    )
    is_usable = np.isfinite(injected.values) & ~is_negligible & ~_find_unreliable_rows(state)
    rows = np.flatnonzero(is_usable)
    is_fault = injected.fault_ids > 0
    fault_distances = np.minimum(
        rolling.count_rows_since(is_fault, _NEAR_FAULT_ROWS),
        rolling.count_rows_until(is_fault, _NEAR_FAULT_ROWS),
    )[rows]

    # Valid rows are many and mostly easy, so sample the hard ones and a few of the rest.
    residual_changes = np.abs(np.diff(inputs.values - estimate, prepend=np.nan))
    is_large_change = residual_changes > 1.5 * prepared.baseline.change_scale
    valid_rates = 0.02 + 0.3 * (is_large_change | np.roll(is_large_change, -1))[rows]
    valid_rates = np.maximum(valid_rates, 0.6 / fault_distances.clip(1) ** 1.2)
    valid_rates = np.maximum(valid_rates, 0.3 * prepared.is_confirmed[rows])
    if previous_classifier:
        previous_probability = previous_classifier.predict_fault_probability(
            table, early_exit_log_odds=features.EARLY_EXIT_LOG_ODDS
        )
        valid_rates = np.maximum(valid_rates, 5 * previous_probability[rows]).clip(max=1)
    # A row that is hard because of an adjacent simulated fault is as rare as that fault.
    valid_weights = np.where(fault_distances < _NEAR_FAULT_ROWS, np.exp(prior_log_odds), 1)
    valid_weights *= np.where(prepared.is_confirmed[rows], _CONFIRMED_ROW_WEIGHT, 1)
    valid_weights /= valid_rates

    # A long fault has more total weight than a short one, but less than in proportion.
    fault_lengths = np.bincount(injected.fault_ids).clip(1)
    fault_rates = np.minimum(_MAX_EXAMPLES_PER_FAULT / fault_lengths, 1)[injected.fault_ids[rows]]
    weights = np.where(is_fault[rows], fault_rates**-0.6, valid_weights)
    is_sampled = rng.random(len(rows)) < np.where(is_fault[rows], fault_rates, valid_rates)
    sampled_rows = rows[is_sampled]
    examples = TrainingExamples(
        table[sampled_rows], injected.kinds[sampled_rows], weights[is_sampled]
    )
    return examples, assign_folds(len(prepared.values))[sampled_rows]
