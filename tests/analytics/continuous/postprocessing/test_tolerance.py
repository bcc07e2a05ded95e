"""Tolerances and muted kinds: which detected faults are reported."""

from dataclasses import replace

import numpy as np
import pytest

from analytics.continuous.postprocessing.tolerance import suppress_unreported_faults
from analytics.continuous.prepared_series import prepare_series
from analytics.continuous.series_state import SeriesState
from analytics.continuous.training.baseline import fit_initial_baseline
from analytics.core.assessment import FaultKind, Flag
from analytics.core.series_settings import Sensitivity, SeriesSettings
from analytics.core.variables import Tolerance
from tests.analytics.helpers import build_series, fit_and_assess_first


def list_reported_rows(errors, kind, level=10, is_live=False, **settings):
    """Flag `errors` from row 200 of a turbidity series as `kind`; return the rows that remain."""
    values = level + np.random.default_rng(0).normal(0, 0.3, 400).round(1)
    rows = slice(200, 200 + len(errors))
    values[rows] += errors
    series = build_series(
        values, "turbidity", stated_unit="NTU", settings=SeriesSettings(**settings)
    )
    state = SeriesState.from_prepared(prepare_series(series, fit_initial_baseline(series), is_live))
    times = state.prepared.timeline.times
    detection = replace(state.detection, is_masked=np.zeros(len(times), bool))
    state = state.with_detection(detection.flag_rows(np.isin(times, series.times[rows]), kind, 0.9))
    reported_times = times[suppress_unreported_faults(state).kinds > 0]
    return np.searchsorted(series.times, reported_times).tolist()


@pytest.mark.parametrize(
    ("level", "error", "expected"), [(10, 35, []), (10, 45, [200]), (500, 45, []), (500, 60, [200])]
)
def test_larger_of_absolute_and_relative_tolerance_applies(level, error, expected):
    assert list_reported_rows([error], FaultKind.SPIKE, level) == expected


def test_fault_is_reported_whole_but_live_only_from_its_first_large_error():
    assert list_reported_rows([10, 60, 10], FaultKind.HUMP) == [200, 201, 202]
    assert list_reported_rows([10, 60, 10], FaultKind.HUMP, is_live=True) == [201, 202]


def test_stuck_run_is_reported_below_tolerance():
    assert list_reported_rows([0, 0], FaultKind.STUCK) == [200, 201]


def test_configured_tolerance_replaces_that_of_catalogue():
    assert list_reported_rows([20], FaultKind.SPIKE, tolerance=Tolerance(5)) == [200]


def test_only_muted_kind_is_suppressed():
    assert list_reported_rows([90], FaultKind.SPIKE, muted_kinds={"spike"}) == []
    assert list_reported_rows([90], FaultKind.SPIKE, muted_kinds={"drift"}) == [200]


def test_muting_keeps_gaps_and_values_beyond_limits():
    values = 7 + np.random.default_rng(0).normal(0, 0.01, 60).round(2)
    values[[10, 30, 50]] = 9, np.nan, 15
    series = build_series(values, "ph", stated_unit="pH")
    muted = replace(series, settings=SeriesSettings(muted_kinds={kind.label for kind in FaultKind}))
    assert fit_and_assess_first(series).flag[10] == Flag.SUSPECT
    flags = fit_and_assess_first(muted).flag[[10, 30, 50]]
    assert flags.tolist() == [Flag.NOT_EVALUATED, Flag.MISSING, Flag.FAIL]


def test_sensitivity_moves_threshold():
    thresholds = [sensitivity.adjust_threshold(0.5) for sensitivity in Sensitivity]
    assert thresholds == pytest.approx([0.9, 0.5, 0.2])
