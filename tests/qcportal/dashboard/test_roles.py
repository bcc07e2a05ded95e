"""Access control: every role against every panel and command, also with another network's ids."""

from dataclasses import dataclass
from datetime import date
from typing import NamedTuple

import pytest
from django.contrib.auth.models import User
from django.db import transaction
from django.test import Client
from pydantic import TypeAdapter

from qcportal.dashboard.app import app
from qcportal.dashboard.callbacks import PANELS
from qcportal.dashboard.commands import Command
from stations.models import (
    Approval,
    Decision,
    Episode,
    Event,
    Exclusion,
    Link,
    Network,
    Role,
    Run,
    Series,
    Station,
    Visit,
)
from stations.services.approval import approvals, calendar
from stations.services.review import episode_decisions, range_decisions
from stations.services.visits import records
from tests.qcportal.dashboard.helpers import (
    create_member,
    get_chart_state,
    post_command,
    post_dashboard_request,
)
from tests.stations.helpers import (
    get_time_at_hour,
    import_chain,
    import_grid,
    import_series,
    run_fake_check,
)

pytestmark = pytest.mark.django_db

HOME_NAME = "Home"  # the network whose page sends all requests
FOREIGN_NAME = "Secret"
EDIT_RANGE = {"start": "2024-01-01 00:00", "end": "2024-01-01 01:00"}
WINDOW = [get_time_at_hour(0).isoformat(), get_time_at_hour(4).isoformat()]
APPROVAL_DAYS = (date(2024, 1, 1), date(2024, 1, 1))
ID_PARAMETERS = {"episode", "station", "series", "visit", "sign", "calendar"}
UNUSED_ID = 10**9


@dataclass
class SampleNetwork:
    """A network with one object of each type that a panel shows or a command changes."""

    network: Network
    superuser: User
    gauge: Series
    neighbour_gauge: Series
    grid: Series
    chain: Series
    visited_series: Series
    approved_series: Series
    open_episode: Episode
    decision: Decision
    open_ended_decision: Decision
    event: Event
    visit: Visit
    failed_run: Run


class PanelRequest(NamedTuple):
    panel_name: str
    url_state: dict
    arguments: dict

    def send_from(self, client):
        url_state = {"network": HOME_NAME} | self.url_state
        return post_dashboard_request(client, self.panel_name, url_state, **self.arguments)


def create_sample_network(name):
    """Create the objects, with `name` in all their texts so that a leak can be detected."""
    network = Network.objects.create(name=name)
    superuser = User.objects.create(username=f"{name} owner", is_superuser=True)
    gauge = import_series(network, [1, 60, 2, 70, 3], station=f"{name} gauge", variable="rainfall")
    neighbour_gauge = import_series(
        network, [1, 2, 2, 3, 3], station=f"{name} neighbour", variable="rainfall"
    )
    east_grid, north_grid = import_grid(network, [[1, 60, 1]] * 2, station=f"{name} grid")
    chain = import_chain(network, [[9, 9, 9]] * 2, station=f"{name} chain")
    for series in (neighbour_gauge, east_grid, north_grid, chain):
        run_fake_check(series)
    Station.objects.filter(network=network).update(location="POINT(7 50)")
    decided_episode, open_episode = run_fake_check(gauge)
    Link.objects.create(
        target=gauge, source=neighbour_gauge, season="year", weight=1, correlation=1, lag_seconds=0
    )
    decision = episode_decisions.keep_episode(superuser, decided_episode, comment=name)
    event = Event.objects.create(
        series=chain,
        start=get_time_at_hour(0),
        end=get_time_at_hour(1),
        detected_at=get_time_at_hour(1),
        amplitude=4321.5,
        probability=1,
    )

    visited_series = import_series(network, [1, 2, 3], station=f"{name} visited")
    approved_series = import_series(network, [1, 2, 3], station=f"{name} approved")
    for series in (visited_series, approved_series):
        run_fake_check(series)
    period = calendar.get_day_bounds(network, *APPROVAL_DAYS)
    version = approvals.preview_approval(superuser, [approved_series], *period).version
    approvals.approve_period(superuser, [approved_series], *period, version, name)
    reading = Visit(
        station=visited_series.station,
        series=visited_series,
        kind="reading",
        time=get_time_at_hour(1),
        value=2.5,
        note=name,
    )
    [visit] = records.add_visits(superuser, network, [reading])
    open_ended_edit = range_decisions.RangeEdit("qualify", get_time_at_hour(0), code="ice")
    return SampleNetwork(
        network=network,
        superuser=superuser,
        gauge=gauge,
        neighbour_gauge=neighbour_gauge,
        grid=east_grid,
        chain=chain,
        visited_series=visited_series,
        approved_series=approved_series,
        open_episode=open_episode,
        decision=decision,
        open_ended_decision=range_decisions.apply_edit(superuser, visited_series, open_ended_edit),
        event=event,
        visit=visit,
        failed_run=Run.objects.create(network=network, state="failed", error=name, task="tune"),
    )


