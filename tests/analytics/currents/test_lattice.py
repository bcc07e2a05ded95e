"""Tests of the neighbour index that is inferred from cell coordinates."""

import numpy as np
import pytest

from analytics.currents.lattice import RADIUS_CELLS, Lattice


@pytest.mark.parametrize(
    ("rotation", "longitude", "aspect_ratio"),
    [(0, 4, 1), (0.5, 4, 1), (0, 179.95, 1.4)],
    ids=["square", "rotated", "rectangular across the date line"],
)
def test_neighbour_index_follows_the_lattice(rotation, longitude, aspect_ratio):
    rows, columns = np.mgrid[:9, :9].reshape(2, -1)
    positions = 0.02 * (rows * aspect_ratio + 1j * columns) * np.exp(1j * rotation)
    longitudes = (longitude + 2 * positions.real + 180) % 360 - 180
    coordinates = np.c_[60 + positions.imag, longitudes]
    corner_cell, centre_cell, padding_cell = 0, 40, 81

    neighbour_index = Lattice.from_coordinates(coordinates).build_neighbour_index(coordinates)

    assert sorted(neighbour_index[centre_cell].ravel()) == list(range(81))
    adjacent = slice(RADIUS_CELLS - 1, RADIUS_CELLS + 2)
    adjacent_cells = neighbour_index[centre_cell, adjacent, adjacent]
    assert sorted(adjacent_cells.ravel()) == [30, 31, 32, 39, 40, 41, 48, 49, 50]
    assert (neighbour_index[corner_cell] != padding_cell).sum() == 5 * 5
