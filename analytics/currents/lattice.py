"""Inference of a grid's lattice from its cell coordinates, which may be rotated and unordered."""

from dataclasses import dataclass
from typing import Annotated

import numpy as np
from scipy.spatial import KDTree

from analytics.core.arrays import Floats, Ints
from analytics.core.schema import Stored
from analytics.numerics.circular import wrap_angle_difference

RADIUS_CELLS = 4  # of the neighbour index, along each axis
_POSITION_TOLERANCE = 0.45  # between a cell and its lattice point, in cell spacings
_NEAREST_CELL_COUNT = 8
_MAX_ALIGNMENT_SINE = 0.2  # of the angle between an axis and a neighbour that lies along it
_DEFAULT_SPACING_DEGREES = 0.01  # of a grid with a single cell


@dataclass(frozen=True, eq=False)
class Lattice:
    """The two axes along which the cells of a grid are regularly spaced."""

    # One row per axis: the degrees north and east from a cell to the next.
    basis_vectors: Annotated[Floats, Stored("steps")]

    @classmethod
    def from_coordinates(cls, coordinates: Floats) -> Lattice:
        """Infer the axes from the typical direction and distance of each cell's nearest cells.

        `coordinates` has shape (cells, 2): latitude and longitude in degrees.
        """
        if len(coordinates) < 2:
            return cls(np.eye(2) * _DEFAULT_SPACING_DEGREES)
        longitude_scale = np.cos(np.radians(coordinates[:, 0].mean()))
        latitudes, longitudes = _unwrap_longitudes(coordinates).T
        positions = longitudes * longitude_scale + 1j * latitudes
        points = np.c_[positions.real, positions.imag]
        ranks = range(2, min(len(points), _NEAREST_CELL_COUNT + 1) + 1)  # rank 1 is the cell itself
        _, nearest = KDTree(points).query(points, ranks)
        displacements = positions[nearest] - positions[:, None]
        distances = np.abs(displacements)
        # The fourth power maps the four directions of a rectangular lattice to a single one.
        directions = displacements[:, 0] / distances[:, 0]
        first_axis = np.exp(1j * np.angle(np.sum(directions**4)) / 4)
        basis_vectors = []
        for axis in (first_axis, 1j * first_axis):
            is_aligned = np.abs((displacements / axis).imag) < _MAX_ALIGNMENT_SINE * distances
            spacings = np.where(is_aligned, distances, np.inf).min(axis=1)
            spacings = spacings[np.isfinite(spacings)] if is_aligned.any() else distances[:, 0]
            basis_vector = axis * np.quantile(spacings, 0.25)
            basis_vectors.append([basis_vector.imag, basis_vector.real / longitude_scale])
        return cls(np.array(basis_vectors))

    def build_neighbour_index(self, coordinates: Floats) -> Ints:
        """Return the index of the cell at each lattice offset from each cell.

        Entry [cell, RADIUS_CELLS + row, RADIUS_CELLS + column] is the cell at that offset along the
        two axes. Where there is none, it is `len(coordinates)`, the index of the padding cell.
        """
        points = _unwrap_longitudes(coordinates) @ np.linalg.inv(self.basis_vectors)
        axis_offsets = slice(-RADIUS_CELLS, RADIUS_CELLS + 1)
        offsets = np.moveaxis(np.mgrid[axis_offsets, axis_offsets], 0, -1)
        _, indices = KDTree(points).query(
            points[:, None, None] + offsets, distance_upper_bound=_POSITION_TOLERANCE
        )
        return indices.astype(np.int32)


def _unwrap_longitudes(coordinates: Floats) -> Floats:
    """Make longitudes relative to the first cell's, because a grid may cross the date line."""
    return np.c_[coordinates[:, 0], wrap_angle_difference(coordinates[:, 1] - coordinates[0, 1])]
