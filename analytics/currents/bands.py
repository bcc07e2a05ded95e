"""The estimators' prediction bands, and the intervals of the suggested vectors.

The half-width is exp(weights . features). The features are a constant and the logarithms of the
estimator's standard error and of the noise levels of the cell and its neighbours. A quantile of
the errors on valid vectors sets the constant's weight.
"""

from dataclasses import dataclass
from typing import Annotated

import numpy as np

from analytics.core.arrays import Floats, Ints
from analytics.core.assessment import NETWORK_BAND
from analytics.core.schema import Stored
from analytics.currents.features import compute_noise_features
from analytics.currents.grid_state import GridState
from analytics.currents.kriging import HALF_WINDOW_STEPS
from analytics.currents.vector_field import (
    VectorEstimates,
    VectorField,
    map_in_batches,
    split_components,
)

_MIN_TRAINING_VECTORS = 50
_MIN_ROLLING_VECTORS = 4


@dataclass(frozen=True, eq=False)
class BandWidthModel:
    """A log-linear model of one band's half-width."""

    # Shape (features, 2 components); NaN if there were too few training vectors.
    weights: Annotated[Floats, Stored("weights")]

    @classmethod
    def fit(
        cls, targets: VectorField, estimates: VectorEstimates, log_noise: Floats, coverage: float
    ) -> BandWidthModel:
        """Fit a band around `estimates` that contains the fraction `coverage` of `targets`."""
        errors = np.abs(split_components(targets - estimates.vectors))
        features = _build_width_features(estimates, log_noise)
        is_usable = np.isfinite(errors).all(axis=1) & np.isfinite(features).all(axis=1)
        if is_usable.sum() < _MIN_TRAINING_VECTORS:
            return cls(np.full((features.shape[1], 2), np.nan, np.float32))
        errors, features = errors[is_usable], features[is_usable].astype(float)
        log_errors = np.log(errors + errors.mean() / 2 + 1e-4)
        system = features.T @ features + np.eye(features.shape[1])
        weights = np.linalg.solve(system, features.T @ log_errors)
        ratios = (errors + 1e-3) / np.exp(features @ weights)
        weights[0] += np.log(np.quantile(ratios, coverage, axis=0))
        return cls(weights.astype(np.float32))

    def predict_band(self, estimates: VectorEstimates, log_noise: Floats) -> Floats:
        """Return centre, lower and upper bound to 1 mm/s, with shape (3, vectors, 2 components)."""
        half_width = np.exp(_build_width_features(estimates, log_noise) @ self.weights)
        centre = np.where(np.isfinite(half_width), split_components(estimates.vectors), np.nan)
        band = np.stack([centre, centre - half_width, centre + half_width]).round(3)
        return band + 0.0  # turns -0.0 into 0.0


def compute_band_estimates(
    state: GridState, steps: Ints, cells: Ints
) -> dict[str, VectorEstimates]:
    """Return the estimates of each band, by name. None of them uses the vector it estimates."""
    means, deviations = _compute_rolling_statistics(state.valid_values, state.is_live)
    kriged = state.values[steps, cells] - state.residuals[steps, cells]
    return {
        "bilstm": VectorEstimates(
            state.bilstm_predictions[steps, cells], np.ones(len(steps), np.float32)
        ),
        "cells": state.estimators.spatial_kriging.predict(
            state.valid_values, state.neighbour_index, steps, cells
        ),
        "statistical": VectorEstimates(means[steps, cells], deviations[steps, cells]),
        NETWORK_BAND: VectorEstimates(kriged, state.standard_errors[steps, cells]),
    }


def compute_suggestions(
    state: GridState, valid_values: VectorField, steps: Ints, cells: Ints
) -> VectorEstimates:
    """Krige the vectors at `steps` and `cells` from `valid_values`, with the widest window."""
    return state.estimators.full_window_kriging.predict(
        valid_values, state.neighbour_index, steps, cells
    )


def compute_log_noise_features(
    standardised_residuals: VectorField, state: GridState, steps: Ints, cells: Ints
) -> Floats:
    """Return the logarithms of the first three noise features, with shape (vectors, 3)."""

    def compute_batch(steps: Ints, cells: Ints) -> Floats:
        eastward = np.ones(len(steps), np.complex64)
        noise = compute_noise_features(
            standardised_residuals, state.neighbour_index, steps, cells, eastward, state.is_live
        )
        return np.log(noise[:, :3])

    return np.concatenate(map_in_batches(compute_batch, steps, cells))


def _build_width_features(estimates: VectorEstimates, log_noise: Floats) -> Floats:
    errors = estimates.standard_errors
    return np.column_stack([np.ones_like(errors), np.log(errors + 1e-3), log_noise])


def _compute_rolling_statistics(field: VectorField, is_live: bool) -> tuple[VectorField, Floats]:
    """Return the mean and standard deviation of each cell's vectors at the surrounding steps."""

    def sum_surrounding_steps(values: np.ndarray) -> np.ndarray:
        sums = np.zeros_like(values)
        for lag in range(1, HALF_WINDOW_STEPS + 1):
            sums[lag:] += values[:-lag]
            if not is_live:
                sums[:-lag] += values[lag:]
        return sums

    is_present = np.isfinite(field)
    vectors = np.where(is_present, field, 0)
    counts = sum_surrounding_steps(is_present.astype(np.float32))
    inverse_counts = 1 / np.where(counts >= _MIN_ROLLING_VECTORS, counts, np.nan)
    means = sum_surrounding_steps(vectors) * inverse_counts
    mean_squares = sum_surrounding_steps(np.abs(vectors) ** 2) * inverse_counts
    return means, np.sqrt(np.maximum(mean_squares - np.abs(means) ** 2, 0))
