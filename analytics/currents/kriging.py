"""Space-time kriging of a vector from the surrounding cells and steps.

With the precision matrix P of a full window, the missing vectors M follow from the observed
vectors O as

    x_M = -inverse(P_MM) P_MO x_O

This is cheap where few vectors are missing, and remains exact at the coast and next to gaps. The
covariance is estimated from the grid's data.
"""

from dataclasses import dataclass
from functools import partial

import numpy as np
from numpy.random import Generator

from analytics.core.arrays import Floats, Ints, Mask
from analytics.currents.lattice import RADIUS_CELLS
from analytics.currents.vector_field import (
    MISSING_VECTOR,
    VectorEstimates,
    VectorField,
    build_neighbourhood_offsets,
    gather_neighbours,
    jit_compile_fastmath,
    map_in_batches,
)

HALF_WINDOW_STEPS = 12
# Nearby cells up to two steps away, and only the vector's cell at the remaining steps.
FULL_WINDOW_OFFSETS = build_neighbourhood_offsets(10, 5, 1, *[0] * (HALF_WINDOW_STEPS - 2))
_MEAN_VARIANCE_FACTOR = 30  # prior variance of a window's mean, relative to a vector's variance
_MAX_SAMPLED_WINDOWS = 16_000
_MIN_SELECTED_WINDOWS = 1000
_COVARIANCE_ITERATIONS = 4
_PRIOR_WINDOW_COUNT = 200  # weight of the exponential prior covariance
_PRIOR_CORRELATION_LENGTH = 12  # in steps, and in cells


@dataclass(frozen=True, eq=False)
class SpaceTimeKriging:
    """A kriging estimator with a fixed window."""

    offsets: Ints  # (window size, 3); the first is the estimated vector itself
    precision: Floats  # (window size, window size)

    @classmethod
    def from_covariance(cls, covariance: Floats, offsets: Ints) -> SpaceTimeKriging:
        """Restrict `covariance`, which is over `FULL_WINDOW_OFFSETS`, to `offsets` and invert it.

        Adding a large constant makes the weights sum to nearly 1, as in ordinary kriging.
        """
        indices = (offsets[:, None] == FULL_WINDOW_OFFSETS).all(axis=2).argmax(axis=1)
        submatrix = covariance[np.ix_(indices, indices)]
        return cls(offsets, np.linalg.inv(submatrix + _MEAN_VARIANCE_FACTOR * submatrix[0, 0]))

    def predict(
        self,
        field: VectorField,
        neighbour_index: Ints,
        steps: Ints,
        cells: Ints,
        *,
        excluded_offsets: Mask | None = None,
    ) -> VectorEstimates:
        """Estimate the vectors at `steps` and `cells`, without themselves or `excluded_offsets`."""
        is_excluded = np.arange(len(self.offsets)) == 0
        if excluded_offsets is not None:
            is_excluded |= excluded_offsets
        krige_batch = partial(
            _krige_vectors, self.offsets, self.precision, is_excluded, field, neighbour_index
        )
        vectors, standard_errors = zip(*map_in_batches(krige_batch, steps, cells), strict=True)
        return VectorEstimates(np.concatenate(vectors), np.concatenate(standard_errors))


