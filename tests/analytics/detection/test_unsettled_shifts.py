"""Tests of which periods after lasting shifts are in doubt."""

import numpy as np
import pytest

from analytics.core.assessment import Assessment, Episode, FaultKind, Flag, Level
from analytics.core.variables import get_variable
from analytics.detection.unsettled_shifts import flag_unsettled_rows, list_unsettled_intervals


@pytest.mark.parametrize(
    ("sizes", "has_agreeing_visit", "expected_indices"),
    [
        pytest.param([0.3, 0.1], [], [0, 1], id="shifts add up"),
        pytest.param([0.3, -0.26, 0.1], [], [0, 2], id="shifts cancel"),
        pytest.param([0.015, 0.015], [], [1], id="within the visit tolerance"),
        pytest.param([0.3, 0.1, 0.01], [False, True, False], [0], id="agreeing visit"),
    ],
)
def test_unsettled_intervals(sizes, has_agreeing_visit, expected_indices):
    variable = get_variable("water_level")
    assert list_unsettled_intervals(sizes, variable, has_agreeing_visit) == expected_indices


def test_only_passed_rows_after_shift_get_flag_2():
    times = np.datetime64("2024-01-01T00", "us") + np.arange(5) * np.timedelta64(1, "h")
    step = Episode(
        times[1], times[1], 1, FaultKind.STEP, Level.RATE, Flag.SUSPECT, 0.9, 0.3, 1, "", shift=0.3
    )
    zeros, flags = np.zeros(5), np.array([1, 3, 1, 4, 1])
    assessment = Assessment(times, zeros, zeros, flags, *[zeros] * 5, episodes=[step])
    result = flag_unsettled_rows(assessment, get_variable("water_level"))
    assert result.flag.tolist() == [1, 3, 2, 4, 2]
