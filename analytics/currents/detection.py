"""Iterative fault detection: select candidate vectors, classify them, mask the faults, repeat."""

from typing import NamedTuple

import numpy as np

from analytics.core.arrays import Floats, Ints, Mask
from analytics.currents import bilstm, features
from analytics.currents.grid_state import ADJACENT_OFFSETS, LOCAL_OFFSETS, GridState
from analytics.currents.patches import PATCH_SHIFT_COLUMN
from analytics.currents.vector_field import dilate_grid_mask, select_causal_offsets
from analytics.detection.classifier import FaultClassifier
from analytics.simulation.faults.currents import MIN_FAULT_SIZE

DETECTION_ROUNDS = 2
_INTERMEDIATE_THRESHOLD = 0.4  # the fault probability that is masked before the last round
_MIN_CANDIDATE_REPEATS = 2
_MAX_KRIGING_LAG = int(LOCAL_OFFSETS[:, 0].max())
# Steps on each side of a vector that can affect its result.
CONTEXT_STEPS = (
    max(bilstm.CONTEXT_STEPS, 2 * _MAX_KRIGING_LAG + 1 + features.HALF_WINDOW_STEPS)
    + DETECTION_ROUNDS * 2 * _MAX_KRIGING_LAG
)


class Candidates(NamedTuple):
    """The vectors that could be faults. Only these are classified; all others count as valid."""

    mask: Mask  # (steps, cells + 1)
    features: Floats  # (candidates, features), in the order of `np.nonzero(mask)`


def detect_faults(
    state: GridState, classifiers: list[FaultClassifier], threshold: float
) -> tuple[GridState, Ints]:
    """Run one round per classifier; return the final state and each vector's `FaultKind`.

    A vector is a fault if its probability in the last round reaches `threshold`.
    """
    *earlier_classifiers, last_classifier = classifiers
    for classifier in earlier_classifiers:
        state = classify_candidates(state, select_candidates(state), classifier)
    candidates = select_candidates(state)
    state = classify_candidates(state, candidates, last_classifier, threshold)
    fault_features = candidates.features[state.is_masked[candidates.mask]]
    kinds = np.zeros(state.is_masked.shape, np.int8)
    kinds[state.is_masked] = last_classifier.predict_kind_probabilities(fault_features).argmax(1)
    return state, kinds


def select_candidates(state: GridState) -> Candidates:
    """Select the vectors that have a large residual, repeat, or lie near a fault or in a patch."""
    min_fault_size = MIN_FAULT_SIZE * state.change_scale
    temporal_errors = np.abs(state.temporal_residuals)
    adjacent_offsets = select_causal_offsets(ADJACENT_OFFSETS, state.is_live)
    is_next_to_fault = dilate_grid_mask(state.is_masked, state.neighbour_index, adjacent_offsets)
    patch_shifts = state.patch_features[state.patch_index, PATCH_SHIFT_COLUMN]
    is_candidate = state.is_present & (
        (np.abs(state.residuals) > 0.55 * min_fault_size)
        | (temporal_errors > min_fault_size)
        | (state.repeat_counts >= _MIN_CANDIDATE_REPEATS)
        | (is_next_to_fault & ~(temporal_errors < min_fault_size / 2))  # also true for NaN
        | (patch_shifts > 0.7 * min_fault_size)
    )
    steps, cells = np.nonzero(is_candidate)
    return Candidates(is_candidate, features.compute_currents_features(state, steps, cells))


def classify_candidates(
    state: GridState,
    candidates: Candidates,
    classifier: FaultClassifier,
    threshold: float = _INTERMEDIATE_THRESHOLD,
) -> GridState:
    """Return a state that masks the `candidates` whose fault probability reaches `threshold`."""
    probability = np.zeros_like(state.probability)
    probability[candidates.mask] = classifier.predict_fault_probability(candidates.features)
    return state.with_faults(probability, threshold)
