"""Browser tests of visits, qualifiers, approval and runs, with the real worker."""

import csv
from dataclasses import replace
from datetime import UTC, datetime

import numpy as np
import pytest
from playwright.sync_api import expect

from analytics.core.series import Key
from analytics.simulation.datasets.rivers import simulate_rivers
from stations.models import Approval, Decision, Episode, Role, Run, Visit
from stations.services import permissions
from stations.services.ingestion import importer
from stations.services.publication import published_series
from tests.portal import wait_until
from tests.qcportal.dashboard.browser_helpers import (
    build_records,
    create_checked_network,
    open_dashboard,
    wait_for_pending_runs,
)
from tests.qcportal.dashboard.helpers import create_member

TRUE_SERIES = simulate_rivers(np.datetime64("2024-06-03"), include_faults=False).true_series
SWAPPED_KEY = Key("R3", "water_level")  # the gauge whose sensor is swapped
SWAP_TIME = np.datetime64("2024-05-20T10")
SWAP_OFFSET_M = 0.2
FIRST_IMPORT_END = np.datetime64("2024-05-27T00")
READING_TIME = np.datetime64("2024-05-24T03")  # noon in the network's zone
ONE_HOUR = np.timedelta64(1, "h")
HTML_TEXT = "<b>new</b> logger"  # must be displayed, never parsed


def build_measured_series(start=None, end=None):
    """Return the river's water levels, with an offset on one gauge after its sensor swap."""
    series_list = []
    for key, series in TRUE_SERIES.items():
        if key.station.startswith("R") and key.variable == "water_level":
            has_offset = (series.times >= SWAP_TIME) & (key == SWAPPED_KEY)
            values = np.where(has_offset, series.values + SWAP_OFFSET_M, series.values).round(2)
            series_list.append(replace(series, values=values).select_time_range(start, end))
    return series_list


def import_and_check(network, series_list, **options):
    importer.import_records(None, network, build_records(series_list), **options)
    wait_for_pending_runs(network)


def get_true_value(time, key=SWAPPED_KEY):
    return TRUE_SERIES[key].values[TRUE_SERIES[key].times == time][0]


def get_stored_series(key):
    return permissions.list_visible_series(None).get(station__code=key.station)


@pytest.fixture(scope="module")
def network(committed_db, worker):
    network = create_checked_network("River", build_measured_series(end=FIRST_IMPORT_END))
    network.timezone = "Asia/Tokyo"
    network.save()
    return network


@pytest.fixture(scope="module")
def administrator(network):
    return create_member("anna", network, Role.ADMINISTRATOR)


@pytest.fixture
def driver(shared_page, web, network, administrator):
    with open_dashboard(shared_page, web, network, administrator, undo_on_exit=False) as driver:
        yield driver


def enter_reading(driver, time, value):
    """Fill in and submit the visit dialog, by keyboard."""
    driver.press_keys("Shift+V")
    for text, key in ((time, "Tab"), (f"{value:.2f}", "Tab"), (HTML_TEXT, "Enter")):
        driver.page.keyboard.insert_text(text)
        driver.page.keyboard.press(key)


