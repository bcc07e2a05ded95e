"""Tests of multi-channel series: radar grids, thermistor chains and their internal waves."""

import numpy as np
import pytest
from django.db import connection
from django.test.utils import CaptureQueriesContext

from analytics.internal_waves.events import InternalWave, WaveLabel
from stations.models import Channel, Event, RawChunk, Role
from stations.services import permissions
from stations.services.errors import ConflictError, ForbiddenError, InvalidRequestError
from stations.services.publication import channels, published_series
from stations.services.review import episode_decisions, range_decisions, wave_events
from stations.services.review.range_decisions import RangeEdit
from stations.services.scheduling.job_range import JobRange
from stations.storage import column_ops
from tests.stations.helpers import (
    HOUR,
    NAN,
    START,
    create_member,
    get_time_at_hour,
    import_chain,
    import_grid,
    import_series,
    run_fake_check,
)


@pytest.fixture
def grid(network):
    """Both components of three cells. Two are faulty at hour 1, and the first also at hour 2."""
    east, north = import_grid(network, [[0.1, 9, 9], [0.2, 9, 0.2], [0.3, 0.3, 0.3]])
    for series in (east, north):
        run_fake_check(series, suggestion=0.5, spike_threshold=2)
    return east, north


def read_value_matrix(series):
    """Return the published values with shape (channels, times)."""
    return np.array(
        [channel_series.values for channel_series in published_series.read_history(None, [series])]
    )


def test_multi_cell_fault_is_one_queue_item_decided_in_both_components(grid, reviewer):
    before = read_value_matrix(grid[0])
    [episode] = permissions.list_visible_episodes(reviewer).filter_open().select_queue_items()
    assert (episode.members, episode.count, len(episode.channels)) == (2, 3, 2)

    decision = episode_decisions.reject_episode(reviewer, episode, episode.version)
    for series in grid:
        np.testing.assert_equal(read_value_matrix(series), np.where(before == 9, NAN, before))
    assert not permissions.list_visible_episodes(reviewer).filter_open().exists()
    assert run_fake_check(grid[0], spike_threshold=2) == []

    episode_decisions.undo_decision(reviewer, decision)
    np.testing.assert_equal([read_value_matrix(series) for series in grid], [before, before])
    episode_decisions.accept_episode(reviewer, episode)
    np.testing.assert_equal(read_value_matrix(grid[1]), np.where(before == 9, 0.5, before))


def test_edit_of_selected_cells_leaves_other_cells_queued(grid, reviewer):
    first_cell, second_cell, third_cell = channels.load_channel_table(
        reviewer, grid[0]
    ).ids.tolist()
    edit = RangeEdit(
        "accept", get_time_at_hour(1), get_time_at_hour(1), channels=[second_cell, third_cell]
    )
    assert range_decisions.preview_edit(reviewer, grid[1], edit).affected_count == 1
    decision = range_decisions.apply_edit(reviewer, grid[1], edit)

    time_slice = channels.read_time_slice(reviewer, grid[1], get_time_at_hour(1))
    assert time_slice.longitudes.tolist() == [-122, -121.98, -121.96]
    for component in (time_slice.east, time_slice.north):
        assert component.assessment.value.tolist() == [9, 0.5, 0.3]
        assert component.assessment.flag.tolist() == [3, 2, 1]
    [remaining_episode] = run_fake_check(grid[0], spike_threshold=2)
    assert (remaining_episode.channels, remaining_episode.count) == ([first_cell], 2)
    episode_decisions.undo_decision(reviewer, decision)
    assert read_value_matrix(grid[0])[1, 1] == read_value_matrix(grid[1])[1, 1] == 9


def test_keeping_shared_gap_leaves_later_gap_of_one_cell_queued(network, reviewer):
    east, _ = import_grid(network, [[1, NAN, NAN, NAN, 1], [1, NAN, 1, NAN, 1]])
    shared_gap, later_gap = run_fake_check(east)
    episode_decisions.keep_episode(reviewer, shared_gap)
    assert run_fake_check(east) == [later_gap]


def test_rejecting_one_vector_component_rejects_both(network, reviewer):
    north = import_series(network, [1, 1], variable="northward_current")
    [spike] = run_fake_check(
        import_series(network, [1, 9], variable="eastward_current"), spike_threshold=2
    )
    decision = episode_decisions.reject_episode(reviewer, spike)
    np.testing.assert_equal(read_value_matrix(north), [[1, NAN]])
    episode_decisions.undo_decision(reviewer, decision)
    assert read_value_matrix(north).tolist() == [[1, 1]]


