"""Visits, approvals, posted values and `changed_since`, as a script uses them."""

import json
from concurrent.futures import ThreadPoolExecutor
from datetime import timedelta

import pytest
from django.db import connection
from django.test.utils import CaptureQueriesContext
from django.utils import timezone

from stations.models import Change, Role
from stations.services import locks
from stations.services.ingestion import uploads
from stations.services.publication import change_feed
from stations.services.review import episode_decisions, range_decisions
from stations.services.review.range_decisions import RangeEdit
from tests.stations.helpers import (
    approve_hours,
    create_member,
    get_time_at_hour,
    import_chain,
    import_series,
    read_published_columns,
    reopen_hours,
    run_fake_check,
)


@pytest.fixture
def admin(network):
    return create_member(network, Role.ADMINISTRATOR)


@pytest.fixture
def api(create_client, admin):
    return create_client(admin)


def post_json(api, path, body, status=200):
    response = api.post(f"/api/v1/{path}/", body, "application/json")
    assert response.status_code == status, response.json()
    return response.json()


def extract_fields(response, *names):
    results = json.loads(response.getvalue())["results"]
    return [tuple(row[name] for name in names) for row in results]


def test_swap_is_corrected_to_a_reading_and_the_day_is_approved(api, network):
    network.timezone = "+01:00"
    network.save()
    series = import_series(network, [1, 1, 1.2, 1.2])
    station_selector = {"network": "River", "station": "A"}
    visits = [
        station_selector | {"kind": "swap", "time": "2024-01-01T02:40"},
        station_selector
        | {"kind": "reading", "variable": "stage", "time": "2024-01-01T04:00", "value": 1},
    ]
    _, reading = created_visits = post_json(api, "visits", visits, 201)
    assert post_json(api, "visits", visits, 201) == created_visits
    assert (reading["time"], reading["difference"]) == ("2024-01-01T03:00:00Z", 0.2)
    assert extract_fields(api.get("/api/v1/episodes/?status=open"), "kind") == [("visit",)]
    preview = post_json(api, f"visits/{reading['id']}/preview", {"how": "correct"})
    assert (preview["start"], preview["end"], preview["offset"]) == (
        "2024-01-01T02:00:00Z",
        None,
        -0.2,
    )
    correction = {"how": "correct", "version": preview["version"]}
    decision = post_json(api, f"visits/{reading['id']}/decide", correction)
    assert decision["visit"] == reading["id"]
    assert extract_fields(api.get("/api/v1/visits/?kind=reading"), "sensor", "raw") == [(1, 1.2)]

    run_fake_check(series)
    day = {"network": "River", "stations": ["A"], "start": "2024-01-01", "end": "2024-01-01"}
    approval_preview = post_json(api, "approvals/preview", day)
    assert approval_preview["series"][0]["maximum"] == 1
    post_json(api, "approvals", day | {"version": "stale"}, 409)
    [approval] = post_json(api, "approvals", day | {"version": approval_preview["version"]}, 201)[
        "results"
    ]
    assert approval["end"] == "2024-01-01T22:59:59.999999Z"
    calendar = (
        f"/api/v1/stations/{series.station_id}/calendar/?start=2024-01-01&end=2024-01-02&by=day"
    )
    assert extract_fields(api.get(calendar), "state") == [("approved",), ("empty",)]
    assert "can reopen it" in post_json(api, f"decisions/{decision['id']}/undo", {}, 409)["detail"]
    assert (
        post_json(
            api, f"series/{series.pk}/values", [{"time": get_time_at_hour(4), "value": 1.3}], 201
        )["held"]
        == 1
    )
    assert post_json(api, f"approvals/{approval['id']}/reopen", {"reason": "Late"})["released"]
    assert read_published_columns(series)["value"] == [1, 1, 1, 1, 1.1]
    assert extract_fields(api.get("/api/v1/approvals/?reopened=true"), "reason") == [("Late",)]


