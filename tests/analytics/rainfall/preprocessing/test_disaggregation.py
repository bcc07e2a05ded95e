"""Tests of how daily results and suggestions are mapped to the rows of hourly gauges."""

import numpy as np
import pytest

from analytics.core.assessment import FaultKind, Flag
from analytics.pipeline import assess_window
from analytics.simulation.datasets.rainfall import simulate_rainfall
from tests.analytics.helpers import DAY, END, assert_assessments_equal, modify_rows
from tests.analytics.rainfall.preprocessing.helpers import TARGET, build_mixed_network


def modify_target(gauges, rows, transform):
    return modify_rows(gauges, gauges[TARGET].key.station, rows, transform, "rainfall")


def assess_modified_target(model, gauges, rows, transform):
    return assess_window(model, modify_target(gauges, rows, transform))[gauges[TARGET].key]


def test_fault_free_hourly_and_daily_gauges_pass(mixed_model, mixed_gauges):
    for assessment in assess_window(mixed_model, mixed_gauges).values():
        assert (assessment.flag == Flag.PASS).mean() > 0.99


def test_missed_rain_is_flagged_and_suggested_by_hour(mixed_model, mixed_gauges, storm_row):
    rows = slice(storm_row, storm_row + 24)
    assessment = assess_modified_target(mixed_model, mixed_gauges, rows, np.zeros_like)
    assert (assessment.flag[storm_row + 4 : storm_row + 8] >= Flag.SUSPECT).all()
    expected = mixed_gauges[TARGET].values[rows]
    assert assessment.suggested[rows] == pytest.approx(expected, rel=0.4, abs=0.1)


def test_false_rain_is_flagged_only_in_the_wet_hour(mixed_model, mixed_gauges):
    three_day_totals = np.convolve(mixed_gauges[-1].values, np.ones(3), "same")
    row = 24 * int(np.argmin(three_day_totals[50:]) + 50) + 15
    assessment = assess_modified_target(
        mixed_model, mixed_gauges, slice(row, row + 1), lambda values: values + 45
    )
    assert np.flatnonzero(assessment.kind[row - 20 : row + 20]).tolist() == [20]
    assert assessment.suggested[row] < 0.1


def test_missing_hours_are_imputed_and_other_hours_pass(mixed_model, mixed_gauges, storm_row):
    rows = slice(storm_row + 3, storm_row + 7)
    assessment = assess_modified_target(mixed_model, mixed_gauges, rows, lambda _: np.nan)
    expected_flags = [Flag.PASS] * 3 + [Flag.MISSING] * 4 + [Flag.PASS] * 2
    assert assessment.flag[storm_row : storm_row + 9].tolist() == expected_flags
    true_values = mixed_gauges[TARGET].values[rows]
    assert assessment.suggested[rows] == pytest.approx(true_values, rel=0.4)
    assert (assessment.lower[rows] <= true_values).all()
    assert (true_values <= assessment.upper[rows]).all()


def test_incomplete_day_is_assessed_over_its_observed_hours(mixed_model, mixed_gauges, storm_row):
    dry_then_missing = np.r_[np.zeros(12), np.full(12, np.nan)]
    assessment = assess_modified_target(
        mixed_model, mixed_gauges, slice(storm_row, storm_row + 24), lambda _: dry_then_missing
    )
    assert assessment.kind[storm_row + 5] in (FaultKind.MISSED_RAIN, FaultKind.BLOCKED)


def test_live_mode_evaluates_a_day_at_its_last_hour_and_ignores_later_values(
    mixed_model, mixed_gauges, storm_row
):
    gauges = modify_target(mixed_gauges[:5], slice(storm_row + 5, storm_row + 6), lambda _: np.nan)
    live_start, end = gauges[0].times[[storm_row - 96, storm_row + 7]]
    assessments = assess_window(mixed_model, gauges, live_start=live_start)
    truncated = [series.select_time_range(None, end) for series in gauges]
    for key, actual in assess_window(mixed_model, truncated, live_start=live_start).items():
        expected = assessments[key]
        assert_assessments_equal(actual, expected.select_rows(expected.times < end))
    flags = assessments[gauges[0].key].flag[storm_row + 22 : storm_row + 25]
    assert flags.tolist() == [Flag.NOT_EVALUATED, Flag.PASS, Flag.NOT_EVALUATED]


def test_suggestions_for_a_one_day_shift_preserve_the_total(mixed_model, mixed_gauges, storm_row):
    rows = slice(storm_row - 240, storm_row + 240)
    assessment = assess_modified_target(
        mixed_model, mixed_gauges, rows, lambda values: np.roll(values, 24)
    )
    is_shifted = assessment.kind == FaultKind.SHIFTED
    assert is_shifted[storm_row + 5]
    measured_total = assessment.value[is_shifted].sum()
    assert assessment.suggested[is_shifted].sum() == pytest.approx(measured_total, abs=0.05)


def test_hourly_window_with_context_margin_matches_the_full_record(mixed_model):
    margin = mixed_model.rainfall.context_margin
    day_count = int(2 * margin / DAY) + 400
    gauges = build_mixed_network(simulate_rainfall(END, day_count, 6).series)
    start, end = END - (day_count // 2 + 150) * DAY, END - (day_count // 2 - 150) * DAY
    key = gauges[3].key

    def assess_period(window):
        assessment = assess_window(mixed_model, window, [key])[key]
        return assessment.select_rows((assessment.times >= start) & (assessment.times < end))

    expected = assess_period(gauges)
    assert (expected.kind > 0).any()
    window = [series.select_time_range(start - margin, end + margin) for series in gauges]
    assert_assessments_equal(assess_period(window), expected)
