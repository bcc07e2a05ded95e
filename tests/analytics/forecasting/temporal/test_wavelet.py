"""Tests of wavelet smoothing."""

import numpy as np

from analytics.forecasting.temporal.lags import LagIndexer
from analytics.forecasting.temporal.wavelet import build_smoothing_matrix, smooth_width


def test_smoothing_preserves_ramp_and_removes_alternating_noise():
    ramp = np.arange(12.0)
    noise = (-1) ** np.arange(12)
    np.testing.assert_allclose(
        ((ramp + noise) @ build_smoothing_matrix(12))[3:-3], ramp[3:-3], atol=1e-9
    )


def test_smoothed_width_has_smaller_changes_and_same_geometric_mean(record_factory):
    width = np.random.default_rng(0).lognormal(0, 0.3, 2000)
    smoothed = smooth_width(LagIndexer.from_record(record_factory(width)), width)
    assert np.diff(np.log(smoothed)).std() < 0.7 * np.diff(np.log(width)).std()
    assert abs(np.log(smoothed / width).mean()) < 0.01
