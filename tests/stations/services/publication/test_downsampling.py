"""Tests of reading a long series downsampled for a chart."""

import numpy as np
import pytest

from stations.services.publication import downsampling, published_series
from stations.services.review import episode_decisions, range_decisions
from stations.services.review.range_decisions import RangeEdit
from tests.stations.helpers import get_time_at_hour, import_series, run_fake_check

ROW_COUNT = 40_000


@pytest.fixture
def series(network, monkeypatch):
    """A sine wave that is long enough to be downsampled, with one high and one low outlier."""
    monkeypatch.setattr(downsampling, "MAX_FULL_RESOLUTION_ROWS", 1000)
    values = np.sin(np.arange(ROW_COUNT) / 50)
    values[[12_345, 30_000]] = 99, -7
    return import_series(network, values)


def read_downsampled(series, *time_bounds):
    """Read the downsampled assessment, and assert that it is sorted and much shorter."""
    assessment = downsampling.read_downsampled_window(None, series, *time_bounds).assessment
    assert (np.diff(assessment.times) > np.timedelta64(0, "us")).all()
    assert len(assessment.times) < ROW_COUNT / 20
    return assessment


def test_downsampling_keeps_peaks_and_faults_before_and_after_check(series):
    assert {99, -7} < set(read_downsampled(series).value)
    run_fake_check(series)
    assessment = read_downsampled(series, get_time_at_hour(100), get_time_at_hour(35_000))
    assert (assessment.value[assessment.flag == 3].tolist(), assessment.value.min()) == ([99], -7)
    full_resolution = published_series.read_published_window(
        None, series, get_time_at_hour(100), get_time_at_hour(35_000)
    ).assessment
    assert assessment.times[[0, -1]].tolist() == full_resolution.times[[0, -1]].tolist()
    assert (
        assessment.value == full_resolution.value[np.isin(full_resolution.times, assessment.times)]
    ).all()


def test_downsampled_window_includes_changes_since_last_check(series, network, reviewer):
    [spike] = run_fake_check(series)
    decision = episode_decisions.accept_episode(reviewer, spike)
    range_decisions.apply_edit(
        reviewer,
        series,
        RangeEdit(
            "shift", get_time_at_hour(30_000), get_time_at_hour(30_000), seconds=-8000 * 3600
        ),
    )
    import_series(network, [44, 45], [20_000.5, ROW_COUNT + 5])
    assessment = read_downsampled(series)
    assert sorted(assessment.value[abs(assessment.value) > 1]) == [-7, 5, 44, 45]
    assert assessment.value[
        assessment.times == np.datetime64(get_time_at_hour(22_000).replace(tzinfo=None))
    ] == [-7]
    episode_decisions.undo_decision(reviewer, decision)
    assert 99 in read_downsampled(series).value