@pytest.mark.parametrize(
    ("wrong", "status"),
    [
        ({"station": "A"}, 400),
        ({"stations": ["A", "Z"]}, 404),
        ({"stations": []}, 400),
        ({"end": "2023"}, 400),
    ],
)
def test_invalid_selection_never_approves_other_stations(api, network, wrong, status):
    import_series(network, [1])
    post_json(
        api,
        "approvals/preview",
        {"network": "River", "start": get_time_at_hour(0), "end": get_time_at_hour(1)} | wrong,
        status,
    )


def test_a_withdrawn_visit_is_listed_only_on_request(api, series):
    post_json(api, f"visits/{series.visits.get().pk}/withdraw", {"comment": "Typo"})
    assert extract_fields(api.get("/api/v1/visits/"), "id") == []
    assert extract_fields(api.get("/api/v1/visits/?withdrawn=true&end=2024-01-01"), "reason") == [
        ("Typo",)
    ]


def test_a_decision_that_is_sent_twice_counts_once(api, network):
    series = import_series(network, [1])
    edit = {"action": "offset", "start": get_time_at_hour(0), "end": None, "offset": 1}
    post_json(api, f"series/{series.pk}/decide", edit)
    post_json(api, f"series/{series.pk}/decide", edit, 409)
    version = post_json(api, f"series/{series.pk}/preview", edit)["version"]
    post_json(api, f"series/{series.pk}/decide", edit | {"version": version})
    assert read_published_columns(series)["value"] == [3]


@pytest.mark.parametrize("action", ["reject", "set", "keep", "accept", "shift", "qualify"])
def test_repeated_decision_of_any_action_is_a_conflict(api, network, action):
    run_fake_check(series := import_series(network, [1, 99, 3]))
    edit = {
        "action": action,
        "start": get_time_at_hour(1),
        "end": get_time_at_hour(1),
        "comment": "Once",
    }
    edit |= {"values": [2], "seconds": 3600, "code": "ice"}
    post_json(api, f"series/{series.pk}/decide", edit)
    post_json(api, f"series/{series.pk}/decide", edit, 409)


def test_posting_to_many_series_takes_as_many_queries_as_to_one(api, network):
    first, *other_series = (import_series(network, [1], station=code) for code in "ABDE")
    counts = []
    for hour, posted_series in enumerate(([first], [first, *other_series]), 1):
        with CaptureQueriesContext(connection) as queries:
            post_json(
                api,
                "series/values",
                [
                    {"series": series.pk, "time": get_time_at_hour(hour), "value": 2}
                    for series in posted_series
                ],
                201,
            )
        counts.append(len(queries))
    assert counts[0] == counts[1]

    chain, row = import_chain(network, [[9], [8]]), {"time": get_time_at_hour(3), "value": 3}
    valid_rows = [
        row | {"station": "A", "variable": "stage"},
        row | {"series": chain.pk, "depth": 4},
    ]
    unknown_row = row | {"station": "Z", "variable": "stage"}
    post_json(api, "series/values", {"network": "River", "values": [*valid_rows, unknown_row]}, 404)
    assert (
        post_json(api, "series/values", {"network": "River", "values": valid_rows}, 201)["new"] == 2
    )
    assert (read_published_columns(first)["value"], read_published_columns(chain)["value"]) == (
        [1, 2, 2, 3],
        [9, 8, 3],
    )


