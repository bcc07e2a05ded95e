"""Tests of the rule for clipping."""

import numpy as np
import pytest

from analytics.continuous.postprocessing.clipping import detect_clipping, fit_clipping_levels
from analytics.core.variables import get_variable

HOURS = np.arange(8000) / 4
TIDE = 2 * np.sin(2 * np.pi * HOURS / 12.42) + 0.7 * np.sin(2 * np.pi * HOURS / 12)
NOISE = np.random.default_rng(0).normal(0, 0.001, len(HOURS))
WATER_LEVEL = get_variable("water_level")


@pytest.mark.parametrize("sign", [1, -1], ids=["floor", "ceiling"])
def test_repeatedly_clipped_extrema_are_flagged(sign):
    values = 3 + sign * np.maximum(TIDE, -2.3) + NOISE
    is_clipped = detect_clipping(values, fit_clipping_levels(values, WATER_LEVEL), is_live=False)
    assert is_clipped[TIDE < -2.32].all()
    assert not is_clipped[TIDE > -2.28].any()


def test_live_mode_reads_no_later_value():
    values = 3 + np.maximum(TIDE, -2.3) + NOISE
    levels = fit_clipping_levels(values, WATER_LEVEL)
    is_clipped = detect_clipping(values, levels, is_live=True)
    first_row = is_clipped.argmax()
    for end in (first_row, first_row + 1):
        assert (detect_clipping(values[:end], levels, is_live=True) == is_clipped[:end]).all()
    assert is_clipped.any()


@pytest.mark.parametrize(
    ("variable_name", "values"),
    [
        pytest.param("water_level", 3 + TIDE + NOISE, id="tide"),
        pytest.param("water_level", np.maximum(TIDE + 2.3, 0), id="dry bed"),
        pytest.param("wind_speed", np.maximum(TIDE + 2.3, 0), id="calm"),
        pytest.param("water_temperature", np.maximum(TIDE + 2.3, 0.1), id="freezing point"),
        pytest.param("water_temperature", np.maximum(TIDE + 0.5, -1.8), id="freezing sea"),
        pytest.param("relative_humidity", np.minimum(75 + 10 * TIDE, 98), id="saturation"),
        pytest.param("discharge", np.maximum(TIDE, 0) + 5 + NOISE, id="regulated minimum"),
        pytest.param("discharge", np.where(HOURS % 24 < 3, 40, 5) + NOISE, id="hydropeaking"),
        pytest.param("water_level", np.full(10, np.nan), id="no values"),
    ],
)
def test_real_bounds_are_no_clipping(variable_name, values):
    assert fit_clipping_levels(values, get_variable(variable_name)) == []
