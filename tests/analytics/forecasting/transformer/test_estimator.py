"""Tests of the transformer estimator, on simulated air pressure."""

from dataclasses import replace

import numpy as np
import pytest
from torch import nn

from analytics.core.progress import ignore_progress
from analytics.core.series import Key
from analytics.core.settings import Settings, TransformerConfig
from analytics.forecasting.bands import fit_bands, predict_bands
from analytics.forecasting.transformer import estimator
from analytics.forecasting.transformer.module import TransformerBiLstm
from analytics.numerics import rolling
from analytics.simulation.datasets.buoys import simulate_buoys
from tests.analytics.helpers import END
from tests.analytics.sea_fixtures import build_record, mask_rows

PRESSURE = Key("M1", "air_pressure")


@pytest.fixture(scope="module")
def pressure():
    """200 days of half-hourly values, with another buoy as the predictor."""
    true_series = simulate_buoys(END, days=200, include_faults=False).true_series
    return build_record(true_series[PRESSURE], true_series[Key("M2", "air_pressure")])


@pytest.fixture(scope="module")
def weights(pressure):
    return estimator.fit([pressure.select_rows(slice(7200))], [None], Settings())


def test_default_module_has_layers_of_paper():
    module = TransformerBiLstm(TransformerConfig())
    assert module.embedding.out_features == 32
    assert isinstance(module.encoder[0], nn.TransformerEncoderLayer)
    assert (module.lstm.num_layers, module.lstm.bidirectional) == (2, True)
    assert (module.output.in_features, module.output.out_features) == (64, 1)


def test_prediction_has_lower_error_than_linear_interpolation(pressure, weights):
    test_record = pressure.select_rows(slice(7200, None))
    [(centre, _)] = estimator.predict(weights, [test_record])
    values = test_record.values
    interpolated = (rolling.shift_values(values, 1) + rolling.shift_values(values, -1)) / 2
    assert np.std((centre - values)[1:-1]) < np.std((interpolated - values)[1:-1])


def test_predictor_reduces_imputation_error(pressure, weights):
    gap_rows = np.flatnonzero(np.arange(2400) % 100 >= 70)[:-30]
    test_record = pressure.select_rows(slice(7200, None))
    masked = mask_rows(test_record, gap_rows)
    interpolated = np.interp(
        np.arange(2400), np.flatnonzero(masked.is_valid), masked.values[masked.is_valid]
    )
    imputed = estimator.impute_gaps(weights * 2, [masked, replace(masked, predictors=())])
    error_with_predictor, error_without_predictor, interpolation_error = (
        np.abs(values - test_record.values)[gap_rows].mean() for values in (*imputed, interpolated)
    )
    assert error_with_predictor < 0.8 * min(error_without_predictor, interpolation_error)


def test_prediction_follows_hurricane_outside_training_range(pressure, weights):
    record = pressure.select_rows(slice(7200, 7600))
    hurricane = replace(
        record, values=record.values - 55 / (1 + ((np.arange(400) - 200) / 12) ** 2)
    )
    [(centre, spread)] = estimator.predict(weights, [hurricane])
    assert hurricane.values.min() < pressure.values.min() - 10
    assert (np.abs(centre - hurricane.values) < 3 * spread)[100:300].all()


def test_predictors_of_same_station_come_first():
    same_station, other_station = Key("M1", "wind_speed"), Key("M2", "air_pressure")
    selection = estimator.select_predictors(
        PRESSURE, [other_station, same_station], Settings(), {other_station, same_station}
    )
    assert selection == ([same_station, other_station], "")


def test_sigmas_setting_gives_constant_width_band(pressure):
    record = pressure.select_rows(slice(600))
    band_weights, _ = fit_bands([record], Settings(buoys={"sigmas": 3}), ignore_progress)
    band = predict_bands(band_weights, [record], ignore_progress)[PRESSURE]["transformer"]
    sigma = np.std(record.values - band.centre)
    assert np.ptp(band.upper - band.centre) < 1e-9
    assert band.upper[0] - band.centre[0] == pytest.approx(3 * sigma, rel=0.1)
