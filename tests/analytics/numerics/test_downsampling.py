"""Tests of the row selection of min-max downsampling."""

import numpy as np
import pytest

from analytics.numerics.downsampling import select_min_max_rows

NAN = np.nan
BUCKET_STARTS = np.array([0, 5, 10])


def test_buckets_keep_first_minimum_and_maximum_ignoring_nan():
    values = np.array([1, 0, 0, 2, 2, NAN, 5, 4, 3, NAN, 1, 9, 0, 1, 1])
    assert select_min_max_rows(BUCKET_STARTS, [values]).tolist() == [0, 1, 3, 6, 8, 11, 12, 14]


def test_empty_bucket_keeps_a_row_only_for_gap_columns():
    values = np.repeat([1, NAN, 1], 5)
    assert select_min_max_rows(BUCKET_STARTS, [values]).tolist() == [0, 10, 14]
    rows = select_min_max_rows(BUCKET_STARTS, [values], gap_columns=[values])
    assert rows.tolist() == [0, 5, 10, 14]


@pytest.mark.parametrize(("tie_break", "expected_row"), [("first", 6), ("last", 8)])
def test_buckets_keep_highest_non_zero_priority(tie_break, expected_row):
    priorities = np.array([0, 1, 2, 1, 0, 0, 3, 1, 3, 0, 0, 0, 0, 0, 0])
    rows = select_min_max_rows(
        BUCKET_STARTS,
        [np.full(15, NAN)],
        priority_columns=[priorities],
        priority_tie_break=tie_break,
    )
    assert rows.tolist() == [0, 2, expected_row, 14]
