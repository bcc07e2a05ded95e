"""Training one variable's trees, and testing by blocked cross-validation whether they help."""

from collections.abc import Sequence
from itertools import product
from typing import NamedTuple

import numpy as np
from scipy.special import expit

from analytics.continuous.adaptation.flags import (
    apply_flag_rule,
    compute_mean_f1,
    count_outcomes,
    number_episodes,
)
from analytics.continuous.adaptation.labels import Label
from analytics.continuous.adaptation.model import SMOOTHING_ROWS, FlagRule
from analytics.core.arrays import Floats, Ints, Mask, Times
from analytics.detection.tree_ensemble import TreeEnsemble
from analytics.numerics import rolling
from analytics.numerics.sampling import create_seeded_rng

FOLD_COUNT = 5
MIN_FAULT_COUNT = 8  # of reviewed episodes; with fewer, a gain cannot be told from chance
_MIN_GAIN = 0.01  # in mean F1; the best of many rules gains a little by chance alone
_MIN_UNFLAGGED_VALID_ROWS = 500
_RETAIN_THRESHOLDS = (0, 0.05, 0.2, 0.5)
_ADD_THRESHOLDS = (np.inf, 0.9, 0.7, 0.5, 0.3)
_TREE_COUNT = 100
_MAX_CLASS_ROWS = 12_000  # sampled from the faults, from the hard valid rows and from the others
_HARD_DISTANCE_ROWS = 6  # a valid row this near to a fault or a flag is hard
_MAX_FULL_WEIGHT_ROWS = 100  # the weight of a longer fault grows with the root of its length


class ReviewedSeries(NamedTuple):
    """The rows of one series' timeline."""

    times: Times
    features: Floats  # (rows, columns)
    labels: Ints  # Label; NONE at missing rows
    is_flagged: Mask  # by the detector


class Validation(NamedTuple):
    """The mean F1 of the detector, and of the best rule on held-out blocks."""

    detector_f1: float
    adapted_f1: float
    rule: FlagRule
    has_gain: bool


def count_faults(labels: Ints) -> int:
    """Count the episodes that are labelled as faults."""
    return int(number_episodes(labels == Label.FAULT).max(initial=-1)) + 1


def fit_ensemble(reviewed: Sequence[ReviewedSeries]) -> TreeEnsemble | None:
    """Train on a weighted sample of the labelled rows. Return None if they have only one class."""
    labels = np.concatenate([series.labels for series in reviewed])
    is_fault, is_valid = labels == Label.FAULT, labels == Label.VALID
    if not (is_fault.any() and is_valid.any()):
        return None
    is_flagged = np.concatenate([series.is_flagged for series in reviewed])
    is_hard = rolling.dilate_mask(is_fault | is_flagged, _HARD_DISTANCE_ROWS, _HARD_DISTANCE_ROWS)
    rates, weights = np.zeros(len(labels)), np.ones(len(labels))
    episodes = number_episodes(is_fault)
    weights[is_fault] = np.sqrt(_MAX_FULL_WEIGHT_ROWS / np.bincount(episodes)).clip(max=1)[episodes]
    for mask in (is_fault, is_valid & is_hard, is_valid & ~is_hard):
        rates[mask] = (_MAX_CLASS_ROWS * weights[mask] / weights[mask].sum()).clip(max=1)
    is_sampled = create_seeded_rng("adaptation").random(len(labels)) < rates
    masks = np.split(is_sampled, np.cumsum([len(series.labels) for series in reviewed[:-1]]))
    return TreeEnsemble.fit(
        np.vstack([series.features[mask] for series, mask in zip(reviewed, masks, strict=True)]),
        is_fault[is_sampled].astype(int),
        weights[is_sampled] / rates[is_sampled],
        _TREE_COUNT,
        objective="binary",
        learning_rate=0.1,
        num_leaves=15,
        min_data_in_leaf=5,
        max_bin=255,  # rare faults would share a coarser outer bin with valid rows
    )


def predict_probability(ensemble: TreeEnsemble, features: Floats) -> Floats:
    """Return each row's probability of being corrected by a reviewer."""
    return np.asarray(expit(ensemble.predict_scores(features)[:, 0]))


