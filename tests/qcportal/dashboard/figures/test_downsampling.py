"""Tests of the downsampling of a series for a chart."""

import numpy as np
from hypothesis import given
from hypothesis import strategies as st

from analytics.core import timeline
from qcportal.dashboard.figures.downsampling import MAX_GAP_STEPS, select_chart_sample


def build_times(offsets_minutes):
    return np.datetime64("2024-01-01", "us") + np.asarray(offsets_minutes) * np.timedelta64(1, "m")


def test_short_series_is_unchanged():
    times, values = build_times([0, 60, 120]), np.array([1.0, 2.0, 3.0])
    sample = select_chart_sample(times, values)
    assert (sample.times == times).all()
    assert sample.downsample_column(values).tolist() == [1, 2, 3]


def test_empty_series_gives_empty_sample():
    assert len(select_chart_sample(build_times(np.arange(0)), np.zeros(0)).times) == 0


@given(
    seed=st.integers(0, 999), row_count=st.integers(1, 20_000), missing_fraction=st.floats(0, 0.9)
)
def test_buckets_keep_extremes_with_irregular_steps_and_gaps(seed, row_count, missing_fraction):
    rng = np.random.default_rng(seed)
    times = build_times(rng.integers(1, 90, row_count).cumsum())
    values = np.where(rng.random(row_count) < missing_fraction, np.nan, rng.normal(size=row_count))
    sample = select_chart_sample(times, values, bucket_count=50)
    sample_values = sample.downsample_column(values)
    assert len(sample_values) <= 102
    assert (np.diff(sample.times) > np.timedelta64(0, "us")).all()
    assert (sample.times[[0, -1]] == times[[0, -1]]).all()
    bucket_duration = (times[-1] - times[0]) // 50 + np.timedelta64(1, "us")
    for row in rng.choice(row_count, 20):
        nearby_values = sample_values[abs(sample.times - times[row]) <= bucket_duration]
        assert np.isnan(values[row]) or np.nanmin(nearby_values) <= values[row] <= np.nanmax(
            nearby_values
        )


def test_run_of_missing_values_keeps_a_nan():
    values = np.ones(100_000)
    values[40_000:41_000] = np.nan
    sample = select_chart_sample(build_times(np.arange(100_000)), values)
    assert np.isnan(sample.downsample_column(values)).any()


def test_gap_without_rows_gets_a_gap_marker():
    assert MAX_GAP_STEPS == timeline.MAX_GAP_STEPS
    times, values = build_times([0, 1, 2, 9000, 9001]), np.arange(5.0)
    sample = select_chart_sample(times, values)
    np.testing.assert_equal(sample.downsample_column(values), [0, 1, 2, np.nan, 3, 4])
    assert times[2] < sample.times[3] < times[3]
