"""`TimeRange` and its set operations, compared with Python sets of microseconds."""

from datetime import UTC, datetime, timedelta
from itertools import pairwise

import numpy as np
from hypothesis import given
from hypothesis import strategies as st

from stations.storage import time_ranges
from stations.storage.column_ops import to_datetime64
from stations.storage.time_ranges import ALL_TIME, TimeRange

TIMES = [datetime(2024, 1, 1, microsecond=index, tzinfo=UTC) for index in range(20)]
RANGES = st.tuples(st.sampled_from(TIMES), st.sampled_from(TIMES)).map(
    lambda bounds: TimeRange.from_inclusive(*sorted(bounds))
)


def to_set(ranges):
    return {time for time in TIMES for time_range in ranges if time in time_range}


@given(st.lists(RANGES))
def test_merge_ranges_returns_sorted_separate_ranges(ranges):
    merged = time_ranges.merge_ranges(ranges)
    assert to_set(merged) == to_set(ranges)
    assert all(earlier.end < later.start for earlier, later in pairwise(merged))


@given(RANGES, st.lists(RANGES))
def test_range_operations_equal_set_operations(bounds, ranges):
    bounds_set, ranges_set = to_set([bounds]), to_set(ranges)
    assert to_set(time_ranges.clip_ranges(ranges, bounds)) == bounds_set & ranges_set
    assert to_set(time_ranges.subtract_ranges(bounds, ranges)) == bounds_set - ranges_set
    assert time_ranges.is_range_covered(bounds, ranges) == (bounds_set <= ranges_set)
    assert bounds.overlaps_any(ranges) == bool(bounds_set & ranges_set)
    mask = time_ranges.is_in_ranges(np.array([to_datetime64(time) for time in TIMES]), ranges)
    assert mask.tolist() == [time in ranges_set for time in TIMES]


def test_inclusive_and_exclusive_bounds_are_converted():
    assert to_set([TimeRange.from_inclusive(TIMES[1], TIMES[3])]) == set(TIMES[1:4])
    assert to_set([TimeRange.from_exclusive_start(TIMES[1], TIMES[3])]) == set(TIMES[2:4])
    assert TimeRange(TIMES[1], TIMES[3]).last == TIMES[2]


def test_unbounded_range_stays_unbounded_with_a_margin():
    time_range = TimeRange.from_inclusive(None, None).add_margin(timedelta(days=1))
    assert time_range == ALL_TIME
    assert time_range.start_or_none is time_range.end_or_none is time_range.last_or_none is None


def test_largest_inclusive_end_does_not_overflow():
    assert TimeRange.from_inclusive(None, datetime.max.replace(tzinfo=UTC)) == ALL_TIME
