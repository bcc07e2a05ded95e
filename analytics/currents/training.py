"""Training of the currents detector, on copies of a grid's record with injected faults and gaps."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
from numpy.random import Generator
from scipy.special import expit

from analytics.core.arrays import Ints, Mask
from analytics.core.assessment import FaultKind
from analytics.core.progress import ProgressCallback, iterate_with_progress
from analytics.core.settings import Settings
from analytics.currents import bands
from analytics.currents.bands import BandWidthModel
from analytics.currents.bilstm import BiLstm
from analytics.currents.detection import (
    DETECTION_ROUNDS,
    Candidates,
    classify_candidates,
    detect_faults,
    select_candidates,
)
from analytics.currents.features import FEATURE_NAMES
from analytics.currents.grid_state import GridEstimators, GridState
from analytics.currents.kriging import estimate_covariance
from analytics.currents.model import CurrentsDetector
from analytics.currents.vector_field import CurrentMaps, VectorEstimates, mask_vectors
from analytics.detection.classifier import FaultClassifier, TrainingExamples
from analytics.detection.tree_ensemble import TreeEnsemble
from analytics.simulation.faults.currents import generate_grid_gap_mask, inject_currents_faults

_MAX_AUGMENTED_VECTORS = 480_000  # in all copies together
_MAX_COPIES = 9
_SPEED_FACTOR_RANGE = (0.8, 1.9)  # scales a copy's currents, and thereby its real eddies
# A valid example is easy if its residual (in units of change_scale) and its probability are small.
_MAX_EASY_RESIDUAL = 1.5
_MAX_EASY_PROBABILITY = 0.02
_EASY_SAMPLING_PROBABILITY = 0.3
_FOLD_BLOCK_STEPS = 5  # consecutive steps in the same cross-validation fold
_MIN_TIME_BLOCKS = 4  # a record with fewer such blocks is split by cell
_CELL_BLOCK_COUNT = 8
_CLEANING_THRESHOLDS = (0.1, 0.15, 0.2)  # by pass: the fault probability that masks a vector
_CLEANING_TREE_COUNT = 40
_CLEANING_LEARNING_RATE = 0.2
_CLEANING_LEAF_COUNT = 12
_EXAMPLES_PER_TREE = 200
_MIN_TREE_COUNT = 40
_MAX_TREE_COUNT = 150
_GAP_SIMULATION_COUNT = 4
_GAPS_PER_1000_VECTORS = 3
_INTERVAL_COVERAGE = 0.95


class _AugmentedGrid(NamedTuple):
    """A copy of the record with injected faults, before one round of classification."""

    kinds: Ints  # the injected `FaultKind`; -1 where the fault is too small to label
    state: GridState
    candidates: Candidates


def clean_training_maps(
    maps: CurrentMaps, change_scale: float, rng: Generator, progress: ProgressCallback
) -> CurrentMaps:
    """Return `maps` without the vectors that are likely to be real faults.

    A real fault in the training data is labelled valid, and trees memorise it. So this uses
    two-fold cross-validation, with low thresholds.
    """
    estimators = fit_grid_estimators(maps, change_scale, rng, is_live=False)
    state = GridState.from_maps(maps, estimators)
    candidates = select_candidates(state)
    candidate_folds = _assign_folds(candidates.mask)
    clean_maps = maps.with_values(state.valid_values)
    log_odds = np.zeros(len(candidates.features))
    thresholds = iterate_with_progress(_CLEANING_THRESHOLDS, "Cleaning the grid's record", progress)
    for pass_index, threshold in enumerate(thresholds):
        copy_count = max(_count_copies(clean_maps) // len(_CLEANING_THRESHOLDS), 1)
        copies = _build_augmented_grids(clean_maps, estimators, copy_count, rng)
        examples, example_folds = _sample_examples(copies, rng)
        ensembles = [_fit_cleaning_trees(examples, example_folds != fold) for fold in (0, 1)]
        scores = np.hstack([ensemble.predict_scores(candidates.features) for ensemble in ensembles])
        held_out_scores = scores[np.arange(len(scores)), candidate_folds]
        # From the second pass on, average with the previous log odds.
        log_odds += (held_out_scores - log_odds) / min(pass_index + 1, 2)
        is_fault = np.zeros_like(candidates.mask)
        is_fault[candidates.mask] = expit(log_odds) >= threshold
        clean_maps = maps.with_mask(is_fault)
    return clean_maps


def fit_grid_estimators(
    maps: CurrentMaps, change_scale: float, rng: Generator, is_live: bool
) -> GridEstimators:
    """Fit the Bi-LSTM and the kriging covariance to `maps`."""
    bilstm = BiLstm.fit(maps.values, change_scale, rng, is_live)
    return GridEstimators(bilstm, estimate_covariance(maps.values, maps.neighbour_index, rng))


def fit_currents_detector(
    maps: CurrentMaps,
    clean_maps: CurrentMaps,
    estimators: GridEstimators,
    settings: Settings,
    rng: Generator,
    progress: ProgressCallback,
) -> CurrentsDetector:
    """Train the classifiers on `clean_maps`, and calibrate the bands on the unflagged `maps`."""
    classifiers = _fit_classifiers(clean_maps, estimators, rng, progress)
    state = GridState.from_maps(maps, estimators)
    state, _ = detect_faults(state, classifiers, settings.suspect_from)
    steps, cells = np.nonzero(np.isfinite(state.valid_values))
    targets = state.valid_values[steps, cells]
    log_noise = bands.compute_log_noise_features(state.standardised_residuals, state, steps, cells)
    band_models = {
        name: BandWidthModel.fit(targets, estimates, log_noise, settings.band_coverage)
        for name, estimates in bands.compute_band_estimates(state, steps, cells).items()
    }
    return CurrentsDetector(estimators, classifiers, band_models, _fit_interval_model(state, rng))


def _fit_classifiers(
    clean_maps: CurrentMaps, estimators: GridEstimators, rng: Generator, progress: ProgressCallback
) -> list[FaultClassifier]:
    """Train each round's classifier on the states that the previous round produces."""
    copies = _build_augmented_grids(clean_maps, estimators, _count_copies(clean_maps), rng)
    mode = "live" if estimators.bilstm.is_live else "delayed"
    stage = f"Training the grid's {mode} classifiers"
    classifiers: list[FaultClassifier] = []
    for _ in iterate_with_progress(range(DETECTION_ROUNDS), stage, progress):
        if classifiers:
            copies = [_advance_round(copy, classifiers[-1]) for copy in copies]
        examples, _ = _sample_examples(copies, rng)
        tree_count = int(
            np.clip(len(examples.kinds) // _EXAMPLES_PER_TREE, _MIN_TREE_COUNT, _MAX_TREE_COUNT)
        )
        classifiers.append(FaultClassifier.fit(examples, FEATURE_NAMES, tree_count))
    return classifiers


def _fit_interval_model(state: GridState, rng: Generator) -> BandWidthModel:
    """Calibrate the suggestions' intervals on the errors in simulated gaps."""
    valid_values = state.valid_values
    samples = []
    for _ in range(_GAP_SIMULATION_COUNT):
        is_gap = np.isfinite(valid_values) & generate_grid_gap_mask(
            valid_values, state.neighbour_index, rng, _GAPS_PER_1000_VECTORS
        )
        steps, cells = np.nonzero(is_gap)
        estimates = bands.compute_suggestions(
            state, mask_vectors(valid_values, is_gap), steps, cells
        )
        log_noise = bands.compute_log_noise_features(
            mask_vectors(state.standardised_residuals, is_gap), state, steps, cells
        )
        samples.append((valid_values[is_gap], *estimates, log_noise))
    targets, vectors, standard_errors, log_noise = map(np.concatenate, zip(*samples, strict=True))
    estimates = VectorEstimates(vectors, standard_errors)
    return BandWidthModel.fit(targets, estimates, log_noise, _INTERVAL_COVERAGE)


def _assign_folds(mask: Mask) -> Ints:
    """Return the fold (0 or 1) of each vector at `mask`: by time, or by cell in a short record."""
    steps, cells = np.nonzero(mask)
    step_count, cell_count = mask.shape
    if step_count >= _MIN_TIME_BLOCKS * _FOLD_BLOCK_STEPS:
        return steps // _FOLD_BLOCK_STEPS % 2
    return cells * _CELL_BLOCK_COUNT // cell_count % 2


def _fit_cleaning_trees(examples: TrainingExamples, is_selected: Mask) -> TreeEnsemble:
    """Fit a small fault classifier to the selected examples, or to all if none is selected."""
    rows = is_selected if is_selected.any() else slice(None)
    return TreeEnsemble.fit(
        examples.features[rows],
        examples.kinds[rows] != FaultKind.NONE,
        examples.weights[rows],
        _CLEANING_TREE_COUNT,
        objective="binary",
        learning_rate=_CLEANING_LEARNING_RATE,
        num_leaves=_CLEANING_LEAF_COUNT,
    )


def _count_copies(maps: CurrentMaps) -> int:
    vector_count = np.isfinite(maps.values).sum()
    return int(np.clip(_MAX_AUGMENTED_VECTORS // vector_count, 1, _MAX_COPIES))


def _build_augmented_grids(
    maps: CurrentMaps, estimators: GridEstimators, copy_count: int, rng: Generator
) -> list[_AugmentedGrid]:
    """Scale copies of `maps` by evenly spaced factors, and inject faults into each."""
    speed_factors = np.linspace(*_SPEED_FACTOR_RANGE, 2 * copy_count + 1, dtype=np.float32)[1::2]
    copies = []
    for factor in speed_factors:
        values, kinds = inject_currents_faults(
            maps.values * factor, maps.neighbour_index, estimators.bilstm.change_scale, rng
        )
        state = GridState.from_maps(maps.with_values(values), estimators)
        copies.append(_AugmentedGrid(kinds, state, select_candidates(state)))
    return copies


def _advance_round(copy: _AugmentedGrid, classifier: FaultClassifier) -> _AugmentedGrid:
    state = classify_candidates(copy.state, copy.candidates, classifier)
    return _AugmentedGrid(copy.kinds, state, select_candidates(state))


def _sample_examples(
    copies: Sequence[_AugmentedGrid], rng: Generator
) -> tuple[TrainingExamples, Ints]:
    """Return the labelled candidates, with the easy ones subsampled, and the fold of each."""
    samples = []
    for injected_kinds, state, candidates in copies:
        kinds = injected_kinds[candidates.mask]
        is_easy = (
            (kinds == FaultKind.NONE)
            & (np.abs(state.residuals[candidates.mask]) < _MAX_EASY_RESIDUAL * state.change_scale)
            & (state.probability[candidates.mask] < _MAX_EASY_PROBABILITY)
        )
        is_in_subsample = rng.random(len(kinds)) < _EASY_SAMPLING_PROBABILITY
        is_sampled = (kinds >= 0) & (~is_easy | is_in_subsample)
        weights = np.where(is_easy, 1 / _EASY_SAMPLING_PROBABILITY, 1)
        columns = candidates.features, kinds, weights, _assign_folds(candidates.mask)
        samples.append([column[is_sampled] for column in columns])
    features, kinds, weights, folds = map(np.concatenate, zip(*samples, strict=True))
    return TrainingExamples(features, kinds, weights), folds
