"""The hard limits of a series, which may differ by month."""

import math

import numpy as np

from analytics.core.arrays import Floats, Times
from analytics.core.settings import Limits
from analytics.core.variables import Variable
from analytics.numerics.seasons import compute_month_indices


def get_effective_limits(variable: Variable, limits: Limits, times: Times) -> Floats:
    """Return the minimum, maximum and maximum hourly rate, configured or else physical.

    The shape is (3,), or (3, times) if `limits` differ by month.
    """
    monthly_bounds = (
        [limits.get_month_bounds(month) for month in range(1, 13)] if limits.seasons else [limits]
    )
    table = np.array(
        [(*variable.get_bounds(bounds), bounds.rate or math.inf) for bounds in monthly_bounds]
    )
    return table[compute_month_indices(times)].T if limits.seasons else table[0]
