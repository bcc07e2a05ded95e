"""The values of a radar grid as flat arrays, so that many files join before a split by cell."""

from collections.abc import Iterator, Sequence
from typing import NamedTuple

import numpy as np

from analytics.core.arrays import Floats, Ints, Mask, Times
from analytics.core.channels import format_cell_name
from analytics.core.series import Site

MAX_CELLS = 200_000
EMPTY_GRID_NOTE = "the map holds no vectors"  # not an error: hourly files continue in an outage
_STEPS_PER_DEGREE = 100_000  # cell IDs have the same resolution as cell names
_LONGITUDE_STEP_COUNT = 360 * _STEPS_PER_DEGREE


class GridValues(NamedTuple):
    """One variable of one grid, with a row for each value."""

    station: str
    variable: str
    unit: str  # the unit in the source file
    cell_ids: Ints  # from `encode_cell_ids`
    times: Times  # UTC
    values: Floats  # in the canonical unit; NaN where unreadable


def is_valid_position(latitudes: Floats, longitudes: Floats) -> Mask:
    """Return a mask of the positions that are valid in degrees. Longitudes may run to 360."""
    return (np.abs(latitudes) <= 90) & (longitudes >= -180) & (longitudes <= 360)


def encode_cell_ids(latitudes: Floats, longitudes: Floats) -> Ints:
    """Encode each position, in degrees, as one integer."""
    latitude_steps = np.rint(latitudes * _STEPS_PER_DEGREE).astype(np.int64)
    longitude_steps = np.rint(longitudes * _STEPS_PER_DEGREE).astype(np.int64)
    return latitude_steps * _LONGITUDE_STEP_COUNT + longitude_steps % _LONGITUDE_STEP_COUNT


def compute_grid_centre(cell_ids: Ints) -> Site:
    """Return the mean position of the cells, with a circular mean for the longitude."""
    latitudes, longitudes = _decode_cell_ids(cell_ids)
    mean_longitude = np.angle(np.exp(1j * np.radians(longitudes)).mean(), deg=True)
    return Site(
        latitude=round(float(latitudes.mean()), 5), longitude=round(float(mean_longitude), 5)
    )


def split_by_cell(grids: Sequence[GridValues]) -> Iterator[tuple[str, Times, Floats]]:
    """Return each cell's name, sorted times and values. `grids` share a station and variable."""
    cell_ids = np.concatenate([grid.cell_ids for grid in grids])
    times = np.concatenate([grid.times for grid in grids])
    order = np.lexsort((times.view(np.int64), cell_ids))
    cell_ids, times = cell_ids[order], times[order]
    values = np.concatenate([grid.values for grid in grids])[order]
    boundaries = np.flatnonzero(np.diff(cell_ids)) + 1
    names = map(format_cell_name, *_decode_cell_ids(cell_ids[np.r_[0, boundaries]]), strict=False)
    return zip(names, np.split(times, boundaries), np.split(values, boundaries), strict=True)


def _decode_cell_ids(cell_ids: Ints) -> tuple[Floats, Floats]:
    """Return the latitudes and the longitudes (0 to 360) of the cells."""
    latitude_steps, longitude_steps = np.divmod(cell_ids, _LONGITUDE_STEP_COUNT)
    return latitude_steps / _STEPS_PER_DEGREE, longitude_steps / _STEPS_PER_DEGREE
