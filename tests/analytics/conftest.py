"""Session fixtures: a simulated river network, its model and its results."""

import pytest

from analytics.pipeline import assess_window, fit_model
from analytics.simulation.datasets.rivers import simulate_rivers
from tests.analytics.helpers import END


@pytest.fixture(scope="session")
def simulated():
    """River and tide gauges with known faults."""
    return simulate_rivers(END)


@pytest.fixture(scope="session")
def model(simulated):
    return fit_model(simulated.series, include_live=True)


@pytest.fixture(scope="session")
def results(simulated, model):
    """The delayed-mode assessments of `simulated`."""
    return assess_window(model, simulated.series)


@pytest.fixture(scope="session")
def river(simulated):
    """The river's gauges without faults."""
    return [series for key, series in simulated.true_series.items() if key.station[0] in "RB"]
