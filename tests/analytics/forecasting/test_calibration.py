"""Tests of band calibration. Forecasts are centred on zero, so a record's values are its errors."""

from dataclasses import replace

import numpy as np
import pytest

from analytics.forecasting.base import Forecast
from analytics.forecasting.calibration import (
    build_calibrated_band,
    calibrate_band,
    select_calibration_rows,
)

HOURS_PER_YEAR = 8766


def build_zero_forecast(record, spread=1.0):
    row_count = len(record.times)
    return Forecast(np.zeros(row_count), np.ones(row_count) * spread)


def fit_band(record, coverage=0.995, spread=1.0):
    """Calibrate a band on `record`, and return it for the same rows."""
    forecast = build_zero_forecast(record, spread)
    return build_calibrated_band(calibrate_band(record, forecast, coverage), record, forecast)


def is_inside_band(record, band):
    return (band.lower <= record.values) & (record.values <= band.upper)


@pytest.mark.parametrize("coverage", [0.8, 0.95, 0.995])
def test_band_reaches_requested_coverage_on_new_values(record_factory, coverage):
    errors = np.random.default_rng(0).standard_t(4, (2, 3 * HOURS_PER_YEAR))
    calibration_record, test_record = map(record_factory, errors)
    forecast = build_zero_forecast(test_record)
    calibration = calibrate_band(calibration_record, forecast, coverage)
    band = build_calibrated_band(calibration, test_record, forecast)
    assert 1 - is_inside_band(test_record, band).mean() == pytest.approx(1 - coverage, rel=0.25)


def test_band_is_wider_in_season_with_larger_errors(record_factory):
    season = np.sin(np.arange(2 * HOURS_PER_YEAR) * 2 * np.pi / HOURS_PER_YEAR)
    upper = fit_band(record_factory(np.random.default_rng(0).normal(0, 2**season))).upper
    assert upper[season > 0.9].mean() > 2.5 * upper[season < -0.9].mean()


def test_regime_factors_correct_underestimated_large_spreads(record_factory):
    rng = np.random.default_rng(0)
    spread = rng.lognormal(0, 0.5, 3 * HOURS_PER_YEAR)
    record = record_factory(rng.normal(0, spread**2))
    is_inside = is_inside_band(record, fit_band(record, coverage=0.95, spread=spread))
    assert is_inside[spread > np.quantile(spread, 0.9)].mean() > 0.9


def test_band_from_small_sample_exceeds_largest_observed_error(record_factory):
    record = record_factory(np.random.default_rng(0).normal(size=40))
    assert fit_band(record).upper.min() > np.abs(record.values).max()


def test_invalid_rows_do_not_widen_band(record_factory):
    record = record_factory(np.tile([0.1, -0.1, 0.1, 50], 200))
    assert fit_band(replace(record, is_valid=record.values < 1)).upper.max() < 1


def test_band_of_constant_record_includes_one_resolution_step(record_factory):
    record = record_factory(np.zeros(500), resolution=0.1)
    assert (fit_band(record, spread=0).upper > 0.1).all()


def test_band_is_nan_with_too_few_rows(record_factory):
    assert np.isnan(fit_band(record_factory(np.zeros(5)))).all()


@pytest.mark.parametrize("step_minutes", [1, 10, 15, 60])
def test_calibration_rows_are_a_quarter_of_every_hour_of_day(record_factory, step_minutes):
    record = record_factory(np.zeros(120 * 1440 // step_minutes), np.timedelta64(step_minutes, "m"))
    fraction_by_hour = select_calibration_rows(record).reshape(120, 24, -1).mean(axis=(0, 2))
    np.testing.assert_allclose(fraction_by_hour, 0.25, atol=0.06)
