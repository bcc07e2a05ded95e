"""Factories of estimator inputs."""

import numpy as np
import pytest

from analytics.core.series import Key
from analytics.forecasting.base import EstimatorInput
from analytics.simulation.datasets.rivers import simulate_rivers

END = np.datetime64("2024-06-01", "us")
HOUR = np.timedelta64(1, "h")


@pytest.fixture(scope="session")
def record_factory():
    """A function that wraps values in a water level record: hourly, and valid unless NaN."""

    def build_record(values, step=HOUR, times=None, station="A", resolution=0.01):
        values = np.asarray(values, float)
        times = END + np.arange(len(values)) * step if times is None else times
        return EstimatorInput(
            Key(station, "water_level"), times, values, ~np.isnan(values), step, resolution
        )

    return build_record


@pytest.fixture(scope="session")
def gauge_factory(record_factory):
    """A function that simulates fault-free records of river (R1...) and tide (T1...) gauges."""

    def simulate_records(*stations, days=150, step=HOUR):
        true_series = simulate_rivers(END, days, step, include_faults=False).true_series
        selected = (true_series[Key(station, "water_level")] for station in stations)
        return [
            record_factory(series.values, step, series.times, series.key.station)
            for series in selected
        ]

    return simulate_records
