"""The input matrix of a Wavix MLP, and the imputation of its missing entries.

The matrix has a row for each time of the target series, and a column for each predictor and shift.
"""

from collections.abc import Sequence

import numpy as np

from analytics.core.arrays import Floats, Mask, Times
from analytics.forecasting.base import EstimatorInput, Weights
from analytics.numerics.circular import wrap_angle_difference

_COVARIANCE_SHRINKAGE = 0.02  # added to the diagonal, relatively, to keep the matrix invertible


def compute_input_times(weights: Weights, predictor_index: int, record: EstimatorInput) -> Times:
    """Return the times at which one predictor is read for `record`: (rows, shifts)."""
    shifts = weights["shifts"][weights["predictor_indices"] == predictor_index]
    return record.times[:, None] - shifts * record.step


def build_input_matrix(
    weights: Weights, record: EstimatorInput, predictors: Sequence[EstimatorInput]
) -> Floats:
    """Return the inputs (rows, columns); NaN where a predictor has no readable value."""
    columns = []
    for index, predictor in enumerate(predictors):
        times = compute_input_times(weights, index, record).T
        columns.append(predictor.resample_to(times.ravel(), record.is_live).reshape(times.shape))
    return np.vstack(columns).T


def fit_input_statistics(inputs: Floats, is_circular: Mask) -> Weights:
    """Fit the mean and covariance of the columns, with a circular mean for directions."""
    is_present = np.isfinite(inputs)
    counts = is_present.sum(axis=0).clip(1)
    zero_filled = np.nan_to_num(inputs)
    unit_vectors = is_present * np.exp(1j * np.radians(zero_filled * is_circular))
    circular_means = np.angle(unit_vectors.sum(axis=0), deg=True)
    means = np.where(is_circular, circular_means, zero_filled.sum(axis=0) / counts)
    centred = np.nan_to_num(_subtract_means(inputs, means, is_circular))
    covariance = centred.T @ centred / np.sqrt(np.outer(counts, counts))
    return {
        "input_centres": means,
        "covariance": covariance + np.diag(_COVARIANCE_SHRINKAGE * covariance.diagonal() + 1e-12),
    }


def impute_missing_inputs(weights: Weights, inputs: Floats) -> tuple[Floats, Floats]:
    """Replace each NaN with its Gaussian conditional mean, given the other inputs of its row.

    Return the completed inputs and the standard deviation of each entry.
    """
    means = weights["input_centres"]
    is_missing = np.isnan(inputs)
    completed = inputs.copy()
    deviations = np.tile(weights["noise"], (len(inputs), 1))
    incomplete_rows = np.flatnonzero(is_missing.any(axis=1))
    if not len(incomplete_rows):
        return completed, deviations
    # Rows with the same missing columns share one matrix inversion.
    bitmasks = np.ascontiguousarray(np.packbits(is_missing[incomplete_rows], axis=1))
    _, pattern_ids = np.unique(bitmasks.view(f"V{bitmasks.shape[1]}").ravel(), return_inverse=True)
    order = np.argsort(pattern_ids, kind="stable")
    precision = np.linalg.inv(weights["covariance"])
    centred = _subtract_means(inputs[incomplete_rows], means, weights["is_circular"])
    precision_weighted = np.nan_to_num(centred) @ precision
    for group in np.split(order, np.flatnonzero(np.diff(pattern_ids[order])) + 1):
        rows = incomplete_rows[group, None]
        columns = np.flatnonzero(is_missing[rows[0, 0]])
        conditional_covariance = np.linalg.inv(precision[columns[:, None], columns])
        completed[rows, columns] = (
            means[columns] - precision_weighted[group[:, None], columns] @ conditional_covariance
        )
        deviations[rows, columns] = np.sqrt(
            weights["noise"][columns] ** 2 + conditional_covariance.diagonal()
        )
    return completed, deviations


def propagate_input_variance(weights: Weights, slopes: Floats, deviations: Floats) -> Floats:
    """Return the variance that input errors add to each row's estimate.

    Errors are treated as fully correlated within a predictor, and independent between predictors.
    """
    return (sum_by_predictor(weights, slopes * deviations) ** 2).sum(axis=1)


def sum_by_predictor(weights: Weights, effects: Floats) -> Floats:
    """Sum `effects` (rows, columns) over the columns of each predictor: (rows, predictors)."""
    membership = weights["predictor_indices"][:, None] == np.arange(len(weights["predictors"]))
    return effects @ membership


def _subtract_means(inputs: Floats, means: Floats, is_circular: Mask) -> Floats:
    centred = inputs - means
    centred[:, is_circular] = wrap_angle_difference(centred[:, is_circular])
    return centred
