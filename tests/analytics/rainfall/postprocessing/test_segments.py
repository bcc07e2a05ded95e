"""Tests of the segmentation of daily results into faults."""

import numpy as np
import pytest

from analytics.core.assessment import FaultKind
from analytics.rainfall.postprocessing.segments import pair_misdated_days, select_flagged_days

KIND_BY_SYMBOL = {
    ".": FaultKind.NONE,
    "a": FaultKind.ACCUMULATED,
    "s": FaultKind.SHIFTED,
    "f": FaultKind.FALSE_RAIN,
    "m": FaultKind.MISSED_RAIN,
    "b": FaultKind.BLOCKED,
}


def parse_kinds(symbols):
    return np.array([KIND_BY_SYMBOL[symbol] for symbol in symbols])


@pytest.mark.parametrize(
    ("totals", "predicted", "classified_kinds", "expected_kinds"),
    [
        ([3, 0, 0, 0, 30], [3, 0, 12, 8, 9], "..a..", "..aaa"),
        ([3, 0, 0, 0, 30], [3, 0, 12, 8, 9], "....a", "..aaa"),
        ([3, 0, 0, 2, 0], [3, 0, 12, 8, 0], "..a..", "..m.."),
        ([3, 30, 2], [3, 9, 2], ".a.", ".f."),
        ([0, 1, 20], [0, 18, 2], "..s", ".ss"),
        ([0, 1, 20], [0, 1, 2], "..s", "..f"),
        ([4, 0, 5], [4, 18, 5], ".b.", ".m."),
    ],
)
def test_misdated_fault_is_extended_to_its_source_days_or_reclassified(
    totals, predicted, classified_kinds, expected_kinds
):
    totals = np.array(totals, float)
    kinds = pair_misdated_days(parse_kinds(classified_kinds), totals, totals - predicted)
    np.testing.assert_array_equal(kinds, parse_kinds(expected_kinds))


def test_fault_spans_dry_days_and_needs_a_minimum_total_error():
    probability = np.array([0, 0.9, 0.1, 0.1, 0.8, 0])
    errors = np.array([0, 9, 0, 0, 7, 0.0])
    is_flagged = select_flagged_days(probability, 0.5, errors, is_live=False)
    assert np.flatnonzero(is_flagged).tolist() == [1, 2, 3, 4]
    assert not select_flagged_days(probability, 0.5, errors / 3, is_live=False).any()