def test_grid_is_stored_in_channel_blocks_with_bounded_query_count(network):
    with CaptureQueriesContext(connection) as queries:
        east, _ = import_grid(network, np.arange(600 * 3).reshape(600, 3))
        run_fake_check(east, spike_threshold=1000)
    assert len(queries) < 60
    assert Channel.objects.filter(location__isnull=False).count() == 600
    assert RawChunk.objects.filter(series=east).count() <= 600 // column_ops.CHANNELS_PER_BLOCK + 2
    cell_id = channels.resolve_cell_channel(None, east, "36.52,-121.98")
    window = published_series.read_published_window(None, east, channel=cell_id)
    assert window.raw.tolist() == [15, 16, 17]
    assert (channels.read_timestamps(None, east) == START + np.arange(3) * HOUR).all()


def test_later_import_adds_cells_and_reports_conflicts_by_cell(network):
    import_grid(network, [[1, 1]])
    east, _ = import_grid(network, [[1, 2, 3], [4, 5, 6]])
    upload = network.uploads.first()
    assert (upload.new, upload.repeated, upload.conflicting) == (8, 2, 2)
    assert "36.50000,-122.00000, 2024-01-01T01:00:00Z: 2.0 conflicts" in upload.problems[0]
    assert read_value_matrix(east).tolist() == [[1, 1, 3], [4, 5, 6]]
    with pytest.raises(InvalidRequestError, match="a value for each cell"):
        import_series(network, [1], station="G", variable="eastward_current")


def test_depth_section_is_sorted_by_depth_and_downsampling_keeps_faults(network, reviewer):
    values = np.arange(6 * 4.0).reshape(6, 4)
    values[4, 1] = 99
    chain = import_chain(network, values)
    run_fake_check(chain)
    section = channels.read_depth_section(reviewer, chain)
    assert section.depths.tolist() == [2, 4, 6, 8, 10, 12]
    np.testing.assert_equal(section.value, values)
    downsampled = channels.read_depth_section(reviewer, chain, max_columns=2)
    assert (downsampled.value[4].tolist(), downsampled.flag[4].tolist()) == ([99, 18], [3, 1])

    range_decisions.apply_edit(
        reviewer,
        chain,
        RangeEdit("offset", get_time_at_hour(0), channels=[section.ids[0]], offset=1),
    )
    assert channels.read_depth_section(
        reviewer, chain, get_time_at_hour(0), get_time_at_hour(0)
    ).value[:2, 0].tolist() == [1, 4]


def build_wave(start_hour, end_hour):
    start = START + start_hour * HOUR
    return InternalWave(
        start, START + end_hour * HOUR, detected_at=start, amplitude=8.0, probability=0.9
    )


def test_wave_labels_persist_through_rechecks_and_are_loaded_for_fitting(network, reviewer):
    chain = import_chain(network, [[1, 2]])
    wave_events.sync_wave_events(
        chain, [build_wave(0, 1), build_wave(3, 4), build_wave(6, 7), build_wave(9, 9)], JobRange()
    )
    confirmed, dismissed, moved, _ = Event.objects.all()
    with pytest.raises(ForbiddenError):
        episode_decisions.label_event(create_member(network, Role.VIEWER), confirmed, "confirmed")
    episode_decisions.label_event(reviewer, confirmed, "confirmed")
    episode_decisions.label_event(reviewer, dismissed, "dismissed")
    with pytest.raises(ConflictError, match="already dismissed"):
        episode_decisions.label_event(create_member(network, Role.APPROVER), dismissed, "confirmed")

    wave_events.sync_wave_events(chain, [build_wave(3, 5), build_wave(7, 8)], JobRange())
    assert list(Event.objects.values_list("pk", "status", "end")) == [
        (confirmed.pk, "confirmed", get_time_at_hour(1)),
        (dismissed.pk, "dismissed", get_time_at_hour(4)),
        (moved.pk, "detected", get_time_at_hour(8)),
    ]
    assert wave_events.load_wave_labels(network) == {
        "C": [
            WaveLabel(START, START + HOUR, True),
            WaveLabel(START + 3 * HOUR, START + 4 * HOUR, False),
        ]
    }
