"""Tests of the editor: the chart panel previews its form, and a command saves it."""

import pytest

from stations.models import Decision, Network, Role
from tests.qcportal.dashboard.helpers import (
    create_member,
    extract_text,
    get_chart_state,
    get_store_data,
    get_traces_by_name,
    post_command,
    post_dashboard_request,
)
from tests.stations.helpers import import_series, read_published_columns, run_fake_check

pytestmark = pytest.mark.django_db


class EditorClient:
    """Sends the requests of editor.js for one series of the network "N"."""

    def __init__(self, client, series):
        self.client = client
        self.series = series

    def request_chart(self, edit_form=None, **url_state):
        url_state = {"network": "N", "series": self.series.pk} | url_state
        return post_dashboard_request(self.client, "chart", url_state, edit_form=edit_form)

    def preview_form(self, edit_form):
        return get_chart_state(self.request_chart(edit_form))["edit_preview"]

    def preview_edit(self, action, first_hour=1, last_hour=3, **fields):
        start, end = (f"2024-01-01 {hour:02}:00" for hour in (first_hour, last_hour))
        return self.preview_form({"action": action, "start": start, "end": end} | fields)

    def send_command(self, **command):
        return post_command(self.client, "N", **command).json()

    def save_preview(self, preview, comment=""):
        return self.send_command(
            action="edit",
            series_id=self.series.pk,
            form=preview["form"],
            version=preview["version"],
            comment=comment,
        )

    @property
    def published_values(self):
        return read_published_columns(self.series)["value"]


@pytest.fixture
def editor(admin_client):
    """An editor on a series with one episode, at hours 1 to 3, whose suggestions are all 5."""
    network = Network.objects.create(name="N", timezone="Europe/Berlin")
    series = import_series(network, [1, 55, 65, 75, 2])
    run_fake_check(series, suggestion=5)
    return EditorClient(admin_client, series)


@pytest.fixture
def bulk_accept(editor):
    """The first decision's id after a bulk accept on two series, and the second series."""
    other_series = import_series(editor.series.station.network, [1, 2, 3, 99, 2], station="B")
    episodes = run_fake_check(other_series) + run_fake_check(editor.series)
    versions = {episode.pk: episode.version for episode in episodes}
    result = editor.send_command(action="accept", episode_versions=versions)
    return result["decision_id"], other_series


def test_bulk_accept_preview_reports_episodes_that_exceed_the_period(editor):
    def get_preview_message():
        url_state = {"network": "N", "period": "2024-01-01..2024-01-01"}
        response = post_dashboard_request(editor.client, "bulk_accept", url_state)
        return get_store_data(response, "bulk-accept-preview")["message"]

    editor.series.episodes.update(peak=False)
    assert get_preview_message().endswith("1 fault episode that the filters let through.")
    editor.series.episodes.update(end="2024-01-02T00:00Z")
    assert "beyond the period in 1 of them" in get_preview_message()


def test_default_drift_fits_the_ends_and_ignores_errors_in_between(admin_client):
    flood = [0, 0, 0, 4, 8, 8, 0, 0, 0]  # the constant suggestions do not include it
    drifted = [65 + rise + hour / 10 for hour, rise in enumerate(flood)]
    series = import_series(Network.objects.create(name="N"), [5, *drifted, 5])
    run_fake_check(series, suggestion=5)
    preview = EditorClient(admin_client, series).preview_edit("drift", 1, 9)
    assert preview["default_offsets"] == {"start_offset": "-60", "end_offset": "-60.8"}


@pytest.mark.parametrize(
    ("action", "fields", "expected_message", "expected_values"),
    [
        ("accept", {}, "suggestion for 3 values", [1, 5, 5, 5, 2]),
        ("keep", {}, "Vouches for 3 values", [1, 55, 65, 75, 2]),
        ("reject", {}, "Withholds 3 values", [1, None, None, None, 2]),
        ("reject", {"open_ended": True}, "4 values, and all that arrive", [1, *[None] * 4]),
        ("set", {"values": "4"}, "Sets 3 values", [1, 4, 4, 4, 2]),
        ("set", {"values": "4\n\n6,5"}, "Sets 3 values", [1, 4, None, 6.5, 2]),
        (
            "set",
            {"values": "2024-01-01 04:00\t3"},
            "1 value, 1 Jan 2024, 04:00",
            [1, 55, 65, 75, 3],
        ),
        ("set", {"values": "2024-01-01 05:00 3"}, "1 where there was none", [1, 55, 65, 75, 2, 3]),
        ("offset", {"offset": "-0,5"}, "Adds -0.5 m to 3", [1, 54.5, 64.5, 74.5, 2]),
        ("offset", {}, "Adds -60 m to 3", [1, -5, 5, 15, 2]),
        ("drift", {}, "from -50 to -70 m", [1, 5, 5, 5, 2]),
        ("shift", {"minutes": "60"}, "overwrites 1 beyond", [1, None, 55, 65, 75]),
        ("reject", {"utc_offset_minutes": 60}, "Withholds 3 values", [None, None, None, 75, 2]),
    ],
)
def test_preview_describes_what_saving_does(
    editor, action, fields, expected_message, expected_values
):
    preview = editor.preview_edit(action, **fields)
    assert expected_message in preview["message"]
    assert not Decision.objects.exists()
    assert not editor.save_preview(preview, comment="why")["is_error"]
    assert editor.published_values == expected_values
    assert Decision.objects.get().comment == "why"


