"""The periods after lasting shifts, in which a value that passes every check may still be wrong.

They are unbounded, so they are computed from a whole series' episodes and not by a stage.
"""

from collections.abc import Sequence
from dataclasses import replace
from itertools import zip_longest

import numpy as np

from analytics.core.arrays import Ints, Mask
from analytics.core.assessment import Assessment, Flag
from analytics.core.variables import Variable

# Shifts cancel each other if their sum is at most this fraction of the last one.
_MAX_CANCELLED_FRACTION = 0.25


def list_unsettled_intervals(
    sizes: Sequence[float], variable: Variable, has_agreeing_visit: Sequence[bool] = ()
) -> list[int]:
    """Return the index of each shift after which the level is in doubt until the next shift.

    `sizes` are in time order and in the variable's unit. `has_agreeing_visit` tells for each shift
    whether a field reading agrees with the sensor before the next one.
    """
    indices, total = [], 0.0
    for index, (size, is_verified) in enumerate(zip_longest(sizes, has_agreeing_visit)):
        total += size
        if is_verified or abs(total) <= _MAX_CANCELLED_FRACTION * abs(size):
            total = 0
        elif abs(total) > variable.visit_tolerance.absolute:
            indices.append(index)
    return indices


def withhold_pass_flags(flags: Ints, is_unsettled: Mask) -> Ints:
    """Return `flags` with NOT_EVALUATED instead of PASS where `is_unsettled`."""
    is_withheld = is_unsettled & (flags == Flag.PASS)
    return np.where(is_withheld, Flag.NOT_EVALUATED, flags).astype(np.int8)


def flag_unsettled_rows(assessment: Assessment, variable: Variable) -> Assessment:
    """Return a whole series' `assessment` with flag 2 for the valid values after its shifts."""
    shifts = [episode for episode in assessment.episodes if episode.shift]
    if not shifts:
        return assessment
    last_shift_indices = np.searchsorted([shift.end for shift in shifts], assessment.times) - 1
    unsettled_indices = list_unsettled_intervals([shift.shift for shift in shifts], variable)
    is_unsettled = np.isin(last_shift_indices, unsettled_indices)
    return replace(assessment, flag=withhold_pass_flags(assessment.flag, is_unsettled))
