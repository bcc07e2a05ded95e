"""Tests of visits, approval, polling and runs, through the dashboard's HTTP requests."""

from datetime import date, timedelta

import pytest
from django.utils import timezone

from stations.formats.records import TimeBasis
from stations.models import Approval, Decision, Network, Run, Visit
from stations.services.approval import approvals, calendar
from tests.qcportal.dashboard.helpers import (
    extract_text,
    get_chart_state,
    get_store_data,
    get_traces_by_name,
    post_command,
    post_dashboard_request,
)
from tests.stations.helpers import (
    get_time_at_hour,
    import_series,
    read_published_columns,
    run_fake_check,
)

pytestmark = pytest.mark.django_db

NETWORK_NAME = "Ebro"
BASE_URL_STATE = {"network": NETWORK_NAME}


@pytest.fixture
def network():
    return Network.objects.create(name=NETWORK_NAME, timezone="Europe/Madrid")


def send_command(client, **command):
    return post_command(client, NETWORK_NAME, **command).json()


def add_visit(client, series, **form):
    return send_command(client, action="add_visit", series_id=series.pk, form=form)


def preview_edit(client, series, **form):
    url_state = BASE_URL_STATE | {"series": series.pk}
    response = post_dashboard_request(client, "chart", url_state, edit_form=form)
    return get_chart_state(response)["edit_preview"]


def save_preview(client, series, preview):
    return send_command(
        client, action="edit", series_id=series.pk, form=preview["form"], version=preview["version"]
    )


def get_summary_text(client, days):
    """Return the text of the approval summary for all stations."""
    url_state = BASE_URL_STATE | {"sign": "all", "days": days}
    return extract_text(post_dashboard_request(client, "approval_summary", url_state))


def poll_status(client, url_state, **arguments):
    response = post_dashboard_request(client, "status", url_state, **arguments)
    return get_store_data(response, "polling-state")


@pytest.mark.parametrize(
    ("typed_time", "expected_utc_time"),
    [
        ("2023-07-01 12:00", "10:00"),
        ("2023-07-01 12:00Z", "12:00"),
        ("2023-10-29 02:30+01:00", "01:30"),
    ],
)
def test_visit_time_defaults_to_the_network_zone(
    network, admin_client, typed_time, expected_utc_time
):
    series = import_series(network, [1, 2])
    add_visit(admin_client, series, kind="reading", time=typed_time, value="1,5")
    assert f"{Visit.objects.get(value=1.5).time:%H:%M}" == expected_utc_time


@pytest.mark.parametrize(
    ("typed_time", "expected_message"),
    [
        ("2023-10-29 02:30", "Write 2023-10-29 02:30+02:00 or 2023-10-29 02:30+01:00"),
        ("2023-03-26 02:30", "The clocks changed"),
        ("2023-07-01", "Give the time of day"),
    ],
)
def test_ambiguous_visit_time_is_rejected(network, admin_client, typed_time, expected_message):
    series = import_series(network, [1, 2])
    result = add_visit(admin_client, series, kind="reading", time=typed_time, value="1,5")
    assert expected_message in result["message"]
    assert not Visit.objects.exists()


def test_check_gauge_total_is_spread_over_its_period(network, admin_client):
    series = import_series(network, [5, 1, 0, 3, 5], variable="rainfall")
    run_fake_check(series)
    period = {"since": "2024-01-01 01:00", "time": "2024-01-01 04:00"}
    visit_id = add_visit(admin_client, series, kind="total", value="8", **period)["visit_id"]
    preview = preview_edit(
        admin_client, series, action="visit", visit_id=visit_id, correction_method="spread"
    )
    assert preview["title"] == "Spread this total over its period: 8 mm"
    save_preview(admin_client, series, preview)
    assert read_published_columns(series)["value"] == [5, 2, 0, 6, 5]


def test_correction_is_rejected_if_it_changed_after_the_preview(network, admin_client):
    series = import_series(network, [1, 1, 2, 2, 2])
    result = add_visit(admin_client, series, kind="reading", time="2024-01-01 04:00", value="1")
    preview = preview_edit(admin_client, series, action="visit", visit_id=result["visit_id"])
    import_series(network, [2.5], [3], replace=True)
    assert "has changed meanwhile" in save_preview(admin_client, series, preview)["message"]
    assert not Decision.objects.exists()


def test_open_ended_offset_ends_at_a_time_in_the_network_zone(network, admin_client):
    series = import_series(network, [1, 1, 1, 1])
    preview = preview_edit(
        admin_client, series, action="offset", offset="1", start="2024-01-01 00:00", open_ended=True
    )
    decision_id = save_preview(admin_client, series, preview)["decision_id"]
    send_command(
        admin_client, action="end_decision", decision_id=decision_id, time="2024-01-01 03:00"
    )
    assert read_published_columns(series)["value"] == [2, 2, 1, 1]


