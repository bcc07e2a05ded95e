"""Rule checks of single vectors (limits, radar geometry) and of entire maps."""

from dataclasses import dataclass
from typing import Annotated

import numpy as np

from analytics.core.arrays import Floats, Ints
from analytics.core.assessment import FaultKind
from analytics.core.channels import CURRENT_COMPONENTS
from analytics.core.limits import get_effective_limits
from analytics.core.schema import Stored
from analytics.core.settings import Currents
from analytics.core.variables import get_variable
from analytics.currents.grid import Grid
from analytics.currents.lattice import RADIUS_CELLS
from analytics.currents.vector_field import MISSING_VECTOR, CurrentMaps, VectorField
from analytics.rules.checks import compute_hourly_rates

CONTEXT_STEPS = 2  # steps on each side of a map that `check_maps` reads
MIN_MAP_VECTORS = 20  # for the checks of an entire map
_RADAR_RESOLUTION = 0.025  # m/s; the lower bound of both `GridScales`
_MAX_ROUGHNESS_RATIO = 4  # of a map's roughness to the grid's
_MAX_JUMP_RATIO = 3  # of a map's median jump to the grid's change_scale
_MIN_REPEATED_FRACTION = 0.95  # of the vectors of a stuck map


@dataclass(frozen=True)
class GridScales:
    """Median magnitudes of the differences between vectors, in m/s."""

    change_scale: Annotated[float, Stored("temporal")]  # between consecutive steps
    roughness: Annotated[float, Stored("spatial")]  # between adjacent cells

    @classmethod
    def from_maps(cls, maps: CurrentMaps) -> GridScales:
        """Measure both scales. With too few consecutive vectors, use twice the roughness."""
        [roughness] = _compute_row_medians(_compute_spatial_differences(maps).reshape(1, -1))
        roughness = float(np.fmax(roughness, _RADAR_RESOLUTION))
        [change] = _compute_row_medians(np.abs(np.diff(maps.values, axis=0)).reshape(1, -1))
        change_scale = 2 * roughness if np.isnan(change) else max(change, _RADAR_RESOLUTION)
        return cls(float(change_scale), roughness)


def check_vectors(grid: Grid, maps: CurrentMaps, settings: Currents) -> Ints:
    """Return the `FaultKind` that the rules give each vector, with shape (steps, cells + 1)."""
    gdop, radial_counts = maps.geometry
    has_high_gdop = gdop > np.float32(settings.most_gdop)
    kinds = np.zeros(maps.values.shape, np.int8, order="F")  # the loop below writes by cell
    kinds[has_high_gdop | (radial_counts < settings.fewest_radials)] = FaultKind.GEOMETRY
    kinds[np.abs(maps.values) > settings.top_speed] = FaultKind.LIMIT
    kinds[np.isnan(maps.values)] = FaultKind.GAP
    component_counts = np.zeros_like(kinds)
    is_malformed = np.zeros_like(kinds, bool)
    for name in CURRENT_COMPONENTS:
        variable = get_variable(name)
        for cell, series, steps in grid.iterate_cell_series(name):
            values = series.values
            minimum, maximum, max_rate = get_effective_limits(variable, series.limits, series.times)
            if series.limits.rate or series.limits.seasons:
                rates = compute_hourly_rates(series.times, values)
                kinds[steps[rates > max_rate], cell] = FaultKind.RATE
            kinds[steps[(values < minimum) | (values > maximum)], cell] = FaultKind.LIMIT
            component_counts[steps[np.isfinite(values)], cell] += 1
            is_malformed[steps[series.is_malformed], cell] = True
    kinds[is_malformed | (component_counts == 1)] = FaultKind.MALFORMED
    return np.ascontiguousarray(kinds)


def check_maps(maps: CurrentMaps, scales: GridScales, is_live: bool) -> Ints:
    """Return each map's `FaultKind`: STUCK if repeated, NOISE if rough, SPIKE if displaced.

    A map is displaced if it differs from two reference maps by much more than they differ from each
    other. These are the previous and the next map, or in live mode the two previous maps.
    """
    values = maps.values
    previous = _shift_steps(values, 1)
    reference = _shift_steps(values, 2 if is_live else -1)
    changes = np.abs(values - previous)
    jumps = np.minimum(changes, np.abs(values - reference)) - np.abs(reference - previous)
    pair_counts = np.isfinite(changes).sum(axis=1)
    is_repeated = (changes == 0).sum(axis=1) >= _MIN_REPEATED_FRACTION * pair_counts
    roughness = _compute_row_medians(_compute_spatial_differences(maps))
    return np.select(
        [
            is_repeated & (pair_counts >= MIN_MAP_VECTORS),
            roughness > _MAX_ROUGHNESS_RATIO * scales.roughness,
            _compute_row_medians(jumps) > _MAX_JUMP_RATIO * scales.change_scale,
        ],
        [FaultKind.STUCK, FaultKind.NOISE, FaultKind.SPIKE],
    )


def _compute_spatial_differences(maps: CurrentMaps) -> Floats:
    """Return the magnitude of each vector's difference from the next along the first axis."""
    next_cells = np.append(maps.neighbour_index[:, RADIUS_CELLS + 1, RADIUS_CELLS], -1)
    return np.abs(maps.values - maps.values[:, next_cells])


def _shift_steps(values: VectorField, lag: int) -> VectorField:
    """Return the vectors `lag` steps earlier; NaN where that is out of range."""
    shifted = np.roll(values, lag, axis=0)
    shifted[slice(lag) if lag > 0 else slice(lag, None)] = MISSING_VECTOR
    return shifted


def _compute_row_medians(values: Floats) -> Floats:
    """Return the median of each row's finite values; NaN with fewer than `MIN_MAP_VECTORS`."""
    medians = np.full(len(values), np.nan)
    is_usable = np.isfinite(values).sum(axis=1) >= MIN_MAP_VECTORS
    medians[is_usable] = [np.median(row[np.isfinite(row)]) for row in values[is_usable]]
    return medians
