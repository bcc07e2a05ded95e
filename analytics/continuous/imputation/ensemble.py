"""Combining two imputations of a gap, weighted by their skill at each distance from valid data.

    suggestion = linear + w1 (network estimator - linear) + w2 (band estimator - linear)

`linear` interpolates between the gap's valid edges. The weights are piecewise linear in the
logarithm of the distance from the nearer edge.
"""

from collections.abc import Mapping
from dataclasses import replace

import numpy as np

from analytics.core.arrays import Floats, Ints
from analytics.core.series import Key
from analytics.forecasting.base import MAX_IMPUTED_GAP_ROWS, EstimatorInput
from analytics.numerics import rolling

_KNOT_DISTANCES = np.array([1, 4, 16, 64])  # rows
EQUAL_WEIGHTS = np.full(2 * len(_KNOT_DISTANCES), 0.5)
_PRIOR_ROWS = 200  # the strength of the prior EQUAL_WEIGHTS at each knot, in rows of data
_ITERATION_COUNT = 12
_MAX_WEIGHT = 1.25


def combine_imputations(
    inputs: Mapping[Key, EstimatorInput],
    imputations: Mapping[Key, Floats],
    weights: Mapping[Key, Floats],
) -> dict[Key, EstimatorInput]:
    """Return `inputs` with their imputed values blended with the band estimators' `imputations`.

    Rows and series without a second imputation keep the network estimator's.
    """
    combined = dict(inputs)
    for key in imputations.keys() & weights.keys():
        rows, linear_fill, terms = build_ensemble_terms(inputs[key], imputations[key])
        values = inputs[key].values.copy()
        values[rows] = linear_fill + (terms * weights[key]).sum(axis=1)
        combined[key] = replace(inputs[key], values=values)
    return combined


def build_ensemble_terms(series: EstimatorInput, imputation: Floats) -> tuple[Ints, Floats, Floats]:
    """Return the rows that both estimators impute, their linear fill, and (rows, weights) terms."""
    rows = np.flatnonzero(np.isfinite(imputation + series.values))
    rows_since = rolling.count_rows_since(series.is_valid, MAX_IMPUTED_GAP_ROWS + 1)[rows]
    rows_until = rolling.count_rows_until(series.is_valid, MAX_IMPUTED_GAP_ROWS + 1)[rows]
    left, right = rows - rows_since, rows + rows_until
    times, values = series.times, series.values
    fractions = (times[rows] - times[left]) / (times[right] - times[left])
    linear_fill = values[left] + fractions * series.wrap_difference(values[right] - values[left])
    deviations = series.wrap_difference(np.array([values[rows], imputation[rows]]) - linear_fill)
    log_distances = np.log(np.minimum(rows_since, rows_until))
    basis_functions = [
        np.interp(log_distances, np.log(_KNOT_DISTANCES), indicator)
        for indicator in np.eye(len(_KNOT_DISTANCES))
    ]
    terms = [deviation * basis for deviation in deviations for basis in basis_functions]
    return rows, linear_fill, np.column_stack(terms)


def fit_ensemble_weights(terms: Floats, targets: Floats) -> Floats:
    """Minimise the absolute error of `terms @ weights` by iteratively reweighted least squares."""
    if not np.any(targets):
        return EQUAL_WEIGHTS
    scale, weights = np.abs(targets).mean(), EQUAL_WEIGHTS
    ridge = _PRIOR_ROWS * (terms**2).sum(axis=0) / (terms != 0).sum(axis=0).clip(1) / scale + 1e-9
    for _ in range(_ITERATION_COUNT):
        weighted_terms = terms.T / np.maximum(np.abs(targets - terms @ weights), 0.05 * scale)
        weights = np.linalg.solve(
            weighted_terms @ terms + np.diag(ridge),
            weighted_terms @ targets + ridge * EQUAL_WEIGHTS,
        )
    return weights.clip(0, _MAX_WEIGHT)