def cross_validate(reviewed: Sequence[ReviewedSeries], is_live: bool) -> Validation:
    """Select the flag rule with the best mean F1 on time blocks that the trees have not seen.

    The gain must also hold without any single block, so that one long fault cannot decide it.
    """
    folds = _assign_folds(reviewed)
    probabilities = _predict_held_out(reviewed, folds)

    def count_by_fold(rule: FlagRule) -> Ints:
        counts = np.zeros((FOLD_COUNT, 2, 3), int)
        for series, fold_indices, probability in zip(reviewed, folds, probabilities, strict=True):
            is_flagged = apply_flag_rule(rule, probability, series.is_flagged, is_live)
            for fold in range(FOLD_COUNT):
                rows = slice(*np.searchsorted(fold_indices, [fold, fold + 1]))
                counts[fold] += count_outcomes(is_flagged[rows], series.labels[rows])
        return counts

    counts_by_rule = {rule: count_by_fold(rule) for rule in _list_rules(reviewed)}
    f1_by_rule = {rule: compute_mean_f1(counts.sum(0)) for rule, counts in counts_by_rule.items()}
    identity, best = next(iter(f1_by_rule)), max(f1_by_rule, key=f1_by_rule.__getitem__)
    gains_without_fold = [
        compute_mean_f1(np.delete(counts_by_rule[best], fold, 0).sum(0))
        - compute_mean_f1(np.delete(counts_by_rule[identity], fold, 0).sum(0))
        for fold in range(FOLD_COUNT)
    ]
    has_gain = f1_by_rule[best] - f1_by_rule[identity] >= _MIN_GAIN and min(gains_without_fold) > 0
    return Validation(f1_by_rule[identity], f1_by_rule[best], best, has_gain)


def _list_rules(reviewed: Sequence[ReviewedSeries]) -> list[FlagRule]:
    """Return the candidate rules. The first changes no flag."""
    labels = np.concatenate([series.labels[~series.is_flagged] for series in reviewed])
    # Decisions on episodes label few unflagged rows. Trees that have not seen the ordinary values
    # would flag them, and cross-validation could not show it.
    valid_count = np.sum(labels == Label.VALID)
    can_add = valid_count >= max(_MIN_UNFLAGGED_VALID_ROWS, np.sum(labels == Label.FAULT))
    add_thresholds = _ADD_THRESHOLDS if can_add else (np.inf,)
    return [
        FlagRule(retain, add, smoothing)
        for add, retain, smoothing in product(add_thresholds, _RETAIN_THRESHOLDS, SMOOTHING_ROWS)
        if np.isfinite(add) or not smoothing
    ]


def _assign_folds(reviewed: Sequence[ReviewedSeries]) -> list[Ints]:
    """Split time into blocks with equal numbers of faults, and return each row's block.

    All series share the blocks, since one cause, such as ice, affects several stations. A block
    ends midway between two faults of different times.
    """
    times = np.sort(np.concatenate([s.times[s.labels == Label.FAULT] for s in reviewed]))
    starts = np.sort(np.concatenate([_list_fault_starts(series) for series in reviewed]))
    next_starts = starts[np.arange(1, FOLD_COUNT) * len(starts) // FOLD_COUNT]
    previous_ends = times[(np.searchsorted(times, next_starts) - 1).clip(0)]
    boundaries = previous_ends + (next_starts - previous_ends) // 2
    return [np.searchsorted(boundaries, series.times) for series in reviewed]


def _list_fault_starts(series: ReviewedSeries) -> Times:
    is_fault = series.labels == Label.FAULT
    return series.times[is_fault][np.diff(number_episodes(is_fault), prepend=-1) > 0]


def _predict_held_out(reviewed: Sequence[ReviewedSeries], folds: Sequence[Ints]) -> list[Floats]:
    """Predict each block's labelled rows with trees from the other blocks; NaN elsewhere."""
    probabilities = [np.full(len(series.labels), np.nan) for series in reviewed]
    for fold in range(FOLD_COUNT):
        ensemble = fit_ensemble(
            [
                series._replace(labels=np.where(fold_indices == fold, Label.NONE, series.labels))
                for series, fold_indices in zip(reviewed, folds, strict=True)
            ]
        )
        if ensemble is None:
            continue
        for series, fold_indices, probability in zip(reviewed, folds, probabilities, strict=True):
            rows = (fold_indices == fold) & (series.labels != Label.NONE)
            probability[rows] = predict_probability(ensemble, series.features[rows])
    return probabilities
