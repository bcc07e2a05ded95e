"""Tests of the rule for ice."""

import numpy as np
import pytest

from analytics.core.assessment import FaultKind, Flag
from analytics.pipeline import assess_window, fit_model
from tests.analytics.helpers import build_series, list_fault_episodes, modify_rows

HUMP_ROWS = slice(600, 1030)


@pytest.fixture(scope="module")
def winter(river):
    """The assessments and series of a river with a 0.4 m, 18-day hump inside a longer frost."""
    rows = np.arange(len(river[2].times))
    temperatures = np.interp(rows, [300, 500, 1100, 1400], [6, 0, 0, 6]) * (
        1 + 0.2 * np.sin(rows / 3.82)
    )
    thermometer = build_series(temperatures.round(2), "water_temperature", river[2].times, "R3")
    network = [
        *modify_rows(
            river[:3], "R3", HUMP_ROWS, lambda values: values + 0.4 * np.hanning(430) ** 0.5
        ),
        thermometer,
    ]
    return assess_window(fit_model(network), network), network


def test_hump_in_freezing_water_is_one_suspect_episode(winter):
    results, network = winter
    result = results[network[2].key]
    [episode] = list_fault_episodes(result)
    assert (episode.kind, episode.flag) == (FaultKind.HUMP, Flag.SUSPECT)
    assert 0.75 * 430 < episode.count <= 430  # the lowest rows at both ends are not flagged


def test_constant_temperature_at_freezing_point_is_not_stuck(winter):
    results, network = winter
    assert not list_fault_episodes(results[network[3].key])
