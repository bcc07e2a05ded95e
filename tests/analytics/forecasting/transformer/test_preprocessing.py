"""Tests of the cleaning of the transformer's training data."""

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

from analytics.forecasting.transformer.preprocessing import (
    build_training_set,
    impute_with_splines,
    run_cleaning_checks,
)
from tests.analytics.helpers import build_series
from tests.analytics.sea_fixtures import build_record


def list_true_rows(mask):
    return np.flatnonzero(mask).tolist()


def test_paper_stuck_check_requires_six_values():
    values = [19.7, *[20.0] * 6, 20.3, *[20.6] * 5, np.nan, 20.6, 20.0, 20.1, *[20.0] * 4]
    results = run_cleaning_checks(build_record(build_series(values, "air_temperature")), "paper")
    assert list_true_rows(results.is_stuck) == [1, 2, 3, 4, 5, 6]


@pytest.mark.parametrize(
    ("variable", "values", "expected_rows"),
    [
        ("air_pressure", [1000, 1001, 1002.1, 1003], [2]),
        ("air_temperature", [10, 10.2, 13.5, 10.4, 10.5], [2]),  # fails only the spike check
        ("air_temperature", [10, 10.2, np.nan, 14.3, 14.4], [3]),
        ("wind_speed", [2, 11, 3, 4], []),
    ],
)
def test_paper_thresholds_flag_gradients_and_spikes(variable, values, expected_rows):
    results = run_cleaning_checks(build_record(build_series(values, variable)), "paper")
    assert list_true_rows(results.is_abrupt) == expected_rows


def test_learned_thresholds_accept_slow_quantised_signal_and_flag_faults():
    values = (20 + np.sin(np.arange(3000) / 90)).round(1)
    values[1000:1280] = values[1000]
    values[2000] = 23
    record = build_record(build_series(values, "water_temperature"))
    paper, learned = run_cleaning_checks(record, "paper"), run_cleaning_checks(record, "learned")
    assert paper.is_stuck[:990].mean() > 0.5
    assert not learned.is_stuck[:900].any()
    assert learned.is_stuck[1000:1280].all()
    assert learned.is_abrupt[2000]


def test_direction_crossing_north_passes_both_presets():
    values = (np.arange(400) * 3.0 + np.random.default_rng(0).integers(0, 3, 400)) % 360
    record = build_record(build_series(values, "wind_direction"))
    for preset in ("paper", "learned"):
        assert build_training_set(record, preset).is_valid.all()


def test_spline_restores_cubic_only_in_short_interior_gaps():
    steps = np.arange(40.0)
    cubic = 0.01 * steps**3 - 0.3 * steps**2 + steps
    masked = cubic.copy()
    masked[np.r_[0, 5, 10:16, 22:29, 39]] = np.nan
    imputed = impute_with_splines(steps, masked)
    assert list_true_rows(np.isnan(imputed)) == [0, *range(22, 29), 39]
    assert_allclose(imputed[1:22], cubic[1:22])


def test_spline_and_its_knots_are_inputs_but_not_targets():
    values = 1000 + 0.5 * np.arange(30)
    values[10] += 0.9
    cleaned = build_training_set(build_record(build_series(values, "air_pressure")), "paper")
    assert cleaned.values[10] == pytest.approx(1005)
    assert_array_equal(cleaned.is_readable, True)
    assert list_true_rows(~cleaned.is_valid) == [8, 9, 10, 11, 12]
