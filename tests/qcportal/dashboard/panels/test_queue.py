"""Tests of the queue, and of the panels that follow it: the chart, the stations and the status."""

import re
from datetime import timedelta

import pytest
from django.utils import timezone

from qcportal.dashboard.context import QUEUE_PAGE_SIZE
from qcportal.dashboard.map.stations import StationMarker
from stations.models import Episode, Incident, Network, Run, Station
from tests.qcportal.dashboard.helpers import (
    create_episodes,
    extract_text,
    get_chart_state,
    get_store_data,
    post_dashboard_request,
)

pytestmark = pytest.mark.django_db


@pytest.fixture
def network():
    return Network.objects.create(name="N")


def request_panel(client, panel_name, **url_state):
    return post_dashboard_request(client, panel_name, {"network": "N", **url_state})


def list_queue_ids(client, **url_state):
    response = request_panel(client, "queue", **url_state)
    return [int(item_id) for item_id in re.findall(r'"data-queue-item":(\d+)', response.text)]


def request_chart_state(client, **url_state):
    return get_chart_state(request_panel(client, "chart", **url_state))


def get_ids(episodes):
    return [episode.pk for episode in episodes]


def test_queue_paginates_thousands_of_episodes_in_few_queries(
    network, admin_client, django_assert_max_num_queries
):
    fault_ids = get_ids(create_episodes(network, "A", 2001))
    with django_assert_max_num_queries(8):
        assert list_queue_ids(admin_client) == fault_ids[:QUEUE_PAGE_SIZE]
    assert list_queue_ids(admin_client, page=2) == fault_ids[QUEUE_PAGE_SIZE : 2 * QUEUE_PAGE_SIZE]
    assert list_queue_ids(admin_client, page=9999) == fault_ids[-1:]


def test_tabs_and_filters_restrict_the_queue(network, admin_client):
    spike_ids = get_ids(create_episodes(network, "Bonn", 2))
    offset_ids = get_ids(create_episodes(network, "Mainz", 1, kind="offset", level=2))
    gap_ids = get_ids(create_episodes(network, "Mainz", 2, kind="gap", level=6))
    assert sorted(list_queue_ids(admin_client)) == spike_ids + offset_ids
    assert list_queue_ids(admin_client, tab="gaps") == gap_ids
    for url_state in ({"levels": "1,2"}, {"search": " mAi"}, {"kind": "offset"}):
        assert list_queue_ids(admin_client, **url_state) == offset_ids
    for url_state in ({"variable": "discharge"}, {"search": "%"}, {"status": "done"}):
        assert list_queue_ids(admin_client, **url_state) == []


def test_empty_queue_of_a_month_links_to_the_gaps_and_then_to_the_approval(network, admin_client):
    create_episodes(network, "A", 1, kind="gap", level=6)
    network.stations.get().series.update(start="2024-01-01T00:00Z", end="2024-02-03T00:00Z")
    filters_json = request_panel(admin_client, "filters").text
    month_options = re.findall(r'"(\w+ 20\d\d)","value":"(.*?)"', filters_json)
    (_, february), (_, january) = month_options
    assert month_options[0] == ("February 2024", "2024-02-01..2024-02-29")
    assert "Go on to the gaps" in request_panel(admin_client, "queue", period=january).text
    february_queue = request_panel(admin_client, "queue", period=february)
    assert "Go on to approve February 2024" in february_queue.text


def test_period_filter_uses_days_of_the_display_zone(network, admin_client):
    Network.objects.update(timezone="America/Denver")
    ids_by_hour = get_ids(create_episodes(network, "A", 9))  # from midnight UTC on 1 January
    first_day = "2024-01-01..2024-01-01"
    assert list_queue_ids(admin_client, period=first_day) == ids_by_hour
    assert list_queue_ids(admin_client, period=first_day, local=1) == ids_by_hour[7:]
    assert list_queue_ids(admin_client, period=7) == []
    Episode.objects.filter(pk=ids_by_hour[3]).update(end=timezone.now() - timedelta(days=6))
    assert list_queue_ids(admin_client, period=7) == [ids_by_hour[3]]


def test_incident_is_one_queue_item_and_is_decided_as_a_whole(network, admin_client):
    first_member, unrelated, second_member = create_episodes(network, "A", 3)
    incident = Incident.objects.create(network=network)
    Episode.objects.exclude(pk=unrelated.pk).update(incident=incident)
    assert list_queue_ids(admin_client) == [first_member.pk, unrelated.pk]
    state = request_chart_state(admin_client, episode=second_member.pk)
    assert (state["queue_item_id"], state["next_item_id"]) == (first_member.pk, unrelated.pk)
    assert set(state["episode"]["versions"]) == {str(first_member.pk), str(second_member.pk)}


def test_marker_level_ignores_malformed_values(network, admin_client):
    create_episodes(network, "A", 1, kind="offset", level=2)
    create_episodes(network, "A", 1, kind="malformed", level=6)
    Station.objects.update(location="POINT(7 50)")
    [marker_row] = get_store_data(request_panel(admin_client, "stations"), "station-markers")
    marker = StationMarker(*marker_row)
    assert (marker.latitude, marker.longitude) == (50, 7)
    assert (marker.fault_level, marker.fault_count, marker.gap_count) == (2, 2, 0)


def test_next_item_crosses_pages_and_wraps_around(network, admin_client):
    fault_ids = get_ids(create_episodes(network, "A", QUEUE_PAGE_SIZE + 1))
    assert request_chart_state(admin_client, episode=fault_ids[-2])["next_item_id"] == fault_ids[-1]
    state = request_chart_state(admin_client, episode=fault_ids[-1])
    assert state["url_changes"]["page"] == 2
    assert (state["next_item_id"], state["previous_item_id"]) == (fault_ids[0], fault_ids[-2])


def test_station_selects_its_worst_fault_or_else_its_worst_gap(network, admin_client):
    gap, _ = create_episodes(network, "A", 2, kind="gap", level=6)
    station_id = gap.series.station_id
    url_changes = request_chart_state(admin_client, station=station_id)["url_changes"]
    assert (url_changes["episode"], url_changes["tab"]) == (gap.pk, "gaps")
    fault, _ = create_episodes(network, "A", 2)
    state = request_chart_state(admin_client, station=station_id, tab="gaps")
    assert state["episode"]["id"] == fault.pk


def test_stations_without_coordinates_are_listed(network, admin_client):
    Station.objects.create(network=network, code="007")
    response = request_panel(admin_client, "stations")
    assert get_store_data(response, "station-markers") == []
    assert "007|nothing open · not on map|No station has coordinates" in extract_text(response)


@pytest.mark.parametrize(
    ("run_fields", "expected_text"),
    [
        (
            {"state": "running", "stage": "Fitting", "completed_weight": 1, "total_weight": 4},
            "Fitting",
        ),
        ({"state": "failed", "error": "Out of memory"}, "A run failed"),
        ({"state": "done", "finished": "2024-05-06T07:08Z"}, "Checked 6 May 2024, 07:08 UTC"),
    ],
)
def test_status_bar_shows_the_state_of_the_latest_run(
    network, admin_client, run_fields, expected_text
):
    Run.objects.create(network=network, **run_fields)
    assert expected_text in extract_text(request_panel(admin_client, "status"))
