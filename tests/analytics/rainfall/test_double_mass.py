"""Tests of the double-mass curve and the monthly catch ratios."""

import numpy as np
import pytest

from analytics.rainfall.double_mass import (
    compute_catch_ratios,
    compute_daily_totals,
    compute_double_mass,
)

WEIGHTS = [0.5, 0.3, 0.2]


@pytest.fixture
def daily_totals(clean_gauges):
    """One gauge, followed by three of its neighbours."""
    return compute_daily_totals([clean_gauges[index] for index in (5, 1, 4, 6)], day_start_hour=0)


def test_change_of_catch_changes_the_slope_and_the_monthly_ratios(daily_totals):
    daily_totals.totals[0, 800:] *= 0.6

    curve = compute_double_mass(daily_totals, WEIGHTS)
    gauge, neighbours = curve.gauge_totals, curve.neighbour_totals
    slope_before = gauge[799] / neighbours[799]
    slope_after = (gauge[-1] - gauge[800]) / (neighbours[-1] - neighbours[800])
    assert slope_before == pytest.approx(curve.slope, rel=0.06)
    assert slope_after / curve.slope == pytest.approx(0.6, abs=0.06)

    catch = compute_catch_ratios(daily_totals, WEIGHTS)
    change_date = daily_totals.days[800]
    is_comparable = np.isfinite(catch.ratios) & (catch.months != change_date.astype("M8[M]"))
    is_low = catch.ratios < 0.75 * catch.median_ratio
    np.testing.assert_array_equal(is_low[is_comparable], catch.months[is_comparable] > change_date)


def test_closure_of_a_wet_neighbour_does_not_change_the_slope(daily_totals):
    daily_totals.totals[1] *= 2
    daily_totals.totals[1, 550:] = np.nan
    curve = compute_double_mass(daily_totals, WEIGHTS)
    gauge, neighbours = curve.gauge_totals, curve.neighbour_totals
    assert gauge[-1] / neighbours[-1] == pytest.approx(gauge[549] / neighbours[549], rel=0.06)


@pytest.mark.parametrize("rows", [slice(None), slice(0)], ids=["with values", "without values"])
def test_gauge_without_neighbours_has_an_empty_curve_and_no_ratios(clean_gauges, rows):
    daily_totals = compute_daily_totals([clean_gauges[0].select_rows(rows)], day_start_hour=0)
    assert not len(compute_double_mass(daily_totals, []).gauge_totals)
    assert not len(compute_catch_ratios(daily_totals, []).ratios)