@pytest.mark.parametrize(
    ("action", "fields", "expected_message"),
    [
        ("set", {"values": "1 2"}, "You gave 2 values, and the range has 3 steps"),
        ("offset", {"offset": "9000"}, "water level lies between"),
        ("offset", {"start": "2024-01-01 04:00", "end": "2024-01-01 04:00"}, "Type the offset"),
        ("shift", {"minutes": "1e29"}, "at most 366 days"),
        ("reject", {"start": "yesterday"}, "not a time like"),
        ("reject", {"start": "2024-01-02"}, "ends before it starts"),
    ],
)
def test_invalid_form_reports_its_error_and_cannot_be_saved(
    editor, action, fields, expected_message
):
    preview = editor.preview_edit(action, **fields)
    assert expected_message in preview["message"]
    assert preview["form"] is None


def test_accept_fails_after_a_recheck_changes_the_suggestion(editor):
    preview = editor.preview_edit("accept")
    [episode] = run_fake_check(editor.series, suggestion=5)
    run_fake_check(editor.series, suggestion=6)
    assert "re-check has changed" in editor.save_preview(preview)["message"]
    result = editor.send_command(action="accept", episode_versions={episode.pk: episode.version})
    assert "re-check has changed" in result["message"]
    assert not Decision.objects.exists()


def test_undo_requires_a_preview_if_a_later_decision_overlaps(editor):
    first_id = editor.save_preview(editor.preview_edit("offset", offset="-50"))["decision_id"]
    editor.save_preview(editor.preview_edit("offset", 3, 4, offset="1"), comment="datum")
    link = editor.send_command(action="undo", decision_id=first_id)["editor_link"]
    assert editor.published_values == [1, 5, 15, 26, 3]
    preview = editor.preview_form(link["fields"])
    assert "1 later decision on top will stand" in preview["message"]
    assert "datum" in preview["message"]
    editor.save_preview(preview)
    assert editor.published_values == [1, 55, 65, 76, 3]


def test_undo_requires_a_preview_for_another_users_decision(editor):
    decision_id = editor.save_preview(editor.preview_edit("offset", offset="-50"))["decision_id"]
    editor.client.force_login(create_member("rolf", editor.series.station.network, Role.REVIEWER))
    link = editor.send_command(action="undo", decision_id=decision_id)["editor_link"]
    assert link["fields"]["decision_id"] == decision_id
    assert editor.published_values == [1, 5, 15, 25, 2]


def test_undo_of_a_batch_requires_a_preview_if_a_later_decision_overlaps(editor, bulk_accept):
    decision_id, other_series = bulk_accept
    other_editor = EditorClient(editor.client, other_series)
    other_editor.save_preview(other_editor.preview_edit("offset", offset="1"))
    result = editor.send_command(action="undo", decision_id=decision_id, is_latest=True)
    assert result["editor_link"]["url_changes"]["series"] == other_series.pk
    assert result["editor_link"]["fields"]["include_batch"] is True


def test_undo_of_one_episode_leaves_the_rest_of_its_batch(editor, bulk_accept):
    decision_id, other_series = bulk_accept
    link = editor.send_command(action="undo", decision_id=decision_id)["editor_link"]
    editor.save_preview(editor.preview_form(link["fields"]))
    assert editor.published_values == [1, 55, 65, 75, 2]
    assert read_published_columns(other_series)["value"] == [1, 2, 3, 5, 2]


def test_undo_of_the_latest_decision_undoes_and_reports_its_whole_batch(editor, bulk_accept):
    decision_id, _ = bulk_accept
    result = editor.send_command(action="undo", decision_id=decision_id, is_latest=True)
    assert "4 values at 2 stations" in result["message"]
    assert not Decision.objects.filter_active().exists()


def test_as_of_chart_shows_only_earlier_decisions_and_is_read_only(editor):
    editor.save_preview(editor.preview_edit("offset", offset="-50"))
    created = Decision.objects.get().created
    for as_of, shows_decision in ((created.replace(year=2020), False), (created, True)):
        response = editor.request_chart(as_of=as_of.isoformat())
        traces = get_traces_by_name(response)
        assert ("published" in traces) == ("decided" in traces) == shows_decision
        assert not get_chart_state(response)["series"]["is_editable"]


def test_chart_shows_times_in_the_network_zone_on_request(editor):
    [episode] = editor.series.episodes.all()
    response = editor.request_chart(episode=episode.pk, local=1)
    assert "1 Jan 2024, 02:00 to 04:00 CET" in extract_text(response)
    hover_trace = get_traces_by_name(response)["hover"]
    assert hover_trace["x"][0].startswith("2024-01-01T01:00")
    assert "01:00 UTC+01" in hover_trace["text"][0]


def test_estimate_lists_estimators_and_saves_the_previewed_one(editor):
    preview = editor.preview_edit("estimate")
    assert preview["estimators"] == ["network"]
    assert preview["message"] == "Publishes the network estimate for 3 values."
    assert editor.save_preview(preview)["message"].startswith("Set to the network estimates")
    assert editor.published_values == [1, 5, 5, 5, 2]


def test_estimate_cannot_be_saved_for_a_range_without_bands(editor):
    preview = editor.preview_edit("estimate", first_hour=10, last_hour=12)
    assert (preview["form"], preview["estimators"]) == (None, [])
    assert preview["message"] == "No estimator has a value in this range."
