"""Tests of the spatial interpolation methods, and of the distances and variogram they use."""

from functools import partial

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from analytics.core.series import Site
from analytics.numerics.distance import compute_distances_km, compute_offsets_km
from analytics.rainfall.interpolation.methods import (
    compute_idw_weights,
    compute_kriging_weights,
    compute_trend_surface_weights,
)
from analytics.rainfall.interpolation.variogram import SpatialVariogram

VARIOGRAM = SpatialVariogram(sill=0.9, range_km=60, nugget=0.1)
METHODS = {
    "idw": compute_idw_weights,
    "trend surface": compute_trend_surface_weights,
    "kriging": partial(compute_kriging_weights, variogram=VARIOGRAM),
}


def generate_sites(rng, count, latitude=52, longitude=-8):
    """Return random sites within 0.3 degrees of a point."""
    return [
        Site("", latitude + north, (longitude + east + 180) % 360 - 180)
        for north, east in rng.uniform(-0.3, 0.3, (count, 2))
    ]


@pytest.mark.parametrize(
    ("first", "second", "expected_km"),
    [
        (Site("", 0, 179.5), Site("", 0, -179.5), 111.19),
        (Site("", 60, 10), Site("", 60, 11), 55.6),
        (Site("", 89.5, 0), Site("", 89.5, 180), 111.19),
    ],
    ids=["across the date line", "at a high latitude", "across the pole"],
)
def test_distances_and_offsets_follow_the_great_circle(first, second, expected_km):
    assert compute_distances_km([first], [second]) == pytest.approx(expected_km, abs=0.01)
    assert np.hypot(*compute_offsets_km(first, [second])[0]) == pytest.approx(expected_km, abs=0.02)


@pytest.mark.parametrize(("latitude", "longitude"), [(52, -8), (-70, 180)])
def test_kriging_with_missing_neighbours_matches_pykrige(latitude, longitude):
    rng = np.random.default_rng(0)
    target, *neighbours = generate_sites(rng, 17, latitude, longitude)
    totals = np.where(rng.random((60, 16)) < 0.3, np.nan, rng.exponential(6, (60, 16)))
    estimates = compute_kriging_weights(target, neighbours, VARIOGRAM).predict(totals)
    for day_totals, estimate in zip(totals, estimates, strict=True):
        present = np.flatnonzero(np.isfinite(day_totals))
        pykrige = VARIOGRAM.build_kriging_interpolator(
            [neighbours[index] for index in present], day_totals[present]
        )
        [expected], _ = pykrige.execute("points", target.longitude, target.latitude)
        assert estimate == pytest.approx(expected, abs=1e-8)


def test_idw_weights_by_inverse_square_distance_and_skips_missing_totals():
    neighbours = [Site("", 0, longitude) for longitude in (0.1, 0.15, -0.2)]
    totals = np.array([[5, np.nan, 6], [np.nan] * 3])
    estimates = compute_idw_weights(Site("", 0, 0), neighbours).predict(totals)
    np.testing.assert_allclose(estimates, [5.2, np.nan])


def test_trend_surface_extrapolates_a_linear_gradient():
    neighbours = generate_sites(np.random.default_rng(1), 12)
    totals = np.array([[10 + 20 * (site.latitude - 52) for site in neighbours]])
    weights = compute_trend_surface_weights(Site("", 52.4, -8), neighbours)
    assert weights.predict(totals) == pytest.approx(18, rel=0.03)


@pytest.mark.parametrize("method", METHODS.values(), ids=METHODS.keys())
@given(st.lists(st.tuples(st.integers(-3, 3), st.booleans()), min_size=1, max_size=8))
def test_uniform_rain_is_reproduced_from_collinear_and_co_located_gauges(method, gauges):
    neighbours = [Site("", 50, 0.1 * position) for position, _ in gauges]
    totals = np.array([[7 if is_present else np.nan for _, is_present in gauges]])
    expected = 7 if np.isfinite(totals).any() else np.nan
    estimates = method(Site("", 50, 0), neighbours).predict(totals)
    np.testing.assert_allclose(estimates, expected, rtol=1e-6)


def test_variogram_fit_recovers_the_shape_or_returns_the_default_without_rain():
    rng = np.random.default_rng(2)
    sites = generate_sites(rng, 60)
    true_variogram = SpatialVariogram(sill=0.7, range_km=15, nugget=0.3)
    semivariances = true_variogram.compute_semivariance(compute_distances_km(sites, sites))
    covariance = 1 - semivariances + 0.3 * np.eye(60)
    totals = (8 + np.linalg.cholesky(covariance) @ rng.normal(size=(60, 3000))) ** 2

    distances = np.array([3.0, 6, 20])
    actual = SpatialVariogram.fit(sites, totals).compute_semivariance(distances)
    expected = true_variogram.compute_semivariance(distances)
    assert actual / actual[-1] == pytest.approx(expected / expected[-1], abs=0.03)
    assert SpatialVariogram.fit(sites, np.zeros_like(totals)) == SpatialVariogram()
