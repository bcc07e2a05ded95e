"""Applying the fault classifier to the rows of a series."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from analytics.continuous import features
from analytics.continuous.series_state import SeriesState
from analytics.core.arrays import Floats, Ints
from analytics.core.assessment import FaultKind
from analytics.detection.classifier import FaultClassifier
from analytics.detection.flags import NEGLIGIBLE_PROBABILITY

FOLD_COUNT = 2  # for cross-fitting
_MAX_FOLD_BLOCK_ROWS = 1500
_MIN_FOLD_BLOCK_COUNT = 6
_BLOCK_ROWS = 100_000  # rows whose features are in memory at once


class RowScores(NamedTuple):
    probability: Floats  # of a fault, for each row; NaN where there is no value
    candidate_rows: Ints  # the rows whose probability is not negligible
    kind_probabilities: Floats  # (candidate rows, FaultKind)


def assign_folds(row_count: int) -> Ints:
    """Return each row's cross-fitting fold. Blocks of consecutive rows alternate between them."""
    block_rows = min(row_count // _MIN_FOLD_BLOCK_COUNT + 1, _MAX_FOLD_BLOCK_ROWS)
    return np.arange(row_count) // block_rows % FOLD_COUNT


def score_rows(
    state: SeriesState,
    classifiers: Sequence[FaultClassifier],
    threshold: float,
    log_odds_offset: float = 0,
) -> RowScores:
    """Classify each measured row, with one classifier or with one for each fold.

    `threshold` is the probability from which a row will be flagged; it bounds the candidates.
    """
    measured_values = state.prepared.measured_values
    row_count = len(measured_values)
    inputs = build_feature_inputs(state, measured_values, state.estimate.values)
    scales = build_feature_scales(state)
    folds = assign_folds(row_count) if len(classifiers) > 1 else np.zeros(row_count, np.int8)
    probability = np.full(row_count, np.nan)
    candidate_rows: list[Ints] = [np.zeros(0, int)]
    kind_probabilities: list[Floats] = [np.zeros((0, len(FaultKind)))]
    for start in range(0, row_count, _BLOCK_ROWS):
        rows = start + np.flatnonzero(np.isfinite(measured_values[start : start + _BLOCK_ROWS]))
        if not len(rows):
            continue
        context_start = max(start - features.CONTEXT_ROWS, 0)
        context_end = start + _BLOCK_ROWS + features.CONTEXT_ROWS
        table = features.compute_continuous_features(
            inputs.select_rows(slice(context_start, context_end)), scales, state.prepared.is_live
        )
        for fold, classifier in enumerate(classifiers):
            fold_rows = rows[folds[rows] == fold]
            block_probability = classifier.predict_fault_probability(
                table, log_odds_offset, features.EARLY_EXIT_LOG_ODDS
            )
            probability[fold_rows] = block_probability[fold_rows - context_start]
        rows = rows[probability[rows] > min(NEGLIGIBLE_PROBABILITY, threshold / 4)]
        candidate_rows.append(rows)
        kind_probabilities.append(
            classifiers[0].predict_kind_probabilities(table[rows - context_start])
        )
    return RowScores(probability, np.concatenate(candidate_rows), np.vstack(kind_probabilities))


def build_feature_inputs(
    state: SeriesState, measured_values: Floats, estimate: Floats
) -> features.ContinuousFeatureInputs:
    """Return the feature inputs for the series' own values and estimate, or for augmented ones."""
    prepared = state.prepared
    return features.ContinuousFeatureInputs(
        measured_values=measured_values,
        values=prepared.quantise(prepared.properties.transform(measured_values) - prepared.tide),
        tide=prepared.tide,
        estimate=estimate,
        spread=state.estimate.spread,
        can_stay_constant=prepared.variable.can_stay_constant(measured_values),
    )


def build_feature_scales(state: SeriesState) -> features.FeatureScales:
    """Return the series' feature scales, from its baseline and its estimator."""
    prepared = state.prepared
    return features.FeatureScales(
        change_scale=prepared.baseline.change_scale,
        transformed_resolution=prepared.properties.transformed_resolution,
        quantiles=prepared.baseline.quantiles,
        value_rms_change_by_lag=np.sqrt(prepared.value_variogram),
        residual_rms_change_by_lag=np.sqrt(state.estimate.residual_variogram),
    )
