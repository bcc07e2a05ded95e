"""Tests of the dashboard's Django views."""

import pytest

from stations.models import Network, Role
from tests.qcportal.dashboard.helpers import (
    create_member,
    get_traces_by_name,
    post_dashboard_request,
)
from tests.stations.helpers import import_series

pytestmark = pytest.mark.django_db


@pytest.fixture
def network():
    return Network.objects.create(name="Upper & lower")


def test_login_redirect_preserves_the_query(client):
    response = client.get("/?network=A&episode=7")
    assert response.url == "/login/?next=/%3Fnetwork%3DA%26episode%3D7"


@pytest.mark.parametrize("route", ["_dash-layout", "_dash-dependencies"])
def test_dash_routes_require_a_login(client, route):
    assert client.get(f"/dashboard/{route}").status_code == 403


def test_dashboard_redirects_to_the_first_accessible_network(client, network):
    Network.objects.create(name="Another")
    client.force_login(create_member("viewer", network, Role.VIEWER))
    response = client.get("/", follow=True)
    assert response.redirect_chain == [("/?network=Upper+%26+lower", 302)]
    assert "Another" not in response.text
    assert ">simulated<" not in response.text
    assert ">Import<" not in response.text
    network.memberships.update(role=Role.ADMINISTRATOR)
    assert ">Import<" in client.get("/", follow=True).text


def test_page_shows_instructions_if_the_user_has_no_network(
    client, admin_client, django_user_model
):
    assert "qcportal import" in admin_client.get("/").text
    client.force_login(django_user_model.objects.create(username="new"))
    assert "Ask an administrator" in client.get("/").text


@pytest.mark.parametrize(
    "query",
    [
        "episode=x",
        "levels=a",
        "page=0",
        "search=%00",
        "start=soon",
        "period=1..2",
        "as_of=0001-01-01T00:00Z",
    ],
)
def test_invalid_query_returns_404(admin_client, query):
    Network.objects.create(name="A")
    assert admin_client.get("/?network=A").status_code == 200
    assert admin_client.get(f"/?network=A&{query}").status_code == 404


def test_chart_of_a_whole_series_includes_its_first_and_last_value(admin_client, network):
    series = import_series(network, [1, 2, 3])
    response = post_dashboard_request(
        admin_client, "chart", {"network": network.name, "series": series.pk}
    )
    traces = get_traces_by_name(response)
    assert traces["measured"]["y"] == traces["hover"]["y"] == [1, 2, 3]
