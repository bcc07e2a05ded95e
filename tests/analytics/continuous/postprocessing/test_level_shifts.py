"""Tests of the rule for lasting shifts."""

import numpy as np
import pytest

from analytics.continuous.postprocessing.level_shifts import CONTEXT_ROWS, detect_level_shifts

CHANGE_SCALE = 0.003
ROWS = np.arange(2000)
NO_ESTIMATE = np.zeros(len(ROWS))
IS_DIP = (ROWS >= 1000) & (ROWS < 1004)


def simulate_level():
    return 1 + 0.02 * np.sin(ROWS / 40) + np.random.default_rng(0).normal(0, 0.001, len(ROWS))


@pytest.mark.parametrize("dip_value", [0.1, np.nan], ids=["dip", "gap"])
@pytest.mark.parametrize("size", [-0.3, 0.05])
def test_shift_across_interruption_has_its_size(dip_value, size):
    values = np.where(IS_DIP, dip_value, simulate_level() + size * (ROWS >= 1000))
    shifts = detect_level_shifts(values, values == 0.1, NO_ESTIMATE, CHANGE_SCALE)
    assert shifts == [(1000, 1004, pytest.approx(size, abs=0.006))]


def test_flagged_jump_gains_no_row():
    values = simulate_level() + 0.2 * (ROWS >= 1000)
    [shift] = detect_level_shifts(values, np.isin(ROWS, [999, 1000]), NO_ESTIMATE, CHANGE_SCALE)
    assert (shift.first_row, shift.last_row) == (999, 1000)


@pytest.mark.parametrize(
    ("added_values", "estimate"),
    [
        pytest.param(0, NO_ESTIMATE, id="ordinary dip"),
        pytest.param(0.3 * (ROWS >= 1000), 0.3 * (ROWS >= 1000), id="predictors share it"),
        pytest.param(0, 0.3 * (ROWS >= 1000), id="predictor shifts"),
        pytest.param(0.3 * ((ROWS >= 1000) & (ROWS < 1030)), NO_ESTIMATE, id="level returns"),
        pytest.param(
            0.3 * (ROWS < 1000) * (ROWS - 850).clip(0) / 150, NO_ESTIMATE, id="drift ends"
        ),
    ],
)
def test_other_changes_are_no_shift(added_values, estimate):
    values = np.where(IS_DIP, 0.1, simulate_level() + added_values)
    assert detect_level_shifts(values, IS_DIP, estimate, CHANGE_SCALE) == []


def test_part_with_context_gives_same_shift():
    values = np.where(IS_DIP, np.nan, simulate_level() + 0.1 * (ROWS >= 1000))
    rows = slice(1000 - CONTEXT_ROWS, 1000 + CONTEXT_ROWS)
    [whole] = detect_level_shifts(values, IS_DIP, NO_ESTIMATE, CHANGE_SCALE)
    [part] = detect_level_shifts(values[rows], IS_DIP[rows], NO_ESTIMATE[rows], CHANGE_SCALE)
    assert (part.last_row + rows.start, part.size) == (whole.last_row, whole.size)
