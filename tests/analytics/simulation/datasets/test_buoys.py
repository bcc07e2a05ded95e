"""Tests of the simulated buoy networks, and of the whole pipeline on them."""

from dataclasses import replace

import numpy as np
import pytest

from analytics.core.assessment import Flag
from analytics.core.series import Key
from analytics.forecasting.base import decode_predictor_keys
from analytics.model import NetworkModel
from analytics.numerics import circular
from analytics.pipeline import assess_window, fit_model
from analytics.simulation.datasets.buoys import simulate_buoys, simulate_waves
from tests.analytics.helpers import DAY, END, MINUTE, assert_assessments_equal

IMPUTING_ESTIMATORS = {"air_pressure": "transformer", "wave_height": "wavix"}
BUOYS = simulate_buoys(END)
WAVES = simulate_waves(END, days=30)
NETWORK = [
    series for series in BUOYS.series + WAVES.series if series.key.variable in IMPUTING_ESTIMATORS
]
FAULTS = [
    fault for fault in BUOYS.faults + WAVES.faults if fault.key.variable in IMPUTING_ESTIMATORS
]


@pytest.fixture(scope="module")
def model():
    return NetworkModel.from_bytes(fit_model(NETWORK, include_live=True).to_bytes())


@pytest.fixture(scope="module")
def results(model):
    return assess_window(model, NETWORK)


@pytest.mark.parametrize("network", [BUOYS, WAVES], ids=["buoys", "waves"])
def test_measured_series_differs_from_true_series_only_in_faults(network):
    for series in network.series:
        true_series = network.true_series[series.key]
        is_in_fault = np.zeros(len(true_series.times), bool)
        for fault in network.faults:
            if fault.key == series.key:
                is_in_fault |= (fault.start <= true_series.times) & (true_series.times <= fault.end)
        values = np.full(len(is_in_fault), np.nan)
        values[np.isin(true_series.times, series.times)] = series.values
        np.testing.assert_array_equal(values[~is_in_fault], true_series.values[~is_in_fault])
        assert (values != true_series.values)[is_in_fault].sum() >= 0.8 * is_in_fault.sum()


def test_w2_directions_cross_north_and_are_reported_at_minute_40():
    directions = WAVES.true_series[Key("W2", "wave_direction")]
    assert np.abs(np.diff(directions.values)).max() > 340
    assert np.abs(circular.wrap_angle_difference(np.diff(directions.values))).max() < 40
    assert (directions.times.astype("M8[m]").astype(int) % 60 == 40).all()


def test_imputing_estimator_replaces_horizontal_band(results):
    for key, result in results.items():
        assert set(result.bands) == {
            IMPUTING_ESTIMATORS[key.variable],
            "longitudinal",
            "statistical",
            "network",
        }


@pytest.mark.parametrize(
    "fault", FAULTS, ids=lambda fault: f"{fault.key.station}-{fault.kind.name}"
)
def test_each_fault_is_flagged_and_gets_accurate_suggestion(results, fault):
    result = results[fault.key]
    true_values = (BUOYS.true_series | WAVES.true_series)[fault.key].values
    is_in_fault = (fault.start <= result.times) & (result.times <= fault.end)
    assert (result.flag[is_in_fault] >= Flag.SUSPECT).mean() > 0.8
    assert np.nanmean(np.abs(result.suggested - true_values)[is_in_fault]) < 0.2 * true_values.std()


def test_imputing_estimators_affect_suggested_values(model, results):
    without_ensemble = assess_window(
        replace(model, continuous=replace(model.continuous, ensemble_weights={})), NETWORK
    )
    for key in (Key("M1", "air_pressure"), Key("W2", "wave_height")):
        assert np.nanmax(np.abs(without_ensemble[key].suggested - results[key].suggested)) > 0.005


def test_links_of_wave_series_are_its_wavix_predictors(model):
    key = Key("W4", "wave_height")
    links = [link for link in model.links if link.target == key]
    weights = model.continuous.band_weights[key]["wavix"]
    assert [link.source for link in links] == decode_predictor_keys(weights)
    assert [link.weight for link in links] == weights["predictor_weights"].tolist()


def test_live_results_do_not_depend_on_later_values(model):
    start = END - 20 * DAY
    full_results = assess_window(model, NETWORK, live_start=start)
    assert np.isfinite(full_results[Key("W4", "wave_height")].bands["wavix"].centre[-50:]).all()
    assert np.isfinite(
        full_results[Key("M2", "air_pressure")].bands["transformer"].centre[-50:]
    ).all()
    for fault in FAULTS[1:4:2]:
        end = fault.end - 95 * MINUTE
        truncated_results = assess_window(
            model, [series.select_time_range(None, end) for series in NETWORK], live_start=start
        )
        for key, result in truncated_results.items():
            assert_assessments_equal(
                result, full_results[key].select_rows(slice(len(result.times)))
            )
