"""Tests of the live rule that holds a flag for the duration of an offset."""

import numpy as np

from analytics.continuous.postprocessing.offset_latch import latch_offsets
from analytics.core.assessment import FaultKind


def list_latched_rows(residual, flagged_rows):
    """Return the rows that are flagged after latching, given those that the classifier flagged."""
    kinds = np.zeros(len(residual), np.int8)
    kinds[flagged_rows] = FaultKind.SPIKE
    return np.flatnonzero(
        latch_offsets(kinds, np.array(residual, float), np.zeros(len(kinds)))
    ).tolist()


def test_offset_is_flagged_until_its_return():
    assert list_latched_rows([0, 0, 8, 8, 9, 8, 0, 0], [2, 6]) == [2, 3, 4, 5]


def test_rising_flood_is_not_latched():
    assert list_latched_rows([0, 0, 8, 17, 22, 24], [2]) == [2]


def test_unflagged_jump_is_not_latched():
    assert list_latched_rows([0, 0, 8, 8, 8], []) == []


def test_end_of_undetected_drift_starts_no_offset():
    assert list_latched_rows([0, 2, 4, 6, 8, 0, 0, 0], [5]) == [5]
