"""Tests of the rows that a timeline adds for missing steps."""

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from analytics.core.timeline import MAX_GAP_STEPS, Timeline
from tests.analytics.helpers import MINUTE, START, build_series, fit_and_assess_first


def list_missing_minutes(minutes, is_live=False):
    """Return the times of the added rows, given the times of the values, in minutes from START."""
    times = START + np.array(minutes) * MINUTE
    timeline = Timeline.from_series(build_series(np.ones(len(times)), times=times), is_live)
    return (
        (timeline.times[np.isnan(timeline.values) & ~timeline.is_padding] - START) // MINUTE
    ).tolist()


@pytest.mark.parametrize("is_live", [False, True])
def test_timeline_adds_row_for_each_missing_step(is_live):
    assert list_missing_minutes([0, 10, 20, 30, 60, 70, 80], is_live) == [40, 50]


def test_timeline_detects_gap_after_first_value():
    assert list_missing_minutes([0, 30, 40, 50, 60, 70]) == [10, 20]


@pytest.mark.parametrize(
    "minutes",
    [
        pytest.param([0, 10, 370], id="too few to estimate a step"),
        pytest.param([*range(0, 600, 60), *range(600, 900, 15)], id="60 to 15 minutes"),
        pytest.param([*range(0, 600, 15), *range(600, 1500, 60)], id="15 to 60 minutes"),
        pytest.param([0, 61, 119, 180, 242, 300, 359], id="jitter"),
        pytest.param(np.cumsum([7, 90, 3, 41, 200, 12, 66, 2, 19]), id="events"),
    ],
)
def test_timeline_adds_no_rows_for_changing_or_irregular_steps(minutes):
    assert list_missing_minutes(minutes) == []


@pytest.mark.parametrize("stray_date", ["1970-01-01", "2099-01-01"])
def test_stray_timestamp_gives_one_gap_episode_without_rows(stray_date):
    times = np.append(START + np.arange(50) * MINUTE, np.datetime64(stray_date, "us"))
    result = fit_and_assess_first(build_series(np.arange(51) / 100, times=times))
    assert len(result.times) == 51
    assert [episode.count > MAX_GAP_STEPS for episode in result.episodes] == [True]


@given(st.lists(st.sampled_from([1, 10, 10, 10, 11, 30, 60, 10**5]), max_size=80), st.booleans())
def test_timeline_preserves_values_and_has_increasing_times(intervals, is_live):
    series = build_series(
        np.arange(len(intervals)), times=START + np.cumsum(intervals, dtype=int) * MINUTE
    )
    timeline = Timeline.from_series(series, is_live)
    is_measured = np.isfinite(timeline.values)
    assert (np.diff(timeline.times) > np.timedelta64(0, "us")).all()
    np.testing.assert_array_equal(timeline.times[is_measured], series.times)
    np.testing.assert_array_equal(timeline.values[is_measured], series.values)
