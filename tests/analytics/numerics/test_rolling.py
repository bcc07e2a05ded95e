"""Property tests that compare the rolling statistics with a naive implementation."""

import numpy as np
from hypothesis import given
from hypothesis import strategies as st

from analytics.numerics import rolling

VALUE_ARRAYS = st.lists(st.sampled_from([np.nan, -1.5, 0, 0, 2, 7]), max_size=40).map(
    lambda items: np.array(items, float)
)


def compute_naively(statistic, values, before, after):
    windows = (values[max(row - before, 0) : max(row + after + 1, 0)] for row in range(len(values)))
    windows = (window[np.isfinite(window)] for window in windows)
    return [statistic(window) if len(window) else np.nan for window in windows]


@given(VALUE_ARRAYS, st.integers(1, 9), st.integers(-1, 9), st.floats(0, 1))
def test_rolling_quantile_matches_naive_result(values, before, after, quantile):
    expected = compute_naively(lambda window: np.quantile(window, quantile), values, before, after)
    np.testing.assert_allclose(
        rolling.compute_rolling_quantile(values, before, after, quantile), expected, atol=1e-12
    )


@given(VALUE_ARRAYS, st.integers(1, 9), st.integers(-1, 9))
def test_rolling_mean_matches_naive_result(values, before, after):
    expected = compute_naively(np.mean, values, before, after)
    np.testing.assert_allclose(
        rolling.compute_rolling_mean(values, before, after), expected, atol=1e-12
    )


@given(VALUE_ARRAYS, st.integers(0, 9))
def test_rolling_argmax_points_at_window_maximum(values, before):
    expected = compute_naively(np.max, values, before, 0)
    np.testing.assert_array_equal(values[rolling.compute_rolling_argmax(values, before)], expected)
