"""Tests of the admin pages of networks, stations, series, runs, uploads and tokens."""

import re

import pytest
from django.contrib.gis.geos import Point
from django.urls import reverse

from analytics.core.series_settings import Sensitivity, SeriesSettings
from analytics.core.variables import Tolerance
from stations.api.serializers.models import SeriesSerializer
from stations.models import Network, RawChunk, Role, Run, Series, Station, Upload
from stations.services import configuration, tokens
from stations.services.processing import loading
from stations.services.scheduling import runs
from stations.storage.selection import SeriesSelection
from tests.stations.helpers import create_member, import_series

# The required fields of the network page, with empty inline formsets.
NETWORK_FORM_DATA = {
    "refit_days": 7,
    "memberships-TOTAL_FORMS": 0,
    "memberships-INITIAL_FORMS": 0,
    "sources-TOTAL_FORMS": 0,
    "sources-INITIAL_FORMS": 0,
}
EMPTY_SEASON_FORMSET = {"seasons-TOTAL_FORMS": 0, "seasons-INITIAL_FORMS": 0}


@pytest.fixture
def series(network):
    series = import_series(network, [1, 2])
    runs.finish_run(Run.objects.get())
    return series


def get_admin_url(instance, page="change"):
    name = f"admin:stations_{instance._meta.model_name}_{page}"
    return reverse(name, args=[] if page in ("changelist", "add") else [instance.pk])


def list_related_instances(series):
    """Return the network, station, series, run and upload, each of which has an admin page."""
    network = series.station.network
    return [network, series.station, series, network.runs.get(), network.uploads.get()]


def has_queued_run():
    return Run.objects.filter(state="queued").exists()


def test_pages_require_administrator_role_in_the_network(client, series, network):
    client.force_login(create_member(network, Role.ADMINISTRATOR))
    for instance in list_related_instances(series):
        assert get_admin_url(instance) in client.get(get_admin_url(instance, "changelist")).text
        assert client.get(get_admin_url(instance)).status_code == 200

    client.force_login(create_member(network, Role.APPROVER))
    assert {
        client.get(get_admin_url(instance, "changelist")).status_code
        for instance in list_related_instances(series)
    } == {403}

    client.force_login(
        create_member(configuration.get_or_create_network("Coast"), Role.ADMINISTRATOR)
    )
    for instance in list_related_instances(series):
        assert "River" not in client.get(get_admin_url(instance, "changelist")).text
        assert client.get(get_admin_url(instance)).status_code == 302
    client.post(get_admin_url(series.station, "add"), {"network": network.pk, "code": "X"})
    assert Station.objects.count() == 1


@pytest.mark.parametrize(
    ("fields", "message"),
    [
        ({"buoys__nets": '{"wind_speed": {"hedas": 2}}'}, "hedas: Extra inputs are not permitted"),
        ({"band_coverage": 99.5}, "Input should be less than 1"),
        ({"rain__seasons": '{"wet": [1, 2]}'}, "each of the months 1 to 12 needs one season"),
        ({"timezone": "Europe/Bonn"}, "Europe/Bonn"),
    ],
)
def test_invalid_setting_is_rejected(admin_client, network, fields, message):
    response = admin_client.post(
        get_admin_url(network), {"name": "River", **NETWORK_FORM_DATA, **fields}
    )
    assert message in str(response.context["errors"])
    assert Network.objects.values_list("settings", "timezone").get() == ({}, "")


def test_network_page_saves_members_and_settings_and_queues_a_run(
    admin_client, admin_user, series, network
):
    fields = {"name": "River", "relatives": 3, "rain__day_starts": 9, **NETWORK_FORM_DATA}
    membership_fields = {
        "memberships-TOTAL_FORMS": 1,
        "memberships-0-user": admin_user.pk,
        "memberships-0-role": 2,
    }
    admin_client.post(get_admin_url(network), fields | membership_fields)
    assert Network.objects.get().settings == {"relatives": 3, "rain": {"day_starts": 9}}
    assert 'name="rain__day_starts" value="9.0"' in admin_client.get(get_admin_url(network)).text
    assert network.memberships.get().role == Role.REVIEWER
    assert has_queued_run()