def test_changed_since_returns_exactly_the_changed_rows(api, network, admin):
    series, _ = import_series(network, [1, 2, 99, 4]), import_series(network, [1], station="B")
    run_fake_check(series)
    cursor = api.get("/api/v1/series/")["Changes-Cursor"]

    def poll_changes(extra_query=""):
        nonlocal cursor
        since = f"?changed_since={cursor}{extra_query}"
        changed_series = extract_fields(api.get(f"/api/v1/series/{since}"), "id")
        response = api.get(f"/api/v1/series/values/{since}")
        changed_rows, cursor = extract_fields(response, "time", "value"), response["Changes-Cursor"]
        assert changed_rows == extract_fields(
            api.get(f"/api/v1/series/{series.pk}/values/{since}"), "time", "value"
        )
        assert changed_series == ([(series.pk,)] if changed_rows else [])
        return [(int(time[11:13]), value) for time, value in changed_rows]

    assert poll_changes() == []
    run_fake_check(series, spike_threshold=3)
    assert poll_changes() == [(3, 4)]
    decision = range_decisions.apply_edit(
        admin, series, RangeEdit("offset", get_time_at_hour(1), get_time_at_hour(1), offset=1)
    )
    assert poll_changes() == [(1, 3)]
    episode_decisions.undo_decision(admin, decision)
    assert poll_changes() == [(1, 2)]
    approve_hours(series, 0, 0)
    assert poll_changes() == [(0, 1)]
    reopen_hours(series, 0, 0)
    assert poll_changes() == [(0, 1)]
    for hour, extra_query in ((4, ""), (5, "&raw=true")):
        import_series(network, [5], [hour])
        assert poll_changes(extra_query) == [(hour, 5)]
        uploads.withdraw_upload(admin, network.uploads.first())
        assert poll_changes(extra_query) == [(hour, None)]


@pytest.mark.django_db(transaction=True)
def test_changed_since_includes_a_late_commit(api, network):
    series = import_series(network, [1])

    def poll_changes(cursor):
        try:
            response = api.get(f"/api/v1/series/{series.pk}/values/", {"changed_since": cursor})
            return extract_fields(response, "value"), response["Changes-Cursor"]
        finally:
            connection.close()

    with ThreadPoolExecutor() as pool:
        cursor = change_feed.get_changes_cursor()
        with locks.lock_network(network):
            import_series(network, [2], [1])
            changed_rows, cursor = pool.submit(poll_changes, cursor).result()
        assert (changed_rows, pool.submit(poll_changes, cursor).result()[0]) == ([], [(2,)])


def test_old_changes_are_compacted_by_day(network):
    for hour in (0, 1, 2, 30):
        series = import_series(network, [1], [hour])
    change_feed.compact_changes()
    assert Change.objects.count() == 4
    Change.objects.update(created=timezone.now() - timedelta(days=32))
    change_feed.compact_changes()
    assert sorted(series.changes.values_list("start", "end")) == [
        (get_time_at_hour(0), get_time_at_hour(2)),
        (get_time_at_hour(30), get_time_at_hour(30)),
    ]


@pytest.mark.parametrize("more", ["", "&raw=true"])
def test_changed_since_reports_a_reopening_as_blank_approved_values(api, network, more):
    series = import_series(network, [1, 2, 3])
    run_fake_check(series)
    approve_hours(series, 0, 1)
    cursor = api.get("/api/v1/series/")["Changes-Cursor"]
    changes_url = f"/api/v1/series/values/?approved=true&changed_since={cursor}{more}"
    empty_response = api.get(f"{changes_url}&format=zrx")
    assert (empty_response.status_code, empty_response["Changes-Cursor"] > cursor) == (204, True)
    reopen_hours(series, 1, 2)
    assert extract_fields(api.get(changes_url), "time", "value") == [("2024-01-01T01:00:00Z", None)]


def test_changed_since_removes_a_fill_whose_clock_shift_was_undone(api, network, admin):
    series = import_series(network, [1])
    range_decisions.apply_edit(
        admin,
        series,
        RangeEdit(
            "set", get_time_at_hour(1), get_time_at_hour(1), times=[get_time_at_hour(1)], values=[2]
        ),
    )
    shift = range_decisions.apply_edit(
        admin, series, RangeEdit("shift", get_time_at_hour(1), get_time_at_hour(1), seconds=1800)
    )
    cursor = api.get("/api/v1/series/")["Changes-Cursor"]
    episode_decisions.undo_decision(admin, shift)
    changed_rows = extract_fields(
        api.get(f"/api/v1/series/values/?changed_since={cursor}"), "time", "value"
    )
    assert changed_rows == [("2024-01-01T01:00:00Z", 2), ("2024-01-01T01:30:00Z", None)]
