"""End-to-end tests of fitting and assessing a simulated radar grid."""

from dataclasses import replace

import numpy as np
import pytest

from analytics.core.assessment import FaultKind, Flag
from analytics.core.channels import EASTWARD_CURRENT, NORTHWARD_CURRENT
from analytics.currents import results
from analytics.model import NetworkModel
from analytics.pipeline import assess_live_window, assess_window, fit_model
from analytics.simulation.datasets.currents import simulate_currents
from tests.analytics.helpers import HOUR

COLUMNS = ["value", "level", "flag", "kind", "probability", "suggested", "lower", "upper"]
EPOCH = np.datetime64(0, "us")


def is_flagged(assessment):
    return np.isin(assessment.flag, [Flag.SUSPECT, Flag.FAIL])


def compute_recall(assessments, fault):
    """Return the fraction of the rows of an injected `fault` that are flagged."""
    assessment = assessments[fault.key]
    is_in_fault = (assessment.times >= fault.start) & (assessment.times <= fault.end)
    return is_flagged(assessment)[is_in_fault].mean()


def compute_flagged_fraction(assessments):
    return np.mean([is_flagged(assessment) for assessment in assessments.values()])


def assert_assessments_close(actual, expected):
    """Compare the result columns, allowing for rounding to 1 mm/s."""
    np.testing.assert_array_equal(actual.times, expected.times)
    for name in COLUMNS:
        np.testing.assert_allclose(getattr(actual, name), getattr(expected, name), atol=1.1e-3)


@pytest.fixture
def window(clean_series):
    """A copy of the fault-free series, whose values a test may modify in place."""
    return [replace(series, values=series.values.copy()) for series in clean_series]


@pytest.fixture
def central_series(window):
    """The eastward component of a cell in the middle of `window`."""
    return window[2 * 44]


@pytest.mark.parametrize(
    "kind", [FaultKind.SPIKE, FaultKind.OFFSET, FaultKind.PATCH, FaultKind.NOISE]
)
def test_injected_faults_are_flagged(radar, radar_assessments, kind):
    faults = [fault for fault in radar.faults if fault.kind == kind]
    assert np.mean([compute_recall(radar_assessments, fault) for fault in faults]) > 0.85


def test_valid_vectors_pass_and_suggestions_are_accurate(radar, radar_assessments):
    false_positives, errors, is_covered = [], [], []
    for key, assessment in radar_assessments.items():
        true_values = radar.true_series[key].values
        is_false_positive = is_flagged(assessment) & np.isclose(assessment.value, true_values)
        false_positives.extend(is_false_positive[assessment.kind != FaultKind.GAP])
        has_suggestion = assessment.kind > 0
        errors.extend(np.abs(assessment.suggested - true_values)[has_suggestion])
        is_in_interval = (assessment.lower <= true_values) & (true_values <= assessment.upper)
        is_covered.extend(is_in_interval[has_suggestion])
        assert Flag.NOT_EVALUATED not in assessment.flag
    assert np.mean(false_positives) < 0.003
    assert np.mean(errors) < 0.025
    assert 0.88 < np.mean(is_covered) < 0.995


@pytest.mark.parametrize("name", ["bilstm", "cells", "statistical", "network"])
def test_band_contains_nearly_all_valid_values(radar_assessments, name):
    is_covered = []
    for assessment in radar_assessments.values():
        band = assessment.bands[name]
        is_inside = (band.lower <= assessment.value) & (assessment.value <= band.upper)
        is_covered.extend(is_inside[np.isfinite(band.centre) & (assessment.kind == FaultKind.NONE)])
    assert 0.985 < np.mean(is_covered) < 1


def test_components_share_their_result_and_keep_their_values(radar, radar_assessments):
    assert {key.variable for key in radar_assessments} == {EASTWARD_CURRENT, NORTHWARD_CURRENT}
    for series in radar.series:
        if series.key.variable != EASTWARD_CURRENT:
            continue
        east = radar_assessments[series.key]
        north = radar_assessments[series.key._replace(variable=NORTHWARD_CURRENT)]
        for name in ("flag", "level", "kind", "probability"):
            np.testing.assert_array_equal(getattr(east, name), getattr(north, name))
        east_incidents = [episode.incident for episode in east.episodes]
        assert east_incidents == [episode.incident for episode in north.episodes]
        np.testing.assert_array_equal(east.value[east.kind != FaultKind.GAP], series.values)


@pytest.mark.parametrize(
    ("kind", "description"), [(FaultKind.PATCH, "patch"), (FaultKind.NOISE, "bad map")]
)
def test_patch_or_noisy_map_is_one_incident(radar, radar_assessments, kind, description):
    start = next(fault.start for fault in radar.faults if fault.kind == kind)
    episodes = [
        episode
        for fault in radar.faults
        if (fault.kind, fault.start) == (kind, start)
        for episode in radar_assessments[fault.key].episodes
        if episode.kind != FaultKind.GAP and episode.start <= start <= episode.end
    ]
    assert len(episodes) >= 16
    assert len({episode.incident for episode in episodes}) == 1
    assert description in episodes[0].reason