def test_summary_counts_open_items_and_ends_yesterday(network, admin_client):
    run_fake_check(import_series(network, [1, 60, 2, None, 0.5]))
    text = get_summary_text(admin_client, "2024-01-01..2999-01-01")
    assert "would include 1 open fault, 1 open gap" in text
    assert {"0.5 m", "60 m"} <= set(text.split("|"))
    assert "2999" not in text


def test_approval_of_daily_values_is_listed_only_in_its_month(network, admin_client):
    series = import_series(network, [1] * 40, range(0, 40 * 24, 24), clock=TimeBasis.DATE)
    run_fake_check(series)
    days = (date(2024, 1, 1), date(2024, 1, 31))
    preview = approvals.preview_approval(None, [series], *calendar.get_day_bounds(network, *days))
    Run.objects.update(state="done")
    send_command(
        admin_client,
        action="approve_period",
        series_ids=[series.pk],
        days=days,
        version=preview.version,
    )
    assert "admin approved January 2024" in get_summary_text(admin_client, "2024-01-01..2024-01-31")
    assert "Approval history" not in get_summary_text(admin_client, "2024-02-01..2024-02-29")


def test_summary_ranks_faults_before_gaps_and_counts_empty_series(network, admin_client):
    run_fake_check(import_series(network, [1, 2, 1, 2, 1, 2], [0, 1, 3, 4, 6, 7], station="Gappy"))
    run_fake_check(import_series(network, [1, 60, 2], station="Spiky"))
    import_series(network, [1, 2], [900, 901], station="Later")
    text = get_summary_text(admin_client, "2024-01-01..2024-01-31")
    assert text.index("Spiky") < text.index("Gappy")
    assert "1 open fault, 2 open gaps" in text
    assert "without values here are left out: 1." in text


def test_approval_with_a_stale_version_is_rejected(network, admin_client):
    series = import_series(network, [1, 2])
    result = send_command(
        admin_client,
        action="approve_period",
        series_ids=[series.pk],
        days=["2024-01-01", "2024-01-01"],
        version="stale",
    )
    assert "has changed since you looked" in result["message"]
    assert not Approval.objects.exists()


def test_new_values_change_only_the_token_of_their_series(network, admin_client):
    series_a = import_series(network, [1, 2], station="A")
    series_b = import_series(network, [1, 2], station="B")

    def find_changed_tokens(chart_series, make_change):
        before = poll_status(admin_client, BASE_URL_STATE, series_id=chart_series.pk)
        make_change()
        after = poll_status(admin_client, BASE_URL_STATE, series_id=chart_series.pk)
        return {name for name in ("series_token", "queue_token") if before[name] != after[name]}

    def append_to_a(value, hour):
        import_series(network, [value], [hour], station="A")

    assert find_changed_tokens(series_b, lambda: append_to_a(3, hour=2)) == set()
    assert find_changed_tokens(series_a, lambda: append_to_a(60, hour=3)) == {"series_token"}
    assert find_changed_tokens(series_b, lambda: run_fake_check(series_a)) == {"queue_token"}


def test_period_revision_increases_only_for_values_in_the_selected_days(network, admin_client):
    import_series(network, [1, 2])
    url_state = BASE_URL_STATE | {"screen": "approval", "days": "2024-01-01..2024-01-01"}
    state = None
    revisions = []
    for hour in (3, 500, 4):  # the first poll only sets the baseline
        import_series(network, [1], [hour])
        state = poll_status(admin_client, url_state, previous_state=state)
        revisions.append(state["period_revision"])
    assert revisions == [0, 0, 1]


def test_live_results_are_marked_in_the_chart_and_the_decision_bar(network, admin_client):
    series = import_series(network, [1, 2, 2, 60])
    [episode] = run_fake_check(series)
    url_state = BASE_URL_STATE | {"episode": episode.pk}
    assert "live" not in post_dashboard_request(admin_client, "chart", url_state).text
    series.episodes.update(live=True)
    network.groups.create(
        target_series_ids=[series.pk],
        halo_series_ids=[],
        live_start=get_time_at_hour(3),
        live_received_at=timezone.now(),
    )
    response = post_dashboard_request(admin_client, "chart", url_state)
    hover_texts = get_traces_by_name(response)["hover"]["text"]
    assert ["live" in text for text in hover_texts] == [False, False, False, True]
    assert "live: later values may revise this" in extract_text(response)


def test_runs_screen_estimates_remaining_time_and_hides_finished_live_checks(network, admin_client):
    def get_runs_text(live):
        url_state = BASE_URL_STATE | {"screen": "runs", "live": live}
        return extract_text(post_dashboard_request(admin_client, "screen", url_state))

    started = timezone.now() - timedelta(minutes=10)
    Run.objects.create(
        network=network,
        state="running",
        stage="Fitting",
        total_weight=4,
        completed_weight=1,
        started=started,
    )
    Run.objects.create(network=network, state="done", live=True, finished=started)
    default_text = get_runs_text(live=0)
    assert "Fitting, about 30 min left|10 min" in default_text
    assert "Live check" not in default_text
    assert "Live check" in get_runs_text(live=1)