def test_sensor_swap_is_corrected_to_a_reading_and_the_month_is_approved(driver, network):
    page = driver.page
    series = get_stored_series(SWAPPED_KEY)
    [episode] = Episode.objects.filter_undecided()
    assert episode.series == series
    assert abs(np.datetime64(episode.start.replace(tzinfo=None)) - SWAP_TIME) <= 2 * ONE_HOUR
    driver.open_page()
    driver.assert_episode_shown(episode)

    enter_reading(driver, "2024-05-24 12:00", get_true_value(READING_TIME))
    expect(page.locator("#selection-details")).to_contain_text("the sensor is 0.2 m above it")
    assert Visit.objects.get().time == datetime(2024, 5, 24, 3, tzinfo=UTC)
    assert list(Episode.objects.filter_undecided()) == [episode]
    driver.wait_for_trace("visits")
    driver.press_keys("n")
    driver.assert_episode_shown(episode)
    driver.press_keys("Enter")
    expect(page.locator("#editor .preview-text")).to_contain_text("Adds -0.2 m")
    driver.wait_for_trace("preview")
    driver.press_keys("Enter")
    expect(page.locator("#queue-items")).to_contain_text("No open faults")
    wait_for_pending_runs(network)

    driver.open_page(series=series.pk, start="2024-05-23T00:00Z", end="2024-05-25T00:00Z")
    driver.wait_for_trace("published")
    axis_range = driver.evaluate_on_chart("chart.layout.xaxis.range")
    import_and_check(network, build_measured_series(start=FIRST_IMPORT_END))
    # Polling extends the chart, and keeps the zoom.
    wait_until(lambda: driver.get_chart_state()["series"]["extent"][1] > "2024-06-03")
    assert driver.evaluate_on_chart("chart.layout.xaxis.range") == axis_range
    values = [float(row["value"]) for row in driver.download_csv_rows()]
    assert values == pytest.approx(TRUE_SERIES[SWAPPED_KEY].values.tolist())
    assert not Episode.objects.filter_undecided().exists()

    driver.press_keys("7")
    may_cell = page.locator(f'.cell[data-stations="{series.station_id}"][data-days^="2024-05"]')
    expect(may_cell).to_contain_class("reviewed")
    page.get_by_role("button", name="May", exact=True).click()
    summary = page.locator("#approval-summary")
    may_bounds = np.array(["2024-04-30T15", "2024-05-31T15"], "M8[us]")  # in UTC
    may_series = TRUE_SERIES[SWAPPED_KEY].select_time_range(*may_bounds)
    expect(summary).to_contain_text("Nothing is open")
    expect(summary.locator("tr", has_text=series.station.label)).to_contain_text(
        f"{may_series.values.max():g} m"
    )
    driver.press_keys("a")
    expect(page.get_by_role("dialog")).to_contain_text("5 series at 5 stations, May 2024")
    driver.press_keys("Enter")
    expect(may_cell).to_contain_class("approved")
    wait_for_pending_runs(network)
    expect(summary).to_contain_text("Approved and locked")
    driver.press_keys("w")
    with page.expect_download() as download:
        page.keyboard.press("Enter")
    rows = list(csv.DictReader(download.value.path().read_text().splitlines()))
    assert download.value.suggested_filename == "river_2024-05-01_2024-05-31.csv"
    assert len(rows) == 5 * len(may_series.times)
    assert (rows[-1]["time"], rows[-1]["approved"]) == ("2024-05-31T14:00:00Z", "true")

    driver.press_keys("q")
    expect(summary).to_have_attribute("aria-busy", "true")  # stale until it is rendered again
    driver.wait_for_trace("approved")
    driver.press_keys("e", "r")
    expect(page.locator("#editor .preview-text")).to_contain_text("anna has approved")
    driver.press_keys("Enter", "Escape")
    assert Decision.objects.count() == 1
    late_series = build_measured_series(READING_TIME, READING_TIME + 2 * ONE_HOUR)
    [resent] = (candidate for candidate in late_series if candidate.key == SWAPPED_KEY)
    import_and_check(network, [replace(resent, values=resent.values + 0.01)], replace=True)
    driver.wait_for_trace("held")
    assert [float(row["value"]) for row in driver.download_csv_rows()] == values

    driver.press_keys("Shift+C")
    page.get_by_role("button", name="May", exact=True).click()
    expect(summary).to_contain_text("2 late values")
    driver.press_keys("r", "Enter")  # the browser requires the reason
    assert Approval.objects.filter_active().count() == 5
    page.keyboard.type(f"{HTML_TEXT}\n")
    expect(summary).to_contain_text(f"anna reopened (“{HTML_TEXT}”)")
    assert Approval.objects.filter_active().count() == 4
    noon = datetime(2024, 5, 24, 3, tzinfo=UTC)
    released = published_series.read_published_window(
        None, get_stored_series(SWAPPED_KEY), noon, noon
    ).assessment.value
    assert released == pytest.approx([get_true_value(READING_TIME) + 0.01])