def test_recheck_action_queues_a_run(admin_client, series, network):
    form_data = {"action": "recheck_networks", "_selected_action": network.pk}
    admin_client.post(get_admin_url(network, "changelist"), form_data)
    assert has_queued_run()


def test_tune_action_requires_a_buoy_variable(admin_client, series, network):
    def post_tune_action():
        form_data = {"action": "tune_networks", "_selected_action": network.pk}
        return admin_client.post(get_admin_url(network, "changelist"), form_data, follow=True).text

    assert "no temperature, wind or pressure" in post_tune_action()
    import_series(network, [1], variable="air_temperature")
    html = post_tune_action()
    run = Run.objects.get(task="tune")
    assert get_admin_url(run) in html
    assert admin_client.get(get_admin_url(run))["Refresh"]


def test_station_page_adds_and_removes_an_exclusion(admin_client, series, network):
    neighbour = import_series(network, [1], station="B").station
    runs.finish_run(runs.find_pending_run(network))
    fields = {"code": "A", "importance": 1}
    admin_client.post(get_admin_url(series.station), fields | {"excluded": [neighbour.pk]})
    assert (network.effective_settings.excluded, has_queued_run()) == ([("A", "B")], True)
    admin_client.post(get_admin_url(series.station), fields)
    assert network.effective_settings.excluded == []


def test_wave_inputs_are_validated_and_survive_saving_the_network(admin_client, network):
    height_series = import_series(network, [1], variable="wave_height")
    import_series(network, [1], station="B, west", variable="wave_period")
    errors_by_input = {
        "B": "is not a station, a variable and",
        "C, wave_height, 0": "no wave_height at C",
        "A, wave_height, 1": "another series",
    }
    for text, message in errors_by_input.items():
        assert (
            message
            in admin_client.post(
                get_admin_url(height_series), {"inputs": text} | EMPTY_SEASON_FORMSET
            ).text
        )
    admin_client.post(
        get_admin_url(height_series),
        {"inputs": "B, west, Wave period, -1 0 2\r\n"} | EMPTY_SEASON_FORMSET,
    )
    admin_client.post(get_admin_url(network), {"name": "River", **NETWORK_FORM_DATA})
    [wave_settings] = Network.objects.get().effective_settings.waves
    assert [(wave_input.station, wave_input.shifts) for wave_input in wave_settings.inputs] == [
        ("B, west", [-1, 0, 2])
    ]
    assert "B, west, wave_period, -1 0 2" in admin_client.get(get_admin_url(height_series)).text
    admin_client.post(get_admin_url(height_series), {"inputs": ""} | EMPTY_SEASON_FORMSET)
    assert Network.objects.get().effective_settings.waves == []


def test_only_valid_limits_are_saved_and_queue_a_run(admin_client, series):
    for invalid_limits in ({"minimum": 2, "maximum": 1}, {"rate": 0}, {"maximum": "inf"}):
        assert admin_client.post(
            get_admin_url(series), invalid_limits | EMPTY_SEASON_FORMSET
        ).context["errors"]
    assert not has_queued_run()
    admin_client.post(get_admin_url(series), {"maximum": 1.5} | EMPTY_SEASON_FORMSET)
    assert (Series.objects.get().limits.maximum, has_queued_run()) == (1.5, True)


