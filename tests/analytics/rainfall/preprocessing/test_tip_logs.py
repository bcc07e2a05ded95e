"""Tests of gauges that write a row per bucket tip."""

from dataclasses import replace

import numpy as np
import pytest

from analytics.core.assessment import FaultKind, Flag
from analytics.core.series import Series
from analytics.pipeline import assess_window, fit_model
from analytics.rainfall.preprocessing.tip_logs import is_tip_log
from tests.analytics.rainfall.preprocessing.helpers import TARGET, replace_target

TIP_MM = 0.2


@pytest.fixture(scope="module")
def tip_log(mixed_gauges):
    """The target gauge's rain as tips, evenly spaced within each hour."""
    hourly = mixed_gauges[TARGET]
    tip_counts = np.diff(np.floor(hourly.values.cumsum() / TIP_MM), prepend=0).astype(int)
    offsets = np.concatenate([np.arange(count) * 3600 // count for count in tip_counts if count])
    times = np.repeat(hourly.times, tip_counts) - offsets.astype("m8[s]")
    series = Series.from_unsorted(hourly.key, times, np.full(len(times), TIP_MM))
    return replace(series, site=hourly.site)


@pytest.fixture(scope="module")
def tip_log_model(mixed_model, tip_log):
    return replace(mixed_model, rainfall=replace(mixed_model.rainfall, tip_log_keys=[tip_log.key]))


def test_is_tip_log_rejects_hourly_and_daily_gauges(mixed_gauges, tip_log):
    assert is_tip_log(tip_log)
    assert not any(map(is_tip_log, mixed_gauges))


def test_tip_log_keeps_its_rows_and_gains_rows_for_missed_rain(
    tip_log_model, mixed_gauges, tip_log, storm_row
):
    hourly, key = mixed_gauges[TARGET], tip_log.key
    start, end = hourly.times[[storm_row, storm_row + 23]]
    blocked = tip_log.select_rows((tip_log.times < start) | (tip_log.times > end))

    assessment = assess_window(tip_log_model, replace_target(mixed_gauges, blocked), [key])[key]

    is_tip = np.isfinite(assessment.value)
    np.testing.assert_array_equal(assessment.times[is_tip], blocked.times)
    assert (assessment.flag[is_tip] == Flag.PASS).mean() > 0.97
    [episode] = [
        episode for episode in assessment.episodes if episode.start <= end and episode.end >= start
    ]
    assert episode.kind in (FaultKind.MISSED_RAIN, FaultKind.BLOCKED)
    is_storm = (assessment.times >= start) & (assessment.times <= end)
    true_total = hourly.values[storm_row : storm_row + 24].sum()
    assert assessment.suggested[is_storm].sum() == pytest.approx(true_total, rel=0.3)


def test_tip_log_is_not_evaluated_in_live_mode(tip_log_model, mixed_gauges, tip_log, storm_row):
    gauges, key = replace_target(mixed_gauges, tip_log), tip_log.key
    live_start = mixed_gauges[TARGET].times[storm_row]
    assessment = assess_window(tip_log_model, gauges, [key], live_start=live_start)[key]
    np.testing.assert_array_equal(assessment.times[np.isfinite(assessment.value)], tip_log.times)
    assert (assessment.flag[assessment.times >= live_start] == Flag.NOT_EVALUATED).all()


def test_tip_log_without_neighbours_has_no_gap_or_stuck_episodes(tip_log):
    model = fit_model([tip_log])
    [assessment] = assess_window(model, [tip_log]).values()
    assert assessment.episodes == []
    assert len(assessment.times) == len(tip_log.times)
    assert any("rows only when it rains" in message for message in model.diagnostics)
