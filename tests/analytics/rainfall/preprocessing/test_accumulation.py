"""Tests of cumulative gauges whose reading after a gap includes the gap's rain."""

from dataclasses import replace

import numpy as np
import pytest

from analytics.core.assessment import FaultKind, Flag
from analytics.pipeline import assess_window
from analytics.rainfall.preprocessing.accumulation import find_accumulated_readings
from analytics.rainfall.preprocessing.counters import convert_counter_to_totals
from tests.analytics.helpers import DAY, modify_rows
from tests.analytics.rainfall.preprocessing.helpers import TARGET, replace_target


def assess_as_counter(model, gauges, missing_rows, live_start=None):
    """Assess the target gauge as if it were a counter whose `missing_rows` were lost."""
    series = gauges[TARGET]
    remaining_rows = np.delete(np.arange(len(series.times)), missing_rows)
    counter = replace(series, values=50 + np.cumsum(series.values)).select_rows(remaining_rows)
    increments, _ = convert_counter_to_totals(counter.times, counter.values)
    is_accumulated = find_accumulated_readings(counter, increments)
    converted = replace(counter, values=increments, is_malformed=is_accumulated)
    window = replace_target(gauges, converted)
    return assess_window(model, window, live_start=live_start)[series.key]


@pytest.mark.parametrize("gap_hours", [3, 60])
def test_increment_across_a_gap_is_distributed_as_one_episode(
    mixed_model, mixed_gauges, storm_row, gap_hours
):
    gap = slice(storm_row + 4, storm_row + 4 + gap_hours)
    assessment = assess_as_counter(mixed_model, mixed_gauges, gap)

    rows = slice(gap.start, gap.stop + 1)
    true_values = mixed_gauges[TARGET].values[rows]
    assert assessment.value[gap.stop] == pytest.approx(true_values.sum())
    assert assessment.suggested[rows].sum() == pytest.approx(true_values.sum(), abs=1e-3)
    assert assessment.suggested[rows][:4] == pytest.approx(true_values[:4], rel=0.3)
    storm_start = assessment.times[storm_row]
    [episode] = [
        episode
        for episode in assessment.episodes
        if episode.start - DAY <= storm_start <= episode.end
    ]
    assert (episode.kind, episode.count) == (FaultKind.ACCUMULATED, gap_hours + 1)


def test_zero_increment_across_a_gap_passes_and_suggests_no_rain(
    mixed_model, mixed_gauges, storm_row
):
    station, storm_rows = mixed_gauges[TARGET].key.station, slice(storm_row, storm_row + 24)
    gauges = modify_rows(mixed_gauges, station, storm_rows, np.zeros_like, "rainfall")
    gap = slice(storm_row + 3, storm_row + 9)
    assessment = assess_as_counter(mixed_model, gauges, gap)
    assert assessment.flag[gap.start : gap.stop + 1].tolist() == [Flag.MISSING] * 6 + [Flag.PASS]
    assert not assessment.upper[gap].any()


def test_live_mode_suggests_the_remainder_for_the_reading_after_a_gap(
    mixed_model, mixed_gauges, storm_row
):
    gap = slice(storm_row + 4, storm_row + 6)
    live_start = mixed_gauges[TARGET].times[storm_row]
    assessment = assess_as_counter(mixed_model, mixed_gauges, gap, live_start)
    rows = slice(gap.start, gap.stop + 1)
    assert assessment.kind[rows].tolist() == [FaultKind.GAP, FaultKind.GAP, FaultKind.ACCUMULATED]
    assert assessment.suggested[rows].sum() == pytest.approx(assessment.value[gap.stop], abs=1e-3)
