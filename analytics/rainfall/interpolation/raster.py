"""Interpolation of one day's totals to a raster, for display on a map."""

from collections.abc import Sequence
from itertools import batched
from typing import NamedTuple

import numpy as np

from analytics.core.arrays import Floats
from analytics.core.series import Site
from analytics.numerics.distance import EARTH_RADIUS_KM, compute_distances_km
from analytics.rainfall.double_mass import DailyTotals
from analytics.rainfall.interpolation.variogram import SpatialVariogram

_MIN_GAUGES = 3
_MAX_GAUGES_PER_CELL = 12
# A cell gets a value only within this many gauge spacings of a gauge, or within the minimum radius.
_RADIUS_SPACINGS = 2
_MIN_RADIUS_KM = 5
_MAX_MERCATOR_LATITUDE = 85


class RainfallRaster(NamedTuple):
    """A square grid of totals, with the coordinates of its cell centres in degrees."""

    latitudes: Floats  # by row, from the south; evenly spaced in Web Mercator
    longitudes: Floats  # by column; they exceed 180 where the raster crosses the date line
    totals: Floats  # (rows, columns), in mm; NaN far from every gauge
    bounds: tuple[tuple[float, float], tuple[float, float]]  # (south, west), (north, east)


def interpolate_raster(
    sites: Sequence[Site], daily_totals: DailyTotals, day: np.datetime64, size: int = 96
) -> RainfallRaster | None:
    """Krige the totals of `day` to `size` by `size` cells; return None if too few gauges reported.

    The variogram is fitted to all days of `daily_totals`.
    """
    day_totals = daily_totals.totals[:, daily_totals.days == day.astype("M8[D]")]
    gauges = [
        gauge
        for gauge, site in enumerate(sites)
        if site.has_coordinates and np.isfinite(day_totals[gauge]).any()
    ]
    if len(gauges) < _MIN_GAUGES:
        return None
    gauge_sites = [sites[gauge] for gauge in gauges]
    nearest_distances = np.sort(compute_distances_km(gauge_sites, gauge_sites))[:, 1]
    radius_km = max(_RADIUS_SPACINGS * float(np.quantile(nearest_distances, 0.75)), _MIN_RADIUS_KM)
    latitude_axis, longitude_axis = _build_half_cell_axes(gauge_sites, radius_km, size)
    latitudes, longitudes = latitude_axis[1::2], longitude_axis[1::2]

    cell_latitudes, cell_longitudes = np.repeat(latitudes, size), np.tile(longitudes, size)
    cell_sites = [
        Site("", latitude, longitude)
        for latitude, longitude in zip(
            cell_latitudes.tolist(), cell_longitudes.tolist(), strict=True
        )
    ]
    # One row of cells at a time, to bound the size of the distance matrix.
    is_in_range = np.concatenate(
        [
            compute_distances_km(row_sites, gauge_sites).min(axis=1) < radius_km
            for row_sites in batched(cell_sites, size, strict=True)
        ]
    )
    variogram = SpatialVariogram.fit(sites, daily_totals.totals)
    kriging = variogram.build_kriging_interpolator(gauge_sites, day_totals[gauges, 0])
    totals = np.full(len(cell_sites), np.nan)
    totals[is_in_range], _ = kriging.execute(
        "points",
        cell_longitudes[is_in_range],
        cell_latitudes[is_in_range],
        backend="C",
        n_closest_points=min(_MAX_GAUGES_PER_CELL, len(gauges)),
    )
    south_west = float(latitude_axis[0]), float(longitude_axis[0])
    north_east = float(latitude_axis[-1]), float(longitude_axis[-1])
    return RainfallRaster(
        latitudes, longitudes, totals.clip(0).reshape(size, size), (south_west, north_east)
    )


def _build_half_cell_axes(
    sites: Sequence[Site], margin_km: float, size: int
) -> tuple[Floats, Floats]:
    """Return 2 * size + 1 latitudes and longitudes, alternating cell edges and cell centres."""
    latitudes, longitudes = np.array([[site.latitude, site.longitude] for site in sites], float).T
    if np.ptp(longitudes % 360) < np.ptp(longitudes) - 1:  # the sites straddle the date line
        longitudes %= 360
    margins = np.degrees(margin_km / EARTH_RADIUS_KM) * np.array([-1, 1])
    latitude_bounds = np.array([latitudes.min(), latitudes.max()]) + margins
    radian_bounds = np.radians(
        latitude_bounds.clip(-_MAX_MERCATOR_LATITUDE, _MAX_MERCATOR_LATITUDE)
    )
    min_mercator_y, max_mercator_y = np.arcsinh(np.tan(radian_bounds))
    mercator_y = np.linspace(min_mercator_y, max_mercator_y, 2 * size + 1)
    longitude_margins = margins / np.cos(np.abs(radian_bounds).max())
    west, east = np.array([longitudes.min(), longitudes.max()]) + longitude_margins
    return np.degrees(np.arctan(np.sinh(mercator_y))), np.linspace(west, east, 2 * size + 1)
