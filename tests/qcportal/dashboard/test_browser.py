"""Browser tests of the review screen, with a real web server and worker, on a simulated river."""

import re
from dataclasses import replace
from datetime import timedelta

import numpy as np
import pytest
from django.conf import settings
from django.utils import timezone
from playwright.sync_api import expect

from analytics.core.assessment import FaultKind
from analytics.core.series import Site
from analytics.simulation.datasets.rivers import simulate_rivers
from stations.models import Decision, Episode, Incident, Role
from stations.services import permissions
from stations.services.publication import published_series
from stations.services.review import episode_decisions
from tests.portal import wait_until
from tests.qcportal.dashboard.browser_helpers import (
    PLOT_SELECTOR,
    create_checked_network,
    list_fault_queue,
    open_dashboard,
)
from tests.qcportal.dashboard.helpers import create_member

SIMULATION = simulate_rivers(np.datetime64("2024-06-01"))
HTML_TEXT = '<img src=x onerror="boom()"><b>Mill</b> & co'  # must be displayed, never parsed
PASSWORD = "a long test password"


@pytest.fixture(scope="module")
def network(committed_db, worker):
    """The river's stations. R1 has no coordinates, and the others have HTML in their names."""
    series_list = []
    for series in SIMULATION.series:
        code = series.key.station
        if code == "R1":
            series_list.append(replace(series, site=Site("Nowhere")))
        elif code.startswith("R"):
            site = replace(series.site, name=f"{code} {HTML_TEXT}")
            series_list.append(replace(series, site=site))
    network = create_checked_network("River", series_list)
    network.timezone = "Asia/Tokyo"
    network.save()
    return network


@pytest.fixture(scope="module")
def users(network):
    roles = {"rita": Role.REVIEWER, "rolf": Role.REVIEWER, "vera": Role.VIEWER}
    users = {name: create_member(name, network, role) for name, role in roles.items()}
    users["rita"].set_password(PASSWORD)
    users["rita"].save()
    return users


@pytest.fixture
def driver(shared_page, web, network, users):
    with open_dashboard(shared_page, web, network, users["rita"]) as driver:
        yield driver


@pytest.fixture
def queue(driver):
    queue = list_fault_queue(driver.network)
    assert len(queue) >= 3
    return queue


def read_raw_and_published_values(episode):
    window = published_series.read_published_window(
        None, episode.series, episode.start, episode.end, include_bands=False
    )
    return window.raw, window.assessment.value


def test_reviewer_accepts_the_worst_episode_and_undoes_it(driver, queue):
    page = driver.page
    page.goto(driver.base_url)
    page.get_by_label("Username").fill("rita")
    page.get_by_label("Password").fill(PASSWORD)
    page.get_by_role("button", name="Log in").click()
    driver.wait_until_idle()
    expect(page.locator(".simulated")).to_be_visible()
    driver.assert_page_fits_viewport()

    station = max(queue, key=lambda episode: episode.level).series.station
    worst = next(episode for episode in queue if episode.series.station == station)
    marker = f'.station-marker [data-station="{station.pk}"] .badge'
    expect(page.locator(marker)).to_have_text(str(max(episode.level for episode in queue)))
    driver.click_element(marker)
    driver.assert_episode_shown(worst)
    for band in ("horizontal", "longitudinal", "statistical"):
        driver.wait_for_trace(f"{band} band")
    before = driver.download_csv_rows()
    marker_box = page.locator(marker).bounding_box()

    driver.press_keys("a")
    driver.assert_episode_shown(queue[(queue.index(worst) + 1) % len(queue)])
    expect(page.get_by_text("1 done today")).to_be_visible()
    assert page.locator(marker).bounding_box() == marker_box
    page.go_back()
    expect(page.locator("#selection-details")).to_contain_text("Accepted by rita")
    driver.wait_for_trace("decided")
    after = driver.download_csv_rows()
    corrected = [row for row in after if row["origin"] == "corrected"]
    assert len(corrected) == worst.suggestions
    assert all(row["value"] != row["raw"] for row in corrected)
    assert [row["raw"] for row in after] == [row["raw"] for row in before]

    driver.press_keys("u")
    driver.assert_episode_shown(worst)
    expect(page.locator("#accept")).to_be_enabled()
    restored = [(row["value"], row["origin"]) for row in driver.download_csv_rows()]
    assert restored == [(row["value"], row["origin"]) for row in before]


