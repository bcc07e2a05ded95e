"""Tests of fitting and predicting all bands of a series."""

import subprocess
import sys
from dataclasses import replace

import numpy as np
import pytest

from analytics.core.progress import ignore_progress
from analytics.core.series import Key
from analytics.core.settings import Settings
from analytics.forecasting import bands
from analytics.forecasting.bands import INSUFFICIENT_HISTORY_REASON, fit_bands, predict_bands
from analytics.forecasting.calibration import select_calibration_rows
from analytics.forecasting.temporal import statistical

ESTIMATOR_NAMES = ["horizontal", "longitudinal", "statistical"]


@pytest.fixture(scope="module")
def records(gauge_factory):
    return gauge_factory("R2", "T1", days=400)


@pytest.fixture(scope="module")
def fits(records):
    history = [record.select_rows(slice(7200)) for record in records]
    return fit_bands(history, Settings(band_coverage=0.95), ignore_progress)[0]


def test_each_band_reaches_requested_coverage_in_test_period(records, fits):
    bands_by_key = predict_bands(fits, records, ignore_progress)
    for record in records:
        assert list(bands_by_key[record.key]) == ESTIMATOR_NAMES
        for band in bands_by_key[record.key].values():
            is_inside = (band.lower <= record.values) & (record.values <= band.upper)
            assert 0.9 < is_inside[7200:].mean() < 0.99


def test_spike_is_outside_all_three_bands(records, fits):
    for record in records:
        spiked = replace(record, values=record.values.copy())
        spiked.values[9000] += 3
        bands_by_name = predict_bands(fits, [spiked], ignore_progress)[record.key]
        assert len(bands_by_name) == 3
        assert all(band.upper[9000] < spiked.values[9000] for band in bands_by_name.values())


def test_batched_prediction_equals_unbatched_prediction(records, fits, monkeypatch):
    tide = records[1]
    expected = predict_bands(fits, [tide], ignore_progress)[tide.key]
    monkeypatch.setattr(bands, "PREDICTION_BATCH_ROWS", 1000)
    for name, band in predict_bands(fits, [tide], ignore_progress)[tide.key].items():
        np.testing.assert_allclose(band, expected[name], atol=1e-5)


def test_two_weeks_of_one_station_suffice_for_every_band(gauge_factory):
    [tide] = gauge_factory("T1", days=14)
    fits, skip_reasons = fit_bands([tide], Settings(), ignore_progress)
    assert (list(fits[tide.key]), skip_reasons) == (ESTIMATOR_NAMES, {})


def test_estimators_with_insufficient_history_are_reported(record_factory, gauge_factory):
    [one_day] = gauge_factory("T1", days=1, step=np.timedelta64(10, "m"))
    empty = record_factory([])
    fits, skip_reasons = fit_bands([one_day, empty], Settings(), ignore_progress)
    assert skip_reasons == {
        one_day.key: {"horizontal": INSUFFICIENT_HISTORY_REASON},
        empty.key: dict.fromkeys(ESTIMATOR_NAMES, INSUFFICIENT_HISTORY_REASON),
    }
    assert list(predict_bands(fits, [one_day], ignore_progress)[one_day.key]) == ESTIMATOR_NAMES[1:]


def test_series_without_weights_gets_no_bands(records, fits):
    unfitted = replace(records[0], key=Key("new", "water_level"))
    assert predict_bands(fits, [unfitted], ignore_progress) == {unfitted.key: {}}


def test_refit_reuses_previous_ensemble_members(records, fits):
    refits, _ = fit_bands(records, Settings(), ignore_progress, previous=fits)
    old_members, new_members = (
        band_weights[records[0].key]["longitudinal"]["members"] for band_weights in (fits, refits)
    )
    assert (old_members[:, None] == new_members).all(axis=2).sum() >= 2


def test_calibration_rows_are_excluded_from_training(records, monkeypatch):
    record = records[0].select_rows(slice(200))
    training_records = []

    def capture_records(records, previous, settings):
        training_records.extend(records)
        return [None]

    monkeypatch.setattr(statistical, "fit", capture_records)
    fit_bands([record], Settings(), ignore_progress)
    np.testing.assert_array_equal(training_records[0].is_valid, ~select_calibration_rows(record))


def test_importing_bands_does_not_import_torch():
    code = "import sys, analytics.forecasting.bands; sys.exit('torch' in sys.modules)"
    assert subprocess.run([sys.executable, "-c", code], check=False).returncode == 0
