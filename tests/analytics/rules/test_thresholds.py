"""Tests of the rule checks, on series too short for any other detection."""

import numpy as np
import pytest

from analytics.core.assessment import FaultKind, Flag, Level
from analytics.core.settings import Bounds, Limits
from analytics.rules import checks
from tests.analytics.helpers import START, build_series, fit_and_assess_first, list_fault_episodes

NAN = np.nan


def list_flagged_rows(result):
    return np.flatnonzero(np.isin(result.flag, [Flag.SUSPECT, Flag.FAIL])).tolist()


def test_spike_is_flagged_without_adjacent_rows():
    result = fit_and_assess_first(
        build_series([1, 1.01, 1, 1.02, 1.01, 3, 1.01, 1, 1.01, 1.02, 1.01])
    )
    assert list_flagged_rows(result) == [5]
    assert result.level.tolist() == [0] * 5 + [Level.RATE] + [0] * 5


@pytest.mark.parametrize(
    ("values", "variable"),
    [
        pytest.param(np.arange(40) / 10, "water_level", id="a ramp"),
        pytest.param([1, 1, 1.1, 2.6, 3.4, 2.9, 2.3, 1.9], "water_level", id="a flood"),
        pytest.param([1, *[NAN] * 4, 2, *[NAN] * 4, 3], "water_level", id="values between gaps"),
        pytest.param([0] * 8 + [12] + [0] * 200, "rainfall", id="a shower in a dry spell"),
        pytest.param(
            [358, 359, 1, 2, 359, 1, 358, 357, 2], "wind_direction", id="wind about north"
        ),
        pytest.param([], "water_level", id="nothing"),
        pytest.param([1], "water_level", id="one value"),
        pytest.param([NAN] * 300, "water_level", id="all missing"),
        pytest.param([0] * 400, "discharge", id="a dry bed"),
        pytest.param(
            np.repeat(np.arange(300, 260, -1) / 100, 12), "water_level", id="a slow river"
        ),
    ],
)
def test_valid_series_is_not_flagged(values, variable):
    assert list_flagged_rows(fit_and_assess_first(build_series(values, variable))) == []


def test_gap_is_missing_and_untestable_rows_are_not_evaluated():
    result = fit_and_assess_first(build_series([100, 100, NAN, 100, 100]))
    assert result.level.tolist() == [0, 0, 6, 0, 0]
    assert result.flag.tolist() == [2, 2, 9, 2, 2]


def test_conflicting_duplicates_are_averaged_and_malformed():
    times = START + np.array([2, 1, 1, 0, 0]) * np.timedelta64(1, "h")
    result = fit_and_assess_first(build_series([3, 2, 5, 1, 1], times=times))
    assert result.value.tolist() == [1, 3.5, 3]
    assert result.kind.tolist() == [FaultKind.NONE, FaultKind.MALFORMED, FaultKind.NONE]
    assert (result.flag[1], result.level[1]) == (Flag.FAIL, Level.MISSING)


def test_physical_limit_fails_value_and_appears_in_reason():
    [episode] = list_fault_episodes(
        fit_and_assess_first(build_series([5, 5.1, 7999, 5.2], "water_temperature"))
    )
    assert (episode.flag, episode.level) == (Flag.FAIL, Level.EXTREME)
    assert episode.reason == "A reads 7999 °C, above the limit of 100, for one value."


def test_configured_rate_fails_jump_but_not_return():
    assert list_flagged_rows(
        fit_and_assess_first(build_series([1, 1, 1, 1.6, 1, 1], limits=Limits(rate=0.5)))
    ) == [3]


@pytest.mark.parametrize("unit", ["s", "us", "ns"])
def test_hourly_rates_are_independent_of_time_unit(unit):
    times = np.array(["2024-01-01T00:00", "2024-01-01T00:10", "2024-01-01T06:10"], f"M8[{unit}]")
    np.testing.assert_allclose(
        checks.compute_hourly_rates(times, np.array([1.0, 1.1, 2.0])), [NAN, 0.6, 0.15]
    )


def test_constant_series_does_not_pass():
    assert Flag.PASS not in fit_and_assess_first(build_series([1.5] * 1000)).flag


def test_monthly_limit_overrides_annual_limit():
    times = np.array(["2024-01-31T22", "2024-01-31T23", "2024-02-01T00", "2024-02-01T01"])
    limits = Limits(maximum=5, seasons={2: Bounds(maximum=3)})
    result = fit_and_assess_first(build_series([4, 4, 4, 2.9], times=times, limits=limits))
    assert result.flag.tolist() == [2, 2, 4, 2]
    assert "above the limit of 3" in result.episodes[0].reason
