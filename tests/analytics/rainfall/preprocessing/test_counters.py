"""Tests of the conversion of cumulative readings and bucket tips to totals."""

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from analytics.rainfall.preprocessing.counters import (
    convert_counter_to_totals,
    convert_tips_to_totals,
)
from tests.analytics.helpers import HOUR, MINUTE, START


@pytest.mark.parametrize(
    ("readings", "expected_total", "reset_rows"),
    [
        pytest.param([50.0, 50.2, 50.1, 50.4], 0.4, [], id="noise"),
        pytest.param([50.0, 50.2, 0.0, 0.3], 0.5, [2], id="reset"),
        pytest.param([50.0, 0.0, 50.2, np.nan, 50.4], 0.4, [], id="dropout and gap"),
        pytest.param([*np.linspace(80, 77, 300), 79], 1.77, [], id="evaporation before rain"),
        pytest.param([0, 0.4, 0, 0, 0.2], 0.6, [2], id="daily reset"),
        pytest.param([7], 0, [], id="single reading"),
    ],
)
def test_counter_is_converted_to_increments_and_resets(readings, expected_total, reset_rows):
    times = START + np.arange(len(readings)) * HOUR
    totals, reset_times = convert_counter_to_totals(times, np.array(readings, float))
    assert np.nansum(totals) == pytest.approx(expected_total, abs=0.01)
    assert np.isnan(totals[0])
    assert reset_times.tolist() == times[reset_rows].tolist()


@given(st.lists(st.integers(0, 5000), min_size=1, max_size=60))
def test_tips_are_summed_into_hours_labelled_by_their_end(minutes):
    times = START + np.sort(minutes) * MINUTE
    hours, totals = convert_tips_to_totals(times, np.full(len(times), 0.2))
    assert (np.diff(hours) == HOUR).all()
    tip_counts = np.array([((times > end - HOUR) & (times <= end)).sum() for end in hours])
    assert totals == pytest.approx(0.2 * tip_counts)
    assert totals.sum() == pytest.approx(0.2 * len(times))