def test_disagreeing_reading_creates_an_episode_with_a_drift_correction(driver):
    page = driver.page
    key = Key("R1", "water_level")
    first_time = np.datetime64("2024-04-01T03")
    second_time = np.datetime64("2024-04-05T03")
    driver.open_page(series=get_stored_series(key).pk)
    enter_reading(driver, "2024-04-01", get_true_value(first_time, key))
    expect(page.get_by_role("dialog")).to_contain_text("Give the time of day")
    page.get_by_role("textbox", name="Time").fill("2024-04-01 12:00")
    page.keyboard.press("Enter")
    expect(page.locator("#selection-details")).to_contain_text("the published record agrees")
    enter_reading(driver, "2024-04-05 12:00", get_true_value(second_time, key) + 0.04)
    driver.click_element("#queue-items .row:has-text('visit')")
    driver.press_keys("Shift+D")
    expect(page.locator("#editor .preview-text")).to_contain_text("Adds from +0 to +0.04 m")
    driver.press_keys("Enter")
    assert Episode.objects.get(kind="visit").status == "corrected"
    driver.press_keys("Shift+L")
    expect(page.locator("#pane td.comment")).to_have_text([HTML_TEXT] * 2)
    page.get_by_text("Withdraw…").last.click()
    page.keyboard.press("Enter")
    expect(page.locator("#pane")).to_contain_text("Withdrawn by anna")


def test_qualifier_is_drawn_downloaded_listed_and_undone(driver):
    page = driver.page
    series = get_stored_series(Key("R2", "water_level"))
    driver.open_page(series=series.pk, start="2024-03-01T00:00Z", end="2024-03-02T00:00Z")
    driver.press_keys("e", "q", "s")
    expect(page.locator("#editor .preview-text")).to_contain_text("Marks 25 values as snow")
    driver.press_keys("Enter")
    driver.wait_for_trace("qualified")
    assert sum(row["qualifier"] == "snow" for row in driver.download_csv_rows()) == 25
    driver.press_keys("h")
    expect(page.locator("#pane")).to_contain_text("Qualified as snow")
    driver.press_keys("c", "u")
    driver.wait_for_trace("qualified", is_present=False)


def test_arrow_keys_select_stations_and_months(driver):
    driver.open_page()
    driver.press_keys("7")
    expect(driver.page.locator(".month-grid")).to_be_visible()
    driver.press_keys("ArrowRight", "ArrowRight", "Shift+ArrowRight", "Shift+ArrowDown")
    expect(driver.page.locator("#approval-summary h1")).to_have_text("1 Mar 2024 to 30 Apr 2024")
    expect(driver.page.locator("#approval-summary tbody tr")).to_have_count(2)
    expect(driver.page.locator(".cell[aria-pressed=true]")).to_have_count(4)
    driver.assert_page_fits_viewport()


def test_failed_run_shows_its_error_and_can_be_retried(driver, network):
    wait_for_pending_runs(network)
    driver.open_page()
    Run.objects.create(network=network, state="failed", error=HTML_TEXT, finished=datetime.now(UTC))
    driver.page.get_by_text("A run failed").click()
    expect(driver.page.locator(".runs tbody tr")).to_contain_text([HTML_TEXT])
    driver.page.get_by_text("Retry").click()
    expect(driver.page.locator("#notification")).to_contain_text("queued again")
    driver.press_keys("f")
    expect(driver.page.locator(".runs tbody tr").first).to_contain_text("Done")
    expect(driver.page.locator(".runs tbody")).to_contain_text("version 1")
