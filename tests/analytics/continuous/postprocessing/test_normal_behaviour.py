"""Regulated flow, frequent spikes and a coarser resolution."""

import numpy as np
import pytest

from analytics.continuous.postprocessing.normal_behaviour import suppress_normal_behaviour
from analytics.continuous.postprocessing.spike_clusters import flag_frequent_spikes
from analytics.continuous.prepared_series import prepare_series
from analytics.continuous.series_state import SeriesState
from analytics.continuous.training.baseline import fit_initial_baseline
from analytics.core.assessment import FaultKind
from analytics.core.series_settings import SeriesSettings
from tests.analytics.helpers import build_series


def simulate_gate_flow():
    noise = np.random.default_rng(0).normal(1, 0.005, 2000)
    return (np.repeat([2, 6, 4, 12] * 5, 100) * noise).round(2)


def simulate_river_level():
    noise = np.random.default_rng(0).normal(0, 0.002, 2000)
    return (2 + 0.5 * np.sin(np.arange(2000) / 70) + noise).round(3)


def prepare_with_baseline(series):
    return prepare_series(series, fit_initial_baseline(series), is_live=False)


def list_remaining_rows(series, flagged_rows):
    """Flag `flagged_rows` as offsets, and return those that are not normal behaviour."""
    state = SeriesState.from_prepared(prepare_with_baseline(series))
    times = state.prepared.timeline.times
    is_flagged = np.isin(times, series.times[flagged_rows])
    state = state.with_detection(state.detection.flag_rows(is_flagged, FaultKind.OFFSET, 0.9))
    return np.searchsorted(series.times, times[suppress_normal_behaviour(state).kinds > 0]).tolist()


def test_regulated_flow_keeps_only_spikes_and_error_codes_flagged():
    values = simulate_gate_flow()
    values[150], values[320:330] = 9, 7999
    remaining_rows = list_remaining_rows(build_series(values, "discharge"), slice(100, 400))
    assert remaining_rows == [150, *range(320, 330)]


def test_configured_regulation_overrides_recognition():
    settings = SeriesSettings(is_regulated=False)
    series = build_series(simulate_gate_flow(), "discharge", settings=settings)
    assert list_remaining_rows(series, slice(100, 200)) == list(range(100, 200))


@pytest.mark.parametrize(("offset", "row_count"), [(0.5, 80), (50, 15)])
def test_river_with_offset_faults_is_not_regulated(offset, row_count):
    values = simulate_river_level()
    for start in range(100, 1800, 200):
        values[start : start + row_count] += offset
    assert not prepare_with_baseline(build_series(values)).is_regulated


def test_frequent_spikes_are_found_and_do_not_inflate_change_scale():
    values = simulate_river_level()
    is_spike = np.random.default_rng(1).random(len(values)) < 0.15
    is_spike[:10] = is_spike[-10:] = False
    series = build_series(values + 0.1 * is_spike)
    prepared = prepare_with_baseline(series)
    is_found = np.isin(series.times, prepared.timeline.times[prepared.is_frequent_spike])
    assert is_found[is_spike].mean() > 0.95
    assert is_found[~is_spike].mean() < 0.01
    clean_scale = fit_initial_baseline(build_series(values)).change_scale
    assert prepared.baseline.change_scale < 1.5 * clean_scale


def test_valid_rows_between_frequent_spikes_are_unflagged():
    is_spike = np.arange(2000) % 7 == 3
    series = build_series(simulate_river_level() + 0.2 * is_spike)
    prepared = prepare_with_baseline(series)
    is_noise = np.isin(prepared.timeline.times, series.times[500:600])
    detection = SeriesState.from_prepared(prepared).detection
    kinds = flag_frequent_spikes(
        prepared, detection.flag_rows(is_noise, FaultKind.NOISE, 0.9)
    ).kinds
    assert np.array_equal(kinds[is_noise], np.where(is_spike[500:600], FaultKind.SPIKE, 0))


def test_steps_of_coarser_resolution_are_not_flagged():
    values = (1000 + 1.5 * np.sin(np.arange(1000) / 9)).round(1)
    values[600:] = values[600:].round()
    values[900] += 8
    rows = [300, 700, 701, 900]
    assert list_remaining_rows(build_series(values, "air_pressure"), rows) == [300, 900]
