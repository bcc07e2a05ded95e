"""Tests of blending the interpolators' estimates by their skill on held-out days."""

import numpy as np
import pytest

from analytics.rainfall.interpolation.blending import blend_estimates, fit_blend_weights


def simulate_estimates(seed, noise_by_name):
    """Return daily totals, and estimates with independent errors of these sizes in sqrt(mm)."""
    rng = np.random.default_rng(seed)
    sqrt_totals = rng.uniform(1, 5, 4000)
    return sqrt_totals**2, {
        name: rng.normal(sqrt_totals, noise).clip(0) ** 2 for name, noise in noise_by_name.items()
    }


def test_weights_follow_skill_and_reduce_error_on_other_days():
    noise_by_name = {"network": 0.3, "svm": 0.3, "kriging": 0.6, "idw": 3}
    totals, estimates = simulate_estimates(0, noise_by_name)
    weights = fit_blend_weights(estimates.pop("network"), estimates, totals)
    assert weights["svm"] > weights["kriging"] > weights.get("idw", 0)
    assert sum(weights.values()) <= 1

    totals, estimates = simulate_estimates(1, noise_by_name)
    blended = blend_estimates(estimates["network"], estimates, weights)
    assert np.abs(blended - totals).mean() < 0.75 * np.abs(estimates["network"] - totals).mean()


@pytest.mark.parametrize("idw_noise", [5, np.nan])
def test_estimator_without_skill_gets_no_weight(idw_noise):
    totals, estimates = simulate_estimates(0, {"network": 0.1, "idw": idw_noise})
    assert fit_blend_weights(estimates.pop("network"), estimates, totals) == {}


def test_insignificant_gain_gives_no_weights():
    totals, network_estimates = np.full(3, 9.0), np.array([4.0, 9, 9])
    assert fit_blend_weights(network_estimates, {"idw": totals}, totals) == {}


def test_missing_estimate_leaves_its_weight_to_the_network_estimator():
    estimates = {"idw": np.array([16, np.nan, 16])}
    blended = blend_estimates(np.array([4, 4, np.nan]), estimates, {"idw": 0.5, "svm": 0.25})
    np.testing.assert_allclose(blended, [9, 4, np.nan])