def test_detection_settings_are_validated_and_reach_analytics(admin_client, series):
    url = get_admin_url(series)
    for invalid in ({"tolerance": -1}, {"relative_tolerance": 5}, {"muted_kinds": ["limit"]}):
        assert admin_client.post(url, invalid | EMPTY_SEASON_FORMSET).context["errors"]
    assert not has_queued_run()
    fields = {"tolerance": 0.1, "sensitivity": "low", "muted_kinds": ["drift"], "regulated": True}
    admin_client.post(url, fields | EMPTY_SEASON_FORMSET)
    assert Run.objects.get(state="queued").refit
    series.refresh_from_db()
    [loaded] = loading.to_analytics_window(loading.load_window([series], SeriesSelection()))
    assert loaded.settings == SeriesSettings(Tolerance(0.1), Sensitivity.LOW, {"drift"}, True)
    serialised = SeriesSerializer(series).data
    assert {name: serialised[name] for name in fields} == fields


def test_season_limits_are_validated_and_saved(admin_client, series):
    def post_seasons(*seasons):
        fields = {"maximum": 5, "datum": "NAVD88", "step": "00:15:00", "seasons-INITIAL_FORMS": 0}
        for index, season in enumerate(seasons):
            names = (f"seasons-{index}-{name}" for name in ("first", "last", "minimum"))
            fields |= dict(zip(names, season, strict=True))
        return admin_client.post(
            get_admin_url(series), fields | {"seasons-TOTAL_FORMS": len(seasons)}
        )

    assert "share a month" in post_seasons((11, 2, 0), (2, 3, 0)).text
    assert "not below the maximum" in post_seasons((11, 2, 6)).text
    post_seasons((11, 2, 1))
    series.refresh_from_db()
    assert (series.datum, series.step.seconds, has_queued_run()) == ("NAVD88", 900, True)
    minimums = {month: limits.minimum for month, limits in series.limits.seasons.items()}
    assert minimums == {11: 1, 12: 1, 1: 1, 2: 1}


def test_token_creation_shows_a_valid_secret(admin_client, admin_user):
    html = admin_client.post(reverse("admin:stations_token_add"), {"user": admin_user.pk}).text
    assert tokens.find_token(re.search(r"Token ([0-9a-f]{64})", html)[1]).user == admin_user


def test_location_requires_both_coordinates_or_neither(admin_client, series):
    def post_location(latitude, longitude):
        fields = {"location_latitude": latitude, "location_longitude": longitude}
        return admin_client.post(
            get_admin_url(series.station), {"code": "A", "importance": 1, **fields}
        )

    assert "between -90 and 90" in post_location(91, 7).text
    assert "or neither" in post_location(50, "").text
    post_location(0, 7.123456789)
    assert (Station.objects.get().location.coords, has_queued_run()) == ((7.123456789, 0), True)
    post_location("", "")
    assert Station.objects.get().location is None


def test_admin_cannot_delete_data_or_edit_runs_and_uploads(admin_client, series):
    for instance in list_related_instances(series):
        admin_client.post(get_admin_url(instance, "delete"), {"post": "yes"})
        assert type(instance).objects.filter(pk=instance.pk).exists()
    assert RawChunk.objects.exists()
    for instance in (Run.objects.get(), Upload.objects.get()):
        assert admin_client.post(get_admin_url(instance)).status_code == 403


def test_map_click_sets_station_location(transactional_db, web, page, admin_client):
    network = Network.objects.create(name="River")
    station = Station.objects.create(network=network, code="A")
    Station.objects.create(network=network, code="<b>B</b>", location=Point(7.1, 50.7))
    session = admin_client.cookies["sessionid"].value
    page.context.add_cookies([{"name": "sessionid", "value": session, "url": web}])
    request_urls = []
    page.on("request", lambda request: request_urls.append(request.url))
    page.goto(web + get_admin_url(station))
    page.locator(".location-map").hover()
    assert page.locator(".leaflet-tooltip").inner_text() == "<b>B</b>"
    page.locator(".location-map").click()
    page.get_by_role("button", name="Save", exact=True).click()
    page.get_by_text("was changed successfully").wait_for()
    station.refresh_from_db()
    assert station.location.coords == pytest.approx((7.1, 50.7), abs=0.01)
    assert all(url.startswith(web) for url in request_urls)
