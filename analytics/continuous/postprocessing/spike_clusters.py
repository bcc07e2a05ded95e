"""Flagging frequent spikes one by one, where the classifier misses them or flags all as noise."""

from dataclasses import replace

import numpy as np

from analytics.continuous.postprocessing.jumps import JUMP_PROBABILITY
from analytics.continuous.prepared_series import PreparedSeries
from analytics.continuous.series_state import FaultDetection
from analytics.core.assessment import FaultKind
from analytics.numerics import rolling

_NEARBY_ROWS = 12  # on each side
_MAX_VALID_DEVIATION = 3  # from the median nearby, in units of change_scale


def flag_frequent_spikes(prepared: PreparedSeries, detection: FaultDetection) -> FaultDetection:
    """Flag the frequent spikes, and unflag the valid rows between them."""
    is_spike = prepared.is_frequent_spike
    if not is_spike.any():
        return detection
    other_values = np.where(is_spike, np.nan, prepared.values)
    median = rolling.compute_rolling_median(other_values, _NEARBY_ROWS, _NEARBY_ROWS)
    is_valid = (
        (np.abs(other_values - median) < _MAX_VALID_DEVIATION * prepared.baseline.change_scale)
        & np.isin(detection.kinds, [FaultKind.NOISE, FaultKind.SPIKE])
        & rolling.dilate_mask(is_spike, _NEARBY_ROWS, _NEARBY_ROWS)
    )
    is_relabelled = is_spike & np.isin(detection.kinds, [FaultKind.NONE, FaultKind.NOISE])
    detection = replace(
        detection,
        is_masked=detection.is_masked & ~is_valid,
        kinds=np.where(is_valid, 0, detection.kinds),
    )
    return detection.flag_rows(is_relabelled, FaultKind.SPIKE, JUMP_PROBABILITY)