def estimate_covariance(field: VectorField, neighbour_index: Ints, rng: Generator) -> Floats:
    """Estimate the covariance between `FULL_WINDOW_OFFSETS`, pooled over components and cells.

    Each iteration imputes the missing vectors of the sampled windows with the previous estimate. A
    window's weight is inversely proportional to its squared Mahalanobis distance (Tyler's
    estimator), so that faults and noisy cells do not dominate.
    """
    steps, cells = rng.permutation(np.argwhere(np.isfinite(field)))[:_MAX_SAMPLED_WINDOWS].T
    windows = gather_neighbours(field, neighbour_index, steps, cells, FULL_WINDOW_OFFSETS)
    windows = windows.astype(complex)
    # Keep the most complete quarter of the windows.
    windows = windows[np.argsort(np.isnan(windows).sum(axis=1), kind="stable")]
    windows = windows[: max(len(windows) // 4, _MIN_SELECTED_WINDOWS)]
    is_missing = np.isnan(windows)

    prior = _build_prior_covariance(float(np.nanmedian(np.abs(windows))) ** 2 + 1e-4)
    prior_weight = _PRIOR_WINDOW_COUNT / (_PRIOR_WINDOW_COUNT + len(windows))
    covariance = prior
    for _ in range(_COVARIANCE_ITERATIONS):
        precision = np.linalg.inv(covariance)
        imputed = _impute_windows(windows, precision)
        distances = np.einsum("ij,ij->i", imputed @ precision, imputed.conj()).real
        distances /= 2 * (~is_missing).sum(axis=1)
        weights = 1 / (distances + 0.1 * np.median(distances) + 1e-9)
        empirical = ((imputed.T * weights) @ imputed.conj()).real / (2 * weights.sum())
        # Imputed vectors are too smooth, so add their conditional variance.
        missing_variance = np.median(distances) * is_missing.mean(axis=0) / np.diag(precision)
        empirical += np.diag(missing_variance + 1e-5)
        weighted_prior = prior_weight * prior * np.trace(empirical) / np.trace(prior)
        covariance = (1 - prior_weight) * empirical + weighted_prior
    return covariance


def _build_prior_covariance(variance: float) -> Floats:
    """Return a covariance that decays exponentially in time and space, with a 1% nugget."""
    differences = np.abs(FULL_WINDOW_OFFSETS[:, None] - FULL_WINDOW_OFFSETS)
    lags, distances = differences[..., 0], np.hypot(differences[..., 1], differences[..., 2])
    correlation = np.exp(-lags / _PRIOR_CORRELATION_LENGTH - distances / _PRIOR_CORRELATION_LENGTH)
    return variance * correlation + 0.01 * variance * np.eye(len(FULL_WINDOW_OFFSETS))


def _impute_windows(windows: VectorField, precision: Floats) -> VectorField:
    """Replace the missing vectors of `windows` (windows, offsets) by x_M."""
    imputed = np.nan_to_num(windows)
    products = imputed @ precision  # P_MO x_O in the columns M
    for row in np.flatnonzero(np.isnan(windows).any(axis=1)):
        missing = np.flatnonzero(np.isnan(windows[row]))
        submatrix = precision[missing][:, missing]
        imputed[row, missing] = -np.linalg.solve(submatrix, products[row, missing])
    return imputed


@jit_compile_fastmath
def _krige_vectors(
    offsets: Ints,
    precision: Floats,
    is_excluded: Mask,
    field: VectorField,
    neighbour_index: Ints,
    steps: Ints,
    cells: Ints,
) -> tuple[VectorField, Floats]:
    """Return the estimates and their standard errors; NaN where the window is empty."""
    size = len(offsets)
    estimates = np.full(len(steps), MISSING_VECTOR)
    standard_errors = np.full(len(steps), np.nan, np.float32)
    east, north = np.empty(size), np.empty(size)
    missing = np.empty(size, np.int64)
    factor = np.empty((size + 2, size))
    for index in range(len(steps)):
        missing_count = 0
        neighbours = neighbour_index[cells[index]]
        # In reverse, so that the estimated vector is the last missing one. Back substitution then
        # yields it in its first step.
        for position in range(size - 1, -1, -1):
            step = steps[index] + offsets[position, 0]
            value = MISSING_VECTOR
            if 0 <= step < len(field) and not is_excluded[position]:
                row = RADIUS_CELLS + offsets[position, 1]
                column = RADIUS_CELLS + offsets[position, 2]
                value = field[step, neighbours[row, column]]
            east[position], north[position] = value.real, value.imag
            if np.isnan(value.real):
                east[position], north[position] = 0, 0
                missing[missing_count] = position
                missing_count += 1
        if missing_count < size:
            _factorise_missing_block(precision, missing[:missing_count], east, north, factor)
            last = missing_count - 1
            solution = complex(factor[missing_count, last], factor[missing_count + 1, last])
            standard_errors[index] = 1 / factor[last, last]
            estimates[index] = -solution / factor[last, last]
    return estimates, standard_errors


@jit_compile_fastmath
def _factorise_missing_block(
    precision: Floats, missing: Ints, east: Floats, north: Floats, output: Floats
) -> None:
    """Write the Cholesky factor L of P_MM to `output`, followed by inverse(L) P_MO x_O.

    The latter takes two rows, one per component. `east` and `north` must be 0 at `missing`.
    """
    count = len(missing)
    for column in range(count):
        precision_row = precision[missing[column]]
        east_sum, north_sum = 0.0, 0.0
        for position in range(len(east)):
            east_sum += precision_row[position] * east[position]
            north_sum += precision_row[position] * north[position]
        output[count, column], output[count + 1, column] = east_sum, north_sum
        for row in range(column, count):
            output[row, column] = precision_row[missing[row]]
        inverse_pivot = 1.0
        for row in range(column, count + 2):
            value = output[row, column]
            for earlier_column in range(column):
                value -= output[row, earlier_column] * output[column, earlier_column]
            if row == column:
                inverse_pivot = 1 / np.sqrt(value)
            output[row, column] = value * inverse_pivot