def test_keys_and_buttons_navigate_decide_and_undo(driver, queue):
    driver.open_page()
    driver.press_keys("n")
    assert driver.url_parameters["episode"] == str(queue[1].pk)
    driver.press_keys("p")
    driver.press_keys("Control+k")
    # The second click comes before the next episode is on screen, so it must decide nothing.
    driver.page.evaluate("for (const id of ['keep', 'accept']) document.getElementById(id).click()")
    driver.wait_until_idle()
    driver.press_keys("r")
    decided = Decision.objects.filter_active().order_by("pk").values_list("episode", "action")
    assert list(decided) == [(queue[0].pk, "keep"), (queue[1].pk, "reject")]
    driver.press_keys("u")
    driver.press_keys("u")
    assert driver.url_parameters["episode"] == str(queue[0].pk)
    assert not Decision.objects.filter_active().exists()


def test_shift_key_decides_only_the_selected_episode_of_an_incident(driver, queue):
    incident = Incident.objects.create(network=driver.network, reason="One cause.")
    members = Episode.objects.filter(pk__in=[episode.pk for episode in queue[:3]])
    members.update(incident=incident)
    driver.open_page()
    expect(driver.page.locator("#selection-details")).to_contain_text("A key decides all 3")
    driver.press_keys("]")
    driver.assert_episode_shown(queue[1])
    driver.press_keys("Shift+K")
    driver.assert_episode_shown(queue[2])
    assert [decision.episode_id for decision in Decision.objects.filter_active()] == [queue[1].pk]
    members.update(incident=None)


def test_conflicting_decision_is_reported_and_not_saved(driver, queue, users):
    driver.open_page()
    # Disable polling, which would refresh the page before the key press.
    driver.page.evaluate("() => { dashboard.handlePollingState = () => {} }")
    episode_decisions.keep_episode(users["rolf"], queue[0])
    driver.press_keys("a")
    expect(driver.page.locator("#notification")).to_contain_text("Not saved. rolf has already kept")
    expect(driver.page.locator("#accept")).to_be_disabled()
    assert Episode.objects.get(pk=queue[0].pk).status == "kept"


def test_key_is_ignored_just_after_polling_changes_the_episode(driver, queue):
    driver.open_page(series=queue[0].series_id)
    driver.page.select_option("[name=status]", "snoozed")
    expect(driver.page.locator("#chart-message")).to_contain_text("Nothing to review")
    driver.wait_until_idle()
    episode_decisions.snooze_episodes(driver.user, queue[:1], timezone.now() + timedelta(days=1))
    driver.page.evaluate(
        """async () => {
          while (!dashboard.getChartState().episode) {
            await new Promise((resolve) => setTimeout(resolve));
          }
          document.body.dispatchEvent(new KeyboardEvent("keydown", { key: "k", bubbles: true }));
        }"""
    )
    driver.assert_episode_shown(queue[0])
    episode_decisions.snooze_episodes(driver.user, queue[:1], None)
    assert not Decision.objects.filter_active().exists()


def test_viewer_cannot_decide_but_sees_new_decisions(driver, queue, users):
    driver.open_page(users["vera"])
    driver.assert_episode_shown(queue[0])
    for action in ("accept", "keep", "reject", "edit", "snooze", "undo"):
        expect(driver.page.locator(f"#{action}")).to_be_disabled()
        driver.press_keys(action[0])
    expect(driver.page.locator("#selection-details")).to_contain_text("needs the reviewer role")
    assert not Decision.objects.filter_active().exists()
    expect(driver.page.locator("#status")).to_contain_text("Checked")
    episode_decisions.keep_episode(users["rolf"], queue[0])
    expect(driver.page.locator("#selection-details")).to_contain_text("Kept by rolf")


def test_url_restores_the_zoom_and_the_layers(driver, queue):
    driver.open_page()
    driver.wait_for_trace("measured")
    initial_range = driver.evaluate_on_chart("chart.layout.xaxis.range")
    box = driver.drag_across_chart(200, 400)
    expect(driver.page).to_have_url(re.compile("start="))
    driver.click_element("button.switch:text('statistical')")
    driver.page.reload()
    driver.wait_until_idle()
    driver.wait_for_trace("horizontal band")
    driver.wait_for_trace("statistical band", is_present=False)
    initial_start, initial_end = np.array(initial_range, "datetime64[ms]")
    start, end = np.array(driver.evaluate_on_chart("chart.layout.xaxis.range"), "datetime64[ms]")
    fractions = (np.array([start, end]) - initial_start) / (initial_end - initial_start)
    # A conversion to the browser's time zone would have shifted the range.
    assert fractions * box["width"] == pytest.approx([200, 400], abs=2)


