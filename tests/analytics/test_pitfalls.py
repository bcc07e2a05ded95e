"""Errors that quality-control tools are known for, and that need a fitted network to test."""

from dataclasses import replace

import numpy as np

from analytics.core.assessment import FaultKind, Flag, Level
from analytics.core.series import Key
from analytics.core.settings import Limits
from analytics.pipeline import assess_window
from tests.analytics.helpers import modify_rows

T2 = Key("T2", "water_level")


def list_tide_gauges(simulated):
    return [series for key, series in simulated.true_series.items() if key.station.startswith("T")]


def test_tide_gauge_stuck_for_eight_hours_is_flagged_throughout(simulated, model):
    network = modify_rows(
        list_tide_gauges(simulated), "T2", slice(400, 409), lambda values: values[0]
    )
    assert np.isin(
        assess_window(model, network, [T2])[T2].flag[401:409], [Flag.SUSPECT, Flag.FAIL]
    ).all()


def test_limits_of_one_series_do_not_change_rule_levels_of_others(simulated, model):
    first, *other_gauges = list_tide_gauges(simulated)
    before = assess_window(model, [first, *other_gauges])
    after = assess_window(
        model, [replace(first, limits=Limits(maximum=4.5, rate=0.2)), *other_gauges]
    )
    assert (after[first.key].kind == FaultKind.LIMIT).any()
    for key in (gauge.key for gauge in other_gauges):
        levels = [assessments[key].level for assessments in (before, after)]
        np.testing.assert_array_equal(
            *(np.where(level >= Level.RATE, level, 0) for level in levels)
        )
