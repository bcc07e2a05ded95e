"""Tests of the double mass and catch ratio figures."""

import numpy as np
import pytest

from analytics.rainfall.double_mass import DailyTotals, compute_catch_ratios, compute_double_mass
from qcportal.dashboard.figures.bars import VALID_BAR_COLOUR
from qcportal.dashboard.figures.double_mass import (
    build_catch_ratio_figure,
    build_double_mass_figure,
)


def test_halved_catch_deviates_from_reference_line_and_normal_range():
    days = np.arange("2023-01", "2024-01", dtype="M8[D]").astype("M8[us]")
    gauge_totals = np.where(days < np.datetime64("2023-10"), 2.0, 1.0)
    daily_totals = DailyTotals(days, np.array([gauge_totals, np.full(len(days), 2.0)]))
    reference_line, curve = build_double_mass_figure(compute_double_mass(daily_totals, [1]))["data"]
    assert reference_line["y"][-1] - curve["y"][-1] == pytest.approx(92)
    [bars] = build_catch_ratio_figure(compute_catch_ratios(daily_totals, [1]))["data"]
    assert (bars["base"] + bars["y"]).tolist() == pytest.approx([1] * 9 + [0.5] * 3)
    is_normal = [colour == VALID_BAR_COLOUR for colour in bars["marker"]["color"]]
    assert is_normal == [True] * 9 + [False] * 3