def test_spikes_at_both_ends_are_flagged_as_separate_incidents(radar_model, window, central_series):
    central_series.values[[0, -1]] += 0.6
    assessment = assess_window(radar_model, window)[central_series.key]
    assert np.flatnonzero(is_flagged(assessment)).tolist() == [0, 109]
    assert np.isnan(assessment.bands["bilstm"].centre[[0, -1]]).all()
    assert len({episode.incident for episode in assessment.episodes}) == 2


def test_strong_current_in_all_cells_is_not_flagged(radar_model, window):
    storm = 0.9 * np.exp(-(((np.arange(110) - 50) / 5) ** 2))
    for series in window:
        series.values[:] += storm
    assert compute_flagged_fraction(assess_window(radar_model, window)) < 0.003


@pytest.mark.parametrize("kind", [FaultKind.SPIKE, FaultKind.STUCK])
def test_displaced_or_repeated_map_is_flagged_but_adjacent_maps_are_not(radar_model, window, kind):
    for series in window:
        values = series.values
        values[40] = values[39] if kind == FaultKind.STUCK else values[40] + 0.6
    assessments = assess_window(radar_model, window)
    kinds = np.array([assessment.kind for assessment in assessments.values()])
    assert (kinds[:, 40] == kind).all()
    assert (kinds[:, [39, 41]] > 0).mean() < 0.02


def test_constant_grid_is_flagged_as_stuck_without_training_data(window):
    for series in window:
        series.values.fill(series.values[0])
    for assessment in assess_window(fit_model(window), window).values():
        assert assessment.kind[0] == FaultKind.NONE
        assert (assessment.kind[1:] == FaultKind.STUCK).all()
        assert is_flagged(assessment)[1:].all()


def test_window_with_context_margin_matches_the_full_record(radar, radar_model, radar_assessments):
    start = radar.series[0].times[0] + 60 * HOUR
    window_start = start - radar_model.context_margin
    window = [series.select_time_range(window_start, None) for series in radar.series]
    assert len(window[0].times) < 105
    for key, actual in assess_window(radar_model, window).items():
        expected = radar_assessments[key]
        assert_assessments_close(
            actual.select_rows(actual.times >= start), expected.select_rows(expected.times >= start)
        )


def test_results_are_independent_of_the_block_size(radar_model, monkeypatch):
    window = simulate_currents(4, 5, 400, seed=3).series
    expected = assess_window(radar_model, window)
    monkeypatch.setattr(results, "_BLOCK_VECTORS", 1)
    for key, actual in assess_window(radar_model, window).items():
        assert_assessments_close(actual, expected[key])


def test_live_mode_detects_spikes_and_ignores_later_values(radar, radar_model, clean_series):
    times, keys = clean_series[0].times, set(radar.true_series)
    live_start = times[50]
    assessments = assess_live_window(radar_model, radar.series, live_start, keys)
    for end in times[[62, 74, 75, 90]]:
        truncated = [series.select_time_range(None, end) for series in radar.series]
        for key, actual in assess_live_window(radar_model, truncated, live_start, keys).items():
            expected = assessments[key]
            assert_assessments_close(actual, expected.select_rows(expected.times < end))
    recalls = [
        compute_recall(assessments, fault)
        for fault in radar.faults
        if fault.kind == FaultKind.SPIKE and fault.start >= live_start
    ]
    assert np.mean(recalls) > 0.8


def test_deserialized_model_gives_the_same_results(radar, radar_model, radar_assessments):
    restored_model = NetworkModel.from_bytes(radar_model.to_bytes())
    for key, actual in assess_window(restored_model, radar.series).items():
        assert_assessments_close(actual, radar_assessments[key])


def test_outlying_timestamp_adds_a_gap_episode_but_no_rows(radar_model, window, central_series):
    window = [replace(series, times=np.r_[EPOCH, series.times[1:]]) for series in window]
    assessment = assess_window(radar_model, window)[central_series.key]
    assert len(assessment.times) == 110
    [gap] = [episode for episode in assessment.episodes if episode.kind == FaultKind.GAP]
    assert (gap.start, gap.end) == (EPOCH + HOUR, assessment.times[1] - HOUR)
    assert gap.count == (gap.end - gap.start) // HOUR + 1


def test_empty_window_gives_empty_assessments(radar, radar_model, central_series):
    window = [series.select_time_range(None, EPOCH) for series in radar.series]
    assert len(assess_window(radar_model, window)[central_series.key].times) == 0


def test_grid_without_a_model_is_not_evaluated(radar, radar_model, central_series):
    window = [replace(series, key=series.key._replace(station="other")) for series in radar.series]
    assessment = assess_window(radar_model, window)[central_series.key._replace(station="other")]
    assert set(assessment.flag) <= {Flag.NOT_EVALUATED, Flag.MISSING}


def test_spike_in_a_single_map_is_detected_from_its_neighbours():
    true_series = simulate_currents(24, 26, 30).true_series.values()
    window = [series.select_rows(slice(1)) for series in true_series]
    corrupted = window[2 * 300]
    corrupted.values[0] += 0.7
    assessments = assess_window(fit_model(window), window)
    assert is_flagged(assessments[corrupted.key]).all()
    assert compute_flagged_fraction(assessments) < 0.02
