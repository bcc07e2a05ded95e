"""Simulated wave records, and Wavix weights fitted to them."""

import pytest

from analytics.core.settings import Settings
from analytics.forecasting.wavix import estimator
from analytics.simulation.datasets.buoys import simulate_waves
from benchmarks.waves import link_predictors
from tests.analytics.helpers import END
from tests.analytics.sea_fixtures import build_record


@pytest.fixture(scope="package")
def true_series():
    """240 fault-free days at W1 to W4. W2 reports at 40 minutes past the hour, W3 half-hourly."""
    return simulate_waves(END, days=240, include_faults=False).true_series


def build_linked_records(true_series, variable):
    """Return each station's record of `variable`, with the other stations as predictors."""
    return link_predictors(
        [build_record(series) for key, series in true_series.items() if key.variable == variable]
    )


@pytest.fixture(scope="package")
def heights(true_series):
    return build_linked_records(true_series, "wave_height")


@pytest.fixture(scope="package")
def directions(true_series):
    return build_linked_records(true_series, "wave_direction")


@pytest.fixture(scope="package")
def fits(heights):
    """The weights of each of `heights`, fitted on its first half."""
    training_records = [record.select_rows(slice(len(record.times) // 2)) for record in heights]
    return estimator.fit(training_records, [], Settings())
