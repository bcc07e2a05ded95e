"""Inverse distance weighting (IDW), ordinary kriging and trend surface interpolation.

Each function returns the weights w that estimate a target from its neighbours' totals of the same
day. In the formulas, d is a distance in km.
"""

from collections.abc import Sequence

import numpy as np

from analytics.core.arrays import Floats
from analytics.core.series import Site
from analytics.numerics.distance import MIN_DISTANCE_KM, compute_distances_km, compute_offsets_km
from analytics.rainfall.interpolation.variogram import SpatialVariogram
from analytics.rainfall.interpolation.weights import NeighbourWeights

_SLOPE_PENALTY = 0.01  # ridge term; collinear stations leave one slope undetermined


def compute_idw_weights(target: Site, neighbours: Sequence[Site]) -> NeighbourWeights:
    """Return w proportional to 1 / d^2, which minimises sum(w^2 d^2) subject to sum(w) = 1."""
    distances = np.maximum(compute_distances_km([target], neighbours)[0], MIN_DISTANCE_KM)
    return _solve_with_unit_sum(np.diag(distances**2), np.zeros(len(neighbours)))


def compute_kriging_weights(
    target: Site, neighbours: Sequence[Site], variogram: SpatialVariogram
) -> NeighbourWeights:
    """Solve sum_j w_j gamma(d_ij) + mu = gamma(d_i0) subject to sum(w) = 1.

    Co-located gauges count as separate measurements, whose semivariance is the nugget.
    """
    between = variogram.compute_semivariance(compute_distances_km(neighbours, neighbours))
    np.fill_diagonal(between, 0)
    to_target = variogram.compute_semivariance(compute_distances_km([target], neighbours)[0])
    return _solve_with_unit_sum(-between, -to_target)


def compute_trend_surface_weights(target: Site, neighbours: Sequence[Site]) -> NeighbourWeights:
    """Return the weights that evaluate the neighbours' least-squares plane at `target`."""
    offsets = compute_offsets_km(target, neighbours)
    offsets /= max(np.abs(offsets).max(), MIN_DISTANCE_KM)
    count = len(neighbours)
    design = np.c_[np.ones(count), offsets]
    penalty = np.diag([0, _SLOPE_PENALTY, _SLOPE_PENALTY])
    system = np.block([[np.eye(count), design], [design.T, -penalty]])
    return NeighbourWeights.from_linear_system(system, np.r_[np.zeros(count), 1, 0, 0], count)


def _solve_with_unit_sum(matrix: Floats, right_hand_side: Floats) -> NeighbourWeights:
    """Solve the system with a Lagrange multiplier that makes the weights sum to 1."""
    ones = np.ones((len(matrix), 1))
    system = np.block([[matrix, ones], [ones.T, np.zeros((1, 1))]])
    return NeighbourWeights.from_linear_system(system, np.r_[right_hand_side, 1], len(matrix))
