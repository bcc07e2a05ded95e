"""A spatial variogram pooled over all days of a network, fitted and applied with PyKrige."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Annotated

import numpy as np
from pykrige import OrdinaryKriging
from pykrige.core import _calculate_variogram_model  # its public fit takes a single field
from pykrige.variogram_models import exponential_variogram_model

from analytics.core.arrays import Floats
from analytics.core.schema import Stored
from analytics.core.series import Site
from analytics.numerics.distance import EARTH_RADIUS_KM, compute_distances_km

_MAX_NEIGHBOURS = 16  # pairs per gauge in the fit; kriging uses no more distant ones
_BIN_COUNT = 10
_MIN_NUGGET = 0.01  # of the largest semivariance; keeps the system regular with co-located gauges


@dataclass(frozen=True)
class SpatialVariogram:
    """The exponential model gamma(d) = nugget + sill (1 - exp(-3 d / range_km)).

    Semivariances are relative to the largest observed one.
    """

    sill: Annotated[float, Stored("sill")] = 1
    range_km: Annotated[float, Stored("range_km")] = 100
    nugget: Annotated[float, Stored("nugget")] = 0.1

    @classmethod
    def fit(cls, sites: Sequence[Site], totals: Floats) -> SpatialVariogram:
        """Fit the model to `totals` (gauges, days); return the defaults if there is too little
        data.

        The fit uses square roots, so that no single storm dominates it.
        """
        sqrt_totals = np.sqrt(totals)
        distances = compute_distances_km(sites, sites)
        np.fill_diagonal(distances, np.nan)
        nearest = np.argsort(distances, kind="stable")[:, :_MAX_NEIGHBOURS]
        sums_by_gauge = []
        for gauge, neighbours in enumerate(nearest):
            semivariances = (sqrt_totals[neighbours] - sqrt_totals[gauge]) ** 2 / 2
            day_counts = np.isfinite(semivariances).sum(axis=1)
            distance_sums = distances[gauge, neighbours] * day_counts
            sums_by_gauge.append(np.c_[distance_sums, np.nansum(semivariances, axis=1), day_counts])
        # One row per pair. The columns sum the distance, the semivariance and 1 over shared days.
        pairs = np.vstack(sums_by_gauge)
        pairs = pairs[np.isfinite(pairs[:, 0]) & (pairs[:, 2] > 0)]
        if len(pairs) < 2 * _BIN_COUNT or not pairs[:, :2].any(axis=0).all():
            return cls()
        pairs = pairs[np.argsort(pairs[:, 0] / pairs[:, 2], kind="stable")]
        bins = np.array([rows.sum(axis=0) for rows in np.array_split(pairs, _BIN_COUNT)])
        lags, gamma = (bins[:, :2] / bins[:, 2:]).T
        sill, range_km, nugget = _calculate_variogram_model(
            lags, gamma / gamma.max(), "exponential", exponential_variogram_model, False
        )
        return cls(float(sill), float(range_km), max(float(nugget), _MIN_NUGGET))

    def compute_semivariance(self, distances: Floats) -> Floats:
        """Evaluate the model at `distances` in km."""
        parameters = [self.sill, self.range_km, self.nugget]
        return np.asarray(exponential_variogram_model(parameters, distances))

    def build_kriging_interpolator(self, sites: Sequence[Site], totals: Floats) -> OrdinaryKriging:
        """Return PyKrige's interpolator of one day's `totals`. It takes longitudes first."""
        range_degrees = float(np.degrees(self.range_km / EARTH_RADIUS_KM))
        return OrdinaryKriging(
            np.array([site.longitude for site in sites]),
            np.array([site.latitude for site in sites]),
            totals,
            variogram_model="exponential",
            variogram_parameters={
                "psill": self.sill,
                "range": range_degrees,
                "nugget": self.nugget,
            },
            coordinates_type="geographic",
            exact_values=False,
        )
