"""Every route against every role. A new route is included automatically."""

from collections import namedtuple
from io import BytesIO

import pytest
from django.db import transaction
from django.test import Client
from django.urls import reverse

from stations.api.urls import router
from stations.models import Decision, Role, RunState, Token
from stations.services import configuration
from stations.services.approval import approvals
from stations.services.ingestion import importer
from stations.services.review import range_decisions
from tests.stations.helpers import create_member, get_time_at_hour

Route = namedtuple("Route", "name method detail")
ROUTES = [
    Route(url.name, method, "pk" in url.pattern.regex.groupindex)
    for url in router.urls
    if url.name != "api-root"
    for method in {"get", "post"} & url.callback.actions.keys()
]
CSV = b"station,variable,time,value\nB,water_level,2024-01-01T00:00Z,60\n"


@pytest.fixture
def series(series, reviewer, tmp_path):
    (tmp_path / "b.csv").write_bytes(CSV)
    importer.import_files(None, series.station.network, [tmp_path / "b.csv"])
    range_decisions.apply_edit(
        reviewer, series, range_decisions.RangeEdit("reject", get_time_at_hour(100))
    )
    series.station.network.runs.create(state=RunState.FAILED, error="No memory")
    return series


EDIT = {"action": "offset", "start": "2024-01-01", "end": None, "offset": 1}
VISITS = b"station,time,note\nB,2024-01-01T00:00Z,Mown\n"
# The POST routes whose minimum role is not REVIEWER:
POST_ROUTES_BY_ROLE = {
    Role.VIEWER: ["series-preview", "visit-preview", "approval-preview"],
    Role.APPROVER: ["approval-list", "approval-reopen", "approval-reopen-period"],
    Role.ADMINISTRATOR: [
        "series-values",
        "series-many",
        "upload-list",
        "upload-withdraw",
        "station-exclude",
        "run-retry",
    ],
}
MIN_ROLES = {name: role for role, names in POST_ROUTES_BY_ROLE.items() for name in names}
QUERIES = {
    "series-many": {"network": "River"},
    "station-calendar": {"start": "2024-01-01", "end": "2024-12-31"},
}


def call_route(client, route, series):
    network, episode = series.station.network, series.episodes.filter_faults().first()
    instance_getters = {
        "network": lambda: network,
        "station": lambda: series.station,
        "series": lambda: series,
        "episode": lambda: episode,
        "decision": Decision.objects.first,
        "event": series.events.first,
        "approval": series.approvals.first,
        "visit": series.visits.first,
        "run": network.runs.first,
        "upload": network.uploads.first,
    }
    period = {"series": [series.pk], "start": get_time_at_hour(-10), "end": get_time_at_hour(4)}
    preview = route.name == "approval-list" and approvals.preview_approval(
        None, [series], get_time_at_hour(-10), get_time_at_hour(4)
    )
    bodies = {
        "approval-preview": period,
        "approval-list": period | {"version": preview and preview.version},
        "approval-reopen-period": period | {"reason": "Late values"},
        "approval-reopen": {"reason": "Late values"},
        "visit-list": {"series": series.pk, "kind": "swap", "time": get_time_at_hour(1)},
        "visit-preview": {"how": "correct"},
        "visit-decide": {"how": "correct"},
        "decision-end": {"time": get_time_at_hour(200)},
        "series-many": [{"series": series.pk, "time": get_time_at_hour(9), "value": 1}],
        "series-preview": EDIT,
        "series-decide": EDIT,
        "episode-decide": {"action": "keep", "versions": {episode.pk: None}},
        "series-values": [{"time": "2025-01-01T00:00Z", "value": 1}],
        "episode-snooze": {"until": "2999-01-01"},
        "station-exclude": {"neighbour": "B"},
    }
    url = reverse(
        route.name, args=[] if is_list(route) else [instance_getters[route.name.split("-")[0]]().pk]
    )
    with transaction.atomic():
        body = bodies.get(route.name, {})
        if not is_post(route):
            response = client.get(url, QUERIES.get(route.name))
        elif route.name == "upload-list":
            response = client.post(url, {"network": "River", "files": BytesIO(CSV)})
        elif route.name == "upload-visits":
            response = client.post(url, {"network": "River", "file": BytesIO(VISITS)})
        else:
            response = client.post(url, body, "application/json")
        transaction.set_rollback(True)
    return response


def is_list(route):
    return not route.detail


def is_post(route):
    return route.method == "post"


@pytest.mark.parametrize("role", Role)
def test_members_read_everything_and_do_what_their_role_allows(
    series, network, reviewer, create_client, role
):
    client = create_client(reviewer if role == Role.REVIEWER else create_member(network, role))
    for route in ROUTES:
        response = call_route(client, route, series)
        min_role = MIN_ROLES.get(route.name, Role.REVIEWER) if is_post(route) else Role.VIEWER
        assert response.status_code in ([403] if role < min_role else [200, 201, 204]), route.name
        if route.name.endswith("-list") and not is_post(route):
            assert response.json()["results"], route.name


def test_another_networks_administrator_sees_and_does_nothing(series, create_client):
    client = create_client(
        create_member(configuration.get_or_create_network("Coast"), Role.ADMINISTRATOR)
    )
    for route in ROUTES:
        response = call_route(client, route, series)
        if route.name == "episode-bulk":
            assert response.json() == {"versions": {}, "values": 0, "left_out": {}}
        elif route.name == "series-many" and not is_post(route):
            assert response.json() == {"detail": "No series matches."}
        elif is_list(route) and not is_post(route):
            names = [row.get("name") for row in response.json()["results"]]
            assert names == (["Coast"] if route.name == "network-list" else [])
        else:
            assert response.status_code == 404, route.name
    for query in ("network=River", f"series={series.pk}"):
        assert client.get(f"/api/v1/episodes/?{query}").json()["results"] == []


def test_anonymous_and_deactivated_users_get_401(series, api, reviewer, monkeypatch):
    monkeypatch.setattr(
        "stations.api.throttling.MAX_ANONYMOUS_REQUESTS_PER_MINUTE", 3 * len(ROUTES)
    )
    reviewer.is_active = False
    reviewer.save()
    for client in (Client(), Client(headers={"Authorization": "Token wrong"}), api):
        assert {call_route(client, route, series).status_code for route in ROUTES} == {401}


def test_tokens_are_stored_hashed_and_can_be_revoked(api):
    token = api.defaults["HTTP_AUTHORIZATION"].split()[1]
    assert token not in str(Token.objects.values().get())
    assert api.get("/api/v1/networks/").status_code == 200
    Token.objects.all().delete()
    assert api.get("/api/v1/networks/").status_code == 401


def test_the_browsers_login_reads_but_decides_only_with_the_csrf_token(series, reviewer):
    browser = Client(enforce_csrf_checks=True)
    browser.force_login(reviewer)
    url = f"/api/v1/episodes/{series.episodes.first().pk}/"
    assert browser.get(url).status_code == 200
    assert browser.post(f"{url}keep/").status_code == 403
