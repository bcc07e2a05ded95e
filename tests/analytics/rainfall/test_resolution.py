"""Tests of the estimated gauge resolution, and of the features derived from a total's digits."""

import numpy as np
import pytest

from analytics.numerics.gauge_resolution import estimate_resolutions, round_to_resolution
from analytics.rainfall.resolution import compute_repeat_features, compute_resolution_features

TRUE_TOTALS = np.random.default_rng(0).exponential(6, 300)


def measure_totals(resolution):
    """Return what a gauge of this resolution reports, after rounding to 0.1 mm."""
    return round_to_resolution(TRUE_TOTALS, resolution).round(1)


@pytest.mark.parametrize("is_live", [False, True])
@pytest.mark.parametrize("resolution", [2.54, 1, 0.5, 0.254, 0.2, 0.1])
def test_resolution_is_recovered_from_rounded_totals(resolution, is_live):
    assert (estimate_resolutions(measure_totals(resolution), is_live)[40:] == resolution).all()


def test_resolution_changes_when_the_gauge_is_replaced():
    totals = np.r_[measure_totals(2.54), measure_totals(0.2)]
    resolutions = estimate_resolutions(totals, is_live=False)
    assert set(resolutions[:260]) == {2.54}
    assert set(resolutions[340:]) == {0.2}


@pytest.mark.parametrize(
    ("total", "is_off_resolution", "is_decimal_shift"),
    [(17.8, False, False), (17.2, True, False), (51, True, True), (50.8, False, True)],
)
def test_features_mark_totals_that_are_implausible_in_tenths_of_an_inch(
    total, is_off_resolution, is_decimal_shift
):
    totals = measure_totals(2.54)
    totals[100] = total
    (off_resolution, decimal_shift, _), _ = compute_resolution_features(totals, is_live=False)
    assert (off_resolution[100] > 0) == is_off_resolution
    assert (decimal_shift[100] > 0) == is_decimal_shift
    assert not np.delete(off_resolution, 100).any()


def test_repeat_features_mark_the_previous_total_and_count_the_maximum():
    totals = np.array([9, 0, 4, 4, 9, np.nan, 9.0])
    repeated_total, maximum_counts = compute_repeat_features(totals, is_live=False)
    assert repeated_total.tolist() == [0, 0, 0, 2, 0, 0, 0]
    assert maximum_counts.tolist() == [3, 0, 0, 0, 3, 0, 3]
    _, live_maximum_counts = compute_repeat_features(totals, is_live=True)
    assert live_maximum_counts.tolist() == [1, 0, 0, 0, 2, 0, 3]