def test_filters_queue_map_and_chart_stay_in_sync(driver, queue):
    page = driver.page
    last_item = queue[-1]
    driver.open_page()
    rows = page.locator("#queue-items .row")
    driver.press_keys("?")
    expect(page.get_by_role("dialog")).to_contain_text("Snooze until a date")
    driver.press_keys("a", "Escape")  # the open dialog blocks the shortcut for Accept
    page.select_option("[name=kind]", last_item.kind)
    expect(rows).to_have_count(sum(item.kind == last_item.kind for item in queue))
    driver.press_keys("x", str(last_item.level))
    expect(rows).to_have_count(sum(item.level == last_item.level for item in queue))
    driver.press_keys("x")
    page.select_option("#filters [name=period]", "custom")
    for field in ("First day", "Last day"):
        page.get_by_label(field).fill(f"{last_item.start:%Y-%m-%d}")
    driver.press_keys("Enter")
    day = last_item.start.date()
    expect(rows).to_have_count(sum(item.start.date() <= day <= item.end.date() for item in queue))
    driver.press_keys("x")
    page.select_option("[name=variable]", "discharge")
    expect(page.locator("#stations .row")).to_have_count(
        driver.network.stations.filter(series__variable="discharge").count()
    )

    located_item = next(item for item in queue[1:] if item.series.station.location)
    driver.press_keys("x")
    driver.click_element(f'[data-queue-item="{located_item.pk}"]')
    driver.assert_episode_shown(located_item)
    marker = page.locator(f'.station-marker [data-station="{located_item.series.station_id}"]')
    ring_x = "document.querySelector('.highlight-ring:not(.hovered)')?.getBoundingClientRect().x"
    wait_until(lambda: page.evaluate(ring_x) == marker.bounding_box()["x"])
    start = (located_item.start - timedelta(hours=1)).isoformat()
    end = (located_item.end + timedelta(hours=1)).isoformat()
    driver.open_page(series=located_item.series_id, start=start, end=end)
    page.locator(PLOT_SELECTOR).click(force=True)
    driver.assert_episode_shown(located_item)
    expect(page.locator("#queue-items [aria-current]")).to_have_attribute(
        "data-queue-item", str(located_item.pk)
    )
    assert not Decision.objects.filter_active().exists()


def test_snoozed_episode_leaves_the_queue_until_its_date(driver, queue):
    driver.open_page()
    driver.press_keys("s", "Enter")
    driver.assert_episode_shown(queue[1])
    until = Episode.objects.get(pk=queue[0].pk).snoozed_until
    assert timedelta(days=6) < until - timezone.now() <= timedelta(days=7)
    expect(driver.page.locator("#queue-items .row")).to_have_count(len(queue) - 1)
    driver.page.select_option("[name=status]", "snoozed")
    driver.assert_episode_shown(queue[0])
    driver.press_keys("s")
    assert not Episode.objects.filter_snoozed().exists()


def test_bulk_accept_skips_peaks_and_is_undone_in_one_step(driver, queue):
    driver.open_page()
    Episode.objects.filter(pk=queue[0].pk).update(peak=True)
    expected = list(
        Episode.objects.filter_open().filter_faults().filter(peak=False, suggestions__gt=0)
    )
    driver.press_keys("b")
    dialog = driver.page.get_by_role("dialog")
    value_count = sum(episode.suggestions for episode in expected)
    expect(dialog).to_contain_text(
        f"Publishes {value_count} suggested values in {len(expected)} fault"
    )
    expect(dialog).to_contain_text("at a peak or a record")
    assert not Decision.objects.filter_active().exists()
    driver.press_keys("Enter")
    assert set(Episode.objects.filter_by_status("accepted")) == set(expected)
    driver.press_keys("u")
    assert not Decision.objects.filter_active().exists()


