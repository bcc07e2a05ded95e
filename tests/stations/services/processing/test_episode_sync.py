"""How a recheck updates the ids, versions and ranges of stored episodes."""

from stations.models import AssessmentChunk, Episode
from stations.services.processing.results import NetworkSnapshot, ResultWriter, SeriesResult
from stations.services.publication import published_series
from stations.services.review import episode_decisions
from tests.stations.helpers import (
    build_fake_assessment,
    get_time_at_hour,
    import_series,
    read_published_columns,
    run_fake_check,
)


def list_extents(episodes):
    return [(episode.start, episode.end, episode.count) for episode in episodes]


def test_unchanged_recheck_keeps_ids_versions_and_chunks(network):
    series = import_series(network, [1, 99, 3, 4], [0, 1, 2, 4])

    def check_and_get_ids():
        episodes = [(episode.pk, episode.version) for episode in run_fake_check(series)]
        return episodes, AssessmentChunk.objects.get().pk

    assert check_and_get_ids() == check_and_get_ids()


def test_extended_episode_keeps_id_and_increments_version(network):
    series = import_series(network, [1, 99])
    [before] = run_fake_check(series)
    [after] = run_fake_check(import_series(network, [99], [2]))
    assert (after.pk, after.count, after.version) == (before.pk, 2, before.version + 1)


def test_late_values_split_or_clear_gap(network):
    series = import_series(network, [1, 2], [0, 5])
    [gap] = run_fake_check(series)
    short_gap, long_gap = run_fake_check(import_series(network, [3], [2]))
    assert list_extents([short_gap, long_gap]) == [
        (get_time_at_hour(1), get_time_at_hour(1), 1),
        (get_time_at_hour(3), get_time_at_hour(4), 2),
    ]
    assert long_gap == gap

    import_series(network, [3, 3, 3], [1, 3, 4])
    assert read_published_columns(series)["flag"] == [1, 2, 1, 2, 2, 1]
    assert run_fake_check(series) == []
    assert read_published_columns(series)["flag"] == [1] * 6
    assert {episode.status for episode in Episode.objects.all()} == {"cleared"}


def test_redetected_episode_reuses_cleared_id(network):
    series = import_series(network, [1, 99])
    [spike] = run_fake_check(series)
    assert run_fake_check(series, spike_threshold=100) == []
    assert run_fake_check(series) == [spike]


def test_only_undecided_part_of_extended_fault_is_open(network, reviewer):
    series = import_series(network, [1, 99, 99])
    [spike] = run_fake_check(series)
    decision = episode_decisions.keep_episode(reviewer, spike)
    assert list_extents(run_fake_check(import_series(network, [99, 99], [3, 4]))) == [
        (get_time_at_hour(3), get_time_at_hour(4), 2)
    ]

    episode_decisions.undo_decision(reviewer, decision)
    assert list_extents(run_fake_check(series)) == [(get_time_at_hour(1), get_time_at_hour(4), 4)]


def test_rejecting_adjacent_values_leaves_gap_unchanged(network, reviewer):
    series = import_series(network, [1, 99, 2], [0, 1, 4])
    spike, gap = run_fake_check(series)
    episode_decisions.reject_episode(reviewer, spike)
    [after] = run_fake_check(series)
    assert (after, list_extents([after])) == (gap, list_extents([gap]))


def test_gap_without_rows_can_be_kept(network, reviewer):
    series = import_series(network, [1, 2], [0, 5000])
    [gap] = run_fake_check(series)
    assert (gap.count, gap.suggestions) == (4999, 0)
    assert read_published_columns(series)["hours"] == [0, 5000]
    episode_decisions.keep_episode(reviewer, gap)
    assert run_fake_check(series) == []


def test_decision_during_check_is_not_overwritten(network, reviewer):
    series = import_series(network, [1, 99])
    [spike] = run_fake_check(series)
    snapshot = NetworkSnapshot.from_network(network)
    published = published_series.read_published_series(series)
    assessment = build_fake_assessment(published, suggestion=6.0, spike_threshold=50)
    writer = ResultWriter([SeriesResult(series, published, {0: assessment}, snapshot)], snapshot)
    writer.prepare_updates()
    episode_decisions.accept_episode(reviewer, spike)
    writer.save_results()
    assert [(episode.status, episode.version) for episode in Episode.objects.all()] == [
        ("accepted", 1)
    ]
