"""Tests of the hyperparameter search for the transformer estimator."""

import numpy as np
import pytest

from analytics.continuous.training.tuning import tune_hyperparameters
from analytics.core.settings import Settings, TransformerConfig
from analytics.forecasting.transformer import tuning
from analytics.simulation.datasets.buoys import simulate_buoys
from tests.analytics.helpers import END, build_series

PRESSURE_SERIES = [
    series
    for series in simulate_buoys(END, days=15).series
    if series.key.variable == "air_pressure"
]


def test_tuning_replaces_unstable_config_and_preserves_other_settings():
    unstable_config = TransformerConfig(rate=0.1, gamma=1, epochs=4, encoders=3)
    settings = Settings(
        relatives=3, buoys={"nets": {"air_pressure": unstable_config}, "cleaning": "paper"}
    )
    progress_calls = []
    tuned = tune_hyperparameters(
        PRESSURE_SERIES, settings, lambda *call: progress_calls.append(call), trial_count=2
    )
    assert tuned.buoys.nets["air_pressure"].rate < 0.1
    assert tuning.replace_transformer_config(tuned, "air_pressure", unstable_config) == settings
    assert Settings.model_validate_json(tuned.model_dump_json()) == tuned
    assert progress_calls[-1] == ("Tuning air pressure", 2, 2)


def test_tuning_keeps_initial_config_if_no_trial_has_lower_loss(monkeypatch):
    monkeypatch.setattr(tuning, "_SEARCH_SPACE", {"rate": [0.1], "gamma": [1], "epochs": [3]})
    tuned = tune_hyperparameters(PRESSURE_SERIES, Settings(), trial_count=1)
    assert tuned.buoys.nets == {"air_pressure": TransformerConfig()}


def test_tuning_rejects_network_without_weather_series():
    with pytest.raises(ValueError, match="no weather series"):
        tune_hyperparameters([build_series(np.arange(500.0))], Settings())
