"""Tests of directions, which wrap at 360 degrees."""

import numpy as np
import pytest

from analytics.core.assessment import Band, FaultKind, Flag
from analytics.numerics import circular
from analytics.pipeline import assess_window, fit_model
from tests.analytics.helpers import build_series, list_fault_episodes


def test_unwrap_directions_removes_jumps_at_north_despite_spikes():
    rng = np.random.default_rng(0)
    unwrapped = np.cumsum(rng.normal(2, 15, 2000))
    directions = unwrapped % 360
    directions[[500, 900]] = (unwrapped[[500, 900]] + 179) % 360
    turns = np.delete(circular.unwrap_directions(directions) - unwrapped, [500, 900])
    np.testing.assert_allclose(turns, turns[0], atol=1e-6)


def test_wrapped_band_runs_clockwise_across_north():
    _, lower, upper = circular.wrap_band(Band(*np.array([[725.0, 0], [700, -200], [750, 200]])))
    assert (lower.tolist(), upper.tolist()) == ([340, 0], [30, 360])
    is_outside = circular.is_outside_arc(np.array([[350], [10], [180]]), lower, upper)
    assert is_outside.tolist() == [[False, False], [False, False], [True, False]]


@pytest.fixture(scope="module")
def wind_case():
    """True directions, and the assessment of a copy with a spike, a gap and an offset.

    The wind oscillates around north and makes two full turns. A second station measures it too.
    """
    rng = np.random.default_rng(1)
    rows = np.arange(1500)
    wind = 25 * np.sin(rows / 17) + np.interp(rows, [300, 400, 900, 950], [0, 360, 360, 0])
    true_values = [np.round(wind + rng.normal(0, 2, len(rows))) % 360 for _ in range(2)]
    values = true_values[0].copy()
    values[600] = (values[600] + 170) % 360
    values[1050:1090] = np.nan
    values[1200:1230] = (values[1200:1230] + 60) % 360
    network = [
        build_series(values, "wind_direction"),
        build_series(true_values[1], "wind_direction", station="B"),
    ]
    return true_values[0], assess_window(fit_model(network), network)[network[0].key]


def test_spike_and_offset_are_flagged_but_crossing_north_is_not(wind_case):
    _, result = wind_case
    spike, offset = list_fault_episodes(result)
    assert (spike.start, spike.count, offset.kind) == (result.times[600], 1, FaultKind.OFFSET)
    assert offset.error == pytest.approx(60, abs=5)
    assert "clockwise of" in offset.reason
    assert np.mean(result.level[result.flag == Flag.PASS] > 0) < 0.06


def test_gap_across_north_is_imputed_along_shorter_arc(wind_case):
    true_values, result = wind_case
    rows = result.kind > 0
    assert np.abs(circular.wrap_angle_difference(result.suggested - true_values)[rows]).max() < 12
    assert ((result.suggested[rows] >= 0) & (result.suggested[rows] <= 360)).all()
    assert circular.is_outside_arc(true_values, result.lower, result.upper)[rows].mean() < 0.15