@pytest.fixture(scope="module")
def samples(django_db_setup, django_db_blocker):
    """The home and the foreign network, shared by the module's tests."""
    with django_db_blocker.unblock(), transaction.atomic():
        yield create_sample_network(HOME_NAME), create_sample_network(FOREIGN_NAME)
        transaction.set_rollback(True)


def list_panel_requests(sample):
    """Return requests that together show every object of the sample network."""
    gauge = {"series_id": sample.gauge.pk}
    gauge_url = {"series": sample.gauge.pk}
    visit_url = {"series": sample.visited_series.pk, "visit": sample.visit.pk}
    approved_station_id = sample.approved_series.station_id
    requests = [
        ("filters", {}, {}),
        ("queue", {}, {}),
        ("stations", {}, {}),
        ("bulk_accept", {}, {}),
        ("status", {}, gauge),
        ("approval_summary", {"sign": approved_station_id, "days": "2024-01-01..2024-01-31"}, {}),
        ("chart", visit_url, {}),
        ("chart", visit_url, {"edit_form": {"action": "visit", "visit_id": sample.visit.pk}}),
        ("chart", {"series": sample.approved_series.pk}, {}),
        ("chart", {"episode": sample.open_episode.pk}, {}),
        ("chart", {"station": sample.gauge.station_id}, {}),
        ("chart", {"series": sample.chain.pk}, {}),
        ("chart", gauge_url, {"edit_form": {"action": "reject", **EDIT_RANGE}}),
        ("chart", gauge_url, {"edit_form": {"action": "undo", "decision_id": sample.decision.pk}}),
        ("range_slider", {}, gauge),
        ("links", {"graph": 1}, gauge),
        ("pane", {"pane": "neighbours"}, gauge),
        ("pane", {"pane": "history"}, gauge),
        ("pane", {"pane": "visits"}, {"series_id": sample.visited_series.pk}),
        ("screen", {"screen": "overview"}, {}),
        ("screen", {"screen": "history"}, {}),
        ("screen", {"screen": "approval"}, {}),
        ("screen", {"screen": "runs"}, {}),
        ("screen", {"screen": "approval", "calendar": approved_station_id}, {}),
        ("time_slice", {}, {"series_id": sample.grid.pk, "map_time": WINDOW[0], "window": WINDOW}),
        ("waves", {}, {"series_id": sample.chain.pk, "window": WINDOW}),
    ]
    return [PanelRequest(*request) for request in requests]


def replace_ids_with_unused(request):
    url_state = {
        name: UNUSED_ID if name in ID_PARAMETERS else value
        for name, value in request.url_state.items()
    }
    arguments = request.arguments | ({"series_id": 0} if "series_id" in request.arguments else {})
    return PanelRequest(request.panel_name, url_state, arguments)


def list_commands(sample):
    """Return (required role, command) pairs that cover every action on the sample network."""
    episode = {"episode_versions": {sample.open_episode.pk: sample.open_episode.version}}
    visited = {"series_id": sample.visited_series.pk}
    gauge_edit = {"action": "edit", "series_id": sample.neighbour_gauge.pk}
    days = [str(day) for day in APPROVAL_DAYS]
    period = calendar.get_day_bounds(sample.network, *APPROVAL_DAYS)
    reviewer_commands = [
        {"action": "add_visit", "form": {"kind": "swap", "time": "2024-01-01 00:30"}, **visited},
        {"action": "withdraw_visit", "visit_id": sample.visit.pk},
        {"action": "edit", "form": {"action": "visit", "visit_id": sample.visit.pk}, **visited},
        {**gauge_edit, "form": {"action": "qualify", "qualifier_code": "ice", **EDIT_RANGE}},
        {**gauge_edit, "form": {"action": "offset", "offset": "1", **EDIT_RANGE}},
        {**gauge_edit, "form": {"action": "undo", "decision_id": sample.decision.pk}},
        {
            "action": "end_decision",
            "decision_id": sample.open_ended_decision.pk,
            "time": EDIT_RANGE["end"],
        },
        {"action": "accept", **episode},
        {"action": "keep", **episode},
        {"action": "reject", **episode},
        {"action": "snooze", "until": "2999-01-01", **episode},
        {"action": "undo", "decision_id": sample.decision.pk},
        {"action": "label_event", "event_id": sample.event.pk, "label": "confirmed"},
    ]
    approver_commands = [
        {
            "action": "approve_period",
            "series_ids": [sample.neighbour_gauge.pk],
            "days": days,
            "version": approvals.preview_approval(None, [sample.neighbour_gauge], *period).version,
        },
        {
            "action": "reopen_period",
            "series_ids": [sample.approved_series.pk],
            "days": days,
            "comment": "Why",
        },
    ]
    administrator_commands = [
        {"action": "retry_run", "run_id": sample.failed_run.pk},
        {
            "action": "exclude_neighbour",
            "target_station_id": sample.gauge.station_id,
            "source_station_id": sample.neighbour_gauge.station_id,
        },
    ]
    return [
        *((Role.REVIEWER, command) for command in reviewer_commands),
        *((Role.APPROVER, command) for command in approver_commands),
        *((Role.ADMINISTRATOR, command) for command in administrator_commands),
    ]


