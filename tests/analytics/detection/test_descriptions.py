"""Tests that an episode's reason agrees with its values, its limits and its links."""

import numpy as np
import pytest

from analytics.core.assessment import Assessment, FaultKind
from analytics.core.series_properties import SeriesProperties
from analytics.core.settings import Bounds, Limits
from analytics.detection.descriptions import DescriptionContext, LinkedSeries
from analytics.detection.episodes import build_episodes
from analytics.detection.limit_violations import LimitViolation
from tests.analytics.helpers import HOUR, build_series

NONE, LIMIT, RATE, SPIKE = FaultKind.NONE, FaultKind.LIMIT, FaultKind.RATE, FaultKind.SPIKE
MONTH_END_TIMES = np.datetime64("2024-01-31T22", "us") + np.arange(4) * HOUR


def get_reason(series, kinds, suggested=np.nan, neighbours=()):
    """Return the reason of the only episode of the hourly `series`."""
    row_count = len(series.times)
    ones, suggested = np.ones(row_count, int), np.full(row_count, suggested, float)
    assessment = Assessment(
        times=series.times,
        value=series.values,
        level=ones,
        flag=3 * ones,
        kind=np.full(row_count, kinds),
        probability=0.9 * ones,
        suggested=suggested,
        lower=suggested,
        upper=suggested,
    )
    properties = SeriesProperties(
        step_seconds=3600, is_regular=True, resolution=0.1, asinh_scale=0, is_circular=False
    )
    predictors = [LinkedSeries(neighbour, HOUR) for neighbour in neighbours]
    context = DescriptionContext(series, properties, 0.2, predictors, is_tidal=False)
    [episode] = build_episodes(assessment, [], context)
    return episode.reason


def test_limit_reason_quotes_violating_value_of_mixed_episode():
    series = build_series([1035, 0, 0], "air_pressure")
    assert get_reason(series, [SPIKE, LIMIT, LIMIT]) == (
        "A reads 0 hPa, below the limit of 300, for 2 of 3 flagged values in 3 h."
    )


def test_limit_reason_quotes_limit_of_value_month():
    limits = Limits(maximum=5, seasons={2: Bounds(maximum=3)})
    series = build_series([5.5, 5.5, 4.5, 4], times=MONTH_END_TIMES, limits=limits)
    assert get_reason(series, LIMIT) == "A reads up to 4.5 m, above the limit of 3, for 4 h."


def test_rate_reason_quotes_rate_and_limit_of_its_month():
    limits = Limits(rate=2, seasons={2: Bounds(rate=0.5)})
    series = build_series([1, 1, 4, 7.5], times=MONTH_END_TIMES, limits=limits)
    assert get_reason(series, [NONE, NONE, RATE, RATE]) == (
        "A changes by up to 3.5 m an hour, above the limit of 0.5, for 2 h."
    )


@pytest.mark.parametrize(("value", "expected"), [(2.2627, "2.26"), (2.0004, "2.0004")])
def test_rounded_value_stays_beyond_limit(value, expected):
    clause = LimitViolation(value, 2).format_clause("", is_measured=False)
    assert clause == f"{expected}, above the limit of 2"


def test_stuck_reason_quotes_repeated_value_and_its_error():
    reason = get_reason(build_series([1, 1, 5, 6, 7]), FaultKind.STUCK, suggested=2)
    assert reason.startswith(
        "A is stuck at 1 m for 2 of 5 flagged values in 5 h, up to 1.0 m below"
    )


def test_unit_reason_quotes_value_and_error_of_one_row():
    reason = get_reason(build_series([3, 2]), FaultKind.UNIT, suggested=[10, 20])
    assert reason.startswith("A reads 2 m, 18.0 m below")


@pytest.mark.parametrize(
    ("kind", "expected"),
    [
        (SPIKE, "jumps up to 4.0 m"),
        (FaultKind.OFFSET, "a median of 2.0 m"),
        (FaultKind.LEARNED, "like values that reviewers corrected"),
    ],
)
def test_reason_names_statistic_of_varying_errors(kind, expected):
    assert expected in get_reason(build_series([2, 3, 5]), kind, suggested=1)


def test_error_below_resolution_is_not_rounded_to_zero():
    assert "0.03 m above" in get_reason(build_series([1]), SPIKE, suggested=0.97)


def test_reason_skips_neighbour_without_values():
    neighbours = [
        build_series(values, station=name)
        for name, values in {"B": [1, np.nan, 1], "C": [1] * 3, "D": [1] * 3, "E": [1] * 3}.items()
    ]
    reason = get_reason(build_series([1, 2, 1]), [NONE, SPIKE, NONE], 1, neighbours)
    assert reason == "A jumps 1.0 m above what C and D imply, for one value."
