"""The resolution of a rain gauge, estimated from the digits of its daily totals.

A gauge that counts tenths of an inch, for example, cannot report 17.2 mm.
"""

import numpy as np

from analytics.core.arrays import Floats, Mask
from analytics.numerics import rolling

HALF_WINDOW_DAYS = 40
MIN_RESOLUTION_MM = 0.1  # readings converted from other units are rounded to this
_CANDIDATE_RESOLUTIONS_MM = (2.54, 1, 0.5, 0.254, 0.2)  # of buckets and measuring glasses
# Log odds that a resolution needs to be accepted, and the penalty for one inconsistent total.
_MIN_LOG_ODDS = 3
# Log odds are summed as integer multiples of 1/8, so that a sum is independent of its start.
_FIXED_POINT_SCALE = 8


def estimate_resolutions(totals: Floats, is_live: bool) -> Floats:
    """Return each day's most likely resolution in mm, given the wet days in a window around it.

    The estimate is local because gauges get replaced. It excludes the day's own total, and in live
    mode all later ones.
    """
    wet_days = np.flatnonzero(totals > 0)
    days_after = 0 if is_live else HALF_WINDOW_DAYS
    resolutions = np.full(len(totals), MIN_RESOLUTION_MM)
    best_log_odds = np.full(len(totals), _FIXED_POINT_SCALE * _MIN_LOG_ODDS)
    for resolution in _CANDIDATE_RESOLUTIONS_MM:
        is_consistent = is_multiple_of_resolution(totals[wet_days], resolution)
        log_odds = np.zeros(len(totals))
        log_odds[wet_days] = np.rint(
            _FIXED_POINT_SCALE
            * np.where(is_consistent, np.log(resolution / MIN_RESOLUTION_MM), -_MIN_LOG_ODDS)
        )
        window_sums, _ = rolling.compute_rolling_sum(log_odds, HALF_WINDOW_DAYS, days_after)
        window_log_odds = window_sums - log_odds
        resolutions[window_log_odds > best_log_odds] = resolution
        best_log_odds = np.maximum(best_log_odds, window_log_odds)
    return resolutions


def round_to_resolution(totals: Floats | float, resolution: Floats | float) -> Floats:
    """Round `totals` to the nearest multiple of `resolution`."""
    return np.asarray(resolution * np.rint(totals / resolution))


def is_multiple_of_resolution(totals: Floats, resolution: Floats | float) -> Mask:
    """Return where `totals` are multiples of `resolution`, rounded to MIN_RESOLUTION_MM."""
    return np.asarray(
        np.abs(totals - round_to_resolution(totals, resolution)) < 0.51 * MIN_RESOLUTION_MM
    )
