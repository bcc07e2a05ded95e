"""Tests of kriging in time, and of the intervals of its suggestions."""

import numpy as np
import pytest

from analytics.continuous.imputation import variogram
from analytics.continuous.imputation.kriging import krige_gaps
from analytics.pipeline import assess_window
from analytics.simulation.faults.continuous import generate_gap_mask
from tests.analytics.helpers import modify_rows

RANDOM_WALK_VARIOGRAM = np.arange(1000.0)
GAPPED_VALUES = np.array([1.0, 2, np.nan, np.nan, np.nan, 6, 5])


def test_random_walk_is_imputed_linearly_with_largest_error_in_middle():
    imputed, standard_errors = krige_gaps(
        GAPPED_VALUES, RANDOM_WALK_VARIOGRAM, max_gap_rows=10, is_live=False
    )
    assert imputed == pytest.approx([1, 2, 3, 4, 5, 6, 5])
    assert standard_errors == pytest.approx(np.sqrt([0, 0, 0.75, 1, 0.75, 0, 0]))


def test_live_imputation_holds_last_value_with_growing_error():
    imputed, standard_errors = krige_gaps(
        GAPPED_VALUES, RANDOM_WALK_VARIOGRAM, max_gap_rows=10, is_live=True
    )
    assert imputed[2:5] == pytest.approx([2, 2, 2])
    assert standard_errors[2:5] == pytest.approx(np.sqrt([1, 2, 3]))


def test_daily_cycle_continues_through_gap():
    rng = np.random.default_rng(0)
    true_values = np.sin(2 * np.pi * np.arange(2000) / 24) + rng.normal(0, 0.03, 2000).cumsum()
    values = np.where(np.arange(2000) // 30 == 30, np.nan, true_values)
    variogram_by_lag = variogram.evaluate_temporal_variogram(
        variogram.fit_temporal_variogram(values, 3600, 0.01), 3600, 1000
    )
    assert np.abs(krige_gaps(values, variogram_by_lag, 100, False)[0] - true_values).max() < 0.35


def test_intervals_cover_about_95_percent_of_true_values(model, river):
    rng = np.random.default_rng(1)
    network = river
    for series in river:
        is_gap = generate_gap_mask(len(series.times), rng, 200)
        network = modify_rows(
            network, series.key.station, is_gap, lambda values: values * np.nan, series.key.variable
        )
    results = assess_window(model, network)
    is_covered = []
    for series in river:
        result = results[series.key]
        is_inside = (result.lower <= series.values) & (series.values <= result.upper)
        is_covered += is_inside[np.isnan(result.value)].tolist()
    assert 0.9 < np.mean(is_covered) < 0.998
