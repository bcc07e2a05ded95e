"""Directions in degrees, which wrap at 360."""

import numpy as np

from analytics.core.arrays import Floats, Mask, propagate_nan
from analytics.core.assessment import Band
from analytics.numerics import rolling

_MEAN_WINDOW_ROWS = 4  # earlier rows in the running mean direction


def wrap_angle_difference(change: Floats) -> Floats:
    """Return the equivalent change in [-180, 180)."""
    return (change + 180) % 360 - 180


def align_directions(directions: Floats, reference: Floats) -> Floats:
    """Add the multiple of 360 that brings each direction nearest to its `reference`."""
    return directions + 360 * np.rint((reference - directions) / 360)


def unwrap_directions(directions: Floats) -> Floats:
    """Add multiples of 360 to remove the jumps at north, using only earlier rows.

    Each row follows the running mean and not the previous row, or a spike could add a whole turn.
    """
    angles = np.radians(directions)
    east = rolling.compute_rolling_mean(np.sin(angles), _MEAN_WINDOW_ROWS, 0)
    north = rolling.compute_rolling_mean(np.cos(angles), _MEAN_WINDOW_ROWS, 0)
    # The small offset breaks ties at 180°, independently of rounding errors in the means.
    wrapped_means = np.degrees(np.arctan2(east, north)).round(3) + 1e-4
    mean_directions = unwrap_across_gaps(propagate_nan(wrapped_means, directions))
    return align_directions(directions, mean_directions)


def unwrap_across_gaps(directions: Floats) -> Floats:
    """Add multiples of 360, so that consecutive finite values differ by at most 180."""
    is_finite = np.isfinite(directions)
    unwrapped = directions.copy()
    unwrapped[is_finite] = np.unwrap(directions[is_finite], period=360)
    return unwrapped


def wrap_band(band: Band) -> Band:
    """Wrap to [0, 360), clockwise from `lower` to `upper`. A full circle becomes 0 to 360."""
    is_full_circle = band.upper - band.lower >= 360
    centre, lower, upper = (column % 360 for column in band)
    return Band(centre, np.where(is_full_circle, 0, lower), np.where(is_full_circle, 360, upper))


def is_outside_arc(directions: Floats, lower: Floats, upper: Floats) -> Mask:
    """Mark the `directions` outside the clockwise arc from `lower` to `upper`."""
    return (directions - lower) % 360 > np.where(upper - lower >= 360, 360, (upper - lower) % 360)
