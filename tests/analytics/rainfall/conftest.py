"""A simulated network of 12 daily rain gauges with injected faults, its model and its results."""

import pytest

from analytics.pipeline import assess_window, fit_model
from analytics.simulation.datasets.rainfall import simulate_rainfall
from tests.analytics.helpers import END


@pytest.fixture(scope="session")
def rain_network():
    return simulate_rainfall(END)


@pytest.fixture(scope="session")
def rain_model(rain_network):
    return fit_model(rain_network.series, include_live=True)


@pytest.fixture(scope="session")
def rain_assessments(rain_network, rain_model):
    return assess_window(rain_model, rain_network.series)


@pytest.fixture(scope="session")
def clean_gauges(rain_network):
    """The series of `rain_network` without faults or gaps."""
    return list(rain_network.true_series.values())