def test_chart_offers_weights_other_variables_the_network_zone_and_downloads(driver, network):
    discharge = permissions.list_visible_series(None).filter(variable="discharge").first()
    water_level = discharge.station.series.get(variable="water_level")
    driver.open_page(series=water_level.pk, start="2024-05-01T00:00Z", end="2024-05-03T00:00Z")
    expect(driver.page.locator("#neighbours .fraction-bar").first).to_contain_text(
        f"{water_level.links.first().weight:.0%}"
    )
    driver.press_keys("v", "z")
    driver.wait_for_trace("Discharge (m³/s)")
    assert driver.evaluate_on_chart("chart.layout.xaxis.range[0]").startswith("2024-05-01T09:00")
    driver.press_keys("+", "ArrowRight")
    assert driver.url_parameters["start"] == "2024-05-01T19:12:00.000Z"
    driver.click_element(".download-options")
    driver.page.select_option("#download-dialog [name=period]", "window")
    with driver.page.expect_download() as download:
        driver.page.get_by_role("button", name="Download").click()
    assert len(download.value.path().read_text().splitlines()) == 1 + 24
    driver.click_element(".download-options")
    driver.page.select_option("#download-dialog [name=series]", "station")
    driver.page.select_option("#download-dialog [name=format]", "zrx")
    with driver.page.expect_download() as download:
        driver.page.get_by_role("button", name="Download").click()
    assert download.value.path().read_bytes().count(b"#LAYOUT") == 2
    driver.press_keys("Shift+W")
    driver.page.get_by_label("Only what is approved").check()
    driver.page.get_by_role("button", name="Download").click()
    expect(driver.page.get_by_role("dialog")).to_contain_text("There are no values in this period")
    assert "400" in driver.browser_errors.pop()
    driver.press_keys("Escape")
    driver.press_keys("t")
    expect(driver.page.locator("table.links tbody tr")).to_have_count(water_level.links.count())


def test_offset_is_estimated_previewed_and_saved_with_its_comment(driver, queue):
    offset_key = next(fault.key for fault in SIMULATION.faults if fault.kind == FaultKind.OFFSET)
    episode = next(item for item in queue if item.series.key == offset_key)
    page = driver.page
    driver.open_page(episode=episode.pk)
    driver.press_keys("e", "o")
    driver.wait_for_trace("preview")
    default_offset = float(
        page.get_by_label("Offset", exact=True).last.get_attribute("placeholder")
    )
    assert default_offset == pytest.approx(-episode.error, rel=0.1)
    page.get_by_label("Comment").first.fill(HTML_TEXT)
    driver.press_keys("Enter")
    assert driver.url_parameters["episode"] != str(episode.pk)
    raw_values, published_values = read_raw_and_published_values(episode)
    assert published_values - raw_values == pytest.approx(default_offset)

    driver.press_keys("j")
    row = page.locator("#screen tbody tr").first
    for text in ("rita", "Offset", HTML_TEXT):
        expect(row).to_contain_text(text)
    driver.press_keys("o")
    expect(page.locator(".overview-card", has_text="dismissed")).to_contain_text("Offset0%: 0 of 1")
    expect(page.locator("#level-histogram .barlayer .point").first).to_be_attached()


