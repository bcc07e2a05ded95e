"""Tests of the review queue: ranking, incidents, snoozing, bulk decisions and the overview."""

from datetime import timedelta

import pytest
from django.utils import timezone

from stations.models import Decision, Episode, Incident, Role
from stations.services import configuration, permissions
from stations.services.errors import (
    ConflictError,
    ForbiddenError,
    InvalidRequestError,
    NotFoundError,
)
from stations.services.publication import overview, queries
from stations.services.review import episode_decisions
from tests.stations.helpers import (
    NAN,
    create_member,
    get_episode_status,
    get_time_at_hour,
    import_series,
    read_published_columns,
    run_fake_check,
)


def list_queue_items():
    """Return (station code, episode count) for each item of the review queue, in order."""
    return [
        (episode.series.station.code, episode.members)
        for episode in permissions.list_visible_episodes(None).filter_open().select_queue_items()
    ]


def test_station_importance_raises_queue_priority(network):
    run_fake_check(import_series(network, [99]))
    small_spike_series = import_series(network, [60], station="B")
    run_fake_check(small_spike_series)
    assert list_queue_items() == [("A", 1), ("B", 1)]
    small_spike_series.station.importance = 2
    configuration.save_station(None, small_spike_series.station)
    assert list_queue_items() == [("B", 1), ("A", 1)]


def test_simultaneous_faults_form_one_incident_with_stable_id(network, reviewer):
    water_level = import_series(network, [1, 60, 60, 1, 70])
    discharge = import_series(network, [1, 99, 99, 1, 1], variable="discharge")
    run_fake_check(water_level)
    [discharge_episode] = run_fake_check(discharge)
    assert list_queue_items() == [("A", 2), ("A", 1)]
    assert (
        discharge_episode.incident.reason
        == "At A, discharge and water level look wrong at the same time."
    )
    run_fake_check(water_level)
    assert Incident.objects.get() == discharge_episode.incident

    incident_episodes = queries.list_incident_episodes(reviewer, discharge_episode)
    decisions = episode_decisions.decide_episodes(
        reviewer, "reject", {episode.pk: episode.version for episode in incident_episodes}
    )
    assert (read_published_columns(water_level)["value"], list_queue_items()) == (
        [1, None, None, 1, 70],
        [("A", 1)],
    )
    episode_decisions.undo_decision(reviewer, decisions[0])
    assert sorted(map(get_episode_status, incident_episodes)) == ["open", "rejected"]
    assert len(episode_decisions.undo_batch(reviewer, decisions[0])) == 1
    assert list_queue_items() == [("A", 2), ("A", 1)]


def test_only_gaps_with_identical_ranges_form_one_incident(network):
    for station in "ABC":
        run_fake_check(
            import_series(network, [1, 1, 1], [0, 4, 6] if station < "C" else [0, 4, 5], station)
        )
    assert sorted(episode_count for _, episode_count in list_queue_items()) == [1, 1, 3]


def test_bulk_decision_is_atomic(network, reviewer):
    first_spike, second_spike = run_fake_check(import_series(network, [99, 1, 98]))
    with pytest.raises(ConflictError):
        episode_decisions.decide_episodes(
            reviewer, "accept", {first_spike.pk: first_spike.version, second_spike.pk: 7}
        )
    [other_network_spike] = run_fake_check(
        import_series(configuration.get_or_create_network("Coast"), [99])
    )
    with pytest.raises(NotFoundError):
        episode_decisions.decide_episodes(
            reviewer, "accept", {first_spike.pk: None, other_network_spike.pk: None}
        )
    assert not Decision.objects.exists()


def test_snooze_persists_through_recheck_and_expires(network, reviewer):
    series = import_series(network, [99])
    [spike] = run_fake_check(series)
    tomorrow = timezone.now() + timedelta(days=1)
    with pytest.raises(ForbiddenError):
        episode_decisions.snooze_episodes(create_member(network, Role.VIEWER), [spike], tomorrow)
    with pytest.raises(InvalidRequestError, match="in the future"):
        episode_decisions.snooze_episodes(reviewer, [spike], get_time_at_hour(0))
    episode_decisions.snooze_episodes(reviewer, [spike], tomorrow)
    assert (run_fake_check(series, suggestion=6), get_episode_status(spike)) == ([], "snoozed")
    assert Episode.objects.filter_snoozed().get() == spike
    Episode.objects.update(snoozed_until=timezone.now())
    assert (list_queue_items(), get_episode_status(spike)) == ([("A", 1)], "open")


def test_bulk_accept_excludes_extremes_and_episodes_without_suggestions(network, reviewer):
    series = import_series(network, [1, NAN, NAN, 9, 99, 9])
    gap, record_high = run_fake_check(series)
    # The suggestion of 5 exceeds every measured value at this station.
    run_fake_check(import_series(network, [1, NAN, 2], station="Flood"))
    run_fake_check(import_series(network, [1, NAN, 9], station="Alone"), suggestion=NAN)
    preview = episode_decisions.preview_bulk_accept(
        reviewer, permissions.list_visible_episodes(reviewer)
    )
    assert (preview.versions, preview.value_count) == ({gap.pk: 1}, 2)
    assert preview.excluded_counts == {"at a peak or a record": 2, "no suggestion": 1}
    episode_decisions.decide_episodes(reviewer, "accept", preview.versions)
    assert (read_published_columns(series)["value"], get_episode_status(record_high)) == (
        [1, 5, 5, 9, 99, 9],
        "open",
    )


def test_bulk_decision_query_count_is_bounded(network, reviewer, django_assert_max_num_queries):
    episodes = [
        episode
        for station_code in "ABC"
        for episode in run_fake_check(import_series(network, [99, 1] * 9, station=station_code))
    ]
    with django_assert_max_num_queries(20):
        episode_decisions.decide_episodes(
            reviewer, "accept", dict.fromkeys(episode.pk for episode in episodes)
        )
    assert list_queue_items() == []


def test_overview_counts_values_levels_stale_series_and_dismissals(network, reviewer):
    series = import_series(network, [99, 1, 98, 1, 97], [0, 1, 2, 23, 24])
    kept_spike, rejected_spike, *_ = run_fake_check(series)
    run_fake_check(import_series(network, [1, 1], [-5000, 2], station="B"))
    episode_decisions.keep_episode(reviewer, kept_spike)
    episode_decisions.reject_episode(reviewer, rejected_spike)
    network_overview = overview.build_network_overview(reviewer, network)
    health_rows = [
        (health.expected_count, health.present_count, health.is_stale)
        for health in network_overview.series_health
    ]
    assert health_rows[0] == (25, 5, False)
    assert health_rows[1][:2] == (5003, 2)
    assert (network_overview.open_counts_by_kind, network_overview.dismissed_counts_by_kind) == (
        {"gap": 2, "spike": 1},
        {"spike": (1, 2)},
    )

    last_day = overview.build_network_overview(reviewer, network, get_time_at_hour(24))
    assert last_day.days.astype(str).tolist() == ["2024-01-02"]
    assert last_day.level_counts.tolist() == [[0, 0, 0, 0, 1, 0, 0]]
    run_fake_check(import_series(network, [1, 1], station="C"))
    assert overview.build_network_overview(reviewer, network).series_health[2].is_stale
