"""A fault-free network of five hourly gauges and one daily gauge, and its model."""

import numpy as np
import pytest

from analytics.core.settings import Settings
from analytics.pipeline import fit_model
from analytics.simulation.datasets.rainfall import simulate_rainfall
from tests.analytics.helpers import END
from tests.analytics.rainfall.preprocessing.helpers import build_mixed_network


@pytest.fixture(scope="session")
def mixed_gauges():
    return build_mixed_network(simulate_rainfall(END, 300, 6, include_faults=False).series)


@pytest.fixture(scope="session")
def mixed_model(mixed_gauges):
    return fit_model(mixed_gauges, Settings(rain={"day_starts": 9}), include_live=True)


@pytest.fixture(scope="session")
def storm_row(mixed_gauges):
    """The first hourly row of the wettest day after day 50."""
    return 24 * int(np.argmax(mixed_gauges[-1].values[50:]) + 50)
