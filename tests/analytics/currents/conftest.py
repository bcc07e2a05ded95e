"""A simulated radar grid of 8 by 10 cells and 110 hourly maps, with its model and results."""

import pytest

from analytics.currents.grid import Grid, parse_cell_coordinates
from analytics.currents.lattice import Lattice
from analytics.pipeline import assess_window, fit_model
from analytics.simulation.datasets.currents import simulate_currents


@pytest.fixture(scope="session")
def radar():
    return simulate_currents(8, 10, 110)


@pytest.fixture(scope="session")
def radar_model(radar):
    return fit_model(radar.series, include_live=True)


@pytest.fixture(scope="session")
def radar_assessments(radar, radar_model):
    return assess_window(radar_model, radar.series)


@pytest.fixture(scope="session")
def clean_series(radar):
    """The two components of each cell, without faults or gaps."""
    return list(radar.true_series.values())


@pytest.fixture(scope="session")
def clean_maps(clean_series):
    grid = Grid.from_series(clean_series, outage_steps=0)
    return grid.build_maps(Lattice.from_coordinates(parse_cell_coordinates(grid.cells)))


@pytest.fixture(scope="session")
def estimators(radar_model):
    return radar_model.grids["RADAR"].delayed_detector.estimators
