"""Tests of space-time kriging against a direct solution of the kriging system."""

import numpy as np
import pytest

from analytics.currents.kriging import FULL_WINDOW_OFFSETS
from analytics.currents.vector_field import gather_neighbours, mask_vectors


def test_kriging_with_missing_vectors_equals_the_direct_solution(clean_maps, estimators):
    is_missing = np.random.default_rng(0).random(clean_maps.values.shape) < 0.4
    field, neighbour_index = mask_vectors(clean_maps.values, is_missing), clean_maps.neighbour_index
    steps, cells = np.array([0, 50, 109]), np.array([0, 44, 79])

    estimates = estimators.full_window_kriging.predict(field, neighbour_index, steps, cells)

    covariance = estimators.covariance + 30 * estimators.covariance[0, 0]
    windows = gather_neighbours(field, neighbour_index, steps, cells, FULL_WINDOW_OFFSETS)
    for window, vector, standard_error in zip(windows, *estimates, strict=True):
        observed = 1 + np.flatnonzero(np.isfinite(window[1:]))
        weights = np.linalg.solve(covariance[np.ix_(observed, observed)], covariance[0, observed])
        expected_variance = covariance[0, 0] - weights @ covariance[0, observed]
        assert vector == pytest.approx(weights @ window[observed], abs=1e-5)
        assert standard_error**2 == pytest.approx(expected_variance, rel=1e-3)