def count_affected_rows():
    """Return row counts, at least one of which changes with every successful command."""
    querysets = [
        Decision.objects,
        Exclusion.objects,
        Run.objects,
        Episode.objects.filter_snoozed(),
        Event.objects.exclude(status="detected"),
        Visit.objects.filter_active(),
        Approval.objects.filter_active(),
    ]
    return [queryset.count() for queryset in querysets]


def is_command_executed(client, admin_client, sample, command):
    """Post `command` from the home network's page, and roll it back; return whether it worked."""
    if command["action"] == "edit" and command["form"]["action"] != "undo":
        url_state = {"network": sample.network.name, "series": command["series_id"]}
        chart = post_dashboard_request(admin_client, "chart", url_state, edit_form=command["form"])
        command = command | {"version": get_chart_state(chart)["edit_preview"]["version"]}
    with transaction.atomic():
        counts_before = count_affected_rows()
        result = post_command(client, HOME_NAME, **command).json()
        # An undo of another user's decision succeeds by returning a link to its preview.
        is_executed = count_affected_rows() != counts_before or result["editor_link"] is not None
        transaction.set_rollback(True)
    assert is_executed != result["is_error"], result
    return is_executed


def test_sample_requests_cover_every_callback_and_command(samples):
    home, _ = samples
    server_callback_inputs = {
        callback["inputs"][0]["id"]
        for callback in app.callback_map.values()
        if "callback" in callback
    }
    trigger_ids = {panel.trigger_id for panel in PANELS.values()}
    assert server_callback_inputs == trigger_ids | {"map"}  # the basemap is public data
    assert set(PANELS) == {request.panel_name for request in list_panel_requests(home)}
    all_actions = TypeAdapter(Command).json_schema()["discriminator"]["mapping"]
    assert {command["action"] for _, command in list_commands(home)} == set(all_actions)


def test_requests_fail_without_a_login_a_membership_or_a_csrf_token(client, samples):
    home, foreign = samples
    non_member_client = Client()
    non_member_client.force_login(create_member("stranger", foreign.network, Role.ADMINISTRATOR))
    tokenless_client = Client(enforce_csrf_checks=True)
    tokenless_client.force_login(home.superuser)
    for sender, expected_status in (client, 403), (non_member_client, 404), (tokenless_client, 403):
        for request in list_panel_requests(home):
            assert request.send_from(sender).status_code == expected_status, request
        for _, command in list_commands(home):
            response = post_command(sender, HOME_NAME, **command)
            assert response.status_code == expected_status, command


@pytest.mark.parametrize("role", Role, ids=Role.labels)
def test_panels_treat_ids_of_another_network_as_nonexistent(client, samples, role):
    home, foreign = samples
    client.force_login(create_member("someone", home.network, role))
    request_pairs = zip(list_panel_requests(home), list_panel_requests(foreign), strict=True)
    for home_request, foreign_request in request_pairs:
        home_response = home_request.send_from(client)
        foreign_response = foreign_request.send_from(client)
        assert (home_response.status_code, foreign_response.status_code) == (200, 200), home_request
        assert FOREIGN_NAME not in home_response.text + foreign_response.text, home_request
        if home_request != foreign_request:
            unused_id_response = replace_ids_with_unused(foreign_request).send_from(client)
            assert foreign_response.json() == unused_id_response.json(), foreign_request
            assert foreign_response.json() != home_response.json(), foreign_request


@pytest.mark.parametrize("role", Role, ids=Role.labels)
def test_commands_require_their_role_and_never_change_another_network(
    client, admin_client, samples, role
):
    home, foreign = samples
    client.force_login(create_member("someone", home.network, role))
    for required_role, command in list_commands(home):
        is_executed = is_command_executed(client, admin_client, home, command)
        assert is_executed == (role >= required_role), command
    for _, command in list_commands(foreign):
        assert not is_command_executed(client, admin_client, foreign, command), command


def test_malformed_request_returns_400(admin_client, samples):
    assert post_command(admin_client, HOME_NAME, action="drop").status_code == 400
    assert post_command(admin_client, HOME_NAME, action="undo").status_code == 400
    assert PanelRequest("queue", {"page": "x"}, {}).send_from(admin_client).status_code == 400
