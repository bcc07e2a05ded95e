"""Tests of the rule checks, on single-cell grids that are too small to train a detector."""

from dataclasses import replace

import numpy as np
import pytest

from analytics.core.assessment import FaultKind, Flag, Level
from analytics.core.channels import (
    EASTWARD_CURRENT,
    GDOP,
    NORTHWARD_CURRENT,
    RADIALS,
    format_cell_name,
)
from analytics.core.series import Key, Series
from analytics.core.settings import Bounds, Currents, Limits, Settings
from analytics.pipeline import assess_window, fit_model
from tests.analytics.helpers import HOUR


def build_cell_series(variable, values, start="2024-01-01T00", **fields):
    key = Key("R", variable, format_cell_name(50, 1))
    times = np.datetime64(start) + np.arange(len(values)) * HOUR
    return replace(Series.from_unsorted(key, times, np.array(values, float)), **fields)


def test_rules_apply_without_a_detector():
    eastward = build_cell_series(
        EASTWARD_CURRENT, [0.1, 1.6, 0.1, 0.1, 0.1, 0.1, -0.9], limits=Limits(minimum=-0.5)
    )
    window = [
        eastward,
        build_cell_series(NORTHWARD_CURRENT, [0.1, 1.6, 0.1, 0.1, np.nan, 0.1, 0.1]),
        build_cell_series(GDOP, [1, 1, 2.5, 1, 1, 2, 1]),
        build_cell_series(RADIALS, [9, 9, 9, 1, 9, 2, 9]),
    ]
    model = fit_model(window, Settings(currents=Currents(top_speed=2)))
    assessment = assess_window(model, window)[eastward.key]

    labels = [FaultKind(kind).label for kind in assessment.kind]
    assert labels == ["", "limit", "geometry", "geometry", "malformed", "", "limit"]
    expected_flags = [Flag.FAIL if label else Flag.NOT_EVALUATED for label in labels]
    assert assessment.flag.tolist() == expected_flags
    assert assessment.level[1] == Level.EXTREME
    assert "2.26 m/s, above the limit of 2 m/s" in assessment.episodes[0].reason
    assert "GDOP of up to 2.5, above the limit of 2," in assessment.episodes[1].reason
    assert "only the rules" in model.diagnostics[0]


def test_monthly_limits_override_the_annual_limits():
    start = "2024-01-31T21"  # three values in January, three in February
    values = [0.1, 0.9, 0.1, 0.2, 0.9, 0.9]
    limits = Limits(maximum=0.5, seasons={2: Bounds(maximum=1, rate=0.3)})
    eastward = build_cell_series(EASTWARD_CURRENT, values, start, limits=limits)
    window = [eastward, build_cell_series(NORTHWARD_CURRENT, values, start)]
    assessment = assess_window(fit_model(window), window)[eastward.key]
    assert assessment.kind.tolist() == [0, FaultKind.LIMIT, 0, 0, FaultKind.RATE, 0]


@pytest.mark.parametrize(
    ("limits", "expected"),
    [
        (Limits(minimum=-0.5), "eastward current at -0.6 m/s, below the limit of -0.5"),
        (Limits(rate=0.6), "eastward current by 0.7 m/s an hour, above the limit of 0.6"),
    ],
)
def test_reason_quotes_component_and_limit(limits, expected):
    eastward = build_cell_series(EASTWARD_CURRENT, [0.1, 0.1, -0.6, -0.3], limits=limits)
    window = [eastward, build_cell_series(NORTHWARD_CURRENT, [0.1] * 4)]
    [episode] = assess_window(fit_model(window), window)[eastward.key].episodes
    assert episode.reason.endswith(f"{expected}, for one value.")
