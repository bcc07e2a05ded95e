"""The live rule for offsets. Only their start is detectable, so the flag is held until they end."""

import numpy as np

from analytics.core.arrays import Floats, Ints
from analytics.core.assessment import FaultKind
from analytics.numerics.rolling import jit_compile

MAX_LATCH_ROWS = 150
MEDIAN_WINDOW_ROWS = 400
_MIN_JUMP_SIZE = 2.5  # in units of change_scale
_NOT_LATCHED = -MAX_LATCH_ROWS  # a start row that has always expired
# Plain integers, for numba:
_NONE, _STUCK, _OFFSET = int(FaultKind.NONE), int(FaultKind.STUCK), int(FaultKind.OFFSET)


@jit_compile
def latch_offsets(kinds: Ints, residual: Floats, recent_median: Floats) -> Ints:
    """Return `kinds` with the rows after each flagged jump marked as an offset, until it ends.

    `residual` and its `recent_median` are in units of change_scale.
    """
    latched_kinds = kinds.copy()
    previous = base_level = offset_size = np.nan
    previous_row = latch_start = _NOT_LATCHED
    for row in range(len(residual)):
        if not np.isfinite(residual[row]):
            continue
        jump = residual[row] - previous
        remaining_fraction = (residual[row] - base_level) / offset_size
        is_latched = row - latch_start < MAX_LATCH_ROWS
        if is_latched and jump / offset_size < -0.6 and abs(remaining_fraction) < 1:
            latch_start = _NOT_LATCHED  # the value has jumped back
            if latched_kinds[row] != _STUCK and abs(remaining_fraction) < 0.5:
                latched_kinds[row] = _NONE
        elif is_latched and abs(jump / offset_size) < 0.6 and abs(remaining_fraction - 1) < 0.75:
            latched_kinds[row] = latched_kinds[row] or _OFFSET
        elif (
            kinds[row]
            and not kinds[max(previous_row, 0)]
            and row - previous_row < 4
            and abs(jump) > _MIN_JUMP_SIZE
        ):
            # A jump towards the median ends an undetected fault and starts no offset.
            is_return = abs(residual[row] - recent_median[row]) < max(
                abs(previous - recent_median[row]), 0.3 * abs(jump)
            )
            base_level, offset_size = previous, jump
            latch_start = _NOT_LATCHED if is_return else row
        else:  # a flood keeps rising, unlike an offset
            latch_start = _NOT_LATCHED
        previous, previous_row = residual[row], row
    return latched_kinds
