"""Detection of stale series by the scheduler."""

import numpy as np
import pytest

from stations.models import Episode, Link, Role
from stations.services import permissions
from stations.services.alerts import stale_series
from stations.services.review import episode_decisions
from tests.stations.helpers import (
    NAN,
    create_member,
    get_episode_status,
    get_time_at_hour,
    import_series,
    run_fake_check,
)


def deliver_values(network, hours, stations="A", variable="water_level", value=1.0):
    """Import and check values, and return the stale episodes just after the last one's time."""
    for station in stations:
        run_fake_check(
            import_series(network, [value] * len(hours), hours, station, variable=variable)
        )
    return detect_stale_episodes(network, hours[-1] + 0.1)


def detect_stale_episodes(network, hour):
    network.runs.update(state="done")
    stale_series.detect_stale_series(get_time_at_hour(hour))
    return list(
        permissions.list_visible_episodes(None)
        .filter_open()
        .filter(kind="silent")
        .order_by_priority()
    )


def start_live_delivery(network, stations="A", **options):
    for hours in (range(8), [8], [9]):
        assert deliver_values(network, hours, stations, **options) == []


def test_live_series_gets_one_stale_episode_until_it_reports_again(network):
    start_live_delivery(network, variable="air_pressure")
    assert detect_stale_episodes(network, 11.9) == []
    [stale_episode] = detect_stale_episodes(network, 12.1)
    assert stale_episode.reason == "A has reported no air pressure since 2024-01-01 09:00 UTC."
    [extended] = detect_stale_episodes(network, 40.5)
    assert (extended, extended.start, extended.end, extended.count) == (
        stale_episode,
        get_time_at_hour(10),
        get_time_at_hour(40.5),
        31,
    )

    series = import_series(network, [1], [41], variable="air_pressure")
    run_fake_check(series)
    stale_series.clear_stale_episodes([series])
    assert get_episode_status(stale_episode) == "cleared"
    assert detect_stale_episodes(network, 41.1) == []
    # The outage does not lengthen the timeout.
    assert [episode.start for episode in detect_stale_episodes(network, 45)] == [
        get_time_at_hour(42)
    ]


def test_outage_of_a_whole_network_is_one_queue_item(network, django_assert_max_num_queries):
    start_live_delivery(network, "ABCDEF")
    with django_assert_max_num_queries(22):
        assert len(detect_stale_episodes(network, 13)) == 6
    [item] = permissions.list_visible_episodes(None).filter_open().select_queue_items()
    assert (item.members, item.incident.reason) == (6, "6 stations have stopped reporting.")


def test_archive_imported_in_parts_is_never_stale(network):
    for part in range(4):
        run_fake_check(import_series(network, [1] * 5, range(5 * part, 5 * part + 5)))
        assert detect_stale_episodes(network, 1000 + part) == []
    assert detect_stale_episodes(network, 9000) == []


def test_series_with_daily_deliveries_is_stale_after_two_days(network):
    for day in range(4):
        assert deliver_values(network, range(24 * day, 24 * day + 24)) == []
    assert detect_stale_episodes(network, 95 + 47) == []
    assert len(detect_stale_episodes(network, 95 + 49)) == 1


@pytest.mark.parametrize(("value", "expected_count"), [(1, 0), (NAN, 1)])
def test_unchecked_values_end_staleness_but_blanks_do_not(network, value, expected_count):
    start_live_delivery(network)
    import_series(network, [value], [13])
    assert len(detect_stale_episodes(network, 13.1)) == expected_count


def test_dry_tip_log_is_not_stale(network):
    tips = [storm * 100 + minute / 6 for storm in range(5) for minute in range(8)]
    for hours in (tips, [402], [403]):
        deliver_values(network, hours, variable="rainfall", value=0.2)
    assert detect_stale_episodes(network, 500) == []


def test_kept_stale_episode_is_not_reopened(network):
    start_live_delivery(network)
    [stale_episode] = detect_stale_episodes(network, 13)
    episode_decisions.keep_episode(create_member(network, Role.REVIEWER), stale_episode)
    assert detect_stale_episodes(network, 14) == detect_stale_episodes(network, 99) == []
    assert Episode.objects.filter(kind="silent").count() == 1


def test_outage_during_a_rise_ranks_first_even_in_an_archive(network):
    calm = np.cos(np.arange(400) / 9)
    rising = import_series(network, np.r_[calm, 3, 6], station="Rising")
    quiet, unlinked = (import_series(network, calm, station=name) for name in ("Quiet", "Unlinked"))
    upstream = import_series(network, np.r_[calm, np.arange(12.0), 99], station="Upstream")
    Link.objects.create(target=quiet, source=upstream, weight=1, correlation=0.9, lag_seconds=0)
    for series in (rising, quiet, unlinked, upstream):
        run_fake_check(series)
    assert {episode.reason for episode in detect_stale_episodes(network, 9000)} == {
        "Rising has reported no water level since 2024-01-17 17:00 UTC, "
        "while the water was rising fast.",
        "Quiet has reported no water level since 2024-01-17 15:00 UTC, "
        "while the water was rising fast at Upstream.",
    }
    assert [episode.kind for episode in Episode.objects.order_by_priority()] == [
        "silent",
        "silent",
        "spike",
    ]
