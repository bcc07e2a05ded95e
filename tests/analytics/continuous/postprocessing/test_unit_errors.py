"""Tests of the rule for a wrong unit."""

import numpy as np
import pytest

from analytics.continuous.postprocessing.unit_errors import convert_wrong_units, fit_unit_errors
from analytics.core.variables import get_variable

ROWS = np.arange(4000)
TIMES = np.datetime64("2024-01-01T00", "us") + ROWS * np.timedelta64(1, "h")
LEVELS = 1 + 0.2 * np.sin(ROWS / 50) + np.random.default_rng(0).normal(0, 0.002, len(ROWS))
WATER_LEVEL = get_variable("water_level")
IS_LATE = ROWS >= 1000


@pytest.mark.parametrize("end", [1300, 3000, 4000])
@pytest.mark.parametrize(
    ("variable_name", "true_values", "wrong_values"),
    [
        pytest.param("water_level", LEVELS, LEVELS / 0.3048, id="feet"),
        pytest.param("water_level", LEVELS, LEVELS * 100, id="centimetres"),
        pytest.param("water_temperature", 10 * LEVELS, 18 * LEVELS + 32, id="Fahrenheit"),
        pytest.param("specific_conductance", 400 * LEVELS, 0.4 * LEVELS, id="millisiemens"),
    ],
)
def test_wrong_unit_is_converted_while_it_lasts(variable_name, true_values, wrong_values, end):
    variable, is_wrong = get_variable(variable_name), IS_LATE & (end > ROWS)
    values = np.where(is_wrong, wrong_values, true_values)
    known = fit_unit_errors(TIMES, values, variable)
    converted = convert_wrong_units(TIMES, values, variable, known, is_live=False)
    np.testing.assert_allclose(converted, np.where(is_wrong, true_values, np.nan))


@pytest.mark.parametrize("is_live", [False, True])
def test_fitted_error_needs_no_context_and_excludes_corrected_values(is_live):
    values = np.where(IS_LATE, LEVELS / 0.3048, LEVELS)
    known = fit_unit_errors(TIMES, values, WATER_LEVEL)
    converted = convert_wrong_units(TIMES[-5:], values[-5:], WATER_LEVEL, known, is_live)
    np.testing.assert_allclose(converted, LEVELS[-5:])
    assert np.isnan(convert_wrong_units(TIMES, LEVELS, WATER_LEVEL, known, is_live)).all()


def test_change_after_the_fit_is_converted_within_the_context():
    values = np.where(IS_LATE, LEVELS / 0.3048, LEVELS)
    converted = convert_wrong_units(TIMES, values, WATER_LEVEL, [], is_live=False)
    assert np.flatnonzero(np.isfinite(converted)).tolist() == list(range(1000, 2000))


@pytest.mark.parametrize(
    "late_values",
    [
        pytest.param(LEVELS + 2.28 * LEVELS[1000], id="new datum"),
        pytest.param(LEVELS * (1 + 2.28 * np.exp((1000 - ROWS) / 150)), id="flash flood"),
        pytest.param(LEVELS * 5, id="no unit's factor"),
        pytest.param(LEVELS[1000] * 100, id="error code"),
    ],
)
def test_other_jumps_are_no_unit_error(late_values):
    assert fit_unit_errors(TIMES, np.where(IS_LATE, late_values, LEVELS), WATER_LEVEL) == []