def test_dragged_ranges_accept_each_correction_and_can_be_undone_out_of_order(driver, network):
    page = driver.page
    series = permissions.list_visible_series(None).get(station__code="R1", variable="water_level")
    driver.open_page(series=series.pk, start="2024-05-30T00:00Z", end="2024-05-31T00:00Z")
    width = page.locator(PLOT_SELECTOR).bounding_box()["width"]

    def edit_hours(first_hour, last_hour, *keys, text, expected):
        page.keyboard.down("Shift")
        driver.drag_across_chart((first_hour - 0.5) / 24 * width, (last_hour + 0.5) / 24 * width)
        page.keyboard.up("Shift")
        driver.press_keys(*keys)
        page.keyboard.insert_text(text)
        expect(page.locator("#editor .preview-text")).to_contain_text(expected)
        driver.press_keys("Control+Enter")
        expect(page.locator("#editor")).to_be_hidden()

    def download_day_values():
        """Return the published and the raw values of 30 May, by hour."""
        rows = [row for row in driver.download_csv_rows() if row["time"].startswith("2024-05-30")]
        return [float(row["value"] or "nan") for row in rows], [float(row["raw"]) for row in rows]

    edit_hours(2, 3, "v", text="1,5\n1,25\n", expected="Sets 2 values")
    edit_hours(6, 8, "d", "Tab", text="0.2", expected="to +0.2 m")
    edit_hours(12, 13, "c", text="60", expected="60 min later")
    edit_hours(3, 4, "o", text="1", expected="Adds +1 m to 2 values")
    driver.press_keys("e", "r")
    page.locator("#editor").get_by_label("From", exact=True).fill("2024-05-30 22:00")
    page.get_by_label("no end").check()
    expect(page.locator("#editor .preview-text")).to_contain_text("and all that arrive later")
    driver.press_keys("Enter")
    values, raw = download_day_values()
    assert values[2:5] == pytest.approx([1.5, 2.25, raw[4] + 1])
    assert values[8] == pytest.approx(raw[8] + 0.2)
    assert values[13:15] == raw[12:14]
    assert np.isnan([values[12], *values[22:]]).all()

    driver.press_keys("h")
    set_values_row = page.locator("#pane tbody tr").nth(4)
    set_values_row.get_by_text("Undo…").click()
    expect(page.locator("#editor .preview-text")).to_contain_text(
        "1 later decision on top will stand"
    )
    driver.press_keys("Enter")
    assert download_day_values()[0][2:5] == pytest.approx([raw[2], raw[3] + 1, raw[4] + 1])

    driver.press_keys("h")
    expect(page.locator("#pane tbody tr").first).to_contain_text("Undid")
    page.locator("#pane tbody tr").first.get_by_text("Before").click()
    expect(page.locator("#selection-details")).to_contain_text("as it was published")
    assert download_day_values()[0][2:4] == [1.5, 2.25]


def test_search_finds_a_station_without_coordinates(driver, queue):
    driver.open_page()
    driver.page.keyboard.press("/")
    driver.page.keyboard.type("nowher")  # contains the shortcuts for Next and Reject
    expect(driver.page.locator("#stations .row")).to_have_count(1)
    driver.click_element("#stations .row")
    expect(driver.page.locator("#chart-toolbar h1")).to_have_text("Nowhere")
    assert not Decision.objects.filter_active().exists()


def test_html_in_a_station_name_is_escaped_on_the_map_and_the_chart(driver, network):
    page = driver.page
    driver.open_page(station=network.stations.get(code="R3").pk, neighbours=1)
    expect(page.locator("#chart-legend .legend-item", has_text=HTML_TEXT).first).to_be_visible()
    page.locator(PLOT_SELECTOR).hover(force=True)
    expect(page.locator("#chart .hovertext", has_text=HTML_TEXT).first).to_be_visible()
    marker = page.locator(
        f'.station-marker [data-station="{network.stations.get(code="R2").pk}"] .badge'
    )
    marker.hover()
    expect(page.locator(".leaflet-tooltip strong")).to_have_text(f"R2 {HTML_TEXT}")
    marker.click()
    expect(page.locator("#chart-toolbar h1")).to_have_text(f"R2 {HTML_TEXT}")
    expect(page.locator('img[src="x"]')).to_have_count(0)


def test_expired_session_is_reported_and_saves_nothing(driver, queue):
    driver.open_page()
    driver.page.context.clear_cookies(name=settings.SESSION_COOKIE_NAME)
    driver.page.keyboard.press("a")
    expect(driver.page.locator("#error-banner")).to_contain_text("Your login has ended")
    driver.page.goto(f"{driver.base_url}/login/")
    assert not Decision.objects.filter_active().exists()
    driver.browser_errors.clear()  # the requests that failed with 403


def test_editor_publishes_the_chosen_estimator(driver, queue):
    page, episode = driver.page, queue[0]
    driver.open_page(episode=episode.pk)
    driver.press_keys("e", "i")
    select = page.get_by_label("Estimator", exact=True)
    expect(select.locator("option")).to_contain_text(["horizontal", "network"])
    select.select_option("network")
    expect(page.locator("#editor .preview-text")).to_contain_text("the network estimate for")
    expect(select).to_have_value("network")
    driver.assert_page_fits_viewport()

    driver.press_keys("Enter")
    expect(page.locator("#editor")).to_be_hidden()
    decision = Decision.objects.filter_active().get(series=episode.series)
    assert decision.parameters == {"estimator": "network"}
