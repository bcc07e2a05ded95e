"""Distances on the sphere, valid at any latitude and across the date line."""

from collections.abc import Sequence

import numpy as np

from analytics.core.arrays import Floats
from analytics.core.series import Site

EARTH_RADIUS_KM = 6371.0
MIN_DISTANCE_KM = 0.1


def compute_distances_km(sites: Sequence[Site], other_sites: Sequence[Site]) -> Floats:
    """Return (sites, other sites) great-circle distances; NaN where coordinates are missing."""
    latitude, longitude = _convert_to_radians(sites)[..., None]
    other_latitude, other_longitude = _convert_to_radians(other_sites)
    haversine = np.sin((latitude - other_latitude) / 2) ** 2
    haversine += (
        np.cos(latitude) * np.cos(other_latitude) * np.sin((longitude - other_longitude) / 2) ** 2
    )
    return np.asarray(2 * EARTH_RADIUS_KM * np.arcsin(np.sqrt(haversine.clip(0, 1))))


def compute_offsets_km(origin: Site, sites: Sequence[Site]) -> Floats:
    """Return (sites, 2) east and north offsets, projected on the tangent plane at `origin`."""
    origin_latitude, origin_longitude = _convert_to_radians([origin])
    latitude, longitude = _convert_to_radians(sites)
    eastward = np.cos(latitude) * np.sin(longitude - origin_longitude)
    northward = np.cos(origin_latitude) * np.sin(latitude)
    northward -= np.sin(origin_latitude) * np.cos(latitude) * np.cos(longitude - origin_longitude)
    return np.asarray(EARTH_RADIUS_KM * np.c_[eastward, northward])


def compute_separations(
    target: Site, sources: Sequence[Site]
) -> list[tuple[float | None, float | None]]:
    """Return each source's distance in km and height above `target` in m; None if unknown."""
    heights = np.array([site.elevation for site in (target, *sources)], float)
    separations = np.c_[compute_distances_km([target], sources)[0], heights[1:] - heights[0]]
    return list(map(tuple, np.where(np.isnan(separations), np.array(None), separations).tolist()))


def _convert_to_radians(sites: Sequence[Site]) -> Floats:
    """Return (2, sites): the latitudes and the longitudes."""
    coordinates = np.array([[site.latitude, site.longitude] for site in sites], float)
    return np.radians(coordinates.reshape(-1, 2).T)
